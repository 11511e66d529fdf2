"""Most points of a large plant never change. They need no channels for as long as that stays so."""

from __future__ import annotations

import numpy as np

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout
from coilwarden.base.hash_table import FIRST_SLOT
from coilwarden.base.kernels import kernel, subkernel
from coilwarden.baseline.values.evidence import ValueEvidence, group_key
from coilwarden.baseline.values.readings import Readings, differs, values_of

# When a group was read, until its constants get their channels.
WATCH = layout(first_us="i8", last_us="i8", first_point="i4", is_read="?", has_channels="?")


@subkernel
def _any_moved(values: Array, learned: Array, envelope_of: Array) -> bool:
    moved = False
    for at in range(len(values)):
        moved |= (envelope_of[at] == 0) & (values[at] != learned[at])
    if moved:  # or else it only holds a NaN, as it did
        for at in range(len(values)):
            if not envelope_of[at] and differs(values[at], learned[at]):
                return True
    return False


@kernel
def _watch(table: Array, watches: Array, learned: Array, envelope_of: Array, readings: Readings, moved: Array) -> int:
    count = 0
    for head in readings.heads:
        slot = hash_table.find(table, group_key(hash_table.seed(table), head))
        if not slot or watches[slot - FIRST_SLOT].has_channels:
            continue
        watch = watches[slot - FIRST_SLOT]
        points = slice(watch.first_point, watch.first_point + head.span.count)
        if _any_moved(values_of(readings, head), learned[points], envelope_of[points]):
            watch.has_channels = True
            moved[count] = slot - FIRST_SLOT
            count += 1
            continue
        if not watch.is_read:
            watch.first_us = head.time_us
        watch.last_us = head.time_us
        watch.is_read = True
    return count


class ConstantWatch:
    def __init__(self, evidence: ValueEvidence, table: Array) -> None:
        """`table` is the index of the groups."""
        self.watches = np.zeros(len(evidence.groups), WATCH)
        self.watches["first_point"] = evidence.groups["span"]["first_value"]
        self._arrays = table, self.watches, evidence.last_values, evidence.envelope_of

    def moved_groups(self, readings: Readings) -> Array:
        """Those in which a constant has another value for the first time."""
        moved = np.empty(len(readings.heads), np.int64)
        return moved[: _watch(*self._arrays, readings, moved)]

    def release(self, groups: Array) -> Array:
        """Stop watching these, and return those that were still watched."""
        watched = groups[~self.watches["has_channels"][groups]]
        self.watches["has_channels"][watched] = True
        return watched
