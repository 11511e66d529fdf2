"""Who talks to whom, who asks for what, and at what pace."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from coilwarden.assets import keys
from coilwarden.assets.faults import KNOWN_FAULT, FaultLearner
from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout, reserved
from coilwarden.base.hash_table import FIRST_SLOT, SECRET
from coilwarden.base.instructions import prefetch
from coilwarden.base.kernels import Struct, kernel, subkernel
from coilwarden.traffic.commands import IS_ENGINEERING
from coilwarden.traffic.devices import ENDS, DeviceKey, Network, copy_ends
from coilwarden.traffic.gaps import Listening
from coilwarden.traffic.prefetching import upcoming
from coilwarden.traffic.records import ABSENT, BURST, OPENED, SECOND_US, SPAN, Traffic
from coilwarden.traffic.stored import stored_array
from coilwarden.wire.protocols.registry import PROTOCOLS

MAX_ROWS = 262_144  # of links, of requests and of timings
LEAST_OUTAGE_US = 60 * SECOND_US
MATURE_US = 1800 * SECOND_US  # before this, what a known device does for the first time is mostly a note
WINDOW_US = 10 * SECOND_US
REQUESTS, ANSWERS, REFUSALS, CONNECTIONS = range(4)

LINK = layout(ends=ENDS, first_us="i8", last_us="i8", source_mac="i8", target_mac="i8", opened="i8", established="i8")
# One function that a master asks of a device, for one run of points.
KNOWN_REQUEST = layout(
    ends=ENDS,
    span=SPAN,
    first_us="i8",
    last_us="i8",
    first_number="i8",
    requests="i8",
    unit="i4",
    subfunction="i4",
    function="i2",
    protocol="u1",
    operation="u1",
    effect="u1",
    has_span="?",
    is_unclassed="?",  # learned by a release that knew fewer effects and read fewer points
    leads="?",  # the first span of its request, so that requests are counted once
)
# How often one host sends another one kind of event, which `of` names.
TIMING = layout(
    ends=ENDS,
    total="i8",
    last_us="i8",
    active_us="i8",
    longest_gap_us="i8",
    outage_us="i8",  # its longest gap in which all industrial traffic stopped; only a second such gap is learned
    listened_us="i8",  # in each run of listening, from its first event on
    since_us="i8",  # its first event of this run
    window_us="i8",
    in_window="i4",
    peak="i4",
    of="u1",
    protocol="u1",
)
_LULL = layout(heard_us="i8", length_us="i8", end_us="i8")  # the last message, and the latest long wait for one


@dataclass(frozen=True)
class Census:
    links: Array = stored_array(LINK)
    requests: Array = stored_array(KNOWN_REQUEST, is_unclassed=True)
    timings: Array = stored_array(TIMING, listened_us=ABSENT)  # which stands for the whole time
    listened_us: int = 0
    runs: int = 1  # of listening, with gaps between them
    faults: Array = stored_array(KNOWN_FAULT)
    protocols: list[int] = field(default_factory=lambda: [1, 2, 3, 4])  # the codes of those that were decoded then

    def check(self) -> None:
        """Raise ValueError unless this could have been learned."""
        parts = (self.links, LINK), (self.requests, KNOWN_REQUEST), (self.timings, TIMING), (self.faults, KNOWN_FAULT)
        if any(rows.dtype != kind or rows.ndim != 1 or len(rows) > MAX_ROWS for rows, kind in parts):
            raise ValueError("its tables have the wrong form")

    def briefly_watched(self) -> dict[DeviceKey, int]:
        """The industrial devices that were listened to for too short a time, and for how long."""
        polls = self.timings[self.timings["protocol"] > 0]
        times_us = np.where(polls["listened_us"] == ABSENT, self.listened_us, polls["listened_us"])
        order = np.argsort(times_us)
        longest_us = dict(zip(polls["ends"]["target"][order].tolist(), times_us[order].tolist(), strict=True))
        return {DeviceKey(*device): time_us for device, time_us in longest_us.items() if time_us < MATURE_US}

    def without_attempts_by(self, hosts: list[str]) -> Census:
        in_vain = np.zeros(len(self.links), bool)
        for host in hosts:
            in_vain |= Network(host).holds(self.links["ends"]["source"]) & (self.links["established"] == 0)
        return replace(self, links=self.links[~in_vain])


@subkernel
def timing_key(pair: int, of: int) -> int:
    return keys.tagged(pair, keys.TIMING, of)


@subkernel
def count_in_window(timing: Struct, now_us: int) -> int:
    if not 0 <= now_us - timing.window_us < WINDOW_US:
        timing.window_us, timing.in_window = now_us, 0
    timing.in_window += 1
    return timing.in_window


@subkernel
def _note_event(table: Array, timings: Array, lull: Struct, pair: int, of: int, event: Struct, protocol: int) -> None:
    now_us, key = event.time_us, timing_key(pair, of)
    slot = hash_table.find(table, key) or hash_table.add(table, key, 0)
    if not slot:
        return
    timing = timings[slot]
    if not timing.total:
        copy_ends(timing.ends, event.ends, False)
        timing.of = of
        timing.protocol = protocol
    elif 0 < timing.last_us < now_us:
        gap_us = now_us - timing.last_us
        timing.active_us += gap_us
        if timing.last_us < lull.end_us and gap_us <= 2 * lull.length_us:  # a dead mirror still passes broadcasts
            gap_us, timing.outage_us = min(gap_us, timing.outage_us), max(gap_us, timing.outage_us)
        timing.longest_gap_us = max(timing.longest_gap_us, gap_us)
    if not timing.last_us:
        timing.since_us = now_us
    timing.total += 1
    timing.last_us = now_us
    timing.peak = max(timing.peak, count_in_window(timing, now_us))


@subkernel
def _note_link(table: Array, links: Array, pair: int, contact: Struct) -> None:
    key = keys.link_key(pair, contact.ends)
    known = hash_table.find(table, key)
    slot = known or hash_table.claim(table, key, 0)
    link = links[slot]
    if not known:
        copy_ends(link.ends, contact.ends, False)
        link.ends.source_port = link.opened = link.established = 0
        link.first_us = contact.time_us
    link.last_us = contact.time_us
    link.source_mac, link.target_mac = contact.source_mac, contact.target_mac
    link.opened += contact.event == OPENED
    if contact.event != OPENED:  # a scan's attempts make room for links that work, and never push one out
        link.established += 1
        hash_table.establish(table, slot, 0)


@kernel
def _protect_links(table: Array, links: Array) -> None:
    for slot in range(FIRST_SLOT, len(links)):
        if links[slot].established:
            hash_table.establish(table, slot, 0)


@subkernel
def _note_request(table: Array, requests: Array, pair: int, message: Struct, spans: Array) -> None:
    function = keys.function_key(pair, message)
    for at in range(max(1, message.spans)):
        key = keys.span_key(function, spans[message.first_span + at]) if message.spans else function
        slot = hash_table.find(table, key) or hash_table.add(table, key, 0)
        if not slot:
            return
        request = requests[slot]
        if not request.requests:
            copy_ends(request.ends, message.ends, False)
            request.ends.source_port = 0
            request.first_us, request.first_number = message.time_us, message.number
            request.protocol, request.unit = message.protocol, message.unit
            request.function, request.subfunction = message.function, message.subfunction
            request.operation, request.effect = message.operation, message.effect
            request.has_span = message.spans > 0
            request.leads = at == 0
            if message.spans:
                request.span = spans[message.first_span + at]
                request.span.first_value = ABSENT
        if IS_ENGINEERING[message.effect]:  # such as a counter's reset, among requests that only read it
            request.effect = message.effect
        request.requests += 1
        request.last_us = message.time_us


@subkernel
def contact_is_next(contacts: Array, at: int, messages: Array, row: int) -> bool:
    """For walking through both in the order of their frames."""
    return at < len(contacts) and (row == len(messages) or contacts[at].number <= messages[row].number)


@kernel
def _take(tables: tuple, rows: tuple, lulls: Array, contacts: Array, messages: Array, spans: Array) -> None:
    link_table, request_table, timing_table = tables
    links, requests, timings = rows
    lull = lulls[0]
    at = row = 0
    while at < len(contacts) or row < len(messages):
        if contact_is_next(contacts, at, messages, row):
            contact = contacts[at]
            at += 1
            pair = keys.pair_key(hash_table.seed(link_table), contact.ends)
            if contact.event != BURST:
                _note_link(link_table, links, pair, contact)
            if contact.event == OPENED:
                _note_event(timing_table, timings, lull, pair, CONNECTIONS, contact, 0)
            continue
        prefetch(spans, upcoming(messages, row).first_span)
        message = messages[row]
        row += 1
        if message.fault:
            continue
        if lull.heard_us and message.time_us - lull.heard_us > LEAST_OUTAGE_US:
            lull.length_us, lull.end_us = message.time_us - lull.heard_us, message.time_us
        lull.heard_us = message.time_us
        pair = keys.pair_key(hash_table.seed(link_table), message.ends)
        of = REQUESTS if message.from_master else ANSWERS
        _note_event(timing_table, timings, lull, pair, of, message, message.protocol)
        if message.exception != ABSENT:
            _note_event(timing_table, timings, lull, pair, REFUSALS, message, message.protocol)
        if message.request and message.from_master:
            _note_request(request_table, requests, pair, message, spans)


@subkernel
def request_key(secret: int, request: Struct) -> int:
    function = keys.function_key(keys.pair_key(secret, request.ends), request)
    return keys.span_key(function, request.span) if request.has_span else function


@kernel
def _row_keys(secret: int, links: Array, requests: Array, timings: Array, out: Array) -> None:
    for row, link in enumerate(links):
        out[0, row] = keys.link_key(keys.pair_key(secret, link.ends), link.ends)
    for row, request in enumerate(requests):
        out[1, row] = request_key(secret, request)
    for row, timing in enumerate(timings):
        out[2, row] = timing_key(keys.pair_key(secret, timing.ends), timing.of)


def row_keys(census: Census) -> list[Array]:
    """Of its links, its requests and its timings."""
    parts = census.links, census.requests, census.timings
    out = np.empty((3, max(map(len, parts))), np.int64)
    _row_keys(SECRET, *parts, out)
    return [own[: len(part)] for own, part in zip(out, parts, strict=True)]


class CensusLearner:
    def __init__(self, earlier: Census | None = None, capacity: int = MAX_ROWS) -> None:
        earlier = earlier or Census()
        self._faults = FaultLearner(earlier.faults)
        self._tables = tuple(hash_table.new_slots(capacity) for _ in range(3))
        self._rows = tuple(
            reserved(len(table), kind) for table, kind in zip(self._tables, (LINK, KNOWN_REQUEST, TIMING), strict=True)
        )
        self._lull = np.zeros(1, _LULL)
        self._listening = Listening(earlier.listened_us, runs=earlier.runs if earlier.listened_us else 0)
        if len(earlier.links) or len(earlier.timings):
            kept = earlier.links, earlier.requests, earlier.timings
            for table, rows, own, known in zip(self._tables, self._rows, kept, row_keys(earlier), strict=True):
                rows[keys.add_keys(table, known)] = own
            _protect_links(self._tables[0], self._rows[0])
            timings = self._used()[2]
            timings["listened_us"][timings["listened_us"] == ABSENT] = earlier.listened_us
            timings["last_us"] = 0

    def _used(self) -> list[Array]:
        tables = zip(self._tables, self._rows, strict=True)
        return [rows[FIRST_SLOT:][: hash_table.slots_used(table)] for table, rows in tables]

    def _end_run(self, timings: Array) -> None:
        heard = timings["last_us"] > 0
        timings["listened_us"][heard] += ((self._listening.heard_us or 0) - timings["since_us"][heard]).clip(0)
        timings["last_us"] = timings["since_us"] = 0

    def interrupt(self) -> None:
        self._end_run(self._used()[2])
        self._listening.interrupt()
        self._lull[:] = 0

    def feed(self, traffic: Traffic) -> None:
        if traffic.summary["faults"][1:].any():
            self._faults.feed(traffic.messages)
        self._listening.add(traffic.times_us())
        _take(self._tables, self._rows, self._lull, traffic.contacts, traffic.messages, traffic.spans)

    def learned(self, most: int | None = None) -> Census:
        """With `most`, only that many rows of each table: the first, but links that were used before attempts."""
        links, requests, timings = self._used()
        if most:
            links = links[np.argsort(links["established"] == 0, kind="stable")[:most]]
            timings = timings[np.flatnonzero(timings["protocol"])[:most]]
        timings = timings.copy()
        self._end_run(timings)
        listened_us, runs = self._listening.listened_us, self._listening.runs
        faults, protocols = self._faults.learned(), [protocol.code for protocol in PROTOCOLS]
        return Census(links.copy(), requests[:most].copy(), timings, listened_us, runs, faults, protocols)

    def counters(self) -> dict[str, int]:
        names = ("connections", "requests", "events of a rhythm", "faults")
        return {
            f"{name} not recorded because a table was full": hash_table.overflows(table)
            for name, table in zip(names, (*self._tables, self._faults.table), strict=True)
        }
