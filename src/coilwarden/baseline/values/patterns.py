"""The finer rules, from a group's sampled readings: known values, step sizes, combinations and linear relations.

Each is fitted on the first two thirds of the sample, and kept only if the last third bears it out.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from coilwarden.base.arrays import Array

MIN_SAMPLES = 60
MIN_HELD_OUT_CHANGES = 20
MAX_KNOWN_VALUES = 512
MAX_STATES, MAX_STATE_CHANNELS = 4, 16
MIN_GRID_VALUES = 16
MANY_SAMPLES = 1000
MAX_RELATED_CHANNELS = 64
MIN_EXPLAINED = 0.9  # of a channel's variance
NOISE_FLOOR = 0.01  # of a channel's deviation, and a quarter of that of its size: no instrument is better


def _cut(count: int) -> int:
    return 2 * count // 3


def _changes(values: Array) -> Array:
    return values[np.append(True, values[1:] != values[:-1])]


def is_closed(values: Array) -> bool:
    """Whether new values had all but stopped turning up."""
    early, late = np.unique(values[: _cut(len(values))]), _changes(values[_cut(len(values)) :])
    if len(early) > MAX_KNOWN_VALUES or len(late) < max(MIN_HELD_OUT_CHANGES, len(early)):
        return False
    return len(np.setdiff1d(late, early)) <= len(late) // 100


def known_values(values: Array) -> Array | None:
    """All its values, if it takes only those. A noisy reading's lie close together, or are rare in its tails."""
    known, visits = np.unique(_changes(values), return_counts=True)
    if len(known) < 2 or not is_closed(values):
        return None
    is_dense = len(known) > MIN_GRID_VALUES and len(known) * np.diff(known).min() > np.ptp(known) / 2
    return None if is_dense or np.count_nonzero(visits < 3) > len(known) // 50 else known


def find_grid(values: Array) -> tuple[float, float, float] | None:
    """The step, origin and tolerance of the grid that all values lie on."""
    early = np.unique(values[: _cut(len(values))])
    if len(early) < MIN_GRID_VALUES or len(_changes(values[_cut(len(values)) :])) < MIN_HELD_OUT_CHANGES:
        return None
    gaps = np.diff(early)
    nearest = int(gaps.argmin())
    step, origin = float(np.median(gaps[gaps < 1.2 * gaps[nearest]])), float(early[nearest])
    # An error in the step adds up, so it is refined outwards.
    for reach in 8.0 ** np.arange(1, 8):
        near = early[np.abs(early - origin) <= reach * step]
        counts = np.round((near - origin) / step)
        if np.abs(near - origin - counts * step).max() > step / 5:
            return None
        step, origin = np.polyfit(counts, near, 1).tolist()
        if len(near) == len(early):
            break
    worst = float(np.abs(values - origin - np.round((values - origin) / step) * step).max())
    # Files keep a number of digits, so larger values come with larger errors.
    tolerance = max(2 * worst, step / 200, float(np.abs(values).max()) * 2e-7)
    return (step, origin, tolerance) if tolerance < step / 8 else None


def stays_positive(values: Array) -> bool:
    """Whether it has a firm floor above zero, as a live sensor has: its lowest values crowd well clear of it."""
    lowest, low = np.quantile(values, (0, 0.02))
    return len(values) >= MANY_SAMPLES and lowest > 2 * (low - lowest) and lowest > 0


def find_states(matrix: Array) -> list[int]:
    """Columns of a few values each, which come only in certain combinations."""
    chosen: list[int] = []
    joint, possible = np.zeros(len(matrix), np.int64), 1
    for column in range(matrix.shape[1]):
        if len(chosen) == MAX_STATE_CHANNELS or len(np.unique(matrix[:200, column])) > MAX_STATES:
            continue
        states, codes = np.unique(matrix[:, column], return_inverse=True)
        if 1 < len(states) <= MAX_STATES and is_closed(wider := joint * MAX_STATES + codes):
            chosen, joint, possible = [*chosen, column], wider, possible * len(states)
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
    inputs = np.flatnonzero(matrix[: _cut(len(matrix))].std(0) > 0)[:MAX_RELATED_CHANNELS]
    if len(inputs) < 2:
        return None
    early, late = np.split(matrix[:, inputs], [_cut(len(matrix))])
    mean, deviation = early.mean(0), early.std(0)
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
