"""DNP3: link frames, transport segments and application fragments. Objects are read up to the first unknown one."""

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel
from coilwarden.traffic.records import (
    ABSENT,
    ANALOG_INPUT,
    ANALOG_OUTPUT,
    BAD_CHECKSUM,
    BAD_FUNCTION,
    BAD_LENGTH,
    BINARY_INPUT,
    BINARY_OUTPUT,
    CONTROL,
    COUNTER,
    DATA_CLASS,
    DOUBLE_BIT_INPUT,
    DOWNLOAD,
    FROZEN_ANALOG_INPUT,
    FROZEN_COUNTER,
    HOUSEKEEPING,
    OBJECT_GROUP,
    PROGRAM,
    READ,
    RESTART,
    STOP,
    TCP,
    UDP,
    WRITE,
)
from coilwarden.wire.messages import add_message, read_message, set_sender
from coilwarden.wire.octets import big16, byte, copy_bytes, float32, float64, little16, little32, little64, signed
from coilwarden.wire.points import add_value, give_points, name_points
from coilwarden.wire.protocols.interface import BAD, FROM_EITHER, MORE, NOT_THIS, Protocol

_MAX_FRAME_BYTES = 292
_HEADER, _BLOCK = 10, 16
_ADDRESSES = 4  # the link addresses, which are put before the fragment
_RESPONSE, _UNSOLICITED = 129, 130
_UNKNOWN, _OPAQUE, _STATE, _TWO_STATES, _CODE, _U16, _U32, _I16, _I32, _F32, _F64, _BITS, _BIT_PAIRS = range(13)


def _crc_table() -> Array:
    table = np.arange(256)
    for _ in range(8):
        table = table >> 1 ^ (table & 1) * 0xA6BC
    return table


def _object_table() -> Array:
    """For each group and variation: how its value is coded, where that starts, and the object's size."""
    table = np.zeros((256, 16, 3), np.int16)
    width = {_STATE: 0, _TWO_STATES: 0, _U16: 2, _I16: 2, _U32: 4, _I32: 4, _F32: 4, _F64: 8}

    def define(groups: tuple[int, ...], first: int, kinds: tuple[int, ...], before: int, after: int = 0) -> None:
        for variation, kind in enumerate(kinds, first):
            table[groups, variation] = kind, before if width[kind] else 0, before + width[kind] + after

    counts, analogs, floats = (_U32, _U16), (_I32, _I16), (_F32, _F64)
    for group, kind in ((1, _STATE), (3, _TWO_STATES), (10, _STATE)):
        table[group, 1], table[group, 2] = (_BITS if kind == _STATE else _BIT_PAIRS, 0, 0), (kind, 0, 1)
        table[group + 1, 1:4] = [(kind, 0, size) for size in (1, 7, 3)]
    define((20, 21, 22, 23), 1, counts * 2, 1)
    define((20,), 5, counts * 2, 0)
    define((21, 22, 23), 5, counts * 2, 1, 6)
    define((21,), 9, counts * 2, 0)
    define((30, 31, 32, 33, 40, 42, 43), 1, analogs, 1)
    define((30,), 3, analogs, 0)
    define((31, 32, 33, 42, 43), 3, analogs, 1, 6)
    define((30, 32, 33, 42, 43), 5, floats, 1)
    define((32, 33, 42, 43), 7, floats, 1, 6)
    define((31,), 5, analogs, 0)
    define((31,), 7, floats, 1)
    define((40,), 3, floats, 1)
    define((41,), 1, analogs + floats, 0, 1)
    define((34,), 1, (_U16, _U32, _F32), 0)
    table[12, 1:3], table[(12, 80), (3, 1)] = (_CODE, 0, 11), (_BITS, 0, 0)
    for group, sizes in {13: (1, 7), 50: (6, 10, 6, 11), 51: (6, 6), 52: (2, 2), 60: (0, 0, 0, 0)}.items():
        table[group, 1 : 1 + len(sizes)] = [(_OPAQUE, 0, size) for size in sizes]
    return table


def _area_table() -> Array:
    areas = np.full(256, OBJECT_GROUP)
    for area, groups in {
        **{BINARY_INPUT: [1, 2], DOUBLE_BIT_INPUT: [3, 4], BINARY_OUTPUT: [10, 11, 12, 13], COUNTER: [20, 22]},
        **{FROZEN_COUNTER: [21, 23], ANALOG_INPUT: [30, 32], FROZEN_ANALOG_INPUT: [31, 33]},
        **{ANALOG_OUTPUT: [40, 41, 42, 43], DATA_CLASS: [60]},
    }.items():
        areas[groups] = area
    return areas


_CRC, _OBJECTS, _AREAS = _crc_table(), _object_table(), _area_table()


@subkernel
def _is_intact(block: Array) -> bool:
    """Whether the last two bytes are the checksum of the others."""
    crc = 0
    for at in range(len(block) - 2):
        crc = crc >> 8 ^ _CRC[(crc ^ byte(block, at)) & 0xFF]
    return crc ^ 0xFFFF == little16(block, len(block) - 2)


@subkernel
def measure(data: Array, from_client: bool, wary: bool) -> int:
    if byte(data, 0) != 0x05 or (len(data) > 1 and byte(data, 1) != 0x64):
        return BAD
    if len(data) < _HEADER:
        return MORE
    user_bytes = byte(data, 2) - 5
    if user_bytes < 0 or not _is_intact(data[:_HEADER]):
        return BAD
    length = _HEADER + user_bytes + 2 * ((user_bytes + _BLOCK - 1) // _BLOCK)
    return length if length <= len(data) else MORE


@subkernel
def _assemble(frame: Array, side: Struct, assembly: Array) -> int:
    """The length of the fragment in `assembly` if this frame ends one, 0 if not, or minus a fault."""
    if len(frame) == _HEADER:
        return 0
    for at in range(_HEADER, len(frame), _BLOCK + 2):
        if not _is_intact(frame[at : at + _BLOCK + 2]):
            side.assembled = 0
            return -BAD_CHECKSUM
    transport = byte(frame, _HEADER)
    if transport & 0x40:
        copy_bytes(assembly, 0, frame[4:8])
        side.assembled = _ADDRESSES
    elif not side.assembled or transport & 0x3F != side.next_segment:
        side.assembled = 0
        return 0
    side.next_segment = transport + 1 & 0x3F
    for at in range(_HEADER, len(frame), _BLOCK + 2):
        data = frame[at + (at == _HEADER) : min(at + _BLOCK, len(frame) - 2)]
        if side.assembled + len(data) > len(assembly):
            side.assembled = 0
            return -BAD_LENGTH
        copy_bytes(assembly, side.assembled, data)
        side.assembled += len(data)
    if not transport & 0x80:
        return 0
    length, side.assembled = side.assembled, 0
    return length


@subkernel
def _classify(message: Struct, first_group: int) -> None:
    function = message.function
    if function in (1, _UNSOLICITED):
        message.operation = READ
    elif function == 2 and first_group == 70:  # file data
        message.operation, message.effect = PROGRAM, DOWNLOAD
    elif function == 2:
        message.operation, message.effect = WRITE, HOUSEKEEPING if first_group in (50, 80) else message.effect
    elif 3 <= function <= 6 or 13 <= function <= 18:
        message.operation = CONTROL
        message.effect = STOP if function == 18 else RESTART if function >= 13 else message.effect
    elif function in (25, 26, 27, 30, 31):
        message.operation, message.effect = PROGRAM, DOWNLOAD if function in (27, 31) else message.effect


@subkernel
def _describe(pdu: Array, message: Struct) -> int:
    fragment = pdu[_ADDRESSES:]
    message.length = len(fragment)
    if len(fragment) < 2:
        message.fault = BAD_LENGTH
        return ABSENT
    function = message.function = byte(fragment, 1)
    request = function < _RESPONSE
    set_sender(message, request)  # an outstation may be the one that connects
    message.request = request
    message.unit, message.transaction = little16(pdu, 0 if request else 2), byte(fragment, 0) & 15
    if 33 < function < _RESPONSE or function > 131:
        message.fault = BAD_FUNCTION
    elif not request and len(fragment) < 4:
        message.fault = BAD_LENGTH
    elif not request:
        message.subfunction = big16(fragment, 2)  # the internal indications
        message.exception = message.subfunction & 7 or ABSENT
    _classify(message, byte(fragment, 2) if len(fragment) > 2 else 0)
    return ABSENT if function in (0, _UNSOLICITED) else message.unit << 4 | message.transaction


@subkernel
def _number(data: Array, at: int, size: int) -> int:
    return byte(data, at) if size == 1 else little16(data, at) if size == 2 else little32(data, at)


@subkernel
def _value(data: Array, at: int, kind: int) -> float:
    if kind <= _CODE:
        return byte(data, at) >> (7 if kind == _STATE else 6 if kind == _TWO_STATES else 0)
    if kind in (_U16, _I16):
        return little16(data, at) if kind == _U16 else signed(little16(data, at), 16)
    bits = little32(data, at)
    if kind == _F64:
        return float64(little64(data, at))
    return float32(bits) if kind == _F32 else bits if kind == _U32 else signed(bits, 32)


@subkernel
def _read_objects(data: Array, at: int, message: Struct, out: Struct) -> int:
    """One header and its objects. Returns where the next starts, which is the end if that cannot be known."""
    group, variation, qualifier = byte(data, at), byte(data, at + 1), byte(data, at + 2)
    prefix, ranged, area = qualifier >> 4 & 7, qualifier & 15, _AREAS[group]
    block, written = group if area == OBJECT_GROUP else 0, 2 <= message.function <= 6
    at += 3
    if prefix > 3 or ranged > 9:
        name_points(out, area, block, ABSENT, 0, written)
        return len(data)
    first, count, width = ABSENT, 0, 1 << (ranged % 3 if ranged < 6 else max(0, ranged - 7))
    if ranged != 6:
        after = at + width * (2 if ranged < 6 else 1)
        if after > len(data):
            return after
        first = _number(data, at, width) if ranged < 6 else 0
        count, at = _number(data, after - width, width) - first + (ranged < 6), after
        if count < 0:
            return len(data) + 1
    if area == DATA_CLASS:
        name_points(out, area, 0, max(0, variation - 1), 1, False)
        return at
    has_objects = not message.request or written
    kind, offset, size = _OBJECTS[group, variation if variation < 16 else 0]
    if has_objects and kind == _UNKNOWN:
        name_points(out, area, block, ABSENT, 0, written)
        return len(data)
    index_bytes, valued = (1 << prefix) >> 1, has_objects and kind != _OPAQUE
    bits = 0 if not has_objects or kind < _BITS else 1 if kind == _BITS else 2
    stride = index_bytes + size * has_objects
    end = at + ((count * bits + 7) // 8 if bits else count * stride)
    if end > len(data):
        return end
    if bits or not index_bytes:
        span = name_points(out, area, block, first, min(count, 1 << 30), written)
        span.first_value = out.value_count if valued else ABSENT
    for item in range(count if valued or index_bytes else 0):
        if bits:
            add_value(out, byte(data, at + item * bits // 8) >> item * bits % 8 & 2 * bits - 1)
            continue
        start = at + item * stride
        if index_bytes and valued:
            give_points(out, area, block, _number(data, start, index_bytes), 1, written)
        elif index_bytes:
            name_points(out, area, block, _number(data, start, index_bytes), 1, written)
        if valued:
            add_value(out, _value(data, start + index_bytes + offset, kind))
    return end


@subkernel
def _read_points(pdu: Array, message: Struct, asked: Struct, out: Struct) -> None:
    if message.fault or message.function in (11, 12):  # those mix objects with bare headers
        return
    at = _ADDRESSES + (2 if message.request else 4)
    while at + 3 <= len(pdu):
        at = _read_objects(pdu, at, message, out)
    if at != len(pdu):
        message.fault = BAD_LENGTH
    elif asked.operation in (WRITE, CONTROL):  # the response repeats the command
        for place in range(message.first_span, out.span_count):
            out.spans[place].written = True


@subkernel
def probe(data: Array) -> int:
    """The header's checksum is proof enough, and each message says who sent it."""
    return FROM_EITHER if len(data) >= _HEADER and measure(data, True, True) != BAD else NOT_THIS


@subkernel
def decode(frame: Array, packet: Struct, stream: Struct, assembly: Array, out: Struct) -> None:
    length = _assemble(frame, stream.sides[packet.way], assembly)
    if length < 0:
        add_message(stream, packet, len(frame), -length, out)
    elif length:
        read_message(assembly[:length], packet, stream, out, _describe, _read_points)


_FUNCTIONS = {
    0: "confirm",
    1: "read",
    2: "write",
    3: "select",
    4: "operate",
    5: "direct operate",
    6: "direct operate, no reply",
    7: "freeze",
    8: "freeze, no reply",
    9: "freeze and clear",
    10: "freeze and clear, no reply",
    11: "freeze at time",
    12: "freeze at time, no reply",
    13: "cold restart",
    14: "warm restart",
    15: "initialize data",
    16: "initialize application",
    17: "start application",
    18: "stop application",
    19: "save configuration",
    20: "enable unsolicited",
    21: "disable unsolicited",
    22: "assign class",
    23: "measure delay",
    24: "record time",
    25: "open file",
    26: "close file",
    27: "delete file",
    28: "get file information",
    29: "authenticate file",
    30: "abort file",
    31: "activate configuration",
    32: "authenticate",
    33: "authenticate, no reply",
    129: "response",
    130: "unsolicited response",
    131: "authentication response",
}

PROTOCOL = Protocol(
    name="dnp3",
    code=2,
    title="DNP3",
    ports=(20000,),
    measure=measure,
    decode=decode,
    probe=probe,
    openings=("05 64",),
    max_frame_bytes=_MAX_FRAME_BYTES,
    functions=_FUNCTIONS,
    transports=(TCP, UDP),
)
