"""A baseline of a table. Each row goes through the same checks as a reading from the wire."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.wording import listed, number_text
from coilwarden.baseline.values.checks import ValueCheck
from coilwarden.baseline.values.kinds import COMBINATION, LEAP, NEW_KIND, OFF_STEP, RELATION, STUCK, UNSEEN_VALUE
from coilwarden.baseline.values.readings import Readings
from coilwarden.baseline.values.rules import ValueRules
from coilwarden.classifiers.decision import Judgement
from coilwarden.classifiers.reasons import Reason
from coilwarden.classifiers.stream import Detector, Scorer
from coilwarden.tables.records import Records, Verdicts
from coilwarden.tables.schema import Schema
from coilwarden.traffic.hits import MEDIUM, NAMED_DEVICE, plain_hits
from coilwarden.traffic.records import COLUMN, MESSAGE, SECOND_US, SPAN, Traffic

CLASS_NAMES = ["normal", "anomaly"]
SCORES = np.array([0.01, 0.3, 0.95], np.float32)  # of a row with no hit, a note and an alarm
_ANSWERS_ONE = -1


def level_judgement(levels: Array) -> Judgement:
    return Judgement(levels // 2, SCORES[levels], np.column_stack([1 - SCORES[levels], SCORES[levels]]))


def row_variants(values: Array) -> Array:
    """A number for which cells of a row are filled."""
    weights: Any = np.random.PCG64(0).random_raw(values.shape[1])  # NumPy promises never to change this stream
    return (np.isnan(values) @ weights >> np.uint64(33)).astype(np.int32)


def rows_as_traffic(records: Records, timed: bool) -> Traffic:
    count, width = records.values.shape
    messages, spans = np.zeros(count, MESSAGE), np.zeros(count, SPAN)
    messages["ends"]["target"]["high"], messages["ends"]["target"]["low"] = (
        NAMED_DEVICE,
        records.device.view(np.int64) * timed,
    )
    messages["number"], messages["subfunction"] = records.number + 1, row_variants(records.values)
    messages["time_us"] = records.time_s.clip(0, 2e11) * SECOND_US * timed
    messages["first_span"], messages["spans"], messages["values"] = np.arange(count), 1, width
    spans["area"], spans["count"], spans["step"], spans["first_value"] = COLUMN, width, 1, np.arange(count) * width
    return Traffic.of(0, messages=messages, spans=spans, values=records.values.astype(np.float64).ravel())


@dataclass(frozen=True)
class TableBaseline(Scorer):
    readings: Readings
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
        channels, rules = self.rules.channels, self.rules.rules
        found: dict[str, Any] = {
            "ranges": np.count_nonzero(channels["sure"]),
            "sets of values": np.count_nonzero(channels["spacing"]),
            "step sizes": np.count_nonzero(channels["step"]),
            "rates of change": np.count_nonzero(channels["leaps_within"]),
            "combinations": np.count_nonzero(rules["states"]),
            "relations": len(self.rules.relations),
        }
        return {"kinds of row": len(rules), "rules": {name: int(count) for name, count in found.items()}}


class _TableDetector(Detector):
    def __init__(self, baseline: TableBaseline) -> None:
        super().__init__(2)
        self._baseline, self._checks = baseline, ValueCheck(baseline.rules)
        self._devices = np.unique(baseline.readings.groups["ends"]["target"]["low"])
        self._last_variant, self._last_alarmed = -1, False
        self._hits = plain_hits(0, 0, 0, 0)

    def histories(self, channels: list[int]) -> list[Array]:
        return self._checks.histories(channels)

    def hits(self) -> Array:
        hits, self._hits = self._hits, self._hits[:0]
        return hits

    def feed(self, records: Records) -> Verdicts:
        if not len(records):
            return Verdicts.none(2)
        traffic = rows_as_traffic(records, self._baseline.ordered)
        messages = traffic.messages
        strangers = np.flatnonzero(~np.isin(messages["ends"]["target"]["low"], self._devices))
        new = plain_hits(len(strangers), NEW_KIND, MEDIUM, messages["time_us"][strangers])
        new["row"], new["number"], new["ends"]["source"] = (
            strangers,
            messages["number"][strangers],
            messages["ends"]["target"][strangers],
        )
        hits = self._hits = np.concatenate([*self._checks.feed(traffic), new])

        levels, causes = np.zeros(len(records), np.int64), np.zeros((len(records), 6), np.float32)
        worst = hits[::-1][np.argsort(hits["severity"][::-1], kind="stable")]  # so the first of the worst is put last
        levels[worst["row"]] = 1 + (worst["severity"] >= MEDIUM)
        causes[worst["row"]] = np.column_stack(
            [worst[name] for name in ("kind", "detail", "address", "value", "low", "high")]
        )
        alarmed, variants = levels == 2, messages["subfunction"]
        before, was_alarmed = np.append(self._last_variant, variants[:-1]), np.append(self._last_alarmed, alarmed[:-1])
        self._last_variant, self._last_alarmed = variants[-1], alarmed[-1]
        for request, reply in self._baseline.replies:
            inherits = was_alarmed & ~alarmed & (before == request) & (variants == reply)
            levels[inherits], causes[inherits, 0] = 2, _ANSWERS_ONE
        self._judged = [(records.number, causes)]
        return Verdicts.of(records.number, level_judgement(levels).probabilities)


@dataclass(frozen=True)
class _Explainer:
    rules: ValueRules
    schema: Schema

    def reasons(self, cause: Array, label: int) -> list[Reason]:
        (kind, channel, field), (value, low, high) = cause[:3].astype(int).tolist(), cause[3:].tolist()
        if kind == _ANSWERS_ONE:
            return [Reason(None, "the row that it answers", "an anomaly", "normal")]
        if kind == NEW_KIND:
            return [Reason(None, "its device", "new", "one that was learned")]
        names = field_names(self.schema)
        if kind == COMBINATION:
            others = [
                names[self.rules.point_of(other)[2]] for other in self.rules.states_of(channel) if other != channel
            ]
            return [Reason(names[field], "", value, f"not with these values of {listed(others)}")]
        usual = {
            OFF_STEP: f"in steps of {number_text(self.rules.channels['step'][channel])}",
            UNSEEN_VALUE: f"one of {len(self.rules.known_values.get(channel, ()))} other values",
            LEAP: "reached more slowly",
            STUCK: "changing",
            RELATION: f"{number_text(low)} to {number_text(high)}, given the other columns",
        }
        return [Reason(names[field], "", value, usual.get(kind, (low, high) if low < high else number_text(low)))]


def field_names(schema: Schema) -> list[str]:
    return [
        column.name if category is None else f"{column.name} being {category!r}" for column, category in schema.fields()
    ]
