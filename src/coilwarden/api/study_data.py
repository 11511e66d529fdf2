"""Reading the rows that detectors are trained and tested on."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace

import numpy as np

from coilwarden.api.train import read_labelled
from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError
from coilwarden.captures.labelled import CaptureOptions
from coilwarden.evaluation import whole_runs
from coilwarden.evaluation.folds import Fold, Split, make_split, split_at_row, split_by_run
from coilwarden.evaluation.second_labels import without_second_labels
from coilwarden.tables.frames import FrameReader, find_column
from coilwarden.tables.reader import read_as, read_table
from coilwarden.tables.roles import choose_label
from coilwarden.tables.schema import UNLABELLED, Classes, ColumnOptions, Schema, Table
from coilwarden.tables.sources import Data, Source, open_sources
from coilwarden.tables.tally import Tally

log = logging.getLogger("coilwarden")


@dataclass(frozen=True)
class StudyData:
    as_read: Table  # with the columns that give the label away
    table: Table
    test_table: Table | None = None

    def split(
        self, name: str | None, column: str | None, folds: int | None, seeds: list[int], train_rows: int | None
    ) -> Split:
        if train_rows is not None:
            return split_at_row(self.table, train_rows, seeds)
        if self.test_table:
            rows = labelled_rows(self.table), labelled_rows(self.test_table)
            return Split("test", "a fixed test set", [Fold(*rows, seed) for seed in seeds])
        if name == "file" or column:
            return split_by_run(self.table, column, folds, seeds)
        return make_split(self.table, name, folds, seeds)


def labelled_rows(table: Table) -> Array:
    if not len(rows := np.flatnonzero(table.labels != UNLABELLED)):
        raise InputError(f"No row has a label in {table.schema.label!r}, so there is nothing to score against.")
    return rows


def read_like(data: Data, schema: Schema, classes: Classes, time_needed: bool = True) -> Table:
    tally = Tally()
    table = read_as(data, schema, classes, tally, time_needed=time_needed)
    for line in tally.lines():
        log.info("%s", line)
    return table


def read_study(
    data: Data,
    options: ColumnOptions,
    capture: CaptureOptions,
    *,
    test: Data,
    split: str | None,
    split_by: str | None,
    keep: list[str],
) -> StudyData:
    with open_sources(data, Tally()) as sources:
        if test is not None:
            with open_sources(test, Tally()) as tested:
                return _with_test(sources, tested, options, capture, keep)
        table = read_labelled(sources, options, capture)
        if split_by:
            table = whole_runs.by_column(table, sources, split_by)
        elif split == "file":
            table = whole_runs.by_file(table)
        return StudyData(table, without_second_labels(table, keep))


def _with_test(
    sources: list[Source], tested: list[Source], options: ColumnOptions, capture: CaptureOptions, keep: list[str]
) -> StudyData:
    if sources[0].is_capture or tested[0].is_capture:
        raise InputError("--test is for tables. For captures, train a model on one and evaluate it with -m on another.")
    columns = FrameReader(sources[0]).columns
    has_labels = find_column(options.label, columns) if options.label else choose_label(columns, options)
    as_read = read_labelled(sources, options, capture) if has_labels else _all_normal(sources, tested, options)
    table = without_second_labels(as_read, keep)
    classes = table.classes
    if classes.binary and not classes.attacks:
        classes = replace(classes, names=[*classes.names, "Attack"])
    return StudyData(as_read, table, whole_runs.apart_if_unrelated(read_like(tested, table.schema, classes)))


def _all_normal(sources: list[Source], tested: list[Source], options: ColumnOptions) -> Table:
    """Training rows with no label column. The test set says what the classes are."""
    labelled = read_table(tested, options, Tally())
    # What is ignored in the test set may be missing here, as the label is.
    ignored = [name for name, why in labelled.schema.left_out.items() if why == "ignored"]
    present = [name for name in ignored if find_column(name, FrameReader(sources[0]).columns)]
    table = read_table(sources, replace(options, label=None, ignore=present), Tally(), need_labels=False)
    log.info("The %s training rows have no labels, so they count as normal.", f"{len(table):,}")
    schema = replace(table.schema, label=labelled.schema.label)
    return replace(table, schema=schema, classes=labelled.classes, labels=np.zeros(len(table), np.int64))
