"""Ports and what listens on them."""

from collections.abc import Mapping, Sequence

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError, suggestion
from coilwarden.traffic.records import ETHERNET, ICMP, ICMP6, TCP, UDP
from coilwarden.wire.protocols.registry import PROTOCOLS, protocol_title

Ports = str | Sequence[str] | Mapping[str, int | Sequence[int]] | None
UNDECODED = 255  # in a port map: industrial, but with no decoder
_INDUSTRIAL = {
    **{44818: "EtherNet/IP", 2222: "EtherNet/IP I/O", 4840: "OPC UA", 47808: "BACnet", 34964: "PROFINET"},
    **{802: "Modbus over TLS", 19999: "DNP3 over TLS", 19998: "IEC-104 over TLS", 9600: "FINS", 18245: "SRTP"},
    **{5007: "MELSEC", 48898: "ADS", 1962: "PCWorx", 1911: "Niagara Fox", 5094: "HART-IP", 11740: "CODESYS"},
}
_GENERAL = {
    **{21: "FTP", 22: "SSH", 23: "Telnet", 25: "SMTP", 53: "DNS", 67: "DHCP", 69: "TFTP", 80: "HTTP", 123: "NTP"},
    **{135: "RPC", 137: "NetBIOS", 138: "NetBIOS", 139: "NetBIOS", 161: "SNMP", 443: "HTTPS", 445: "SMB"},
    **{514: "syslog", 1433: "SQL Server", 1883: "MQTT", 3389: "RDP", 5353: "mDNS", 5355: "LLMNR", 5900: "VNC"},
}
_TRANSPORTS = {TCP: "TCP", UDP: "UDP", ICMP: "ICMP", ICMP6: "IPv6-ICMP", 2: "IGMP", 132: "SCTP", ETHERNET: "Ethernet"}


def _usual_ports() -> dict[int, int]:
    return {port: protocol.code for protocol in reversed(PROTOCOLS) for port in protocol.ports}


def transport_name(transport: int) -> str:
    return _TRANSPORTS.get(transport, f"IP protocol {transport}")


def service_name(transport: int, port: int, protocol: int = 0) -> str:
    if transport == ETHERNET:
        return next((each.title for each in PROTOCOLS if port in each.ether_types), f"EtherType 0x{port:04X}")
    if transport not in (TCP, UDP):
        return transport_name(transport)
    protocol = protocol if 0 < protocol < UNDECODED else _usual_ports().get(port, 0)
    name, number = protocol_title(protocol) or _INDUSTRIAL.get(port) or _GENERAL.get(port), transport_name(transport)
    return f"{name} ({number} {port})" if name else f"{number} {port}"


def port_settings(ports: Ports) -> list[str]:
    """Any way of giving ports, as PROTOCOL=N texts."""
    if isinstance(ports, Mapping):
        return [f"{name}={port}" for name, given in ports.items() for port in np.atleast_1d(given)]
    return [ports] if isinstance(ports, str) else list(ports or ())


def port_map(ports: Ports = None) -> Array:
    """The protocol on each port. Given ports come on top of the usual ones."""
    protocols = np.zeros(1 << 16, np.uint8)
    protocols[list(_INDUSTRIAL)] = UNDECODED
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
