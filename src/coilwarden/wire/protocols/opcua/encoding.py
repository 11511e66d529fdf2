"""OPC UA's built-in types. Each function takes the place of a value and gives its end, which is past the data's end if
the value does not fit. A structure is described by the types of its fields, as bytes."""

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.records import GOOD, INVALID, STALE
from coilwarden.wire.fields import BOOLEAN as TRUTH
from coilwarden.wire.fields import FLOATING, SIGNED, add_numbers, claim_values, field8, field16, field32
from coilwarden.wire.octets import signed

(
    BOOLEAN, SBYTE, BYTE, INT16, UINT16, INT32, UINT32, INT64, UINT64, FLOAT, DOUBLE, STRING, TIME, GUID, BYTE_STRING,
    XML, NODE, EXPANDED_NODE, STATUS, QUALIFIED_NAME, LOCALIZED_TEXT, EXTENSION, DATA_VALUE, VARIANT, DIAGNOSTICS,
) = range(1, 26)  # fmt: skip
_RESERVED = 32  # the types up to here are coded as byte strings
STRINGS, INTEGERS = 64, 65  # arrays, as fields of a structure
_TRAILER = 66  # a byte of what follows a data value's variant
TWO_BYTE_NODE, FOUR_BYTE_NODE, NUMERIC_NODE, STRING_NODE, GUID_NODE, OPAQUE_NODE = range(6)
FORM_MASK = 0x3F
_IS_ARRAY, _HAS_DIMENSIONS = 0x80, 0x40
_HAS_VALUE, _HAS_STATUS = 1, 2
_HAS_NAMESPACE_URI, _HAS_SERVER = 0x80, 0x40
BAD_STATUS, _UNCERTAIN_STATUS = 1 << 31, 1 << 30
# These fault the request and not the value: access denied, no such node, attribute or elements, and not readable.
_REFUSALS = (0x801F, 0x8033, 0x8034, 0x8035, 0x8036, 0x8037, 0x803A)

_SIZES, _CODINGS = np.zeros((2, _TRAILER + 1), np.int64)
_SIZES[BOOLEAN : DOUBLE + 1] = 1, 1, 1, 2, 2, 4, 4, 8, 8, 4, 8
_SIZES[[TIME, GUID, STATUS, _TRAILER]] = 8, 16, 4, 1
_CODINGS[BOOLEAN : DOUBLE + 1] = _SIZES[BOOLEAN : DOUBLE + 1] | (TRUTH, *(SIGNED, 0) * 4, FLOATING, FLOATING)
# By a data value's mask, the bytes after its variant: a status, two times, and their picoseconds.
_TRAILER_BYTES = (np.arange(64)[:, None] >> np.arange(1, 6) & 1) @ np.array([4, 8, 8, 2, 2])


@subroutine
def count_at(data: Array, at: int) -> int:
    """Of an array. One that claims more than could fit is cut to a count that still overruns the data."""
    return max(0, min(signed(field32(data, at), 32), len(data) - at))


@subroutine
def skip_string(data: Array, at: int) -> int:
    return at + 4 + count_at(data, at)


@subroutine
def skip_node(data: Array, at: int) -> int:
    first = field8(data, at)
    form = first & FORM_MASK
    if form <= NUMERIC_NODE:
        at += 2 if form == TWO_BYTE_NODE else 4 if form == FOUR_BYTE_NODE else 7
    elif form == GUID_NODE:
        at += 19
    else:
        at = skip_string(data, at + 3) if form <= OPAQUE_NODE else len(data) + 1
    if first & _HAS_NAMESPACE_URI:
        at = skip_string(data, at)
    return at + 4 if first & _HAS_SERVER else at


@subroutine
def numeric_node(data: Array, at: int) -> int:
    """Its namespace, shifted left by 32 bits, and its number. -1 for a node that has none."""
    form = field8(data, at) & FORM_MASK
    if form == TWO_BYTE_NODE:
        return field8(data, at + 1)
    if form == FOUR_BYTE_NODE:
        return field8(data, at + 1) << 32 | field16(data, at + 2)
    return field16(data, at + 1) << 32 | field32(data, at + 3) if form == NUMERIC_NODE else -1


@subkernel
def _skip_diagnostics(data: Array, at: int) -> int:
    has_inner = True
    while has_inner:
        mask = field8(data, at)
        at += 1
        for bit in range(4):
            at += 4 * (mask >> bit & 1)
        if mask & 0x10:
            at = skip_string(data, at)
        at += 4 * (mask >> 5 & 1)
        has_inner = mask & 0x40 != 0
    return at


@subroutine
def _skip_flat(data: Array, at: int, kind: int) -> int:
    """A value that can hold no variant."""
    if _SIZES[kind]:
        return at + _SIZES[kind]
    if kind in (NODE, EXPANDED_NODE):
        return skip_node(data, at)
    if kind == EXTENSION:
        at = skip_node(data, at)
        return skip_string(data, at + 1) if field8(data, at) else at + 1
    if kind == DIAGNOSTICS:
        return _skip_diagnostics(data, at)
    if kind == INTEGERS:
        return at + 4 + 4 * count_at(data, at)
    if _RESERVED <= kind < STRINGS:
        return len(data) + 1
    strings = 1
    if kind == QUALIFIED_NAME:
        at += 2
    elif kind == LOCALIZED_TEXT:
        strings = (field8(data, at) & 1) + (field8(data, at) >> 1 & 1)
        at += 1
    elif kind == STRINGS:
        strings = count_at(data, at)
        at += 4
    for _ in range(strings):
        at = skip_string(data, at)
    return at


@subroutine
def skip_fields(data: Array, at: int, kinds: bytes) -> int:
    for place in range(len(kinds)):
        at = _skip_flat(data, at, np.int64(kinds[place]))
    return at


@subkernel
def _push(out: Struct, depth: int, kind: int, count: int) -> int:
    out.stack[depth] = count << 8 | kind
    return depth + 1 if count and kind else depth


@subroutine
def read_variant(data: Array, at: int, out: Struct) -> int:
    """Add its numbers as values. Variants and data values nest, so a stack has the type and count of what is left."""
    depth = _push(out, 0, VARIANT, 1)
    while depth and at <= len(data):
        depth -= 1
        kind, count = out.stack[depth] & 0xFF, out.stack[depth] >> 8
        if _SIZES[kind]:
            add_numbers(out, data[at : at + count * _SIZES[kind]], _CODINGS[kind])
            at += count * _SIZES[kind]
            continue
        if depth + 3 > len(out.stack):
            return len(data) + 1
        depth = _push(out, depth, kind, count - 1)
        mask = field8(data, at)
        if kind == VARIANT:
            depth = _push(out, depth, INTEGERS, 1 if mask & _HAS_DIMENSIONS else 0)
            depth = _push(out, depth, mask & FORM_MASK, count_at(data, at + 1) if mask & _IS_ARRAY else 1)
            at += 5 if mask & _IS_ARRAY else 1
        elif kind == DATA_VALUE:
            depth = _push(out, depth, _TRAILER, _TRAILER_BYTES[mask & FORM_MASK])
            depth = _push(out, depth, VARIANT, mask & _HAS_VALUE)
            at += 1
        else:
            at = _skip_flat(data, at, kind)
    return at


@subroutine
def read_data_value(data: Array, at: int, span: Struct, out: Struct) -> tuple[int, int]:
    """Give its numbers to the span. The result is its end and its status."""
    mask, first_value = field8(data, at), out.value_count
    at += 1
    if mask & _HAS_VALUE:
        at = read_variant(data, at, out)
    status = field32(data, at) if mask & _HAS_STATUS else 0
    claim_values(out, span, first_value)
    if not span.written and status >> 16 not in _REFUSALS:
        span.quality = INVALID if status & BAD_STATUS else STALE if status & _UNCERTAIN_STATUS else GOOD
    return at + _TRAILER_BYTES[mask & FORM_MASK], status
