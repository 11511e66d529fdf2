"""CIP paths: the object that a request is for, and its name as a point."""

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subroutine
from coilwarden.traffic.records import ABSENT
from coilwarden.wire.fields import field8, field16, field32
from coilwarden.wire.protocols.enip import codes
from coilwarden.wire.texts import add_digits, add_letter, add_letters, start_text

# The first five are the types of logical segments.
_CLASS, _INSTANCE, _MEMBER, _CONNECTION_POINT, _ATTRIBUTE, _SYMBOL, _PORT, _OTHER = range(8)
_PORT_SEGMENT, _LOGICAL_SEGMENT, _NETWORK_SEGMENT, _SYMBOLIC_SEGMENT = range(4)
_KEY, _ANSI_SYMBOL = 0x34, 0x91
_KEY_BYTES = 10
_IS_LONG = 0x10
_EXTENDED_PORT = 0x0F
_DOT, _COMMA, _OPENING_BRACKET, _CLOSING_BRACKET = b".,[]"


@subroutine
def _segment(path: Array, at: int) -> tuple[int, int, int]:
    """Its kind, its number or the place of its letters, and its end."""
    first, second = field8(path, at), field8(path, at + 1)
    family = first >> 5
    if first == _ANSI_SYMBOL:
        return _SYMBOL, at + 2, at + 2 + second
    if first == _KEY:
        return _OTHER, 0, at + _KEY_BYTES
    if family == _LOGICAL_SEGMENT:
        kind, form = first >> 2 & 7, first & 3
        kind = kind if kind <= _ATTRIBUTE else _OTHER
        if not form:
            return kind, second, at + 2
        return kind, field16(path, at + 2) if form == 1 else field32(path, at + 2), at + 2 + 2 * form
    if family == _PORT_SEGMENT:
        end = at + (4 if first & _EXTENDED_PORT == _EXTENDED_PORT else 2)
        return (_OTHER, 0, end + second) if first & _IS_LONG else (_PORT, field8(path, end - 1), end)
    if family == _SYMBOLIC_SEGMENT:
        return _SYMBOL, at + 1, at + 1 + (first & 0x1F)
    if family == _NETWORK_SEGMENT and not first & _IS_LONG:
        return _OTHER, 0, at + 2
    return _OTHER, 0, at + 2 + 2 * second


@subroutine
def object_of(path: Array) -> tuple[int, int, int, bool]:
    """The innermost class, its instance, the attribute, and whether the segments fit the path. A tag is a symbol."""
    cip_class = instance = attribute = ABSENT
    at = 0
    while at < len(path):
        kind, number, end = _segment(path, at)
        if kind == _CLASS:
            cip_class = number & 0xFFFF
        elif kind == _INSTANCE:
            instance = number
        elif kind == _ATTRIBUTE:
            attribute = number
        elif kind == _SYMBOL and cip_class in (ABSENT, codes.PROGRAM):
            cip_class = codes.SYMBOL
        at = end + end % 2
    return cip_class, instance, attribute, at == len(path)


@subroutine
def slot_of(route: Array) -> int:
    """The address at the last hop that has a short one, as a backplane does."""
    slot = ABSENT
    at = 0
    while at < len(route):
        kind, number, end = _segment(route, at)
        slot = number if kind == _PORT else slot
        at = end + end % 2
    return slot


@subroutine
def spell_attribute(out: Struct, attribute: int) -> None:
    add_letters(out, b" attribute ")
    add_digits(out, attribute, 10, 1)


@subroutine
def spell_path(out: Struct, path: Array) -> None:
    """Such as "Program:Main.Tank[3].Level", or "class 0x01 instance 1 attribute 7"."""
    start_text(out)
    at = 0
    previous = _OTHER
    while at < len(path):
        kind, number, end = _segment(path, at)
        if kind == _SYMBOL:
            if out.text_length:
                add_letter(out, _DOT)
            add_letters(out, path[number:end])
        elif kind == _MEMBER:
            if previous == _MEMBER:
                out.text_length -= 1
            add_letter(out, _COMMA if previous == _MEMBER else _OPENING_BRACKET)
            add_digits(out, number, 10, 1)
            add_letter(out, _CLOSING_BRACKET)
        elif kind == _CLASS:
            add_letters(out, b" class 0x" if out.text_length else b"class 0x")
            add_digits(out, number, 16, 2)
        elif kind == _ATTRIBUTE:
            spell_attribute(out, number)
        elif kind in (_INSTANCE, _CONNECTION_POINT):
            add_letters(out, b" instance ")
            add_digits(out, number, 10, 1)
        previous = kind
        at = end + end % 2
