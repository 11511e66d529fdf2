"""Modbus/TCP. The gateway protocols RTU over TCP and ASCII are not read."""

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.records import (
    ABSENT,
    BAD_FUNCTION,
    BAD_LENGTH,
    BAD_VALUE,
    COIL,
    CONTROL,
    DISCRETE_INPUT,
    DOWNLOAD,
    FILE_RECORD,
    HOLDING_REGISTER,
    INPUT_REGISTER,
    LISTEN_ONLY,
    PROGRAM,
    READ,
    RESTART,
    STOP,
    TCP,
    UDP,
    UPLOAD,
    WRITE,
)
from coilwarden.wire.messages import asked_spans, read_message
from coilwarden.wire.octets import big16, byte
from coilwarden.wire.points import add_value, add_values, give_points, name_asked_points, name_points
from coilwarden.wire.protocols.interface import BAD, FROM_CLIENT, FROM_EITHER, FROM_SERVER, MORE, NOT_THIS, Protocol

_MAX_FRAME_BYTES = 262  # 260 by the specification; some devices answer for 126 registers
_HEADER = 7
_DIAGNOSTICS, _ENCAPSULATED, _UMAS = 8, 43, 90
_ANY_LENGTH, _NOT_YET = -1, -2


@subkernel
def _counted(pdu: Array, count_at: int) -> int:
    return count_at + 1 + byte(pdu, count_at) if len(pdu) > count_at else _NOT_YET


@subkernel
def _due_length(pdu: Array, request: bool) -> int:
    """How long the function code and the byte count say that the PDU is."""
    function = byte(pdu, 0)
    if function in (5, 6, 22):
        return 7 if function == 22 else 5
    if function in (20, 21):
        return _counted(pdu, 1)
    if request:
        if function in (15, 16, 23):
            return _counted(pdu, 9 if function == 23 else 5)
        return 5 if 1 <= function <= 4 else 1 if function in (7, 11, 12, 17) else 3 if function == 24 else _ANY_LENGTH
    if 1 <= function <= 4 or function in (12, 17, 23):
        return _counted(pdu, 1)
    return 2 if function == 7 or function >= 0x80 else 5 if function in (11, 15, 16) else _ANY_LENGTH


@subkernel
def _claimed_length(data: Array, from_client: bool) -> tuple[int, bool]:
    """What the header says, and whether the PDU agrees so far."""
    for at in range(2, min(len(data), 4)):
        if data[at]:
            return BAD, False
    if len(data) >= 6 and not 2 <= big16(data, 4) <= _MAX_FRAME_BYTES - 6:
        return BAD, False
    if len(data) <= _HEADER:
        return MORE, True
    length = 6 + big16(data, 4)
    due = _due_length(data[_HEADER:length], from_client)
    return length, byte(data, _HEADER) != 0 and (due < 0 or due == length - _HEADER)


@subkernel
def measure(data: Array, from_client: bool, wary: bool) -> int:
    length, agrees = _claimed_length(data, from_client)
    if length <= 0:
        return length
    if not agrees:
        if wary:
            return BAD
        # A length that is too great must not swallow the messages that follow.
        for at in range(_HEADER + 1, min(length, len(data))):
            inner, sound = _claimed_length(data[at:], from_client)
            if sound and 0 < inner <= len(data) - at and _due_length(data[at + _HEADER :], from_client) > 0:
                return at
    return length if length <= len(data) else MORE


@subkernel
def _classify(pdu: Array, message: Struct) -> None:
    function = message.function
    message.maintenance = function not in (1, 2, 3, 4, 5, 6, 15, 16, 22, 23)
    if function in (1, 2, 3, 4, 7, 11, 12, 17, 20, 24):
        message.operation = READ
    elif function in (5, 6, 15, 16, 21, 22, 23):
        message.operation = WRITE
    if message.exception != ABSENT:
        return
    if function == _ENCAPSULATED and len(pdu) > 1:
        message.subfunction = byte(pdu, 1)
        message.operation = READ if message.subfunction == 14 else message.operation
    elif function == _DIAGNOSTICS and len(pdu) > 2:
        code = message.subfunction = big16(pdu, 1)
        message.operation = CONTROL if code in (1, 3, 4, 10, 20) else message.operation
        message.effect = RESTART if code == 1 else LISTEN_ONLY if code == 4 else message.effect
    elif function == _UMAS and len(pdu) > 2 and message.request:
        code = message.subfunction = byte(pdu, 2)
        if code in (0x40, 0x41):
            message.operation, message.effect = CONTROL, STOP if code == 0x41 else RESTART
        elif 0x30 <= code <= 0x35:
            message.operation, message.effect = PROGRAM, DOWNLOAD if code <= 0x32 else UPLOAD


@subkernel
def _describe(frame: Array, message: Struct) -> int:
    pdu, request = frame[_HEADER:], message.from_master != 0
    code, due = byte(pdu, 0), _due_length(pdu, request)
    message.request, message.transaction, message.unit = request, big16(frame, 0), byte(frame, 6)
    message.function = code if request else code & 0x7F
    if not request and code & 0x80:
        message.exception = byte(pdu, 1) if len(pdu) > 1 else 0
    if request and not 0 < code < 0x80:
        message.fault = BAD_FUNCTION
    elif due not in (_ANY_LENGTH, len(pdu)) or big16(frame, 4) != len(pdu) + 1:
        message.fault = BAD_LENGTH
    _classify(pdu, message)
    return message.transaction << 16 | message.unit << 8 | code & 0x7F


@subkernel
def _area(function: int) -> int:
    if function in (1, 5, 15):
        return COIL
    return DISCRETE_INPUT if function == 2 else INPUT_REGISTER if function == 4 else HOLDING_REGISTER


@subkernel
def _bytes_for(area: int, count: int) -> int:
    return (count + 7) // 8 if area in (COIL, DISCRETE_INPUT) else 2 * count


@subroutine
def _give(out: Struct, area: int, block: int, address: int, count: int, written: bool, data: Array) -> None:
    give_points(out, area, block, address, count, written)
    values = add_values(out, count)
    if area in (COIL, DISCRETE_INPUT):
        for at in range(len(values)):
            values[at] = byte(data, at >> 3) >> (at & 7) & 1
    else:
        for at in range(len(values)):
            values[at] = big16(data, 2 * at)


@subkernel
def _read_range(pdu: Array, at: int, message: Struct, out: Struct, area: int, written: bool) -> None:
    address, count = big16(pdu, at), big16(pdu, at + 2)
    if not 0 < _bytes_for(area, count) <= 252 or address + count > 1 << 16:
        message.fault = message.fault or BAD_VALUE
    if written and message.request and len(pdu) > at + 4:
        data = pdu[at + 5 :]
        if len(data) == _bytes_for(area, count):
            _give(out, area, 0, address, count, True, data)
            return
        if len(data) != 4 * count:  # Enron's registers have 32 bits
            message.fault = message.fault or BAD_VALUE
    name_points(out, area, 0, address, count, written)


@subkernel
def _read_single(pdu: Array, message: Struct, out: Struct, area: int) -> None:
    address, value = big16(pdu, 1), big16(pdu, 3)
    if area == COIL and value not in (0, 0xFF00):
        message.fault = message.fault or BAD_VALUE
    give_points(out, area, 0, address, 1, True)
    add_value(out, 1 if area == COIL and value == 0xFF00 else value)


@subkernel
def _read_reply(data: Array, asked: Struct, out: Struct, area: int) -> None:
    spans = asked_spans(asked, out)
    if len(spans) and len(data) == _bytes_for(area, spans[0].count):
        _give(out, area, 0, spans[0].address, spans[0].count, False, data)
    else:  # better on no register than on the wrong one
        _give(out, area, 0, ABSENT, len(data) * 8 if area in (COIL, DISCRETE_INPUT) else len(data) // 2, False, data)


@subkernel
def _read_files(pdu: Array, message: Struct, asked: Struct, out: Struct) -> None:
    at, written = 2, message.function == 21
    if message.request or written:
        while at + 7 <= len(pdu):
            file, record, count = big16(pdu, at + 1), big16(pdu, at + 3), big16(pdu, at + 5)
            at += 7
            if written and at + 2 * count <= len(pdu):
                _give(out, FILE_RECORD, file, record, count, True, pdu[at:])
            else:
                name_points(out, FILE_RECORD, file, record, count, written)
            at += 2 * count * written
        return
    for span in asked_spans(asked, out):
        if at + 2 + 2 * span.count > len(pdu) or byte(pdu, at) != 1 + 2 * span.count:
            return
        _give(out, FILE_RECORD, span.block, span.address, span.count, False, pdu[at + 2 :])
        at += 2 + 2 * span.count


@subkernel
def _read_points(frame: Array, message: Struct, asked: Struct, out: Struct) -> None:
    pdu, function = frame[_HEADER:], message.function
    area, reads = _area(function), 1 <= function <= 4 or function == 23
    if message.exception != ABSENT:
        name_asked_points(out, asked)
    elif reads and not message.request:
        if not message.fault:
            _read_reply(pdu[2:], asked, out, area)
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


@subkernel
def probe(data: Array) -> int:
    """A standard function, of just its right length, that fills the payload or is followed by another header."""
    length = 6 + byte(data, 5)
    if not _HEADER < length <= len(data):
        return NOT_THIS
    if length < len(data) and (len(data) <= length + _HEADER or big16(data, length + 2)):
        return NOT_THIS
    pdu = data[_HEADER:length]
    if byte(pdu, 0) in (_DIAGNOSTICS, _ENCAPSULATED, _UMAS):
        return FROM_EITHER if len(pdu) > 2 else NOT_THIS
    may_ask, may_answer = _due_length(pdu, True) == len(pdu), _due_length(pdu, False) == len(pdu)
    if may_ask and may_answer:
        return FROM_EITHER
    if may_answer and byte(pdu, 0) & 0x7F <= 24:
        return FROM_SERVER
    return FROM_CLIENT if may_ask else NOT_THIS


@subkernel
def decode(frame: Array, packet: Struct, stream: Struct, assembly: Array, out: Struct) -> None:
    read_message(frame, packet, stream, out, _describe, _read_points)


_FUNCTIONS = {
    1: "read coils",
    2: "read discrete inputs",
    3: "read holding registers",
    4: "read input registers",
    5: "write single coil",
    6: "write single register",
    7: "read exception status",
    8: "diagnostics",
    11: "get event counter",
    12: "get event log",
    15: "write multiple coils",
    16: "write multiple registers",
    17: "report server ID",
    20: "read file record",
    21: "write file record",
    22: "mask write register",
    23: "read and write registers",
    24: "read FIFO queue",
    43: "encapsulated interface",
    90: "UMAS",
}
_SUBFUNCTIONS = {
    8: {
        0: "echo",
        1: "restart communications",
        4: "force listen-only mode",
        10: "clear counters",
    },
    43: {
        14: "read device identification",
    },
    90: {
        0x30: "UMAS begin download",
        0x31: "UMAS download",
        0x40: "UMAS start",
        0x41: "UMAS stop",
    },
}

PROTOCOL = Protocol(
    name="modbus",
    code=1,
    title="Modbus",
    ports=(502,),
    measure=measure,
    decode=decode,
    probe=probe,
    openings=("?? ?? 00 00 00 ??",),
    header_bytes=_HEADER + 1,
    max_frame_bytes=_MAX_FRAME_BYTES,
    functions=_FUNCTIONS,
    subfunctions=_SUBFUNCTIONS,
    transports=(TCP, UDP),
)
