"""The latest changes of values, so that an incident can show how its value moved."""

import numpy as np

from coilwarden.base.arrays import Array, layout
from coilwarden.base.kernels import Struct, subkernel

RECENT_VALUES = 1 << 21
_CHANGE = layout(time_us="i8", value="f8", channel="i4")
RECENT = layout(count="i8", changes=(_CHANGE, RECENT_VALUES))


@subkernel
def note_change(recent: Struct, channel: int, time_us: int, value: float) -> None:
    change = recent.changes[recent.count % RECENT_VALUES]
    change.time_us = time_us
    change.value = value
    change.channel = channel
    recent.count += 1


def histories(recent: Struct, channels: list[int]) -> list[Array]:
    """The times and values of each channel, oldest first."""
    changes = recent["changes"][: recent["count"]]
    chosen = np.flatnonzero(np.isin(changes["channel"], channels, kind="table"))
    oldest = np.searchsorted(chosen, recent["count"] % RECENT_VALUES)
    changes = changes[np.roll(chosen, -oldest)]
    changes = changes[np.argsort(changes["time_us"], kind="stable")]
    return [changes[changes["channel"] == channel][["time_us", "value"]] for channel in channels]


def latest_changes(recent: Struct, most: int) -> Array:
    """A copy, of all channels, oldest first."""
    count = int(recent["count"])
    return recent["changes"][np.arange(max(0, count - min(most, RECENT_VALUES)), count) % RECENT_VALUES]
