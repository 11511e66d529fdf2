"""Cells that use the same addresses on different VLANs.

Most VLAN tags say nothing about who is speaking: a mirror may tag one direction only, or show a packet on both sides of
a router. So an address keeps its plain key on the first VLAN where it is at home, and gets the VLAN in its key on any
other where it is at home too.
"""

import numpy as np

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout, reserved
from coilwarden.base.kernels import Struct, kernel, subkernel
from coilwarden.traffic.devices import DEVICE_KEY, IPV4_MAPPED, MAC_BITS
from coilwarden.traffic.records import ABSENT
from coilwarden.wire.headers import is_local

MAX_HOMES = 262_144
HOME = layout(device=DEVICE_KEY, vlan="u2")  # with the VLAN in its key too, on all but an address's first


@subkernel
def _address_key(table: Array, device: Struct) -> int:
    return hash_table.mixed(hash_table.mixed(hash_table.seed(table), device.high), device.low)


@subkernel
def _overlap_key(table: Array, first_vlan: int, vlan: int) -> int:
    return hash_table.mixed(hash_table.seed(table) + 1, first_vlan << 12 | vlan)


@subkernel
def _note(table: Array, key: int) -> None:
    if not hash_table.find(table, key):
        hash_table.add(table, key, 0)


@subkernel
def settle(table: Array, first_vlans: Array, device: Struct, vlan: int) -> None:
    """Learn that the address is at home on this VLAN."""
    if device.low == IPV4_MAPPED or not device.low:
        return
    key = _address_key(table, device)
    slot = hash_table.find(table, key)
    if not slot:
        slot = hash_table.add(table, key, 0)
        first_vlans[slot] = vlan if slot else 0
    elif first_vlans[slot] != vlan:
        _note(table, key + vlan)
        _note(table, _overlap_key(table, np.int64(first_vlans[slot]), vlan))


@subkernel
def place(table: Array, first_vlans: Array, device: Struct, vlan: int, is_presumed: bool) -> bool:
    """Put the VLAN in the key if it belongs there. With `is_presumed`, it is enough that the two VLANs overlap."""
    key = _address_key(table, device)
    first_vlan = np.int64(first_vlans[hash_table.find(table, key)])
    if not first_vlan or first_vlan == vlan:
        return False
    if hash_table.find(table, _overlap_key(table, first_vlan, vlan) if is_presumed else key + vlan):
        device.link = vlan << MAC_BITS
    return device.link != 0


@kernel
def _place_all(table: Array, first_vlans: Array, data: Array, packets: Array) -> None:
    for packet in packets:
        if not packet.vlan or packet.ip_at == ABSENT:
            continue
        vlan, ends = np.int64(packet.vlan), packet.ends
        if is_local(data, packet):
            settle(table, first_vlans, ends.source, vlan)
        # A cell's first packet goes to a device that has not spoken there yet.
        moved = place(table, first_vlans, ends.source, vlan, False)
        if moved and not place(table, first_vlans, ends.target, vlan, False):
            if place(table, first_vlans, ends.target, vlan, True):
                settle(table, first_vlans, ends.target, vlan)
        elif not moved:
            moved = place(table, first_vlans, ends.target, vlan, False)
        if moved:
            packet.key = hash_table.mixed(packet.key, vlan)


@kernel
def _settle_all(table: Array, first_vlans: Array, homes: Array) -> None:
    for home in homes:
        settle(table, first_vlans, home.device, np.int64(home.vlan))


class Cells:
    def __init__(self) -> None:
        self.table = hash_table.new_slots(MAX_HOMES)
        self.first_vlans = reserved(len(self.table), np.uint16)

    def learn(self, homes: Array) -> None:
        """From a baseline, so that a device has the same key whichever cell speaks first."""
        if len(homes):
            _settle_all(self.table, self.first_vlans, homes[np.argsort(homes["device"]["link"], kind="stable")])

    def place(self, data: Array, packets: Array) -> None:
        _place_all(self.table, self.first_vlans, data, packets)
