"""What an S7 PLC says of itself in its system status lists."""

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.records import DESCRIPTION, FIRMWARE, MODEL, NAME, ORDER_NUMBER, SERIAL_NUMBER
from coilwarden.wire.octets import big16, byte
from coilwarden.wire.texts import add_digits, add_letter, letters_as_statement, start_text, text_as_statement

_LIST_AT, _RECORD_BYTES_AT, _RECORDS_AT = 1, 4, 8
_MODULE_LIST, _MODULE_RECORD_BYTES = 0x11, 28
_COMPONENT_LIST, _COMPONENT_RECORD_BYTES = 0x1C, 34
_MODULE, _FIRMWARE = 1, 7
_TEXT_AT, _ORDER_NUMBER_BYTES, _VERSION_AT = 2, 20, 25
_COMPONENTS = ((1, NAME), (2, DESCRIPTION), (5, SERIAL_NUMBER), (7, MODEL))
_POINT = ord(".")


@subkernel
def _read_module(record: Array, packet: Struct, out: Struct) -> None:
    if byte(record, 1) == _MODULE:
        letters_as_statement(out, packet, ORDER_NUMBER, record[_TEXT_AT : _TEXT_AT + _ORDER_NUMBER_BYTES])
    elif byte(record, 1) == _FIRMWARE:
        start_text(out)
        for at in range(_VERSION_AT, _MODULE_RECORD_BYTES):
            if at > _VERSION_AT:
                add_letter(out, _POINT)
            add_digits(out, byte(record, at), 10, 1)
        text_as_statement(out, packet, FIRMWARE)


@subroutine
def read_identity(payload: Array, packet: Struct, out: Struct) -> None:
    """From the first part of a list, which has all that names a PLC."""
    if len(payload) < _RECORDS_AT:
        return
    size = big16(payload, _RECORD_BYTES_AT)
    is_of_modules = byte(payload, _LIST_AT) == _MODULE_LIST and size == _MODULE_RECORD_BYTES
    if not is_of_modules and (byte(payload, _LIST_AT) != _COMPONENT_LIST or size != _COMPONENT_RECORD_BYTES):
        return
    for end in range(_RECORDS_AT + size, len(payload) + 1, size):
        record = payload[end - size : end]
        if is_of_modules:
            _read_module(record, packet, out)
            continue
        for index, about in _COMPONENTS:
            if byte(record, 1) == index:
                letters_as_statement(out, packet, about, record[_TEXT_AT:])
