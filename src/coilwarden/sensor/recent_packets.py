"""The latest packets, in two rings that grow with the link's rate: one of frames, and one of their bytes.

A place counts from the first frame or byte ever, and wraps only to index a ring. A connection's frames are chained,
with those of any other whose key has the same slot.
"""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

import numpy as np

from coilwarden.base.arrays import Array, layout, reserved
from coilwarden.base.hash_table import mixed
from coilwarden.base.kernels import Struct, kernel, subkernel, subroutine
from coilwarden.traffic.records import SECOND_US, Traffic
from coilwarden.wire import pcap

KEPT_S = 150  # at least, where there is room. A flow's verdict cites a packet from two minutes before.
MAX_FRAMES = 1 << 19  # a power of two, as each smaller size is
MAX_BYTES = 40 << 20
NEIGHBOURS = 8  # on each side of a cited packet, in its connection
MAX_PACKETS = 100  # of one capture
MAX_CAPTURE_BYTES = 64 << 10  # and past this, only those that are cited
_DOUBLINGS = 5  # from the rings' first size to their largest
_SLOTS = 1 << 15
_MOST_STEPS = 512  # along a chain
_RECORD_HEADER_BYTES = 16
_MOST_WRITTEN_BYTES = 4 << 20  # with ten cited frames of the largest size
_FRAME = layout(
    number="i8",
    time_us="i8",
    at="i8",
    key="u4",
    to_earlier="i4",  # with the next, how far the chain's next frame is; 0 if there is none
    to_later="i4",
    captured_bytes="i4",
    wire_bytes="i4",
    link="i4",
)


class _Mark(NamedTuple):
    """Where a batch began, and when."""

    frame: int
    byte: int
    time_s: float


@subkernel
def _frame(ring: Array, place: int) -> Struct:
    return ring[place & len(ring) - 1]


@kernel
def _keep(ring: Array, latest: Array, place: int, byte_offset: int, frames: Array, packets: Array) -> None:
    at = 0
    for frame in frames:
        while at < len(packets) and packets[at].number < frame.number:
            at += 1
        has_packet = at < len(packets) and packets[at].number == frame.number
        key = mixed(0, packets[at].key if has_packet else frame.number)
        kept = _frame(ring, place)
        kept.number = frame.number
        kept.time_us = frame.time_us
        kept.at = byte_offset + frame.at
        kept.key = key >> 24
        kept.captured_bytes = frame.captured_bytes
        kept.wire_bytes = frame.wire_bytes
        kept.link = frame.link
        kept.to_earlier = kept.to_later = 0
        slot = key & len(latest) - 1
        earlier = latest[slot]
        if earlier >= 0 and place - earlier < len(ring):
            kept.to_earlier = earlier - place
            _frame(ring, earlier).to_later = place - earlier
        latest[slot] = place
        place += 1


@subroutine
def _place_of(ring: Array, start: int, end: int, number: int) -> int:
    """-1 if it is not kept."""
    low, high = start, end
    while low < high:
        middle = (low + high) >> 1
        if _frame(ring, middle).number < number:
            low = middle + 1
        else:
            high = middle
    return low if low < end and _frame(ring, low).number == number else -1


@subroutine
def _add_neighbours(ring: Array, start: int, place: int, go_back: bool, chosen: Array, count: int) -> int:
    key = _frame(ring, place).key
    most = count + NEIGHBOURS
    for _ in range(_MOST_STEPS):
        step = _frame(ring, place).to_earlier if go_back else _frame(ring, place).to_later
        place += step
        if not step or place < start or count == most:
            break
        if _frame(ring, place).key == key:
            chosen[count] = place
            count += 1
    return count


@subroutine
def _holds(numbers: Array, number: int) -> bool:
    for each in numbers:  # noqa: SIM110
        if each == number:
            return True
    return False


@kernel
def _choose(ring: Array, start: int, end: int, cited: Array, chosen: Array) -> int:
    """How many places it chose, of which some may be the same. 0 if a cited frame is gone."""
    count = 0
    for number in cited:
        place = _place_of(ring, start, end, number)
        if place < 0:
            return 0
        if not _holds(chosen[:count], place):
            chosen[count] = place
            count = _add_neighbours(ring, start, place, True, chosen, count + 1)
            count = _add_neighbours(ring, start, place, False, chosen, count)
    return count


@subroutine
def _put_word(out: Array, at: int, word: int) -> None:
    for byte in range(4):
        out[at + byte] = word >> 8 * byte & 0xFF


@kernel
def _write(ring: Array, data: Array, places: Array, cited: Array, out: Array) -> tuple[int, int]:
    """The records of a pcap, from sorted places. Returns their size, and their link type, which is the first one's."""
    link = _frame(ring, places[0]).link
    size = packets = captured_bytes = 0
    for at, place in enumerate(places):
        frame = _frame(ring, place)
        is_wanted = (packets < MAX_PACKETS and captured_bytes < MAX_CAPTURE_BYTES) or _holds(cited, frame.number)
        has_room = size + _RECORD_HEADER_BYTES + frame.captured_bytes <= len(out)
        if (at and place == places[at - 1]) or frame.link != link or not is_wanted or not has_room:
            continue
        _put_word(out, size, frame.time_us // SECOND_US)
        _put_word(out, size + 4, frame.time_us % SECOND_US)
        _put_word(out, size + 8, np.int64(frame.captured_bytes))
        _put_word(out, size + 12, np.int64(frame.wire_bytes or frame.captured_bytes))
        size += _RECORD_HEADER_BYTES
        byte = frame.at % len(data)
        for _ in range(frame.captured_bytes):
            out[size] = data[byte]
            size += 1
            byte = byte + 1 if byte + 1 < len(data) else 0
        packets += 1
        captured_bytes += frame.captured_bytes
    return size, link


def _grown(ring: Array, wanted: int, most: int) -> Array:
    """With a copy in each half, every place still finds what it did."""
    while len(ring) < min(wanted, most):
        ring = np.tile(ring.view(np.uint8), 2).view(ring.dtype)
    return ring


class RecentPackets:
    def __init__(self) -> None:
        self._frames = np.zeros(MAX_FRAMES >> _DOUBLINGS, _FRAME)
        self._data = np.zeros(MAX_BYTES >> _DOUBLINGS, np.uint8)
        self._latest = np.full(_SLOTS, -1, np.int64)
        self._marks: deque[_Mark] = deque()
        self._end = self._last_turn = _Mark(0, 0, 0.0)
        self._out = reserved(_MOST_WRITTEN_BYTES, np.uint8)

    def add(self, traffic: Traffic, now_s: float) -> None:
        frames = traffic.frames
        if not len(frames):
            return
        first_at = int(frames["at"][0])
        data = traffic.data[first_at : frames["at"][-1] + frames["captured_bytes"][-1]]
        start = self._end._replace(time_s=now_s)
        self._marks.append(start)
        self._end = _Mark(start.frame + len(frames), start.byte + len(data), now_s)
        self._make_room()
        _keep(self._frames, self._latest, start.frame, start.byte - first_at, frames, traffic.packets)
        while len(data):
            at = (self._end.byte - len(data)) % len(self._data)
            piece = data[: len(self._data) - at]
            self._data[at : at + len(piece)] = piece
            data = data[len(piece) :]

    def _make_room(self) -> None:
        """Forget the oldest batches, unless they are so recent that the rings should grow."""
        while self._marks:
            oldest = self._marks[0]
            frame_count = self._end.frame - oldest.frame
            byte_count = self._end.byte - oldest.byte
            if self._end.time_s - oldest.time_s < KEPT_S:
                self._frames = _grown(self._frames, frame_count, MAX_FRAMES)
                self._data = _grown(self._data, byte_count, MAX_BYTES)
            if frame_count <= len(self._frames) and byte_count <= len(self._data):
                return
            self._marks.popleft()

    def has_turned_half(self) -> bool:
        """Whether half of the largest rings is new since it last said so. What is wanted must then be taken soon."""
        last = self._last_turn
        has_turned = self._end.frame - last.frame > MAX_FRAMES // 2 or self._end.byte - last.byte > MAX_BYTES // 2
        if has_turned:
            self._last_turn = self._end
        return has_turned

    def capture(self, cited: list[int]) -> bytes | None:
        """A pcap of these packets and their neighbours. None once one of them is gone."""
        if not cited or not self._marks:
            return None
        numbers = np.array(cited, np.int64)
        chosen = np.empty(len(cited) * (2 * NEIGHBOURS + 1), np.int64)
        places = chosen[: _choose(self._frames, self._marks[0].frame, self._end.frame, numbers, chosen)]
        if not len(places):
            return None
        places.sort()
        size, link = _write(self._frames, self._data, places, numbers, self._out)
        return pcap.file_header(link) + self._out[:size].data
