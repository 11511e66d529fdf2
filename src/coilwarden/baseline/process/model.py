"""The process model as it is stored, and how it is fitted."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from coilwarden.assets.tags import Tags
from coilwarden.base.arrays import Array, layout
from coilwarden.baseline.process.history import History
from coilwarden.baseline.process.predictors import TERM, PredictorFitter
from coilwarden.baseline.process.series import LAGS, MAX_POINTS, channel_points, make_series, places_of
from coilwarden.baseline.process.snapshots import POINT
from coilwarden.baseline.process.sums import LIMITS, STATE, find_limits, watch
from coilwarden.baseline.values.channels import HASTY_S
from coilwarden.baseline.values.evidence import ValueEvidence
from coilwarden.baseline.values.excess import excess_levels
from coilwarden.baseline.values.precision import Precision
from coilwarden.baseline.values.rules import ValueRules
from coilwarden.traffic.kinds import Facts
from coilwarden.traffic.records import SECOND_US
from coilwarden.traffic.stored import stored_array
from coilwarden.traffic.views import VIEW_TYPES

# What a file keeps of the history, for `--extend`.
KEPT_BYTES = 32 << 20
KEPT_BYTES_WITH_NO_MODEL = 1 << 20
WANDERING_WIDTHS = 3  # how much further than its range a wandering point may go
STEERED_WIDENING = 2  # of a predictor that uses written points: operators go on finding new ways to set them
MAX_NAMED_INPUTS = 3
MAX_TERMS_IN_ALL = 100 * MAX_POINTS
PREDICTOR = layout(explained="f8", target="i4", terms="i4")


@dataclass(frozen=True)
class ProcessModel:
    """It is false if it has no predictor."""

    points: Array = stored_array(POINT)
    predictors: Array = stored_array(PREDICTOR)  # in the order of their targets; of two, the static one is second
    limits: Array = stored_array(LIMITS)  # of each predictor
    terms: Array = stored_array(TERM)
    pacer: int = 0
    cycle_us: int = 0
    snapshots: int = 0
    precision: Precision = field(default_factory=Precision)
    normal_excess: list[float] = field(default_factory=list)  # of held-out snapshots, as `excess_levels` gives it

    def __bool__(self) -> bool:
        return len(self.predictors) > 0

    @cached_property
    def term_starts(self) -> Array:
        return np.append(0, np.cumsum(self.predictors["terms"]))

    def check(self) -> None:
        arrays = self.points, self.predictors, self.limits, self.terms
        if any(array.ndim != 1 for array in arrays) or len(self.points) > MAX_POINTS:
            raise ValueError("its process model has the wrong form")
        self.precision.check(len(self.points))
        ranges = (
            (self.predictors["target"], 0, len(self.points) - 1),
            (self.predictors["terms"], 1, MAX_TERMS_IN_ALL),
            (self.points["coding"], 0, len(VIEW_TYPES) - 1),
            *((self.terms[name], 0, len(self.points)) for name in ("point", "other")),
            *((self.terms[name], 0, LAGS) for name in ("lag", "other_lag")),
            *(
                (scale, 1e-300, 1e300)
                for scale in (self.points["deviation"], self.limits["noise"], self.limits["sums"])
            ),
        )
        if self and not (
            all(((low <= values) & (values <= high)).all() for values, low, high in ranges)
            and len(self.limits) == len(self.predictors) <= 2 * len(self.points)
            and self.term_starts[-1] == len(self.terms) <= MAX_TERMS_IN_ALL
            and 0 <= self.pacer < len(self.points)
            and 0 < self.cycle_us < 1 << 62
            and self.normal_excess
        ):
            raise ValueError("its process model does not fit together")

    def _inputs(self, point: int) -> list[int]:
        starts = self.term_starts
        own = np.flatnonzero(self.predictors["target"] == point)[::-1]
        return [each for row in own for each in self.terms["point"][starts[row] : starts[row + 1] - 1].tolist()]

    def neighbours(self, point: int) -> list[int]:
        """The other points that a point is predicted from, the most telling first."""
        return [each for each in dict.fromkeys(self._inputs(point)) if each not in (point, len(self.points))]

    def uses_own_past(self, point: int) -> bool:
        return point in self._inputs(point)

    def input_names(self, point: int, facts: Facts) -> list[str]:
        """For the sentence of a hit against a point."""
        own = self.points[point]
        names = []
        for other in self.points[self.neighbours(point)[:MAX_NAMED_INPUTS]]:
            place = other["span"][["area", "block", "address"]].item()
            if not other["protocol"] or (
                other["ends"]["target"] == own["ends"]["target"] and other["unit"] == own["unit"]
            ):
                names.append(facts.point_name(*place))
            else:
                names.append(facts.place_name(other["ends"]["target"].item(), int(other["unit"]), *place))
        return names or ["its past values"]


def fit_process(evidence: ValueEvidence, history: History) -> ProcessModel:
    series = make_series(evidence, history)
    if not series:
        return ProcessModel()
    points = series.points
    snapshots = series.values.shape[1] - LAGS
    cycles = max(snapshots, int(points["readings"][series.pacer]))
    # Minutes of traffic can hold many snapshots, and still show little of what a plant does.
    widening = 1 + HASTY_S * SECOND_US / (cycles * series.cycle_us) if points["protocol"][0] else 1.0
    is_written = np.append(points["span"]["written"], 0)
    predictors = []
    all_limits = []
    terms = []
    worst = np.zeros(snapshots)
    excess = np.empty((1, snapshots))
    with threadpool_limits(1):  # so that the model does not depend on the number of cores
        for predictor in PredictorFitter(series).predictors():
            is_steered = is_written[predictor.terms["point"][:-1]].any()
            own_widening = widening * STEERED_WIDENING if is_steered else widening
            limits = find_limits(predictor.errors, len(points), cycles, own_widening)
            errors = predictor.errors[None].astype(np.float64) / limits["noise"]
            watch(errors, np.array([limits]), np.zeros(1, STATE), 1.0, excess)
            np.maximum(worst, excess[0], out=worst)
            predictors.append((predictor.explained, predictor.target, len(predictor.terms)))
            all_limits.append(limits)
            terms.append(predictor.terms)
    if not predictors:
        return ProcessModel()
    arrays = points, np.array(predictors, PREDICTOR), np.array(all_limits, LIMITS), np.concatenate(terms, dtype=TERM)
    return ProcessModel(*arrays, series.pacer, series.cycle_us, snapshots, series.precision, excess_levels(worst))


def history_to_keep(history: History, is_useful: bool) -> History:
    return history.within(KEPT_BYTES if is_useful else KEPT_BYTES_WITH_NO_MODEL)


def rules_beside(
    model: ProcessModel,
    evidence: ValueEvidence,
    tags: Tags | None = None,
    **options: Any,
) -> ValueRules:
    """The value rules of a baseline that has this process model."""
    rules = ValueRules(evidence, tags, relations=not model, **options)
    spikes = np.zeros(len(model.points))
    np.maximum.at(spikes, model.predictors["target"], model.limits["spike"] * model.limits["noise"])
    if spikes.any() or model.points["wanders"].any():
        _make_room(rules, model.points, spikes * model.points["deviation"])
    return rules


def _make_room(rules: ValueRules, points: Array, spikes: Array) -> None:
    """For the points that wander, and for those whose noise comes in spikes."""
    channels = rules.channels
    places = np.concatenate([places_of(points), places_of(channel_points(rules.groups, channels))])
    _, first, place_of = np.unique(places, return_index=True, return_inverse=True)
    point_of = first[place_of[len(points) :]].clip(max=len(points))  # past the last for a channel that is no point
    most = WANDERING_WIDTHS * (channels["high"] - channels["low"])
    spike = np.minimum(np.append(spikes, 0)[point_of], most)
    room = np.where(np.append(points["wanders"], False)[point_of], most, spike)
    channels["floor"] -= np.where(channels["floor"] == channels["low"] / 2, 0, room)  # a live sensor's
    channels["ceiling"] += room
    channels["leap"] += spike
