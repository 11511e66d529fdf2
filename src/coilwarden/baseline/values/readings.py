"""The one input of all that judges values: a batch of readings, from traffic or from a table.

A reading is the values of a run of points that came together, such as one poll's registers or one row's cells.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from coilwarden.base.arrays import Array, layout
from coilwarden.base.instructions import prefetch
from coilwarden.base.kernels import Struct, kernel, slicer, subkernel
from coilwarden.traffic.checks import Check
from coilwarden.traffic.devices import ENDS, copy_ends
from coilwarden.traffic.hits import HIT, blame_device, start_hit
from coilwarden.traffic.prefetching import upcoming
from coilwarden.traffic.records import ABSENT, SPAN, Traffic

READING = layout(
    ends=ENDS,  # to the device. A table's reading has no source
    number="i8",  # of its frame or row
    time_us="i8",
    span=SPAN,
    row="i4",  # the place of its message or row in the batch
    unit="i4",
    variant="i4",  # tells apart the rows of a table that fill different cells
    protocol="u1",  # 0 for a table
)
_HIT_BYTES = np.dtype((np.void, HIT.itemsize))


class Readings(NamedTuple):
    heads: Array
    values: Array  # float64; NaN where one is missing
    roundings: Array  # how much each value may have lost that the learned ones had not; empty if none has

    @classmethod
    def of(cls, heads: Array, values: Array) -> Readings:
        return cls(heads, values, values[:0])


@slicer
def values_of(readings: Readings, head: Struct) -> Array:
    return readings.values[head.span.first_value : head.span.first_value + head.span.count]


@subkernel
def differs(one: float, other: float) -> bool:
    return one != other and (one == one or other == other)


@subkernel
def start_value_hit(hit: Struct, kind: int, severity: int, head: Struct, number: int, time_us: int, row: int) -> None:
    """`head` is a reading or a point. A value that was written is the master's doing, and any other the device's."""
    start_hit(hit, kind, severity, head.ends, number, time_us)
    if not head.span.written:
        blame_device(hit)
    hit.row = row
    hit.protocol = head.protocol
    hit.unit = head.unit
    hit.area = head.span.area
    hit.block = head.span.block
    hit.count = hit.step = 1


@subkernel
def _is_reading(message: Struct, span: Struct) -> bool:
    """Values that a master wrote or a device vouched for, and not the echo of a write."""
    placed = span.first_value != ABSENT and span.address != ABSENT and span.count > 0
    return placed and not span.quality and span.written == message.from_master


@kernel
def _gather(messages: Array, spans: Array, heads: Array) -> int:
    count = 0
    for row, message in enumerate(messages):
        prefetch(spans, upcoming(messages, row).first_span)
        if message.fault or not message.values:
            continue
        for span in spans[message.first_span : message.first_span + message.spans]:
            if _is_reading(message, span):
                head = heads[count]
                copy_ends(head.ends, message.ends, False)
                head.number = message.number
                head.time_us = message.time_us
                head.span = span
                head.row = row
                head.unit = message.unit
                head.variant = 0
                head.protocol = message.protocol
                count += 1
    return count


def readings_of(traffic: Traffic) -> Readings:
    """They share the batch's values."""
    heads = np.empty(len(traffic.spans), READING)
    return Readings.of(heads[: _gather(traffic.messages, traffic.spans, heads)], traffic.values)


@subkernel
def most_hits(values: int) -> int:
    """Of one reading. Each value may end one event and start another."""
    return 2 * values + 1


class HitCollector:
    """Any value may be wrong, but few are. So a kernel gets a small room for its hits, and stops when that is full."""

    def __init__(self) -> None:
        self._room = np.zeros(1024, HIT)

    def collect(self, readings: Readings, judge: Callable[[int, Array], tuple[int, int]]) -> Array:
        """`judge` takes its first reading and the room, and returns the reading that it stopped at and its hits."""
        parts = [np.zeros(0, _HIT_BYTES)]
        judged = 0
        while judged < len(readings.heads):
            span = readings.heads["span"][judged]
            needed = most_hits(int(span["count"]) * int(span["step"]))  # a limit may be on any byte of a value
            if len(self._room) < needed:
                self._room = np.zeros(2 * needed, HIT)
            judged, count = judge(judged, self._room)
            parts.append(self._room[:count].view(_HIT_BYTES).copy())  # NumPy would copy hits field by field
        return np.concatenate(parts).view(HIT)


class ReadingCheck(Check):
    """A check that needs only readings, so that it judges tables as it does traffic."""

    reading_excess: Array | None = None  # of the readings that it last judged, if it scores them
    _rows: Array | None = None

    @abstractmethod
    def judge(self, readings: Readings) -> Array:
        """The hits."""

    def feed(self, traffic: Traffic) -> list[Array]:
        readings = readings_of(traffic)
        self._rows = readings.heads["row"]
        if not len(readings.heads):
            return []
        hits = self.judge(readings)
        for name in ("operation", "function", "subfunction") if len(hits) and not self.hits_are_scored else ():
            hits[name] = traffic.messages[name][hits["row"]]
        return [hits]

    def raise_excess(self, excess: Array) -> None:
        if self.reading_excess is not None and self._rows is not None and len(self._rows):
            np.maximum.at(excess, self._rows, self.reading_excess)
