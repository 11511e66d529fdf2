"""The one input of all that judges values: a batch of readings, from traffic or from a table.

A reading is the values of a run of points that came together, such as one poll's registers or one row's cells.
"""

from __future__ import annotations

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from coilwarden.base.arrays import Array, layout
from coilwarden.base.kernels import Struct, kernel, slicer, subkernel
from coilwarden.traffic.checks import Check
from coilwarden.traffic.devices import ENDS, copy_ends
from coilwarden.traffic.hits import blame_device, start_hit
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


class Readings(NamedTuple):
    heads: Array
    values: Array  # float64; NaN where one is missing


@slicer
def values_of(readings: Readings, head: Struct) -> Array:
    return readings.values[head.span.first_value : head.span.first_value + head.span.count]


@subkernel
def differs(one: float, other: float) -> bool:
    return one != other and (one == one or other == other)


@subkernel
def start_value_hit(hit: Struct, kind: int, severity: int, head: Struct) -> None:
    """A value that was written is the master's doing, and any other the device's."""
    start_hit(hit, kind, severity, head.ends, head.number, head.time_us)
    if not head.span.written:
        blame_device(hit)
    hit.row = head.row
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
    return Readings(heads[: _gather(traffic.messages, traffic.spans, heads)], traffic.values)


class ReadingCheck(Check):
    """A check that needs only readings, so that it judges tables as it does traffic."""

    @abstractmethod
    def judge(self, readings: Readings) -> Array:
        """The hits, which its next call may reuse."""

    def feed(self, traffic: Traffic) -> list[Array]:
        readings = readings_of(traffic)
        if not len(readings.heads):
            return []
        hits = self.judge(readings)
        for name in ("operation", "function", "subfunction") if len(hits) else ():
            hits[name] = traffic.messages[name][hits["row"]]
        return [hits]
