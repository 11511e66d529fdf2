"""Many sources that do one thing in quick succession are forged, or part of one event. They share an incident."""

from __future__ import annotations

from dataclasses import dataclass

from coilwarden.incidents.open_events import OpenEvent, OpenIncident
from coilwarden.traffic.devices import DeviceKey
from coilwarden.traffic.records import SECOND_US

SUCCESSION_US = 30 * SECOND_US  # from one new source to the next
CROWD_AT_ONE_TARGET = 5  # of senders; any number of devices may answer one master
CROWD_ANYWHERE = 50
Member = tuple[OpenEvent, OpenIncident]


@dataclass(slots=True)
class Succession:
    """The sources of one cause, each of which came soon after the one before."""

    crowd: int  # how many make one
    last_us: int
    sources: set[DeviceKey]
    members: list[Member]  # from before it was a crowd


class Crowds:
    def __init__(self) -> None:
        self._successions: dict[tuple, Succession] = {}

    def successions(self, event: OpenEvent, is_from_device: bool) -> list[Succession]:
        """Those that it is now part of. The last is a crowd, if any is."""
        if is_from_device:
            return [self._joined(event, None, CROWD_ANYWHERE)]
        at_target = self._joined(event, event.target, CROWD_AT_ONE_TARGET)
        if len(at_target.sources) >= CROWD_AT_ONE_TARGET:
            return [at_target]
        return [at_target, self._joined(event, None, CROWD_ANYWHERE)]

    def _joined(self, event: OpenEvent, target: DeviceKey | None, crowd: int) -> Succession:
        place = event.cause, target
        succession = self._successions.get(place)
        if not succession or abs(event.first_us - succession.last_us) > SUCCESSION_US:
            succession = self._successions[place] = Succession(crowd, event.first_us, {event.source}, [])
        elif event.source not in succession.sources:
            succession.sources.add(event.source)
            succession.last_us = event.first_us
        return succession

    def forget(self, now_us: int, quiet_us: int) -> None:
        self._successions = {
            key: each for key, each in self._successions.items() if abs(now_us - each.last_us) <= quiet_us
        }
