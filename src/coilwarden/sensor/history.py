"""What people did on the dashboard. A change of state is stored together with who made it."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from coilwarden.sensor.database import Database
from coilwarden.sensor.searching import conditions

MAX_ACTIONS = 1_000_000  # the oldest go first
OPEN, ACKNOWLEDGED, EXPECTED = STATES = ("open", "acknowledged", "expected")
_STATE_BEFORE = {ACKNOWLEDGED: OPEN, OPEN: ACKNOWLEDGED}
_ACTION_TO = {ACKNOWLEDGED: "acknowledged", OPEN: "reopened"}


class Action(NamedTuple):
    time_s: float
    who: str
    action: str
    incident: str
    detail: str


def _trim(database: sqlite3.Connection) -> None:
    database.execute("DELETE FROM history WHERE number <= (SELECT max(number) FROM history) - ?", (MAX_ACTIONS,))


def _move(database: sqlite3.Connection, state: str, who: str, where: str, values: list[Any]) -> int:
    chosen = f"state = '{_STATE_BEFORE[state]}' AND {where}"
    database.execute(
        f"INSERT INTO history SELECT NULL, ?, ?, ?, id, '' FROM incidents WHERE {chosen}",
        (time.time(), who, _ACTION_TO[state], *values),
    )
    _trim(database)
    return database.execute(f"UPDATE incidents SET state = ? WHERE {chosen}", (state, *values)).rowcount


class History(Database):
    def record(self, who: str, action: str, incident: str = "", detail: str = "") -> None:
        with self._writing() as database:
            row = Action(time.time(), who, action, incident, detail)
            database.execute("INSERT INTO history VALUES (NULL, ?, ?, ?, ?, ?)", row)
            _trim(database)

    def history(self, incident: str | None, skip: int, most: int) -> tuple[list[Action], int]:
        """The latest first, and how many there are in all."""
        table, values = ("history WHERE incident = ?", [incident]) if incident else ("history", [])
        query = f"SELECT {', '.join(Action._fields)} FROM {table} ORDER BY number DESC LIMIT ? OFFSET ?"
        rows = self._rows(query, *values, most, skip)
        return list(map(Action._make, rows)), self._value(f"SELECT count(*) FROM {table}", *values)

    def move(self, seen_news: Mapping[str, int | None], state: str, who: str) -> int:
        """Acknowledge or reopen, and return how many. One with news that the person has not seen stays as it is."""
        where = "id = ? AND news = coalesce(?, news)"
        with self._writing() as database:
            return sum(_move(database, state, who, where, [*seen]) for seen in seen_news.items())

    def move_matching(self, least_level: int, text: str, seen_s: float, state: str, who: str) -> int:
        """The same for all that a search finds, unless they changed after the store's time `seen_s`."""
        where, values = conditions(least_level, None, text, None)
        with self._writing() as database:
            return _move(database, state, who, f"{where} AND stored_s <= ?", [*values, seen_s])
