"""The incidents that a sensor raises about itself."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable

from coilwarden.checks.clock import CLOCK_STEP, OF_SYSTEM
from coilwarden.checks.sensor import PACKETS_DROPPED, SENSOR_RESTARTED, STORE_FAILING
from coilwarden.incidents.log import IncidentLog
from coilwarden.sensor.clocks import Reading
from coilwarden.sensor.health import Health
from coilwarden.sensor.writer import StoreWriter
from coilwarden.traffic.hits import HIGH, MEDIUM, plain_hits
from coilwarden.traffic.kinds import Kind, Origin
from coilwarden.traffic.records import SECOND_US

log = logging.getLogger("coilwarden")
LEAST_STORE_FAILURE_S = 2  # a backup or the dashboard may hold the lock for a moment


class Faults:
    def __init__(self, incident_log: IncidentLog, now_us: Callable[[], int]) -> None:
        self.dropped: Counter[str] = Counter(kernel=0, sensor=0)
        self._log = incident_log
        self._now_us = now_us
        self._lasting: dict[Kind, tuple[float, str]] = {}  # since when, and why
        self._reading: Reading | None = None

    def report(self, kind: Kind, severity: int, cause: str = "", **facts: float) -> None:
        hits = plain_hits(1, kind, severity, self._now_us())
        for name, fact in facts.items():
            hits[name] = fact
        self._log.add([hits], [Origin(cause)])

    def report_anew(self, kind: Kind, severity: int, cause: str = "", **facts: float) -> None:
        """As an incident of its own, however lately there was the same."""
        tracker = self._log.tracker
        for earlier in [each for each in tracker.incidents.values() if each.family == kind.family]:
            tracker.close(earlier)
        self.report(kind, severity, cause, **facts)

    def goes_on(self, kind: Kind, since_s: float, now_s: float, cause: str = "") -> None:
        self.report(kind, HIGH, cause, value=now_s - since_s, weight=kind not in self._lasting)
        self._lasting[kind] = since_s, cause

    def is_over(self, kind: Kind, now_s: float) -> None:
        if kind in self._lasting:
            since_s, cause = self._lasting.pop(kind)
            self.report(kind, HIGH, cause, value=now_s - since_s, weight=0, ended=True)

    def report_losses(self, losses: dict[str, int]) -> None:
        for cause, count in losses.items():
            self._log.report_limit(cause, count, self._now_us())

    def count_drops(self, by_kernel: int, by_sensor: int) -> None:
        for detail, (reason, total) in enumerate({"kernel": by_kernel, "sensor": by_sensor}.items()):
            if total > self.dropped[reason]:
                self.report(PACKETS_DROPPED, MEDIUM, weight=min(total - self.dropped[reason], 1 << 30), detail=detail)
                self.dropped[reason] = total

    def check_store(self, writer: StoreWriter, now_s: float) -> None:
        since_s = writer.failing_since_s
        if since_s is None:
            if STORE_FAILING in self._lasting:
                log.info("The store can be written again, and has caught up.")
            self.is_over(STORE_FAILING, now_s)
        elif now_s - since_s >= LEAST_STORE_FAILURE_S:
            if STORE_FAILING not in self._lasting:
                log.warning("%s Detection and alerts go on meanwhile.", writer.trouble)
            self.goes_on(STORE_FAILING, since_s, now_s, writer.trouble)
        self.report_losses(writer.lost)
        writer.lost.clear()

    def check_clock(self, reading: Reading) -> None:
        earlier, self._reading = self._reading, reading
        if earlier and (step_s := reading.step_s(earlier, reading.steady_s - earlier.steady_s)):
            # At the earlier of the two times, as a step of the packets' clock is, so that both are one incident.
            time_us = self._now_us() + round(min(0.0, step_s) * SECOND_US)
            self.report_anew(CLOCK_STEP, MEDIUM, value=step_s, detail=OF_SYSTEM, time_us=time_us, due_us=time_us)

    def report_restart(self, last: Health, reading: Reading) -> None:
        earlier = last.reading or Reading(last.updated_s, 0.0)
        blind_s = reading.since_s(earlier)
        if last.running:
            self.report_anew(SENSOR_RESTARTED, HIGH, "it had ended without a word", value=blind_s)
        else:
            self.report_anew(SENSOR_RESTARTED, MEDIUM, "it had been stopped", value=blind_s)
        if step_s := reading.step_s(earlier, blind_s):
            self.report_anew(CLOCK_STEP, MEDIUM, value=step_s, detail=OF_SYSTEM)
