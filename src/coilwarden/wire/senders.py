"""Packets to sightings: which machine uses which address, and the packets in which machines announce themselves."""

from typing import NamedTuple

import numpy as np

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout, reserved
from coilwarden.base.instructions import prefetch
from coilwarden.base.kernels import Struct, kernel, subkernel, subroutine
from coilwarden.traffic import sightings as kinds
from coilwarden.traffic.devices import IPV4_MAPPED, MAC_MASK, copy_ends, set_device, with_device
from coilwarden.traffic.prefetching import upcoming
from coilwarden.traffic.records import ABSENT, ETHERNET, SECOND_US, UDP
from coilwarden.traffic.sightings import DEVICE, LOCAL, MASTER, SENDER, SIGHTING
from coilwarden.wire.headers import is_arp, is_local, read_arp
from coilwarden.wire.octets import byte
from coilwarden.wire.packets import mac_of
from coilwarden.wire.vlans import Cells, place, settle

MAX_SENDERS, MAX_REPEATS = 131_072, 65_536
REFRESH_US = 600 * SECOND_US  # all that goes on is reported at least this often
_FORGET_US = 3600 * SECOND_US
_ARP_ANSWER_US = 2 * SECOND_US
_LLDP, _VRRP = 0x88CC, 112
_HSRP_PORTS, _DHCP_PORTS, _NETBIOS_PORTS = (1985, 2029), (67, 68), (137, 138)
_HASHED_BYTES = 320  # which reach the type of a DHCP message

_REPEAT = layout(last_us="i8", pause_us="i8")


class _Tables(NamedTuple):
    senders: Array
    sender_rows: Array
    repeats: Array
    repeat_rows: Array
    homes: Array
    first_vlans: Array


@subroutine
def _is_due(tables: _Tables, key: int, now_us: int, longest_us: int) -> bool:
    """What repeats is reported after ever longer pauses."""
    slot = hash_table.find(tables.repeats, key)
    repeat = tables.repeat_rows[slot or hash_table.claim(tables.repeats, key, now_us)]
    if slot and abs(now_us - repeat.last_us) < repeat.pause_us:
        return False
    repeat.pause_us = min(2 * repeat.pause_us, longest_us) if slot else min(SECOND_US, longest_us)
    repeat.last_us = now_us
    return True


@subroutine
def _new_sender(tables: _Tables, key: int, sighting: Struct) -> int:
    """A flood of forged addresses pushes out none that are known."""
    hash_table.expire(tables.senders, hash_table.NEW, sighting.time_us, _FORGET_US)
    slot = hash_table.add(tables.senders, key, sighting.time_us)
    if slot:
        sender, source = tables.sender_rows[slot], sighting.ends.source
        set_device(sender.device, source.high, source.low, source.link)
        sender.mac = sender.traits = 0
    return slot


@subroutine
def _note_use(tables: _Tables, sighting: Struct) -> bool:
    """Whether this use of the source address is worth reporting."""
    source, now_us = sighting.ends.source, sighting.time_us
    sighting.other_mac = sighting.other_us = 0
    if source.low == IPV4_MAPPED or not (source.low or source.link & MAC_MASK):
        return False
    key = with_device(hash_table.seed(tables.senders), source)
    slot = hash_table.find(tables.senders, key) or _new_sender(tables, key, sighting)
    if not slot:
        return False
    hash_table.touch(tables.senders, slot, now_us)
    sender = tables.sender_rows[slot]
    if sender.mac != sighting.mac:
        sighting.other_mac, sighting.other_us = sender.mac, sender.last_us
        sender.mac, sender.traits = sighting.mac, 0
        pair = hash_table.mixed(key, sighting.mac << 8 | sighting.traits)
        is_due = not sighting.other_mac or _is_due(tables, pair, now_us, REFRESH_US)
    else:
        is_due = sighting.traits & ~sender.traits != 0 or abs(now_us - sender.reported_us) >= REFRESH_US
    sender.last_us = now_us
    sender.traits |= sighting.traits
    if is_due:
        sender.reported_us = now_us
    return is_due


@subkernel
def _is_routine(tables: _Tables, packet: Struct, mac: int, traits: int) -> bool:
    """The quick way for nearly all packets: the same machine as last time, doing what it did."""
    key = with_device(hash_table.seed(tables.senders), packet.ends.source)
    sender = tables.sender_rows[hash_table.find(tables.senders, key)]
    if sender.mac != mac or traits & ~sender.traits or abs(packet.time_us - sender.reported_us) >= REFRESH_US:
        return False
    sender.last_us = packet.time_us
    return True


@subroutine
def _note_arp(tables: _Tables, data: Array, packet: Struct, sighting: Struct) -> bool:
    ends, now_us, vlan = sighting.ends, packet.time_us, np.int64(packet.vlan)
    is_reply, sighting.claimed_mac = read_arp(data, packet, ends)
    sighting.kind, sighting.traits = kinds.ARP_REPLY if is_reply else kinds.ARP_REQUEST, LOCAL
    if vlan:
        settle(tables.homes, tables.first_vlans, ends.source, vlan)
        place(
            tables.homes,
            tables.first_vlans,
            ends.target,
            vlan,
            place(tables.homes, tables.first_vlans, ends.source, vlan, False),
        )
    secret = hash_table.seed(tables.repeats)
    question = with_device(secret, ends.source if is_reply else ends.target)
    if is_reply:
        asked_us = tables.repeat_rows[hash_table.find(tables.repeats, question)].last_us
        sighting.was_asked = abs(now_us - asked_us) <= _ARP_ANSWER_US
    else:
        _is_due(tables, question, now_us, 0)
    key = with_device(with_device(hash_table.mixed(secret, sighting.mac << 1 | is_reply), ends.source), ends.target)
    is_announcement = ends.source.low == ends.target.low
    is_due = _is_due(tables, key + sighting.was_asked, now_us, SECOND_US if is_announcement else REFRESH_US)
    # A frame that names another machine's MAC address is no use of the IP address by its own sender.
    return (sighting.claimed_mac == sighting.mac and _note_use(tables, sighting)) or is_due


@subkernel
def _kind_of(packet: Struct) -> int:
    ends = packet.ends
    if ends.transport == ETHERNET:
        return kinds.LLDP if ends.source_port == _LLDP else kinds.IP_PACKET
    if ends.transport != UDP:
        return kinds.ROUTER_HELLO if ends.transport == _VRRP else kinds.IP_PACKET
    if ends.target_port in _DHCP_PORTS and ends.source_port in _DHCP_PORTS:
        return kinds.DHCP
    if ends.source_port in _NETBIOS_PORTS:
        return kinds.NETBIOS
    return kinds.ROUTER_HELLO if ends.target_port in _HSRP_PORTS else kinds.IP_PACKET


@subroutine
def _is_new_announcement(tables: _Tables, data: Array, sighting: Struct) -> bool:
    key = hash_table.mixed(hash_table.seed(tables.repeats), sighting.mac << 8 | sighting.kind)
    first = 14 if sighting.kind == kinds.NETBIOS else 0  # past its serial number
    for at in range(first, min(sighting.payload_bytes, _HASHED_BYTES)):
        key = 31 * key + byte(data, sighting.payload_at + at)
    return _is_due(tables, hash_table.mixed(key, 0), sighting.time_us, REFRESH_US)


@kernel
def _sight(tables: _Tables, data: Array, packets: Array, sightings: Array) -> int:
    count = 0
    for row, packet in enumerate(packets):
        prefetch(data, upcoming(packets, row).ip_at)
        mac, kind, traits = mac_of(data, packet, True), _kind_of(packet), 0
        if not mac:
            continue
        is_plain = packet.ip_at != ABSENT or packet.protocol != 0  # the source of a GOOSE frame is its MAC address
        if is_plain:
            traits = LOCAL if packet.ip_at != ABSENT and is_local(data, packet) else 0
            if packet.protocol:
                traits |= MASTER if packet.from_client else DEVICE
            if kind == kinds.IP_PACKET and _is_routine(tables, packet, mac, traits):
                continue
        elif kind != kinds.LLDP and not is_arp(data, packet):
            continue
        sighting = sightings[count]
        copy_ends(sighting.ends, packet.ends, False)
        sighting.number, sighting.time_us, sighting.vlan = packet.number, packet.time_us, packet.vlan
        sighting.mac, sighting.claimed_mac, sighting.target_mac = mac, mac, mac_of(data, packet, False)
        sighting.payload_at, sighting.payload_bytes = packet.payload_at, packet.captured_bytes
        sighting.kind, sighting.traits, sighting.was_asked = kind, traits, False
        if not is_plain and kind != kinds.LLDP:
            count += _note_arp(tables, data, packet, sighting)
        else:
            count += _note_use(tables, sighting) | (
                kind != kinds.IP_PACKET and _is_new_announcement(tables, data, sighting)
            )
    return count


class SenderTracker:
    def __init__(self, cells: Cells, batch_packets: int) -> None:
        self.table, repeats = hash_table.new_slots(MAX_SENDERS), hash_table.new_slots(MAX_REPEATS)
        self.senders = reserved(len(self.table), SENDER)
        repeat_rows = reserved(len(repeats), _REPEAT)
        self._tables = _Tables(self.table, self.senders, repeats, repeat_rows, cells.table, cells.first_vlans)
        self._sightings = reserved(batch_packets, SIGHTING)

    def track(self, data: Array, packets: Array) -> Array:
        return self._sightings[: _sight(self._tables, data, packets, self._sightings)]
