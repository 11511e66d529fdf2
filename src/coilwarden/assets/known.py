"""The hosts, links and requests of a census, as one table that checks can ask."""

from __future__ import annotations

import numpy as np

from coilwarden.assets import keys
from coilwarden.assets.census import (
    Census,
    request_key,
)
from coilwarden.assets.faults import normal_fault_keys
from coilwarden.base import hash_table
from coilwarden.base.arrays import Array
from coilwarden.base.hash_table import SECRET, find
from coilwarden.base.kernels import Struct, kernel, subkernel
from coilwarden.traffic.commands import IS_ENGINEERING, KIND_OF_EFFECT
from coilwarden.traffic.devices import DEVICE_KEY, with_device
from coilwarden.traffic.records import NO_EFFECT

_LINK_KEYS, _REQUEST_KEYS = 6, 7


@kernel
def _knowledge(secret: int, ports: Array, links: Array, requests: Array, of_links: Array, of_requests: Array) -> None:
    for row, link in enumerate(links):
        ends, out = link.ends, of_links[row]
        pair = keys.pair_key(secret, ends)
        out[0], out[1] = keys.link_key(pair, ends), keys.tagged(pair, keys.PEERS, 0)
        for place, address in enumerate((ends.source, ends.target)):
            out[2 + place] = keys.host_key(secret, keys.DEVICE, address, 0)
            if ports[ends.target_port] and link.established:
                out[4 + place] = keys.host_key(secret, keys.INDUSTRIAL, address, 0)
    for row, request in enumerate(requests):
        pair, out = keys.pair_key(secret, request.ends), of_requests[row]
        out[0] = request_key(secret, request)
        out[1] = keys.function_key(pair, request)
        out[2] = keys.tagged(pair, keys.ASKS, 0)
        out[3] = keys.host_key(secret, keys.MASTER, request.ends.source, 0)
        if request.is_unclassed:
            out[6] = keys.tagged(out[0], keys.UNCLASSED, 0)
        if IS_ENGINEERING[request.effect]:
            out[4] = keys.host_key(secret, keys.DID, request.ends.source, KIND_OF_EFFECT[request.effect])
        elif request.effect == NO_EFFECT:
            out[4] = keys.host_key(secret, keys.MAY, request.ends.source, request.operation)
            out[5] = keys.tagged(secret, keys.SOMEONE_MAY, request.operation)


@kernel
def _briefly_watched_keys(secret: int, devices: Array, out: Array) -> None:
    for row, device in enumerate(devices):
        out[row] = keys.host_key(secret, keys.BRIEFLY_WATCHED, device, 0)


def known_keys(census: Census, ports: Array) -> Array:
    """A table of every key that the census vouches for."""
    of_links = np.zeros((len(census.links), _LINK_KEYS), np.int64)
    of_requests = np.zeros((len(census.requests), _REQUEST_KEYS), np.int64)
    _knowledge(SECRET, ports, census.links, census.requests, of_links, of_requests)
    devices = np.array([*census.briefly_watched()], DEVICE_KEY)
    of_devices = np.zeros(len(devices), np.int64)
    _briefly_watched_keys(SECRET, devices, of_devices)
    return keys.key_set(
        np.concatenate([of_links.ravel(), of_requests.ravel(), of_devices, normal_fault_keys(census.faults)])
    )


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
def _is_unclassed(known: Array, request: int) -> bool:
    return find(known, keys.tagged(request, keys.UNCLASSED, 0)) != 0


@subkernel
def knows_unclassed(known: Array, function: int, message: Struct, spans: Array) -> bool:
    """Whether an older release, which did not know what the request does, learned it."""
    if _is_unclassed(known, function):
        return True
    for span in spans[message.first_span : message.first_span + message.spans]:
        if _is_unclassed(known, keys.span_key(function, span)):
            return True
    return False


@subkernel
def knows_request(known: Array, function: int, message: Struct, spans: Array) -> bool:
    for span in spans[message.first_span : message.first_span + message.spans]:
        if not find(known, keys.span_key(function, span)):
            return _is_unclassed(known, function)  # then its points were not read
    return message.spans > 0 or find(known, function) != 0
