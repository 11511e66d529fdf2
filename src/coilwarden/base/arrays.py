"""The array types that Python and kernels share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def layout(**fields: Any) -> np.dtype[Any]:
    """A structured type that kernels and NumPy share."""
    return np.dtype(list(fields.items()), align=True)


def joined_ranges(starts: Array, counts: Array) -> Array:
    """So many numbers from each start on, one run after the other."""
    return np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
