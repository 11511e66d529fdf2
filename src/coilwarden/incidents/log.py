"""The whole way from hits to incidents: the allow-list, grouping, cases, and the history of their values."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.incidents.allow import Allowance, AllowList
from coilwarden.incidents.describing import Describer
from coilwarden.incidents.grouping import QUIET_US, Finding, Grouper
from coilwarden.incidents.incident import Incident, by_severity
from coilwarden.incidents.tracker import Tracker
from coilwarden.traffic.checks import Check
from coilwarden.traffic.hits import LOW
from coilwarden.traffic.kinds import Origin, Topic

POINTS_BEFORE, POINTS_AFTER = 150, 100
MAX_DRAWINGS = 64  # that wait for later values at one time
MAX_LOOKS = 60


class IncidentLog:
    def __init__(self, describer: Describer, allowances: list[Allowance], quiet_us: int = QUIET_US) -> None:
        self.describer, self.allow, self.tracker = describer, AllowList(allowances), Tracker(quiet_us)
        self._grouper = Grouper()
        self._drawings: list[tuple[Finding, int]] = []  # with how often each has been looked at

    def add_from(self, found: list[tuple[Check, list[Array]]], values: Array | None = None) -> None:
        """What each check found in one batch, and the batch's values."""
        for number, (_, parts) in enumerate(found):
            for hits in parts:
                hits["model"] = number
        origins = [check.origin for check, _ in found]
        for finding in self.add([hits for _, parts in found for hits in parts], origins):
            finding.features = found[finding.hit["model"]][0].features_of(finding.hit["number"])

    def add(self, parts: list[Array], origins: Sequence[Origin] = (Check.origin,)) -> list[Finding]:
        """The findings that are new. `origins` go by the hits' model numbers."""
        new = []
        for finding in self._grouper.findings([self.allow.sift(hits) for hits in parts]):
            finding.origin = origins[finding.hit["model"]]
            if self.tracker.add(finding):
                new.append(finding)
                if finding.kind.topic is Topic.VALUE and finding.severity > LOW and len(self._drawings) < MAX_DRAWINGS:
                    self._drawings.append((finding, 0))
        return new

    def draw(self) -> None:
        """Give each recent value finding the values around its start, while its detector still has them."""
        drawings, self._drawings = self._drawings, []
        for histories in {finding.origin.histories for finding, _ in drawings} - {None}:
            assert histories
            own = [drawing for drawing in drawings if drawing[0].origin.histories == histories]
            found = histories([int(finding.hit["detail"]) for finding, _ in own])
            for (finding, looks), recent in zip(own, found, strict=True):
                start = int(np.searchsorted(recent["time_us"], finding.first_us))
                near = recent[max(0, start - POINTS_BEFORE) : start + POINTS_AFTER].tolist()
                last_us = finding.history[-1][0] if finding.history else -1
                finding.history += [point for point in near if point[0] > last_us]
                if len(recent) < start + POINTS_AFTER and looks < MAX_LOOKS:
                    self._drawings.append((finding, looks + 1))

    def is_drawing(self, finding: Finding) -> bool:
        return any(each is finding for each, _ in self._drawings)

    def incidents(self) -> list[Incident]:
        return by_severity(self.describer.incidents(self.tracker.cases.values()))
