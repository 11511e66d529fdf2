"""Fields of IP, TCP and ARP headers that few need, read from the frame when they are."""

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel
from coilwarden.traffic.devices import IPV4_MAPPED, set_device, targets_group
from coilwarden.traffic.records import ABSENT, ETHERNET
from coilwarden.wire.octets import big16, big32, byte

ARP = 0x0806
_ARP_BYTES = 28
_ARP_FOR_IPV4 = 0x08000604  # its protocol type, and the lengths of both kinds of address
_TCP_HEADER_BYTES = 20
_END_OF_OPTIONS, _NO_OPTION, _TIMESTAMPS = 0, 1, 8


@subkernel
def is_ipv4(packet: Struct) -> bool:
    return not packet.ends.source.high and packet.ends.source.low >> 32 == 0xFFFF


@subkernel
def hop_limit(data: Array, packet: Struct) -> int:
    return byte(data, packet.ip_at + (8 if is_ipv4(packet) else 7))


@subkernel
def is_local(data: Array, packet: Struct) -> bool:
    """Whether no router has passed it on: it has a hop limit that stacks start with, or goes where none is routed."""
    hops = hop_limit(data, packet)
    if hops in (64, 128, 255, 32, 30):
        return True
    if hops in (63, 127, 254):
        return False
    target = packet.ends.target
    is_routed_group = 0xE0000100 <= target.low & 0xFFFFFFFF < 0xF0000000 and not target.high
    return targets_group(packet.ends) and not is_routed_group and data[packet.ethernet_at] & 1 != 0


@subkernel
def ip_identification(data: Array, packet: Struct) -> int:
    return big16(data, packet.ip_at + 4) if is_ipv4(packet) else 0


@subkernel
def may_fragment(data: Array, packet: Struct) -> bool:
    return is_ipv4(packet) and not byte(data, packet.ip_at + 6) & 0x40


@subkernel
def tcp_timestamp(data: Array, packet: Struct) -> int:
    """The sender's, or ABSENT. Only for a segment of which some payload was captured, and so all options."""
    at = packet.payload_at - packet.header_bytes + _TCP_HEADER_BYTES
    while at + 6 <= packet.payload_at and byte(data, at) != _END_OF_OPTIONS:
        if byte(data, at) == _TIMESTAMPS:
            return big32(data, at + 2)
        at += 1 if byte(data, at) == _NO_OPTION else max(2, byte(data, at + 1))
    return ABSENT


@subkernel
def is_arp(data: Array, packet: Struct) -> bool:
    if packet.ends.transport != ETHERNET or packet.ends.source_port != ARP or packet.captured_bytes < _ARP_BYTES:
        return False
    return big32(data, packet.payload_at + 2) == _ARP_FOR_IPV4


@subkernel
def read_arp(data: Array, packet: Struct, ends: Struct) -> tuple[bool, int]:
    """Fill in the sender's and the target's IP address. Returns whether it is a reply, and the sender's MAC address."""
    at = packet.payload_at
    set_device(ends.source, 0, IPV4_MAPPED | big32(data, at + 14), 0)
    set_device(ends.target, 0, IPV4_MAPPED | big32(data, at + 24), 0)
    return big16(data, at + 6) == 2, big16(data, at + 8) << 32 | big32(data, at + 10)
