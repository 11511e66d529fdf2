"""Silences and faults that were going on when the sensor last ended. No check remembers them, so they end here."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.baseline.access.kinds import ALL_SILENT, SILENCE
from coilwarden.checks.goose_kinds import SILENT_PUBLISHER
from coilwarden.checks.sensor import CAPTURE_STOPPED, STORE_FAILING, TAP_SILENT
from coilwarden.incidents.open_events import OpenEvent, OpenIncident
from coilwarden.incidents.tracker import Tracker
from coilwarden.traffic.devices import NOBODY, DeviceKey
from coilwarden.traffic.kinds import Origin
from coilwarden.traffic.records import SECOND_US, Traffic

_SILENCES = (SILENCE, ALL_SILENT, SILENT_PUBLISHER)
_FAULTS = (TAP_SILENT, CAPTURE_STOPPED, STORE_FAILING)
_Speech = tuple[DeviceKey, DeviceKey, int]  # who spoke, to whom, and in which protocol


def _first_heard_us(messages: Array, silences: Collection[OpenEvent]) -> dict[_Speech, int]:
    """Also with nobody as the speaker, which is how a silence of all traffic is kept."""
    masters, devices = messages["ends"]["source"], messages["ends"]["target"]
    from_master = messages["from_master"] != 0
    # By a part of each address, which spares the loop nearly every message.
    is_awaited = np.isin(np.where(from_master, devices["low"], masters["low"]), [each.target[1] for each in silences])
    if all(each.source != NOBODY for each in silences):
        is_awaited &= np.isin(
            np.where(from_master, masters["low"], devices["low"]), [each.source[1] for each in silences]
        )
    heard_us: dict[_Speech, int] = {}
    columns = masters, devices, from_master, messages["protocol"], messages["time_us"]
    for master, device, is_masters, protocol, time_us in zip(
        *(each[is_awaited].tolist() for each in columns), strict=True
    ):
        speaker, listener = (master, device) if is_masters else (device, master)
        heard_us.setdefault((speaker, listener, protocol), time_us)
        heard_us.setdefault((NOBODY, listener, protocol), time_us)
    return heard_us


class Unended:
    def __init__(self, tracker: Tracker) -> None:
        """The tracker has only what was restored from the store."""
        self._tracker = tracker
        self._silences = self._restored(_SILENCES)
        self._faults = self._restored(_FAULTS)

    def _restored(self, kinds: Collection[int]) -> dict[OpenEvent, OpenIncident]:
        incidents = self._tracker.incidents.values()
        return {
            event: each for each in incidents for event in each.events if event.kind in kinds and not event.ended_us
        }

    def hear(self, traffic: Traffic, is_storing: bool) -> None:
        """An event that has its origin again was raised anew, and whatever did so will end it."""
        if self._faults and len(traffic.frames):
            for event in [each for each in self._faults if is_storing or each.kind is not STORE_FAILING]:
                self._end(event, self._faults.pop(event), int(traffic.frames["time_us"][0]))
        if self._silences and len(traffic.messages):
            heard_us = _first_heard_us(traffic.messages, self._silences)
            for event in list(self._silences):
                time_us = heard_us.get((event.source, event.target, int(event.first.hit["protocol"])), 0)
                if time_us or event.origin:
                    self._end(event, self._silences.pop(event), time_us)

    def _end(self, event: OpenEvent, incident: OpenIncident, time_us: int) -> None:
        if event.origin or not event.told:
            return
        event.origin = Origin(event.told.seen)  # that of a fault is named after its cause
        event.ended_us = event.last_us = max(time_us, event.last_us)
        length_s = (event.ended_us - event.first_us) / SECOND_US
        if event.kind in _FAULTS:  # it is raised when it has lasted for a while
            length_s += float(event.first.hit["value"])
        event.worst = event.worst.with_hit(value=length_s)
        incident.count_in(event, 0)
        self._tracker.changed[incident.id] = incident
