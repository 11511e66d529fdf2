"""Scaling to 0..1. A missing value becomes 0, and a value beyond the training range takes the nearest end."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from coilwarden.base.arrays import Array

Scaling = Literal["minmax", "rank"]
RANK_KNOTS = 256
FIT_ROWS = 200_000


@dataclass(frozen=True)
class Scaler:
    """A piecewise linear map for each field. Min-max scaling is the case of two knots."""

    knots: list[list[float]]
    levels: list[list[float]]

    @classmethod
    def fit(cls, values: Array, scaling: Scaling) -> Scaler:
        knots, levels = [], []
        for column in values.T if scaling == "minmax" else values[:: len(values) // FIT_ROWS + 1].T:
            column = column[~np.isnan(column)].astype(np.float64)
            if not len(column) or column.min() == column.max():
                at, level = np.zeros(1), np.zeros(1)
            elif scaling == "minmax":
                at, level = np.array([column.min(), column.max()]), np.array([0.0, 1.0])
            else:
                column.sort()
                at = np.unique(column[np.linspace(0, len(column) - 1, RANK_KNOTS).astype(int)])
                level = (np.searchsorted(column, at) + np.searchsorted(column, at, "right")) / (2 * len(column))
            knots.append(at.tolist())
            levels.append(level.tolist())
        return cls(knots, levels)

    @cached_property
    def _maps(self) -> list[tuple[Array, Array]]:
        return [(np.array(at), np.array(level)) for at, level in zip(self.knots, self.levels, strict=True)]

    def apply(self, values: Array) -> Array:
        scaled = np.empty(values.shape[::-1], np.float32)
        for field, column in enumerate(np.ascontiguousarray(values.T)):
            scaled[field] = np.interp(column, *self._maps[field])
        # Arithmetic on subnormal numbers is many times slower, and a column that reaches 1e38 makes them.
        return np.ascontiguousarray(np.where(scaled > 1e-20, scaled, 0).T)
