"""Packets on industrial ports to messages: which connections are decoded, and with which protocol."""

from collections.abc import Iterator

import numpy as np

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout
from coilwarden.base.kernels import Struct, kernel, subkernel
from coilwarden.traffic.records import ACK, DNP3, FIN, MODBUS, PROTOCOLS, RST, SECOND_US, SYN, TCP, UDP
from coilwarden.wire.decoding import BATCH_MESSAGES, BATCH_SPANS, BATCH_VALUES, DECODED
from coilwarden.wire.reassembly import BUFFER_SHAPE, SIDE, decode_run, held_bytes, restart, take_segment

MAX_STREAMS = 16_384
_NEW_IDLE_US, _ESTABLISHED_IDLE_US = 120 * SECOND_US, 3600 * SECOND_US
_PROTOCOL_COUNT = len(PROTOCOLS)
_STREAM = layout(
    sides=(SIDE, 2),
    identity="i8",
    protocol="u1",  # 0 if the industrial port turned out to be a client's
    client_way="u1",
    ways="u1",  # a bit for each direction that was seen
    spoke="?",
    closed="?",
)


@subkernel
def _decoded_on(ports: Array, port: int, transport: int) -> int:
    protocol = ports[port]
    carried = transport == TCP or (transport == UDP and protocol in (MODBUS, DNP3))
    return protocol if carried and protocol < _PROTOCOL_COUNT else 0


@subkernel
def _begin(stream: Struct, packet: Struct, ports: Array, table: Array, out: Struct) -> None:
    ends = packet.ends
    if packet.flags & SYN:
        by_server = packet.flags & ACK != 0
    elif (ports[ends.source_port] != 0) == (ports[ends.target_port] != 0):
        by_server = ends.source_port < ends.target_port
    else:
        by_server = ports[ends.source_port] != 0
    stream.protocol = _decoded_on(ports, ends.source_port if by_server else ends.target_port, ends.transport)
    out.streams_begun += 1
    stream.identity, stream.client_way = (
        hash_table.mixed(hash_table.seed(table), out.streams_begun),
        packet.way ^ by_server,
    )
    stream.ways, stream.spoke, stream.closed = 0, False, False
    for way in range(2):
        side = stream.sides[way]
        side.started, side.first_sequence, side.assembled = False, -1, 0


@subkernel
def _take(table: Array, streams: Array, buffers: Array, ports: Array, data: Array, packet: Struct, out: Struct) -> None:
    now_us, syn = packet.time_us, packet.flags & SYN != 0
    slot = hash_table.find(table, packet.key)
    if not slot:
        hash_table.expire(table, hash_table.NEW, now_us, _NEW_IDLE_US)
        hash_table.expire(table, hash_table.DORMANT, now_us, _NEW_IDLE_US)
        hash_table.expire(table, hash_table.ESTABLISHED, now_us, _ESTABLISHED_IDLE_US)
        slot = hash_table.claim(table, packet.key, now_us)
        _begin(streams[slot], packet, ports, table, out)
    hash_table.touch(table, slot, now_us)
    stream, own = streams[slot], buffers[slot, packet.way]
    side = stream.sides[packet.way]
    if syn and (side.first_sequence != packet.sequence or (stream.closed and not packet.flags & ACK)):
        if not packet.flags & ACK:
            _begin(stream, packet, ports, table, out)
        restart(side, own, packet.sequence + 1, True, out)
        side.first_sequence = packet.sequence
    stream.ways |= 1 << packet.way
    payload = data[packet.payload_at : packet.payload_at + packet.captured_bytes]
    if stream.protocol and len(payload) and not packet.flags & RST:
        if packet.ends.transport == TCP:
            take_segment(stream, side, own, packet, packet.sequence + syn, payload, out)
        else:
            side.lost = not stream.spoke  # other programs use these UDP ports too
            out.lost_bytes += len(payload) - decode_run(stream, side, own, packet, payload, len(payload), out)
    if packet.flags & (FIN | RST):
        stream.closed = True
        hash_table.move(table, slot, hash_table.DORMANT, now_us)
    elif stream.spoke and not stream.closed:
        hash_table.establish(table, slot, now_us)


@kernel
def _decode(
    table: Array, streams: Array, buffers: Array, ports: Array, data: Array, packets: Array, outs: Array
) -> int:
    """How many packets it took before its batch was full."""
    out = outs[0]
    out.message_count = out.span_count = out.value_count = 0
    for taken in range(len(packets)):
        if out.message_count > BATCH_MESSAGES or out.span_count > BATCH_SPANS or out.value_count > BATCH_VALUES:
            return taken
        ends = packets[taken].ends
        if _decoded_on(ports, ends.target_port, ends.transport) or _decoded_on(ports, ends.source_port, ends.transport):
            _take(table, streams, buffers, ports, data, packets[taken], out)
    return len(packets)


class StreamDecoder:
    def __init__(self, ports: Array, capacity: int = MAX_STREAMS) -> None:
        self.table, self._ports = hash_table.new_slots(capacity), ports
        self._streams = np.zeros(len(self.table), _STREAM)
        self._buffers = np.zeros((len(self.table), 2, *BUFFER_SHAPE), np.uint8)  # pages cost nothing until written
        self._outs = np.zeros(1, DECODED)
        self.out = self._outs[0]
        hash_table.reset_slots(self.out["requests"])

    def undecoded_bytes(self) -> int:
        extents = self._streams["sides"]["extent"]
        held = (held_bytes(self._buffers[slot, way], extents[slot, way]) for slot, way in np.argwhere(extents))
        return int(self.out["lost_bytes"]) + sum(held)

    def decode(self, data: Array, packets: Array) -> Iterator[tuple[Array, Array, Array, Array]]:
        """The packets in one or more parts, each with its messages, their spans and their values."""
        out = self.out
        while True:
            taken = _decode(self.table, self._streams, self._buffers, self._ports, data, packets, self._outs)
            filled = (out[f"{name}s"][: out[f"{name}_count"]] for name in ("message", "span", "value"))
            yield packets[:taken], *filled  # type: ignore[misc]
            if not len(packets := packets[taken:]):
                return
