"""Finding and ordering devices by their texts, such as "10.0.0.2" or "00:1c:06:00:00:01 10.0.0.2 vlan 3"."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

_IPV4_PREFIX = bytes(10) + b"\xff\xff"
_CACHED_DEVICES = 1 << 16


def _packed(address: IPv4Address | IPv6Address) -> bytes:
    return _IPV4_PREFIX + address.packed if address.version == 4 else address.packed


@lru_cache(_CACHED_DEVICES)
def packed_address(device: str) -> bytes:
    """Its IP address in 16 bytes, which sort as numbers do. Empty if it has none."""
    for word in device.split():
        try:
            return _packed(ip_address(word))
        except ValueError:
            continue
    return b""


@lru_cache(_CACHED_DEVICES)
def address_order(device: str) -> bytes:
    """Those with no IP address come last."""
    return (packed_address(device) or b"\xff" * 17) + device.encode(errors="replace")


@lru_cache(_CACHED_DEVICES)
def network_of(device: str) -> str:
    """Its /24 or /64, since a tap cannot see masks. Empty if it has no IP address."""
    packed = packed_address(device)
    if packed.startswith(_IPV4_PREFIX):
        return "{}.{}.{}.0/24".format(*packed[12:15])
    return f"{IPv6Address(packed[:8] + bytes(8))}/64" if packed else ""


def address_range(word: str) -> tuple[bytes, bytes] | None:
    """The first and the last address, if the word is an address or a network."""
    try:
        network = ip_network(word, strict=False)
    except ValueError:
        return None
    return _packed(network.network_address), _packed(network.broadcast_address)


def matcher(search: str) -> Callable[[Iterable[str], str], bool]:
    """Tells whether every word fits a row, given the row's devices and its text."""
    words = {word: address_range(word) for word in search.casefold().split()}
    ranges = [ends for ends in words.values() if ends]
    texts = [word for word, ends in words.items() if not ends]

    def fits(devices: Iterable[str], text: str) -> bool:
        text = text.casefold()
        for word in texts:
            if word not in text:
                return False
        addresses = list(map(packed_address, devices))
        return all(any(first <= each <= last for each in addresses) for first, last in ranges)

    return fits
