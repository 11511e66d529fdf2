"""The device key: an IP address, a MAC address and a VLAN, of which any may be unknown.

Records, incidents, the store, tags and the allow-list all name a device by it. As text it is the parts that are known,
such as "10.0.0.5", "00:10:18:cb:8c:13" or "10.0.0.5 vlan 12".
"""

from __future__ import annotations

import re
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_network
from typing import NamedTuple

import numpy as np

from coilwarden.base.arrays import Array, layout
from coilwarden.base.errors import InputError
from coilwarden.base.hash_table import mixed
from coilwarden.base.kernels import Struct, subkernel

IPV4_MAPPED = 0xFFFF << 32
MAC_BITS = 48
MAC_MASK = (1 << MAC_BITS) - 1
_VLAN_MASK = 0xFFF << MAC_BITS
_GROUP_MAC = 1 << 40
_HALF = (1 << 64) - 1
_MAC_IN_PAIRS = r"[0-9a-f]{2}([:-])(?:[0-9a-f]{2}\1){4}[0-9a-f]{2}"
_MAC_IN_FOURS = r"[0-9a-f]{4}(?:[.-][0-9a-f]{4}){2}"  # as switches print it
_MAC = re.compile(rf"(?<![\w:])(?:{_MAC_IN_PAIRS}|{_MAC_IN_FOURS})(?![\w:])", re.IGNORECASE)
_VLAN = re.compile(r"\bvlan\s*(\d{1,4})\b", re.IGNORECASE)
_PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3", "fc00::/6")

DEVICE_KEY = layout(
    high="i8",  # with `low`, an IPv6 address, or IPv4 mapped into it
    low="i8",
    link="i8",  # the VLAN, above the 48 bits of the MAC address
)
ENDS = layout(source=DEVICE_KEY, target=DEVICE_KEY, source_port="u2", target_port="u2", transport="u1")


class DeviceKey(NamedTuple):
    """One DEVICE_KEY in Python. It equals the tuple that NumPy gives for it."""

    high: int = 0
    low: int = 0
    link: int = 0


NOBODY = DeviceKey()


def mac_text(mac: int) -> str:
    return mac.to_bytes(6).hex(":")


def _ip_text(high: int, low: int) -> str:
    if not high and low >> 32 == 0xFFFF:
        return ".".join(map(str, (low & 0xFFFFFFFF).to_bytes(4)))
    return str(IPv6Address((high & _HALF) << 64 | low & _HALF))


def device_parts(device: DeviceKey) -> tuple[str | None, str | None, int | None]:
    """Its IP address, its MAC address and its VLAN."""
    high, low, link = device
    mac = link & MAC_MASK
    return (
        _ip_text(high, low) if high or low or not mac else None,
        mac_text(mac) if mac else None,
        link >> MAC_BITS or None,
    )


@lru_cache(maxsize=1 << 16)
def _text(high: int, low: int, link: int) -> str:
    address, mac, vlan = device_parts(DeviceKey(high, low, link))
    return " ".join(filter(None, (mac, address, f"vlan {vlan}" if vlan else None)))


def device_text(device: Struct) -> str:
    return _text(*(device if isinstance(device, tuple) else device.item()))


def _key(address: int, link: int) -> DeviceKey:
    high, low = np.array([address >> 64, address & _HALF], np.uint64).view(np.int64).tolist()
    return DeviceKey(high, low, link)


def _parts(text: str) -> tuple[IPv4Network | IPv6Network | None, int]:
    """The addresses and the link that a text names. Raises ValueError if it names neither."""
    link = 0
    if mac := _MAC.search(text):
        link = int(re.sub(r"\W", "", mac[0]), 16)
        text = text.replace(mac[0], "", 1)
    if (vlan := _VLAN.search(text)) and 0 < int(vlan[1]) < 4095:
        link |= int(vlan[1]) << MAC_BITS
        text = text.replace(vlan[0], "", 1)
    if link and not text.strip():
        return None, link
    return ip_network(text.strip(), strict=False), link


def _first_address(network: IPv4Network | IPv6Network | None) -> int:
    if network is None:
        return 0
    return int(network.network_address) | (IPV4_MAPPED if network.version == 4 else 0)


def parse_device(text: str) -> DeviceKey:
    refusal = InputError(f"{text!r} is not an IP address or a MAC address.")
    try:
        network, link = _parts(text)
    except ValueError:
        raise refusal from None
    if "/" in text or not (network or link & MAC_MASK):
        raise refusal
    return _key(_first_address(network), link)


class Network:
    """The devices that have all the parts that a text names: an address or a range, a MAC address, a VLAN."""

    def __init__(self, text: str) -> None:
        try:
            network, link = _parts(text)
        except ValueError:
            raise InputError(
                f"{text!r} is not an IP address, a MAC address or a network such as 10.1.0.0/16."
            ) from None
        link_mask = sum(mask for mask in (MAC_MASK, _VLAN_MASK) if link & mask)
        self.names_link = bool(link)
        self._first = _key(_first_address(network), link)
        self._mask = _key((1 << 128) - network.num_addresses if network else 0, link_mask)

    def holds(self, devices: Array) -> Array:
        parts = zip(DeviceKey._fields, self._mask, self._first, strict=True)
        return np.logical_and.reduce([devices[name] & mask == first for name, mask, first in parts])

    def holds_text(self, text: str) -> bool:
        try:
            return bool(self.holds(np.array(parse_device(text), DEVICE_KEY)))
        except InputError:
            return False

    def touches(self, ends: Array) -> Array:
        return self.holds(ends["source"]) | self.holds(ends["target"])


def is_private(devices: Array) -> Array:
    return np.logical_or.reduce([Network(text).holds(devices) for text in _PRIVATE])


@subkernel
def with_device(key: int, device: Struct) -> int:
    key = mixed(mixed(key, device.high), device.low)
    return mixed(key, device.link) if device.link else key


@subkernel
def same_device(one: Struct, other: Struct) -> bool:
    return one.low == other.low and one.high == other.high and one.link == other.link


@subkernel
def set_device(device: Struct, high: int, low: int, link: int) -> None:
    device.high, device.low, device.link = high, low, link


@subkernel
def is_group(high: int, low: int, link: int) -> bool:
    """Multicast, or what is a broadcast on nearly every plant's network."""
    if high:
        return high >> 56 == -1
    if low >> 32 == 0xFFFF:
        first_octet, last_octet = low >> 24 & 255, low & 255
        return first_octet >= 224 or last_octet == 255
    return link & _GROUP_MAC != 0


@subkernel
def targets_group(ends: Struct) -> bool:
    return is_group(ends.target.high, ends.target.low, ends.target.link)


@subkernel
def copy_ends(ends: Struct, original: Struct, reverse: bool) -> None:
    """`ends` may be `original` itself, so all is read before any is written."""
    source, target = (original.target, original.source) if reverse else (original.source, original.target)
    target_high, target_low, target_link = target.high, target.low, target.link
    source_high, source_low, source_link = source.high, source.low, source.link
    set_device(ends.source, source_high, source_low, source_link)
    set_device(ends.target, target_high, target_low, target_link)
    ports = (original.target_port, original.source_port) if reverse else (original.source_port, original.target_port)
    ends.source_port, ends.target_port = ports
    ends.transport = original.transport
