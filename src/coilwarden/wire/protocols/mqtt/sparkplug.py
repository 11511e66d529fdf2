"""Sparkplug B. A metric is named like "spBv1.0/group/node/device#metric", whatever type of message carries it."""

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.devices import with_device
from coilwarden.traffic.point_names import hash_name
from coilwarden.traffic.records import ABSENT, NAMED_POINT, STALE
from coilwarden.wire.fields import BOOLEAN, FLOATING, SIGNED, claim_values, number_of, unsigned_of
from coilwarden.wire.messages import keep_in_session, kept_in_session
from coilwarden.wire.octets import copy_bytes
from coilwarden.wire.points import add_value, name_points
from coilwarden.wire.protocols.mqtt.frames import variable_at
from coilwarden.wire.protocols.mqtt.numbers import FIELD_MARK
from coilwarden.wire.texts import add_digits, add_letter, add_letters, text_as_address

MESSAGE_TYPES = ("NBIRTH", "NDEATH", "DBIRTH", "DDEATH", "NDATA", "DDATA", "NCMD", "DCMD")
COMMANDS = (MESSAGE_TYPES.index("NCMD"), MESSAGE_TYPES.index("DCMD"))
_TYPE_LETTERS = tuple(int.from_bytes(name.encode(), "little") for name in MESSAGE_TYPES)
_NAMESPACE = int.from_bytes(b"spBv1.0/", "little")
_NAMESPACE_BYTES = 8
_SLASH = ord("/")
_MAX_VARIABLE_BYTES = 10
_VARIABLE, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5  # how Protocol Buffers carry a field
_METRIC = 2
_NAME, _ALIAS, _DATA_TYPE, _IS_HISTORICAL, _IS_NULL = 1, 2, 4, 5, 7
_INTEGER, _LONG, _FLOAT, _DOUBLE, _BOOLEAN = range(10, 15)
_VALUE_CODINGS = (SIGNED | 4, SIGNED | 8, FLOATING | 4, FLOATING | 8, BOOLEAN | 1)  # by field, from _INTEGER on
_INTEGER_CODINGS = (SIGNED | 1, SIGNED | 2, SIGNED | 4, SIGNED | 8, 1, 2, 4, 8)  # by data type, from 1 on


@subroutine
def _level_end(topic: Array, at: int) -> int:
    while at < len(topic) and topic[at] != _SLASH:
        at += 1
    return at


@subroutine
def take_message_type(out: Struct) -> int:
    """Take it out of the topic in the text. ABSENT if that is not Sparkplug's."""
    topic = out.text[: out.text_length]
    if unsigned_of(topic[:_NAMESPACE_BYTES]) != _NAMESPACE:
        return ABSENT
    start = _level_end(topic, _NAMESPACE_BYTES)
    end = _level_end(topic, start + 1)
    letters = unsigned_of(topic[start + 1 : min(end, start + 9)])
    for code in range(len(_TYPE_LETTERS)):
        if letters == _TYPE_LETTERS[code]:
            copy_bytes(topic, start, topic[end:])
            out.text_length -= end - start
            return code
    return ABSENT


@subroutine
def _field_at(data: Array, at: int) -> tuple[int, int, int]:
    """Its number, its bits or the start of its bytes, and its end. One that is no field has the number 0."""
    tag, at = variable_at(data, at, _MAX_VARIABLE_BYTES)
    form = tag & 7
    if form in (_FIXED32, _FIXED64):
        end = at + (4 if form == _FIXED32 else 8)
        content = unsigned_of(data[at:end])
    else:
        content, end = variable_at(data, at, _MAX_VARIABLE_BYTES)
        if form == _DELIMITED and 0 <= content <= len(data):
            content, end = end, end + content
        elif form != _VARIABLE:
            end = len(data) + 1
    if end > len(data) or (tag >> 3 == _NAME and form != _DELIMITED):
        return 0, 0, end
    return tag >> 3, content, end


@subkernel
def _read_metric(metric: Array, device: int, message: Struct, out: Struct) -> None:
    """The text holds its device's name. A birth gives each metric's alias and type, and later ones may omit them."""
    topic_length, now_us = out.text_length, message.time_us
    has_alias = is_historical = is_null = False
    alias = data_type = value_field = bits = at = 0
    while at < len(metric):
        field, content, at = _field_at(metric, at)
        if field == _NAME:
            out.text_length = topic_length
            add_letters(out, metric[content:at])
        elif field == _ALIAS:
            has_alias, alias = True, content
        elif field == _DATA_TYPE:
            data_type = content
        elif _INTEGER <= field <= _BOOLEAN:
            value_field, bits = field, content
        is_historical |= field == _IS_HISTORICAL and content != 0
        is_null |= field == _IS_NULL and content != 0
    is_named = out.text_length > topic_length
    address = text_as_address(out, now_us) if is_named else ABSENT
    key = hash_table.mixed(device, alias if has_alias else address)
    if is_named and data_type:
        entry = keep_in_session(out, key, now_us)
        entry.numbers[0] = address
        entry.numbers[1] = data_type
    known = kept_in_session(out, key, now_us)
    if not is_named and known.is_kept:
        address = known.numbers[0]
    elif not is_named:
        add_letters(out, b"alias ")
        add_digits(out, alias & 0x7FFFFFFFFFFFFFFF, 10, 1)
        address = text_as_address(out, now_us)
    out.text_length = topic_length
    span = name_points(out, NAMED_POINT, 0, address, 1, message.from_master != 0)
    if value_field and not is_null:
        data_type = data_type or known.numbers[1]
        is_typed = value_field <= _LONG and 1 <= data_type <= len(_INTEGER_CODINGS)
        coding = _INTEGER_CODINGS[data_type - 1] if is_typed else _VALUE_CODINGS[value_field - _INTEGER]
        first_value = out.value_count
        add_value(out, number_of(bits, coding))
        claim_values(out, span, first_value)
        if is_historical:
            span.quality = STALE


@subroutine
def read_metrics(payload: Array, message: Struct, out: Struct) -> None:
    """The text holds the topic, without its type of message."""
    device = with_device(hash_name(out.text[: out.text_length])[0], message.ends.target)
    device = hash_table.mixed(hash_table.seed(out.sessions[:]), device)
    add_letter(out, FIELD_MARK)
    at = 0
    while at < len(payload):
        field, start, at = _field_at(payload, at)
        if field == _METRIC and 0 <= start <= at:
            _read_metric(payload[start:at], device, message, out)
