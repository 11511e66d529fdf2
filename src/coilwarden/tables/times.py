"""A column of times, in any usual spelling, to seconds."""

from collections.abc import Callable, Iterable

import polars as pl

from coilwarden.base.errors import InputError
from coilwarden.tables.cells import to_numbers, without_missing

DAY_S = 86_400
SPREADSHEET_1970 = 25_569  # spreadsheets count days from 1900
_YEAR_FIRST = ("%Y-%m-%d",)
_YEAR_LAST = ("%d-%m-%Y", "%m-%d-%Y", "%d-%b-%Y", "%b-%d-%Y")
_PARTS = (
    r"^(?:[a-z]{3,9},? )??(?<a>\d{1,4}|[a-z]{3})[a-z]*[-/. ]+(?<b>\d{1,2}|[a-z]{3})[a-z]*[-/., ]+(?<c>\d{1,4})"
    r"(?:[t ,]+(?<hour>\d{1,2})(?:[:.](?<minute>\d\d)(?:[:.](?<second>\d\d(?:[.,]\d+)?))?)? ?(?<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?<sign>[-+])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?)?)?$"
)


def _readings(text: pl.Series, patterns: Iterable[str]) -> dict[str, pl.Series]:
    """Seconds since 1970 under each date pattern; null where the pattern does not fit."""
    parts = text.str.normalize("NFKC").str.to_lowercase().str.extract_groups(_PARTS).struct.unnest()

    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64).fill_null(0)

    hour = (
        pl.when(pl.col("half").is_null())
        .then(number("hour"))
        .otherwise(number("hour") % 12 + 12 * (pl.col("half") == "pm"))
    )
    zone_s = (number("zone_hour") * 3600 + number("zone_minute") * 60) * pl.when(pl.col("sign") == "-").then(
        -1
    ).otherwise(1)
    clock_s = hour * 3600 + number("minute") * 60 + number("second") - zone_s
    year_first = pl.col("a").str.len_chars() == 4
    last = pl.when(~year_first & (pl.col("c").str.len_chars() == 2)).then("20" + pl.col("c")).otherwise("c")
    date = pl.concat_str("a", "b", last, separator="-")
    return parts.select(
        pl.when(year_first == (pattern in _YEAR_FIRST))
        .then(date.str.to_date(pattern, strict=False).cast(pl.Float64) * DAY_S + clock_s)
        .alias(pattern)
        for pattern in patterns
    ).to_dict()


def looks_like_dates(column: pl.Series) -> bool:
    if column.dtype != pl.String:
        return column.dtype in (pl.Datetime, pl.Date, pl.Time)
    text = without_missing(column.drop_nulls().head(1000)).drop_nulls()
    if text.is_empty():
        return False
    readings = _readings(text, _YEAR_FIRST + _YEAR_LAST).values()
    return max(*(seconds.count() for seconds in readings), _time_of_day_s(text).count()) >= 0.9 * len(text)


def _time_of_day_s(text: pl.Series) -> pl.Series:
    return text.str.to_time("%H:%M:%S%.f", strict=False).cast(pl.Int64) / 1e9


class Clock:
    """Reads one file's times. It keeps the file's date order and unit, and the last time for rows that have none."""

    def __init__(self, source: str, name: str, read_again: Callable[[], Iterable[pl.Series]]) -> None:
        self._source, self._name, self._read_again = source, name, read_again
        self._patterns: tuple[str, ...] = _YEAR_LAST
        self._settled = False
        self._unit_s: float | None = None
        self._last_s: float | None = None

    def seconds(self, column: pl.Series) -> tuple[pl.Series, int]:
        """The times, and how many were missing."""
        seconds = self._parse(column)
        seconds = seconds.set(~seconds.is_finite().fill_null(True), None)
        missing = seconds.null_count()
        seconds = seconds.fill_null(strategy="forward")
        seconds = seconds.fill_null(strategy="backward") if self._last_s is None else seconds.fill_null(self._last_s)
        if seconds.has_nulls():
            raise InputError(f"{self._source}: the time column {self._name!r} is empty.")
        self._last_s = seconds[-1]
        return seconds, missing

    def _parse(self, column: pl.Series) -> pl.Series:
        if column.dtype in (pl.Datetime, pl.Date):
            return column.dt.epoch("us") / 1e6
        if column.dtype in (pl.Time, pl.Duration):
            return column.cast(pl.Duration("us")).cast(pl.Int64) / 1e6
        if column.dtype.is_numeric():
            return self._in_seconds(column.cast(pl.Float64))
        text = without_missing(column.cast(pl.String))
        numbers, words = to_numbers(text, decimal_comma=bool(text.head(1000).str.contains(r"^[\d. ]+,\d+$").any()))
        if not words.count():
            return self._in_seconds(numbers)
        if not self._settled:
            self._settle(text)
        readings = _readings(text, _YEAR_FIRST + self._patterns[:1]).values()
        seconds = pl.select(pl.coalesce(*readings)).to_series()
        seconds = seconds if seconds.count() else _time_of_day_s(text)
        if (unread := text.filter(seconds.is_null()).drop_nulls()).len():
            raise InputError(
                f"{self._source}: {unread[0][:60]!r} in {self._name!r} is not a time. "
                "Write times like 2024-01-31 13:45:00."
            )
        return seconds

    def _in_seconds(self, numbers: pl.Series) -> pl.Series:
        if self._unit_s is None and numbers.count():
            typical = numbers.to_frame().median().item()
            spreadsheet_days = "date" in self._name.lower() and 25_000 < typical < 80_000
            per_second = next((unit for unit in (1e9, 1e6, 1e3) if typical > 6e8 * unit), 1.0)
            self._unit_s = DAY_S if spreadsheet_days else 1 / per_second
        return (numbers - SPREADSHEET_1970 * (self._unit_s == DAY_S)) * (self._unit_s or 1.0)

    def _settle(self, text: pl.Series) -> None:
        """Choose between day first and month first, reading on through the file for a date that tells."""
        self._settled = True
        self._narrow(text)
        if len(self._patterns) < 2:
            return
        days: set[float] = set()
        for more in self._read_again():
            days.update((self._narrow(without_missing(more)) // DAY_S).drop_nulls().unique())
            if len(self._patterns) < 2:
                return
        if len(days) > 1:  # within one day, both readings give the same order and gaps
            raise InputError(
                f"{self._source}: dates such as {text.drop_nulls()[0]!r} in {self._name!r} could be day first or month "
                "first. Write them like 2024-01-31."
            )

    def _narrow(self, text: pl.Series) -> pl.Series:
        readings = _readings(text, self._patterns)
        most = max(seconds.count() for seconds in readings.values())
        self._patterns = tuple(pattern for pattern, seconds in readings.items() if seconds.count() == most)[
            : 4 if most else 1
        ]
        return readings[self._patterns[0]]
