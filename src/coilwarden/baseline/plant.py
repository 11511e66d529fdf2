"""A plant's baseline, and what learns it. It holds evidence and not limits, so it can always be added to."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from importlib.metadata import version

import numpy as np

from coilwarden.assets.census import Census, CensusTaker
from coilwarden.baseline.values.readings import Readings, ReadingsTaker
from coilwarden.traffic.devices import Network
from coilwarden.traffic.records import Traffic

MAX_WARNINGS = 100


@dataclass(frozen=True)
class Learning:
    packets: int = 0
    first_us: int = 0
    last_us: int = 0
    ports: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # what the built-in checks found meanwhile
    elapsed_us: int = 0  # of a sensor's --learn-for
    finished: bool = True  # false while a sensor is still learning it
    coilwarden: str = ""


@dataclass(frozen=True)
class PlantBaseline:
    census: Census
    readings: Readings
    learning: Learning
    detector = "baseline"


class Learner:
    def __init__(self, earlier: PlantBaseline | None = None, ports: list[str] | None = None) -> None:
        self._census = CensusTaker(earlier.census if earlier else None)
        self._readings = ReadingsTaker(earlier.readings if earlier else None)
        learning = earlier.learning if earlier else Learning()
        self._learning = replace(learning, ports=list(dict.fromkeys([*learning.ports, *(ports or [])])))
        self._packets, self._first_us, self._last_us = learning.packets, learning.first_us, learning.last_us

    @property
    def ports(self) -> list[str]:
        return self._learning.ports

    @property
    def listened_us(self) -> int:
        return self._census.listened_us

    def interrupt(self) -> None:
        self._census.interrupt()
        self._readings.interrupt()

    def feed(self, traffic: Traffic) -> None:
        self._census.feed(traffic)
        self._readings.feed(traffic)
        if len(traffic.frames):
            self._packets += len(traffic.frames)
            first_us = int(traffic.frames["time_us"][0])
            self._first_us, self._last_us = (
                min(self._first_us or first_us, first_us),
                max(self._last_us, traffic.clock_us),
            )

    def counters(self) -> dict[str, int]:
        return self._census.counters() | self._readings.counters()

    def baseline(self, warnings: list[str], scanners: list[str], finished: bool = True) -> PlantBaseline:
        """What `scanners` tried in vain is left out."""
        census = self._census.census()
        links, probed = census.links, np.zeros(len(census.links), bool)
        for scanner in scanners:
            probed |= Network(scanner).holds(links["ends"]["source"]) & (links["established"] == 0)
        learning = replace(
            self._learning,
            packets=self._packets,
            first_us=self._first_us,
            last_us=self._last_us,
            warnings=list(dict.fromkeys([*self._learning.warnings, *warnings]))[:MAX_WARNINGS],
            finished=finished,
            coilwarden=version("coilwarden"),
        )
        return PlantBaseline(replace(census, links=links[~probed]), self._readings.readings(), learning)
