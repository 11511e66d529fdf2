"""Injection into a live TCP session: bytes that are sent twice and differ, and messages that are out of turn.

A tap loses and reorders packets, which also puts messages out of turn. So those are judged only while the sequence and
acknowledgement numbers show that nothing has been missed.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout, reserved
from coilwarden.base.instructions import prefetch
from coilwarden.base.kernels import Struct, kernel, subkernel, subroutine
from coilwarden.checks.stacks import forged_hits
from coilwarden.traffic.checks import Check
from coilwarden.traffic.hits import HIGH, MEDIUM
from coilwarden.traffic.kinds import ATTACK, FORGERY, Facts, Kind, Words
from coilwarden.traffic.prefetching import upcoming
from coilwarden.traffic.records import ACK, EXECUTE, FIN, RST, SECOND_US, SELECT, SYN, TCP, Traffic
from coilwarden.wire.octets import byte, copy_bytes, little64, signed

MAX_SESSIONS = 32_768
REMEMBERED_SEGMENTS = 4  # in each direction
ORDERLY_MESSAGES = 4  # in a row, before one that is out of turn means anything
_ROUND_MESSAGES = 16
_RESEND_US = 60 * SECOND_US
_IDLE_US = 3600 * SECOND_US
_HEAD_BYTES = 24
REWRITTEN, UNASKED, WENT_BACK, UNSELECTED = range(4)  # in a hit's `detail`

_SEGMENT = layout(time_us="i8", digest="i8", sequence="u4", length="i4", head=("u1", _HEAD_BYTES))
_DIRECTION = layout(
    segments=(_SEGMENT, REMEMBERED_SEGMENTS),
    segment_count="i8",
    next_sequence="u4",
    counter="i4",  # the protocol's own sequence number, and for which unit
    unit="i4",
    counted="i4",  # messages in a row whose counter went on
    started="?",
)
_SESSION = layout(
    directions=(_DIRECTION, 2),
    orderly="i8",  # answers that had their request, since the tap last missed something
    unanswered="i8",
    selected="?",
)

_FAULTS = {
    REWRITTEN: ("sent {target} other bytes under a TCP sequence number that was used", "each byte the same if resent"),
    UNASKED: ("sent {target} an answer that nobody had asked for", "one answer to each request"),
    WENT_BACK: ("sent {target} a message whose sequence number went back", "sequence numbers that go on"),
    UNSELECTED: ("told {target} to operate with no select before it", "a select before each operate"),
}


def _injected(facts: Facts) -> Words:
    did, expected = _FAULTS[facts.hit["detail"]]
    return Words(f"{facts.source} {did.format(target=facts.target)}", expected, f"in a live {facts.protocol} session")


_kind = partial(Kind, words=_injected, family=FORGERY, technique="T1692.002", category=ATTACK)
INJECTION = _kind(90, "injection", "Injection into a live session", HIGH, 239)
OUT_OF_TURN = _kind(91, "out-of-turn", "Message out of turn", MEDIUM, 80)


@subkernel
def _digest(payload: Array) -> int:
    digest, whole = 0, len(payload) - len(payload) % 8
    for at in range(_HEAD_BYTES, whole, 8):
        digest = digest * 0x9E3779B97F4A7C1 + little64(payload, at)
    for at in range(max(whole, _HEAD_BYTES), len(payload)):
        digest = digest * 257 + byte(payload, at)
    return digest


@subroutine
def _is_rewritten(direction: Struct, packet: Struct, payload: Array) -> bool:
    for segment in direction.segments:
        if segment.length and segment.sequence == packet.sequence and packet.time_us - segment.time_us <= _RESEND_US:
            for at in range(min(segment.length, len(payload), _HEAD_BYTES)):
                if segment.head[at] != payload[at]:
                    return True
            if segment.length <= len(payload) and _digest(payload[: segment.length]) != segment.digest:
                return True
    return False


@subkernel
def _keep(direction: Struct, packet: Struct, payload: Array) -> None:
    segment = direction.segments[direction.segment_count % REMEMBERED_SEGMENTS]
    direction.segment_count += 1
    segment.time_us, segment.sequence = packet.time_us, packet.sequence
    segment.length, segment.digest = len(payload), _digest(payload)
    copy_bytes(segment.head[:], 0, payload[:_HEAD_BYTES])


@subkernel
def _lose_track(session: Struct) -> None:
    session.orderly = 0
    session.unanswered = ORDERLY_MESSAGES  # answers may still come to requests that were missed
    session.selected = True
    for direction in session.directions:
        direction.counted = 0


@subkernel
def _follow(session: Struct, packet: Struct, payload: Array) -> bool:
    """Whether the segment rewrites an earlier one."""
    own, other = session.directions[packet.way], session.directions[1 - packet.way]
    ahead = signed(np.int64(packet.sequence) - own.next_sequence, 32) if own.started else 0
    answers_unseen = not other.started or signed(np.int64(packet.acknowledged) - other.next_sequence, 32) > 0
    if ahead > 0 or answers_unseen or len(payload) < packet.payload_bytes:
        _lose_track(session)
    if ahead + packet.payload_bytes > 0:
        own.next_sequence, own.started = packet.sequence + packet.payload_bytes, True
    if ahead < 0:
        return _is_rewritten(own, packet, payload)
    _keep(own, packet, payload)
    return False


@subkernel
def _went_back(direction: Struct, message: Struct) -> bool:
    if not message.counter_bits:
        return False
    step = signed(message.transaction - direction.counter, np.int64(message.counter_bits))
    # A master that starts a new task may begin to count anew.
    needed = _ROUND_MESSAGES if message.transaction <= 1 else ORDERLY_MESSAGES
    is_known = direction.counted >= needed and message.unit == direction.unit
    direction.counted = direction.counted + (step > 0) if step >= 0 else 0
    direction.counter, direction.unit = message.transaction, message.unit
    return is_known and step < 0


@subkernel
def _fault_of(session: Struct, way: int, message: Struct) -> int:
    """-1 if it comes in its turn."""
    fault = WENT_BACK if _went_back(session.directions[way], message) else -1
    if message.request:
        session.unanswered += 1
    elif message.is_unasked or message.request_number:
        session.unanswered -= 1
    if session.unanswered < 0:
        session.unanswered = 0
        if message.is_unasked and session.orderly >= ORDERLY_MESSAGES:
            fault = UNASKED
    if message.stage == EXECUTE and not session.selected:
        fault = UNSELECTED
    if message.request and message.operation and message.stage != EXECUTE:
        session.selected = message.stage == SELECT
    is_stray = message.is_unasked and session.orderly < ORDERLY_MESSAGES
    session.orderly = 0 if message.fault or is_stray else session.orderly + (message.request_number > 0)
    return fault


@subroutine
def _new_session(table: Array, sessions: Array, packet: Struct) -> int:
    hash_table.expire(table, hash_table.NEW, packet.time_us, _IDLE_US)
    hash_table.expire(table, hash_table.DORMANT, packet.time_us, SECOND_US)
    slot = hash_table.claim(table, packet.key, packet.time_us)
    sessions[slot] = sessions[0]
    return slot


@kernel
def _check(table: Array, sessions: Array, data: Array, packets: Array, messages: Array, found: Array) -> int:
    """Fill `found` with the place of each packet that is at fault, and the fault. Returns how many there are."""
    count = row = 0
    for place, packet in enumerate(packets):
        soon = upcoming(packets, place)
        prefetch(data, soon.payload_at)
        hash_table.expect(table, soon.key)
        if not packet.protocol or packet.ends.transport != TCP:
            continue
        if not packet.captured_bytes and not packet.flags & (SYN | FIN | RST):
            continue
        slot = hash_table.find(table, packet.key) or _new_session(table, sessions, packet)
        hash_table.touch(table, slot, packet.time_us)
        if packet.flags & (FIN | RST):
            hash_table.move(table, slot, hash_table.DORMANT, packet.time_us)
        session = sessions[slot]
        if packet.flags & SYN:
            if not packet.flags & ACK:
                sessions[slot] = sessions[0]
            session.directions[packet.way].next_sequence = packet.sequence + 1
            session.directions[packet.way].started = True
            continue
        if not packet.captured_bytes:
            continue
        payload = data[packet.payload_at : packet.payload_at + packet.captured_bytes]
        is_rewritten = _follow(session, packet, payload) and packet.payload_bytes > 1  # a keep-alive's byte is any
        fault = REWRITTEN if is_rewritten else -1
        while row < len(messages) and messages[row].number <= packet.number:
            if messages[row].number == packet.number:
                fault = max(fault, _fault_of(session, np.int64(packet.way), messages[row]))
            row += 1
        if fault >= 0:
            found[count, 0], found[count, 1] = place, fault
            count += 1
    return count


class InjectionCheck(Check):
    kinds = (INJECTION, OUT_OF_TURN)

    def __init__(self) -> None:
        self._table = hash_table.new_slots(MAX_SESSIONS)
        self._sessions = reserved(len(self._table), _SESSION)

    def feed(self, traffic: Traffic) -> list[Array]:
        found = np.empty((len(traffic.packets), 2), np.int32)
        found = found[: _check(self._table, self._sessions, traffic.data, traffic.packets, traffic.messages, found)]
        parts = []
        for kind, own in ((INJECTION, found[found[:, 1] == REWRITTEN]), (OUT_OF_TURN, found[found[:, 1] != REWRITTEN])):
            if len(own):
                parts.append(forged_hits(kind, traffic.packets[own[:, 0]]))
                parts[-1]["detail"] = own[:, 1]
        return parts

    def counters(self) -> dict[str, int]:
        return {"live sessions forgotten because a table was full": hash_table.overflows(self._table)}
