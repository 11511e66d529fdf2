"""OPC UA's frames: the handshake, the opening of a channel, and the chunks of messages."""

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.records import ABSENT, BAD_LENGTH
from coilwarden.wire.fields import field8, field32
from coilwarden.wire.messages import add_message, end_message, request_of, set_sender
from coilwarden.wire.octets import byte, copy_bytes, little32
from coilwarden.wire.protocols.interface import (
    BAD,
    FROM_CLIENT,
    FROM_EITHER,
    FROM_SERVER,
    LONG_FRAME_BYTES,
    MORE,
    NOT_THIS,
    SHORT_FRAME_BYTES,
)
from coilwarden.wire.protocols.opcua import security, services
from coilwarden.wire.protocols.opcua.encoding import STRING, numeric_node, skip_fields, skip_node
from coilwarden.wire.protocols.opcua.nodes import add_string, name_text
from coilwarden.wire.protocols.opcua.requests import read_request
from coilwarden.wire.protocols.opcua.responses import read_response
from coilwarden.wire.texts import add_letters, start_text

TYPES = ("HEL", "ACK", "ERR", "RHE", "OPN", "CLO", "MSG")
_TYPES = tuple(int.from_bytes(name.encode(), "little") for name in TYPES)
_HELLO, _ACKNOWLEDGE, _ERROR, _REVERSE_HELLO, _OPEN, _CLOSE, _MESSAGE = range(len(TYPES))
HANDSHAKES = {_HELLO: "hello", _ACKNOWLEDGE: "acknowledge", _ERROR: "error", _REVERSE_HELLO: "reverse hello"}
_FINAL, _CONTINUED, _ABORTED = b"FCA"
_SIZE_AT, _HEADER_BYTES, _POLICY_AT, _SEQUENCE_AT, _URL_AT = 4, 8, 12, 16, 28
_REQUEST_NUMBER_AT, _SERVICE_AT = 4, 8  # in a body, which starts with its sequence number
_MAX_CHUNK_BYTES = 1 << 28
_SECURITY_HEADER = bytes([STRING, STRING, STRING])
_WHOLE, _DOUBTFUL = range(2)  # a body that is cut or may hold signatures is doubtful


@subroutine
def _type_of(data: Array) -> int:
    """Of the first type that starts with these bytes, or ABSENT."""
    letters = field8(data, 0) | field8(data, 1) << 8 | field8(data, 2) << 16
    mask = (1 << 8 * min(len(data), 3)) - 1
    for kind in range(len(_TYPES) - 1, -1, -1):
        if _TYPES[kind] & mask == letters:
            return kind
    return ABSENT


@subkernel
def measure(data: Array, from_client: bool, wary: bool) -> int:
    if _type_of(data) == ABSENT:
        return BAD
    if len(data) < _HEADER_BYTES:
        return MORE
    size = little32(data, _SIZE_AT)
    if byte(data, 3) not in (_FINAL, _CONTINUED, _ABORTED) or not _HEADER_BYTES < size <= _MAX_CHUNK_BYTES:
        return BAD
    length = size if size <= LONG_FRAME_BYTES else SHORT_FRAME_BYTES  # `decode` skips the rest
    return length if length <= len(data) else MORE


@subkernel
def probe(data: Array) -> int:
    length, kind = measure(data, True, True), _type_of(data)
    if length == BAD or len(data) < _SEQUENCE_AT:
        return NOT_THIS
    role = services.role_of(numeric_node(data, _SEQUENCE_AT + _SERVICE_AT))
    if kind in (_MESSAGE, _CLOSE) and role != services.UNKNOWN and byte(data, _SEQUENCE_AT + _SERVICE_AT):
        return FROM_CLIENT if role == services.REQUEST else FROM_SERVER
    if length != len(data):
        return NOT_THIS
    return FROM_CLIENT if kind == _HELLO else FROM_SERVER if kind < _OPEN else FROM_EITHER


@subroutine
def _read_handshake(frame: Array, kind: int, packet: Struct, stream: Struct, out: Struct) -> None:
    stream.client_way = packet.way if kind == _HELLO else 1 - packet.way  # even where the server made the connection
    message = add_message(stream, packet, len(frame), 0, out)
    message.function = 0
    message.subfunction = kind
    exchange = ABSENT if kind == _REVERSE_HELLO else 1 << 32
    request_of(stream, message, exchange, out)
    if kind == _HELLO:
        start_text(out)
        add_string(out, frame, _URL_AT)
        name_text(out, message, False)
    elif kind == _ERROR:
        message.exception = field32(frame, _HEADER_BYTES) >> 16
    end_message(stream, message, exchange, out)


@subroutine
def _read_body(body: Array, state: int, packet: Struct, stream: Struct, message: Struct, out: Struct) -> int:
    """The result is the number that it shares with its response."""
    service = numeric_node(body, _SERVICE_AT)
    role = services.role_of(service)
    message.function = service
    message.operation = services.OPERATIONS[service]
    message.request = role == services.REQUEST
    set_sender(message, role == services.REQUEST)
    exchange = field32(body, _REQUEST_NUMBER_AT)
    message.transaction = exchange & 0x7FFFFFFF
    at = skip_node(body, _SERVICE_AT)
    if message.request:
        at = read_request(body, at, stream, message, out)
    else:
        at = read_response(body, at, packet, stream, message, request_of(stream, message, exchange, out), out)
    if at > len(body) and state == _WHOLE:
        message.fault = BAD_LENGTH
    elif at > len(body):
        out.is_overfull = True
    return ABSENT if service == services.CLOSE_CHANNEL else exchange


@subkernel
def _is_readable(body: Array) -> bool:
    """Whether a channel encrypts as well as signs is itself a secret, so only the content tells."""
    return services.role_of(numeric_node(body, _SERVICE_AT)) != services.UNKNOWN


@subroutine
def _read_opening(frame: Array, packet: Struct, stream: Struct, out: Struct) -> None:
    """Its point is the security policy."""
    message = add_message(stream, packet, len(frame), 0, out)
    policy = security.policy_at(frame, _POLICY_AT)
    signature_bytes = security.signature_bytes_of(policy)
    body = frame[skip_fields(frame, _POLICY_AT, _SECURITY_HEADER) :]
    exchange = ABSENT
    if _is_readable(body) and not signature_bytes:
        exchange = _read_body(body, _WHOLE, packet, stream, message, out)
    else:
        message.function = services.OPEN_CHANNEL + (0 if message.request else services.TO_RESPONSE)
        message.fault = 0 if signature_bytes and len(body) else BAD_LENGTH
    if not message.fault:
        security.keep_channel(stream, message, signature_bytes, out)
    if out.span_count == message.first_span:
        start_text(out)
        add_letters(out, b"security policy ")
        add_letters(out, policy)
        name_text(out, message, False)
    end_message(stream, message, exchange, out)


@subroutine
def _read_message(body: Array, state: int, packet: Struct, stream: Struct, out: Struct) -> None:
    is_readable = _is_readable(body)
    if not is_readable and not security.signature_bytes_on(stream, packet.time_us, out):
        out.lost_bytes += len(body)  # a vendor's own service, or chunks whose first was missed
        return
    message = add_message(stream, packet, _SEQUENCE_AT + len(body), 0, out)
    exchange = _read_body(body, state, packet, stream, message, out) if is_readable else ABSENT
    end_message(stream, message, exchange, out)


@subroutine
def _assemble(frame: Array, packet: Struct, stream: Struct, assembly: Array, out: Struct) -> None:
    """A chunk of a message that has several. `next_segment` holds the state of the body so far."""
    side, body = stream.sides[packet.way], frame[_SEQUENCE_AT:]
    if not side.assembled and not _is_readable(body):
        return
    signature_bytes = security.signature_bytes_on(stream, packet.time_us, out)
    if not side.assembled:
        side.next_segment = _DOUBTFUL if signature_bytes == ABSENT else _WHOLE
    if not side.assembled or field32(body, 0) == little32(assembly, 0) + 1:
        piece = body[_SERVICE_AT if side.assembled else 0 : max(_SERVICE_AT, len(body) - max(0, signature_bytes))]
        kept = piece[: min(len(assembly), LONG_FRAME_BYTES) - side.assembled]
        copy_bytes(assembly, side.assembled, kept)
        side.assembled += len(kept)
        if len(kept) == len(piece) and not side.skip_bytes:
            copy_bytes(assembly, 0, body[:_REQUEST_NUMBER_AT])  # so the next in sequence is taken
            return
    side.next_segment = _DOUBTFUL


@subroutine
def _finish(packet: Struct, stream: Struct, assembly: Array, state: int, out: Struct) -> None:
    side = stream.sides[packet.way]
    _read_message(assembly[: side.assembled], state, packet, stream, out)
    side.assembled = 0


@subkernel
def decode(frame: Array, packet: Struct, stream: Struct, assembly: Array, out: Struct) -> None:
    kind, side, body = _type_of(frame), stream.sides[packet.way], frame[_SEQUENCE_AT:]
    side.skip_bytes = little32(frame, _SIZE_AT) - len(frame)
    if side.assembled and field32(body, _REQUEST_NUMBER_AT) != field32(assembly, _REQUEST_NUMBER_AT):
        _finish(packet, stream, assembly, _DOUBTFUL, out)  # its last chunk was missed
    if kind < _OPEN:
        _read_handshake(frame, kind, packet, stream, out)
    elif kind == _OPEN:
        _read_opening(frame, packet, stream, out)
    elif byte(frame, 3) == _ABORTED:
        side.assembled = 0
    elif byte(frame, 3) == _FINAL and not side.assembled:
        _read_message(body, _DOUBTFUL if side.skip_bytes else _WHOLE, packet, stream, out)
    else:
        _assemble(frame, packet, stream, assembly, out)
        if byte(frame, 3) == _FINAL:
            _finish(packet, stream, assembly, int(side.next_segment), out)
