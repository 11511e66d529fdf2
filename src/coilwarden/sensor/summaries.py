"""What the dashboard asks about many incidents at once."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from coilwarden.engine.coverage import Coverage
from coilwarden.incidents.incident import Event
from coilwarden.sensor.database import Database
from coilwarden.sensor.history import OPEN
from coilwarden.traffic.hits import LOW, MEDIUM, SEVERITIES

MAX_RUNS = 1000  # whose coverage is kept
_COUNTS = ", ".join(f"count(*) FILTER (WHERE level = {level})" for level in range(len(SEVERITIES)))
_GRAVEST_OPEN = f"FROM incidents WHERE state = '{OPEN}' AND level >= {MEDIUM} ORDER BY level DESC, last_us DESC LIMIT ?"


class Row(NamedTuple):
    id: str
    level: int
    last_us: int
    count: int  # type: ignore[assignment]
    state: str
    sentence: str
    news: int  # how often it has had any


class Summaries(Database):
    def fact_text(self, name: str) -> str | None:
        return self._value("SELECT body FROM facts WHERE name = ?", name)

    def stored_s(self) -> float:
        """The store's own time at its last change."""
        return json.loads(self.fact_text("age") or "[0]")[0]

    def news_count(self, identity: str) -> int:
        return self._value("SELECT news FROM incidents WHERE id = ?", identity) or 0

    def open_counts(self) -> dict[str, int]:
        query = f"SELECT count(*) FROM incidents WHERE state = '{OPEN}' AND level = ?"
        return {name: self._value(query, level) for level, name in enumerate(SEVERITIES)}

    def gravest_open(self, most: int) -> list[Row]:
        return list(map(Row._make, self._rows(f"SELECT {', '.join(Row._fields)} {_GRAVEST_OPEN}", most)))

    def alarmed_pairs(self, most_incidents: int, most: int) -> list[tuple[str | None, str | None]]:
        """The sources and targets of the gravest open incidents' alerts."""
        return self._rows(
            "SELECT DISTINCT json_extract(body, '$.source'), json_extract(body, '$.target') FROM events "
            f"WHERE incident IN (SELECT id {_GRAVEST_OPEN}) AND json_extract(body, '$.severity') != ? LIMIT ?",
            most_incidents,
            SEVERITIES[LOW],
            most,
        )

    def time_span_us(self) -> tuple[int, int]:
        """Of the incidents' last times."""
        first_us = self._value("SELECT min(last_us) FROM incidents WHERE last_us > 0")
        return first_us or 0, self._value("SELECT max(last_us) FROM incidents") or 0

    def counts_between(self, start_us: int, end_us: int) -> list[int]:
        """Of each severity, by the incidents' last times."""
        (counts,) = self._rows(f"SELECT {_COUNTS} FROM incidents WHERE last_us >= ? AND last_us < ?", start_us, end_us)
        return list(counts)

    def going_on_between(self, start_us: int, end_us: int, most: int) -> list[str]:
        query = "SELECT id FROM incidents WHERE +last_us >= ? AND first_us < ? LIMIT ?"
        return [identity for (identity,) in self._rows(query, start_us, end_us, most)]

    def keep_run(self, coverage: Coverage) -> None:
        """Of a run that is over."""
        row = coverage.first_us, coverage.last_us, msgspec.json.encode(coverage).decode()
        with self._writing(durable=False) as database:
            database.execute("INSERT OR IGNORE INTO runs VALUES (?, ?, ?)", row)
            database.execute("DELETE FROM runs WHERE rowid <= (SELECT max(rowid) FROM runs) - ?", (MAX_RUNS,))

    def runs_between(self, start_us: int, end_us: int) -> list[Coverage]:
        """Those that are over, the earliest first."""
        rows = self._rows(
            "SELECT coverage FROM runs WHERE last_us >= ? AND first_us < ? ORDER BY rowid", start_us, end_us
        )
        return [msgspec.json.decode(body, type=Coverage) for (body,) in rows]

    def done_to(self, device: str, kinds: Iterable[str], most: int) -> list[tuple[str, Event]]:
        """The latest events of these kinds, each with its incident."""
        rows = self._rows(
            "SELECT incident, body FROM events WHERE json_extract(body, '$.target') = ? "
            "AND json_extract(body, '$.kind') IN (SELECT value FROM json_each(?)) ORDER BY rowid DESC LIMIT ?",
            device,
            json.dumps(list(kinds)),
            most,
        )
        found = [(identity, msgspec.json.decode(body, type=Event)) for identity, body in rows]
        return sorted(found, key=lambda each: -each[1].last_us)

    def all_evidence(self, identity: str) -> list[bytes]:
        query = "SELECT pcap FROM events WHERE incident = ? AND pcap IS NOT NULL ORDER BY rowid"
        return [capture for (capture,) in self._rows(query, identity)]
