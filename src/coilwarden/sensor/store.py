"""The SQLite store. An incident and its place in the outbox are written together, before anything is sent."""

from __future__ import annotations

import json
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from coilwarden.base.errors import InputError
from coilwarden.incidents.incident import Incident
from coilwarden.sensor.schema import APPLICATION_ID, SCHEMA_VERSION, migrate

MAX_INCIDENTS = 200_000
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

    def put(self, incidents: Iterable[tuple[Incident, bytes | None, bool]]) -> None:
        """Each with its evidence, if there is any new, and whether it is to be sent. Sending reopens it."""
        with self._writing() as database:
            for incident, evidence, send in incidents:
                words = " ".join(
                    filter(None, (incident.id, incident.kind, incident.sentence, *incident.targets, *incident.also))
                )
                row = (
                    incident.id,
                    incident.level,
                    incident.last_us,
                    incident.count,
                    time.time(),
                    incident.sentence,
                    words.casefold(),
                    send,
                )
                database.execute(
                    "INSERT INTO incidents VALUES (?1, ?2, ?3, ?4, 'open', ?5, ?6, ?7) ON CONFLICT (id) DO UPDATE SET "
                    "level = ?2, last_us = ?3, count = ?4, stored_s = ?5, sentence = ?6, words = ?7, "
                    "state = iif(?8, 'open', state)",
                    row,
                )
                database.execute(
                    "INSERT OR REPLACE INTO bodies VALUES (?, ?)", (incident.id, body := _encoded(incident))
                )
                if evidence:
                    database.execute("INSERT OR REPLACE INTO evidence VALUES (?, ?)", (incident.id, evidence))
                if send:
                    database.execute("INSERT INTO outbox (body) VALUES (?)", (body,))

    def incident(self, identity: str) -> tuple[Incident, str] | None:
        """With its state."""
        rows = self._rows("SELECT body, state FROM incidents JOIN bodies USING (id) WHERE id = ?", identity)
        return next(((msgspec.json.decode(body, type=Incident), state) for body, state in rows), None)

    def evidence(self, identity: str) -> bytes | None:
        return self._value("SELECT pcap FROM evidence WHERE id = ?", identity)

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

    def set_state(self, identity: str, state: str, allowances: Iterable[dict[str, Any]] = ()) -> None:
        """The allow-list entries that were made from it are replaced with these."""
        with self._writing() as database:
            database.execute("UPDATE incidents SET state = ? WHERE id = ?", (state, identity))
            if state != ACKNOWLEDGED:
                database.execute("DELETE FROM allowances WHERE incident = ?", (identity,))
            rows = [(identity, json.dumps(entry)) for entry in allowances]
            database.executemany("INSERT INTO allowances (incident, body) VALUES (?, ?)", rows)

    def allowances(self) -> list[tuple[str, dict[str, Any]]]:
        return [
            (identity, json.loads(body))
            for identity, body in self._rows("SELECT incident, body FROM allowances ORDER BY number")
        ]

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

    def prune(self, keep_s: float) -> tuple[int, int]:
        """Remove old incidents, notes before alerts. Returns how many, and how many alerts went undelivered."""
        with self._writing(durable=False) as database:
            removed = database.execute("DELETE FROM incidents WHERE stored_s < ?", (time.time() - keep_s,)).rowcount
            excess = max(0, database.execute("SELECT count(*) FROM incidents").fetchone()[0] - MAX_INCIDENTS)
            oldest = "SELECT id FROM incidents ORDER BY level > 0, stored_s LIMIT ?"
            removed += (
                database.execute(f"DELETE FROM incidents WHERE id IN ({oldest})", (excess,)).rowcount if excess else 0
            )
            database.execute("DELETE FROM outbox WHERE number <= (SELECT min(number) FROM delivered)")
            lost = database.execute(
                "DELETE FROM outbox WHERE number <= (SELECT max(number) FROM outbox) - ?", (MAX_INCIDENTS,)
            )
            return removed, lost.rowcount
