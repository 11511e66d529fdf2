"""Local times that step back although the rows go on: at midnight, and on the night the clocks change."""

from functools import lru_cache

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.tables.dates import DAY_S, HOUR_S, wall_time

# One for each rule by which clocks go back, or did.
_PLACES = (
    *("Europe/London", "Europe/Berlin", "Europe/Helsinki", "America/New_York", "America/Mexico_City"),
    *("America/Havana", "America/Santiago", "America/Sao_Paulo", "America/Asuncion", "Africa/Cairo"),
    *("Asia/Jerusalem", "Asia/Beirut", "Asia/Tehran", "Australia/Sydney", "Pacific/Auckland"),
)
_LEAST_STEP_BACK_S = 600  # a smaller one is a row that was written late
_SQUEEZED_S = 0.01


@lru_cache(maxsize=1024)
def _came_twice(hour: float) -> bool:
    from zoneinfo import ZoneInfo

    time = wall_time(hour)
    return any(ZoneInfo(place).utcoffset(time) != ZoneInfo(place).utcoffset(time.replace(fold=1)) for place in _PLACES)


def _mostly_rise(steps: Array) -> bool:
    return bool(np.count_nonzero(steps < 0) <= 1 + np.count_nonzero(steps > 0) / 10)


class RepeatedHour:
    """Moves the second pass through an hour into that hour's last instant.

    The rows then keep the file's order, and all other times stay as the file has them.
    """

    def __init__(self) -> None:
        self._last_s = np.nan
        self._is_inside = False

    def put_in_order(self, time_s: Array) -> int:
        """Returns how many times it changed."""
        steps = np.diff(time_s, prepend=self._last_s)
        if not self._is_inside and not (steps < 0).any():
            self._last_s = time_s[-1]
            return 0
        if not _mostly_rise(steps):  # newest first, or in no order
            self._last_s = np.nan
            return RepeatedHour().put_in_order(time_s[::-1]) if _mostly_rise(-steps[1:]) else 0
        hours = time_s // HOUR_S
        same_hour = hours == np.append(self._last_s // HOUR_S, hours[:-1])
        steps_back = np.flatnonzero(same_hour & (steps <= -_LEAST_STEP_BACK_S)).tolist()
        starts = [at for at in steps_back if _came_twice(hours[at])]
        if self._is_inside and same_hour[0]:
            starts.append(0)
        hour_ends = np.append(np.flatnonzero(~same_hour), len(time_s))
        again = np.zeros(len(time_s), bool)
        for start in starts:
            again[start : hour_ends[np.searchsorted(hour_ends, start)]] = True
        self._last_s = time_s[-1]
        self._is_inside = bool(again[-1])
        share_left = 1 - time_s[again] % HOUR_S / HOUR_S
        time_s[again] = (hours[again] + 1) * HOUR_S - _SQUEEZED_S * share_left
        return int(again.sum())


class Midnights:
    """Counts the days in times that have no date."""

    def __init__(self) -> None:
        self._last_s = np.nan
        self._days = 0

    def put_in_order(self, time_s: Array) -> None:
        steps = np.diff(time_s, prepend=self._last_s)
        self._last_s = time_s[-1]
        days = self._days + np.cumsum((steps < -DAY_S / 2) & _mostly_rise(steps))
        self._days = int(days[-1])
        time_s += days * DAY_S
