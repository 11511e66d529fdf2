"""The points and values of requests."""

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.records import NO_SECURITY, NODE_CHANGE
from coilwarden.wire.fields import claim_values, field32
from coilwarden.wire.messages import keep_in_session
from coilwarden.wire.protocols.opcua import services
from coilwarden.wire.protocols.opcua.encoding import (
    BOOLEAN,
    DOUBLE,
    EXTENSION,
    NODE,
    QUALIFIED_NAME,
    STRING,
    TIME,
    UINT32,
    count_at,
    numeric_node,
    read_data_value,
    read_variant,
    skip_fields,
    skip_node,
    skip_string,
)
from coilwarden.wire.protocols.opcua.nodes import add_string, name_attribute, name_text, spell_node
from coilwarden.wire.protocols.opcua.security import has_fallen_back, pair_key
from coilwarden.wire.texts import start_text

_HEADER = bytes([NODE, TIME, UINT32, UINT32, STRING, UINT32, EXTENSION])
_BEFORE_READS = bytes([DOUBLE, UINT32])
_BEFORE_MONITORED = bytes([UINT32, UINT32])
_BEFORE_BROWSES = bytes([NODE, TIME, UINT32, UINT32])
_BROWSE = bytes([NODE, UINT32, NODE, BOOLEAN, UINT32, UINT32])
_NEW_NODE = bytes([NODE, QUALIFIED_NAME, UINT32, EXTENSION, NODE])
_MONITORING = bytes([UINT32, DOUBLE, EXTENSION, UINT32, BOOLEAN])
_WITH_ITEMS = (
    *(services.READ, services.WRITE, services.CALL, services.MONITOR, services.BROWSE, services.REGISTER_NODES),
    *(services.ADD_NODES, services.DELETE_NODES),
)


@subkernel
def monitored_key(pair: int, subscription: int, handle: int) -> int:
    return int(hash_table.mixed(hash_table.mixed(pair, subscription), handle))


@subkernel
def _read_call(data: Array, at: int, message: Struct, out: Struct) -> int:
    """The point is the method, and its values are the numbers among the arguments."""
    at = skip_node(data, at)
    spell_node(out, data, at)
    span, first_value = name_text(out, message, True), out.value_count
    arguments_at = skip_node(data, at)
    at = arguments_at + 4
    for _ in range(count_at(data, arguments_at)):
        at = read_variant(data, at, out)
    claim_values(out, span, first_value)
    return at


@subkernel
def _read_new_node(data: Array, at: int, message: Struct, out: Struct) -> int:
    at = skip_node(data, skip_node(data, at))  # its parent, and the reference from there
    if numeric_node(data, at) & 0xFFFFFFFF:
        spell_node(out, data, at)
    else:  # the server is to choose the number, so only its name is known
        start_text(out)
        add_string(out, data, skip_node(data, at) + 2)
    name_text(out, message, True)
    return skip_fields(data, at, _NEW_NODE)


@subkernel
def _read_attribute(data: Array, at: int, subscription: int, stream: Struct, message: Struct, out: Struct) -> int:
    service = message.function
    at = name_attribute(out, stream, message, data, at, service == services.WRITE)
    span = out.spans[out.span_count - 1]
    if service == services.WRITE:
        return read_data_value(data, at, span, out)[0]
    at = skip_string(data, at + 2)  # the name of an encoding
    if service == services.READ:
        return at
    at += 4  # the mode of monitoring
    if at < len(data):
        key = monitored_key(pair_key(message, out), subscription, field32(data, at))
        keep_in_session(out, key, message.time_us).numbers[0] = span.address
    return skip_fields(data, at, _MONITORING)


@subkernel
def _read_item(data: Array, at: int, subscription: int, stream: Struct, message: Struct, out: Struct) -> int:
    service = message.function
    if service in (services.READ, services.WRITE, services.MONITOR):
        return _read_attribute(data, at, subscription, stream, message, out)
    if service == services.CALL:
        return _read_call(data, at, message, out)
    if service == services.ADD_NODES:
        return _read_new_node(data, at, message, out)
    spell_node(out, data, at)
    name_text(out, message, service == services.DELETE_NODES)
    if service == services.BROWSE:
        return skip_fields(data, at, _BROWSE)
    return skip_node(data, at) + (1 if service == services.DELETE_NODES else 0)


@subroutine
def read_request(data: Array, at: int, stream: Struct, message: Struct, out: Struct) -> int:
    """The result is how far it was read."""
    service = message.function
    at = skip_fields(data, at, _HEADER)
    if service in (services.ADD_NODES, services.DELETE_NODES):
        message.effect = NODE_CHANGE
    elif service in (services.CREATE_SESSION, services.ACTIVATE_SESSION) and has_fallen_back(stream, message, out):
        message.effect = NO_SECURITY
    if service not in _WITH_ITEMS:
        return at
    subscription = field32(data, at)
    if service == services.READ:
        at = skip_fields(data, at, _BEFORE_READS)
    elif service == services.MONITOR:
        at = skip_fields(data, at, _BEFORE_MONITORED)
    elif service == services.BROWSE:
        at = skip_fields(data, at, _BEFORE_BROWSES)
    count = count_at(data, at)
    at += 4
    while count and at <= len(data):
        at = _read_item(data, at, subscription, stream, message, out)
        count -= 1
    return at
