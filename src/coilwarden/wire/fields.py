"""For protocol modules whose fields have no fixed places: little-endian fields that read as zero past the end.

A parser walks on without testing each field, and at last asks whether it has gone past the end.
"""

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subroutine
from coilwarden.traffic.point_names import MAX_ELEMENTS
from coilwarden.traffic.records import ABSENT
from coilwarden.wire.octets import byte, float32, float64, little16, little32, signed
from coilwarden.wire.points import add_value

# A number's coding is its size in bytes, and one of these.
UNSIGNED, SIGNED, FLOATING, BOOLEAN = 0x00, 0x10, 0x20, 0x30
SIZE_MASK = 0x0F


@subroutine
def field8(data: Array, at: int) -> int:
    return int(byte(data, at)) if at < len(data) else 0


@subroutine
def field16(data: Array, at: int) -> int:
    return little16(data, at) if at + 2 <= len(data) else 0


@subroutine
def field32(data: Array, at: int) -> int:
    return little32(data, at) if at + 4 <= len(data) else 0


@subroutine
def unsigned_of(data: Array) -> int:
    """Of up to eight bytes."""
    bits = 0
    for place in range(len(data)):
        bits |= int(byte(data, place)) << 8 * place
    return bits


@subroutine
def number_of(bits: int, coding: int) -> float:
    size = coding & SIZE_MASK
    form = coding - size
    if form == FLOATING:
        return float32(bits) if size == 4 else float64(bits)
    if form == SIGNED:
        return float(signed(bits, 8 * size))
    if form == BOOLEAN:
        return 1.0 if bits else 0.0
    return float(np.uint64(bits))


@subroutine
def add_numbers(out: Struct, data: Array, coding: int) -> None:
    """As many values as `data` holds whole. With the coding 0, none."""
    size = coding & SIZE_MASK
    for place in range(len(data) // size if size else 0):
        add_value(out, number_of(unsigned_of(data[place * size : (place + 1) * size]), coding))


@subroutine
def claim_values(out: Struct, span: Struct, first_value: int) -> None:
    """Make the values from `first_value` on, if there are any, the elements of a named point."""
    room = MAX_ELEMENTS - (0 if span.address == ABSENT else span.address % MAX_ELEMENTS)
    if out.value_count - first_value > room:
        out.value_count = first_value + room
        out.overfull_messages += 1
    if out.value_count > first_value:
        span.first_value = first_value
        span.count = out.value_count - first_value


@subroutine
def give_numbers(out: Struct, span: Struct, data: Array, coding: int) -> None:
    first_value = out.value_count
    add_numbers(out, data, coding)
    claim_values(out, span, first_value)
