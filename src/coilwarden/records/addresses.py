"""Network addresses, between text and the two integers that kernels hold."""

from functools import lru_cache
from ipaddress import IPv6Address, ip_address, ip_network

import numpy as np

from coilwarden.records.batch import Array
from coilwarden.records.errors import InputError
from coilwarden.records.kernels import Record, subkernel
from coilwarden.records.traffic import ADDRESS, IPV4_MAPPED

_HALF = (1 << 64) - 1


@lru_cache(maxsize=1 << 16)
def _text(high: int, low: int) -> str:
    if not high and low >> 32 == 0xFFFF:
        return f"{low >> 24 & 255}.{low >> 16 & 255}.{low >> 8 & 255}.{low & 255}"
    return str(IPv6Address((high & _HALF) << 64 | low & _HALF))


def address_text(address: Record) -> str:
    return _text(*(address if isinstance(address, tuple) else address.item()))


def _halves(number: int) -> tuple[int, int]:
    high, low = np.array([number >> 64, number & _HALF], np.uint64).view(np.int64).tolist()
    return high, low


def parse_address(text: str) -> tuple[int, int]:
    try:
        address = ip_address(text.strip())
    except ValueError:
        raise InputError(f"{text!r} is not an IP address.") from None
    return _halves(int(address) | IPV4_MAPPED * (address.version == 4))


class Network:
    """One address, or a range such as 10.1.0.0/16."""

    def __init__(self, text: str) -> None:
        try:
            network = ip_network(text.strip(), strict=False)
        except ValueError:
            raise InputError(f"{text!r} is not an IP address or a network such as 10.1.0.0/16.") from None
        self._first = _halves(int(network.network_address) | IPV4_MAPPED * (network.version == 4))
        self._mask = _halves((1 << 128) - network.num_addresses)

    def holds(self, addresses: Array) -> Array:
        high, low = addresses["high"] & self._mask[0], addresses["low"] & self._mask[1]
        return (high == self._first[0]) & (low == self._first[1])

    def holds_text(self, text: str) -> bool:
        try:
            return bool(self.holds(np.array(parse_address(text), ADDRESS)))
        except InputError:
            return False

    def touches(self, ends: Array) -> Array:
        return self.holds(ends["source"]) | self.holds(ends["target"])


def is_private(addresses: Array) -> Array:
    ranges = (
        "10.0.0.0/8",
        "172.16.0.0/12",
        "192.168.0.0/16",
        "127.0.0.0/8",
        "169.254.0.0/16",
        "224.0.0.0/3",
        "fc00::/6",
    )
    return np.logical_or.reduce([Network(text).holds(addresses) for text in ranges])


@subkernel
def same_address(one: Record, other: Record) -> bool:
    return one.low == other.low and one.high == other.high


@subkernel
def is_group(high: int, low: int) -> bool:
    """Multicast, or what is a broadcast on nearly every plant's network."""
    if high == 0 and low >> 32 == 0xFFFF:
        return low >> 24 & 255 >= 224 or low & 255 == 255
    return high >> 56 == -1


@subkernel
def copy_ends(ends: Record, original: Record, reverse: bool) -> None:
    source, target = (original.target, original.source) if reverse else (original.source, original.target)
    source_high, source_low, target_high, target_low = source.high, source.low, target.high, target.low
    ends.source.high, ends.source.low = source_high, source_low
    ends.target.high, ends.target.low = target_high, target_low
    ports = (original.target_port, original.source_port) if reverse else (original.source_port, original.target_port)
    ends.source_port, ends.target_port = ports
    ends.transport = original.transport
