"""What a search for incidents means in SQL. An address or a network is matched as one, and any other word as text."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable
from typing import Any

from coilwarden.assets.searching import address_range, packed_address


def note_devices(database: sqlite3.Connection, incident: str, devices: Iterable[str | None]) -> None:
    rows = [(incident, device, packed_address(device)) for device in set(devices) if device]
    database.executemany("INSERT OR IGNORE INTO involved VALUES (?, ?, ?)", rows)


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
            clauses.append("id IN (SELECT incident FROM involved WHERE address BETWEEN ? AND ?)")
            values += ends
        else:
            clauses.append("instr(words, ?)")
            values.append(word)
    return " AND ".join(clauses), values
