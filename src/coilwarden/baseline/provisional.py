"""A baseline that is still being learned: what it can already judge, and what it must not take as normal."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from coilwarden.assets.census import MATURE_US, Census
from coilwarden.assets.inventory import RARE_COMMANDS, rare_commands
from coilwarden.base.arrays import Array
from coilwarden.baseline.access.checks import AccessCheck
from coilwarden.baseline.access.kinds import NEW_COMMAND, NEW_OPERATION, NEW_REQUEST
from coilwarden.baseline.plant import PlantBaseline
from coilwarden.traffic.checks import Check
from coilwarden.traffic.devices import Network, is_group
from coilwarden.traffic.hits import LOW, MEDIUM
from coilwarden.traffic.models import Setting
from coilwarden.traffic.records import Traffic


def is_unicast(ends: Array) -> Array:
    return np.array([not is_group(*target) for target in ends["target"].tolist()], bool)


class _ProvisionalCheck(AccessCheck):
    """It judges as a short baseline does, because most that is new is still to be learned. So it gives no notes."""

    def __init__(self, census: Census, ports: Array, knows_writers: bool) -> None:
        super().__init__(replace(census, timings=census.timings[:0], listened_us=0), ports)
        self._knows_writers = knows_writers
        self._is_brief = census.listened_us < MATURE_US

    def checks_off(self) -> list[str]:
        return ["The baseline is still being learned, so values, rates and silence are not checked yet."]

    def feed(self, traffic: Traffic) -> list[Array]:
        hits = np.concatenate(super().feed(traffic))
        if self._knows_writers:
            is_first_write = (hits["kind"] == NEW_REQUEST) & (hits["detail"] == NEW_OPERATION)
            hits["kind"][is_first_write] = NEW_COMMAND
            hits["severity"][is_first_write] = MEDIUM
        hits = hits[hits["severity"] > LOW]
        if self._is_brief:  # pings and discovery come too seldom to be known yet
            hits = hits[(hits["protocol"] > 0) & is_unicast(hits["ends"])]
        return [hits]


@dataclass(frozen=True)
class ProvisionalBaseline(PlantBaseline):
    knows_writers: bool = False  # so a known master's first write is an alert

    def start_checks(self, setting: Setting) -> list[Check]:
        return [_ProvisionalCheck(self.census, setting.ports, self.knows_writers)]


def _among(devices: Array, chosen: Array) -> Array:
    found = np.zeros(len(devices), bool)
    for device in np.unique(chosen):
        found |= devices == device
    return found


def unaccepted_rare_commands(baseline: PlantBaseline) -> Array:
    is_rare = rare_commands(baseline.census)
    for writer in baseline.learning.accepted_writers:
        is_rare &= ~Network(writer).holds(baseline.census.requests["ends"]["source"])
    return is_rare


def rare_strangers(baseline: PlantBaseline) -> Array:
    """Which requests are the commands of rare writers that hardly asked for anything else."""
    requests = baseline.census.requests
    is_rare = unaccepted_rare_commands(baseline)
    for master in np.unique(requests["ends"]["source"][is_rare]):
        is_own = requests["ends"]["source"] == master
        if requests["requests"][is_own & requests["leads"]].sum() >= RARE_COMMANDS:
            is_rare &= ~is_own
    return is_rare


def without_masters(census: Census, masters: Array) -> Census:
    """With no trace of what these devices started."""
    tables = {each.name: getattr(census, each.name) for each in fields(census)}
    kept: dict[str, Any] = {
        name: rows[~_among(rows["ends"]["source"], masters)]
        for name, rows in tables.items()
        if isinstance(rows, np.ndarray) and "ends" in (rows.dtype.names or ())
    }
    return replace(census, **kept)
