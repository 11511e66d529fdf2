"""The ways in which registers or bytes can hold a number. The wire does not say which is meant."""

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel
from coilwarden.traffic.records import DATA_BLOCK_BYTE, FILE_RECORD, HOLDING_REGISTER, INPUT_BYTE

# A swapped view has its low word first. Learning follows the first four; tags may name any.
RAW, INT16, FLOAT, FLOAT_SWAPPED, UINT16, INT32, INT32_SWAPPED, UINT32, UINT32_SWAPPED = range(9)
LEARNED_VIEWS = 4
SWAPPED_VIEWS = (FLOAT_SWAPPED, INT32_SWAPPED, UINT32_SWAPPED)
VIEW_TYPES = ("", "int16", "float32", "float32", "uint16", "int32", "int32", "uint32", "uint32")


@subkernel
def word_points(span: Struct) -> int:
    """How many of its points make a 16-bit word; 0 where the protocol has already typed them."""
    if HOLDING_REGISTER <= span.area <= FILE_RECORD:
        return 1
    return 2 if INPUT_BYTE <= span.area <= DATA_BLOCK_BYTE and span.step == 1 else 0


@subkernel
def view_points(view: int, word: int) -> int:
    return 1 if view == RAW or not word else word if view in (INT16, UINT16) else 2 * word


@subkernel
def _word(values: Array, at: int, word: int) -> np.int64:
    return np.int64(values[at]) if word == 1 else np.int64(values[at]) << 8 | np.int64(values[at + 1])


@subkernel
def viewed(values: Array, at: int, view: int, word: int) -> float:
    if view == RAW or not word:
        return values[at]
    first = _word(values, at, word)
    if view in (INT16, UINT16):
        return first - (first >> 15 << 16) * (view == INT16)
    second = _word(values, at + word, word)
    bits = second << 16 | first if view in SWAPPED_VIEWS else first << 16 | second
    if view in (FLOAT, FLOAT_SWAPPED):
        return np.float64(np.uint32(bits).view(np.float32))
    return bits - (bits >> 31 << 32) * (view in (INT32, INT32_SWAPPED))
