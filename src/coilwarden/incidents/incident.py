"""An incident as users, files and the store see it. Stores keep these fields, so new ones need defaults."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from coilwarden.base.wording import moment
from coilwarden.traffic.hits import MEDIUM, SEVERITIES


@dataclass(frozen=True)
class ValuePlot:
    name: str
    units: str
    low: float | None  # the expected range
    high: float | None
    times_us: list[int]
    values: list[float]


@dataclass(frozen=True)
class Incident:
    id: str
    severity: str
    kind: str
    title: str
    sentence: str
    first_us: int  # since 1970; 0 for rows that have no time
    last_us: int
    count: int
    source: str | None = None  # the device that caused it
    targets: list[str] = field(default_factory=list)
    expected: str = ""
    seen: str = ""
    also: list[str] = field(default_factory=list)  # lesser findings with the same cause
    file: str | None = None
    frames: list[int] = field(default_factory=list)  # the first few
    rows: list[int] = field(default_factory=list)  # the same, for a table
    wireshark_filter: str | None = None
    technique: str | None = None  # of ATT&CK for ICS
    protocol: str | None = None
    transport: str | None = None
    source_port: int | None = None
    target_port: int | None = None
    community_id: str | None = None
    plot: ValuePlot | None = None
    allowances: list[dict[str, Any]] = field(default_factory=list)  # the narrowest entries that would silence it
    revision: int = 1  # rises each time that it is sent again

    @property
    def level(self) -> int:
        return SEVERITIES.index(self.severity)

    @property
    def is_alert(self) -> bool:
        return self.level >= MEDIUM

    @property
    def first(self) -> datetime | None:
        return moment(self.first_us) if self.first_us else None

    @property
    def last(self) -> datetime | None:
        return moment(self.last_us) if self.last_us else None


def by_severity(incidents: list[Incident]) -> list[Incident]:
    return sorted(incidents, key=lambda incident: (-incident.level, incident.first_us, incident.id))
