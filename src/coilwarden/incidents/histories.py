"""How an event's value moved around its start and around its worst, taken while its check still has the values."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict

from coilwarden.base.arrays import Array
from coilwarden.incidents.open_events import OpenEvent
from coilwarden.traffic.hits import LOW

POINTS_BEFORE, POINTS_AFTER = 150, 100
MAX_FOLLOWED = 64  # events that wait for later values at one time
MAX_LOOKS = 60
_KEPT_AT_EACH_END = POINTS_BEFORE + POINTS_AFTER


class Histories:
    def __init__(self) -> None:
        self._looks: dict[OpenEvent, int] = {}

    def __contains__(self, event: OpenEvent) -> bool:
        return event in self._looks

    def follow(self, event: OpenEvent) -> None:
        """For an event that is new, or has a new worst value."""
        is_drawn = event.is_value and event.origin and event.origin.histories
        if is_drawn and event.severity > LOW and len(self._looks) < MAX_FOLLOWED:
            self._looks[event] = 0

    def draw(self) -> None:
        by_check = defaultdict(list)
        for event in self._looks:
            assert event.origin
            by_check[event.origin.histories].append(event)
        for histories, events in by_check.items():
            assert histories
            channels = [int(event.worst.hit["detail"]) for event in events]
            for event, recent in zip(events, histories(channels), strict=True):
                _take_around(event, recent, event.first_us)
                is_whole = _take_around(event, recent, event.worst.hit["time_us"])
                self._looks[event] += 1
                if is_whole or self._looks[event] > MAX_LOOKS:
                    del self._looks[event]


def _take_around(event: OpenEvent, recent: Array, time_us: int) -> bool:
    """Whether all the values after that time have come."""
    at = bisect_left(recent["time_us"], time_us)  # NumPy would copy the whole column
    near = recent[max(0, at - POINTS_BEFORE) : at + POINTS_AFTER].tolist()
    last_us = event.history[-1][0] if event.history else -1
    history = [*event.history, *(point for point in near if point[0] > last_us)]
    del history[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END]
    event.history = history
    return len(recent) >= at + POINTS_AFTER
