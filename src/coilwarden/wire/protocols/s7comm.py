"""S7comm, inside TPKT and COTP. S7comm-plus and MMS share its port, and are passed over.

User data has function 0, and its group and service as the subfunction.
"""

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel
from coilwarden.traffic.records import (
    ABSENT,
    BAD_FUNCTION,
    BAD_LENGTH,
    CONTROL,
    COUNTER,
    DATA_BLOCK_BYTE,
    DOWNLOAD,
    HOUSEKEEPING,
    INPUT_BIT,
    INPUT_BYTE,
    OTHER_AREA,
    PROGRAM,
    PROGRAM_BLOCK,
    READ,
    RESTART,
    STOP,
    TIMER,
    UPLOAD,
    WRITE,
)
from coilwarden.wire.messages import read_message
from coilwarden.wire.octets import big16, big32, byte, float32, signed
from coilwarden.wire.points import add_value, name_asked_points, name_points
from coilwarden.wire.protocols.cotp import DATA_AT, assemble, measure_tpkt
from coilwarden.wire.protocols.interface import FROM_CLIENT, FROM_EITHER, NOT_THIS, Protocol

_MAX_FRAME_BYTES = 2052  # the largest TPDU of COTP's class 0, and its header
_MAGIC = 0x32
_JOB, _ACK, _ACK_DATA, _USER_DATA = 1, 2, 3, 7
_READ, _WRITE, _INVOKE, _STOP = 4, 5, 0x28, 0x29
_START, _ACTIVATE, _DELETE = 1, 2, 3
_BIT, _INTEGER, _REAL = 3, 5, 7  # how data is carried


@subkernel
def measure(data: Array, from_client: bool, wary: bool) -> int:
    return measure_tpkt(data, wary, _MAX_FRAME_BYTES)


@subkernel
def _header_bytes(pdu: Array) -> int:
    return 12 if byte(pdu, 1) in (_ACK, _ACK_DATA) else 10


@subkernel
def _ends_with(data: Array, name: bytes) -> bool:
    matches = len(data) >= len(name)
    for at in range(len(name) * matches):
        matches &= data[len(data) - len(name) + at] == name[at]
    return matches


@subkernel
def _classify_job(parameters: Array, message: Struct) -> None:
    function = message.function = byte(parameters, 0)
    if function in (_READ, _WRITE):
        message.operation = READ if function == _READ else WRITE
    elif 0x1A <= function <= 0x1F:
        message.operation, message.effect = PROGRAM, DOWNLOAD if function <= 0x1C else UPLOAD
    elif function == _STOP:
        message.operation, message.effect = CONTROL, STOP
    elif function == _INVOKE:
        message.operation = CONTROL
        if _ends_with(parameters, b"P_PROGRAM"):
            message.subfunction, message.effect = _START, RESTART
        elif _ends_with(parameters, b"_INSE") or _ends_with(parameters, b"_DELE"):
            message.subfunction = _ACTIVATE if _ends_with(parameters, b"_INSE") else _DELETE
            message.operation, message.effect = PROGRAM, DOWNLOAD


@subkernel
def _classify_user_data(parameters: Array, message: Struct) -> None:
    group = byte(parameters, 5) & 15
    service = message.subfunction = group << 8 | byte(parameters, 6)
    message.request = byte(parameters, 5) >> 4 == 4
    if len(parameters) >= 12:
        message.exception = big16(parameters, 10) or ABSENT
    if group in (2, 3) or service in (0x102, 0x401, 0x701, 0x703):
        message.operation = READ
    elif service in (0x702, 0x704):
        message.operation, message.effect = WRITE, HOUSEKEEPING
    elif service in (0x108, 0x109):
        message.operation = CONTROL
    elif service == 0x10C:
        message.operation, message.effect = PROGRAM, DOWNLOAD


@subkernel
def _describe(pdu: Array, message: Struct) -> int:
    message.request, message.function = message.from_master, 0
    if len(pdu) < 10 or len(pdu) < _header_bytes(pdu):
        message.fault = BAD_LENGTH
        return ABSENT
    kind, header = byte(pdu, 1), _header_bytes(pdu)
    parameters = pdu[header : header + big16(pdu, 6)]
    message.transaction = big16(pdu, 4)
    if header + big16(pdu, 6) + big16(pdu, 8) != len(pdu):
        message.fault = BAD_LENGTH
    if kind == _USER_DATA and len(parameters) >= 8:
        _classify_user_data(parameters, message)
    elif kind in (_JOB, _ACK, _ACK_DATA):
        message.request = kind == _JOB
        if kind != _JOB:
            message.exception = big16(pdu, 10) or ABSENT
        if len(parameters):
            _classify_job(parameters, message)
    else:
        message.fault = BAD_FUNCTION
    # During a download the PLC asks too, with numbers of its own.
    return message.transaction << 1 | (message.request == message.from_master)


@subkernel
def _name_item(item: Array, written: bool, out: Struct) -> None:
    if len(item) != 10 or byte(item, 0) != 0x10:  # symbolic, or a drive's parameter
        name_points(out, OTHER_AREA, 0, ABSENT, 0, written)
        return
    size, count, code, bit_address = byte(item, 1), big16(item, 2), byte(item, 6), big32(item, 6) & 0xFFFFFF
    if not 0x81 <= code <= 0x85:
        area = COUNTER if code in (0x1C, 0x1E) else TIMER if code in (0x1D, 0x1F) else OTHER_AREA
        name_points(out, area, 0, bit_address, count, written)
        return
    area = INPUT_BYTE + min(code, 0x84) - 0x81
    block = big16(item, 4) if area == DATA_BLOCK_BYTE else 0
    if size == 1:
        name_points(out, area + INPUT_BIT - INPUT_BYTE, block, bit_address, count, written)
    else:
        step = 2 if size in (4, 5) else 4 if size in (6, 7, 8) else 1
        name_points(out, area, block, bit_address >> 3, count, written).step = step


@subkernel
def _read_items(data: Array, message: Struct, out: Struct) -> None:
    """Give the message's spans their values."""
    at = 0
    for place in range(message.first_span, out.span_count):
        if at + 4 > len(data):
            return
        span, carried, size = out.spans[place], byte(data, at + 1), big16(data, at + 2)
        if not message.request and byte(data, at) != 0xFF:
            message.exception, size = byte(data, at), 0
        size = (size + 7) // 8 if _BIT <= carried <= _INTEGER else size
        item, width = data[at + 4 : at + 4 + size], size // max(1, span.count)
        at += 4 + size + size % 2
        if len(item) != size or width * span.count != size or width not in (1, 2, 4):
            continue
        span.first_value = out.value_count
        for start in range(0, size, width):
            bits = byte(item, start) if width == 1 else big16(item, start) if width == 2 else big32(item, start)
            if carried == _REAL and width == 4:
                add_value(out, float32(bits))
            else:
                add_value(out, signed(bits, 8 * width) if carried in (_INTEGER, 6) else bits)


@subkernel
def _name_block(name: Array, written: bool, out: Struct) -> None:
    """From a file name such as _0A00001P: a type in hexadecimal, and a number."""
    number = 0
    for at in range(3, 8):
        number = 10 * number + (byte(name, at) & 15)
    kind = byte(name, 2)
    name_points(out, PROGRAM_BLOCK, (kind & 15) + 9 * (kind > 0x39), number, 1, written)


@subkernel
def _read_points(pdu: Array, message: Struct, asked: Struct, out: Struct) -> None:
    if message.fault or byte(pdu, 1) == _USER_DATA:
        return
    data_at = _header_bytes(pdu) + big16(pdu, 6)
    parameters, data = pdu[_header_bytes(pdu) : data_at], pdu[data_at:]
    if not message.request:
        if not len(parameters) and asked.number:
            message.function = asked.function
        name_asked_points(out, asked)
        if message.function == _READ:
            _read_items(data, message, out)
        elif message.function == _WRITE:
            for code in data:
                message.exception = message.exception if code == 0xFF else code
    elif message.function in (_READ, _WRITE):
        at = 2
        for _ in range(byte(parameters, 1) if len(parameters) > 1 else 0):
            if at + 2 > len(parameters) or at + 2 + byte(parameters, at + 1) > len(parameters):
                message.fault = BAD_LENGTH
                return
            end = at + 2 + byte(parameters, at + 1)
            _name_item(parameters[at + 2 : end], message.function == _WRITE, out)
            at = end + end % 2
        _read_items(data, message, out)
    elif 0x1A <= message.function <= 0x1D and len(parameters) >= 18:
        _name_block(parameters[9:18], message.function != 0x1D, out)


@subkernel
def probe(data: Array) -> int:
    length, pdu = measure(data, True, True), data[DATA_AT:]
    if length < DATA_AT + 12 or _header_bytes(pdu) + big16(pdu, 6) + big16(pdu, 8) != length - DATA_AT:
        return NOT_THIS
    if byte(pdu, 1) == _JOB and byte(pdu, 10) not in (0x1B, 0x1C):  # during a download the PLC asks
        return FROM_CLIENT
    return FROM_EITHER


@subkernel
def decode(frame: Array, packet: Struct, stream: Struct, assembly: Array, out: Struct) -> None:
    length = assemble(frame, stream.sides[packet.way], assembly, out)
    if length and byte(assembly, 0) == _MAGIC:
        read_message(assembly[:length], packet, stream, out, _describe, _read_points)


_FUNCTIONS = {
    0x00: "user data",
    0x04: "read variable",
    0x05: "write variable",
    0x1A: "request download",
    0x1B: "download block",
    0x1C: "download ended",
    0x1D: "start upload",
    0x1E: "upload",
    0x1F: "end upload",
    0x28: "program invocation",
    0x29: "PLC stop",
    0xF0: "set up communication",
}
_SUBFUNCTIONS = {
    0: {
        0x102: "variable table",
        0x108: "modify variable",
        0x109: "force",
        0x10C: "erase",
        0x301: "list blocks",
        0x302: "list blocks of a type",
        0x303: "get block information",
        0x401: "read system status",
        0x403: "diagnostic message",
        0x501: "password",
        0x701: "read clock",
        0x702: "set clock",
    },
    0x28: {
        1: "PLC start",
        2: "activate block",
        3: "delete block",
    },
}

PROTOCOL = Protocol(
    name="s7comm",
    code=4,
    title="S7comm",
    ports=(102,),
    measure=measure,
    decode=decode,
    probe=probe,
    openings=("03 00 ?? ?? 02 f0 80 32",),
    header_bytes=DATA_AT + 13,
    max_frame_bytes=_MAX_FRAME_BYTES,
    functions=_FUNCTIONS,
    subfunctions=_SUBFUNCTIONS,
    shares_port=True,
)
