"""What is kept about one flow, and how a packet changes it. Both dialects keep the same."""

from coilwarden.base.arrays import layout
from coilwarden.base.hash_table import mixed
from coilwarden.base.kernels import Struct, subkernel
from coilwarden.traffic.devices import same_device
from coilwarden.traffic.records import FLOW, SECOND_US, TCP, UDP

IDLE_GAP_US = 5 * SECOND_US
BULK_PACKETS = 4
REMEMBERED_SEGMENTS = 8  # in each direction, to know a retransmission

# Sums are taken from the first value, which keeps the variance of near-equal values exact.
_SERIES = layout(count="i8", first="f8", total="f8", squares="f8", least="f8", most="f8")
_SIDE = layout(
    lengths=_SERIES,
    gaps=_SERIES,
    last_us="i8",
    header_bytes="i8",
    run_start_us="i8",  # of the run of payload packets that may become a bulk
    run_last_us="i8",
    run_bytes="i8",
    bulk_bytes="i8",
    bulk_us="i8",
    run_packets="i4",
    bulk_packets="i4",
    bulks="i4",
    data_packets="i4",
    retransmissions="i4",
    least_header="i4",
    window="i4",
    flags=("i4", 8),
)
COUNTS = layout(
    sides=(_SIDE, 2),
    lengths=_SERIES,
    gaps=_SERIES,
    active=_SERIES,
    idle=_SERIES,
    burst_start_us="i8",
    subflows="i4",
    first_flags="u1",
    fins="u1",  # a bit for each side
    finished="?",
)
FLOW_STATE = layout(
    head=FLOW,
    counts=COUNTS,
    earlier_us="i8",  # how long its connection had lasted before this flow
    segments=("i4", (2, REMEMBERED_SEGMENTS)),
)


@subkernel
def add_to(series: Struct, value: float) -> None:
    if not series.count:
        series.first = series.least = series.most = value
    series.count += 1
    series.total += value - series.first
    series.squares += (value - series.first) ** 2
    series.least, series.most = min(series.least, value), max(series.most, value)


@subkernel
def side_of(flow: Struct, packet: Struct) -> int:
    """By address alone, as both meters do it: on loopback every packet is forward."""
    return 0 if same_device(flow.head.ends.source, packet.ends.source) else 1


@subkernel
def _add_to_bulk(side: Struct, other: Struct, now_us: int, length: int) -> None:
    if other.run_last_us > side.run_start_us or now_us - side.run_last_us > SECOND_US or not side.run_packets:
        side.run_start_us, side.run_packets, side.run_bytes = now_us, 0, 0
    side.run_packets += 1
    side.run_bytes += length
    if side.run_packets >= BULK_PACKETS:
        begins = side.run_packets == BULK_PACKETS
        side.bulks += begins
        side.bulk_packets += BULK_PACKETS if begins else 1
        side.bulk_bytes += side.run_bytes if begins else length
        side.bulk_us += now_us - (side.run_start_us if begins else side.run_last_us)
    side.run_last_us = now_us


@subkernel
def _add_segment(flow: Struct, packet: Struct, way: int) -> None:
    side = flow.counts.sides[way]
    for bit in range(8):
        side.flags[bit] += packet.flags >> bit & 1
    numbers = packet.sequence << 32 | packet.acknowledged
    segment, seen = mixed(mixed(0, numbers), packet.payload_bytes << 16 | packet.window) >> 32 | 1, 0
    for place in range(REMEMBERED_SEGMENTS):
        seen |= flow.segments[way, place] == segment
    side.retransmissions += seen
    flow.segments[way, side.lengths.count % REMEMBERED_SEGMENTS] = segment


@subkernel
def end_burst_if_idle(flow: Struct, now_us: int) -> None:
    counts, last_us = flow.counts, flow.head.end_us
    if now_us - last_us > IDLE_GAP_US:
        if last_us > counts.burst_start_us:
            add_to(counts.active, float(last_us - counts.burst_start_us))
        add_to(counts.idle, float(now_us - last_us))
        counts.burst_start_us = now_us


@subkernel
def add_packet(flow: Struct, packet: Struct, way: int, corrected: bool) -> None:
    head, counts, now_us, transport = flow.head, flow.counts, packet.time_us, packet.ends.transport
    side, first = counts.sides[way], not counts.lengths.count
    length = packet.payload_bytes + (0 if corrected else packet.padding_bytes) if transport in (TCP, UDP) else 0
    if not first:
        add_to(counts.gaps, float(now_us - head.end_us))
        counts.subflows += now_us - head.end_us > SECOND_US
    if side.lengths.count:
        add_to(side.gaps, float(now_us - side.last_us))
    if first or packet.header_bytes < side.least_header:  # so the other side's stays at 0, as in the fork
        side.least_header = packet.header_bytes
    add_to(side.lengths, float(length))
    for _ in range(1 + (first and not corrected)):
        add_to(counts.lengths, float(length))
    side.last_us, head.end_us, head.last_number = now_us, now_us, packet.number
    head.mark = max(head.mark, packet.mark)
    side.header_bytes += packet.header_bytes
    side.data_packets += length > 0 and (corrected or not first)
    if first or (way and not (corrected and side.window)):
        side.window = packet.window
    if corrected and length:
        _add_to_bulk(side, counts.sides[1 - way], now_us, length)
    if corrected and transport == TCP:
        _add_segment(flow, packet, way)
