"""MQTT's packets as messages. Version 5 is told from 3 by content, so a connection can be joined midway."""

import numpy as np

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.records import ABSENT, BAD_LENGTH, CONTROL, NAMED_POINT, READ, WRITE
from coilwarden.wire.fields import field8
from coilwarden.wire.messages import add_message, end_message, keep_in_session, kept_in_session, request_of
from coilwarden.wire.octets import byte
from coilwarden.wire.points import name_asked_points, name_points
from coilwarden.wire.protocols.mqtt import frames, sparkplug
from coilwarden.wire.protocols.mqtt.frames import big_field16, length_at
from coilwarden.wire.protocols.mqtt.numbers import read_numbers
from coilwarden.wire.texts import add_letter, add_letters, start_text, text_as_address

_FAILURE = 0x80
_TOPIC_ALIAS = 0x23
_LETTERS_PER_ENTRY = 32
_VARIABLE, _STRING, _STRING_PAIR = -1, -2, -3
_PROPERTY_BYTES = np.zeros(256, np.int64)  # of those that a publication may have
_PROPERTY_BYTES[[0x01, 0x02, _TOPIC_ALIAS, 0x0B, 0x26]] = 1, 4, 2, _VARIABLE, _STRING_PAIR
_PROPERTY_BYTES[[0x03, 0x08, 0x09]] = _STRING

# The type of request that each packet is, or answers. A publication has two exchanges at its highest quality.
_EXCHANGES = np.zeros(16, np.int64)
_ANSWERS = {
    **{frames.CONNACK: frames.CONNECT, frames.PUBACK: frames.PUBLISH, frames.PUBREC: frames.PUBLISH},
    **{frames.PUBCOMP: frames.PUBREL, frames.SUBACK: frames.SUBSCRIBE, frames.UNSUBACK: frames.UNSUBSCRIBE},
    frames.PINGRESP: frames.PINGREQ,
}
_EXCHANGES[list(_ANSWERS)] = _EXCHANGES[list(_ANSWERS.values())] = list(_ANSWERS.values())


@subkernel
def _skip_properties(body: Array, start: int) -> tuple[int, int]:
    """Where the payload starts, and the topic's alias or 0. What is no list of properties is version 3's payload."""
    length, at = length_at(body, start)
    end, alias = at + length, 0
    while at < end <= len(body):
        name = field8(body, at)
        size = _PROPERTY_BYTES[name]
        if not size:
            break
        alias = big_field16(body, at + 1) if name == _TOPIC_ALIAS else alias
        at += 1 + max(0, size)
        if size == _VARIABLE:
            at = length_at(body, at)[1]
        for _ in range(-1 - size):
            at += 2 + big_field16(body, at)
    return (end, alias) if at == end <= len(body) else (start, 0)


@subroutine
def _keep_topic(key: int, now_us: int, out: Struct) -> None:
    """The text, in as many entries as it and a closing zero take."""
    for first in range(0, out.text_length + 1, _LETTERS_PER_ENTRY):
        numbers = keep_in_session(out, hash_table.mixed(key, first), now_us).numbers
        for place in range(len(numbers)):
            numbers[place] = 0
        for at in range(min(_LETTERS_PER_ENTRY, out.text_length - first)):
            numbers[at // 8] |= np.int64(out.text[first + at]) << at % 8 * 8


@subroutine
def _recall_topic(key: int, now_us: int, out: Struct) -> None:
    for first in range(0, len(out.text), _LETTERS_PER_ENTRY):
        numbers = kept_in_session(out, hash_table.mixed(key, first), now_us).numbers
        for at in range(_LETTERS_PER_ENTRY):
            letter = numbers[at // 8] >> at % 8 * 8 & 0xFF
            if not letter:
                return
            add_letter(out, letter)


@subkernel
def _read_publication(
    body: Array, has_number: bool, packet: Struct, stream: Struct, message: Struct, out: Struct
) -> None:
    written = message.from_master != 0
    message.operation = WRITE if written else READ
    at = 2 + big_field16(body, 0)
    start_text(out)
    add_letters(out, body[2:at])
    if has_number:
        message.transaction = big_field16(body, at)
        at += 2
    if at > len(body):
        message.fault = 0 if stream.sides[packet.way].skip_bytes else BAD_LENGTH
        return
    at, alias = _skip_properties(body, at)
    if alias and out.text_length:
        _keep_topic(hash_table.mixed(stream.identity + packet.way, alias), packet.time_us, out)
    elif alias:
        _recall_topic(hash_table.mixed(stream.identity + packet.way, alias), packet.time_us, out)
    payload = body[at : 0 if stream.sides[packet.way].skip_bytes else len(body)]
    if not out.text_length:  # its alias was set before the capture began
        name_points(out, NAMED_POINT, 0, ABSENT, 1, written)
        return
    message.subfunction = sparkplug.take_message_type(out)
    topic_length = out.text_length
    if message.subfunction == ABSENT:
        read_numbers(payload, message, out)
    else:
        if written and message.subfunction in sparkplug.COMMANDS:
            message.operation = CONTROL
        sparkplug.read_metrics(payload, message, out)
    if out.span_count == message.first_span:
        out.text_length = topic_length
        name_points(out, NAMED_POINT, 0, text_as_address(out, packet.time_us), 1, written)


@subroutine
def _filters_fit(body: Array, at: int, option_bytes: int) -> bool:
    while at < len(body) and big_field16(body, at):
        at += 2 + big_field16(body, at) + option_bytes
    return at == len(body)


@subroutine
def _read_filters(body: Array, message: Struct, out: Struct) -> None:
    option_bytes = 1 if message.function == frames.SUBSCRIBE else 0
    at = 2
    if not _filters_fit(body, at, option_bytes):
        length, at = length_at(body, at)
        at += max(0, length)
    if not _filters_fit(body, at, option_bytes):
        message.fault = BAD_LENGTH
        return
    while at < len(body):
        end = at + 2 + big_field16(body, at)
        start_text(out)
        add_letters(out, body[at + 2 : end])
        name_points(out, NAMED_POINT, 0, text_as_address(out, message.time_us), 1, False)
        at = end + option_bytes


@subkernel
def _refusal(kind: int, body: Array) -> int:
    if kind == frames.CONNACK:
        return field8(body, 1) or ABSENT
    reason = 0
    if kind in (frames.SUBACK, frames.UNSUBACK) and len(body) > 2:
        reason = field8(body, len(body) - 1)
    elif frames.PUBACK <= kind <= frames.PUBCOMP:
        reason = field8(body, 2)
    elif kind == frames.DISCONNECT:
        reason = field8(body, 0)
    return reason if reason >= _FAILURE else ABSENT


@subkernel
def decode(frame: Array, packet: Struct, stream: Struct, assembly: Array, out: Struct) -> None:
    kind = byte(frame, 0) >> 4
    length, at = length_at(frame, 1)
    body = frame[at:]
    stream.sides[packet.way].skip_bytes = length - len(body)
    if kind in (frames.CONNECT, frames.SUBSCRIBE, frames.PINGREQ):
        stream.client_way = packet.way
    message = add_message(stream, packet, at + length, 0, out)
    message.function = kind
    asks = _EXCHANGES[kind] in (0, kind)
    message.request = asks and message.from_master != 0
    if kind == frames.PUBLISH:
        _read_publication(body, byte(frame, 0) & frames.QOS_MASK != 0, packet, stream, message, out)
    elif frames.PUBACK <= kind <= frames.UNSUBACK:
        message.transaction = big_field16(body, 0)
    if kind in (frames.SUBSCRIBE, frames.UNSUBSCRIBE):
        message.operation = READ
        _read_filters(body, message, out)
    if not message.from_master:
        message.exception = _refusal(kind, body)
    # Only what the client asks is paired. What the broker delivers answers a subscription.
    is_paired = asks == (message.from_master != 0) and (kind != frames.PUBLISH or message.transaction != ABSENT)
    exchange = _EXCHANGES[kind] << 17 | message.transaction + 1 if is_paired and _EXCHANGES[kind] else ABSENT
    name_asked_points(out, request_of(stream, message, exchange, out))
    end_message(stream, message, exchange, out)
