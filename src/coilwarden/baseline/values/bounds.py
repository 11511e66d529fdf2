"""Limits that go by the point, whatever message carries it: those of tags, and learned ones for unfamiliar requests."""

from functools import partial
from typing import NamedTuple

import numpy as np

from coilwarden.assets import keys
from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout, reserved
from coilwarden.base.kernels import Struct, kernel, subkernel, subroutine
from coilwarden.baseline.values.kinds import LIMIT, OUT_OF_RANGE
from coilwarden.baseline.values.readings import (
    HitCollector,
    ReadingCheck,
    Readings,
    most_hits,
    start_value_hit,
    values_of,
)
from coilwarden.baseline.values.recent import RECENT, histories, note_change
from coilwarden.traffic.devices import DEVICE_KEY
from coilwarden.traffic.hits import LOW, MEDIUM, mark_ended
from coilwarden.traffic.kinds import Origin
from coilwarden.traffic.records import ABSENT, COIL, HOLDING_REGISTER
from coilwarden.traffic.views import addresses_in_point, has_view, viewed_in

BROADCAST_UNITS = (0, 255)  # a Modbus device takes these as its own
_ANY_UNIT = -2  # under which every bound is found too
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
    breached="?",
)


class BoundIndex(NamedTuple):
    table: Array  # of points, and of the areas that have any
    row_of: Array  # each slot's row of `bounds`
    bounds: Array


@subroutine
def _add_bound(index: BoundIndex, row: int, unit: int) -> None:
    """A point that comes twice gets the wider limits."""
    table = index.table
    bound = index.bounds[row]
    area = keys.area_key(hash_table.seed(table), bound.device, unit, bound.area, bound.block)
    if not hash_table.find(table, area):
        hash_table.add(table, area, 0)
    point = hash_table.mixed(area, bound.address)
    slot = hash_table.find(table, point)
    if not slot:
        index.row_of[hash_table.add(table, point, 0)] = row
        return
    kept = index.bounds[index.row_of[slot]]
    if kept.coding == bound.coding and unit != _ANY_UNIT:
        kept.floor = min(kept.floor, bound.floor)
        kept.ceiling = max(kept.ceiling, bound.ceiling)
        kept.low = min(kept.low, bound.low)
        kept.high = max(kept.high, bound.high)
        kept.severity = min(kept.severity, bound.severity)


@kernel
def index_bounds(index: BoundIndex, rows: Array) -> None:
    """Once they are filled in."""
    for row in rows:
        bound = index.bounds[row]
        bound.last = np.nan
        _add_bound(index, row, np.int64(bound.unit))
        if bound.unit != ABSENT and bound.area in (COIL, HOLDING_REGISTER):
            _add_bound(index, row, np.int64(_ANY_UNIT))


@kernel
def fill_learned_bounds(groups: Array, channels: Array, numbers: Array, bounds: Array) -> None:
    for number in numbers:
        channel = channels[number]
        group = groups[channel.group]
        bound = bounds[number]
        bound.floor, bound.ceiling = channel.floor, channel.ceiling
        bound.low, bound.high = channel.low, channel.high
        bound.coding = channel.coding
        bound.device = group.ends.target
        bound.unit = group.unit
        bound.area, bound.block = group.span.area, group.span.block
        bound.address = group.span.address + channel.offset * group.span.step
        bound.channel = number
        bound.kind = OUT_OF_RANGE
        # A constant's first change is most often an operator's.
        bound.severity = MEDIUM if channel.sure and (channel.changes > 0 or not group.protocol) else LOW


def empty_index(most_bounds: int, areas: int) -> BoundIndex:
    table = hash_table.new_slots(2 * (most_bounds + areas))
    return BoundIndex(table, reserved(len(table), np.int32), reserved(most_bounds, BOUND))


@subroutine
def _fill(hit: Struct, bound: Struct, head: Struct, value: float) -> None:
    start_value_hit(hit, bound.kind, bound.severity, head, head.number, head.time_us, head.row)
    hit.address = bound.address
    hit.detail = bound.channel
    hit.value = value
    hit.low = bound.low
    hit.high = bound.high


@subroutine
def _check_area(index: BoundIndex, area: int, recent: Struct, readings: Readings, head: Struct, hits: Array) -> int:
    values = values_of(readings, head)
    width = addresses_in_point(head.span)
    stride = head.span.step // width
    found = 0
    for at in range(len(values) * width):
        slot = hash_table.find(index.table, hash_table.mixed(area, head.span.address + at * stride))
        bound = index.bounds[index.row_of[slot]]
        if not slot or not has_view(head.span, at, bound.coding):
            continue
        value = viewed_in(head.span, values, at, bound.coding)
        if np.isnan(value):
            continue
        if value != bound.last:
            bound.last = value
            note_change(recent, bound.channel, head.time_us, value)
        rounding = readings.roundings[head.span.first_value + at] if len(readings.roundings) else 0.0
        breached = not bound.floor - rounding <= value <= bound.ceiling + rounding
        if breached and (bound.severity != LOW or not found):  # one note is enough for a reading
            _fill(hits[found], bound, head, value)
            found += 1
        elif bound.breached and not breached and bound.severity != LOW:
            _fill(hits[found], bound, head, np.nan)
            mark_ended(hits[found])
            found += 1
        bound.breached = breached
    return found


@subkernel
def _area_of(table: Array, head: Struct, unit: int) -> int:
    """The key of a reading's area under this unit, or 0 if it has no bounds."""
    area = keys.area_key(hash_table.seed(table), head.ends.target, unit, head.span.area, head.span.block)
    return area if hash_table.find(table, area) else 0


@kernel
def check_bounds(index: BoundIndex, recents: Array, readings: Readings, start: int, hits: Array) -> tuple[int, int]:
    """The reading at which `hits` might overflow, and how many it has."""
    count = 0
    for row in range(start, len(readings.heads)):
        head = readings.heads[row]
        if count + most_hits(head.span.count * addresses_in_point(head.span)) > len(hits):
            return row, count
        own = _area_of(index.table, head, head.unit)
        if not own and head.span.written and head.unit in BROADCAST_UNITS:
            own = _area_of(index.table, head, _ANY_UNIT)
        for area in (own, _area_of(index.table, head, ABSENT) if head.unit != ABSENT else 0):
            if area:
                count += _check_area(index, area, recents[0], readings, head, hits[count:])
    return len(readings.heads), count


class LimitCheck(ReadingCheck):
    """The limits that the tags give."""

    kinds = (LIMIT,)

    def __init__(self, bounds: Array) -> None:
        self.origin = Origin("the tags", histories=self._histories)
        self._index = empty_index(len(bounds), len(bounds))
        self._index.bounds[:] = bounds
        index_bounds(self._index, np.arange(len(bounds), dtype=np.int32))
        self._recent = reserved(1, RECENT)
        self._collector = HitCollector()

    def _histories(self, channels: list[int]) -> list[Array]:
        return histories(self._recent[0], channels)

    def judge(self, readings: Readings) -> Array:
        return self._collector.collect(readings, partial(check_bounds, self._index, self._recent, readings))
