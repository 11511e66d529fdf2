"""For protocol modules: adding messages, pairing responses with requests, and keeping what a session set up."""

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, slicer, subkernel, subroutine
from coilwarden.traffic.devices import copy_ends
from coilwarden.traffic.records import ABSENT, NO_EFFECT, OTHER, SECOND_US
from coilwarden.wire.decoder_state import MAX_ASKED_SPANS

ANSWER_US = 60 * SECOND_US
MAX_QUEUED_REQUESTS = 16  # in one packet, with one transaction number
_SESSION_IDLE_US = 86_400 * SECOND_US  # past this, an entry makes room and is no loss
_BOTH_WAYS = 0b11


@subkernel
def add_message(stream: Struct, packet: Struct, length: int, fault: int, out: Struct) -> Struct:
    """A message that says nothing yet. The connection's client is taken for the master."""
    if out.message_count == len(out.messages):
        out.message_count -= 1
        out.overfull_messages += 1
    message = out.messages[out.message_count]
    out.message_count += 1
    from_client = packet.way == stream.client_way
    copy_ends(message.ends, packet.ends, not from_client)
    message.number, message.time_us, message.mark = packet.number, packet.time_us, packet.mark
    message.protocol, message.length, message.fault = stream.reported_protocol, length, fault
    message.quirk = 0
    message.is_unasked = message.counter_bits = message.stage = 0
    message.two_way = stream.ways == _BOTH_WAYS
    message.from_master = message.request = from_client
    message.function = message.subfunction = message.unit = message.transaction = message.exception = ABSENT
    message.request_number = message.response_us = message.spans = message.values = message.maintenance = 0
    message.operation, message.effect = OTHER, NO_EFFECT
    message.first_span, message.first_value = out.span_count, out.value_count
    return message


@subkernel
def set_sender(message: Struct, is_master: bool) -> None:
    """For a protocol whose content tells. A publisher is a device, and its master is the broker or the group."""
    if is_master != (message.from_master != 0):
        copy_ends(message.ends, message.ends, True)
    message.from_master = is_master


@slicer
def asked_spans(asked: Struct, out: Struct) -> Array:
    """The points of a request; none if so many others have been asked for since that they are forgotten."""
    first = asked.first_span % MAX_ASKED_SPANS
    is_kept = out.asked_span_end - asked.first_span <= MAX_ASKED_SPANS
    return out.asked_spans[first : first + (asked.span_count if is_kept else 0)]


@subkernel
def _keep_spans(asked: Struct, message: Struct, out: Struct) -> None:
    first = out.asked_span_end % MAX_ASKED_SPANS
    if first + message.spans > MAX_ASKED_SPANS:  # so that they lie in one piece
        out.asked_span_end += MAX_ASKED_SPANS - first
        first = 0
    asked.first_span, asked.span_count = out.asked_span_end, message.spans
    out.asked_span_end += message.spans
    for at in range(message.spans):
        out.asked_spans[first + at] = out.spans[message.first_span + at]


@subroutine
def _remember(key: int, message: Struct, out: Struct) -> None:
    """A request replaces an earlier one of its number, whose answer was lost. Those of one packet queue up."""
    requests, slot = out.requests[:], 0
    hash_table.expire(requests, hash_table.NEW, message.time_us, ANSWER_US)
    for place in range(MAX_QUEUED_REQUESTS):
        slot = hash_table.find(requests, key + place)
        if not slot or out.asked[slot].number != message.number:
            if slot:
                hash_table.remove(requests, slot)
            slot = hash_table.claim(requests, key + place, message.time_us)
            break
    asked = out.asked[slot]
    asked.number, asked.time_us = message.number, message.time_us
    asked.function, asked.subfunction, asked.operation = message.function, message.subfunction, message.operation
    asked.unit = message.unit
    _keep_spans(asked, message, out)


@subroutine
def _recall(key: int, message: Struct, out: Struct) -> int:
    requests = out.requests[:]
    for place in range(MAX_QUEUED_REQUESTS):
        slot = hash_table.find(requests, key + place)
        if slot:
            hash_table.remove(requests, slot)
            asked = out.asked[slot]
            if abs(message.time_us - asked.time_us) <= ANSWER_US:
                message.request_number, message.response_us = asked.number, message.time_us - asked.time_us
                message.operation = asked.operation
                return slot
    return 0


@subkernel
def is_awaited(stream: Struct, exchange: int, out: Struct) -> bool:
    """Whether a request with this number has had no response."""
    return hash_table.find(out.requests[:], hash_table.mixed(stream.identity, exchange)) != 0


@subkernel
def request_of(stream: Struct, message: Struct, exchange: int, out: Struct) -> Struct:
    """Pair a response, by the number that it shares with its request. The result's `number` is 0 if there is none."""
    if exchange == ABSENT or message.request:
        return out.asked[0]
    slot = _recall(hash_table.mixed(stream.identity, exchange), message, out)
    message.is_unasked = not slot
    return out.asked[slot]


@subkernel
def end_message(stream: Struct, message: Struct, exchange: int, out: Struct) -> None:
    """Give it the points that were added since it was. A request with an `exchange` now waits for its response."""
    stream.spoke = True
    if out.is_overfull:
        out.span_count, out.value_count = message.first_span, message.first_value
        out.is_overfull = False
        out.overfull_messages += 1
    message.spans = out.span_count - message.first_span
    message.values = out.value_count - message.first_value
    if exchange != ABSENT and message.request:
        _remember(hash_table.mixed(stream.identity, exchange), message, out)


@subroutine
def keep_in_session(out: Struct, key: int, now_us: int) -> Struct:
    """An entry to fill in, as with the point behind a subscription's handle. Mix `stream.identity` into the key."""
    sessions = out.sessions[:]
    if hash_table.victim(sessions):
        hash_table.expire(sessions, hash_table.NEW, now_us, _SESSION_IDLE_US)
    slot = hash_table.find(sessions, key) or hash_table.claim(sessions, key, now_us)
    hash_table.touch(sessions, slot, now_us)
    out.session_entries[slot].is_kept = True
    return out.session_entries[slot]


@subroutine
def kept_in_session(out: Struct, key: int, now_us: int) -> Struct:
    """What was kept under this key. If nothing was, the entry's `is_kept` is false, and it must stay empty."""
    sessions = out.sessions[:]
    slot = hash_table.find(sessions, key)
    if slot:
        hash_table.touch(sessions, slot, now_us)
    return out.session_entries[slot]
