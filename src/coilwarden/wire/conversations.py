"""How much of each conversation was decoded, and what the tap missed of it.

A conversation is all that one client and one service of a server exchange, over any number of connections. A packet
counts as decoded once its connection has given a message, in it or after it. So this knows no protocol.
"""

from typing import NamedTuple

import numpy as np

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout, reserved
from coilwarden.base.kernels import Struct, kernel, subkernel, subroutine
from coilwarden.traffic.devices import ENDS, copy_ends, with_device
from coilwarden.traffic.prefetching import upcoming
from coilwarden.traffic.records import (
    ABSENT,
    ACK,
    CONTACT,
    ETHERNET,
    FIN,
    RST,
    SYN,
    TCP,
    UDP,
    UNREAD_ANSWER,
    UNREAD_REQUEST,
)
from coilwarden.wire.octets import big32, byte, signed
from coilwarden.wire.servers import sent_by_server

MAX_CONVERSATIONS = 65_536
MAX_CONNECTIONS = 65_536  # one that is pushed out is only joined anew
STEADY_PACKETS = 20  # with data
FROM_MASTER, FROM_DEVICE = range(2)
_MAX_MESSAGE_PACKETS = 256  # a message vouches for no more packets than the longest one takes
_OPENING_PACKETS = 4
_SSH_BANNER = 0x5353482D

CONVERSATION = layout(
    ends=ENDS,  # from the client to the server
    packets="i8",  # with data, as are all the counts below
    decoded="i8",
    cut="i8",  # by the snap length
    encrypted="i8",
    replies="i8",  # with values
    unpaired="i8",  # replies whose values have no address, because their request was not seen
    seen=("i8", 2),  # from the master, and from the device
    missed=("i8", 2),  # holes in their sequence numbers
    protocol="u1",
)
TOTALS = layout(ip_packets="i8", ip_decoded="i8", link_packets="i8", link_decoded="i8")
_CONNECTION = layout(
    conversation_key="i8",
    due=("i8", 2),  # each way's next sequence number
    hole=("i8", 2),  # where its latest hole starts
    conversation="i4",
    waiting="i4",  # packets since its last message
    waiting_with_data="i4",
    client_way="u1",
    master_way="u1",
    spoke="?",
    encrypted="?",
)


class _Tables(NamedTuple):
    connection_table: Array
    connections: Array
    conversation_table: Array
    conversations: Array
    ports: Array


@subroutine
def _open(connection: Struct, packet: Struct, ports: Array) -> None:
    ends = packet.ends
    answers_group = ends.transport == UDP and ports[ends.source_port] != 0 and not ports[ends.target_port]
    by_server = ends.transport != ETHERNET and (answers_group or sent_by_server(packet, ports))
    connection.client_way = connection.master_way = packet.way ^ by_server
    connection.conversation = connection.waiting = connection.waiting_with_data = 0
    connection.spoke = connection.encrypted = False
    for way in range(2):
        connection.due[way] = connection.hole[way] = ABSENT


@subroutine
def _join_conversation(tables: _Tables, connection: Struct, packet: Struct) -> None:
    table, ends = tables.conversation_table, packet.ends
    by_server = packet.way != connection.client_way
    client, server = (ends.target, ends.source) if by_server else (ends.source, ends.target)
    port = ends.source_port if by_server else ends.target_port
    key = with_device(with_device(hash_table.seed(table) + (ends.transport << 16 | port), client), server)
    slot = hash_table.find(table, key)
    if not slot:
        slot = hash_table.claim(table, key, 0)
        conversation = tables.conversations[slot]
        copy_ends(conversation.ends, ends, by_server)
        conversation.ends.source_port = conversation.protocol = 0
        conversation.packets = conversation.decoded = conversation.cut = conversation.encrypted = 0
        conversation.replies = conversation.unpaired = 0
        for sender in range(2):
            conversation.seen[sender] = conversation.missed[sender] = 0
    connection.conversation = slot
    connection.conversation_key = key


@subkernel
def _looks_encrypted(data: Array, packet: Struct) -> bool:
    """It starts a record of TLS, or is SSH's banner."""
    at = packet.payload_at
    if packet.captured_bytes < 4:
        return False
    is_tls = 20 <= byte(data, at) <= 23 and byte(data, at + 1) == 3 and byte(data, at + 2) <= 4
    return is_tls or big32(data, at) == _SSH_BANNER


@subkernel
def _sender(connection: Struct, way: int) -> int:
    return FROM_MASTER if way == connection.master_way else FROM_DEVICE


@subkernel
def _skips_ahead(connection: Struct, way: int, sequence: int) -> bool:
    """Whether data was sent before this sequence number that the tap never saw. One number may be a lost FIN."""
    due = connection.due[way]
    ahead = signed(sequence - due, 32)
    if due == ABSENT or ahead > 0:
        connection.due[way] = sequence
    if due == ABSENT or ahead <= 1:
        return False
    connection.hole[way] = due
    return True


@subkernel
def _is_repeat(connection: Struct, conversation: Struct, packet: Struct) -> bool:
    way = packet.way
    end = packet.sequence + packet.payload_bytes + (packet.flags & (SYN | FIN) != 0) & 0xFFFFFFFF
    if signed(end - connection.due[way], 32) > 0:
        connection.due[way] = end
        return False
    if packet.payload_bytes and packet.sequence == connection.hole[way]:  # it was only late
        conversation.missed[_sender(connection, way)] -= 1
        connection.hole[way] = ABSENT
        return False
    return True


@subroutine
def _add_unread(unread: Struct, connection: Struct, packet: Struct, way: int) -> None:
    copy_ends(unread.ends, packet.ends, packet.way != connection.master_way)
    unread.number, unread.time_us = packet.number, packet.time_us
    unread.event = UNREAD_REQUEST if way == connection.master_way else UNREAD_ANSWER


@subkernel
def _note_message(connection: Struct, conversation: Struct, packet: Struct, message: Struct, spans: Array) -> bool:
    """Whether it was decoded. One with no function is bytes that could only be framed, such as encrypted ones."""
    conversation.protocol = message.protocol
    if message.function == ABSENT:
        connection.encrypted = not message.fault
        return False
    if connection.encrypted:  # so it vouches for nothing before it
        connection.waiting = connection.waiting_with_data = 0
        connection.encrypted = False
    connection.master_way = packet.way if message.from_master else 1 - packet.way
    if message.values and not message.from_master:
        conversation.replies += 1
        conversation.unpaired += not message.request_number and spans[message.first_span].address == ABSENT
    return True


@subkernel
def _credit(connection: Struct, conversation: Struct, packet: Struct, totals: Struct) -> None:
    conversation.decoded += min(connection.waiting_with_data, _MAX_MESSAGE_PACKETS)
    packets = min(connection.waiting, 2 * _MAX_MESSAGE_PACKETS)
    if packet.ends.transport == ETHERNET:
        totals.link_decoded += packets
    else:
        totals.ip_decoded += packets
    connection.waiting = connection.waiting_with_data = 0
    connection.spoke = True


@subkernel
def _connection_of(tables: _Tables, packet: Struct) -> Struct:
    table = tables.connection_table
    slot = hash_table.find(table, packet.key)
    is_new = not slot
    if is_new:
        slot = hash_table.claim(table, packet.key, packet.time_us)
    hash_table.touch(table, slot, packet.time_us)
    connection = tables.connections[slot]
    if is_new or (packet.flags & (SYN | ACK) == SYN and connection.due[packet.way] != packet.sequence + 1):
        _open(connection, packet, tables.ports)
    if (
        connection.conversation
        and tables.conversation_table[connection.conversation].key != connection.conversation_key
    ):
        connection.conversation = 0  # it was pushed out
    if packet.payload_bytes and not connection.conversation:
        _join_conversation(tables, connection, packet)
    return connection


@subkernel
def _is_industrial(connection: Struct, conversation: Struct, ports: Array) -> bool:
    ends = conversation.ends
    is_named = ends.transport != ETHERNET and ports[ends.target_port] != 0
    return connection.conversation != 0 and (is_named or conversation.protocol != 0)


@subkernel
def _missed_ways(connection: Struct, packet: Struct) -> tuple[bool, bool]:
    """Whether a segment shows that data was missed: its sender's, and the other end's."""
    own = _skips_ahead(connection, np.int64(packet.way), np.int64(packet.sequence))
    acknowledges = packet.flags & ACK != 0
    return own, acknowledges and _skips_ahead(connection, 1 - np.int64(packet.way), np.int64(packet.acknowledged))


@subkernel
def _count_data(connection: Struct, conversation: Struct, data: Array, packet: Struct, gave_message: bool) -> None:
    if not (connection.spoke or gave_message) and connection.waiting_with_data < _OPENING_PACKETS:
        connection.encrypted |= packet.ends.transport == TCP and _looks_encrypted(data, packet)
    connection.waiting_with_data += 1
    conversation.packets += 1
    conversation.seen[_sender(connection, packet.way)] += 1
    conversation.encrypted += connection.encrypted and not gave_message


@kernel
def _measure(
    tables: _Tables, all_totals: Array, data: Array, packets: Array, messages: Array, spans: Array, unread: Array
) -> int:
    totals = all_totals[0]
    row = count = 0
    for place, packet in enumerate(packets):
        hash_table.expect(tables.connection_table, upcoming(packets, place).key)
        transport, way = packet.ends.transport, np.int64(packet.way)
        totals.link_packets += transport == ETHERNET
        totals.ip_packets += transport != ETHERNET
        if transport not in (TCP, UDP, ETHERNET):
            continue
        connection = _connection_of(tables, packet)
        conversation = tables.conversations[connection.conversation]  # row 0 takes what comes before any data
        gave_message = False
        while row < len(messages) and messages[row].number <= packet.number:
            gave_message |= _note_message(connection, conversation, packet, messages[row], spans)
            row += 1
        is_industrial = _is_industrial(connection, conversation, tables.ports)
        has_data = packet.payload_bytes > 0 and not packet.flags & RST
        if transport == TCP and not packet.flags & RST:
            missed_own, missed_other = _missed_ways(connection, packet)
            for missed, missed_way in ((missed_own, way), (missed_other, 1 - way)):
                conversation.missed[_sender(connection, missed_way)] += missed
                if missed and is_industrial:
                    _add_unread(unread[count], connection, packet, missed_way)
                    count += 1
            is_repeat = _is_repeat(connection, conversation, packet)
            if is_repeat and (connection.spoke or packet.payload_bytes == 1):  # sent again, or a keep-alive
                has_data = gave_message
        connection.waiting += 1
        if has_data:
            _count_data(connection, conversation, data, packet, gave_message)
            if conversation.packets == (1 if is_industrial else STEADY_PACKETS):  # so that no flood pushes it out
                hash_table.establish(tables.conversation_table, np.int64(connection.conversation), 0)
        if has_data and packet.captured_bytes < packet.payload_bytes and transport != ETHERNET:
            conversation.cut += 1
            connection.waiting = connection.waiting_with_data = 0
            if is_industrial and not gave_message:
                _add_unread(unread[count], connection, packet, way)
                count += 1
        elif gave_message or (connection.spoke and not connection.waiting_with_data):
            _credit(connection, conversation, packet, totals)
    return count


class ConversationMeter:
    def __init__(self, ports: Array, batch_packets: int, capacity: int = MAX_CONVERSATIONS) -> None:
        connection_table = hash_table.new_slots(MAX_CONNECTIONS)
        self.table = hash_table.new_slots(capacity)
        connections = reserved(len(connection_table), _CONNECTION)
        self._tables = _Tables(
            connection_table, connections, self.table, reserved(len(self.table), CONVERSATION), ports
        )
        self._totals = np.zeros(1, TOTALS)
        self.totals = self._totals[0]
        self._unread = reserved(3 * batch_packets, CONTACT)

    def measure(self, data: Array, packets: Array, messages: Array, spans: Array) -> Array:
        """The signs of industrial requests and answers that were sent, but could not be read."""
        return self._unread[: _measure(self._tables, self._totals, data, packets, messages, spans, self._unread)]

    def conversations(self) -> Array:
        return self._tables.conversations[hash_table.FIRST_SLOT :][: hash_table.slots_used(self.table)]
