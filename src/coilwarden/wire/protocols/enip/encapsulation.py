"""The frames of EtherNet/IP: commands with their lists of items, and datagrams of cyclic I/O."""

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.records import ABSENT, BAD_LENGTH, READ
from coilwarden.wire.fields import field8, field16, field32
from coilwarden.wire.messages import add_message, end_message, request_of, set_sender
from coilwarden.wire.octets import byte, little16, little32, little64
from coilwarden.wire.protocols.enip import cip, codes
from coilwarden.wire.protocols.enip.identity import state_identity
from coilwarden.wire.protocols.interface import BAD, FROM_CLIENT, FROM_EITHER, FROM_SERVER, MORE, NOT_THIS

_HEADER_BYTES = 24
MAX_FRAME_BYTES = _HEADER_BYTES + 0xFFFF
_LENGTH_AT, _STATUS_AT, _CONTEXT_AT, _OPTIONS_AT = 2, 8, 12, 20
_ITEMS_AT = _HEADER_BYTES + 6  # past an interface's handle and a timeout
_IDENTITY_ITEM, _CONNECTION_ITEM, _CONNECTED_DATA, _UNCONNECTED_DATA = 0x0C, 0xA1, 0xB1, 0xB2
_SOCKET_BYTES = 18  # with the protocol's version, before an identity
_IO_OPENING = 0x80020002  # two items, of which the first is a sequenced address
_IO_SEQUENCE_AT, _IO_DATA_ITEM_AT, _IO_HEADER_BYTES = 10, 14, 18
_LISTS = (codes.LIST_TARGETS, codes.LIST_SERVICES, codes.LIST_IDENTITY, codes.LIST_INTERFACES)
_FIRST_BYTES = (
    *(codes.SEND_ON_CONNECTION, codes.SEND_REQUEST, _IO_OPENING & 0xFF, codes.NO_OPERATION, *_LISTS),
    *(codes.REGISTER_SESSION, codes.UNREGISTER_SESSION, codes.INDICATE_STATUS, codes.CANCEL, codes.START_DTLS),
)
_POSITIVE = (1 << 63) - 1


@subkernel
def _is_likely(data: Array) -> bool:
    """Whether a command starts here, where that is only a guess."""
    command, length = little16(data, 0), little16(data, _LENGTH_AT)
    if command in (codes.SEND_REQUEST, codes.SEND_ON_CONNECTION):
        return not field32(data, _HEADER_BYTES) and field16(data, _ITEMS_AT) <= 4
    if command == codes.REGISTER_SESSION:
        return length == 4
    if command == codes.LIST_IDENTITY and length:
        return field16(data, _HEADER_BYTES + 2) in (0, _IDENTITY_ITEM)
    return command in (codes.LIST_IDENTITY, codes.UNREGISTER_SESSION) and not length


@subkernel
def measure(data: Array, from_client: bool, wary: bool) -> int:
    command = byte(data, 0)
    if field8(data, 1) or command not in _FIRST_BYTES:
        return BAD
    if len(data) < _IO_HEADER_BYTES:
        return MORE
    if little32(data, 0) == _IO_OPENING:
        length = _IO_HEADER_BYTES + little16(data, _IO_DATA_ITEM_AT + 2)
        return length if length <= len(data) else MORE
    # A device must drop a command that has options.
    unused = field32(data, _OPTIONS_AT) | little16(data, _STATUS_AT + 2)
    if unused or command == _IO_OPENING & 0xFF or (wary and not _is_likely(data)):
        return BAD
    length = _HEADER_BYTES + little16(data, _LENGTH_AT)
    return length if length <= len(data) else MORE


@subroutine
def _item(frame: Array, at: int, kind: int, other_kind: int) -> tuple[int, int]:
    """The start and end of the first item of either kind, in the list at `at`. The start is 0 if there is none."""
    count = min(field16(frame, at), len(frame) // 4)
    at += 2
    for _ in range(count):
        end = at + 4 + field16(frame, at + 2)
        if field16(frame, at) in (kind, other_kind):
            return at + 4, end
        at = end
    return 0, 0


@subkernel
def probe(data: Array) -> int:
    length = measure(data, True, True)
    if length <= 0:
        return NOT_THIS
    if little32(data, 0) == _IO_OPENING:
        is_io = length == len(data) and little16(data, _IO_DATA_ITEM_AT) == _CONNECTED_DATA
        return FROM_EITHER if is_io else NOT_THIS
    if little16(data, 0) == codes.REGISTER_SESSION:
        if little32(data, _HEADER_BYTES) != 1:
            return NOT_THIS
        return FROM_SERVER if little32(data, 4) else FROM_CLIENT
    start, end = _item(data[:length], _ITEMS_AT, _CONNECTED_DATA, _UNCONNECTED_DATA)
    return FROM_EITHER if start and end == length else NOT_THIS


@subkernel
def _by_context(frame: Array) -> int:
    return int(hash_table.mixed(little64(frame, _CONTEXT_AT), little16(frame, 0))) & _POSITIVE


@subroutine
def _read_command(frame: Array, packet: Struct, stream: Struct, message: Struct, out: Struct) -> int:
    """One with no CIP in it. The result is the number that it shares with its answer."""
    command, status = message.function, little32(frame, _STATUS_AT)
    if command in _LISTS or status:
        message.request = len(frame) == _HEADER_BYTES and not status
        set_sender(message, message.request != 0)
    exchange = _by_context(frame)
    asked = request_of(stream, message, exchange, out)
    if status:
        message.exception = status & 0xFFFF
        if asked.number:
            message.function = asked.function
            message.subfunction = asked.subfunction
    if command == codes.LIST_IDENTITY:
        message.operation = READ
        start, end = _item(frame, _HEADER_BYTES, _IDENTITY_ITEM, _IDENTITY_ITEM)
        state_identity(frame[start + _SOCKET_BYTES : end], packet, out)
    return ABSENT if command in (codes.NO_OPERATION, codes.UNREGISTER_SESSION) else exchange


@subkernel
def _read_data(frame: Array, packet: Struct, stream: Struct, message: Struct, out: Struct) -> int:
    start, end = _item(frame, _ITEMS_AT, _CONNECTED_DATA, _UNCONNECTED_DATA)
    if not start or end > len(frame):
        message.fault = BAD_LENGTH
    if not start:
        return ABSENT
    exchange = _by_context(frame)
    if field16(frame, start - 4) == _CONNECTED_DATA:
        connection = field32(frame, _item(frame, _ITEMS_AT, _CONNECTION_ITEM, _CONNECTION_ITEM)[0])
        message.transaction = field16(frame, start)
        exchange = cip.connection_of(stream, connection, packet.time_us, out) << 16 | message.transaction
        start += 2
    services = frame[start:end]
    if not len(services):  # it keeps its connection alive
        return ABSENT
    message.request = not byte(services, 0) & codes.IS_REPLY
    set_sender(message, message.request != 0)
    if message.request:
        cip.read_requests(services, message, out)
    else:
        cip.read_replies(services, packet, stream, message, request_of(stream, message, exchange, out), out)
    return exchange


@subkernel
def decode(frame: Array, packet: Struct, stream: Struct, assembly: Array, out: Struct) -> None:
    message = add_message(stream, packet, len(frame), 0, out)
    message.function = command = little16(frame, 0)
    message.subfunction = codes.NO_CLASS
    exchange = ABSENT
    if little32(frame, 0) == _IO_OPENING:
        # Both ends produce, and only the connection's opening tells them apart. So each is the device of its own data.
        set_sender(message, False)
        message.request = False
        message.function = codes.NO_OPERATION
        message.subfunction = codes.CYCLIC_IO
        message.transaction = little32(frame, _IO_SEQUENCE_AT) & 0x7FFFFFFF
    elif command in (codes.SEND_REQUEST, codes.SEND_ON_CONNECTION) and (
        message.from_master or not little32(frame, _STATUS_AT)
    ):
        exchange = _read_data(frame, packet, stream, message, out)
    else:
        exchange = _read_command(frame, packet, stream, message, out)
    end_message(stream, message, exchange, out)
    for place in range(message.first_span, out.span_count):
        out.spans[place].block = 0  # the note for the reply, of which the waiting request has a copy
