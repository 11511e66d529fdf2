"""S7comm-Plus, of S7-1200 and S7-1500 controllers, inside ISO transport. Siemens has not published it.

Functions are read, and of their content only what shows a program transfer, a change of mode or the CPU's identity. A
notification has function 0. A record of TLS has no function.
"""

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, slicer, subkernel, subroutine
from coilwarden.traffic import records
from coilwarden.traffic.records import ABSENT, BAD_LENGTH, CONTROL, OTHER, PROGRAM, PROGRAM_BLOCK, READ, WRITE
from coilwarden.wire.fields import field8
from coilwarden.wire.messages import add_message, end_message, request_of, set_sender
from coilwarden.wire.octets import big16, big32, byte, signed
from coilwarden.wire.points import name_points
from coilwarden.wire.protocols.cotp import DATA_AT, MAX_TPKT_BYTES, assemble, measure_tpkt, starts_pdu
from coilwarden.wire.protocols.interface import BAD, FROM_CLIENT, FROM_EITHER, FROM_SERVER, NOT_THIS, Protocol
from coilwarden.wire.texts import add_letters, start_text, text_as_statement

_MAGIC, _HEADER_BYTES = 0x72, 4
_WITH_DIGEST, _SYSTEM_EVENT, _KEEP_ALIVE = 3, 0xFE, 0xFF  # in the place of the version
_DIGEST_BYTES = 32
_REQUEST, _RESPONSE, _NOTIFICATION, _OLD_RESPONSE = 0x31, 0x32, 0x33, 0x02
_FUNCTION_AT, _SEQUENCE_AT, _RESULT_AT, _OBJECT_AT = 3, 7, 10, 14
_EXPLORE, _CREATE, _DELETE, _SET, _GET, _GET_LINK = 0x4BB, 0x4CA, 0x4D4, 0x4F2, 0x4FC, 0x524
_SET_MANY, _GET_MANY, _BEGIN, _INVOKE, _SET_PART, _GET_PART = 0x542, 0x54C, 0x556, 0x56B, 0x57C, 0x586
_FIRST_FUNCTION, _LAST_FUNCTION = 0x4B1, 0x5FF
_PROJECT_OBJECTS = (1, 2, 3)  # its root, its hardware and its program
_EXECUTION_UNIT, _FIRST_DYNAMIC_OBJECT = 52, 0x100
_BLOCK_OBJECTS = 0x8A  # the first byte of a block's object. Its type and its number follow
_BLOCK_TYPES = ((0x32, 8), (0x0E, 10), (0x13, 12), (0x12, 14))  # OB, DB, FC and FB, and S7comm's codes for them
_REQUESTED_MODE, _INTEGER_VALUE = b"\x90\x77", b"\x00\x08"  # attribute 2167
_STOP_MODE, _RUN_MODE = 1, 3
_VERSION_TEXT = b"\x82\x3f\x00\x15"  # attribute 319, such as "1;6ES7 214-1HE30-0XB0 ;V2.2"
_SPACE = ord(" ")
_CLASSIC_MAGIC = 0x32
_TLS_RECORDS = (0x14, 0x15, 0x16, 0x17)


@subkernel
def measure(data: Array, from_client: bool, wary: bool) -> int:
    if wary and starts_pdu(data, _CLASSIC_MAGIC):
        return BAD  # so that S7comm takes the connection over
    return measure_tpkt(data, wary, MAX_TPKT_BYTES)


@subroutine
def _end_of(data: Array, at: int, wanted: bytes) -> int:
    """Where these bytes first end, from `at` on. Past the data's end if they are not there."""
    for start in range(at, len(data) - len(wanted) + 1):
        matched = 0
        while matched < len(wanted) and data[start + matched] == wanted[matched]:
            matched += 1
        if matched == len(wanted):
            return start + matched
    return len(data) + 1


@subkernel
def _is_tls(pdu: Array) -> bool:
    return field8(pdu, 0) in _TLS_RECORDS and field8(pdu, 1) == 3 and 1 <= field8(pdu, 2) <= 4


@slicer
def _content(pdu: Array) -> Array:
    content = pdu[_HEADER_BYTES : _HEADER_BYTES + (field8(pdu, 2) << 8 | field8(pdu, 3))]
    has_digest = field8(pdu, 1) == _WITH_DIGEST and field8(content, 0) == _DIGEST_BYTES
    return content[1 + _DIGEST_BYTES :] if has_digest else content


@subroutine
def _function_of(content: Array) -> int:
    """ABSENT for a later fragment of a long message, which has no mark of its own."""
    if len(content) > _RESULT_AT and byte(content, 0) in (_REQUEST, _RESPONSE, _OLD_RESPONSE):
        function = big16(content, _FUNCTION_AT)
        if _FIRST_FUNCTION <= function <= _LAST_FUNCTION:
            return function
    is_notification = field8(content, 0) == _NOTIFICATION and field8(content, 5) == 4 and not field8(content, 6)
    return 0 if is_notification else ABSENT


@subkernel
def probe(data: Array) -> int:
    length = measure(data, True, True)
    pdu = data[DATA_AT:length]
    if length < DATA_AT + _HEADER_BYTES:
        return NOT_THIS
    if _is_tls(pdu):
        return FROM_EITHER if len(pdu) > 5 and 5 + big16(pdu, 3) == len(pdu) else NOT_THIS
    if len(pdu) - big16(pdu, 2) not in (_HEADER_BYTES, 2 * _HEADER_BYTES) or _function_of(_content(pdu)) == ABSENT:
        return NOT_THIS
    return FROM_CLIENT if byte(_content(pdu), 0) == _REQUEST else FROM_SERVER


@subroutine
def _name_block(content: Array, at: int, out: Struct) -> None:
    if at + 4 <= len(content) and byte(content, at) == _BLOCK_OBJECTS:
        for own_code, code in _BLOCK_TYPES:
            if byte(content, at + 1) == own_code:
                name_points(out, PROGRAM_BLOCK, code, big16(content, at + 2), 1, True)


@subkernel
def _classify_setting(content: Array, target: int, message: Struct) -> None:
    """Sessions and subscriptions are objects too, and setting them changes nothing in the plant."""
    if target < _FIRST_DYNAMIC_OBJECT or target >> 31:
        message.operation = WRITE
    mode_at = _end_of(content, _OBJECT_AT + 4, _REQUESTED_MODE)
    if target == _EXECUTION_UNIT and mode_at <= len(content):
        mode = field8(content, _end_of(content, mode_at, _INTEGER_VALUE))
        message.operation = CONTROL
        message.subfunction = mode
        message.effect = records.MODE_CHANGE
        if mode in (_STOP_MODE, _RUN_MODE):
            message.effect = records.STOP if mode == _STOP_MODE else records.RESTART


@subkernel
def _classify_request(content: Array, message: Struct, out: Struct) -> None:
    function = message.function
    target = big32(content, _OBJECT_AT) if len(content) >= _OBJECT_AT + 4 else _FIRST_DYNAMIC_OBJECT
    is_download = False
    if function in (_SET, _SET_MANY, _SET_PART):
        _classify_setting(content, target, message)
    elif function == _CREATE and target in _PROJECT_OBJECTS:
        is_download = True
        _name_block(content, _end_of(content, _OBJECT_AT + 4, b"\xa1"), out)
    elif function == _DELETE and target >> 24 == _BLOCK_OBJECTS:
        is_download = True
        _name_block(content, _OBJECT_AT, out)
    elif function == _BEGIN:
        is_download = _end_of(content, _OBJECT_AT, b"DLTransaction") <= len(content)
    if is_download:
        message.operation = PROGRAM
        message.effect = records.DOWNLOAD


@subkernel
def _error_of(content: Array) -> int:
    """A result comes in groups of seven bits, but for a ninth of eight. Its lowest 16 are negative for errors."""
    result = 0
    for place in range(9):
        group = field8(content, _RESULT_AT + place)
        result = result << 8 | group if place == 8 else result << 7 | group & 0x7F
        if group < 0x80:
            break
    return -signed(result, 16) if signed(result, 16) < 0 else ABSENT


@subroutine
def _state_identity(content: Array, packet: Struct, out: Struct) -> None:
    at = _end_of(content, _RESULT_AT, _VERSION_TEXT)
    text = content[at + 1 : at + 1 + field8(content, at)]
    start = _end_of(text, 0, b";")
    for about in (records.ORDER_NUMBER, records.FIRMWARE):
        end = _end_of(text, start, b";")
        part = text[start : end - 1]
        while len(part) and part[-1] == _SPACE:
            part = part[:-1]
        start_text(out)
        add_letters(out, part)
        text_as_statement(out, packet, about)
        start = end


@subkernel
def _read_function(content: Array, packet: Struct, stream: Struct, message: Struct, out: Struct) -> int:
    """The result is the number that a request shares with its response."""
    function = message.function
    message.request = byte(content, 0) == _REQUEST
    set_sender(message, message.request != 0)
    message.operation = READ if function in (0, _EXPLORE, _GET, _GET_LINK, _GET_MANY, _GET_PART) else OTHER
    if not function:
        return ABSENT
    message.transaction = exchange = big16(content, _SEQUENCE_AT)
    if message.request:
        _classify_request(content, message, out)
        return exchange
    request_of(stream, message, exchange, out)
    message.exception = _error_of(content)
    if function == _CREATE:
        _state_identity(content, packet, out)
    return exchange


@subkernel
def decode(frame: Array, packet: Struct, stream: Struct, assembly: Array, out: Struct) -> None:
    pdu = assembly[: assemble(frame, stream.sides[packet.way], assembly, out)]
    side, is_plain = stream.sides[packet.way], field8(pdu, 0) == _MAGIC
    if not is_plain and not _is_tls(pdu):
        out.lost_bytes += len(pdu)
        return
    content, version = _content(pdu), field8(pdu, 1)
    function = _function_of(content) if is_plain else ABSENT
    is_signal = is_plain and version in (_SYSTEM_EVENT, _KEEP_ALIVE)
    if is_plain and not is_signal:
        follows_fragment = side.next_segment
        side.next_segment = len(pdu) >= _HEADER_BYTES and len(pdu) == _HEADER_BYTES + big16(pdu, 2)  # no trailer yet
        if function == ABSENT:
            out.lost_bytes += 0 if follows_fragment else len(pdu)
            return
    message = add_message(stream, packet, len(pdu), 0, out)
    exchange = ABSENT
    if is_signal:
        message.function = 0
        message.subfunction = version
    elif is_plain:
        message.function = function
        message.fault = BAD_LENGTH if _HEADER_BYTES + big16(pdu, 2) > len(pdu) else 0
        exchange = _read_function(content, packet, stream, message, out)
    end_message(stream, message, exchange, out)


_FUNCTIONS = {
    0: "notification",
    0x4B1: "error",
    _EXPLORE: "explore",
    _CREATE: "create object",
    _DELETE: "delete object",
    _SET: "set variable",
    _GET: "get variable",
    0x506: "add link",
    0x51A: "remove link",
    _GET_LINK: "get link",
    _SET_MANY: "set variables",
    _GET_MANY: "get variables",
    _BEGIN: "begin sequence",
    0x560: "end sequence",
    _INVOKE: "invoke",
    _SET_PART: "set variable in parts",
    _GET_PART: "get variable in parts",
    0x590: "get addresses",
    0x59A: "abort",
    0x5B3: "start TLS",
}
_MODES = {_STOP_MODE: "PLC stop", _RUN_MODE: "PLC start"}

PROTOCOL = Protocol(
    name="s7plus",
    code=11,
    title="S7comm-Plus",
    ports=(102,),
    measure=measure,
    decode=decode,
    probe=probe,
    openings=("03 00 ?? ?? 02 f0 80 72", "03 00 ?? ?? 02 f0 80 1? 03 0?"),
    max_frame_bytes=MAX_TPKT_BYTES,
    functions=_FUNCTIONS,
    subfunctions={0: {_SYSTEM_EVENT: "system event", _KEEP_ALIVE: "keep alive"}, _SET: _MODES, _SET_MANY: _MODES},
    shares_port=True,
)
