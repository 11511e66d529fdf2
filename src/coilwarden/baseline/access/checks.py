"""Connections and requests against the census: who may talk to whom, who may do what, and at what pace."""

from __future__ import annotations

import numpy as np

from coilwarden.assets import keys
from coilwarden.assets.census import (
    ANSWERS,
    CONNECTIONS,
    MATURE_US,
    REFUSALS,
    REQUESTS,
    WINDOW_US,
    Census,
    contact_is_next,
    count_in_window,
    row_keys,
    timing_key,
)
from coilwarden.assets.known import known_keys, knows_link, knows_request
from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout
from coilwarden.base.hash_table import FIRST_SLOT, find
from coilwarden.base.kernels import Struct, kernel, subkernel
from coilwarden.baseline.access.kinds import (
    ACCESS_KINDS,
    ALL_SILENT,
    EXCEPTIONS,
    NEW_COMMAND,
    NEW_DEVICE,
    NEW_FUNCTION,
    NEW_LINK,
    NEW_MASTER,
    NEW_OPERATION,
    NEW_POINTS,
    NEW_REQUEST,
    NEW_TARGET,
    RATE,
    SILENCE,
    STRANGER,
)
from coilwarden.traffic.checks import Check
from coilwarden.traffic.commands import IS_DANGEROUS
from coilwarden.traffic.devices import set_device, targets_group
from coilwarden.traffic.hits import HIGH, LOW, MEDIUM, HitBuffer, blame_device, start_hit, start_message_hit
from coilwarden.traffic.records import (
    ABSENT,
    BURST,
    CONTROL,
    ESTABLISHED,
    HOUSEKEEPING,
    OPENED,
    SECOND_US,
    UNREAD_ANSWER,
    UNREAD_REQUEST,
    WRITE,
    Traffic,
)
from coilwarden.wire.services import UNDECODED

MIN_POLLS, STEADY_SHARE = 20, 0.9  # of the time listened, for a poll whose absence is a finding
LEAST_SILENCE_US = 60 * SECOND_US
_NEVER_US = 1 << 62
_SPARE = np.array([50, 50, 10, 30])  # on top of four times the learned peak, by what a timing counts
_PACE = layout(window_us="i8", last_us="i8", patience_us="i8", in_window="i4", limit="i4", silent="?")
_WATCH = layout(due_us="i8", heard_us="i8", mature="?")


@subkernel
def _is(known: Array, tag: int, address: Struct, detail: int) -> bool:
    return find(known, keys.host_key(hash_table.seed(known), tag, address, detail)) != 0


@subkernel
def _check_link(known: Array, ports: Array, mature: bool, pair: int, contact: Struct, hit: Struct) -> None:
    ends, protocol = contact.ends, ports[contact.ends.target_port]
    is_new = not _is(known, keys.DEVICE, ends.source, 0)
    industrial = protocol != 0 or _is(known, keys.INDUSTRIAL, ends.target, 0)
    if contact.event != ESTABLISHED or targets_group(ends):
        alarms = False
    elif is_new:
        alarms = industrial or mature
    elif protocol:  # a known master's requests say more than its connection does
        alarms = (
            not _is(known, keys.MASTER, ends.source, 0)
            if protocol < UNDECODED
            else mature or not _is(known, keys.INDUSTRIAL, ends.source, 0)
        )
    else:  # many services pick a new high port each time
        wanders = ends.target_port >= 1024 and find(known, keys.tagged(pair, keys.PEERS, 0)) != 0
        alarms = mature and not wanders and (industrial or _is(known, keys.INDUSTRIAL, ends.source, 0))
    start_hit(hit, NEW_DEVICE if is_new else NEW_LINK, MEDIUM if alarms else LOW, ends, contact.number, contact.time_us)
    hit.protocol = protocol if protocol < UNDECODED else 0


@subkernel
def _departure(known: Array, mature: bool, pair: int, function: int, message: Struct) -> tuple[int, int, int]:
    """The kind, severity and detail for a request that the census does not have."""
    master, operation = message.ends.source, np.int64(message.operation)
    commands = operation >= WRITE and message.effect != HOUSEKEEPING
    if not _is(known, keys.MASTER, master, 0):
        return (NEW_COMMAND, HIGH, STRANGER) if commands else (NEW_MASTER, MEDIUM, STRANGER)
    if commands and not _is(known, keys.MAY, master, operation):
        # Where nobody was seen to write, a short baseline cannot tell who should.
        others_do = find(known, keys.tagged(hash_table.seed(known), keys.SOMEONE_MAY, operation)) != 0
        if mature or others_do or operation >= CONTROL:
            return NEW_COMMAND, MEDIUM, NEW_OPERATION
        return NEW_REQUEST, LOW, NEW_OPERATION
    if not find(known, keys.tagged(pair, keys.ASKS, 0)):
        return NEW_COMMAND if commands and mature else NEW_REQUEST, MEDIUM if mature else LOW, NEW_TARGET
    if find(known, function):
        return NEW_REQUEST, LOW, NEW_POINTS
    return NEW_REQUEST, MEDIUM if mature and message.maintenance else LOW, NEW_FUNCTION


@subkernel
def _keep_pace(table: Array, paces: Array, watch: Struct, key: int, now_us: int) -> tuple[int, int]:
    """The count in the current window, and its limit."""
    slot = find(table, key)
    if not slot:
        return 0, 0
    pace = paces[slot - FIRST_SLOT]
    pace.last_us = now_us
    if pace.silent:
        pace.silent, watch.due_us = False, min(watch.due_us, now_us + pace.patience_us)
    return count_in_window(pace, now_us), pace.limit


@subkernel
def _start_pace_hit(hit: Struct, kind: int, event: Struct, count: int, limit: int, of: int) -> None:
    start_hit(hit, kind, MEDIUM, event.ends, event.number, event.time_us)
    hit.value, hit.high, hit.detail = (
        count * SECOND_US / WINDOW_US,
        (limit - _SPARE[of]) / 4 * SECOND_US / WINDOW_US,
        of,
    )
    hit.weight = count if count == limit + 1 else 1


@subkernel
def _find_silences(
    timings: Array, paces: Array, table: Array, watch: Struct, now_us: int, hits: Array, count: int
) -> int:
    if not watch.heard_us:  # the wait starts when listening does
        watch.heard_us = now_us
        for pace in paces:
            pace.last_us = min(pace.last_us, now_us) if pace.silent else now_us  # the clock may have stepped back
    watch.due_us = _NEVER_US
    for row, pace in enumerate(paces):
        due_us, timing = pace.last_us + pace.patience_us, timings[row]
        if not pace.patience_us or pace.silent:
            continue
        if now_us <= due_us:
            watch.due_us = min(watch.due_us, due_us)
            continue
        pace.silent = True
        asking = find(table, timing_key(keys.pair_key(hash_table.seed(table), timing.ends), REQUESTS))
        unanswered = asking != 0 and paces[asking - FIRST_SLOT].last_us > pace.last_us + pace.patience_us // 2
        if timing.of == ANSWERS and asking and paces[asking - FIRST_SLOT].patience_us and not unanswered:
            continue  # nobody asked, and that is reported
        hit, alone = hits[count], watch.heard_us > pace.last_us + pace.patience_us // 2
        start_hit(hit, SILENCE if alone else ALL_SILENT, MEDIUM, timing.ends, 0, pace.last_us)
        hit.due_us, hit.protocol, hit.ends.source_port = due_us, timing.protocol, 0
        hit.value, hit.high = pace.patience_us / SECOND_US, timing.longest_gap_us / SECOND_US
        if timing.of == ANSWERS:
            blame_device(hit)
        if not alone:
            set_device(hit.ends.source, 0, 0, 0)
        count += 1
    return count


@kernel
def _check(state: tuple, clock_us: int, contacts: Array, messages: Array, spans: Array, hits: Array) -> int:
    known, ports, table, timings, paces, watches = state
    watch, secret = watches[0], hash_table.seed(known)
    at = row = count = 0
    while at < len(contacts) or row < len(messages):
        is_contact = contact_is_next(contacts, at, messages, row)
        now_us = contacts[at].time_us if is_contact else messages[row].time_us
        if now_us > watch.due_us:
            count = _find_silences(timings, paces, table, watch, now_us, hits, count)
        if is_contact:
            contact, at = contacts[at], at + 1
            pair = keys.pair_key(secret, contact.ends)
            if contact.event in (UNREAD_REQUEST, UNREAD_ANSWER):  # the tap's fault, and no silence
                watch.heard_us = now_us
                of = REQUESTS if contact.event == UNREAD_REQUEST else ANSWERS
                _keep_pace(table, paces, watch, timing_key(pair, of), now_us)
                continue
            if contact.event != BURST and not knows_link(known, contact.ends):
                _check_link(known, ports, watch.mature, pair, contact, hits[count])
                count += 1
            elif contact.event == OPENED:
                seen, limit = _keep_pace(table, paces, watch, timing_key(pair, CONNECTIONS), now_us)
                if seen > limit:
                    _start_pace_hit(hits[count], RATE, contact, seen, limit, CONNECTIONS)
                    count += 1
            continue
        message, row, watch.heard_us = messages[row], row + 1, now_us
        pair, of = keys.pair_key(secret, message.ends), REQUESTS if message.from_master else ANSWERS
        seen, limit = _keep_pace(table, paces, watch, timing_key(pair, of), now_us)
        if seen > limit and message.from_master:
            _start_pace_hit(hits[count], RATE, message, seen, limit, of)
            hits[count].protocol, hits[count].row = message.protocol, row - 1
            count += 1
        if message.exception != ABSENT:
            seen, limit = _keep_pace(table, paces, watch, timing_key(pair, REFUSALS), now_us)
            if seen > limit:
                _start_pace_hit(hits[count], EXCEPTIONS, message, seen, limit, REFUSALS)
                hits[count].protocol, hits[count].row = message.protocol, row - 1
                count += 1
        if message.request and message.from_master and not message.fault and not IS_DANGEROUS[message.effect]:
            function = keys.function_key(pair, message)
            if not knows_request(known, function, message, spans):
                mature = watch.mature and not _is(known, keys.BRIEFLY_WATCHED, message.ends.target, 0)
                kind, severity, detail = _departure(known, mature, pair, function, message)
                start_message_hit(hits[count], kind, severity, message, row - 1, spans)
                hits[count].detail = detail
                count += 1
    return _find_silences(timings, paces, table, watch, clock_us, hits, count) if clock_us > watch.due_us else count


class AccessCheck(Check):
    kinds = ACCESS_KINDS

    def __init__(self, census: Census, ports: Array) -> None:
        self.known = known_keys(census, ports)
        # Every device that answers may begin to refuse, so each gets a timing for that.
        refusals = census.timings[census.timings["of"] == ANSWERS]
        refusals["of"], refusals["peak"] = REFUSALS, 0
        timings = np.concatenate([census.timings, refusals])
        table = hash_table.new_slots(len(timings))
        found = keys.add_keys(table, row_keys(Census(census.links[:0], census.requests[:0], timings, 0))[2])
        timings = timings[np.unique(found, return_index=True)[1]]
        self._paces, self._watch = np.zeros(len(timings), _PACE), np.zeros(1, _WATCH)
        self._paces["limit"] = 4 * timings["peak"] + _SPARE[timings["of"]]
        steady = (timings["total"] >= MIN_POLLS) & (timings["active_us"] >= STEADY_SHARE * census.listened_us)
        steady &= (timings["of"] <= ANSWERS) & (4 * timings["longest_gap_us"] <= census.listened_us)
        steady &= census.runs <= 2 or census.listened_us >= census.runs * LEAST_SILENCE_US  # not from scraps
        self._paces["patience_us"] = steady * np.maximum(LEAST_SILENCE_US, 5 * timings["longest_gap_us"])
        self._watch["mature"] = census.listened_us >= MATURE_US
        self._state, self._buffer = (self.known, ports, table, timings, self._paces, self._watch), HitBuffer()

    def interrupt(self) -> None:
        self._watch["heard_us"] = self._watch["due_us"] = 0

    def checks_off(self) -> list[str]:
        if self._paces["patience_us"].any():
            return []
        return ["Silence was not checked: the baseline has no steady polling."]

    def feed(self, traffic: Traffic) -> list[Array]:
        contacts = traffic.contacts
        if len(traffic.unread):
            contacts = np.concatenate([contacts, traffic.unread], dtype=contacts.dtype)
            contacts = contacts[np.argsort(contacts["number"], kind="stable")]
        hits = self._buffer.room(len(contacts) * 2 + len(traffic.messages) * 5 + len(self._paces))
        count = _check(self._state, traffic.clock_us, contacts, traffic.messages, traffic.spans, hits)
        return [hits[:count]]
