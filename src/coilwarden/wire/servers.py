"""Which end of a connection is the server. A protocol may overrule this by what the two ends say."""

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel
from coilwarden.traffic.devices import targets_group
from coilwarden.traffic.records import ACK, ICMP, ICMP6, SYN, TCP
from coilwarden.wire.service_names import COMMON_LISTENERS, GENERAL_PORTS, REMOTE_TCP_PORTS

_FIRST_USER_PORT = 1024
_OFTEN_SERVES = np.isin(np.arange(1 << 16), [*GENERAL_PORTS, *REMOTE_TCP_PORTS, *COMMON_LISTENERS])


@subkernel
def _claim_to_serve(port: int, is_tcp: bool, ports: Array) -> int:
    """Old Windows takes its client ports from 1025 up, so the lower port is only the last resort."""
    if port < _FIRST_USER_PORT or ports[port] != 0:
        return 2
    return 1 if is_tcp and _OFTEN_SERVES[port] else 0


@subkernel
def sent_by_server(packet: Struct, ports: Array) -> bool:
    """For the first packet that is seen. Past the handshake only the ports can tell."""
    ends = packet.ends
    if ends.transport in (ICMP, ICMP6):
        return ends.source_port == (0 if ends.transport == ICMP else 129)  # an echo reply
    if packet.flags & SYN:
        return packet.flags & ACK != 0
    if targets_group(ends):
        return False
    is_tcp = ends.transport == TCP
    source_claim = _claim_to_serve(ends.source_port, is_tcp, ports)
    target_claim = _claim_to_serve(ends.target_port, is_tcp, ports)
    if source_claim != target_claim:
        return source_claim > target_claim
    return (source_claim > 0 or is_tcp) and ends.source_port < ends.target_port


@subkernel
def server_is_guessed(packet: Struct, ports: Array) -> bool:
    """Whether it is TCP that was joined midway, on ports that do not tell."""
    ends = packet.ends
    is_tcp = ends.transport == TCP
    if not is_tcp or packet.flags & SYN:
        return False
    return _claim_to_serve(ends.source_port, is_tcp, ports) == _claim_to_serve(ends.target_port, is_tcp, ports)
