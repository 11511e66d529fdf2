"""When an incident is stored, and when it is sent: once, again for each piece of news, and when it ends."""

from __future__ import annotations

from collections import Counter
from itertools import islice

from coilwarden.checks.sensor import ALWAYS_SENT
from coilwarden.incidents.describing import Heading
from coilwarden.incidents.formats import for_alerts
from coilwarden.incidents.incident import Incident
from coilwarden.incidents.log import IncidentLog
from coilwarden.incidents.open_events import MAX_NUMBERS, Evidence, OpenEvent, OpenIncident, Sent
from coilwarden.incidents.tracker import NEARBY_US, QUIET_US
from coilwarden.sensor import resuming
from coilwarden.sensor.evidence import RecentPackets
from coilwarden.sensor.store import Update
from coilwarden.sensor.writer import StoreWriter
from coilwarden.traffic.hits import MEDIUM, SEVERITIES
from coilwarden.traffic.records import SECOND_US

HOLD_S = 0.2  # a connection and the command on it are one alert
UPDATE_S = 2.0  # before more of the same is stored
REVISION_S = 1.5  # between two alerts of an incident, so that a burst of news is one
PROMPT_REVISIONS, LATER_REVISION_S = 10, 30.0  # after that many, news that is neither a command nor graver waits longer
MAX_PER_ROUND = 200
MAX_OPEN_EVENTS = 50_000
MAX_EVIDENCED_EVENTS = 100  # of an incident, and of a round; a lead has its packets all the same
MUCH_WORSE_TIMES, MUCH_WORSE_WIDTHS = 2, 0.25  # how much farther out a value must be, to be news


class Publisher:
    def __init__(self, incident_log: IncidentLog, writer: StoreWriter, least_level: int) -> None:
        self.packets = RecentPackets()
        self.alerts = Counter(dict.fromkeys(SEVERITIES, 0))
        self._log = incident_log
        self._writer = writer
        self._least_level = least_level
        self._waiting: dict[OpenIncident, float] = {}  # since when
        self._evidence_room = 0
        incident_log.tracker.is_taken = writer.has
        self._resume()

    def _resume(self) -> None:
        for remembered in self._writer.store.recent((QUIET_US + NEARBY_US) / SECOND_US, MAX_OPEN_EVENTS // 2):
            incident, events = resuming.recall(remembered)
            self._log.tracker.resume(incident, events)
            for event in events:  # its first packets are in the store, and later ones must not replace them
                event.evidence = Evidence(MAX_NUMBERS, 2)

    def _is_news(self, event: OpenEvent) -> bool:
        if event.severity < min(self._least_level, MEDIUM):
            return False
        is_much_worse = event.overshoot > MUCH_WORSE_TIMES * event.sent.overshoot + MUCH_WORSE_WIDTHS
        return event.severity > event.sent.severity or is_much_worse

    def _due_s(self, incident: OpenIncident, since_s: float) -> float:
        news = [event for event in incident.changed if self._is_news(event)]
        if not news and not self._has_just_ended(incident):
            return since_s + (UPDATE_S if incident.is_stored else HOLD_S)
        is_urgent = any(event.is_command or event.severity > incident.sent_severity for event in news)
        is_prompt = is_urgent or incident.revision < PROMPT_REVISIONS
        return max(since_s + HOLD_S, incident.sent_s + (REVISION_S if is_prompt else LATER_REVISION_S))

    def publish(self, now_s: float, everything: bool = False) -> bool:
        """Whether there is anything new to send."""
        changed = self._log.tracker.changed
        self._waiting = {each: self._waiting.get(each, now_s) for each in changed.values()}
        due = [each for each, since_s in self._waiting.items() if everything or self._due_s(each, since_s) <= now_s]
        if not due:
            return False
        due.sort(key=lambda incident: -incident.severity)
        self._log.draw()
        self._evidence_room = MAX_EVIDENCED_EVENTS
        updates = [self._update(incident, now_s) for incident in (due if everything else due[:MAX_PER_ROUND])]
        alerts = [alert for _, alert in updates if alert]
        self._writer.put([update for update, _ in updates], alerts)
        return bool(alerts)

    def _update(self, incident: OpenIncident, now_s: float) -> tuple[Update, Incident | None]:
        """What to store, and what to send."""
        description = self._log.describer.at_present()
        changed = list(incident.changed)
        news = {event: None for event in changed if self._is_news(event)}
        is_sent = any(event.severity >= self._least_level or event.kind.name in ALWAYS_SENT for event in news)
        is_sent = is_sent or self._has_just_ended(incident)
        incident.revision += is_sent
        for event in changed:
            revision = event.told.revision if event.told and event not in news else max(1, incident.revision)
            event.told = description.event(event, revision)
        for event in news:
            event.sent = Sent(event.severity, event.overshoot, event.ended_us)
        told = {event: event.told for event in incident.events if event.told}
        (stored,) = description.incidents([Heading(incident, told)])
        alert = None
        if is_sent:
            is_first = incident.revision == 1
            alert = for_alerts(stored if is_first else description.incidents([Heading(incident, told, news)])[0])
            self._note_sent(incident, stored.ended_us, now_s)
            self.alerts[stored.severity] += 1
        evidence = self._take_evidence(incident, stored.lead)
        self._wait_for_more(incident, changed)
        events = [(told[event], resuming.of_event(event)) for event in changed]
        return Update(stored, events, evidence, resuming.of_incident(incident), reopens=bool(news)), alert

    def _has_just_ended(self, incident: OpenIncident) -> bool:
        if not incident.revision or not any(event.ended_us and not event.sent.ended_us for event in incident.changed):
            return False
        return all(event.ended_us for event in incident.events if event.severity >= MEDIUM)

    def _note_sent(self, incident: OpenIncident, ended_us: int, now_s: float) -> None:
        incident.sent_s = now_s
        incident.sent_severity = incident.severity
        for event in incident.changed if ended_us else ():
            event.sent = event.sent._replace(ended_us=event.ended_us)

    def _wants_evidence(self, event: OpenEvent) -> bool:
        taken = event.evidence
        return taken is not None and taken.takes < 2

    def _take_evidence(self, incident: OpenIncident, lead: str) -> dict[str, bytes]:
        earliest = set(islice(incident.events, MAX_EVIDENCED_EVENTS))
        found = {}
        for event in incident.changed:
            if event.id != lead and (event not in earliest or event.severity < MEDIUM):
                event.evidence = None
                continue
            if len(event.numbers) > (event.evidence or Evidence()).cited:
                event.evidence = Evidence(len(event.numbers))
            if self._wants_evidence(event) and (event.id == lead or self._evidence_room > 0):
                self._evidence_room -= 1
                cited, takes = event.evidence or Evidence()
                event.evidence = Evidence(cited, takes + 1)
                if capture := self.packets.capture(event.numbers):
                    found[event.id] = capture
        return found

    def _wait_for_more(self, incident: OpenIncident, changed: list[OpenEvent]) -> None:
        """An event is stored once more if its packets or its plot are not yet whole."""
        incident.is_stored = True
        incident.changed = {
            event: None for event in changed if self._wants_evidence(event) or event in self._log.histories
        }
        del self._waiting[incident]
        if not incident.changed:
            del self._log.tracker.changed[incident.id]

    def keep_within_limits(self, now_us: int) -> None:
        """An incident that is closed early stays in the store. Only what follows starts a new one."""
        tracker = self._log.tracker
        tracker.close_quiet(now_us)
        cause = f"incidents closed early, the least severe first, because over {MAX_OPEN_EVENTS:,} events were open"
        self._log.report_limit(cause, tracker.close_least(MAX_OPEN_EVENTS), now_us)
