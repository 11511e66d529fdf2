"""Names and limits that were typed on the dashboard. They take the place of those in the tags file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec

from coilwarden.assets.tags import Tag, Tags
from coilwarden.sensor.database import Database
from coilwarden.traffic.records import ABSENT

Place = tuple[int, int, int, int]  # unit, area, block, address


@dataclass(frozen=True)
class TagEdit:
    device: str
    place: Place | None = None  # None for the device itself
    name: str | None = None
    low: float | None = None
    high: float | None = None
    view: int | None = None  # how the baseline reads the point

    @property
    def has_limit(self) -> bool:
        return self.low is not None or self.high is not None


def with_edits(tags: Tags, edits: Sequence[TagEdit]) -> Tags:
    devices = dict(tags.devices)
    points = dict(tags.points)
    last_row = max((tag.row for tag in points.values()), default=0)
    for row, edit in enumerate(edits, last_row + 1):
        if edit.place is None:
            devices[edit.device] = edit.name or ""
            continue
        point = (edit.device, *edit.place)
        of_any_unit = (edit.device, ABSENT, *edit.place[1:])
        if point not in points and of_any_unit in points:
            point = of_any_unit
        tag = points.get(point, Tag(row=row))
        view = edit.view if tag.view is None and edit.has_limit else tag.view
        points[point] = replace(tag, name=edit.name or tag.name, low=edit.low, high=edit.high, view=view)
    return Tags(devices, points)


class EditedTags(Database):
    def tag_edits(self) -> list[TagEdit]:
        return [msgspec.json.decode(body, type=TagEdit) for (body,) in self._rows("SELECT body FROM tags ORDER BY key")]

    def edit_tag(self, edit: TagEdit) -> None:
        """One that says nothing gives the word back to the tags file."""
        key = msgspec.json.encode([edit.device, edit.place]).decode()
        with self._writing() as database:
            if edit.name or edit.has_limit:
                database.execute("INSERT OR REPLACE INTO tags VALUES (?, ?)", (key, msgspec.json.encode(edit).decode()))
            else:
                database.execute("DELETE FROM tags WHERE key = ?", (key,))
