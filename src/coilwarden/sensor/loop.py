"""A running sensor: the feed through the monitor to the store, with the chores that go by the steady clock."""

from __future__ import annotations

import logging
import threading
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from coilwarden.assets.inventory import Inventory
from coilwarden.base.errors import InputError
from coilwarden.base.version import VERSION
from coilwarden.base.wording import counted
from coilwarden.checks.sensor import CAPTURE_STOPPED, SENSOR_STOPPED, TAP_SILENT, TEST
from coilwarden.sensor.database import StoreError
from coilwarden.sensor.delivery import Sender
from coilwarden.sensor.evidence import MISSED
from coilwarden.sensor.faults import Faults
from coilwarden.sensor.feed import Feed
from coilwarden.sensor.health import Health
from coilwarden.sensor.inventory import accumulated
from coilwarden.sensor.judging import Judging
from coilwarden.sensor.plant_facts import PlantFacts
from coilwarden.sensor.publisher import Publisher
from coilwarden.sensor.unended import Unended
from coilwarden.traffic.hits import HIGH, MEDIUM
from coilwarden.traffic.records import SECOND_US, Flows, Traffic

log = logging.getLogger("coilwarden")
TICK_S = 0.05
EVERY_S = {"clock": 0.25, "health": 1.0, "close": 2.0, "capture": 2.0, "inventory": 5.0, "prune": 60.0}
LATE_S = 0.5  # a packet may still be on its way through the capture program
LEAST_LIVE_S = 60  # a stream that has kept pace with the clock for this long is no replay
MAX_LISTED_ROWS = 5000


@dataclass(frozen=True)
class Requests:
    """What signals and other threads ask of a sensor."""

    stop: threading.Event = field(default_factory=threading.Event)
    reload: threading.Event = field(default_factory=threading.Event)
    test: threading.Event = field(default_factory=threading.Event)


@dataclass(frozen=True)
class Settings:
    least_level: int
    silence_s: float
    keep_s: float


class Sensor:
    def __init__(self, judging: Judging, settings: Settings) -> None:
        self.monitor = judging.monitor
        self.senders: list[Sender] = []
        self._judging = judging
        self._settings = settings
        self._writer = judging.writer
        self._store = judging.writer.store
        self._clocks = self._store.clocks
        self._publisher = Publisher(self.monitor.incident_log, self._writer, settings.least_level)
        self._unended = Unended(self.monitor.incident_log.tracker)
        self._faults = Faults(self.monitor.incident_log, self._now_us)
        self.health = Health("", self._clocks.read().system_s, version=VERSION)
        self._plant_facts = PlantFacts(self._writer)
        self._lister = ThreadPoolExecutor(1)
        self._listing: Future[Inventory] | None = None
        self._earlier_inventory = self._store.fact("inventory", Inventory)
        self._test_asked = self._store.fact("test asked", float)
        self._due_s: dict[str, float] = {}
        self._capture_trouble = ""
        self._capture_lost_s = 0.0
        judging.follow_operators()

    def run(self, feed: Feed, requests: Requests) -> None:
        self.start(feed, requests)
        try:
            while self.step():
                pass
            if self.monitor.tap.end_file() and not requests.stop.is_set():
                log.warning("The stream ended in the middle of a packet.")
        except Exception as error:
            self.finish(str(error).removesuffix(".") or type(error).__name__)
            raise
        self.finish()

    def start(self, feed: Feed, requests: Requests) -> None:
        self._feed = feed
        self._requests = requests
        self._started_s = self._heard_s = self._clocks.steady_s()
        self.monitor.tap.name = feed.name
        self.monitor.tap.clock.is_live = feed.is_interface
        last = self._store.fact("health", Health)
        if last and last.coverage.total:
            self._writer.write("run", partial(self._store.keep_run, last.coverage))
        if last and (last.is_live or feed.is_interface):
            self._faults.report_restart(last, self._clocks.read())

    def step(self) -> bool:
        """Take what has come, and do the chores that are due. Returns whether there will be more."""
        data = self._feed.take(min(TICK_S, max(0.0, self._publisher.due_s - self._clocks.steady_s())))
        self._faults.check_clock(self._clocks.read())
        if data is not None:
            self._read(data)
        elif not self._restart_capture():
            return False
        self._chores(self._clocks.steady_s())
        return True

    def _read(self, data: bytes) -> None:
        if self._requests.stop.is_set():
            self._feed.stop()
        tap = self.monitor.tap
        packets = tap.packets
        must_shed = self._feed.must_shed
        for batch in tap.feed(data, must_shed):
            self._take(batch)
        if must_shed:
            self._judging.interrupt()
        if tap.packets > packets:
            self._heard_s = self._clocks.steady_s()
            self._faults.is_over(TAP_SILENT, self._heard_s)

    def _take(self, batch: Traffic | Flows) -> None:
        if isinstance(batch, Traffic):
            self._publisher.evidence.packets.add(batch, self._clocks.steady_s())
            self._unended.hear(batch, is_storing=not self._writer.trouble)
            self._plant_facts.count(batch.frames["time_us"])
        self._judging.take(batch)

    def _restart_capture(self) -> bool:
        """Whether the feed, which has ended, may yet give more."""
        now_s = self._clocks.steady_s()
        failure = self._capture_trouble or self._feed.failure()
        if not failure or self._requests.stop.is_set():
            return False
        if not self._capture_trouble:
            log.warning("%s", failure)
            self._capture_trouble = failure
            self._capture_lost_s = now_s
            self.monitor.tap.abandon_file()
        if not self._is_due("capture", now_s):
            self._requests.stop.wait(TICK_S)
            return True
        self._faults.goes_on(CAPTURE_STOPPED, self._capture_lost_s, now_s, failure)
        try:
            self._feed.restart()
        except InputError as error:
            self._capture_trouble = str(error)
            return True
        log.info("Capturing on %s again.", self._feed.name)
        self._capture_trouble = ""
        self._faults.is_over(CAPTURE_STOPPED, self._clocks.steady_s())
        self._judging.interrupt()
        return True

    def _is_due(self, chore: str, now_s: float) -> bool:
        is_due = now_s >= self._due_s.get(chore, 0)
        if is_due:
            self._due_s[chore] = now_s + min(EVERY_S[chore], self._settings.keep_s)
        return is_due

    def _clock_us(self, now_s: float) -> int:
        """The packets' own time, which runs on by the steady clock while none come. 0 before the first."""
        quiet_s = 0.0 if self._feed.backlog_bytes else max(0.0, now_s - self._heard_s - LATE_S)
        return self.monitor.tap.clock_us and self.monitor.tap.clock_us + round(quiet_s * SECOND_US)

    def _now_us(self) -> int:
        reading = self._clocks.read()
        return self._clock_us(reading.steady_s) or round(reading.system_s * SECOND_US)

    def _chores(self, now_s: float) -> None:
        clock_us = self._clock_us(now_s)
        if self._is_due("clock", now_s) and clock_us and not self._capture_trouble:
            for batch in self.monitor.tap.advance(clock_us):
                self._take(batch)
        if self._requests.reload.is_set() and not self._judging.is_reloading:
            self._requests.reload.clear()
            self._judging.start_reloading()
        self._judging.finish_reloading()
        self._judging.save_if_due(now_s)
        if self._is_due("health", now_s):
            self._check_health(now_s)
        if self._requests.test.is_set():
            self._requests.test.clear()
            self._faults.report_anew(TEST, MEDIUM)
        self._publish(now_s)
        self._keep_inventory(now_s)
        self._plant_facts.keep(self._judging.baseline, self.monitor.check_set, now_s)
        if self._is_due("close", now_s) and clock_us:
            self._publisher.keep_within_limits(clock_us)
        if self._is_due("prune", now_s):
            self._writer.write("prune", self._prune)
        self._writer.flush()

    def _publish(self, now_s: float, everything: bool = False) -> None:
        if self._publisher.publish(now_s, everything):
            for sender in self.senders:
                sender.notify()

    def _check_health(self, now_s: float) -> None:
        with suppress(StoreError):  # writing will fail too, and tell
            self._judging.follow_operators()
            if (asked := self._store.fact("test asked", float)) != self._test_asked:
                self._test_asked = asked
                self._requests.test.set()
        self._feed.ask_for_drops()
        self._count_drops()
        self._faults.check_store(self._writer, now_s)
        is_silent = now_s - self._heard_s > self._settings.silence_s
        if is_silent:
            self._faults.goes_on(TAP_SILENT, self._heard_s, now_s)
        self._write_health(now_s - self._heard_s if is_silent else None)

    def _count_drops(self) -> None:
        tap = self.monitor.tap
        self._faults.count_drops(max(self._feed.dropped, tap.dropped), tap.shed_packets)

    def _write_health(self, silent_s: float | None, running: bool = True) -> None:
        tap = self.monitor.tap
        learner = self._judging.learner
        reading = self._clocks.read()
        since_s = max(reading.steady_s - (self.health.reading or reading).steady_s, EVERY_S["health"])
        coverage = self.monitor.coverage()
        ran_s = reading.steady_s - self._started_s
        keeps_pace = ran_s >= LEAST_LIVE_S and coverage.listened_us <= 2 * ran_s * SECOND_US
        damage = [f"The stream is damaged after frame {tap.damaged_after:,}."] if tap.damaged_after else []
        missed = Counter({MISSED: self._publisher.evidence.missed})
        cautions = [*self._judging.cautions, *(sender.trouble for sender in self.senders)]
        self.health = replace(
            self.health,
            source=self._feed.name,
            updated_s=reading.system_s,
            reading=reading,
            running=running,
            is_live=self._feed.is_interface or keeps_pace,
            capture_trouble=self._capture_trouble,
            silent_s=silent_s,
            packets=tap.packets,
            packets_per_s=(tap.packets - self.health.packets) / since_s if running else 0.0,
            last_packet_s=tap.clock_us / SECOND_US,
            connections=tap.open_connections,
            backlog_bytes=self._feed.backlog_bytes,
            learning_left_s=learner.left_s if learner and not learner.finished else None,
            learning_s=learner.duration_s if learner else None,
            messages=tap.message_counts(),
            dropped=dict(self._faults.dropped),
            evicted=dict(tap.evictions() + self.monitor.counters() + missed),
            alerts=dict(self._publisher.alerts),
            silenced=dict(self.monitor.incident_log.allow.silenced),
            coverage=replace(coverage, damage=damage),
            sink_errors={sender.sink.name: sender.errors for sender in self.senders},
            cautions=list(filter(None, cautions)),
        )
        self._writer.set_fact("health", self.health)

    def _start_listing(self) -> Future[Inventory]:
        listed = self.monitor.inventory_so_far(MAX_LISTED_ROWS)
        return self._lister.submit(lambda: accumulated(self._earlier_inventory, listed(True)))

    def _keep_inventory(self, now_s: float) -> None:
        if self._listing and self._listing.done():
            self._writer.set_fact("inventory", self._listing.result())
            self._listing = None
        if not self._listing and self._is_due("inventory", now_s):
            self._listing = self._start_listing()

    def _prune(self) -> None:
        pruned = self._store.prune(self._settings.keep_s)
        if pruned.expired:
            log.info("Removed %s past the store's retention limit.", counted(pruned.expired, "incident"))
        losses = {
            "incidents removed from the full store, the least severe first": pruned.excess,
            "alerts that a receiver which is away will not get, the least severe first": pruned.undelivered,
        }
        self._faults.report_losses(losses)

    def finish(self, failure: str = "") -> None:
        self._feed.stop()
        try:
            self._judging.finish()
            self._count_drops()
            self._writer.set_fact("inventory", self._start_listing().result())
            self._plant_facts.finish(self._judging.baseline, self.monitor.check_set)
        finally:
            self._publish(self._clocks.steady_s(), everything=True)
            self._say_last_words(failure)
            self._write_health(None, running=False)
            self._writer.flush()
            self._lister.shutdown()

    def _say_last_words(self, failure: str) -> None:
        if not self._feed.is_interface and not self.health.is_live:
            return
        if self._requests.stop.is_set() and not failure:
            self._faults.report_anew(SENSOR_STOPPED, MEDIUM, "it was told to stop")
        else:
            self._faults.report_anew(SENSOR_STOPPED, HIGH, failure or f"{self._feed.name} has ended")
        self._publish(self._clocks.steady_s(), everything=True)
