"""The SQLite store. An incident and its place in the outbox are written together, before anything is sent."""

from __future__ import annotations

import json
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from coilwarden.base.errors import InputError
from coilwarden.incidents.incident import Event, Incident, by_time
from coilwarden.sensor.schema import APPLICATION_ID, SCHEMA_VERSION, migrate

MAX_INCIDENTS = 200_000
MAX_SEARCHED_SENTENCES = 100  # of an incident's events; all their devices are searched
OPEN, ACKNOWLEDGED, EXPECTED = STATES = ("open", "acknowledged", "expected")
Fact = TypeVar("Fact")
_OWED = "FROM outbox WHERE number > (SELECT number FROM delivered WHERE sink = ?)"


class StoreError(InputError):
    pass


class Row(NamedTuple):
    id: str
    level: int
    last_us: int
    count: int  # type: ignore[assignment]
    state: str
    sentence: str


@dataclass(frozen=True)
class Update:
    """The memories are what lets a sensor take the incident up again."""

    incident: Incident
    events: Sequence[tuple[Event, str | None]] | None = None  # those that changed, with their memories; None for all
    evidence: dict[str, bytes] = field(default_factory=dict)  # by event
    memory: str | None = None
    alert: Incident | None = None  # to be sent
    reopens: bool = False


class Remembered(NamedTuple):
    id: str
    memory: str
    events: list[tuple[Event, str]]


class Expectation(NamedTuple):
    """An allow-list entry that was made on the dashboard."""

    incident: str
    entry: dict[str, Any]
    event: str | None = None


class Pruned(NamedTuple):
    expired: int  # incidents past their time
    excess: int  # incidents past MAX_INCIDENTS
    undelivered: int  # alerts


def _searchable(incident: Incident) -> str:
    events = incident.events
    words = [incident.id, incident.sentence, *incident.targets]
    words += [text for event in events for text in (event.kind, event.source, event.target) if text]
    words += [event.sentence for event in events[:MAX_SEARCHED_SENTENCES]]
    return " ".join(dict.fromkeys(words)).casefold()


def _put(database: sqlite3.Connection, update: Update) -> None:
    incident = update.incident
    row = incident.id, incident.level, incident.last_us, incident.count, time.time(), incident.sentence
    database.execute(
        "INSERT INTO incidents VALUES (?1, ?2, ?3, ?4, 'open', ?5, ?6, ?7) ON CONFLICT (id) DO UPDATE SET "
        "level = ?2, last_us = ?3, count = ?4, stored_s = ?5, sentence = ?6, words = ?7, "
        "state = iif(?8, 'open', state)",
        (*row, _searchable(incident), update.reopens),
    )
    heading = _encoded(replace(incident, events=[]))
    database.execute("INSERT OR REPLACE INTO bodies VALUES (?, ?, ?)", (incident.id, heading, update.memory))
    events = [(event, None) for event in incident.events] if update.events is None else update.events
    database.executemany(
        "INSERT INTO events VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (incident, id) DO UPDATE SET "
        "body = ?3, memory = ?4, pcap = coalesce(?5, pcap)",
        [(incident.id, event.id, _encoded(event), memory, update.evidence.get(event.id)) for event, memory in events],
    )
    if update.alert:
        database.execute("INSERT INTO outbox (body, level) VALUES (?, ?)", (_encoded(update.alert), incident.level))


def _encoded(value: Any) -> str:
    return msgspec.json.encode(value).decode()


class Store:
    """Any thread may use it: each gets a connection of its own."""

    def __init__(self, path: str | Path, create: bool = False) -> None:
        self.path, self._local = Path(path), threading.local()
        if create:  # it holds packets, so others may not read it
            os.close(os.open(self.path, os.O_CREAT | os.O_RDWR, 0o600))
        elif not self.path.is_file():
            raise InputError(f"The store {path} does not exist.")
        with self._explaining() as database:
            application, version, tables = database.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
            ).fetchone()
            if application != APPLICATION_ID and (tables or not create):
                raise InputError(f"{path} is not a coilwarden store.")
            if version > SCHEMA_VERSION:
                raise InputError(
                    f"{path} has schema version {version}, which is later than {SCHEMA_VERSION}. Upgrade coilwarden."
                )
            if not tables:
                database.execute("PRAGMA journal_mode = WAL")
        if version < SCHEMA_VERSION:
            with self._writing() as database:
                migrate(database)

    @contextmanager
    def _explaining(self) -> Iterator[sqlite3.Connection]:
        try:
            if not hasattr(self._local, "database"):
                self._local.database = sqlite3.connect(self.path, timeout=30, isolation_level=None)
                self._local.database.execute("PRAGMA foreign_keys = ON")
            yield self._local.database
        except sqlite3.DatabaseError as error:
            name = getattr(error, "sqlite_errorname", "")
            if name == "SQLITE_NOTADB":
                raise StoreError(f"{self.path} is not a coilwarden store.") from error
            if name == "SQLITE_FULL" or name.startswith("SQLITE_IOERR"):
                raise StoreError(
                    f"Cannot write {self.path}: the disk is full or failing. What is stored is whole. Free some space."
                ) from error
            raise StoreError(f"Cannot use the store {self.path}: {error}.") from error

    @contextmanager
    def _writing(self, durable: bool = True) -> Iterator[sqlite3.Connection]:
        """Only what is durable waits for the disk."""
        with self._explaining() as database:
            database.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            with database:
                database.execute("BEGIN IMMEDIATE")
                yield database

    def _rows(self, query: str, *values: Any) -> list[Any]:
        with self._explaining() as database:
            return database.execute(query, values).fetchall()

    def _value(self, query: str, *values: Any) -> Any:
        return next((row[0] for row in self._rows(query, *values)), None)

    def close(self) -> None:
        if hasattr(self._local, "database"):
            self._local.database.close()
            del self._local.database

    def put(self, updates: Iterable[Update]) -> None:
        with self._writing() as database:
            for update in updates:
                _put(database, update)

    def has(self, identity: str) -> bool:
        return bool(self._value("SELECT 1 FROM incidents WHERE id = ?", identity))

    def _events(self, identity: str) -> list[tuple[Event, str]]:
        rows = self._rows("SELECT body, memory FROM events WHERE incident = ? ORDER BY rowid", identity)
        return [(msgspec.json.decode(body, type=Event), memory) for body, memory in rows]

    def incident(self, identity: str) -> tuple[Incident, str] | None:
        """With its state."""
        for body, state in self._rows(
            "SELECT body, state FROM incidents JOIN bodies USING (id) WHERE id = ?", identity
        ):
            events = [event for event, _ in self._events(identity)]
            return replace(msgspec.json.decode(body, type=Incident), events=by_time(events)), state
        return None

    def recent(self, span_s: float, most_events: int) -> list[Remembered]:
        """Those that changed in the last `span_s` in which any did, the earliest first. The gravest get room."""
        rows = self._rows(
            "SELECT id, memory, last_us FROM incidents JOIN bodies USING (id) WHERE memory IS NOT NULL AND "
            "stored_s >= (SELECT max(stored_s) FROM incidents) - ? ORDER BY level DESC, last_us DESC",
            span_s,
        )
        found = []
        for identity, memory, last_us in rows:
            events = self._events(identity)
            found.append((last_us, Remembered(identity, memory, events)))
            most_events -= len(events)
            if most_events <= 0:
                break
        return [remembered for _, remembered in sorted(found)]

    def evidence(self, identity: str, event: str | None = None) -> bytes | None:
        """An event's packets; by default the lead's, or if it has none, the earliest that there are."""
        return self._value(
            "SELECT pcap FROM events JOIN bodies ON bodies.id = incident "
            "WHERE incident = ?1 AND pcap IS NOT NULL AND (?2 IS NULL OR events.id = ?2) "
            "ORDER BY events.id != json_extract(bodies.body, '$.lead'), events.rowid LIMIT 1",
            identity,
            event,
        )

    def events_with_evidence(self, identity: str) -> set[str]:
        return {row[0] for row in self._rows("SELECT id FROM events WHERE incident = ? AND pcap IS NOT NULL", identity)}

    def search(
        self, least_level: int = 0, state: str | None = None, text: str = "", skip: int = 0, most: int = -1
    ) -> tuple[list[Row], int]:
        """The latest first, and how many there are in all."""
        where = "FROM incidents WHERE level >= ?1 AND (?2 IS NULL OR state = ?2) AND " + (
            "instr(words, ?3)" if text else "?3 = ''"
        )
        wanted = least_level, state, text.casefold()
        rows = self._rows(
            f"SELECT {', '.join(Row._fields)} {where} ORDER BY last_us DESC LIMIT ?4 OFFSET ?5", *wanted, most, skip
        )
        return list(map(Row._make, rows)), self._value(f"SELECT count(*) {where}", *wanted)

    def set_state(self, identity: str, state: str) -> None:
        with self._writing() as database:
            database.execute("UPDATE incidents SET state = ? WHERE id = ?", (state, identity))

    def expect(self, identity: str, entries: dict[str, dict[str, Any]]) -> None:
        """Add an entry for each of these events. The incident is expected once none of its alerts is without one."""
        with self._writing() as database:
            for event, entry in entries.items():
                database.execute("DELETE FROM allowances WHERE incident = ? AND event = ?", (identity, event))
                row = identity, json.dumps(entry), event
                database.execute("INSERT INTO allowances (incident, body, event) VALUES (?, ?, ?)", row)
            covered = [each.entry for each in self.expectations() if each.incident == identity]
            events = [event for event, _ in self._events(identity)]
            alerts = [event for event in events if event.is_alert] or events
            if all(any(event.is_covered_by(entry) for entry in covered) for event in alerts):
                database.execute("UPDATE incidents SET state = ? WHERE id = ?", (EXPECTED, identity))

    def undo(self, identity: str, event: str | None = None) -> None:
        """Remove the entries that were made from an incident, or from one of its events, and open it again."""
        with self._writing() as database:
            database.execute("UPDATE incidents SET state = ? WHERE id = ?", (OPEN, identity))
            database.execute(
                "DELETE FROM allowances WHERE incident = ?1 AND (?2 IS NULL OR event = ?2)", (identity, event)
            )

    def expectations(self) -> list[Expectation]:
        rows = self._rows("SELECT incident, body, event FROM allowances ORDER BY number")
        return [Expectation(identity, json.loads(body), event) for identity, body, event in rows]

    def set_fact(self, name: str, fact: Any) -> None:
        with self._writing(durable=False) as database:
            database.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (name, _encoded(fact)))

    def fact(self, name: str, kind: type[Fact]) -> Fact | None:
        body = self._value("SELECT body FROM facts WHERE name = ?", name)
        return body and msgspec.json.decode(body, type=kind)

    def enrol(self, sink: str) -> None:
        """A sink that is new gets only what comes from now on."""
        with self._writing() as database:
            database.execute("INSERT OR IGNORE INTO delivered SELECT ?, coalesce(max(number), 0) FROM outbox", (sink,))

    def undelivered(self, sink: str, most: int) -> list[tuple[int, Incident]]:
        query = f"SELECT number, body {_OWED} ORDER BY number LIMIT ?"
        return [(number, msgspec.json.decode(body, type=Incident)) for number, body in self._rows(query, sink, most)]

    def owed(self, sink: str) -> int:
        return self._value(f"SELECT count(*) {_OWED}", sink)

    def mark_delivered(self, sink: str, number: int) -> None:
        with self._writing(durable=False) as database:
            database.execute("UPDATE delivered SET number = ? WHERE sink = ?", (number, sink))

    def prune(self, keep_s: float) -> Pruned:
        """Remove old incidents. At a limit the least severe go first, and of those the oldest."""
        with self._writing(durable=False) as database:
            expired = database.execute("DELETE FROM incidents WHERE stored_s < ?", (time.time() - keep_s,)).rowcount
            database.execute("DELETE FROM outbox WHERE number <= (SELECT min(number) FROM delivered)")
            return Pruned(expired, _trim(database, "incidents", "stored_s"), _trim(database, "outbox", "number"))


def _trim(database: sqlite3.Connection, table: str, age: str) -> int:
    (rows,) = database.execute(f"SELECT count(*) FROM {table}").fetchone()
    if rows <= MAX_INCIDENTS:
        return 0
    least = f"SELECT rowid FROM {table} ORDER BY level, {age} LIMIT ?"
    return database.execute(f"DELETE FROM {table} WHERE rowid IN ({least})", (rows - MAX_INCIDENTS,)).rowcount
