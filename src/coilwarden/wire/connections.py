"""Packets to connection events, as they happen: every attempt, whether it came to anything, and how much it carried."""

from typing import Any

import numpy as np

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout, reserved
from coilwarden.base.instructions import prefetch
from coilwarden.base.kernels import Struct, kernel, subkernel, subroutine
from coilwarden.traffic.devices import copy_ends, targets_group
from coilwarden.traffic.prefetching import upcoming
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
from coilwarden.traffic.transfers import SMALL_BYTES, TRANSFER
from coilwarden.wire.octets import signed
from coilwarden.wire.packets import mac_of
from coilwarden.wire.servers import sent_by_server, server_is_guessed

MAX_CONNECTIONS = 262_144
_NEW_IDLE_US = 120 * SECOND_US
_ESTABLISHED_IDLE_US = 3600 * SECOND_US
_MINUTE_US = 60 * SECOND_US
_MAX_HOLE_BYTES = 1 << 20  # a longer leap of the sequence numbers is taken for no data
_ICMP_REQUESTS = (8, 13, 17, 128)
_CONNECTION = layout(
    burst_us="i8",
    first_sequence="i8",  # ABSENT if no SYN was seen
    due=("i8", 2),  # each way's next sequence number
    carried_bytes="i8",
    unreported_bytes="i8",  # of the client, from before it was answered
    minute="i4",  # of its latest data
    transfer="i4",  # its latest row, which may be of an earlier batch
    burst_packets="i4",
    client_way="u1",
    is_guessed="?",
    attempt="?",
    established="?",
    client_spoke="?",
    closed="?",
)


@subroutine
def _report(contact: Struct, event: int, connection: Struct, packet: Struct, data: Array) -> None:
    by_server = packet.way != connection.client_way
    copy_ends(contact.ends, packet.ends, by_server)
    if packet.ends.transport not in (TCP, UDP):
        contact.ends.source_port = contact.ends.target_port = 0
    contact.number = packet.number
    contact.time_us = packet.time_us
    contact.event = event
    contact.attempt = connection.attempt
    contact.is_guessed = connection.is_guessed
    contact.is_only_end = (connection.closed or packet.flags & FIN != 0) and not packet.payload_bytes
    contact.took_us = packet.time_us - connection.burst_us
    contact.source_mac = mac_of(data, packet, not by_server)
    contact.target_mac = mac_of(data, packet, by_server)


@subkernel
def _open(connection: Struct, packet: Struct, ports: Array) -> None:
    ends = packet.ends
    by_server = sent_by_server(packet, ports)
    connection.client_way = packet.way ^ by_server
    connection.is_guessed = server_is_guessed(packet, ports)
    connection.first_sequence = packet.sequence if packet.flags & SYN and not by_server else ABSENT
    connection.established = connection.closed = connection.client_spoke = False
    connection.burst_us = packet.time_us
    connection.burst_packets = connection.carried_bytes = connection.unreported_bytes = 0
    connection.due[0] = connection.due[1] = connection.transfer = ABSENT
    connection.minute = packet.time_us // _MINUTE_US
    asks = ends.source_port in _ICMP_REQUESTS if ends.transport in (ICMP, ICMP6) else not packet.flags & RST
    connection.attempt = asks and not by_server and not targets_group(ends)


@subkernel
def _came_to_something(connection: Struct, packet: Struct) -> bool:
    answered = packet.way != connection.client_way and not packet.flags & RST
    if packet.ends.transport != TCP:
        return answered
    return packet.payload_bytes > 0 or (answered and connection.first_sequence < 0)


@subkernel
def _new_bytes(connection: Struct, packet: Struct) -> Any:
    """By TCP's sequence numbers, so that what the tap shows twice counts once, and what it misses counts too."""
    size = np.int64(packet.payload_bytes)
    if packet.ends.transport != TCP:
        return size
    end = (packet.sequence + size) & 0xFFFFFFFF
    due = connection.due[packet.way]
    ahead = signed(end - due, 32)
    if due == ABSENT or abs(ahead) > _MAX_HOLE_BYTES:
        ahead = size
    if ahead <= 0:
        return 0
    connection.due[packet.way] = end
    return ahead


@subroutine
def _start_transfer(transfer: Struct, connection: Struct, slot: int, packet: Struct) -> None:
    copy_ends(transfer.ends, packet.ends, packet.way != connection.client_way)
    if packet.ends.transport not in (TCP, UDP):
        transfer.ends.source_port = transfer.ends.target_port = 0
    transfer.number = packet.number
    transfer.time_us = packet.time_us
    transfer.connection = slot
    transfer.is_guessed = connection.is_guessed
    transfer.client_bytes = transfer.server_bytes = 0


@subkernel
def _carry(connection: Struct, slot: int, packet: Struct, transfers: Array, count: int) -> int:
    """Add a packet's data to its connection's transfer. Returns how many transfers there now are."""
    size = _new_bytes(connection, packet)
    by_client = packet.way == connection.client_way
    minute = packet.time_us // _MINUTE_US
    is_new_minute = minute != connection.minute
    is_first_request = by_client and not connection.client_spoke and connection.first_sequence != ABSENT
    has_grown = connection.carried_bytes <= SMALL_BYTES < connection.carried_bytes + size
    connection.minute = minute
    connection.client_spoke |= by_client
    connection.carried_bytes += size
    has_row = 0 <= connection.transfer < count and transfers[connection.transfer].connection == slot
    if is_new_minute or is_first_request or has_grown or not has_row:
        connection.transfer = count
        transfer = transfers[count]
        _start_transfer(transfer, connection, slot, packet)
        transfer.is_new_minute = is_new_minute
        transfer.is_first_request = is_first_request
        transfer.has_grown = has_grown
        count += 1
    transfer = transfers[connection.transfer]
    transfer.last_us = packet.time_us
    if not connection.established:
        connection.unreported_bytes += size
        return count
    transfer.client_bytes += connection.unreported_bytes + (size if by_client else 0)
    transfer.server_bytes += 0 if by_client else size
    connection.unreported_bytes = 0
    return count


@kernel
def _track(
    table: Array, connections: Array, ports: Array, data: Array, packets: Array, contacts: Array, transfers: Array
) -> tuple[int, int]:
    count = transfer_count = 0
    for place, packet in enumerate(packets):
        soon = upcoming(packets, place)
        hash_table.expect(table, soon.key)
        if soon.flags & SYN:  # its contact has MAC addresses
            prefetch(data, soon.ethernet_at)
        if packet.ip_at == ABSENT:
            continue
        now_us = packet.time_us
        opens = packet.flags & (SYN | ACK) == SYN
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
            _report(contacts[count], np.int64(OPENED), connection, packet, data)
            count += 1
        if not connection.established and _came_to_something(connection, packet):
            connection.established = True
            _report(contacts[count], np.int64(ESTABLISHED), connection, packet, data)
            count += 1
        if packet.payload_bytes and not packet.flags & RST:
            transfer_count = _carry(connection, slot, packet, transfers, transfer_count)
        if packet.flags & (FIN | RST):
            connection.closed = True
            hash_table.move(table, slot, hash_table.NEW, now_us)
        elif connection.established and not connection.closed:
            hash_table.establish(table, slot, now_us)
        if packet.way == connection.client_way and (opens or packet.ends.transport != TCP):
            connection.burst_packets += 1
            if connection.burst_packets == BURST_PACKETS:
                _report(contacts[count], np.int64(BURST), connection, packet, data)
                count += 1
                connection.burst_us = now_us
                connection.burst_packets = 0
    return count, transfer_count


class ConnectionTracker:
    def __init__(self, ports: Array, batch_packets: int, capacity: int = MAX_CONNECTIONS) -> None:
        self.table = hash_table.new_slots(capacity)
        self._connections = reserved(len(self.table), _CONNECTION)
        self._ports = ports
        self._contacts = reserved(3 * batch_packets, CONTACT)
        self._transfers = reserved(batch_packets, TRANSFER)

    def track(self, data: Array, packets: Array) -> tuple[Array, Array]:
        """The contacts and the transfers."""
        contacts, transfers = _track(
            self.table, self._connections, self._ports, data, packets, self._contacts, self._transfers
        )
        return self._contacts[:contacts], self._transfers[:transfers]
