"""What a sensor stores only to be looked at: its activity, what its baseline knows, and the points' trends."""

from __future__ import annotations

from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from coilwarden.assets.inventory import Inventory, pair_texts, take_inventory
from coilwarden.assets.tags import Tags
from coilwarden.base.arrays import Array
from coilwarden.baseline.plant import PlantBaseline
from coilwarden.baseline.review import cautions
from coilwarden.baseline.values.channels import channel_addresses
from coilwarden.baseline.values.checks import ValueCheck
from coilwarden.baseline.values.rules import ValueRules
from coilwarden.engine.check_set import CheckSet
from coilwarden.sensor.edited_tags import Place
from coilwarden.sensor.writer import StoreWriter
from coilwarden.traffic.names import points_name
from coilwarden.traffic.records import SECOND_US

EVERY_S = 15.0
ACTIVITY_STEP_S = 60
MAX_ACTIVITY_STEPS = 1440
MAX_POINTS = 10_000  # those that change come first
TREND_VALUES = 40
_SEARCHED_CHANGES = 200_000


@dataclass(frozen=True)
class Learned:
    """Empty with no baseline."""

    facts: dict[str, int | str] = field(default_factory=dict)
    cautions: list[str] = field(default_factory=list)
    inventory: Inventory = field(default_factory=Inventory)


@dataclass(frozen=True)
class Point:
    """Its numbers are scaled as its tag says."""

    place: Place
    label: str  # "holding register 2"
    view: int
    name: str | None
    units: str | None
    learned: tuple[float, float]
    low: float | None  # its limits
    high: float | None
    trend: list[float]  # the latest values, one for each change


def _learned(baseline: PlantBaseline | None, ports: Array) -> Learned:
    if not baseline:
        return Learned()
    return Learned(baseline.describe_period(), list(cautions(baseline)), take_inventory(baseline.census, ports, Tags()))


def _points(rules: ValueRules, changes: Array, tags: Tags) -> dict[str, list[Point]]:
    """By device. `changes` are in the order of time."""
    channels = rules.channels
    changes = changes[np.isfinite(changes["value"])]
    changes = changes[np.argsort(changes["channel"], kind="stable")]
    starts = np.searchsorted(changes["channel"], np.arange(len(channels) + 1))
    devices = [device for _, device in pair_texts(rules.groups["ends"])]
    addresses = channel_addresses(rules.groups, channels)
    known = np.flatnonzero(np.isfinite(channels["low"]) & np.isfinite(channels["high"]))
    found: dict[str, dict[Place, Point]] = defaultdict(dict)
    for at in known[np.argsort(-channels["changes"][known], kind="stable")][:MAX_POINTS].tolist():
        channel = channels[at]
        device = devices[channel["group"]]
        group = rules.groups[channel["group"]]
        place = int(group["unit"]), int(group["span"]["area"]), int(group["span"]["block"]), int(addresses[at])
        tag = tags.of(device, *place)
        low, high = sorted(float(channel[end]) * tag.scale for end in ("low", "high"))
        trend = (changes["value"][starts[at] : starts[at + 1]][-TREND_VALUES:] * tag.scale).tolist()
        label = points_name(*place[1:])
        point = Point(place, label, int(channel["coding"]), tag.name, tag.units, (low, high), tag.low, tag.high, trend)
        found[device].setdefault(place, point)
    return {device: [points[place] for place in sorted(points)] for device, points in found.items()}


class PlantFacts:
    """The slow work is done in a thread, so that no packet waits for it."""

    def __init__(self, writer: StoreWriter) -> None:
        self._writer = writer
        self._activity = writer.store.fact("activity", dict[int, int]) or {}  # packets, by the start of each step
        self._worker = ThreadPoolExecutor(1)
        self._working: dict[str, Future[Any]] = {}
        self._described: CheckSet | None = None
        self._due_s = 0.0

    def count(self, times_us: Array) -> None:
        """Of packets."""
        steps, counts = np.unique(times_us // (ACTIVITY_STEP_S * SECOND_US), return_counts=True)
        for start_s, count in zip((steps * ACTIVITY_STEP_S).tolist(), counts.tolist(), strict=True):
            self._activity[start_s] = self._activity.get(start_s, 0) + count
            if len(self._activity) > MAX_ACTIVITY_STEPS:
                del self._activity[next(iter(self._activity))]

    def keep(self, baseline: PlantBaseline | None, check_set: CheckSet, now_s: float) -> None:
        for name in [name for name, work in self._working.items() if work.done()]:
            self._writer.set_fact(name, self._working.pop(name).result())
        if not self._working and (now_s >= self._due_s or check_set is not self._described):
            self._due_s = now_s + EVERY_S
            self._start(baseline, check_set)

    def _start(self, baseline: PlantBaseline | None, check_set: CheckSet) -> None:
        self._writer.set_fact("activity", dict(self._activity))
        if check_set is not self._described:
            self._described = check_set
            self._working["learned"] = self._worker.submit(_learned, baseline, check_set.ports)
        if check := next((check for check in check_set.checks if isinstance(check, ValueCheck)), None):
            changes = check.latest_changes(_SEARCHED_CHANGES)
            self._working["points"] = self._worker.submit(_points, check.rules, changes, check_set.tags)
        else:
            self._writer.set_fact("points", {})

    def finish(self, baseline: PlantBaseline | None, check_set: CheckSet) -> None:
        self._start(baseline, check_set)
        for name, work in self._working.items():
            self._writer.set_fact(name, work.result())
        self._worker.shutdown()
