"""Runs to events, and events to incidents. An incident is all that one source did for one reason."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable

from coilwarden.base.kernels import Struct
from coilwarden.checks.probes import FLOOD
from coilwarden.incidents.crowds import Crowds, Member
from coilwarden.incidents.incident import short_digest
from coilwarden.incidents.open_events import OpenEvent, OpenIncident
from coilwarden.incidents.runs import RETURN_US
from coilwarden.traffic.devices import NOBODY, DeviceKey
from coilwarden.traffic.hits import LOW
from coilwarden.traffic.kinds import Origin
from coilwarden.traffic.records import SECOND_US

QUIET_US = 3600 * SECOND_US  # a longer pause ends an incident
PAUSES_IN_QUIET = 4  # and a pause that is this many times shorter ends an event
NEARBY_US = 300 * SECOND_US  # between an incident's start and what led up to it
UPSET_POINTS = 3  # in one incident; fewer may be one instrument's fault
QUIETS_IN_UPSET = 48  # an upset that lasts for longer is a new way of running, and takes in no more
MAX_EVENTS = 10_000  # of one incident; the next starts another
_NO_ORIGIN = Origin()


def _id_part(device: DeviceKey) -> tuple[int, ...]:
    """A device that is known by its IP address alone keeps the incident IDs that it has always had."""
    high, low, link = device
    return (high, low, link) if link else (high, low)


def _leads_up(event: OpenEvent, family: Hashable, incident: OpenIncident) -> bool:
    """Whether one of the two, which has no family, led up to the other."""
    if abs(event.first_us - incident.first_us) > NEARBY_US:
        return False
    return incident.takes_lead_up if family is None else incident.family is None and event.kind.takes_lead_up


def _is_alarm(value_event: OpenEvent) -> bool:
    return value_event.full_severity > LOW and not value_event.is_command


class Tracker:
    def __init__(self, quiet_us: int = QUIET_US) -> None:
        self.incidents: dict[str, OpenIncident] = {}
        self.changed: dict[str, OpenIncident] = {}
        self.is_taken: Callable[[str], bool] = lambda identity: False  # by an incident that it no longer has
        self.pause_us = quiet_us // PAUSES_IN_QUIET
        self._quiet_us = quiet_us
        self._joinable: dict[DeviceKey, list[OpenIncident]] = {}
        self._latest: dict[tuple[int, ...], Member] = {}
        self._alarmed_points: dict[tuple[int, ...], Member] = {}  # by subject, the alarm that was raised last
        self._upsets: dict[DeviceKey, OpenIncident] = {}  # the latest of each source
        self._crowds = Crowds()

    def add(self, run: OpenEvent) -> OpenEvent | None:
        """The event that it started or extended. A run that counts for nothing can only extend one."""
        if latest := self._latest.get(run.key):
            earlier, incident = latest
            gap_us = max(run.first_us - (earlier.ended_us or earlier.last_us), earlier.first_us - run.last_us)
            # Each time that a cause comes back it must stay away for longer, or one that flaps would never stop.
            pause_us = min(self.pause_us, RETURN_US << earlier.returns) if earlier.ended_us else self.pause_us
            if not run.count or gap_us <= pause_us:
                earlier.extend(run)
                incident.count_in(earlier, run.count - run.withdrawn)
                self._note_change(earlier, incident)
                return earlier
            if gap_us <= self._quiet_us and len(incident.events) < MAX_EVENTS:
                run.returns = earlier.returns + 1
                self._append(run, incident)
                return run
        if not run.count:
            return None
        if run.is_value and (ongoing := self._incident_about_point(run) or self._upset_around(run)):
            self._append(run, ongoing)
            joinable = self._joinable.setdefault(ongoing.source, [])
            if ongoing not in joinable:
                joinable.append(ongoing)
        else:
            self._place(run)
        return run

    def _incident_about_point(self, event: OpenEvent) -> OpenIncident | None:
        """While one check still finds a point wrong, what another finds there is the same trouble."""
        if not _is_alarm(event) or event.subject not in self._alarmed_points:
            return None
        alarm, incident = self._alarmed_points[event.subject]
        is_meanwhile = alarm.first_us <= event.first_us <= alarm.last_us + self.pause_us
        return incident if is_meanwhile and len(incident.events) < MAX_EVENTS else None

    def _upset_around(self, event: OpenEvent) -> OpenIncident | None:
        """While trouble with several of a source's points goes on, the next point is the same upset spreading."""
        incident = self._upsets.get(event.source) if _is_alarm(event) else None
        if not incident or len(incident.events) >= MAX_EVENTS:
            return None
        until_us = min(incident.last_us + self.pause_us, incident.first_us + QUIETS_IN_UPSET * self._quiet_us)
        return incident if incident.newest_us + self._quiet_us < event.first_us <= until_us else None

    def _place(self, event: OpenEvent) -> None:
        hit = event.first.hit
        successions = self._crowds.successions(event, hit["from_device"])
        widest = successions[-1]
        if len(widest.sources) < widest.crowd:
            member = event, self._join(event, hit, event.source)
            for succession in successions:
                succession.members.append(member)
            return
        for earlier, incident in widest.members:
            if earlier in incident.events and not incident.is_stored:  # what a person may have seen stays as it is
                self._withdraw(earlier, incident)
                self._join(earlier, earlier.first.hit, NOBODY)
        widest.members.clear()
        self._join(event, hit, NOBODY)

    def _withdraw(self, event: OpenEvent, incident: OpenIncident) -> None:
        incident.remove(event)
        if not incident.events:
            self.close(incident)
            self.changed.pop(incident.id, None)

    def _join(self, event: OpenEvent, hit: Struct, source: DeviceKey) -> OpenIncident:
        family = event.kind.family_of(hit, event.origin or _NO_ORIGIN)
        if incident := self._fitting(event, source, family):
            incident.family = incident.family or family
        else:
            times_us = event.first_us, event.first_us, event.last_us
            incident = OpenIncident(self._new_id(event, source, family), source, family, *times_us)
            self._open(incident)
        self._append(event, incident)
        return incident

    def _fitting(self, event: OpenEvent, source: DeviceKey, family: Hashable) -> OpenIncident | None:
        """The earliest of its source's incidents that has a family, or else the earliest."""
        best = None
        joinable = []
        for incident in self._joinable.get(source, ()):
            # By the start of its latest event, so that one cause that goes on and on does not take in all later ones.
            if event.first_us - incident.newest_us > self._quiet_us or len(incident.events) >= MAX_EVENTS:
                continue
            joinable.append(incident)
            is_better = best is None or (best.family is None and incident.family is not None)
            is_in_time = incident.first_us - event.first_us <= self._quiet_us
            if is_better and is_in_time and (incident.family == family or _leads_up(event, family, incident)):
                best = incident
        self._joinable[source] = joinable
        return best

    def _new_id(self, event: OpenEvent, source: DeviceKey, family: Hashable) -> str:
        if event.kind is FLOOD and source == NOBODY:
            family = family, _id_part(event.target)
        # To the minute, so that a capture that is cut a little differently gives the same name.
        name = repr((_id_part(source), family, event.first_us // (60 * SECOND_US)))
        while (identity := short_digest(name)) in self.incidents or identity in self.changed or self.is_taken(identity):
            name += "'"
        return identity

    def _open(self, incident: OpenIncident) -> None:
        self.incidents[incident.id] = incident
        self._joinable.setdefault(incident.source, []).append(incident)

    def _append(self, event: OpenEvent, incident: OpenIncident) -> None:
        incident.append(event)
        self._latest[event.key] = event, incident
        if event.is_value and _is_alarm(event):
            incident.alarmed_subjects.add(event.subject)
            if len(incident.alarmed_subjects) >= UPSET_POINTS:
                self._upsets[incident.source] = incident
        self._note_change(event, incident)

    def _note_change(self, event: OpenEvent, incident: OpenIncident) -> None:
        self.changed[incident.id] = incident
        if event.is_value and _is_alarm(event):
            latest, _ = self._alarmed_points.get(event.subject, (event, incident))
            if event.last_us >= latest.last_us:
                self._alarmed_points[event.subject] = event, incident

    def resume(self, incident: OpenIncident, events: Iterable[OpenEvent]) -> None:
        """Take up an incident from before a restart, so that its cause goes on in it."""
        self._open(incident)
        for event in events:
            incident.append(event)
            self._latest[event.key] = event, incident
        incident.changed.clear()
        incident.takes_lead_up = False  # what comes now did not lead up to it

    def end_events(self, events: Iterable[OpenEvent]) -> None:
        """So that their causes are news if they come again."""
        for event in events:
            for members, key in ((self._latest, event.key), (self._alarmed_points, event.subject)):
                if key in members and members[key][0] is event:
                    del members[key]

    def close(self, incident: OpenIncident) -> None:
        """Forget it, so that its cause makes a new incident if it comes again."""
        self.incidents.pop(incident.id, None)
        self.end_events(incident.events)
        if self._upsets.get(incident.source) is incident:
            del self._upsets[incident.source]
        others = [other for other in self._joinable.pop(incident.source, ()) if other is not incident]
        if others:
            self._joinable[incident.source] = others

    def close_quiet(self, now_us: int) -> None:
        self._crowds.forget(now_us, NEARBY_US)
        for incident in list(self.incidents.values()):
            if abs(now_us - incident.last_us) > self._quiet_us + NEARBY_US:
                self.close(incident)

    def close_least(self, most_events: int) -> int:
        """Close the least severe and oldest, until no more events than this are open. Returns how many it closed."""
        excess = sum(len(incident.events) for incident in self.incidents.values()) - most_events
        closed = 0
        for incident in sorted(self.incidents.values(), key=_worth) if excess > 0 else ():
            self.close(incident)
            closed += 1
            excess -= len(incident.events)
            if excess <= 0:
                break
        return closed


def _worth(incident: OpenIncident) -> tuple[int, int]:
    return incident.severity, incident.last_us
