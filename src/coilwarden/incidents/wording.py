"""Events in words: the facts that their kind's sentence is made from, and their values."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from typing import Any

from coilwarden.base.kernels import Struct
from coilwarden.base.wording import listed
from coilwarden.incidents.keys import OTHER_POINTS, OTHER_TARGETS
from coilwarden.incidents.naming import DeviceNames, PointNames
from coilwarden.incidents.open_events import OpenEvent, Sample
from coilwarden.traffic.devices import NOBODY, DeviceKey
from coilwarden.traffic.kinds import Facts, Origin, Topic, Words
from coilwarden.traffic.records import ABSENT, SECOND_US
from coilwarden.wire.protocols.registry import function_name, protocol_title
from coilwarden.wire.services import service_name

MAX_NAMED_TARGETS = 3  # in a sentence


class Wording:
    """Of one event, or of several that differ only in their devices, services and points. The first is the example."""

    def __init__(self, events: list[OpenEvent], names: DeviceNames) -> None:
        self._events = events
        self._event = events[0]
        self._names = names
        self._origin = self._event.origin or Origin()
        self._is_value = self._event.kind.topic is Topic.VALUE
        self.hit = (self._event.worst if self._is_value else self._event.first).hit
        self.points = PointNames(self.hit, names.tags, self._origin.field_names)
        self.source = self._event.source if len({event.source for event in events}) == 1 else NOBODY
        self.count = sum(event.count for event in events)
        self.other_ports = any(event.other_ports for event in events) or self._varies(
            lambda hit: hit["ends"]["target_port"]
        )

    def _varies(self, part_of: Callable[[Struct], Hashable]) -> bool:
        return len(self._events) > 1 and len({part_of(event.first.hit) for event in self._events}) > 1

    def _source_text(self) -> str:
        posed_as = self.hit["posed_as"].item()
        if self.hit["borrowed"] and self.source == posed_as:
            return f"A machine posing as {self._names.called(posed_as)}"
        if self.hit["borrowed"] and self.source != NOBODY:
            return f"{self._names.called(self.source)}, posing as {self._names.called(posed_as)},"
        if self.source != NOBODY:
            return self._names.called(self.source)
        example = self.hit["ends"]["source"].item()
        return "Many addresses" if example == NOBODY else f"Many addresses, such as {self._names.called(example)},"

    def targets(self) -> list[DeviceKey]:
        return list(dict.fromkeys(event.first.hit["ends"]["target"].item() for event in self._events))

    def _target_text(self, targets: list[DeviceKey]) -> str:
        if any(event.blanks & OTHER_TARGETS for event in self._events):
            return f"{self._names.called(targets[0])} and many other devices"
        if len(targets) <= MAX_NAMED_TARGETS:
            return listed([self._names.called(target) for target in targets])
        return f"{self._names.called(targets[0])} and {len(targets) - 1:,} other devices"

    def words(self) -> Words:
        events, hit = self._events, self.hit
        targets = self.targets()
        code = int(hit["protocol"])
        protocol = protocol_title(code)
        function = function_name(code, int(hit["function"]), int(hit["subfunction"])) if protocol else ""
        unit = "" if hit["unit"] == ABSENT else f", unit {hit['unit']}"
        posed_as = hit["posed_as"].item()
        other_points = any(event.other_points for event in events)
        other_points = other_points or self._varies(lambda hit: (hit["area"], hit["address"]))
        facts = Facts(
            hit=hit,
            origin=self._origin,
            severity=self._event.severity,
            count=self.count,
            withdrawn=sum(event.withdrawn for event in events),
            worst=float(max((event.worst for event in events), key=lambda sample: sample.excess).hit["value"]),
            worst_hits=[event.worst.hit for event in events],
            has_ended=all(event.ended_us for event in events),
            duration_s=max(event.last_us - event.first_us for event in events) / SECOND_US,
            source=self._source_text(),
            target=self._target_text(targets),
            posed_as="" if posed_as == NOBODY else self._names.called(posed_as),
            has_source=bool(self._names.text(self.source)),
            has_target=bool(self._names.text(targets[0])),
            service=service_name(int(hit["ends"]["transport"]), int(hit["ends"]["target_port"]), code),
            protocol=protocol,
            function=function,
            request=f"{protocol} {function}{unit}",
            points=self.points.name(),
            other_ports=self.other_ports,
            other_points=other_points,
            features=self._event.features,
            amount=self.points.amount,
            usual_range=self.points.usual_range(),
            place_name=self._names.place,
            point_name=self.points.short_name,
        )
        words = self._event.kind.words(facts)
        if self._is_value and (course := self.values_text()):
            words = words._replace(seen=course)
        if self._is_value and self._event.blanks & OTHER_POINTS:
            words = words._replace(sentence=f"{words.sentence}, as did other points")
        return words._replace(technique=words.technique or self._event.kind.technique)

    def _number(self, sample: Sample) -> float | None:
        if sample.written:
            _, value = self.points.written(sample.written)[0]
        else:
            value = float(sample.hit["value"]) if self._is_value else math.nan
        return value * self.points.tag.scale if math.isfinite(value) else None

    def _of_samples(self, fact_of: Callable[[Sample], Any]) -> list[Any]:
        """The first, the worst and the last."""
        event = self._event
        first = fact_of(event.first)
        return [
            first if sample is event.first else fact_of(sample) for sample in (event.first, event.worst, event.last)
        ]

    def values(self) -> list[float | None]:
        return self._of_samples(self._number)

    def values_text(self) -> str:
        """Empty where there are none, or the sentence has the only one."""
        if self._is_value:
            first, worst, last = self._of_samples(lambda sample: self.points.amount(float(sample.hit["value"])))
        elif self._event.first.written and not self._event.other_points:
            first, worst, last = self._of_samples(lambda sample: self.points.written_text(sample.written))
        else:
            return ""
        if first == worst == last:
            return "" if self._is_value else first
        return f"first {first}; {'worst' if self._is_value else 'largest'} {worst}; last {last}"
