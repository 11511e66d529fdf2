"""Context from earlier records: which fields to follow, chosen from the data, and the stream that follows them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array
from coilwarden.baseline.values.steps import usual_step, usual_values
from coilwarden.classifiers.features import context_kernel as kernel
from coilwarden.tables.records import Records

MAX_SLOTS = 8192  # devices, plus kinds of record per device, remembered at once
MAX_TRACKS = 64  # fields past these are still features, with no context of their own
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
    counts_from_start: bool = True  # as models of formats 1 and 2 were trained, although it tells a row's position

    @classmethod
    def fit(cls, records: Records) -> ContextPlan:
        """Choose from records in time order. Labels play no part."""
        records = records[:PLAN_ROWS]
        values = records.values[np.argsort(records.device, kind="stable")]
        kind_fields = []
        echo_fields = []
        ranked = []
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
                steady = restless < 0.25
                track = Track(field, everywhere, steady, usual_step(readings), (low, high), usual_values(readings))
                ranked.append((restless, track))
        # The calmest fields have the most telling past.
        ranked.sort(key=lambda pair: pair[0])
        tracks = sorted((track for _, track in ranked[:MAX_TRACKS]), key=lambda track: track.field)
        gap_s = records.typical_gap_s() or 1.0
        return cls(values.shape[1], gap_s, kind_fields, echo_fields[:MAX_TRACKS], tracks, counts_from_start=False)

    @property
    def rhythm_width(self) -> int:
        """How many of the first features are the record's own fields and its rhythm."""
        return self.fields + len(kernel.RHYTHM_OUTPUTS)

    def outputs(self) -> list[tuple[int | None, str]]:
        """For each feature, the field that it comes from and what it says about it."""
        return [
            *((field, "") for field in range(self.fields)),
            *((None, words) for words in kernel.RHYTHM_OUTPUTS),
            *((field, f"value {when}") for field in self.echo_fields for when in ("one record ago", "two records ago")),
            *((track.field, words) for track in self.tracks for words in kernel.TRACK_OUTPUTS),
        ]


class Context:
    """Computes context incrementally. Training and detection both use this, so they cannot disagree."""

    def __init__(self, plan: ContextPlan) -> None:
        tracks = plan.tracks
        named = (*plan.kind_fields, *plan.echo_fields, *(track.field for track in tracks))
        if not all(0 <= field < plan.fields for field in named):  # a plan may come from a file
            raise ValueError("the context names a field that does not exist")
        self._fields = plan.fields
        self.width = len(plan.outputs())
        self._plan = kernel.Plan(
            plan.typical_gap_s,
            np.array(plan.kind_fields, np.int64),
            np.array(plan.echo_fields, np.int64),
            _track_rows(tracks),
            np.array([value for track in tracks for value in track.usual], np.float32),
            plan.counts_from_start,
        )
        table = hash_table.new_slots(MAX_SLOTS)
        self._state = kernel.State(
            table,
            np.zeros(len(table), kernel.CLOCK),
            np.zeros((len(table), len(plan.echo_fields), 2), np.float32),
            np.zeros((len(table), len(tracks)), kernel.PAST),
        )

    @property
    def evictions(self) -> int:
        return hash_table.overflows(self._state.table)

    def extend(self, records: Records) -> Array:
        """Each record's fields followed by its context."""
        count, fields = records.values.shape
        if fields != self._fields or not len(records.time_s) == len(records.device) == count:
            raise ValueError(f"records need {self._fields} fields, a time and a device each")
        features = np.empty((count, self.width), np.float32)
        values = np.ascontiguousarray(records.values, np.float32)
        kernel.add_context(values, records.time_s, records.device, self._plan, self._state, features)
        return features


def _track_rows(tracks: list[Track]) -> Array:
    rows = np.zeros(len(tracks), kernel.TRACK)
    for name in ("field", "by_kind", "steady", "step"):
        rows[name] = [getattr(track, name) for track in tracks]
    rows["low"] = [track.span[0] for track in tracks]
    rows["high"] = [track.span[1] for track in tracks]
    rows["usual_count"] = [len(track.usual) for track in tracks]
    rows["first_usual"] = np.cumsum(rows["usual_count"]) - rows["usual_count"]
    return rows
