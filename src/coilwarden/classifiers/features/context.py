"""Context from earlier records: which fields to follow, chosen from the data, and the stream that follows them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.classifiers.features import context_kernel as kernel
from coilwarden.tables.records import Records

MAX_SLOTS = 8192  # devices, plus kinds of record per device, remembered at once
MAX_TRACKS = 64  # fields past these are still features, with no context of their own
MAX_USUAL_VALUES = 1024
PLAN_ROWS = 200_000


@dataclass(frozen=True)
class Track:
    field: int
    by_kind: bool  # every kind of record carries the field, so it is compared within a kind
    steady: bool  # it rarely changes, like a setting
    step: float  # most of its values are multiples of this; 0 if there is no such step
    span: tuple[float, float]  # of the middle 90% of its readings
    usual: list[float]  # its common values, sorted, if it keeps to a closed set of them


@dataclass(frozen=True)
class ContextPlan:
    fields: int
    typical_gap_s: float
    kind_fields: list[int]  # with the pattern of missing fields, these tell kinds of record apart
    echo_fields: list[int]
    tracks: list[Track]

    @classmethod
    def fit(cls, records: Records) -> ContextPlan:
        """Choose from records in time order. Labels play no part."""
        records = records[:PLAN_ROWS]
        values = records.values[np.argsort(records.device, kind="stable")]
        kind_fields, echo_fields, ranked = [], [], []
        for field, column in enumerate(values.T):
            readings = column[~np.isnan(column)]
            counts = np.sort(np.unique(readings, return_counts=True)[1])
            if len(counts) < 2:
                continue
            everywhere = len(readings) >= 0.99 * len(column)
            restless = float(np.mean(readings[1:] != readings[:-1]))
            if everywhere and restless >= 0.2:
                echo_fields.append(field)
                if counts[-4:].sum() >= 0.95 * len(readings):
                    kind_fields.append(field)
                    continue
            if restless >= 0.02 or not everywhere or np.mean(readings != np.median(readings)) >= 0.02:
                low, high = np.quantile(readings, [0.05, 0.95], method="nearest").tolist()
                track = Track(
                    field, everywhere, restless < 0.25, _usual_step(readings), (low, high), _usual_values(readings)
                )
                ranked.append((restless, track))
        # The calmest fields have the most telling past.
        tracks = sorted((track for _, track in sorted(ranked, key=lambda r: r[0])[:MAX_TRACKS]), key=lambda t: t.field)
        return cls(values.shape[1], records.typical_gap_s() or 1.0, kind_fields, echo_fields[:MAX_TRACKS], tracks)

    def outputs(self) -> list[tuple[int | None, str]]:
        """For each feature, the field that it comes from and what it says about it."""
        return [
            *((field, "") for field in range(self.fields)),
            *((None, words) for words in kernel.RHYTHM_OUTPUTS),
            *((field, f"value {when}") for field in self.echo_fields for when in ("one record ago", "two records ago")),
            *((track.field, words) for track in self.tracks for words in kernel.TRACK_OUTPUTS),
        ]


def _usual_step(readings: Array) -> float:
    """The coarsest step that most readings are multiples of: a sensor's resolution, or the decimals people type."""
    readings = readings[(readings != 0) & (np.abs(readings) < 1e7)].astype(np.float64)
    moves = np.abs(np.diff(readings))
    moves = np.sort(moves[moves > 0])
    if not len(moves):
        return 0.0
    probes = moves[:: max(1, len(moves) // 1000)]
    common = probes[np.argmax(np.searchsorted(moves, probes * 1.01) - np.searchsorted(moves, probes * 0.99))]
    step = float(moves[np.abs(moves - common) <= 0.01 * common].mean())
    multiples = np.rint(readings / step)
    near = (np.abs(readings / step - multiples) < 0.1) & (multiples != 0)
    if near.any():
        step = float(np.median(readings[near] / multiples[near]))
    for candidate in sorted([step, 1, 0.1, 0.01, 1e-3, 1e-4], reverse=True):
        multiples = readings / candidate
        if np.mean((np.abs(multiples - np.rint(multiples)) < 0.02) & (np.abs(multiples) > 0.5)) >= 0.7:
            return float(candidate)
    return 0.0


def _usual_values(readings: Array) -> list[float]:
    def common(part: Array) -> Array:
        values, counts = np.unique(part, return_counts=True)
        return values[counts >= 5]

    # Where later readings bring new values, "seen before" would mean something else after training than during it.
    earlier, later = np.array_split(readings, 2)
    usual = common(readings)
    return usual.tolist() if len(usual) <= MAX_USUAL_VALUES and np.isin(later, common(earlier)).mean() >= 0.95 else []


class Context:
    """Computes context incrementally. Training and detection both use this, so they cannot disagree."""

    def __init__(self, plan: ContextPlan) -> None:
        tracks = plan.tracks
        self._fields = plan.fields
        # The kernel checks no bounds, and a plan may come from a file.
        if not all(
            0 <= field < plan.fields for field in (*plan.kind_fields, *plan.echo_fields, *(t.field for t in tracks))
        ):
            raise ValueError("the context names a field that does not exist")
        self.width = len(plan.outputs())
        self._plan = (
            plan.typical_gap_s,
            np.array(plan.kind_fields, np.int64),
            np.array(plan.echo_fields, np.int64),
            np.array([track.field for track in tracks], np.int64),
            np.array([track.by_kind for track in tracks], np.bool_),
            np.array([track.steady for track in tracks], np.bool_),
            np.array([track.step for track in tracks], np.float64),
            np.array([track.span for track in tracks], np.float64).reshape(-1, 2),
            np.cumsum([0, *(len(track.usual) for track in tracks)]),
            np.array([value for track in tracks for value in track.usual], np.float32),
        )
        self._counters = np.zeros(3, np.int64)  # records, evictions, slots in use
        self._state = (
            np.zeros(MAX_SLOTS, np.uint64),
            np.zeros(MAX_SLOTS, np.int64),
            np.zeros(MAX_SLOTS, np.int64),
            self._counters,
            np.zeros((MAX_SLOTS + 1, kernel.CLOCK_FLOATS)),
            np.zeros((MAX_SLOTS, len(plan.echo_fields), 2), np.float32),
            np.zeros((MAX_SLOTS, len(tracks), kernel.TRACK_FLOATS), np.float32),
            np.zeros((MAX_SLOTS, len(tracks), kernel.TRACK_INTS), np.int64),
        )

    @property
    def evictions(self) -> int:
        return int(self._counters[1])

    def extend(self, records: Records) -> Array:
        """Each record's fields followed by its context."""
        if records.values.shape[1] != self._fields or not len(records.time_s) == len(records.device) == len(
            records.values
        ):
            raise ValueError(f"records need {self._fields} fields, a time and a device each")
        features = np.empty((len(records.values), self.width), np.float32)
        kernel.add_context(records.values, records.time_s, records.device, *self._plan, *self._state, features)
        return features
