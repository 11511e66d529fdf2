"""Connections and requests against the census: who may talk to whom, who may do what, and at what pace."""

from __future__ import annotations

import numpy as np

from coilwarden.assets import keys
from coilwarden.assets.census import (
    MATURE_US,
    Census,
    contact_is_next,
)
from coilwarden.assets.known import known_keys, knows_link, knows_request
from coilwarden.base import hash_table
from coilwarden.base.arrays import Array
from coilwarden.base.hash_table import find
from coilwarden.base.kernels import Struct, kernel, subkernel, subroutine
from coilwarden.baseline.access.kinds import (
    ACCESS_KINDS,
    NEW_COMMAND,
    NEW_DEVICE,
    NEW_FUNCTION,
    NEW_LINK,
    NEW_MASTER,
    NEW_OPERATION,
    NEW_POINTS,
    NEW_REQUEST,
    NEW_TARGET,
    STRANGER,
)
from coilwarden.baseline.access.pace import Paces, pace_clock, pace_contact, pace_message, pace_unread
from coilwarden.baseline.access.written import was_written, written_points
from coilwarden.traffic.checks import Check
from coilwarden.traffic.commands import IS_DANGEROUS
from coilwarden.traffic.devices import targets_group
from coilwarden.traffic.hits import HIGH, LOW, MEDIUM, HitBuffer, set_points, start_hit, start_message_hit
from coilwarden.traffic.records import (
    BURST,
    ESTABLISHED,
    NO_EFFECT,
    OPENED,
    OTHER,
    READ,
    SECOND_US,
    UNREAD_ANSWER,
    UNREAD_REQUEST,
    WRITE,
    Traffic,
)
from coilwarden.wire.protocols.registry import PROTOCOLS, protocol_title
from coilwarden.wire.services import SHARED_PORTS, UNDECODED

REMINDER_US = 60 * SECOND_US  # between two reports that a silence goes on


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
    hit.protocol = protocol if protocol < UNDECODED and ends.target_port not in SHARED_PORTS else 0


@subkernel
def _commands(message: Struct) -> bool:
    return message.operation not in (OTHER, READ) and message.effect == NO_EFFECT  # an effect has a finding of its own


@subkernel
def _departure(known: Array, mature: bool, pair: int, function: int, message: Struct) -> tuple[int, int, int]:
    """The kind, severity and detail for a request that the census does not have."""
    master, operation = message.ends.source, np.int64(message.operation)
    commands = _commands(message)
    if operation == OTHER and targets_group(message.ends) and _is(known, keys.DEVICE, master, 0):
        return NEW_REQUEST, LOW, NEW_FUNCTION  # as when a device looks for its peers
    if not _is(known, keys.MASTER, master, 0):
        return (NEW_COMMAND, HIGH, STRANGER) if commands else (NEW_MASTER, MEDIUM, STRANGER)
    if commands and not _is(known, keys.MAY, master, operation):
        # Where nobody was seen to write, a short baseline cannot tell who should.
        others_do = find(known, keys.tagged(hash_table.seed(known), keys.SOMEONE_MAY, operation)) != 0
        if mature or others_do or operation != WRITE:
            return NEW_COMMAND, MEDIUM, NEW_OPERATION
        return NEW_REQUEST, LOW, NEW_OPERATION
    if not find(known, keys.tagged(pair, keys.ASKS, 0)):
        return NEW_COMMAND if commands and mature else NEW_REQUEST, MEDIUM if mature else LOW, NEW_TARGET
    if find(known, function):
        return NEW_REQUEST, LOW, NEW_POINTS
    return NEW_REQUEST, MEDIUM if mature and message.maintenance else LOW, NEW_FUNCTION


@subroutine
def _raise_request(
    known: Array, written: Array, mature: bool, message: Struct, row: int, spans: Array, hits: Array
) -> int:
    """One hit for each new range of points that it writes, or else one for the request. Returns how many."""
    pair = keys.pair_key(hash_table.seed(known), message.ends)
    function = keys.function_key(pair, message)
    mature = mature and not _is(known, keys.BRIEFLY_WATCHED, message.ends.target, 0)
    kind, severity, detail = _departure(known, mature, pair, function, message)
    count = 0
    for span in spans[message.first_span : message.first_span + message.spans]:
        if span.written and not find(known, keys.span_key(function, span)):
            hit = hits[count]
            start_message_hit(hit, kind, severity, message, row, spans)
            set_points(hit, span)
            hit.detail = detail
            if severity == LOW and mature and _commands(message) and not was_written(written, message, span):
                hit.severity = MEDIUM
                hit.detail = NEW_POINTS
            count += 1
    if count:
        return count
    start_message_hit(hits[0], kind, severity, message, row, spans)
    hits[0].detail = detail
    return 1


@kernel
def _check(learned: tuple, paces: tuple, clock_us: int, batch: tuple, hits: Array) -> int:
    known, written, ports, mature, was_decoded = learned
    contacts, messages, spans = batch
    secret = hash_table.seed(known)
    at = row = count = 0
    while at < len(contacts) or row < len(messages):
        is_contact = contact_is_next(contacts, at, messages, row)
        count = pace_clock(paces, contacts[at].time_us if is_contact else messages[row].time_us, hits, count)
        if is_contact:
            contact = contacts[at]
            pair = keys.pair_key(secret, contact.ends)
            if contact.event in (UNREAD_REQUEST, UNREAD_ANSWER):  # the tap's fault, and no silence
                count = pace_unread(paces, pair, contact, hits, count)
            elif contact.event != BURST and not knows_link(known, contact.ends):
                _check_link(known, ports, mature, pair, contact, hits[count])
                count += 1
            elif contact.event == OPENED:
                count = pace_contact(paces, pair, contact, hits, count)
            at += 1
            continue
        message = messages[row]
        pair = keys.pair_key(secret, message.ends)
        count = pace_message(paces, pair, message, row, hits, count)
        is_judged = message.request and message.from_master and not message.fault and not IS_DANGEROUS[message.effect]
        is_judged = is_judged and was_decoded[message.protocol]
        if is_judged and not knows_request(known, keys.function_key(pair, message), message, spans):
            count += _raise_request(known, written, mature, message, row, spans, hits[count:])
        row += 1
    return pace_clock(paces, clock_us, hits, count)


class AccessCheck(Check):
    kinds = ACCESS_KINDS

    def __init__(self, census: Census, ports: Array) -> None:
        self.known = known_keys(census, ports)
        was_decoded = np.isin(np.arange(256), census.protocols)
        self._learned = self.known, written_points(census), ports, bool(census.listened_us >= MATURE_US), was_decoded
        self._unlearned = [protocol.code for protocol in PROTOCOLS if not was_decoded[protocol.code]]
        self._passed_over: set[int] = set()
        self._paces = Paces(census)
        self._buffer = HitBuffer()
        self._clock_us = self._reminded_us = 0

    def interrupt(self) -> None:
        self._paces.interrupt()

    def checks_off(self) -> list[str]:
        sentences = [
            f"The baseline was learned before {protocol_title(code)} was decoded, so its requests were not judged."
            for code in sorted(self._passed_over)
        ]
        if not self._paces.has_steady_polls:
            sentences.append("Silence was not checked: the baseline has no steady polling.")
        return sentences

    def feed(self, traffic: Traffic) -> list[Array]:
        if self._unlearned:
            seen = np.flatnonzero(np.bincount(traffic.messages["protocol"]))
            self._passed_over.update(code for code in self._unlearned if code in seen)
        contacts = traffic.contacts
        if len(traffic.unread):
            contacts = np.concatenate([contacts, traffic.unread], dtype=contacts.dtype)
            contacts = contacts[np.argsort(contacts["number"], kind="stable")]
        batch = contacts, traffic.messages, traffic.spans
        hits = self._buffer.room(3 * len(contacts) + 7 * len(traffic.messages) + len(traffic.spans) + len(self._paces))
        count = _check(self._learned, self._paces.state, traffic.clock_us, batch, hits)
        self._clock_us = traffic.clock_us
        if abs(self._clock_us - self._reminded_us) < REMINDER_US:
            return [hits[:count]]
        self._reminded_us = self._clock_us
        return [hits[:count], self._paces.still_silent(self._clock_us)]

    def finish(self) -> list[Array]:
        return [self._paces.still_silent(self._clock_us)]
