"""One MMS PDU to one message."""

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.records import (
    ABSENT,
    BAD_FUNCTION,
    BAD_LENGTH,
    FIRMWARE,
    MODEL,
    NAMED_POINT,
    PROGRAM,
    READ,
    VENDOR,
    WRITE,
)
from coilwarden.wire.messages import add_message, end_message, request_of, set_sender
from coilwarden.wire.points import name_points
from coilwarden.wire.protocols import ber
from coilwarden.wire.protocols.ber import CONSTRUCTED, END, INTEGER, SEQUENCE, Element
from coilwarden.wire.protocols.mms import functions, variables
from coilwarden.wire.protocols.mms.functions import DOINGS, ERROR, PDU_FUNCTION, REJECT, REQUEST, RESPONSE, UNCONFIRMED
from coilwarden.wire.texts import add_letters, start_text, text_as_address, text_as_statement

_CONTEXT_CLASS = 0x80
_INVOKE_ID, _SERVICE_ERROR, _DESTINATION_FILE = 0x80, 0xA2, 0xA2
_STRINGS = (0x19, 0x1A, 0x80)
_IDENTITY = (VENDOR, MODEL, FIRMWARE)
_INVOKE_MASK = 0x7FFFFFFF


@subkernel
def _describe_service(service: Element, message: Struct) -> None:
    if service.tag <= END:
        message.fault = BAD_LENGTH
    elif not service.tag & _CONTEXT_CLASS or service.number >= PDU_FUNCTION:
        message.fault = BAD_FUNCTION
    else:
        message.function = service.number
        message.operation, message.effect = DOINGS[service.number]


@subroutine
def _describe(data: Array, pdu: Element, message: Struct) -> Element:
    """Returns its service, or the error in its place."""
    kind, first = pdu.number, ber.inside(data, pdu)
    if not pdu.tag & _CONTEXT_CLASS or kind > functions.CONCLUDE_ERROR:
        message.fault = BAD_FUNCTION
        return first
    if kind == UNCONFIRMED:
        _describe_service(first, message)
        message.subfunction, message.request = functions.REPORTED, False
        message.operation, message.effect = READ, 0
        return first
    if kind >= functions.CANCEL_REQUEST:
        step = (kind - functions.CANCEL_REQUEST) % 3  # each has a request, a response and an error
        message.function, message.request = PDU_FUNCTION + kind - step, step == 0
        message.exception = 0 if step == 2 else ABSENT
        return first
    message.request = kind == REQUEST
    service = first
    if first.tag in (INTEGER, _INVOKE_ID):
        message.transaction = ber.unsigned_of(data, first) & _INVOKE_MASK
        service = ber.after(data, first)
    if kind in (ERROR, REJECT):
        cause = ber.member(data, pdu, _SERVICE_ERROR) if kind == ERROR else service
        message.function = PDU_FUNCTION + kind
        message.exception = ber.leaf_at(data, cause.start, cause.end).number if kind == ERROR else cause.number
        return service
    if service.tag == SEQUENCE and kind == REQUEST:  # conditions for carrying it out
        service = ber.after(data, service)
    _describe_service(service, message)
    message.maintenance = message.operation == PROGRAM
    if kind == REQUEST and message.function not in functions.SERVER_MAY_ASK:
        set_sender(message, True)
    return service


@subroutine
def _name_subject(data: Array, service: Element, message: Struct, out: Struct) -> None:
    """The program, domain or file that a request is about."""
    if message.function == functions.OBTAIN_FILE:
        service = ber.member(data, service, _DESTINATION_FILE)
    name = service
    if service.tag & CONSTRUCTED:
        name = ber.leaf_at(data, service.start, service.end)
        if name.tag not in _STRINGS:
            return
    if name.end > name.start and data[name.start] >= ord(" "):  # else it is the number of a transfer
        start_text(out)
        add_letters(out, data[name.start : name.end])
        name_points(out, NAMED_POINT, 0, text_as_address(out, message.time_us), 1, False)


@subroutine
def _state_identity(data: Array, service: Element, packet: Struct, out: Struct) -> None:
    for place, about in enumerate(_IDENTITY):
        text = ber.member(data, service, _CONTEXT_CLASS + place)
        start_text(out)
        add_letters(out, data[text.start : text.end])
        text_as_statement(out, packet, about)


@subkernel
def _read_request(data: Array, service: Element, message: Struct, out: Struct) -> bool:
    if message.function == functions.READ_VARIABLES:
        return variables.name_read(data, service, message, out)
    if message.function == functions.WRITE_VARIABLES:
        return variables.read_listed(data, service, message, out)
    if message.effect and message.operation > WRITE:
        _name_subject(data, service, message, out)
    return True


@subkernel
def _read_response(data: Array, service: Element, message: Struct, asked: Struct, packet: Struct, out: Struct) -> bool:
    if message.function == functions.READ_VARIABLES:
        return variables.read_results(data, service, message, asked, out)
    if message.function == functions.WRITE_VARIABLES:
        variables.read_write_results(data, service, message, asked, out)
    elif message.function == functions.IDENTIFY:
        _state_identity(data, service, packet, out)
    return True


@subroutine
def read_pdu(data: Array, pdu: Element, packet: Struct, stream: Struct, out: Struct) -> None:
    message = add_message(stream, packet, pdu.end - pdu.start, 0, out)
    service = _describe(data, pdu, message)
    asking_way = packet.way if message.request else 1 - packet.way  # each end numbers its own requests
    exchange = ABSENT if message.transaction == ABSENT else message.transaction << 1 | asking_way
    asked = request_of(stream, message, exchange, out)
    if asked.number and (pdu.number != RESPONSE or message.function == asked.function):
        message.function, message.subfunction = asked.function, asked.subfunction
    is_whole = True
    if message.fault:
        pass
    elif pdu.number == REQUEST:
        is_whole = _read_request(data, service, message, out)
    elif pdu.number == RESPONSE:
        is_whole = _read_response(data, service, message, asked, packet, out)
    elif pdu.number == UNCONFIRMED and message.function == functions.INFORMATION_REPORT:
        is_whole = variables.read_listed(data, service, message, out)
    if not is_whole:
        message.fault = BAD_LENGTH
    end_message(stream, message, exchange, out)
