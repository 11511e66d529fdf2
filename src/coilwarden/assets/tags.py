"""The plant's own names, types and limits for its devices and points, from a CSV file."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from coilwarden.base.errors import InputError, suggestion
from coilwarden.tables.small import read_small
from coilwarden.traffic.devices import device_text, parse_device
from coilwarden.traffic.records import ABSENT, AREAS, COLUMN
from coilwarden.traffic.views import VIEW_TYPES

COLUMNS = {
    "device": ("ip", "host", "ip address"),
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
_NUMBERS = ("unit", "block", "address", "scale", "low", "high")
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


@dataclass
class Tags:
    devices: dict[str, str] = field(default_factory=dict)
    points: dict[Point, Tag] = field(default_factory=dict)

    @classmethod
    def read(cls, path: str | Path | None) -> Tags:
        tags = cls()
        if path is None:
            return tags
        rows = read_small(Path(path), COLUMNS, _NUMBERS)
        if "device" not in rows.columns:
            raise InputError(f"{path} has no column 'device'. Start from 'coilwarden info MODEL --csv FILE'.")
        for number, row in enumerate(rows.iter_rows(named=True), 1):
            try:
                tags._add(dict.fromkeys(COLUMNS) | row)
            except InputError as error:
                raise InputError(f"{path}, row {number}: {error}") from None
        return tags

    def _add(self, row: dict[str, Any]) -> None:
        name = row["name"] and re.sub(r"^'(?=[-=+@])", "", row["name"])  # as an export defused it
        if not row["device"]:
            if row["area"] or row["address"] is not None:
                raise InputError("a point needs its device's address.")
            return
        device = device_text(parse_device(row["device"]))
        if not row["area"] and row["address"] is None:
            self.devices |= {device: name} if name else {}
            return
        area = re.sub(r"[\s_]+", " ", (row["area"] or "").lower())
        areas = [at for at, known in enumerate(AREAS) if area in (known, f"{known}s") and at != COLUMN]
        if not areas:
            raise InputError(f"{row['area']!r} is not an area, such as 'holding register'.{suggestion(area, AREAS)}")
        if row["address"] is None:
            raise InputError("a point needs its address.")
        place = [ABSENT if row["unit"] is None else row["unit"], row["block"] or 0, row["address"]]
        if any(not ABSENT <= number < 1 << 31 or number % 1 for number in place) or min(place[1:]) < 0:
            raise InputError("the unit, block and address are whole numbers, counted from 0 as on the wire.")
        if row["scale"] == 0 or (None not in (row["low"], row["high"]) and row["low"] > row["high"]):
            raise InputError("the scale cannot be 0, nor the low limit above the high one.")
        unit, block, address = map(int, place)
        tag = Tag(
            name, _view(row["type"], row["word_order"]), row["scale"] or 1.0, row["units"], row["low"], row["high"]
        )
        self.points[device, unit, areas[0], block, address] = tag

    def of(self, device: str, unit: int, area: int, block: int, address: int) -> Tag:
        points = self.points
        return points.get((device, unit, area, block, address)) or points.get(
            (device, ABSENT, area, block, address), Tag()
        )


def _view(kind: str | None, word_order: str | None) -> int | None:
    if not kind:
        return None
    name, order = _TYPES.get(kind.lower(), kind.lower()), (word_order or "big").lower()
    if name not in VIEW_TYPES:
        raise InputError(f"the type is one of {', '.join(dict.fromkeys(VIEW_TYPES[1:]))}, not {kind!r}.")
    if order not in _SWAPPED:
        raise InputError(f"the word order is big (high word first) or little, not {word_order!r}.")
    return VIEW_TYPES.index(name) + (_SWAPPED[order] and name.endswith("32"))
