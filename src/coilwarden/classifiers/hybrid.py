"""Boosted trees on each record and its context, and a CNN-BiLSTM that reconsiders their verdicts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.classifiers.ensemble import Ensemble
from coilwarden.classifiers.features.context import Context, ContextPlan
from coilwarden.classifiers.forest import Forest
from coilwarden.classifiers.network import Graph, RowNetwork
from coilwarden.classifiers.stream import Detector, Scorer, log_softmax, softmax
from coilwarden.classifiers.windows import LOG_FLOOR, Windowing
from coilwarden.tables.records import Records, Verdicts

SURE = 0.995  # without an order, the network sees only records of which the trees are less sure than this
MIN_WINDOW_RECORDS = 8  # with fewer in sight there is no sequence to read, and the trees' verdict stands
CHUNK_WINDOWS = 16


def floored_scores(logits: Array) -> Array:
    return np.maximum(log_softmax(logits), LOG_FLOOR, order="C")


@dataclass(frozen=True)
class AlongTime:
    windowing: Windowing
    graph: Graph


@dataclass(frozen=True)
class Backstop:
    """A few trees on the record's own fields. Where those alone prove an attack, no context may excuse it.

    Without this, an attack that lasted long enough would become its own context and start to look normal.
    """

    forest: Forest
    normal_count: int
    proof: list[float]  # for each likeliest class, the least probability of attack that counts

    def proven(self, values: Array) -> Array:
        """Class probabilities where an attack is proven, and zeros elsewhere."""
        probabilities = softmax(self.forest.margins(values))
        p_attack = probabilities[:, self.normal_count :].sum(1)
        return probabilities * (p_attack >= np.take(self.proof, probabilities.argmax(1)))[:, None]

    def overrule(self, probabilities: Array, proven: Array) -> Array:
        excused = proven[:, -1] > 0
        excused[excused] = probabilities[excused, : self.normal_count].sum(1) > 0.25
        probabilities[excused] = proven[excused]
        return probabilities


@dataclass(frozen=True)
class Hybrid(Scorer):
    """The weights multiply log probabilities. With no network this is the `trees` detector."""

    kind = "hybrid"
    classes: int
    forest: Forest
    context: ContextPlan | None = None
    lone_weight: float = 1.0  # of the trees, where they judge alone
    tree_weight: float = 1.0
    network_weight: float = 0.0
    along: AlongTime | None = None
    across: RowNetwork | None = None
    backstop: Backstop | None = None
    ensemble: Ensemble | None = None

    @property
    def pace_s(self) -> float | None:
        return self.context.typical_gap_s if self.context else None

    def start(self) -> Detector:
        return _SequenceDetector(self, self.context) if self.context else super().start()

    def blend(self, tree_scores: Array, network_logits: Array) -> Array:
        return softmax(self.tree_weight * tree_scores + self.network_weight * floored_scores(network_logits))

    def margins(self, features: Array) -> Array:
        margins = self.forest.margins(features)
        return self.ensemble.reconsider(margins, features) if self.ensemble else margins

    def check(self, fields: int) -> None:
        super().check(fields)
        if self.ensemble:  # a record of which the first forest is sure does not reach it
            features = np.zeros((1, len(self.feature_sources(fields))), np.float32)
            self.ensemble.mix(softmax(self.forest.margins(features)), features)

    def probabilities(self, features: Array) -> Array:
        margins = self.margins(features)
        probabilities = softmax(self.lone_weight * margins)
        if self.across and len(doubtful := np.flatnonzero(probabilities.max(1) < SURE)):
            probabilities[doubtful] = self.blend(
                floored_scores(margins[doubtful]), self.across.logits(features[doubtful])
            )
        return probabilities

    def evidence(self, features: Array, record: Array) -> Array:
        if self.backstop and self.backstop.proven(record[None]).any():  # its reasons are the plainest
            return log_softmax(self.backstop.forest.margins(features))
        first = log_softmax(self.forest.margins(features, self.forest.rounds))
        if self.ensemble and len(self.ensemble.doubtful(softmax(self.forest.margins(record[None])))):
            return self.ensemble.log_mix(np.exp(first), features)
        return first

    def feature_sources(self, fields: int) -> list[tuple[int | None, str]]:
        return self.context.outputs() if self.context else super().feature_sources(fields)

    def look_ahead(self) -> str:
        if not self.along:
            return "none"
        windowing = self.along.windowing
        return f"at most {windowing.core + windowing.margin - 1} records and {windowing.wait_s:,.6g} s"

    def describe(self) -> dict[str, Any]:
        network = self.along or self.across
        share = self.network_weight / (self.network_weight + self.tree_weight)
        facts = {"boosting rounds": self.forest.rounds, "weights": f"trees {1 - share:.0%}, network {share:.0%}"}
        if self.ensemble and self.ensemble.members:
            facts["forests"] = self.ensemble.describe()
        if self.context:
            facts["context features"] = len(self.context.outputs()) - self.context.fields
        if network:
            way = "along time" if self.along else "across the features of doubtful records"
            facts["network"] = f"{network.graph.parameters:,} parameters, {way}"
        return facts


class _SequenceDetector(Detector):
    """The trees answer at once. With a network, their answer is provisional until the record's window closes."""

    def __init__(self, hybrid: Hybrid, plan: ContextPlan) -> None:
        super().__init__(hybrid.classes)
        self._hybrid = hybrid
        self._context = Context(plan)
        self._clock_s = -np.inf
        self._held = Records.of(np.empty((0, 0)))  # values are the network's inputs
        self._next = 0  # the first held record with no final verdict
        self._proven = np.empty((0, hybrid.classes), np.float32)  # by the backstop, for the records from there on

    def counters(self) -> dict[str, int]:
        return {"devices or kinds of record forgotten because the context table was full": self._context.evictions}

    def feed(self, records: Records) -> Verdicts:
        hybrid = self._hybrid
        if not len(records):
            return Verdicts.none(self.classes)
        features = self._context.extend(records)
        margins = hybrid.margins(features)
        probabilities = softmax(hybrid.lone_weight * margins)
        if hybrid.backstop:
            proven = hybrid.backstop.proven(records.values)
            probabilities = hybrid.backstop.overrule(probabilities, proven)
            self._proven = np.concatenate([self._proven, proven]) if hybrid.along else self._proven
        at_once = Verdicts.of(records.number, probabilities, final=not hybrid.along)
        waiting = self._held.number[self._next :]
        self._judged = [*([(waiting, self.features_of(waiting))] if len(waiting) else []), (records.number, features)]
        if not hybrid.along:
            return at_once
        time_s = np.maximum.accumulate(np.maximum(records.time_s, self._clock_s))  # a late record counts as now
        inputs = hybrid.along.windowing.inputs(floored_scores(margins), features)
        self._held = Records.concat([self._held, Records(records.number, inputs, time_s, records.device)])
        return Verdicts.concat([at_once, self.advance(time_s[-1])])

    def finish(self) -> Verdicts:
        return self._settle(np.inf)

    def advance(self, clock_s: float) -> Verdicts:
        self._clock_s = max(self._clock_s, clock_s)
        return self._settle(self._clock_s)

    def _closed_windows(self, windowing: Windowing, clock_s: float) -> Array:
        """For each window that can be judged now: its first record, the end of its core, and the end of its sight."""
        time_s, start, closed = self._held.time_s, self._next, []
        while start < len(time_s):
            deadline_s = time_s[start] + windowing.wait_s
            full = start + windowing.core + windowing.margin
            if full > len(time_s) and clock_s <= deadline_s:
                break
            end = min(full, int(time_s.searchsorted(deadline_s, "right")))
            closed.append((start, min(start + windowing.core, end), end))
            start = closed[-1][1]
        return np.array(closed, np.int64)

    def _settle(self, clock_s: float) -> Verdicts:
        hybrid, along, held = self._hybrid, self._hybrid.along, self._held
        if not along or not len(closed := self._closed_windows(along.windowing, clock_s)):
            return Verdicts.none(self.classes)
        first, last = self._next, int(closed[-1, 1])
        tree_scores = held.values[:, : self.classes]
        probabilities = softmax(hybrid.lone_weight * tree_scores[first:last])
        closed = closed[closed[:, 2] - closed[:, 0] >= MIN_WINDOW_RECORDS]
        for at in range(0, len(closed), 16 * CHUNK_WINDOWS):
            starts, stops, ends = closed[at : at + 16 * CHUNK_WINDOWS].T
            windows, rows = along.windowing.gather(held.values, held.device, starts, ends)
            in_core = (rows >= starts[:, None]) & (rows < stops[:, None])
            logits, rows = along.graph.logits(windows, CHUNK_WINDOWS)[in_core], rows[in_core]
            probabilities[rows - first] = hybrid.blend(tree_scores[rows], logits)
        if hybrid.backstop:
            proven, self._proven = np.split(self._proven, [last - first])
            probabilities = hybrid.backstop.overrule(probabilities, proven)
        kept_from = max(0, last - along.windowing.margin)
        self._held, self._next = held[kept_from:], last - kept_from
        return Verdicts.of(held.number[first:last], probabilities)
