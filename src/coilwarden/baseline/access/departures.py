"""How far a connection or a request departs from the census, and so how grave it is."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from coilwarden.assets import keys
from coilwarden.base import hash_table
from coilwarden.base.arrays import Array
from coilwarden.base.hash_table import find
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.baseline.access.kinds import (
    CONTROL_PEERS,
    NEW_COMMAND,
    NEW_DEVICE,
    NEW_FUNCTION,
    NEW_LINK,
    NEW_MASTER,
    NEW_OPERATION,
    NEW_POINTS,
    NEW_REQUEST,
    NEW_TARGET,
    NO_CONCERN,
    SIDES_GUESSED,
    STRANGER,
)
from coilwarden.baseline.access.lateral import concern_about, have_spoken, is_control
from coilwarden.baseline.access.written import was_written
from coilwarden.traffic.devices import targets_group
from coilwarden.traffic.hits import HIGH, LOW, MEDIUM, set_points, start_hit, start_message_hit
from coilwarden.traffic.records import ESTABLISHED, ETHERNET, NO_EFFECT, OTHER, READ, WRITE
from coilwarden.wire.services import SHARED_PORTS, UNDECODED


class Learned(NamedTuple):
    known: Array
    written: Array
    plant: Array
    ports: Array
    was_decoded: Array  # by protocol
    is_mature: bool


@subkernel
def _is(known: Array, tag: int, address: Struct, detail: int) -> bool:
    return find(known, keys.host_key(hash_table.seed(known), tag, address, detail)) != 0


@subkernel
def is_master(known: Array, device: Struct) -> bool:
    return _is(known, keys.MASTER, device, 0)


@subroutine
def raise_link(learned: Learned, pair: int, contact: Struct, hit: Struct) -> None:
    known, mature, ends = learned.known, learned.is_mature, contact.ends
    protocol = learned.ports[ends.target_port]
    is_new = not _is(known, keys.DEVICE, ends.source, 0)
    from_industrial = _is(known, keys.INDUSTRIAL, ends.source, 0)
    to_industrial = protocol != 0 or _is(known, keys.INDUSTRIAL, ends.target, 0)
    # One that only closes was opened before the listening began, and may have lain idle all through the baseline.
    concern = NO_CONCERN if contact.is_only_end else concern_about(learned.plant, ends, contact.event)
    if contact.event != ESTABLISHED or targets_group(ends) or contact.is_only_end:
        alarms = False
    elif is_new:
        alarms = to_industrial or mature
    elif protocol == UNDECODED:
        alarms = mature or not from_industrial
    elif protocol:  # a known master's requests say more than its connection does
        alarms = not is_master(known, ends.source)
        if not alarms and concern == CONTROL_PEERS:
            concern = NO_CONCERN
    else:  # many services pick a new high port each time
        wanders = ends.target_port >= 1024 and find(known, keys.tagged(pair, keys.PEERS, 0)) != 0
        alarms = mature and not wanders and (to_industrial or from_industrial)
    severity = MEDIUM if alarms or concern != NO_CONCERN else LOW
    start_hit(hit, NEW_DEVICE if is_new else NEW_LINK, severity, ends, contact.number, contact.time_us)
    hit.detail = concern + (SIDES_GUESSED if contact.is_guessed else 0)
    hit.protocol = protocol if protocol < UNDECODED and ends.target_port not in SHARED_PORTS else 0


@subkernel
def _commands(message: Struct) -> bool:
    return message.operation not in (OTHER, READ) and message.effect == NO_EFFECT  # an effect has a finding of its own


@subkernel
def _departure(
    learned: Learned, mature: bool, ends: Struct, pair: int, function: int, message: Struct
) -> tuple[int, int, int]:
    """The kind, severity and detail for a request that the census does not have."""
    known, master = learned.known, ends.source
    operation = np.int64(message.operation)
    commands = _commands(message)
    if operation == OTHER and targets_group(message.ends) and _is(known, keys.DEVICE, master, 0):
        return NEW_REQUEST, LOW, NEW_FUNCTION  # as when a device looks for its peers
    if operation == READ and message.spans and message.ends.transport == ETHERNET and targets_group(message.ends):
        return NEW_REQUEST, LOW, NEW_FUNCTION  # it asks who has one name, as ARP asks who has an address
    if not is_master(known, master):
        return (NEW_COMMAND, HIGH, STRANGER) if commands else (NEW_MASTER, MEDIUM, STRANGER)
    if commands and not _is(known, keys.MAY, master, operation):
        # Where nobody was seen to write, a short baseline cannot tell who should.
        others_do = find(known, keys.tagged(hash_table.seed(known), keys.SOMEONE_MAY, operation)) != 0
        if mature or others_do or operation != WRITE:
            return NEW_COMMAND, MEDIUM, NEW_OPERATION
        return NEW_REQUEST, LOW, NEW_OPERATION
    if not find(known, keys.tagged(pair, keys.ASKS, 0)):
        never_spoke = is_control(learned.plant, ends.target) and not have_spoken(learned.plant, ends)
        if not (mature or never_spoke):
            return NEW_REQUEST, LOW, NEW_TARGET
        return NEW_COMMAND if commands else NEW_REQUEST, MEDIUM, NEW_TARGET
    if find(known, function):
        return NEW_REQUEST, LOW, NEW_POINTS
    return NEW_REQUEST, MEDIUM if mature and message.maintenance else LOW, NEW_FUNCTION


@subroutine
def raise_request(learned: Learned, ends: Struct, message: Struct, row: int, spans: Array, hits: Array) -> int:
    """One hit for each new range of points that it writes, or else one for the request. Returns how many.

    It is judged by the rights of `ends`, which for a standby that has taken over are not its own.
    """
    known, written = learned.known, learned.written
    pair = keys.pair_key(hash_table.seed(known), ends)
    function = keys.function_key(pair, message)
    mature = learned.is_mature and not _is(known, keys.BRIEFLY_WATCHED, message.ends.target, 0)
    kind, severity, detail = _departure(learned, mature, ends, pair, function, message)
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
