"""A baseline of a table. Each row goes through the same checks as a reading from the wire."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct
from coilwarden.base.wording import listed, number_text
from coilwarden.baseline.values.checks import ValueCheck
from coilwarden.baseline.values.evidence import ValueEvidence
from coilwarden.baseline.values.kinds import COMBINATION, LEAP, NEW_KIND, OFF_STEP, RELATION, STUCK, UNSEEN_VALUE
from coilwarden.baseline.values.rules import ValueRules
from coilwarden.classifiers.decision import Judgement
from coilwarden.classifiers.reasons import Reason
from coilwarden.classifiers.stream import Detector, Scorer
from coilwarden.models.table_readings import row_readings
from coilwarden.tables.records import Records, Verdicts
from coilwarden.tables.schema import Schema
from coilwarden.traffic.hits import HIT, MEDIUM, plain_hits

CLASS_NAMES = ["normal", "anomaly"]
SCORES = np.array([0.01, 0.3, 0.95], np.float32)  # of a row with no hit, a note and an alarm
_ANSWER = 0  # in place of a kind, for a row that only answers an anomaly


def level_judgement(levels: Array) -> Judgement:
    return Judgement(levels // 2, SCORES[levels], np.column_stack([1 - SCORES[levels], SCORES[levels]]))


@dataclass(frozen=True)
class TableBaseline(Scorer):
    readings: ValueEvidence
    gap_s: float | None  # between rows, if they have times
    replies: list[tuple[int, int]]  # kinds of row, of which the second only acknowledges the first
    classes: int = 2

    @property
    def pace_s(self) -> float | None:
        return self.gap_s

    @cached_property
    def rules(self) -> ValueRules:
        return ValueRules(self.readings, in_order=self.ordered)

    def check(self, fields: int) -> None:
        self.readings.check()

    def start(self) -> Detector:
        return _TableDetector(self)

    def probabilities(self, features: Array) -> Array:
        return self.start().feed(Records.of(features)).probabilities

    def explainer(self, schema: Schema) -> Any:
        return _Explainer(self.rules, schema)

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


class _TableDetector(Detector):
    def __init__(self, baseline: TableBaseline) -> None:
        super().__init__(2)
        self._baseline = baseline
        self._values = ValueCheck(baseline.rules)
        self._devices = np.unique(baseline.readings.groups["ends"]["target"]["low"])
        self._last_variant = -1
        self._last_alarmed = False
        self._hits = np.zeros(0, HIT)
        self._causes = np.zeros(0, HIT)  # the first of each row's worst hits, in the order of the rows

    def histories(self, channels: list[int]) -> list[Array]:
        return self._values.histories(channels)

    def hits(self) -> Array:
        hits = self._hits
        self._hits = hits[:0]
        return hits

    def features_of(self, numbers: Array) -> Array:
        """A baseline's reason for a verdict is a hit."""
        return self._causes[np.searchsorted(self._causes["number"], numbers + 1)]

    def feed(self, records: Records) -> Verdicts:
        if not len(records):
            return Verdicts.none(2)
        readings = row_readings(records, self._baseline.ordered, self._baseline.readings.single_precision)
        heads = readings.heads
        hits = self._hits = np.concatenate([self._values.judge(readings), self._new_devices(heads)])
        levels = np.zeros(len(records), np.int64)
        np.maximum.at(levels, hits["row"], 1 + (hits["severity"] >= MEDIUM))
        answers = self._answers(heads["variant"], levels == 2)
        levels[answers] = 2

        inherited = plain_hits(len(answers), _ANSWER, MEDIUM, 0)
        inherited["number"] = heads["number"][answers]
        causes = np.concatenate([hits[hits["severity"] >= MEDIUM], inherited])
        self._causes = causes[np.unique(causes["number"], return_index=True)[1]]
        return Verdicts.of(records.number, level_judgement(levels).probabilities)

    def _new_devices(self, heads: Array) -> Array:
        heads = heads[~np.isin(heads["ends"]["target"]["low"], self._devices)]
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


class _Explainer:
    def __init__(self, rules: ValueRules, schema: Schema) -> None:
        self._rules = rules
        self._names = field_names(schema)

    def texts(self, hits: Array, labels: Array) -> list[str]:
        return [str(self._reason(hit)) for hit in hits]

    def reasons(self, hit: Struct, label: int) -> list[Reason]:
        return [self._reason(hit)]

    def _reason(self, hit: Struct) -> Reason:
        if hit["kind"] == _ANSWER:
            return Reason(None, "the row that it answers", "an anomaly", "normal")
        if hit["kind"] == NEW_KIND:
            return Reason(None, "its device", "new", "one that was learned")
        return Reason(self._names[hit["address"]], "", float(hit["value"]), self._usual(hit))

    def _usual(self, hit: Struct) -> tuple[float, float] | str:
        rules = self._rules
        kind, channel, low, high = hit[["kind", "detail", "low", "high"]].item()
        if kind == COMBINATION:
            others = [self._names[rules.point_of(other)[2]] for other in rules.states_of(channel) if other != channel]
            return f"not with these values of {listed(others)}"
        if kind == OFF_STEP:
            return f"in steps of {number_text(rules.channels['step'][channel])}"
        if kind == UNSEEN_VALUE:
            return f"one of {len(rules.known_values[channel])} other values"
        if kind == LEAP:
            return "reached more slowly"
        if kind == STUCK:
            return "changing"
        if kind == RELATION:
            return f"{number_text(low)} to {number_text(high)}, given the other columns"
        return (low, high) if low < high else number_text(low)


def field_names(schema: Schema) -> list[str]:
    return [
        column.name if category is None else f"{column.name} being {category!r}" for column, category in schema.fields()
    ]
