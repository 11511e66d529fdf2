"""The habits of a device's network stack. A forger copies addresses, and seldom these.

No single habit proves anything: routes change, windows shrink under load, and identifications jump on a busy host. So
each has a weight, and a packet is foreign once its departures add up.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout, reserved
from coilwarden.base.instructions import prefetch
from coilwarden.base.kernels import Struct, kernel, subkernel, subroutine
from coilwarden.traffic.devices import DEVICE_KEY, set_device, targets_group, with_device
from coilwarden.traffic.prefetching import upcoming
from coilwarden.traffic.records import ABSENT, SECOND_US, SYN, TCP, Traffic
from coilwarden.traffic.stored import stored_array
from coilwarden.wire.headers import hop_limit, ip_identification, may_fragment, tcp_timestamp
from coilwarden.wire.octets import signed
from coilwarden.wire.packets import mac_of

MAX_STACKS, MAX_SENDERS = 65_536, 65_536
ENOUGH_PACKETS = 4
SURE_PACKETS = 12  # to know how it numbers its packets
_IDLE_US = 3600 * SECOND_US
_LONGEST_STEP, _LONGEST_STEP_BACK = 4096, 256  # of identifications that count up
_TICKS_BACK = 60_000  # of a timestamp, which is a minute at the usual rate

# Departures, as bits.
START_HOPS, HOPS, FRAGMENTING, WINDOW, IDENTIFICATION, NO_TIMESTAMP, TIMESTAMP = (1 << bit for bit in range(7))
_DECISIVE = START_HOPS | NO_TIMESTAMP  # each is enough alone; of the others it takes two

HABITS = layout(
    packets="i8",
    may_fragment="i8",  # packets of each sort, as the next two are
    numbered="i8",  # that followed another on their connection
    counted_up="i8",
    least_window="i4",
    most_window="i4",
    least_hops="i2",
    most_hops="i2",
    start_hops="u1",  # a bit for each of the limits 32, 64, 128 and 255 that its packets started with
)
STACK = layout(device=DEVICE_KEY, mac="i8", habits=HABITS, transport="u1")
# One direction of a connection, through one MAC address.
_SENDER = layout(habits=HABITS, last_us="i8", timestamp="i8", sequence="u4", identification="i4")


@dataclass(frozen=True)
class Stacks:
    rows: Array = stored_array(STACK)

    def check(self) -> None:
        if self.rows.dtype != STACK or self.rows.ndim != 1 or len(self.rows) > MAX_STACKS:
            raise ValueError("its table of network stacks has the wrong form")


@subkernel
def _start_bit(hops: int) -> int:
    return 1 if hops <= 32 else 2 if hops <= 64 else 4 if hops <= 128 else 8


@subkernel
def _swapped(identification: int) -> int:
    return (identification & 0xFF) << 8 | identification >> 8


@subkernel
def _counts_up(before: int, after: int) -> bool:
    """Some stacks count in their processor's byte order. One that always writes 0 keeps to its habit too."""
    if before == after:
        return not after
    step, swapped_step = signed(after - before, 16), signed(_swapped(after) - _swapped(before), 16)
    return -_LONGEST_STEP_BACK <= step <= _LONGEST_STEP or 0 < swapped_step <= _LONGEST_STEP_BACK


@subkernel
def _departures(habits: Struct, hops: int, fragments: bool, window: int, counts_up: bool) -> int:
    if habits.packets < ENOUGH_PACKETS:
        return 0
    found = 0
    if not habits.start_hops & _start_bit(hops):
        found |= START_HOPS
    elif not habits.least_hops <= hops <= habits.most_hops:
        found |= HOPS
    if habits.may_fragment == (0 if fragments else habits.packets):
        found |= FRAGMENTING
    if not habits.least_window // 2 <= window <= 2 * habits.most_window:
        found |= WINDOW
    if not counts_up and habits.numbered >= SURE_PACKETS and 50 * habits.counted_up >= 49 * habits.numbered:
        found |= IDENTIFICATION
    return found


@subkernel
def _widen(habits: Struct, hops: int, fragments: bool, window: int) -> None:
    if not habits.packets:
        habits.least_hops = habits.most_hops = hops
        habits.least_window = habits.most_window = window
    habits.packets += 1
    habits.may_fragment += fragments
    habits.start_hops |= _start_bit(hops)
    habits.least_hops, habits.most_hops = min(habits.least_hops, hops), max(habits.most_hops, hops)
    habits.least_window, habits.most_window = min(habits.least_window, window), max(habits.most_window, window)


@subkernel
def is_foreign(departures: int) -> bool:
    return departures & _DECISIVE != 0 or departures & departures - 1 != 0


@subkernel
def _stack_key(table: Array, device: Struct, mac: int, transport: int) -> int:
    return with_device(hash_table.mixed(hash_table.seed(table), mac << 8 | transport), device)


@subroutine
def _new_sender(table: Array, senders: Array, key: int, now_us: int) -> int:
    hash_table.expire(table, hash_table.NEW, now_us, _IDLE_US)
    slot = hash_table.claim(table, key, now_us)
    senders[slot].habits = senders[0].habits
    return slot


@subroutine
def _stack_to_learn(table: Array, stacks: Array, packet: Struct, mac: int) -> int:
    source, transport = packet.ends.source, packet.ends.transport
    slot = hash_table.add(table, _stack_key(table, source, mac, transport), 0)
    if slot:
        set_device(stacks[slot].device, source.high, source.low, source.link)
        stacks[slot].mac, stacks[slot].transport = mac, transport
    return slot


@kernel
def _follow(tables: tuple, learns: bool, data: Array, packets: Array, foreign: Array) -> int:
    """Fill `foreign` with the place and the departures of each foreign packet, and return how many there are."""
    table, senders, stack_table, stacks = tables
    count = 0
    for place, packet in enumerate(packets):
        prefetch(data, upcoming(packets, place).ip_at)
        if not packet.protocol or packet.ip_at == ABSENT or targets_group(packet.ends):
            continue
        is_tcp, opens = packet.ends.transport == TCP, packet.flags & SYN != 0
        if packet.captured_bytes < 2 and not opens:  # bare acknowledgements and keep-alives go their own ways
            continue
        mac, now_us = mac_of(data, packet, True), packet.time_us
        key = hash_table.mixed(packet.key + packet.way, mac)
        slot = hash_table.find(table, key) or _new_sender(table, senders, key, now_us)
        hash_table.touch(table, slot, now_us)
        sender = senders[slot]
        if opens or abs(now_us - sender.last_us) > _IDLE_US:
            sender.habits = senders[0].habits
        sender.last_us = now_us
        if opens:
            continue
        hops, fragments, window = hop_limit(data, packet), may_fragment(data, packet), np.int64(packet.window)
        identification = ip_identification(data, packet)
        timestamp = tcp_timestamp(data, packet) if is_tcp else ABSENT
        follows = sender.habits.packets > 0
        is_copy = follows and identification == sender.identification and packet.sequence == sender.sequence
        counts_up = not follows or is_copy or _counts_up(sender.identification, identification)
        departures = _departures(sender.habits, hops, fragments, window, counts_up)
        if sender.habits.packets >= ENOUGH_PACKETS and sender.timestamp != ABSENT:
            if timestamp == ABSENT:
                departures |= NO_TIMESTAMP
            elif signed(timestamp - sender.timestamp, 32) < -_TICKS_BACK:
                departures |= TIMESTAMP
        stack = 0
        if learns or (sender.habits.packets < SURE_PACKETS and len(stacks) > hash_table.FIRST_SLOT):
            stack = hash_table.find(
                stack_table, _stack_key(stack_table, packet.ends.source, mac, packet.ends.transport)
            )
        if not learns:
            departures |= _departures(stacks[stack].habits, hops, fragments, window, counts_up)
        if is_foreign(departures):
            foreign[count, 0], foreign[count, 1] = place, departures
            count += 1
            continue
        if learns:
            stack = stack or _stack_to_learn(stack_table, stacks, packet, mac)
        for habits in (sender.habits, stacks[stack].habits):
            _widen(habits, hops, fragments, window)
            habits.numbered += follows
            habits.counted_up += follows and counts_up
            if not (learns and stack):
                break
        sender.identification, sender.sequence, sender.timestamp = identification, packet.sequence, timestamp
    return count


@kernel
def _index(table: Array, stacks: Array) -> None:
    for stack in stacks:
        hash_table.add(table, _stack_key(table, stack.device, stack.mac, stack.transport), 0)


class StackFollower:
    """Follows each connection's own habits, and holds its packets against learned ones or adds to those."""

    def __init__(self, learned: Stacks, learns: bool = False) -> None:
        self._learns = learns
        self._table = hash_table.new_slots(MAX_SENDERS)
        self._senders = reserved(len(self._table), _SENDER)
        self.trust(learned)

    def trust(self, learned: Stacks) -> None:
        self._stack_table = hash_table.new_slots(MAX_STACKS if self._learns else len(learned.rows))
        self._stacks = reserved(len(self._stack_table), STACK)
        self._stacks[hash_table.FIRST_SLOT :][: len(learned.rows)] = learned.rows
        if len(learned.rows):
            _index(self._stack_table, learned.rows)

    def foreign_packets(self, traffic: Traffic) -> Array:
        """A row for each: its place, and its departures."""
        foreign = np.empty((len(traffic.packets), 2), np.int32)
        tables = self._table, self._senders, self._stack_table, self._stacks
        return foreign[: _follow(tables, self._learns, traffic.data, traffic.packets, foreign)]


class StackLearner(StackFollower):
    def __init__(self, earlier: Stacks) -> None:
        super().__init__(earlier, learns=True)

    def feed(self, traffic: Traffic) -> None:
        self.foreign_packets(traffic)

    def interrupt(self) -> None:
        pass

    def counters(self) -> dict[str, int]:
        return {"packets whose stack was not learned because a table was full": hash_table.overflows(self._stack_table)}

    def learned(self) -> Stacks:
        return Stacks(self._stacks[hash_table.FIRST_SLOT :][: hash_table.slots_used(self._stack_table)].copy())
