"""What a Modbus device says of itself."""

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.records import DESCRIPTION, FIRMWARE, MODEL, NAME, ORDER_NUMBER, VENDOR
from coilwarden.wire.octets import byte
from coilwarden.wire.protocols.modbus.functions import (
    ENCAPSULATED,
    READ_DEVICE_ID,
    REPORT_SERVER_ID,
    UMAS,
    UMAS_DONE,
    UMAS_READ_ID,
)
from coilwarden.wire.texts import add_digits, add_letter, letters_as_statement, start_text, text_as_statement

_WEB_ADDRESS = 3
_ABOUT_OBJECT = (VENDOR, ORDER_NUMBER, FIRMWARE, DESCRIPTION, DESCRIPTION, MODEL, NAME)
_OBJECTS_AT = 7
_UMAS_VERSION_AT, _UMAS_MODEL_AT = 11, 26
_LEAST_WORD_LETTERS = 4
_SPACE, _TILDE, _POINT = b" ~."


@subkernel
def _read_objects(pdu: Array, packet: Struct, out: Struct) -> None:
    at = _OBJECTS_AT
    while at + 2 <= len(pdu):
        number = byte(pdu, at)
        end = at + 2 + byte(pdu, at + 1)
        if end <= len(pdu) and number < len(_ABOUT_OBJECT) and number != _WEB_ADDRESS:
            letters_as_statement(out, packet, _ABOUT_OBJECT[number], pdu[at + 2 : end])
        at = end


@subkernel
def _read_server_id(pdu: Array, packet: Struct, out: Struct) -> None:
    """Each maker lays it out differently, so its longest text is taken."""
    longest = pdu[:0]
    start = 2
    for at in range(2, len(pdu)):
        if not _SPACE <= pdu[at] <= _TILDE:
            start = at + 1
        elif at + 1 - start > len(longest):
            longest = pdu[start : at + 1]
    if len(longest) >= _LEAST_WORD_LETTERS:
        letters_as_statement(out, packet, DESCRIPTION, longest)


@subkernel
def _read_umas_identity(pdu: Array, packet: Struct, out: Struct) -> None:
    if len(pdu) <= _UMAS_MODEL_AT or byte(pdu, 2) != UMAS_DONE:
        return
    end = _UMAS_MODEL_AT + byte(pdu, _UMAS_MODEL_AT - 1)
    if end > len(pdu):
        return
    letters_as_statement(out, packet, MODEL, pdu[_UMAS_MODEL_AT:end])
    start_text(out)
    add_digits(out, byte(pdu, _UMAS_VERSION_AT + 1), 16, 1)  # decimal digits, four bits each
    add_letter(out, _POINT)
    add_digits(out, byte(pdu, _UMAS_VERSION_AT), 16, 2)
    text_as_statement(out, packet, FIRMWARE)


@subroutine
def read_identity(pdu: Array, asked: Struct, packet: Struct, out: Struct) -> None:
    """From a response."""
    function = byte(pdu, 0)
    if function == ENCAPSULATED and len(pdu) > 1 and byte(pdu, 1) == READ_DEVICE_ID:
        _read_objects(pdu, packet, out)
    elif function == REPORT_SERVER_ID:
        _read_server_id(pdu, packet, out)
    elif function == UMAS and asked.number and asked.subfunction == UMAS_READ_ID:
        _read_umas_identity(pdu, packet, out)
