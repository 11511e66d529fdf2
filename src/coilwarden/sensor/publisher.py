"""When an incident is stored, and when it is sent: once, again for each piece of news, and when it ends."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from coilwarden.checks.sensor import ALWAYS_SENT
from coilwarden.incidents.describing import Description, Heading
from coilwarden.incidents.formats import for_alerts
from coilwarden.incidents.incident import Incident
from coilwarden.incidents.log import IncidentLog
from coilwarden.incidents.open_events import OpenEvent, OpenIncident, Sent
from coilwarden.incidents.tracker import NEARBY_US, QUIET_US
from coilwarden.sensor import resuming
from coilwarden.sensor.evidence import STORED, Collector, awaits_packets, evidenced
from coilwarden.sensor.store import Update
from coilwarden.sensor.writer import StoreWriter
from coilwarden.traffic.hits import MEDIUM, SEVERITIES
from coilwarden.traffic.records import SECOND_US

HOLD_S = 0.03  # what comes together is one alert
LEAD_UP_HOLD_S = 0.2  # and so are a connection and the command on it
UPDATE_S = 2.0  # before more of the same is stored
REVISION_S = 1.5  # between two alerts of an incident, so that a burst of news is one, unless it is graver
PROMPT_REVISIONS = 10
LATER_REVISION_S = 30.0  # after those, for news that is no command
MAX_PER_ROUND = 200
MAX_OPEN_EVENTS = 50_000
MAX_WAITING_EVIDENCE_BYTES = 32 << 20
MUCH_WORSE_TIMES, MUCH_WORSE_WIDTHS = 2, 0.25  # how much farther out a value must be, to be news


@dataclass(slots=True)
class _Waiting:
    """What has happened to an incident since it was stored."""

    store_s: float  # when it is due, if it has no news
    send_s: float = math.inf
    changed: dict[OpenEvent, None] = field(default_factory=dict)  # an ordered set
    incomplete: list[OpenEvent] = field(default_factory=list)  # more of their packets may come
    captures: dict[OpenEvent, bytes] = field(default_factory=dict)

    @property
    def due_s(self) -> float:
        return self.store_s if self.send_s == math.inf else self.send_s


class _Draft(NamedTuple):
    """An incident whose events are worded, and whose heading is not yet."""

    heading: Heading
    changed: list[OpenEvent]
    news: dict[OpenEvent, None]
    captures: dict[OpenEvent, bytes]
    is_sent: bool


def _has_just_ended(incident: OpenIncident, changed: Iterable[OpenEvent]) -> bool:
    if not incident.revision or not any(event.ended_us and not event.sent.ended_us for event in changed):
        return False
    return all(event.ended_us for event in incident.events if event.severity >= MEDIUM)


def _next_revision_s(incident: OpenIncident, is_command: bool = False) -> float:
    is_prompt = is_command or incident.revision < PROMPT_REVISIONS
    return incident.sent_s + (REVISION_S if is_prompt else LATER_REVISION_S)


def _send_s(incident: OpenIncident, news: OpenEvent, now_s: float) -> float:
    is_lead_up = news.kind.family is None and not news.is_command
    held_s = now_s + (LEAD_UP_HOLD_S if is_lead_up else HOLD_S)
    if news.severity > incident.sent_severity:
        return held_s
    return max(held_s, _next_revision_s(incident, news.is_command))


class Publisher:
    def __init__(self, incident_log: IncidentLog, writer: StoreWriter, least_level: int) -> None:
        self.evidence = Collector()
        self.alerts = Counter(dict.fromkeys(SEVERITIES, 0))
        self.due_s = math.inf  # when it next has work, if nothing more happens
        self._log = incident_log
        self._writer = writer
        self._least_level = least_level
        self._waiting: dict[OpenIncident, _Waiting] = {}
        self._unstored: set[str] = set()  # the IDs of those that wait
        incident_log.tracker.is_taken = lambda identity: identity in self._unstored or writer.has(identity)
        self._resume()

    def _resume(self) -> None:
        for remembered in self._writer.store.recent((QUIET_US + NEARBY_US) / SECOND_US, MAX_OPEN_EVENTS // 2):
            incident, events = resuming.recall(remembered)
            self._log.tracker.resume(incident, events)
            for event in events:
                event.evidence = STORED

    def _is_news(self, event: OpenEvent) -> bool:
        severity = event.severity
        if severity < min(self._least_level, MEDIUM):
            return False
        is_much_worse = event.overshoot > MUCH_WORSE_TIMES * event.sent.overshoot + MUCH_WORSE_WIDTHS
        return severity > event.sent.severity or is_much_worse

    def _waiting_of(self, incident: OpenIncident, now_s: float) -> _Waiting:
        if incident not in self._waiting:
            self._waiting[incident] = _Waiting(now_s + (UPDATE_S if incident.is_stored else LEAD_UP_HOLD_S))
            self._unstored.add(incident.id)
        return self._waiting[incident]

    def _take_changes(self, now_s: float) -> None:
        """Each is looked at once, so that a round costs nothing for the events that only wait."""
        changes = self._log.tracker.changed
        for incident in changes.values():
            waiting = self._waiting_of(incident, now_s)
            waiting.changed |= incident.changed
            for event in filter(self._is_news, incident.changed):
                waiting.send_s = min(waiting.send_s, _send_s(incident, event, now_s))
            if _has_just_ended(incident, incident.changed):
                waiting.send_s = min(waiting.send_s, max(now_s + LEAD_UP_HOLD_S, _next_revision_s(incident)))
            incident.changed = {}
        changes.clear()

    def _take_packets_early(self) -> None:
        """On a busy link they would be gone by the time that their incidents are due."""
        held = (capture for waiting in self._waiting.values() for capture in waiting.captures.values())
        room = MAX_WAITING_EVIDENCE_BYTES - sum(map(len, held))
        for incident, waiting in self._waiting.items():
            if room <= 0:
                break
            captures = self.evidence.take([*evidenced(incident, waiting.changed), *waiting.incomplete])
            waiting.captures |= captures
            room -= sum(map(len, captures.values()))

    def publish(self, now_s: float, everything: bool = False) -> bool:
        """Whether there is anything new to send."""
        self._take_changes(now_s)
        due = [incident for incident, waiting in self._waiting.items() if everything or waiting.due_s <= now_s]
        due.sort(key=lambda incident: -incident.severity)
        if not everything:
            del due[MAX_PER_ROUND:]
        alerts = self._store(due, now_s) if due else []
        if self.evidence.packets.has_turned_half():
            self._take_packets_early()
        self.due_s = min((waiting.due_s for waiting in self._waiting.values()), default=math.inf)
        return bool(alerts)

    def _store(self, due: list[OpenIncident], now_s: float) -> list[Incident]:
        """Returns the alerts."""
        self._log.draw()
        description = self._log.describer.at_present()
        drafts = [draft for incident in due if (draft := self._draft(incident, description))]
        stored = description.incidents([draft.heading for draft in drafts])
        sent_again = (draft for draft in drafts if draft.is_sent and draft.heading.incident.revision > 1)
        later = [draft.heading._replace(news=draft.news) for draft in sent_again]
        about_news = {incident.id: incident for incident in description.incidents(later)}
        updates = []
        alerts = []
        for draft, heading in zip(drafts, stored, strict=True):
            if draft.is_sent:
                alerts.append(for_alerts(about_news.get(heading.id, heading)))
                self._note_sent(draft, heading, now_s)
            updates.append(self._update(draft, heading, now_s))
        self._writer.put(updates, alerts)
        return alerts

    def _draft(self, incident: OpenIncident, description: Description) -> _Draft | None:
        """None if there is nothing to store after all."""
        waiting = self._waiting.pop(incident)
        self._unstored.discard(incident.id)
        changed = [event for event in waiting.changed if event in incident.events]
        for event in waiting.captures.keys() - incident.events.keys():  # it has joined a crowd's incident
            event.evidence = None
        unchanged = [event for event in waiting.incomplete if event not in waiting.changed]
        captures = waiting.captures | self.evidence.take(unchanged)
        if not changed and not (captures and incident.is_stored):
            return None
        news = {event: None for event in changed if self._is_news(event)}
        is_sent = any(event.severity >= self._least_level or event.kind.name in ALWAYS_SENT for event in news)
        is_sent = is_sent or _has_just_ended(incident, changed)
        incident.revision += is_sent
        for event in changed:
            revision = event.told.revision if event.told and event not in news else max(1, incident.revision)
            event.told = description.event(event, revision)
        for event in news:
            event.sent = Sent(event.severity, event.overshoot, event.ended_us)
        heading = Heading(incident, {event: event.told for event in incident.events if event.told})
        return _Draft(heading, changed, news, captures, is_sent)

    def _note_sent(self, draft: _Draft, heading: Incident, now_s: float) -> None:
        incident = draft.heading.incident
        incident.sent_s = now_s
        incident.sent_severity = heading.level
        self.alerts[heading.severity] += 1
        for event in draft.changed if heading.ended_us else ():
            event.sent = event.sent._replace(ended_us=event.ended_us)

    def _update(self, draft: _Draft, heading: Incident, now_s: float) -> Update:
        incident, told, _ = draft.heading
        incident.is_stored = True
        captures = draft.captures | self.evidence.take(evidenced(incident, draft.changed, heading.lead))
        events = [event for event in dict.fromkeys([*draft.changed, *captures]) if event in told]
        incomplete = list(filter(awaits_packets, events))
        being_drawn = {event: None for event in draft.changed if event in self._log.histories}
        if incomplete or being_drawn:
            waiting = self._waiting_of(incident, now_s)
            waiting.incomplete = incomplete
            waiting.changed = being_drawn
        return Update(
            heading,
            [(told[event], resuming.of_event(event)) for event in events],
            {told[event].id: captures[event] for event in events if event in captures},
            resuming.of_incident(incident),
            reopens=bool(draft.news),
        )

    def keep_within_limits(self, now_us: int) -> None:
        """An incident that is closed early stays in the store. Only what follows starts a new one."""
        tracker = self._log.tracker
        tracker.close_quiet(now_us)
        cause = f"incidents closed early, the least severe first, because over {MAX_OPEN_EVENTS:,} events were open"
        self._log.report_limit(cause, tracker.close_least(MAX_OPEN_EVENTS), now_us)
