"""The coils, registers and file records of a Modbus message, and their values."""

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.records import (
    ABSENT,
    BAD_LENGTH,
    BAD_VALUE,
    COIL,
    DISCRETE_INPUT,
    FILE_RECORD,
    HOLDING_REGISTER,
    INPUT_REGISTER,
)
from coilwarden.wire.messages import asked_spans
from coilwarden.wire.octets import big16, big32, byte
from coilwarden.wire.points import add_value, add_values, give_points, name_asked_points, name_points

_MAX_DATA_BYTES = 252
_COIL_ON = 0xFF00
_WIDE_BYTES = 4  # of a register in flow computers, after Enron
_FIRST_WIDE_REGISTER = 5000
_RECORD_HEADER_BYTES = 7


@subkernel
def _area(function: int) -> int:
    if function in (1, 5, 15):
        return COIL
    if function == 2:
        return DISCRETE_INPUT
    return INPUT_REGISTER if function == 4 else HOLDING_REGISTER


@subkernel
def _holds_bits(area: int) -> bool:
    return area in (COIL, DISCRETE_INPUT)


@subkernel
def _bytes_for(area: int, count: int) -> int:
    return (count + 7) // 8 if _holds_bits(area) else 2 * count


@subkernel
def _has_values_for(area: int, count: int, data_bytes: int) -> bool:
    return data_bytes == _bytes_for(area, count) or (not _holds_bits(area) and data_bytes == _WIDE_BYTES * count)


@subkernel
def is_wide_write(pdu: Array) -> bool:
    """Of a single register."""
    return byte(pdu, 0) == 6 and len(pdu) == 3 + _WIDE_BYTES and big16(pdu, 1) >= _FIRST_WIDE_REGISTER


@subroutine
def _give(out: Struct, area: int, block: int, address: int, count: int, written: bool, data: Array) -> None:
    span = give_points(out, area, block, address, count, written)
    values = add_values(out, count)
    if _holds_bits(area):
        for at in range(len(values)):
            values[at] = byte(data, at >> 3) >> (at & 7) & 1
    elif len(data) == _WIDE_BYTES * count:
        span.integer_bytes = _WIDE_BYTES
        for at in range(len(values)):
            values[at] = big32(data, _WIDE_BYTES * at)
    else:
        for at in range(len(values)):
            values[at] = big16(data, 2 * at)


@subkernel
def _read_range(pdu: Array, at: int, message: Struct, out: Struct, area: int, written: bool) -> None:
    address = big16(pdu, at)
    count = big16(pdu, at + 2)
    if not 0 < _bytes_for(area, count) <= _MAX_DATA_BYTES or address + count > 1 << 16:
        message.fault = message.fault or BAD_VALUE
    if written and message.request and len(pdu) > at + 4:
        data = pdu[at + 5 :]
        if _has_values_for(area, count, len(data)):
            _give(out, area, 0, address, count, True, data)
            return
        message.fault = message.fault or BAD_VALUE
    name_points(out, area, 0, address, count, written)


@subkernel
def _read_single(pdu: Array, message: Struct, out: Struct, area: int) -> None:
    span = give_points(out, area, 0, big16(pdu, 1), 1, True)
    value = big16(pdu, 3)
    if is_wide_write(pdu):
        span.integer_bytes = _WIDE_BYTES
        value = big32(pdu, 3)
    elif area == COIL and value == _COIL_ON:
        value = 1
    elif area == COIL and value:
        message.fault = message.fault or BAD_VALUE
    add_value(out, value)


@subkernel
def _read_reply(pdu: Array, message: Struct, asked: Struct, out: Struct, area: int) -> None:
    spans = asked_spans(asked, out)
    data = pdu[2:]
    if message.fault:
        # Padding after the values, or a wrong byte count, leaves no doubt if the request says how many there are.
        due = _bytes_for(area, spans[0].count) if len(spans) else 0
        if not 0 < due <= len(data) or byte(pdu, 1) > len(data) or due not in (len(data), byte(pdu, 1)):
            return
        data = data[:due]
        message.fault = 0
        message.quirk = BAD_LENGTH
    if len(spans) and _has_values_for(area, spans[0].count, len(data)):
        _give(out, area, 0, spans[0].address, np.int64(spans[0].count), False, data)
    else:  # better on no register than on the wrong one
        _give(out, area, 0, ABSENT, len(data) * 8 if _holds_bits(area) else len(data) // 2, False, data)


@subroutine
def _read_files(pdu: Array, message: Struct, asked: Struct, out: Struct) -> None:
    at = 2
    written = message.function == 21
    if message.request or written:
        while at + _RECORD_HEADER_BYTES <= len(pdu):
            file, record, count = big16(pdu, at + 1), big16(pdu, at + 3), big16(pdu, at + 5)
            at += _RECORD_HEADER_BYTES
            end = at + 2 * count if written else at
            if written and end <= len(pdu):
                _give(out, FILE_RECORD, file, record, count, True, pdu[at:end])
            else:
                name_points(out, FILE_RECORD, file, record, count, written)
            at = end
        return
    for span in asked_spans(asked, out):
        end = at + 2 + 2 * span.count
        if end > len(pdu) or byte(pdu, at) != 1 + 2 * span.count:
            return
        _give(out, FILE_RECORD, np.int64(span.block), span.address, np.int64(span.count), False, pdu[at + 2 : end])
        at = end


@subkernel
def read_points(pdu: Array, message: Struct, asked: Struct, out: Struct) -> None:
    function = message.function
    area = _area(function)
    reads = 1 <= function <= 4 or function == 23
    if message.exception != ABSENT:
        name_asked_points(out, asked)
    elif reads and not message.request:
        _read_reply(pdu, message, asked, out, area)
    elif function in (20, 21):
        _read_files(pdu, message, asked, out)
    elif function == 24 and message.request and len(pdu) >= 3:
        name_points(out, area, 0, big16(pdu, 1), 1, False)
    elif len(pdu) < 5:
        return
    elif reads or function in (15, 16):
        _read_range(pdu, 1, message, out, area, not reads)
        if function == 23 and len(pdu) >= 9:
            _read_range(pdu, 5, message, out, area, True)
    elif function in (5, 6):
        _read_single(pdu, message, out, area)
    elif function == 22:  # the value depends on the old one
        name_points(out, area, 0, big16(pdu, 1), 1, True)
    elif function == 24 and not message.request:  # a queue's values have no addresses
        _give(out, area, 0, ABSENT, (len(pdu) - 5) // 2, False, pdu[5:])
