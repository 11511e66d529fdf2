"""Open events and incidents, as users see them."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from coilwarden.assets.directory import Directory
from coilwarden.assets.tags import Tags
from coilwarden.base.kernels import Struct
from coilwarden.captures.community import community_ids
from coilwarden.captures.reading import FrameIndex
from coilwarden.incidents.allow import entry_for
from coilwarden.incidents.filters import wireshark_filter
from coilwarden.incidents.incident import Event, Incident, ValuePlot, by_time
from coilwarden.incidents.naming import DeviceNames
from coilwarden.incidents.open_events import MAX_NUMBERS, OpenEvent, OpenIncident
from coilwarden.incidents.wording import Wording
from coilwarden.traffic.devices import ENDS, NOBODY
from coilwarden.traffic.hits import LOW, SEVERITIES
from coilwarden.traffic.kinds import Topic, Words
from coilwarden.traffic.records import TCP, UDP
from coilwarden.wire.protocols.registry import protocol_name
from coilwarden.wire.services import transport_name

MAX_ALSO = 5


class Heading(NamedTuple):
    """What a heading is made from. It is about the `news`, if that is as severe as any of the events."""

    incident: OpenIncident
    told: dict[OpenEvent, Event]  # all its events
    news: Collection[OpenEvent] = ()


def _gravity(event: OpenEvent) -> tuple:
    """The last part only settles ties, the same way however the hits were batched."""
    return event.severity, event.kind.rank, event.overshoot, -event.first_us, [-word for word in event.key]


def _likeness(event: OpenEvent) -> tuple:
    """What the events of one sentence must share. It can name only one address that their source has borrowed."""
    hit = event.first.hit
    posed_as = hit["posed_as"].item()
    borrowed = NOBODY if posed_as == hit["ends"]["source"].item() else posed_as
    return event.cause, event.severity, hit["operation"], borrowed


def _records(events: Iterable[OpenEvent]) -> int:
    """Events that began in one record, such as a reading that is wrong in several points, count once."""
    counts: dict[object, int] = {}
    for event in events:
        hit = event.first.hit
        record = (event.first_us, hit["number"], hit["row"]) if hit["row"] >= 0 else event
        counts[record] = max(counts.get(record, 0), event.count)
    return sum(counts.values())


def _plot(event: OpenEvent, wording: Wording) -> ValuePlot | None:
    if not event.history or not event.first_us:
        return None
    hit, tag = wording.hit, wording.points.tag
    worst = (int(hit["time_us"]), *hit[["value", "low", "high"]].item())[: len(event.history[0])]
    scaled = {time_us: [each * tag.scale for each in rest] for time_us, *rest in (*event.history, worst)}
    history = {time_us: rest for time_us, rest in sorted(scaled.items()) if all(map(math.isfinite, rest))}
    if not history:
        return None
    ends = sorted(float(hit[name]) * tag.scale for name in ("low", "high"))
    low, high = (end if math.isfinite(end) else None for end in ends)
    values = [value for value, *_ in history.values()]
    predicted = [(min(ends), max(ends)) for _, *ends in history.values() if ends]
    return ValuePlot(wording.points.name(), tag.units or "", low, high, list(history), values, predicted)


@dataclass
class Describer:
    tags: Tags = field(default_factory=Tags)
    index: FrameIndex | None = None  # None for a table
    cites_frames: bool = True
    directory: Directory | None = None
    device_names: dict[int, list[str]] = field(default_factory=dict)

    def _wording(self, events: list[OpenEvent]) -> Wording:
        return Wording(events, DeviceNames(self.tags, self.device_names, self.directory))

    def _cited(self, numbers: Iterable[int]) -> dict[str, Any]:
        numbers = sorted(set(numbers))[:MAX_NUMBERS]
        if not self.index:
            return {"rows": numbers}
        if not numbers or not self.cites_frames:
            return {}
        files, frames = self.index.locate(np.array(numbers, np.int64))
        return {"file": self.index.names[files[0]], "frames": frames[files == files[0]].tolist()}

    def _event(self, event: OpenEvent) -> Event:
        names = DeviceNames(self.tags, self.device_names, self.directory)
        wording = Wording([event], names)
        words = wording.words()
        first_value, worst_value, last_value = wording.values()
        return Event(
            id=event.id,
            severity=SEVERITIES[event.severity],
            kind=event.kind.name,
            sentence=words.sentence,
            first_us=event.first_us,
            last_us=event.last_us,
            ended_us=event.ended_us,
            count=event.count,
            source=names.text(event.source),
            posed_as=names.text(wording.hit["posed_as"].item()),
            target=names.text(event.target),
            point=wording.points.name() or None,
            expected=words.expected,
            seen=words.seen,
            first_value=first_value,
            worst_value=worst_value,
            last_value=last_value,
            values=wording.values_text() or words.detail,
            technique=words.technique,
            protocol=protocol_name(wording.hit["protocol"]) or None,
            is_command=event.is_command,
            allowance=entry_for(event),
            **self._cited(event.numbers),
        )

    def current(self, event: OpenEvent) -> Event:
        """What was restored from a store has no model to speak for it, so it keeps its words."""
        return event.told if event.told and not event.origin else self._event(event)

    def incidents(self, incidents: Iterable[OpenIncident]) -> list[Incident]:
        return self.headings(
            [Heading(each, {event: self.current(event) for event in each.events}) for each in incidents]
        )

    def headings(self, headings: list[Heading]) -> list[Incident]:
        made = [self._incident(*heading) for heading in headings]
        names = community_ids(np.array([ends.item() for _, ends in made], ENDS))
        return [
            replace(incident, community_id=name.decode())
            if incident.source and incident.source_port and incident.target_port
            else incident
            for (incident, _), name in zip(made, names, strict=True)
        ]

    def _incident(
        self, incident: OpenIncident, told: dict[OpenEvent, Event], news: Collection[OpenEvent]
    ) -> tuple[Incident, Struct]:
        """With the ends of its first packet."""
        ranked = sorted(told, key=_gravity, reverse=True)
        lead = next((each for each in ranked if each in news and each.severity == ranked[0].severity), ranked[0])
        peers = self._peers(lead, [each for each in ranked if (each in news) == (lead in news)])
        wording = self._wording(sorted(peers, key=lambda each: not each.origin))
        own = told[lead]
        words = Words(own.sentence, own.expected, own.seen, own.technique)
        if len(peers) > 1 and any(each.origin for each in peers):
            words = wording.words()
        counting = [each for each in ranked if (each.severity > LOW) == (lead.severity > LOW)]
        also = [told[each].sentence for each in ranked if each not in peers and each.kind.topic is not Topic.CONNECTION]
        cited = self._cited(number for each in peers for number in each.numbers)
        described = Incident(
            id=incident.id,
            severity=own.severity,
            kind=own.kind,
            title=lead.kind.title,
            sentence=words.sentence,
            first_us=min(each.first_us for each in counting),
            last_us=max(each.last_us for each in counting),
            ended_us=max(each.ended_us for each in counting) if all(each.ended_us for each in counting) else 0,
            count=_records(each for each in counting if each.kind is lead.kind),
            source=own.source if wording.source != NOBODY else None,
            posed_as=own.posed_as,
            targets=list(dict.fromkeys(filter(None, (told[each].target for each in (*peers, *counting))))),
            expected=words.expected,
            seen=words.seen,
            also=[each for each in dict.fromkeys(also) if each != words.sentence][:MAX_ALSO],
            technique=words.technique,
            protocol=own.protocol,
            plot=_plot(lead, wording),
            lead=lead.id,
            events=by_time(told.values()),
            revision=max(1, incident.revision),
            **cited,
            **self._connection(wording, cited.get("frames", [])),
        )
        return described, wording.hit["ends"]

    def _peers(self, lead: OpenEvent, events: list[OpenEvent]) -> dict[OpenEvent, None]:
        """The events that the heading speaks of, as an ordered set. A sentence has room for only one value."""
        if lead.kind.topic is Topic.VALUE:
            return {lead: None}
        likeness = _likeness(lead)
        return {each: None for each in events if _likeness(each) == likeness}

    def _connection(self, wording: Wording, frames: list[int]) -> dict[str, Any]:
        ends = wording.hit["ends"]
        if not self.index or not ends["transport"]:
            return {}
        found: dict[str, Any] = {"transport": transport_name(int(ends["transport"]))}
        found["wireshark_filter"] = wireshark_filter(wording, frames)
        if ends["transport"] in (TCP, UDP):
            found["source_port"] = int(ends["source_port"]) or None
            found["target_port"] = int(ends["target_port"]) or None
        return found
