"""The machine's clocks. The system's tells the date and may be set at any moment; the steady one measures time."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

LEAST_STEP_S = 10
MOST_COUNTED_DOWNTIME_S = 86_400


@dataclass(frozen=True)
class Reading:
    system_s: float
    steady_s: float
    boot: str = ""  # where it is known. Steady times compare only within one.

    def _is_steady_since(self, earlier: Reading) -> bool:
        return self.boot == earlier.boot != "" and self.steady_s >= earlier.steady_s

    def since_s(self, earlier: Reading) -> float:
        """The best guess at the time between two runs."""
        if self._is_steady_since(earlier):
            return self.steady_s - earlier.steady_s
        return max(0.0, self.system_s - earlier.system_s)

    def surely_since_s(self, earlier: Reading) -> float:
        """Time between two runs that passed whatever was done to the clocks."""
        passed_s = min(self.system_s - earlier.system_s, self.steady_s - earlier.steady_s)
        return max(0.0, min(passed_s, MOST_COUNTED_DOWNTIME_S))

    def step_s(self, earlier: Reading, passed_s: float) -> float:
        """How far the system's clock was set in this much time; 0 for a small correction."""
        step_s = self.system_s - earlier.system_s - passed_s
        return step_s if abs(step_s) > LEAST_STEP_S else 0.0


@cache
def _boot() -> str:
    with suppress(OSError):  # only Linux tells
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return ""


class Clocks:
    def read(self) -> Reading:
        return Reading(time.time(), time.monotonic(), _boot())

    def steady_s(self) -> float:
        return self.read().steady_s


REAL_CLOCKS = Clocks()
