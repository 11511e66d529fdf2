"""Times that are written as numbers: what they count, and from when."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.lazy import pl
from coilwarden.tables.dates import DAY_S

EARLIEST_S = 6e8  # 1989. A smaller number of seconds is a time since some start
LATEST_S = 4.2e9
_SPREADSHEET_1970_S = 25_569 * DAY_S
DATE_NAME = re.compile(r"date|datum|fecha|(?<![a-z])days?(?![a-z])", re.IGNORECASE)
_SECONDS_NAME = re.compile(r"sec|elapsed|relative|offset|(?<![a-z])[mun]?s(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class Count:
    unit_s: float
    at_1970_s: float = 0
    is_local: bool = False  # it follows the clock on the wall

    def seconds(self, numbers: pl.Series) -> pl.Series:
        seconds = numbers * self.unit_s - self.at_1970_s
        if not self.is_local:
            return seconds
        # Days have too few decimals to hit a second exactly, and 07:59:59.9999 would be printed as 07:59:59.
        return seconds.round(0 if _are_whole(seconds.drop_nulls().to_numpy()) else 3)


@dataclass(frozen=True)
class Digits:
    """Such as 20240314080000."""

    pattern: str
    is_local: bool = True

    def seconds(self, numbers: pl.Series) -> pl.Series:
        text = numbers.cast(pl.Int64, strict=False).cast(pl.String)
        return text.str.to_datetime(self.pattern, strict=False).dt.epoch("s").cast(pl.Float64)


SPREADSHEET_DAYS = Count(DAY_S, _SPREADSHEET_1970_S, is_local=True)
_COUNTS = (
    Count(1e-7, 62_135_596_800),  # .NET's ticks, which nanoseconds would put in 1990
    *(Count(1 / per_second) for per_second in (1.0, 1e3, 1e6, 1e9)),
    Count(DAY_S / 1e6, _SPREADSHEET_1970_S, is_local=True),  # WinCC's Time_ms
    Count(1e-7, 11_644_473_600),  # Windows' FILETIME
)
_DIGITS = {8: Digits("%Y%m%d"), 12: Digits("%Y%m%d%H%M"), 14: Digits("%Y%m%d%H%M%S")}


def _are_whole(seconds: Array) -> bool:
    return bool((np.abs(seconds - np.round(seconds)) < 0.05).all())


def _are_days(values: Array) -> bool:
    """From 1968 to 2119."""
    return 25_000 < np.median(values) < 80_000


def _have_long_decimals(values: Array) -> bool:
    return bool((np.abs(values - np.round(values, 3)) > 1e-7).any())


def are_surely_days(values: Array) -> bool:
    """Whatever their column is called: no measurement is always a whole number of 86,400ths by chance."""
    return (
        len(np.unique(values)) > 4 and _are_days(values) and _have_long_decimals(values) and _are_whole(values * DAY_S)
    )


def _are_likely_days(values: Array, name: str) -> bool:
    """Seconds since a start can be as large, but they are round and take larger steps."""
    if not _are_days(values):
        return False
    if DATE_NAME.search(name):
        return True
    if _SECONDS_NAME.search(name) or not _have_long_decimals(values):
        return False
    if _are_whole(values * DAY_S):
        return True
    distinct = np.unique(values)
    return len(distinct) > 1 and distinct[distinct != 0][0] > 25_000 and np.median(np.diff(distinct)) < 0.05


def calendar_of(values: Array, name: str) -> Count | Digits | None:
    """How these finite numbers give dates, if they do."""
    if _are_likely_days(values, name):
        return SPREADSHEET_DAYS
    typical = float(np.sort(values)[len(values) // 2])
    digits = _DIGITS.get(len(f"{typical:.0f}"))
    if digits and (typical > 1e8 or DATE_NAME.search(name)):
        seconds = digits.seconds(pl.Series(values[:100]))
        if seconds.is_between(EARLIEST_S, LATEST_S).fill_null(False).all():
            return digits
    return next((each for each in _COUNTS if EARLIEST_S < typical * each.unit_s - each.at_1970_s < LATEST_S), None)


def count_since_start(values: Array) -> Count:
    typical = np.median(values)
    return Count(1 / next((per_second for per_second in (1e9, 1e6, 1e3) if typical > EARLIEST_S * per_second), 1.0))
