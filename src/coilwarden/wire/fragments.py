"""IPv4 and IPv6 fragments to whole datagrams. Where fragments overlap, the first to arrive wins."""

from coilwarden.base.arrays import Array, layout
from coilwarden.base.hash_table import FIRST_SLOT, NEW, NODE, claim, expire, find, remove
from coilwarden.base.kernels import Struct, subkernel
from coilwarden.traffic.records import SECOND_US
from coilwarden.wire.octets import copy_bytes

MAX_DATAGRAMS = 512
MAX_DATAGRAM_BYTES = 65_535
WAIT_US = 30 * SECOND_US
_UNIT = 8  # offsets count these

_DATAGRAM = layout(
    total_bytes="i8",  # -1 until the last fragment comes
    captured_bytes="i8",  # up to the first that the snap length cut off
    units="i8",
    fragments="i8",
    transport="i8",
    arrived=("u1", MAX_DATAGRAM_BYTES // _UNIT + 1),
    data=("u1", MAX_DATAGRAM_BYTES + 1),
)
FRAGMENTS = layout(
    waiting="i8",  # fragments whose datagram has not come whole, or never did
    table=(NODE, FIRST_SLOT + MAX_DATAGRAMS),
    datagrams=(_DATAGRAM, FIRST_SLOT + MAX_DATAGRAMS),
)


@subkernel
def join_fragment(
    state: Struct, key: int, now_us: int, offset: int, wire_bytes: int, last: bool, transport: int, captured: Array
) -> int:
    """The slot of the datagram if this completes it, else 0. Its bytes stay until the next call."""
    table, end = state.table[:], offset + wire_bytes
    state.waiting += 1
    if end > MAX_DATAGRAM_BYTES or (not last and wire_bytes % _UNIT):
        return 0
    expire(table, NEW, now_us, WAIT_US)
    slot = find(table, key)
    if not slot:
        slot = claim(table, key, now_us)
        fresh = state.datagrams[slot]
        fresh.total_bytes, fresh.captured_bytes, fresh.units, fresh.fragments = -1, MAX_DATAGRAM_BYTES, 0, 0
        fresh.arrived[:] = 0
    datagram = state.datagrams[slot]
    datagram.fragments += 1
    if not offset:
        datagram.transport = transport
    if last and datagram.total_bytes < 0:
        datagram.total_bytes = end
    for start in range(0, wire_bytes, _UNIT):
        if not datagram.arrived[(offset + start) // _UNIT]:
            datagram.arrived[(offset + start) // _UNIT] = 1
            part = captured[start : start + _UNIT]
            copy_bytes(datagram.data[:], offset + start, part)
            if len(part) < _UNIT:
                datagram.captured_bytes = min(datagram.captured_bytes, offset + start + len(part))
    while datagram.units < len(datagram.arrived) and datagram.arrived[datagram.units]:
        datagram.units += 1
    if datagram.total_bytes <= 0 or datagram.units * _UNIT < datagram.total_bytes:
        return 0
    datagram.captured_bytes = min(datagram.captured_bytes, datagram.total_bytes)
    state.waiting -= datagram.fragments
    remove(table, slot)
    return slot
