"""A change in the number of digits that an export keeps is no attack.

An attacker changes a column or two, and an export changes them all. So some columns vote on each row.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import kernel, subkernel
from coilwarden.baseline.values.readings import Readings
from coilwarden.baseline.values.steps import MIN_GRID_VALUES
from coilwarden.tables.records import LARGE_VALUE

UNROUNDED = 12  # in place of a number of decimals
MAX_VOTERS = 16
_WINDOW_VOTES = 32  # so many values do not all end in 0 by chance
_DIGITS = 7  # that 32 bits hold
_SILENT = -1  # in place of the decimals and digits of zero or a missing value
_POWERS = 10.0 ** np.arange(UNROUNDED + 1)


class _Counts(NamedTuple):
    """2710 has no decimals, three significant digits and four whole ones. 0.027 has three, two and minus one."""

    decimals: Array
    digits: Array
    whole_digits: Array


@subkernel
def _count_digits(value: float) -> tuple[int, int, int]:
    """As in `_Counts`, to 32 bits as tables are read."""
    if not 0 < abs(value) < np.inf:
        return _SILENT, _SILENT, 0
    for decimals in range(UNROUNDED):
        whole = np.rint(value * _POWERS[decimals])
        if np.float32(whole / _POWERS[decimals]) == np.float32(value):
            digits = 1
            while digits < UNROUNDED and abs(whole) >= _POWERS[digits]:
                digits += 1
            zeros = 0
            while not decimals and zeros < digits - 1 and not whole % _POWERS[zeros + 1]:
                zeros += 1
            return decimals, min(digits - zeros, _DIGITS), digits - decimals
    return UNROUNDED, _DIGITS, _DIGITS - UNROUNDED


@kernel
def _count_all(values: Array, out: Array) -> None:
    for at, value in enumerate(values):
        out[0, at], out[1, at], out[2, at] = _count_digits(value)


def _counts(values: Array) -> _Counts:
    out = np.empty((3, values.size), np.int8)
    _count_all(values.astype(np.float64, copy=False).ravel(), out)
    return _Counts(*out.reshape(3, *values.shape))


@dataclass(frozen=True)
class Precision:
    """The most decimals and digits that each column had."""

    decimals: list[int] = field(default_factory=list)
    digits: list[int] = field(default_factory=list)
    voters: list[int] = field(default_factory=list)  # columns of measurements; with fractions, if any have them
    digits_are_significant: bool = False  # older files counted the zeros at the end of a whole number too

    @classmethod
    def learn(cls, values: Array) -> Precision:
        decimals, digits, _ = _counts(values)
        is_unrounded = 2 * (digits == _DIGITS).sum(0) > (digits > 0).sum(0)
        most_decimals = np.where(is_unrounded, UNROUNDED, decimals.max(0))
        measured = np.array([len(np.unique(column)) >= MIN_GRID_VALUES for column in values.T])
        fractional = measured & (most_decimals > 0)
        voters = np.flatnonzero(fractional if fractional.any() else measured)
        voters = voters[:: len(voters) // MAX_VOTERS + 1]
        return cls(most_decimals.tolist(), digits.max(0).tolist(), voters.tolist(), digits_are_significant=True)

    def check(self, columns: int) -> None:
        if self.voters and not (
            len(self.decimals) == len(self.digits) == columns
            and all(0 <= voter < columns for voter in self.voters)
            and all(_SILENT <= count <= UNROUNDED for count in (*self.decimals, *self.digits))
        ):
            raise ValueError("its precision does not fit its columns")


class PrecisionMatcher:
    """Rows with more digits are rounded as the learned ones were. Those with fewer say what they have lost."""

    def __init__(self, learned: Precision) -> None:
        self._decimals = np.array(learned.decimals, np.int8)
        self._digits = np.array(learned.digits, np.int8)
        self._fewest_places = -UNROUNDED if learned.digits_are_significant else 0
        self._voters = np.array(learned.voters, np.int64)
        window = _WINDOW_VOTES // max(1, len(learned.voters))
        self._recent = np.full((2, window), _SILENT, np.int8)  # the most decimals and digits in the last rows
        self._finer_votes = self._votes = 0

    def match(self, readings: Readings) -> Readings:
        if not len(self._voters):
            return readings
        values = readings.values.reshape(len(readings.heads), -1)
        votes = _counts(values.T[self._voters])
        if (finer := self._finer_rows(votes)).any():
            was_rounded = (self._decimals > _SILENT) & (self._decimals < UNROUNDED)
            values = np.where(finer[:, None] & was_rounded, self._as_learned(values), values)
        return Readings(readings.heads, values.ravel(), self._roundings(values, votes).ravel())

    def _as_learned(self, values: Array) -> Array:
        digits = np.maximum(self._digits, self._digits[self._voters].max())
        places = (digits - _counts(values).whole_digits).clip(self._fewest_places, self._decimals)
        up = _POWERS[places.clip(0)]
        down = _POWERS[(-places).clip(0)]
        rounded = np.rint(values * up / down) * down / up
        return np.where(np.abs(rounded) < LARGE_VALUE, rounded.astype(np.float32), rounded)

    def roundings(self, values: Array) -> Array:
        """What each value of these rows has lost; empty if none has lost anything."""
        return self._roundings(values, _counts(values.T[self._voters])) if len(self._voters) else np.zeros(0)

    def _finer_rows(self, counts: _Counts) -> Array:
        """Those in which several voters have more decimals, or most have had since the input began."""
        finer_votes = (counts.decimals > self._decimals[self._voters, None]).sum(0)
        votes = (counts.decimals > _SILENT).sum(0)
        all_finer_votes = self._finer_votes + finer_votes.cumsum()
        all_votes = self._votes + votes.cumsum()
        self._finer_votes = all_finer_votes[-1]
        self._votes = all_votes[-1]
        return ((finer_votes >= 2) & (2 * finer_votes > votes)) | (2 * all_finer_votes > all_votes)

    def _roundings(self, values: Array, votes: _Counts) -> Array:
        recent = np.hstack([self._recent, [votes.decimals.max(0), votes.digits.max(0)]])
        self._recent = recent[:, len(values) :]
        kept = np.maximum.reduce([recent[:, shift : shift + len(values)] for shift in range(self._recent.shape[1] + 1)])
        rows = np.flatnonzero(self._lost(self._voters, votes, kept).any(0))
        if not len(rows):
            return np.zeros(0)
        roundings = np.zeros(values.shape)
        roundings[rows] = self._lost(slice(None), _counts(values[rows].T), kept[:, rows]).T
        return roundings

    def _lost(self, columns: Array | slice, counts: _Counts, kept: Array) -> Array:
        """Half the last digit that the export keeps of each value, if more were learned. Columns come first."""
        decimals = counts.decimals
        whole_digits = counts.whole_digits
        # An export keeps a number of decimals, or a number of digits. A column may show more digits than any voter.
        places = np.minimum(kept[0], np.maximum(kept[1], counts.digits) - whole_digits)
        places = places.clip(self._fewest_places)
        learned_places = np.minimum(self._decimals[columns, None], self._digits[columns, None] - whole_digits)
        is_lost = (decimals > _SILENT) & (decimals <= kept[0]) & (places < learned_places) & (kept[1] < _DIGITS)
        lost = np.zeros(places.shape)
        lost[is_lost] = 10.0 ** -places[is_lost].astype(np.float64) / 2
        # A zero has no digits to tell by, and may be any value that is too small for the decimals kept.
        is_rounded_away = (decimals == _SILENT) & (kept[0] > _SILENT) & (kept[0] < self._decimals[columns, None])
        return np.where(is_rounded_away & is_lost.any(0), 10.0 ** -kept[0].astype(np.float64) / 2, lost)
