"""Incidents and events as users, files and the store see them. Stores keep these fields, so new ones need defaults."""

from __future__ import annotations

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from coilwarden.base.wording import counted, moment, moment_text
from coilwarden.incidents.deferred import Deferrable
from coilwarden.traffic.hits import MEDIUM, SEVERITIES
from coilwarden.traffic.records import SECOND_US

ID_DIGITS = 12
_AT_ONCE_US = 5 * SECOND_US
_EARLIEST_DATE_US = 600_000_000 * SECOND_US  # a table's times before 1989 count from its own start


def short_digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:ID_DIGITS]


@dataclass(frozen=True)
class ValuePlot:
    name: str
    units: str
    low: float | None  # the expected range
    high: float | None
    times_us: list[int]
    values: list[float]
    predicted: list[tuple[float, float]] = field(default_factory=list)  # the range at each time, if it moves


@dataclass(frozen=True, kw_only=True, slots=True)
class _Happening(Deferrable):
    """What an incident and an event both have."""

    id: str
    severity: str
    kind: str
    sentence: str
    first_us: int  # since 1970; 0 for rows that have no time
    last_us: int
    count: int
    ended_us: int = 0  # when its cause was seen to be over
    source: str | None = None  # the device that caused it
    posed_as: str | None = None  # the device whose address the source used
    expected: str = ""
    seen: str = ""
    file: str | None = None
    frames: list[int] = field(default_factory=list)  # the first few
    rows: list[int] = field(default_factory=list)  # the same, for a table
    technique: str | None = None  # of ATT&CK for ICS
    protocol: str | None = None

    @property
    def level(self) -> int:
        return SEVERITIES.index(self.severity)

    @property
    def is_alert(self) -> bool:
        return self.level >= MEDIUM

    @property
    def is_dated(self) -> bool:
        """A table may have no times, or only seconds from a start."""
        return self.first_us != 0 and not (self.rows and self.first_us < _EARLIEST_DATE_US)

    def date_us(self, time_us: int) -> int:
        """One of its times, or 0 if they are no dates."""
        return time_us if self.is_dated else 0

    @property
    def first(self) -> datetime | None:
        return moment(self.first_us) if self.is_dated else None

    @property
    def last(self) -> datetime | None:
        return moment(self.last_us) if self.is_dated else None

    @property
    def ended(self) -> datetime | None:
        return moment(self.ended_us) if self.ended_us and self.is_dated else None

    def time_text(self, time_us: int) -> str:
        is_from_start = self.rows and time_us < _EARLIEST_DATE_US
        return f"{time_us / SECOND_US:,.10g} s" if is_from_start else moment_text(time_us)

    @property
    def zone(self) -> str:
        """To follow its times."""
        return "" if self.rows and self.last_us < _EARLIEST_DATE_US else " UTC"

    @property
    def period(self) -> str:
        """Such as "2024-03-14 08:00:00 to 2024-03-14 08:05:00"; empty with no times."""
        if not self.first_us:
            return ""
        return " to ".join(dict.fromkeys(map(self.time_text, (self.first_us, self.last_us))))


@dataclass(frozen=True, kw_only=True, slots=True)
class Event(_Happening):
    """One kind of thing that one source did to one target or point."""

    target: str | None = None
    point: str | None = None
    first_value: float | None = None  # of the point, or the first of the points written; scaled as its tag says
    worst_value: float | None = None
    last_value: float | None = None
    values: str = ""  # the same in words, where the sentence does not have them
    is_command: bool = False  # a write or a dangerous command
    allowance: dict[str, Any] | None = None  # the allow-list entry that covers it and nothing else
    revision: int = field(default=1, compare=False)  # of its incident, when this was last news

    def __repr__(self) -> str:
        return f"<Event: {self.line}>"

    def is_covered_by(self, entry: dict[str, Any]) -> bool:
        """Whether that is its own entry, with a reason and an end."""
        return self.allowance == {key: value for key, value in entry.items() if key not in ("reason", "until")}

    @property
    def story(self) -> str:
        """Its sentence, with its values, count and end."""
        asides = [counted(self.count, "time")] if self.count > 1 else []
        if self.ended_us:
            asides.append(f"ended {self.time_text(self.ended_us)}")
        text = f"{self.sentence}: {self.values}" if self.values else self.sentence
        return f"{text} ({', '.join(asides)})" if asides else text

    @property
    def line(self) -> str:
        return " ".join(filter(None, (self.period, "" if self.is_alert else "Note:", self.story)))


@dataclass(frozen=True, kw_only=True, slots=True)
class Incident(_Happening):
    """A heading over events. Its words are those of the gravest, which is its lead."""

    title: str
    targets: list[str] = field(default_factory=list)  # the lead's first
    also: list[str] = field(default_factory=list)  # the sentences of a few other events
    wireshark_filter: str | None = None
    transport: str | None = None
    source_port: int | None = None
    target_port: int | None = None
    community_id: str | None = None
    plot: ValuePlot | None = None
    lead: str = ""  # its ID
    events: list[Event] = field(default_factory=list)  # the earliest first
    events_left_out: int = 0  # where it had to be short
    revision: int = 1  # rises each time that it is sent again

    def __repr__(self) -> str:
        return f"<Incident {self.id}, {self.severity}: {self.sentence}>"

    @property
    def has_more_to_tell(self) -> bool:
        """Whether its events say anything that its heading does not."""
        is_plain = len(self.events) <= 1 and not any(event.values or event.ended_us for event in self.events)
        return not is_plain or self.events_left_out > 0

    def must_name(self, event: Event) -> bool:
        """Whether the alerts of this revision may not leave it out."""
        return event.is_command and event.revision == self.revision

    def by_importance(self) -> list[Event]:
        """What must be named, then what is news, and each kind in turn so that none crowds out another."""
        met: Counter[tuple] = Counter()
        ranks = {}
        for event in self.events:
            is_news = event.revision == self.revision
            met[is_news, event.kind, event.severity] += 1
            turn = met[is_news, event.kind, event.severity]
            ranks[event.id] = event.id != self.lead, not self.must_name(event), not is_news, turn, -event.level
        return sorted(self.events, key=lambda event: ranks[event.id])

    def with_only(self, chosen: list[Event]) -> Incident:
        identities = {event.id for event in chosen}
        events = [event for event in self.events if event.id in identities]
        return replace(self, events=events, events_left_out=self.events_left_out + len(self.events) - len(events))

    def shortened(self, most: int) -> Incident:
        return self if len(self.events) <= most else self.with_only(self.by_importance()[:most])


def _subject(event: Event) -> str:
    """What a note and the alert that repeats it share. A connection's alert has more words than its attempt."""
    is_connection = event.kind in ("new-link", "new-device") and event.allowance is not None
    return str(event.allowance) if is_connection else event.sentence


def by_time(events: Iterable[Event]) -> list[Event]:
    """The earliest first, without a note that an alert repeats at once, as a connection does its attempt."""
    ordered = sorted(events, key=lambda event: (event.first_us, event.is_command, event.point or "", event.id))
    if all(event.is_alert for event in ordered):
        return ordered
    alerts: dict[tuple[str, str | None], list[Event]] = defaultdict(list)
    for event in ordered:
        if event.is_alert:
            alerts[event.kind, event.target].append(event)
    first_alerts_us: dict[tuple[str, str | None], dict[str, int]] = {}  # only where needed, as it takes their words

    def is_repeated(note: Event) -> bool:
        place = note.kind, note.target
        if place not in alerts:
            return False
        if place not in first_alerts_us:
            first_alerts_us[place] = {_subject(alert): alert.first_us for alert in reversed(alerts[place])}
        alert_us = first_alerts_us[place].get(_subject(note))
        return alert_us is not None and abs(alert_us - note.first_us) <= _AT_ONCE_US

    return [event for event in ordered if event.is_alert or not is_repeated(event)]


def with_distinct_ids(incidents: Iterable[Incident]) -> list[Incident]:
    """Two taps, or two models of a table, may each name an incident after the same source, cause and minute."""
    distinct: dict[str, Incident] = {}
    for incident in incidents:
        identity = incident.id
        while identity in distinct:
            identity = short_digest(identity)
        distinct[identity] = incident if identity == incident.id else replace(incident, id=identity)
    return list(distinct.values())


def by_severity(incidents: list[Incident]) -> list[Incident]:
    return sorted(incidents, key=lambda incident: (-incident.level, incident.first_us, incident.id))
