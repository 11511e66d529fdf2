"""What a batch holds, from one pass over it. Most checks have nothing to do with most batches, and ask here first."""

import numpy as np

from coilwarden.base.arrays import Array, layout
from coilwarden.base.instructions import prefetch
from coilwarden.base.kernels import Struct, kernel
from coilwarden.traffic.prefetching import AHEAD

_CODES = 256
_SUMMARY = layout(
    protocols=("i8", _CODES),  # how many messages have each code; the same for the next three
    transports=("i8", _CODES),
    effects=("i8", _CODES),
    faults=("i8", _CODES),  # or quirks
    latest_us="i8",  # of any frame
    snap_bytes="i8",  # the most that was captured of a frame that was cut
)


@kernel
def _summarise(frames: Array, messages: Array, summaries: Array) -> None:
    summary = summaries[0]
    latest_us = snap_bytes = 0
    for frame in frames:
        latest_us = max(latest_us, frame.time_us)
        if frame.captured_bytes < frame.wire_bytes:
            snap_bytes = max(snap_bytes, frame.captured_bytes)
    summary.latest_us = latest_us
    summary.snap_bytes = snap_bytes
    for row, message in enumerate(messages):
        prefetch(messages, row + 3 * AHEAD)
        summary.protocols[message.protocol] += 1
        summary.transports[message.ends.transport] += 1
        summary.effects[message.effect] += 1
        summary.faults[message.fault or message.quirk] += 1


def summarise(frames: Array, messages: Array) -> Struct:
    summaries = np.zeros(1, _SUMMARY)
    _summarise(frames, messages, summaries)
    return summaries[0]
