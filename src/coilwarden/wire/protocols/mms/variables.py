"""The points of MMS's reads, writes, controls and reports."""

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.records import (
    ABSENT,
    CONTROL,
    DISABLE_REPORTS,
    HOUSEKEEPING,
    NAMED_POINT,
    NO_EFFECT,
    OTHER,
    WRITE,
)
from coilwarden.wire.effects import add_effect
from coilwarden.wire.messages import asked_spans
from coilwarden.wire.octets import big16, byte
from coilwarden.wire.points import begin_values, end_values, name_asked_points, name_points
from coilwarden.wire.protocols import ber
from coilwarden.wire.protocols.ber import BROKEN, CONSTRUCTED, END, Element
from coilwarden.wire.protocols.iec61850_data import BIT_STRING, FAILURE, VISIBLE_STRING, add_data_set, add_numbers
from coilwarden.wire.protocols.mms.functions import OF_DATA_SET, OPERATED
from coilwarden.wire.protocols.mms.names import functional_constraint, spell_object, spell_variable
from coilwarden.wire.texts import add_digits, add_letter, add_letters, start_text, text_as_address

_VARIABLES, _DATA_SET = 0xA0, 0xA1
_ASKED_FOR, _RESULTS = 0xA1, 0xA1
_CONTROL, _GOOSE = int.from_bytes(b"CO"), int.from_bytes(b"GO")
_REPORTS = int.from_bytes(b"BR"), int.from_bytes(b"RP")
_REPORT, _ENABLED = int.from_bytes(b"RPT"), int.from_bytes(b"Ena")
_NUMBER_SIGN = ord("#")
# The bits of a report's options, in the order of the fields that they announce. Segments have two fields.
_FIELDS = (1, 2, 4, 6, 7, 8, 9, 9)
_HAS_DATA_SET, _HAS_REFERENCES = 4, 5


@subroutine
def _add_point(data: Array, value: Element, address: int, written: bool, out: Struct) -> bool:
    begin_values(out, address, written)
    is_whole = add_numbers(data, value, out)
    end_values(out)
    return is_whole and value.tag > END


@subroutine
def _add_set(data: Array, first: Element, address: int, written: bool, out: Struct) -> bool:
    begin_values(out, address, written)
    is_whole = add_data_set(data, first, out)
    end_values(out)
    return is_whole


@subroutine
def name_read(data: Array, service: Element, message: Struct, out: Struct) -> bool:
    """Like the others here, it returns whether all could be read."""
    listed = ber.inside(data, ber.member(data, service, _ASKED_FOR))
    entry = ber.inside(data, listed)
    if listed.tag == _DATA_SET:
        message.subfunction = OF_DATA_SET
    while entry.tag > END:
        if listed.tag == _DATA_SET:
            spell_object(data, entry, out)
        else:
            spell_variable(data, entry, out)
        name_points(out, NAMED_POINT, 0, text_as_address(out, message.time_us), 1, False)
        entry = ber.after(data, entry)
    return listed.tag > END and entry.tag != BROKEN


@subroutine
def read_results(data: Array, service: Element, message: Struct, asked: Struct, out: Struct) -> bool:
    """A read is refused if none of its variables could be read."""
    results, spans = ber.member(data, service, _RESULTS), asked_spans(asked, out)
    value = ber.inside(data, results)
    if value.tag == FAILURE:
        message.exception = ber.unsigned_of(data, value) & 0xFF
    if asked.subfunction == OF_DATA_SET and len(spans):
        return _add_set(data, value, spans[0].address, False, out)
    place = 0
    while value.tag > END:
        if value.tag != FAILURE:
            message.exception = ABSENT
        if not _add_point(data, value, spans[place].address if place < len(spans) else ABSENT, False, out):
            return False
        value = ber.after(data, value)
        place += 1
    return results.tag > END and value.tag != BROKEN


@subroutine
def read_write_results(data: Array, service: Element, message: Struct, asked: Struct, out: Struct) -> None:
    name_asked_points(out, asked)
    failure = ber.member(data, service, FAILURE)
    if failure.tag == FAILURE:
        message.exception = ber.unsigned_of(data, failure) & 0xFF


@subkernel
def _three_letters(data: Array, at: int) -> int:
    return big16(data, at) << 8 | byte(data, at + 2)


@subkernel
def _is_report(data: Array, name: Element) -> bool:
    return name.end - name.start == 3 and _three_letters(data, name.start) == _REPORT


@subroutine
def _read_report(data: Array, identifier: Element, message: Struct, out: Struct) -> bool:
    """Its members go by their references if it has them. Else by their numbers in its data set, or in itself."""
    options = ber.after(data, identifier)
    field, name = ber.after(data, options), identifier
    for bit in _FIELDS:
        if ber.has_bit(data, options, bit):
            name = field if bit == _HAS_DATA_SET else name
            field = ber.after(data, field)
    included = field
    if identifier.tag != VISIBLE_STRING or options.tag != BIT_STRING or included.tag != BIT_STRING:
        return False
    has_references = ber.has_bit(data, options, _HAS_REFERENCES)
    reference = value = ber.after(data, included)
    for number in range(ber.bit_count(data, included) if has_references else 0):
        if ber.has_bit(data, included, number):
            value = ber.after(data, value)
    for number in range(ber.bit_count(data, included)):
        if not ber.has_bit(data, included, number):
            continue
        start_text(out)
        if has_references:
            add_letters(out, data[reference.start : reference.end])
            reference = ber.after(data, reference)
        else:
            add_letters(out, data[name.start : min(name.end, name.start + len(out.text))])
            add_letter(out, _NUMBER_SIGN)
            add_digits(out, number + 1, 10, 1)
        if not _add_point(data, value, text_as_address(out, message.time_us), False, out):
            return False
        value = ber.after(data, value)
    return True


@subkernel
def _is_switched_off(data: Array, value: Element, out: Struct) -> bool:
    return _three_letters(out.text[:], out.text_length - 3) == _ENABLED and not ber.unsigned_of(data, value)


@subkernel
def _class_write(data: Array, constraint: int, value: Element, message: Struct, out: Struct) -> None:
    """Setting up a report is how a client subscribes. RptEna and GoEna switch reports and GOOSE on and off."""
    if constraint == _CONTROL:
        message.subfunction = OPERATED
        add_effect(message, CONTROL, NO_EFFECT)
    elif (constraint in _REPORTS or constraint == _GOOSE) and _is_switched_off(data, value, out):
        add_effect(message, WRITE, DISABLE_REPORTS)
    else:
        add_effect(message, WRITE, HOUSEKEEPING if constraint in _REPORTS else NO_EFFECT)


@subroutine
def read_listed(data: Array, service: Element, message: Struct, out: Struct) -> bool:
    """A write or an information report: names, and then their values."""
    listed, written = ber.inside(data, service), message.request != 0
    entry, value = ber.inside(data, listed), ber.inside(data, ber.after(data, listed))
    if listed.tag == _DATA_SET:
        if not written and _is_report(data, entry):
            return _read_report(data, value, message, out)
        if written:
            message.subfunction = OF_DATA_SET
        spell_object(data, entry, out)
        return _add_set(data, value, text_as_address(out, message.time_us), written, out)
    is_whole = listed.tag == _VARIABLES
    if written and entry.tag > END:
        message.operation = OTHER  # its variables tell
    while entry.tag > END:
        spell_variable(data, entry, out)
        constraint = functional_constraint(out)
        if written:
            _class_write(data, constraint, value, message, out)
        # After its value a control has its sender, a count and the time, which are not the process's.
        own = ber.inside(data, value) if constraint == _CONTROL and value.tag & CONSTRUCTED else value
        is_whole &= _add_point(data, own, text_as_address(out, message.time_us), written, out)
        entry, value = ber.after(data, entry), ber.after(data, value)
    return is_whole and entry.tag != BROKEN
