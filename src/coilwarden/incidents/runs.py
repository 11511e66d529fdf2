"""Hits to runs: a batch's hits of one key, with no long pause between them. Each run starts or extends an event."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout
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
    first_excess="f8",
    worst_excess="f8",
    last_excess="f8",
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
def _start(run: Struct, at: int, hit: Struct) -> None:
    run.first = run.worst = run.last = at
    run.first_excess = run.worst_excess = run.last_excess = _excess(hit)
    run.first_us = hit.time_us
    run.last_us = run.ended_us = run.count = run.withdrawn = run.cited = 0
    run.is_command = is_command(hit)
    run.other_ports = run.other_points = False


@subkernel
def _extend(run: Struct, at: int, hit: Struct, first: Struct) -> None:
    if hit.weight < 0:
        run.withdrawn += 1
        return
    excess = _excess(hit)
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
    run.last_excess = excess
    run.other_ports |= hit.ends.target_port != first.ends.target_port
    run.other_points |= hit.area != first.area or hit.address != first.address
    if hit.number and run.cited < MAX_NUMBERS and (not run.cited or run.numbers[run.cited - 1] != hit.number):
        run.numbers[run.cited] = hit.number
        run.cited += 1


@kernel
def _group(limits: tuple, found: tuple, hits: Array, values: Array, pause_us: int) -> tuple[int, int]:
    """How many hits it took, and how many runs they made."""
    branch_table, branches = limits
    table, run_of, runs, keys = found
    count = 0
    for at, hit in enumerate(hits):
        if count == len(runs):
            return at, count
        if IS_REQUEST[hit.kind] and 0 <= hit.first_written < len(values):
            hit.value = values[hit.first_written]
        else:
            hit.first_written = ABSENT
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
            _start(runs[count], at, hit)
            count += 1
        run = runs[run_of[slot]]
        _extend(run, at, hit, hits[run.first])
    return len(hits), count


def _in_due_order(parts: list[Array]) -> Array:
    # As plain bytes, because NumPy copies a structured array field by field.
    rows = [part.view(f"V{part.itemsize}") for part in parts]
    due_us = np.concatenate([part["due_us"] for part in parts])
    return np.concatenate(rows).take(np.argsort(due_us, kind="stable")).view(parts[0].dtype)


def _sample(hits: Array, at: int, excess: float, values: Array) -> Sample:
    hit = np.frombuffer(bytearray(hits[at].tobytes()), hits.dtype)[0]  # far quicker than a copy field by field
    start = hit["first_written"]
    written = [] if start == ABSENT else values[start : start + min(hit["count"], MAX_WRITTEN)].tolist()
    return Sample(hit, excess, written)


def _event(run: dict, key: list[int], hits: Array, values: Array) -> OpenEvent:
    first = _sample(hits, run["first"], run["first_excess"], values)
    is_single = run["first"] == run["worst"] == run["last"]
    return OpenEvent(
        key=tuple(key),
        first=first,
        worst=first if is_single else _sample(hits, run["worst"], run["worst_excess"], values),
        last=first if is_single else _sample(hits, run["last"], run["last_excess"], values),
        first_us=run["first_us"],
        last_us=run["last_us"],
        ended_us=run["ended_us"],
        count=run["count"],
        withdrawn=run["withdrawn"],
        is_command=run["is_command"],
        other_ports=run["other_ports"],
        other_points=run["other_points"],
        numbers=run["numbers"][: run["cited"]].tolist(),
    )


class RunFinder:
    def __init__(self, pause_us: int) -> None:
        self._pause_us = pause_us
        branch_table = hash_table.new_slots(MAX_BRANCHES)
        self._limits = branch_table, np.zeros(len(branch_table), BRANCH)
        self._runs = np.zeros(_MAX_RUNS, _RUN)
        self._keys = np.zeros((_MAX_RUNS, KEY_WORDS), np.int64)

    def runs(self, parts: list[Array], values: Array) -> Iterator[OpenEvent]:
        """In the order in which they arose. `values` are those of the hits' batch."""
        parts = [part for part in parts if len(part)]
        if not parts:
            return
        hits = _in_due_order(parts)
        while len(hits):
            table = hash_table.new_slots(min(_MAX_RUNS, len(hits)))
            found = table, np.zeros(len(table), np.int32), self._runs, self._keys
            taken, count = _group(self._limits, found, hits, values, self._pause_us)
            for run, key in zip(self._runs[:count].tolist(), self._keys[:count].tolist(), strict=True):
                yield _event(dict(zip(_RUN.names or (), run, strict=True)), key, hits, values)
            hits = hits[taken:]
