"""A column of times, in any usual spelling, to seconds."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from coilwarden.base.errors import InputError
from coilwarden.base.lazy import pl
from coilwarden.tables.cells import to_numbers, without_missing
from coilwarden.tables.dates import (
    DAY_FIRST,
    DAY_S,
    HOUR_S,
    MONTH_FIRST,
    YEAR_FIRST,
    YEAR_LAST,
    in_utc,
    local_times,
    times_of_day,
)
from coilwarden.tables.time_numbers import EARLIEST_S, Count, Digits, calendar_of, count_since_start

_UNSET_CLOCK_S = 366 * DAY_S  # 1970 and before is what programs write for "no time"


def time_numbers(text: pl.Series) -> pl.Series | None:
    """The numbers in a column of text, if that is all that it holds."""
    start = text.drop_nulls().head(1000)
    decimal_comma = bool(start.str.contains(r"^[\d. ]+,\d+$").any())
    if to_numbers(start.head(1), decimal_comma)[1].count():
        return None
    numbers, words = to_numbers(text, decimal_comma)
    return None if words.count() else numbers


class Clock:
    """Reads one file's times. It keeps the file's order of day and month, and what its numbers count."""

    def __init__(self, source: str, name: str, read_again: Callable[[], Iterable[pl.Series]]) -> None:
        self._source = source
        self._name = name
        self._read_again = read_again
        self._pattern: str | None = None
        self._count: Count | Digits | None = None
        self.is_local = True  # the times follow a clock on the wall, and name no zone
        self.has_dates = True
        self._zero_is_unset = False

    def seconds(self, column: pl.Series) -> pl.Series:
        """Null where a time is missing."""
        if column.dtype in (pl.Datetime, pl.Date):
            self.is_local = not getattr(column.dtype, "time_zone", None)
            return _without_unset(column.dt.epoch("us") / 1e6)
        if column.dtype in (pl.Time, pl.Duration):
            self.has_dates = False
            return column.cast(pl.Duration("us")).cast(pl.Int64) / 1e6
        if column.dtype.is_numeric():
            return self._of_numbers(column.cast(pl.Float64))
        text = column.cast(pl.String)
        if text.head(1).str.contains(r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d$").any():
            times = text.str.to_datetime("%Y-%m-%d %H:%M:%S", strict=False, cache=False)
            if times.null_count() == text.null_count():
                return _without_unset(times.dt.epoch("s").cast(pl.Float64))
        # Where each tag has a row, a time comes many times over. It is read once.
        run = text.rle_id()
        text = without_missing(text.filter(run.is_first_distinct()))
        numbers = time_numbers(text)
        seconds = self._of_text(text) if numbers is None else self._of_numbers(numbers)
        return seconds.gather(run)

    def in_utc(self, local_s: pl.Series, zones: pl.Series) -> pl.Series:
        self.is_local &= not zones.count()
        try:
            return in_utc(local_s, zones)
        except InputError as error:
            raise InputError(f"{self._source}, column {self._name!r}: {error}") from None

    def check_all_read(self, text: pl.Series, seconds: pl.Series) -> None:
        unread = text.filter(seconds.is_null()).drop_nulls()
        if len(unread):
            raise InputError(
                f"{self._source}: {unread[0][:60]!r} in {text.name or self._name!r} is not a time. "
                "Write times like 2024-01-31 13:45:00."
            )

    def _of_numbers(self, numbers: pl.Series) -> pl.Series:
        numbers = numbers.set(~numbers.is_finite().fill_null(True), None)
        if not numbers.count():
            return numbers
        if self._count is None:
            values = numbers.drop_nulls().to_numpy()
            calendar = calendar_of(values, self._name)
            self._count = calendar or count_since_start(values)
            self.is_local = self._count.is_local
            self._zero_is_unset = calendar is not None
        if self._zero_is_unset:
            numbers = numbers.replace(0, None)
        return self._count.seconds(numbers)

    def _of_text(self, text: pl.Series) -> pl.Series:
        self._pattern = self._pattern or self._date_pattern(text)
        readings, zones = local_times(text, {YEAR_FIRST, self._pattern})
        seconds = pl.select(pl.coalesce(*readings.values())).to_series()
        if not seconds.count():
            self.has_dates = False
            seconds, zones = times_of_day(text)
        self.check_all_read(text, seconds)
        return _without_unset(self.in_utc(seconds, zones))

    def _date_pattern(self, text: pl.Series) -> str:
        """Choose between day first and month first, reading on through the file for a date that tells."""
        hours = _fitting(text, {pattern: set() for pattern in YEAR_LAST})
        example = text.drop_nulls()[0]
        if len(hours) > 1 and example[:3].count("."):  # where dates have points, the day comes first
            return DAY_FIRST
        for more in self._read_again() if len(hours) > 1 else ():
            hours = _fitting(without_missing(more), hours)
            if len(hours) < 2:
                break
        if len(hours) < 2:
            return next(iter(hours))
        if len({hour // 24 for hour in hours[DAY_FIRST]}) == 1:  # both readings give the same order and gaps
            return MONTH_FIRST if example.lower().endswith(("am", "pm")) else DAY_FIRST
        # Read the wrong way round, rows that run on through midnight leap by a month.
        unbroken = [pattern for pattern, seen in hours.items() if np.diff(sorted(seen)).max() < 12]
        if len(unbroken) != 1:
            raise InputError(
                f"{self._source}: dates such as {example!r} in {self._name!r} could be day first or month first. "
                "Write them like 2024-01-31."
            )
        return unbroken[0]


def _fitting(text: pl.Series, hours: dict[str, set[float]]) -> dict[str, set[float]]:
    """The patterns that fit the most dates, each with the hours since 1970 that it has given so far."""
    readings, _ = local_times(text.unique(), hours)
    most = max(seconds.count() for seconds in readings.values())
    if not most and not any(hours.values()):
        return {DAY_FIRST: set()}
    return {
        pattern: hours[pattern].union((seconds.drop_nulls() // HOUR_S).unique())
        for pattern, seconds in readings.items()
        if seconds.count() == most
    }


def _without_unset(seconds: pl.Series) -> pl.Series:
    is_unset = (seconds < _UNSET_CLOCK_S).fill_null(False)
    return seconds.set(is_unset, None) if is_unset.any() and (seconds > EARLIEST_S).any() else seconds
