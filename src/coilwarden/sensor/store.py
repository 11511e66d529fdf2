"""The SQLite store. An incident and its place in the outbox are written together, before anything is sent."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from coilwarden.incidents.incident import Event, Incident, by_time
from coilwarden.sensor.clocks import REAL_CLOCKS, Clocks, Reading
from coilwarden.sensor.edited_tags import EditedTags
from coilwarden.sensor.history import EXPECTED, OPEN, History
from coilwarden.sensor.searching import LIST_ADDRESSES, conditions, note_devices
from coilwarden.sensor.summaries import Row, Summaries
from coilwarden.traffic.hits import HIGH

MAX_INCIDENTS = 200_000
MAX_SEARCHED_SENTENCES = 100  # of an incident's events; all their devices are searched
Fact = TypeVar("Fact")
WAITING, DONE, FAILED = "waiting", "done", "failed"
_MOST_SORTED = 5000  # more results than these are quicker to read in the order of an index
_IS_URGENT = f"(state = '{OPEN}' AND level >= {HIGH})"


@dataclass(frozen=True)
class Update:
    """The memories are what lets a sensor take the incident up again."""

    incident: Incident
    events: Sequence[tuple[Event, bytes | None]] | None = None  # those that changed, with their memories; None for all
    evidence: dict[str, bytes] = field(default_factory=dict)  # by event
    memory: str | None = None
    reopens: bool = False


class Remembered(NamedTuple):
    id: str
    memory: str
    events: list[tuple[Event, bytes | str]]


class Expectation(NamedTuple):
    """An allow-list entry that was made on the dashboard."""

    incident: str
    entry: dict[str, Any]
    event: str | None = None
    number: int = 0


class Change(NamedTuple):
    """What an operator has asked of the running baseline: to accept events of an incident, or to undo a change."""

    number: int
    asked_s: float
    incident: str
    events: list[str]  # none for all that can be accepted
    undoes: int | None  # the change before which it goes back
    state: str  # WAITING for the sensor, DONE or FAILED
    outcome: list[str]  # what is new in the baseline, or why it failed
    kept: str  # the name of the file with the baseline from before it


class _Age(NamedTuple):
    """The store's own time, which only runs while time really passes."""

    time_s: float
    reading: Reading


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


def _put(database: sqlite3.Connection, update: Update, now_s: float) -> None:
    incident = update.incident
    row = incident.id, incident.level, incident.last_us, incident.count, now_s, incident.sentence
    database.execute(
        "INSERT INTO incidents VALUES (?1, ?2, ?3, ?4, 'open', ?5, ?6, ?7, 0, ?9, '') ON CONFLICT (id) DO UPDATE SET "
        "level = ?2, last_us = ?3, count = ?4, stored_s = ?5, sentence = ?6, words = ?7, first_us = ?9, "
        "state = iif(?8, 'open', state), news = news + ?8",
        (*row, _searchable(incident), update.reopens, incident.first_us),
    )
    heading = _encoded(replace(incident, events=[]))
    database.execute("INSERT OR REPLACE INTO bodies VALUES (?, ?, ?)", (incident.id, heading, update.memory))
    events = [(event, None) for event in incident.events] if update.events is None else update.events
    database.executemany(
        "INSERT INTO events VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (incident, id) DO UPDATE SET "
        "body = ?3, memory = ?4, pcap = coalesce(?5, pcap)",
        [(incident.id, event.id, _encoded(event), memory, update.evidence.get(event.id)) for event, memory in events],
    )
    devices = [device for event, _ in events for device in (event.source, event.target, event.posed_as)]
    if note_devices(database, incident.id, [incident.source, *incident.targets, *devices]):
        database.execute(f"{LIST_ADDRESSES} WHERE id = ?", (incident.id,))


def _encoded(value: Any) -> str:
    return msgspec.json.encode(value).decode()


class Store(History, Summaries, EditedTags):
    def __init__(self, path: str | Path, create: bool = False, clocks: Clocks = REAL_CLOCKS) -> None:
        super().__init__(path, create)
        self.clocks = clocks
        reading = clocks.read()
        if age := self.fact("age", _Age):
            self._opened = _Age(age.time_s + reading.surely_since_s(age.reading), reading)
        else:
            latest_s = self._value("SELECT max(stored_s) FROM incidents")
            self._opened = _Age(min(latest_s or reading.system_s, reading.system_s), reading)

    def _note_age(self, database: sqlite3.Connection) -> float:
        reading = self.clocks.read()
        time_s = self._opened.time_s + reading.steady_s - self._opened.reading.steady_s
        database.execute("INSERT OR REPLACE INTO facts VALUES ('age', ?)", (_encoded(_Age(time_s, reading)),))
        return time_s

    def put(
        self,
        updates: Iterable[Update],
        alerts: Mapping[int, Incident] | None = None,
        delivered: Mapping[str, int] | None = None,
    ) -> None:
        """With alerts by their numbers, and the number of the last that each sink has got."""
        updates = list(updates)
        outbox = [(number, _encoded(alert), alert.level) for number, alert in (alerts or {}).items()]
        with self._writing(durable=bool(updates)) as database:
            now_s = self._note_age(database)
            for update in updates:
                _put(database, update, now_s)
            database.executemany("INSERT OR REPLACE INTO outbox (number, body, level) VALUES (?, ?, ?)", outbox)
            database.executemany("INSERT OR REPLACE INTO delivered VALUES (?, ?)", (delivered or {}).items())

    def has(self, identity: str) -> bool:
        return bool(self._value("SELECT 1 FROM incidents WHERE id = ?", identity))

    def _events(self, identity: str) -> list[tuple[Event, bytes | str]]:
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
        self,
        least_level: int = 0,
        state: str | None = None,
        text: str = "",
        skip: int = 0,
        most: int = -1,
        device: str | None = None,
    ) -> tuple[list[Row], int]:
        """The latest first, and how many there are in all."""
        where, values = conditions(least_level, state, text, device)
        table = "incidents"
        total = self._value(f"SELECT count(*) FROM {table} WHERE {where}", *values)
        if total <= skip:
            return [], total
        if total > _MOST_SORTED:
            table = "incidents INDEXED BY by_time"
        query = f"SELECT {', '.join(Row._fields)} FROM {table} WHERE {where} ORDER BY last_us DESC LIMIT ? OFFSET ?"
        return list(map(Row._make, self._rows(query, *values, most, skip))), total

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

    def undo(self, identity: str, event: str | None = None, number: int | None = None) -> None:
        """Remove an incident's entries, or only an event's or the one with this number, and open it again."""
        with self._writing() as database:
            database.execute("UPDATE incidents SET state = ? WHERE id = ?", (OPEN, identity))
            database.execute(
                "DELETE FROM allowances WHERE incident = ?1 AND (?2 IS NULL OR event = ?2) "
                "AND (?3 IS NULL OR number = ?3)",
                (identity, event, number),
            )

    def expectations(self) -> list[Expectation]:
        rows = self._rows("SELECT incident, body, event, number FROM allowances ORDER BY number")
        return [Expectation(identity, json.loads(body), *rest) for identity, body, *rest in rows]

    def set_fact(self, name: str, fact: Any) -> None:
        with self._writing(durable=False) as database:
            database.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (name, _encoded(fact)))

    def fact(self, name: str, kind: type[Fact]) -> Fact | None:
        body = self.fact_text(name)
        return msgspec.json.decode(body, type=kind) if body else None

    def ask_to_accept(self, identity: str, events: Sequence[str] = ()) -> int:
        """Have the sensor add these events, or all that it can, to its baseline. Returns the change's number."""
        return self._ask(identity, events, None)

    def ask_to_go_back(self, number: int) -> int:
        """Have the sensor return to the baseline from before this change. That is a change too."""
        return self._ask("", (), number)

    def _ask(self, identity: str, events: Sequence[str], undoes: int | None) -> int:
        row = self.clocks.read().system_s, identity, json.dumps(list(events)), undoes, WAITING
        with self._writing() as database:
            return database.execute("INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?, '[]', '')", row).lastrowid or 0

    def baseline_changes(self, state: str | None = None) -> list[Change]:
        """The earliest first."""
        rows = self._rows("SELECT * FROM changes WHERE ?1 IS NULL OR state = ?1 ORDER BY number", state)
        changes = map(Change._make, rows)
        return [each._replace(events=_texts(each.events), outcome=_texts(each.outcome)) for each in changes]

    def settle(self, change: Change) -> None:
        """Record how it went."""
        row = change.state, json.dumps(change.outcome), change.kept, json.dumps(change.events), change.number
        with self._writing() as database:
            database.execute("UPDATE changes SET state = ?, outcome = ?, kept = ?, events = ? WHERE number = ?", row)

    def last_alert_number(self) -> int:
        return self._value("SELECT seq FROM sqlite_sequence WHERE name = 'outbox'") or 0

    def delivered(self) -> dict[str, int]:
        return dict(self._rows("SELECT sink, number FROM delivered"))

    def alerts_after(self, number: int, most: int) -> list[tuple[int, Incident]]:
        rows = self._rows("SELECT number, body FROM outbox WHERE number > ? ORDER BY number LIMIT ?", number, most)
        return [(own, msgspec.json.decode(body, type=Incident)) for own, body in rows]

    def count_alerts_after(self, number: int) -> int:
        return self._value("SELECT count(*) FROM outbox WHERE number > ?", number)

    def prune(self, keep_s: float) -> Pruned:
        """Remove old incidents, but no grave one that is still open. At a limit the least severe and oldest go."""
        with self._writing(durable=False) as database:
            oldest_s = self._note_age(database) - keep_s
            expired = database.execute(f"DELETE FROM incidents WHERE stored_s < ? AND NOT {_IS_URGENT}", (oldest_s,))
            database.execute("DELETE FROM outbox WHERE number <= (SELECT min(number) FROM delivered)")
            excess = _trim(database, "incidents", f"{_IS_URGENT}, level, stored_s")
            return Pruned(expired.rowcount, excess, _trim(database, "outbox", "level, number"))


def _texts(column: Any) -> list[str]:
    return json.loads(column)


def _trim(database: sqlite3.Connection, table: str, order: str) -> int:
    (rows,) = database.execute(f"SELECT count(*) FROM {table}").fetchone()
    if rows <= MAX_INCIDENTS:
        return 0
    least = f"SELECT rowid FROM {table} ORDER BY {order} LIMIT ?"
    return database.execute(f"DELETE FROM {table} WHERE rowid IN ({least})", (rows - MAX_INCIDENTS,)).rowcount
