"""What a search for incidents means in SQL. An address or a network is matched as one, and any other word as text."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable
from typing import Any

from coilwarden.assets.searching import address_range, packed_address

# An incident's row has its addresses as one text, because one pass over the rows is quick however many fit.
LIST_ADDRESSES = (
    "UPDATE incidents SET addresses = "
    "(SELECT group_concat(' ' || hex(address), '') FROM involved WHERE incident = incidents.id)"
)
_DIGITS = "0123456789ABCDEF"


def note_devices(database: sqlite3.Connection, incident: str, devices: Iterable[str | None]) -> bool:
    """Whether any is new to the incident."""
    rows = [(incident, device, packed_address(device)) for device in set(devices) if device]
    return database.executemany("INSERT OR IGNORE INTO involved VALUES (?, ?, ?)", rows).rowcount > 0


def _network_pattern(first: bytes, last: bytes) -> str:
    """For GLOB: the digits that all its addresses share, and then those that the next can be."""
    shared = ""
    for low, high in zip(first.hex().upper(), last.hex().upper(), strict=True):
        if low != high:
            return f"* {shared}[{_DIGITS[int(low, 16) : int(high, 16) + 1]}]*"
        shared += low
    return f"* {shared}*"


def conditions(least_level: int, state: str | None, text: str, device: str | None) -> tuple[str, list[Any]]:
    """With their values. All the words of `text` must fit."""
    # A plus keeps SQLite from a column's index. The devices' index, or one pass over the table, is far quicker.
    plus = "+" if text or device else ""
    clauses = [f"{plus}level >= ?"]
    values: list[Any] = [least_level]
    if state:
        clauses.append(f"{plus}state = ?")
        values.append(state)
    if device:
        clauses.append("id IN (SELECT incident FROM involved WHERE device = ?)")
        values.append(device)
    for word in text.casefold().split():
        if ends := address_range(word):
            clauses.append("addresses GLOB ?")
            values.append(_network_pattern(*ends))
        else:
            clauses.append("instr(words, ?)")
            values.append(word)
    return " AND ".join(clauses), values
