"""The remote procedure calls that set a connection up, and read and write records such as "slot 1.1 record 01f4"."""

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic import records
from coilwarden.traffic.records import ABSENT, BAD_FUNCTION, BAD_LENGTH, CONTROL, NAMED_POINT, OTHER, READ, WRITE
from coilwarden.wire.messages import add_message, end_message, request_of, set_sender
from coilwarden.wire.octets import big16, big32, big64, byte, little16, little32
from coilwarden.wire.points import name_points
from coilwarden.wire.protocols.interface import FROM_EITHER, NOT_THIS
from coilwarden.wire.protocols.profinet import functions
from coilwarden.wire.texts import add_digits, add_letter, add_letters, start_text, text_as_address, text_as_statement

OPENINGS = ("04 0? ?? ?? 00 00 00 ?? de a0 00 00 6c 97 11 d1", "04 0? ?? ?? 10 00 00 ?? 00 00 a0 de 97 6c d1 11")
_VERSION = 4
_TYPE_AT, _FLAGS_AT, _ORDER_AT, _INTERFACE_AT, _ACTIVITY_AT = 1, 2, 4, 24, 40
_NUMBER_AT, _OPERATION_AT, _FRAGMENT_AT, _BODY_AT, _BLOCKS_AT = 64, 68, 76, 80, 100
_REQUEST, _PING, _RESPONSE, _FAULT, _REJECT = 0, 1, 2, 3, 6
_FROM_CALLER = (_REQUEST, _PING, 7, 8)  # with its acknowledgement and its cancellation
_IS_FRAGMENT, _IS_LITTLE_ENDIAN = 0x04, 0x10
_DEVICE_INTERFACE, _CONTROLLER_INTERFACE, _LAST_INTERFACE, _ENDPOINT_MAPPER = (
    0xDEA00001,
    0xDEA00002,
    0xDEA00004,
    0xE1AF8308,
)
_OPERATIONS = (CONTROL, CONTROL, READ, WRITE, CONTROL, READ)

_CONNECT_BLOCK, _WRITE_HEADER, _READ_HEADER, _IS_RESPONSE, _IDENTIFICATION = 0x0101, 0x0008, 0x0009, 0x8000, 0x0020
_STATION_NAME_AT = 58
_SLOT_AT, _SUBSLOT_AT, _INDEX_AT, _RECORD_LENGTH_AT, _RECORD_AT = 28, 30, 34, 36, 64
_SEVERAL_RECORDS = 0xE040
_ORDER_NUMBER_AT, _SERIAL_NUMBER_AT, _HARDWARE_AT, _FIRMWARE_AT = 8, 28, 44, 46
_DOT, _SPACE = b". "


@subkernel
def _number16(data: Array, at: int) -> int:
    return little16(data, at) if byte(data, _ORDER_AT) & _IS_LITTLE_ENDIAN else big16(data, at)


@subroutine
def _number32(data: Array, at: int) -> int:
    return little32(data, at) if byte(data, _ORDER_AT) & _IS_LITTLE_ENDIAN else big32(data, at)


@subkernel
def _is_call(data: Array) -> bool:
    return len(data) >= _BODY_AT and byte(data, 0) == _VERSION


@subkernel
def probe(data: Array) -> int:
    is_ours = _is_call(data) and _DEVICE_INTERFACE <= _number32(data, _INTERFACE_AT) <= _LAST_INTERFACE
    return FROM_EITHER if is_ours else NOT_THIS


@subroutine
def _state(letters: Array, about: int, packet: Struct, out: Struct) -> None:
    start_text(out)
    add_letters(out, letters)
    while out.text_length and out.text[out.text_length - 1] <= _SPACE:
        out.text_length -= 1
    text_as_statement(out, packet, about)


@subkernel
def _state_identity(record: Array, packet: Struct, out: Struct) -> None:
    """From the record I&M0."""
    if len(record) < _FIRMWARE_AT + 4 or big16(record, 0) != _IDENTIFICATION:
        return
    _state(record[_ORDER_NUMBER_AT:_SERIAL_NUMBER_AT], records.ORDER_NUMBER, packet, out)
    _state(record[_SERIAL_NUMBER_AT:_HARDWARE_AT], records.SERIAL_NUMBER, packet, out)
    start_text(out)
    add_letter(out, byte(record, _FIRMWARE_AT))
    for part in range(1, 4):
        if part > 1:
            add_letter(out, _DOT)
        add_digits(out, byte(record, _FIRMWARE_AT + part), 10, 1)
    text_as_statement(out, packet, records.FIRMWARE)


@subkernel
def _name_record(header: Array, message: Struct, out: Struct) -> None:
    start_text(out)
    add_letters(out, b"slot ")
    add_digits(out, big16(header, _SLOT_AT), 10, 1)
    add_letter(out, _DOT)
    add_digits(out, big16(header, _SUBSLOT_AT), 10, 1)
    add_letters(out, b" record ")
    add_digits(out, big16(header, _INDEX_AT), 16, 4)
    name_points(out, NAMED_POINT, 0, text_as_address(out, message.time_us), 1, message.operation == WRITE)


@subkernel
def _read_records(blocks: Array, packet: Struct, message: Struct, out: Struct) -> None:
    at = 0
    while at + _RECORD_AT <= len(blocks) and big16(blocks, at) & ~_IS_RESPONSE in (_WRITE_HEADER, _READ_HEADER):
        header = blocks[at:]
        at += _RECORD_AT
        if big16(header, _INDEX_AT) == _SEVERAL_RECORDS:
            continue
        _name_record(header, message, out)
        if big16(header, 0) == _WRITE_HEADER:
            at += (big32(header, _RECORD_LENGTH_AT) + 3) // 4 * 4
        elif big16(header, 0) == _READ_HEADER | _IS_RESPONSE:
            if not big16(header, _SLOT_AT) and big16(header, _SUBSLOT_AT) <= 1:  # other slots are its modules
                _state_identity(header[_RECORD_AT:], packet, out)
            return


@subkernel
def _read_body(frame: Array, packet: Struct, message: Struct, out: Struct) -> None:
    if len(frame) < _BLOCKS_AT:
        if packet.captured_bytes == packet.payload_bytes:
            message.fault = BAD_LENGTH
        return
    if not message.request and _number32(frame, _BODY_AT):
        message.exception = _number32(frame, _BODY_AT) >> 8 & 0xFFFFFF
    blocks = frame[_BLOCKS_AT:]
    if len(blocks) > _STATION_NAME_AT and big16(blocks, 0) == _CONNECT_BLOCK:
        name = blocks[_STATION_NAME_AT : _STATION_NAME_AT + big16(blocks, _STATION_NAME_AT - 2)]
        _state(name, records.NAME, packet, out)
    else:
        _read_records(blocks, packet, message, out)


@subkernel
def _describe(frame: Array, message: Struct) -> None:
    kind, interface = byte(frame, _TYPE_AT), _number32(frame, _INTERFACE_AT)
    operation = _number16(frame, _OPERATION_AT)
    message.request, message.transaction = kind == _REQUEST, _number32(frame, _NUMBER_AT) & 0x7FFFFFFF
    set_sender(message, (kind in _FROM_CALLER) != (interface == _CONTROLLER_INTERFACE))
    if kind in (_FAULT, _REJECT):
        message.exception = kind
    elif kind not in (_REQUEST, _RESPONSE):
        message.function = functions.CALL_HOUSEKEEPING
        return
    if interface == _ENDPOINT_MAPPER:
        message.function, message.operation = functions.LOOKUP, READ
    elif operation < len(_OPERATIONS):
        message.function, message.subfunction = operation, functions.CALL
        message.operation = OTHER if interface == _CONTROLLER_INTERFACE else _OPERATIONS[operation]
    else:
        message.fault = BAD_FUNCTION


@subroutine
def read_call(frame: Array, packet: Struct, stream: Struct, out: Struct) -> None:
    """Each fragment is a message, and only the first has points."""
    if not _is_call(frame):
        if stream.spoke and packet.captured_bytes == packet.payload_bytes:
            add_message(stream, packet, len(frame), records.UNFRAMED, out)
        out.lost_bytes += len(frame)  # other programs use these UDP ports too
        return
    message = add_message(stream, packet, len(frame), 0, out)
    _describe(frame, message)
    is_first = not byte(frame, _FLAGS_AT) & _IS_FRAGMENT or not _number16(frame, _FRAGMENT_AT)
    exchange = message.transaction if is_first and message.function != functions.CALL_HOUSEKEEPING else ABSENT
    # The response may come from another port, so an exchange goes by its activity and not by its stream.
    activity = _number32(frame, _ACTIVITY_AT) ^ big64(frame, _ACTIVITY_AT + 8)
    stream.identity = hash_table.mixed(hash_table.seed(out.requests[:]), activity)
    request_of(stream, message, exchange, out)
    if is_first and message.subfunction == functions.CALL and message.exception == ABSENT:
        _read_body(frame, packet, message, out)
    end_message(stream, message, exchange, out)
