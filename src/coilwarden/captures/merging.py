"""Files that were written side by side, as by a tap with a port for each direction, as one capture in time order."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from coilwarden.base.arrays import Array, layout
from coilwarden.base.errors import InputError
from coilwarden.base.kernels import kernel
from coilwarden.tables.compression import DAMAGE
from coilwarden.tables.sources import Source
from coilwarden.traffic.records import ABSENT, FRAME, SECOND_US, Traffic
from coilwarden.wire import pcap
from coilwarden.wire.container import CONTAINER, DAMAGED, NOT_A_CAPTURE, SEARCHING, read_frames
from coilwarden.wire.tap import Tap, first_time_us

MAX_MERGED_FILES = 64  # at one time
MAX_LEAD_US = 7 * 86_400 * SECOND_US  # for so long may one direction be quiet at the start
PLACE = layout(file="i4", frame="u4")
_CHUNK_BYTES = 1 << 18
_LEAST_RECORD_BYTES = 16
_FILE_HEADER = np.frombuffer(pcap.file_header()[:-4], np.uint8).copy()  # up to the link type


@dataclass
class Ending:
    """How the reading of one file went."""

    name: str
    frames: int = 0
    damages: int = 0
    damaged_after: int = 0  # the frame before the first of them
    is_cut_off: bool = False
    failure: Exception | None = None  # to unpack it


def _opening(source: Source, size: int) -> bytes:
    assert source.open_bytes
    with suppress(*DAMAGE), source.open_bytes() as stream:
        return stream.read(size)
    return b""


def start_us(source: Source) -> int:
    return first_time_us(_opening(source, 1 << 12)) or first_time_us(_opening(source, 1 << 20)) or 0


def _directions(opening: bytes) -> set[tuple]:
    """Who sends to whom."""
    found = set()
    with suppress(InputError):  # it is told when the file is read
        for batch in Tap(messages=False, contacts=False).feed(opening):
            assert isinstance(batch, Traffic)
            found.update(batch.packets["ends"][batch.packets["ip_at"] != ABSENT][["source", "target"]].tolist())
    return found


def are_side_by_side(first: Source, second: Source) -> bool:
    """Whether they may overlap, and hold different traffic. Files that repeat each other's are read in turn."""
    if not 0 < start_us(second) <= start_us(first) + MAX_LEAD_US:
        return False
    ours = _directions(_opening(first, _CHUNK_BYTES))
    theirs = _directions(_opening(second, _CHUNK_BYTES))
    return bool(ours and theirs) and ours.isdisjoint(theirs)


class _Side:
    """One file, a chunk at a time."""

    def __init__(self, source: Source, file: int, files: ExitStack) -> None:
        assert source.open_bytes
        self.file = file
        self.ending = Ending(source.name)
        self.stream = files.enter_context(source.open_bytes())
        self.state = np.zeros(1, CONTAINER)
        self.data = np.zeros(0, np.uint8)
        self.frames = np.zeros(0, FRAME)
        self.turns_us = np.zeros(0, np.int64)  # the frames' times, but never falling, so that they keep their order
        self._at = 0

    def refill(self) -> bool:
        """Whether it has frames to give."""
        state = self.state[0]
        while not len(self.frames):
            if state["problem"] == DAMAGED:
                self._skip_damage()
            elif not self._read_chunk():
                self.ending.frames = int(state["number"])
                has_rest = len(self.data) > self._at or state["skip_bytes"] > 0
                self.ending.is_cut_off = bool(has_rest and state["problem"] != SEARCHING)
                return False
            frames = np.zeros(len(self.data) // _LEAST_RECORD_BYTES + 1, FRAME)
            self._at = read_frames(self.state, self.data, self._at, frames)
            if state["problem"] == NOT_A_CAPTURE:
                raise InputError(f"{self.ending.name} is not a pcap or pcapng capture.")
            self.frames = frames[: state["frames"]]
            self.turns_us = np.minimum.accumulate(self.frames["time_us"][::-1])[::-1]
        return True

    def _skip_damage(self) -> None:
        if not self.ending.damages:
            self.ending.damaged_after = int(self.state["number"][0])
        self.ending.damages += 1
        self.state["problem"] = SEARCHING
        self._at += 1

    def _read_chunk(self) -> bool:
        try:
            chunk = self.stream.read1(_CHUNK_BYTES)
        except DAMAGE as error:
            self.ending.failure = error
            return False
        self.data = np.concatenate([self.data[self._at :], np.frombuffer(chunk, np.uint8)])
        self._at = 0
        return bool(chunk)

    def take(self, until_us: int) -> tuple[Array, Array]:
        """Frames, and their turns."""
        count = np.searchsorted(self.turns_us, until_us, "right")
        taken = self.frames[:count].copy(), self.turns_us[:count]
        self.frames = self.frames[count:]
        self.turns_us = self.turns_us[count:]
        return taken


@kernel
def _write_pcap(frames: Array, data: Array, file_header: Array, out: Array) -> int:
    """A file header comes again whenever the link type changes. Returns the number of bytes."""
    at = 0
    link = ABSENT
    for frame in frames:
        if frame.link != link:
            link = frame.link
            for place in range(len(file_header)):
                out[at + place] = file_header[place]
            at += len(file_header)
            for place in range(4):
                out[at + place] = link >> 8 * place & 0xFF
            at += 4
        size: Any = np.int64(frame.captured_bytes)
        wire_bytes: Any = max(1, np.int64(frame.wire_bytes))  # a record of two zeros would pass for damage
        for word in (frame.time_us // SECOND_US, frame.time_us % SECOND_US, size, wire_bytes):
            for place in range(4):
                out[at + place] = word >> 8 * place & 0xFF
            at += 4
        for place in range(size):
            out[at + place] = data[frame.at + place]
        at += size
    return at


class Merger:
    """Takes files from the front of `waiting` for as long as they overlap those that it is reading."""

    def __init__(self, waiting: deque[Source], first_file: int) -> None:
        self.endings: list[Ending] = []  # of the files that it has taken, in that order
        self.dropped = 0  # by the capture programs
        self._waiting = waiting
        self._first_file = first_file
        self._sides: list[_Side] = []

    def __iter__(self) -> Iterator[tuple[bytes, Array]]:
        """Pieces of pcap, each with the places of its frames."""
        with ExitStack() as files:
            next_us = self._join(files)
            while self._refill():
                until_us = min(side.turns_us[-1] for side in self._sides)
                if self._waiting and next_us <= until_us and len(self._sides) < MAX_MERGED_FILES:
                    next_us = self._join(files)
                else:
                    yield self._merged(until_us)

    def _join(self, files: ExitStack) -> int:
        """Returns when the next file begins."""
        side = _Side(self._waiting.popleft(), self._first_file + len(self.endings), files)
        self._sides.append(side)
        self.endings.append(side.ending)
        return start_us(self._waiting[0]) if self._waiting else 0

    def _refill(self) -> bool:
        for side in [side for side in self._sides if not side.refill()]:
            self._sides.remove(side)
            self.dropped += int(side.state["dropped"][0])
            side.stream.close()
        return bool(self._sides)

    def _merged(self, until_us: int) -> tuple[bytes, Array]:
        parts, turns_us = zip(*(side.take(until_us) for side in self._sides), strict=True)
        counts = [len(part) for part in parts]
        frames = np.concatenate(parts, dtype=FRAME)
        frames["at"] += np.repeat(np.cumsum([0, *(len(side.data) for side in self._sides[:-1])]), counts)
        places = np.zeros(len(frames), PLACE)
        places["file"] = np.repeat([side.file for side in self._sides], counts)
        places["frame"] = frames["number"]
        order = np.argsort(np.concatenate(turns_us), kind="stable")
        data = np.concatenate([side.data for side in self._sides])
        out = np.empty(len(data) + len(frames) * (len(pcap.file_header()) + _LEAST_RECORD_BYTES), np.uint8)
        return out[: _write_pcap(frames[order], data, _FILE_HEADER, out)].tobytes(), places[order]
