"""ASN.1's basic encoding rules, in which MMS and GOOSE are written. Nothing here recurses, so any nesting is safe."""

from typing import NamedTuple

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import subkernel, subroutine
from coilwarden.wire.octets import byte, signed

END, BROKEN = 0, -1  # as tags: there is no further element, or it does not fit where it stands
CONSTRUCTED = 0x20
INTEGER, SEQUENCE = 0x02, 0x30
INDEFINITE = -1
_LONG_TAG, _GOES_ON, _LONG_LENGTH = 0x1F, 0x80, 0x80
_MAX_TAG_NUMBER, _MAX_LENGTH = 1 << 14, 1 << 24


class Header(NamedTuple):
    tag: int  # its first byte
    number: int
    start: int  # of its content
    length: int


class Element(NamedTuple):
    tag: int
    number: int
    start: int
    end: int
    following: int  # where the next one starts
    limit: int  # where the one that holds it ends


@subroutine
def header_at(data: Array, at: int, limit: int) -> Header:
    """Its content may run past the limit."""
    broken = Header(BROKEN, 0, limit, 0)
    if at + 2 > limit:
        return broken
    tag = byte(data, at)
    number = tag & _LONG_TAG
    at += 1
    if number == _LONG_TAG:
        number, goes_on = 0, True
        while goes_on and at < limit and number < _MAX_TAG_NUMBER:
            number = number << 7 | byte(data, at) & 0x7F
            goes_on = byte(data, at) & _GOES_ON != 0
            at += 1
        if goes_on or at == limit:
            return broken
        tag = tag & ~_LONG_TAG | min(number, _LONG_TAG)
    length = byte(data, at)
    at += 1
    if length < _LONG_LENGTH:
        return Header(tag, number, at, length)
    if length == _LONG_LENGTH:
        return Header(tag, number, at, INDEFINITE) if tag & CONSTRUCTED else broken
    start = at + length - _LONG_LENGTH
    if start > limit:
        return broken
    length = 0
    for place in range(at, start):
        length = min(length << 8 | byte(data, place), _MAX_LENGTH)
    return Header(tag, number, start, length)


@subroutine
def _indefinite_end(data: Array, at: int, limit: int) -> int:
    """Where the two zero bytes that close it end, or BROKEN."""
    depth = 1
    while depth:
        header = header_at(data, at, limit)
        if header.tag == BROKEN or (header.tag == END and header.length):
            return BROKEN
        if header.length == INDEFINITE:
            depth += 1
        elif header.tag == END:
            depth -= 1
        at = header.start + max(header.length, 0)
    return at


@subroutine
def element_at(data: Array, at: int, limit: int) -> Element:
    if at >= limit:
        return Element(END, 0, limit, limit, limit, limit)
    tag, number, start, length = header_at(data, at, limit)
    end = following = start + length
    if length == INDEFINITE:
        following = _indefinite_end(data, start, limit)
        end = following - 2
    if tag <= END or not start <= end <= limit:
        return Element(BROKEN, 0, limit, limit, limit, limit)
    return Element(tag, number, start, end, following, limit)


@subkernel
def inside(data: Array, element: Element) -> Element:
    """The first of those that it holds."""
    return element_at(data, element.start, element.end)


@subkernel
def after(data: Array, element: Element) -> Element:
    return element_at(data, element.following, element.limit)


@subroutine
def member(data: Array, element: Element, tag: int) -> Element:
    """The first with this tag of those that it holds. Its tag is END or BROKEN if there is none."""
    found = inside(data, element)
    while found.tag > END and found.tag != tag:
        found = after(data, found)
    return found


@subroutine
def leaf_at(data: Array, at: int, limit: int) -> Element:
    """The next element that holds no others, however deep it lies."""
    while at < limit:
        tag, number, start, length = header_at(data, at, limit)
        if tag == BROKEN or start + length > limit:
            return Element(BROKEN, 0, limit, limit, limit, limit)
        if tag != END and not tag & CONSTRUCTED:
            return Element(tag, number, start, start + length, start + length, limit)
        at = start
    return Element(END, 0, limit, limit, limit, limit)


@subkernel
def next_leaf(data: Array, leaf: Element) -> Element:
    return leaf_at(data, leaf.following, leaf.limit)


@subroutine
def unsigned_of(data: Array, element: Element) -> int:
    """Its last eight bytes. Devices often leave out the zero byte that should lead a number with its top bit set."""
    number = 0
    for at in range(element.start, element.end):
        number = number << 8 | byte(data, at)
    return number


@subkernel
def signed_of(data: Array, element: Element) -> int:
    return signed(unsigned_of(data, element), 8 * min(max(element.end - element.start, 1), 8))


@subkernel
def bit_count(data: Array, bits: Element) -> int:
    """A bit string starts with the number of bits that its last byte leaves unused."""
    return 8 * (bits.end - bits.start - 1) - byte(data, bits.start) if bits.end > bits.start else 0


@subkernel
def has_bit(data: Array, bits: Element, number: int) -> bool:
    at = bits.start + 1 + number // 8
    return at < bits.end and byte(data, at) & 0x80 >> number % 8 != 0
