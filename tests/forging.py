"""Frames of ARP, DHCP and the like, and changes to the headers of other frames."""

import gzip
import socket
import struct

import samples

BROADCAST = b"\xff" * 6
INTRUDER_MAC = bytes.fromhex("001018cb8c13")


def mac(address):
    """The one that `samples` gives a host."""
    return b"\x02\0" + socket.inet_aton(address)


def arp(sender, target, sender_mac=None, to=BROADCAST, reply=False):
    sender_mac = sender_mac or mac(sender)
    header = struct.pack(">HHBBH", 1, 0x0800, 6, 4, 2 if reply else 1)
    body = sender_mac + socket.inet_aton(sender) + (to if reply else bytes(6)) + socket.inet_aton(target)
    return to + sender_mac + b"\x08\x06" + header + body


def poison(address, victim):
    return arp(address, victim, INTRUDER_MAC, mac(victim), reply=True)


def dhcp(kind, client_mac, address, server="10.0.0.250", router="10.0.0.254", options=b""):
    from_client = kind in (1, 3)
    offered = bytes(4) if from_client else socket.inet_aton(address)
    fixed = bytes([1 if from_client else 2, 1, 6, 0]) + bytes(12) + offered + bytes(8) + client_mac.ljust(208, b"\0")
    options += bytes([50, 4]) + socket.inet_aton(address) if from_client else bytes([3, 4]) + socket.inet_aton(router)
    payload = fixed + bytes([99, 130, 83, 99, 53, 1, kind]) + options + b"\xff"
    if from_client:
        return changed(samples.udp("0.0.0.0", "255.255.255.255", 68, 67, payload), source_mac=client_mac)
    return samples.udp(server, "255.255.255.255", 67, 68, payload)


def changed(frame, **fields):
    """Of an untagged IPv4 frame. Checksums are left as they were, since no tap can rely on them."""
    places = {
        "target_mac": (0, 6),
        "source_mac": (6, 6),
        "identification": (18, 2),
        "flags": (20, 1),
        "ttl": (22, 1),
        "source": (26, 4),
        "target": (30, 4),
        "window": (48, 2),
    }
    frame = bytearray(frame)
    for name, value in fields.items():
        at, size = places[name]
        if isinstance(value, str):
            value = socket.inet_aton(value)
        frame[at : at + size] = value if isinstance(value, bytes) else value.to_bytes(size)
    return bytes(frame)


def tagged(frame, vlan):
    return frame[:12] + b"\x81\0" + vlan.to_bytes(2) + frame[12:]


def source_of(frame):
    """The IP address that an IPv4 or ARP frame comes from."""
    at = {b"\x08\x00": 26, b"\x08\x06": 28}.get(frame[12:14])
    return at and socket.inet_ntoa(frame[at : at + 4])


def timed_frames(path):
    """Of a plain little-endian pcap, with their times in seconds from the first."""
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    at, frames = 24, []
    while at < len(data):
        seconds, microseconds, size, _ = struct.unpack_from("<4I", data, at)
        frames.append((seconds + microseconds / 1e6, data[at + 16 : at + 16 + size]))
        at += 16 + size
    return [(time_s - frames[0][0], frame) for time_s, frame in frames]
