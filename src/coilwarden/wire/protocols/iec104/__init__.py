"""IEC 60870-5-104. The function is the type of the ASDU, and the subfunction its cause of transmission.

A frame with no ASDU has function 0, and its first control byte as the subfunction.
"""

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel
from coilwarden.traffic.records import ABSENT, BAD_FUNCTION, BAD_LENGTH, WRITE
from coilwarden.wire.effects import classify, names_of
from coilwarden.wire.messages import add_message, end_message, request_of, set_sender
from coilwarden.wire.octets import big32, byte, little16
from coilwarden.wire.protocols.iec104.library import (
    ACKNOWLEDGE,
    CLASSES,
    ELEMENTS,
    END_OF_INITIALIZATION,
    FIRST_COMMAND,
    FUNCTIONS,
    LINK_CONTROLS,
    START,
    STARTED,
    STOP,
    STOPPED,
    TEST,
    UNKNOWN,
)
from coilwarden.wire.protocols.iec104.objects import (
    ADDRESS_BYTES,
    CAUSE_AT,
    OBJECTS_AT,
    UNIT_AT,
    address_at,
    classify_request,
    has_due_length,
    read_objects,
)
from coilwarden.wire.protocols.interface import BAD, FROM_EITHER, MORE, NOT_THIS, Protocol
from coilwarden.wire.roles import mark_side, seems_master, was_opened_by

_MAX_FRAME_BYTES = 255
_FIRST_BYTE = 0x68
_CONTROL_AT, _ASDU_AT = 2, 6
_HAS_NO_ASDU = 1
_LINK_CONTROLS = tuple(LINK_CONTROLS)
_CAUSE, _IS_NEGATIVE = 0x3F, 0x40
_ASKING_CAUSES, _CONFIRMING_CAUSES, _FIRST_REFUSAL = (6, 8), (7, 9), 44


@subkernel
def _fault(frame: Array) -> int:
    control = byte(frame, _CONTROL_AT)
    if control & _HAS_NO_ASDU:
        if len(frame) != _ASDU_AT:
            return BAD_LENGTH
        return 0 if control in _LINK_CONTROLS else BAD_FUNCTION
    if len(frame) < _ASDU_AT + OBJECTS_AT or not has_due_length(frame[_ASDU_AT:]):
        return BAD_LENGTH
    return 0 if byte(frame, _ASDU_AT) else BAD_FUNCTION


@subkernel
def measure(data: Array, from_client: bool, wary: bool) -> int:
    if byte(data, 0) != _FIRST_BYTE or (len(data) > 1 and not 4 <= byte(data, 1) <= _MAX_FRAME_BYTES - 2):
        return BAD
    if len(data) < 2 or len(data) < 2 + byte(data, 1):
        return MORE
    length = 2 + byte(data, 1)
    return BAD if wary and _fault(data[:length]) else length


@subkernel
def probe(data: Array) -> int:
    """Each message tells its own sender, so that no first one can turn a stream round."""
    length = measure(data, True, True)
    if length <= 0 or (length < len(data) and byte(data, length) != _FIRST_BYTE):
        return NOT_THIS
    control = byte(data, _CONTROL_AT)
    if control == ACKNOWLEDGE:
        return FROM_EITHER if not byte(data, 3) and not byte(data, 4) & 1 else NOT_THIS
    if control & _HAS_NO_ASDU:
        return NOT_THIS if big32(data, _CONTROL_AT) & 0xFFFFFF else FROM_EITHER
    return NOT_THIS if ELEMENTS[byte(data, _ASDU_AT)].coding == UNKNOWN else FROM_EITHER


@subkernel
def _describe_link(control: int, message: Struct, way: int, stream: Struct) -> None:
    if control in (START, STOP, STARTED, STOPPED):
        mark_side(stream.sides[way], control in (START, STOP))
        set_sender(message, control in (START, STOP))
    else:
        set_sender(message, seems_master(stream, way))
    message.function = 0
    message.subfunction = control
    message.request = control in (START, STOP, TEST)


@subkernel
def _is_from_master(code: int, cause: int, way: int, stream: Struct) -> bool:
    is_report = code < FIRST_COMMAND or code == END_OF_INITIALIZATION
    if ELEMENTS[code].coding != UNKNOWN and (is_report or cause in _ASKING_CAUSES):
        mark_side(stream.sides[way], not is_report)
        return not is_report
    # Some devices obey a command whatever its cause, so a client's own reports cannot make it an answer.
    if CLASSES[code, 0] >= WRITE and was_opened_by(stream, way) and not stream.sides[1 - way].has_asked:
        return True
    return seems_master(stream, way)


@subkernel
def _describe_asdu(asdu: Array, message: Struct, way: int, stream: Struct) -> int:
    code = message.function = byte(asdu, 0)
    cause = message.subfunction = byte(asdu, CAUSE_AT) & _CAUSE
    message.unit = little16(asdu, UNIT_AT)
    request = _is_from_master(code, cause, way, stream)
    set_sender(message, request)
    message.request = request
    classify(message, CLASSES, code)
    if request:
        classify_request(asdu, message)
        is_paired = cause in _ASKING_CAUSES
    else:
        if byte(asdu, CAUSE_AT) & _IS_NEGATIVE or cause >= _FIRST_REFUSAL:
            message.exception = cause
        is_paired = cause in _CONFIRMING_CAUSES or cause >= _FIRST_REFUSAL
    if not is_paired or len(asdu) < OBJECTS_AT + ADDRESS_BYTES:
        return ABSENT
    return code << 40 | message.unit << 24 | address_at(asdu, OBJECTS_AT)


@subkernel
def decode(frame: Array, packet: Struct, stream: Struct, assembly: Array, out: Struct) -> None:
    message = add_message(stream, packet, len(frame), _fault(frame), out)
    control = byte(frame, _CONTROL_AT)
    asdu = frame[_ASDU_AT:]
    exchange = ABSENT
    if control & _HAS_NO_ASDU or len(asdu) < OBJECTS_AT:
        _describe_link(control, message, packet.way, stream)
    else:
        message.transaction = little16(frame, _CONTROL_AT) >> 1  # the sender's sequence number
        message.counter_bits = 15
        exchange = _describe_asdu(asdu, message, packet.way, stream)
        request_of(stream, message, exchange, out)
        if not message.fault:
            read_objects(asdu, out)
    end_message(stream, message, exchange, out)


PROTOCOL = Protocol(
    name="iec104",
    code=3,
    title="IEC-104",
    ports=(2404,),
    measure=measure,
    decode=decode,
    probe=probe,
    openings=("68",),
    header_bytes=_ASDU_AT + OBJECTS_AT,
    max_frame_bytes=_MAX_FRAME_BYTES,
    functions=names_of(FUNCTIONS),
    subfunctions={0: LINK_CONTROLS},
    subfunction_is_cause=True,
    rates_values=True,
)
