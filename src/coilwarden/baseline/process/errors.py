"""Snapshots to the errors of all predictors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from coilwarden.base.arrays import Array, joined_ranges
from coilwarden.base.kernels import kernel
from coilwarden.baseline.process.model import ProcessModel
from coilwarden.baseline.process.series import LAGS
from coilwarden.baseline.process.snapshots import Snapshots
from coilwarden.baseline.values.precision import PrecisionMatcher

_FURTHEST = 1e9  # in deviations, so that products stay finite


class Errors(NamedTuple):
    """The last axis of each is the snapshots."""

    factors: Array  # the points' standardised values, then the constant; with LAGS earlier snapshots before them
    errors: Array  # in units of each predictor's noise
    sure_errors: Array  # less all that rounded and missing inputs can explain; NaN where the target is missing


@kernel
def _add_terms(terms: Array, starts: Array, factors: Array, out: Array) -> None:
    for row in range(len(out)):
        sums = out[row]
        for term in terms[starts[row] : starts[row + 1]]:
            first = factors[term.point, LAGS - term.lag :]
            second = factors[term.other, LAGS - term.other_lag :]
            weight = term.weight
            if min(len(first), len(second)) >= len(sums):  # said once here, it needs no check in the loop
                for at in range(len(sums)):
                    sums[at] += weight * first[at] * second[at]


class ErrorFinder:
    def __init__(self, model: ProcessModel) -> None:
        points = model.points
        self._means, self._deviations, self._reaches, self._oldest = (
            points[name][:, None].copy() for name in ("mean", "deviation", "reach", "oldest")
        )
        self._targets = model.predictors["target"]
        self._matcher = PrecisionMatcher(model.precision)
        self._starts = model.term_starts
        self._term_counts = np.diff(self._starts)
        self._terms = model.terms.copy()
        self._terms["weight"] /= np.repeat(model.limits["noise"], model.predictors["terms"])
        self._term_sizes = self._terms.copy()
        self._term_sizes["weight"] = np.abs(self._terms["weight"])
        self._past = np.zeros((len(points), LAGS))
        self._past_doubts = np.repeat(self._reaches, LAGS, axis=1)

    def terms_of(self, predictors: Array) -> Array:
        return joined_ranges(self._starts[predictors], self._term_counts[predictors])

    def effects(self, predictors: Array, factors: Array, point: int, changes: Sequence[tuple[float, ...]]) -> Array:
        """How each change to a point's latest values would move each predictor's error, at one snapshot."""
        terms = self._terms[self.terms_of(predictors)]
        starts = np.append(0, np.cumsum(self._term_counts[predictors]))
        errors = np.zeros((1 + len(changes), len(predictors), 1))
        moved = factors.copy()
        for change, own in zip((0.0, *changes), errors, strict=True):
            moved[point] = factors[point] + change
            _add_terms(terms, starts, moved, own)
        return (errors[1:] - errors[0])[:, :, 0].T

    def errors_of(self, factors: Array, terms: Array | None = None) -> Array:
        errors = np.zeros((len(self._targets), factors.shape[1] - LAGS))
        _add_terms(self._terms if terms is None else terms, self._starts, factors, errors)
        return errors

    def find(self, snapshots: Snapshots) -> Errors:
        values = ((snapshots.values.T - self._means) / self._deviations).clip(-_FURTHEST, _FURTHEST)
        missing = np.isnan(values) | (self._oldest < snapshots.ages.T)
        values[missing] = 0
        factors = np.ones((len(values) + 1, LAGS + len(snapshots.heads)))
        factors[:-1, :LAGS] = self._past
        factors[:-1, LAGS:] = values
        # How far each factor may be from the truth.
        roundings = self._matcher.roundings(snapshots.values)
        doubts = np.zeros(factors.shape)
        doubts[:-1, :LAGS] = self._past_doubts
        doubts[:-1, LAGS:] = np.where(missing, self._reaches, roundings.T / self._deviations if len(roundings) else 0)
        if snapshots.heads["after_pause"][0]:
            factors[:-1, :LAGS] = 0
            doubts[:-1, :LAGS] = self._reaches
        self._past = factors[:-1, -LAGS:]
        self._past_doubts = doubts[:-1, -LAGS:]

        errors = self.errors_of(factors)
        if not doubts.any():
            return Errors(factors, errors, errors)
        sizes = np.abs(factors)
        slack = self.errors_of(sizes + doubts, self._term_sizes) - self.errors_of(sizes, self._term_sizes)
        sure_errors = errors - errors.clip(-slack, slack)
        sure_errors[missing[self._targets]] = np.nan
        return Errors(factors, errors, sure_errors)
