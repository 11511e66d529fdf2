"""Points that their device marks as invalid, stale or offline. Their values are not judged, so that must be told."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from coilwarden.assets import keys
from coilwarden.base import hash_table
from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, kernel, subkernel, subroutine
from coilwarden.traffic.checks import Check
from coilwarden.traffic.hits import HIT, LOW, MEDIUM, HitBuffer, set_points, start_message_hit
from coilwarden.traffic.kinds import Facts, Kind, Topic, Words
from coilwarden.traffic.records import ABSENT, QUALITIES, SECOND_US, Traffic
from coilwarden.wire.protocols.registry import PROTOCOLS

MAX_POINTS = 262_144
MAX_WAITING_POINTS = 65_536  # that turned bad less than LASTING_US ago
LASTING_US = 30 * SECOND_US
_RATES_VALUES = np.isin(np.arange(256), [protocol.code for protocol in PROTOCOLS if protocol.rates_values])


def _bad_quality(facts: Facts) -> Words:
    quality = QUALITIES[facts.hit["detail"]]
    marked = f"{facts.source} marked {facts.points} as {quality}"
    if facts.severity == LOW:
        return Words(f"{marked}, so that was not judged as a measurement", "values of good quality", quality)
    return Words(f"{marked}, and it has stayed bad", "values of good quality, as before", quality)


BAD_QUALITY = Kind(
    signature=70,
    name="bad-quality",
    title="Value of bad quality",
    severity=MEDIUM,
    rank=90,
    words=_bad_quality,
    topic=Topic.VALUE,
    family="quality",
    takes_lead_up=False,
)


class _State(NamedTuple):
    points: Array
    is_good: Array  # by a point's slot
    waiting: Array  # the points that have turned bad, oldest first
    waiting_hits: Array


@subroutine
def _release(state: _State, now_us: int, hits: Array, count: int) -> int:
    """Tell of the points that have now been bad for long enough."""
    slot = hash_table.oldest(state.waiting, hash_table.NEW)
    while slot and state.waiting_hits[slot].due_us <= now_us:
        hits[count] = state.waiting_hits[slot]
        count += 1
        hash_table.remove(state.waiting, slot)
        slot = hash_table.oldest(state.waiting, hash_table.NEW)
    return count


@subroutine
def _start_hit(hit: Struct, severity: int, message: Struct, spans: Array, span: Struct, address: int) -> None:
    start_message_hit(hit, BAD_QUALITY, severity, message, ABSENT, spans)  # against no record: it is no attack
    set_points(hit, span)
    hit.address = address
    hit.count = 1
    hit.detail = span.quality


@subkernel
def _follow(state: _State, message: Struct, spans: Array, span: Struct, hits: Array, count: int) -> int:
    """A point that was never seen good is most often a spare, and so only a note."""
    area = keys.area_key(hash_table.seed(state.points), message.ends.target, message.unit, span.area, span.block)
    is_noted = False
    for at in range(span.count):
        address = span.address + at * span.step
        key = hash_table.mixed(area, address)
        known = hash_table.find(state.points, key)
        slot = known or hash_table.claim(state.points, key, message.time_us)
        was_good = known != 0 and state.is_good[slot]
        state.is_good[slot] = not span.quality
        if not span.quality:
            waiting = 0 if was_good else hash_table.find(state.waiting, key)
            if waiting:
                hash_table.remove(state.waiting, waiting)
            continue
        if (was_good or not known) and not is_noted:
            _start_hit(hits[count], LOW, message, spans, span, address)
            count += 1
            is_noted = True
        waiting = hash_table.add(state.waiting, key, message.time_us) if was_good else 0
        if waiting:
            _start_hit(state.waiting_hits[waiting], MEDIUM, message, spans, span, address)
            state.waiting_hits[waiting].due_us += LASTING_US
    return count


@subroutine
def _stop_waiting(state: _State) -> None:
    """The report that a point is good again may have been missed, so its next bad one starts the wait afresh."""
    slot = hash_table.oldest(state.waiting, hash_table.NEW)
    while slot:
        state.is_good[hash_table.find(state.points, state.waiting[slot].key)] = True
        hash_table.remove(state.waiting, slot)
        slot = hash_table.oldest(state.waiting, hash_table.NEW)


@kernel
def _check(state: _State, was_interrupted: bool, clock_us: int, messages: Array, spans: Array, hits: Array) -> int:
    if was_interrupted:
        _stop_waiting(state)
    count = 0
    for message in messages:
        if not _RATES_VALUES[message.protocol] or message.from_master or message.fault:
            continue
        count = _release(state, message.time_us, hits, count)
        for span in spans[message.first_span : message.first_span + message.spans]:
            if span.address != ABSENT and not span.written and (span.quality or span.first_value != ABSENT):
                count = _follow(state, message, spans, span, hits, count)
    return _release(state, clock_us, hits, count)


class QualityCheck(Check):
    kinds = (BAD_QUALITY,)

    def __init__(self) -> None:
        points = hash_table.new_slots(MAX_POINTS)
        waiting = hash_table.new_slots(MAX_WAITING_POINTS)
        self._state = _State(points, np.zeros(len(points), bool), waiting, np.zeros(len(waiting), HIT))
        self._buffer = HitBuffer()
        self._was_interrupted = False

    def interrupt(self) -> None:
        self._was_interrupted = True

    def feed(self, traffic: Traffic) -> list[Array]:
        waiting = hash_table.slots_used(self._state.waiting)
        if not waiting and not traffic.summary["protocols"][_RATES_VALUES].any():
            return []
        bad_counts = traffic.spans["count"][traffic.spans["quality"] > 0]
        hits = self._buffer.room(waiting + len(bad_counts) + int(bad_counts.sum()))
        count = _check(self._state, self._was_interrupted, traffic.clock_us, traffic.messages, traffic.spans, hits)
        self._was_interrupted = False
        return [hits[:count]]

    def counters(self) -> dict[str, int]:
        tables = self._state.points, self._state.waiting
        return {"points whose quality was not followed": sum(map(hash_table.overflows, tables))}
