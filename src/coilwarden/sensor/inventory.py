"""The inventory in the store: what earlier runs saw, with what this one has."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import fields, replace
from operator import attrgetter
from typing import Any

from coilwarden.assets.inventory import Inventory

MAX_KEPT_ROWS = 20_000  # of devices, of links and of permissions
MAX_KEPT_ITEMS = 200  # in one of a row's lists
_KEYS = {
    "devices": attrgetter("address"),
    "links": attrgetter("source", "target", "service"),
    "permissions": attrgetter("master", "device", "protocol", "unit", "operation"),
}


def _together(name: str, earlier: Any, later: Any) -> Any:
    if not earlier or not later:
        return later or earlier
    if name == "first_us":
        return min(earlier, later)
    if name in ("connections", "requests"):
        return earlier + later
    if name == "points":
        return "; ".join(_together("", earlier.split("; "), later.split("; ")))
    if isinstance(later, list):
        return [*(item for item in earlier if item not in later), *later][-max(len(later), MAX_KEPT_ITEMS) :]
    return later


def _rows(earlier: list[Any], later: list[Any], key_of: Callable[[Any], Hashable]) -> list[Any]:
    rows = {key_of(row): row for row in later}
    for row in earlier:
        if again := rows.get(key_of(row)):
            names = [each.name for each in fields(row)]
            facts = {name: _together(name, getattr(row, name), getattr(again, name)) for name in names}
            rows[key_of(row)] = replace(again, **facts)
        elif len(rows) < MAX_KEPT_ROWS:  # those of the latest runs come first, so the longest unseen go
            rows[key_of(row)] = row
    return list(rows.values())


def accumulated(earlier: Inventory | None, later: Inventory) -> Inventory:
    if not earlier:
        return later
    tables = {name: _rows(getattr(earlier, name), getattr(later, name), key_of) for name, key_of in _KEYS.items()}
    return replace(later, **tables)
