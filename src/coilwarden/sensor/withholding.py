"""What a learning sensor does not take as normal: excluded hosts, and all that raised an alert."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import fields, replace
from typing import Any

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.baseline.access.kinds import NEW_COMMAND, NEW_DEVICE, NEW_MASTER, STRANGER
from coilwarden.engine.exclusions import Exclusions
from coilwarden.incidents.open_events import OpenEvent, OpenIncident
from coilwarden.traffic.devices import DEVICE_KEY, NOBODY, DeviceKey, device_text
from coilwarden.traffic.hits import MEDIUM
from coilwarden.traffic.records import Traffic

MAX_REMEMBERED = 1000  # strangers, and scanners. Of any others, only the records that raised alerts are left out.


def records_where(traffic: Traffic, keeps: Callable[[Array], Array]) -> Traffic:
    """`keeps` chooses from each of its arrays that has ends and times."""
    arrays = {each.name: getattr(traffic, each.name) for each in fields(traffic)}
    kept: dict[str, Any] = {
        name: rows[keeps(rows)]
        for name, rows in arrays.items()
        if isinstance(rows, np.ndarray) and {"ends", "time_us"} <= set(rows.dtype.names or ())
    }
    return replace(traffic, **kept)


def _is_stranger(event: OpenEvent) -> bool:
    is_strangers_command = event.kind is NEW_COMMAND and event.first.hit["detail"] == STRANGER
    return is_strangers_command or event.kind is NEW_MASTER or event.kind is NEW_DEVICE


def _is(devices: Array, device: DeviceKey) -> Array:
    return devices == np.array(device, DEVICE_KEY)


def _raised(event: OpenEvent, rows: Array) -> Array:
    """The records that may have raised it."""
    ends = rows["ends"]
    client, server = ("target", "source") if event.first.hit["from_device"] else ("source", "target")
    found = _is(ends[client], event.source) & (rows["time_us"] >= event.first_us) & (rows["time_us"] <= event.last_us)
    if event.target != NOBODY:
        found &= _is(ends[server], event.target)
    if event.is_command:  # the same master's polls are still learned
        is_message = "operation" in (rows.dtype.names or ())
        found &= rows["operation"] == event.first.hit["operation"] if is_message else False
    return found


class Withheld:
    def __init__(self, exclusions: Exclusions) -> None:
        self.scanners: list[str] = []
        self._exclusions = exclusions
        self._strangers: set[DeviceKey] = set()
        self._events: list[OpenEvent] = []

    @property
    def strangers(self) -> Array:
        return np.array(sorted(self._strangers), DEVICE_KEY)

    def release(self) -> None:
        """A stranger that the baseline still lacks will raise its alerts again."""
        self._strangers.clear()

    def note(self, changed: Iterable[OpenIncident]) -> None:
        events = (event for incident in changed for event in incident.changed)
        self._events = []
        for event in events:
            if event.severity < MEDIUM or event.source == NOBODY:
                continue
            if _is_stranger(event) and len(self._strangers) < MAX_REMEMBERED:
                self._strangers.add(event.source)
            if event.source not in self._strangers:
                self._events.append(event)
            source = device_text(event.source)
            is_scanner = event.kind.name in ("scan", "flood")
            if is_scanner and source not in self.scanners and len(self.scanners) < MAX_REMEMBERED:
                self.scanners.append(source)

    def without(self, traffic: Traffic) -> Traffic:
        is_needed = len(traffic.frames) and (self._exclusions or self._strangers or self._events)
        return records_where(traffic, self._keeps) if is_needed else traffic

    def _keeps(self, rows: Array) -> Array:
        kept = self._exclusions.keeps(rows)
        if not len(rows):
            return kept
        for stranger in self._strangers:
            kept &= ~_is(rows["ends"]["source"], stranger)
        start_us = rows["time_us"].min()
        for event in self._events:
            if event.last_us >= start_us:
                kept &= ~_raised(event, rows)
        return kept
