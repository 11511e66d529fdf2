"""Hits to findings: all the hits of one source and cause, with no long pause between them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout
from coilwarden.base.kernels import Struct, kernel, subkernel
from coilwarden.checks.probes import FLOOD
from coilwarden.classifiers.checks import FLOW_VERDICT
from coilwarden.incidents.kinds import KIND_OF_SIGNATURE, by_signature
from coilwarden.traffic.devices import DEVICE_KEY, NOBODY, DeviceKey, is_nobody, same_device, with_device
from coilwarden.traffic.hits import LOW, SEVERITIES
from coilwarden.traffic.kinds import Kind, Origin, Topic
from coilwarden.traffic.records import SECOND_US

QUIET_US = 3600 * SECOND_US
MAX_NUMBERS, MAX_TARGETS = 10, 9
MAX_SOURCES = 65_536
# More new sources than this, at one severity, are forged or one event. They are reported together.
MAX_NEW_SOURCES, NEW_SOURCES_US = 50, 600 * SECOND_US
_RUN = layout(
    hit="i8",
    count="i8",
    withdrawn="i8",
    last_us="i8",
    most="f8",
    many="?",
    other_ports="?",
    other_points="?",
    number_count="i4",
    target_count="i4",
    numbers=("i8", MAX_NUMBERS),
    targets=(DEVICE_KEY, MAX_TARGETS),
)
_BUDGET = layout(start_us="i8", sources="i8")
_IS_ABOUT_VALUES = by_signature(lambda kind: kind.topic is Topic.VALUE)
_POINT = ["function", "unit", "area", "address"]


@dataclass(eq=False)
class Finding:
    hit: Any  # its first
    source: DeviceKey  # NOBODY if there are many
    count: int
    withdrawn: int
    last_us: int
    most: float  # the highest value of its hits
    other_ports: bool  # than its first hit's
    other_points: bool
    numbers: list[int]
    targets: list[DeviceKey]
    origin: Origin = field(default_factory=Origin)
    features: Array | None = None  # of its first record, for a classifier's reasons
    history: list[tuple[int, float]] = field(default_factory=list)

    def __post_init__(self) -> None:
        hit = self.hit
        self.first_us = int(hit["time_us"])
        self._severity, self._support = int(hit["severity"]), int(hit["support"])
        point = int(hit["address"]) if self.kind.topic is Topic.VALUE else 0
        by_target = self.kind == FLOW_VERDICT or (self.kind == FLOOD and self.source == NOBODY)
        cause = hit[["model", "operation", "detail", "support"]].item()
        self.key = (self.source, int(self.kind), self._severity, *cause, point, self.targets[0] if by_target else None)

    @property
    def kind(self) -> Kind:
        return KIND_OF_SIGNATURE[self.hit["kind"]]

    @property
    def severity(self) -> int:
        return self._severity if self.count - self.withdrawn >= max(1, self._support) else LOW

    def absorb(self, later: Finding) -> None:
        self.count, self.withdrawn = self.count + later.count, self.withdrawn + later.withdrawn
        self.last_us, self.most = max(self.last_us, later.last_us), max(self.most, later.most)
        self.other_ports |= later.other_ports or bool(
            later.hit["ends"]["target_port"] != self.hit["ends"]["target_port"]
        )
        self.other_points |= later.other_points or later.hit[_POINT].item() != self.hit[_POINT].item()
        self.numbers = list(dict.fromkeys(self.numbers + later.numbers))[:MAX_NUMBERS]
        self.targets = list(dict.fromkeys(self.targets + later.targets))[:MAX_TARGETS]


@subkernel
def _is_one_of_many(sources: Array, budgets: Array, hit: Struct) -> bool:
    if is_nobody(hit.ends.source):
        return True
    key, now_us = with_device(hash_table.seed(sources) + hit.severity, hit.ends.source), hit.due_us
    slot, budget = hash_table.find(sources, key), budgets[hit.severity]
    if slot:
        hash_table.touch(sources, slot, now_us)
        return False
    if abs(now_us - budget.start_us) >= NEW_SOURCES_US:
        budget.start_us, budget.sources = now_us, 0
    if budget.sources == MAX_NEW_SOURCES:
        return True
    budget.sources += 1
    hash_table.claim(sources, key, now_us)
    return False


@subkernel
def _cause(secret: int, hit: Struct, many: bool) -> int:
    """The same parts as `Finding.key`."""
    key = secret if many else with_device(secret, hit.ends.source)
    key = hash_table.mixed(key, hit.detail << 32 | hit.kind << 24 | hit.severity << 16 | hit.model << 8 | hit.operation)
    key = hash_table.mixed(key, (hit.address if _IS_ABOUT_VALUES[hit.kind] else 0) << 24 ^ hit.support)
    return with_device(key, hit.ends.target) if hit.kind == FLOW_VERDICT or (hit.kind == FLOOD and many) else key


@subkernel
def _extend(run: Struct, hit: Struct, first: Struct) -> None:
    if hit.weight < 0:
        run.withdrawn += 1
        return
    run.count, run.last_us, run.most = run.count + hit.weight, max(run.last_us, hit.time_us), max(run.most, hit.value)
    run.other_ports |= hit.ends.target_port != first.ends.target_port
    run.other_points |= (hit.function, hit.unit, hit.area, hit.address) != (
        first.function,
        first.unit,
        first.area,
        first.address,
    )
    if hit.number and run.number_count < MAX_NUMBERS:
        is_new = not run.number_count or run.numbers[run.number_count - 1] != hit.number
        run.numbers[run.number_count] = hit.number
        run.number_count += is_new
    if run.target_count < MAX_TARGETS:
        for at in range(run.target_count):
            if same_device(run.targets[at], hit.ends.target):
                return
        run.targets[run.target_count] = hit.ends.target
        run.target_count += 1


@kernel
def _group(sources: Array, budgets: Array, hits: Array, causes: Array, run_of: Array, runs: Array) -> tuple[int, int]:
    """How many hits it took, and how many runs they made."""
    count = 0
    for at, hit in enumerate(hits):
        if count == len(runs):
            return at, count
        many = _is_one_of_many(sources, budgets, hit)
        key = _cause(hash_table.seed(sources), hit, many)
        slot = hash_table.find(causes, key)
        if not slot or abs(hit.time_us - runs[run_of[slot]].last_us) > QUIET_US:
            slot = slot or hash_table.add(causes, key, 0)
            run_of[slot], run, count = count, runs[count], count + 1
            run.hit, run.many, run.most, run.last_us, run.other_ports = at, many, hit.value, hit.time_us, False
            run.count = run.withdrawn = run.number_count = run.target_count = run.other_points = 0
        run = runs[run_of[slot]]
        _extend(run, hit, hits[run.hit])
    return len(hits), count


class Grouper:
    def __init__(self) -> None:
        self._sources, self._budgets = hash_table.new_slots(MAX_SOURCES), np.zeros(len(SEVERITIES), _BUDGET)
        self._runs = np.zeros(2048, _RUN)

    def findings(self, parts: list[Array]) -> list[Finding]:
        """In the order in which they arose."""
        parts, found = [part for part in parts if len(part)], []
        if not parts:
            return []
        # As plain bytes, because NumPy copies a structured array field by field.
        rows = [part.view(f"V{part.itemsize}") for part in parts]
        due_us = np.concatenate([part["due_us"] for part in parts])
        hits = np.concatenate(rows).take(np.argsort(due_us, kind="stable")).view(parts[0].dtype)
        while len(hits):
            causes = hash_table.new_slots(min(len(self._runs), len(hits)))
            taken, count = _group(
                self._sources, self._budgets, hits, causes, np.zeros(len(causes), np.int32), self._runs
            )
            runs = self._runs[:count]
            for hit, run in zip(hits[runs["hit"]], runs.tolist(), strict=True):
                _, *counts, many, other_ports, other_points, number_count, target_count, numbers, targets = run
                source = NOBODY if many else hit["ends"]["source"].item()
                cited = (
                    numbers[:number_count].tolist(),
                    targets[:target_count].tolist() or [hit["ends"]["target"].item()],
                )
                found.append(Finding(hit.copy(), source, *counts, other_ports, other_points, *cited))  # type: ignore[call-arg]
            hits = hits[taken:]
        return found
