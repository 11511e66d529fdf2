"""DCP, which finds devices and gives them their names and addresses. Its points are those names and addresses."""

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic import records
from coilwarden.traffic.records import ABSENT, BAD_FUNCTION, BAD_LENGTH, NAMED_POINT, READ, WRITE
from coilwarden.wire.effects import add_effect
from coilwarden.wire.messages import request_of, set_sender
from coilwarden.wire.octets import big16, big32, byte
from coilwarden.wire.points import name_asked_points, name_points
from coilwarden.wire.protocols.profinet import functions
from coilwarden.wire.protocols.profinet.functions import GET, HELLO, IDENTIFY, SET, SET_ADDRESS, SET_NAME, SET_SUITE
from coilwarden.wire.texts import add_digits, add_letter, add_letters, start_text, text_as_address, text_as_statement

_SERVICE_AT, _TYPE_AT, _NUMBER_AT, _LENGTH_AT, _BLOCKS_AT = 2, 3, 4, 10, 12
_IS_RESPONSE, _IS_UNSUPPORTED = 0x01, 0x04
_BLOCK_HEADER_BYTES, _QUALIFIER_BYTES = 4, 2
_IP_OPTION, _DHCP_OPTION, _TYPE_OF_STATION = 1, 3, 0x0201
_DOT = ord(".")


@subroutine
def _name_station(name: Array, message: Struct, out: Struct) -> None:
    if len(name):
        start_text(out)
        add_letters(out, name)
        name_points(out, NAMED_POINT, 0, text_as_address(out, message.time_us), 1, message.function == SET)


@subkernel
def _name_address(address: Array, message: Struct, out: Struct) -> None:
    start_text(out)
    for at in range(len(address)):
        if at:
            add_letter(out, _DOT)
        add_digits(out, byte(address, at), 10, 1)
    name_points(out, NAMED_POINT, 0, text_as_address(out, message.time_us), 1, True)


@subkernel
def _effect_of(option: int) -> int:
    if option in (functions.FACTORY_SETTINGS, functions.RESET_TO_FACTORY):
        return records.FACTORY_RESET
    if option == SET_NAME or option >> 8 in (_IP_OPTION, _DHCP_OPTION):
        return records.ADDRESS_CHANGE
    return records.HOUSEKEEPING if functions.BEGIN <= option <= functions.SIGNAL else records.CONFIGURE


@subkernel
def _read_block(option: int, block: Array, packet: Struct, message: Struct, out: Struct) -> None:
    value = block[_QUALIFIER_BYTES:]
    if message.function == SET and message.request:
        if add_effect(message, WRITE, _effect_of(option)):
            message.subfunction = option
        if option == SET_NAME:
            _name_station(value, message, out)
        elif option in (SET_ADDRESS, SET_SUITE) and len(value) >= 4:
            _name_address(value[:4], message, out)
    elif message.request:
        if option == SET_NAME:
            _name_station(block, message, out)  # a filter has no qualifier
    elif option == functions.RESULT:
        if len(value) and byte(value, 0):
            message.exception = byte(value, 0)
    elif option in (SET_NAME, _TYPE_OF_STATION):
        start_text(out)
        add_letters(out, value)
        text_as_statement(out, packet, records.NAME if option == SET_NAME else records.MODEL)
        if option == SET_NAME:
            _name_station(value, message, out)


@subkernel
def _read_blocks(frame: Array, packet: Struct, message: Struct, out: Struct) -> bool:
    """Returns whether they all fit. One that does not still counts for what it sets."""
    at, end = _BLOCKS_AT, min(_BLOCKS_AT + big16(frame, _LENGTH_AT), len(frame))
    while at + _BLOCK_HEADER_BYTES <= end:
        start, length = at + _BLOCK_HEADER_BYTES, big16(frame, at + 2)
        _read_block(big16(frame, at), frame[start : start + length], packet, message, out)
        if start + length > len(frame):
            return False
        at = start + length + length % 2
    return _BLOCKS_AT + big16(frame, _LENGTH_AT) <= len(frame)


@subroutine
def read_dcp(frame: Array, packet: Struct, stream: Struct, message: Struct, out: Struct) -> int:
    """Returns the number that a request shares with its response, or ABSENT."""
    if len(frame) < _BLOCKS_AT:
        message.fault = BAD_LENGTH
        return ABSENT
    service, kind = byte(frame, _SERVICE_AT), byte(frame, _TYPE_AT)
    message.function, message.transaction = service, big32(frame, _NUMBER_AT) & 0x7FFFFFFF
    message.request = not kind & _IS_RESPONSE and service != HELLO
    set_sender(message, message.request != 0)
    if not GET <= service <= HELLO:
        message.fault = BAD_FUNCTION
        return ABSENT
    if service in (GET, IDENTIFY) and message.request:
        message.operation = READ
    if kind & _IS_UNSUPPORTED and not message.request:
        message.exception = kind
    # A request to all is answered in another stream, so an exchange goes by the host that asks.
    stream.identity = hash_table.mixed(hash_table.seed(out.requests[:]), message.ends.source.link)
    exchange = service << 32 | message.transaction
    asked = request_of(stream, message, exchange, out)
    if asked.number and service == SET:
        message.subfunction = asked.subfunction
        name_asked_points(out, asked)
    has_blocks = service != GET or not message.request
    if has_blocks and not _read_blocks(frame, packet, message, out):
        if packet.captured_bytes == packet.payload_bytes:
            message.fault = BAD_LENGTH
        else:
            out.lost_bytes += packet.payload_bytes - packet.captured_bytes
    return exchange
