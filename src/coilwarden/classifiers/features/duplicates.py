"""Finding equal rows."""

import numpy as np

from coilwarden.base.arrays import Array

_CHUNK_ROWS = 65_536


def distinct_rows(values: Array) -> tuple[Array, Array]:
    """The first position of each distinct row, and for every row which of those it equals. NaN equals NaN."""
    rows = np.add(values, 0.0, order="C")  # no negative zero
    rows[np.isnan(rows)] = np.nan  # and one NaN
    as_bytes = rows.view(np.dtype((np.void, rows.itemsize * rows.shape[1]))).ravel()
    # As np.unique does it, but without its three copies of the table.
    order, is_first = np.argsort(as_bytes, kind="stable"), np.ones(len(rows), bool)
    for start in range(1, len(rows), _CHUNK_ROWS):
        chunk = as_bytes[order[start - 1 : start + _CHUNK_ROWS]]
        is_first[start : start + _CHUNK_ROWS] = chunk[1:] != chunk[:-1]
    group = np.empty(len(rows), np.int64)
    group[order] = np.cumsum(is_first) - 1
    return order[is_first], group
