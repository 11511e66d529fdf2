"""The readings that a process model is fitted on, in their order and in bounded memory.

Predicting from the past takes unbroken stretches, so a full history gives up every other block of readings.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout
from coilwarden.base.kernels import Struct, kernel, subkernel
from coilwarden.baseline.values.evidence import group_key
from coilwarden.baseline.values.readings import READING, Readings, readings_of, values_of
from coilwarden.traffic.records import Traffic
from coilwarden.traffic.stored import stored_array

MAX_BYTES = 192 << 20  # while learning
BLOCKS = 32  # in a full history
_HEAD_BYTES = READING.itemsize
_VALUE_BYTES = 8
_FILLED = layout(heads="i8", values="i8")


@dataclass(frozen=True)
class History:
    heads: Array = stored_array(READING)
    values: Array = stored_array("f8")

    @property
    def readings(self) -> Readings:
        return Readings.of(self.heads, self.values)

    def check(self) -> None:
        if self.heads.ndim != 1 or self.values.ndim != 1:
            raise ValueError("its history has the wrong form")
        counts = self.heads["span"]["count"]
        starts = np.cumsum(counts) - counts
        fits = counts.sum() == len(self.values) and np.array_equal(self.heads["span"]["first_value"], starts)
        if not fits or (counts <= 0).any():
            raise ValueError("its history does not fit together")

    def within(self, most_bytes: int) -> History:
        learner = HistoryLearner(None, most_bytes)
        if self.heads.nbytes + self.values.nbytes < most_bytes:
            learner.take(self.readings)
        else:
            learner.keep_part(self, np.arange(len(self.heads)))
        return History(*(array.copy() for array in learner.kept()))


@subkernel
def _size(head: Struct) -> int:
    return _HEAD_BYTES + _VALUE_BYTES * head.span.count


@kernel
def _append(readings: Readings, numbers: Array, rows: Array, room: Readings, fills: Array, most_bytes: int) -> int:
    """How many of the rows it dealt with before it was full. The readings may lie further on in the room itself."""
    filled = fills[0]
    for place, row in enumerate(rows):
        size_bytes = _size(readings.heads[row])
        if size_bytes >= most_bytes // 5:
            continue
        if _HEAD_BYTES * filled.heads + _VALUE_BYTES * filled.values + size_bytes >= most_bytes:
            return place
        values = values_of(readings, readings.heads[row])
        copy = room.values[filled.values : filled.values + len(values)]
        for at in range(len(values)):
            copy[at] = values[at]
        room.heads[filled.heads] = readings.heads[row]
        head = room.heads[filled.heads]
        head.number = numbers[row]
        head.span.first_value = filled.values
        head.variant = 0
        filled.heads += 1
        filled.values += len(values)
    return len(rows)


@kernel
def _mark_last(table: Array, heads: Array, numbers: Array, period: int, most_bytes: int, is_last: Array) -> bool:
    """Mark each group's last reading in each period. False if these would take more than `most_bytes`."""
    total_bytes = 0
    for row in range(len(heads) - 1, -1, -1):
        key = group_key(hash_table.seed(table), heads[row]) + numbers[row] // period
        if not hash_table.find(table, key):
            hash_table.add(table, key, 0)
            is_last[row] = True
            total_bytes += _size(heads[row])
            if total_bytes > most_bytes:
                return False
    return True


class HistoryLearner:
    def __init__(self, earlier: History | None = None, most_bytes: int | None = None) -> None:
        self._most_bytes = most_bytes or MAX_BYTES
        heads = np.empty(self._most_bytes // _HEAD_BYTES, READING)  # `number` counts all that came
        self._room = Readings.of(heads, np.empty(self._most_bytes // _VALUE_BYTES))
        self._filled = np.zeros(1, _FILLED)
        self._taken = 0
        self._block_readings = 0
        self._stride = 1  # one block in so many is kept
        if earlier:
            self.take(earlier.readings)

    def feed(self, traffic: Traffic) -> None:
        self.take(readings_of(traffic))

    def take(self, readings: Readings) -> None:
        numbers = self._taken + np.arange(len(readings.heads))
        self._taken += len(numbers)
        while True:
            rows = np.flatnonzero(self._wanted(readings.heads, numbers))
            added = _append(readings, numbers, rows, self._room, self._filled, self._most_bytes)
            if added == len(rows):
                return
            full = self.learned()
            self.keep_part(full, full.heads["number"].copy())
            readings = readings._replace(heads=readings.heads[rows[added] :])
            numbers = numbers[rows[added] :]

    def _wanted(self, heads: Array, numbers: Array) -> Array:
        """The kept blocks. A point that is reported only when it changes also needs its last reading before each."""
        if self._stride == 1:
            return np.ones(len(heads), bool)
        in_kept_block = numbers // self._block_readings % self._stride == 0
        if in_kept_block.all():
            return in_kept_block
        most_bytes = self._most_bytes // 20
        table = hash_table.new_slots(min(len(heads), most_bytes // _HEAD_BYTES))
        is_last = np.zeros(len(heads), bool)
        fits = _mark_last(table, heads, numbers, self._block_readings * self._stride, most_bytes, is_last)
        return in_kept_block | is_last if fits else in_kept_block

    def keep_part(self, history: History, numbers: Array) -> None:
        """Hold only blocks of a history that is too large, so that a quarter of the room at least is free."""
        sizes = _HEAD_BYTES + _VALUE_BYTES * history.heads["span"]["count"].astype(np.int64)
        self._block_readings = self._block_readings or max(1, int(self._most_bytes / BLOCKS / sizes.mean()))
        block_sizes = np.bincount(numbers // self._block_readings, sizes)
        while block_sizes[:: self._stride].sum() > 0.7 * self._most_bytes and self._stride < len(block_sizes):
            self._stride *= 2
        rows = np.flatnonzero(self._wanted(history.heads, numbers))
        rows = rows[np.cumsum(sizes[rows]) <= 0.75 * self._most_bytes]
        self._filled[:] = 0
        _append(history.readings, numbers, rows, self._room, self._filled, self._most_bytes)

    def kept(self) -> tuple[Array, Array]:
        heads, values = self._filled[0].item()
        return self._room.heads[:heads], self._room.values[:values]

    def interrupt(self) -> None:
        """The readings' times show the pause."""

    def counters(self) -> dict[str, int]:
        return {}

    def learned(self) -> History:
        """It shares the learner's memory, so keep only what `History.within` makes of it."""
        return History(*self.kept())
