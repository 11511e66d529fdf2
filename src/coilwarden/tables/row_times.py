"""Each row's time, from one column or from a date, a time of day and milliseconds."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError
from coilwarden.base.lazy import pl
from coilwarden.tables.cells import without_missing
from coilwarden.tables.clock_changes import Midnights, RepeatedHour
from coilwarden.tables.dates import DATE, DAY_S, HOUR_S, TIME_OF_DAY, times_of_day
from coilwarden.tables.frames import FIRST_ROWS, Reader, find_column
from coilwarden.tables.schema import column_key
from coilwarden.tables.tally import Tally
from coilwarden.tables.time_numbers import DATE_NAME
from coilwarden.tables.times import Clock, time_numbers

_CLOCK_NAME = re.compile(r"(local|utc)?(time(ofday)?|(uhr)?zeit|heure|hora|ora|tijd|hhmmss)(local|utc)?")
_MILLISECOND_NAME = re.compile(r"milli(tm|s|sec|secs|seconds?|sekunden)?|ms|msecs?")
_AT_MIDNIGHT = r"(?:[t ]0?0:00(?::00(?:\.0+)?)?| 12:00:00 am)?"


@dataclass(frozen=True)
class TimeColumns:
    main: str  # the whole time, or the date
    clock: str | None = None
    milliseconds: str | None = None

    @property
    def names(self) -> list[str]:
        return [name for name in (self.main, self.clock, self.milliseconds) if name]


def _holds(column: pl.Series, pattern: str) -> bool:
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Duration):
        return False
    cells = [cell.strip().lower() for cell in column.head(FIRST_ROWS).cast(pl.String) if cell]
    return sum(bool(re.fullmatch(pattern, cell)) for cell in cells) > len(cells) / 2


def _is_date(column: pl.Series) -> bool:
    as_number = DATE_NAME.search(column.name) and _holds(column, r"(\d{5}|\d{8})([.,]0+)?")
    return bool(as_number) or _holds(column, DATE + _AT_MIDNIGHT)


def _is_clock(column: pl.Series, date: pl.Series) -> bool:
    if _holds(column, TIME_OF_DAY):
        return True
    if not _CLOCK_NAME.fullmatch(column_key(column.name)):
        return False
    share_of_day = r"0([.,]\d+)?|\d[.,]\d+e-\d+"
    return _holds(column, r"\d{1,6}(\.0)?" if _holds(date, r"\d{8}(\.0)?") else share_of_day)


def time_columns(rows: pl.DataFrame, time: str, features: Collection[str] = ()) -> TimeColumns:
    """The columns beside `time` that complete it. A model may have learned one of them as a feature instead."""
    found = find_column(time, rows.columns)
    if found is None:
        return TimeColumns(time)
    at = rows.columns.index(found)
    nearby = [rows[:, at + step] for step in (-1, 1, -2, 2) if 0 <= at + step < rows.width]
    own = rows[found]
    main, clock = time, None
    if _is_date(own):
        clock = next((other.name for other in _next_first(nearby, rows, at) if _is_clock(other, own)), None)
    elif date := next((other.name for other in nearby if _is_date(other) and _is_clock(own, other)), None):
        main, clock = date, time
    for other in nearby:
        is_free = not find_column(other.name, features)
        if is_free and _MILLISECOND_NAME.fullmatch(column_key(other.name)) and _holds(other, r"\d{1,3}(\.0)?"):
            return TimeColumns(main, clock, other.name)
    return TimeColumns(main, clock)


def _next_first(nearby: list[pl.Series], rows: pl.DataFrame, at: int) -> list[pl.Series]:
    """In "start date, start time, end date, end time", a date's own time is the one after it."""
    return sorted(nearby, key=lambda column: rows.columns.index(column.name) != at + 1)


class RowTimes:
    """Of one file, or with no reader, of the frames that were made from a capture."""

    def __init__(self, reader: Reader | None, time: str, features: Collection[str] = ()) -> None:
        self._reader = reader
        self._source = reader.name if reader else "the capture"
        self.columns = time_columns(reader.first_rows, time, features) if reader else TimeColumns(time)
        self._clock = Clock(self._source, self.columns.main, self._read_again)
        self._repeated_hour = RepeatedHour()
        self._midnights = Midnights()
        self._last_s: float | None = None

    def _read_again(self) -> Iterator[pl.Series]:
        for frame in self._reader.read([self.columns.main], [], Tally()) if self._reader else ():
            yield frame.to_series()

    def seconds(self, frame: pl.DataFrame, tally: Tally) -> Array:
        seconds = self._joined(frame)
        tally.note("missing times taken from the row before", seconds.null_count())
        seconds = seconds.fill_null(strategy="forward")
        seconds = seconds.fill_null(strategy="backward") if self._last_s is None else seconds.fill_null(self._last_s)
        if seconds.has_nulls():
            raise InputError(f"{self._source}: the time column {self.columns.main!r} is empty.")
        self._last_s = seconds[-1]
        time_s = seconds.to_numpy(writable=True)
        if not self._clock.has_dates:
            self._midnights.put_in_order(time_s)
        elif self._clock.is_local and self._reader:
            moved = self._repeated_hour.put_in_order(time_s)
            tally.note("times in the hour that the clocks repeated, dated at its end", moved)
        return time_s

    def _joined(self, frame: pl.DataFrame) -> pl.Series:
        columns = self.columns
        seconds = self._clock.seconds(frame[columns.main])
        if columns.clock:
            days = seconds.fill_null(strategy="forward") // DAY_S  # a report may give each date only once
            seconds = self._with_clock(days * DAY_S, frame[columns.clock])
        if columns.milliseconds:
            milliseconds = frame[columns.milliseconds].cast(pl.String).str.strip_chars().cast(pl.Float64, strict=False)
            seconds = seconds.floor() + milliseconds.fill_nan(None).fill_null(0).clip(0, 999) / 1000
        return seconds

    def _with_clock(self, midnight_s: pl.Series, clock: pl.Series) -> pl.Series:
        text = without_missing(clock.cast(pl.String))
        numbers = time_numbers(text)
        if numbers is None:
            clock_s, zones = times_of_day(text)
            self._clock.check_all_read(text, clock_s)
            return self._clock.in_utc(midnight_s + clock_s, zones)
        numbers = numbers.set(~numbers.is_finite().fill_null(True), None)
        if (numbers <= 1).all():
            return midnight_s + (numbers * DAY_S).round(3)
        return midnight_s + numbers // 10_000 * HOUR_S + numbers // 100 % 100 * 60 + numbers % 100
