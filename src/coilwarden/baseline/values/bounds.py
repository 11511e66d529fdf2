"""Limits that go by the point, whatever message carries it: those of tags, and learned ones for unfamiliar requests."""

from typing import NamedTuple

import numpy as np

from coilwarden.assets import keys
from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout
from coilwarden.base.kernels import Struct, kernel, subkernel
from coilwarden.baseline.values.kinds import LIMIT
from coilwarden.baseline.values.readings import ReadingCheck, Readings, differs, start_value_hit, values_of
from coilwarden.baseline.values.recent import RECENT, histories, note_change
from coilwarden.traffic.devices import DEVICE_KEY
from coilwarden.traffic.hits import LOW, HitBuffer
from coilwarden.traffic.kinds import Origin
from coilwarden.traffic.records import ABSENT
from coilwarden.traffic.views import view_points, viewed, word_points

MAX_HITS_PER_READING = 4
BOUND = layout(
    device=DEVICE_KEY,
    address="i8",
    floor="f8",
    ceiling="f8",
    low="f8",
    high="f8",
    last="f8",
    unit="i4",  # ABSENT for any
    block="i4",
    channel="i4",
    area="u1",
    coding="u1",
    kind="u1",
    severity="u1",
)


class BoundIndex(NamedTuple):
    table: Array  # of points, and of the areas that have any
    row_of: Array  # each slot's row of `bounds`
    bounds: Array


@kernel
def _index(index: BoundIndex) -> None:
    """A point that comes twice gets the wider limits."""
    table = index.table
    for row, bound in enumerate(index.bounds):
        area = keys.area_key(hash_table.seed(table), bound.device, bound.unit, bound.area, bound.block)
        if not hash_table.find(table, area):
            hash_table.add(table, area, 0)
        point = hash_table.mixed(area, bound.address)
        slot = hash_table.find(table, point)
        if not slot:
            index.row_of[hash_table.add(table, point, 0)] = row
            continue
        kept = index.bounds[index.row_of[slot]]
        if kept.coding == bound.coding:
            kept.floor = min(kept.floor, bound.floor)
            kept.ceiling = max(kept.ceiling, bound.ceiling)
            kept.low = min(kept.low, bound.low)
            kept.high = max(kept.high, bound.high)
            kept.severity = min(kept.severity, bound.severity)


def index_bounds(bounds: Array, areas: int) -> BoundIndex:
    table = hash_table.new_slots(len(bounds) + areas)
    bounds["last"] = np.nan
    index = BoundIndex(table, np.zeros(len(table), np.int32), bounds)
    _index(index)
    return index


@subkernel
def has_room(found: int, severity: int) -> bool:
    """Whether a reading with `found` hits may have another. Notes must not crowd out an alarm."""
    return found < (1 if severity == LOW else MAX_HITS_PER_READING)


@subkernel
def _check_reading(index: BoundIndex, recent: Struct, head: Struct, values: Array, hits: Array) -> int:
    table = index.table
    span = head.span
    word = word_points(span)
    found = 0
    for unit in (np.int64(head.unit), ABSENT):
        area = keys.area_key(hash_table.seed(table), head.ends.target, unit, span.area, span.block)
        if not hash_table.find(table, area):
            continue
        for at in range(len(values)):
            slot = hash_table.find(table, hash_table.mixed(area, span.address + at * span.step))
            bound = index.bounds[index.row_of[slot]]
            if not slot or at + view_points(bound.coding, word) > len(values):
                continue
            value = viewed(values, at, bound.coding, word)
            if differs(value, bound.last):
                bound.last = value
                note_change(recent, bound.channel, head.time_us, value)
            if (value < bound.floor or value > bound.ceiling) and has_room(found, bound.severity):
                hit = hits[found]
                start_value_hit(hit, bound.kind, bound.severity, head)
                hit.address = bound.address
                hit.detail = bound.channel
                hit.value = value
                hit.low = bound.low
                hit.high = bound.high
                found += 1
    return found


@kernel
def check_bounds(index: BoundIndex, recents: Array, readings: Readings, hits: Array) -> int:
    """Fill `hits` with the breaches, and return how many there are."""
    count = 0
    for head in readings.heads:
        count += _check_reading(index, recents[0], head, values_of(readings, head), hits[count:])
    return count


class LimitCheck(ReadingCheck):
    """The limits that the tags give."""

    kinds = (LIMIT,)

    def __init__(self, bounds: Array) -> None:
        self.origin = Origin("the tags", histories=self._histories)
        self._index = index_bounds(bounds, len(bounds))
        self._recent = np.zeros(1, RECENT)
        self._buffer = HitBuffer()

    def _histories(self, channels: list[int]) -> list[Array]:
        return histories(self._recent[0], channels)

    def judge(self, readings: Readings) -> Array:
        hits = self._buffer.room(MAX_HITS_PER_READING * len(readings.heads))
        return hits[: check_bounds(self._index, self._recent, readings, hits)]
