"""The points that anybody wrote while a census was taken, with whatever function and in whatever company."""

from __future__ import annotations

import numpy as np

from coilwarden.assets import keys
from coilwarden.assets.census import Census
from coilwarden.base import hash_table
from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, kernel, subkernel

MAX_POINTS = 2000  # of one write; a longer one is known by these


@subkernel
def _point_key(secret: int, request: Struct, span: Struct, at: int) -> int:
    area = keys.area_key(secret, request.ends.target, request.unit, span.area, span.block)
    return hash_table.mixed(area, span.address + at * span.step)


@kernel
def _point_keys(secret: int, requests: Array, counts: Array, found: Array) -> None:
    filled = 0
    for row, request in enumerate(requests):
        for at in range(counts[row]):
            found[filled] = _point_key(secret, request, request.span, at)
            filled += 1


def written_points(census: Census) -> Array:
    writes = census.requests[census.requests["has_span"] & (census.requests["span"]["written"] > 0)]
    counts = writes["span"]["count"].clip(0, MAX_POINTS)
    found = np.zeros(counts.sum(), np.int64)
    _point_keys(hash_table.SECRET, writes, counts, found)
    return keys.key_set(found)


@subkernel
def was_written(written: Array, message: Struct, span: Struct) -> bool:
    for at in range(min(span.count, MAX_POINTS)):
        if not hash_table.find(written, _point_key(hash_table.seed(written), message, span, at)):
            return False
    return True
