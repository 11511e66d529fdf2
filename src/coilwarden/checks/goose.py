"""GOOSE has no authentication, but each control block has one publisher, which counts its messages and keeps time.

A forged message must take numbers that the real publisher goes on to use, so the two counts collide.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout, reserved
from coilwarden.base.hash_table import FIRST_SLOT, mixed
from coilwarden.base.kernels import Struct, kernel, subkernel, subroutine
from coilwarden.checks import goose_kinds as kinds
from coilwarden.traffic.checks import Check
from coilwarden.traffic.devices import ENDS, copy_ends, same_device, with_device
from coilwarden.traffic.hits import HIGH, LOW, MEDIUM, HitBuffer, blame_device, mark_ended, start_hit
from coilwarden.traffic.point_names import MAX_NAME_BYTES, hash_name
from coilwarden.traffic.records import ABSENT, END_OF_TIME_US, NAMED_POINT, READ, SECOND_US, Traffic
from coilwarden.wire.octets import signed
from coilwarden.wire.protocols.ber import Element
from coilwarden.wire.protocols.goose import PROTOCOL, PUBLICATION, Publication, read_publication

MAX_BLOCKS = 16_384
GRACE_US = SECOND_US  # past the time to live, which may be a few milliseconds
MAX_MISSED = 8  # numbers that a tap may drop in a row
COPY_US, RECENT = (
    100_000,
    16,
)  # mirror ports and redundant networks repeat a message within this time and so many others
BURST_US = 100_000  # this soon after a message, real relays send new values before they count the new state
SHORT_BREAK_US = 60 * SECOND_US
_SCAN_US = 100_000
_HITS_PER_MESSAGE = 9
_CODE = PROTOCOL.code

_BLOCK = layout(
    ends=ENDS,  # from its group to its publisher
    address="i8",  # of its name
    unit="i8",
    last_us="i8",
    last_number="i8",
    live_us="i8",
    changed_s="i8",
    state="i8",
    sequence="i8",
    revision="i8",
    data_set="i8",  # hashes
    values="i8",
    recent=("i8", RECENT),
    recent_us=("i8", RECENT),
    messages="i8",
    back_us="i8",  # when it last went back in both state and time
    back_number="i8",  # of that frame, until it has been judged
    back_from="i8",
    back_to="i8",
    is_test="?",
    needs_commissioning="?",
    is_silent="?",
    is_reported="?",  # its silence
)
_WATCH = layout(since_us="i8", due_us="i8", slot_end="i8", hits="i8", has_ended="?")


class _State(NamedTuple):
    table: Array
    blocks: Array
    watch: Struct
    hits: Array


@subroutine
def _add_hit(state: _State, kind: int, severity: int, cause: int, block: Struct, number: int, time_us: int) -> Struct:
    hit = state.hits[state.watch.hits]
    state.watch.hits += 1
    start_hit(hit, kind, severity, block.ends, number, time_us)
    blame_device(hit)
    hit.protocol, hit.function, hit.operation, hit.unit, hit.detail = _CODE, PUBLICATION, READ, block.unit, cause
    hit.area, hit.address, hit.count, hit.step = NAMED_POINT, block.address, 1, 1
    return hit


@subroutine
def _accuse(state: _State, kind: int, severity: int, cause: int, block: Struct, message: Struct, row: int) -> Struct:
    hit = _add_hit(state, kind, severity, cause, block, message.number, message.time_us)
    copy_ends(hit.ends, message.ends, True)
    hit.row = row
    return hit


@subkernel
def _patience_us(block: Struct) -> int:
    return block.live_us + GRACE_US


@subkernel
def _silent_at_us(block: Struct, watch: Struct) -> int:
    return END_OF_TIME_US if block.is_silent else max(block.last_us, watch.since_us) + _patience_us(block)


@subkernel
def _all_went_back(blocks: Array, block: Struct) -> bool:
    """Whether its publisher has other blocks, and all did so together, as when a recording loops."""
    together = 0
    for other in blocks:
        if same_device(other.ends.target, block.ends.target) and not other.is_silent:
            if not other.back_us or abs(other.back_us - block.back_us) > max(_patience_us(block), _patience_us(other)):
                return False
            together += 1
    return together > 1


@subroutine
def _judge_step_back(state: _State, block: Struct, is_contested: bool) -> None:
    is_note = not is_contested and _all_went_back(state.blocks[FIRST_SLOT : state.watch.slot_end], block)
    severity, cause = (LOW, kinds.ALL_BACK) if is_note else (HIGH, kinds.STATE_BACK)
    hit = _add_hit(state, kinds.COUNT, severity, cause, block, block.back_number, block.back_us)
    hit.low, hit.value = block.back_from, block.back_to
    hit.due_us = block.back_us + _patience_us(block)
    block.back_number = 0


@subroutine
def _settle(state: _State, block: Struct, now_us: int) -> int:
    """Judge what waited for time to pass. Returns when it must be looked at again."""
    if block.back_number and (state.watch.has_ended or now_us > block.back_us + _patience_us(block)):
        _judge_step_back(state, block, False)
    silent_us = _silent_at_us(block, state.watch)
    if now_us > silent_us:
        hit = _add_hit(state, kinds.SILENT_PUBLISHER, MEDIUM, 0, block, 0, block.last_us)
        hit.due_us = silent_us
        hit.value, hit.high = _patience_us(block) / SECOND_US, block.live_us / SECOND_US
        block.is_silent = block.is_reported = True
        silent_us = END_OF_TIME_US
    return min(silent_us, block.back_us + _patience_us(block)) if block.back_number else silent_us


@subkernel
def _end_silence(state: _State, block: Struct, now_us: int) -> None:
    hit = _add_hit(state, kinds.SILENT_PUBLISHER, MEDIUM, 0, block, 0, now_us)
    hit.value, hit.high = (now_us - block.last_us) / SECOND_US, block.live_us / SECOND_US
    mark_ended(hit)


@subroutine
def _settle_all(state: _State, now_us: int) -> None:
    due_us = END_OF_TIME_US
    for block in state.blocks[FIRST_SLOT : state.watch.slot_end]:
        due_us = min(due_us, _settle(state, block, now_us))
    state.watch.due_us = max(due_us, now_us + _SCAN_US)


@subroutine
def _digest(key: int, frame: Array, element: Element) -> int:
    for at in range(element.start, element.end):
        key = (key ^ frame[at]) * 0x100000001B3
    return key


@subkernel
def _is_copy(block: Struct, digest: int, now_us: int) -> bool:
    for at in range(RECENT):
        if block.recent[at] == digest and abs(now_us - block.recent_us[at]) <= COPY_US:
            return True
    block.recent[block.messages % RECENT], block.recent_us[block.messages % RECENT] = digest, now_us
    return False


@subkernel
def _miscount(block: Struct, now: Publication, values: int, now_us: int) -> int:
    """What is wrong with its numbers, or ABSENT. They wrap round to 1, and any may have passed during a silence."""
    states, repeats = signed(now.state - block.state, 32), signed(now.sequence - block.sequence, 32)
    if states < 0:
        return kinds.STATE_BACK
    is_in_burst = repeats > 0 and now_us - block.last_us <= BURST_US
    if not states and values != block.values and not is_in_burst:
        return kinds.SAME_STATE
    if not states and repeats < 0:
        return kinds.SEQUENCE_BACK
    if block.is_silent:
        return ABSENT
    missed_states = states - (2 if now.state < block.state else 1)
    missed_repeats = now.sequence - 1 if states else repeats - (2 if now.sequence < block.sequence else 1)
    if missed_states > MAX_MISSED:
        return kinds.STATE_LEAP
    if missed_repeats > MAX_MISSED:
        return kinds.SEQUENCE_LEAP
    return kinds.FEW_MISSED if max(missed_states, missed_repeats) > 0 else ABSENT


@subkernel
def _check_count(state: _State, block: Struct, now: Publication, values: int, message: Struct, row: int) -> None:
    cause = _miscount(block, now, values, message.time_us)
    if cause == ABSENT:
        return
    is_contested = block.back_number != 0 and cause != kinds.FEW_MISSED
    if is_contested:
        _judge_step_back(state, block, True)
    if cause == kinds.STATE_BACK and now.changed_s < block.changed_s and not is_contested:
        block.back_us, block.back_number = message.time_us, message.number
        block.back_from, block.back_to = block.state, now.state
        return
    hit = _accuse(state, kinds.COUNT, LOW if cause == kinds.FEW_MISSED else HIGH, cause, block, message, row)
    if cause in (kinds.SEQUENCE_BACK, kinds.SEQUENCE_LEAP):
        hit.low, hit.value = block.sequence, now.sequence
    else:
        hit.low, hit.value = block.state, now.state
    if cause in (kinds.STATE_BACK, kinds.SEQUENCE_BACK, kinds.SAME_STATE):  # the forged one may be the one before
        before = _add_hit(state, kinds.COUNT, HIGH, cause, block, block.last_number, message.time_us)
        before.low, before.value = hit.low, hit.value


@subkernel
def _change(block: Struct, now: Publication, data_set: int, message: Struct) -> int:
    if now.revision != block.revision:
        return kinds.REVISION
    if data_set != block.data_set:
        return kinds.DATA_SET
    if message.unit != block.unit or not same_device(message.ends.source, block.ends.source):
        return kinds.ADDRESS
    return kinds.COMMISSIONING if now.needs_commissioning and not block.needs_commissioning else ABSENT


@subkernel
def _open(block: Struct, address: int, message: Struct) -> None:
    copy_ends(block.ends, message.ends, False)
    block.address, block.unit = address, message.unit
    block.messages = block.back_us = block.back_number = 0
    block.is_test = block.is_silent = block.is_reported = False


@subkernel
def _remember(block: Struct, now: Publication, data_set: int, values: int, message: Struct) -> None:
    copy_ends(block.ends, message.ends, False)
    block.unit, block.last_us, block.live_us = message.unit, message.time_us, 1000 * now.time_to_live_ms
    block.changed_s, block.state, block.sequence = now.changed_s, now.state, now.sequence
    block.revision, block.data_set, block.values = now.revision, data_set, values
    block.is_test, block.needs_commissioning = now.is_test, now.needs_commissioning
    block.is_silent = block.is_reported = False
    block.last_number = message.number
    block.messages += 1


@subkernel
def _check_message(state: _State, frame: Array, message: Struct, row: int) -> None:
    table, watch, now_us = state.table, state.watch, message.time_us
    now, secret = read_publication(frame), hash_table.seed(table)
    name = frame[now.control_block.start : now.control_block.end]
    address = hash_name(name[:MAX_NAME_BYTES])[0]
    slot = hash_table.find(table, mixed(secret, address))
    if not slot:
        slot = hash_table.claim(table, mixed(secret, address), now_us)
        _open(state.blocks[slot], address, message)
        watch.slot_end = max(watch.slot_end, slot + 1)
    block = state.blocks[slot]
    values, data_set = _digest(secret, frame, now.values), _digest(secret + now.entries, frame, now.data_set)
    if block.messages:
        _settle(state, block, now_us)
        hash_table.establish(table, slot, now_us)
    is_owner = same_device(message.ends.target, block.ends.target)
    if not is_owner:
        _accuse(state, kinds.SECOND_PUBLISHER, HIGH, 0, block, message, row).posed_as = block.ends.target
        if not block.is_silent:
            return
    setting = now.revision << 2 | now.is_test << 1 | now.needs_commissioning
    content = with_device(mixed(mixed(values, data_set), now.state << 32 | now.sequence), message.ends.source)
    if _is_copy(block, mixed(content, message.unit << 34 | setting), now_us):
        return
    if now.is_test and not block.is_test:
        was_so = not block.messages and now_us - watch.since_us <= 1000 * now.time_to_live_ms + GRACE_US
        severity, cause = (LOW, kinds.FROM_THE_START) if was_so else (MEDIUM, kinds.ENTERED)
        _accuse(state, kinds.TEST_MODE, severity, cause, block, message, row)
    change = _change(block, now, data_set, message) if block.messages else ABSENT
    if change != ABSENT:
        hit = _accuse(state, kinds.CONFIGURATION, MEDIUM, change, block, message, row)
        hit.low, hit.value = block.revision, now.revision
    if block.messages and is_owner and watch.since_us <= block.last_us <= now_us + GRACE_US:
        _check_count(state, block, now, values, message, row)
    if block.is_reported and is_owner:
        _end_silence(state, block, now_us)
    _remember(block, now, data_set, values, message)
    watch.due_us = min(watch.due_us, now_us + _patience_us(block))


@kernel
def _check(tables: tuple, clock_us: int, data: Array, packets: Array, messages: Array, hits: Array) -> int:
    table, blocks, watches = tables
    state, watch, at = _State(table, blocks, watches[0], hits), watches[0], 0
    watch.hits = 0
    for row, message in enumerate(messages):
        if message.protocol != _CODE or message.function != PUBLICATION:
            continue
        while packets[at].number != message.number:
            at += 1
        if message.time_us > watch.due_us:
            _settle_all(state, message.time_us)
        frame = data[packets[at].payload_at : packets[at].payload_at + packets[at].captured_bytes]
        _check_message(state, frame, message, row)
    if clock_us > watch.due_us:
        _settle_all(state, clock_us)
    return watch.hits


class GooseCheck(Check):
    kinds = kinds.GOOSE_KINDS

    def __init__(self) -> None:
        self._table = hash_table.new_slots(MAX_BLOCKS)
        self._blocks = reserved(len(self._table), _BLOCK)
        self._watch = np.zeros(1, _WATCH)
        self._watch["due_us"] = END_OF_TIME_US
        self._clock_us = 0
        self._buffer = HitBuffer()

    def _run(self, traffic: Traffic, publications: int) -> list[Array]:
        hits = self._buffer.room(2 * hash_table.slots_used(self._table) + _HITS_PER_MESSAGE * publications)
        batch = traffic.clock_us, traffic.data, traffic.packets, traffic.messages
        return [hits[: _check((self._table, self._blocks, self._watch), *batch, hits)]]

    def _start_listening(self, now_us: int) -> None:
        """After a long break this may be another tap or another day, so nobody is missed until heard again."""
        self._watch["since_us"] = now_us
        blocks = self._blocks[FIRST_SLOT : self._watch["slot_end"][0]]
        blocks["is_silent"] |= (blocks["last_us"] > now_us) | (blocks["last_us"] < now_us - SHORT_BREAK_US)

    def feed(self, traffic: Traffic) -> list[Array]:
        watch = self._watch[0]
        if not watch["since_us"]:
            self._start_listening(traffic.frames["time_us"][0] if len(traffic.frames) else traffic.clock_us)
        self._clock_us = traffic.clock_us
        publications = int(traffic.summary["protocols"][_CODE])
        return self._run(traffic, publications) if publications or traffic.clock_us > watch["due_us"] else []

    def interrupt(self) -> None:
        self._watch["since_us"] = 0

    def finish(self) -> list[Array]:
        """A step back is judged on what has come since."""
        if not hash_table.slots_used(self._table):
            return []
        self._watch["has_ended"], self._watch["due_us"] = True, 0
        return self._run(Traffic.of(self._clock_us), 0)

    def counters(self) -> dict[str, int]:
        return {"GOOSE control blocks pushed out of a full table": hash_table.overflows(self._table)}
