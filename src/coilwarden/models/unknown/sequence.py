"""What is normal where rows have an order: a row is novel if a baseline of the normal training rows alarms on it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct
from coilwarden.base.wording import counted
from coilwarden.baseline.values.excess import RATES, threshold_at
from coilwarden.classifiers.decision import Decision, attack_log_odds
from coilwarden.classifiers.reasons import Explainer, Reason
from coilwarden.classifiers.stream import Detector
from coilwarden.models.table_baseline import TableBaseline
from coilwarden.models.table_reasons import HitExplainer
from coilwarden.models.unknown.detector import KnownAttacks, UnknownDetector
from coilwarden.tables.records import Records, Rows, Verdicts
from coilwarden.tables.schema import Schema
from coilwarden.traffic.hits import HIT


@dataclass(frozen=True)
class NormalSequence:
    baseline: TableBaseline
    excess_levels: list[float]  # of later normal rows than those learned

    def at_rate(self, rate: float) -> NormalSequence:
        """It never alarms sooner than a baseline on its own does."""
        threshold = max(1.0, threshold_at(self.excess_levels, rate))
        return replace(self, baseline=replace(self.baseline, threshold=threshold))

    def check(self, fields: int) -> None:
        self.baseline.check(fields)
        if len(self.excess_levels) != len(RATES) or not self.baseline.ordered:
            raise ValueError("its thresholds for Unknown have the wrong form")

    def describe(self) -> str:
        muted = len(self.baseline.muted)
        process = "with" if self.baseline.process else "without"
        text = f"an anomaly to a baseline of the normal rows, {process} a process model"
        return f"{text}; {counted(muted, 'rule')} left out for false alarms" if muted else text

    def start(self, classifier: Detector, decision: Decision, attacks: KnownAttacks) -> Detector:
        return _SequenceDetector(classifier, decision, attacks, self.baseline)

    def explainer(self, known: Explainer, schema: Schema, unknown_label: int) -> SequenceExplainer:
        return SequenceExplainer(known, self.baseline.explainer(schema), unknown_label)


@dataclass(frozen=True)
class _Anomalies(Rows):
    values: Array
    novelty: Array
    causes: Array  # hits

    def places_of(self, numbers: Array) -> tuple[Array, Array]:
        """Which of these records are anomalies, and their places here."""
        found = np.flatnonzero(np.isin(numbers, self.number))
        order = np.argsort(self.number)
        return found, order[np.searchsorted(self.number, numbers[found], sorter=order)]


class _SequenceDetector(UnknownDetector):
    """The baseline judges a record at once. Its anomalies wait here for the classifier's final verdicts."""

    def __init__(
        self, classifier: Detector, decision: Decision, attacks: KnownAttacks, baseline: TableBaseline
    ) -> None:
        super().__init__(classifier, decision, attacks)
        self._baseline = baseline.start()
        self._knows = baseline.knows
        self._strangers = 0
        self._anomalies = _Anomalies(np.zeros(0, np.int64), np.zeros((0, 0)), np.zeros(0), np.zeros(0, HIT))
        self._settled = np.zeros(0, bool)

    def counters(self) -> dict[str, int]:
        return super().counters() | self._baseline.counters()

    def notes(self) -> dict[str, int]:
        return {"rows of devices with no normal rows in training, so judged only for known attacks": self._strangers}

    def feed(self, records: Records) -> Verdicts:
        if len(records):
            novelty = self._baseline.feed(records).novelty
            assert novelty is not None
            is_known = self._knows(records.device)  # a classifier goes by what a device does, and never by its name
            self._strangers += int(np.count_nonzero(~is_known))
            rows = np.flatnonzero((novelty > 1) & is_known)
            numbers = records.number[rows]
            new = _Anomalies(numbers, records.values[rows], novelty[rows], self._baseline.features_of(numbers))
            self._anomalies = _Anomalies.concat([self._anomalies[~self._settled], new])
            self._settled = np.zeros(len(self._anomalies), bool)
        return self._with_novelty(self._classifier.feed(records))

    def advance(self, clock_s: float) -> Verdicts:
        return self._with_novelty(self._classifier.advance(clock_s))

    def finish(self) -> Verdicts:
        return self._with_novelty(self._classifier.finish())

    def _with_novelty(self, verdicts: Verdicts) -> Verdicts:
        novelty = np.zeros(len(verdicts))
        rows, places = self._anomalies.places_of(verdicts.number)
        if len(rows):
            probabilities = verdicts.probabilities[rows]
            odds = attack_log_odds(probabilities, self._decision.normal_count)
            known = self._are_known_attacks(self._anomalies.values[places], probabilities, odds)
            novelty[rows] = np.where(known, 0, self._anomalies.novelty[places])
            self._settled[places[verdicts.final[rows]]] = True
        return replace(verdicts, novelty=novelty)

    def features_of(self, numbers: Array) -> Array:
        """The classifier's, beside the baseline's cause."""
        features = super().features_of(numbers)
        both = np.zeros(len(numbers), [("features", np.float32, features.shape[1:]), ("cause", HIT)])
        both["features"] = features
        rows, places = self._anomalies.places_of(numbers)
        both["cause"][rows] = self._anomalies.causes[places]
        return both


class SequenceExplainer:
    """The reasons for Unknown are the baseline's."""

    def __init__(self, known: Explainer, baseline: HitExplainer, unknown_label: int) -> None:
        self._known = known
        self._baseline = baseline
        self._unknown_label = unknown_label

    def texts(self, records: Array, labels: Array) -> Array:
        unknown = labels == self._unknown_label
        texts = np.empty(len(records), object)
        texts[unknown] = self._baseline.texts(records["cause"][unknown], labels[unknown])
        texts[~unknown] = self._known.texts(records["features"][~unknown], labels[~unknown])
        return texts

    def reasons(self, record: Struct, label: int) -> list[Reason]:
        if label == self._unknown_label:
            return self._baseline.reasons(record["cause"], label)
        return self._known.reasons(record["features"], label)
