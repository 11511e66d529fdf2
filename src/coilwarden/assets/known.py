"""The hosts, links and requests of a census, as one table that checks can ask."""

from __future__ import annotations

import numpy as np

from coilwarden.assets import keys
from coilwarden.assets.census import (
    Census,
    grant_key,
)
from coilwarden.base import hash_table
from coilwarden.base.arrays import Array
from coilwarden.base.hash_table import SECRET, find
from coilwarden.base.kernels import Struct, kernel, subkernel
from coilwarden.traffic.commands import IS_DANGEROUS
from coilwarden.traffic.devices import with_device
from coilwarden.traffic.records import (
    HOUSEKEEPING,
)

_LINK_KEYS, _GRANT_KEYS = 6, 6


@kernel
def _knowledge(secret: int, ports: Array, links: Array, grants: Array, of_links: Array, of_grants: Array) -> None:
    for row, link in enumerate(links):
        ends, out = link.ends, of_links[row]
        pair = keys.pair_key(secret, ends)
        out[0], out[1] = keys.link_key(pair, ends), keys.tagged(pair, keys.PEERS, 0)
        for place, address in enumerate((ends.source, ends.target)):
            out[2 + place] = keys.host_key(secret, keys.DEVICE, address, 0)
            if ports[ends.target_port] and link.established:
                out[4 + place] = keys.host_key(secret, keys.INDUSTRIAL, address, 0)
    for row, grant in enumerate(grants):
        pair, out = keys.pair_key(secret, grant.ends), of_grants[row]
        out[0], out[1], out[2] = (
            grant_key(secret, grant),
            keys.function_key(pair, grant),
            keys.tagged(pair, keys.ASKS, 0),
        )
        out[3] = keys.host_key(secret, keys.MASTER, grant.ends.source, 0)
        if grant.effect != HOUSEKEEPING and not IS_DANGEROUS[grant.effect]:
            out[4] = keys.host_key(secret, keys.MAY, grant.ends.source, grant.operation)
            out[5] = keys.tagged(secret, keys.SOMEONE_MAY, grant.operation)


def known_keys(census: Census, ports: Array) -> Array:
    """A table of every key that the census vouches for."""
    of_links, of_grants = (
        np.zeros((len(census.links), _LINK_KEYS), np.int64),
        np.zeros((len(census.grants), _GRANT_KEYS), np.int64),
    )
    _knowledge(SECRET, ports, census.links, census.grants, of_links, of_grants)
    return keys.key_set(np.append(of_links, of_grants))


@subkernel
def knows_link(known: Array, ends: Struct) -> bool:
    """Either way round, because a connection that is joined midway does not show who made it."""
    secret = hash_table.seed(known)
    back = keys.tagged(
        with_device(with_device(secret, ends.target), ends.source),
        keys.LINK,
        ends.transport << 16 | ends.source_port,
    )
    return find(known, keys.link_key(keys.pair_key(secret, ends), ends)) != 0 or find(known, back) != 0


@kernel
def _mark_known(known: Array, ends: Array, out: Array) -> None:
    for row in range(len(ends)):
        out[row] = knows_link(known, ends[row])


def knows_links(known: Array, ends: Array) -> Array:
    found = np.empty(len(ends), bool)
    _mark_known(known, np.ascontiguousarray(ends), found)
    return found


@subkernel
def knows_request(known: Array, function: int, message: Struct, spans: Array) -> bool:
    for span in spans[message.first_span : message.first_span + message.spans]:
        if not find(known, keys.span_key(function, span)):
            return False
    return message.spans > 0 or find(known, function) != 0
