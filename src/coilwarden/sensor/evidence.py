"""Which events get their packets stored, and when those are taken from the recent ones."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice

from coilwarden.incidents.open_events import MAX_NUMBERS, Evidence, OpenEvent, OpenIncident
from coilwarden.sensor.recent_packets import RecentPackets
from coilwarden.traffic.hits import MEDIUM

MAX_EVIDENCED_EVENTS = 100  # of an incident; its lead has its packets all the same
TAKES = 2  # by the second, the answers have come too
STORED = Evidence(MAX_NUMBERS, TAKES)  # of an event from before a restart, whose first packets must stay
MISSED = "events whose packets were gone before they could be stored"


def evidenced(incident: OpenIncident, events: Iterable[OpenEvent], lead: str = "") -> list[OpenEvent]:
    """Those of the events that get any packets."""
    earliest = set(islice(incident.events, MAX_EVIDENCED_EVENTS))
    return [
        event
        for event in events
        if (event in earliest and event.severity >= MEDIUM) or (event.told and event.told.id == lead)
    ]


def awaits_packets(event: OpenEvent) -> bool:
    return event.evidence is not None and event.evidence.takes < TAKES


class Collector:
    def __init__(self) -> None:
        self.packets = RecentPackets()
        self.missed = 0

    def take(self, events: Iterable[OpenEvent]) -> dict[OpenEvent, bytes]:
        """The captures that differ from what was taken before."""
        captures = {}
        for event in events:
            cited, takes, size = event.evidence or Evidence()
            if len(event.numbers) > cited:
                takes = 0
            if not event.numbers or takes >= TAKES:
                continue
            capture = self.packets.capture(event.numbers)
            if not capture:
                self.missed += event.evidence is None
                event.evidence = Evidence(MAX_NUMBERS, TAKES, size)
                continue
            event.evidence = Evidence(len(event.numbers), takes + 1, len(capture))
            if len(capture) > size or len(event.numbers) > cited:
                captures[event] = capture
        return captures
