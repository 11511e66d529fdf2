"""Open events and incidents, as users see them."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from coilwarden.assets.directory import Directory
from coilwarden.assets.tags import Tags
from coilwarden.base.kernels import Struct
from coilwarden.captures.community import community_ids
from coilwarden.captures.reading import FrameIndex
from coilwarden.incidents.allow import entry_for
from coilwarden.incidents.deferred import Fields
from coilwarden.incidents.filters import wireshark_filter
from coilwarden.incidents.incident import Event, Incident, ValuePlot, by_severity, by_time
from coilwarden.incidents.naming import DeviceNames, PointNames
from coilwarden.incidents.open_events import MAX_NUMBERS, OpenEvent, OpenIncident
from coilwarden.incidents.wording import Wording
from coilwarden.traffic.devices import ENDS, NOBODY
from coilwarden.traffic.hits import LOW, SEVERITIES
from coilwarden.traffic.kinds import Topic, Words
from coilwarden.traffic.records import TCP, UDP
from coilwarden.wire.protocols.registry import protocol_name
from coilwarden.wire.services import transport_name

MAX_ALSO = 5
MAX_WORDED_AT_ONCE = 200  # events. With more, each is worded when it is read, and holds on to its check until then.
_HEADINGS_AT_ONCE = 50  # of those, since their Community IDs are made together


class Heading(NamedTuple):
    """What a heading is made from. It is about the `news`, if that is as severe as any of the events."""

    incident: OpenIncident
    told: dict[OpenEvent, Event]  # all its events
    news: Collection[OpenEvent] = ()


def _precedence(event: OpenEvent) -> tuple:
    """The gravest first. The key only settles ties, the same way however the hits were batched."""
    return -event.severity, -event.kind.rank, -event.overshoot, event.first_us, event.key


def _likeness(event: OpenEvent) -> tuple:
    """What the events of one sentence must share. It can name only one address that their source has borrowed."""
    hit = event.first.hit
    posed_as = hit["posed_as"].item()
    borrowed = NOBODY if posed_as == NOBODY or posed_as == hit["ends"]["source"].item() else posed_as
    return event.severity, int(hit["operation"]), borrowed


def _peers(lead: OpenEvent, events: list[OpenEvent]) -> dict[OpenEvent, None]:
    """The events that the heading speaks of, as an ordered set. A sentence has room for only one value."""
    if lead.is_value or len(events) == 1:
        return {lead: None}
    likeness = _likeness(lead)
    return {each: None for each in events if each.cause == lead.cause and _likeness(each) == likeness}


def _counting(events: Collection[OpenEvent]) -> list[OpenEvent]:
    """Those that a heading's times and counts are of: the alerts, if there are any."""
    return [event for event in events if event.severity > LOW] or list(events)


def _records(events: Iterable[OpenEvent]) -> int:
    """Events that began in one record, such as a reading that is wrong in several points, count once."""
    counts: dict[object, int] = {}
    for event in events:
        hit = event.first.hit
        row = int(hit["row"])
        record = (event.first_us, int(hit["number"]), row) if row >= 0 else event
        counts[record] = max(counts.get(record, 0), event.count)
    return sum(counts.values())


def _other_sentences(events: Iterable[Event], said: str) -> Iterator[str]:
    met = {said}
    for event in events:
        if event.sentence not in met:
            met.add(event.sentence)
            yield event.sentence


def _plot(event: OpenEvent, wording: Wording) -> ValuePlot | None:
    if not event.history or not event.first_us:
        return None
    hit = wording.hit
    tag = wording.points.tag
    worst = (int(hit["time_us"]), *hit[["value", "low", "high"]].item())[: len(event.history[0])]
    scaled = {time_us: [each * tag.scale for each in rest] for time_us, *rest in (*event.history, worst)}
    history = {time_us: rest for time_us, rest in sorted(scaled.items()) if all(map(math.isfinite, rest))}
    if not history:
        return None
    ends = sorted(float(hit[name]) * tag.scale for name in ("low", "high"))
    low, high = (end if math.isfinite(end) else None for end in ends)
    values = [value for value, *_ in history.values()]
    predicted = [(min(ends), max(ends)) for _, *ends in history.values() if ends]
    return ValuePlot(wording.points.name, tag.units or "", low, high, list(history), values, predicted)


def _sorting_fields(incident: OpenIncident) -> Fields:
    counting = _counting(incident.events)
    severity = max([event.severity for event in counting])
    first_us = min([event.first_us for event in counting])
    return {"id": incident.id, "severity": SEVERITIES[severity], "first_us": first_us}


@dataclass
class Describer:
    tags: Tags = field(default_factory=Tags)
    index: FrameIndex | None = None  # None for a table
    cites_frames: bool = True
    directory: Directory | None = None
    device_names: dict[int, list[str]] = field(default_factory=dict)

    def at_present(self) -> Description:
        names = DeviceNames(self.tags, self.device_names, self.directory)
        return Description(names, self.index, self.cites_frames)

    def incidents(self, incidents: Collection[OpenIncident]) -> list[Incident]:
        """The most severe first. No hit may be added to them any more."""
        description = self.at_present()
        if sum(len(incident.events) for incident in incidents) > MAX_WORDED_AT_ONCE:
            return description.deferred_incidents(incidents)
        headings = [Heading(each, {event: description.event(event) for event in each.events}) for each in incidents]
        return by_severity(description.incidents(headings))


@dataclass
class Description:
    """With the names that devices have at one moment."""

    names: DeviceNames
    index: FrameIndex | None
    cites_frames: bool

    def event(self, event: OpenEvent, revision: int = 1) -> Event:
        """What was restored from a store has no model to speak for it, so it keeps its words."""
        if event.told and not event.origin:
            return replace(event.told, revision=revision)
        fields = self._event_fields(event)
        fields["revision"] = revision
        return Event(**fields)

    def incidents(self, headings: list[Heading]) -> list[Incident]:
        return [Incident(**fields) for fields in self._headings_fields(headings)]

    def deferred_incidents(self, incidents: Iterable[OpenIncident]) -> list[Incident]:
        """The most severe first, so that those which are shown are worded together."""
        sources = {incident.id: incident for incident in incidents}

        @cache
        def group_fields(start: int) -> list[Fields]:
            group = [sources[identity] for identity in identities[start : start + _HEADINGS_AT_ONCE]]
            told = [{event: self._deferred_event(event) for event in each.events} for each in group]
            return self._headings_fields(list(map(Heading, group, told)))

        def all_fields(identity: str) -> Fields:
            place = places[identity]
            at = place % _HEADINGS_AT_ONCE
            return group_fields(place - at)[at]

        deferred = [Incident.deferred(partial(all_fields, each.id), _sorting_fields(each)) for each in sources.values()]
        deferred = by_severity(deferred)
        identities = [incident.id for incident in deferred]
        places = {identity: place for place, identity in enumerate(identities)}
        return deferred

    def _deferred_event(self, event: OpenEvent) -> Event:
        hit = (event.worst if event.is_value else event.first).hit
        points = PointNames(hit, self.names.tags, event.origin.field_names if event.origin else [])
        known = self._plain_fields(event, points)
        if event.kind.topic is Topic.CONNECTION:  # by this, `by_time` tells a connection's attempt
            known["allowance"] = entry_for(event)
        return Event.deferred(partial(self._event_fields, event), known)

    def _plain_fields(self, event: OpenEvent, points: PointNames) -> Fields:
        """All that it takes to order an incident's events, and to choose which to show."""
        return {
            "id": event.id,
            "severity": SEVERITIES[event.severity],
            "kind": event.kind.name,
            "first_us": event.first_us,
            "target": self.names.text(event.target),
            "point": points.name or None,
            "is_command": event.is_command,
            "revision": 1,
        }

    def _event_fields(self, event: OpenEvent) -> Fields:
        wording = Wording(event, self.names)
        words = wording.words()
        first_value, worst_value, last_value = wording.values()
        return {
            **self._plain_fields(event, wording.points),
            "sentence": words.sentence,
            "last_us": event.last_us,
            "ended_us": event.ended_us,
            "count": event.count,
            "source": self.names.text(event.source),
            "posed_as": self.names.text(wording.posed_as),
            "expected": words.expected,
            "seen": words.seen,
            "first_value": first_value,
            "worst_value": worst_value,
            "last_value": last_value,
            "values": wording.values_text() or words.detail,
            "technique": words.technique,
            "protocol": protocol_name(int(wording.hit["protocol"])) or None,
            "allowance": entry_for(event),
            **self._cited(event.numbers),
        }

    def _cited(self, numbers: Iterable[int]) -> Fields:
        if not self.cites_frames:
            return {}
        numbers = sorted(set(numbers))[:MAX_NUMBERS]
        if not self.index:
            return {"rows": numbers}
        if not numbers:
            return {}
        files, frames = self.index.locate(np.array(numbers, np.int64))
        return {"file": self.index.names[files[0]], "frames": frames[files == files[0]].tolist()}

    def _headings_fields(self, headings: list[Heading]) -> list[Fields]:
        if not headings:
            return []
        made = [self._heading_fields(*heading) for heading in headings]
        names = community_ids(np.array([ends.item() for _, ends in made], ENDS))
        for (fields, _), name in zip(made, names.tolist(), strict=True):
            if fields["source"] and fields.get("source_port") and fields.get("target_port"):
                fields["community_id"] = name.decode()
        return [fields for fields, _ in made]

    def _heading_fields(
        self, incident: OpenIncident, told: dict[OpenEvent, Event], news: Collection[OpenEvent]
    ) -> tuple[Fields, Struct]:
        """With the ends of its first packet."""
        ranked = sorted(told, key=_precedence)
        lead = next((each for each in ranked if each in news and each.severity == ranked[0].severity), ranked[0])
        peers = _peers(lead, [each for each in ranked if (each in news) == (lead in news)])
        example, *others = sorted(peers, key=lambda each: not each.origin)
        wording = Wording(example, self.names, others)
        own = told[lead]
        words = (
            wording.words() if others and example.origin else Words(own.sentence, own.expected, own.seen, own.technique)
        )
        counting = _counting(ranked)
        unsaid = (told[each] for each in ranked if each not in peers and each.kind.topic is not Topic.CONNECTION)
        cited = self._cited(number for each in peers for number in each.numbers)
        fields = {
            "id": incident.id,
            "severity": own.severity,
            "kind": own.kind,
            "title": lead.kind.title,
            "sentence": words.sentence,
            "first_us": min(each.first_us for each in counting),
            "last_us": max(each.last_us for each in counting),
            "ended_us": max(each.ended_us for each in counting) if all(each.ended_us for each in counting) else 0,
            "count": _records(each for each in counting if each.kind is lead.kind),
            "source": own.source if wording.source != NOBODY else None,
            "posed_as": own.posed_as,
            "targets": list(dict.fromkeys(filter(None, (told[each].target for each in (*peers, *counting))))),
            "expected": words.expected,
            "seen": words.seen,
            "also": list(islice(_other_sentences(unsaid, words.sentence), MAX_ALSO)),
            "technique": words.technique,
            "protocol": own.protocol,
            "plot": _plot(lead, wording),
            "lead": own.id,
            "events": by_time(told.values()),
            "revision": max(1, incident.revision),
            **cited,
            **self._connection(wording, cited.get("frames", [])),
        }
        return fields, wording.hit["ends"]

    def _connection(self, wording: Wording, frames: list[int]) -> Fields:
        _, _, source_port, target_port, transport = wording.hit["ends"].item()
        if not self.index or not transport:
            return {}
        found: Fields = {"transport": transport_name(transport), "wireshark_filter": wireshark_filter(wording, frames)}
        if transport in (TCP, UDP):
            found["source_port"] = source_port or None
            found["target_port"] = target_port or None
        return found
