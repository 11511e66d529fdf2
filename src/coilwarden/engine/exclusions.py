"""What `--exclude` leaves out of learning: windows of time, and hosts."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError
from coilwarden.base.wording import parse_moment_us
from coilwarden.traffic.devices import Network

NO_MATCH = "Warning: --exclude matched nothing. Times without a zone are read as UTC."


@dataclass
class Exclusions:
    windows_us: list[tuple[int, int]] = field(default_factory=list)
    hosts: list[Network] = field(default_factory=list)

    @classmethod
    def parse(cls, texts: Sequence[str]) -> Exclusions:
        exclusions = cls()
        for text in texts:
            if not re.match(r"\s*(\d{4}-|\d{9})", text):
                try:
                    exclusions.hosts.append(Network(text))
                except InputError:
                    raise InputError(
                        f"--exclude {text}: give an address, or a window like 2024-01-31T08:00/2024-01-31T09:30."
                    ) from None
                continue
            ends = re.split(r"/|\.\.|,| to ", text)
            window = [parse_moment_us(end, "--exclude") for end in ends]
            if len(window) != 2 or window[0] >= window[1]:
                raise InputError(f"--exclude {text}: a window is a start and a later end, with / between them.")
            exclusions.windows_us.append((window[0], window[1]))
        return exclusions

    def __bool__(self) -> bool:
        return bool(self.windows_us or self.hosts)

    def in_window(self, times_us: Array) -> Array:
        inside = np.zeros(len(times_us), bool)
        for start_us, end_us in self.windows_us:
            inside |= (times_us >= start_us) & (times_us <= end_us)
        return inside

    def keeps(self, events: Array) -> Array:
        kept = ~self.in_window(events["time_us"])
        for host in self.hosts:
            kept &= ~host.touches(events["ends"])
        return kept
