"""The objects of a DNP3 fragment: their points, values and quality, and what writing them does."""

from typing import NamedTuple

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.records import (
    ABSENT,
    BAD_LENGTH,
    CONFIGURE,
    CONTROL,
    DATA_CLASS,
    DESCRIPTION,
    DOWNLOAD,
    FIRMWARE,
    GOOD,
    HOUSEKEEPING,
    INVALID,
    MODEL,
    NAME,
    NO_EFFECT,
    OBJECT_GROUP,
    OFFLINE,
    PROGRAM,
    SERIAL_NUMBER,
    STALE,
    UNKNOWN_OBJECT,
    VENDOR,
    WRITE,
)
from coilwarden.wire.effects import add_effect, clock_effect
from coilwarden.wire.octets import big16, byte, float32, float64, little16, little32, little64, signed
from coilwarden.wire.points import add_rated_value, add_value, name_points
from coilwarden.wire.protocols.dnp3.library import (
    AREA_OF_GROUP,
    ATTRIBUTES,
    AUTHENTICATION,
    BIT_PAIRS,
    BITS,
    CODE,
    DEADBANDS,
    F32,
    F64,
    FILES,
    FREEZES_AT_TIME,
    I16,
    INDICATIONS,
    LAST_COMMAND,
    OBJECTS,
    ONLY_NAMES_POINTS,
    OPAQUE,
    OPEN_FILE,
    STATE,
    TIME,
    TWO_STATES,
    U16,
    U32,
    UNKNOWN,
    WRITE_OBJECTS,
)
from coilwarden.wire.texts import letters_as_statement

_HEADER_BYTES = 3
_MAX_COUNT = 1 << 30
_UNSIZED = -1
# By a qualifier's range code: the width of its numbers. The first six give a start and a stop, and the rest a count.
_RANGE_BYTES = (1, 2, 4, 1, 2, 4, 0, 1, 2, 4, _UNSIZED, 1, _UNSIZED, _UNSIZED, _UNSIZED, _UNSIZED)
_ALL_POINTS = 6
# By its prefix code: the width of each object's index, or from _SIZE_PREFIX on, of its size.
_PREFIX_BYTES = (0, 1, 2, 4, 1, 2, 4, _UNSIZED)
_SIZE_PREFIX = 4
_ONLINE, _RESTARTED, _COMMUNICATION_LOST, _REFERENCE_ERROR = 0x01, 0x02, 0x04, 0x40
_FIRST_STRINGS, _LAST_STRINGS = 110, 113  # the variation is their length
_CLOCK_VARIATIONS = (1, 3)
_USER_CHANGES = (8, 10, 13)  # certificates, roles and update keys
_FILE_DATA_HEADER = FILES << 8 | 5
_FILE_MODE_AT, _FILE_WRITING_MODES = 20, (2, 3)
_TEXT, _LONG_LIST = 1, 255  # types of attribute
_STATED = ((242, FIRMWARE), (245, DESCRIPTION), (247, NAME), (248, SERIAL_NUMBER), (250, MODEL), (252, VENDOR))


class _Header(NamedTuple):
    group: int
    variation: int
    prefix: int
    first: int  # ABSENT for all points
    points: int
    area: int
    block: int
    written: bool


@subkernel
def _number(data: Array, at: int, size: int) -> int:
    if size == 1:
        return byte(data, at)
    return little16(data, at) if size == 2 else little32(data, at)


@subkernel
def _value(data: Array, at: int, coding: int) -> float:
    if coding == STATE:
        return byte(data, at) >> 7
    if coding == TWO_STATES:
        return byte(data, at) >> 6
    if coding == CODE:
        return byte(data, at)
    if coding in (U16, I16):
        return little16(data, at) if coding == U16 else signed(little16(data, at), 16)
    if coding == F64:
        return float64(little64(data, at))
    bits = little32(data, at)
    if coding == F32:
        return float32(bits)
    return bits if coding == U32 else signed(bits, 32)


@subkernel
def _quality(flags: int, group: int) -> int:
    """A value past its range is still a measurement, and one that must be judged."""
    if flags & _COMMUNICATION_LOST:
        return STALE
    if not flags & _ONLINE:
        return OFFLINE
    is_analog = group >= 30
    return INVALID if flags & _RESTARTED or (is_analog and flags & _REFERENCE_ERROR) else GOOD


@subroutine
def _classify(header: _Header, objects: Array, message: Struct) -> None:
    group = header.group
    if group == AUTHENTICATION:
        if header.variation in _USER_CHANGES:
            add_effect(message, CONTROL, CONFIGURE)
    elif message.function == OPEN_FILE:
        mode_at = _PREFIX_BYTES[header.prefix] + _FILE_MODE_AT
        if group == FILES and 0 < mode_at < len(objects) and byte(objects, mode_at) in _FILE_WRITING_MODES:
            add_effect(message, PROGRAM, DOWNLOAD)
    elif group == FILES:
        add_effect(message, PROGRAM, DOWNLOAD)
    elif group == TIME and header.variation in _CLOCK_VARIATIONS and len(objects) >= 6:
        time_ms = little32(objects, 0) | little16(objects, 4) << 32
        add_effect(message, WRITE, clock_effect(1000 * time_ms, message.time_us))
    elif group in (ATTRIBUTES, DEADBANDS):
        add_effect(message, WRITE, CONFIGURE)
    else:
        add_effect(message, WRITE, HOUSEKEEPING if group == INDICATIONS else NO_EFFECT)


@subroutine
def _pass_sized(header: _Header, objects: Array, message: Struct, packet: Struct, out: Struct) -> int:
    """Objects that give their own sizes. Returns their bytes, which are more than there are if they are cut off."""
    prefix_bytes = _PREFIX_BYTES[header.prefix]
    at = 0
    for _ in range(header.points):
        start = at + prefix_bytes
        if header.prefix >= _SIZE_PREFIX:
            if start > len(objects):
                return start
            at = start + _number(objects, at, prefix_bytes)
            continue
        if start + 2 > len(objects):
            return start + 2
        kind = byte(objects, start)
        at = start + 2 + byte(objects, start + 1) + (256 if kind == _LONG_LIST else 0)
        is_standard_text = kind == _TEXT and header.first == 0 and at <= len(objects)
        for variation, about in _STATED:
            if header.variation == variation and is_standard_text and not message.request:
                letters_as_statement(out, packet, about, objects[start + 2 : at])
    return at


@subkernel
def _read_bits(header: _Header, objects: Array, bits: int, out: Struct) -> int:
    length = (header.points * bits + 7) // 8
    if length > len(objects):
        return length
    span = name_points(out, header.area, header.block, header.first, header.points, header.written)
    span.first_value = out.value_count
    mask = (1 << bits) - 1
    for bit in range(0, header.points * bits, bits):
        add_value(out, byte(objects, bit // 8) >> bit % 8 & mask)
    return length


@subkernel
def _read_alike(header: _Header, objects: Array, form: Struct, size: int, out: Struct) -> int:
    """Objects of one size, which is 0 if they are only named."""
    index_bytes = _PREFIX_BYTES[header.prefix]
    stride = index_bytes + size
    length = header.points * stride
    if length > len(objects) or header.group == AUTHENTICATION:
        return length
    has_values = size > 0 and form.coding > OPAQUE
    if not index_bytes:
        span = name_points(out, header.area, header.block, header.first, min(header.points, _MAX_COUNT), header.written)
        if not has_values:
            return length
        span.first_value = out.value_count
    for at in range(index_bytes, length + index_bytes, stride):
        if index_bytes:
            index = _number(objects, at - index_bytes, index_bytes)
            span = name_points(out, header.area, header.block, index, 1, header.written)
            span.first_value = out.value_count if has_values else ABSENT
        if has_values:
            quality = _quality(byte(objects, at), header.group) if form.has_flags and not header.written else GOOD
            add_rated_value(out, _value(objects, at + form.value_at, form.coding), quality)
    return length


@subkernel
def _has_objects(group: int, function: int) -> bool:
    if ONLY_NAMES_POINTS[function]:
        return group == AUTHENTICATION or (group == TIME and function in FREEZES_AT_TIME)
    return True


@subkernel
def _read_group(header: _Header, objects: Array, message: Struct, packet: Struct, out: Struct) -> int:
    """How many bytes the objects of one header take, or _UNSIZED."""
    group = header.group
    if header.area == DATA_CLASS:
        name_points(out, DATA_CLASS, 0, max(0, header.variation - 1), 1, False)
        return 0
    has_objects = _has_objects(group, message.function) and header.points > 0
    is_defined = group < OBJECTS.shape[0] and header.variation < OBJECTS.shape[1]
    form = OBJECTS[group, header.variation] if is_defined else OBJECTS[0, 0]
    size = form.size if has_objects else 0
    gives_size = header.prefix >= _SIZE_PREFIX or (has_objects and group == ATTRIBUTES)
    if has_objects and not gives_size and _FIRST_STRINGS <= group <= _LAST_STRINGS:
        size = header.variation
    elif gives_size or (has_objects and form.coding == UNKNOWN):
        if group != AUTHENTICATION:
            name_points(out, header.area, header.block, ABSENT, 0, header.written)
        return _pass_sized(header, objects, message, packet, out) if gives_size else _UNSIZED
    elif has_objects and form.coding in (BITS, BIT_PAIRS):
        return _read_bits(header, objects, 1 if form.coding == BITS else 2, out)
    return _read_alike(header, objects, form, size, out)


@subroutine
def _give_up(rest: Array, message: Struct, out: Struct) -> None:
    """Nothing says where the next header starts. That is told, and a file that is written is still looked for."""
    if not ONLY_NAMES_POINTS[message.function]:  # there the function says all that is done
        message.quirk = UNKNOWN_OBJECT
    out.lost_bytes += len(rest)
    if message.function == WRITE_OBJECTS:
        add_effect(message, WRITE, NO_EFFECT)
        for at in range(len(rest) - 1):
            if big16(rest, at) == _FILE_DATA_HEADER:
                add_effect(message, PROGRAM, DOWNLOAD)


@subkernel
def read_objects(data: Array, message: Struct, packet: Struct, out: Struct) -> None:
    written = WRITE_OBJECTS <= message.function <= LAST_COMMAND
    at = 0
    while at + _HEADER_BYTES <= len(data):
        start = at
        group = byte(data, at)
        area = AREA_OF_GROUP[group]
        block = group if area == OBJECT_GROUP else 0
        prefix = byte(data, at + 2) >> 4 & 7
        range_code = byte(data, at + 2) & 15
        width = _RANGE_BYTES[range_code]
        if _UNSIZED in (width, _PREFIX_BYTES[prefix]):
            name_points(out, area, block, ABSENT, 0, written)
            _give_up(data[start:], message, out)
            return
        at += _HEADER_BYTES + (2 * width if range_code < _ALL_POINTS else width)
        if at > len(data):
            break
        first, count = ABSENT, 0
        if range_code < _ALL_POINTS:
            first = _number(data, at - 2 * width, width)
            count = _number(data, at - width, width) - first + 1
        elif range_code > _ALL_POINTS:
            first, count = 0, _number(data, at - width, width)
        if count < 0:
            message.fault = BAD_LENGTH
            return
        header = _Header(group, byte(data, start + 1), prefix, first, count, area, block, written)
        if message.function in (WRITE_OBJECTS, OPEN_FILE) or (message.request and group == AUTHENTICATION):
            _classify(header, data[at:], message)
        length = _read_group(header, data[at:], message, packet, out)
        if length == _UNSIZED:
            _give_up(data[at:], message, out)
            return
        at += length
    if at != len(data):
        message.fault = BAD_LENGTH
