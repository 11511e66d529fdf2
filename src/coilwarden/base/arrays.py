"""The array types that Python and kernels share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def layout(**fields: Any) -> np.dtype[Any]:
    """A structured type that kernels and NumPy share."""
    return np.dtype(list(fields.items()), align=True)
