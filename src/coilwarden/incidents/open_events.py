"""Events and incidents while hits can still add to them."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct
from coilwarden.incidents import keys
from coilwarden.incidents.incident import Event, short_digest
from coilwarden.incidents.kinds import KIND_OF_SIGNATURE
from coilwarden.traffic.devices import DeviceKey
from coilwarden.traffic.hits import HIT, LOW
from coilwarden.traffic.kinds import Kind, Origin, Topic

MAX_NUMBERS = 10  # of frames or rows that an event cites


class Sample(NamedTuple):
    record: bytes  # of its hit. NumPy's own copy is several times larger, and slow to make.
    excess: float  # how far its value is past what was expected; with nothing expected, its size
    written: Sequence[float]

    @property
    def hit(self) -> Struct:
        return np.frombuffer(self.record, HIT)[0]

    def with_hit(self, **fields: float) -> Sample:
        hits = np.frombuffer(bytearray(self.record), HIT)
        for name, value in fields.items():
            hits[name] = value
        return self._replace(record=hits.tobytes())


@dataclass(slots=True)
class Support:
    """The records behind the events of one cause."""

    records: int = 0


class Sent(NamedTuple):
    """What alerts have said of an event."""

    severity: int = LOW - 1
    overshoot: float = 0.0
    ended_us: int = 0


class Evidence(NamedTuple):
    """When an event's packets were stored."""

    cited: int = 0  # frames that it had then
    takes: int = 0  # since
    size: int = 0  # in bytes


@dataclass(eq=False, slots=True)
class OpenEvent:
    key: tuple[int, ...]
    first: Sample
    worst: Sample
    last: Sample
    numbers: list[int]
    first_us: int
    last_us: int
    ended_us: int
    count: int
    withdrawn: int
    is_command: bool
    other_ports: bool  # than its first hit's
    other_points: bool
    origin: Origin | None = None  # None after a restart, until its check raises it again
    features: Array | None = None  # of its first record, for a classifier's reasons
    history: Sequence[tuple] = ()  # a time and a value; if it was predicted, a low and a high
    support: Support | None = None  # once it is in an incident
    returns: int = 0  # how often its cause had ended before
    told: Event | None = None  # as a store has it
    sent: Sent = Sent()  # noqa: RUF009
    evidence: Evidence | None = None
    # The rest are parts of its key.
    kind: Kind = field(init=False)
    is_value: bool = field(init=False)
    cause: tuple[int, ...] = field(init=False)
    source: DeviceKey = field(init=False)  # NOBODY if there is none, or many
    target: DeviceKey = field(init=False)

    def __post_init__(self) -> None:
        key: Any = self.key
        self.kind = KIND_OF_SIGNATURE[key[0] & 0xFF]
        self.is_value = self.kind.topic is Topic.VALUE
        self.cause = key[keys.CAUSE]
        self.source = key[keys.SOURCE]
        self.target = key[keys.TARGET]

    @property
    def id(self) -> str:
        return self.told.id if self.told else short_digest(repr((self.key, self.first_us, self.returns)))

    @property
    def subject(self) -> tuple[int, ...]:
        return self.key[keys.SUBJECT]

    @property
    def blanks(self) -> int:
        return self.key[keys.BLANKS]

    @property
    def model(self) -> int:
        return self.key[0] >> 16 & 0xFF

    @property
    def full_severity(self) -> int:
        """That of its hits, which it has once enough records support it."""
        return self.key[0] >> 8 & 0xFF

    @property
    def needed_records(self) -> int:
        return self.key[1] or 1

    @property
    def severity(self) -> int:
        return self.full_severity if self.support and self.support.records >= self.needed_records else LOW

    @property
    def overshoot(self) -> float:
        """How far its worst value is past what was expected, in widths of that range."""
        if not self.is_value:
            return 0.0
        hit = self.worst.hit
        ends = [end for end in (float(hit["low"]), float(hit["high"])) if math.isfinite(end)]
        if not ends:
            return 0.0
        width = max(ends) - min(ends) or abs(ends[0]) or 1.0
        return max(0.0, self.worst.excess / width)

    def extend(self, later: OpenEvent) -> None:
        if self.origin is None:  # its model may have changed, and with it the numbers of its channels
            detail = later.first.hit["detail"]
            self.first = self.first.with_hit(detail=detail)
            self.worst = self.worst.with_hit(detail=detail)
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
        self.other_points |= later.other_points or bool(
            one["area"] != other["area"] or one["address"] != other["address"]
        )
        if len(self.numbers) < MAX_NUMBERS:
            self.numbers = list(dict.fromkeys(self.numbers + later.numbers))[:MAX_NUMBERS]


@dataclass(eq=False, slots=True)
class OpenIncident:
    id: str
    source: DeviceKey  # NOBODY for a crowd, and for what has no source
    family: Hashable
    first_us: int
    newest_us: int  # when its latest event began
    last_us: int
    takes_lead_up: bool = False
    events: dict[OpenEvent, None] = field(default_factory=dict)  # an ordered set, as the next is
    changed: dict[OpenEvent, None] = field(default_factory=dict)  # since a publisher last looked
    supports: dict[tuple, Support] = field(default_factory=dict)
    alarmed_subjects: set[tuple[int, ...]] = field(default_factory=set)  # of its alarms about values
    is_stored: bool = False
    revision: int = 0  # how often it was sent
    sent_severity: int = LOW - 1
    sent_s: float = -math.inf  # by the sensor's own clock

    @property
    def severity(self) -> int:
        return max([event.severity for event in self.events], default=LOW)

    def append(self, event: OpenEvent) -> None:
        kind = event.kind
        supporters = event.cause, event.source, kind.supported_by_target and event.target
        event.support = self.supports.get(supporters) or self.supports.setdefault(supporters, Support())
        self.events[event] = None
        if event.first_us > self.newest_us:
            self.newest_us = event.first_us
        if kind.takes_lead_up and kind.family is not None:
            self.takes_lead_up = True
        self.count_in(event, event.count - event.withdrawn)

    def count_in(self, event: OpenEvent, records: int) -> None:
        support = event.support
        assert support
        before = support.records
        support.records += records
        if event.last_us > self.last_us:
            self.last_us = event.last_us
        self.changed[event] = None
        needed = event.needed_records
        if before and (before >= needed) != (support.records >= needed) and event.full_severity > LOW:
            self.changed |= {other: None for other in self.events if other.support is support}

    def remove(self, event: OpenEvent) -> None:
        assert event.support
        event.support.records -= event.count - event.withdrawn
        del self.events[event]
        self.changed.pop(event, None)
