"""What a process model is fitted on: the points worth modelling, and their history as one standardised matrix."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.lib.recfunctions import repack_fields

from coilwarden.base.arrays import Array
from coilwarden.baseline.process.history import History
from coilwarden.baseline.process.snapshots import CHUNK_SNAPSHOTS, POINT, PointIndex, SnapshotTaker
from coilwarden.baseline.values.channels import HASTY_S, VARYING, channel_addresses, derive_channels
from coilwarden.baseline.values.evidence import ValueEvidence
from coilwarden.baseline.values.precision import Precision
from coilwarden.traffic.records import ABSENT, SECOND_US

MIN_SNAPSHOTS = 200
MIN_CHANGES = 4
MAX_POINTS = 10_000
MAX_SNAPSHOTS = 100_000
MAX_VALUES = 32_000_000
EXAMPLE_VALUES = 500_000  # from which the precision is learned
LAGS = 2  # how many snapshots back a predictor looks
FOLDS = 5  # contiguous parts, each of which is held out in turn
WANDERING_SHARE = 0.25  # of a point's variance that lies between the folds
_PLACE = np.dtype([(name, "i8") for name in ("high", "low", "link", "unit", "area", "block", "written", "address")])


class Series(NamedTuple):
    points: Array
    pacer: int
    cycle_us: int
    values: Array  # float32, points x snapshots, in deviations from the mean; NaN where missing
    precision: Precision


def places_of(points: Array) -> Array:
    places = np.zeros(len(points), _PLACE)
    places[["high", "low", "link"]] = repack_fields(points["ends"]["target"])
    places["unit"] = points["unit"]
    for name in ("area", "block", "written", "address"):
        places[name] = points["span"][name]
    return places


def channel_points(groups: Array, channels: Array) -> Array:
    points = np.zeros(len(channels), POINT)
    for name in ("ends", "span", "unit", "protocol", "readings"):
        points[name] = groups[name][channels["group"]]
    points["span"]["address"] = channel_addresses(groups, channels)
    points["span"]["count"] = 1
    points["coding"] = channels["coding"]
    return points


def changing_points(evidence: ValueEvidence) -> Array:
    """Each once, however many kinds of reading carry it. Counters only ever rise, so they have no level to predict."""
    groups = evidence.groups
    watched = (groups["protocol"] == 0) | (groups["watched_us"] >= HASTY_S * SECOND_US)
    if not watched.any() or groups["changed_readings"].sum() < MIN_SNAPSHOTS:
        return np.zeros(0, POINT)
    channels = derive_channels(evidence, np.full(len(evidence.last_values), ABSENT, np.int8), VARYING)
    channels = channels[(channels["changes"] >= MIN_CHANGES) & watched[channels["group"]]]
    channels = channels[np.argsort(-channels["changes"], kind="stable")]
    points = channel_points(groups, channels)
    _, liveliest, point_of = np.unique(places_of(points), return_index=True, return_inverse=True)
    readings = np.bincount(point_of, points["readings"])
    points = points[liveliest]
    points["readings"] = readings
    chosen = np.flatnonzero(channels["direction"][liveliest] == 0)
    return points[np.sort(chosen[np.argsort(liveliest[chosen])[:MAX_POINTS]])]


def _find_pace(points: Array, history: History) -> tuple[int, int]:
    """The pacer and the length of a cycle. The pacer is read at the usual rate, and before the longest pause."""
    ranges = PointIndex(points).ranges(history.heads)
    heads = history.heads[ranges["first"] < ranges["end"]]
    ranges = ranges[ranges["first"] < ranges["end"]]
    usual = np.quantile(points["readings"], 0.5, method="higher")
    distance = np.abs(np.log(points["readings"] / usual))
    kinds, first_seen, kind_of = np.unique(ranges.view(np.int64), return_index=True, return_inverse=True)
    pacers = np.array([first + distance[first:end].argmin() for first, end in kinds.view(ranges.dtype).tolist()], int)
    chosen = np.flatnonzero(distance[pacers][kind_of] <= distance[pacers].min(initial=np.inf) + 0.2)
    if len(chosen) < MIN_SNAPSHOTS:
        return 0, 0
    pauses_us = np.diff(heads["time_us"][chosen]).clip(0)
    pauses_us = pauses_us.clip(max=np.quantile(pauses_us, 0.999))
    before = kind_of[chosen[:-1]]
    counts = np.bincount(before, minlength=len(kinds))
    mean_pauses_us = np.bincount(before, pauses_us, len(kinds)) / np.maximum(counts, counts.max() / 2)
    # Where polls are spread evenly, a cycle starts where the history did.
    longest = np.flatnonzero(mean_pauses_us >= 0.8 * mean_pauses_us.max())
    pacer = int(pacers[longest[first_seen[longest].argmax()]])

    heads = heads[(ranges["first"] <= pacer) & (pacer < ranges["end"])]
    spans = heads["span"]
    at = spans["first_value"] + (points["span"]["address"][pacer] - spans["address"]) // np.maximum(spans["step"], 1)
    gaps_us = np.diff(heads["time_us"][~np.isnan(history.values[at])])
    return pacer, int(np.median(gaps_us[gaps_us > 0])) if (gaps_us > 0).any() else 0


def _snapshot_matrices(points: Array, pacer: int, cycle_us: int, history: History) -> tuple[Array, Array, Array]:
    """Values less each point's provisional mean, their ages, and some whole snapshots. A pause is LAGS NaNs."""
    taker = SnapshotTaker(points, pacer, cycle_us)
    ranges = taker.index.ranges(history.heads)
    expected = np.count_nonzero((ranges["first"] <= pacer) & (pacer < ranges["end"]))
    room = min(MAX_SNAPSHOTS, MAX_VALUES // len(points), (2 + LAGS) * len(ranges))
    stride = -(-expected * 9 // (room * 8))  # with some room for the pauses
    values = np.empty((len(points), room), np.float32)
    ages = np.zeros((len(points), room), np.uint16)
    points["mean"] = np.nan
    count = 0
    examples = [np.zeros((0, len(points)))]
    seen = 0
    skipped = False
    for chunk in taker.take(history.readings, ranges):
        is_kept = seen // CHUNK_SNAPSHOTS % stride == 0
        start = count + LAGS if skipped or chunk.heads["after_pause"][0] else count
        end = start + len(chunk.heads)
        seen += len(chunk.heads)
        skipped = not is_kept or end > room
        if skipped:
            continue
        # Large values would lose their last digits in 32 bits.
        points["mean"] = np.where(np.isnan(points["mean"]), np.fmax.reduce(chunk.values), points["mean"])
        values[:, count:start] = np.nan
        values[:, start:end] = (chunk.values - points["mean"]).clip(-1e18, 1e18).T
        ages[:, start:end] = chunk.ages.clip(max=65_535).T
        count = end
        examples.append(chunk.values[:: expected * len(points) // EXAMPLE_VALUES + 1].copy())
    return values[:, :count], ages[:, :count], np.concatenate(examples)


def _standardise(point: Array, values: Array, ages: Array) -> None:
    """Fill in what the history says of a point, and scale its values in place."""
    point["mean"] = np.nan_to_num(point["mean"])
    point["deviation"] = 1
    ages_seen = ages[~np.isnan(values)]
    if len(ages_seen) >= MIN_SNAPSHOTS and np.mean(ages_seen > 0) > 0.1:  # polled slowly, or reported on change
        point["oldest"] = 2 * np.quantile(ages_seen, 0.99) + 1
    values[ages > point["oldest"]] = np.nan
    seen = values[~np.isnan(values)].astype(np.float64)
    if len(seen) < MIN_SNAPSHOTS or not np.ptp(seen):
        values[:] = np.nan
        return
    mean, variance = seen.mean(), seen.var()
    deviation = np.sqrt(variance)
    point["mean"] += mean
    point["deviation"] = deviation
    point["reach"] = np.abs(seen - mean).max() / deviation
    point["wanders"] = np.var([fold.mean() for fold in np.array_split(seen, FOLDS)]) > WANDERING_SHARE * variance
    values -= mean
    values /= deviation


def make_series(evidence: ValueEvidence, history: History) -> Series | None:
    """None if there is too little to model."""
    points = changing_points(evidence)
    pacer, cycle_us = _find_pace(points, history) if len(points) else (0, 0)
    if not cycle_us:
        return None
    points["fast"] = points["readings"] > 1.25 * points["readings"][pacer]
    values, ages, examples = _snapshot_matrices(points, pacer, cycle_us, history)
    if values.shape[1] < MIN_SNAPSHOTS:
        return None
    for point, own_values, own_ages in zip(points, values, ages, strict=True):
        _standardise(point, own_values, own_ages)
    return Series(points, pacer, cycle_us, values, Precision.learn(examples))
