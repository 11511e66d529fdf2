"""The readings that a process model is fitted on, in their order and in bounded memory.

Predicting from the past takes unbroken stretches, so a full history gives up every other block of readings.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import kernel
from coilwarden.baseline.values.evidence import group_keys
from coilwarden.baseline.values.readings import READING, Readings, readings_of, values_of
from coilwarden.traffic.records import Traffic
from coilwarden.traffic.stored import stored_array

MAX_BYTES = 192 << 20  # while learning
BLOCKS = 32  # in a full history
_VALUE_BYTES = 8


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
        learner = HistoryLearner(self, most_bytes)
        return History(*(array.copy() for array in learner.kept()))


@kernel
def _append(readings: Readings, chosen: Array, heads: Array, values: Array, head_count: int, value_count: int) -> int:
    """The number of values that there then are. The readings may lie further on in the same arrays."""
    for place, row in enumerate(chosen):
        own = values_of(readings, readings.heads[row])
        for at in range(len(own)):
            values[value_count + at] = own[at]
        heads[head_count + place] = readings.heads[row]
        head = heads[head_count + place]
        head.span.first_value = value_count
        head.variant = 0
        value_count += len(own)
    return value_count


def _sizes(heads: Array) -> Array:
    return READING.itemsize + _VALUE_BYTES * heads["span"]["count"].astype(np.int64)


class HistoryLearner:
    def __init__(self, earlier: History | None = None, most_bytes: int | None = None) -> None:
        self._most_bytes = most_bytes or MAX_BYTES
        self._heads = np.empty(self._most_bytes // READING.itemsize, READING)  # `number` counts all that came
        self._values = np.empty(self._most_bytes // _VALUE_BYTES)
        self._head_count = self._value_count = self._taken = 0
        self._block_readings = 0
        self._stride = 1  # one block in so many is kept
        if earlier:
            self.take(earlier.readings)

    def feed(self, traffic: Traffic) -> None:
        self.take(readings_of(traffic))

    def take(self, readings: Readings) -> None:
        sizes = _sizes(readings.heads)
        rows = np.flatnonzero(sizes < self._most_bytes // 5)
        while len(rows):
            free_bytes = self._most_bytes - sum(array.nbytes for array in self.kept())
            count = int(np.searchsorted(np.cumsum(sizes[rows]), free_bytes))
            self._add(readings, rows[:count])
            self._heads["number"][self._head_count - count : self._head_count] = self._taken + np.arange(count)
            self._taken += count
            rows = rows[count:]
            if len(rows):
                self._thin()

    def _add(self, readings: Readings, rows: Array) -> None:
        self._value_count = _append(readings, rows, self._heads, self._values, self._head_count, self._value_count)
        self._head_count += len(rows)

    def _thin(self) -> None:
        """Free a quarter at least."""
        heads, values = self.kept()
        sizes = _sizes(heads)
        self._block_readings = self._block_readings or max(1, len(heads) // BLOCKS)
        blocks = heads["number"] // self._block_readings
        while sizes[blocks % self._stride == 0].sum() > 0.7 * self._most_bytes and self._stride <= blocks[-1]:
            self._stride *= 2
        kept = blocks % self._stride == 0
        # A point that is reported only when it changes needs its last reading before each kept block.
        backwards = (group_keys(heads) + blocks // self._stride)[::-1]
        last = len(heads) - 1 - np.unique(backwards, return_index=True)[1]
        if sizes[last].sum() < 0.05 * self._most_bytes:
            kept[last] = True
        kept &= np.cumsum(np.where(kept, sizes, 0)) <= 0.75 * self._most_bytes
        self._head_count = self._value_count = 0
        self._add(Readings.of(heads, values), np.flatnonzero(kept))

    def kept(self) -> tuple[Array, Array]:
        return self._heads[: self._head_count], self._values[: self._value_count]

    def interrupt(self) -> None:
        """The readings' times show the pause."""

    def counters(self) -> dict[str, int]:
        return {}

    def learned(self) -> History:
        """It shares the learner's memory, so keep only what `History.within` makes of it."""
        return History(*self.kept())
