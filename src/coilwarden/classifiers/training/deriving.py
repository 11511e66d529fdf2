"""Choosing derived features, and computing them for training rows so that no row sees its own label."""

from __future__ import annotations

import itertools

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.classifiers.features.derived import ClassShares, Derived, places
from coilwarden.classifiers.features.duplicates import distinct_rows
from coilwarden.classifiers.training.splits import inner_folds
from coilwarden.classifiers.training.task import Task

PAIRED_FIELDS = 8
SHARED_FIELDS = 4
MAX_SHARE_FEATURES = 64
MIN_VALUES, MAX_VALUES = 8, 16_384  # of a field with class shares. A few splits tell fewer apart
MAX_COUNTED_ROWS = 300_000
FOLDS = 5


class Deriving:
    """Masks are over the task's labelled rows."""

    def __init__(self, task: Task, splits: Array) -> None:
        """`splits` counts how often a forest split on each field."""
        self._task, self._rows = task, task.labelled
        self._folds = inner_folds(task, FOLDS)
        # Equal rows are one piece of evidence.
        stride = len(self._rows) // MAX_COUNTED_ROWS + 1
        self._counted = np.zeros(len(self._rows), bool)
        self._counted[stride * distinct_rows(task.records.values[self._rows[::stride]])[0]] = True
        counted = task.records.values[self._rows[self._counted]]

        busiest = [field for field in np.argsort(-splits, kind="stable").tolist() if splits[field]]
        self._pairs = list(itertools.combinations(busiest[:PAIRED_FIELDS], 2))
        recurring = ((field, known) for field in busiest if len(known := _recurring_values(counted[:, field])))
        self._known = list(itertools.islice(recurring, min(SHARED_FIELDS, MAX_SHARE_FEATURES // task.classes)))

    def fit(self, trained: Array, sampled: Array) -> tuple[Derived, Array]:
        """What the trained rows tell, and the features of the sampled ones among them."""
        values, classes = self._task.records.values, self._task.classes
        counted = trained & self._counted
        rows, own = self._rows[counted], values[self._rows[sampled]]
        labels = self._task.labels[rows]
        overall = (np.bincount(labels, minlength=classes) + 1) / (len(labels) + classes)

        def shares(counts: Array) -> Array:
            return ((counts + overall) / (counts.sum(-1, keepdims=True) + 1)).astype(np.float32)

        tables, columns = [], []
        for field, known in self._known:
            counts = np.zeros((FOLDS, len(known) + 1, classes))
            np.add.at(counts, (self._folds[counted], places(known, values[rows, field]), labels), 1)
            counts[:, -1] = 0
            without_fold = counts.sum(0) - counts
            columns.append(shares(without_fold[self._folds[sampled], places(known, own[:, field])]))
            tables.append(
                ClassShares(field, known.astype(np.float32).tobytes(), shares(without_fold.mean(0)).tobytes())
            )
        derived = Derived(values.shape[1], self._pairs, tables)
        return derived, np.hstack([derived.with_differences(own), *columns])


def _recurring_values(column: Array) -> Array:
    """Its commonest values, sorted. None if most rows have a value of their own, or if there are only a few."""
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(values) < MIN_VALUES or counts[counts > 1].sum() < counts.sum() / 3:
        return values[:0]
    return np.sort(values[np.argsort(-counts, kind="stable")[:MAX_VALUES]])
