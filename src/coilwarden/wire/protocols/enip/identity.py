"""CIP's identity object, as a device's statements about itself."""

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subroutine
from coilwarden.traffic.records import FIRMWARE, MODEL, SERIAL_NUMBER, VENDOR
from coilwarden.wire.fields import field8, field16, field32
from coilwarden.wire.texts import add_digits, add_letters, start_text, text_as_statement

_REVISION_AT, _SERIAL_NUMBER_AT, _NAME_AT = 6, 10, 15
_ROCKWELL = 1


@subroutine
def state_identity(attributes: Array, packet: Struct, out: Struct) -> None:
    name_end = _NAME_AT + field8(attributes, _NAME_AT - 1)
    if name_end > len(attributes):
        return
    start_text(out)
    if field16(attributes, 0) == _ROCKWELL:
        add_letters(out, b"Rockwell Automation/Allen-Bradley")
    else:
        add_letters(out, b"ODVA vendor ")
        add_digits(out, field16(attributes, 0), 10, 1)
    text_as_statement(out, packet, VENDOR)

    start_text(out)
    add_letters(out, attributes[_NAME_AT:name_end])
    text_as_statement(out, packet, MODEL)

    start_text(out)
    add_digits(out, field8(attributes, _REVISION_AT) & 0x7F, 10, 1)
    add_letters(out, b".")
    add_digits(out, field8(attributes, _REVISION_AT + 1), 10, 2)
    text_as_statement(out, packet, FIRMWARE)

    start_text(out)
    add_digits(out, field32(attributes, _SERIAL_NUMBER_AT), 16, 8)
    text_as_statement(out, packet, SERIAL_NUMBER)
