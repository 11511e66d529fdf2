"""The interface that every detector has."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.tables.records import Records, Verdicts
from coilwarden.tables.schema import Schema
from coilwarden.traffic.kinds import Origin

OFFLINE_BATCH_ROWS = 16_384


class Detector(ABC):
    """A stream of records in, verdicts out. How the records are split into batches changes no verdict."""

    def __init__(self, classes: int) -> None:
        self.classes = classes
        self._judged: list[tuple[Array, Array]] = []  # record numbers and features

    @abstractmethod
    def feed(self, records: Records) -> Verdicts:
        """Take the next records, in time order."""

    def advance(self, clock_s: float) -> Verdicts:
        """Learn that no record earlier than this will come, and settle those that have waited long enough."""
        return Verdicts.none(self.classes)

    def finish(self) -> Verdicts:
        """Settle every record that is still waiting."""
        return Verdicts.none(self.classes)

    def features_of(self, numbers: Array) -> Array:
        """What some of the records that were just settled were judged on, for working out reasons."""
        found = np.empty((len(numbers), self._judged[-1][1].shape[1]), np.float32)
        for held, features in self._judged:
            _, asked, at = np.intersect1d(numbers, held, assume_unique=True, return_indices=True)
            found[asked] = features[at]
        return found

    def hits(self) -> Array | None:
        """Those behind its latest verdicts, if it knows more about them than their class."""
        return None

    def origins(self) -> list[Origin]:
        """What the checks behind its hits know, by the hits' model numbers."""
        return [Origin()]

    def counters(self) -> dict[str, int]:
        """What limits on its state have cost so far."""
        return {}

    def notes(self) -> dict[str, int]:
        """Counts of the records that it could judge only in part."""
        return {}


class Scorer(ABC):
    """What training produces. It holds no state, and starts any number of detectors."""

    kind: ClassVar[str | None] = None  # in a model file, if it can be saved
    classes: int

    @property
    def pace_s(self) -> float | None:
        """The typical gap between its training records, if it goes by time at all."""
        return None

    @property
    def ordered(self) -> bool:
        """Whether it needs times, and records in their order."""
        return self.pace_s is not None

    @abstractmethod
    def probabilities(self, features: Array) -> Array:
        """Class probabilities for single records, each on its own."""

    def start(self) -> Detector:
        return RowDetector(self.classes, self.probabilities)

    def evidence(self, features: Array, record: Array) -> Array:
        """Log probabilities without any shortcut, for variations of the record whose reasons are sought."""
        return np.log(np.maximum(self.probabilities(features), 1e-30))

    def explainer(self, schema: Schema) -> Any:
        """Its own source of reasons, if it needs no sampling to know them."""
        return None

    def feature_sources(self, fields: int) -> list[tuple[int | None, str]]:
        """For each feature, the field that it comes from and what it says about it."""
        return [(field, "") for field in range(fields)]

    def check(self, fields: int) -> None:
        """Raise ValueError unless its parts fit together, by judging one record."""
        try:
            score_all(self, Records.of(np.zeros((1, fields))))
        except Exception as error:  # ONNX Runtime's errors have no common base
            raise ValueError(str(error).splitlines()[0]) from error

    def look_ahead(self) -> str:
        return "none"

    def describe(self) -> dict[str, Any]:
        return {}


class RowDetector(Detector):
    """Judges each record alone, so every verdict is final at once."""

    def __init__(self, classes: int, probabilities: Callable[[Array], Array]) -> None:
        super().__init__(classes)
        self._probabilities = probabilities

    def feed(self, records: Records) -> Verdicts:
        if not len(records):
            return Verdicts.none(self.classes)
        self._judged = [(records.number, records.values)]
        return Verdicts.of(records.number, self._probabilities(records.values))


def score_all(scorer: Scorer, records: Records) -> Array:
    """The final probabilities of records that are all in memory, in the order given."""
    return final_verdicts(scorer.start(), records, scorer.ordered).probabilities


def final_verdicts(detector: Detector, records: Records, ordered: bool) -> Verdicts:
    """Of records that are all in memory, in the order given."""
    records = replace(records, number=np.arange(len(records)))
    is_unsorted = ordered and (np.diff(records.time_s) < 0).any()
    if is_unsorted:
        records = records[np.argsort(records.time_s, kind="stable")]
    starts = range(0, len(records), OFFLINE_BATCH_ROWS)
    parts = [detector.feed(records[start : start + OFFLINE_BATCH_ROWS]).settled() for start in starts]
    verdicts = Verdicts.concat([*parts, detector.finish()])
    return verdicts[np.argsort(verdicts.number)] if is_unsorted else verdicts


def log_softmax(logits: Array) -> Array:
    # Classes first: NumPy reduces a short last axis many times slower.
    shifted = np.array(np.moveaxis(logits, -1, 0), order="C")
    shifted -= shifted.max(0)
    shifted -= np.log(np.exp(shifted).sum(0))
    return np.moveaxis(shifted, 0, -1)


def softmax(logits: Array) -> Array:
    return np.exp(log_softmax(logits))
