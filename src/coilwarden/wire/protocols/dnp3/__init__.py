"""DNP3. A message is one application fragment, and is classed by its function and by every object in it."""

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel
from coilwarden.traffic.records import ABSENT, BAD_FUNCTION, BAD_LENGTH, CONTROL, EXECUTE, SELECT, TCP, UDP, WRITE
from coilwarden.wire.effects import classify, names_of
from coilwarden.wire.messages import add_message, end_message, request_of, set_sender
from coilwarden.wire.octets import big16, byte, little16
from coilwarden.wire.protocols.dnp3.library import (
    AUTHENTICATE,
    AUTHENTICATION_RESPONSE,
    CLASSES,
    CONFIRM,
    FUNCTIONS,
    LAST_REQUEST,
    RESPONSE,
    UNSOLICITED,
)
from coilwarden.wire.protocols.dnp3.link import ADDRESS_BYTES, MAX_FRAME_BYTES, assemble, measure, probe
from coilwarden.wire.protocols.dnp3.objects import read_objects
from coilwarden.wire.protocols.interface import Protocol

_REQUEST_HEADER_BYTES, _RESPONSE_HEADER_BYTES = 2, 4
_REFUSALS = 0b111  # among the internal indications
_SELECT, _OPERATE = 3, 4
_SEQUENCE_BITS, _FIRST_FRAGMENT = 4, 0x80


@subkernel
def _describe(addresses: Array, fragment: Array, message: Struct) -> int:
    if len(fragment) < _REQUEST_HEADER_BYTES:
        message.fault = BAD_LENGTH
        return ABSENT
    function = message.function = byte(fragment, 1)
    request = function < RESPONSE
    set_sender(message, request)  # an outstation may be the one that connects
    message.request = request
    message.unit = little16(addresses, 0 if request else 2)
    message.transaction = byte(fragment, 0) & 15
    if LAST_REQUEST < function < RESPONSE or function > AUTHENTICATION_RESPONSE:
        message.fault = BAD_FUNCTION
    elif not request and len(fragment) < _RESPONSE_HEADER_BYTES:
        message.fault = BAD_LENGTH
    elif not request:
        message.subfunction = big16(fragment, 2)  # the internal indications
        message.exception = message.subfunction & _REFUSALS or ABSENT
    classify(message, CLASSES, function)
    if function in (CONFIRM, UNSOLICITED):
        return ABSENT
    if request and function != AUTHENTICATE:
        message.counter_bits = _SEQUENCE_BITS
        message.stage = SELECT if function == _SELECT else EXECUTE if function == _OPERATE else 0
    # A challenge and its reply come between a command and its response, with the same number.
    authenticates = 1 if function in (AUTHENTICATE, AUTHENTICATION_RESPONSE) else 0
    return authenticates << 20 | message.unit << 4 | message.transaction


@subkernel
def decode(frame: Array, packet: Struct, stream: Struct, assembly: Array, out: Struct) -> None:
    length = assemble(frame, stream.sides[packet.way], assembly)
    if length < 0:
        add_message(stream, packet, len(frame), -length, out)
    if length <= 0:
        return
    fragment = assembly[ADDRESS_BYTES:length]
    message = add_message(stream, packet, len(fragment), 0, out)
    exchange = _describe(assembly, fragment, message)
    asked = request_of(stream, message, exchange, out)
    if len(fragment) and not byte(fragment, 0) & _FIRST_FRAGMENT:
        message.is_unasked = False  # only the first fragment of a response has its request's number
    if not message.fault:
        header_bytes = _REQUEST_HEADER_BYTES if message.request else _RESPONSE_HEADER_BYTES
        read_objects(fragment[header_bytes:], message, packet, out)
    if asked.operation in (WRITE, CONTROL):  # the response repeats the command
        for place in range(message.first_span, out.span_count):
            out.spans[place].written = True
    end_message(stream, message, exchange, out)


PROTOCOL = Protocol(
    name="dnp3",
    code=2,
    title="DNP3",
    ports=(20000,),
    measure=measure,
    decode=decode,
    probe=probe,
    openings=("05 64",),
    max_frame_bytes=MAX_FRAME_BYTES,
    functions=names_of(FUNCTIONS),
    transports=(TCP, UDP),
    rates_values=True,
)
