"""The finer rules, from a group's sampled readings: floors, combinations and linear relations.

Each is fitted on the first two thirds of the sample, and kept only if the last third bears it out.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.baseline.values.steps import hold_out, is_closed

MIN_SAMPLES = 60
MAX_STATES = 4
MAX_STATE_CHANNELS = 16
MANY_SAMPLES = 1000
MAX_RELATED_CHANNELS = 64
MIN_EXPLAINED = 0.9  # of a channel's variance
NOISE_FLOOR = 0.01  # of a channel's deviation, and a quarter of that of its size: no instrument is better


def stays_positive(values: Array) -> bool:
    """Whether it has a firm floor above zero, as a live sensor has: its lowest values crowd well clear of it."""
    if len(values) < MANY_SAMPLES:
        return False
    ordered = np.sort(values)
    low = np.interp(0.02 * (len(values) - 1), np.arange(len(values)), ordered)  # np.quantile takes five times as long
    return ordered[0] > 2 * (low - ordered[0]) and ordered[0] > 0


def find_states(matrix: Array) -> list[int]:
    """Columns of a few values each, which come only in certain combinations."""
    chosen: list[int] = []
    joint = np.zeros(len(matrix), np.int64)
    possible = 1
    for column in range(matrix.shape[1]):
        if len(chosen) == MAX_STATE_CHANNELS or len(np.unique(matrix[:200, column])) > MAX_STATES:
            continue
        states, codes = np.unique(matrix[:, column], return_inverse=True)
        if 1 < len(states) <= MAX_STATES and is_closed(wider := joint * MAX_STATES + codes):
            chosen.append(column)
            joint = wider
            possible *= len(states)
    return chosen if len(np.unique(joint)) < possible else []


@dataclass(frozen=True)
class Relations:
    inputs: Array  # columns
    targets: Array  # places among the inputs
    weights: Array  # targets x (inputs + 1): a reading's distance from what the others predict, the last a constant
    limits: Array


def find_relations(matrix: Array) -> Relations | None:
    if len(matrix) < MANY_SAMPLES:
        return None
    inputs = np.flatnonzero(hold_out(matrix)[0].std(0) > 0)[:MAX_RELATED_CHANNELS]
    if len(inputs) < 2:
        return None
    early, late = hold_out(matrix[:, inputs])
    mean = early.mean(0)
    deviation = early.std(0)
    noise = NOISE_FLOOR * np.maximum(deviation, np.abs(mean) / 4)
    precision = np.linalg.inv(np.corrcoef(early, rowvar=False) + np.diag((noise / deviation) ** 2))
    weights = precision / precision.diagonal()[:, None] * deviation[:, None] / deviation
    misses, early_misses = (np.abs((part - mean) @ weights.T) for part in (late, early))
    # An alarm takes two readings in a row, so that is what is measured.
    twice = np.vstack([np.minimum(part[1:], part[:-1]) for part in (misses, early_misses)])
    # Twice the worst of a thousand keeps Gaussian noise to under one alarm in a billion readings.
    limits = 2 * np.quantile(twice, 0.9999, axis=0) + 2 * noise
    is_analog = np.array([len(np.unique(column)) > MAX_STATES for column in early.T])
    targets = np.flatnonzero(is_analog & ((misses**2).mean(0) < (1 - MIN_EXPLAINED) * deviation**2))
    weights = np.column_stack([weights, -weights @ mean])
    return Relations(inputs, targets, weights[targets], limits[targets]) if len(targets) else None
