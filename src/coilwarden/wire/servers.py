"""Which end of a connection is the server. A protocol may overrule this by what the two ends say."""

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel
from coilwarden.traffic.devices import targets_group
from coilwarden.traffic.records import ACK, ICMP, ICMP6, SYN, TCP

_FIRST_USER_PORT = 1024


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
    source_serves = ends.source_port < _FIRST_USER_PORT or ports[ends.source_port] != 0
    target_serves = ends.target_port < _FIRST_USER_PORT or ports[ends.target_port] != 0
    if source_serves != target_serves:
        return source_serves
    return (source_serves or ends.transport == TCP) and ends.source_port < ends.target_port
