"""What one model found in a stream: counts for each attack class, and the strongest example of each."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.classifiers.model import SURE_SCORE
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
class Finding:
    """Rows count from 1, in input order, without headers and empty rows."""

    verdict: str
    rows: int
    first_row: int
    last_row: int
    example_row: int = 0
    example_score: float = -1.0
    reasons: list[Reason] = field(default_factory=list)


class FindingsCollector:
    def __init__(self, classes: Classes) -> None:
        self._classes = classes
        self._findings: dict[int, Finding] = {}
        self._examples: dict[int, Array] = {}
        self.sure_attacks = 0

    def add(self, scored: Scored, detector: Detector) -> None:
        classes = self._classes
        self.sure_attacks += int(np.count_nonzero(scored.scores > SURE_SCORE))
        for label in np.unique(scored.labels[scored.labels >= classes.normal_count]).tolist():
            chosen = scored.labels == label
            rows, scores = scored.number[chosen] + 1, scored.scores[chosen]
            finding = self._findings.setdefault(label, Finding(classes.names[label], 0, int(rows[0]), int(rows[0])))
            finding.rows += len(rows)
            finding.first_row, finding.last_row = (
                min(finding.first_row, int(rows.min())),
                max(finding.last_row, int(rows.max())),
            )
            if scores.max() > finding.example_score:
                finding.example_row, finding.example_score = int(rows[scores.argmax()]), float(scores.max())
                self._examples[label] = detector.features_of(np.array([finding.example_row - 1]))[0]

    def merge(self, later: FindingsCollector, rows_before: int) -> None:
        self.sure_attacks += later.sure_attacks
        for label, part in later._findings.items():
            finding = self._findings.setdefault(
                label, replace(part, rows=0, first_row=part.first_row + rows_before, example_score=-1)
            )
            finding.rows, finding.last_row = finding.rows + part.rows, part.last_row + rows_before
            if part.example_score > finding.example_score:
                finding.example_row, finding.example_score = part.example_row + rows_before, part.example_score
                self._examples[label] = later._examples[label]

    def explained(self, explainer: Any) -> list[Finding]:
        """Reasons are worked out only now, for the examples that are left."""
        for label, finding in self._findings.items():
            finding.reasons = explainer.reasons(self._examples[label], label)
        return sorted(self._findings.values(), key=lambda finding: -finding.rows)
