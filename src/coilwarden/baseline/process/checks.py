"""Readings against the process model."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from coilwarden.base.arrays import Array, layout
from coilwarden.base.kernels import kernel
from coilwarden.baseline.process.errors import ErrorFinder, Errors
from coilwarden.baseline.process.model import ProcessModel
from coilwarden.baseline.process.series import LAGS
from coilwarden.baseline.process.snapshots import SNAPSHOT, Snapshots, SnapshotTaker
from coilwarden.baseline.process.sums import LONG, STATE, watch
from coilwarden.baseline.process.suspects import Suspects
from coilwarden.baseline.values.checks import ValueCheck, sampled_excess
from coilwarden.baseline.values.evidence import ValueEvidence
from coilwarden.baseline.values.excess import excess_levels, threshold_at
from coilwarden.baseline.values.kinds import RELATION
from coilwarden.baseline.values.readings import ReadingCheck, Readings, start_value_hit, values_of
from coilwarden.baseline.values.rules import ValueRules
from coilwarden.traffic.hits import HIT, MEDIUM, mark_ended
from coilwarden.traffic.kinds import Origin

SUPPORT = 2  # snapshots; a lone one is a note
BAND = 3.0  # what is expected of a point lies within so much noise of its prediction
PLOTTED_SNAPSHOTS = 150  # are kept from before and after an alarm
MAX_PLOTS = 64
MAX_PLOT_SNAPSHOTS = 20_000
_PLOTTED = layout(time_us="i8", value="f8", low="f8", high="f8")
_ALARM = layout(at="i8", point="i8", ended="?")
_NO_SNAPSHOTS = np.zeros(0, SNAPSHOT)
_NO_EXCESS = np.zeros((0, 0))


class _Chunk(NamedTuple):
    snapshots: Snapshots
    found: Errors


@kernel
def _score_readings(
    points: Array, targets: Array, excess: Array, snapshots: Array, readings: Readings, ranges: Array, memory: tuple
) -> None:
    """A reading that ends a snapshot gets its worst excess. Any other gets the latest worst of its own points."""
    latest, scored, out = memory
    for at in range(len(snapshots) + 1):
        end = snapshots[at].reading if at < len(snapshots) else len(ranges)
        for row in range(scored[0], end):
            head = readings.heads[row]
            values = values_of(readings, head)
            for number in range(ranges[row].first, ranges[row].end):
                # Only a table's readings have cells with no value.
                if head.protocol or not np.isnan(values[points[number].span.address]):
                    out[row] = max(out[row], latest[number])
        scored[0] = end
        if at < len(snapshots):
            latest[:] = 0
            for predictor, target in enumerate(targets):
                latest[target] = max(latest[target], excess[predictor, at])
                out[end] = max(out[end], excess[predictor, at])


@kernel
def _fill_hits(alarms: Array, points: Array, snapshots: Snapshots, heads: Array, hits: Array) -> None:
    for place, alarm in enumerate(alarms):
        hit = hits[place]
        point = points[alarm.point]
        snapshot = snapshots.heads[alarm.at]
        number = snapshots.numbers[alarm.at, alarm.point]
        start_value_hit(hit, RELATION, MEDIUM, point, number, snapshot.time_us, heads[snapshot.reading].row)
        hit.due_us = heads[snapshot.reading].time_us
        hit.address = point.span.address
        hit.detail = alarm.point
        hit.support = SUPPORT
        if alarm.ended:
            mark_ended(hit)


class ProcessCheck(ReadingCheck):
    kinds = (RELATION,)
    hits_are_scored = True

    def __init__(self, model: ProcessModel, threshold: float = 1.0) -> None:
        self.origin = Origin(rules=model, histories=self.histories)
        self._model = model
        self._threshold = threshold
        self._taker = SnapshotTaker(model.points, model.pacer, model.cycle_us)
        self._finder = ErrorFinder(model)
        self._suspects = Suspects(model, self._finder)
        self._states = np.zeros(len(model.predictors), STATE)
        self._targets = model.predictors["target"].copy()
        self._latest_excess = np.zeros(len(model.points))
        self._recent: deque[_Chunk] = deque()
        self._recent_snapshots = 0
        self._count = 0  # of the snapshots before the latest chunk
        self._plots: dict[int, Array] = {}
        self._plotted_until: dict[int, int] = {}

    def judge(self, readings: Readings) -> Array:
        ranges = self._taker.index.ranges(readings.heads)
        self.reading_excess = np.zeros(len(ranges))
        memory = self._latest_excess, np.zeros(1, np.int64), self.reading_excess
        parts = [np.zeros(0, HIT)]
        for snapshots in self._taker.take(readings, ranges):
            chunk = _Chunk(snapshots, self._finder.find(snapshots))
            self._remember(chunk)
            excess = np.empty_like(chunk.found.errors)
            watch(chunk.found.sure_errors, self._model.limits, self._states, self._threshold, excess)
            own = ranges[: snapshots.heads["reading"][-1]]
            _score_readings(self._model.points, self._targets, excess, snapshots.heads, readings, own, memory)
            if self._suspects or excess.max() > self._threshold:
                parts.append(self._hits(self._alarms(excess), chunk, readings))
            self._plot()
            self._count += len(snapshots.heads)
        _score_readings(self._model.points, self._targets, _NO_EXCESS, _NO_SNAPSHOTS, readings, ranges, memory)
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    def counters(self) -> dict[str, int]:
        return {"readings further apart than those learned, so judged without their past": self._taker.slow_cycles}

    def _remember(self, chunk: _Chunk) -> None:
        while self._recent and self._recent_snapshots - len(self._recent[0].snapshots.heads) >= PLOTTED_SNAPSHOTS:
            self._recent_snapshots -= len(self._recent.popleft().snapshots.heads)
        self._recent.append(chunk)
        self._recent_snapshots += len(chunk.snapshots.heads)

    def _alarms(self, excess: Array) -> Array:
        alarms = []
        for at, is_alarmed in enumerate((excess.max(0) > self._threshold).tolist()):
            now = self._count + at
            if is_alarmed:
                alarmed = np.flatnonzero(excess[:, at] > self._threshold)
                while len(unexplained := self._suspects.unexplained(alarmed, now)):
                    worst = int(unexplained[excess[unexplained, at].argmax()])
                    self._suspects.accuse(worst, *self._leading_up_to(at), now)
                for point in self._suspects.behind(alarmed, now):
                    alarms.append((at, point, False))
                    self._plotted_until[point] = now + PLOTTED_SNAPSHOTS
            alarms += [(at, point, True) for point in self._suspects.clear(now)]
        return np.array(alarms, _ALARM)

    def _leading_up_to(self, at: int) -> tuple[Array, Callable[[Array], Array]]:
        """The factors of a snapshot of the latest chunk, and a way to the errors of predictors that end with it."""
        *earlier, latest = (chunk.found for chunk in self._recent)
        parts = [*(found.sure_errors for found in earlier), latest.sure_errors[:, : at + 1]]

        def errors_of(predictors: Array) -> Array:
            return np.hstack([part[predictors, -LONG:] for part in parts])[:, -LONG:]

        return latest.factors[:, at : at + LAGS + 1].copy(), errors_of

    def _compared(self, chunk: _Chunk, point: int) -> Array:
        """A point's values, and what was expected of them by its static predictor or else its only one."""
        predictor = np.flatnonzero(self._targets == point)[-1]
        mean, deviation = self._model.points[["mean", "deviation"]][point].item()
        noise = self._model.limits["noise"][predictor] * deviation
        predicted = mean + chunk.found.factors[point, LAGS:] * deviation
        predicted -= chunk.found.errors[predictor] * noise
        rows = np.empty(len(predicted), _PLOTTED)
        rows["time_us"] = chunk.snapshots.heads["time_us"]
        rows["value"] = chunk.snapshots.values[:, point]
        rows["low"] = predicted - BAND * noise
        rows["high"] = predicted + BAND * noise
        return rows

    def _hits(self, alarms: Array, chunk: _Chunk, readings: Readings) -> Array:
        hits = np.zeros(len(alarms), HIT)
        _fill_hits(alarms, self._model.points, chunk.snapshots, readings.heads, hits)
        for point in np.unique(alarms["point"]).tolist():
            own = (alarms["point"] == point) & ~alarms["ended"]
            compared = self._compared(chunk, point)[alarms["at"][own]]
            for name in ("value", "low", "high"):
                hits[name][own] = compared[name]
        return hits

    def _plot(self) -> None:
        for point, until in list(self._plotted_until.items()):
            plot = self._plots.pop(point, np.zeros(0, _PLOTTED))
            last_us = plot["time_us"][-1] if len(plot) else -1
            new = [
                self._compared(each, point) for each in self._recent if each.snapshots.heads["time_us"][-1] > last_us
            ]
            self._plots[point] = np.concatenate([plot[-MAX_PLOT_SNAPSHOTS:], *new])
            if until < self._count + len(self._recent[-1].snapshots.heads):
                del self._plotted_until[point]
        for point in list(self._plots)[:-MAX_PLOTS]:
            del self._plots[point]

    def histories(self, points: list[int]) -> list[Array]:
        return [self._plots.get(point, np.zeros(0, _PLOTTED)) for point in points]


def value_checks(model: ProcessModel, rules: ValueRules, threshold: float) -> list[ReadingCheck]:
    """All that a baseline checks of values. The last gives the readings their excess."""
    return [ValueCheck(rules, scores=False), ProcessCheck(model, threshold)] if model else [ValueCheck(rules)]


def threshold_for(model: ProcessModel, rules: ValueRules, evidence: ValueEvidence, false_alarm_rate: float) -> float:
    """The excess that this share of normal readings passes."""
    levels = model.normal_excess or excess_levels(sampled_excess(rules, evidence))
    return threshold_at(levels, false_alarm_rate)
