"""The objects' properties that a service names, with their values. One walk serves all services, from a table."""

from typing import NamedTuple

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic import records
from coilwarden.traffic.records import ABSENT, CONTROL, NAMED_POINT, PROGRAM, WRITE
from coilwarden.wire.effects import add_effect
from coilwarden.wire.octets import byte
from coilwarden.wire.points import begin_values, end_values, name_points
from coilwarden.wire.protocols.bacnet.functions import UNCONFIRMED
from coilwarden.wire.protocols.bacnet.names import INSTANCE_BITS, spell_point
from coilwarden.wire.protocols.bacnet.tags import (
    APPLICATION,
    BROKEN,
    CLOSING,
    CONTEXT,
    END,
    OPENING,
    STRING,
    Tag,
    read_list,
    tag_at,
    unsigned_of,
)
from coilwarden.wire.texts import add_letters, start_text, text_as_address, text_as_statement

_NONE = -1
_DEVICE, _PROGRAM, _NETWORK_PORT = 8, 16, 56
_IDENTIFIER, _PROGRAM_CHANGE, _IP_ADDRESS = 75, 90, 400
_NUMBER_MASK = 0xFFFFFFFF
_UTF8 = 0
# By the value that is written to program-change: ready, load, run, halt, restart, unload.
_PROGRAM_EFFECTS = (0, records.DOWNLOAD, records.RESTART, records.STOP, records.RESTART, records.DOWNLOAD)
_STATED = {77: records.NAME, 121: records.VENDOR, 70: records.MODEL, 44: records.FIRMWARE, 372: records.SERIAL_NUMBER}
_ABOUT = np.full(max(_STATED) + 1, ABSENT)
_ABOUT[list(_STATED)] = list(_STATED.values())


class _Place(NamedTuple):
    station_length: int
    identifier: int  # of the object
    value_tag: int


def _layouts() -> Array:
    """By service, for its request and then its answer: the tags of the object, the list, the property and the value.

    The tag after the property's is its index.
    """
    table = np.full((2 * UNCONFIRMED, 2, 4), _NONE)
    table[[8, 9, 12, 15], 0] = table[12, 1] = 0, _NONE, 1, 3  # lists' elements, read and write property
    table[[14, 16], 0] = 0, 1, 0, 2  # read and write several
    table[14, 1] = 0, 1, 2, 4
    table[[1, UNCONFIRMED + 2], 0] = 2, 4, 0, 2  # change of value
    table[[5, 28], 0] = 1, 4, 0, _NONE  # subscribe
    table[26] = 0, _NONE, 1, _NONE  # read range
    table[[2, UNCONFIRMED + 3], 0] = 2, _NONE, _NONE, _NONE  # event
    return table


_LAYOUTS = _layouts()


@subkernel
def _class_write(data: Array, identifier: int, property_number: int, value: Tag, message: Struct) -> None:
    kind = identifier >> INSTANCE_BITS
    if kind == _PROGRAM and property_number == _PROGRAM_CHANGE:
        change = unsigned_of(data, value)
        effect = _PROGRAM_EFFECTS[change] if 0 <= change < len(_PROGRAM_EFFECTS) else 0
        add_effect(message, PROGRAM if effect == records.DOWNLOAD else CONTROL, effect)
    elif property_number == _IP_ADDRESS or (kind == _DEVICE and property_number == _IDENTIFIER):
        add_effect(message, WRITE, records.ADDRESS_CHANGE)
    elif kind == _NETWORK_PORT:
        add_effect(message, WRITE, records.CONFIGURE)


@subkernel
def _state_identity(data: Array, property_number: int, value: Tag, packet: Struct, out: Struct) -> None:
    about = _ABOUT[property_number] if property_number < len(_ABOUT) else ABSENT
    is_text = value.form == APPLICATION and value.number == STRING and value.end > value.start
    if about != ABSENT and is_text and byte(data, value.start) == _UTF8:
        start_text(out)
        add_letters(out, data[value.start + 1 : value.end])
        text_as_statement(out, packet, about)


@subkernel
def _read_property(data: Array, tag: Tag, place: _Place, packet: Struct, message: Struct, out: Struct) -> Tag:
    """Returns the tag that follows it, its index and its value."""
    property_number, index = unsigned_of(data, tag) & _NUMBER_MASK, ABSENT
    following, written = tag_at(data, tag.end), message.operation >= WRITE
    if following.form == CONTEXT and following.number == tag.number + 1:
        index = unsigned_of(data, following) & _NUMBER_MASK
        following = tag_at(data, following.end)
    spell_point(place.station_length, place.identifier, property_number, index, out)
    begin_values(out, text_as_address(out, message.time_us), written)
    if following.form == OPENING and following.number == place.value_tag:
        value = tag_at(data, following.end)
        following = read_list(data, following, True, out)
        is_own_device = place.identifier >> INSTANCE_BITS == _DEVICE and not place.station_length
        if written:
            _class_write(data, place.identifier, property_number, value, message)
        elif is_own_device and not message.request:
            _state_identity(data, property_number, value, packet, out)
    end_values(out)
    return following


@subroutine
def read_properties(
    data: Array, service: int, is_answer: bool, station_length: int, packet: Struct, message: Struct, out: Struct
) -> bool:
    """The text starts with the station's name. Returns whether all could be read."""
    object_tag, list_tag, property_tag, value_tag = _LAYOUTS[service, 1 if is_answer else 0]
    if object_tag == _NONE:
        return True
    identifier, in_list = ABSENT, False
    tag = tag_at(data, 0)
    while tag.form > END:
        may_be_property = identifier != ABSENT and (in_list or list_tag == _NONE)
        if tag.form == CONTEXT and tag.number == property_tag and may_be_property:
            tag = _read_property(data, tag, _Place(station_length, identifier, value_tag), packet, message, out)
        elif tag.form == OPENING and tag.number != list_tag:
            tag = read_list(data, tag, False, out)
        else:
            if tag.form == CONTEXT and tag.number == object_tag and not in_list:
                identifier = unsigned_of(data, tag) & _NUMBER_MASK
            elif tag.form in (OPENING, CLOSING):
                in_list = tag.form == OPENING
            tag = tag_at(data, tag.end)
    if identifier != ABSENT and out.span_count == message.first_span:
        name_object(station_length, identifier, message, out)
    return tag.form != BROKEN and not in_list and identifier != ABSENT


@subkernel
def name_object(station_length: int, identifier: int, message: Struct, out: Struct) -> None:
    spell_point(station_length, identifier & _NUMBER_MASK, ABSENT, ABSENT, out)
    name_points(out, NAMED_POINT, 0, text_as_address(out, message.time_us), 1, False)
