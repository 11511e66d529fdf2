"""DHCP, LLDP and NetBIOS, in which machines name themselves. They are rare enough for plain Python."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from coilwarden.traffic.devices import IPV4_MAPPED, NOBODY, DeviceKey
from coilwarden.traffic.records import DESCRIPTION, FIRMWARE, MODEL, NAME, SERIAL_NUMBER, VENDOR

OFFER, REQUEST, ACKNOWLEDGEMENT = 2, 3, 5
_DHCP_COOKIE, _DHCP_OPTIONS_AT = bytes([99, 130, 83, 99]), 240
_PADDING, _ROUTER, _NAME_SERVER, _HOST_NAME, _REQUESTED, _TYPE, _VENDOR_CLASS, _END = 0, 3, 6, 12, 50, 53, 60, 255
_LLDP_NAME, _LLDP_DESCRIPTION, _LLDP_CHASSIS, _LLDP_PRIVATE = 5, 6, 1, 127
_LOCALLY_ASSIGNED = 7  # a chassis ID that is a name, as PROFINET stations give
_LLDP_MED = bytes.fromhex("0012bb")
_MED_ATTRIBUTES = {6: FIRMWARE, 7: FIRMWARE, 8: SERIAL_NUMBER, 9: VENDOR, 10: MODEL}
_NETBIOS_DATAGRAMS = (0x10, 0x11, 0x12)
_NETBIOS_REGISTRATIONS = (5, 8, 9, 15)
_NETBIOS_MACHINE_SUFFIXES = (0x00, 0x20)


@dataclass(frozen=True)
class Dhcp:
    kind: int
    client_mac: int
    address: DeviceKey  # that is offered, asked for or given
    servers: bytes  # the router and the name servers that the client is told to use
    attributes: dict[int, bytes]  # of the client


def _ipv4(octets: bytes) -> DeviceKey:
    return DeviceKey(0, IPV4_MAPPED | int.from_bytes(octets)) if len(octets) == 4 and any(octets) else NOBODY


def _dhcp_options(options: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at + 1 < len(options) and options[at] != _END:
        if options[at] == _PADDING:
            at += 1
            continue
        end = at + 2 + options[at + 1]
        yield options[at], options[at + 2 : end]
        at = end


def read_dhcp(payload: bytes) -> Dhcp | None:
    if payload[_DHCP_OPTIONS_AT - 4 : _DHCP_OPTIONS_AT] != _DHCP_COOKIE:
        return None
    options = dict(_dhcp_options(payload[_DHCP_OPTIONS_AT:]))
    from_client = payload[0] == 1
    named = {_HOST_NAME: NAME, _VENDOR_CLASS: DESCRIPTION} if from_client else {}
    return Dhcp(
        kind=int.from_bytes(options.get(_TYPE, b"")[:1]),
        client_mac=int.from_bytes(payload[28:34]),
        address=_ipv4(options.get(_REQUESTED, b"") if from_client else payload[16:20]),
        servers=options.get(_ROUTER, b"") + options.get(_NAME_SERVER, b""),
        attributes={about: options[code] for code, about in named.items() if code in options},
    )


def read_lldp(payload: bytes) -> dict[int, bytes]:
    attributes, at = {}, 0
    while at + 2 <= len(payload) and (header := int.from_bytes(payload[at : at + 2])):
        kind, end = header >> 9, at + 2 + (header & 0x1FF)
        value = payload[at + 2 : end]
        if kind == _LLDP_CHASSIS and value[:1] == bytes([_LOCALLY_ASSIGNED]):
            attributes[NAME] = value[1:]
        elif kind in (_LLDP_NAME, _LLDP_DESCRIPTION) and value:
            attributes[NAME if kind == _LLDP_NAME else DESCRIPTION] = value
        elif kind == _LLDP_PRIVATE and value[:3] == _LLDP_MED and len(value) > 4 and value[3] in _MED_ATTRIBUTES:
            attributes[_MED_ATTRIBUTES[value[3]]] = value[4:]
        at = end
    return attributes


def _netbios_name(field: bytes) -> dict[int, bytes]:
    """A length of 32, and then each half of a byte as a letter from A to P."""
    halves = [letter - ord("A") for letter in field[1:33]]
    if field[:1] != b" " or len(halves) < 32 or not all(0 <= half < 16 for half in halves):
        return {}
    name = bytes(high << 4 | low for high, low in zip(halves[::2], halves[1::2], strict=True))
    return {NAME: name[:15]} if name[15] in _NETBIOS_MACHINE_SUFFIXES else {}


def read_netbios(payload: bytes, port: int) -> dict[int, bytes]:
    """The sender's own name: from a datagram, or from its registration of a name that is no group's."""
    if port == 138:
        return _netbios_name(payload[14:]) if payload[:1] and payload[0] in _NETBIOS_DATAGRAMS else {}
    if len(payload) < 68 or payload[2] >> 3 not in _NETBIOS_REGISTRATIONS or payload[62] & 0x80:
        return {}
    return _netbios_name(payload[12:])
