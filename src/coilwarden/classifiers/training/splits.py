"""Dividing rows into folds."""

from typing import NamedTuple

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.classifiers.features.duplicates import distinct_rows
from coilwarden.classifiers.training.task import Task

BLOCKS = 21
MAX_GAP_RECORDS = 256
PARTS = 4
SMALL_TABLE_ROWS = 50_000
# Shares of a table in time order. A small one has few attacks in any one period, so it is tried on three.
SMALL_TABLE_PERIODS = ((0.8, 1.0), (0.6, 0.8), (0.4, 0.6))
LARGE_TABLE_PERIODS = ((0.75, 1.0),)
MIN_PERIOD_CLASS_ROWS = 5


class Part(NamedTuple):
    """Masks over a task's labelled rows."""

    trained: Array
    held_out: Array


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


def cross_parts(task: Task) -> list[Part]:
    """Parts that between them hold every labelled row out once."""
    folds = inner_folds(task, PARTS)
    parts = (Part(clear_of(task, folds == fold), folds == fold) for fold in range(PARTS))
    return [part for part in parts if part.trained.any() and part.held_out.any()]


def future_parts(task: Task) -> list[Part]:
    """Late periods, the latest first, each to be judged from all that came before it.

    A row of a class that had not occurred by then cannot be judged. If that leaves out most attacks, there are none.
    """
    if not task.ordered or task.scattered:
        return []
    labels = task.labels[task.labelled]
    place = np.arange(len(labels)) / len(labels)
    parts = []
    tried = np.zeros(task.classes, bool)
    for start, end in SMALL_TABLE_PERIODS if len(labels) < SMALL_TABLE_ROWS else LARGE_TABLE_PERIODS:
        known = np.bincount(labels[place < start], minlength=task.classes) >= MIN_PERIOD_CLASS_ROWS
        held_out = (place >= start) & (place < end) & known[labels]
        present = np.bincount(labels[held_out], minlength=task.classes) >= MIN_PERIOD_CLASS_ROWS
        if present[: task.normal_count].any() and present[task.normal_count :].any():
            parts.append(Part(place < start, held_out))
            tried |= present
    return parts if tried[task.normal_count :].mean() >= 0.5 else []


def validation_split(task: Task) -> tuple[Array, Array]:
    """Training and validation rows, about 6 to 1. A class that only validation would have goes to training."""
    rows = task.labelled
    labels = task.labels[rows]
    held_out = inner_folds(task, 7) == 0
    train = clear_of(task, held_out)
    absent = ~np.isin(labels, labels[train])
    train, held_out = train | absent, held_out & ~absent
    return rows[train], rows[held_out if held_out.any() else train]
