"""S7comm, inside TPKT and COTP. User data has function 0, and its group and service as the subfunction."""

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.records import ABSENT, BAD_FUNCTION, BAD_LENGTH, PROGRAM_BLOCK
from coilwarden.wire.effects import classify, names_of
from coilwarden.wire.messages import add_message, end_message, request_of, set_sender
from coilwarden.wire.octets import big16, byte
from coilwarden.wire.points import name_asked_points, name_points
from coilwarden.wire.protocols.cotp import DATA_AT, assemble, measure_tpkt, starts_pdu
from coilwarden.wire.protocols.interface import BAD, FROM_CLIENT, FROM_EITHER, NOT_THIS, Protocol
from coilwarden.wire.protocols.s7comm.functions import (
    DOWNLOAD_BLOCK,
    DOWNLOAD_ENDED,
    FORCE_VARIABLE,
    INVOCATIONS,
    INVOKE,
    JOB_CLASSES,
    JOBS,
    MODIFY,
    READ_SYSTEM_STATUS,
    READ_VARIABLE,
    REQUEST_DOWNLOAD,
    SEND_UNCONFIRMED,
    SERVICES,
    START_UPLOAD,
    SUBSCRIPTIONS,
    USER_DATA,
    WRITE_VARIABLE,
    classify_invocation,
    classify_service,
    job_data_at,
)
from coilwarden.wire.protocols.s7comm.identity import read_identity
from coilwarden.wire.protocols.s7comm.items import DONE, name_items, name_variables, read_items
from coilwarden.wire.protocols.s7comm.subscriptions import read_subscription

_MAX_FRAME_BYTES = 2052  # the largest TPDU of COTP's class 0, and its header
_MAGIC, _PLUS_MAGIC = 0x32, 0x72
_KIND_AT, _REFERENCE_AT, _PARAMETER_BYTES_AT, _DATA_BYTES_AT, _ERROR_AT = 1, 4, 6, 8, 10
_JOB, _ACK, _ACK_DATA, _USER_DATA = 1, 2, 3, 7
_PLCS_OWN_JOBS = (DOWNLOAD_BLOCK, DOWNLOAD_ENDED)  # in a download it asks, with numbers of its own
_BLOCK_NAME_AT, _BLOCK_NAME_BYTES = 9, 9
# In the parameters of user data.
_SYNTAX_AT, _GROUP_AT, _SERVICE_AT, _SEQUENCE_AT, _USER_ERROR_AT = 4, 5, 6, 7, 10
_PUSH, _REQUEST = 0, 1
_GROUP_BITS, _MACHINE_TOOL_GROUP, _PEER_GROUP = 0x3F, 0xF, 6
_UNCONFIRMED_SYNTAX = 0x13
_PAYLOAD_AT = 4


@subkernel
def measure(data: Array, from_client: bool, wary: bool) -> int:
    if wary and starts_pdu(data, _PLUS_MAGIC):
        return BAD  # so that S7comm-Plus takes the connection over
    return measure_tpkt(data, wary, _MAX_FRAME_BYTES)


@subkernel
def _header_bytes(pdu: Array) -> int:
    return _ERROR_AT + 2 if byte(pdu, _KIND_AT) in (_ACK, _ACK_DATA) else _ERROR_AT


@subkernel
def _stated_length(pdu: Array) -> int:
    return _header_bytes(pdu) + big16(pdu, _PARAMETER_BYTES_AT) + big16(pdu, _DATA_BYTES_AT)


@subkernel
def probe(data: Array) -> int:
    length = measure(data, True, True)
    pdu = data[DATA_AT:]
    if length < DATA_AT + _ERROR_AT + 2 or _stated_length(pdu) != length - DATA_AT:
        return NOT_THIS
    is_masters_job = byte(pdu, _KIND_AT) == _JOB and byte(pdu, _ERROR_AT) not in _PLCS_OWN_JOBS
    return FROM_CLIENT if is_masters_job else FROM_EITHER


@subkernel
def _exchange(message: Struct, packet: Struct) -> int:
    """Each end numbers its own requests."""
    asking_way = packet.way if message.request else 1 - packet.way
    return message.transaction << 1 | asking_way


@subroutine
def _name_block(name: Array, written: bool, out: Struct) -> None:
    """From a file name such as _0A00001P: a type in hexadecimal, and a number."""
    number = 0
    for at in range(3, 8):
        number = 10 * number + (byte(name, at) & 15)
    digit = byte(name, 2)
    kind = (digit & 15) + (9 if digit > ord("9") else 0)
    name_points(out, PROGRAM_BLOCK, kind, number, 1, written)


@subkernel
def _describe_job(parameters: Array, message: Struct) -> None:
    message.function = byte(parameters, 0)
    classify(message, JOB_CLASSES, byte(parameters, 0))
    if message.function == INVOKE:
        classify_invocation(parameters, message)
    if message.function not in _PLCS_OWN_JOBS:
        set_sender(message, message.request != 0)


@subkernel
def _read_job(parameters: Array, data: Array, message: Struct, out: Struct) -> None:
    function = message.function
    if function in (READ_VARIABLE, WRITE_VARIABLE) and len(parameters) > 1:
        name_items(parameters[2:], byte(parameters, 1), function == WRITE_VARIABLE, message, out)
        if not message.fault:
            read_items(data, message, out)
    elif REQUEST_DOWNLOAD <= function <= START_UPLOAD and len(parameters) >= _BLOCK_NAME_AT + _BLOCK_NAME_BYTES:
        _name_block(parameters[_BLOCK_NAME_AT:], function != START_UPLOAD, out)


@subkernel
def _read_acknowledgement(data: Array, message: Struct, asked: Struct, out: Struct) -> None:
    name_asked_points(out, asked)
    if message.function == READ_VARIABLE:
        read_items(data, message, out)
    elif message.function == WRITE_VARIABLE:
        for code in data:
            if code != DONE:
                message.exception = code


@subkernel
def _describe_user_data(parameters: Array, payload: Array, message: Struct) -> None:
    group = byte(parameters, _GROUP_AT) & _GROUP_BITS
    if group == _GROUP_BITS:
        group = _MACHINE_TOOL_GROUP
    message.subfunction = group << 8 | byte(parameters, _SERVICE_AT)
    message.request = byte(parameters, _GROUP_AT) >> 6 == _REQUEST
    if byte(parameters, _SYNTAX_AT) == _UNCONFIRMED_SYNTAX and not message.request:
        message.subfunction = SEND_UNCONFIRMED
    elif len(parameters) >= _USER_ERROR_AT + 2:
        message.exception = big16(parameters, _USER_ERROR_AT) or ABSENT
    classify_service(payload, message)
    # Two PLCs send each other data as equals, and either end of a machine tool's transfer pushes.
    if message.subfunction >> 8 not in (_PEER_GROUP, _MACHINE_TOOL_GROUP):
        set_sender(message, message.request != 0)


@subroutine
def _read_user_data(
    parameters: Array, payload: Array, message: Struct, packet: Struct, stream: Struct, out: Struct
) -> int:
    """Returns its exchange."""
    _describe_user_data(parameters, payload, message)
    service = message.subfunction
    is_pushed = byte(parameters, _GROUP_AT) >> 6 == _PUSH
    exchange = ABSENT if is_pushed else _exchange(message, packet)
    asked = request_of(stream, message, exchange, out)
    if message.fault or message.exception != ABSENT:
        return exchange
    if service in SUBSCRIPTIONS:
        read_subscription(payload, byte(parameters, _SEQUENCE_AT), is_pushed, message, asked, stream, out)
    elif service == READ_SYSTEM_STATUS and not message.request:
        read_identity(payload, packet, out)
    elif service in (MODIFY, FORCE_VARIABLE) and message.request:
        variables = payload[job_data_at(payload) :]
        read_items(variables[name_variables(variables, out) :], message, out)
    return exchange


@subkernel
def _read_pdu(pdu: Array, message: Struct, packet: Struct, stream: Struct, out: Struct) -> int:
    """Returns its exchange."""
    message.function = USER_DATA
    if len(pdu) < _ERROR_AT or len(pdu) < _header_bytes(pdu):
        message.fault = BAD_LENGTH
        return ABSENT
    kind = byte(pdu, _KIND_AT)
    data_at = _header_bytes(pdu) + big16(pdu, _PARAMETER_BYTES_AT)
    parameters = pdu[_header_bytes(pdu) : data_at]
    data = pdu[data_at:]
    message.transaction = big16(pdu, _REFERENCE_AT)
    if _stated_length(pdu) != len(pdu):
        message.fault = BAD_LENGTH
    if kind == _USER_DATA and len(parameters) > _SEQUENCE_AT:
        return _read_user_data(parameters, data[_PAYLOAD_AT:], message, packet, stream, out)
    if kind not in (_JOB, _ACK, _ACK_DATA):
        message.fault = BAD_FUNCTION
        return ABSENT
    message.request = kind == _JOB
    if kind != _JOB:
        message.exception = big16(pdu, _ERROR_AT) or ABSENT
    if len(parameters):
        _describe_job(parameters, message)
    exchange = _exchange(message, packet)
    asked = request_of(stream, message, exchange, out)
    if not len(parameters) and asked.number:
        message.function = asked.function
    if message.fault:
        return exchange
    if message.request:
        _read_job(parameters, data, message, out)
    else:
        _read_acknowledgement(data, message, asked, out)
    return exchange


@subkernel
def decode(frame: Array, packet: Struct, stream: Struct, assembly: Array, out: Struct) -> None:
    length = assemble(frame, stream.sides[packet.way], assembly, out)
    if length and byte(assembly, 0) == _MAGIC:
        message = add_message(stream, packet, length, 0, out)
        exchange = _read_pdu(assembly[:length], message, packet, stream, out)
        end_message(stream, message, exchange, out)


PROTOCOL = Protocol(
    name="s7comm",
    code=4,
    title="S7comm",
    ports=(102,),
    measure=measure,
    decode=decode,
    probe=probe,
    openings=("03 00 ?? ?? 02 f0 80 32",),
    header_bytes=DATA_AT + 13,
    max_frame_bytes=_MAX_FRAME_BYTES,
    functions=names_of(JOBS),
    subfunctions={USER_DATA: names_of(SERVICES), INVOKE: names_of(INVOCATIONS)},
    shares_port=True,
)
