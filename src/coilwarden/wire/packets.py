"""Frames to packets: link layers, tags, tunnels and fragments are taken off.

Each layer reads at a cursor, and returns the next layer or a negative outcome.
"""

from coilwarden.base.arrays import Array, layout
from coilwarden.base.hash_table import mixed, seed
from coilwarden.base.instructions import prefetch
from coilwarden.base.kernels import Struct, kernel, subkernel, subroutine
from coilwarden.traffic.devices import IPV4_MAPPED, set_device, with_device
from coilwarden.traffic.prefetching import upcoming
from coilwarden.traffic.records import ABSENT, ETHERNET, ICMP, ICMP6, SCTP, TCP, UDP
from coilwarden.wire.fragments import FRAGMENTS, MAX_DATAGRAM_BYTES, join_fragment
from coilwarden.wire.octets import big16, big32, big64, byte, copy_bytes

MAX_LAYERS = 32
SKIPS = (
    "frames that are not IP",
    "frames of an unknown link type",
    "frames cut off within their headers",
    "frames with impossible headers",
    f"frames with more than {MAX_LAYERS} layers",
)
NOT_IP, UNKNOWN_LINK = 0, 1  # their places in SKIPS. An outcome is -1 less its place
_UNKNOWN_LINK, _CUT, _IMPOSSIBLE, _TOO_DEEP, _FRAGMENT, _DONE = range(-2, -8, -1)
# Layers are EtherTypes, or an IP protocol number above this.
_IP_PROTOCOL, _ANY_IP = 1 << 16, 1 << 17
_IPV4, _IPV6, _ETHERNET, _ERSPAN2, _ERSPAN3 = 0x0800, 0x86DD, 0x6558, 0x88BE, 0x22EB
_VLANS, _MPLS = (0x8100, 0x88A8, 0x9100), (0x8847, 0x8848)
_GRE, _IPV6_FRAGMENT, _AUTHENTICATION = 47, 44, 51
_FIRST_ETHER_TYPE = 0x0600
_VXLAN_PORTS, _GENEVE_PORT, _TZSP_PORT = (4789, 8472), 6081, 37008
_HSR, _REDUNDANCY_TAG = 0x892F, 0xF1C1  # the second is IEEE 802.1CB's
_TYPE_AT = 12  # in an Ethernet header
_UDP_HEADER_BYTES = 8
_ERSPAN_BARE_IP = 2
_TZSP_ETHERNET, _TZSP_BARE_IP = 1, 7
_TZSP_PADDING, _TZSP_END = 0, 1

UNWRAPPER = layout(
    at="i8",
    captured_end="i8",
    wire_end="i8",
    spare_at="i8",  # where the next reassembled datagram goes, after the capture's own bytes
    packets="i8",  # of this call
    has_vlans="?",  # some of those packets
    skipped=("i8", len(SKIPS)),
    fragments=FRAGMENTS,
)
SPARE_BYTES_PER_FRAME = MAX_LAYERS * MAX_DATAGRAM_BYTES


@subkernel
def _lacks(cursor: Struct, count: int) -> bool:
    return cursor.at + count > cursor.captured_end


@subkernel
def _skip(cursor: Struct, count: int, layer: int) -> int:
    cursor.at += count
    return layer


@subkernel
def _ether_type(cursor: Struct, data: Array, type_at: int, header_bytes: int) -> int:
    return _CUT if _lacks(cursor, header_bytes) else _skip(cursor, header_bytes, big16(data, cursor.at + type_at))


@subkernel
def _link(cursor: Struct, data: Array, link: int) -> int:
    if link == 1:
        return _ETHERNET
    if link in (113, 276):  # Linux cooked, v1 and v2
        return _ether_type(cursor, data, 14, 16) if link == 113 else _ether_type(cursor, data, 0, 20)
    if link in (0, 108):  # loopback
        return _skip(cursor, 4, _ANY_IP)
    if link in (240, 241):  # netANALYZER; in transparent mode it keeps the preamble
        return _skip(cursor, 4 if link == 240 else 12, _ETHERNET)
    return _ANY_IP if link in (12, 14, 101, 228, 229) else _UNKNOWN_LINK


@subkernel
def _mpls(cursor: Struct, data: Array, layer: int) -> int:
    if _lacks(cursor, 5):
        return _CUT
    if not byte(data, cursor.at + 2) & 1:
        return _skip(cursor, 4, layer)
    return _skip(cursor, 4, _ANY_IP) if byte(data, cursor.at + 4) >> 4 else _skip(cursor, 8, _ETHERNET)


@subkernel
def _limit(cursor: Struct, packet: Struct, length: int) -> None:
    """Bytes past the IP length are padding. A length of 0 comes from segmentation offload."""
    end = min(cursor.at + (length or MAX_DATAGRAM_BYTES), cursor.wire_end)
    packet.padding_bytes = cursor.wire_end - end
    cursor.wire_end = end
    cursor.captured_end = min(cursor.captured_end, end)


@subroutine
def _reassemble(cursor: Struct, data: Array, packet: Struct, name: int, offset: int, last: bool, transport: int) -> int:
    state, ends = cursor.fragments, packet.ends
    key = mixed(with_device(with_device(seed(state.table[:]), ends.source), ends.target), name)
    captured = data[cursor.at : cursor.captured_end]
    slot = join_fragment(state, key, packet.time_us, offset, cursor.wire_end - cursor.at, last, transport, captured)
    if not slot:
        return _FRAGMENT
    datagram = state.datagrams[slot]
    copy_bytes(data, cursor.spare_at, datagram.data[: datagram.captured_bytes])
    packet.padding_bytes = 0
    cursor.at = cursor.spare_at
    cursor.captured_end = cursor.at + datagram.captured_bytes
    cursor.wire_end = cursor.at + datagram.total_bytes
    cursor.spare_at = cursor.captured_end
    return _IP_PROTOCOL + datagram.transport


@subkernel
def _ipv4(cursor: Struct, data: Array, packet: Struct) -> int:
    if _lacks(cursor, 20):
        return _CUT
    at, ends = cursor.at, packet.ends
    header = (byte(data, at) & 15) * 4
    transport = byte(data, at + 9)
    fragment = big16(data, at + 6) & 0x3FFF
    _limit(cursor, packet, big16(data, at + 2))
    if byte(data, at) >> 4 != 4 or not 20 <= header <= cursor.wire_end - at:
        return _IMPOSSIBLE
    packet.ip_at = at
    set_device(ends.source, 0, IPV4_MAPPED | big32(data, at + 12), 0)
    set_device(ends.target, 0, IPV4_MAPPED | big32(data, at + 16), 0)
    cursor.at += header
    if fragment:
        name = transport << 32 | big16(data, at + 4)
        return _reassemble(cursor, data, packet, name, (fragment & 0x1FFF) * 8, fragment < 0x2000, transport)
    return _IP_PROTOCOL + transport


@subkernel
def _ipv6(cursor: Struct, data: Array, packet: Struct) -> int:
    if _lacks(cursor, 40):
        return _CUT
    at, ends = cursor.at, packet.ends
    if byte(data, at) >> 4 != 6:
        return _IMPOSSIBLE
    packet.ip_at = at
    set_device(ends.source, big64(data, at + 8), big64(data, at + 16), 0)
    set_device(ends.target, big64(data, at + 24), big64(data, at + 32), 0)
    cursor.at += 40
    _limit(cursor, packet, big16(data, at + 4))
    return _IP_PROTOCOL + byte(data, at + 6)


@subkernel
def _extension(cursor: Struct, data: Array, packet: Struct, kind: int) -> int:
    if _lacks(cursor, 8):
        return _CUT
    at = cursor.at
    following, length = byte(data, at), byte(data, at + 1)
    if kind != _IPV6_FRAGMENT:
        header = (length + 2) * 4 if kind == _AUTHENTICATION else (length + 1) * 8
        return _skip(cursor, header, _IP_PROTOCOL + following)
    cursor.at += 8
    fragment = big16(data, at + 2)
    return _reassemble(cursor, data, packet, big32(data, at + 4), fragment & 0xFFF8, not fragment & 1, following)


@subkernel
def _gre(cursor: Struct, data: Array) -> int:
    """0 if it wraps nothing that is known, and so is the packet itself."""
    if _lacks(cursor, 4):
        return _CUT
    flags, inner = big16(data, cursor.at), big16(data, cursor.at + 2)
    sequenced = flags >> 12 & 1
    header = 4 * (1 + (flags >> 15) + (flags >> 13 & 1) + sequenced)
    if flags & 0x4007:
        return 0
    if inner == _ERSPAN2:  # type I has no sequence number, and no header of its own
        return _skip(cursor, header + 8 * sequenced, _ETHERNET)
    if inner == _ERSPAN3:
        if _lacks(cursor, header + 12):
            return _CUT
        details = big16(data, cursor.at + header + 10)
        is_bare = details >> 10 & 31 == _ERSPAN_BARE_IP
        return _skip(cursor, header + 12 + 8 * (details & 1), _ANY_IP if is_bare else _ETHERNET)
    return _skip(cursor, header, inner) if inner in (_IPV4, _IPV6, _ETHERNET, _MPLS[0]) else 0


@subkernel
def _tzsp(cursor: Struct, data: Array, at: int) -> int:
    if byte(data, at) != 1 or byte(data, at + 1) > 1:  # a version, and whether it carries a packet
        return 0
    inner = big16(data, at + 2)
    at += 4
    while at + 1 < cursor.captured_end and byte(data, at) != _TZSP_END:
        at += 1 if byte(data, at) == _TZSP_PADDING else 2 + byte(data, at + 1)
    if at + 1 >= cursor.captured_end or inner not in (_TZSP_ETHERNET, _TZSP_BARE_IP):
        return 0
    cursor.at = at + 1
    return _ETHERNET if inner == _TZSP_ETHERNET else _ANY_IP


@subroutine
def _udp_tunnel(cursor: Struct, data: Array, port: int) -> int:
    """0 if it wraps nothing that is known, and so is the packet itself."""
    if _lacks(cursor, _UDP_HEADER_BYTES + 22):
        return 0
    at = cursor.at + _UDP_HEADER_BYTES
    if port == _TZSP_PORT:
        return _tzsp(cursor, data, at)
    if port != _GENEVE_PORT:
        return _skip(cursor, _UDP_HEADER_BYTES + 8, _ETHERNET) if byte(data, at) & 8 else 0
    version = byte(data, at) >> 6
    option_bytes = 4 * (byte(data, at) & 63)
    inner = big16(data, at + 2)
    if version or inner not in (_ETHERNET, _IPV4, _IPV6):
        return 0
    return _skip(cursor, _UDP_HEADER_BYTES + 8 + option_bytes, inner)


@subkernel
def _transport(cursor: Struct, data: Array, packet: Struct, transport: int) -> int:
    at, ends = cursor.at, packet.ends
    header = 0
    ends.transport = transport
    ends.source_port = ends.target_port = packet.flags = packet.window = 0
    if transport in (TCP, UDP, SCTP):
        if _lacks(cursor, 16 if transport == TCP else 4):
            return _CUT
        ends.source_port, ends.target_port = big16(data, at), big16(data, at + 2)
    if transport == TCP:
        header = byte(data, at + 12) >> 4 << 2
        if header < 20:
            return _IMPOSSIBLE
        packet.sequence, packet.acknowledged = big32(data, at + 4), big32(data, at + 8)
        packet.flags, packet.window = byte(data, at + 13), big16(data, at + 14)
    elif transport == UDP:
        header = _UDP_HEADER_BYTES
        is_tunnel = ends.target_port in _VXLAN_PORTS or ends.target_port in (_GENEVE_PORT, _TZSP_PORT)
        inner = _udp_tunnel(cursor, data, ends.target_port) if is_tunnel else 0
        if inner:
            return inner
    elif transport in (ICMP, ICMP6):
        if _lacks(cursor, 2):
            return _CUT
        ends.source_port, ends.target_port = byte(data, at), byte(data, at + 1)
    if at + header > cursor.wire_end:
        return _IMPOSSIBLE
    packet.header_bytes = header
    packet.payload_at = at + header
    packet.payload_bytes = cursor.wire_end - packet.payload_at
    packet.captured_bytes = max(0, cursor.captured_end - packet.payload_at)
    return _DONE


@subkernel
def _ip_payload(cursor: Struct, data: Array, packet: Struct, protocol: int) -> int:
    if protocol in (4, 41):  # IP in IP
        return _ANY_IP
    if protocol in (0, 43, _IPV6_FRAGMENT, _AUTHENTICATION, 60):
        return _extension(cursor, data, packet, protocol)
    return (_gre(cursor, data) if protocol == _GRE else 0) or _transport(cursor, data, packet, protocol)


@subkernel
def _vlan(cursor: Struct, data: Array, packet: Struct) -> int:
    if not _lacks(cursor, 2):
        packet.vlan = big16(data, cursor.at) & 0xFFF or packet.vlan  # 0 gives only a priority
        cursor.has_vlans = True
    return _ether_type(cursor, data, 2, 4)


@subkernel
def mac_of(data: Array, packet: Struct, of_sender: bool) -> int:
    """0 if the capture has no Ethernet headers."""
    if packet.ethernet_at == ABSENT:
        return 0
    at = packet.ethernet_at + (6 if of_sender else 0)
    return big16(data, at) << 32 | big32(data, at + 2)


@subroutine
def _link_payload(cursor: Struct, data: Array, packet: Struct, ether_type: int) -> int:
    """A frame that is not IP. In 802.3's own frames the field is a length, and their EtherType is given as 0."""
    ends = packet.ends
    set_device(ends.source, 0, 0, mac_of(data, packet, True))
    set_device(ends.target, 0, 0, mac_of(data, packet, False))
    ends.transport = ETHERNET
    ends.source_port = ends.target_port = ether_type if ether_type >= _FIRST_ETHER_TYPE else 0
    packet.ip_at, packet.payload_at = ABSENT, cursor.at
    packet.flags = packet.window = packet.header_bytes = packet.padding_bytes = 0
    packet.payload_bytes = max(0, cursor.wire_end - cursor.at)
    packet.captured_bytes = max(0, cursor.captured_end - cursor.at)
    cursor.skipped[NOT_IP] += 1
    return _DONE


@subkernel
def _next_layer(cursor: Struct, data: Array, packet: Struct, layer: int) -> int:
    if layer == _ETHERNET:
        packet.ethernet_at, packet.vlan = cursor.at, 0
        return _ether_type(cursor, data, _TYPE_AT, 14)
    if layer == _IPV4:
        return _ipv4(cursor, data, packet)
    if layer == _ANY_IP:
        if _lacks(cursor, 1):
            return _CUT
        return _IPV6 if byte(data, cursor.at) >> 4 == 6 else _IPV4
    if layer >= _IP_PROTOCOL:
        return _ip_payload(cursor, data, packet, layer - _IP_PROTOCOL)
    if layer == _IPV6:
        return _ipv6(cursor, data, packet)
    if layer in _VLANS:
        return _vlan(cursor, data, packet)
    if layer in (_HSR, _REDUNDANCY_TAG):
        return _ether_type(cursor, data, 4, 6)
    return _mpls(cursor, data, layer) if layer in _MPLS else _link_payload(cursor, data, packet, layer)


@subkernel
def connection_key(secret: int, ends: Struct, transport: int) -> tuple[int, bool]:
    """A key that both directions share, and which of the two this is. A packet's ends are IP or MAC, never both."""
    ported = transport in (TCP, UDP, SCTP, ETHERNET)
    one = (ends.source.high, ends.source.low | ends.source.link, ends.source_port if ported else 0)
    other = (ends.target.high, ends.target.low | ends.target.link, ends.target_port if ported else 0)
    way = one > other
    if way:
        one, other = other, one
    key = mixed(secret, transport << 32 | one[2] << 16 | other[2])
    if one[0] or other[0]:
        key = mixed(mixed(key, one[0]), other[0])
    return mixed(mixed(key, one[1]), other[1]), way


@kernel
def unwrap_frames(states: Array, data: Array, frames: Array, packets: Array) -> int:
    """Fill `packets`, and return how many frames it took: all, unless reassembled datagrams have filled `data`."""
    cursor = states[0]
    cursor.packets = 0
    cursor.has_vlans = False
    secret = seed(cursor.fragments.table[:])
    for taken in range(len(frames)):
        if cursor.spare_at + SPARE_BYTES_PER_FRAME > len(data):
            return taken
        prefetch(data, upcoming(frames, taken).at + _TYPE_AT)
        frame, packet = frames[taken], packets[cursor.packets]
        cursor.at = frame.at
        cursor.captured_end = frame.at + frame.captured_bytes
        cursor.wire_end = frame.at + frame.wire_bytes
        packet.number, packet.time_us = frame.number, frame.time_us
        packet.ethernet_at = ABSENT
        packet.mark = packet.vlan = packet.protocol = 0
        layer = _link(cursor, data, frame.link)
        layers = 0
        while layer >= 0:
            layers += 1
            layer = _next_layer(cursor, data, packet, layer) if layers <= MAX_LAYERS else _TOO_DEEP
        if layer == _DONE:
            packet.key, packet.way = connection_key(secret, packet.ends, packet.ends.transport)
            cursor.packets += 1
        elif layer != _FRAGMENT:
            cursor.skipped[-1 - layer] += 1
    return len(frames)
