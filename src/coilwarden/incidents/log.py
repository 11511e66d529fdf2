"""The whole way from hits to incidents: the allow-list, runs, events, and the history of their values."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from coilwarden.assets.directory import Directory
from coilwarden.base.arrays import Array
from coilwarden.checks.sensor import LIMIT_REACHED
from coilwarden.incidents.allow import Allowance, AllowList
from coilwarden.incidents.describing import Describer
from coilwarden.incidents.histories import Histories
from coilwarden.incidents.incident import Incident
from coilwarden.incidents.open_events import OpenEvent
from coilwarden.incidents.runs import RunFinder
from coilwarden.incidents.tracker import QUIET_US, Tracker
from coilwarden.traffic.checks import Check
from coilwarden.traffic.hits import plain_hits
from coilwarden.traffic.kinds import Origin
from coilwarden.traffic.records import Traffic

_NO_VALUES = np.zeros(0)
_UNNAMED = "writes and dangerous commands that are counted but not named, because there were too many different ones"


class IncidentLog:
    def __init__(self, describer: Describer, allowances: list[Allowance], quiet_us: int = QUIET_US) -> None:
        self.describer = describer
        self.allow = AllowList(allowances)
        self.tracker = Tracker(quiet_us)
        self.histories = Histories()
        self.on_hits: Callable[[Array], None] | None = None  # sees all hits, before they are grouped
        self._runs = RunFinder(self.tracker.pause_us)
        self._counted: Counter[tuple[Check, str]] = Counter()
        self._clock_us = 0

    def use_directory(self, directory: Directory) -> None:
        self.allow.directory = self.describer.directory = directory

    def add_from(self, found: list[tuple[Check, list[Array]]], traffic: Traffic | None = None) -> None:
        """What each check found in one batch."""
        for number, (_, parts) in enumerate(found):
            for hits in parts:
                hits["model"] = number
        parts = [hits for _, own in found for hits in own]
        origins = [check.origin for check, _ in found]
        for event in self.add(parts, origins, traffic.values if traffic else _NO_VALUES):
            if event.origin and event.origin.explain:
                check, _ = found[event.model]
                event.features = check.features_of(event.first.hit["number"])
        if traffic:
            self._clock_us = traffic.clock_us
        for check, _ in found:
            for cause, total in check.counters().items():
                self.report_limit(cause, total - self._counted[check, cause], self._clock_us)
        self._counted = Counter({(check, cause): n for check, _ in found for cause, n in check.counters().items()})

    def add(
        self, parts: list[Array], origins: Sequence[Origin] = (Check.origin,), values: Array = _NO_VALUES
    ) -> list[OpenEvent]:
        """The events that are new. `origins` go by the hits' model numbers."""
        if self.on_hits:
            for hits in parts:
                self.on_hits(hits)
        new = []
        unnamed = []
        for run in self._runs.runs([self.allow.sift(hits) for hits in parts], values):
            run.origin = origins[run.model]
            if run.is_command and run.blanks:
                unnamed.append((run.count, run.last_us))
            event = self.tracker.add(run)
            if run.is_value and event and event.worst is run.worst:
                self.histories.follow(event)
            if event is run:
                new.append(run)
        for count, time_us in unnamed:
            self.report_limit(_UNNAMED, count, time_us)
        return new

    def report_limit(self, cause: str, count: int, time_us: int) -> None:
        """Make an incident of what was lost at a limit. `cause` names it in the plural, as a counter does."""
        if count > 0:
            hits = plain_hits(1, LIMIT_REACHED, LIMIT_REACHED.severity, time_us)
            hits["weight"] = min(count, 1 << 30)
            hits["detail"] = zlib.crc32(cause.encode()) >> 1
            self.add([hits], [Origin(cause)])

    def draw(self) -> None:
        self.histories.draw()

    def incidents(self) -> list[Incident]:
        return self.describer.incidents(self.tracker.incidents.values())
