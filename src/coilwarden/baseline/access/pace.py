"""How fast each pair of devices talks, against the census: far too fast, or not at all."""

from __future__ import annotations

import numpy as np

from coilwarden.assets import keys
from coilwarden.assets.census import (
    ANSWERS,
    CONNECTIONS,
    REFUSALS,
    REQUESTS,
    WINDOW_US,
    Census,
    count_in_window,
    row_keys,
    timing_key,
)
from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout
from coilwarden.base.hash_table import FIRST_SLOT, find
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.baseline.access.kinds import ALL_SILENT, EXCEPTIONS, RATE, SILENCE
from coilwarden.traffic.devices import set_device
from coilwarden.traffic.hits import HIT, MEDIUM, blame_device, mark_ended, start_hit
from coilwarden.traffic.records import ABSENT, SECOND_US, UNREAD_REQUEST

MIN_POLLS, STEADY_SHARE = 20, 0.9  # of the time listened, for a poll whose absence is a finding
LEAST_SILENCE_US = 60 * SECOND_US
PEAK_TIMES = 4
_NEVER_US = 1 << 62
_SPARE = np.array([50, 50, 10, 30])  # on top of PEAK_TIMES the learned peak, by what a timing counts
_PACE = layout(
    window_us="i8",
    last_us="i8",
    patience_us="i8",
    in_window="i4",
    limit="i4",
    silent="?",
    reported="?",  # its silence, with the hit that is kept in its row
)
_WATCH = layout(due_us="i8", heard_us="i8")


@subkernel
def _rearm(pace: Struct, watch: Struct, now_us: int) -> None:
    pace.last_us = now_us
    pace.silent = False
    watch.due_us = min(watch.due_us, now_us + pace.patience_us)


@subroutine
def _end_silence(state: tuple, row: int, pair: int, now_us: int, hits: Array, count: int) -> int:
    table, timings, paces, silences, watches = state
    pace = paces[row]
    _rearm(pace, watches[0], now_us)
    answers = find(table, timing_key(pair, ANSWERS))
    if timings[row].of == REQUESTS and answers and not paces[answers - FIRST_SLOT].reported:
        _rearm(paces[answers - FIRST_SLOT], watches[0], now_us)  # it is asked again, so it must answer again
    if not pace.reported:
        return count
    pace.reported = False
    hits[count] = silences[row]
    hit = hits[count]
    hit.value = max(0, now_us - hit.time_us) / SECOND_US
    hit.time_us = hit.due_us = now_us
    mark_ended(hit)
    return count + 1


@subkernel
def _hear(state: tuple, slot: int, pair: int, now_us: int, hits: Array, count: int) -> int:
    _, _, paces, _, _ = state
    pace = paces[slot - FIRST_SLOT]
    if pace.silent:
        count = _end_silence(state, slot - FIRST_SLOT, pair, now_us, hits, count)
    pace.last_us = now_us
    return count


@subkernel
def _keep_pace(state: tuple, pair: int, of: int, record: Struct, hits: Array, count: int) -> int:
    """Count a contact or a message. Returns how many hits there now are."""
    table, _, paces, _, _ = state
    slot = find(table, timing_key(pair, of))
    if not slot:
        return count
    count = _hear(state, slot, pair, record.time_us, hits, count)
    pace = paces[slot - FIRST_SLOT]
    seen = count_in_window(pace, record.time_us)
    if seen <= pace.limit or of == ANSWERS:
        return count
    hit = hits[count]
    start_hit(hit, EXCEPTIONS if of == REFUSALS else RATE, MEDIUM, record.ends, record.number, record.time_us)
    hit.value = seen * SECOND_US / WINDOW_US
    hit.high = (pace.limit - _SPARE[of]) / PEAK_TIMES * SECOND_US / WINDOW_US
    hit.detail = of
    hit.weight = seen if seen == pace.limit + 1 else 1
    return count + 1


@subkernel
def pace_contact(state: tuple, pair: int, contact: Struct, hits: Array, count: int) -> int:
    return _keep_pace(state, pair, np.int64(CONNECTIONS), contact, hits, count)


@subroutine
def hear_message(state: tuple, pair: int, message: Struct, hits: Array, count: int) -> int:
    """A sign of life, which counts towards no rate."""
    table, _, _, _, _ = state
    slot = find(table, timing_key(pair, REQUESTS if message.from_master else ANSWERS))
    return _hear(state, slot, pair, message.time_us, hits, count) if slot else count


@subkernel
def pace_unread(state: tuple, pair: int, contact: Struct, hits: Array, count: int) -> int:
    """Bytes that could not be read are still a sign of life."""
    table, _, _, _, watches = state
    watches[0].heard_us = contact.time_us
    slot = find(table, timing_key(pair, REQUESTS if contact.event == UNREAD_REQUEST else ANSWERS))
    return _hear(state, slot, pair, contact.time_us, hits, count) if slot else count


@subkernel
def pace_message(state: tuple, pair: int, message: Struct, row: int, hits: Array, count: int) -> int:
    _, _, _, _, watches = state
    watches[0].heard_us = message.time_us
    first = count
    count = _keep_pace(state, pair, REQUESTS if message.from_master else ANSWERS, message, hits, count)
    if message.exception != ABSENT:
        count = _keep_pace(state, pair, np.int64(REFUSALS), message, hits, count)
    for at in range(first, count):
        if not hits[at].ended:
            hits[at].protocol = message.protocol
            hits[at].row = row
    return count


@subroutine
def _find_silences(state: tuple, now_us: int, hits: Array, count: int) -> int:
    table, timings, paces, silences, watches = state
    watch = watches[0]
    if not watch.heard_us:  # the wait starts when listening does
        watch.heard_us = now_us
        for pace in paces:
            pace.last_us = min(pace.last_us, now_us) if pace.silent else now_us  # the clock may have stepped back
    watch.due_us = _NEVER_US
    for row, pace in enumerate(paces):
        if not pace.patience_us or pace.silent:
            continue
        due_us = pace.last_us + pace.patience_us
        if now_us <= due_us:
            watch.due_us = min(watch.due_us, due_us)
            continue
        pace.silent = True
        timing = timings[row]
        midway_us = pace.last_us + pace.patience_us // 2
        asking = find(table, timing_key(keys.pair_key(hash_table.seed(table), timing.ends), REQUESTS))
        if timing.of == ANSWERS and asking:
            asker = paces[asking - FIRST_SLOT]
            if asker.patience_us and asker.last_us <= midway_us:
                continue  # nobody asked, and that is reported
        pace.reported = True
        hit = silences[row]
        is_alone = watch.heard_us > midway_us
        start_hit(hit, SILENCE if is_alone else ALL_SILENT, MEDIUM, timing.ends, 0, pace.last_us)
        hit.due_us = due_us
        hit.protocol = timing.protocol
        hit.ends.source_port = 0
        hit.value = pace.patience_us / SECOND_US
        hit.high = timing.longest_gap_us / SECOND_US
        if timing.of == ANSWERS:
            blame_device(hit)
        if not is_alone:
            set_device(hit.ends.source, 0, 0, 0)
        hits[count] = hit
        count += 1
    return count


@subkernel
def pace_clock(state: tuple, now_us: int, hits: Array, count: int) -> int:
    _, _, _, _, watches = state
    return _find_silences(state, now_us, hits, count) if now_us > watches[0].due_us else count


def rate_limits(timings: Array) -> Array:
    """The most events in a window that are no finding."""
    return PEAK_TIMES * timings["peak"] + _SPARE[timings["of"]]


def is_steady(timings: Array, census: Census) -> Array:
    """Whether each is polling whose absence means something."""
    steady = (timings["total"] >= MIN_POLLS) & (timings["active_us"] >= STEADY_SHARE * census.listened_us)
    steady &= np.isin(timings["of"], (REQUESTS, ANSWERS)) & (4 * timings["longest_gap_us"] <= census.listened_us)
    return steady & (census.runs <= 2 or census.listened_us >= census.runs * LEAST_SILENCE_US)  # not from scraps


class Paces:
    def __init__(self, census: Census) -> None:
        # Every device that answers may begin to refuse, so each gets a timing for that.
        refusals = census.timings[census.timings["of"] == ANSWERS]
        refusals["of"] = REFUSALS
        refusals["peak"] = 0
        timings = np.concatenate([census.timings, refusals])
        table = hash_table.new_slots(len(timings))
        _, _, timing_keys = row_keys(Census(census.links[:0], census.requests[:0], timings, 0))
        _, distinct = np.unique(keys.add_keys(table, timing_keys), return_index=True)
        timings = timings[distinct]
        self._keys = timing_keys[distinct]
        steady = is_steady(timings, census)
        self.has_steady_polls = bool(steady.any())
        self._paces = np.zeros(len(timings), _PACE)
        self._paces["limit"] = rate_limits(timings)
        self._paces["patience_us"] = np.where(steady, np.maximum(LEAST_SILENCE_US, 5 * timings["longest_gap_us"]), 0)
        self._silences = np.zeros(len(timings), HIT)
        self._watch = np.zeros(1, _WATCH)
        self.state = table, timings, self._paces, self._silences, self._watch

    def __len__(self) -> int:
        return len(self._paces)

    def interrupt(self) -> None:
        self._watch["heard_us"] = self._watch["due_us"] = 0

    def keep_silences(self, earlier: Paces) -> None:
        """So that they end when their polls return. A poll that is no longer expected has none."""
        _, own, theirs = np.intersect1d(self._keys, earlier._keys, return_indices=True)
        goes_on = earlier._paces["silent"][theirs] & (self._paces["patience_us"][own] > 0)
        own, theirs = own[goes_on], theirs[goes_on]
        for name in ("last_us", "silent", "reported"):
            self._paces[name][own] = earlier._paces[name][theirs]
        self._silences[own] = earlier._silences[theirs]

    def still_silent(self, now_us: int) -> Array:
        """Hits that say how long each silence has lasted."""
        hits = self._silences[self._paces["reported"]]
        hits["value"] = (now_us - hits["time_us"]).clip(0) / SECOND_US
        hits["time_us"] = hits["due_us"] = now_us
        hits["weight"] = 0
        return hits
