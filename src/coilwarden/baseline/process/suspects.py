"""Which point is at fault. A false value upsets every predictor that uses it, so alarms are gathered under suspects."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from coilwarden.base.arrays import Array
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


class Suspects:
    def __init__(self, model: ProcessModel, finder: ErrorFinder) -> None:
        self._model = model
        self._finder = finder
        self._open: dict[int, _Suspect] = {}
        self._suspect_of = np.full(len(model.predictors), _NOBODY)
        self._predictor_of_term = np.repeat(np.arange(len(model.predictors)), model.predictors["terms"])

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
            upset = self._users([point])
            if now - suspect.first < ONSET_SNAPSHOTS:
                upset = self._users(self._inputs(upset))
            self._suspect_of[np.intersect1d(alarmed, upset)] = point
        return alarmed[self._suspect_of[alarmed] == _NOBODY]

    def accuse(self, predictor: int, factors: Array, errors: Array, now: int) -> None:
        """Find a suspect for an alarm, from the latest factors and the latest LONG errors."""
        if len(self._open) < MAX_SUSPECTS:
            point = self._likeliest(predictor, factors, errors)
            self._open.setdefault(point, _Suspect(now, now))
        else:
            point = next(reversed(self._open))
        self._suspect_of[predictor] = point

    def behind(self, alarmed: Array, now: int) -> list[int]:
        """The suspects of alarms that are all explained."""
        points = list(dict.fromkeys(self._suspect_of[alarmed].tolist()))
        for point in points:
            self._open[point].last = now
        return points

    def _users(self, points: list[int]) -> Array:
        return np.unique(self._predictor_of_term[np.isin(self._model.terms["point"], points)])

    def _inputs(self, predictors: Array) -> list[int]:
        points = self._model.terms["point"][np.isin(self._predictor_of_term, predictors)]
        return np.intersect1d(points, self._model.predictors["target"]).tolist()

    def _likeliest(self, predictor: int, factors: Array, errors: Array) -> int:
        """The input of a predictor whose correction alone would remove the most of all the errors."""
        limits = self._model.limits["sums"]
        errors = np.nan_to_num(errors)
        means = {
            which: errors[:, -SPANS[which] :].mean(1) / limits[:, which] for which in (INSTANT, SHORT_MEAN, LONG_MEAN)
        }
        which = max(means, key=lambda which: abs(means[which][predictor]))
        free = self._suspect_of == _NOBODY
        now = self._finder.errors_of(factors)[:, 0]

        def effect(point: int, change: tuple[float, ...]) -> Array:
            moved = factors.copy()
            moved[point] += change
            return ((self._finder.errors_of(moved)[:, 0] - now) / limits[:, which])[free]

        def explained(point: int) -> float:
            changes = _JUMP if which == INSTANT else _OFFSET_AND_SLOPE
            effects = np.column_stack([effect(point, change) for change in changes])
            return float(np.linalg.norm(effects @ np.linalg.lstsq(effects, means[which][free], rcond=1e-3)[0]))

        return max(self._inputs(np.array([predictor])), key=explained)
