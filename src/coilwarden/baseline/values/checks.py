"""Readings against the rules."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout, reserved
from coilwarden.base.hash_table import FIRST_SLOT
from coilwarden.base.kernels import Struct, kernel, subkernel, subroutine
from coilwarden.baseline.values import kinds
from coilwarden.baseline.values.bounds import check_bounds, empty_index, fill_learned_bounds, index_bounds
from coilwarden.baseline.values.constants import ConstantWatch
from coilwarden.baseline.values.evidence import ValueEvidence, group_key, is_odd
from coilwarden.baseline.values.kinds import COMBINATION, LEAP, OFF_STEP, OUT_OF_RANGE, RELATION, STUCK, UNSEEN_VALUE
from coilwarden.baseline.values.readings import (
    READING,
    HitCollector,
    ReadingCheck,
    Readings,
    differs,
    most_hits,
    start_value_hit,
    values_of,
)
from coilwarden.baseline.values.recent import RECENT, histories, latest_changes, note_change
from coilwarden.baseline.values.rules import RuleArrays, ValueRules, values_key, with_value
from coilwarden.baseline.values.steps import steps_off
from coilwarden.traffic.hits import LOW, MEDIUM, mark_ended
from coilwarden.traffic.kinds import Origin
from coilwarden.traffic.views import FLOAT, viewed, word_points

NEW_COMBINATION_READINGS = 3  # one that stays is a new way of running, and its incident has been raised
_FINE = -1
_NEARLY = 0.99  # the excess of a reading that is past a range, but raises only a note
_STATE = layout(
    value="f8",
    good="f8",  # the last value that raised no alarm, and when
    good_us="i8",
    same="i8",
    rounding="f8",  # of `value`
    excess="f8",
    kind="i2",  # what is wrong with `value`
    severity="u1",
    started="?",
)


class _Memory(NamedTuple):
    states: Array  # of each channel
    misses: Array  # of each relation, at the last reading
    recents: Array


@subkernel
def _judge(arrays: RuleArrays, number: int, state: Struct, value: float, gaps: float) -> tuple[int, int]:
    """The kind and severity of what is wrong with a new value. `gaps` is how many readings were due since `good`."""
    channel = arrays.channels[number]
    if channel.may_be_odd and is_odd(value, channel.coding >= FLOAT):
        return _FINE, LOW
    leap = (value - state.good) * channel.direction if channel.direction else abs(value - state.good)
    leapt = not leap <= channel.leap * max(1.0, gaps) + 2 * state.rounding
    if not channel.floor - state.rounding <= value <= channel.ceiling + state.rounding:
        lasts = state.started and state.kind == OUT_OF_RANGE and state.severity == MEDIUM
        return OUT_OF_RANGE, MEDIUM if channel.sure or leapt or lasts else LOW
    if channel.spacing and not state.rounding:
        key = values_key(hash_table.seed(arrays.known), number, False)
        if not hash_table.find(arrays.known, with_value(key, value, arrays.single_precision)):
            # One step past the end is the least surprising place for a new value.
            beyond = max(channel.low - value, value - channel.high)
            return (_FINE, LOW) if abs(beyond / channel.spacing - 1) < 1e-3 else (UNSEEN_VALUE, MEDIUM)
    tolerance = channel.tolerance + state.rounding
    if channel.step and steps_off(value, channel.step, channel.origin) * channel.step > tolerance:
        return OFF_STEP, MEDIUM
    if leapt and channel.leaps_within and state.started:
        return LEAP, MEDIUM
    return _FINE, LOW


@subkernel
def _range_excess(channel: Struct, value: float) -> float:
    """How far a value lies from the middle of its range, as a share of the way to the floor or the ceiling."""
    middle = (channel.low + channel.high) / 2
    excess = (value - middle) / ((channel.ceiling if value > middle else channel.floor) - middle)
    return excess if 0 < excess < np.inf else 0.0


@subkernel
def _repeat(channel: Struct, state: Struct) -> None:
    state.same += 1
    if channel.still and state.same > channel.still and state.kind == _FINE and not state.rounding:
        # Resting at the end of its range is what an idle machine's sensor does.
        from_end = min(state.value - channel.low, channel.high - state.value)
        at_rest = from_end <= (channel.high - channel.low) / 20 or not state.value
        state.kind = STUCK
        state.severity = LOW if at_rest else MEDIUM
    elif state.kind == LEAP:
        state.kind = _FINE
        state.severity = LOW


@subkernel
def _stays_fine(channel: Struct, state: Struct, value: float) -> bool:
    """The quick way for most values: the same as last time, and not for too long."""
    is_fine = state.kind == _FINE and value == state.value
    return is_fine and (not channel.still or state.same < channel.still)


@subkernel
def _update(arrays: RuleArrays, number: int, state: Struct, value: float, now_us: int, gap_us: int) -> bool:
    """Whether the value is a new one."""
    channel = arrays.channels[number]
    changed = not state.started or differs(value, state.value)
    if not state.started:  # it may have drifted for any time since learning, but a constant may not
        state.good = value if channel.changes else channel.low
        state.good_us = now_us
    if changed:
        state.kind, state.severity = _judge(arrays, number, state, value, abs(now_us - state.good_us) / gap_us)
        state.value = value
        state.excess = _range_excess(channel, value)
        state.same = 0
        state.started = True
    else:
        _repeat(channel, state)
    if state.severity == LOW or state.kind == LEAP:
        state.good = value
        state.good_us = now_us
    return changed


@subroutine
def _fill(hit: Struct, kind: int, severity: int, head: Struct, number: int, channel: Struct, value: float) -> None:
    start_value_hit(hit, kind, severity, head, head.number, head.time_us, head.row)
    hit.address = head.span.address + channel.offset * head.span.step
    hit.detail = number
    hit.value = value
    hit.low = channel.low
    hit.high = channel.high


@subkernel
def _check_combination(arrays: RuleArrays, rules: Struct, states: Array, head: Struct, hit: Struct) -> bool:
    own = arrays.members[rules.first_state : rules.first_state + rules.states]
    key = values_key(hash_table.seed(arrays.known), own[0], True)
    latest = own[0]
    for number in own:
        value = states[number].value
        if not arrays.channels[number].low <= value <= arrays.channels[number].high:
            return False
        key = with_value(key, value, arrays.single_precision)
        if states[number].same < states[latest].same:
            latest = number
    if states[latest].same >= NEW_COMBINATION_READINGS or hash_table.find(arrays.known, key):
        return False
    _fill(hit, np.int64(COMBINATION), np.int64(MEDIUM), head, latest, arrays.channels[latest], states[latest].value)
    hit.low = hit.high = np.nan
    return True


@subkernel
def _check_relations(arrays: RuleArrays, rules: Struct, memory: _Memory, head: Struct, hit: Struct) -> bool:
    """A relation must be broken for two readings in a row. The hit is the worst one's."""
    inputs = arrays.members[rules.first_input : rules.first_input + rules.inputs]
    worst = 1.0
    for at in range(rules.first_relation, rules.first_relation + rules.relations):
        relation = arrays.relations[at]
        weights = arrays.weights[relation.first_weight :]
        miss = weights[len(inputs)]
        for place, number in enumerate(inputs):
            miss += weights[place] * memory.states[number].value
        lasting = min(abs(miss), memory.misses[at]) / relation.limit
        memory.misses[at] = abs(miss)
        if lasting > worst:
            worst = lasting
            number = np.int64(relation.channel)
            value = memory.states[number].value
            _fill(hit, np.int64(RELATION), np.int64(MEDIUM), head, number, arrays.channels[number], value)
            hit.low = value - miss - relation.limit
            hit.high = value - miss + relation.limit
    return worst > 1


@subkernel
def _check_reading(
    arrays: RuleArrays, rules: Struct, memory: _Memory, readings: Readings, head: Struct, hits: Array
) -> tuple[int, float]:
    """The number of hits, and the worst excess."""
    values = values_of(readings, head)
    word = word_points(head.span)
    excess = 0.0
    found = 0
    alarmed = noted = False
    for number in arrays.numbers[rules.first_number : rules.first_number + rules.channels]:
        channel = arrays.channels[number]
        state = memory.states[number]
        value = viewed(values, channel.offset, channel.coding, word)
        if _stays_fine(channel, state, value):
            state.same += 1
            state.good_us = head.time_us
            excess = max(excess, state.excess)
            continue
        state.rounding = readings.roundings[head.span.first_value + channel.offset] if len(readings.roundings) else 0.0
        was_alarmed = state.severity != LOW
        earlier_kind = np.int64(state.kind)
        if _update(arrays, number, state, value, head.time_us, rules.usual_gap_us):
            note_change(memory.recents[0], number, head.time_us, value)
        if was_alarmed and state.kind != earlier_kind:
            _fill(hits[found], earlier_kind, np.int64(MEDIUM), head, number, channel, np.nan)
            mark_ended(hits[found])
            found += 1
        excess = max(excess, state.excess)
        is_alarm = state.severity != LOW
        if is_alarm or (state.kind != _FINE and not (noted or alarmed)):
            _fill(hits[found], np.int64(state.kind), np.int64(state.severity), head, number, channel, state.value)
            found += 1
            noted = True
        alarmed |= is_alarm
    if alarmed:
        return found, excess
    if rules.states and _check_combination(arrays, rules, memory.states, head, hits[found]):
        return found + 1, min(excess, _NEARLY)
    return found + _check_relations(arrays, rules, memory, head, hits[found]), min(excess, _NEARLY)


@kernel
def _check(
    arrays: RuleArrays, memory: _Memory, readings: Readings, start: int, excess: Array, hits: Array
) -> tuple[int, int]:
    """The reading at which `hits` might overflow, and how many it has. A reading of no learned group has no excess."""
    count = 0
    for row in range(start, len(readings.heads)):
        head = readings.heads[row]
        if count + most_hits(head.span.count) > len(hits):
            return row, count
        slot = hash_table.find(arrays.table, group_key(hash_table.seed(arrays.table), head))
        excess[row] = np.nan
        if slot:
            rules = arrays.rules[slot - FIRST_SLOT]
            found, excess[row] = _check_reading(arrays, rules, memory, readings, head, hits[count:])
            count += found
    return len(readings.heads), count


@kernel
def _catch_up(channels: Array, numbers: Array, watches: Array, memory: _Memory) -> None:
    """Give the new channels of constants the state that their group's readings so far would have left."""
    for number in numbers:
        channel = channels[number]
        watch = watches[channel.group]
        if watch.is_read:
            state = memory.states[number]
            state.value = state.good = channel.low
            state.good_us = watch.last_us
            state.kind = _FINE
            state.severity = LOW
            state.started = True
            note_change(memory.recents[0], number, watch.first_us, channel.low)


class ValueCheck(ReadingCheck):
    kinds = kinds.VALUE_KINDS

    def __init__(self, rules: ValueRules, scores: bool = True) -> None:
        """Where a process model scores the readings, this check need not."""
        self.rules = rules
        self._scores = scores
        self.origin = Origin(rules=rules, histories=self.histories)
        states = reserved(len(rules.arrays.channels), _STATE)
        self._memory = _Memory(states, np.zeros(len(rules.arrays.relations)), reserved(1, RECENT))
        self._collector = HitCollector()
        self._constants = ConstantWatch(rules.evidence, rules.arrays.table) if rules.is_lazy else None
        self._bounds = empty_index(len(states), len(rules.groups))  # the learned ranges, for unfamiliar readings
        self._addresses = rules.groups["ends"]["target"]["low"].copy()
        self._has_bounds = np.zeros(len(rules.groups), bool)

    def _add_constants(self, constants: ConstantWatch, groups: Array) -> None:
        if len(groups):
            _catch_up(self.rules.arrays.channels, self.rules.add_constants(groups), constants.watches, self._memory)

    def _add_bounds(self, heads: Array) -> None:
        """Of the devices of these readings."""
        rows = np.flatnonzero(np.isin(self._addresses, heads["ends"]["target"]["low"]) & ~self._has_bounds)
        if not len(rows):
            return
        self._has_bounds[rows] = True
        if self._constants:
            self._add_constants(self._constants, self._constants.release(rows))
        numbers = self.rules.numbers_of(rows)
        fill_learned_bounds(self.rules.groups, self.rules.arrays.channels, numbers, self._bounds.bounds)
        index_bounds(self._bounds, numbers)

    def judge(self, readings: Readings) -> Array:
        if self._constants:
            self._add_constants(self._constants, self._constants.moved_groups(readings))
        excess = np.empty(len(readings.heads))
        hits = self._collector.collect(
            readings, lambda start, room: _check(self.rules.arrays, self._memory, readings, start, excess, room)
        )
        unfamiliar = np.isnan(excess)
        if len(self.rules.groups) and unfamiliar.any():
            others = readings._replace(heads=readings.heads[unfamiliar])
            self._add_bounds(others.heads)
            breaches = self._collector.collect(
                others, partial(check_bounds, self._bounds, self._memory.recents, others)
            )
            hits = np.concatenate([hits, breaches]) if len(breaches) else hits
        excess[unfamiliar] = 0
        self.reading_excess = excess if self._scores else None
        return hits

    def histories(self, channels: list[int]) -> list[Array]:
        return histories(self._memory.recents[0], channels)

    def latest_changes(self, most: int) -> Array:
        return latest_changes(self._memory.recents[0], most)


def sampled_excess(rules: ValueRules, evidence: ValueEvidence) -> Array:
    """Of the readings that were sampled while learning."""
    heads = np.zeros(len(evidence.samples), READING)
    for name in ("ends", "span", "unit", "variant", "protocol"):
        heads[name] = evidence.groups[name][evidence.samples["group"]]
    heads["span"]["first_value"] = evidence.samples["first_value"]
    check = ValueCheck(rules)
    check.judge(Readings.of(heads, evidence.sampled_values))
    return check.reading_excess if check.reading_excess is not None and len(heads) else np.ones(1)
