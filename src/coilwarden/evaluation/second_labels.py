"""Columns that repeat the label. A model that had one would validate perfectly, and find nothing in the field."""

from __future__ import annotations

import logging
from collections.abc import Sequence

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError, suggestion
from coilwarden.evaluation.audit import LEAK_SHARE, column_strengths
from coilwarden.tables.frames import find_column
from coilwarden.tables.known import recognise
from coilwarden.tables.labels import MAX_CLASSES
from coilwarden.tables.schema import UNLABELLED, Table, column_key

log = logging.getLogger("coilwarden")
SECOND_LABEL = "gives the label away"
_MARKS_OF_CHANGE = ("changepoint", "changepoints")  # too few rows bear them for the audit to notice


def without_second_labels(table: Table, keep: Sequence[str] = ()) -> Table:
    """A measurement may tell the classes apart too. It has many normal values, and stays."""
    names = [column.name for column in table.schema.features]
    for name in keep:
        if not find_column(name, names):
            raise InputError(f"--keep: there is no feature {name!r}.{suggestion(name, names)}")
    if table.capture:  # its columns are our own
        return table
    known = recognise(names)
    kept = {find_column(name, names) for name in (*keep, *(known.features if known else ()))}
    doubted = [name for name in names if name not in kept]
    giveaways = [name for name, share in column_strengths(table, doubted).items() if share >= LEAK_SHARE]
    marks = [name for name in doubted if column_key(name) in _MARKS_OF_CHANGE]
    second = list(dict.fromkeys([*marks, *(name for name in giveaways if _is_label_like(table, name))]))
    if len(second) == len(names):
        second = []
    for name in second:
        log.warning("The column %r gives the label away, so it is left out. To use it, name it with --keep.", name)
    for name in giveaways:
        if name not in second:
            log.warning("The column %r alone gives the label away. If it is no measurement, --ignore it.", name)
    return table.without(dict.fromkeys(second, SECOND_LABEL))


def _is_label_like(table: Table, name: str) -> bool:
    """It has few values, and nearly all rows of each normal class have the same one."""
    fields = [at for at, (column, _) in enumerate(table.schema.fields()) if column.name == name]
    values = np.nan_to_num(table.records.values[:, fields], nan=-np.inf)
    codes: Array = values @ np.arange(1, len(fields) + 1)  # text has a field for each category
    if len(np.unique(codes[table.labels != UNLABELLED])) > MAX_CLASSES:
        return False
    counts = [
        np.unique(codes[table.labels == label], return_counts=True)[1] for label in range(table.classes.normal_count)
    ]
    return all(each.max() >= LEAK_SHARE * each.sum() for each in counts if len(each))
