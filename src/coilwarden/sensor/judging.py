"""The monitor of a sensor, and all that changes what it judges with: learning, reloads and operators."""

from __future__ import annotations

import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from coilwarden.base.errors import InputError
from coilwarden.baseline.plant import PlantBaseline
from coilwarden.baseline.review import changes
from coilwarden.captures.reading import FrameIndex
from coilwarden.engine.monitor import Monitor
from coilwarden.incidents.allow import Allowance
from coilwarden.models.file import load_model, save_model
from coilwarden.sensor import accepting
from coilwarden.sensor.edited_tags import TagEdit, with_edits
from coilwarden.sensor.learning import LiveLearner
from coilwarden.sensor.setup import Setup
from coilwarden.sensor.store import DONE, FAILED, WAITING, Change, Expectation
from coilwarden.sensor.writer import StoreWriter
from coilwarden.traffic.records import Flows, Traffic

log = logging.getLogger("coilwarden")
CENSUS_ROWS = 20_000


class Judging:
    def __init__(
        self, read_setup: Callable[[Path | None], Setup], learner: LiveLearner | None, writer: StoreWriter
    ) -> None:
        """`read_setup` takes the path of a baseline that it must not read, because it is being learned."""
        self.learner = learner
        self.writer = writer
        self._read_setup = read_setup
        self._setup = self._with_learned(self._read())
        self.monitor = Monitor(self._setup.check_set(), self._setup.allowances, FrameIndex([""], [0]), CENSUS_ROWS)
        self.monitor.incident_log.describer.cites_frames = False  # nobody has the stream as a file
        self._reader = ThreadPoolExecutor(1)
        self._reloading: Future[Setup] | None = None
        self._reload_trouble = ""
        self._expectations: list[Expectation] = []
        self._tag_edits: list[TagEdit] = []
        self._last_change = 0

    @property
    def baseline(self) -> PlantBaseline | None:
        return self._setup.baseline

    @property
    def is_reloading(self) -> bool:
        return self._reloading is not None

    @property
    def cautions(self) -> list[str]:
        declined = [f"{name} cannot judge traffic. {cause}" for name, cause in self.monitor.check_set.declined.items()]
        return [*declined, self._reload_trouble, self.learner.trouble if self.learner else ""]

    def take(self, batch: Traffic | Flows) -> None:
        rest: Traffic | Flows | None = batch
        while isinstance(rest, Traffic) and self.learner and not self.learner.finished:
            learned, rest = self.learner.split(rest)
            self.monitor.take(learned)
            self.learner.learn(learned, self.monitor.incident_log)
            if rest:
                self.learner.end_stage(self.monitor.incident_log, learned.clock_us)
                self._use(self._with_learned(self._setup))
        if rest:
            self.monitor.take(rest)

    def interrupt(self) -> None:
        self.monitor.interrupt()
        if self.learner:
            self.learner.interrupt()

    def save_if_due(self, now_s: float) -> None:
        if self.learner:
            self.learner.save_if_due(now_s)
            if self.learner.is_saved:
                self.learner = None

    def finish(self) -> None:
        for flows in self.monitor.tap.finish():
            self.monitor.take(flows)
        self.monitor.finish()
        if self.learner:
            self.learner.save()

    def _read(self) -> Setup:
        return self._read_setup(self.learner.path if self.learner else None)

    def _with_learned(self, setup: Setup) -> Setup:
        return replace(setup, baseline=self.learner.to_judge_with()) if self.learner else setup

    def _use(self, setup: Setup) -> None:
        self.monitor.use_checks(replace(setup, tags=with_edits(setup.tags, self._tag_edits)).check_set())
        self._setup = setup
        self._allow()

    def _allow(self) -> None:
        expected = [Allowance(each.entry) for each in self._expectations]
        self.monitor.incident_log.allow.allowances = [*self._setup.allowances, *expected]

    def start_reloading(self) -> None:
        self._reloading = self._reader.submit(self._read)

    def finish_reloading(self) -> None:
        if not self._reloading or not self._reloading.done():
            return
        done, self._reloading = self._reloading, None
        try:
            setup = done.result()
            self._use(setup if setup.baseline else replace(setup, baseline=self._setup.baseline))
            self._reload_trouble = ""
            log.info("Reloaded the models, the allow-list and the tags.")
        except (InputError, OSError) as error:
            self._reload_trouble = f"Reloading failed, so the old models and allow-list stay in use. {error}"
            log.warning("%s", self._reload_trouble)

    def follow_operators(self) -> None:
        """Take up what was decided on the dashboard."""
        self._take_expectations(self.writer.store.expectations())
        if (edits := self.writer.store.tag_edits()) != self._tag_edits:
            self._tag_edits = edits
            self._use(self._setup)
        if self.is_reloading or (self.learner and self.learner.finished):  # the baseline's file may be out of date
            return
        for change in self.writer.store.baseline_changes(WAITING):
            if change.number > self._last_change:
                self._last_change = change.number
                self.writer.write(f"change {change.number}", partial(self.writer.store.settle, self._settled(change)))
                self.writer.flush()

    def _take_expectations(self, expectations: list[Expectation]) -> None:
        if expectations == self._expectations:
            return
        before, after = ({(each.incident, each.event) for each in own} for own in (self._expectations, expectations))
        self._expectations = expectations
        self._allow()
        for identity, event in before ^ after:
            self._end_events(identity, [event])

    def _end_events(self, identity: str, events: list[str | None]) -> None:
        """After a decision about them, their causes are news if they still raise anything."""
        tracker = self.monitor.incident_log.tracker
        if incident := tracker.incidents.get(identity):
            tracker.end_events(event for event in incident.events if not events or event.id in events)

    def _settled(self, change: Change) -> Change:
        try:
            settled = self._make(change)
        except (InputError, OSError) as error:
            log.warning("The baseline stays as it was. %s", error)
            return change._replace(state=FAILED, outcome=[str(error)])
        self._end_events(change.incident, [*change.events])
        log.info("Changed %s as an operator asked. The baseline from before is %s.", self._setup.path, settled.kept)
        return settled

    def _make(self, change: Change) -> Change:
        path = self._setup.path
        if not path:
            raise InputError("This sensor has no baseline in a file. Give it one with -m or --learn-for.")
        before = self.learner.so_far() if self.learner else load_model(path)
        after = accepting.changed(before, change, self.writer.store, path, self.monitor.check_set.ports)
        kept = accepting.keep(before, path)
        if self.learner:
            self.learner.go_on_from(after)
            self.learner.save()
        else:
            save_model(after, path)
        self._use(self._with_learned(replace(self._setup, baseline=after)))
        outcome = changes(before, after) if change.undoes is None else [f"Went back to before change {change.undoes}."]
        events = [event.id for event in accepting.chosen_events(change, self.writer.store)]
        return change._replace(events=events, state=DONE, outcome=outcome, kept=kept.name)
