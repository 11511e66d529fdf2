"""`watch --learn-for`: a baseline that is learned over days, and survives restarts."""

from __future__ import annotations

import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from coilwarden.base.errors import InputError
from coilwarden.base.files import check_writable
from coilwarden.base.wording import duration_text
from coilwarden.baseline.plant import Learner, PlantBaseline
from coilwarden.baseline.review import cautions
from coilwarden.engine.learning import conclude
from coilwarden.incidents.log import IncidentLog
from coilwarden.models.file import load_model, save_model
from coilwarden.traffic.records import SECOND_US, Traffic

log = logging.getLogger("coilwarden")
SAVE_EVERY_S = 300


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
    """Time runs by the packets, from the first of each run."""

    def __init__(self, path: Path, duration_s: float, ports: list[str]) -> None:
        check_writable(path)
        earlier = load_model(path) if path.exists() else None
        self.path, self.learner = path, Learner(earlier, ports)
        self._duration_us, self._elapsed_us = (
            round(duration_s * SECOND_US),
            earlier.learning.elapsed_us if earlier else 0,
        )
        self._clock_us, self._every_s = 0, min(SAVE_EVERY_S, max(1.0, duration_s / 20))
        self._saver, self._saved_s = ThreadPoolExecutor(1), time.monotonic()
        self._saving: Future[None] | None = None
        self._own_stamp, self.finished = self._stamp(), False
        log.info(
            "Learning %s for %s%s. The built-in checks alert meanwhile.",
            path,
            duration_text(self.left_s),
            " more" * bool(earlier),
        )

    @property
    def left_s(self) -> float:
        return max(0, self._duration_us - self._elapsed_us) / SECOND_US

    def feed(self, traffic: Traffic) -> tuple[Traffic, Traffic | None]:
        """What it learned from; and what came after, if the time is up."""
        if not self._clock_us and not len(traffic.frames):
            return traffic, None
        self._clock_us = self._clock_us or int(traffic.frames["time_us"][0])
        end_us = self._clock_us + self._duration_us - self._elapsed_us
        learned, rest = traffic.split(end_us) if traffic.clock_us >= end_us else (traffic, None)
        self.learner.feed(learned)
        self._elapsed_us += max(0, learned.clock_us - self._clock_us)
        self._clock_us = max(self._clock_us, learned.clock_us)
        return learned, rest

    def _baseline(self, incident_log: IncidentLog, finished: bool) -> PlantBaseline:
        baseline = conclude(self.learner, incident_log.incidents(), finished)
        return replace(baseline, learning=replace(baseline.learning, elapsed_us=self._elapsed_us))

    def _stamp(self) -> int | None:
        return self.path.stat().st_mtime_ns if self.path.exists() else None

    def _write(self, baseline: PlantBaseline) -> None:
        if self._stamp() not in (self._own_stamp, None):
            raise InputError(f"{self.path} was changed by something else, and is not replaced. Restart to use it.")
        save_model(baseline, self.path)
        self._own_stamp = self._stamp()

    def save_if_due(self, incident_log: IncidentLog) -> None:
        if time.monotonic() >= self._saved_s + self._every_s and (not self._saving or self._saving.done()):
            self.save(incident_log, wait=False)

    def save(self, incident_log: IncidentLog, finished: bool = False, wait: bool = True) -> None:
        if self._saving:
            self._saving.result()  # for its error, if it had one
        baseline = self._baseline(incident_log, finished)
        self._saving, self._saved_s = self._saver.submit(self._write, baseline), time.monotonic()
        if wait:
            self._saving.result()
        if finished:
            self.finished = True
            log.info("Saved %s. Detecting from now on.", self.path)
            for line in cautions(baseline):
                log.warning("%s", line)
