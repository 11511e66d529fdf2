"""Limits that go by the point, whatever message carries it: those of tags, and learned ones for unfamiliar requests."""

import numpy as np

from coilwarden.assets import keys
from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout
from coilwarden.base.kernels import Struct, kernel, subkernel
from coilwarden.baseline.values.kinds import LIMIT
from coilwarden.baseline.values.readings import differs, is_reading
from coilwarden.baseline.values.recent import RECENT, histories, note_change
from coilwarden.traffic.checks import Check
from coilwarden.traffic.devices import DEVICE_KEY
from coilwarden.traffic.hits import LOW, HitBuffer, start_message_hit
from coilwarden.traffic.kinds import Origin
from coilwarden.traffic.records import ABSENT, Traffic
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


@kernel
def _index(table: Array, bounds: Array, row_of: Array) -> None:
    """A point that comes twice gets the wider limits."""
    for row, bound in enumerate(bounds):
        area = keys.area_key(hash_table.seed(table), bound.device, bound.unit, bound.area, bound.block)
        if not hash_table.find(table, area):
            hash_table.add(table, area, 0)
        slot = hash_table.find(table, hash_table.mixed(area, bound.address))
        if not slot:
            row_of[hash_table.add(table, hash_table.mixed(area, bound.address), 0)] = row
        elif bounds[row_of[slot]].coding == bound.coding:
            kept = bounds[row_of[slot]]
            kept.floor, kept.ceiling = min(kept.floor, bound.floor), max(kept.ceiling, bound.ceiling)
            kept.low, kept.high = min(kept.low, bound.low), max(kept.high, bound.high)
            kept.severity = min(kept.severity, bound.severity)


def index_bounds(bounds: Array, areas: int) -> tuple[Array, Array, Array]:
    table = hash_table.new_slots(len(bounds) + areas)
    row_of = np.zeros(len(table), np.int32)
    bounds["last"] = np.nan
    _index(table, bounds, row_of)
    return table, row_of, bounds


@subkernel
def start_value_hit(
    hit: Struct, kind: int, severity: int, message: Struct, row: int, spans: Array, span: Struct
) -> None:
    start_message_hit(hit, kind, severity, message, row, spans)
    hit.area, hit.block, hit.count, hit.step = span.area, span.block, 1, 1
    hit.first_written = ABSENT  # it has its own value


@subkernel
def has_room(found: int, severity: int) -> bool:
    """Whether a reading with `found` hits may have another. Notes must not crowd out an alarm."""
    return found < (1 if severity == LOW else MAX_HITS_PER_READING)


@subkernel
def check_bounds(
    index: tuple, recent: Struct, message: Struct, row: int, spans: Array, span: Struct, values: Array, hits: Array
) -> int:
    """Fill `hits` with the breaches, and return how many there are."""
    (table, row_of, bounds), word, found = index, word_points(span), 0
    for unit in (np.int64(message.unit), ABSENT):
        area = keys.area_key(hash_table.seed(table), message.ends.target, unit, span.area, span.block)
        for at in range(len(values) if hash_table.find(table, area) else 0):
            slot = hash_table.find(table, hash_table.mixed(area, span.address + at * span.step))
            bound = bounds[row_of[slot]]
            if not slot or at + view_points(bound.coding, word) > len(values):
                continue
            value = viewed(values, at, bound.coding, word)
            if differs(value, bound.last):
                bound.last = value
                note_change(recent, bound.channel, message.time_us, value)
            if (value < bound.floor or value > bound.ceiling) and has_room(found, bound.severity):
                hit = hits[found]
                start_value_hit(hit, bound.kind, bound.severity, message, row, spans, span)
                hit.address, hit.detail = bound.address, bound.channel
                hit.value, hit.low, hit.high = value, bound.low, bound.high
                found += 1
    return found


@kernel
def check_all_bounds(index: tuple, recents: Array, messages: Array, spans: Array, values: Array, hits: Array) -> int:
    count = 0
    for row, message in enumerate(messages):
        for span in spans[message.first_span : message.first_span + message.spans]:
            if is_reading(message, span):
                own = values[span.first_value : span.first_value + span.count]
                count += check_bounds(index, recents[0], message, row, spans, span, own, hits[count:])
    return count


class LimitCheck(Check):
    """The limits that the tags give."""

    kinds = (LIMIT,)

    def __init__(self, bounds: Array) -> None:
        self.origin = Origin("the tags", histories=self._histories)
        self._index = index_bounds(bounds, len(bounds))
        self._recent = np.zeros(1, RECENT)
        self._buffer = HitBuffer()

    def _histories(self, channels: list[int]) -> list[Array]:
        return histories(self._recent[0], channels)

    def feed(self, traffic: Traffic) -> list[Array]:
        hits = self._buffer.room(MAX_HITS_PER_READING * len(traffic.spans) + 1)
        count = check_all_bounds(self._index, self._recent, traffic.messages, traffic.spans, traffic.values, hits)
        return [hits[:count]]
