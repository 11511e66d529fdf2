"""The array types that Python and kernels share."""

import math
import mmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def layout(**fields: Any) -> np.dtype[Any]:
    """A structured type that kernels and NumPy share."""
    return np.dtype(list(fields.items()), align=True)


def reserved(shape: int | tuple[int, ...], kind: Any) -> Array:
    """Zeros for a table as long as its limit, of which only the pages that are written take memory.

    NumPy's own may be cleared by hand, or lie in pages of 2 MB.
    """
    count = math.prod(shape) if isinstance(shape, tuple) else shape
    pages = mmap.mmap(-1, max(1, count * np.dtype(kind).itemsize), access=mmap.ACCESS_COPY)
    return np.frombuffer(pages, kind, count).reshape(shape)


def joined_ranges(starts: Array, counts: Array) -> Array:
    """So many numbers from each start on, one run after the other."""
    return np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
