"""Dividing rows into folds."""

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.classifiers.features.duplicates import distinct_rows
from coilwarden.classifiers.training.task import Task

BLOCKS = 21
MAX_GAP_RECORDS = 256


def stratified_folds(labels: Array, folds: int, seed: int, groups: Array | None = None) -> Array:
    """Each row's fold. Rows of one group stay together, and every class is spread as evenly as that allows."""
    rng = np.random.default_rng(seed)
    _, first, group, sizes = np.unique(
        np.arange(len(labels)) if groups is None else groups, return_index=True, return_inverse=True, return_counts=True
    )
    fold_of = np.empty(len(sizes), np.int64)
    total = np.zeros(folds, np.int64)
    for label in np.unique(labels[first]):
        members = rng.permutation(np.flatnonzero(labels[first] == label))
        members = members[np.argsort(-sizes[members], kind="stable")]
        load = np.zeros(folds, np.int64)
        # Large groups go one by one to the lightest fold; single rows then fill the folds level.
        singles = members[sizes[members] == 1]
        for member in members[sizes[members] > 1]:
            fold_of[member] = lightest = np.lexsort((total, load))[0]
            load[lightest] += sizes[member]
        places = load[:, None] + np.arange(len(singles)) + total[:, None] / (total.max() + 1)
        fold_of[singles] = np.argsort(places, axis=None, kind="stable")[: len(singles)] // max(1, len(singles))
        total += load + np.bincount(fold_of[singles], minlength=folds)
    return fold_of[group]


def grouped_folds(values: Array, labels: Array, folds: int, seed: int) -> Array:
    """Stratified folds that keep equal rows together."""
    return stratified_folds(labels, folds, seed, distinct_rows(values)[1])


def inner_folds(task: Task, folds: int) -> Array:
    """A fold for each labelled row: contiguous blocks dealt out in turn if the rows have an order, else grouped."""
    rows = task.labelled
    if not task.ordered:
        return grouped_folds(task.records.values[rows], task.labels[rows], folds, task.seed)
    if task.scattered:
        return stratified_folds(task.labels[rows], folds, task.seed)
    return (BLOCKS - 1 - np.arange(len(rows)) * BLOCKS // len(rows)) % folds


def clear_of(task: Task, held_out: Array) -> Array:
    """Which labelled rows may be trained on. Next to a held-out block, context would carry one side to the other."""
    if not task.ordered or task.scattered:
        return ~held_out
    gap = min(MAX_GAP_RECORDS, len(held_out) // BLOCKS // 16)
    seen = np.concatenate([[0], np.cumsum(held_out)])
    at = np.arange(len(held_out))
    return seen[np.minimum(at + gap + 1, len(at))] == seen[np.maximum(at - gap, 0)]


def validation_split(task: Task) -> tuple[Array, Array]:
    """Training and validation rows, about 6 to 1. A class that only validation would have goes to training."""
    rows = task.labelled
    labels = task.labels[rows]
    held_out = inner_folds(task, 7) == 0
    train = clear_of(task, held_out)
    absent = ~np.isin(labels, labels[train])
    train, held_out = train | absent, held_out & ~absent
    return rows[train], rows[held_out if held_out.any() else train]
