"""Runs: parts of a table that were recorded apart, such as its files. Each is tested whole, and on its own."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import polars as pl

from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError, suggestion
from coilwarden.tables.cells import as_text
from coilwarden.tables.frames import FrameReader, find_column
from coilwarden.tables.schema import Table
from coilwarden.tables.sources import Source
from coilwarden.tables.tally import Tally


def by_file(table: Table) -> Table:
    if table.capture:
        raise InputError("--split file is for tables.")
    return _with_runs(table, np.searchsorted(table.file_starts, np.arange(len(table)), "right"))


def by_column(table: Table, sources: list[Source], column: str) -> Table:
    """The column names the runs, so it is no feature."""
    if table.capture:
        raise InputError("--split-by is for tables.")
    readers = [FrameReader(source) for source in sources]
    if not find_column(column, readers[0].columns):
        raise InputError(f"--split-by: there is no column {column!r}.{suggestion(column, readers[0].columns)}")
    cells = pl.concat([as_text(frame[column]) for reader in readers for frame in reader.read([column], [], Tally())])
    if len(cells) != len(table):
        raise InputError("--split-by needs a table with a row for each time, not one for each tag and time.")
    if cells.null_count():
        raise InputError(f"--split-by: {column!r} is empty in {cells.null_count():,} rows, which belong to no run.")
    if feature := find_column(column, [each.name for each in table.schema.features]):
        table = table.without({feature: "names the runs"})
    return _with_runs(table, cells.rank("dense").to_numpy())


def apart_if_unrelated(table: Table) -> Table:
    """Files are one sequence, unless nothing says so: they have no times, or one device's times overlap."""
    if len(table.file_starts) < 2 or not table.ordered:
        return table
    runs = by_file(table)
    overlap = not np.array_equal(runs.records.time_s, table.records.time_s)
    return runs if table.schema.in_order or (overlap and not table.schema.device) else table


def _with_runs(table: Table, run_of: Array) -> Table:
    """Runs whose times overlap are put end to end."""
    table = replace(table, run_of=run_of)
    if not table.ordered:
        return table
    time_s = table.records.time_s.copy()
    gap_s = table.records.typical_gap_s() or 1.0
    end_s = -np.inf
    for rows in sorted(table.runs(), key=lambda rows: time_s[rows].min()):
        if (start_s := time_s[rows].min()) <= end_s:
            time_s[rows] += end_s + gap_s - start_s
        end_s = time_s[rows].max()
    return replace(table, records=replace(table.records, time_s=time_s))
