"""Findings to cases. A case is an incident in the making: all that one source did for one reason."""

from __future__ import annotations

import hashlib
from collections import Counter
from dataclasses import dataclass, field

from coilwarden.checks.probes import FLOOD
from coilwarden.checks.sensor import TEST
from coilwarden.incidents.grouping import QUIET_US, Finding
from coilwarden.traffic.devices import NOBODY, DeviceKey
from coilwarden.traffic.hits import LOW
from coilwarden.traffic.records import SECOND_US

MAX_CASES = 20_000  # of notes, and again of alerts
MAX_FINDINGS = 64  # of one case at one severity
NEARBY_US = 300 * SECOND_US


@dataclass(eq=False)
class Case:
    id: str
    source: DeviceKey
    family: object
    first_us: int
    is_note: bool
    findings: list[Finding] = field(default_factory=list)

    @property
    def lead(self) -> Finding:
        return max(self.findings, key=lambda finding: (finding.severity, finding.kind.rank, -finding.first_us))

    @property
    def takes_lead_up(self) -> bool:
        return isinstance(self.family, str) and self.lead.kind.takes_lead_up

    @property
    def newest_us(self) -> int:
        return max(finding.first_us for finding in self.findings)

    @property
    def last_us(self) -> int:
        return max(finding.last_us for finding in self.findings)


def _id_part(device: DeviceKey) -> tuple[int, ...]:
    """A device that is known by its IP address alone keeps the incident IDs that it has always had."""
    high, low, link = device
    return (high, low, link) if link else (high, low)


def _family(finding: Finding) -> object:
    family = finding.kind.family_of(finding.hit, finding.origin)
    return (family, _id_part(finding.targets[0])) if finding.kind == FLOOD and finding.source == NOBODY else family


class Tracker:
    def __init__(self, quiet_us: int = QUIET_US) -> None:
        self._quiet_us = quiet_us
        self.cases: dict[str, Case] = {}
        self.changed: dict[str, Case] = {}
        self.counters: Counter[str] = Counter()
        self._open: dict[DeviceKey, list[Case]] = {}
        self._findings: dict[tuple, tuple[Finding, Case]] = {}
        self._counts: Counter[bool] = Counter()

    def add(self, finding: Finding) -> bool:
        """Whether it is kept as a finding of its own, and is not more of an earlier one."""
        earlier, case = self._findings.get(finding.key, (None, None))
        if (
            earlier
            and case
            and finding.first_us - earlier.last_us <= self._quiet_us
            and earlier.first_us - finding.last_us <= self._quiet_us
        ):
            earlier.absorb(finding)
            self.changed[case.id] = case
            return False
        case = self._case_for(finding) if finding.count else None
        if not case:
            return False
        alike = [other for other in case.findings if other.hit["severity"] == finding.hit["severity"]]
        self.changed[case.id] = case
        if len(alike) >= MAX_FINDINGS and any(other.kind == finding.kind for other in alike):
            next(other for other in reversed(alike) if other.kind == finding.kind).absorb(finding)
            return False
        case.findings.append(finding)
        self._findings[finding.key] = finding, case
        return True

    def _case_for(self, finding: Finding) -> Case | None:
        family, now_us = _family(finding), finding.first_us
        # By its latest finding's start, so that one cause that goes on and on cannot hide the next.
        cases = [case for case in self._open.get(finding.source, ()) if now_us - case.newest_us <= self._quiet_us]
        self._open[finding.source] = cases
        nearby = [case for case in cases if abs(now_us - case.first_us) <= NEARBY_US]
        if family is None:
            candidates = [case for case in nearby if case.family and case.takes_lead_up]
            candidates += [case for case in cases if case.family is None]
        else:
            candidates = [case for case in cases if case.family == family and case.first_us - now_us <= self._quiet_us]
            if finding.kind.takes_lead_up:
                candidates += [case for case in nearby if case.family is None]
        if candidates:
            candidates[0].family = candidates[0].family or family
            return candidates[0]
        is_note = finding.hit["severity"] == LOW
        if self._counts[is_note] >= MAX_CASES:
            self.counters[
                f"findings left out past the limit of {MAX_CASES:,} {'notes' if is_note else 'incidents'}"
            ] += 1
            return None
        # To the minute, so that a capture that is cut a little differently gives the same name.
        name = repr((_id_part(finding.source), family, now_us // (1 if finding.kind == TEST else 60 * SECOND_US)))
        while (identity := hashlib.sha256(name.encode()).hexdigest()[:12]) in self.cases:
            name += "'"
        case = self.cases[identity] = Case(identity, finding.source, family, now_us, is_note)
        self._counts[is_note] += 1
        cases.append(case)
        return case

    def close(self, case: Case) -> None:
        """Forget it, so that its cause makes a new case if it comes again."""
        if self.cases.pop(case.id, None):
            self._counts[case.is_note] -= 1
            self._open[case.source] = [other for other in self._open.get(case.source, ()) if other is not case]
            if not self._open[case.source]:
                del self._open[case.source]
            for finding in case.findings:
                if self._findings.get(finding.key, (None,))[0] is finding:
                    del self._findings[finding.key]

    def close_quiet(self, now_us: int) -> None:
        for case in [case for case in self.cases.values() if abs(now_us - case.last_us) > self._quiet_us + NEARBY_US]:
            self.close(case)
