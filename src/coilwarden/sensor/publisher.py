"""When a case is stored, and when it is sent. It is sent once, and again only if it grows more severe."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

from coilwarden.checks.sensor import TEST
from coilwarden.incidents.incident import Incident
from coilwarden.incidents.log import IncidentLog
from coilwarden.incidents.tracker import Case
from coilwarden.sensor.evidence import RecentPackets
from coilwarden.sensor.store import Store
from coilwarden.traffic.hits import SEVERITIES

HOLD_S = 0.2  # a connection and the command on it are one alert
UPDATE_S = 2.0
MAX_PER_ROUND = 200


@dataclass
class _Progress:
    due_s: float | None
    sent_level: int = -1
    revision: int = 0
    is_rising: bool = False
    evidence_of: tuple[object, int, int] | None = None  # the finding, how many of its packets, and how often taken


class Publisher:
    def __init__(self, incident_log: IncidentLog, store: Store, least_level: int) -> None:
        self._casebook, self._store, self._least_level = incident_log, store, least_level
        self._progress: dict[Case, _Progress] = {}
        self._waiting: dict[Case, _Progress] = {}
        self.packets, self.alerts = RecentPackets(), Counter(dict.fromkeys(SEVERITIES, 0))

    def _is_news(self, case: Case, progress: _Progress) -> bool:
        lead = case.lead
        return lead.severity > progress.sent_level and (lead.severity >= self._least_level or lead.kind == TEST)

    def publish(self, now_s: float, everything: bool = False) -> bool:
        """Whether there is anything new to send."""
        tracker = self._casebook.tracker
        for case in tracker.changed.values():
            is_new = case not in self._progress
            progress = self._waiting[case] = self._progress.setdefault(case, _Progress(None))
            progress.is_rising = self._is_news(case, progress)
            due_s = now_s + (HOLD_S if is_new or progress.is_rising else UPDATE_S)
            progress.due_s = min(progress.due_s or due_s, due_s)
        tracker.changed.clear()
        due = [pair for pair in self._waiting.items() if everything or (pair[1].due_s or 0) <= now_s]
        due = sorted(due, key=lambda pair: not pair[1].is_rising)[: None if everything else MAX_PER_ROUND]
        if not due:
            return False
        self._casebook.draw()
        incidents = self._casebook.describer.incidents(case for case, _ in due)
        rows = [self._row(*pair, incident, now_s) for pair, incident in zip(due, incidents, strict=True)]
        self._store.put(rows)
        return any(send for _, _, send in rows)

    def _row(self, case: Case, progress: _Progress, incident: Incident, now_s: float) -> tuple:
        lead, send, evidence = case.lead, self._is_news(case, progress), None
        if send:
            progress.sent_level, progress.revision = lead.severity, progress.revision + 1
            self.alerts[SEVERITIES[lead.severity]] += 1
        subject = (lead.key, len(lead.numbers))
        times = progress.evidence_of[2] if progress.evidence_of and progress.evidence_of[:2] == subject else 0
        if times < 2:  # the second time, the answers have come too
            evidence, progress.evidence_of = self.packets.capture(lead.numbers), (*subject, times + 1)
        progress.is_rising = False
        progress.due_s = now_s + UPDATE_S if not times or self._casebook.is_drawing(lead) else None
        if progress.due_s is None:
            del self._waiting[case]
        return replace(incident, revision=max(1, progress.revision)), evidence, send

    def forget_closed(self) -> None:
        cases = self._casebook.tracker.cases
        self._progress = {
            case: each for case, each in self._progress.items() if cases.get(case.id) is case or case in self._waiting
        }
