"""Numbers from bytes. All integers come out as int64, because Numba turns mixed signs into floats."""

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import subkernel


@subkernel
def byte(data: Array, at: int) -> np.int64:
    return np.int64(data[np.uint64(at)])  # unsigned, so a negative offset fails the bounds check too


@subkernel
def big16(data: Array, at: int) -> int:
    return byte(data, at) << 8 | byte(data, at + 1)


@subkernel
def big32(data: Array, at: int) -> int:
    return big16(data, at) << 16 | big16(data, at + 2)


@subkernel
def big64(data: Array, at: int) -> int:
    return big32(data, at) << 32 | big32(data, at + 4)


@subkernel
def little16(data: Array, at: int) -> int:
    return byte(data, at) | byte(data, at + 1) << 8


@subkernel
def little32(data: Array, at: int) -> int:
    return little16(data, at) | little16(data, at + 2) << 16


@subkernel
def little64(data: Array, at: int) -> int:
    return little32(data, at) | little32(data, at + 4) << 32


@subkernel
def signed(value: int, bits: int) -> int:
    return (value << (64 - bits)) >> (64 - bits)


@subkernel
def float32(bits: int) -> np.float64:
    return np.float64(np.uint32(bits).view(np.float32))


@subkernel
def float64(bits: int) -> np.float64:
    return np.int64(bits).view(np.float64)


@subkernel
def copy_bytes(into: Array, at: int, data: Array) -> None:
    """Front to back, so bytes may move towards the start of their own array."""
    for offset in range(len(data)):
        into[np.uint64(at + offset)] = data[offset]
