"""BACnet's application layer. Each segment is a message, and the last has the points of them all."""

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.devices import IPV4_MAPPED, set_device
from coilwarden.traffic.records import ABSENT, BAD_FUNCTION, BAD_LENGTH, CONTROL, FILE_DELETION, PROGRAM
from coilwarden.wire.messages import request_of, set_sender
from coilwarden.wire.octets import big32, byte, copy_bytes
from coilwarden.wire.points import name_asked_points
from coilwarden.wire.protocols.bacnet import functions
from coilwarden.wire.protocols.bacnet.functions import DOINGS, UNCONFIRMED
from coilwarden.wire.protocols.bacnet.names import INSTANCE_BITS, Route, spell_station
from coilwarden.wire.protocols.bacnet.properties import name_object, read_properties
from coilwarden.wire.protocols.bacnet.tags import APPLICATION, CONTEXT, END, tag_at, unsigned_of

_REQUEST, _UNCONFIRMED, _SIMPLE_ANSWER, _ANSWER, _SEGMENT_ANSWER, _ERROR, _REJECT, _ABORT = range(8)
_HEADER_BYTES = (4, 2, 3, 3, 4, 3, 3, 3)  # by the type of PDU. A segment's has two more
_IS_SEGMENT, _HAS_MORE, _BY_SERVER = 0x08, 0x04, 0x01
_FILE, _IDENTIFIER_TAG = 10, 12


@subkernel
def _is_segment(apdu: Array) -> bool:
    return byte(apdu, 0) >> 4 in (_REQUEST, _ANSWER) and byte(apdu, 0) & _IS_SEGMENT != 0


@subkernel
def _describe(apdu: Array, header_bytes: int, message: Struct) -> int:
    """Returns its service, as DOINGS has it, or ABSENT."""
    kind, last = byte(apdu, 0) >> 4, byte(apdu, header_bytes - 1)
    message.request = kind <= _UNCONFIRMED
    if kind != _UNCONFIRMED:
        message.transaction = byte(apdu, 2 if kind == _REQUEST else 1)
    if kind in (_SEGMENT_ANSWER, _REJECT, _ABORT):
        set_sender(message, kind != _REJECT and not byte(apdu, 0) & _BY_SERVER)
        message.function = functions.SEGMENT_ACKNOWLEDGEMENT
        if kind != _SEGMENT_ANSWER:
            message.function = functions.REJECT if kind == _REJECT else functions.ABORT
            message.exception = last
        return ABSENT
    message.function, service = last, last
    if kind == _UNCONFIRMED:
        message.subfunction = UNCONFIRMED
        service += UNCONFIRMED
    message.operation, message.effect, device_asks = DOINGS[service]
    message.maintenance = message.operation >= CONTROL
    set_sender(message, (message.request != 0) != (device_asks != 0))
    if kind == _UNCONFIRMED and device_asks:
        message.request = False
    return service


@subroutine
def _assemble(piece: Array, number: int, is_last: bool, invoke: int, side: Struct, assembly: Array, out: Struct) -> int:
    """The length in `assembly` if this segment ends a message, else 0. Its first byte is the invoke ID."""
    is_open = side.assembled > 0 and assembly[0] == invoke
    if is_open and 0 < (side.next_segment - number) % 256 <= 128:
        return 0  # sent again
    if not number and not (is_open and not side.next_segment):
        out.lost_bytes += side.assembled
        assembly[0], side.assembled, side.next_segment = invoke, 1, 0
    elif not is_open or number != side.next_segment or side.assembled + len(piece) > len(assembly):
        out.lost_bytes += len(piece)
        return 0
    copy_bytes(assembly, side.assembled, piece[: len(assembly) - side.assembled])
    length = min(side.assembled + len(piece), len(assembly))
    side.assembled = 0 if is_last else length
    side.next_segment = (number + 1) % 256
    return length if is_last else 0


@subkernel
def _error_code(data: Array) -> int:
    """An error's class comes first, and then its code."""
    tag, seen = tag_at(data, 0), 0
    while tag.form > END:
        seen += tag.form == APPLICATION
        if seen == 2:
            return unsigned_of(data, tag) & 0xFFFF
        tag = tag_at(data, tag.end)
    return 0


@subkernel
def _refine(data: Array, tag_number: int, effects: Array, message: Struct) -> None:
    """By the state that the request names."""
    tag = tag_at(data, 0)
    if tag.form == CONTEXT and tag.number < tag_number:
        tag = tag_at(data, tag.end)
    state = unsigned_of(data, tag)
    if tag.form == CONTEXT and tag.number == tag_number and 0 <= state < len(effects):
        message.subfunction, message.effect = state, effects[state]


@subkernel
def _read_command(data: Array, service: int, station_length: int, message: Struct, out: Struct) -> None:
    first = tag_at(data, 0)
    if service == functions.REINITIALIZE:
        _refine(data, 0, functions.EFFECT_OF_REINITIALIZING, message)
    elif service == functions.COMMUNICATION_CONTROL:
        _refine(data, 1, functions.EFFECT_OF_CONTROLLING, message)
    elif first.form == APPLICATION and first.number == _IDENTIFIER_TAG:
        identifier = unsigned_of(data, first)
        name_object(station_length, identifier, message, out)
        if service == functions.DELETE_OBJECT and identifier >> INSTANCE_BITS == _FILE:
            message.operation, message.effect = PROGRAM, FILE_DELETION


@subkernel
def _exchange(frame: Array, answering: Route, asking_way: int, invoke: int) -> int:
    """Each end numbers its own requests, and a router passes on those for many devices."""
    key = hash_table.mixed(answering.network, invoke << 1 | asking_way)
    for at in range(answering.start, answering.end):
        key = hash_table.mixed(key, byte(frame, at))
    return key & 0x3FFFFFFFFFFFFFFF


@subkernel
def read_apdu(
    frame: Array,
    at: int,
    origin_at: int,
    routes: tuple[Route, Route],
    packet: Struct,
    stream: Struct,
    assembly: Array,
    message: Struct,
    out: Struct,
) -> int:
    """`routes` are the sender's and the receiver's. Returns the number that it shares with its response, or ABSENT."""
    apdu = frame[at:]
    kind = byte(apdu, 0) >> 4
    header_bytes = _HEADER_BYTES[kind % 8] + (2 if _is_segment(apdu) else 0)
    if kind > _ABORT or len(apdu) < header_bytes:
        message.fault = BAD_FUNCTION if kind > _ABORT else BAD_LENGTH
        return ABSENT
    service = _describe(apdu, header_bytes, message)
    if (
        origin_at and kind == _UNCONFIRMED
    ):  # a relay passes on broadcasts alone, so of others the origin is only a claim
        sender = message.ends.source if message.from_master else message.ends.target
        set_device(sender, 0, IPV4_MAPPED | big32(frame, origin_at), 0)
    device = routes[1 if message.from_master else 0]
    message.unit = device.network
    data = apdu[header_bytes:]
    if _is_segment(apdu):
        number, is_last = byte(apdu, header_bytes - 3), not byte(apdu, 0) & _HAS_MORE
        length = _assemble(data, number, is_last, byte(apdu, header_bytes - 4), stream.sides[packet.way], assembly, out)
        if not length:
            return ABSENT
        data = assembly[1:length]
    exchange = ABSENT
    if kind not in (_UNCONFIRMED, _SEGMENT_ANSWER):
        asking_way = packet.way if kind == _REQUEST else 1 - packet.way
        exchange = _exchange(frame, routes[1 if kind == _REQUEST else 0], asking_way, message.transaction)
    asked = request_of(stream, message, exchange, out)
    if asked.number and (kind >= _REJECT or service == asked.function):
        message.function, message.subfunction = asked.function, asked.subfunction
    if kind == _ERROR:
        message.exception = _error_code(data)
    if kind in (_REQUEST, _UNCONFIRMED, _ANSWER):
        station_length = spell_station(frame, device, out)
        if not read_properties(data, service, kind == _ANSWER, station_length, packet, message, out):
            message.fault = BAD_LENGTH
        if message.request and message.from_master:
            _read_command(data, service, station_length, message, out)
    else:
        name_asked_points(out, asked)
    return exchange
