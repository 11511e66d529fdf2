"""Paired differences between two detectors, with bootstrap intervals."""

from __future__ import annotations

from typing import Any

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.evaluation.folds import sampling_units
from coilwarden.evaluation.metrics import accuracy_and_macro_f1, confusion
from coilwarden.evaluation.runs import Outcome
from coilwarden.tables.schema import Table

RESAMPLES = 1000
CLUSTERS = 200


def compare(table: Table, first: list[Outcome], second: list[Outcome]) -> dict[str, Any]:
    """`first` less `second`, with 95% intervals.

    Both are resampled on the same rows, in units that stand or fall together. Trained models are resampled too, so
    that the luck of training counts; where both had the same folds, they get the same draw.
    """
    rng = np.random.default_rng(0)
    units = sampling_units(table)
    cluster = (rng.permutation(units.max() + 1) % CLUSTERS)[units]

    def draw(count: int) -> Array:
        return rng.multinomial(count, np.full(count, 1 / count), RESAMPLES)

    same_folds = len(first) == len(second) and all(
        np.array_equal(a.rows, b.rows) for a, b in zip(first, second, strict=True)
    )
    row_weights, run_weights = draw(CLUSTERS), draw(len(first))
    sides = [
        _resampled(table, first, cluster, row_weights, run_weights),
        _resampled(table, second, cluster, row_weights, run_weights if same_folds else draw(len(second))),
    ]
    result = {}
    for name, mine, theirs in zip(("accuracy", "macro_f1"), *map(accuracy_and_macro_f1, sides), strict=True):
        low, high = np.quantile((mine - theirs)[1:], [0.025, 0.975]).tolist()
        result[name] = {"difference": float(mine[0] - theirs[0]), "low": low, "high": high}
    return result


def _resampled(table: Table, outcomes: list[Outcome], cluster: Array, row_weights: Array, run_weights: Array) -> Array:
    """The confusion matrix as measured, then one for each resample."""
    classes = len(table.classes.names)
    matrices = np.zeros((RESAMPLES + 1, classes, classes))
    for outcome, weights in zip(outcomes, run_weights.T, strict=True):
        truth = table.labels[outcome.rows]
        cells = (cluster[outcome.rows] * classes + truth) * classes + outcome.verdicts
        by_cluster = np.bincount(cells, minlength=CLUSTERS * classes**2).reshape(CLUSTERS, -1)
        matrices[0] += confusion(truth, outcome.verdicts, classes)
        matrices[1:] += (row_weights * weights[:, None] @ by_cluster.astype(float)).reshape(-1, classes, classes)
    return matrices
