"""`watch --learn-for`: a baseline that is learned over days, judges meanwhile, and survives restarts."""

from __future__ import annotations

import logging
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError
from coilwarden.base.files import check_writable
from coilwarden.base.wording import duration_text
from coilwarden.baseline.plant import Learner, PlantBaseline
from coilwarden.baseline.provisional import (
    ProvisionalBaseline,
    rare_strangers,
    unaccepted_rare_commands,
    without_masters,
)
from coilwarden.baseline.review import cautions
from coilwarden.checks.sensor import RARE_WRITER
from coilwarden.engine.exclusions import Exclusions
from coilwarden.incidents.log import IncidentLog
from coilwarden.models.file import load_model, save_model
from coilwarden.sensor.learning_time import LearningTime
from coilwarden.sensor.withholding import Withheld
from coilwarden.traffic.hits import LOW, MEDIUM, plain_hits
from coilwarden.traffic.records import SECOND_US, Traffic

log = logging.getLogger("coilwarden")
SAVE_EVERY_S = 300
RETRY_S = 10
# When the masters are taken as known, and when the writers are: at this share of the time, or at the latest then.
MASTERS_SHARE = 0.2
MASTERS_US = 1800 * SECOND_US
WRITERS_SHARE = 0.25
WRITERS_US = 86_400 * SECOND_US


def baseline_to_learn(models: list[Any], fallback: Path) -> tuple[Path, bool]:
    """The model that is not there yet or is a baseline, and whether it is finished."""
    paths = [model for model in models if isinstance(model, Path)]
    missing = [path for path in paths if not path.exists()]
    if len(missing) > 1:
        raise InputError(f"--learn-for makes one model, but neither {missing[0]} nor {missing[1]} exists.")
    for path in [*missing, *paths, fallback]:
        if not path.exists():
            return path, False
        model = load_model(path)
        if model.is_baseline and not model.declines_captures():
            return path, model.learning.finished
    raise InputError(f"{fallback} is not a baseline. Name a new file for --learn-for with -m.")


class LiveLearner:
    """It goes in stages. At the end of each, what it judges with changes."""

    def __init__(self, path: Path, duration_s: float, ports: list[str], exclusions: Exclusions) -> None:
        check_writable(path)
        earlier = load_model(path) if path.exists() else None
        self.path = path
        self.learner = Learner(earlier, ports)
        self.trouble = ""
        self.is_saved = False  # when finished
        self.finished: PlantBaseline | None = None
        self._withheld = Withheld(exclusions)
        self._time = LearningTime(earlier.learning.elapsed_us if earlier else 0)
        self._end_us = round(duration_s * SECOND_US)
        self._masters_us = min(round(MASTERS_SHARE * self._end_us), MASTERS_US)
        self._writers_us = min(round(WRITERS_SHARE * self._end_us), WRITERS_US)
        self._every_s = min(SAVE_EVERY_S, max(1.0, duration_s / 20))
        self._saver = ThreadPoolExecutor(1)
        self._saving: Future[None] | None = None
        self._due_s: float | None = None
        self._own_stamp = self._stamp()
        log.info("Learning %s for %s%s.", path, duration_text(self.left_s), " more" if earlier else "")

    @property
    def duration_s(self) -> float:
        return self._end_us / SECOND_US

    @property
    def left_s(self) -> float:
        return max(0, self._end_us - self._time.elapsed_us) / SECOND_US

    def split(self, traffic: Traffic) -> tuple[Traffic, Traffic | None]:
        """The part that is in this stage; and the rest, if the stage ends."""
        ends_us = self._masters_us, self._writers_us
        stage_end_us = next((end_us for end_us in ends_us if end_us > self._time.elapsed_us), self._end_us)
        at_us = self._time.count(traffic, stage_end_us)
        return (traffic, None) if at_us is None else traffic.split(at_us)

    def learn(self, traffic: Traffic, incident_log: IncidentLog) -> None:
        """After the checks have judged it."""
        self._withheld.note(incident_log.tracker.changed.values())
        self.learner.feed(self._withheld.without(traffic))

    def interrupt(self) -> None:
        self._time.interrupt()
        self.learner.interrupt()

    def end_stage(self, incident_log: IncidentLog, now_us: int) -> None:
        is_last = not self.left_s
        baseline = self.so_far(finished=is_last)
        census = baseline.census
        is_stranger = rare_strangers(baseline)
        strangers = census.requests["ends"]["source"][is_stranger]
        incident_log.add([_rare_writer_hits(census.requests[is_stranger], MEDIUM, now_us)])
        if is_last:
            is_rare = unaccepted_rare_commands(baseline)
            incident_log.add([_rare_writer_hits(census.requests[is_rare & ~is_stranger], LOW, now_us)])
            census = replace(census, requests=census.requests[~is_rare])
        baseline = replace(baseline, census=without_masters(census, strangers))
        if is_last:
            self.finished = baseline
            self._due_s = 0.0
        elif len(strangers):
            self.go_on_from(baseline)

    def go_on_from(self, baseline: PlantBaseline) -> None:
        self.learner = Learner(baseline, self.learner.ports)
        self._withheld.release()

    def so_far(self, finished: bool = False) -> PlantBaseline:
        baseline = self.learner.baseline([], self._withheld.scanners, finished)
        census = without_masters(baseline.census, self._withheld.strangers)
        return replace(baseline, census=census, learning=replace(baseline.learning, elapsed_us=self._time.elapsed_us))

    def to_judge_with(self) -> PlantBaseline | None:
        if self.finished or self._time.elapsed_us < self._masters_us:
            return self.finished
        so_far = self.so_far()
        knows_writers = self._time.elapsed_us >= self._writers_us
        return ProvisionalBaseline(census=so_far.census, learning=so_far.learning, knows_writers=knows_writers)

    def _stamp(self) -> int | None:
        return self.path.stat().st_mtime_ns if self.path.exists() else None

    def _write(self, baseline: PlantBaseline) -> None:
        try:
            if self._stamp() not in (self._own_stamp, None):
                raise InputError("something else has changed it, so it is not replaced. Restart to use it")
            save_model(baseline, self.path)
        except (InputError, OSError) as error:
            trouble = f"Cannot save {self.path}: {getattr(error, 'strerror', None) or error}."
            if trouble != self.trouble:
                log.warning("%s", trouble)
            self.trouble = trouble
            return
        self._own_stamp = self._stamp()
        self.trouble = ""

    def save_if_due(self, now_s: float) -> None:
        if self._due_s is None:
            self._due_s = now_s + self._every_s
        if now_s < self._due_s:
            return
        if self.finished:
            self._due_s = now_s + RETRY_S
            self.save()
        elif not self._saving or self._saving.done():
            self._due_s = now_s + self._every_s
            self._saving = self._saver.submit(self._write, self.so_far())

    def save(self) -> None:
        self._saver.submit(self._write, self.finished or self.so_far()).result()
        if self.finished and not self.trouble:
            self.is_saved = True
            log.info("Saved %s. Detecting from now on.", self.path)
            for line in cautions(self.finished):
                log.warning("%s", line)


def _rare_writer_hits(requests: Array, severity: int, now_us: int) -> Array:
    requests = requests[requests["leads"]]
    hits = plain_hits(len(requests), RARE_WRITER, severity, now_us)
    for name in ("ends", "protocol", "operation", "unit", "function", "subfunction"):
        hits[name] = requests[name]
    for name in ("area", "block", "address", "count", "step"):
        hits[name] = np.where(requests["has_span"], requests["span"][name].astype(np.int64), hits[name])
    hits["weight"] = requests["requests"].clip(1, 1 << 30)
    return hits
