"""The plant's own names, types and limits for its devices and points, from a CSV file."""

from __future__ import annotations

import logging
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from coilwarden.assets.addresses import Place, places_of
from coilwarden.base.errors import InputError, suggestion
from coilwarden.traffic.devices import device_text, parse_device
from coilwarden.traffic.records import ABSENT, AREAS, COLUMN, HOLDING_REGISTER, NAMED_POINT
from coilwarden.traffic.views import RAW, VIEW_TYPES, view_points, word_points

log = logging.getLogger("coilwarden")
COLUMNS = {
    "device": ("ip", "host", "ip address", "mac", "mac address"),
    "unit": ("unit id", "slave", "slave id"),
    "area": ("table",),
    "block": ("db",),
    "address": ("register",),
    "name": ("tag", "description"),
    "type": ("data type",),
    "word_order": (),
    "scale": ("factor",),
    "units": ("engineering units",),
    "low": ("min", "minimum"),
    "high": ("max", "maximum"),
}
_FILLED_IN = ("name", "type", "scale", "units", "low", "high")
_NUMBERS = ("unit", "block", "scale", "low", "high")
_AREAS = {spelling: at for at, name in enumerate(AREAS) for spelling in (name, f"{name}s") if at != COLUMN}
_AREAS |= {"holding": HOLDING_REGISTER, **dict.fromkeys(("tag", "node", "topic"), NAMED_POINT)}
_TYPES = {"float": "float32", "real": "float32", "int": "int16", "uint": "uint16", "word": "uint16", "dint": "int32"}
_TYPES |= {"dword": "uint32", "udint": "uint32", "bool": "", "bit": "", "byte": "", "raw": ""}
_SWAPPED = {"big": False, "abcd": False, "high first": False, "little": True, "cdab": True, "low first": True}
Point = tuple[str, int, int, int, int]  # device, unit, area, block, address


@dataclass(frozen=True)
class Tag:
    name: str | None = None
    view: int | None = None
    scale: float = 1.0
    units: str | None = None
    low: float | None = None  # after scaling
    high: float | None = None
    row: int = 0  # in the file
    address: str = ""  # as it was typed
    is_second_reading: bool = False  # of an address that can be read in several ways

    @property
    def has_limit(self) -> bool:
        return self.low is not None or self.high is not None

    def width(self, area: int) -> int:
        """How many addresses its value takes."""
        return view_points(self.view or RAW, word_points(SimpleNamespace(area=area, step=1, integer_bytes=0)))


@dataclass
class Tags:
    """One row may stand at several points until `tag_matching` has seen which of them the traffic holds."""

    devices: dict[str, str] = field(default_factory=dict)
    points: dict[Point, Tag] = field(default_factory=dict)

    @classmethod
    def read(cls, path: str | Path | None) -> Tags:
        tags = cls()
        if path is None:
            return tags
        from coilwarden.tables.small import read_small

        rows = read_small(Path(path), COLUMNS, _NUMBERS)
        if "device" not in rows.columns:
            raise InputError(f"{path} has no column 'device'. Start from 'coilwarden info MODEL --csv FILE'.")
        for number, row in enumerate(rows.iter_rows(named=True), 1):
            try:
                tags._add(dict.fromkeys(COLUMNS) | row, number)
            except InputError as error:
                raise InputError(f"{path}, row {number}: {error}") from None
        return tags

    def _add(self, row: dict[str, Any], number: int) -> None:
        name = _undefused(row["name"])
        is_point = row["area"] or row["address"]
        if not row["device"]:
            if is_point:
                raise InputError("a point needs its device's address.")
            return
        device = device_text(parse_device(row["device"]))
        if not is_point:
            if name:
                self.devices[device] = name
            return
        area = _area(row["area"])
        if not row["address"]:
            raise InputError("a point needs its address.")
        unit = ABSENT if row["unit"] is None else _whole(row["unit"], least=ABSENT)
        if row["scale"] == 0 or (None not in (row["low"], row["high"]) and row["low"] > row["high"]):
            raise InputError("the scale cannot be 0, nor the low limit above the high one.")
        for choice, place in enumerate(places_of(_undefused(row["address"]), area, _whole(row["block"] or 0))):
            view = _view(row["type"] or _implied_type(place, row), row["word_order"] or place.word_order)
            if not view and all(row[column] in (None, "") for column in _FILLED_IN):
                continue  # a row that was left as exported must not hide one for any unit
            scale = row["scale"] or 1.0
            tag = Tag(name, view, scale, row["units"], row["low"], row["high"], number, row["address"], choice > 0)
            point = (device, unit, place.area, place.block, place.address)
            self._put(point, tag)

    def _put(self, point: Point, tag: Tag) -> None:
        """Of two rows for one point the later counts, but none takes a limit away unannounced."""
        earlier = self.points.get(point)
        if earlier and tag.is_second_reading:
            return
        if earlier and earlier.has_limit and not earlier.is_second_reading:
            counts = tag if tag.has_limit else earlier
            log.warning("The tags in rows %d and %d are one point. Row %d counts.", earlier.row, tag.row, counts.row)
            tag = counts
        self.points[point] = tag

    @cached_property
    def _by_name(self) -> dict[str, dict[Point, Tag]]:
        by_name: dict[str, dict[Point, Tag]] = {}
        for point, tag in self.points.items():
            if tag.name:
                by_name.setdefault(tag.name.casefold(), {})[point] = tag
        return by_name

    def named(self, name: str) -> dict[Point, Tag]:
        """Several devices may each have a point of one name."""
        return self._by_name.get(name.strip().casefold(), {})

    def of(self, device: str, unit: int, area: int, block: int, address: int) -> Tag:
        of_any_unit = self.points.get((device, ABSENT, area, block, address), Tag())
        return self.points.get((device, unit, area, block, address), of_any_unit)


def _undefused(text: Any) -> Any:
    """An export puts a quote before text that a spreadsheet would run."""
    return text and re.sub(r"^'(?=[-=+@])", "", text)


def _area(text: str | None) -> int | None:
    if not text:
        return None
    name = re.sub(r"[\s_]+", " ", text.lower())
    if name not in _AREAS:
        raise InputError(f"{text!r} is not an area, such as 'holding register'.{suggestion(name, AREAS)}")
    return _AREAS[name]


def _whole(number: float, least: int = 0) -> int:
    if number % 1 or not least <= number < 1 << 31:
        raise InputError("the unit and the block are whole numbers, counted from 0 as on the wire.")
    return int(number)


def _implied_type(place: Place, row: dict[str, Any]) -> str | None:
    """A size alone is left for the baseline to type, unless a limit needs a type now."""
    if place.type not in ("word", "double word"):
        return place.type
    limits = [limit / (row["scale"] or 1) for limit in (row["low"], row["high"]) if limit is not None]
    if not limits:
        return None
    if place.type == "word":
        return "uint16" if max(limits) >= 1 << 15 else "int16"
    log.warning("The tag at %s has a limit but no type. It is read as float32.", row["address"])
    return "float32"


def _view(kind: str | None, word_order: str | None) -> int | None:
    if not kind:
        return None
    name = _TYPES.get(kind.lower(), kind.lower())
    order = (word_order or "big").lower()
    if name not in VIEW_TYPES:
        raise InputError(f"the type is one of {', '.join(dict.fromkeys(VIEW_TYPES[1:]))}, not {kind!r}.")
    if order not in _SWAPPED:
        raise InputError(f"the word order is big (high word first) or little, not {word_order!r}.")
    view = VIEW_TYPES.index(name)
    return view + 1 if _SWAPPED[order] and name.endswith("32") else view
