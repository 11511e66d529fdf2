"""Ports and what listens on them."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError, suggestion
from coilwarden.traffic.records import ETHERNET, ICMP, ICMP6, TCP, UDP
from coilwarden.wire.protocols.registry import PROTOCOLS, protocol_title
from coilwarden.wire.service_names import GENERAL_PORTS, INDUSTRIAL_ETHER_TYPES, INDUSTRIAL_PORTS, ORDINARY_ETHER_TYPES

Ports = str | Sequence[str] | Mapping[str, int | Sequence[int]] | None
UNDECODED = 255  # in a port map: industrial, but with no decoder
_PORT_USES = Counter(port for protocol in PROTOCOLS for port in protocol.ports)
SHARED_PORTS = tuple(port for port, uses in _PORT_USES.items() if uses > 1)
_TRANSPORTS = {TCP: "TCP", UDP: "UDP", ICMP: "ICMP", ICMP6: "IPv6-ICMP", 2: "IGMP", 132: "SCTP", ETHERNET: "Ethernet"}


def _usual_ports() -> dict[int, int]:
    return {port: protocol.code for protocol in reversed(PROTOCOLS) for port in protocol.ports}


def assumed_protocol(ports: Array, port: int) -> int:
    """Where no message tells. A port that several protocols share says nothing, unless it was given to one."""
    protocol = int(ports[port])
    return 0 if port in SHARED_PORTS and protocol == _usual_ports()[port] else protocol


def transport_name(transport: int) -> str:
    return _TRANSPORTS.get(transport, f"IP protocol {transport}")


def service_title(transport: int, port: int, protocol: int = 0) -> str:
    """Such as "Modbus". Empty if it is not known."""
    if transport == ETHERNET:
        decoded = next((each.title for each in PROTOCOLS if port in each.ether_types), "")
        return decoded or INDUSTRIAL_ETHER_TYPES.get(port) or ORDINARY_ETHER_TYPES.get(port, "")
    if not 0 < protocol < UNDECODED:
        protocol = 0 if port in SHARED_PORTS else _usual_ports().get(port, 0)
    return protocol_title(protocol) or INDUSTRIAL_PORTS.get(port) or GENERAL_PORTS.get(port, "")


def port_name(transport: int, port: int) -> str:
    return f"EtherType 0x{port:04X}" if transport == ETHERNET else f"{transport_name(transport)} {port}"


def service_name(transport: int, port: int, protocol: int = 0) -> str:
    if transport not in (TCP, UDP, ETHERNET):
        return transport_name(transport)
    title, number = service_title(transport, port, protocol), port_name(transport, port)
    return f"{title} ({number})" if title and transport != ETHERNET else title or number


def port_settings(ports: Ports) -> list[str]:
    """Any way of giving ports, as PROTOCOL=N texts."""
    if isinstance(ports, Mapping):
        return [f"{name}={port}" for name, given in ports.items() for port in np.atleast_1d(given)]
    return [ports] if isinstance(ports, str) else list(ports or ())


def port_map(ports: Ports = None) -> Array:
    """The protocol on each port. Given ports come on top of the usual ones."""
    protocols = np.zeros(1 << 16, np.uint8)
    protocols[list(INDUSTRIAL_PORTS)] = UNDECODED
    for port, code in _usual_ports().items():
        protocols[port] = code
    codes = {protocol.name: protocol.code for protocol in PROTOCOLS if protocol.ports}
    for setting in port_settings(ports):
        name, _, numbers = setting.partition("=")
        name = name.strip().lower().replace("-", "")
        if name not in codes:
            choices = ", ".join(codes)
            raise InputError(f"--port {setting}: the protocols are {choices}.{suggestion(name, codes)}")
        for number in map(str.strip, numbers.split(",")):
            if not (number.isdecimal() and 0 < int(number) < 1 << 16):
                raise InputError(f"--port {setting}: give a port from 1 to 65535, as in modbus=5020.")
            protocols[int(number)] = codes[name]
    return protocols
