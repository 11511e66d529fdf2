"""Packets to flows: where a flow starts and ends in each dialect.

Neither original meter has a timer. Here a flow that has been silent for its whole lifetime is written out, and stays
in the table as dormant, because its successor inherits its direction.
"""

from collections.abc import Iterator

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout, reserved
from coilwarden.base.kernels import Struct, kernel, subkernel
from coilwarden.traffic.devices import copy_ends, same_device
from coilwarden.traffic.records import (
    ABSENT,
    ACK,
    END_OF_TIME_US,
    FIN,
    FLOW,
    ICMP,
    ICMP6,
    RST,
    SCTP,
    SECOND_US,
    SYN,
    TCP,
    UDP,
    Flows,
)
from coilwarden.wire.flows.columns import CORRECTED, DIALECTS
from coilwarden.wire.flows.features import write_features
from coilwarden.wire.flows.state import COUNTS, FLOW_STATE, add_packet, end_burst_if_idle, side_of
from coilwarden.wire.packets import connection_key

MAX_FLOWS = 200_000
LIFETIME_US = 120 * SECOND_US
DORMANT_US = 3600 * SECOND_US
BATCH_FLOWS = 16_384
_METER = layout(
    corrected="?",
    written="i8",
    lone_packets="i8",
    swept_us="i8",
    blank=COUNTS,
    heads=(FLOW, BATCH_FLOWS),
    features=("f8", (BATCH_FLOWS, max(map(len, DIALECTS.values())))),
)


@subkernel
def _write(meter: Struct, flow: Struct, by_its_next_packet: bool) -> None:
    if not meter.corrected and not flow.counts.gaps.count:
        meter.lone_packets += 1
        return
    own_us = flow.head.end_us - flow.head.start_us if by_its_next_packet else 0  # the fork adds it only then
    meter.heads[meter.written] = flow.head
    write_features(meter.features[meter.written], flow, meter.corrected, flow.earlier_us + own_us)
    meter.written += 1


@subkernel
def _begin(meter: Struct, flow: Struct, packet: Struct, continues: bool) -> None:
    head, ends, now_us = flow.head, packet.ends, packet.time_us
    if continues:
        flow.earlier_us += now_us - head.start_us
    else:
        copy_ends(head.ends, ends, meter.corrected and packet.flags & (SYN | ACK) == SYN | ACK)
        flow.earlier_us = 0
        flow.segments[:] = 0
        if ends.transport not in (TCP, UDP) and not (meter.corrected and ends.transport == SCTP):
            head.ends.source_port = head.ends.target_port = 0
            head.ends.transport *= meter.corrected
    is_icmp = ends.transport in (ICMP, ICMP6)
    head.icmp_type, head.icmp_code = ends.source_port if is_icmp else -1, ends.target_port if is_icmp else -1
    head.first_number, head.start_us, head.transport, head.mark = packet.number, now_us, ends.transport, 0
    flow.counts = meter.blank
    flow.counts.burst_start_us, flow.counts.first_flags = now_us, packet.flags
    add_packet(flow, packet, side_of(flow, packet) if meter.corrected else 0, meter.corrected)


@subkernel
def _continue(meter: Struct, table: Array, slot: int, flow: Struct, packet: Struct) -> None:
    counts, way, now_us = flow.counts, side_of(flow, packet), packet.time_us
    ends_here = packet.flags & FIN and not meter.corrected
    if not ends_here:
        end_burst_if_idle(flow, now_us)
    add_packet(flow, packet, way, meter.corrected)
    if ends_here:
        _write(meter, flow, False)
        hash_table.remove(table, slot)
    elif packet.flags & FIN:
        counts.fins |= 1 << way
    elif packet.flags & RST or (packet.flags & ACK and counts.fins == 3):
        counts.finished = meter.corrected
        hash_table.move(table, slot, hash_table.NEW, now_us)
    elif not counts.finished and ((way and packet.payload_bytes) or (counts.subflows and counts.gaps.count > 3)):
        hash_table.establish(table, slot, now_us)


@subkernel
def _take(meter: Struct, table: Array, flows: Array, packet: Struct) -> None:
    key, now_us, transport = packet.key, packet.time_us, packet.ends.transport
    if not meter.corrected and transport not in (TCP, UDP):
        key, _ = connection_key(hash_table.seed(table), packet.ends, 0)
    if not meter.corrected and same_device(packet.ends.source, packet.ends.target):
        key += packet.way  # it orders the two ends by address alone
    slot, continues = hash_table.find(table, key), False
    if slot:
        flow, dormant = flows[slot], table[slot].queue == hash_table.DORMANT
        reopens = flow.counts.finished and packet.flags & SYN != 0
        if not (dormant or reopens or now_us - flow.head.start_us > LIFETIME_US):
            hash_table.touch(table, slot, now_us)
            _continue(meter, table, slot, flow, packet)
            return
        if not dormant:
            _write(meter, flow, True)
        hash_table.move(table, slot, hash_table.NEW if dormant or reopens else table[slot].queue, now_us)
        in_dialogue = transport == UDP and now_us - flow.head.end_us <= LIFETIME_US
        continues = not meter.corrected or in_dialogue or (transport == TCP and not reopens)
    else:
        pushed_out = hash_table.victim(table)
        if pushed_out and table[pushed_out].queue != hash_table.DORMANT:
            _write(meter, flows[pushed_out], False)
        slot = hash_table.claim(table, key, now_us)
    _begin(meter, flows[slot], packet, continues)


@subkernel
def _sweep(meter: Struct, table: Array, flows: Array, now_us: int) -> bool:
    """Write the flows that the clock has ended, and say whether there is room for more."""
    for queue in (hash_table.NEW, hash_table.ESTABLISHED):
        while hash_table.stale(table, queue, now_us, LIFETIME_US):
            if meter.written == BATCH_FLOWS:
                return False
            slot = hash_table.oldest(table, queue)
            _write(meter, flows[slot], False)
            hash_table.move(table, slot, hash_table.DORMANT, table[slot].touched_us)
    hash_table.expire(table, hash_table.DORMANT, now_us, DORMANT_US)
    meter.swept_us = now_us
    return meter.written < BATCH_FLOWS


@kernel
def _measure(meters: Array, table: Array, flows: Array, packets: Array, clock_us: int) -> int:
    """How many packets it took before its batch was full; -1 if it took all, and the clock."""
    meter = meters[0]
    for taken in range(len(packets)):
        if packets[taken].ip_at == ABSENT:
            continue
        now_us = packets[taken].time_us
        due = abs(now_us - meter.swept_us) >= SECOND_US
        if meter.written == BATCH_FLOWS or (due and not _sweep(meter, table, flows, now_us)):
            return taken
        _take(meter, table, flows, packets[taken])
    return len(packets) if clock_us and not _sweep(meter, table, flows, clock_us) else -1


class FlowMeter:
    def __init__(self, dialect: str, capacity: int = MAX_FLOWS) -> None:
        self.dialect, self.table = dialect, hash_table.new_slots(capacity)
        self._flows, self._meter = reserved(len(self.table), FLOW_STATE), reserved(1, _METER)
        self._meter["corrected"] = dialect == CORRECTED

    @property
    def lone_packets(self) -> int:
        return int(self._meter["lone_packets"][0])

    def measure(self, packets: Array, clock_us: int = 0) -> Iterator[Flows]:
        """Full batches of flows. Given a clock, also all that it has ended."""
        while (taken := _measure(self._meter, self.table, self._flows, packets, clock_us)) >= 0:
            packets = packets[taken:]
            yield self._written()
        if clock_us and self._meter["written"][0]:
            yield self._written()

    def finish(self, no_packets: Array) -> Iterator[Flows]:
        return self.measure(no_packets, END_OF_TIME_US)

    def _written(self) -> Flows:
        meter = self._meter[0]
        count, meter["written"] = meter["written"], 0
        return Flows(self.dialect, meter["heads"][:count], meter["features"][:count, : len(DIALECTS[self.dialect])])
