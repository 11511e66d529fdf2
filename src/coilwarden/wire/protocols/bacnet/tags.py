"""BACnet's encoding: tags with a value, and tags that open and close a list of others."""

from typing import NamedTuple

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.wire.octets import big16, big32, big64, byte, float32, float64, signed
from coilwarden.wire.points import append_value

BROKEN, END, APPLICATION, CONTEXT, OPENING, CLOSING = range(-1, 5)
_BOOLEAN, _UNSIGNED, _SIGNED, _REAL, _DOUBLE = range(1, 6)
STRING, _BITS, _ENUMERATED = 7, 8, 9
_LONG_NUMBER, _IS_CONTEXT = 15, 0x08
_LONG_LENGTH, _OPENS, _CLOSES = 5, 6, 7
_TWO_MORE, _FOUR_MORE = 254, 255
_MAX_BIT_BYTES = 4


class Tag(NamedTuple):
    form: int
    number: int
    start: int  # of its value
    end: int  # where the next tag starts
    is_true: bool  # a boolean has its value in place of a length


@subroutine
def tag_at(data: Array, at: int) -> Tag:
    if at >= len(data):
        return Tag(END, 0, len(data), len(data), False)
    broken, first = Tag(BROKEN, 0, len(data), len(data), False), byte(data, at)
    number, length = first >> 4, first & 7
    at += 1
    if number == _LONG_NUMBER:
        if at == len(data):
            return broken
        number = byte(data, at)
        at += 1
    if length >= _OPENS:
        return Tag(OPENING if length == _OPENS else CLOSING, number, at, at, False)
    form = CONTEXT if first & _IS_CONTEXT else APPLICATION
    if form == APPLICATION and number == _BOOLEAN:
        return Tag(form, number, at, at, length != 0)
    if length == _LONG_LENGTH:
        length = byte(data, at) if at < len(data) else 0
        at += 1
        if length == _TWO_MORE:
            length = big16(data, at) if at + 2 <= len(data) else 0
            at += 2
        elif length == _FOUR_MORE:
            length = big32(data, at) if at + 4 <= len(data) else 0
            at += 4
    return Tag(form, number, at, at + length, False) if at + length <= len(data) else broken


@subroutine
def unsigned_of(data: Array, tag: Tag) -> int:
    number = 0
    for at in range(tag.start, tag.end):
        number = number << 8 | byte(data, at)
    return number


@subkernel
def _add_number(data: Array, tag: Tag, out: Struct) -> None:
    length = tag.end - tag.start
    if tag.number == _BOOLEAN:
        number = 1.0 if tag.is_true else 0.0
    elif tag.number in (_UNSIGNED, _ENUMERATED):
        number = unsigned_of(data, tag) % 2.0**64
    elif tag.number == _SIGNED and 0 < length <= 8:
        number = float(signed(unsigned_of(data, tag), 8 * length))
    elif tag.number == _REAL and length == 4:
        number = float32(big32(data, tag.start))
    elif tag.number == _DOUBLE and length == 8:
        number = float64(big64(data, tag.start))
    elif tag.number == _BITS and 0 < length - 1 <= _MAX_BIT_BYTES:
        bits = unsigned_of(data, tag) % (1 << 8 * (length - 1))
        number = float(bits >> byte(data, tag.start) % 8)  # it starts with how many bits are unused
    else:
        return
    append_value(out, number)


@subroutine
def read_list(data: Array, opening: Tag, keeps_numbers: bool, out: Struct) -> Tag:
    """Go through all that a tag opens, to any depth. Returns the tag that follows."""
    tag, depth = opening, 1
    while depth and tag.form > END:
        tag = tag_at(data, tag.end)
        if tag.form in (OPENING, CLOSING):
            depth += 1 if tag.form == OPENING else -1
        elif keeps_numbers and tag.form == APPLICATION:
            _add_number(data, tag, out)
    return Tag(BROKEN, 0, len(data), len(data), False) if depth else tag_at(data, tag.end)
