"""Hashes for the things that a baseline knows. Each kind has a tag of its own, so they can share one table."""

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.hash_table import add, find, mixed, new_slots
from coilwarden.base.kernels import Struct, kernel, subkernel
from coilwarden.traffic.devices import with_device
from coilwarden.traffic.records import NAMED_POINT
from coilwarden.wire.protocols.registry import PROTOCOLS

DEVICE, INDUSTRIAL, MASTER, MAY, SOMEONE_MAY, PEERS, LINK, ASKS, FUNCTION, TIMING, AREA, BRIEFLY_WATCHED = range(12)
DID, UNCLASSED, FAULT = range(64, 67)
_WITH_CAUSES = sum(1 << protocol.code for protocol in PROTOCOLS if protocol.subfunction_is_cause)


@subkernel
def host_key(secret: int, tag: int, address: Struct, detail: int) -> int:
    return with_device(secret + (tag << 8 | detail), address)


@subkernel
def pair_key(secret: int, ends: Struct) -> int:
    return with_device(with_device(secret, ends.source), ends.target)


@subkernel
def tagged(key: int, tag: int, detail: int) -> int:
    return mixed(key, tag << 56 ^ detail)


@subkernel
def link_key(pair: int, ends: Struct) -> int:
    return tagged(pair, LINK, ends.transport << 16 | ends.target_port)


@subkernel
def _has_cause(request: Struct) -> bool:
    """Whether its subfunction says why it was sent, and not what is asked."""
    return request.function != 0 and _WITH_CAUSES >> request.protocol & 1 != 0


@subkernel
def function_key(pair: int, request: Struct) -> int:
    """Of a message, or of a request that a census knows."""
    subfunction = 0 if _has_cause(request) else request.subfunction & 0x1FFFF
    return tagged(
        pair,
        FUNCTION,
        request.protocol << 48 | (request.unit & 0x1FFFF) << 28 | (request.function & 0x1FF) << 17 | subfunction,
    )


@subkernel
def span_key(key: int, span: Struct) -> int:
    written = span.written if span.area == NAMED_POINT else 0  # one request may both read and write such points
    form = written << 16 | span.area << 8 | span.step
    return mixed(mixed(key, form << 44 ^ span.address), span.block << 32 | span.count)


@subkernel
def area_key(secret: int, device: Struct, unit: int, area: int, block: int) -> int:
    """A point's key is this, mixed with its address."""
    return mixed(host_key(secret, AREA, device, area), unit << 32 | block)


@kernel
def _add_all(table: Array, keys: Array, rows: Array) -> None:
    for row, key in enumerate(keys):
        rows[row] = find(table, key) or add(table, key, 0)


def add_keys(table: Array, keys: Array) -> Array:
    """The slot of each key. In an empty table, distinct keys get slots in their order."""
    rows = np.empty(len(keys), np.int64)
    _add_all(table, np.ascontiguousarray(keys, np.int64), rows)
    return rows


def key_set(keys: Array) -> Array:
    keys = np.sort(keys, axis=None)  # several times faster than np.unique
    keys = np.append(keys[:1], keys[1:][keys[1:] != keys[:-1]])
    table = new_slots(len(keys))
    add_keys(table, keys)
    return table
