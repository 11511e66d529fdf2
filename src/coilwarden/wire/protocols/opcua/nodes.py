"""Nodes as named points, in the specification's own notation: "i=2258", "ns=2;s=Tank.Level"."""

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.records import NAMED_POINT
from coilwarden.wire.fields import field8, field16, field32
from coilwarden.wire.messages import kept_in_session
from coilwarden.wire.points import name_points
from coilwarden.wire.protocols.opcua.encoding import (
    FORM_MASK,
    GUID_NODE,
    STRING_NODE,
    numeric_node,
    skip_node,
    skip_string,
)
from coilwarden.wire.texts import add_digits, add_letter, add_letters, start_text, text_as_address

_VALUE_ATTRIBUTE = 13
_BASE64 = tuple(b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/")
_PADDING, _HYPHEN, _COLON = b"=-:"
_GUID_ORDER = (3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15)


@subroutine
def add_string(out: Struct, data: Array, at: int) -> None:
    add_letters(out, data[at + 4 : skip_string(data, at)])


@subkernel
def _add_base64(out: Struct, octets: Array) -> None:
    for at in range(0, min(len(octets), len(out.text)), 3):
        bits = field8(octets, at) << 16 | field8(octets, at + 1) << 8 | field8(octets, at + 2)
        for place in range(4):
            add_letter(out, _BASE64[bits >> 18 - 6 * place & 63] if at + place <= len(octets) else _PADDING)


@subkernel
def _add_guid(out: Struct, data: Array, at: int) -> None:
    for place in range(len(_GUID_ORDER)):
        if place in (4, 6, 8, 10):
            add_letter(out, _HYPHEN)
        add_digits(out, field8(data, at + _GUID_ORDER[place]), 16, 2)


@subroutine
def spell_node(out: Struct, data: Array, at: int) -> None:
    number, form = numeric_node(data, at), field8(data, at) & FORM_MASK
    namespace = number >> 32 if number >= 0 else field16(data, at + 1)
    start_text(out)
    if namespace:
        add_letters(out, b"ns=")
        add_digits(out, namespace, 10, 1)
        add_letters(out, b";")
    if number >= 0:
        add_letters(out, b"i=")
        add_digits(out, number & 0xFFFFFFFF, 10, 1)
    elif form == STRING_NODE:
        add_letters(out, b"s=")
        add_string(out, data, at + 3)
    elif form == GUID_NODE:
        add_letters(out, b"g=")
        _add_guid(out, data, at + 3)
    else:
        add_letters(out, b"b=")
        _add_base64(out, data[at + 7 : skip_string(data, at + 3)])


@subroutine
def name_text(out: Struct, message: Struct, written: bool) -> Struct:
    return name_points(out, NAMED_POINT, 0, text_as_address(out, message.time_us), 1, written)


@subkernel
def alias_key(stream: Struct, number: int) -> int:
    """For the number that a server gave to a registered node."""
    return int(hash_table.mixed(stream.identity + 1, number))


@subroutine
def name_attribute(out: Struct, stream: Struct, message: Struct, data: Array, at: int, written: bool) -> int:
    """Add a span for a node, an attribute and a range of elements. The result is the end of the three."""
    attribute_at = skip_node(data, at)
    attribute, end = field32(data, attribute_at), skip_string(data, attribute_at + 4)
    elements = data[attribute_at + 8 : end]
    if attribute == _VALUE_ATTRIBUTE and not len(elements) and numeric_node(data, at) >= 0:
        registered = kept_in_session(out, alias_key(stream, numeric_node(data, at)), message.time_us)
        if registered.is_kept:
            name_points(out, NAMED_POINT, 0, registered.numbers[0], 1, written)
            return end
    spell_node(out, data, at)
    if attribute != _VALUE_ATTRIBUTE:
        add_letters(out, b" attribute ")
        add_digits(out, attribute, 10, 1)
    if len(elements):
        first_end = 0
        while first_end < len(elements) and elements[first_end] != _COLON:
            first_end += 1
        add_letters(out, b"[")
        add_letters(out, elements[:first_end])
        add_letters(out, b"]")
    name_text(out, message, written)
    return end
