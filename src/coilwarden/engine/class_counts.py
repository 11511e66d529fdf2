"""What one model found in a stream: counts for each attack class, and the strongest example of each."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.classifiers.decision import sure_count
from coilwarden.classifiers.reasons import Reason
from coilwarden.classifiers.stream import Detector
from coilwarden.tables.records import Rows
from coilwarden.tables.schema import Classes


@dataclass(frozen=True)
class Scored(Rows):
    labels: Array
    scores: Array
    probabilities: Array
    reasons: Array


@dataclass
class ClassCount:
    """Rows count from 1, in input order, without headers and empty rows."""

    verdict: str
    rows: int
    first_row: int
    last_row: int
    example_row: int = 0
    example_score: float = -1.0
    reasons: list[Reason] = field(default_factory=list)


class ClassCounter:
    def __init__(self, classes: Classes) -> None:
        self._classes = classes
        self._counts: dict[int, ClassCount] = {}
        self._examples: dict[int, Array] = {}
        self.sure_attacks = 0

    def add(self, scored: Scored, detector: Detector) -> None:
        classes = self._classes
        self.sure_attacks += sure_count(scored.probabilities, classes.normal_count)
        for label in np.unique(scored.labels[scored.labels >= classes.normal_count]).tolist():
            chosen = scored.labels == label
            rows, scores = scored.number[chosen] + 1, scored.scores[chosen]
            count = self._counts.setdefault(label, ClassCount(classes.names[label], 0, int(rows[0]), int(rows[0])))
            count.rows += len(rows)
            count.first_row = min(count.first_row, int(rows.min()))
            count.last_row = max(count.last_row, int(rows.max()))
            if scores.max() > count.example_score:
                count.example_row, count.example_score = int(rows[scores.argmax()]), float(scores.max())
                self._examples[label] = detector.features_of(np.array([count.example_row - 1]))[0]

    def merge(self, later: ClassCounter, rows_before: int) -> None:
        self.sure_attacks += later.sure_attacks
        for label, part in later._counts.items():
            count = self._counts.setdefault(
                label, replace(part, rows=0, first_row=part.first_row + rows_before, example_score=-1)
            )
            count.rows += part.rows
            count.last_row = part.last_row + rows_before
            if part.example_score > count.example_score:
                count.example_row, count.example_score = part.example_row + rows_before, part.example_score
                self._examples[label] = later._examples[label]

    def explained(self, explainer: Any) -> list[ClassCount]:
        """Reasons are worked out only now, for the examples that are left."""
        for label, count in self._counts.items():
            count.reasons = explainer.reasons(self._examples[label], label)
        return sorted(self._counts.values(), key=lambda count: -count.rows)
