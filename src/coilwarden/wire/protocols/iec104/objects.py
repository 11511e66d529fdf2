"""The information objects of an ASDU: their values and quality, and what they make of a command."""

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.records import (
    ABSENT,
    CLEAR_COUNTERS,
    CONTROL,
    FILE_DELETION,
    GOOD,
    INFORMATION_OBJECT,
    INVALID,
    OTHER,
    PROGRAM,
    SECOND_US,
    STALE,
    WRITE,
)
from coilwarden.wire.effects import add_effect, classify, clock_effect
from coilwarden.wire.octets import byte, float32, little16, little32, signed
from coilwarden.wire.points import add_rated_value, name_points
from coilwarden.wire.protocols.iec104.library import (
    AGGRESSIVE_REQUEST,
    BITS,
    CALL_FILE,
    CLASSES,
    CLOCK_SYNCHRONIZATION,
    COUNTER_INTERROGATION,
    DOUBLE,
    ELEMENTS,
    FLOAT,
    FRACTION,
    NO_QUALITY,
    OPAQUE,
    POSITION,
    SCALED,
    SINGLE,
    TOTAL,
    UNKNOWN,
)

COUNT_AT, CAUSE_AT, UNIT_AT, OBJECTS_AT = 1, 2, 4, 6
ADDRESS_BYTES = 3
_ELEMENT_AT = OBJECTS_AT + ADDRESS_BYTES
_IN_SEQUENCE = 0x80
_IS_INVALID, _IS_NOT_TOPICAL, _IS_BLOCKED = 0x80, 0x40, 0x10
_RESETS_COUNTERS = 0x80
_FILE_REQUEST_AT, _DELETE_FILE = _ELEMENT_AT + 3, 4
_MAX_WRAPPER_BYTES = 16
_DAYS_BEFORE_MONTH = (0, 0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 0, 0, 0)
_DAYS_BEFORE_2000 = 10_957


@subkernel
def address_at(asdu: Array, at: int) -> int:
    return little16(asdu, at) | byte(asdu, at + 2) << 16


@subkernel
def has_due_length(asdu: Array) -> bool:
    element = ELEMENTS[byte(asdu, 0)]
    count = byte(asdu, COUNT_AT) & ~_IN_SEQUENCE
    addresses = min(count, 1) if byte(asdu, COUNT_AT) & _IN_SEQUENCE else count
    return element.coding == UNKNOWN or len(asdu) == OBJECTS_AT + addresses * ADDRESS_BYTES + count * element.size


@subkernel
def _hour_us(time: Array) -> int:
    """The hour that a CP56Time2a names."""
    year = byte(time, 6) % 100
    month = byte(time, 5) & 15
    leap_days = (year + (4 if month > 2 else 3)) // 4
    day = _DAYS_BEFORE_2000 + 365 * year + leap_days + _DAYS_BEFORE_MONTH[month] + (byte(time, 4) & 31) - 1
    return (24 * day + (byte(time, 3) & 31)) * 3600 * SECOND_US


@subkernel
def _wrapped_at(asdu: Array) -> int:
    """Editions of the standard put the ASDU inside at different places. It is for the same unit as its wrapper."""
    for at in range(OBJECTS_AT, min(OBJECTS_AT + _MAX_WRAPPER_BYTES, len(asdu) - OBJECTS_AT)):
        if little16(asdu, at + UNIT_AT) == little16(asdu, UNIT_AT) and CLASSES[byte(asdu, at), 0] >= WRITE:
            return at
    return 0


@subroutine
def classify_request(asdu: Array, message: Struct) -> None:
    """By more than its type."""
    if byte(asdu, 0) == AGGRESSIVE_REQUEST:
        asdu = asdu[_wrapped_at(asdu) :]
        message.operation = OTHER
        classify(message, CLASSES, byte(asdu, 0))
    code = byte(asdu, 0)
    if code == CLOCK_SYNCHRONIZATION and len(asdu) >= _ELEMENT_AT + ELEMENTS[code].size:
        add_effect(message, WRITE, clock_effect(_hour_us(asdu[_ELEMENT_AT:]), message.time_us))
    elif code == COUNTER_INTERROGATION:
        stride = 1 if byte(asdu, COUNT_AT) & _IN_SEQUENCE else ADDRESS_BYTES + 1
        for at in range(_ELEMENT_AT, len(asdu), stride):
            if byte(asdu, at) & _RESETS_COUNTERS:
                add_effect(message, CONTROL, CLEAR_COUNTERS)
    elif code == CALL_FILE and len(asdu) > _FILE_REQUEST_AT and byte(asdu, _FILE_REQUEST_AT) & 15 == _DELETE_FILE:
        add_effect(message, PROGRAM, FILE_DELETION)


@subkernel
def _value(asdu: Array, at: int, coding: int) -> float:
    if coding == SINGLE:
        return byte(asdu, at) & 1
    if coding == DOUBLE:
        return byte(asdu, at) & 3
    if coding == POSITION:
        return signed(byte(asdu, at), 7)
    if coding in (FRACTION, SCALED):
        return signed(little16(asdu, at), 16) / (32768 if coding == FRACTION else 1)
    bits = little32(asdu, at)
    if coding == FLOAT:
        return float32(bits)
    return bits if coding == BITS else signed(bits, 32)


@subkernel
def _quality(asdu: Array, at: int, element: Struct) -> int:
    """A value that has overflowed, or that an operator has entered, is still judged."""
    if element.quality_at == NO_QUALITY:
        return GOOD
    flags = byte(asdu, at + element.quality_at)
    if flags & _IS_INVALID:
        return INVALID
    return STALE if element.coding != TOTAL and flags & (_IS_NOT_TOPICAL | _IS_BLOCKED) else GOOD


@subkernel
def read_objects(asdu: Array, out: Struct) -> None:
    """Of an ASDU that has its due length."""
    element = ELEMENTS[byte(asdu, 0)]
    if element.coding == UNKNOWN:
        return
    count = byte(asdu, COUNT_AT) & ~_IN_SEQUENCE
    in_sequence = byte(asdu, COUNT_AT) & _IN_SEQUENCE != 0
    written = CLASSES[byte(asdu, 0), 0] >= WRITE
    at = OBJECTS_AT
    for item in range(count):
        if not (item and in_sequence):
            span = name_points(out, INFORMATION_OBJECT, 0, address_at(asdu, at), count if in_sequence else 1, written)
            span.first_value = ABSENT if element.coding == OPAQUE else out.value_count
            at += ADDRESS_BYTES
        if element.coding != OPAQUE:
            add_rated_value(out, _value(asdu, at, element.coding), _quality(asdu, at, element))
        at += element.size
