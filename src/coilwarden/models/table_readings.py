"""A table's rows as readings. Each column is a point, and rows that fill different cells are different groups."""

from __future__ import annotations

from typing import Any

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.baseline.values.readings import READING, Readings
from coilwarden.classifiers.stream import OFFLINE_BATCH_ROWS
from coilwarden.tables.records import Records
from coilwarden.traffic.hits import NAMED_DEVICE
from coilwarden.traffic.records import COLUMN, SECOND_US

LATEST_S = 2e11  # what microseconds can count to, with room to spare
_BATCH_VALUES = 2_000_000


def row_variants(values: Array) -> Array:
    """A number for which cells of a row are filled."""
    weights: Any = np.random.PCG64(0).random_raw(values.shape[1])  # NumPy promises never to change this stream
    return (np.isnan(values) @ weights >> np.uint64(33)).astype(np.int32)


def batch_rows(records: Records) -> int:
    """How many rows to take at once, so that a table of thousands of columns needs no more memory than another."""
    return min(OFFLINE_BATCH_ROWS, _BATCH_VALUES // max(1, records.values.shape[1]) + 1)


def times_us(records: Records) -> Array:
    return (records.time_s.clip(0, LATEST_S) * SECOND_US).astype(np.int64)


def row_readings(records: Records, ordered: bool, single_precision: bool) -> Readings:
    """Rows with no order have no time and no device."""
    count, width = records.values.shape
    heads = np.zeros(count, READING)
    heads["ends"]["target"]["high"] = NAMED_DEVICE
    if ordered:
        heads["ends"]["target"]["low"] = records.device.view(np.int64)
        heads["time_us"] = times_us(records)
    heads["number"] = records.number + 1
    heads["row"] = np.arange(count)
    heads["variant"] = row_variants(records.values)
    spans = heads["span"]
    spans["area"] = COLUMN
    spans["count"] = width
    spans["step"] = 1
    spans["first_value"] = np.arange(count) * width
    values = records.values.astype(np.float64) if single_precision else records.readings()
    return Readings.of(heads, values.ravel())
