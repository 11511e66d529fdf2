"""Scans, sweeps and floods.

A master may open a hundred connections at once, so fan-out alone is no scan. Each first attempt waits a moment, and
counts only if nothing has come of it.
"""

from __future__ import annotations

import numpy as np

from coilwarden.assets import keys
from coilwarden.assets.census import contact_is_next
from coilwarden.assets.known import knows_link, knows_request
from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout, reserved
from coilwarden.base.instructions import prefetch
from coilwarden.base.kernels import Struct, kernel, subkernel
from coilwarden.traffic.checks import Check
from coilwarden.traffic.devices import DEVICE_KEY, same_device, set_device, with_device
from coilwarden.traffic.hits import HIGH, HIT, MEDIUM, HitBuffer, start_hit, start_message_hit
from coilwarden.traffic.kinds import DENIAL, Facts, Kind, Topic, Words, template
from coilwarden.traffic.prefetching import upcoming
from coilwarden.traffic.records import (
    ABSENT,
    BURST,
    BURST_PACKETS,
    ESTABLISHED,
    NAMED_POINT,
    SECOND_US,
    TCP,
    WRITE,
    Traffic,
)
from coilwarden.wire.protocols.registry import PROTOCOLS

MAX_TRIED, MAX_TALLIES, MAX_WAITING = 262_144, 65_536, 32_768
GRACE_US = 2 * SECOND_US
PROBE_WINDOW_US, PROBES = 300 * SECOND_US, 20
FLOOD_WINDOW_US, FLOOD_CONNECTIONS, FLOOD_REQUESTS = 5 * SECOND_US, 1000, 10_000
FORGET_US = 3600 * SECOND_US
RETRY_US = 600 * SECOND_US  # what came to nothing is a first attempt again after this pause
SPELL_PAUSE_US = 60 * SECOND_US  # an attempt before such a pause counts, but is not when a scan began
SUSPECT_US = 900 * SECOND_US  # for how long after a scan the connections of its source are told
# What a new request counts towards PROBES: for a new function or unit, then for new points.
_IN_VAIN, _ANSWERED = (1.0, 0.2), (0.09, 0.02)
_UNHEARD = 0.3  # in vain, where the tap does not see the answers
_WRITES_ARE_REPORTS = np.isin(np.arange(256), [each.code for each in PROTOCOLS if each.writes_are_reports])
OF_CONNECTIONS, OF_PACKETS, OF_REQUESTS = range(3)  # what a flood is made of, in its hits' `detail`
_FLOODS = {OF_CONNECTIONS: "connection attempts", OF_PACKETS: "packets", OF_REQUESTS: "requests"}


def _scan(facts: Facts) -> Words:
    where = "many ports" if facts.other_ports else facts.service
    return Words(
        f"{facts.source} scanned {where} on {facts.target}",
        "connections that are answered and used",
        f"{facts.count:,} first attempts that came to nothing",
        "T0846.001" if facts.other_ports else None,
    )


def _flood(facts: Facts) -> Words:
    what = _FLOODS[facts.hit["detail"]]
    sentence = f"{facts.source} flooded {facts.service} on {facts.target} with {what}"
    return Words(sentence, "the pace of polling", f"up to {facts.worst:,.0f} {what} a second")


SCAN = Kind(
    signature=20,
    name="scan",
    title="Scan",
    severity=MEDIUM,
    rank=240,
    words=_scan,
    family="probes",
    technique="T0846",
    category="Detection of a Network Scan",
)
FLOOD = Kind(
    signature=21,
    name="flood",
    title="Flood",
    severity=HIGH,
    rank=230,
    words=_flood,
    family="probes",
    technique="T0814",
    category=DENIAL,
)
SWEEP = Kind(
    signature=22,
    name="sweep",
    title="Sweep of functions, units or points",
    severity=MEDIUM,
    rank=220,
    words=template(
        "{source} swept through the {protocol} functions, units or points of {target}",
        "the same few requests, again and again",
        "{count:,} different requests",
    ),
    family="requests",
    technique="T0888",
    category="Attempted Information Leak",
)
AFTER_SCAN = Kind(
    signature=27,
    name="after-scan",
    title="Connection after a scan",
    severity=MEDIUM,
    rank=45,
    words=template(
        "{source} went on from its scan to use {service} on {target}", "no use of what a scan found", "{service}"
    ),
    topic=Topic.CONNECTION,
    family="probes",
)

_TALLY = layout(start_us="i8", last_us="i8", spell_us="i8", weight="f8", count="i8", leader=DEVICE_KEY, lead="i8")
_ATTEMPT = layout(hit=HIT, proof="i8", actor="i8", in_vain="f8", answered="f8")
_QUEUE = layout(first="i8", end="i8", room="i8", hits="i8", attempts=(_ATTEMPT, MAX_WAITING))


@subkernel
def _tally(state: tuple, key: int, now_us: int, window_us: int, weight: float) -> Struct:
    table, tallies = state[3], state[4]
    slot = hash_table.find(table, key)
    fresh = not slot or abs(now_us - tallies[slot].start_us) >= window_us
    if not slot:
        hash_table.expire(table, hash_table.NEW, now_us, PROBE_WINDOW_US)
        slot = hash_table.claim(table, key, now_us)
    hash_table.touch(table, slot, now_us)
    tally = tallies[slot]
    if fresh:
        tally.start_us, tally.weight, tally.count, tally.lead = now_us, 0.0, 0, 0
    if fresh or abs(now_us - tally.last_us) > SPELL_PAUSE_US:
        tally.spell_us = now_us
    tally.last_us = now_us
    tally.weight, tally.count = tally.weight + weight, tally.count + 1
    return tally


@subkernel
def _stand_for_earlier(hit: Struct, tally: Struct, weight: float, threshold: float) -> None:
    """The hit that crosses a threshold stands for all that led up to it."""
    if tally.weight - weight < threshold:
        hit.weight, hit.time_us = tally.count, tally.spell_us


@subkernel
def _is_new(state: tuple, key: int, now_us: int) -> bool:
    tried, fruitful = state[1], state[2]
    slot = hash_table.find(tried, key)
    if slot:
        is_given_up = not fruitful[slot] and abs(now_us - tried[slot].touched_us) > RETRY_US
        hash_table.touch(tried, slot, now_us)
        return is_given_up
    hash_table.expire(tried, hash_table.NEW, now_us, FORGET_US)
    hash_table.expire(tried, hash_table.ESTABLISHED, now_us, FORGET_US)
    fruitful[hash_table.claim(tried, key, now_us)] = False
    return True


@subkernel
def _prove(state: tuple, key: int, now_us: int) -> None:
    slot = hash_table.find(state[1], key)
    if slot:
        state[2][slot] = True
        hash_table.establish(state[1], slot, now_us)


@subkernel
def _settle(state: tuple, queue: Struct, now_us: int, hits: Array) -> None:
    """Count the attempts whose wait is over, and those for which the queue has no room."""
    while queue.first < queue.end:
        attempt = queue.attempts[queue.first % MAX_WAITING]
        if abs(now_us - attempt.hit.time_us) <= GRACE_US and queue.end - queue.first < queue.room:
            return
        queue.first += 1
        slot = hash_table.find(state[1], attempt.proof)
        weight = attempt.answered if slot and state[2][slot] else attempt.in_vain
        if weight:
            tally = _tally(state, attempt.actor, attempt.hit.time_us, PROBE_WINDOW_US, weight)
            if tally.weight >= PROBES:
                hits[queue.hits] = attempt.hit
                hit = hits[queue.hits]
                hit.due_us = hit.time_us + GRACE_US
                hit.row = hit.first_written = ABSENT
                queue.hits += 1
                _stand_for_earlier(hit, tally, weight, PROBES)
                _is_new(state, attempt.actor, attempt.hit.time_us)  # so that it is known as a scanner


@subkernel
def _wait(queue: Struct, proof: int, actor: int, in_vain: float, answered: float) -> Struct:
    attempt = queue.attempts[queue.end % MAX_WAITING]
    attempt.proof, attempt.actor, attempt.in_vain, attempt.answered = proof, actor, in_vain, answered
    queue.end += 1
    return attempt.hit


@subkernel
def _check_flood(state: tuple, queue: Struct, key: int, event: Struct, threshold: int, hits: Array) -> bool:
    tally = _tally(state, key, event.time_us, FLOOD_WINDOW_US, 1.0)
    # A running vote finds the source that sends most, if there is one.
    if tally.lead <= 0:
        tally.leader = event.ends.source
    tally.lead += 1 if same_device(tally.leader, event.ends.source) else -1
    if tally.count < threshold:
        return False
    hit, queue.hits = hits[queue.hits], queue.hits + 1
    start_hit(hit, FLOOD, HIGH, event.ends, event.number, event.time_us)
    hit.value = tally.count * SECOND_US / max(SECOND_US, event.time_us - tally.start_us)
    _stand_for_earlier(hit, tally, 1.0, threshold)
    hit.ends.source = tally.leader
    if 4 * tally.lead < tally.count:
        set_device(hit.ends.source, 0, 0, 0)
    return True


@subkernel
def _follows_scan(state: tuple, link: int, contact: Struct) -> bool:
    """Whether a source that has just scanned now uses a link for the first time."""
    known, tried, fruitful, _, _ = state
    scanner = hash_table.find(tried, keys.host_key(hash_table.seed(known), keys.DEVICE, contact.ends.source, 0))
    if not scanner or abs(contact.time_us - tried[scanner].touched_us) > SUSPECT_US:
        return False
    is_used = fruitful[hash_table.find(tried, link)]
    return contact.ends.transport == TCP and not is_used and not knows_link(known, contact.ends)


@subkernel
def _check_contact(state: tuple, queue: Struct, contact: Struct, hits: Array) -> None:
    known, ends, now_us = state[0], contact.ends, contact.time_us
    secret = hash_table.seed(known)
    link = keys.link_key(keys.pair_key(secret, ends), ends)
    if contact.event == ESTABLISHED:
        if _follows_scan(state, link, contact):
            start_hit(hits[queue.hits], AFTER_SCAN, MEDIUM, ends, contact.number, now_us)
            queue.hits += 1
        _prove(state, link, now_us)
    elif contact.event == BURST:
        if 0 <= contact.took_us < SECOND_US and not knows_link(known, ends):
            hit, queue.hits = hits[queue.hits], queue.hits + 1
            start_hit(hit, FLOOD, HIGH, ends, contact.number, now_us)
            hit.weight, hit.value, hit.detail = (
                BURST_PACKETS,
                BURST_PACKETS * SECOND_US / max(1, contact.took_us),
                OF_PACKETS,
            )
    elif contact.attempt:
        if _is_new(state, link, now_us) and not knows_link(known, ends):
            hit = _wait(queue, link, keys.host_key(secret, keys.DEVICE, ends.source, 0), 1.0, 0.0)
            start_hit(hit, SCAN, MEDIUM, ends, contact.number, now_us)
        service = keys.link_key(with_device(secret, ends.target), ends)
        _check_flood(state, queue, service, contact, FLOOD_CONNECTIONS, hits)


@subkernel
def _is_usual_browsing(known: Array, function: int, message: Struct, spans: Array) -> bool:
    """Names are found by browsing, so a master that the baseline has seen at it will come to other ones."""
    is_named = message.spans > 0 and spans[message.first_span].area == NAMED_POINT
    return is_named and message.operation < WRITE and hash_table.find(known, function) != 0


@subkernel
def _check_request(state: tuple, queue: Struct, message: Struct, row: int, spans: Array, hits: Array) -> None:
    known, now_us = state[0], message.time_us
    pair = keys.pair_key(hash_table.seed(known), message.ends)
    if _check_flood(state, queue, pair, message, FLOOD_REQUESTS, hits):
        hit = hits[queue.hits - 1]
        hit.protocol, hit.row, hit.detail = message.protocol, row, OF_REQUESTS
    if message.operation == WRITE and _WRITES_ARE_REPORTS[message.protocol]:
        return
    function = keys.function_key(pair, message)
    shape = keys.span_key(function, spans[message.first_span]) if message.spans else function + 1
    if not _is_new(state, shape, now_us) or knows_request(known, function, message, spans):
        return
    level, proof = 0 if _is_new(state, function, now_us) else 1, hash_table.mixed(pair, message.number)
    in_vain = _IN_VAIN[level] * (1.0 if message.two_way or message.fault or not message.operation else _UNHEARD)
    answered = _ANSWERED[level]
    if _is_usual_browsing(known, function, message, spans):
        answered = 0.0
        in_vain = _IN_VAIN[1] if message.two_way else 0.0
    _is_new(state, proof, now_us)
    hit = _wait(queue, proof, pair + 1, in_vain, answered)
    start_message_hit(hit, SWEEP, MEDIUM, message, row, spans)


@subkernel
def _check_message(state: tuple, queue: Struct, message: Struct, row: int, spans: Array, hits: Array) -> None:
    if message.request and message.from_master:
        _check_request(state, queue, message, row, spans, hits)
    elif message.request_number and message.exception == ABSENT and queue.first < queue.end:
        pair = keys.pair_key(hash_table.seed(state[0]), message.ends)
        _prove(state, hash_table.mixed(pair, message.request_number), message.time_us)


@kernel
def _check(
    state: tuple, queues: Array, clock_us: int, contacts: Array, messages: Array, spans: Array, hits: Array
) -> int:
    queue = queues[0]
    queue.hits = at = row = 0
    while at < len(contacts) or row < len(messages):
        is_contact = contact_is_next(contacts, at, messages, row)
        _settle(state, queue, contacts[at].time_us if is_contact else messages[row].time_us, hits)
        if is_contact:
            _check_contact(state, queue, contacts[at], hits)
            at += 1
        else:
            prefetch(spans, upcoming(messages, row).first_span)
            _check_message(state, queue, messages[row], row, spans, hits)
            row += 1
    _settle(state, queue, clock_us, hits)
    return queue.hits


class ProbeCheck(Check):
    kinds = SCAN, AFTER_SCAN, FLOOD, SWEEP

    def __init__(self) -> None:
        self.spare(None)
        tried, tallied = hash_table.new_slots(MAX_TRIED), hash_table.new_slots(MAX_TALLIES)
        self._tables = tried, reserved(len(tried), bool), tallied, reserved(len(tallied), _TALLY)
        self._queue = reserved(1, _QUEUE)
        self._queue["room"] = MAX_WAITING
        self._buffer = HitBuffer()

    def spare(self, known: Array | None) -> None:
        """Take the links and requests that a baseline knows for no probes."""
        self._known = hash_table.new_slots(0) if known is None else known

    def feed(self, traffic: Traffic) -> list[Array]:
        hits = self._buffer.room(MAX_WAITING + 2 * len(traffic.contacts) + 2 * len(traffic.messages))
        batch = traffic.clock_us, traffic.contacts, traffic.messages, traffic.spans
        return [hits[: _check((self._known, *self._tables), self._queue, *batch, hits)]]

    def finish(self) -> list[Array]:
        self._queue["room"] = 0
        return self.feed(Traffic.of(0))

    def counters(self) -> dict[str, int]:
        forgotten = hash_table.overflows(self._tables[0]) + hash_table.overflows(self._tables[2])
        return {"attempts that the scan check forgot early because a table was full": forgotten}
