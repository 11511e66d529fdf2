"""The points and values of one CIP service.

A reply does not say what it answers. So a request's span has a note in its `block` while it waits: the service, how to
read the reply, and a detail.
"""

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.point_names import MAX_ELEMENTS
from coilwarden.traffic.records import ABSENT, NAMED_POINT
from coilwarden.wire.fields import (
    BOOLEAN,
    FLOATING,
    SIGNED,
    SIZE_MASK,
    field8,
    field16,
    field32,
    give_numbers,
    unsigned_of,
)
from coilwarden.wire.points import add_value, name_points
from coilwarden.wire.protocols.enip import codes
from coilwarden.wire.protocols.enip.identity import state_identity
from coilwarden.wire.protocols.enip.paths import spell_attribute, spell_path
from coilwarden.wire.texts import add_digits, add_letter, add_letters, start_text, text_as_address

NO_VALUES, TAG, ATTRIBUTE, LISTED_ATTRIBUTE, IDENTITY, DATA_FILE = range(6)
_READING_SHIFT, _DETAIL_SHIFT = 7, 10
_MAX_DETAIL = (1 << 21) - 1
_STRUCTURE = 0xA0
_DOT = ord(".")

_CODINGS = np.zeros(256, np.int64)  # by the type's code
_CODINGS[0xC1:0xCC] = (
    BOOLEAN | 1,
    SIGNED | 1,
    SIGNED | 2,
    SIGNED | 4,
    SIGNED | 8,
    1,
    2,
    4,
    8,
    FLOATING | 4,
    FLOATING | 8,
)
_CODINGS[0xD1:0xD5] = 1, 2, 4, 8


@subkernel
def note(service: int, reading: int, detail: int) -> int:
    return service | reading << _READING_SHIFT | min(detail, _MAX_DETAIL) << _DETAIL_SHIFT


@subkernel
def noted_service(span: Struct) -> int:
    return span.block & 0x7F


@subkernel
def noted_detail(span: Struct) -> int:
    return span.block >> _DETAIL_SHIFT


@subroutine
def spell_only_bit(out: Struct, mask: int, separator: int) -> bool:
    """Add a bit's number to the text, if the mask has just one."""
    if not mask or mask & (mask - 1):
        return False
    bit = 0
    while not mask >> bit & 1:
        bit += 1
    add_letter(out, separator)
    add_digits(out, bit, 10, 1)
    return True


@subroutine
def add_point(out: Struct, message: Struct, block: int, count: int, written: bool) -> Struct:
    """The one that the text names."""
    address = text_as_address(out, message.time_us)
    count = max(1, min(count, MAX_ELEMENTS - address % MAX_ELEMENTS))
    return name_points(out, NAMED_POINT, block, address, count, written)


@subroutine
def give_value(out: Struct, span: Struct, value: float) -> None:
    span.first_value = out.value_count
    add_value(out, value)


@subroutine
def _give_elements(out: Struct, span: Struct, type_code: int, offset_bytes: int, elements: Array) -> None:
    coding = _CODINGS[type_code]
    if coding:
        skipped = offset_bytes // (coding & SIZE_MASK)
        if span.address % MAX_ELEMENTS + skipped < MAX_ELEMENTS:
            span.address += skipped
            give_numbers(out, span, elements, coding)


@subroutine
def _give_attribute(out: Struct, span: Struct, data: Array) -> None:
    """Its type is not on the wire, so only what has the size of an integer is taken for one."""
    if len(data) in (1, 2, 4):
        give_numbers(out, span, data, len(data))


@subroutine
def _name_modified_bits(out: Struct, message: Struct, data: Array) -> None:
    size = min(field16(data, 0), 8)
    ones = unsigned_of(data[2 : 2 + size])
    zeros = unsigned_of(data[2 + size : 2 + 2 * size]) ^ ((1 << 8 * size) - 1 if size < 8 else -1)
    is_bool = size == 1 and ones | zeros == 1
    has_value = is_bool or spell_only_bit(out, ones | zeros, _DOT)
    span = add_point(out, message, codes.MODIFY_BITS, 1, True)
    if has_value:
        give_value(out, span, 0.0 if zeros else 1.0)


@subroutine
def _name_tag(out: Struct, message: Struct, service: int, data: Array, written: bool) -> None:
    if service == codes.MODIFY_BITS:
        _name_modified_bits(out, message, data)
    elif service in (codes.READ_DATA, codes.READ_FRAGMENT):
        add_point(out, message, note(service, TAG, field32(data, 2)), field16(data, 0), False)
    elif service in (codes.WRITE_DATA, codes.WRITE_FRAGMENT):
        type_code = field8(data, 0)
        at = 4 if type_code == _STRUCTURE else 2
        span = add_point(out, message, service, field16(data, at), True)
        if service == codes.WRITE_DATA:
            _give_elements(out, span, type_code, 0, data[at + 2 :])
        else:
            _give_elements(out, span, type_code, field32(data, at + 2), data[at + 6 :])
    else:
        add_point(out, message, service, 1, written)


@subroutine
def name_requested(
    out: Struct, message: Struct, service: int, cip_class: int, instance: int, path: Array, data: Array, written: bool
) -> None:
    """Add one span, with the values that are written."""
    if cip_class == codes.MEMORY and service == codes.READ_DATA:
        start_text(out)
        add_letters(out, b"memory 0x")
        add_digits(out, field32(data, 0), 16, 1)
    else:
        spell_path(out, path)
    if cip_class == codes.SYMBOL and service >= codes.READ_DATA:
        _name_tag(out, message, service, data, written)
        return
    reading = NO_VALUES
    if service in (codes.GET_SINGLE, codes.SET_SINGLE):
        reading = ATTRIBUTE
    elif service in (codes.GET_LIST, codes.SET_LIST) and field16(data, 0) == 1:
        reading = LISTED_ATTRIBUTE
        spell_attribute(out, field16(data, 2))
        data = data[4:]
    elif service == codes.GET_ALL and cip_class == codes.IDENTITY and instance == 1:
        # Through a route or a connection, it may be another module's.
        reading = IDENTITY if message.unit == ABSENT and message.transaction == ABSENT else NO_VALUES
    span = add_point(out, message, note(service, NO_VALUES if written else reading, 0), 1, written)
    if written and reading != NO_VALUES:
        _give_attribute(out, span, data)


@subroutine
def give_replied(out: Struct, packet: Struct, asked_span: Struct, data: Array) -> None:
    """Add the span that was asked for, with the values in `data`."""
    span = name_points(out, NAMED_POINT, 0, asked_span.address, np.int64(asked_span.count), asked_span.written != 0)
    reading = asked_span.block >> _READING_SHIFT & 7
    if reading == TAG:
        _give_elements(out, span, field8(data, 0), noted_detail(asked_span), data[2:])
    elif reading == ATTRIBUTE:
        _give_attribute(out, span, data)
    elif reading == LISTED_ATTRIBUTE and not field16(data, 4):
        _give_attribute(out, span, data[6:])
    elif reading == IDENTITY:
        state_identity(data, packet, out)
    elif reading == DATA_FILE:
        give_numbers(out, span, data, noted_detail(asked_span))
