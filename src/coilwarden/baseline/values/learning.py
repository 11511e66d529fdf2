"""Gathering the evidence about values, in one pass and in bounded memory."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout, reserved
from coilwarden.base.hash_table import FIRST_SLOT
from coilwarden.base.kernels import Struct, kernel, subkernel
from coilwarden.baseline.values import evidence
from coilwarden.baseline.values.evidence import ValueEvidence, group_key, index_groups, is_odd, open_envelope
from coilwarden.baseline.values.readings import Readings, differs, readings_of, values_of
from coilwarden.traffic.devices import copy_ends
from coilwarden.traffic.records import ABSENT, SECOND_US, Traffic
from coilwarden.traffic.views import FLOAT, LEARNED_VIEWS, view_points, viewed, word_points

_LONGEST_STEP_US = 3600 * SECOND_US  # of a longer pause, only this counts as watching
_FILLED = layout(points="i8", envelopes="i8", samples="i8", sampled_values="i8", refused="i8")


class _Room(NamedTuple):
    """The arrays of `ValueEvidence`, each as long as its limit."""

    groups: Array
    last_values: Array
    envelope_of: Array
    envelopes: Array
    samples: Array
    sampled_values: Array


@subkernel
def _widen(envelope: Struct, old: float, new: float, view: int, reading: int) -> None:
    envelope.longest_still = max(envelope.longest_still, reading - envelope.changed_at)
    envelope.changed_at = reading
    if is_odd(new, view >= FLOAT):
        envelope.oddities += 1
        return
    envelope.low = min(envelope.low, new)
    envelope.high = max(envelope.high, new)
    envelope.changes += 1
    envelope.rises += new > old
    envelope.total += new - envelope.first
    envelope.squares += (new - envelope.first) ** 2
    if not is_odd(old, view >= FLOAT):
        envelope.longest_leap = max(envelope.longest_leap, abs(new - old))


@subkernel
def _new_envelope(envelopes: Array, filled: Struct) -> int:
    if filled.envelopes == len(envelopes):
        filled.refused += 1
        return ABSENT
    filled.envelopes += 1
    return filled.envelopes - 1


@subkernel
def _follow(group: Struct, old: Array, new: Array, envelope_of: Array, envelopes: Array, filled: Struct) -> bool:
    """Widen the envelopes of every view that includes a changed point, and say whether there was one."""
    word = word_points(group.span)
    views = LEARNED_VIEWS if word else 1
    done = 0
    for changed in range(len(new)):
        if not differs(old[changed], new[changed]):
            continue
        for at in range(max(done, changed - view_points(FLOAT, word) + 1), changed + 1):
            fresh = not envelope_of[at]
            if fresh:
                envelope_of[at] = _new_envelope(envelopes, filled)
            if envelope_of[at] == ABSENT:
                continue
            for view in range(views):
                if at + view_points(view, word) > len(new):
                    continue
                envelope = envelopes[envelope_of[at], view]
                before = viewed(old, at, view, word)
                after = viewed(new, at, view, word)
                if fresh:
                    open_envelope(envelope, before, view)
                if differs(before, after):
                    _widen(envelope, before, after, view, group.readings)
        done = changed + 1
    return done > 0


@subkernel
def _hold_out(envelope_of: Array, envelopes: Array) -> None:
    for row in envelope_of:
        if row <= 0:
            continue
        for view in range(LEARNED_VIEWS):
            envelope = envelopes[row, view]
            envelope.early_low = envelope.next_low
            envelope.early_high = envelope.next_high
            envelope.next_low = envelope.low
            envelope.next_high = envelope.high


@subkernel
def _open_group(group: Struct, head: Struct, filled: Struct) -> None:
    copy_ends(group.ends, head.ends, False)
    group.ends.source_port = 0
    group.span = head.span
    group.span.first_value = filled.points
    group.protocol = head.protocol
    group.unit = head.unit
    group.variant = head.variant
    group.stride = 1
    filled.points += head.span.count


@subkernel
def _add_sample(room: _Room, filled: Struct, row: int, values: Array) -> None:
    sample = room.samples[filled.samples]
    sample.group = row
    sample.first_value = filled.sampled_values
    sample.ordinal = room.groups[row].changed_readings
    for at in range(len(values)):
        room.sampled_values[filled.sampled_values + at] = values[at]
    filled.samples += 1
    filled.sampled_values += len(values)


@subkernel
def _read(table: Array, room: _Room, filled: Struct, head: Struct, new: Array) -> None:
    key = group_key(hash_table.seed(table), head)
    slot = hash_table.find(table, key)
    if not slot and filled.points + len(new) <= len(room.last_values):
        slot = hash_table.add(table, key, 0)
    if not slot:
        filled.refused += len(new)
        return
    group = room.groups[slot - FIRST_SLOT]
    if not group.readings:
        _open_group(group, head, filled)
    first = group.span.first_value
    old = room.last_values[first : first + len(new)]
    envelope_of = room.envelope_of[first : first + len(new)]
    if not group.readings or _follow(group, old, new, envelope_of, room.envelopes, filled):
        for at in range(len(new)):
            old[at] = new[at]
        if not group.changed_readings % group.stride:
            _add_sample(room, filled, slot - FIRST_SLOT, new)
        group.changed_readings += 1
    if group.last_us:
        group.watched_us += min(max(head.time_us - group.last_us, 0), _LONGEST_STEP_US)
    group.readings += 1
    group.last_us = head.time_us
    is_power_of_two = not group.readings & (group.readings - 1)
    if is_power_of_two:
        _hold_out(envelope_of, room.envelopes)


@kernel
def _take(table: Array, room: _Room, fills: Array, readings: Readings, start: int) -> int:
    """The reading at which the sample was full, or else how many there are."""
    filled = fills[0]
    for row in range(start, len(readings.heads)):
        head = readings.heads[row]
        if filled.samples == len(room.samples) or filled.sampled_values + head.span.count > len(room.sampled_values):
            return row
        _read(table, room, filled, head, values_of(readings, head))
    return len(readings.heads)


def _room_with(earlier: ValueEvidence | _Room) -> _Room:
    room = _Room(
        reserved(evidence.MAX_GROUPS, evidence.GROUP),
        reserved(evidence.MAX_POINTS, np.float64),
        reserved(evidence.MAX_POINTS, np.int32),
        reserved((1 + evidence.MAX_CHANGING_POINTS, LEARNED_VIEWS), evidence.ENVELOPE),
        reserved(evidence.MAX_SAMPLED_READINGS, evidence.SAMPLE),
        reserved(evidence.MAX_SAMPLED_VALUES, np.float64),
    )
    for name, own in room._asdict().items():
        rows = getattr(earlier, name)
        own[: len(rows)] = rows
    return room


class ValueLearner:
    def __init__(self, earlier: ValueEvidence | None = None) -> None:
        earlier = earlier or ValueEvidence.empty()
        self._single_precision = earlier.single_precision
        self._table = index_groups(earlier.groups, evidence.MAX_GROUPS)
        self._room = _room_with(earlier)
        self._is_shared = False  # with evidence that was handed out, so it is copied before it changes
        self._filled = np.zeros(1, _FILLED)
        self._filled["points"] = len(earlier.last_values)
        for name in ("envelopes", "samples", "sampled_values"):
            self._filled[name] = len(getattr(earlier, name))
        self.interrupt()

    def _used(self) -> _Room:
        points, envelopes, samples, values, _ = self._filled[0].item()
        counts = hash_table.slots_used(self._table), points, points, envelopes, samples, values
        return _Room(*(room[:count] for room, count in zip(self._room, counts, strict=True)))

    def _unshare(self) -> None:
        if self._is_shared:
            self._room = _room_with(self._used())
            self._is_shared = False

    def interrupt(self) -> None:
        self._unshare()
        self._used().groups["last_us"] = 0

    def feed(self, traffic: Traffic) -> None:
        self.take(readings_of(traffic))

    def take(self, readings: Readings) -> None:
        self._unshare()
        taken = 0
        while (taken := _take(self._table, self._room, self._filled, readings, taken)) < len(readings.heads):
            self._thin()

    def _thin(self) -> None:
        """Halve the samples of the largest groups, so that those of slow ones stay whole."""
        used = self._used()
        groups = used.groups
        group_of = used.samples["group"]
        widths = groups["span"]["count"][group_of]
        values_per_reading = evidence.MAX_SAMPLED_VALUES / evidence.MAX_SAMPLED_READINGS
        cost = np.bincount(group_of, widths + values_per_reading, len(groups))
        cost[np.bincount(group_of, minlength=len(groups)) < 2] = 0
        largest = np.argsort(-cost, kind="stable")
        halved = np.searchsorted(np.cumsum(cost[largest]), cost.sum() / 2) + 1
        groups["stride"][largest[:halved]] *= 2

        kept = used.samples["ordinal"] % groups["stride"][group_of] == 0
        values = used.sampled_values[np.repeat(kept, widths)]
        samples = used.samples[kept]
        samples["first_value"] = np.cumsum(widths[kept]) - widths[kept]
        used.samples[: len(samples)] = samples
        used.sampled_values[: len(values)] = values
        self._filled["samples"] = len(samples)
        self._filled["sampled_values"] = len(values)

    def learned(self) -> ValueEvidence:
        self._is_shared = True
        return ValueEvidence(*self._used(), single_precision=self._single_precision)

    def counters(self) -> dict[str, int]:
        return {"values not learned because a table was full": int(self._filled["refused"][0])}
