"""Many sources that do one thing in quick succession are forged, or part of one event. They share an incident."""

from __future__ import annotations

from dataclasses import dataclass, field

from coilwarden.incidents.open_events import OpenEvent, OpenIncident
from coilwarden.traffic.devices import DeviceKey
from coilwarden.traffic.records import SECOND_US

SUCCESSION_US = 30 * SECOND_US  # from one new source to the next
CROWD_AT_ONE_TARGET = 5  # of senders; any number of devices may answer one master
CROWD_ANYWHERE = 50
Member = tuple[OpenEvent, OpenIncident]


@dataclass
class Succession:
    """The sources of one cause, each of which came soon after the one before."""

    crowd: int  # how many make one
    last_us: int
    sources: set[DeviceKey] = field(default_factory=set)
    members: list[Member] = field(default_factory=list)  # from before it was a crowd


class Crowds:
    def __init__(self) -> None:
        self._successions: dict[tuple, Succession] = {}

    def successions(self, event: OpenEvent) -> list[Succession]:
        """Those that it is now part of. The last is a crowd, if any is."""
        places: list[tuple[DeviceKey | None, int]] = [(None, CROWD_ANYWHERE)]
        if not event.first.hit["from_device"]:
            places.insert(0, (event.target, CROWD_AT_ONE_TARGET))
        joined = []
        for place, crowd in places:
            succession = self._successions.get((event.cause, place))
            if not succession or abs(event.first_us - succession.last_us) > SUCCESSION_US:
                succession = self._successions[event.cause, place] = Succession(crowd, event.first_us)
            if event.source not in succession.sources:
                succession.sources.add(event.source)
                succession.last_us = event.first_us
            joined.append(succession)
            if len(succession.sources) >= crowd:
                break
        return joined

    def forget(self, now_us: int, quiet_us: int) -> None:
        self._successions = {
            key: each for key, each in self._successions.items() if abs(now_us - each.last_us) <= quiet_us
        }
