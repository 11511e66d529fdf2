"""The types of a kernel's arguments. A kernel is compiled once for each combination, and never called with another."""

from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

_C_ORDER, _FORTRAN_ORDER, _WRITABLE = 0x1, 0x2, 0x400  # bits of an array's flags
_INT64_MAX = 2**63 - 1
INTEGER, BOOLEAN = np.dtype(np.int64), np.dtype(np.bool_)
_UNSIGNED, _FLOAT = np.dtype(np.uint64), np.dtype(np.float64)


class ArrayType(NamedTuple):
    dtype: np.dtype[Any]
    dimensions: int = 1
    order: Literal["C", "F", "A"] = "C"  # or "F" for Fortran's, or "A" for any strides
    writable: bool = True


class TupleType(NamedTuple):
    kind: type  # `tuple`, or the class of a named one
    items: tuple["Type", ...]


Type = ArrayType | TupleType | np.dtype[Any] | None  # a dtype stands for a number or a Struct


class Signature(NamedTuple):
    """Of a kernel that other kernels call by its address."""

    result: Type
    arguments: tuple[Type, ...]


@cache
def _array_type(dtype: np.dtype[Any], dimensions: int, flags: int) -> ArrayType:
    order: Any = "C" if flags & _C_ORDER else "F" if flags & _FORTRAN_ORDER else "A"
    return ArrayType(dtype, dimensions, order, bool(flags & _WRITABLE))


def type_of(value: object) -> Type:
    if isinstance(value, np.ndarray):
        return _array_type(value.dtype, value.ndim, value.flags.num)
    if isinstance(value, tuple):
        return TupleType(type(value), tuple(map(type_of, value)))
    if isinstance(value, bool):
        return BOOLEAN
    if isinstance(value, int):
        return INTEGER if value <= _INT64_MAX else _UNSIGNED
    if isinstance(value, np.generic):
        return value.dtype
    if isinstance(value, float):
        return _FLOAT
    if value is None:
        return None
    raise TypeError(
        f"A kernel takes arrays, numbers, Structs, None and tuples of these, but no {type(value).__name__}."
    )


@cache
def dtype_text(dtype: np.dtype[Any]) -> str:
    """As exact as `str`, which takes a hundred times as long."""
    if dtype.subdtype:
        return f"{dtype_text(dtype.base)}{dtype.shape}"
    if dtype.fields is None:
        return dtype.str
    fields = ",".join(f"{name}@{field[1]}:{dtype_text(field[0])}" for name, field in dtype.fields.items())
    return f"{{{fields}}}{dtype.itemsize}"
