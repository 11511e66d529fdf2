"""Numbers from bytes. All integers come out as int64, because Numba turns mixed signs into floats."""

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import subkernel, unchecked_subkernel


@subkernel
def byte(data: Array, at: int) -> np.int64:
    return np.int64(data[np.uint64(at)])  # unsigned, so a negative offset fails the bounds check too


@subkernel
def _require(data: Array, at: int, count: int) -> None:
    if at < 0 or at > len(data) - count:
        raise IndexError("index is out of bounds")


@unchecked_subkernel
def _number(data: Array, at: int, count: int, is_big: bool) -> int:
    """With one check for all its bytes, the compiler makes one load of them."""
    _require(data, at, count)
    number = 0
    for place in range(count):
        number |= int(np.int64(data[np.uint64(at + place)])) << 8 * (count - 1 - place if is_big else place)
    return number


@subkernel
def big16(data: Array, at: int) -> int:
    return _number(data, at, 2, True)


@subkernel
def big32(data: Array, at: int) -> int:
    return _number(data, at, 4, True)


@subkernel
def big64(data: Array, at: int) -> int:
    return _number(data, at, 8, True)


@subkernel
def little16(data: Array, at: int) -> int:
    return _number(data, at, 2, False)


@subkernel
def little32(data: Array, at: int) -> int:
    return _number(data, at, 4, False)


@subkernel
def little64(data: Array, at: int) -> int:
    return _number(data, at, 8, False)


@subkernel
def signed(value: int, bits: int) -> int:
    return (value << (64 - bits)) >> (64 - bits)


@subkernel
def float32(bits: int) -> np.float64:
    return np.float64(np.uint32(bits).view(np.float32))


@subkernel
def float64(bits: int) -> np.float64:
    return np.int64(bits).view(np.float64)


@unchecked_subkernel
def copy_bytes(into: Array, at: int, data: Array) -> None:
    """Front to back, so bytes may move towards the start of their own array."""
    if len(data):
        _require(into, at, len(data))
    for offset in range(len(data)):
        into[np.uint64(at + offset)] = data[offset]
