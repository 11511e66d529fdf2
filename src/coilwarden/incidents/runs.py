"""Hits to runs: a batch's hits of one key, with no long pause between them. Each run starts or extends an event."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout, reserved
from coilwarden.base.kernels import Struct, kernel, subkernel
from coilwarden.incidents.keys import (
    BRANCH,
    IS_REQUEST,
    KEY_WORDS,
    MAX_BRANCHES,
    fill_key,
    hash_words,
    is_command,
    limit_key,
)
from coilwarden.incidents.open_events import MAX_NUMBERS, OpenEvent, Sample
from coilwarden.traffic.records import ABSENT, SECOND_US

RETURN_US = 2 * SECOND_US  # a cause that is back sooner had not ended
MAX_WRITTEN = 32  # values of one write that are kept
_MAX_RUNS = 2048  # in one call of the kernel
_RUN = layout(
    first="i8",  # with the next two, places among the hits
    worst="i8",
    last="i8",
    worst_excess="f8",
    first_us="i8",
    last_us="i8",
    ended_us="i8",
    count="i8",
    withdrawn="i8",
    cited="i8",
    is_command="?",
    other_ports="?",
    other_points="?",
    numbers=("i8", MAX_NUMBERS),
)
_SAMPLED = ("first", "worst", "last")
_COPIED = ("first_us", "last_us", "ended_us", "count", "withdrawn", "is_command", "other_ports", "other_points")


@subkernel
def _excess(hit: Struct) -> float:
    if math.isnan(hit.value):
        return -math.inf
    if math.isnan(hit.low) and math.isnan(hit.high):
        return abs(hit.value)
    return np.fmax(hit.low - hit.value, hit.value - hit.high)


@subkernel
def _continues(run: Struct, hit: Struct, pause_us: int) -> bool:
    if hit.weight <= 0:
        return True
    gap_us = abs(hit.time_us - (run.ended_us or run.last_us))
    return run.count > 0 and gap_us <= (RETURN_US if run.ended_us else pause_us)


@subkernel
def _start(run: Struct, at: int, hit: Struct, excess: float) -> None:
    run.first = run.worst = run.last = at
    run.worst_excess = excess
    run.first_us = hit.time_us
    run.last_us = run.ended_us = run.count = run.withdrawn = run.cited = 0
    run.is_command = is_command(hit)
    run.other_ports = run.other_points = False


@subkernel
def _extend(run: Struct, at: int, hit: Struct, excess: float, first: Struct) -> None:
    if hit.weight < 0:
        run.withdrawn += 1
        return
    if excess > run.worst_excess:
        run.worst = at
        run.worst_excess = excess
    if hit.weight or not math.isnan(hit.value):  # a silence lasts until it ends, but a value was last seen before
        run.last_us = max(run.last_us, hit.time_us)
    if hit.ended and not run.ended_us:
        run.ended_us = hit.time_us
    if not hit.weight:
        return
    run.ended_us = 0
    run.count += hit.weight
    run.last = at
    run.other_ports |= hit.ends.target_port != first.ends.target_port
    run.other_points |= hit.area != first.area or hit.address != first.address
    if hit.number and run.cited < MAX_NUMBERS and (not run.cited or run.numbers[run.cited - 1] != hit.number):
        run.numbers[run.cited] = hit.number
        run.cited += 1


@kernel
def _group(limits: tuple, found: tuple, hits: Array, order: Array, values: Array, pause_us: int) -> tuple[int, int]:
    """How many hits it took, and how many runs they made."""
    branch_table, branches = limits
    table, run_of, runs, keys, excesses = found
    count = 0
    for taken, at in enumerate(order):
        if count == len(runs):
            return taken, count
        hit = hits[at]
        if IS_REQUEST[hit.kind] and 0 <= hit.first_written < len(values):
            hit.value = values[hit.first_written]
        else:
            hit.first_written = ABSENT
        excesses[at] = _excess(hit)
        key = keys[count]
        fill_key(key, hit)
        digest = hash_words(hash_table.seed(table), key, 0, KEY_WORDS)
        slot = hash_table.find(table, digest)
        if not slot:
            limit_key(branch_table, branches, key, hit)
            digest = hash_words(hash_table.seed(table), key, 0, KEY_WORDS)
            slot = hash_table.find(table, digest)
        if not slot or not _continues(runs[run_of[slot]], hit, pause_us):
            slot = slot or hash_table.add(table, digest, 0)
            run_of[slot] = count
            _start(runs[count], at, hit, excesses[at])
            count += 1
        run = runs[run_of[slot]]
        _extend(run, at, hit, excesses[at], hits[run.first])
    return len(order), count


def _joined(parts: list[Array]) -> Array:
    # As plain bytes, because NumPy copies a structured array field by field.
    return np.concatenate([part.view(f"V{part.itemsize}") for part in parts]).view(parts[0].dtype)


def _samples(places: Array, hits: Array, excesses: Array, values: Array) -> list[Sample]:
    records = hits.view(f"V{hits.itemsize}").take(places).tolist()
    starts = hits["first_written"][places]
    ends = starts + np.minimum(hits["count"][places], MAX_WRITTEN)
    written = [
        () if start == ABSENT else values[start:end].tolist()
        for start, end in zip(starts.tolist(), ends.tolist(), strict=True)
    ]
    return list(map(Sample._make, zip(records, excesses[places].tolist(), written, strict=True)))


def _events(runs: Array, keys: Array, hits: Array, excesses: Array, values: Array) -> Iterator[OpenEvent]:
    """A column at a time, because NumPy is slow with single records."""
    places, sample_of = np.unique(np.concatenate([runs[name] for name in _SAMPLED]), return_inverse=True)
    samples = _samples(places, hits, excesses, values)
    sampled = [map(samples.__getitem__, own) for own in sample_of.reshape(len(_SAMPLED), -1).tolist()]
    numbers = [own[:cited] for own, cited in zip(runs["numbers"].tolist(), runs["cited"].tolist(), strict=True)]
    return map(OpenEvent, map(tuple, keys.tolist()), *sampled, numbers, *(runs[name].tolist() for name in _COPIED))


class RunFinder:
    def __init__(self, pause_us: int) -> None:
        self._pause_us = pause_us
        branch_table = hash_table.new_slots(MAX_BRANCHES)
        self._limits = branch_table, reserved(len(branch_table), BRANCH)
        self._runs = reserved(_MAX_RUNS, _RUN)
        self._keys = reserved((_MAX_RUNS, KEY_WORDS), np.int64)

    def runs(self, parts: list[Array], values: Array) -> Iterator[OpenEvent]:
        """In the order in which they arose. `values` are those of the hits' batch."""
        parts = [part for part in parts if len(part)]
        if not parts:
            return
        hits = _joined(parts)
        order = np.argsort(hits["due_us"], kind="stable")
        excesses = np.empty(len(hits))
        while len(order):
            table = hash_table.new_slots(min(_MAX_RUNS, len(order)))
            found = table, reserved(len(table), np.int32), self._runs, self._keys, excesses
            taken, count = _group(self._limits, found, hits, order, values, self._pause_us)
            yield from _events(self._runs[:count], self._keys[:count], hits, excesses, values)
            order = order[taken:]
