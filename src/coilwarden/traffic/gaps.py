"""Breaks in a stream's time, and the time that was really listened to between them."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from coilwarden.base.arrays import Array


class Cause(StrEnum):
    PAUSE = "pause"  # time passed, and no packet came
    CLOCK_STEP = "clock step"
    STRAY_TIME = "stray timestamp"  # of a few packets, which were given the time of those around them
    BETWEEN_FILES = "between files"
    OVERLAP = "overlap"  # of two files
    DAMAGE = "damage"
    OVERLOAD = "overload"  # the sensor fell behind, and only counted packets


@dataclass(frozen=True)
class Gap:
    cause: Cause
    start_us: int  # the last time before it
    end_us: int  # the first time after it, which may be earlier
    number: int  # of the first frame after it
    is_live: bool = False  # so the wall clock bears it out

    @property
    def length_us(self) -> int:
        return self.end_us - self.start_us

    @property
    def interrupts_listening(self) -> bool:
        """Its time is not counted, and is never learned as a pause of the plant's."""
        return self.cause != Cause.STRAY_TIME

    @property
    def interrupts_checks(self) -> bool:
        """Their timers start again. Not so after a pause: the plant may really have stopped."""
        return self.interrupts_listening and self.cause != Cause.PAUSE


@dataclass
class Listening:
    """A run is a stretch with no gap. A lone packet makes none, so a wrong time cannot stretch the period."""

    listened_us: int = 0
    first_us: int = 0
    last_us: int = 0
    runs: int = 0
    heard_us: int | None = None  # the latest time of this run

    def interrupt(self) -> None:
        self.heard_us = None

    def add(self, times_us: Array) -> None:
        if not len(times_us):
            return
        start_us = self.heard_us
        if start_us is None:
            start_us = int(times_us[0])
            self.runs += 1
        self.heard_us = max(start_us, int(times_us.max()))
        if not self.listened_us:
            self.first_us, self.last_us = start_us, self.heard_us
        elif self.heard_us > start_us:
            self.first_us = min(self.first_us, start_us)
            self.last_us = max(self.last_us, self.heard_us)
        self.listened_us += self.heard_us - start_us
