"""Training rows at a byte for each field, and how far another row is from the nearest of them.

A field's range is spread over the byte on a logarithmic scale, and a distance is the mean gap over the fields, in
ranges. The rows are sorted by their sums. Two rows differ at least as much as their sums do, so a search starts at
the same sum, works outwards and soon ends.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.cores import map_rows
from coilwarden.base.kernels import unchecked_kernel
from coilwarden.classifiers.features.duplicates import distinct_rows

MAX_ROWS = 20_000
MAX_BYTES = 2 << 20
TOP_CODE = 255
MISSING_GAP = 64  # between a missing value, which is 0, and the lowest of a field that is sometimes missing
BEYOND_WEIGHT = 3.0  # leaving a field's range says more than moving within it
LEAST_GAP = 0.05  # of one field's range
UNIT_QUANTILE = 0.01
LANES = 32  # rows are padded to a multiple of this, so that the processor compares so many fields at once
CHUNK_ROWS = 2048
_SCALE_ROWS = 20_000
_ONE_BITS = 0x3F800000


@dataclass(frozen=True)
class FieldScales:
    lows: list[float]
    highs: list[float]
    units: list[float]  # the scale is linear below a field's unit, and logarithmic above
    has_missing: list[bool]

    @classmethod
    def fit(cls, values: Array) -> FieldScales:
        lows = np.nan_to_num(np.fmin.reduce(values))
        highs = np.nan_to_num(np.fmax.reduce(values))
        sizes = (column[column > 0] for column in np.abs(values[:: len(values) // _SCALE_ROWS + 1]).T)
        units = np.array([np.quantile(own, UNIT_QUANTILE) if len(own) else 1.0 for own in sizes])
        units = np.maximum(units, np.maximum(np.maximum(-lows, highs) * 1e-9, 1e-30))
        has_missing = [bool(np.isnan(column).any()) for column in values.T]
        return cls(lows.tolist(), highs.tolist(), units.tolist(), has_missing)

    @cached_property
    def _table(self) -> tuple[Array, ...]:
        """What `_encode` needs of each field."""
        lows, highs, units, has_missing = np.array([self.lows, self.highs, self.units, self.has_missing], np.float32)
        per_unit = 1 / units
        first, last = (np.sign(end) * _log_bits(np.abs(end) * per_unit) for end in (lows, highs))
        lowest = has_missing * MISSING_GAP
        slopes = np.divide(TOP_CODE - lowest, last - first, out=np.zeros(len(lows)), where=last > first)
        return tuple(np.array([lows, highs, per_unit, first, slopes, lowest, 1 / self.widths], np.float32))

    @cached_property
    def widths(self) -> Array:
        """A field that never varied is measured by its own size."""
        lows, highs = np.array([self.lows, self.highs])
        return np.where(highs > lows, np.maximum(highs - lows, 1e-30), np.maximum(np.abs(lows), 1))

    @property
    def row_bytes(self) -> int:
        return -(-len(self.lows) // LANES) * LANES

    def encode(self, values: Array) -> tuple[Array, Array, Array]:
        """The codes; a mask that drops the empty cells of fields that were never empty; the widths beyond ranges."""
        if values.shape[1] != len(self.lows):
            raise ValueError(f"records need {len(self.lows)} fields")
        codes, masks = np.zeros((2, len(values), self.row_bytes), np.uint8)
        beyond = np.zeros(len(values))
        _encode(np.ascontiguousarray(values, np.float32), self._table, codes, masks, beyond)
        return codes, masks, beyond


def _log_bits(sizes: Array) -> Array:
    """A float's bits rise with its logarithm, and cost nothing to work out."""
    return ((sizes + np.float32(1)).view(np.int32) - _ONE_BITS).astype(np.float32)


@unchecked_kernel
def _encode(values: Array, table: tuple[Array, ...], codes: Array, masks: Array, beyond: Array) -> None:
    lows, highs, per_unit, first, slopes, lowest, per_width = table
    for row in range(len(values)):
        own = values[row]
        own_codes = codes[row]
        own_masks = masks[row]
        outside = np.int32(0)
        for field in range(len(own)):
            value = own[field]
            outside |= np.int32((value < lows[field]) | (value > highs[field]))
            inside = value if value > lows[field] else lows[field]
            inside = inside if inside < highs[field] else highs[field]
            bits = np.float32(abs(inside) * per_unit[field] + np.float32(1)).view(np.int32)
            level = np.copysign(np.float32(np.int32(bits - _ONE_BITS)), inside)
            code = np.int32(lowest[field] + (level - first[field]) * slopes[field] + np.float32(0.5))
            own_codes[field] = code if value == value else 0
            own_masks[field] = TOP_CODE if (value == value) | (lowest[field] > 0) else 0
        for field in range(len(own) if outside else 0):
            value64 = np.float64(own[field])
            past = max(lows[field] - value64, value64 - highs[field])
            if past > 0:
                beyond[row] += np.log1p(past * per_width[field])


@unchecked_kernel
def _search(
    known: Array, sums: Array, fields: int, codes: Array, masks: Array, enough: Array, gaps: Array, nearest: Array
) -> None:
    """Each row's nearest known row, or the first that is near enough."""
    for row in range(len(codes)):
        own = codes[row]
        mask = masks[row]
        total = np.int32(0)
        kept = np.int32(0)
        for chunk in range(len(own) // LANES):
            for lane in range(LANES):
                total = np.int32(total + own[np.uint64(chunk * LANES + lane)])
                kept = np.int32(kept + mask[np.uint64(chunk * LANES + lane)])
        slack = fields * TOP_CODE - kept  # what the dropped cells may add to a known row's sum
        above = np.searchsorted(sums, total)
        below = above - 1
        best = np.int64(1 << 40)
        while True:
            rise = sums[above] - total - slack if above < len(sums) else best
            fall = total - sums[below] if below >= 0 else best
            if min(rise, fall) >= best:
                break
            at = above if rise < fall else below
            above += rise < fall
            below -= rise >= fall
            other = known[at]
            gap = np.int32(0)
            for chunk in range(len(own) // LANES):
                for lane in range(LANES):
                    field = np.uint64(chunk * LANES + lane)
                    difference = np.int32(np.int32(own[field]) - np.int32(np.uint8(other[field] & mask[field])))
                    gap = np.int32(gap + abs(difference))
            if gap < best:
                best = np.int64(gap)
                nearest[row] = at
                if best <= enough[row]:
                    break
        gaps[row] = best


@dataclass(frozen=True)
class KnownRows:
    scales: FieldScales
    codes_bin: bytes

    @classmethod
    def fit(cls, values: Array) -> KnownRows:
        """Past the limits, rows that are much alike give way first, so that rare ones stay."""
        scales = FieldScales.fit(values)
        codes = scales.encode(values)[0]
        most = max(1, min(MAX_ROWS, MAX_BYTES // scales.row_bytes))
        for dropped_bits in range(6):
            codes = codes[distinct_rows((codes >> dropped_bits).astype(np.float32))[0]]
            if len(codes) <= most:
                break
        codes = codes[np.random.default_rng(0).permutation(len(codes))[:most]]
        return cls(scales, codes[np.argsort(codes.sum(1), kind="stable")].tobytes())

    @cached_property
    def _codes(self) -> Array:
        return np.frombuffer(self.codes_bin, np.uint8).reshape(-1, self.scales.row_bytes).copy()

    @cached_property
    def _sums(self) -> Array:
        return self._codes.sum(1, dtype=np.int64)

    def __len__(self) -> int:
        return len(self._codes)

    @property
    def fields(self) -> int:
        return len(self.scales.lows)

    @property
    def least_radius(self) -> float:
        """For tables whose rows all repeat, where held-out rows say nothing of how far is far."""
        return LEAST_GAP / self.fields

    def check(self, fields: int) -> None:
        if not len(self) or (np.diff(self._sums) < 0).any():
            raise ValueError("its known rows are missing or out of order")
        self.distances(np.zeros((1, fields)), np.zeros(1, np.int64))

    def _find(self, values: Array, radii: Array) -> tuple[Array, Array]:
        codes, masks, beyond = self.scales.encode(values)
        fields = values.shape[1]
        beyond *= BEYOND_WEIGHT / fields
        gaps, nearest = np.zeros((2, len(values)), np.int64)
        _search(self._codes, self._sums, fields, codes, masks, (radii - beyond) * fields * TOP_CODE, gaps, nearest)
        return gaps / (fields * TOP_CODE) + beyond, nearest

    def distances(self, values: Array, rows: Array, radii: Array | float = 0.0) -> Array:
        """Of some rows of `values`. One within its radius is only known to be no more than that."""
        radii = np.broadcast_to(radii, len(values))
        return map_rows(lambda chunk: self._find(values[chunk], radii[chunk])[0], rows, CHUNK_ROWS)

    def differences(self, values: Array) -> Array:
        """How far each field of one row is from the nearest known row's, in ranges."""
        scales = self.scales
        (nearest,) = self._find(values[None], np.zeros(1))[1]
        (codes,), (mask,), _ = scales.encode(values[None])
        gaps = np.abs(codes.astype(np.int64) - (self._codes[nearest] & mask))[: len(values)] / TOP_CODE
        past = np.fmax(np.fmax(np.subtract(scales.lows, values), np.subtract(values, scales.highs)), 0)
        return gaps + BEYOND_WEIGHT * np.log1p(past / scales.widths)
