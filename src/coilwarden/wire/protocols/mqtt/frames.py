"""MQTT's fixed header. It has no magic number, so a frame is known by what its type allows."""

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import subkernel, subroutine
from coilwarden.wire.fields import field8
from coilwarden.wire.octets import byte
from coilwarden.wire.protocols.interface import (
    BAD,
    FROM_CLIENT,
    FROM_EITHER,
    LONG_FRAME_BYTES,
    MORE,
    NOT_THIS,
    SHORT_FRAME_BYTES,
)

(
    CONNECT, CONNACK, PUBLISH, PUBACK, PUBREC, PUBREL, PUBCOMP, SUBSCRIBE, SUBACK, UNSUBSCRIBE, UNSUBACK,
    PINGREQ, PINGRESP, DISCONNECT, AUTH,
) = range(1, 16)  # fmt: skip
QOS_MASK = 0b0110
_MAX_LENGTH_BYTES = 4
_LEAST_PROBED_TOPIC_BYTES, _MOST_GUESSED_TOPIC_BYTES = 3, 255
_SPACE, _DELETE, _PLUS, _HASH, _M, _Q = b" \x7f+#MQ"

_IS_FIRST_BYTE = np.zeros(256, bool)
_IS_FIRST_BYTE[CONNECT << 4 :: 16] = True
_IS_FIRST_BYTE[PUBLISH << 4 : PUBACK << 4] = np.arange(16) & QOS_MASK != QOS_MASK
for _kind in (PUBREL, SUBSCRIBE, UNSUBSCRIBE):
    _IS_FIRST_BYTE[[_kind << 4, _kind << 4 | 0b0010, _kind << 4 | 0b1010]] = False, True, True  # 3.1 marks repeats


@subroutine
def variable_at(data: Array, at: int, most_bytes: int) -> tuple[int, int]:
    """An integer in groups of seven bits, lowest first, and its end. Protocol Buffers have the same."""
    number = 0
    for place in range(most_bytes):
        group = field8(data, at + place)
        number |= (group & 0x7F) << 7 * place
        if group < 0x80:
            return number, at + place + 1
    return -1, len(data) + 1


@subroutine
def length_at(data: Array, at: int) -> tuple[int, int]:
    return variable_at(data, at, _MAX_LENGTH_BYTES)


@subroutine
def big_field16(data: Array, at: int) -> int:
    return field8(data, at) << 8 | field8(data, at + 1)


@subroutine
def _is_topic(letters: Array) -> bool:
    is_text = True
    for letter in letters:
        is_text &= letter >= _SPACE and letter != _DELETE and letter != _PLUS and letter != _HASH
    return is_text


@subkernel
def _is_possible(kind: int, length: int, body: Array) -> bool:
    """`body` may be unfinished."""
    first = big_field16(body, 0)
    if kind == PUBLISH:
        return first <= length - 2
    if kind == CONNECT:
        return length >= 10 and (len(body) < 4 or (first in (4, 6) and body[2] == _M and body[3] == _Q))
    if kind == CONNACK:
        return length >= 2 and field8(body, 0) <= 1
    if PUBACK <= kind <= PUBCOMP and length > 3:
        property_bytes, at = length_at(body, 3)
        return at > len(body) or at + property_bytes == length
    return not length if kind in (PINGREQ, PINGRESP) else length >= 2 or kind >= DISCONNECT


@subkernel
def _is_likely(kind: int, length: int, body: Array) -> bool:
    """Where a frame's start is only a guess."""
    if kind == PUBLISH:
        topic_bytes = big_field16(body, 0)
        return len(body) < 2 or (0 < topic_bytes <= _MOST_GUESSED_TOPIC_BYTES and _is_topic(body[2 : 2 + topic_bytes]))
    if kind in (SUBSCRIBE, UNSUBSCRIBE):
        return 5 <= length < SHORT_FRAME_BYTES and not field8(body, 2)
    return kind in (CONNECT, PINGREQ, PINGRESP) or (kind <= PUBCOMP and length == 2)


@subkernel
def measure(data: Array, from_client: bool, wary: bool) -> int:
    if not _IS_FIRST_BYTE[byte(data, 0)]:
        return BAD
    length, at = length_at(data, 1)
    if length < 0:
        return BAD
    if at > len(data):
        return MORE
    kind, body = byte(data, 0) >> 4, data[at : at + length]
    if not _is_possible(kind, length, body):
        return BAD
    if wary and (length > LONG_FRAME_BYTES or not _is_likely(kind, length, body)):
        return BAD
    end = at + length if at + length <= LONG_FRAME_BYTES else SHORT_FRAME_BYTES  # `decode` skips the rest
    return end if end <= len(data) else MORE


@subkernel
def probe(data: Array) -> int:
    """A connection that is joined midway is known by a segment of whole frames that starts with a publication."""
    length, at = length_at(data, 1)
    if measure(data, True, True) <= 0 or (at > 2 and not byte(data, at - 1)):
        return NOT_THIS
    if byte(data, 0) >> 4 == CONNECT:
        name_bytes = big_field16(data, at)
        return FROM_CLIENT if 3 <= field8(data, at + 2 + name_bytes) & 0x7F <= 5 else NOT_THIS
    topic = data[at + 2 : at + 2 + big_field16(data, at)]
    for letter in topic:
        if letter > _DELETE:
            return NOT_THIS
    at += length
    while at < len(data):
        length = measure(data[at:], True, True)
        if length <= 0:
            return NOT_THIS
        at += length
    return FROM_EITHER if len(topic) >= _LEAST_PROBED_TOPIC_BYTES else NOT_THIS
