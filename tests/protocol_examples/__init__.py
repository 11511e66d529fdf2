"""A module for each protocol in the registry, under its name. The contract suite and the fuzzer run on these.

TURNS is a conversation with one message a turn: whether the client sends it, and its bytes. REQUEST is one message of
the client's that makes sense alone. EXPECTED has, by turn, the function, operation, points, values and exception.
`reframed(data)` makes the outer lengths and checksums right, so that a fuzzer's mutation gets past them. A protocol
that has both an EtherType and a port gives UDP_OPENING, the start of what goes over UDP, and UDP_TURNS.
MORE_SEEDS, if there, has further frames for the fuzzer to start from.
"""

from importlib import import_module

import samples

from coilwarden.traffic.records import TCP
from coilwarden.wire.protocols.registry import PROTOCOLS

BY_NAME = {protocol.name: protocol for protocol in PROTOCOLS}
CLIENT_MAC, SERVER_MAC = bytes.fromhex("020000000001"), bytes.fromhex("020000000002")


def example(name):
    return import_module(f"{__name__}.{name}")


def is_streamed(name):
    return bool(BY_NAME[name].ports) and TCP in BY_NAME[name].transports


def datagram(name, by_client, data, port=None):
    """As UDP, or on its EtherType."""
    protocol = BY_NAME[name]
    if protocol.ether_types and not (protocol.ports and data.startswith(example(name).UDP_OPENING)):
        macs = SERVER_MAC + CLIENT_MAC if by_client else CLIENT_MAC + SERVER_MAC
        return macs + protocol.ether_types[0].to_bytes(2) + data
    port = port or protocol.ports[0]
    if by_client:
        return samples.udp(samples.MASTER, samples.DEVICE, 49_200, port, data)
    return samples.udp(samples.DEVICE, samples.MASTER, port, 49_200, data)


def frames(name, turns=None, port=None, handshake=True):
    turns = example(name).TURNS if turns is None else turns
    if is_streamed(name):
        return samples.conversation(turns, port or BY_NAME[name].ports[0], handshake=handshake)
    return [datagram(name, *turn, port) for turn in turns]


EXCHANGES = {name: example(name).TURNS for name in BY_NAME}
PORTS = {name: protocol.ports[0] for name, protocol in BY_NAME.items() if protocol.ports}
