"""The step that a point's values move in, and the set of values that it keeps to.

A baseline learns from normal data, so it asks what all values do. A classifier's data holds attacks too, so it asks
what most of them do.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import kernel, subkernel

MIN_HELD_OUT_CHANGES = 20
MAX_KNOWN_VALUES = 512
MIN_GRID_VALUES = 16
MAX_USUAL_VALUES = 1024
USUAL_READINGS = 5  # of a usual value, at least
_TYPED_STEPS = (1, 0.1, 0.01, 1e-3, 1e-4)


class Grid(NamedTuple):
    step: float
    origin: float
    tolerance: float


@subkernel
def steps_off(values: Any, step: float, origin: float) -> Any:
    """How far a value, or each of an array, lies from the grid, in steps."""
    steps = (values - origin) / step
    return np.abs(steps - np.rint(steps))


def hold_out(values: Array) -> tuple[Array, Array]:
    """The first two thirds, on which a rule is fitted, and the rest, which must bear it out."""
    cut = 2 * len(values) // 3
    return values[:cut], values[cut:]


def _changes(values: Array) -> Array:
    return values[np.append(True, values[1:] != values[:-1])]


def is_closed(values: Array) -> bool:
    """Whether new values had all but stopped turning up."""
    early, late = hold_out(values)
    known = np.unique(early)
    changes = _changes(late)
    if len(known) > MAX_KNOWN_VALUES or len(changes) < max(MIN_HELD_OUT_CHANGES, len(known)):
        return False
    return len(np.setdiff1d(changes, known)) <= len(changes) // 100


def known_values(values: Array) -> Array | None:
    """All its values, if it takes only those. A noisy reading's lie close together, or are rare in its tails."""
    known, visits = np.unique(_changes(values), return_counts=True)
    has_tails = np.count_nonzero(visits < 3) > len(known) // 50
    if len(known) < 2 or has_tails:
        return None
    is_dense = len(known) > MIN_GRID_VALUES and len(known) * np.diff(known).min() > np.ptp(known) / 2
    return known if not is_dense and is_closed(values) else None


def _recurring(values: Array) -> Array:
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[counts >= USUAL_READINGS]


def usual_values(values: Array) -> list[float]:
    """Its common values, if nearly all later readings keep to the earlier ones."""
    earlier, later = np.array_split(values, 2)
    usual = _recurring(values)
    if len(usual) > MAX_USUAL_VALUES or np.isin(later, _recurring(earlier)).mean() < 0.95:
        return []
    return usual.tolist()


@subkernel
def _fitted_grid(values: Array, step: float, origin: float) -> tuple[float, float]:
    """The step and origin of the line through the values and their places on a rough grid, by least squares."""
    mean_place = mean_offset = 0.0
    for value in values:
        mean_place += np.rint((value - origin) / step)
        mean_offset += value - origin
    mean_place /= len(values)
    mean_offset /= len(values)
    covariance = variance = 0.0
    for value in values:
        place = np.rint((value - origin) / step) - mean_place
        covariance += place * (value - origin - mean_offset)
        variance += place * place
    return covariance / variance, origin + mean_offset - covariance / variance * mean_place


@kernel
def _refine(ordered: Array, nearest: int, step: float) -> tuple[float, float]:
    """An error in the step adds up, so it is refined outwards. It is 0 if the values lie on no grid."""
    origin = ordered[nearest]
    first = end = nearest
    for power in range(1, 8):
        reach = 8.0**power * step
        while first and origin - ordered[first - 1] <= reach:
            first -= 1
        while end < len(ordered) and ordered[end] - origin <= reach:
            end += 1
        for value in ordered[first:end]:
            if steps_off(value, step, origin) > 1 / 5:
                return 0.0, 0.0
        step, origin = _fitted_grid(ordered[first:end], step, origin)
        if end - first == len(ordered):
            break
    return step, origin


def find_grid(values: Array) -> Grid | None:
    """The grid that all values lie on."""
    early, late = hold_out(values)
    early = np.unique(early)
    if len(early) < MIN_GRID_VALUES or len(_changes(late)) < MIN_HELD_OUT_CHANGES:
        return None
    gaps = np.diff(early)
    nearest = int(gaps.argmin())
    smallest = np.sort(gaps[gaps < 1.2 * gaps[nearest]])
    median = (smallest[len(smallest) // 2] + smallest[(len(smallest) - 1) // 2]) / 2
    step, origin = _refine(early, nearest, float(median))
    if not step > 0:
        return None
    worst = float(steps_off(values, step, origin).max()) * step
    # Files keep a number of digits, so larger values come with larger errors.
    tolerance = max(2 * worst, step / 200, float(np.abs(values).max()) * 2e-7)
    return Grid(step, origin, tolerance) if tolerance < step / 8 else None


def usual_step(values: Array) -> float:
    """The coarsest step that most values are multiples of: a sensor's resolution, or the decimals people type."""
    values = values[(values != 0) & (np.abs(values) < 1e7)].astype(np.float64)
    moves = np.abs(np.diff(values))
    moves = np.sort(moves[moves > 0])
    if not len(moves):
        return 0.0
    probes = moves[:: max(1, len(moves) // 1000)]
    alike = np.searchsorted(moves, probes * 1.01) - np.searchsorted(moves, probes * 0.99)
    commonest = probes[alike.argmax()]
    step = float(moves[np.abs(moves - commonest) <= 0.01 * commonest].mean())
    multiples = np.rint(values / step)
    near = (steps_off(values, step, 0) < 0.1) & (multiples != 0)
    if near.any():
        step = float(np.median(values[near] / multiples[near]))
    for candidate in sorted([step, *_TYPED_STEPS], reverse=True):
        on_grid = (steps_off(values, candidate, 0) < 0.02) & (np.abs(values) > candidate / 2)
        if on_grid.mean() >= 0.7:
            return float(candidate)
    return 0.0
