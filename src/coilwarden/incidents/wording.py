"""Events in words: the facts that their kind's sentence is made from, and their values."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from coilwarden.base.wording import listed
from coilwarden.incidents.keys import OTHER_POINTS, OTHER_TARGETS
from coilwarden.incidents.naming import DeviceNames, PointNames
from coilwarden.incidents.open_events import OpenEvent, Sample
from coilwarden.traffic.devices import NOBODY, DeviceKey
from coilwarden.traffic.kinds import Facts, Origin, Words
from coilwarden.traffic.records import ABSENT, SECOND_US
from coilwarden.wire.protocols.registry import function_name, protocol_title
from coilwarden.wire.services import service_name

MAX_NAMED_TARGETS = 3  # in a sentence
_service_name = lru_cache(maxsize=1024)(service_name)


@lru_cache(maxsize=1024)
def _request_names(code: int, function: int, subfunction: int, unit: int) -> tuple[str, str, str]:
    """Of the protocol, the function, and both with the unit."""
    protocol = protocol_title(code)
    name = function_name(code, function, subfunction) if protocol else ""
    return protocol, name, f"{protocol} {name}" if unit == ABSENT else f"{protocol} {name}, unit {unit}"


class Wording:
    """Of one event. Its heading may speak of `others` too, which differ only in their devices, services and points."""

    def __init__(self, event: OpenEvent, names: DeviceNames, others: Sequence[OpenEvent] = ()) -> None:
        self._event = event
        self._others = others
        self._names = names
        self._origin = event.origin or Origin()
        first = event.first.hit
        self.hit = event.worst.hit if event.is_value else first
        self.points = PointNames(self.hit, names.tags, self._origin.field_names)
        self.posed_as = self.hit["posed_as"].item()
        self.source = event.source
        self.count = event.count
        self.other_ports = event.other_ports
        self._other_points = event.other_points
        self._blanks = event.blanks
        _, target, _, port, _ = first["ends"].item()
        targets = {target: None}
        for other in others:
            hit = other.first.hit
            _, other_target, _, other_port, _ = hit["ends"].item()
            targets[other_target] = None
            self.count += other.count
            self._blanks |= other.blanks
            if other.source != event.source:
                self.source = NOBODY
            if other.other_ports or other_port != port:
                self.other_ports = True
            if other.other_points or hit["area"] != first["area"] or hit["address"] != first["address"]:
                self._other_points = True
        self.targets: list[DeviceKey] = list(targets)

    def _source_text(self) -> str:
        called = self._names.called
        if self.hit["borrowed"] and self.source == self.posed_as:
            return f"A machine posing as {called(self.posed_as)}"
        if self.hit["borrowed"] and self.source != NOBODY:
            return f"{called(self.source)}, posing as {called(self.posed_as)},"
        if self.source != NOBODY:
            return called(self.source)
        example = self.hit["ends"]["source"].item()
        return "Many addresses" if example == NOBODY else f"Many addresses, such as {called(example)},"

    def _target_text(self) -> str:
        first = self._names.called(self.targets[0])
        if self._blanks & OTHER_TARGETS:
            return f"{first} and many other devices"
        if len(self.targets) > MAX_NAMED_TARGETS:
            return f"{first} and {len(self.targets) - 1:,} other devices"
        return first if len(self.targets) == 1 else listed([self._names.called(target) for target in self.targets])

    def _facts(self) -> Facts:
        event = self._event
        hit = self.hit
        code = int(hit["protocol"])
        protocol, function, request = _request_names(
            code, int(hit["function"]), int(hit["subfunction"]), int(hit["unit"])
        )
        ends = hit["ends"]
        worst = event.worst
        withdrawn = event.withdrawn
        has_ended = bool(event.ended_us)
        duration_us = event.last_us - event.first_us
        for other in self._others:
            if other.worst.excess > worst.excess:
                worst = other.worst
            withdrawn += other.withdrawn
            has_ended = has_ended and bool(other.ended_us)
            duration_us = max(duration_us, other.last_us - other.first_us)
        worst_hits = [each.worst.hit for each in (event, *self._others)]
        return Facts(
            hit=hit,
            origin=self._origin,
            severity=event.severity,
            count=self.count,
            withdrawn=withdrawn,
            worst=float(worst.hit["value"]),
            worst_hits=worst_hits,
            has_ended=has_ended,
            duration_s=duration_us / SECOND_US,
            source=self._source_text(),
            target=self._target_text(),
            posed_as="" if self.posed_as == NOBODY else self._names.called(self.posed_as),
            has_source=bool(self._names.text(self.source)),
            has_target=bool(self._names.text(self.targets[0])),
            service=_service_name(int(ends["transport"]), int(ends["target_port"]), code),
            protocol=protocol,
            function=function,
            request=request,
            points=self.points.name,
            other_ports=self.other_ports,
            other_points=self._other_points,
            features=event.features,
            amount=self.points.amount,
            usual_range=self.points.usual_range(),
            place_name=self._names.place,
            point_name=self.points.short_name,
        )

    def words(self) -> Words:
        event = self._event
        sentence, expected, seen, technique, detail = event.kind.words(self._facts())
        if event.is_value:
            seen = self.values_text() or seen
            if event.blanks & OTHER_POINTS:
                sentence += ", as did other points"
        return Words(sentence, expected, seen, technique or event.kind.technique, detail)

    def _number(self, sample: Sample) -> float | None:
        if sample.written:
            _, value = self.points.written(sample.written)[0]
        else:
            value = float(sample.hit["value"]) if self._event.is_value else math.nan
        return value * self.points.tag.scale if math.isfinite(value) else None

    def _of_samples(self, fact_of: Callable[[Sample], Any]) -> tuple[Any, Any, Any]:
        """The first, the worst and the last."""
        event = self._event
        first = fact_of(event.first)
        worst = first if event.worst is event.first else fact_of(event.worst)
        return first, worst, first if event.last is event.first else fact_of(event.last)

    def values(self) -> tuple[float | None, float | None, float | None]:
        return self._of_samples(self._number)

    def values_text(self) -> str:
        """Empty where there are none, or the sentence has the only one."""
        event = self._event
        if event.is_value:
            first, worst, last = self._of_samples(lambda sample: self.points.amount(float(sample.hit["value"])))
        elif event.first.written and not event.other_points:
            first, worst, last = self._of_samples(lambda sample: self.points.written_text(sample.written))
        else:
            return ""
        if first == worst == last:
            return "" if event.is_value else first
        return f"first {first}; {'worst' if event.is_value else 'largest'} {worst}; last {last}"
