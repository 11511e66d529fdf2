"""A standby master that takes over the polling of a device.

It is one that the baseline knows, and it has taken over when it polls in place of the device's usual master: that one
has all but stopped, and this one has added most of its pace. From then on it is judged as the usual master would be.
That takes a few polls to tell, so the findings that a takeover would explain are held until then.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from coilwarden.assets import keys
from coilwarden.assets.census import REQUESTS, Census, row_keys
from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout, reserved
from coilwarden.base.hash_table import SECRET, find
from coilwarden.base.kernels import Struct, kernel, subkernel, subroutine
from coilwarden.baseline.access.kinds import TAKEOVER
from coilwarden.baseline.access.pace import MIN_POLLS, is_steady
from coilwarden.traffic.devices import ENDS, with_device
from coilwarden.traffic.hits import HIT, LOW, start_hit
from coilwarden.traffic.records import ABSENT, SECOND_US

MAX_STANDBYS = 16_384  # pairs of a master and a device; a further one is judged as no standby
MAX_HELD = 16_384  # a further finding is told at once
LEAST_WINDOW_US = 10 * SECOND_US
_HELD_WINDOWS = 3  # the first may have begun before the takeover
_USUAL_MASTER = layout(ends=ENDS, pair="i8", window_us="i8", requests="i8", per_us="f8")
_STANDBY = layout(
    since_us="i8",  # the start of its window
    requests="i8",  # in it
    usual_masters_requests="i8",  # before it
    per_us="f8",  # its own requests, in the baseline
    has_taken_over="?",
)
_HELD = layout(hit=HIT, until_us="i8", standby="i8")
_QUEUE = layout(first="i8", end="i8")


class Standbys(NamedTuple):
    master_table: Array  # by device
    masters: Array
    table: Array  # by pair
    standbys: Array
    routine: Array  # the requests that are a part of polling
    queue: Array
    held: Array


@kernel
def _keys(secret: int, all_ends: Array, devices: Array, pairs: Array) -> None:
    for row, ends in enumerate(all_ends):
        devices[row] = with_device(secret, ends.target)
        pairs[row] = keys.pair_key(secret, ends)


def standbys_of(census: Census) -> Standbys:
    polls = census.timings[census.timings["of"] == REQUESTS]
    devices, pairs = np.zeros((2, len(polls)), np.int64)
    _keys(SECRET, np.ascontiguousarray(polls["ends"]), devices, pairs)
    per_us = polls["total"] / max(1, census.listened_us)

    steady = np.flatnonzero(is_steady(polls, census))
    busiest_last = steady[np.argsort(per_us[steady], kind="stable")]
    master_table = hash_table.new_slots(2 * len(steady))
    masters = reserved(len(master_table), _USUAL_MASTER)
    for slot, row in zip(keys.add_keys(master_table, devices[busiest_last]), busiest_last, strict=True):
        window_us = max(LEAST_WINDOW_US, 2 * polls["longest_gap_us"][row])
        masters[slot] = polls["ends"][row], pairs[row], window_us, 0, per_us[row]

    table = hash_table.new_slots(len(polls) + MAX_STANDBYS)
    standbys = reserved(len(table), _STANDBY)
    standbys["per_us"][keys.add_keys(table, pairs)] = per_us
    _, requests, _ = row_keys(Census(requests=census.requests[census.requests["requests"] >= MIN_POLLS]))
    queue, held = reserved(1, _QUEUE), reserved(MAX_HELD, _HELD)
    return Standbys(master_table, masters, table, standbys, keys.key_set(requests), queue, held)


@subkernel
def usual_master(state: Standbys, device: Struct) -> Struct:
    """Its pair is 0 if the device has none."""
    return state.masters[find(state.master_table, with_device(hash_table.seed(state.master_table), device))]


@subroutine
def follow_standby(state: Standbys, usual: Struct, pair: int, message: Struct, hit: Struct) -> tuple[int, bool]:
    """Count a message between a device and another master. Returns that one's slot, and whether it made the hit."""
    slot = find(state.table, pair) or hash_table.add(state.table, pair, 0)
    if not slot or not message.from_master:
        return slot, False
    standby = state.standbys[slot]
    elapsed_us = abs(message.time_us - standby.since_us)
    is_news = False
    if elapsed_us >= usual.window_us:
        expected = usual.per_us * elapsed_us
        has_stopped = usual.requests - standby.usual_masters_requests <= expected / 4
        stands_in = standby.requests >= standby.per_us * elapsed_us + expected / 2
        is_news = has_stopped and stands_in and not standby.has_taken_over
        standby.has_taken_over = has_stopped and (stands_in or standby.has_taken_over)
        if is_news:
            start_hit(hit, TAKEOVER, LOW, message.ends, message.number, message.time_us)
            hit.protocol = message.protocol
        standby.since_us = message.time_us
        standby.requests = 0
        standby.usual_masters_requests = usual.requests
    standby.requests += 1
    return slot, is_news


@subroutine
def hold(state: Standbys, usual: Struct, slot: int, hits: Array, first: int, count: int) -> int:
    """Take the alerts from `first` on out of the hits. Returns how many hits are left."""
    queue = state.queue[0]
    kept = first
    for at in range(first, count):
        hit = hits[at]
        if hit.severity == LOW or hit.weight == 0 or queue.end - queue.first == MAX_HELD:
            hits[kept] = hit
            kept += 1
            continue
        held = state.held[queue.end % MAX_HELD]
        held.hit = hit
        held.until_us = hit.time_us + _HELD_WINDOWS * usual.window_us
        held.standby = slot
        queue.end += 1
    return kept


@subroutine
def release(state: Standbys, now_us: int, hits: Array, count: int) -> int:
    """Add the held alerts that no takeover has explained in time."""
    queue = state.queue[0]
    while queue.first < queue.end:
        held = state.held[queue.first % MAX_HELD]
        if not state.standbys[held.standby].has_taken_over:
            if held.hit.time_us - LEAST_WINDOW_US <= now_us < held.until_us:
                break
            hits[count] = held.hit
            count += 1
        queue.first += 1
    return count


def held_count(state: Standbys) -> int:
    first, end = state.queue[0].item()
    return end - first


def end_batch(state: Standbys) -> None:
    """What is still held can no longer point into its batch."""
    first, end = state.queue[0].item()
    places = np.arange(first, end) % MAX_HELD
    state.held["hit"]["row"][places] = state.held["hit"]["first_written"][places] = ABSENT


def give_up(state: Standbys) -> Array:
    """The alerts that are still held when no more can be learned about them."""
    first, end = state.queue[0].item()
    held = state.held[np.arange(first, end) % MAX_HELD]
    state.queue["first"] = end
    return np.ascontiguousarray(held["hit"][~state.standbys["has_taken_over"][held["standby"]]])
