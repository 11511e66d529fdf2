"""Connections and requests against the census: who may talk to whom, who may do what, and at what pace."""

from __future__ import annotations

import numpy as np

from coilwarden.assets import keys
from coilwarden.assets.census import MATURE_US, Census, contact_is_next
from coilwarden.assets.known import known_keys, knows_link, knows_request
from coilwarden.base import hash_table
from coilwarden.base.arrays import Array
from coilwarden.base.instructions import prefetch
from coilwarden.base.kernels import Struct, kernel, subkernel, subroutine
from coilwarden.baseline.access.departures import Learned, is_master, raise_link, raise_request
from coilwarden.baseline.access.kinds import ACCESS_KINDS, NEW_DEVICE, NEW_LINK
from coilwarden.baseline.access.lateral import LinkMeter, plant_keys
from coilwarden.baseline.access.pace import Paces, hear_message, pace_clock, pace_contact, pace_message, pace_unread
from coilwarden.baseline.access.standby import (
    Standbys,
    end_batch,
    follow_standby,
    give_up,
    held_count,
    hold,
    release,
    standbys_of,
    usual_master,
)
from coilwarden.baseline.access.written import written_points
from coilwarden.traffic.checks import Check
from coilwarden.traffic.commands import IS_DANGEROUS
from coilwarden.traffic.hits import LOW, HitBuffer
from coilwarden.traffic.prefetching import upcoming
from coilwarden.traffic.records import BURST, OPENED, OTHER, READ, SECOND_US, UNREAD_ANSWER, UNREAD_REQUEST, Traffic
from coilwarden.wire.protocols.registry import PROTOCOLS, protocol_title

REMINDER_US = 60 * SECOND_US  # between two reports that a silence goes on


@subroutine
def _may_stand_by(known: Array, ends: Struct) -> bool:
    return is_master(known, ends.source) or knows_link(known, ends)


@subroutine
def _is_polling(standbys: Standbys, usual: Struct, message: Struct, spans: Array) -> bool:
    """Whether a takeover could explain it. Any other command is told at once."""
    if not message.request or message.operation in (OTHER, READ):
        return True
    return knows_request(standbys.routine, keys.function_key(usual.pair, message), message, spans)


@subkernel
def _check_contact(learned: Learned, paces: tuple, contact: Struct, hits: Array, count: int) -> int:
    pair = keys.pair_key(hash_table.seed(learned.known), contact.ends)
    if contact.event in (UNREAD_REQUEST, UNREAD_ANSWER):  # the tap's fault, and no silence
        return pace_unread(paces, pair, contact, hits, count)
    if contact.event != BURST and not knows_link(learned.known, contact.ends):
        raise_link(learned, pair, contact, hits[count])
        return count + 1
    return pace_contact(paces, pair, contact, hits, count) if contact.event == OPENED else count


@subkernel
def _check_message(
    learned: Learned, paces: tuple, standbys: Standbys, messages: Array, row: int, spans: Array, hits: Array, count: int
) -> int:
    known, message = learned.known, messages[row]
    ends = message.ends
    pair = keys.pair_key(hash_table.seed(known), ends)
    usual = usual_master(standbys, ends.target)
    standby = 0  # its slot, while it is not yet known to have taken over
    if usual.pair == pair:
        usual.requests += message.from_master
    elif usual.pair and _may_stand_by(known, ends):
        standby, is_news = follow_standby(standbys, usual, pair, message, hits[count])
        count += is_news
        if standbys.standbys[standby].has_taken_over:
            count = hear_message(paces, pair, message, hits, count)
            ends, pair, standby = usual.ends, usual.pair, 0
    first = count
    count = pace_message(paces, pair, message, row, hits, count)
    is_judged = message.request and message.from_master and not message.fault and not IS_DANGEROUS[message.effect]
    is_judged = is_judged and learned.was_decoded[message.protocol]
    if is_judged and not knows_request(known, keys.function_key(pair, message), message, spans):
        count += raise_request(learned, ends, message, row, spans, hits[count:])
    if standby and count > first and _is_polling(standbys, usual, message, spans):
        count = hold(standbys, usual, standby, hits, first, count)
    return count


@kernel
def _check(learned: Learned, paces: tuple, standbys: Standbys, clock_us: int, batch: tuple, hits: Array) -> int:
    contacts, messages, spans = batch
    queue = standbys.queue[0]
    at = row = count = 0
    while at < len(contacts) or row < len(messages):
        is_contact = contact_is_next(contacts, at, messages, row)
        now_us = contacts[at].time_us if is_contact else messages[row].time_us
        count = pace_clock(paces, now_us, hits, count)
        if queue.first < queue.end:
            count = release(standbys, now_us, hits, count)
        if is_contact:
            count = _check_contact(learned, paces, contacts[at], hits, count)
            at += 1
        else:
            prefetch(spans, upcoming(messages, row).first_span)
            count = _check_message(learned, paces, standbys, messages, row, spans, hits, count)
            row += 1
    return release(standbys, clock_us, hits, pace_clock(paces, clock_us, hits, count))


class AccessCheck(Check):
    kinds = ACCESS_KINDS

    def __init__(self, census: Census, ports: Array) -> None:
        self.known = known_keys(census, ports)
        was_decoded = np.isin(np.arange(256), census.protocols)
        is_mature = bool(census.listened_us >= MATURE_US)
        plant = plant_keys(census, ports)
        self._learned = Learned(self.known, written_points(census), plant, ports, was_decoded, is_mature)
        self._unlearned = [protocol.code for protocol in PROTOCOLS if not was_decoded[protocol.code]]
        self._passed_over: set[int] = set()
        self._paces = Paces(census)
        self._standbys = standbys_of(census)
        self._meter = LinkMeter()
        self._buffer = HitBuffer()
        self._clock_us = self._reminded_us = 0

    def interrupt(self) -> None:
        self._paces.interrupt()

    def go_on_from(self, earlier: Check) -> None:
        if isinstance(earlier, AccessCheck):
            self._paces.keep_silences(earlier._paces)

    def checks_off(self) -> list[str]:
        sentences = [
            f"The baseline was learned before {protocol_title(code)} was decoded, so its requests were not judged."
            for code in sorted(self._passed_over)
        ]
        if not self._paces.has_steady_polls:
            sentences.append("Silence was not checked: the baseline has no steady polling.")
        return sentences

    def feed(self, traffic: Traffic) -> list[Array]:
        self._passed_over.update(code for code in self._unlearned if traffic.summary["protocols"][code])
        contacts = traffic.contacts
        if len(traffic.unread):
            contacts = np.concatenate([contacts, traffic.unread], dtype=contacts.dtype)
            contacts = contacts[np.argsort(contacts["number"], kind="stable")]
        batch = contacts, traffic.messages, traffic.spans
        waiting = len(self._paces) + held_count(self._standbys)
        hits = self._buffer.room(3 * len(contacts) + 9 * len(traffic.messages) + len(traffic.spans) + waiting)
        hits = hits[: _check(self._learned, self._paces.state, self._standbys, traffic.clock_us, batch, hits)]
        end_batch(self._standbys)
        is_link = (hits["kind"] == NEW_LINK) | (hits["kind"] == NEW_DEVICE)
        found = [hits, self._meter.measure(hits[is_link & (hits["severity"] > LOW)], traffic.transfers)]
        self._clock_us = traffic.clock_us
        if abs(self._clock_us - self._reminded_us) < REMINDER_US:
            return found
        self._reminded_us = self._clock_us
        return [*found, self._paces.still_silent(self._clock_us)]

    def finish(self) -> list[Array]:
        return [give_up(self._standbys), self._paces.still_silent(self._clock_us)]
