"""A sighting says which machine used which address. Only what is new, or changes hands, is reported often."""

from typing import NamedTuple

from coilwarden.base.arrays import Array, layout
from coilwarden.traffic.devices import DEVICE_KEY, ENDS, DeviceKey, is_group

# What the packet was. An industrial frame that is not IP counts as the first.
IP_PACKET, ARP_REQUEST, ARP_REPLY, ROUTER_HELLO, DHCP, LLDP, NETBIOS = range(7)
# What an address has been seen to do, as bits.
LOCAL, MASTER, DEVICE = 1, 2, 4  # sent with no router between; asked or answered in an industrial protocol

SIGHTING = layout(
    ends=ENDS,  # for ARP, the addresses that it names
    number="i8",
    time_us="i8",
    mac="i8",  # that sent the frame
    target_mac="i8",
    claimed_mac="i8",  # which ARP says that the source address is at
    other_mac="i8",  # the last other one to have used the address, and when; else 0
    other_us="i8",
    payload_at="i4",
    payload_bytes="i4",
    vlan="u2",
    kind="u1",
    traits="u1",
    was_asked="?",  # an ARP reply that follows a request for its address
)

# The latest use of an address.
SENDER = layout(device=DEVICE_KEY, mac="i8", last_us="i8", reported_us="i8", traits="u1")


class Sighting(NamedTuple):
    """One SIGHTING in Python."""

    ends: tuple[DeviceKey, DeviceKey, int, int, int]
    number: int
    time_us: int
    mac: int
    target_mac: int
    claimed_mac: int
    other_mac: int
    other_us: int
    payload_at: int
    payload_bytes: int
    vlan: int
    kind: int
    traits: int
    was_asked: bool

    @property
    def source(self) -> DeviceKey:
        return self.ends[0]

    @property
    def target(self) -> DeviceKey:
        return self.ends[1]

    @property
    def is_arp(self) -> bool:
        return self.kind in (ARP_REQUEST, ARP_REPLY)

    @property
    def is_announcement(self) -> bool:
        """Gratuitous ARP, which a machine sends to all when it takes an address."""
        return self.is_arp and self.source == self.target

    @property
    def is_unasked(self) -> bool:
        """ARP that is pressed on one machine, which is how a cache is poisoned."""
        return self.is_arp and not self.was_asked and not is_group(0, 0, self.target_mac)

    def payload(self, data: Array) -> bytes:
        return data[self.payload_at : self.payload_at + self.payload_bytes].tobytes()
