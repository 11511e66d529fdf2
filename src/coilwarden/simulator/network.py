"""TCP connections as Ethernet frames, with right checksums and sequence numbers. Nothing is sent anywhere."""

import socket
import struct

from coilwarden.traffic.records import ACK, FIN, PSH, SYN, TCP


def _checksum(data: bytes) -> bytes:
    return (-int.from_bytes(data + b"\0" * (len(data) % 2)) % 0xFFFF).to_bytes(2)


def ip_frame(source: str, target: str, transport: int, payload: bytes) -> bytes:
    addresses = socket.inet_aton(source) + socket.inet_aton(target)
    header = struct.pack(">BBHHHBB", 0x45, 0, 20 + len(payload), 0, 0x4000, 64, transport)
    ethernet = b"\x02\0" + addresses[4:] + b"\x02\0" + addresses[:4] + b"\x08\0"
    return (ethernet + header + _checksum(header + addresses) + addresses + payload).ljust(60, b"\0")


class Connection:
    def __init__(self, client: str, server: str, port: int, client_port: int = 49_200) -> None:
        self._ends = (client, server, client_port, port), (server, client, port, client_port)
        self.sequences = [1000 * client_port, 7000 * client_port]  # the client's, then the server's

    def segment(self, by_client: bool, data: bytes = b"", flags: int = ACK) -> bytes:
        way = int(not by_client)
        source, target, *ports = self._ends[way]
        numbers = self.sequences[way] & 0xFFFFFFFF, self.sequences[1 - way] & 0xFFFFFFFF if flags & ACK else 0
        header = struct.pack(">HHIIBBH", *ports, *numbers, 5 << 4, flags | PSH * bool(data), 8192)
        self.sequences[way] += len(data) + bool(flags & (SYN | FIN))
        pseudo = socket.inet_aton(source) + socket.inet_aton(target) + struct.pack(">HH", TCP, 20 + len(data))
        return ip_frame(source, target, TCP, header + _checksum(pseudo + header + data) + b"\0\0" + data)

    def open(self) -> list[bytes]:
        return [self.segment(True, flags=SYN), self.segment(False, flags=SYN | ACK), self.segment(True)]

    def close(self, by_client: bool = True) -> list[bytes]:
        sides = by_client, not by_client, not by_client, by_client
        return [self.segment(side, flags=flags) for side, flags in zip(sides, (FIN | ACK, ACK) * 2, strict=True)]


def modbus_frame(transaction: int, unit: int, pdu: bytes) -> bytes:
    return struct.pack(">HHHB", transaction & 0xFFFF, 0, 1 + len(pdu), unit) + pdu
