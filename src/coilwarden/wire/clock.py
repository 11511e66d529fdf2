"""The packets' clock. It finds the gaps in a stream, and tells a step of the clock from time that really passed."""

from __future__ import annotations

from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.traffic.gaps import Cause, Gap
from coilwarden.traffic.records import FIN, PACKET, RST, SECOND_US, SYN, TCP

LONG_PAUSE_US = 60 * SECOND_US
DISORDER_US = 10 * SECOND_US  # packets of several interfaces come this much out of order
LEAST_STEP_US = 50 * 60 * SECOND_US  # in a file, a shorter jump forward is taken for a pause: that hides no outage
LONGEST_PAUSE_US = 30 * 86_400 * SECOND_US
SLOWEST_POLL_US = 7200 * SECOND_US
MAX_STRAY_FRAMES = 16  # in a row
MAX_TOLD_STRAYS = 16  # in one batch; all are repaired and counted
_COMPARED_PACKETS = 256  # on each side of a jump
_SEAM_DISORDER_US = SECOND_US // 100


class Clock:
    def __init__(self, repairs_times: bool) -> None:
        self.is_live = False  # on an interface, where `advance` follows the wall clock
        self.stray_frames = 0
        self._repairs_times = repairs_times
        self._last_us: int | None = None
        self._advanced_us = 0
        self._expected: Cause | None = None
        self._longest_pause_us = 0  # in this file
        self._long_pauses_us: deque[int] = deque(maxlen=8)
        self._woke_us = 0  # when the last long pause ended
        self._latest = np.zeros(0, PACKET)

    def expect(self, cause: Cause) -> None:
        """Learn that something lies between the last frame and the next."""
        self._expected = self._expected or cause

    def advance(self, clock_us: int) -> None:
        self._advanced_us = clock_us

    def split(self, frames: Array, packets: Array) -> Iterator[tuple[Gap | None, Array, Array]]:
        """The frames and their packets in runs, each with the gap before it."""
        gaps = self._find_gaps(frames, packets)
        starts = sorted({0, *gaps})
        packet_starts = _places(packets, *frames["number"][starts[1:]])
        runs = zip(starts, np.split(frames, starts[1:]), np.split(packets, packet_starts), strict=True)
        self._latest = self._before(packets, len(packets))
        self._last_us = int(frames["time_us"][-1])
        for start, own_frames, own_packets in runs:
            yield gaps.get(start), own_frames, own_packets

    def _find_gaps(self, frames: Array, packets: Array) -> dict[int, Gap]:
        """By the place of the frame after each."""
        expected, self._expected = self._expected, None
        steps_us = self._steps_us(frames["time_us"])
        jumps = _jumps(steps_us)
        gaps = self._repair_strays(frames, packets, jumps, expected) if self._repairs_times else {}
        if gaps:
            steps_us = self._steps_us(frames["time_us"])
            jumps = _jumps(steps_us)
        if expected and self._last_us is not None:
            if cause := self._cause_at_seam(expected, int(steps_us[0])):
                gaps[0] = self._gap(cause, frames[0], int(steps_us[0]))
                jumps = [at for at in jumps if at]
                steps_us[0] = 0
            self._longest_pause_us = 0
        self._longest_pause_us = max(self._longest_pause_us, int(steps_us.max()))
        for at in jumps:
            if cause := self._cause_of_jump(frames[at], int(steps_us[at]), packets):
                gaps[at] = self._gap(cause, frames[at], int(steps_us[at]))
        return gaps

    def _steps_us(self, times_us: Array) -> Array:
        return np.diff(times_us, prepend=times_us[0] if self._last_us is None else self._last_us)

    def _gap(self, cause: Cause, frame: Array, step_us: int) -> Gap:
        time_us = int(frame["time_us"])
        return Gap(cause, time_us - step_us, time_us, int(frame["number"]), self.is_live)

    def _repair_strays(self, frames: Array, packets: Array, jumps: list[int], expected: Cause | None) -> dict[int, Gap]:
        """A jump that the next few frames take back. Where they have not come yet, it is two steps instead."""
        times_us = frames["time_us"]
        gaps: dict[int, Gap] = {}
        repaired = 0
        for at in jumps:
            before_us = int(times_us[at - 1]) if at else self._last_us or 0
            if at < repaired or -DISORDER_US <= times_us[at] - before_us <= LONG_PAUSE_US:  # the way back from a stray
                continue
            opens_stream = at == 1 and (self._last_us is None or expected == Cause.BETWEEN_FILES)
            count = _count_strays(times_us[at : at + MAX_STRAY_FRAMES + 1], before_us)
            if not count and opens_stream and not 0 < times_us[1] - before_us < LONGEST_PAUSE_US:
                at, count, before_us = 0, 1, int(times_us[1])
            if not count:
                continue
            numbers = frames["number"][at : at + count]
            if len(gaps) < MAX_TOLD_STRAYS:
                gaps[at] = self._gap(Cause.STRAY_TIME, frames[at], int(times_us[at]) - before_us)
            first, end = _places(packets, numbers[0], numbers[-1] + 1)
            times_us[at : at + count] = packets["time_us"][first:end] = before_us
            self.stray_frames += count
            repaired = at + count
        return gaps

    def _cause_at_seam(self, expected: Cause, step_us: int) -> Cause | None:
        if expected != Cause.BETWEEN_FILES:
            return expected
        if step_us < -_SEAM_DISORDER_US:
            return Cause.OVERLAP
        return expected if step_us > max(SECOND_US, 2 * self._longest_pause_us) else None

    def _cause_of_jump(self, frame: Array, step_us: int, packets: Array) -> Cause | None:
        time_us = int(frame["time_us"])
        if not 0 < step_us < LONGEST_PAUSE_US:
            return Cause.CLOCK_STEP
        was_waited_for = abs(time_us - self._advanced_us) <= LONG_PAUSE_US
        if self.is_live and not was_waited_for:
            return Cause.CLOCK_STEP
        if self._is_slow_polling(time_us, step_us):
            return None
        if was_waited_for or step_us < LEAST_STEP_US:
            return Cause.PAUSE
        (at,) = _places(packets, frame["number"])
        after = packets[at : at + _COMPARED_PACKETS]
        return Cause.PAUSE if _broke_connections(self._before(packets, at), after) else Cause.CLOCK_STEP

    def _before(self, packets: Array, at: int) -> Array:
        """The last packets before this place, from earlier batches too."""
        own = packets[max(0, at - _COMPARED_PACKETS) : at]
        # As plain bytes, because NumPy copies a structured array field by field.
        parts = [part.view(f"V{PACKET.itemsize}") for part in (self._latest, own)]
        return np.concatenate(parts)[-_COMPARED_PACKETS:].view(PACKET)

    def _is_slow_polling(self, time_us: int, pause_us: int) -> bool:
        """On a link that is mostly quiet, a pause that keeps coming back is the plant's own."""
        busy_us = time_us - pause_us - self._woke_us
        alike = sum(pause_us <= 2 * earlier_us for earlier_us in self._long_pauses_us)
        self._woke_us = time_us
        if pause_us > SLOWEST_POLL_US:
            return False
        self._long_pauses_us.append(pause_us)
        return alike >= 2 and busy_us < pause_us


def _jumps(steps_us: Array) -> list[int]:
    return np.flatnonzero((steps_us > LONG_PAUSE_US) | (steps_us < -DISORDER_US)).tolist()


def _places(packets: Array, *numbers: Any) -> list[int]:
    return [bisect_left(packets["number"], number) for number in numbers]  # NumPy would copy the whole column


def _count_strays(times_us: Array, before_us: int) -> int:
    """How many frames come before one that is back near the earlier time. 0 if none is."""
    jump_us = abs(int(times_us[0]) - before_us)
    for count, time_us in enumerate(times_us.tolist()):
        if -DISORDER_US <= time_us - before_us < jump_us / 2 and abs(time_us - int(times_us[0])) > jump_us / 2:
            return count
    return 0


def _tcp_columns(packets: Array, *names: str) -> list[list[int]]:
    is_tcp = packets["ends"]["transport"] == TCP
    return [packets[name][is_tcp].tolist() for name in names]


def _broke_connections(before: Array, after: Array) -> bool:
    """Whether TCP shows that time passed: connections were open, and none went on from the byte where it was."""
    closed = set(before["key"][before["flags"] & (FIN | RST) != 0].tolist())
    sent = zip(*_tcp_columns(before, "key", "way", "sequence", "payload_bytes"), strict=True)
    due = {(key, way): sequence + size & 0xFFFFFFFF for key, way, sequence, size in sent if size and key not in closed}
    if not due:
        return False
    later = list(zip(*_tcp_columns(after, "key", "way", "sequence", "flags"), strict=True))
    for key, way, sequence, flags in later:
        if due.pop((key, way), None) == sequence and not flags & (SYN | RST):
            return False
    return bool(later)
