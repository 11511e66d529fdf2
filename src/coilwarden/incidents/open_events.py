"""Events and incidents while hits can still add to them."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct
from coilwarden.incidents import keys
from coilwarden.incidents.incident import Event, short_digest
from coilwarden.incidents.kinds import KIND_OF_SIGNATURE
from coilwarden.traffic.devices import DeviceKey
from coilwarden.traffic.hits import LOW
from coilwarden.traffic.kinds import Kind, Origin, Topic

MAX_NUMBERS = 10  # of frames or rows that an event cites


class Sample(NamedTuple):
    hit: Struct
    excess: float  # how far its value is past what was expected; with nothing expected, its size
    written: list[float]


@dataclass
class Support:
    """The records behind the events of one cause."""

    records: int = 0


class Sent(NamedTuple):
    """What alerts have said of an event."""

    severity: int = LOW - 1
    overshoot: float = 0.0
    ended_us: int = 0


@dataclass(eq=False)
class OpenEvent:
    key: tuple[int, ...]
    first: Sample
    worst: Sample
    last: Sample
    first_us: int
    last_us: int
    ended_us: int
    count: int
    withdrawn: int
    is_command: bool
    other_ports: bool  # than its first hit's
    other_points: bool
    numbers: list[int]
    origin: Origin | None = None  # None after a restart, until its check raises it again
    features: Array | None = None  # of its first record, for a classifier's reasons
    history: list[tuple] = field(default_factory=list)  # a time and a value; if it was predicted, a low and a high
    support: Support = field(default_factory=Support)
    returns: int = 0  # how often its cause had ended before
    told: Event | None = None  # as a store has it
    sent: Sent = Sent()  # noqa: RUF009

    @cached_property
    def id(self) -> str:
        return short_digest(repr((self.key, self.first_us, self.returns)))

    @property
    def kind(self) -> Kind:
        return KIND_OF_SIGNATURE[self.key[0] & 0xFF]

    @property
    def source(self) -> DeviceKey:
        """NOBODY if there is none, or many."""
        return DeviceKey(*self.key[keys.SOURCE])

    @property
    def target(self) -> DeviceKey:
        return DeviceKey(*self.key[keys.TARGET])

    @property
    def cause(self) -> tuple[int, ...]:
        return self.key[keys.CAUSE]

    @property
    def subject(self) -> tuple[int, ...]:
        return self.key[keys.SUBJECT]

    @property
    def blanks(self) -> int:
        return keys.blanks_of(self.key)

    @property
    def severity(self) -> int:
        _, needed = self.cause
        return self.key[0] >> 8 & 0xFF if self.support.records >= max(1, needed) else LOW

    @property
    def overshoot(self) -> float:
        """How far its worst value is past what was expected, in widths of that range."""
        if self.kind.topic is not Topic.VALUE:
            return 0.0
        ends = [end for end in (float(self.worst.hit["low"]), float(self.worst.hit["high"])) if math.isfinite(end)]
        width = max(ends) - min(ends) or abs(ends[0]) if ends else 0.0
        return max(0.0, self.worst.excess / (width or 1.0)) if ends else 0.0

    def extend(self, later: OpenEvent) -> None:
        if self.origin is None:  # its model may have changed, and with it the numbers of its channels
            self.first.hit["detail"] = self.worst.hit["detail"] = later.first.hit["detail"]
        self.origin = later.origin
        self.last_us = max(self.last_us, later.last_us)
        self.withdrawn += later.withdrawn
        if later.worst.excess > self.worst.excess:
            self.worst = later.worst
        if not later.count:
            self.ended_us = self.ended_us or later.ended_us
            return
        self.ended_us = later.ended_us
        self.count += later.count
        self.last = later.last
        one, other = self.first.hit, later.first.hit
        self.other_ports |= later.other_ports or bool(one["ends"]["target_port"] != other["ends"]["target_port"])
        self.other_points |= later.other_points or any(one[name] != other[name] for name in ("area", "address"))
        self.numbers = list(dict.fromkeys(self.numbers + later.numbers))[:MAX_NUMBERS]


@dataclass(eq=False)
class OpenIncident:
    id: str
    source: DeviceKey  # NOBODY for a crowd, and for what has no source
    family: Hashable
    first_us: int
    newest_us: int  # when its latest event began
    last_us: int
    takes_lead_up: bool = False
    events: dict[OpenEvent, None] = field(default_factory=dict)  # an ordered set, as the next is
    changed: dict[OpenEvent, None] = field(default_factory=dict)  # since it was stored
    supports: dict[tuple[int, ...], Support] = field(default_factory=dict)
    alarmed_subjects: set[tuple[int, ...]] = field(default_factory=set)  # of its alarms about values
    is_stored: bool = False
    revision: int = 0  # how often it was sent
    sent_severity: int = LOW - 1
    sent_s: float = -math.inf  # by the sensor's own clock

    @property
    def severity(self) -> int:
        return max(event.severity for event in self.events)

    def append(self, event: OpenEvent) -> None:
        target = event.target if event.kind.supported_by_target else ()
        event.support = self.supports.setdefault((*event.cause, *event.source, *target), Support())
        self.events[event] = None
        self.newest_us = max(self.newest_us, event.first_us)
        self.takes_lead_up |= event.kind.takes_lead_up and event.kind.family is not None
        self.count_in(event, event.count - event.withdrawn)

    def count_in(self, event: OpenEvent, records: int) -> None:
        severity = event.severity
        had_support = event.support.records != 0
        event.support.records += records
        self.last_us = max(self.last_us, event.last_us)
        self.changed[event] = None
        if had_support and event.severity != severity:
            self.changed |= {other: None for other in self.events if other.support is event.support}

    def remove(self, event: OpenEvent) -> None:
        event.support.records -= event.count - event.withdrawn
        del self.events[event]
        self.changed.pop(event, None)
