"""A running sensor: the feed through the monitor to the store, with the chores that go by the wall clock."""

from __future__ import annotations

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from importlib.metadata import version

from coilwarden.assets.census import Census
from coilwarden.assets.inventory import take_inventory
from coilwarden.base.errors import InputError
from coilwarden.base.wording import counted
from coilwarden.captures.reading import FrameIndex
from coilwarden.checks.sensor import PACKETS_DROPPED, TAP_SILENT, TEST
from coilwarden.engine.check_set import CheckSet
from coilwarden.engine.monitor import Monitor
from coilwarden.incidents.allow import Allowance
from coilwarden.sensor.delivery import Sender
from coilwarden.sensor.feed import Feed, InterfaceFeed
from coilwarden.sensor.health import Health
from coilwarden.sensor.learning import LiveLearner
from coilwarden.sensor.publisher import Publisher
from coilwarden.sensor.store import Expectation, Store
from coilwarden.traffic.hits import HIGH, MEDIUM, plain_hits
from coilwarden.traffic.records import SECOND_US, Flows, Traffic

log = logging.getLogger("coilwarden")
TICK_S, CLOCK_S, HEALTH_S, CLOSE_S, INVENTORY_S, PRUNE_S = 0.05, 0.25, 1.0, 2.0, 5.0, 60.0
LATE_S = 0.5  # a packet may still be on its way through the capture program
MAX_LISTED_ROWS = 5000
Setup = Callable[[], tuple[CheckSet, list[Allowance]]]


@dataclass(frozen=True)
class Requests:
    """What signals and other threads ask of a sensor."""

    stop: threading.Event
    reload: threading.Event
    test: threading.Event


class Sensor:
    def __init__(
        self,
        setup: Setup,
        live_learner: LiveLearner | None,
        store: Store,
        least_level: int,
        silence_s: float,
        keep_s: float,
    ) -> None:
        self._setup, self._live_learner, self._store, self._silence_s, self._keep_s = (
            setup,
            live_learner,
            store,
            silence_s,
            keep_s,
        )
        check_set, self._from_file = setup()
        self.monitor = Monitor(check_set, self._from_file, FrameIndex([""], [0]), 4 * MAX_LISTED_ROWS)
        self.monitor.incident_log.describer.cites_frames = False  # nobody has the stream as a file
        self.publisher = Publisher(self.monitor.incident_log, store, least_level)
        self.senders: list[Sender] = []
        self.health = Health("", time.time(), version=version("coilwarden"))
        self._worker = ThreadPoolExecutor(2)
        self._reloading: tuple[Future, bool] | None = None  # and whether it was learning then
        self._listing: Future | None = None
        self._from_page: list[Expectation] = []
        self._dropped: Counter[str] = Counter(kernel=0, sensor=0)
        self._test_asked, self._reload_trouble = store.fact("test asked", float), ""
        self._due_s: dict[str, float] = {}
        self._read_page()

    def run(self, feed: Feed, requests: Requests) -> None:
        self._feed, tap = feed, self.monitor.tap
        tap.name, self._heard_s, self._silent = feed.name, time.monotonic(), False
        tap.clock.is_live = isinstance(feed, InterfaceFeed)
        try:
            while (data := feed.take(TICK_S)) is not None:
                if requests.stop.is_set():
                    feed.stop()
                packets, shed = tap.packets, feed.must_shed
                for batch in tap.feed(data, shed):
                    self._take(batch)
                if shed:
                    self._interrupt()
                if tap.packets > packets:
                    self._hear(time.monotonic())
                self._chores(requests, time.monotonic())
            feed.check_end()
            if tap.end_file() and not requests.stop.is_set():
                log.warning("The stream ended in the middle of a packet.")
        finally:
            feed.stop()
            self._finish()

    def _hear(self, now_s: float) -> None:
        quiet_s = now_s - self._heard_s
        self._heard_s = now_s
        if self._silent:
            self._silent = False
            self._report(TAP_SILENT, HIGH, value=quiet_s, weight=0, ended=True)

    def _interrupt(self) -> None:
        self.monitor.interrupt()
        if self._live_learner:
            self._live_learner.learner.interrupt()

    def _take(self, batch: Traffic | Flows) -> None:
        if isinstance(batch, Traffic):
            self.publisher.packets.add(batch)
            if self._live_learner:
                batch, rest = self._live_learner.feed(batch)
                if rest:
                    self.monitor.take(batch)
                    self._live_learner.save(self.monitor.incident_log, finished=True)
                    self._live_learner, batch = None, rest
                    self._use_checks(*self._setup())
        self.monitor.take(batch)

    def _use_checks(self, check_set: CheckSet, allowances: list[Allowance]) -> None:
        self.monitor.use_checks(check_set)
        self._from_file = allowances
        self._allow()

    def _allow(self) -> None:
        self.monitor.incident_log.allow.allowances = [
            *self._from_file,
            *(Allowance(each.entry) for each in self._from_page),
        ]

    def _is_due(self, chore: str, every_s: float, now_s: float) -> bool:
        due = now_s >= self._due_s.get(chore, 0)
        if due:
            self._due_s[chore] = now_s + every_s
        return due

    def _clock_us(self, now_s: float) -> int:
        """The packets' own time, which runs on by the wall clock while none come."""
        quiet_s = 0.0 if self._feed.backlog_bytes else max(0.0, now_s - self._heard_s - LATE_S)
        return self.monitor.tap.clock_us and self.monitor.tap.clock_us + round(quiet_s * SECOND_US)

    def _now_us(self) -> int:
        return self._clock_us(time.monotonic()) or time.time_ns() // 1000

    def _report(self, kind: int, severity: int, **facts: float) -> None:
        hits = plain_hits(1, kind, severity, self._now_us())
        for name, fact in facts.items():
            hits[name] = fact
        self.monitor.incident_log.add([hits])

    def _chores(self, requests: Requests, now_s: float) -> None:
        if self._is_due("clock", CLOCK_S, now_s) and (clock_us := self._clock_us(now_s)):
            for batch in self.monitor.tap.advance(clock_us):
                self._take(batch)
        if requests.reload.is_set() and not self._reloading:
            requests.reload.clear()
            self._reloading = self._worker.submit(self._setup), bool(self._live_learner)
        self._finish_reloading(requests)
        if self._is_due("health", HEALTH_S, now_s):
            self._check_health(requests, now_s)
        if requests.test.is_set():
            requests.test.clear()
            self._send_test()
        if self.publisher.publish(now_s):
            for sender in self.senders:
                sender.notify()
        if self._is_due("inventory", INVENTORY_S, now_s) and (not self._listing or self._listing.done()):
            self._listing = self._worker.submit(
                self._list, self.monitor.census(MAX_LISTED_ROWS), self.monitor.check_set
            )
        if self._is_due("close", CLOSE_S, now_s) and (clock_us := self._clock_us(now_s)):
            self.publisher.keep_within_limits(clock_us)
        if self._is_due("prune", PRUNE_S, now_s):
            self._prune()

    def _send_test(self) -> None:
        tracker = self.monitor.incident_log.tracker
        for earlier in [each for each in tracker.incidents.values() if each.family == TEST.family]:
            tracker.close(earlier)
        self._report(TEST, MEDIUM)

    def _finish_reloading(self, requests: Requests) -> None:
        if not self._reloading or not self._reloading[0].done():
            return
        (done, was_learning), self._reloading = self._reloading, None
        if was_learning and not self._live_learner:  # it lacks the baseline that was finished meanwhile
            requests.reload.set()
            return
        try:
            self._use_checks(*done.result())
            self._reload_trouble = ""
            log.info("Reloaded the models, the allow-list and the tags.")
        except (InputError, OSError) as error:
            self._reload_trouble = f"Reloading failed, so the old models and allow-list stay in use. {error}"
            log.warning("%s", self._reload_trouble)

    def _read_page(self) -> None:
        """What was decided on the dashboard. An event that gains or loses an entry ends, so it can be news again."""
        expectations = self._store.expectations()
        if expectations == self._from_page:
            return
        before, after = ({(each.incident, each.event) for each in own} for own in (self._from_page, expectations))
        self._from_page = expectations
        self._allow()
        tracker = self.monitor.incident_log.tracker
        for identity, decided in before ^ after:
            if incident := tracker.incidents.get(identity):
                tracker.end_events(event for event in incident.events if event.id == decided)

    def _count_drops(self) -> None:
        totals = {"kernel": max(self._feed.dropped, self.monitor.tap.dropped), "sensor": self.monitor.tap.shed_packets}
        for detail, (reason, total) in enumerate(totals.items()):
            if total > self._dropped[reason]:
                self._report(PACKETS_DROPPED, MEDIUM, weight=min(total - self._dropped[reason], 1 << 30), detail=detail)
                self._dropped[reason] = total

    def _check_health(self, requests: Requests, now_s: float) -> None:
        self._read_page()
        if (asked := self._store.fact("test asked", float)) != self._test_asked:
            self._test_asked = asked
            requests.test.set()
        self._feed.ask_for_drops()
        self._count_drops()
        if (quiet_s := now_s - self._heard_s) > self._silence_s:
            self._report(TAP_SILENT, HIGH, value=quiet_s, weight=not self._silent)
            self._silent = True
        if self._live_learner:
            self._live_learner.save_if_due(self.monitor.incident_log)
        self._write_health(quiet_s if self._silent else None)

    def _write_health(self, silent_s: float | None, running: bool = True) -> None:
        tap, now_s = self.monitor.tap, time.time()
        declined = [f"{name} cannot judge traffic. {cause}" for name, cause in self.monitor.check_set.declined.items()]
        damage = [f"The stream is damaged after frame {tap.damaged_after:,}."] if tap.damaged_after else []
        self.health = replace(
            self.health,
            source=self._feed.name,
            updated_s=now_s,
            running=running,
            silent_s=silent_s,
            packets=tap.packets,
            packets_per_s=running * (tap.packets - self.health.packets) / max(now_s - self.health.updated_s, HEALTH_S),
            last_packet_s=tap.clock_us / SECOND_US,
            connections=tap.open_connections,
            backlog_bytes=self._feed.backlog_bytes,
            learning_left_s=self._live_learner.left_s if self._live_learner else None,
            messages=tap.message_counts(),
            dropped=dict(self._dropped),
            evicted=dict(tap.evictions() + self.monitor.counters()),
            alerts=dict(self.publisher.alerts),
            silenced=dict(self.monitor.incident_log.allow.silenced),
            coverage=replace(self.monitor.coverage(), damage=damage),
            sink_errors={sender.sink.name: sender.errors for sender in self.senders},
            cautions=list(
                filter(None, (*declined, self._reload_trouble, *(sender.trouble for sender in self.senders)))
            ),
        )
        self._store.set_fact("health", self.health)

    def _list(self, census: Census, check_set: CheckSet) -> None:
        self._store.set_fact("inventory", take_inventory(census, check_set.ports, check_set.tags))

    def _prune(self) -> None:
        pruned = self._store.prune(self._keep_s)
        if pruned.expired:
            log.info("Removed %s past the store's retention limit.", counted(pruned.expired, "incident"))
        losses = {
            "incidents removed from the full store, the least severe first": pruned.excess,
            "alerts that a receiver which is away will not get, the least severe first": pruned.undelivered,
        }
        for cause, count in losses.items():
            self.monitor.incident_log.report_limit(cause, count, self._now_us())

    def _finish(self) -> None:
        for flows in self.monitor.tap.finish():
            self.monitor.take(flows)
        self.monitor.finish()
        self._count_drops()
        self.publisher.publish(time.monotonic(), everything=True)
        if self._live_learner:
            self._live_learner.save(self.monitor.incident_log)
        self._worker.shutdown()
        self._list(self.monitor.census(MAX_LISTED_ROWS), self.monitor.check_set)
        self._write_health(None, running=False)
