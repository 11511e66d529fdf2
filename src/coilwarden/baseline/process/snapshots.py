"""From readings, which come one device at a time, to snapshots of all the modelled points at once.

A snapshot ends each cycle of polling. The pacer is the point that is read last in a cycle. If it stays away, the
snapshot is taken just before another point comes round again.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from coilwarden.assets import keys
from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout
from coilwarden.base.hash_table import FIRST_SLOT, SECRET
from coilwarden.base.kernels import Struct, kernel, subkernel, subroutine
from coilwarden.baseline.values.evidence import is_odd
from coilwarden.baseline.values.readings import Readings, values_of
from coilwarden.traffic.devices import ENDS
from coilwarden.traffic.records import SPAN
from coilwarden.traffic.views import FLOAT, view_points, viewed, word_points

CHUNK_SNAPSHOTS = 256
CHUNK_VALUES = 1 << 17  # so that a chunk stays in the processor's cache
LONGEST_PAUSE = 5  # in cycles. After a longer one, the past says nothing about the present
PACE_GAPS = 6  # so many long or short gaps in a row are another pace than was learned, and no jitter

# Points stand in the order of their areas, and within one, of their addresses.
POINT = layout(
    ends=ENDS,
    span=SPAN,  # of this point alone
    mean="f8",
    deviation="f8",
    reach="f8",  # its furthest from the mean, in deviations
    readings="i8",
    oldest="i8",  # the most cycles for which a value of it holds
    unit="i4",
    protocol="u1",
    coding="u1",
    fast="?",  # it is read several times in a cycle
    wanders="?",  # it was not watched for long enough to know its usual level
)
SNAPSHOT = layout(
    number="i8",  # of the frame or row that ended it
    time_us="i8",
    reading="i8",  # its place in the batch
    after_pause="?",
)
_LATEST = layout(value="f8", cycle="i8", first_us="i8", number="i8")
_CLOCK = layout(
    cycle="i8",
    ended_us="i8",
    read_us="i8",
    number="i8",
    paced_us="i8",  # when the pacer was last read
    long_gaps="i8",  # in a row, between any readings
    short_gaps="i8",  # in a row, between the pacer's
    slow_cycles="i8",
    changed="?",
    paused="?",
)
_RANGE = layout(first="i4", end="i4")


class Snapshots(NamedTuple):
    """The matrices have a row for each snapshot and a column for each point."""

    heads: Array
    values: Array
    ages: Array  # in cycles
    numbers: Array  # of the frames or rows that the values came in


class _State(NamedTuple):
    points: Array
    latest: Array
    clocks: Array
    pacer: int
    cycle_us: int


@subkernel
def _area_key(secret: int, head: Struct) -> int:
    """Of a reading, or of a point."""
    return keys.area_key(secret + head.span.written, head.ends.target, head.unit, head.span.area, head.span.block)


@kernel
def _area_keys(secret: int, points: Array, out: Array) -> None:
    for row, point in enumerate(points):
        out[row] = _area_key(secret, point)


@subroutine
def _first_from(addresses: Array, address: int) -> int:
    return np.searchsorted(addresses, address)  # type: ignore[return-value]


@kernel
def _locate(table: Array, starts: Array, addresses: Array, heads: Array, ranges: Array) -> None:
    for row, head in enumerate(heads):
        slot = hash_table.find(table, _area_key(hash_table.seed(table), head))
        if slot:
            first = starts[slot - FIRST_SLOT]
            own = addresses[first : starts[slot - FIRST_SLOT + 1]]
            last_address = head.span.address + (head.span.count - 1) * head.span.step
            ranges[row].first = first + _first_from(own, head.span.address)
            ranges[row].end = first + _first_from(own, last_address + 1)


class PointIndex:
    def __init__(self, points: Array) -> None:
        areas = np.empty(len(points), np.int64)
        _area_keys(SECRET, points, areas)
        starts = np.flatnonzero(np.append(True, areas[1:] != areas[:-1]))
        self._table = hash_table.new_slots(2 * len(starts))
        keys.add_keys(self._table, areas[starts])
        self._starts = np.append(starts, len(points))
        self._addresses = points["span"]["address"].copy()

    def ranges(self, heads: Array) -> Array:
        """The first point in each reading, and the one after its last."""
        ranges = np.zeros(len(heads), _RANGE)
        _locate(self._table, self._starts, self._addresses, heads, ranges)
        return ranges


@subkernel
def _read(state: _State, readings: Readings, head: Struct, own: Struct) -> bool:
    """Whether it gave the pacer a value."""
    clock = state.clocks[0]
    values = values_of(readings, head)
    word = word_points(head.span)
    paced = False
    for number in range(own.first, own.end):
        point = state.points[number]
        at = point.span.address - head.span.address
        if head.span.step > 1:
            at = len(values) if at % head.span.step else at // head.span.step
        if at + view_points(point.coding, word) > len(values):
            continue
        value = viewed(values, at, point.coding, word)
        if is_odd(value, point.coding >= FLOAT):
            continue
        latest = state.latest[number]
        clock.changed |= value != latest.value
        if latest.cycle != clock.cycle:
            latest.first_us = head.time_us
        latest.value = value
        latest.cycle = clock.cycle
        latest.number = head.number
        paced |= number == state.pacer
    clock.read_us = head.time_us
    clock.number = head.number
    return paced


@subroutine
def _end_cycle(state: _State, row: int, out: Snapshots, count: int) -> int:
    """How many snapshots there now are. A cycle in which nothing changed tells nothing new."""
    clock = state.clocks[0]
    if clock.changed:
        head = out.heads[count]
        head.number = clock.number
        head.time_us = clock.read_us
        head.reading = row
        head.after_pause = clock.paused
        for number, latest in enumerate(state.latest):
            out.values[count, number] = latest.value
            out.ages[count, number] = clock.cycle - latest.cycle
            out.numbers[count, number] = latest.number
        clock.changed = clock.paused = False
        count += 1
    clock.cycle += 1
    clock.ended_us = clock.read_us
    return count


@subkernel
def _comes_round(state: _State, own: Struct, time_us: int) -> bool:
    clock = state.clocks[0]
    for number in range(own.first, own.end):
        if state.latest[number].cycle == clock.cycle:
            cycles = 1.5 if state.points[number].fast or clock.short_gaps > PACE_GAPS else 0.75
            return time_us - state.latest[number].first_us >= cycles * state.cycle_us
    return False


@subkernel
def _pacer_ends_cycle(state: _State, time_us: int) -> bool:
    """At a faster pace, only the reading nearest to the end of a whole cycle does."""
    clock = state.clocks[0]
    gap_us = abs(time_us - clock.paced_us)
    if 3 * gap_us < 2 * state.cycle_us:
        clock.short_gaps += gap_us > 0
    elif clock.paced_us:
        clock.short_gaps = 0
    clock.paced_us = time_us
    early_us = gap_us if clock.short_gaps > PACE_GAPS else state.cycle_us
    return abs(time_us - clock.ended_us) >= state.cycle_us - early_us / 2


@kernel
def _take(state: _State, readings: Readings, ranges: Array, start: int, out: Snapshots) -> tuple[int, int]:
    """The reading at which it stopped, for a pause or a full `out`, and the number of snapshots."""
    clock = state.clocks[0]
    count = 0
    for row in range(start, len(ranges)):
        own = ranges[row]
        head = readings.heads[row]
        if own.first == own.end:
            continue
        gap_us = abs(head.time_us - clock.read_us)
        cycles = gap_us // state.cycle_us
        is_long = clock.cycle > 0 and 2 * gap_us > 3 * state.cycle_us
        is_slow = is_long and clock.long_gaps >= PACE_GAPS
        paused = cycles > LONGEST_PAUSE or is_slow or not clock.cycle
        if count + 2 > len(out.heads) or (paused and count):
            return row, count
        clock.slow_cycles += is_long and clock.long_gaps > PACE_GAPS
        if is_long:
            clock.long_gaps += 1
        elif 2 * gap_us >= state.cycle_us and clock.cycle:
            clock.long_gaps = 0
        if paused:
            clock.cycle += 1 + (cycles if clock.cycle else 0)
            clock.ended_us = head.time_us - state.cycle_us
            clock.paused = True
        elif _comes_round(state, own, head.time_us):
            count = _end_cycle(state, row, out, count)
        if _read(state, readings, head, own) and _pacer_ends_cycle(state, head.time_us):
            count = _end_cycle(state, row, out, count)
    return len(ranges), count


class SnapshotTaker:
    """Learning and detection both use this, so they cannot disagree."""

    def __init__(self, points: Array, pacer: int, cycle_us: int) -> None:
        latest = np.zeros(len(points), _LATEST)
        latest["value"] = np.nan
        clocks = np.zeros(1, _CLOCK)
        clocks["long_gaps"] = clocks["short_gaps"] = PACE_GAPS  # the input may have another pace from its start
        self._state = _State(points, latest, clocks, pacer, cycle_us)
        self.index = PointIndex(points)

    @property
    def slow_cycles(self) -> int:
        return int(self._state.clocks["slow_cycles"][0])

    def take(self, readings: Readings, ranges: Array) -> Iterator[Snapshots]:
        """In chunks with no pause inside. `ranges` are what the index gives for the readings."""
        points = len(self._state.points)
        taken = 0
        while taken < len(ranges):
            room = min(CHUNK_SNAPSHOTS, len(ranges) - taken, max(32, CHUNK_VALUES // points)) + 2
            matrices = (np.empty((room, points), kind) for kind in (np.float64, np.int64, np.int64))
            out = Snapshots(np.empty(room, SNAPSHOT), *matrices)
            taken, count = _take(self._state, readings, ranges, taken, out)
            if count:
                yield Snapshots(*(array[:count] for array in out))
