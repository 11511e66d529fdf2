"""BACnet/IP: its link and network layers. A device behind a router has its network's number as the unit."""

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.records import ABSENT, BAD_LENGTH, BAD_VALUE, CONFIGURE, UDP, WRITE
from coilwarden.wire.messages import add_message, end_message, set_sender
from coilwarden.wire.octets import big16, byte
from coilwarden.wire.protocols.bacnet import functions
from coilwarden.wire.protocols.bacnet.application import read_apdu
from coilwarden.wire.protocols.bacnet.names import Route
from coilwarden.wire.protocols.interface import BAD, FROM_EITHER, LONG_FRAME_BYTES, NOT_THIS, Protocol

_TYPE, _VERSION = 0x81, 1
_HEADER_BYTES, _ORIGIN_BYTES = 4, 6
_RESULT, _FORWARDED, _SECURED = 0, 4, 12
_CARRIERS = (_FORWARDED, 9, 10, 11)
_IS_NETWORK_MESSAGE, _HAS_TARGET, _HAS_SOURCE, _RESERVED = 0x80, 0x20, 0x08, 0x50
_ALL_NETWORKS = 0xFFFF
_LAST_NETWORK_MESSAGE, _LAST_APDU = 0x13, 0x71  # as first bytes


@subkernel
def measure(data: Array, from_client: bool, wary: bool) -> int:
    """A datagram is one frame. Devices obey a request whose own length is wrong, so that is passed over."""
    if len(data) < _HEADER_BYTES or byte(data, 0) != _TYPE or byte(data, 1) > _SECURED:
        return BAD
    if not wary or big16(data, 2) == len(data):
        return len(data)
    at = _network_at(data)
    return len(data) if byte(data, 1) in _CARRIERS and at < len(data) and byte(data, at) == _VERSION else BAD


@subkernel
def _network_at(frame: Array) -> int:
    return _HEADER_BYTES + (_ORIGIN_BYTES if byte(frame, 1) == _FORWARDED else 0)


@subroutine
def _read_route(frame: Array, at: int, is_present: bool) -> tuple[Route, int]:
    """And where it ends, which is past the frame if it is cut."""
    if not is_present:
        return Route(ABSENT, 0, 0), at
    if at + 3 > len(frame):
        return Route(ABSENT, 0, 0), len(frame) + 1
    network, end = big16(frame, at), at + 3 + byte(frame, at + 2)
    return Route(ABSENT if network == _ALL_NETWORKS else network, at + 3, end), end


@subkernel
def _read_routes(frame: Array, at: int) -> tuple[Route, Route, int]:
    """The sender's and the receiver's, from the start of the network layer, and where its content starts."""
    control = byte(frame, at + 1)
    target, at = _read_route(frame, at + 2, control & _HAS_TARGET != 0)
    source, at = _read_route(frame, at, control & _HAS_SOURCE != 0)
    return source, target, at + 1 if control & _HAS_TARGET else at  # past the hop count


@subkernel
def probe(data: Array) -> int:
    at = _network_at(data)
    if not big16(data, 2) == len(data) > at + 2 or byte(data, at + 1) & _RESERVED:
        return NOT_THIS
    _, _, content_at = _read_routes(data, at)
    last_kind = _LAST_NETWORK_MESSAGE if byte(data, at + 1) & _IS_NETWORK_MESSAGE else _LAST_APDU
    return FROM_EITHER if content_at < len(data) and byte(data, content_at) <= last_kind else NOT_THIS


@subkernel
def _describe_management(function: int, subfunction: int, is_answer: bool, changes: bool, message: Struct) -> None:
    message.function, message.subfunction, message.request = function, subfunction, not is_answer
    set_sender(message, not is_answer)
    if changes:
        message.operation, message.effect = WRITE, CONFIGURE


@subkernel
def _read_network(frame: Array, packet: Struct, stream: Struct, assembly: Array, message: Struct, out: Struct) -> int:
    """Returns the number that a request shares with its response, or ABSENT."""
    at = _network_at(frame)
    if at + 2 > len(frame) or byte(frame, at) != _VERSION:
        message.fault = BAD_LENGTH if at + 2 > len(frame) else BAD_VALUE
        return ABSENT
    control = byte(frame, at + 1)
    source, target, at = _read_routes(frame, at)
    if at >= len(frame):
        message.fault = BAD_LENGTH
    elif control & _IS_NETWORK_MESSAGE:
        kind = byte(frame, at)
        changes = kind == functions.SET_ROUTES and at + 1 < len(frame) and byte(frame, at + 1) != 0  # else it asks
        _describe_management(functions.NETWORK, kind, kind in functions.NETWORK_ANSWERS, changes, message)
    else:
        origin_at = _HEADER_BYTES if byte(frame, 1) == _FORWARDED else 0
        return read_apdu(frame, at, origin_at, (source, target), packet, stream, assembly, message, out)
    return ABSENT


@subkernel
def decode(frame: Array, packet: Struct, stream: Struct, assembly: Array, out: Struct) -> None:
    message = add_message(stream, packet, len(frame), 0, out)
    kind, exchange = byte(frame, 1), ABSENT
    if kind in _CARRIERS:
        exchange = _read_network(frame, packet, stream, assembly, message, out)
    else:
        is_answer, changes = kind in functions.LINK_ANSWERS, kind in functions.LINK_CHANGES
        _describe_management(functions.LINK, kind, is_answer, changes, message)
        if kind == _RESULT and len(frame) >= _HEADER_BYTES + 2:
            message.exception = big16(frame, _HEADER_BYTES) or ABSENT
    if packet.captured_bytes < packet.payload_bytes:
        out.lost_bytes += packet.payload_bytes - packet.captured_bytes
        message.fault = 0  # the capture cut it
    end_message(stream, message, exchange, out)


PROTOCOL = Protocol(
    name="bacnet",
    code=9,
    title="BACnet",
    ports=(47808,),
    transports=(UDP,),
    measure=measure,
    decode=decode,
    probe=probe,
    openings=("81 0a ?? ?? 01", "81 0b ?? ?? 01", "81 09 ?? ?? 01", "81 04 ?? ?? ?? ?? ?? ?? ?? ?? 01"),
    max_frame_bytes=LONG_FRAME_BYTES,
    functions=functions.FUNCTIONS,
    subfunctions=functions.SUBFUNCTIONS,
)
