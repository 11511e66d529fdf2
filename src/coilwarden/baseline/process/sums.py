"""Watching a predictor's errors: at once, and as they and their squares add up over a short and a long time.

Errors are in units of their own noise. An excess is a sum as a share of its limit, so above 1 it is an alarm.
"""

from __future__ import annotations

import math

import numpy as np

from coilwarden.base.arrays import Array, layout
from coilwarden.base.kernels import Struct, kernel, subkernel

SHORT, LONG = 8, 64  # in snapshots
INSTANT, SHORT_MEAN, LONG_MEAN, SHORT_SQUARE, LONG_SQUARE = range(5)
SPANS = (1, SHORT, LONG, SHORT, LONG)
CLIP = 6.0  # so that one wild error does not fill a sum
CARRY = 2  # a sum's alarm outlasts its cause by about so many snapshots
LEAST_NOISE = 0.005  # of a point's deviation
QUIET_PERIODS = 30  # limits aim at one false alarm in so many times the length of the learning
MANY_POINTS = 50
TAIL_OF_MANY = 0.2  # more points have more extremes: this share further for each factor of e past MANY_POINTS
TAIL = 0.6  # how far past the held-out extreme a limit lies, in distances from the 99th percentile to that extreme
TAIL_SHARE = 0.02  # of the errors, the largest, from which the weight of their tail is estimated
HEAVIEST_TAIL = 0.5  # as an exponent. Errors that look heavier come from a change of mode, and have a bound
DRIFT = 0.5  # how far any error may drift in the length of the learning,
DEVIATION_DRIFT = 0.05  # or this share of its point's deviation if that is more
MOST_DRIFT_PERIODS = 3
# A short learning may have been a calm one. These allow for more noise, and are divided by the number of snapshots.
_CALM_SPANS = 3
_CALM_SQUARE = 300

LIMITS = layout(
    noise="f8",  # in deviations of the target
    usual_square="f8",
    drift_rate="f8",  # for each snapshot
    most_drift="f8",
    sums=("f8", len(SPANS)),
    spike="f8",  # what a heavy tail added to the limit of a single error
)
STATE = layout(drift="f8", sums=("f8", len(SPANS)), filled_by_alarm="?")


@kernel
def _smooth(errors: Array, span: int, out: Array) -> None:
    total = 0.0
    for at, error in enumerate(errors):
        total += (error - total) / span
        out[at] = total


def _quantile(ordered: Array, share: float) -> float:
    return float(ordered[int(share * (len(ordered) - 1))])


def _held_out_sums(errors: Array, span: int) -> Array:
    sums = np.empty(len(errors))
    _smooth(errors, span, sums)
    return sums


def _past_the_extreme(ordered: Array, points: int) -> float:
    limit = ordered[-1] + TAIL * (ordered[-1] - _quantile(ordered, 0.99))
    return limit * (1 + TAIL_OF_MANY * math.log(max(points / MANY_POINTS, 1)))


def _spike_limit(sizes: Array, points: int) -> float:
    """What one of the points past MANY_POINTS reaches in the length of the learning, by Hill's estimator."""
    count = math.ceil(TAIL_SHARE * len(sizes))
    start = sizes[-count - 1]
    if points <= MANY_POINTS or not start:
        return 0.0
    exponent = min(np.log(sizes[-count:] / start).mean(), HEAVIEST_TAIL)
    return start * (count * (points - MANY_POINTS)) ** exponent


def _mean_limit(errors: Array, span: int, sigmas: float, points: int) -> float:
    sums = np.sort(np.abs(_held_out_sums(errors, span)))
    deviation = min(math.sqrt(sums @ sums / len(sums)), _quantile(sums, 0.99) / 2)
    least_deviation = math.sqrt(1 / (2 * span - 1) + 1 / len(sums))  # of white noise, about a mean that was estimated
    return max(sigmas * max(deviation, least_deviation), _past_the_extreme(sums, points))


def _square_limit(squares: Array, span: int, sigmas: float, points: int) -> float:
    usual = squares.mean()
    sums = np.sort(_held_out_sums(squares - usual, span))
    deviation = max(math.sqrt(sums @ sums / len(sums)), math.sqrt(2 / (2 * span - 1)))
    level = max(usual, 1.0)
    spread = deviation / level / 3
    chi_squared = level * (1 - min(spread**2, 0.5) + sigmas * spread) ** 3 - usual  # by Wilson and Hilferty
    limit = max(chi_squared, _past_the_extreme(sums, points)) * (1 + _CALM_SPANS * span / len(sums))
    return limit + _CALM_SQUARE * level / len(sums)


def find_limits(errors: Array, points: int, cycles: int, widening: float) -> Struct:
    """From held-out errors. `cycles` is how many the learning lasted, of which these may be only some."""
    errors = errors[~np.isnan(errors)].astype(np.float64)
    sizes = np.sort(np.abs(errors))
    trimmed = np.minimum(sizes, _quantile(sizes, 0.995))
    noise = max(math.sqrt(trimmed @ trimmed / len(sizes)), _quantile(sizes, 0.99) / 3, LEAST_NOISE)
    errors /= noise
    clipped = errors.clip(-CLIP, CLIP)
    sigmas = math.sqrt(2 * math.log(QUIET_PERIODS * cycles * points))
    means = [_mean_limit(errors if span == 1 else clipped, span, sigmas, points) for span in SPANS[:SHORT_SQUARE]]
    squares = [_square_limit(clipped**2, span, sigmas, points) for span in SPANS[SHORT_SQUARE:]]
    drift = max(DRIFT, DEVIATION_DRIFT / noise) + 2 * np.ptp([part.mean() for part in np.array_split(clipped, 3)])
    sums = widening * np.array([*means, *squares])
    spike = max(0.0, _spike_limit(sizes, points) / noise - sums[INSTANT])
    sums[INSTANT] += spike
    return np.array((noise, np.mean(clipped**2), drift / cycles, MOST_DRIFT_PERIODS * drift, sums, spike), LIMITS)[()]


@subkernel
def _add(state: Struct, limits: Struct, which: int, span: int, amount: float, threshold: float) -> float:
    """The sum's excess. It is held just past its limit, so that its alarm ends soon after the cause."""
    total = state.sums[which] + (amount - state.sums[which]) * (1 / span)
    most = threshold * limits.sums[which] * (1 + CARRY / span)
    state.sums[which] = min(max(total, -most), most)
    return total / limits.sums[which]


@kernel
def watch(errors: Array, all_limits: Array, states: Array, threshold: float, excess: Array) -> None:
    """Fill in the largest excess of each predictor at each snapshot. An error is NaN where it is not known."""
    for row, limits in enumerate(all_limits):
        state = states[row]
        for at, measured in enumerate(errors[row]):
            error = 0.0 if np.isnan(measured) else measured - state.drift
            clipped = min(max(error, -CLIP), CLIP)
            square = clipped * clipped - limits.usual_square
            short = max(
                abs(error) / limits.sums[INSTANT],
                abs(_add(state, limits, SHORT_MEAN, SHORT, clipped, threshold)),
                _add(state, limits, SHORT_SQUARE, SHORT, square, threshold),
            )
            long = max(
                abs(_add(state, limits, LONG_MEAN, LONG, clipped, threshold)),
                _add(state, limits, LONG_SQUARE, LONG, square, threshold),
            )
            excess[row, at] = max(short, long)
            state.filled_by_alarm |= short > threshold
            if max(short, long) > threshold:
                continue
            if state.filled_by_alarm:  # or what is left of an attack would set the long sums off again and again
                state.sums[LONG_MEAN] /= 2
                state.sums[LONG_SQUARE] /= 2
                state.filled_by_alarm = False
            # Drift is followed only slowly, only so far, and never during an alarm.
            drift = state.drift + min(max(state.sums[LONG_MEAN], -limits.drift_rate), limits.drift_rate)
            state.drift = min(max(drift, -limits.most_drift), limits.most_drift)
