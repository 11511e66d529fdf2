"""Packets to connection events, as they happen: every attempt, one-packet ones too, and whether it came to anything."""

import numpy as np

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout
from coilwarden.base.kernels import Struct, kernel, subkernel
from coilwarden.traffic.devices import copy_ends, targets_group
from coilwarden.traffic.records import (
    ABSENT,
    ACK,
    BURST,
    BURST_PACKETS,
    CONTACT,
    ESTABLISHED,
    FIN,
    ICMP,
    ICMP6,
    OPENED,
    RST,
    SECOND_US,
    SYN,
    TCP,
    UDP,
)
from coilwarden.wire.packets import mac_of
from coilwarden.wire.servers import sent_by_server

MAX_CONNECTIONS = 262_144
_NEW_IDLE_US, _ESTABLISHED_IDLE_US = 120 * SECOND_US, 3600 * SECOND_US
_CONNECTION = layout(
    burst_us="i8",
    first_sequence="i8",  # -1 if no SYN was seen
    burst_packets="i4",
    client_way="u1",
    attempt="?",
    established="?",
    closed="?",
)


@subkernel
def _report(contact: Struct, event: int, connection: Struct, packet: Struct, data: Array) -> int:
    by_server = packet.way != connection.client_way
    copy_ends(contact.ends, packet.ends, by_server)
    if packet.ends.transport not in (TCP, UDP):
        contact.ends.source_port = contact.ends.target_port = 0
    contact.number, contact.time_us, contact.event = packet.number, packet.time_us, event
    contact.attempt, contact.took_us = connection.attempt, packet.time_us - connection.burst_us
    contact.source_mac, contact.target_mac = mac_of(data, packet, not by_server), mac_of(data, packet, by_server)
    return 1


@subkernel
def _open(connection: Struct, packet: Struct, ports: Array) -> None:
    ends, by_server = packet.ends, sent_by_server(packet, ports)
    connection.client_way = packet.way ^ by_server
    connection.first_sequence = packet.sequence if packet.flags & SYN and not by_server else -1
    connection.established = connection.closed = False
    connection.burst_us, connection.burst_packets = packet.time_us, 0
    asks = ends.source_port in (8, 13, 17, 128) if ends.transport in (ICMP, ICMP6) else not packet.flags & RST
    connection.attempt = asks and not by_server and not targets_group(ends)


@subkernel
def _came_to_something(connection: Struct, packet: Struct) -> bool:
    answered = packet.way != connection.client_way and not packet.flags & RST
    if packet.ends.transport != TCP:
        return answered
    return packet.payload_bytes > 0 or (answered and connection.first_sequence < 0)


@kernel
def _track(table: Array, connections: Array, ports: Array, data: Array, packets: Array, contacts: Array) -> int:
    count = 0
    for packet in packets:
        if packet.ip_at == ABSENT:
            continue
        now_us, opens = packet.time_us, packet.flags & (SYN | ACK) == SYN
        slot = hash_table.find(table, packet.key)
        known = slot != 0 and abs(now_us - table[slot].touched_us) <= _ESTABLISHED_IDLE_US
        if not slot:
            hash_table.expire(table, hash_table.NEW, now_us, _NEW_IDLE_US)
            hash_table.expire(table, hash_table.ESTABLISHED, now_us, _ESTABLISHED_IDLE_US)
            slot = hash_table.claim(table, packet.key, now_us)
        hash_table.touch(table, slot, now_us)
        connection = connections[slot]
        if not known or (opens and (connection.closed or connection.first_sequence != packet.sequence)):
            _open(connection, packet, ports)
            count += _report(contacts[count], OPENED, connection, packet, data)
        if not connection.established and _came_to_something(connection, packet):
            connection.established = True
            count += _report(contacts[count], ESTABLISHED, connection, packet, data)
        if packet.flags & (FIN | RST):
            connection.closed = True
            hash_table.move(table, slot, hash_table.NEW, now_us)
        elif connection.established and not connection.closed:
            hash_table.establish(table, slot, now_us)
        if packet.way == connection.client_way and (opens or packet.ends.transport != TCP):
            connection.burst_packets += 1
            if connection.burst_packets == BURST_PACKETS:
                count += _report(contacts[count], BURST, connection, packet, data)
                connection.burst_us, connection.burst_packets = now_us, 0
    return count


class ConnectionTracker:
    def __init__(self, ports: Array, batch_packets: int, capacity: int = MAX_CONNECTIONS) -> None:
        self.table = hash_table.new_slots(capacity)
        self._connections = np.zeros(len(self.table), _CONNECTION)
        self._ports, self._contacts = ports, np.zeros(3 * batch_packets, CONTACT)

    def track(self, data: Array, packets: Array) -> Array:
        return self._contacts[: _track(self.table, self._connections, self._ports, data, packets, self._contacts)]
