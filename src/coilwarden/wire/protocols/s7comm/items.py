"""S7comm's items: which bytes of a PLC's memory a request names, and the values that are carried for them."""

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.records import (
    ABSENT,
    BAD_LENGTH,
    COUNTER,
    DATA_BLOCK_BYTE,
    FLAG_BYTE,
    INPUT_BIT,
    INPUT_BYTE,
    OTHER_AREA,
    OUTPUT_BYTE,
    TIMER,
)
from coilwarden.wire.octets import big16, big32, byte, float32, signed
from coilwarden.wire.points import add_value, name_points

DONE = 0xFF
_NO_CODE = 0x00  # in a write, and for an item that has not changed
_ANY_POINTER, _ANY_POINTER_BYTES = 0x10, 10
_BLOCK_READ, _PART_BYTES = 0xB0, 5
_FIRST_MEMORY, _DATA_BLOCK, _INSTANCE_BLOCK = 0x81, 0x84, 0x85
_COUNTERS, _TIMERS = (0x1C, 0x1E), (0x1D, 0x1F)
# The types that an item asks for.
_BIT, _REAL = 1, 8
_TWO_BYTE_TYPES, _FOUR_BYTE_TYPES = (4, 5, 9, 12), (6, 7, _REAL, 10, 11)
# How its data is carried.
_AS_BIT, _AS_INTEGER, _AS_LONG_INTEGER, _AS_REAL = 3, 5, 6, 7
_DATA_HEADER_BYTES = 4
_VARIABLE_BYTES = 6
_AREA_OF_VARIABLE = (FLAG_BYTE, INPUT_BYTE, OUTPUT_BYTE, OTHER_AREA, OTHER_AREA, TIMER, COUNTER, DATA_BLOCK_BYTE)


@subkernel
def _name_memory(out: Struct, area: int, block: int, bit_address: int, count: int, step: int, written: bool) -> Struct:
    """A step of 0 is for bits."""
    block = block if area == DATA_BLOCK_BYTE else 0
    if not step:
        return name_points(out, area + INPUT_BIT - INPUT_BYTE, block, bit_address, count, written)
    span = name_points(out, area, block, bit_address >> 3, count, written)
    span.step = step
    span.integer_bytes = step if step > 1 else 0
    return span


@subkernel
def _name_any_pointer(item: Array, written: bool, out: Struct) -> None:
    kind = byte(item, 1)
    count = big16(item, 2)
    code = byte(item, 6)
    bit_address = big32(item, 6) & 0xFFFFFF
    if not _FIRST_MEMORY <= code <= _INSTANCE_BLOCK:
        area = TIMER if code in _TIMERS else OTHER_AREA
        name_points(out, COUNTER if code in _COUNTERS else area, 0, bit_address, count, written)
        return
    step = 0 if kind == _BIT else 1
    if kind in _TWO_BYTE_TYPES:
        step = 2
    elif kind in _FOUR_BYTE_TYPES:
        step = 4
    area = INPUT_BYTE + min(code, _DATA_BLOCK) - _FIRST_MEMORY
    span = _name_memory(out, area, big16(item, 4), bit_address, count, step, written)
    if kind == _REAL:
        span.integer_bytes = 0


@subkernel
def _name_block_read(item: Array, written: bool, out: Struct) -> None:
    """An S7-400 takes several runs of bytes in one item."""
    for at in range(2, len(item), _PART_BYTES):
        span = name_points(out, DATA_BLOCK_BYTE, big16(item, at + 1), big16(item, at + 3), byte(item, at), written)
        span.item_spans = byte(item, 1) if at == 2 else 0


@subroutine
def name_items(items: Array, count: int, written: bool, message: Struct, out: Struct) -> None:
    at = 0
    for _ in range(count):
        if at + 2 > len(items) or at + 2 + byte(items, at + 1) > len(items):
            message.fault = BAD_LENGTH
            return
        end = at + 2 + byte(items, at + 1)
        item = items[at + 2 : end]
        if len(item) == _ANY_POINTER_BYTES and byte(item, 0) == _ANY_POINTER:
            _name_any_pointer(item, written, out)
        elif len(item) > 2 and byte(item, 0) == _BLOCK_READ and len(item) == 2 + _PART_BYTES * byte(item, 1):
            _name_block_read(item, written, out)
        else:  # symbolic, or a drive's parameter
            name_points(out, OTHER_AREA, 0, ABSENT, 0, written)
        at = end + end % 2


@subroutine
def name_variables(data: Array, out: Struct) -> int:
    """Those that a programmer modifies or forces. Returns where their values start."""
    end = 2 + _VARIABLE_BYTES * big16(data, 0) if len(data) >= 2 else 0
    if end > len(data):
        return len(data)
    for at in range(2, end, _VARIABLE_BYTES):
        area = _AREA_OF_VARIABLE[byte(data, at) >> 4 & 7]
        step = (1 << (byte(data, at) & 3)) >> 1
        repeats = byte(data, at + 1)  # for a bit, its place in its byte
        address = big16(data, at + 4)
        if not INPUT_BYTE <= area <= DATA_BLOCK_BYTE:
            name_points(out, area, 0, address, repeats, True)
        else:
            bit_address = 8 * address + (0 if step else repeats & 7)
            _name_memory(out, area, big16(data, at + 2), bit_address, repeats if step else 1, step, True)
    return end


@subroutine
def _give_values(span: Struct, data: Array, carried: int, out: Struct) -> None:
    width = len(data) // max(1, span.count)
    if width * span.count != len(data) or width not in (1, 2, 4):
        return
    span.first_value = out.value_count
    for at in range(0, len(data), width):
        bits = byte(data, at)
        if width > 1:
            bits = big16(data, at) if width == 2 else big32(data, at)
        if width == 4 and (carried == _AS_REAL or (span.step == 4 and not span.integer_bytes)):
            span.integer_bytes = 0
            add_value(out, float32(bits))
        else:
            add_value(out, signed(bits, 8 * width) if carried in (_AS_INTEGER, _AS_LONG_INTEGER) else bits)


@subroutine
def _give_parts(first: int, end: int, data: Array, out: Struct) -> None:
    """Each run of a block read has a return code before its bytes, and one that failed may have no bytes.

    The lengths tell which layout was used. If none fits exactly, no value is given.
    """
    asked_bytes = coded_bytes = 0
    for place in range(first, end):
        count = out.spans[place].count
        asked_bytes += count
        coded_bytes += 1 + (count if coded_bytes < len(data) and data[coded_bytes] == DONE else 0)
    skips_failed = len(data) == coded_bytes
    has_codes = skips_failed or len(data) == asked_bytes + end - first
    if not has_codes and len(data) != asked_bytes:
        return
    at = 0
    for place in range(first, end):
        span = out.spans[place]
        is_done = not has_codes or data[at] == DONE
        at += 1 if has_codes else 0
        if is_done:
            _give_values(span, data[at : at + span.count], 0, out)
        if is_done or not skips_failed:
            at += span.count


@subroutine
def read_items(data: Array, message: Struct, out: Struct) -> None:
    """Give the message's spans their values."""
    at = 0
    place = message.first_span
    while place < out.span_count and at + _DATA_HEADER_BYTES <= len(data):
        span = out.spans[place]
        code = byte(data, at)
        carried = byte(data, at + 1)
        size = big16(data, at + 2)
        if _AS_BIT <= carried <= _AS_INTEGER:
            size = (size + 7) // 8
        if not message.request and code not in (DONE, _NO_CODE):
            message.exception = code
            size = 0
        at += _DATA_HEADER_BYTES
        if at + size > len(data):
            return
        if span.item_spans:
            _give_parts(place, min(place + span.item_spans, out.span_count), data[at : at + size], out)
        else:
            _give_values(span, data[at : at + size], carried, out)
        at += size + size % 2
        place += max(1, span.item_spans)
