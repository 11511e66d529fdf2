"""The splits that detectors are compared on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError
from coilwarden.base.wording import counted
from coilwarden.classifiers.features.duplicates import distinct_rows
from coilwarden.classifiers.training.splits import stratified_folds
from coilwarden.tables.schema import UNLABELLED, Table

SPLITS = ("time", "grouped", "shuffled", "time-reversed", "file")
SCATTERED = ("grouped", "shuffled")  # their test rows lie between training rows
DEFAULT_FOLDS = 6
MAX_FOLDS = 100
BLOCK_ROWS = 200
MIN_RUNS_TO_RESAMPLE = 10


@dataclass(frozen=True)
class Fold:
    train: Array
    test: Array
    seed: int


@dataclass(frozen=True)
class Split:
    name: str
    description: str
    folds: list[Fold]  # of every seed in turn
    optimistic: bool = False

    @property
    def scattered(self) -> bool:
        return self.name in SCATTERED


def make_split(table: Table, name: str | None, folds: int | None, seeds: list[int]) -> Split:
    """One fold means a single split of 80% to 20%."""
    name = name or ("time" if table.ordered else "grouped")
    _check_folds(folds)
    if name not in SPLITS:
        raise InputError(f"--split must be one of {', '.join(SPLITS)}, not {name!r}.")
    in_time = name.startswith("time")
    folds = (1 if in_time else DEFAULT_FOLDS) if folds is None else folds
    split = _in_time(table, name, folds, seeds) if in_time else _stratified(table, name, folds, seeds)
    if not all(len(fold.train) and len(fold.test) for fold in split.folds):
        raise InputError(f"There are too few distinct labelled rows for {folds} fold{'s' * (folds > 1)}.")
    return split


def split_by_run(table: Table, column: str | None, folds: int | None, seeds: list[int]) -> Split:
    """Whole runs are dealt to the folds: the files or, given a column, the rows that share a value in it."""
    assert table.run_of is not None
    _check_folds(folds)
    rows = np.flatnonzero(table.labels != UNLABELLED)
    run_of = np.unique(table.run_of[rows], return_inverse=True)[1]
    count = int(run_of.max(initial=0)) + 1
    units = f"values of {column!r}" if column else "files"
    folds = folds or min(count, DEFAULT_FOLDS)
    if count < max(2, folds):
        raise InputError(f"This split needs labelled rows from at least {max(2, folds)} {units}, but has {count}.")
    # Dealt in the order of their last class, the runs of each attack spread over the folds.
    last_class = np.zeros(count, np.int64)
    np.maximum.at(last_class, run_of, table.labels[rows])
    made = []
    for seed in seeds:
        order = np.lexsort((np.random.default_rng(seed).random(count), -last_class))
        fold_of = np.argsort(order)[run_of] % (5 if folds == 1 else folds)
        made += [Fold(rows[fold_of != k], rows[fold_of == k], seed) for k in range(folds)]
    how = "a split of about 80% to 20%" if folds == 1 else f"{folds} folds"
    return Split("column" if column else "file", f"{how}, with each of the {count:,} {units} kept whole", made)


def split_at_row(table: Table, train_rows: int, seeds: list[int]) -> Split:
    """Each file is a fold of its own, as SKAB's are by convention."""
    assert table.run_of is not None
    if train_rows < 1:
        raise InputError("--train-rows must be at least 1.")
    files = [np.flatnonzero((table.run_of == run) & (table.labels != UNLABELLED)) for run in np.unique(table.run_of)]
    if (fewest := min(map(len, files))) <= train_rows:
        raise InputError(f"--train-rows leaves nothing to test in a file of {counted(fewest, 'labelled row')}.")
    made = [Fold(rows[:train_rows], rows[train_rows:], seed) for seed in seeds for rows in files]
    how = f"each file on its own, trained on its first {counted(train_rows, 'row')} and tested on the rest"
    return Split("rows", how, made)


def _check_folds(folds: int | None) -> None:
    if folds is not None and not 1 <= folds <= MAX_FOLDS:
        raise InputError(f"--folds must lie between 1 and {MAX_FOLDS}.")


def _in_time(table: Table, name: str, folds: int, seeds: list[int]) -> Split:
    if not table.ordered:
        raise InputError(f"--split {name} needs rows with times. Name their column with --time.")
    order = table.time_order()[:: -1 if name == "time-reversed" else 1]
    order = order[table.labels[order] != UNLABELLED]
    cuts = [len(order) * 4 // 5, len(order)] if folds == 1 else len(order) * np.arange(1, folds + 2) // (folds + 1)
    first, last, before = ("last", "first", "after") if name == "time-reversed" else ("first", "last", "before")
    how = f"{folds} folds, each trained on all that comes {before} it"
    return Split(
        name,
        "in time order: " + (f"trained on the {first} 80%, tested on the {last} 20%" if folds == 1 else how),
        [
            Fold(np.sort(order[: cuts[k]]), np.sort(order[cuts[k] : cuts[k + 1]]), seed)
            for seed in seeds
            for k in range(folds)
        ],
    )


def _stratified(table: Table, name: str, folds: int, seeds: list[int]) -> Split:
    rows = np.flatnonzero(table.labels != UNLABELLED)
    groups = distinct_rows(table.records.values[rows])[1] if name == "grouped" else None
    made = []
    for seed in seeds:
        fold_of = stratified_folds(table.labels[rows], 5 if folds == 1 else folds, seed, groups)
        made += [Fold(rows[fold_of != k], rows[fold_of == k], seed) for k in range(folds)]
    how = "a stratified split of 80% to 20%" if folds == 1 else f"{folds} stratified folds"
    how += ", with duplicate rows kept together" if name == "grouped" else " of shuffled rows"
    if table.ordered:
        how += ", and no context from other rows. Optimistic: records of one attack fall on both sides"
    elif name == "shuffled":
        how += ". Optimistic: duplicate rows fall on both sides"
    return Split(name, how, made, optimistic=name == "shuffled" or table.ordered)


def sampling_units(table: Table) -> Array:
    """Rows that stand or fall together, for intervals: runs, blocks in time, or else groups of equal rows."""
    if table.run_of is not None and len(table.runs()) >= MIN_RUNS_TO_RESAMPLE:
        return table.run_of
    if not table.ordered:
        return distinct_rows(table.records.values)[1]
    return np.argsort(table.time_order()) // min(BLOCK_ROWS, 1 + len(table) // 100)
