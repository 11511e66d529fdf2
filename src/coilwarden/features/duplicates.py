"""Finding equal rows."""

import numpy as np

from coilwarden.records.batch import Array


def distinct_rows(values: Array) -> tuple[Array, Array]:
    """The first position of each distinct row, and for every row which of those it equals. NaN equals NaN."""
    rows = np.ascontiguousarray(np.where(np.isnan(values), np.nan, values + 0))  # one NaN, and no negative zero
    as_bytes = rows.view(np.dtype((np.void, rows.itemsize * rows.shape[1]))).ravel()
    _, first, group = np.unique(as_bytes, return_index=True, return_inverse=True)
    return first, group
