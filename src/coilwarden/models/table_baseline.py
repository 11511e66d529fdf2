"""A baseline of a table. Each row goes through the same checks as a reading from the wire."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.baseline.process.checks import value_checks
from coilwarden.baseline.process.history import History
from coilwarden.baseline.process.model import ProcessModel, rules_beside
from coilwarden.baseline.values.evidence import ValueEvidence
from coilwarden.baseline.values.excess import ALARM_EXCESS, NOTE_EXCESS, as_score, with_hits
from coilwarden.baseline.values.kinds import NEW_KIND
from coilwarden.baseline.values.precision import Precision, PrecisionMatcher
from coilwarden.baseline.values.rules import ValueRules
from coilwarden.classifiers.decision import Judgement
from coilwarden.classifiers.stream import Detector, Scorer
from coilwarden.models.table_readings import batch_rows, row_readings
from coilwarden.models.table_reasons import ANSWER, HIGH_SCORE, NO_KIND, HitExplainer
from coilwarden.tables.records import Records, Verdicts
from coilwarden.tables.schema import Schema
from coilwarden.traffic.hits import HIT, MEDIUM, plain_hits
from coilwarden.traffic.kinds import Origin

CLASS_NAMES = ["normal", "anomaly"]


def excess_judgement(excess: Array, threshold: float) -> Judgement:
    scores = as_score(excess)
    return Judgement(
        (excess > threshold).astype(np.int64), scores, np.column_stack([1 - scores, scores]).astype(np.float32)
    )


@dataclass(frozen=True)
class TableBaseline(Scorer):
    readings: ValueEvidence = field(default_factory=ValueEvidence.empty)
    gap_s: float | None = None  # between rows, if they have times
    replies: list[tuple[int, int]] = field(default_factory=list)  # kinds of row; the second only acknowledges the first
    classes: int = 2
    history: History = field(default_factory=History)
    process: ProcessModel = field(default_factory=ProcessModel)
    precision: Precision = field(default_factory=Precision)
    threshold: float = 1.0  # of the excess
    muted: list[tuple[int, int]] = field(default_factory=list)  # rules that do not count, by signature and column

    @property
    def pace_s(self) -> float | None:
        return self.gap_s

    @cached_property
    def rules(self) -> ValueRules:
        return rules_beside(self.process, self.readings, in_order=self.ordered)

    @cached_property
    def _devices(self) -> Array:
        return np.unique(self.readings.groups["ends"]["target"]["low"])

    def knows(self, devices: Array) -> Array:
        return np.isin(devices.view(self._devices.dtype), self._devices)

    def check(self, fields: int) -> None:
        for part in (self.readings, self.history, self.process):
            part.check()
        self.precision.check(fields)
        if not all(0 <= column < fields for column in self.process.points["span"]["address"]):
            raise ValueError("its process model names a column that does not exist")

    def start(self) -> TableDetector:
        return TableDetector(self)

    def probabilities(self, features: Array) -> Array:
        return self.start().feed(Records.of(features)).probabilities

    def explainer(self, schema: Schema) -> Any:
        return HitExplainer(self.rules, field_names(schema))

    def describe(self) -> dict[str, Any]:
        channels = self.rules.channels
        rules = self.rules.rules
        found: dict[str, Any] = {
            "ranges": np.count_nonzero(channels["sure"]),
            "sets of values": np.count_nonzero(channels["spacing"]),
            "step sizes": np.count_nonzero(channels["step"]),
            "rates of change": np.count_nonzero(channels["leaps_within"]),
            "combinations": np.count_nonzero(rules["states"]),
            "relations": len(self.rules.arrays.relations),
        }
        return {"kinds of row": len(rules), "rules": {name: int(count) for name, count in found.items()}}


class TableDetector(Detector):
    def __init__(self, baseline: TableBaseline) -> None:
        super().__init__(2)
        self._baseline = baseline
        self._checks = value_checks(baseline.process, baseline.rules, baseline.threshold)
        self._matcher = PrecisionMatcher(baseline.precision)
        self._last_variant = -1
        self._last_alarmed = False
        self._hits = np.zeros(0, HIT)
        self._numbers = np.zeros(0, np.int64)
        self._alarms = np.zeros(0, HIT)  # against the last rows; a rule's come before the process model's

    def origins(self) -> list[Origin]:
        return [check.origin for check in self._checks]

    def counters(self) -> dict[str, int]:
        return {cause: count for check in self._checks for cause, count in check.counters().items()}

    def hits(self) -> Array:
        hits = self._hits
        self._hits = hits[:0]
        return hits

    def rule_alarms(self) -> Array:
        """Those against the last rows that are not the process model's."""
        return self._alarms[self._alarms["model"] == 0]

    def features_of(self, numbers: Array) -> Array:
        """A baseline's reason for a verdict is the row's first alarm."""
        causes = plain_hits(len(numbers), NO_KIND, MEDIUM, 0)
        causes["detail"] = HIGH_SCORE
        _, asked, alarm = np.intersect1d(numbers, self._numbers[self._alarms["row"]], return_indices=True)
        causes[asked] = self._alarms[alarm]
        return causes

    def feed(self, records: Records) -> Verdicts:
        if not len(records):
            return Verdicts.none(2)
        batch = batch_rows(records)
        parts = [self._judge(records[start : start + batch], start) for start in range(0, len(records), batch)]
        hits, excess, variants = (np.concatenate(each) for each in zip(*parts, strict=True))
        answers = self._answers(variants, excess >= ALARM_EXCESS)
        excess[answers] += ALARM_EXCESS
        inherited = plain_hits(len(answers), NO_KIND, MEDIUM, 0)
        inherited["row"] = answers
        inherited["detail"] = ANSWER
        self._hits = hits
        self._numbers = records.number
        self._alarms = np.concatenate([hits[(hits["severity"] >= MEDIUM) & (hits["row"] >= 0)], inherited])
        threshold = self._baseline.threshold
        verdicts = Verdicts.of(records.number, excess_judgement(excess, threshold).probabilities)
        return replace(verdicts, novelty=excess / threshold)

    def _judge(self, records: Records, first_row: int) -> tuple[Array, Array, Array]:
        """The hits, and each row's excess and variant."""
        readings = row_readings(records, self._baseline.ordered, self._baseline.readings.single_precision)
        readings = self._matcher.match(readings)
        parts = [check.judge(readings) for check in self._checks]
        for number, hits in enumerate(parts):
            hits["model"] = number
        parts[0] = np.concatenate([parts[0], self._new_devices(readings.heads)])
        excess = self._checks[-1].reading_excess
        assert excess is not None
        for kind, column in self._baseline.muted:
            is_muted = (parts[0]["kind"] == kind) & (parts[0]["address"] == column)
            if not self._baseline.process:  # then the excess is the rules' own
                rows = parts[0]["row"][is_muted & (parts[0]["row"] >= 0)]
                excess[rows] = np.minimum(excess[rows], NOTE_EXCESS)
            parts[0] = parts[0][~is_muted]
        excess = with_hits(excess, parts[0])
        hits = np.concatenate(parts)
        hits["row"][hits["row"] >= 0] += first_row
        return hits, excess, readings.heads["variant"]

    def _new_devices(self, heads: Array) -> Array:
        heads = heads[~self._baseline.knows(heads["ends"]["target"]["low"])]
        hits = plain_hits(len(heads), NEW_KIND, MEDIUM, heads["time_us"])
        hits["row"] = heads["row"]
        hits["number"] = heads["number"]
        hits["ends"]["source"] = heads["ends"]["target"]
        return hits

    def _answers(self, variants: Array, alarmed: Array) -> Array:
        """The rows that are fine in themselves, but acknowledge an anomaly."""
        before = np.append(self._last_variant, variants[:-1])
        follows_alarm = np.append(self._last_alarmed, alarmed[:-1])
        self._last_variant = variants[-1]
        self._last_alarmed = alarmed[-1]
        is_reply = np.zeros(len(variants), bool)
        for request, reply in self._baseline.replies:
            is_reply |= (before == request) & (variants == reply)
        return np.flatnonzero(is_reply & follows_alarm & ~alarmed)


def field_names(schema: Schema) -> list[str]:
    return [
        column.name if category is None else f"{column.name} being {category!r}" for column, category in schema.fields()
    ]
