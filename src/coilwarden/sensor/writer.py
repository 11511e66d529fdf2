"""All that a sensor writes to its store. While the store cannot be written it waits here, and alerts still go out."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import msgspec

from coilwarden.incidents.incident import Incident
from coilwarden.sensor.database import StoreError
from coilwarden.sensor.reserve import Reserve
from coilwarden.sensor.store import Store, Update

RETRY_S = 1.0
RESERVE_EVERY_S = 5.0  # in case the sensor is killed
MAX_WAITING = 10_000  # incidents, and alerts
MAX_WAITING_EVIDENCE_BYTES = 64 << 20
LOST_INCIDENTS = "incidents not stored while the store could not be written, the least severe first"
LOST_ALERTS = "alerts that a receiver may not get as the store could not be written, the least severe first"
LOST_RESERVE = "reserves with incidents that were not stored, and that could not be read"
LOST_EVIDENCE = "events whose packets were not kept while the store could not be written"


class _Unstored(NamedTuple):
    """What a reserve holds."""

    updates: list[Update]
    alerts: dict[int, Incident]
    delivered: dict[str, int]


def _merged(earlier: Update, later: Update) -> Update:
    events = {event.id: (event, memory) for update in (earlier, later) for event, memory in update.events or ()}
    return replace(
        later,
        events=list(events.values()),
        evidence=earlier.evidence | later.evidence,
        reopens=earlier.reopens or later.reopens,
    )


class StoreWriter:
    """Senders' threads may read alerts and mark them. All else is for the sensor's own thread."""

    def __init__(self, store: Store, reserve: Reserve | None = None) -> None:
        self.store = store
        self.trouble = ""
        self.failing_since_s: float | None = None
        self.lost: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._updates: dict[str, Update] = {}
        self._evidence_bytes = 0
        self._alerts: dict[int, Incident] = {}  # not yet stored, by number
        self._writes: dict[str, Callable[[], object]] = {}
        self._stored_number = self._offered_number = store.last_alert_number()
        self._delivered = store.delivered()
        self._stored_delivered = dict(self._delivered)
        self._retry_s = 0.0
        self._reserve = reserve
        self._reserve_due_s = 0.0
        self.is_reserved = False  # all that waits
        if reserve and reserve.content:
            self._take_over(reserve.content)

    def _take_over(self, content: bytes) -> None:
        """What the last run could not store."""
        try:
            unstored = msgspec.msgpack.decode(content, type=_Unstored)
        except msgspec.DecodeError:
            self.lost[LOST_RESERVE] += 1
            return
        self._updates = {update.incident.id: update for update in unstored.updates}
        self._alerts = {number: alert for number, alert in unstored.alerts.items() if number > self._stored_number}
        self._offered_number = max(self._alerts, default=self._stored_number)
        for sink, number in unstored.delivered.items():
            self._delivered[sink] = max(number, self._delivered.get(sink, 0))
        self.flush()

    def reserve(self) -> None:
        """Put the incidents that wait in the reserve, with their packets if there is room."""
        if not self._reserve or not self._updates:
            return
        with self._lock:
            whole = _Unstored(list(self._updates.values()), self._alerts, dict(self._delivered))
        bare = whole._replace(updates=[replace(update, evidence={}) for update in whole.updates])
        self.is_reserved = any(self._reserve.keep(msgspec.msgpack.encode(each)) for each in (whole, bare))

    @property
    def waiting_incidents(self) -> int:
        return len(self._updates)

    def has(self, identity: str) -> bool:
        with suppress(StoreError):
            return identity in self._updates or self.store.has(identity)
        return False

    def put(self, updates: Iterable[Update], alerts: Iterable[Incident]) -> None:
        """Receivers see an alert only after a try at storing it."""
        for update in updates:
            self._hold(update)
            self.is_reserved = False
        numbered = dict(enumerate(alerts, self._offered_number + 1))
        with self._lock:
            # First, so that a receiver which keeps up gets every new one.
            self.lost[LOST_ALERTS] += _drop_least(self._alerts, lambda alert: alert.level)
            self._alerts |= numbered
        self.flush()
        with self._lock:
            self._offered_number += len(numbered)
        self.lost[LOST_INCIDENTS] += _drop_least(self._updates, lambda update: update.incident.level)

    def _hold(self, update: Update) -> None:
        if self.trouble and self._evidence_bytes > MAX_WAITING_EVIDENCE_BYTES:
            self.lost[LOST_EVIDENCE] += len(update.evidence)
            update = replace(update, evidence={})
        self._evidence_bytes += sum(map(len, update.evidence.values()))
        earlier = self._updates.get(update.incident.id)
        self._updates[update.incident.id] = _merged(earlier, update) if earlier else update

    def write(self, name: str, write: Callable[[], object]) -> None:
        """At the next flush that works. A later write of the same name takes its place."""
        self._writes[name] = write

    def set_fact(self, name: str, fact: Any) -> None:
        self.write(name, partial(self.store.set_fact, name, fact))

    def flush(self) -> bool:
        """Whether all is stored."""
        now_s = self.store.clocks.steady_s()
        if now_s < self._retry_s:
            return False
        try:
            self._flush()
        except StoreError as error:
            if self.failing_since_s is None:
                self.failing_since_s = now_s
            self.trouble = str(error)
            if not self.is_reserved and now_s >= self._reserve_due_s:
                self._reserve_due_s = now_s + RESERVE_EVERY_S
                self.reserve()
            self._retry_s = self.store.clocks.steady_s() + RETRY_S
            return False
        self.trouble = ""
        self.failing_since_s = None
        return True

    def _flush(self) -> None:
        with self._lock:
            delivered = dict(self._delivered)
        if self._updates or self._alerts or delivered != self._stored_delivered:
            self.store.put(self._updates.values(), self._alerts, delivered)
            with self._lock:
                self._stored_number = max(self._alerts, default=self._stored_number)
                self._alerts = {}
            self._updates = {}
            self._evidence_bytes = 0
            self._stored_delivered = delivered
        if self._reserve and self._reserve.content:
            self._reserve.keep(b"")
        for name, write in list(self._writes.items()):
            write()
            del self._writes[name]

    def enrol(self, sink: str) -> None:
        """A sink that is new gets only what comes from now on."""
        with self._lock:
            self._delivered.setdefault(sink, self._offered_number)

    def _place_of(self, sink: str) -> tuple[int, int, list[tuple[int, Incident]]]:
        """The number of its last alert and of the last that is stored, and those for it that are not stored."""
        with self._lock:
            after = self._delivered[sink]
            waiting = [each for each in self._alerts.items() if after < each[0] <= self._offered_number]
            return after, self._stored_number, waiting

    def undelivered(self, sink: str, most: int) -> list[tuple[int, Incident]]:
        after, stored_number, waiting = self._place_of(sink)
        stored = self.store.alerts_after(after, most) if after < stored_number else []
        return stored or waiting[:most]

    def owed(self, sink: str) -> int:
        after, stored_number, waiting = self._place_of(sink)
        return len(waiting) + (self.store.count_alerts_after(after) if after < stored_number else 0)

    def mark_delivered(self, sink: str, number: int) -> None:
        with self._lock:
            self._delivered[sink] = number


def _drop_least(waiting: dict[Any, Any], level_of: Callable[[Any], int]) -> int:
    """The least severe, and of those the oldest. Returns how many."""
    excess = len(waiting) - MAX_WAITING
    if excess <= 0:
        return 0
    for key in sorted(waiting, key=lambda key: level_of(waiting[key]))[:excess]:
        del waiting[key]
    return excess
