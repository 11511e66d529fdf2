"""Features that a tree would need many splits for: differences of fields, and the classes of an exact value."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from coilwarden.base.arrays import Array


def places(known: Array, values: Array) -> Array:
    """Where each value stands among sorted ones, or their count for a value that is not among them."""
    at = np.searchsorted(known, values)
    return np.where(known.take(at, mode="clip") == values, at, len(known))


@dataclass(frozen=True)
class ClassShares:
    """Of the training rows that had each value of a field. The last row of shares is for any other value."""

    field: int
    values_bin: bytes  # sorted. Both hold 32-bit floats
    shares_bin: bytes

    def of(self, rows: Array) -> Array:
        values = np.frombuffer(self.values_bin, np.float32)
        shares = np.frombuffer(self.shares_bin, np.float32).reshape(len(values) + 1, -1)
        return shares[places(values, rows[:, self.field])]


@dataclass(frozen=True)
class Derived:
    fields: int
    pairs: list[tuple[int, int]]
    class_shares: list[ClassShares]

    def with_differences(self, rows: Array) -> Array:
        first, second = np.array(self.pairs, np.int64).reshape(-1, 2).T
        return np.hstack([rows[:, : self.fields], rows[:, first] / 2 - rows[:, second] / 2])  # halves cannot overflow

    def extend(self, rows: Array) -> Array:
        return np.hstack([self.with_differences(rows), *(shares.of(rows) for shares in self.class_shares)])
