"""SMOTE-ENN: synthetic minority rows, then removal of rows that their neighbours contradict."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_X_y

from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError
from coilwarden.classifiers.training.neighbours import nearest_others

SMOTE_NEIGHBOURS = 5
ENN_NEIGHBOURS = 3
MAX_SYNTHETIC_ROWS = 2_000_000


class SmoteEnn(BaseEstimator):
    """Balance classes with SMOTE, then clean them with edited nearest neighbours. All neighbours are exact.

    Parameters
    ----------
    clean
        "majority", as in Wang et al.: a row of the class that was largest before SMOTE goes when 2 of its 3 nearest
        neighbours disagree. "all", as in imbalanced-learn's SMOTEENN: a row of any class goes unless all 3 agree.
        None: plain SMOTE.
    random_state
        Seed for the synthetic rows, and for ties between neighbours.
    max_synthetic_rows
        Most rows to add. Where balance would take more, the small classes are raised to a lower common size.

    Attributes
    ----------
    counts_
        Rows per class at each stage: "input", "smote" and "enn".
    notes_
        What was done about very small classes, the cap, and classes that cleaning would have emptied.
    sample_indices_
        The rows that were kept, as positions among the input rows followed by the synthetic ones.
    """

    def __init__(
        self, *, clean: str | None = "majority", random_state: Any = None, max_synthetic_rows: int = MAX_SYNTHETIC_ROWS
    ) -> None:
        self.clean = clean
        self.random_state = random_state
        self.max_synthetic_rows = max_synthetic_rows

    def fit(self, X: Any, y: Any) -> SmoteEnn:
        self.fit_resample(X, y)
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """The resampled rows and labels, as frames if they came as frames."""
        if self.clean not in ("majority", "all", None):
            raise InputError(f"clean must be 'majority', 'all' or None, not {self.clean!r}.")
        points, given = check_X_y(X, y, dtype=[np.float64, np.float32])
        names, labels = np.unique(given, return_inverse=True)
        rng = np.random.default_rng(self.random_state)
        self.notes_: list[str] = []
        self.counts_: dict[str, dict[Any, int]] = {}

        def count(stage: str, labels: Array) -> None:
            self.counts_[stage] = dict(zip(names.tolist(), np.bincount(labels).tolist(), strict=True))

        count("input", labels)
        majority = np.bincount(labels).argmax()
        points, labels = self._oversample(points, labels, names, rng)
        count("smote", labels)
        self.sample_indices_ = self._edit(points, labels, majority, names, rng)
        points, labels = points[self.sample_indices_], labels[self.sample_indices_]
        count("enn", labels)
        return _like(X, points), _like(y, names[labels])

    def _oversample(self, points: Array, labels: Array, names: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        sizes = np.bincount(labels)
        ascending = np.sort(sizes)
        affordable = (self.max_synthetic_rows + np.cumsum(ascending)) // np.arange(1, len(sizes) + 1)
        target = int(min(sizes.max(), affordable.min()))
        if target < sizes.max():
            self.notes_.append(
                f"Small classes were raised to {target:,} rows, not {sizes.max():,}: "
                f"the cap is {self.max_synthetic_rows:,} synthetic rows."
            )
        all_points, all_labels = [points], [labels]
        for label in np.flatnonzero(sizes < target):
            members, wanted = points[labels == label], target - sizes[label]
            reach = min(SMOTE_NEIGHBOURS, len(members) - 1)
            origin = rng.integers(len(members), size=wanted)
            made = members[origin]
            if reach:
                near = nearest_others(members, np.arange(len(members)), reach, rng)
                towards = members[near[origin, rng.integers(reach, size=wanted)]]
                share = rng.random((wanted, 1), dtype=points.dtype)
                made += share * (towards - made)
            if reach < SMOTE_NEIGHBOURS:
                how = (
                    f"used {reach} neighbour{'s' * (reach > 1)} in place of {SMOTE_NEIGHBOURS}"
                    if reach
                    else "repeated it"
                )
                self.notes_.append(f"Class {names[label]} has {len(members)} row{'s' * bool(reach)}: SMOTE {how}.")
            all_points.append(made)
            all_labels.append(np.full(wanted, label))
        return np.concatenate(all_points), np.concatenate(all_labels)

    def _edit(self, points: Array, labels: Array, majority: np.intp, names: Array, rng: np.random.Generator) -> Array:
        keep = np.ones(len(points), bool)
        if self.clean and len(points) > ENN_NEIGHBOURS:
            judged = np.flatnonzero((labels == majority) | (self.clean == "all"))
            against = (labels[nearest_others(points, judged, ENN_NEIGHBOURS, rng)] != labels[judged, None]).sum(1)
            keep[judged] = against < (1 if self.clean == "all" else 2)
        for label in np.flatnonzero(np.bincount(labels, keep) == 0):
            keep[labels == label] = True
            self.notes_.append(f"Class {names[label]} was not cleaned: ENN would have removed all of its rows.")
        return np.flatnonzero(keep)


def _like(original: Any, values: Array) -> Any:
    library = type(original).__module__.partition(".")[0]
    if library not in ("pandas", "polars"):
        return values
    if values.ndim == 1:
        return sys.modules[library].Series(
            name=getattr(original, "name", None), **{"data" if library == "pandas" else "values": values}
        )
    return type(original)(dict(zip(original.columns, values.T, strict=True)))
