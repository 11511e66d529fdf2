"""How much of `--learn-for` has passed: only time in which the plant was heard."""

from __future__ import annotations

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.baseline.provisional import is_unicast
from coilwarden.traffic.records import Traffic
from coilwarden.wire.clock import LONG_PAUSE_US, SLOWEST_POLL_US


class LearningTime:
    """A dead mirror still passes broadcasts, so time runs by industrial messages; until one comes, by unicast."""

    def __init__(self, elapsed_us: int) -> None:
        self.elapsed_us = elapsed_us
        self._heard_us: int | None = None
        self._long_pause_us = 0  # the latest
        self._has_messages = False

    def interrupt(self) -> None:
        self._heard_us = None

    def count(self, traffic: Traffic, most_us: int) -> int | None:
        """Add its time, up to this total. Returns the moment at which that is reached, if it is."""
        if traffic.gap and traffic.gap.interrupts_listening:
            self.interrupt()
        times_us = self._signs_us(traffic)
        if not len(times_us):
            return None
        start_us = int(times_us[0]) if self._heard_us is None else self._heard_us
        times_us = np.maximum.accumulate(np.maximum(times_us, start_us))
        totals_us = self.elapsed_us + np.cumsum(self._counted_us(np.diff(times_us, prepend=start_us)))
        at = min(int(np.searchsorted(totals_us, most_us)), len(times_us) - 1)
        self.elapsed_us = int(totals_us[at])
        self._heard_us = int(times_us[at])
        return self._heard_us if self.elapsed_us >= most_us else None

    def _signs_us(self, traffic: Traffic) -> Array:
        self._has_messages = self._has_messages or len(traffic.messages) > 0
        if self._has_messages:
            return traffic.messages["time_us"]
        return traffic.packets["time_us"][is_unicast(traffic.packets["ends"])]

    def _counted_us(self, pauses_us: Array) -> Array:
        """A long pause counts only if it keeps coming back, as that of slow polling does."""
        for at in np.flatnonzero(pauses_us > LONG_PAUSE_US):
            pause_us = int(pauses_us[at])
            if pause_us > min(2 * self._long_pause_us, SLOWEST_POLL_US) or 2 * pause_us < self._long_pause_us:
                pauses_us[at] = 0
            self._long_pause_us = pause_us
        return pauses_us
