"""Readings against the rules."""

from __future__ import annotations

import numpy as np

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout
from coilwarden.base.hash_table import FIRST_SLOT
from coilwarden.base.kernels import Struct, kernel, subkernel
from coilwarden.baseline.values.bounds import (
    BOUND,
    MAX_HITS_PER_READING,
    check_bounds,
    has_room,
    index_bounds,
    start_value_hit,
)
from coilwarden.baseline.values.kinds import (
    COMBINATION,
    LEAP,
    OFF_STEP,
    OUT_OF_RANGE,
    RELATION,
    STUCK,
    UNSEEN_VALUE,
    VALUE_KINDS,
)
from coilwarden.baseline.values.readings import differs, group_key, is_odd, is_reading, variant_of
from coilwarden.baseline.values.recent import RECENT, histories, note_change
from coilwarden.baseline.values.rules import ValueRules, values_key, with_value
from coilwarden.traffic.checks import Check
from coilwarden.traffic.hits import LOW, MEDIUM, HitBuffer
from coilwarden.traffic.kinds import Origin
from coilwarden.traffic.records import ABSENT, Traffic
from coilwarden.traffic.views import FLOAT, viewed, word_points

NEW_COMBINATION_READINGS = 3  # one that stays is a new way of running, and its incident has been raised
_FINE = -1
_STATE = layout(
    value="f8",
    good="f8",  # the last value that raised no alarm, and when
    good_us="i8",
    same="i8",
    kind="i2",  # what is wrong with `value`
    severity="u1",
    started="?",
)


@subkernel
def _judge(known: Array, number: int, channel: Struct, state: Struct, value: float, gaps: float) -> tuple[int, int]:
    """The kind and severity of what is wrong with a new value. `gaps` is how many readings were due since `good`."""
    if channel.may_be_odd and is_odd(value, channel.coding >= FLOAT):
        return _FINE, LOW
    leap = (value - state.good) * channel.direction if channel.direction else abs(value - state.good)
    leapt = not leap <= channel.leap * max(1.0, gaps)
    if not channel.floor <= value <= channel.ceiling:
        lasts = state.started and state.kind == OUT_OF_RANGE and state.severity == MEDIUM
        return OUT_OF_RANGE, MEDIUM if channel.sure or leapt or lasts else LOW
    if channel.spacing and not hash_table.find(
        known, with_value(values_key(hash_table.seed(known), number, False), value)
    ):
        # One step past the end is the least surprising place for a new value.
        beyond = max(channel.low - value, value - channel.high)
        return (_FINE, LOW) if abs(beyond / channel.spacing - 1) < 1e-3 else (UNSEEN_VALUE, MEDIUM)
    if channel.step:
        steps = (value - channel.origin) / channel.step
        if abs(steps - np.rint(steps)) * channel.step > channel.tolerance:
            return OFF_STEP, MEDIUM
    return (LEAP, MEDIUM) if leapt and channel.leaps_within and state.started else (_FINE, LOW)


@subkernel
def _update(known: Array, number: int, channel: Struct, state: Struct, value: float, now_us: int, gap_us: int) -> bool:
    """Whether the value is a new one."""
    changed = not state.started or differs(value, state.value)
    if changed:
        if not state.started:  # it may have drifted for any time since learning, but a constant may not
            state.good, state.good_us = value if channel.changes else channel.low, now_us
        state.kind, state.severity = _judge(known, number, channel, state, value, abs(now_us - state.good_us) / gap_us)
        state.value, state.same, state.started = value, 0, True
    else:
        state.same += 1
        if channel.still and state.same > channel.still and state.kind == _FINE:
            # Resting at the end of its range is what an idle machine's sensor does.
            at_rest = min(value - channel.low, channel.high - value) <= (channel.high - channel.low) / 20 or not value
            state.kind, state.severity = STUCK, LOW if at_rest else MEDIUM
    if state.severity == LOW or state.kind == LEAP:
        state.good, state.good_us = value, now_us
        state.kind = _FINE if state.kind == LEAP and not changed else state.kind
        state.severity = LOW if state.kind == _FINE else state.severity
    return changed


@subkernel
def _fill(hit: Struct, number: int, channel: Struct, state: Struct, span: Struct) -> None:
    hit.address, hit.detail = span.address + channel.offset * span.step, number
    hit.value, hit.low, hit.high = state.value, channel.low, channel.high


@subkernel
def _check_together(arrays: tuple, rules: Struct, states: Array, misses: Array) -> tuple[int, int, float, float]:
    """The kind, the channel and the expected range, if the reading's values do not go together."""
    _, known, _, channels, members, relations, weights = arrays
    if rules.states:
        own = members[rules.first_state : rules.first_state + rules.states]
        key, latest = values_key(hash_table.seed(known), own[0], True), own[0]
        for number in own:
            key = with_value(key, states[number].value)
            latest = number if states[number].same < states[latest].same else latest
        is_news = states[latest].same < NEW_COMBINATION_READINGS
        for number in own:
            is_news &= channels[number].low <= states[number].value <= channels[number].high
        if is_news and not hash_table.find(known, key):
            return COMBINATION, latest, np.nan, np.nan
    worst, found = 1.0, (_FINE, 0, np.nan, np.nan)
    for at in range(rules.first_relation, rules.first_relation + rules.relations):
        relation = relations[at]
        miss = weights[relation.first_weight + rules.inputs]
        for place in range(rules.inputs):
            miss += weights[relation.first_weight + place] * states[members[rules.first_input + place]].value
        lasting, misses[at] = min(abs(miss), misses[at]) / relation.limit, abs(miss)
        if lasting > worst:
            expected = states[relation.channel].value - miss
            worst, found = (
                lasting,
                (RELATION, int(relation.channel), expected - relation.limit, expected + relation.limit),
            )
    return found


@kernel
def _check(
    arrays: tuple, bounds: tuple, memory: tuple, batch: tuple, hits: Array, count: int, start: int
) -> tuple[int, int]:
    """How many hits there now are, and the span at which it stopped for want of `bounds`, or ABSENT."""
    (table, known, all_rules, channels, _, _, _), (states, misses, recents) = arrays, memory
    messages, spans, values = batch
    for row, message in enumerate(messages):
        for at in range(max(start, message.first_span), message.first_span + message.spans * (message.values > 0)):
            span = spans[at]
            if not is_reading(message, span):
                continue
            own, word, now_us = (
                values[span.first_value : span.first_value + span.count],
                word_points(span),
                message.time_us,
            )
            slot = hash_table.find(
                table, group_key(hash_table.seed(table), message.ends.target, message.unit, variant_of(message), span)
            )
            if not slot and len(bounds[2]) < len(channels):
                return count, at
            if not slot:
                count += check_bounds(bounds, recents[0], message, row, spans, span, own, hits[count:])
                continue
            rules, first, alarms = all_rules[slot - FIRST_SLOT], count, 0
            for number in range(rules.first_channel, rules.first_channel + rules.channels):
                channel, state = channels[number], states[number]
                value = viewed(own, channel.offset, channel.coding, word)
                if _update(known, number, channel, state, value, now_us, rules.usual_gap_us):
                    note_change(recents[0], number, now_us, value)
                alarms += state.severity != LOW
                if state.kind != _FINE and has_room(count - first, state.severity):
                    start_value_hit(hits[count], state.kind, state.severity, message, row, spans, span)
                    _fill(hits[count], number, channel, state, span)
                    count += 1
            if not alarms and rules.states + rules.relations:
                kind, number, low, high = _check_together(arrays, rules, states, misses)
                if kind != _FINE:
                    start_value_hit(hits[count], kind, MEDIUM, message, row, spans, span)
                    _fill(hits[count], number, channels[number], states[number], span)
                    hits[count].low, hits[count].high = low, high
                    count += 1
    return count, ABSENT


@kernel
def _point_bounds(groups: Array, channels: Array, bounds: Array) -> None:
    for number, channel in enumerate(channels):
        group, bound = groups[channel.group], bounds[number]
        bound.device, bound.unit, bound.area, bound.block = (
            group.ends.target,
            group.unit,
            group.span.area,
            group.span.block,
        )
        bound.address, bound.channel = group.span.address + channel.offset * group.span.step, number
        bound.floor, bound.ceiling, bound.low, bound.high = channel.floor, channel.ceiling, channel.low, channel.high
        # A constant's first change is most often an operator's.
        sure = channel.sure and (channel.changes > 0 or not group.protocol)
        bound.coding, bound.kind, bound.severity = channel.coding, OUT_OF_RANGE, MEDIUM if sure else LOW


def _bounds_of(groups: Array, channels: Array) -> tuple[Array, Array, Array]:
    bounds = np.zeros(len(channels), BOUND)
    _point_bounds(groups, channels, bounds)
    return index_bounds(bounds, len(groups))


class ValueCheck(Check):
    kinds = VALUE_KINDS

    def __init__(self, rules: ValueRules) -> None:
        self.rules = rules
        self.origin = Origin(rules=rules, histories=self.histories)
        self._arrays = (
            rules.table,
            rules.known,
            rules.rules,
            rules.channels,
            rules.members,
            rules.relations,
            rules.weights,
        )
        self._bounds = _bounds_of(rules.groups[:0], rules.channels[:0])  # large, so made when first needed
        self._states, self._recent = np.zeros(len(rules.channels), _STATE), np.zeros(1, RECENT)
        self._memory = self._states, np.zeros(len(rules.relations)), self._recent
        self._buffer = HitBuffer()

    def feed(self, traffic: Traffic) -> list[Array]:
        hits = self._buffer.room(MAX_HITS_PER_READING * len(traffic.spans) + 1)
        batch = traffic.messages, traffic.spans, traffic.values
        count, stopped = _check(self._arrays, self._bounds, self._memory, batch, hits, 0, 0)
        if stopped != ABSENT:
            self._bounds = _bounds_of(self.rules.groups, self.rules.channels)
            count, _ = _check(self._arrays, self._bounds, self._memory, batch, hits, count, stopped)
        return [hits[:count]]

    def histories(self, channels: list[int]) -> list[Array]:
        return histories(self._recent[0], channels)
