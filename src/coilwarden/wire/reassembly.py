"""One direction of a connection: segments in any order to whole frames, each once.

A monitor cannot wait for a lost segment, so whole frames beyond a gap are decoded at once. A window remembers which
bytes are missing, held or done, and a segment that comes late still fills its gap. The first copy of a byte wins.
"""

from coilwarden.base.arrays import Array, layout
from coilwarden.base.kernels import Struct, subkernel
from coilwarden.traffic.records import S7COMM, UNFRAMED
from coilwarden.wire.decoding import BAD, MORE
from coilwarden.wire.octets import copy_bytes, signed
from coilwarden.wire.protocols.dispatch import MAX_FRAME_BYTES, add_message, decode_frame, measure

WINDOW_BYTES = 4096
_PIECE_BYTES = 1024  # also how far before a connection's first seen segment an earlier one may lie
_MAX_PASSED_BYTES = 1 << 20
_MISSING, _HELD, _DONE = range(3)
_BYTES, _STATES, _ASSEMBLY = range(3)
BUFFER_SHAPE = (3, WINDOW_BYTES)

SIDE = layout(
    base="i8",  # the sequence number at the start of the window
    first_sequence="i8",
    passed_bytes="i4",  # how far before the base every byte is known to have been seen
    extent="i4",
    assembled="i4",  # of a message that spans frames
    next_segment="u1",
    started="?",
    at_boundary="?",  # a frame starts at the base
    lost="?",  # bad bytes were recorded, and no frame has been found since
)


def held_bytes(buffers: Array, extent: int) -> int:
    return int((buffers[_STATES, :extent] == _HELD).sum())


@subkernel
def decode_run(
    stream: Struct, side: Struct, buffers: Array, packet: Struct, data: Array, stop: int, out: Struct
) -> int:
    """Decode the frames that start before `stop`, and return where the first unfinished one starts."""
    at, from_client = 0, packet.way == stream.client_way
    while at < stop:
        length = measure(stream.protocol, data[at:], from_client, side.lost)
        if length == MORE:
            break
        if length != BAD:
            decode_frame(stream, side, buffers[_ASSEMBLY], packet, data[at : at + length], out)
        elif not side.lost and (stream.spoke or stream.protocol != S7COMM):
            add_message(stream, packet, 0, UNFRAMED, out)
        side.lost = length == BAD
        out.lost_bytes += side.lost
        at += max(length, 1)
    return at


@subkernel
def _slide(side: Struct, buffers: Array, count: int, out: Struct) -> None:
    states = buffers[_STATES]
    for at in range(count):
        state = states[at] if at < side.extent else _MISSING
        side.passed_bytes = 0 if state == _MISSING else min(side.passed_bytes + 1, _MAX_PASSED_BYTES)
        side.at_boundary = state == _DONE
        out.lost_bytes += state == _HELD
    for row in (_BYTES, _STATES):
        copy_bytes(buffers[row], 0, buffers[row, count : side.extent])
    side.base, side.extent = side.base + count & 0xFFFFFFFF, max(0, side.extent - count)


@subkernel
def _drop_done(side: Struct, buffers: Array, out: Struct) -> None:
    count = 0
    while count < side.extent and buffers[_STATES, count] == _DONE:
        count += 1
    if count:
        _slide(side, buffers, count, out)


@subkernel
def restart(side: Struct, buffers: Array, sequence: int, at_boundary: bool, out: Struct) -> None:
    _slide(side, buffers, side.extent, out)
    side.base = sequence - (0 if at_boundary else _PIECE_BYTES) & 0xFFFFFFFF
    side.started, side.at_boundary, side.lost = True, at_boundary, False
    side.passed_bytes, side.assembled = at_boundary, 0


@subkernel
def _guess_start(protocol: int, data: Array, from_client: bool, segment_at: int, last: int) -> int:
    """The first place where a whole frame stands, with nothing bad after it. Else -1."""
    for at in range(last):
        length = measure(protocol, data[at:], from_client, True)
        if length == BAD and at == segment_at and measure(protocol, data[at:], from_client, False) == len(data) - at:
            return at  # malformed, but it fills its segment exactly
        if length > 0 and (at + length == len(data) or measure(protocol, data[at + length :], from_client, False) >= 0):
            return at
    return -1


@subkernel
def _decode_held(stream: Struct, side: Struct, buffers: Array, packet: Struct, at: int, new: int, out: Struct) -> int:
    """Decode the run of held bytes that includes `at`, and return its end. Bytes up to `new` have just come."""
    window, states, longest = buffers[_BYTES], buffers[_STATES], MAX_FRAME_BYTES[stream.protocol]
    start = stop = at
    while start > max(0, at - longest) and states[start - 1] == _HELD:
        start -= 1
    while stop < side.extent and states[stop] == _HELD:
        stop += 1
    end = stop  # a frame may run on over bytes that were taken for frames while its start was missing
    while end < min(side.extent, stop + longest) and states[end] != _MISSING:
        end += 1
    if not (states[start - 1] == _DONE if start else side.at_boundary):
        from_client = packet.way == stream.client_way
        found = _guess_start(stream.protocol, window[start:end], from_client, at - start, min(stop, new) - start)
        if found < 0:
            return stop
        start, side.lost, side.assembled = start + found, False, 0
    states[start : start + decode_run(stream, side, buffers, packet, window[start:end], stop - start, out)] = _DONE
    return stop


@subkernel
def _hold(stream: Struct, side: Struct, buffers: Array, packet: Struct, offset: int, data: Array, out: Struct) -> None:
    window, states, end = buffers[_BYTES], buffers[_STATES], offset + len(data)
    states[side.extent : end] = _MISSING
    side.extent, at = max(side.extent, end), end
    for place in range(end - 1, offset - 1, -1):
        if states[place] == _MISSING:
            window[place], states[place], at = data[place - offset], _HELD, place
    out.repeated_segments += at == end
    while at < end:
        at = _decode_held(stream, side, buffers, packet, at, end, out) if states[at] == _HELD else at + 1
    _drop_done(side, buffers, out)


@subkernel
def take_segment(
    stream: Struct, side: Struct, buffers: Array, packet: Struct, sequence: int, data: Array, out: Struct
) -> None:
    offset = signed(sequence - side.base, 32)
    # Following a wild number, and following back, means that one forged segment cannot blind it.
    if not side.started or not -side.passed_bytes <= offset <= 2 * WINDOW_BYTES:
        restart(side, buffers, sequence, False, out)
    at = max(0, -signed(sequence - side.base, 32))
    out.repeated_segments += at >= len(data)
    while at < len(data):
        offset = signed(sequence + at - side.base, 32)
        if not offset and not side.extent and side.at_boundary:
            taken = decode_run(stream, side, buffers, packet, data[at:], len(data) - at, out)
            side.base = side.base + taken & 0xFFFFFFFF
            side.passed_bytes = min(side.passed_bytes + taken, _MAX_PASSED_BYTES)
            at += taken
        piece = data[at : at + _PIECE_BYTES]
        if offset + len(piece) > WINDOW_BYTES:
            _slide(side, buffers, max(offset + len(piece) - WINDOW_BYTES, _PIECE_BYTES), out)
            _drop_done(side, buffers, out)
        elif len(piece):
            _hold(stream, side, buffers, packet, offset, piece, out)
            at += len(piece)
        at = max(at, -signed(sequence - side.base, 32))
