"""CIP services, through any nesting of multiple service packets and routed messages."""

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.records import ABSENT, BAD_LENGTH, BAD_VALUE, WRITE
from coilwarden.wire.effects import add_effect
from coilwarden.wire.fields import field8, field16, field32
from coilwarden.wire.messages import asked_spans, keep_in_session, kept_in_session
from coilwarden.wire.protocols.enip import codes, pccc
from coilwarden.wire.protocols.enip.data import give_replied, name_requested, noted_service
from coilwarden.wire.protocols.enip.meanings import meaning_of
from coilwarden.wire.protocols.enip.paths import object_of, slot_of

_PARTIAL_TRANSFER, _EMBEDDED_ERROR = 0x06, 0x1E
_ROUTED_AT = 4  # in an unconnected send, past its timeout and the length


@subkernel
def connection_of(stream: Struct, identifier: int, now_us: int, out: Struct) -> int:
    """One number for both directions of a connection, or 0 if its opening was not seen."""
    return kept_in_session(out, hash_table.mixed(stream.identity, identifier), now_us).numbers[0]


@subroutine
def _keep_connection(stream: Struct, data: Array, now_us: int, out: Struct) -> None:
    for at in (0, 4):
        entry = keep_in_session(out, hash_table.mixed(stream.identity, field32(data, at)), now_us)
        entry.numbers[0] = field32(data, 0)


@subroutine
def _push(out: Struct, message: Struct, depth: int, start: int, end: int) -> int:
    """Put a service on the stack of those that are still to be read. The result is the stack's depth."""
    if depth == len(out.stack):
        message.fault = BAD_VALUE
        return depth
    out.stack[depth] = start << 32 | end
    return depth + 1


@subkernel
def _bounds(entry: int) -> tuple[int, int]:
    return entry >> 32, entry & 0xFFFFFFFF


@subroutine
def _push_packet(out: Struct, message: Struct, depth: int, services: Array, start: int, end: int) -> int:
    """The services of a multiple service packet, last first. They cannot overlap, so each byte is read once."""
    count = field16(services[:end], start)
    first = start + 2 + 2 * count
    if first > end:
        message.fault = BAD_LENGTH
        return depth
    for place in range(count, 0, -1):
        at = start + field16(services, start + 2 * place)
        if first <= at < end:
            depth = _push(out, message, depth, at, end)
            end = at
        else:
            message.fault = BAD_VALUE
    return depth


@subkernel
def _push_routed(out: Struct, message: Struct, depth: int, services: Array, start: int, end: int) -> int:
    length = field16(services, start + 2)
    inner_end = start + _ROUTED_AT + length
    if inner_end > end or not length:
        message.fault = BAD_LENGTH
    route_at = inner_end + length % 2 + 2
    message.unit = slot_of(services[route_at : min(end, route_at + 2 * field8(services, route_at - 2))])
    return _push(out, message, depth, start + _ROUTED_AT, min(inner_end, end))


@subkernel
def _read_request(out: Struct, message: Struct, service: int, target: tuple, path: Array, data: Array) -> None:
    cip_class, instance, attribute, _ = target
    if service == codes.EXECUTE_PCCC and cip_class == codes.PCCC:
        subfunction, operation, effect = pccc.read_request(out, message, data)
    else:
        subfunction = cip_class
        if service == codes.SET_LIST and field16(data, 0) == 1:
            attribute = field16(data, 2)
        operation, effect = meaning_of(service, cip_class, attribute, field8(data, 0))
        if len(path) and cip_class != codes.CONNECTION_MANAGER:
            name_requested(out, message, service, cip_class, instance, path, data, operation >= WRITE)
    is_first = message.function == ABSENT
    if add_effect(message, operation, effect) or is_first:
        message.function = service
        message.subfunction = subfunction


@subroutine
def read_requests(services: Array, message: Struct, out: Struct) -> None:
    message.function = ABSENT
    depth = _push(out, message, 0, 0, len(services))
    while depth:
        depth -= 1
        start, end = _bounds(out.stack[depth])
        service = field8(services, start) & ~codes.IS_REPLY
        data_at = start + 2 + 2 * field8(services, start + 1)
        if data_at > end:
            message.fault = BAD_LENGTH
            continue
        path = services[start + 2 : data_at]
        target = object_of(path)
        cip_class, _, _, is_whole = target
        if not is_whole:
            message.fault = BAD_VALUE
        if service == codes.MULTIPLE:
            depth = _push_packet(out, message, depth, services, data_at, end)
        elif service == codes.UNCONNECTED_SEND and cip_class == codes.CONNECTION_MANAGER:
            depth = _push_routed(out, message, depth, services, data_at, end)
        else:
            _read_request(out, message, service, target, path, services[data_at:end])
    if message.function == ABSENT:
        message.function = field8(services, 0)
        message.subfunction = ABSENT


@subkernel
def _name_reply(message: Struct, asked: Struct, service: int) -> None:
    """After the service that named its request."""
    if asked.number and service == asked.function:
        message.function = service
        message.subfunction = asked.subfunction
    elif message.function == ABSENT:
        message.function = service


@subroutine
def read_replies(services: Array, packet: Struct, stream: Struct, message: Struct, asked: Struct, out: Struct) -> None:
    """They come in the order of the requests. A routed request's reply has no wrapping, unless the route failed."""
    message.function = message.subfunction = ABSENT
    if asked.number:
        message.unit = asked.unit
    spans, answered = asked_spans(asked, out), 0
    depth = _push(out, message, 0, 0, len(services))
    while depth:
        depth -= 1
        start, end = _bounds(out.stack[depth])
        service, status = field8(services, start) & ~codes.IS_REPLY, field8(services, start + 2)
        at = start + 4 + 2 * field8(services, start + 3)
        if at > end:
            message.fault = BAD_LENGTH
            continue
        if service == codes.MULTIPLE and status in (0, _PARTIAL_TRANSFER, _EMBEDDED_ERROR) and at < end:
            depth = _push_packet(out, message, depth, services, at, end)
            continue
        _name_reply(message, asked, service)
        if not status and service == codes.EXECUTE_PCCC and asked.subfunction >= codes.PCCC_COMMAND:
            status, header_bytes = pccc.read_reply(services[at:end])
            at += header_bytes
        elif status == _PARTIAL_TRANSFER:
            status = 0
        if status:
            message.exception = status
            at = end
        elif service in (codes.FORWARD_OPEN, codes.LARGE_FORWARD_OPEN):
            _keep_connection(stream, services[at:end], packet.time_us, out)
        if answered < len(spans) and noted_service(spans[answered]) == service:
            give_replied(out, packet, spans[answered], services[at:end])
            answered += 1
    if message.function == ABSENT:
        message.function = field8(services, 0) & ~codes.IS_REPLY
