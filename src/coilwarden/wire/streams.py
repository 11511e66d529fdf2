"""Packets to messages: which streams are decoded, and with which protocol."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, reserved
from coilwarden.base.instructions import prefetch
from coilwarden.base.kernels import Struct, kernel, subkernel, subroutine
from coilwarden.traffic.point_names import intern_names
from coilwarden.traffic.prefetching import upcoming
from coilwarden.traffic.records import ACK, ETHERNET, FIN, RST, SECOND_US, SYN, TCP
from coilwarden.wire import decoder_state
from coilwarden.wire.decoder_state import DECODED, STREAM
from coilwarden.wire.dispatch import Dispatcher, protocol_on, recognise
from coilwarden.wire.protocols.interface import FROM_CLIENT, FROM_EITHER, SHORT_FRAME_BYTES
from coilwarden.wire.protocols.registry import PROTOCOLS
from coilwarden.wire.reassembly import (
    BUFFERS_SHAPE,
    LONG_BUFFERS_SHAPE,
    Arrival,
    decode_cut_frame,
    decode_run,
    forget,
    is_within_frame,
    move_buffers,
    restart,
    take_segment,
)
from coilwarden.wire.servers import sent_by_server

MAX_STREAMS = 16_384
MAX_LONG_FRAMES = 124  # that are on their way at one time
_NEW_IDLE_US, _ESTABLISHED_IDLE_US = 120 * SECOND_US, 3600 * SECOND_US
_LATE_COPY_US = 2 * SECOND_US  # a mirror's or a ring's copy of a packet comes sooner


class _Streams(NamedTuple):
    """Pages of the buffers cost nothing until they are written."""

    table: Array
    rows: Array
    buffers: Array
    long_table: Array
    long_buffers: Array
    handshakes: Array  # of connections on other ports, in case a probe finds a protocol there
    ports: Array


class Decoded(NamedTuple):
    packets: Array
    messages: Array
    spans: Array
    values: Array
    statements: Array


@subkernel
def _note_handshake(handshakes: Array, packet: Struct) -> None:
    if not hash_table.find(handshakes, packet.key + packet.way):
        hash_table.claim(handshakes, packet.key + packet.way, packet.time_us)


@subkernel
def _is_server(streams: _Streams, packet: Struct) -> tuple[bool, bool]:
    """Whether a server sent it, and whether a handshake says so."""
    for way in range(0 if packet.flags & SYN else 2):
        if hash_table.find(streams.handshakes, packet.key + way):
            return way != packet.way, True
    return sent_by_server(packet, streams.ports), packet.flags & SYN != 0


@subroutine
def _begin(streams: _Streams, stream: Struct, packet: Struct, dispatch: Struct, out: Struct) -> None:
    ends = packet.ends
    by_server, stream.saw_handshake = _is_server(streams, packet)
    port = ends.source_port if by_server else ends.target_port
    stream.protocol = protocol_on(dispatch, streams.ports, port, ends.transport)
    stream.client_way = packet.way ^ by_server
    out.streams_begun += 1
    stream.identity = hash_table.mixed(hash_table.seed(streams.table), out.streams_begun)
    stream.ways = stream.spoke = stream.closed = 0
    for side in stream.sides:
        forget(side, out)
        side.first_sequence, side.long_slot = -1, 0
        side.has_asked = side.has_answered = side.unanswered = 0


@subroutine
def _new_slot(table: Array, packet: Struct) -> int:
    for queue in (hash_table.NEW, hash_table.ESTABLISHED, hash_table.DORMANT):
        idle_us = _ESTABLISHED_IDLE_US if queue == hash_table.ESTABLISHED else _NEW_IDLE_US
        hash_table.expire(table, queue, packet.time_us, idle_us)
    return hash_table.claim(table, packet.key, packet.time_us)


@subroutine
def _change_protocol(stream: Struct, packet: Struct, protocol: int, answer: int, out: Struct) -> None:
    stream.protocol = protocol
    stream.sides[1 - packet.way].assembled = 0
    if answer != FROM_EITHER:
        stream.client_way = packet.way if answer == FROM_CLIENT else 1 - packet.way
    restart(stream.sides[packet.way], packet.sequence, True, out)  # the probe has found a frame here


@subroutine
def _borrow_long_buffers(streams: _Streams, arrival: Arrival, own: Array, payload_bytes: int) -> None:
    """Its own buffers will do for as long as little is waiting in them."""
    side, table, now_us = arrival.side, streams.long_table, arrival.packet.time_us
    key = hash_table.mixed(arrival.stream.identity, arrival.packet.way)
    if side.long_slot and hash_table.find(table, key) != side.long_slot:
        forget(side, arrival.out)  # another stream has taken them
        side.long_slot = 0
    needs_them = side.held_bytes + max(0, side.assembled) + payload_bytes > SHORT_FRAME_BYTES
    if needs_them and not side.long_slot:
        side.long_slot = hash_table.claim(table, key, now_us)
        move_buffers(side, own, streams.long_buffers[side.long_slot], arrival.out)
    elif side.long_slot and not needs_them:
        move_buffers(side, streams.long_buffers[side.long_slot], own, arrival.out)
        hash_table.remove(table, np.int64(side.long_slot))
        side.long_slot = 0
    elif side.long_slot:
        hash_table.touch(table, np.int64(side.long_slot), now_us)


@subkernel
def _take_payload(streams: _Streams, slot: int, packet: Struct, payload: Array, dispatch: Struct, out: Struct) -> None:
    stream, buffers = streams.rows[slot], streams.buffers[slot, packet.way]
    side, protocol = stream.sides[packet.way], dispatch.entries[stream.protocol]
    if not protocol.decode:
        dispatch.wanted_decoder = stream.protocol
        return
    stream.reported_protocol = protocol.reported_code
    arrival = Arrival(packet, stream, side, protocol, out, packet.way == stream.client_way)
    if side.long_slot or protocol.max_frame_bytes > SHORT_FRAME_BYTES:
        _borrow_long_buffers(streams, arrival, buffers, len(payload))
    if side.long_slot:
        buffers = streams.long_buffers[side.long_slot]
    if packet.ends.transport == TCP:
        take_segment(arrival, buffers, packet.sequence + (packet.flags & SYN != 0), payload)
    else:
        side.lost = not stream.spoke  # other programs use these UDP ports too
        out.lost_bytes += len(payload) - decode_run(arrival, buffers, payload, len(payload))
        out.link_frames += packet.ends.transport == ETHERNET
    if packet.captured_bytes < packet.payload_bytes and protocol.header_bytes and out.reads_headers:
        decode_cut_frame(arrival, buffers, payload)


@subkernel
def _is_on_decoded_port(ports: Array, ends: Struct, dispatch: Struct) -> bool:
    if protocol_on(dispatch, ports, ends.target_port, ends.transport):
        return True
    return protocol_on(dispatch, ports, ends.source_port, ends.transport) != 0


@subkernel
def _take(streams: _Streams, data: Array, packet: Struct, dispatch: Struct, out: Struct) -> None:
    """If it asks for a function, it is called again with the same packet."""
    table, transport = streams.table, packet.ends.transport
    payload = data[packet.payload_at : packet.payload_at + (0 if packet.flags & RST else packet.captured_bytes)]
    slot = hash_table.find(table, packet.key)
    is_new = not slot
    if is_new and _is_on_decoded_port(streams.ports, packet.ends, dispatch):
        slot, is_new = _new_slot(table, packet), False
        _begin(streams, streams.rows[slot], packet, dispatch, out)
    elif is_new and packet.flags & (SYN | ACK) == SYN:
        _note_handshake(streams.handshakes, packet)
    stream = streams.rows[slot]  # row 0 stays empty
    found = answer = 0
    is_busy = stream.spoke and transport == TCP and is_within_frame(stream.sides[packet.way], packet.sequence)
    if len(payload) and not is_busy:
        from_client = packet.way == stream.client_way
        found, answer = recognise(dispatch, payload, transport, stream.protocol, stream.spoke, from_client)
    if dispatch.wanted_probe or (is_new and not found):
        return
    if is_new:
        slot = _new_slot(table, packet)
        stream = streams.rows[slot]
        _begin(streams, stream, packet, dispatch, out)
    # Small stacks open with the same port and sequence number after each restart, and so does a replay.
    may_reopen = stream.closed or abs(packet.time_us - table[slot].touched_us) > _LATE_COPY_US
    hash_table.touch(table, slot, packet.time_us)
    side, is_answer = stream.sides[packet.way], packet.flags & ACK != 0
    if packet.flags & SYN and (side.first_sequence != packet.sequence or (may_reopen and not is_answer)):
        if not is_answer:
            _begin(streams, stream, packet, dispatch, out)
        restart(side, packet.sequence + 1, True, out)
        side.first_sequence = packet.sequence
    elif found:
        _change_protocol(stream, packet, found, answer, out)
    stream.ways |= 1 << packet.way
    packet.protocol = dispatch.entries[stream.protocol].reported_code
    packet.from_client = packet.way == stream.client_way
    if stream.protocol and len(payload):
        _take_payload(streams, slot, packet, payload, dispatch, out)
    if packet.flags & (FIN | RST):
        stream.closed = True
        hash_table.move(table, slot, hash_table.DORMANT, packet.time_us)
    elif stream.spoke and not stream.closed:
        hash_table.establish(table, slot, packet.time_us)


@subkernel
def _is_full(out: Struct) -> bool:
    return (
        out.message_count > decoder_state.BATCH_MESSAGES
        or out.span_count > decoder_state.BATCH_SPANS
        or out.value_count > decoder_state.BATCH_VALUES
        or out.name_count > decoder_state.BATCH_NAMES
        or out.statement_count > decoder_state.BATCH_STATEMENTS
    )


@kernel
def _decode(streams: _Streams, data: Array, packets: Array, dispatches: Array, outs: Array) -> int:
    """How many packets it took before its batch was full, or it needed a protocol's function."""
    dispatch, out = dispatches[0], outs[0]
    for taken in range(len(packets)):
        if _is_full(out):
            return taken
        soon = upcoming(packets, taken)
        prefetch(data, soon.payload_at)
        hash_table.expect(streams.table, soon.key)
        _take(streams, data, packets[taken], dispatch, out)
        if dispatch.wanted_decoder or dispatch.wanted_probe:
            return taken
    return len(packets)


class StreamDecoder:
    def __init__(self, ports: Array, capacity: int = MAX_STREAMS, reads_headers: bool = False) -> None:
        table, long_table = hash_table.new_slots(capacity), hash_table.new_slots(MAX_LONG_FRAMES)
        self._streams = _Streams(
            table,
            reserved(len(table), STREAM),
            reserved((len(table), 2, *BUFFERS_SHAPE), np.uint8),
            long_table,
            reserved((len(long_table), *LONG_BUFFERS_SHAPE), np.uint8),
            hash_table.new_slots(capacity),
            ports,
        )
        self.dispatcher = Dispatcher(PROTOCOLS)
        self._outs = reserved(1, DECODED)
        self.out = self._outs[0]
        self.out["reads_headers"] = reads_headers
        for name in ("requests", "names", "sessions"):
            hash_table.reset_slots(self.out[name])
        self._refused_names = 0

    def tables(self) -> dict[str, Array]:
        return {
            "streams": self._streams.table,
            "long frames": self._streams.long_table,
            "unanswered requests": self.out["requests"],
            "entries of sessions": self.out["sessions"],
        }

    def counters(self) -> dict[str, int]:
        held_bytes = self._streams.rows["sides"]["held_bytes"].sum()
        return {
            "retransmitted segments": int(self.out["repeated_segments"]),
            "bytes on industrial ports that are in no whole message": int(self.out["lost_bytes"] + held_bytes),
            "messages with more points than the limit": int(self.out["overfull_messages"]),
            "names of points past the limit": self._refused_names,
        }

    def _fill(self, data: Array, packets: Array) -> int:
        out, taken = self.out, 0
        for name in ("message", "span", "value", "name", "statement"):
            out[f"{name}_count"] = 0
        while True:
            taken += _decode(self._streams, data, packets[taken:], self.dispatcher.tables, self._outs)
            if not self.dispatcher.load_wanted():
                return taken

    def _intern_names(self) -> None:
        names = {
            int(new["address"]): new["letters"][: new["length"]].tobytes().decode(errors="replace")
            for new in self.out["new_names"][: self.out["name_count"]]
        }
        self._refused_names += intern_names(names)

    def decode(self, data: Array, packets: Array) -> Iterator[Decoded]:
        """The packets, in one or more parts."""
        out = self.out
        while True:
            taken = self._fill(data, packets)
            self._intern_names()
            filled = (out[f"{name}s"][: out[f"{name}_count"]] for name in ("message", "span", "value", "statement"))
            yield Decoded(packets[:taken], *filled)
            if not len(packets := packets[taken:]):
                return
