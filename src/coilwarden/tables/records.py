"""Records as detectors see them, and the verdicts that they give back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from coilwarden.base.arrays import Array

LARGE_VALUE = 1 << 16  # from here up, 32 bits cannot hold hundredths


@dataclass(frozen=True)
class Rows:
    """Parallel arrays with one entry for each record."""

    number: Array  # the record's position in its input, from 0

    def __len__(self) -> int:
        return len(self.number)

    def __getitem__(self, rows: slice | Array) -> Self:
        return replace(self, **{name: array[rows] for name, array in self._arrays().items()})

    def _arrays(self) -> dict[str, Array]:
        return {field.name: array for field in fields(self) if (array := getattr(self, field.name)) is not None}

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        filled = [part for part in parts if len(part)] or [parts[0]]
        if len(filled) == 1:
            return filled[0]
        return cls(**{name: np.concatenate([getattr(part, name) for part in filled]) for name in filled[0]._arrays()})


@dataclass(frozen=True)
class Records(Rows):
    values: Array  # float32, records x fields; NaN where a record lacks the field
    time_s: Array  # float64; zeros for rows with no times
    device: Array  # uint64 hash of the device columns; zeros where there are none
    precise: Array | None = None  # the values as float64, if some are large

    @classmethod
    def of(cls, values: Array, time_s: Array | None = None, device: Array | None = None, first: int = 0) -> Records:
        count = len(values)
        return cls(
            np.arange(first, first + count),
            np.ascontiguousarray(values, np.float32),
            np.zeros(count) if time_s is None else time_s,
            np.zeros(count, np.uint64) if device is None else device,
        )

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        if any(part.precise is not None for part in parts):
            parts = [replace(part, precise=part.readings()) for part in parts]
        return super().concat(parts)

    def with_digits_of(self, values: Array) -> Records:
        """Keep the last digits of large values, such as a totaliser's."""
        large = np.abs(self.values) >= LARGE_VALUE
        if not large.any():
            return self
        return replace(self, precise=np.ascontiguousarray(np.where(large, values, self.values)))

    def readings(self) -> Array:
        """The values as float64, with all digits of the large ones."""
        return self.values.astype(np.float64) if self.precise is None else self.precise

    def typical_gap_s(self) -> float | None:
        gaps_s = np.diff(np.unique(self.time_s))
        return float(np.median(gaps_s)) if len(gaps_s) else None


@dataclass(frozen=True)
class Verdicts(Rows):
    """Every record gets exactly one final verdict, and may get a provisional one before it."""

    probabilities: Array  # float32, records x classes
    final: Array
    novelty: Array | None = None  # from a detector that knows what is normal: above 1, the record is not

    @classmethod
    def of(cls, number: Array, probabilities: Array, *, final: bool = True) -> Verdicts:
        return cls(number, probabilities, np.full(len(number), final))

    @classmethod
    def none(cls, classes: int) -> Verdicts:
        return cls.of(np.empty(0, np.int64), np.empty((0, classes), np.float32))

    def settled(self) -> Verdicts:
        return self if self.final.all() else self[self.final]
