"""What a detector is fitted on, and what fitting returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.classifiers.stream import Scorer
from coilwarden.tables.records import Records
from coilwarden.tables.schema import UNLABELLED


@dataclass(frozen=True)
class Task:
    records: Records  # in time order if they have one; rows without a label are context only
    labels: Array
    class_names: list[str]
    normal_count: int
    ordered: bool
    scattered: bool  # the rows to be judged lie between the training rows, so validation rows should too
    seed: int
    repeats: Array | None = None  # how often each row counts, if rows have weights

    @property
    def classes(self) -> int:
        return len(self.class_names)

    @property
    def labelled(self) -> Array:
        rows = np.flatnonzero(self.labels != UNLABELLED)
        return rows if self.repeats is None else np.repeat(rows, self.repeats[rows])


@dataclass(frozen=True)
class Sample:
    """The rows that one forest is fitted or checked on."""

    features: Array
    labels: Array
    weights: Array

    def __getitem__(self, rows: Array) -> Sample:
        return Sample(self.features[rows], self.labels[rows], self.weights[rows])


@dataclass
class Fitted:
    scorer: Scorer
    features: Array  # of the task's records
    validation_rows: Array
    validation_probabilities: Array
    calibrate: bool
    facts: dict[str, Any] = field(default_factory=dict)
    held_out_probabilities: Array | None = None  # of all the task's records, from trees that never saw their labels
