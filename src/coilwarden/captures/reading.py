"""Capture files as one stream of traffic."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError
from coilwarden.base.wording import counted, duration_text
from coilwarden.tables.compression import DAMAGE
from coilwarden.tables.sources import Data, Source, open_sources
from coilwarden.tables.tally import Tally
from coilwarden.traffic.gaps import Cause, Gap
from coilwarden.traffic.records import SECOND_US, Flows, Traffic
from coilwarden.wire.tap import Tap, first_time_us

log = logging.getLogger("coilwarden")
MAX_REMARKS = 20
_CUT_OR_DAMAGED = "files cut off or damaged"
_OPENING_BYTES = 1 << 20
_PIECE_BYTES = 1 << 18  # all that a damaged archive can take with it


@dataclass
class FrameIndex:
    """Which file each frame of a stream is in."""

    names: list[str] = field(default_factory=list)
    frames_before: list[int] = field(default_factory=list)

    def add(self, name: str, frames_before: int) -> None:
        self.names.append(name)
        self.frames_before.append(frames_before)

    def locate(self, numbers: Array) -> tuple[Array, Array]:
        """Each frame's file, and its number there."""
        if len(self.names) == 1:
            return np.zeros(len(numbers), np.int32), numbers.copy()
        files = np.maximum(np.searchsorted(self.frames_before, numbers) - 1, 0)
        return files.astype(np.int32), numbers - np.array(self.frames_before, np.int64)[files]


def _start_us(source: Source) -> int:
    assert source.open_bytes
    with suppress(*DAMAGE), source.open_bytes() as stream:
        opening = stream.read(1 << 12)
        return first_time_us(opening) or first_time_us(opening + stream.read(_OPENING_BYTES)) or 0
    return 0


def sensors_of(sources: list[Source]) -> list[list[Source]]:
    """The files of each folder are one sensor's stream, and so are all files that were named singly."""
    folders: dict[str, list[Source]] = {}
    for source in sources:
        folders.setdefault(source.folder, []).append(source)
    return [sorted(files, key=_start_us) if len(files) > 1 else files for files in folders.values()]


@contextmanager
def open_captures(data: Data, tally: Tally, cluster: str | None = None) -> Iterator[list[list[Source]]]:
    with open_sources(data, tally, read_once=not cluster) as sources:
        if not sources[0].is_capture:
            raise InputError(f"{sources[0].name} is not a pcap or pcapng capture.")
        yield sensors_of(sources)


class CaptureReader:
    def __init__(self, sources: list[Source], tap: Tap, tally: Tally, index: FrameIndex | None = None) -> None:
        self.tap = tap
        self.index = index or FrameIndex()
        self.damage: list[str] = []  # a sentence for each file that lost more than its last packet
        self._sources = sources
        self._tally = tally

    def __iter__(self) -> Iterator[Traffic | Flows]:
        tap, tally = self.tap, self._tally
        tally.unit = "packet"
        for source in self._sources:
            self.index.add(source.name, tap.number)
            tap.name = source.name
            for batch in self._read(source):
                if isinstance(batch, Traffic) and batch.gap:
                    self._tell_seam(batch.gap, source.name)
                yield batch
            log.debug("Read %s packets", f"{tap.packets:,}")
        yield from tap.finish()
        tally.rows += tap.packets
        tally.notes.update(tap.counters())

    def _read(self, source: Source) -> Iterator[Traffic | Flows]:
        assert source.open_bytes
        tap = self.tap
        failure: Exception | None = None
        with source.open_bytes() as stream:
            while not failure:
                room, filled = tap.room(), 0
                try:
                    while count := stream.readinto1(room[filled : filled + _PIECE_BYTES]):
                        filled += count
                except DAMAGE as error:
                    failure = error
                if not filled:
                    break
                yield from tap.digest(filled)
        self._end_file(source.name, failure)

    def _end_file(self, name: str, failure: Exception | None) -> None:
        tap, frames_before = self.tap, self.index.frames_before[-1]
        frames = tap.number - frames_before
        if tap.damages:
            elsewhere = f" and in {counted(tap.damages - 1, 'more place')}" if tap.damages > 1 else ""
            rest = counted(tap.number - tap.damaged_after, "later frame")
            self._tell_damage(
                f"{name} is damaged after frame {tap.damaged_after - frames_before:,}{elsewhere}; "
                f"what lay there is lost, and {rest} could be read."
            )
        is_cut_off = tap.end_file()
        if failure and not isinstance(failure.__cause__ or failure, EOFError):
            self._tell_damage(f"{name} is damaged, and cannot be unpacked after frame {frames:,}.")
        elif failure or is_cut_off:
            self._remark(_CUT_OR_DAMAGED, f"{name} is cut off after frame {frames:,}; all before was read.")

    def _tell_damage(self, sentence: str) -> None:
        self.damage.append(sentence)
        self._remark(_CUT_OR_DAMAGED, sentence)

    def _tell_seam(self, gap: Gap, name: str) -> None:
        length = duration_text(abs(gap.length_us) / SECOND_US)
        if gap.cause == Cause.OVERLAP:
            self._remark("overlaps between files", f"{name} overlaps the file before it by {length}.")
        elif gap.cause == Cause.BETWEEN_FILES:
            self._remark("gaps between files", f"There is a gap of {length} before {name}.")

    def _remark(self, cause: str, sentence: str) -> None:
        self._tally.note(cause)
        if len(self._tally.remarks) < MAX_REMARKS:
            self._tally.remarks.append(sentence)
