"""Capture files as one stream of traffic."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError
from coilwarden.base.wording import counted, duration_text, listed
from coilwarden.captures.merging import Ending, Merger, are_side_by_side, start_us
from coilwarden.tables.compression import DAMAGE
from coilwarden.tables.sources import Data, Source, open_sources
from coilwarden.tables.tally import Tally
from coilwarden.traffic.gaps import Cause, Gap
from coilwarden.traffic.records import SECOND_US, Flows, Traffic
from coilwarden.wire.tap import DROPPED, Tap

log = logging.getLogger("coilwarden")
MAX_REMARKS = 20
_MERGED = "sets of files merged by time"
_CUT_OR_DAMAGED = "files cut off or damaged"
_PIECE_BYTES = 1 << 18  # all that a damaged archive can take with it


@dataclass
class FrameIndex:
    """Which file each frame of a stream is in."""

    names: list[str] = field(default_factory=list)
    frames_before: list[int] = field(default_factory=list)
    merged_before: list[int] = field(default_factory=list)  # the frames before each run of merged ones,
    merged_places: list[Array] = field(default_factory=list)  # and where each of those came from

    def add(self, name: str, frames_before: int) -> None:
        self.names.append(name)
        self.frames_before.append(frames_before)

    def add_merged(self, frames_before: int, places: Array) -> None:
        self.merged_before.append(frames_before)
        self.merged_places.append(places)

    def locate(self, numbers: Array) -> tuple[Array, Array]:
        """Each frame's file, and its number there."""
        if len(self.names) == 1:
            return np.zeros(len(numbers), np.int32), numbers.copy()
        files = np.maximum(np.searchsorted(self.frames_before, numbers) - 1, 0)
        frames = numbers - np.array(self.frames_before, np.int64)[files]
        if self.merged_before:
            self._locate_merged(numbers, files, frames)
        return files.astype(np.int32), frames

    def _locate_merged(self, numbers: Array, files: Array, frames: Array) -> None:
        runs = np.searchsorted(self.merged_before, numbers) - 1
        for run in np.unique(runs[runs >= 0]).tolist():
            at = numbers - self.merged_before[run] - 1
            own = (runs == run) & (at < len(self.merged_places[run]))
            places = self.merged_places[run][at[own]]
            files[own] = places["file"]
            frames[own] = places["frame"]


def sensors_of(sources: list[Source]) -> list[list[Source]]:
    """The files of each folder are one sensor's stream, and so are all files that were named singly."""
    folders: dict[str, list[Source]] = {}
    for source in sources:
        folders.setdefault(source.folder, []).append(source)
    return [sorted(files, key=start_us) if len(files) > 1 else files for files in folders.values()]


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
        self.sources = sources
        self._tally = tally

    def __iter__(self) -> Iterator[Traffic | Flows]:
        tap, tally = self.tap, self._tally
        tally.unit = "packet"
        waiting = deque(self.sources)
        while waiting:
            tap.name = waiting[0].name
            is_merged = len(waiting) > 1 and are_side_by_side(waiting[0], waiting[1])
            for batch in self._read_side_by_side(waiting) if is_merged else self._read(waiting.popleft()):
                if isinstance(batch, Traffic) and batch.gap:
                    self._tell_seam(batch.gap, tap.name)
                yield batch
        yield from tap.finish()
        tally.rows += tap.packets
        tally.notes.update(tap.counters())

    def _read(self, source: Source) -> Iterator[Traffic | Flows]:
        assert source.open_bytes
        tap = self.tap
        frames_before = tap.number
        self.index.add(source.name, frames_before)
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
                log.debug("Read %s packets", f"{tap.packets:,}")
        ending = Ending(source.name, tap.number - frames_before, tap.damages, tap.damaged_after - frames_before)
        ending.failure = failure
        ending.is_cut_off = tap.end_file()
        self._tell_ending(ending)

    def _read_side_by_side(self, waiting: deque[Source]) -> Iterator[Traffic | Flows]:
        tap = self.tap
        first_file = len(self.index.names)
        merger = Merger(waiting, first_file)
        for piece, places in merger:
            for ending in merger.endings[len(self.index.names) - first_file :]:
                self.index.add(ending.name, tap.number)
            self.index.add_merged(tap.number, places)
            yield from tap.feed(piece)
            log.debug("Read %s packets", f"{tap.packets:,}")
        tap.end_file()
        names = listed([ending.name for ending in merger.endings])
        if len(merger.endings) > 1:
            self._remark(_MERGED, f"{names} overlap, with different traffic, and were read as one.")
        self._tally.note(DROPPED, merger.dropped)
        for ending in merger.endings:
            self._tell_ending(ending)

    def _tell_ending(self, ending: Ending) -> None:
        name = ending.name
        if ending.damages:
            elsewhere = f" and in {counted(ending.damages - 1, 'more place')}" if ending.damages > 1 else ""
            rest = counted(ending.frames - ending.damaged_after, "later frame")
            self._tell_damage(
                f"{name} is damaged after frame {ending.damaged_after:,}{elsewhere}; "
                f"what lay there is lost, and {rest} could be read."
            )
        if ending.failure and not isinstance(ending.failure.__cause__ or ending.failure, EOFError):
            self._tell_damage(f"{name} is damaged, and cannot be unpacked after frame {ending.frames:,}.")
        elif ending.failure or ending.is_cut_off:
            self._remark(_CUT_OR_DAMAGED, f"{name} is cut off after frame {ending.frames:,}; all before was read.")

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
