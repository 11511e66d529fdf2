"""What is normal where rows have no order: a row is novel if it is far from every normal training row."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.baseline.values.excess import RATES, threshold_at
from coilwarden.classifiers.decision import Decision, attack_log_odds
from coilwarden.classifiers.known_rows import KnownRows
from coilwarden.classifiers.reasons import MAX_REASONS, Explainer, Reason, distinct_texts
from coilwarden.classifiers.stream import Detector
from coilwarden.models.unknown.detector import DEFAULT_RATE, KnownAttacks, UnknownDetector
from coilwarden.tables.records import Records, Verdicts
from coilwarden.tables.schema import Schema

DOUBT_POWER = 0.15  # a distance is multiplied by the odds of attack to this power
NEAR_RATE = 0.1  # whatever the doubt, a row is not novel unless it is further out than all but this share
FAR_SHARE = 0.2  # of the false alarms go to rows that are so far out that the classifier has no say


def doubt_weights(odds: Array) -> Array:
    return np.exp(DOUBT_POWER * np.minimum(odds, 0))


@dataclass(frozen=True)
class NormalRows:
    """The levels are those of held-out normal rows, as `excess_levels` gives them."""

    rows: KnownRows
    distance_levels: list[float]
    weighted_levels: list[float]  # of the distance times the doubt's weight
    rate: float = DEFAULT_RATE

    def at_rate(self, rate: float) -> NormalRows:
        return replace(self, rate=rate)

    def radii(self, odds: Array) -> Array:
        """The less sure the classifier is that a row is normal, the nearer to a normal one it has to be."""
        near = threshold_at(self.distance_levels, NEAR_RATE)
        far = threshold_at(self.distance_levels, FAR_SHARE * self.rate)
        weighted = threshold_at(self.weighted_levels, (1 - FAR_SHARE) * self.rate)
        return np.maximum(np.clip(weighted / doubt_weights(odds), near, far), self.rows.least_radius)

    def check(self, fields: int) -> None:
        self.rows.check(fields)
        if not (len(self.distance_levels) == len(self.weighted_levels) == len(RATES) and 0 < self.rate < 1):
            raise ValueError("its thresholds for Unknown have the wrong form")

    def describe(self) -> str:
        return f"far from each of {len(self.rows):,} normal rows"

    def start(self, classifier: Detector, decision: Decision, attacks: KnownAttacks) -> Detector:
        return _RowsDetector(classifier, decision, attacks, self)

    def explainer(self, known: Explainer, schema: Schema, unknown_label: int) -> RowsExplainer:
        return RowsExplainer(known, self.rows, unknown_label)


class _RowsDetector(UnknownDetector):
    def __init__(self, classifier: Detector, decision: Decision, attacks: KnownAttacks, normal: NormalRows) -> None:
        super().__init__(classifier, decision, attacks)
        self._normal = normal

    def feed(self, records: Records) -> Verdicts:
        verdicts = self._classifier.feed(records)
        if not len(verdicts):
            return verdicts
        odds = attack_log_odds(verdicts.probabilities, self._decision.normal_count)
        rows = np.flatnonzero(~self._are_known_attacks(records.values, verdicts.probabilities, odds))
        radii = self._normal.radii(odds)
        novelty = np.zeros(len(records))
        novelty[rows] = self._normal.rows.distances(records.values, rows, radii) / radii[rows]
        return replace(verdicts, novelty=novelty)


class RowsExplainer:
    """The reasons for Unknown are the fields that differ most from the nearest normal row's."""

    def __init__(self, known: Explainer, normal: KnownRows, unknown_label: int) -> None:
        self._known = known
        self._normal = normal
        self._unknown_label = unknown_label

    def texts(self, features: Array, labels: Array) -> Array:
        return distinct_texts(self.reasons, features, labels)

    def reasons(self, features: Array, label: int) -> list[Reason]:
        if label != self._unknown_label:
            return self._known.reasons(features, label)
        differences = self._normal.differences(features[: self._normal.fields])
        reasons: dict[str | None, Reason] = {}
        for field in np.argsort(-differences, kind="stable").tolist():
            if reasons and (len(reasons) == MAX_REASONS or differences[field] <= differences.max() / 4):
                break
            reason = self._known.reason_of(features, field)
            if self._known.is_usual(features, field):
                reason = replace(reason, usual="not with the row's other values")
            reasons.setdefault(reason.column, reason)
        return list(reasons.values())
