"""IEC 60870-5-104. The function is the type of the ASDU, and the subfunction its cause of transmission.

A frame with no ASDU has function 0, and its first control byte as the subfunction.
"""

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel
from coilwarden.traffic.records import (
    ABSENT,
    BAD_FUNCTION,
    BAD_LENGTH,
    CONTROL,
    HOUSEKEEPING,
    INFORMATION_OBJECT,
    PROGRAM,
    READ,
    RESTART,
    WRITE,
)
from coilwarden.wire.messages import read_message
from coilwarden.wire.octets import big32, byte, float32, little16, little32, signed
from coilwarden.wire.points import add_value, name_points
from coilwarden.wire.protocols.interface import BAD, FROM_CLIENT, FROM_EITHER, FROM_SERVER, MORE, NOT_THIS, Protocol

_MAX_FRAME_BYTES = 255
_START = 0x68
_HEADER, _OBJECTS_AT, _ADDRESS_BYTES = 6, 12, 3
_UNNUMBERED = (0x07, 0x0B, 0x13, 0x23, 0x43, 0x83)
_UNKNOWN, _OPAQUE, _SINGLE, _DOUBLE, _POSITION, _BITS, _FRACTION, _SCALED, _FLOAT, _TOTAL = range(10)


def _element_table() -> Array:
    """For each type: how its value is coded, and the element's size."""
    table = np.zeros((256, 2), np.int64)
    monitored = (_SINGLE, 1), (_DOUBLE, 1), (_POSITION, 2), (_BITS, 5), (_FRACTION, 3), (_SCALED, 3), (_FLOAT, 5)
    for at, (kind, size) in enumerate((*monitored, (_TOTAL, 5))):
        table[[1 + 2 * at, 2 + 2 * at, 30 + at]] = (kind, size), (kind, size + 3), (kind, size + 7)
    commands = (_SINGLE, 1), (_DOUBLE, 1), (_DOUBLE, 1), (_FRACTION, 3), (_SCALED, 3), (_FLOAT, 5), (_BITS, 4)
    for at, (kind, size) in enumerate(commands):
        table[[45 + at, 58 + at]] = (kind, size), (kind, size + 7)
    table[[20, 21, 110, 111, 112]] = (_BITS, 5), (_FRACTION, 2), (_FRACTION, 3), (_SCALED, 3), (_FLOAT, 5)
    opaque = {17: 6, 18: 7, 19: 7, 38: 10, 39: 11, 40: 11, 70: 1, 100: 1, 101: 1, 102: 0, 103: 7, 104: 2, 105: 1}
    for code, size in (opaque | {106: 2, 107: 9, 113: 1}).items():
        table[code] = _OPAQUE, size
    return table


_ELEMENTS = _element_table()


@subkernel
def _fault(frame: Array) -> int:
    control = byte(frame, 2)
    if control & 1:
        return BAD_LENGTH if len(frame) != _HEADER else 0 if control == 1 or control in _UNNUMBERED else BAD_FUNCTION
    if len(frame) < _OBJECTS_AT:
        return BAD_LENGTH
    (kind, size), count = _ELEMENTS[byte(frame, 6)], byte(frame, 7) & 0x7F
    addresses = min(count, 1) if byte(frame, 7) & 0x80 else count
    if kind != _UNKNOWN and len(frame) != _OBJECTS_AT + addresses * _ADDRESS_BYTES + count * size:
        return BAD_LENGTH
    return 0 if byte(frame, 6) else BAD_FUNCTION


@subkernel
def measure(data: Array, from_client: bool, wary: bool) -> int:
    if byte(data, 0) != _START or (len(data) > 1 and not 4 <= byte(data, 1) <= _MAX_FRAME_BYTES - 2):
        return BAD
    if len(data) < 2 or len(data) < 2 + byte(data, 1):
        return MORE
    length = 2 + byte(data, 1)
    return BAD if wary and _fault(data[:length]) else length


@subkernel
def _address(frame: Array, at: int) -> int:
    return little16(frame, at) | byte(frame, at + 2) << 16


@subkernel
def _describe(frame: Array, message: Struct) -> int:
    control = byte(frame, 2)
    message.request, message.fault, message.function = message.from_master, _fault(frame), 0
    if control & 1 or len(frame) < _OBJECTS_AT:
        message.subfunction, message.request = control, control in (0x07, 0x13, 0x43)
        return ABSENT
    code, cause = byte(frame, 6), byte(frame, 8) & 0x3F
    message.function, message.subfunction = code, cause
    message.unit, message.transaction = little16(frame, 10), little16(frame, 2) >> 1
    if 45 <= code <= 64 or code == 105:
        message.operation, message.effect = CONTROL, RESTART if code == 105 else message.effect
    elif code == 103 or 110 <= code <= 113:
        message.operation, message.effect = WRITE, HOUSEKEEPING if code == 103 else message.effect
    elif 120 <= code <= 127:
        message.operation = PROGRAM
    elif code <= 40 or 100 <= code <= 102:
        message.operation = READ
    if not message.request and (byte(frame, 8) & 0x40 or cause >= 44):
        message.exception = cause
    confirmed = cause in (6, 8) if message.request else cause in (7, 9) or cause >= 44
    if not confirmed or len(frame) < _OBJECTS_AT + _ADDRESS_BYTES:
        return ABSENT
    return code << 40 | message.unit << 24 | _address(frame, _OBJECTS_AT)


@subkernel
def _value(frame: Array, at: int, kind: int) -> float:
    if kind <= _POSITION:
        first = byte(frame, at)
        return first & 1 if kind == _SINGLE else first & 3 if kind == _DOUBLE else signed(first, 7)
    if kind in (_FRACTION, _SCALED):
        return signed(little16(frame, at), 16) / (32768 if kind == _FRACTION else 1)
    bits = little32(frame, at)
    return float32(bits) if kind == _FLOAT else bits if kind == _BITS else signed(bits, 32)


@subkernel
def _read_points(frame: Array, message: Struct, asked: Struct, out: Struct) -> None:
    kind, size = _ELEMENTS[message.function]
    if message.fault or kind == _UNKNOWN:
        return
    count, in_sequence, at = byte(frame, 7) & 0x7F, byte(frame, 7) & 0x80 != 0, _OBJECTS_AT
    for item in range(count):
        if not (item and in_sequence):
            written = message.operation in (WRITE, CONTROL)
            span = name_points(out, INFORMATION_OBJECT, 0, _address(frame, at), count if in_sequence else 1, written)
            span.first_value = ABSENT if kind == _OPAQUE else out.value_count
            at += _ADDRESS_BYTES
        if kind != _OPAQUE:
            add_value(out, _value(frame, at, kind))
        at += size


@subkernel
def probe(data: Array) -> int:
    length = measure(data, True, True)
    if length <= 0 or (length < len(data) and byte(data, length) != _START):
        return NOT_THIS
    control = byte(data, 2)
    if control == 1:
        return FROM_EITHER if not byte(data, 3) and not byte(data, 4) & 1 else NOT_THIS
    if control & 1:
        return NOT_THIS if big32(data, 2) & 0xFFFFFF else FROM_CLIENT if control in (0x07, 0x13) else FROM_EITHER
    if _ELEMENTS[byte(data, 6), 0] == _UNKNOWN:
        return NOT_THIS
    is_activation = byte(data, 8) & 0x3F in (6, 8)
    return FROM_CLIENT if is_activation else FROM_SERVER


@subkernel
def decode(frame: Array, packet: Struct, stream: Struct, assembly: Array, out: Struct) -> None:
    read_message(frame, packet, stream, out, _describe, _read_points)


_MONITORED = ("single point", "double point", "step position", "bit string", "normalized value", "scaled value")
_MONITORED_ALL = (*_MONITORED, "float value", "integrated total")
_COMMANDS = (
    *("single command", "double command", "step command", "normalized set point", "scaled set point"),
    *("float set point", "bit string command"),
)
_FUNCTIONS = {
    **{1 + 2 * at: name for at, name in enumerate(_MONITORED_ALL)},
    **{code: f"{name} with time" for at, name in enumerate(_MONITORED_ALL) for code in (2 + 2 * at, 30 + at)},
    **dict(enumerate(_COMMANDS, 45)),
    **{code: f"{name} with time" for code, name in enumerate(_COMMANDS, 58)},
    **{70: "end of initialization", 100: "interrogation", 101: "counter interrogation", 102: "read"},
    **{103: "clock synchronization", 104: "test", 105: "reset process", 107: "test with time"},
    **dict.fromkeys(range(110, 114), "parameter"),
    **dict.fromkeys(range(120, 128), "file transfer"),
}
_SUBFUNCTIONS = {
    0: {
        0x01: "acknowledge",
        0x07: "start data transfer",
        0x0B: "data transfer started",
        0x13: "stop data transfer",
        0x23: "data transfer stopped",
        0x43: "test frame",
        0x83: "test frame confirmed",
    },
}

PROTOCOL = Protocol(
    name="iec104",
    code=3,
    title="IEC-104",
    ports=(2404,),
    measure=measure,
    decode=decode,
    probe=probe,
    openings=("68",),
    header_bytes=_OBJECTS_AT,
    max_frame_bytes=_MAX_FRAME_BYTES,
    functions=_FUNCTIONS,
    subfunctions=_SUBFUNCTIONS,
    subfunction_is_cause=True,
)
