"""The points and values of responses. An exception is the high half of a bad status code."""

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.point_names import hash_name
from coilwarden.traffic.records import ABSENT, FIRMWARE, MODEL, NAMED_POINT, VENDOR
from coilwarden.wire.fields import field8, field32
from coilwarden.wire.messages import asked_spans, keep_in_session, kept_in_session
from coilwarden.wire.points import name_asked_points, name_points
from coilwarden.wire.protocols.opcua import services
from coilwarden.wire.protocols.opcua.encoding import (
    BAD_STATUS,
    BOOLEAN,
    DIAGNOSTICS,
    EXTENSION,
    INTEGERS,
    STATUS,
    STRING,
    STRINGS,
    TIME,
    UINT32,
    count_at,
    numeric_node,
    read_data_value,
    skip_fields,
    skip_node,
)
from coilwarden.wire.protocols.opcua.nodes import add_string, alias_key
from coilwarden.wire.protocols.opcua.requests import monitored_key
from coilwarden.wire.protocols.opcua.security import pair_key, read_endpoints
from coilwarden.wire.texts import start_text, text_as_statement

_HEADER = bytes([TIME, UINT32, STATUS, DIAGNOSTICS, STRINGS, EXTENSION])
_STATUS_AT = 12
_BEFORE_NOTIFICATIONS = bytes([UINT32, INTEGERS, BOOLEAN, UINT32, TIME])
_NOTIFICATION = bytes([EXTENSION])
_DATA_CHANGE = 811
# The nodes in which every server describes its build.
_PRODUCT, _MANUFACTURER, _VERSION = (hash_name(node)[0] for node in (b"i=2261", b"i=2263", b"i=2264"))


@subkernel
def _state_build(data: Array, at: int, address: int, packet: Struct, out: Struct) -> None:
    if address in (_PRODUCT, _MANUFACTURER, _VERSION) and field8(data, at) & 1 and field8(data, at + 1) == STRING:
        start_text(out)
        add_string(out, data, at + 2)
        text_as_statement(out, packet, MODEL if address == _PRODUCT else FIRMWARE if address == _VERSION else VENDOR)


@subkernel
def _read_results(data: Array, at: int, packet: Struct, message: Struct, asked: Struct, out: Struct) -> int:
    """Clients ask for attributes that a node may not have, so a read is refused only if all of it is."""
    count, spans = count_at(data, at), asked_spans(asked, out)
    at += 4
    statuses = BAD_STATUS if count else 0
    status = 0
    for place in range(count):
        address = spans[place].address if len(spans) == count else ABSENT
        _state_build(data, at, address, packet, out)
        at, status = read_data_value(data, at, name_points(out, NAMED_POINT, 0, address, 1, False), out)
        statuses &= status
    if statuses:
        message.exception = status >> 16
    return at


@subroutine
def _read_changes(data: Array, subscription: int, message: Struct, out: Struct) -> bool:
    """Whether they fit."""
    pair, at = pair_key(message, out), 4
    for _ in range(count_at(data, 0)):
        monitored = kept_in_session(out, monitored_key(pair, subscription, field32(data, at)), message.time_us)
        span = name_points(out, NAMED_POINT, 0, monitored.numbers[0] if monitored.is_kept else ABSENT, 1, False)
        at = read_data_value(data, at + 4, span, out)[0]
    return at <= len(data)


@subkernel
def _read_notifications(data: Array, at: int, message: Struct, out: Struct) -> int:
    subscription, count_place = field32(data, at), skip_fields(data, at, _BEFORE_NOTIFICATIONS)
    at = count_place + 4
    for _ in range(count_at(data, count_place)):
        end = skip_fields(data, at, _NOTIFICATION)
        body = data[skip_node(data, at) + 5 : end]
        if numeric_node(data, at) == _DATA_CHANGE and not _read_changes(body, subscription, message, out):
            return len(data) + 1
        at = end
    return at


@subkernel
def _keep_aliases(data: Array, at: int, stream: Struct, message: Struct, asked: Struct, out: Struct) -> int:
    count, spans = count_at(data, at), asked_spans(asked, out)
    at += 4
    for place in range(count if count == len(spans) else 0):
        if at < len(data) and numeric_node(data, at) >= 0:
            alias = keep_in_session(out, alias_key(stream, numeric_node(data, at)), message.time_us)
            alias.numbers[0] = spans[place].address
        at = skip_node(data, at)
    return at


@subroutine
def read_response(
    data: Array, at: int, packet: Struct, stream: Struct, message: Struct, asked: Struct, out: Struct
) -> int:
    """The result is how far it was read."""
    service, status = message.function - services.TO_RESPONSE, field32(data, at + _STATUS_AT)
    at = skip_fields(data, at, _HEADER)
    if asked.function != service and message.function != services.FAULT:
        asked = out.asked[0]
    if not status & BAD_STATUS:
        if service == services.READ:
            return _read_results(data, at, packet, message, asked, out)
        if service == services.PUBLISH:
            return _read_notifications(data, at, message, out)
        if service == services.GET_ENDPOINTS:
            return read_endpoints(data, at, packet, message, out)
        if service == services.REGISTER_NODES:
            at = _keep_aliases(data, at, stream, message, asked, out)
        elif service in (services.WRITE, services.DELETE_NODES):
            for place in range(count_at(data, at)):
                status = max(status, field32(data, at + 4 + 4 * place))
        elif service in (services.CALL, services.ADD_NODES, services.BROWSE, services.MONITOR):
            status = field32(data, at + 4) if count_at(data, at) == 1 else 0
    if status & BAD_STATUS:
        message.exception = status >> 16
    name_asked_points(out, asked)
    return at
