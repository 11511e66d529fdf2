"""The values that MMS and GOOSE carry. A structure's numbers, in their order, are the elements of one point.

Strings and times are no numbers. Nor is a quality: it rates the numbers before it.
"""

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.records import GOOD, INVALID, STALE
from coilwarden.wire.octets import big32, big64, byte, float32, float64
from coilwarden.wire.points import add_rated_value, append_value
from coilwarden.wire.protocols import ber
from coilwarden.wire.protocols.ber import BROKEN, CONSTRUCTED, END, Element

FAILURE, BIT_STRING, VISIBLE_STRING = 0x80, 0x84, 0x8A
_BOOLEAN, _INTEGER, _UNSIGNED, _FLOAT, _DECIMAL, _TIME = 0x83, 0x85, 0x86, 0x87, 0x8D, 0x91
_SINGLE_BYTES, _DOUBLE_BYTES = 5, 9  # the first gives the width of the exponent
_MAX_BITS = 32
_QUALITY_BITS = 13
_VALIDITY, _QUESTIONABLE, _OLD_DATA = 0xC0, 0xC0, 0x01


@subkernel
def _is_quality(data: Array, leaf: Element) -> bool:
    return leaf.tag == BIT_STRING and ber.bit_count(data, leaf) == _QUALITY_BITS


@subroutine
def _rate(flags: int, first_value: int, out: Struct) -> None:
    """Add the values from this one on again, with their quality."""
    is_old = flags & _VALIDITY == _QUESTIONABLE and flags & _OLD_DATA != 0
    span, end = out.spans[out.span_count - 1], out.value_count
    if span.quality != GOOD or out.is_overfull:
        return
    out.value_count = max(first_value, span.first_value)
    for at in range(out.value_count, end):
        add_rated_value(out, out.values[at], STALE if is_old else INVALID)


@subkernel
def _add_number(data: Array, leaf: Element, out: Struct) -> None:
    tag, length = leaf.tag, leaf.end - leaf.start
    if tag == _BOOLEAN:
        number = 1.0 if ber.unsigned_of(data, leaf) else 0.0
    elif tag == _INTEGER:
        number = float(ber.signed_of(data, leaf))
    elif tag in (_UNSIGNED, _DECIMAL):
        number = ber.unsigned_of(data, leaf) % 2.0**64
    elif tag == _FLOAT and length == _SINGLE_BYTES:
        number = float32(big32(data, leaf.start + 1))
    elif tag == _FLOAT and length == _DOUBLE_BYTES:
        number = float64(big64(data, leaf.start + 1))
    elif tag == BIT_STRING and 0 < ber.bit_count(data, leaf) <= _MAX_BITS and byte(data, leaf.start) < 8:
        bits = ber.unsigned_of(data, leaf) >> byte(data, leaf.start)
        number = float(bits % (1 << ber.bit_count(data, leaf)))
    else:
        return
    append_value(out, number)


@subroutine
def add_numbers(data: Array, value: Element, out: Struct) -> bool:
    """To the points that were given last. Returns whether all of it could be read."""
    is_structure = value.tag & CONSTRUCTED != 0
    leaf = ber.leaf_at(data, value.start, value.end) if is_structure else value
    first_unrated = out.value_count if is_structure else out.value_count - 1
    while leaf.tag > END:
        if _is_quality(data, leaf):
            if byte(data, leaf.start + 1) & _VALIDITY:
                _rate(byte(data, leaf.start + 1), first_unrated, out)
            first_unrated = out.value_count
        elif leaf.tag == _TIME:
            first_unrated = out.value_count
        else:
            _add_number(data, leaf, out)
        if not is_structure:
            break
        leaf = ber.next_leaf(data, leaf)
    return leaf.tag != BROKEN


@subroutine
def add_data_set(data: Array, first: Element, out: Struct) -> bool:
    """This value and those after it. One that failed ends them, because it would put the rest in the wrong places."""
    value = first
    while value.tag > END and value.tag != FAILURE:
        if not add_numbers(data, value, out):
            return False
        value = ber.after(data, value)
    return value.tag != BROKEN
