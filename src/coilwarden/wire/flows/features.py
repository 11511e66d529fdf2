"""A flow's state to its features, in the column order of `columns.py`. The dialects' quirks are kept."""

import math

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel
from coilwarden.traffic.records import SECOND_US, TCP

_FIN, _SYN, _RST, _PSH, _ACK, _URG, _ECE, _CWR = range(8)
_FLAG_COLUMNS = (_FIN, _SYN, _RST, _PSH, _ACK, _URG, _CWR, _ECE)
_FLAG_COLUMNS_2017 = (_RST, _PSH, _ECE, _SYN, _ACK, _FIN, _URG, _CWR)  # printed in hash order under a fixed header


@subkernel
def _put(row: Array, at: int, value: float) -> int:
    row[at] = value
    return at + 1


@subkernel
def _put_two(row: Array, at: int, forward: float, backward: float) -> int:
    row[at], row[at + 1] = forward, backward
    return at + 2


@subkernel
def _ratio(part: float, whole: float) -> float:
    return part / whole if whole > 0 else 0.0


@subkernel
def _sum(series: Struct) -> float:
    return series.total + series.first * series.count


@subkernel
def _mean(series: Struct) -> float:
    return _ratio(_sum(series), series.count)


@subkernel
def _variance(series: Struct) -> float:
    return max(0.0, _ratio(series.squares - _ratio(series.total**2, series.count), series.count - 1))


@subkernel
def _put_spread(row: Array, at: int, series: Struct) -> int:
    return _put_two(row, at, _mean(series), math.sqrt(_variance(series)))


@subkernel
def _put_times(row: Array, at: int, series: Struct) -> int:
    return _put_two(row, _put_spread(row, at, series), series.most, series.least)


@subkernel
def _put_sizes_and_gaps(row: Array, counts: Struct, duration_us: int, corrected: bool) -> int:
    forward, backward = counts.sides[0].lengths, counts.sides[1].lengths
    at = _put_two(row, _put(row, 0, duration_us), forward.count, backward.count)
    at = _put_two(row, at, _sum(forward), _sum(backward))
    for lengths in (forward, backward):
        at = _put_spread(row, _put_two(row, at, lengths.most, lengths.least), lengths)
    for amount in (_sum(forward) + _sum(backward), float(forward.count + backward.count)):
        at = _put(row, at, -1.0 if corrected and not duration_us else amount / (duration_us / SECOND_US))
    at = _put_times(row, at, counts.gaps)
    for way in range(2):
        gaps = counts.sides[way].gaps
        at = _put_times(row, _put(row, at, _sum(gaps)), gaps)
    return at


@subkernel
def _put_flags_and_rates(row: Array, at: int, counts: Struct, duration_s: float, corrected: bool) -> int:
    forward, backward, lengths = counts.sides[0], counts.sides[1], counts.lengths
    for bit in (_PSH, _URG, _RST):
        if corrected:
            at = _put_two(row, at, forward.flags[bit], backward.flags[bit])
        elif bit != _RST:
            at = _put_two(row, at, counts.first_flags >> bit & 1, 0)
    at = _put_two(row, at, forward.header_bytes, backward.header_bytes)
    at = _put_two(row, at, _ratio(forward.lengths.count, duration_s), _ratio(backward.lengths.count, duration_s))
    at = _put(row, _put_spread(row, _put_two(row, at, lengths.least, lengths.most), lengths), _variance(lengths))
    for bit in _FLAG_COLUMNS if corrected else _FLAG_COLUMNS_2017:
        at = _put(row, at, forward.flags[bit] + backward.flags[bit] if corrected else counts.first_flags >> bit & 1)
    down_up = _ratio(backward.lengths.count, forward.lengths.count)
    average = _sum(lengths) / (forward.lengths.count + backward.lengths.count)
    at = _put_two(row, at, down_up if corrected else math.floor(down_up), average)
    at = _put_two(row, at, _mean(forward.lengths), _mean(backward.lengths))
    return at if corrected else _put(row, at, forward.header_bytes)


@subkernel
def write_features(row: Array, flow: Struct, corrected: bool, connection_us: int) -> None:
    head, counts = flow.head, flow.counts
    forward, backward, duration_us = counts.sides[0], counts.sides[1], head.end_us - head.start_us
    at = _put_sizes_and_gaps(row, counts, duration_us, corrected)
    at = _put_flags_and_rates(row, at, counts, duration_us / SECOND_US, corrected)
    for side in (forward, backward):
        at = _put_two(row, at, _ratio(side.bulk_bytes, side.bulks), _ratio(side.bulk_packets, side.bulks))
        at = _put(row, at, _ratio(side.bulk_bytes, side.bulk_us / SECOND_US))
    subflows = counts.subflows if corrected else 1
    for side in (forward, backward):
        at = _put_two(row, at, _ratio(side.lengths.count, subflows), _ratio(_sum(side.lengths), subflows))
    for side in (forward, backward):
        at = _put(row, at, side.window if corrected or (head.transport == TCP and side.lengths.count) else -1)
    if corrected:
        at = _put_two(row, at, forward.data_packets, backward.data_packets)
        at = _put_two(row, at, forward.least_header, backward.least_header)
    else:
        at = _put_two(row, at, forward.data_packets, forward.least_header)
    at = _put_times(row, _put_times(row, at, counts.active), counts.idle)
    if corrected:
        at = _put_two(row, at, head.icmp_code, head.icmp_type)
        at = _put_two(row, at, forward.retransmissions, backward.retransmissions)
        _put_two(row, at, forward.retransmissions + backward.retransmissions, connection_us * (head.transport == TCP))
