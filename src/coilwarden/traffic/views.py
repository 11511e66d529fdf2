"""The ways in which registers or bytes can hold a number. The wire does not say which is meant."""

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.records import DATA_BLOCK_BYTE, FILE_RECORD, HOLDING_REGISTER, INPUT_BYTE

# A swapped view has its low word first. Learning follows the first four; tags may name any.
RAW, INT16, FLOAT, FLOAT_SWAPPED, UINT16, INT32, INT32_SWAPPED, UINT32, UINT32_SWAPPED = range(9)
LEARNED_VIEWS = 4
SWAPPED_VIEWS = (FLOAT_SWAPPED, INT32_SWAPPED, UINT32_SWAPPED)
VIEW_TYPES = ("", "int16", "float32", "float32", "uint16", "int32", "int32", "uint32", "uint32")
WIDE = -1  # in place of a word's points: each point is two words


@subkernel
def _is_memory(span: Struct) -> bool:
    return INPUT_BYTE <= span.area <= DATA_BLOCK_BYTE


@subkernel
def word_points(span: Struct) -> int:
    """How many of its points make a 16-bit word, or WIDE; 0 where the protocol has already typed them."""
    if span.integer_bytes:
        return WIDE if span.integer_bytes == 4 else 1
    if HOLDING_REGISTER <= span.area <= FILE_RECORD:
        return 1
    return 2 if _is_memory(span) and span.step == 1 else 0


@subkernel
def _is_one_word(view: int) -> bool:
    return view in (INT16, UINT16)


@subkernel
def view_points(view: int, word: int) -> int:
    if view == RAW or word <= 0:
        return 1
    return word if _is_one_word(view) else 2 * word


@subkernel
def _word(values: Array, at: int, word: int) -> np.int64:
    return np.int64(values[at]) & 0xFFFF if word == 1 else np.int64(values[at]) << 8 | np.int64(values[at + 1])


@subkernel
def _number(bits: int, view: int) -> float:
    if view in SWAPPED_VIEWS:
        bits = (bits & 0xFFFF) << 16 | bits >> 16
    if view in (FLOAT, FLOAT_SWAPPED):
        return np.float64(np.uint32(bits).view(np.float32))
    if view == INT16:
        return bits - (bits >> 15 << 16)
    return bits - (bits >> 31 << 32) if view in (INT32, INT32_SWAPPED) else bits


@subkernel
def viewed(values: Array, at: int, view: int, word: int) -> float:
    if view == RAW or not word:
        return values[at]
    if word == WIDE:
        bits = np.int64(values[at]) & (0xFFFF if _is_one_word(view) else 0xFFFFFFFF)
    elif _is_one_word(view):
        bits = _word(values, at, word)
    else:
        bits = _word(values, at, word) << 16 | _word(values, at + word, word)
    return _number(bits, view)


@subkernel
def addresses_in_point(span: Struct) -> int:
    """A tag may start at any byte of a PLC's memory, however that was asked for."""
    return span.step if _is_memory(span) else 1


@subroutine
def _viewed_bytes(values: Array, offset: int, view: int, span: Struct) -> float:
    bits = 0
    for place in range(offset, offset + (2 if _is_one_word(view) else 4)):
        value = values[place // span.step]
        point = np.int64(value) if span.integer_bytes else np.int64(np.float32(value).view(np.uint32))
        bytes_after = span.step - 1 - place % span.step
        bits = bits << 8 | (point >> 8 * bytes_after) & 0xFF
    return _number(bits, view)


@subkernel
def has_view(span: Struct, offset: int, view: int) -> bool:
    """Whether the span holds all of a number that starts at one of its addresses."""
    width = addresses_in_point(span)
    if width == 1:
        return offset + view_points(view, word_points(span)) <= span.count
    if view == RAW:
        return offset % width == 0
    return offset + (2 if _is_one_word(view) else 4) <= span.count * width


@subkernel
def viewed_in(span: Struct, values: Array, offset: int, view: int) -> float:
    width = addresses_in_point(span)
    if width == 1:
        return viewed(values, offset, view, word_points(span))
    return values[offset // width] if view == RAW else _viewed_bytes(values, offset, view, span)
