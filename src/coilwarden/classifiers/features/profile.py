"""What the training data looked like, so that a model can tell when an input is something else.

Each field is cut into bins, and the profile remembers which bins of every two fields occurred in one row. Attack rows
count too, so an input that is mostly known attacks is familiar.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.tables.records import Records

BINS = 32
MAX_PAIRED_FIELDS = 96
FIT_ROWS_PER_CLASS = 20_000
SAMPLE_ROWS = 4096
_BLOCKS = 5


@dataclass(frozen=True)
class Mismatch:
    """How an input departs from the training data."""

    unlike_share: float  # of its rows
    unlike_fields: list[int]  # the most to blame first
    shifted: list[tuple[int, float]]  # fields whose values mostly lie outside the training range, with their medians


@dataclass(frozen=True)
class Profile:
    ranges: list[tuple[float, float] | None]  # None: the field drifts or is never filled, so its range says nothing
    edges: list[list[float]]
    pairs_bin: bytes  # for each field, bin and other field: a bit for each bin of the other that was seen with it
    tolerated: int  # fields in unseen pairs that held-out training rows still had

    @classmethod
    def fit(cls, values: Array, labels: Array, rng: np.random.Generator) -> Profile:
        """Rows are in time order, if they have one, so that held-out blocks show how much the data drifts."""
        chosen = [rng.permutation(np.flatnonzero(labels == label))[:FIT_ROWS_PER_CLASS] for label in np.unique(labels)]
        sample = values[np.sort(np.concatenate(chosen))]
        edges = [_edges(column) for column in sample.T[:MAX_PAIRED_FIELDS]]
        blocks = np.array_split(_binned(sample, edges), min(_BLOCKS, len(sample)))
        seen = np.array([_pairs(block) for block in blocks])
        held_out = [
            _novel(np.bitwise_or.reduce(np.delete(seen, at, axis=0)), block[:: len(block) // SAMPLE_ROWS + 1]).sum(1)
            for at, block in enumerate(blocks)
        ]
        tolerated = max(int(np.quantile(counts, 0.8)) for counts in held_out)
        pairs = np.bitwise_or.reduce(seen).astype("<u4").tobytes()
        return cls([_steady_range(column) for column in values.T], edges, pairs, tolerated)

    def compare(self, values: Array) -> Mismatch:
        width = len(self.edges)
        novel = _novel(np.frombuffer(self.pairs_bin, "<u4").reshape(width, BINS, width), _binned(values, self.edges))
        unlike = novel.sum(1) > self.tolerated
        blame = novel[unlike].sum(0)
        shifted = []
        for field, limits in enumerate(self.ranges):
            readings = values[:, field][~np.isnan(values[:, field])]
            if limits and len(readings) > len(values) / 10 and _mostly_outside(readings, *limits):
                shifted.append((field, float(np.median(readings.astype(np.float64)))))
        return Mismatch(float(unlike.mean()), [int(f) for f in np.argsort(-blame) if blame[f]], shifted)


def _mostly_outside(readings: Array, low: float, high: float) -> bool:
    slack = (high - low) / 2
    return bool(np.mean((readings < np.float64(low - slack)) | (readings > np.float64(high + slack))) > 0.5)


def _steady_range(column: Array) -> tuple[float, float] | None:
    readings = column[~np.isnan(column)]
    if len(readings) < 2 or readings.min() == readings.max():
        return None
    earlier, later = np.array_split(readings, 2)
    drifts = _mostly_outside(later[len(later) // 2 :], float(earlier.min()), float(earlier.max()))
    return None if drifts else (float(readings.min()), float(readings.max()))


def _edges(column: Array) -> list[float]:
    """The commonest values get a bin each, and the rest are cut at quantiles."""
    readings = column[~np.isnan(column)]
    if not len(readings):
        return []
    values, counts = np.unique(readings, return_counts=True)
    top = np.argsort(-counts, kind="stable")[:8]
    common = values[top[counts[top] >= max(3, len(readings) / 100)]]
    rest = readings[~np.isin(readings, common)]
    cuts: Any = (
        np.quantile(rest, np.linspace(0, 1, min(12, len(rest) // 100 + 2)), method="lower")[1:-1] if len(rest) else []
    )
    # A little room on each side, because files differ in how many digits they keep.
    exact = np.array([*common, values[0], values[-1]], np.float64)
    room = np.abs(exact) * 1e-5 + 1e-30
    return np.unique([*np.delete(exact - room, -1), *np.delete(exact + room, -2), *cuts]).tolist()


def _binned(values: Array, edges: list[list[float]]) -> Array:
    bins = np.column_stack([np.searchsorted(at, column, "right") for at, column in zip(edges, values.T, strict=False)])
    return np.where(np.isnan(values[:, : len(edges)]), BINS - 1, bins).astype(np.uint32)


def _pairs(bins: Array) -> Array:
    width = bins.shape[1]
    seen, bits = np.zeros((width, BINS, width), np.uint32), np.uint32(1) << bins
    for field, column in enumerate(bins.T):
        for value in np.unique(column):
            seen[field, value] = np.bitwise_or.reduce(bits[column == value])
    return seen


def _novel(seen: Array, bins: Array) -> Array:
    """For each row and field, whether the field is part of a pair that was never seen.

    A bin that was never seen at all counts against its own field only, so one odd value is one odd field.
    """
    fields, bits = np.arange(bins.shape[1]), np.uint32(1) << bins
    new = seen[fields, bins, fields] == 0
    bits[new] = ~np.uint32(0)
    return new | np.column_stack([((seen[field, bins[:, field]] & bits) == 0).any(1) for field in fields])


class InputSample:
    """A fixed-size sample of a stream. Record numbers alone decide it, so batches do not."""

    def __init__(self) -> None:
        self.records: Records | None = None
        self.gaps_s: list[float] = []  # the typical gap in each of the first batches

    def add(self, records: Records) -> None:
        if len(self.gaps_s) < SAMPLE_ROWS and (gap_s := records.typical_gap_s()):
            self.gaps_s.append(gap_s)
        records = self._thin(records)
        self.records = self._thin(Records.concat([self.records, records])) if self.records else records

    def merge(self, later: InputSample) -> None:
        """A longer part has drawn more low lots, so each stays in proportion to its rows."""
        self.gaps_s += later.gaps_s
        if later.records:
            self.records = self._thin(Records.concat([self.records, later.records])) if self.records else later.records

    @staticmethod
    def _thin(records: Records) -> Records:
        lots = records.number.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        return records[np.argpartition(lots, SAMPLE_ROWS)[:SAMPLE_ROWS]] if len(records) > SAMPLE_ROWS else records
