"""For kernels that walk through a batch. It is larger than the processor's nearest caches, and the processor cannot
foresee where the next frame starts, or which slot it needs. So they ask for those a few records early."""

from coilwarden.base.arrays import Array
from coilwarden.base.instructions import prefetch
from coilwarden.base.kernels import Struct, subkernel

AHEAD = 8  # records


@subkernel
def upcoming(records: Array, place: int) -> Struct:
    """The record that is a few places on, or the last."""
    prefetch(records, place + 3 * AHEAD)
    return records[min(place + AHEAD, len(records) - 1)]
