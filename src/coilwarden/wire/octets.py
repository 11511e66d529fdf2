"""Numbers from bytes. All integers come out as int64, because Numba turns mixed signs into floats."""

from typing import Any

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.instructions import load_unchecked, reversed_bytes
from coilwarden.base.kernels import subkernel, unchecked_subkernel


@subkernel
def byte(data: Array, at: int) -> np.int64:
    return np.int64(data[np.uint64(at)])  # unsigned, so a negative offset fails the bounds check too


@subkernel
def _require(data: Array, at: int, count: int) -> None:
    if at < 0 or at > len(data) - count:
        raise IndexError("index is out of bounds")


@subkernel
def little16(data: Array, at: int) -> int:
    _require(data, at, 2)
    return load_unchecked(data, at, np.uint16(0))


@subkernel
def little32(data: Array, at: int) -> int:
    _require(data, at, 4)
    return load_unchecked(data, at, np.uint32(0))


@subkernel
def little64(data: Array, at: int) -> int:
    _require(data, at, 8)
    return load_unchecked(data, at, np.uint64(0))


@subkernel
def big16(data: Array, at: int) -> Any:
    return np.int64(reversed_bytes(little16(data, at)) >> np.uint64(48))


@subkernel
def big32(data: Array, at: int) -> Any:
    return np.int64(reversed_bytes(little32(data, at)) >> np.uint64(32))


@subkernel
def big64(data: Array, at: int) -> Any:
    return np.int64(reversed_bytes(little64(data, at)))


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
