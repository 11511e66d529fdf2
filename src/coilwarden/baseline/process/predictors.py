"""Fitting what predicts a point: a short sum of terms, chosen one by one from its nearest neighbours and its past.

A term is a point's value now or a few snapshots ago, or the product of two such values. Products let a relation change
with the mode of operation, as when a flow follows a pressure only while a pump runs.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from coilwarden.base.arrays import Array, layout
from coilwarden.base.kernels import kernel
from coilwarden.baseline.process.series import FOLDS, LAGS, MIN_SNAPSHOTS, Series
from coilwarden.traffic.records import ABSENT

MAX_TERMS = 12
MAX_PRODUCTS = 8
MAX_FACTORS = 10  # products are made of the first so many terms
MAX_STATIC_TERMS = 8
MIN_GAIN = 0.005  # the share of the remaining variance that a term must explain
MIN_PRODUCT_GAIN = 0.02
MIN_STATIC_EXPLAINED = 0.9
MIN_LEVEL_GAIN = 0.2  # what the levels of wandering points must gain over their changes alone
NOISE = 0.015  # of a point's deviation, and
ACCURACY = 2.5e-4  # of its size: no predictor may rest on differences finer than these
SEARCH_VALUES = 10_000_000  # snapshots x points on which terms are chosen
MAX_SEARCH_SNAPSHOTS = 20_000
_STILL_SHARE = 0.05  # of the snapshots; a point that changes in fewer is a setting or a state

# `weight` x one factor x another. The point after the last is the constant 1.
TERM = layout(weight="f8", point="i4", lag="i4", other="i4", other_lag="i4")
_pairs = cache(np.tril_indices)


class Predictor(NamedTuple):
    terms: Array  # they add up to its error. The last is the target itself, with a weight of 1
    errors: Array  # at each snapshot, while its fold was held out; NaN where a value was missing
    explained: float  # of the target's variance

    @property
    def target(self) -> int:
        return int(self.terms["point"][-1])


class _Choice(NamedTuple):
    cost: float  # the log of the variance that is left, and a price for each term
    columns: list[int]


@kernel
def _select(gram: Array, given: int, least_gain: float, variances: Array, basis: Array, chosen: Array) -> int:
    """Fill `chosen`, of which so many are `given`, and return how far. `variances` become what is left of them."""
    target = len(gram) - 1
    covariances = basis[-1]
    for count in range(len(chosen)):
        if count >= given:
            best_gain = least_gain * variances[target]
            chosen[count] = ABSENT
            for column in range(target):
                gain = covariances[column] ** 2 / variances[column]
                if gain > best_gain:
                    best_gain = gain
                    chosen[count] = column
            if chosen[count] == ABSENT:
                return count
        column = chosen[count]
        own = basis[count]
        for earlier in basis[:count]:
            for at in range(len(own)):
                own[at] += earlier[column] * earlier[at]
        deviation = math.sqrt(variances[column])
        for at in range(len(own)):
            own[at] = (gram[column, at] - own[at]) / deviation
        for at in range(len(own)):
            covariances[at] -= own[at] * own[target]
            variances[at] -= own[at] ** 2
        variances[column] = np.inf
    return len(chosen)


def _choose(gram: Array, given: Sequence[int], most: int, least_gain: float, barred: Array | None = None) -> _Choice:
    """Forward selection of up to `most` columns after the `given` ones. The target is the last column."""
    variances = gram.diagonal().copy()
    if barred is not None:
        variances[barred] = np.inf
    chosen = np.array([*given, *[ABSENT] * most])
    basis = np.zeros((len(chosen) + 1, len(gram)))  # and after it, the covariances with the target
    basis[-1] = gram[-1]
    count = _select(gram, len(given), float(least_gain), variances, basis, chosen)
    return _Choice(math.log(variances[-1]) + least_gain * count, chosen[:count].tolist())


def _strongest(rows: Array, count: int) -> Array:
    """For each row, the rows that it is most correlated with."""
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)
    count = min(count, len(rows))
    parts = np.array_split(rows, len(rows) // 512 + 1)
    return np.vstack([np.argpartition(-np.abs(part @ rows.T), count - 1)[:, :count].copy() for part in parts])


class PredictorFitter:
    def __init__(self, series: Series) -> None:
        points = series.points
        self._values = series.values
        self._one = len(points)
        self._wanders = np.append(points["wanders"], False)
        self._noise = np.append(NOISE**2 + (ACCURACY * points["mean"] / points["deviation"]) ** 2, 1e-9)
        snapshots = series.values.shape[1]
        count = min(snapshots - LAGS, MAX_SEARCH_SNAPSHOTS, SEARCH_VALUES // len(points))
        searched = np.linspace(LAGS, snapshots - 1, count).astype(np.int64)
        # In the search, a missing value counts as the mean. So reliable neighbours are preferred.
        self._searched = np.ones((LAGS + 1, len(points) + 1, count), np.float32)
        for lag, values in enumerate(self._searched):
            values[:-1] = series.values[:, searched - lag]
        self._present: Any = ~np.isnan(self._searched).any(0)
        changes = np.nan_to_num(self._searched[0, :-1] - self._searched[1, :-1], copy=False)
        np.nan_to_num(self._searched, copy=False)
        nearest = 24 if len(points) <= 1000 else 10
        self._neighbours = np.hstack([_strongest(rows, nearest) for rows in (self._searched[0, :-1].copy(), changes)])
        # Of this many unrelated candidates, the best explains about so many snapshots' worth by chance.
        self._chance = max(10.0, 2 * math.log(len(points) * (LAGS + 1)))

    def predictors(self) -> Iterator[Predictor]:
        for target in range(self._one):
            if self._present[target].sum() >= MIN_SNAPSHOTS:
                yield from self._predictors_of(target)

    def _predictors_of(self, target: int) -> Iterator[Predictor]:
        least_gain = max(self._chance / self._present[target].sum(), MIN_GAIN)
        candidates = self._candidates(target)
        gram = self._search_gram(candidates)
        own_past = (candidates["point"] == target) & (candidates["lag"] > 0)
        others = _choose(gram, [0], MAX_STATIC_TERMS, least_gain, own_past).columns
        # A point's past looks best at first, and then hides a balance of several others. So both starts are tried.
        best = min(_choose(gram, given, MAX_TERMS + 1 - len(given), least_gain) for given in ([0], others))
        dynamic = self._fit(self._with_products(candidates[[*best.columns, -1]], least_gain))
        if not dynamic or not self._foresees_changes(dynamic):
            return
        yield dynamic
        # One that leans on the point's own past follows a slow attack. One without that past does not.
        terms = dynamic.terms[:-1]
        if terms["weight"][(terms["point"] == target) & (terms["other"] == self._one)].sum() < -0.5:
            static = self._fit(self._with_products(candidates[[*others, -1]], least_gain))
            if static and static.explained >= MIN_STATIC_EXPLAINED and _has_settled(static.errors):
                yield static

    def _candidates(self, target: int) -> Array:
        neighbours = np.union1d(self._neighbours[target], [target]).tolist()
        factors = [(point, lag) for lag in range(LAGS + 1) for point in neighbours if lag or point != target]
        return np.array([(0, *factor, self._one, 0) for factor in [(self._one, 0), *factors, (target, 0)]], TERM)

    def _search_gram(self, terms: Array) -> Array:
        columns = self._searched[terms["lag"], terms["point"]]
        products = terms["other"] != self._one
        columns[products] *= self._searched[terms["other_lag"][products], terms["other"][products]]
        present = self._present[terms["point"][-1]]
        columns = columns.astype(np.float64)
        columns[:, ~present] = 0
        gram = columns @ columns.T
        gram /= np.count_nonzero(present)
        gram.flat[:: len(gram) + 1] += self._noise[terms["point"]]
        return gram

    def _with_products(self, terms: Array, least_gain: float) -> Array:
        factors = terms[1:-1][:MAX_FACTORS]
        first, second = _pairs(len(factors))
        products = factors[first]
        products["other"] = factors["point"][second]
        products["other_lag"] = factors["lag"][second]
        candidates = np.concatenate([terms[:-1], products, terms[-1:]], dtype=TERM)
        least_gain = max(3 * least_gain, MIN_PRODUCT_GAIN)
        choice = _choose(self._search_gram(candidates), range(len(terms) - 1), MAX_PRODUCTS, least_gain)
        return candidates[[*choice.columns, -1]]

    def _columns(self, terms: Array) -> Array:
        snapshots = self._values.shape[1]
        columns = np.ones((len(terms), snapshots - LAGS))
        for column, (_, *factors) in zip(columns, terms.tolist(), strict=True):
            for point, lag in (factors[:2], factors[2:]):
                if point != self._one:
                    column *= self._values[point, LAGS - lag : snapshots - lag]
        return columns

    def _fit(self, terms: Array) -> Predictor | None:
        columns = self._columns(terms)
        complete = ~np.isnan(columns.sum(0))
        if complete.sum() < MIN_SNAPSHOTS:
            return None
        folds = np.array_split(columns[:, complete], FOLDS, axis=1)
        grams = np.array([fold @ fold.T for fold in folds]) / complete.sum()
        noise = np.diag(self._noise[terms["point"]])
        weights, errors = _solve(folds, grams, noise)
        if (shifts := self._level_shifts(terms)).any():
            steady_weights, steady_errors = _solve(folds, grams, noise + 100 * shifts)
            if errors @ errors > (1 - MIN_LEVEL_GAIN) * (steady_errors @ steady_errors):
                weights = steady_weights
                errors = steady_errors
        terms["weight"] = weights
        all_errors = np.full(len(complete), np.nan, np.float32)
        all_errors[complete] = errors
        return Predictor(terms, all_errors, max(0.0, 1 - float(np.mean(errors**2))))

    def _level_shifts(self, terms: Array) -> Array:
        """The covariance of the terms if each wandering point were to move to another level."""
        is_product = terms["other"] != self._one
        wanders = self._wanders[terms["point"]] | self._wanders[terms["other"]]
        plain = wanders & ~is_product
        same_point = terms["point"][:, None] == terms["point"]
        return (same_point & plain & plain[:, None]) + np.diag(wanders & is_product).astype(np.float64)

    def _foresees_changes(self, predictor: Predictor) -> bool:
        """A setting changes when somebody chooses to, so it is judged only if other points tell when."""
        changes = np.diff(self._values[predictor.target])
        changes = changes[~np.isnan(changes)]
        return np.mean(changes != 0) >= _STILL_SHARE or 1 - predictor.explained < 0.5 * np.mean(changes**2)


def _solve(folds: list[Array], grams: Array, noise: Array) -> tuple[Array, Array]:
    """The weights from all the folds, and each fold's errors under the weights from the others."""
    whole = grams.sum(0) + noise
    systems = np.concatenate([whole - grams, whole[None]])
    solved = np.linalg.solve(systems[:, :-1, :-1], systems[:, :-1, -1:])[:, :, 0]
    weights = np.column_stack([-solved, np.ones(len(solved))])
    return weights[-1], np.concatenate([own @ fold for own, fold in zip(weights, folds, strict=False)])


def _has_settled(errors: Array) -> bool:
    """Unrelated points that wander can seem to predict each other, but then the errors wander too."""
    errors = errors[~np.isnan(errors)]
    return np.mean([part.mean() ** 2 for part in np.array_split(errors, 25)]) < 0.25 * np.mean(errors**2)
