"""One direction of a connection: segments in any order to whole frames, each once.

A monitor cannot wait for a lost segment, so whole frames beyond a gap are decoded at once. A window remembers which
bytes are missing, held or done, and a segment that comes late still fills its gap. The first copy of a byte wins.
"""

from typing import NamedTuple

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.records import UNFRAMED
from coilwarden.wire.dispatch import decode, measure
from coilwarden.wire.messages import add_message
from coilwarden.wire.octets import copy_bytes, little64, signed
from coilwarden.wire.protocols.interface import BAD, LONG_FRAME_BYTES, MORE, SHORT_FRAME_BYTES

_WINDOW_BYTES = 4096
_LEAD_BYTES = 1024  # how far before a connection's first seen segment an earlier one may lie
_MAX_PASSED_BYTES = 1 << 20
_SEQUENCE_MASK = 0xFFFFFFFF
_MISSING, _HELD, _DONE = range(3)
_EIGHT_TIMES = 0x0101010101010101
_BYTES, _STATES, _ASSEMBLY = range(3)
BUFFERS_SHAPE, LONG_BUFFERS_SHAPE = (3, _WINDOW_BYTES), (3, 2 * LONG_FRAME_BYTES)


class Arrival(NamedTuple):
    """A packet, with all that belongs to its direction of its stream."""

    packet: Struct
    stream: Struct
    side: Struct
    protocol: Struct  # its entry in the dispatch table
    out: Struct
    from_client: bool


@subkernel
def decode_run(arrival: Arrival, buffers: Array, data: Array, stop: int) -> int:
    """Decode the frames that start before `stop`, and return where the first unfinished one starts."""
    packet, stream, side, protocol, out, _ = arrival
    at = 0
    while at < stop:
        if side.skip_bytes:
            skipped = min(side.skip_bytes, stop - at)
            side.skip_bytes -= skipped
            out.lost_bytes += skipped
            at += skipped
            continue
        length = measure(protocol, data[at:], packet.way == stream.client_way, side.lost)
        if length == MORE:
            break
        if length != BAD:
            decode(protocol, data[at : at + length], packet, stream, buffers[_ASSEMBLY], out)
        elif not side.lost and (stream.spoke or not protocol.shares_port):
            _add_unframed(arrival)
        side.lost = length == BAD
        out.lost_bytes += side.lost
        at += max(length, 1)
    return at


@subroutine
def decode_cut_frame(arrival: Arrival, buffers: Array, data: Array) -> None:
    """The frame in which a cut payload ends. Its header still says who asked for what, and the cut is no fault."""
    packet, stream, _, protocol, out, from_client = arrival
    while len(data) >= protocol.header_bytes:
        length = measure(protocol, data, from_client, True)
        if length == MORE:
            first = out.message_count
            decode(protocol, data, packet, stream, buffers[_ASSEMBLY], out)
            for row in range(first, out.message_count):
                out.messages[row].fault = 0
        if length <= 0:
            return
        data = data[length:]


@subroutine
def _add_unframed(arrival: Arrival) -> None:
    add_message(arrival.stream, arrival.packet, 0, UNFRAMED, arrival.out)


@subroutine
def _count(states: Array, wanted: int) -> int:
    count = 0
    for at in range(len(states)):
        count += states[at] == wanted
    return count


@subroutine
def _run_bytes(states: Array, wanted: int) -> int:
    """How many at the start are in this state."""
    count = 0
    while count + 8 <= len(states) and little64(states, count) == wanted * _EIGHT_TIMES:
        count += 8
    while count < len(states) and states[count] == wanted:
        count += 1
    return count


@subroutine
def _slide(side: Struct, buffers: Array, count: int, out: Struct) -> None:
    states = buffers[_STATES][: min(count, side.extent)]
    lost_bytes = _count(states, _HELD)
    side.held_bytes -= lost_bytes
    out.lost_bytes += lost_bytes
    side.at_boundary = len(states) == count and states[count - 1] == _DONE
    if len(states) < count:
        side.passed_bytes = 0
    elif _count(states, _MISSING):
        side.passed_bytes = 0
        while states[count - 1 - side.passed_bytes] != _MISSING:
            side.passed_bytes += 1
    else:
        side.passed_bytes = min(side.passed_bytes + count, _MAX_PASSED_BYTES)
    for row in range(_ASSEMBLY):
        copy_bytes(buffers[row], 0, buffers[row][count : side.extent])
    side.base = side.base + count & _SEQUENCE_MASK
    side.extent = max(0, side.extent - count)


@subroutine
def _drop_done(side: Struct, buffers: Array, out: Struct) -> None:
    count = _run_bytes(buffers[_STATES][: side.extent], _DONE)
    if count:
        _slide(side, buffers, count, out)


@subkernel
def forget(side: Struct, out: Struct) -> None:
    """Drop all that it holds. It starts again at its next segment."""
    out.lost_bytes += side.held_bytes
    side.extent = side.held_bytes = side.assembled = side.skip_bytes = 0
    side.started = False


@subkernel
def is_within_frame(side: Struct, sequence: int) -> bool:
    """Whether a segment may go on with what its direction has begun. What it starts with then means nothing."""
    if not side.started or side.lost:
        return False
    return sequence != side.base or not side.at_boundary or side.skip_bytes > 0 or side.assembled > 0


@subkernel
def restart(side: Struct, sequence: int, at_boundary: bool, out: Struct) -> None:
    forget(side, out)
    side.base = sequence - (0 if at_boundary else _LEAD_BYTES) & _SEQUENCE_MASK
    side.unfinished_sequence = side.base - 1
    side.started, side.lost = True, False
    side.at_boundary = side.passed_bytes = at_boundary


@subroutine
def move_buffers(side: Struct, old: Array, new: Array, out: Struct) -> None:
    """Between its own buffers and long ones."""
    if side.extent > len(new[_BYTES]):
        _slide(side, old, side.extent - len(new[_BYTES]) // 2, out)
    for row in range(len(new)):
        copy_bytes(new[row], 0, old[row][: max(0, side.assembled) if row == _ASSEMBLY else side.extent])


@subkernel
def _guess_start(arrival: Arrival, data: Array, segment_at: int, last: int) -> int:
    """The first place where a whole frame stands, with nothing bad after it. Else -1."""
    protocol, from_client = arrival.protocol, arrival.from_client
    for at in range(last):
        length = measure(protocol, data[at:], from_client, True)
        if length == BAD and at == segment_at and measure(protocol, data[at:], from_client, False) == len(data) - at:
            return at  # malformed, but it fills its segment exactly
        if length > 0 and (at + length == len(data) or measure(protocol, data[at + length :], from_client, False) >= 0):
            return at
    return -1


@subkernel
def _guess_long_start(arrival: Arrival, window: Array, start: int, at: int) -> int:
    """Trying every byte of a long run again and again would be too slow, so one segment's start is followed."""
    side = arrival.side
    followed = signed(side.unfinished_sequence - side.base, 32)
    length = measure(arrival.protocol, window[followed:], arrival.from_client, True) if start <= followed < at else BAD
    if length == BAD:
        side.unfinished_sequence = side.base + at
    return followed if length > 0 else -1


@subkernel
def _run_around(side: Struct, states: Array, at: int, longest: int) -> tuple[int, int, int]:
    """The start and end of the held bytes around `at`, and how far a frame that starts among them may go."""
    if side.held_bytes == side.extent > SHORT_FRAME_BYTES:
        return 0, side.extent, side.extent
    start = at
    while start > max(0, at - longest) and states[start - 1] == _HELD:
        start -= 1
    stop = at + _run_bytes(states[at : side.extent], _HELD)
    end = stop  # a frame may run on over bytes that were taken for frames while its start was missing
    while end < min(side.extent, stop + longest) and states[end] != _MISSING:
        end += 1
    return start, stop, end


@subkernel
def _decode_held(arrival: Arrival, buffers: Array, at: int, new: int) -> int:
    """Decode the run of held bytes that includes `at`, and return its end. Bytes up to `new` have just come."""
    side, states, longest = arrival.side, buffers[_STATES], arrival.protocol.max_frame_bytes
    start, stop, end = _run_around(side, states, at, longest)
    window = buffers[_BYTES][:end]
    follows_frame = states[start - 1] == _DONE if start else side.at_boundary
    if not follows_frame:
        found = _guess_long_start(arrival, window, start, at) if longest > SHORT_FRAME_BYTES else -1
        if found < 0:
            start = max(start, at - SHORT_FRAME_BYTES)
            found = _guess_start(arrival, window[start:], at - start, min(stop, new) - start)
            if found < 0:
                return stop
            found += start
        start, side.lost = found, False
        side.assembled = side.skip_bytes = 0
    decoded = states[start : start + decode_run(arrival, buffers, window[start:], stop - start)]
    side.held_bytes -= _count(decoded, _HELD)
    decoded[:] = _DONE
    return stop


@subkernel
def _store(side: Struct, buffers: Array, offset: int, data: Array) -> int:
    """Keep the bytes that are new to the window, and return the place of the first, or else their end."""
    window, states, end = buffers[_BYTES], buffers[_STATES], offset + len(data)
    first = min(max(offset, side.extent), end)
    states[side.extent : first] = _MISSING
    states[first:end] = _HELD
    copy_bytes(window, first, data[first - offset :])
    side.held_bytes += end - first
    side.extent = max(side.extent, end)
    for place in range(first - 1, offset - 1, -1):
        if states[place] == _MISSING:
            window[place], states[place] = data[place - offset], _HELD
            side.held_bytes += 1
            first = place
    return first


@subroutine
def _hold(arrival: Arrival, buffers: Array, offset: int, data: Array) -> None:
    side, states, end = arrival.side, buffers[_STATES], offset + len(data)
    at = _store(side, buffers, offset, data)
    arrival.out.repeated_segments += at == end
    while at < end:
        at = _decode_held(arrival, buffers, at, end) if states[at] == _HELD else at + 1
    _drop_done(side, buffers, arrival.out)


@subkernel
def take_segment(arrival: Arrival, buffers: Array, sequence: int, data: Array) -> None:
    side, out, window_bytes = arrival.side, arrival.out, buffers.shape[1]
    piece_bytes = window_bytes // 4
    offset = signed(sequence - side.base, 32)
    # Following a wild number, and following back, means that one forged segment cannot blind it.
    if not side.started or not -side.passed_bytes <= offset <= 2 * window_bytes:
        restart(side, sequence, False, out)
    at = max(0, -signed(sequence - side.base, 32))
    out.repeated_segments += at >= len(data)
    while at < len(data):
        offset = signed(sequence + at - side.base, 32)
        if not offset and not side.extent and side.at_boundary:
            taken = decode_run(arrival, buffers, data[at:], len(data) - at)
            side.base = side.base + taken & _SEQUENCE_MASK
            side.passed_bytes = min(side.passed_bytes + taken, _MAX_PASSED_BYTES)
            at += taken
        piece = data[at : at + piece_bytes]
        if offset + len(piece) > window_bytes:
            _slide(side, buffers, max(offset + len(piece) - window_bytes, piece_bytes), out)
            _drop_done(side, buffers, out)
        elif len(piece):
            _hold(arrival, buffers, offset, piece)
            at += len(piece)
        at = max(at, -signed(sequence - side.base, 32))
