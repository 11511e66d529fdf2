"""Lateral movement: the new connections that are alerts however young the baseline is, and what they carry.

A control device is one that asked or answered in an industrial protocol, or on an industrial port.
"""

from __future__ import annotations

import numpy as np

from coilwarden.assets import keys
from coilwarden.assets.census import Census
from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout, reserved
from coilwarden.base.hash_table import SECRET, find, mixed
from coilwarden.base.kernels import Struct, kernel, subkernel, subroutine
from coilwarden.baseline.access.kinds import CONTROL_PEERS, FROM_INTERNET, NO_CONCERN, REMOTE_ACCESS, TO_INTERNET
from coilwarden.traffic.devices import same_device, targets_group, with_device
from coilwarden.traffic.hits import HIT, HitBuffer
from coilwarden.traffic.records import ESTABLISHED, TCP, UDP
from coilwarden.wire.service_names import REMOTE_TCP_PORTS, REMOTE_UDP_PORTS, TFTP_PORT

MAX_METERED_LINKS = 16_384
_CONTROL, _INSIDE, _SPOKE, _ONLINE = range(4)
_MOST_KEYS = 6  # for one link
_AMOUNTS = layout(hit=HIT, sent_bytes="i8", received_bytes="i8")
_UNROUTED_V4 = np.array(
    [  # the first address of each range, and its length in bits
        (0x00000000, 8), (0x0A000000, 8), (0x64400000, 10), (0x7F000000, 8), (0xA9FE0000, 16), (0xAC100000, 12),
        (0xC0A80000, 16), (0xC6120000, 15), (0xE0000000, 3),
    ]
)  # fmt: skip


@subroutine
def _is_public(device: Struct) -> bool:
    if device.high:
        return device.high >> 61 == 1  # 2000::/3
    if device.low >> 32 != 0xFFFF:
        return False
    for at in range(len(_UNROUTED_V4)):
        host_bits = 32 - _UNROUTED_V4[at, 1]
        if (device.low & 0xFFFFFFFF) >> host_bits == _UNROUTED_V4[at, 0] >> host_bits:
            return False
    return True


@subkernel
def _site_key(secret: int, device: Struct) -> int:
    """Of its /16, or in IPv6 its /48: the most that one plant is likely to have."""
    return mixed(secret + _INSIDE, (device.high or device.low) >> 16)


@subkernel
def _pair_key(secret: int, ends: Struct) -> int:
    """The same either way round."""
    return with_device(secret + _SPOKE, ends.source) + with_device(secret + _SPOKE, ends.target)


@subkernel
def _online_key(secret: int, ends: Struct) -> int:
    return keys.link_key(with_device(secret + _ONLINE, ends.source), ends)


@kernel
def _link_keys(secret: int, all_ends: Array, is_industrial: Array, out: Array) -> None:
    for row, ends in enumerate(all_ends):
        own = out[row]
        own[0] = _site_key(secret, ends.source)
        own[1] = _pair_key(secret, ends)
        if is_industrial[row]:
            own[2] = with_device(secret + _CONTROL, ends.source)
        if is_industrial[row] and not targets_group(ends):
            own[3] = with_device(secret + _CONTROL, ends.target)
            own[4] = _site_key(secret, ends.target)
        if _is_public(ends.target) and not is_industrial[row]:
            own[5] = _online_key(secret, ends)


def plant_keys(census: Census, ports: Array) -> Array:
    """A table of the control devices, who spoke with whom, the plant's own ranges, and who used the internet."""
    links = census.links["ends"][census.links["established"] > 0]
    polls = census.timings["ends"][census.timings["protocol"] > 0]
    ends = np.concatenate([links, polls], dtype=links.dtype)
    is_industrial = np.append(ports[links["target_port"]] != 0, np.ones(len(polls), bool))
    found = np.zeros((len(ends), _MOST_KEYS), np.int64)
    _link_keys(SECRET, ends, is_industrial, found)
    return keys.key_set(found.ravel())


@subkernel
def is_control(plant: Array, device: Struct) -> bool:
    return find(plant, with_device(hash_table.seed(plant) + _CONTROL, device)) != 0


@subkernel
def have_spoken(plant: Array, ends: Struct) -> bool:
    return find(plant, _pair_key(hash_table.seed(plant), ends)) != 0


@subroutine
def _is_outside(plant: Array, device: Struct) -> bool:
    return _is_public(device) and not find(plant, _site_key(hash_table.seed(plant), device))


@subroutine
def concern_about(plant: Array, ends: Struct, event: int) -> int:
    """Why a connection that the baseline does not know matters, if it does."""
    port = ends.target_port
    asks_for_file = ends.transport == UDP and port == TFTP_PORT  # whose answer comes from another port
    if targets_group(ends) or not (event == ESTABLISHED or asks_for_file):
        return NO_CONCERN
    from_control = is_control(plant, ends.source)
    to_control = is_control(plant, ends.target)
    if to_control and _is_outside(plant, ends.source):
        return FROM_INTERNET
    if from_control and _is_outside(plant, ends.target):
        return NO_CONCERN if find(plant, _online_key(hash_table.seed(plant), ends)) else TO_INTERNET
    if not to_control or ends.transport not in (TCP, UDP) or same_device(ends.source, ends.target):
        return NO_CONCERN
    is_remote = port in REMOTE_TCP_PORTS if ends.transport == TCP else port in REMOTE_UDP_PORTS
    if is_remote:
        return REMOTE_ACCESS
    return CONTROL_PEERS if from_control and not have_spoken(plant, ends) else NO_CONCERN


@subkernel
def _link_key(secret: int, client: Struct, server: Struct, transport: int, port: int) -> int:
    return mixed(with_device(with_device(secret, client), server), transport << 16 | port)


@kernel
def _meter(table: Array, amounts: Array, alerts: Array, transfers: Array, hits: Array) -> int:
    secret = hash_table.seed(table)
    for alert in alerts:
        ends = alert.ends
        key = _link_key(secret, ends.source, ends.target, ends.transport, ends.target_port)
        if not find(table, key):
            link = amounts[hash_table.claim(table, key, 0)]
            link.hit = alert
            link.sent_bytes = link.received_bytes = 0
    count = 0
    for transfer in transfers:
        ends = transfer.ends
        sent, received = transfer.client_bytes, transfer.server_bytes
        slot = find(table, _link_key(secret, ends.source, ends.target, ends.transport, ends.target_port))
        if not slot and transfer.is_guessed:
            slot = find(table, _link_key(secret, ends.target, ends.source, ends.transport, ends.source_port))
            sent, received = received, sent
        if not slot or not sent + received:
            continue
        link = amounts[slot]
        link.sent_bytes += sent
        link.received_bytes += received
        hits[count] = link.hit
        hit = hits[count]
        hit.weight = 0
        hit.number = transfer.number
        hit.time_us = hit.due_us = transfer.last_us
        hit.value = link.sent_bytes + link.received_bytes
        hit.address = link.sent_bytes
        count += 1
    return count


class LinkMeter:
    """Follows the new links that raised alerts. Its hits count for nothing, and only say how much each has carried."""

    def __init__(self) -> None:
        self._table = hash_table.new_slots(MAX_METERED_LINKS)
        self._amounts = reserved(len(self._table), _AMOUNTS)
        self._buffer = HitBuffer()

    def measure(self, alerts: Array, transfers: Array) -> Array:
        hits = self._buffer.room(len(transfers))
        if not len(alerts) and not hash_table.slots_used(self._table):
            return hits[:0]
        return hits[: _meter(self._table, self._amounts, alerts, transfers, hits)]
