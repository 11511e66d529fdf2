"""Which point is at fault. A false value upsets every predictor that uses it, so alarms are gathered under suspects."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from coilwarden.base.arrays import Array, joined_ranges
from coilwarden.baseline.process.errors import ErrorFinder
from coilwarden.baseline.process.model import ProcessModel
from coilwarden.baseline.process.sums import INSTANT, LONG_MEAN, SHORT_MEAN, SPANS

MAX_SUSPECTS = 32  # at one time. Further alarms count against the latest
ONSET_SNAPSHOTS = 24  # for so long, a disturbance that spreads to the neighbours' neighbours is still the same one
CALM_SNAPSHOTS = 24  # after so many with no alarm, a suspect's event has ended
_NOBODY = -1
# Small false changes to a point's latest values, the oldest first.
_JUMP = [(0.0, 0.0, 0.01)]
_OFFSET_AND_SLOPE = [(0.01, 0.01, 0.01), (0.0, 0.005, 0.01)]


@dataclass
class _Suspect:
    first: int  # snapshots, counted from the start of the input
    last: int
    upsets: Array  # whether each predictor uses it
    upsets_at_onset: Array  # or an input of one that does


class _Users:
    """The predictors that have each point as one factor of their terms."""

    def __init__(self, model: ProcessModel, factor: str) -> None:
        points = model.terms[factor]
        self._predictors = np.repeat(np.arange(len(model.predictors)), model.predictors["terms"])[np.argsort(points)]
        self._counts = np.bincount(points, minlength=len(model.points))
        self._starts = np.cumsum(self._counts) - self._counts

    def of(self, points: Array | list[int]) -> Array:
        return np.unique(self._predictors[joined_ranges(self._starts[points], self._counts[points])])


class Suspects:
    def __init__(self, model: ProcessModel, finder: ErrorFinder) -> None:
        self._model = model
        self._finder = finder
        self._open: dict[int, _Suspect] = {}
        self._suspect_of = np.full(len(model.predictors), _NOBODY)
        self._users = _Users(model, "point")
        self._product_users = _Users(model, "other")
        self._is_target = np.isin(np.arange(len(model.points) + 1), model.predictors["target"])

    def __bool__(self) -> bool:
        return bool(self._open)

    def clear(self, now: int) -> list[int]:
        """The suspects that have just been calm for long enough."""
        calm = [point for point, suspect in self._open.items() if now - suspect.last >= CALM_SNAPSHOTS]
        for point in calm:
            del self._open[point]
            self._suspect_of[self._suspect_of == point] = _NOBODY
        return calm

    def unexplained(self, alarmed: Array, now: int) -> Array:
        """Those of the alarmed predictors that no open suspect accounts for."""
        for point, suspect in self._open.items():
            alarmed = alarmed[self._suspect_of[alarmed] == _NOBODY]
            if not len(alarmed):
                break
            upset = suspect.upsets_at_onset if now - suspect.first < ONSET_SNAPSHOTS else suspect.upsets
            self._suspect_of[alarmed[upset[alarmed]]] = point
        return alarmed[self._suspect_of[alarmed] == _NOBODY]

    def accuse(self, predictor: int, factors: Array, errors_of: Callable[[Array], Array], now: int) -> None:
        """Find a suspect for an alarm, from the latest factors and the latest LONG errors of any predictors."""
        if len(self._open) < MAX_SUSPECTS:
            point = self._likeliest(predictor, factors, errors_of)
            if point not in self._open:
                users = self._users.of([point])
                self._open[point] = _Suspect(
                    now, now, self._marked(users), self._marked(self._users.of(self._inputs(users)))
                )
        else:
            point = next(reversed(self._open))
        self._suspect_of[predictor] = point

    def behind(self, alarmed: Array, now: int) -> list[int]:
        """The suspects of alarms that are all explained."""
        points = list(dict.fromkeys(self._suspect_of[alarmed].tolist()))
        for point in points:
            self._open[point].last = now
        return points

    def _marked(self, predictors: Array) -> Array:
        marks = np.zeros(len(self._suspect_of), bool)
        marks[predictors] = True
        return marks

    def _inputs(self, predictors: Array) -> Array:
        """Those that have a predictor of their own."""
        points = np.unique(self._model.terms["point"][self._finder.terms_of(predictors)])
        return points[self._is_target[points]]

    def _likeliest(self, predictor: int, factors: Array, errors_of: Callable[[Array], Array]) -> int:
        """The input of a predictor whose correction alone would remove the most of all the errors."""
        limits = self._model.limits["sums"]

        def means(predictors: Array, which: int) -> Array:
            return np.nan_to_num(errors_of(predictors))[:, -SPANS[which] :].mean(1) / limits[predictors, which]

        alone = np.array([predictor])
        which = max((INSTANT, SHORT_MEAN, LONG_MEAN), key=lambda which: abs(means(alone, which)[0]))

        def explained(point: int) -> float:
            moving = np.union1d(self._users.of([point]), self._product_users.of([point]))
            free = moving[self._suspect_of[moving] == _NOBODY]
            changes = _JUMP if which == INSTANT else _OFFSET_AND_SLOPE
            effects = self._finder.effects(free, factors, point, changes) / limits[free, which, None]
            return float(np.linalg.norm(effects @ np.linalg.lstsq(effects, means(free, which), rcond=1e-3)[0]))

        return max(self._inputs(alone).tolist(), key=explained)
