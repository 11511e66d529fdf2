"""The evidence about values, gathered in one pass and in bounded memory.

A group is a run of points that come together, such as one poll's registers or one kind of row. Every point that has
ever changed has an exact envelope in each view. A bounded sample of the changed readings serves the finer rules.
"""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from coilwarden.assets import keys
from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout
from coilwarden.base.hash_table import FIRST_SLOT, SECRET
from coilwarden.base.kernels import Struct, kernel, subkernel
from coilwarden.traffic.devices import ENDS, copy_ends, with_device
from coilwarden.traffic.records import ABSENT, SECOND_US, SPAN, Traffic
from coilwarden.traffic.stored import stored_array
from coilwarden.traffic.views import FLOAT, LEARNED_VIEWS, view_points, viewed, word_points

MAX_GROUPS = 131_072
MAX_POINTS = 2_000_000
MAX_CHANGING_POINTS = 250_000
MAX_SAMPLED_VALUES, MAX_SAMPLED_READINGS = 8_000_000, 1_000_000
_LONGEST_STEP_US = 3600 * SECOND_US  # of a longer pause, only this counts as watching
_LEAST_FLOAT, _MOST_FLOAT = 1e-12, 1e12

GROUP = layout(
    ends=ENDS,
    span=SPAN,  # `first_value` is the place of its first point
    readings="i8",
    changed_readings="i8",
    watched_us="i8",
    last_us="i8",
    stride="i8",  # every so-manyth changed reading is sampled
    variant="i4",
    unit="i4",
    protocol="u1",
)
ENVELOPE = layout(
    low="f8",
    high="f8",
    early_low="f8",  # within the first quarter to half of the readings; the rest are held out
    early_high="f8",
    next_low="f8",
    next_high="f8",
    first="f8",
    total="f8",  # of new values, less the first
    squares="f8",
    longest_leap="f8",
    changes="i8",
    rises="i8",
    oddities="i8",  # values that are not finite, or are absurd as floats
    changed_at="i8",
    longest_still="i8",
)
SAMPLE = layout(group="i4", first_value="i4", ordinal="i8")
_FILLED = layout(points="i8", envelopes="i8", samples="i8", sampled_values="i8", refused="i8")


@dataclass(frozen=True)
class Readings:
    groups: Array = stored_array(GROUP)
    last_values: Array = stored_array("f8")  # of each point
    envelope_of: Array = stored_array("i4")  # each point's row of `envelopes`; 0 if it never changed
    envelopes: Array = stored_array(ENVELOPE)  # changing points x views
    samples: Array = stored_array(SAMPLE)
    sampled_values: Array = stored_array("f4")

    @classmethod
    def empty(cls, room: bool = False) -> Readings:
        points, changing = MAX_POINTS * room, 1 + MAX_CHANGING_POINTS * room
        return cls(
            np.zeros((FIRST_SLOT + MAX_GROUPS) * room, GROUP),
            np.zeros(points),
            np.zeros(points, np.int32),
            np.zeros((changing, LEARNED_VIEWS), ENVELOPE),
            np.zeros(MAX_SAMPLED_READINGS * room, SAMPLE),
            np.zeros(MAX_SAMPLED_VALUES * room, np.float32),
        )

    def check(self) -> None:
        """Raise ValueError unless its parts fit together."""
        for own, room in zip(self.arrays(), Readings.empty(room=True).arrays(), strict=True):
            if own.dtype != room.dtype or own.shape[1:] != room.shape[1:] or len(own) > len(room):
                raise ValueError("its tables have the wrong form")
        counts, points = self.groups["span"]["count"], len(self.last_values)
        widths = counts[self.samples["group"]]
        if not (
            counts.sum() == points == len(self.envelope_of)
            and np.array_equal(self.groups["span"]["first_value"], np.cumsum(counts) - counts)
            and np.array_equal(self.samples["first_value"], np.cumsum(widths) - widths)
            and widths.sum() == len(self.sampled_values)
            and self.envelope_of.max(initial=0) < len(self.envelopes)
        ):
            raise ValueError("its tables do not fit together")

    def arrays(self) -> tuple[Array, ...]:
        return tuple(getattr(self, field.name) for field in fields(self))


@subkernel
def is_reading(message: Struct, span: Struct) -> bool:
    """Values that a master wrote or a device gave, and not the echo of a write."""
    placed = span.first_value != ABSENT and span.address != ABSENT and span.count > 0
    return placed and not message.fault and span.written == message.from_master


@subkernel
def variant_of(message: Struct) -> int:
    """A table's rows are grouped by which cells they fill."""
    return 0 if message.protocol else message.subfunction


@subkernel
def group_key(secret: int, device: Struct, unit: int, variant: int, span: Struct) -> int:
    return keys.span_key(hash_table.mixed(with_device(secret + span.written, device), unit << 32 ^ variant), span)


@subkernel
def differs(one: float, other: float) -> bool:
    return one != other and (one == one or other == other)


@subkernel
def is_odd(value: float, as_float: bool) -> bool:
    return not (value == 0 or _LEAST_FLOAT < abs(value) < _MOST_FLOAT) if as_float else not np.isfinite(value)


@subkernel
def open_envelope(envelope: Struct, value: float, view: int) -> None:
    odd = is_odd(value, view >= FLOAT)
    envelope.low = envelope.early_low = envelope.next_low = np.inf if odd else value
    envelope.high = envelope.early_high = envelope.next_high = -np.inf if odd else value
    envelope.first, envelope.oddities = 0.0 if odd else value, odd


@subkernel
def _widen(envelope: Struct, old: float, new: float, view: int, reading: int) -> None:
    envelope.longest_still, envelope.changed_at = max(envelope.longest_still, reading - envelope.changed_at), reading
    if is_odd(new, view >= FLOAT):
        envelope.oddities += 1
        return
    envelope.low, envelope.high = min(envelope.low, new), max(envelope.high, new)
    envelope.changes, envelope.rises = envelope.changes + 1, envelope.rises + (new > old)
    envelope.total += new - envelope.first
    envelope.squares += (new - envelope.first) ** 2
    if not is_odd(old, view >= FLOAT):
        envelope.longest_leap = max(envelope.longest_leap, abs(new - old))


@subkernel
def _follow(group: Struct, old: Array, new: Array, envelope_of: Array, envelopes: Array, filled: Struct) -> bool:
    """Widen the envelopes of every view that includes a changed point, and say whether there was one."""
    word, done = word_points(group.span), 0
    for changed in range(len(new)):
        if not differs(old[changed], new[changed]):
            continue
        for at in range(max(done, changed - view_points(FLOAT, word) + 1), changed + 1):
            fresh = not envelope_of[at]
            if fresh and filled.envelopes == len(envelopes):
                envelope_of[at] = ABSENT
            elif fresh:
                envelope_of[at], filled.envelopes = filled.envelopes, filled.envelopes + 1
            filled.refused += fresh and envelope_of[at] == ABSENT
            for view in range(0 if envelope_of[at] == ABSENT else LEARNED_VIEWS if word else 1):
                if at + view_points(view, word) <= len(new):
                    envelope, before = envelopes[envelope_of[at], view], viewed(old, at, view, word)
                    if fresh:
                        open_envelope(envelope, before, view)
                    after = viewed(new, at, view, word)
                    if differs(before, after):
                        _widen(envelope, before, after, view, group.readings)
        done = changed + 1
    return done > 0


@subkernel
def _hold_out(envelope_of: Array, envelopes: Array) -> None:
    for row in envelope_of:
        for view in range(LEARNED_VIEWS if row > 0 else 0):
            envelope = envelopes[row, view]
            envelope.early_low, envelope.early_high = envelope.next_low, envelope.next_high
            envelope.next_low, envelope.next_high = envelope.low, envelope.high


@subkernel
def _read(table: Array, arrays: tuple, filled: Struct, message: Struct, span: Struct, new: Array) -> None:
    groups, last_values, envelope_of, envelopes, samples, sampled_values = arrays
    key = group_key(hash_table.seed(table), message.ends.target, message.unit, variant_of(message), span)
    slot = hash_table.find(table, key)
    if not slot and filled.points + len(new) <= len(last_values):
        slot = hash_table.add(table, key, 0)
    if not slot:
        filled.refused += len(new)
        return
    group = groups[slot]
    if not group.readings:
        copy_ends(group.ends, message.ends, False)
        group.span, group.protocol, group.unit, group.variant = (
            span,
            message.protocol,
            message.unit,
            variant_of(message),
        )
        group.ends.source_port, group.span.first_value, group.stride = 0, filled.points, 1
        filled.points += len(new)
    first = group.span.first_value
    old, own = last_values[first : first + len(new)], envelope_of[first : first + len(new)]
    if not group.readings or _follow(group, old, new, own, envelopes, filled):
        for at in range(len(new)):
            old[at] = new[at]
        if not group.changed_readings % group.stride:
            sample = samples[filled.samples]
            sample.group, sample.first_value, sample.ordinal = (
                slot - FIRST_SLOT,
                filled.sampled_values,
                group.changed_readings,
            )
            for at in range(len(new)):
                sampled_values[filled.sampled_values + at] = new[at]
            filled.samples, filled.sampled_values = filled.samples + 1, filled.sampled_values + len(new)
        group.changed_readings += 1
    if group.last_us:
        group.watched_us += min(max(message.time_us - group.last_us, 0), _LONGEST_STEP_US)
    group.readings, group.last_us = group.readings + 1, message.time_us
    if not group.readings & group.readings - 1:
        _hold_out(own, envelopes)


@kernel
def _take(table: Array, arrays: tuple, fills: Array, messages: Array, spans: Array, values: Array) -> int:
    """How many messages it took before the sample was full."""
    filled = fills[0]
    for row, message in enumerate(messages):
        if filled.samples + message.spans > len(arrays[4]) or filled.sampled_values + message.values > len(arrays[5]):
            return row
        for span in spans[message.first_span : message.first_span + message.spans * (message.values > 0)]:
            if is_reading(message, span):
                _read(table, arrays, filled, message, span, values[span.first_value : span.first_value + span.count])
    return len(messages)


@kernel
def _group_keys(secret: int, groups: Array, out: Array) -> None:
    for row, group in enumerate(groups):
        out[row] = group_key(secret, group.ends.target, group.unit, group.variant, group.span)


def index_groups(groups: Array, capacity: int) -> Array:
    """A table in which each group's slot is FIRST_SLOT more than its row."""
    table, found = hash_table.new_slots(capacity), np.empty(len(groups), np.int64)
    _group_keys(SECRET, groups, found)
    keys.add_keys(table, found)
    return table


class ReadingsTaker:
    def __init__(self, earlier: Readings | None = None) -> None:
        earlier = earlier or Readings.empty()
        self._room, self._filled = Readings.empty(room=True), np.zeros(1, _FILLED)
        self._table = index_groups(earlier.groups, MAX_GROUPS)
        for room, own in zip(self._rooms(), earlier.arrays(), strict=True):
            room[: len(own)] = own
        self._filled[0] = (*map(len, earlier.arrays()[2:]), 0)
        self.interrupt()

    def _rooms(self) -> tuple[Array, ...]:
        groups, *others = self._room.arrays()
        return groups[FIRST_SLOT:], *others

    def _used(self) -> Readings:
        points, envelopes, samples, values, _ = self._filled[0].item()
        counts = hash_table.slots_used(self._table), points, points, envelopes, samples, values
        return Readings(*(room[:count] for room, count in zip(self._rooms(), counts, strict=True)))

    def interrupt(self) -> None:
        self._used().groups["last_us"] = 0

    def feed(self, traffic: Traffic) -> None:
        messages, arrays = traffic.messages, self._room.arrays()
        while len(
            messages := messages[_take(self._table, arrays, self._filled, messages, traffic.spans, traffic.values) :]
        ):
            self._thin()

    def _thin(self) -> None:
        """Halve the samples of the largest groups, so that those of slow ones stay whole."""
        used = self._used()
        groups, samples = used.groups, used.samples
        widths = groups["span"]["count"][samples["group"]]
        cost = np.bincount(samples["group"], widths + MAX_SAMPLED_VALUES / MAX_SAMPLED_READINGS, len(groups))
        cost[np.bincount(samples["group"], minlength=len(groups)) < 2] = 0
        largest = np.argsort(-cost, kind="stable")
        groups["stride"][largest[: np.searchsorted(np.cumsum(cost[largest]), cost.sum() / 2) + 1]] *= 2
        kept = samples["ordinal"] % groups["stride"][samples["group"]] == 0
        values, samples = used.sampled_values[np.repeat(kept, widths)], samples[kept]
        samples["first_value"] = np.cumsum(widths[kept]) - widths[kept]
        used.samples[: len(samples)], used.sampled_values[: len(values)] = samples, values
        self._filled["samples"], self._filled["sampled_values"] = len(samples), len(values)

    def learned(self) -> Readings:
        return Readings(*(array.copy() for array in self._used().arrays()))

    def counters(self) -> dict[str, int]:
        return {"values not learned because a table was full": int(self._filled["refused"][0])}
