"""A large plant whose devices all keep talking, made of many copies of small real captures.

Each copy is a cell, 10.x.y.0/24, with MAC addresses of its own. All cells run at once, at an even pace. When a cell's
capture ends it starts again, on new connections. Checksums are not kept right, so peers must be told to ignore them.
"""

import gzip
import re
import struct
from collections import Counter
from typing import NamedTuple

import numpy as np

from coilwarden.traffic.devices import is_group
from coilwarden.traffic.records import ABSENT, ACK, SECOND_US, SYN, TCP, Traffic
from coilwarden.wire import pcap
from coilwarden.wire.protocols.registry import PROTOCOLS
from coilwarden.wire.service_names import GENERAL_PORTS
from coilwarden.wire.tap import Tap

OFFICE = "office"
# Each gets the same share of the packets, and of the devices.
SOURCES = {
    "modbus": "ordinary/modbus_plant_polling.pcap",
    "dnp3": "ordinary/dnp3_full_exchange.pcap",
    "iec104": "ordinary/iec104_diverse.pcap",
    "s7comm": "ordinary/s7_clean.pcap",
    "enip": "ordinary/enip_plant.pcap",
    "opcua": "protocols/opcua_monitored.pcap",
    "mms": "protocols/mms_browse.pcap",
    "goose": "protocols/goose_sample.pcap",
    "bacnet": "protocols/bacnet_example.pcap",
    "profinet": "protocols/profinet_startup.pcap",
    "s7plus": "ordinary/s7plus_1200_hmi.pcap",
    "mqtt": "protocols/mqtt_other_port.pcap.gz",
    OFFICE: "ordinary/modbus_mb2.pcap",
}
PACKETS_PER_S = 2500
START_US = 1_700_000_000 * SECOND_US
PIECE_S = 40
FIRST_PORT, PORTS = 49_152, 16_384  # of clients. GOOSE's state numbers go round in the same range
_PROTOCOLS = {protocol.name: protocol for protocol in PROTOCOLS}
_RECORD_BYTES, _ETHERNET_BYTES = 16, 14
_NEW_GOOSE_STATE = re.compile(rb"(?P<block>\w\w)\w+/LLN0.*\x85\x03\0(?P<state>..)\x86\x01\0", re.DOTALL)


class Frame(NamedTuple):
    """With the places of the 16-bit fields that differ from copy to copy. A frame without one has place 0."""

    record: bytes
    cell_at: list[int]  # four, in its addresses
    name_at: int = 0  # two letters of a GOOSE block's name
    counter_at: int = 0  # a client's port, or a GOOSE state number
    count: int = 0
    counts_per_play: int = 0


class Cell:
    """The frames of one protocol in a capture, between hosts that are numbered from 1."""

    def __init__(self, name, content):
        self._hosts = {}
        self._protocol = _PROTOCOLS.get(name)
        packets = list(_with_handshakes(_packets_of(self._protocol, content)))
        self._connections = {key: number for number, key in enumerate(dict.fromkeys(p["key"] for p, *_ in packets))}
        frames = [
            self._ip_frame(*each) if each[0]["ip_at"] != ABSENT else self._link_frame(each[1]) for each in packets
        ]
        frames = _counted_states(frames) if name == "goose" else frames
        self.devices = len(self._hosts)
        self.records = np.array([frame.record for frame in frames], object)
        self.fields = np.array([(len(record), *cell_at, *rest) for record, cell_at, *rest in frames])

    def _address(self, host):
        return bytes([10, 0, 0, self._hosts.setdefault(host, len(self._hosts) + 1)])

    def _link_frame(self, data):
        to_group = data[0] & 1
        target = data[:6] if to_group else b"\x02\0" + self._address(data[:6])
        frame = target + b"\x02\0" + self._address(data[6:12]) + data[12:]
        return Frame(pcap.record(0, frame), [0 if to_group else _RECORD_BYTES + 3, _RECORD_BYTES + 9, 0, 0])

    def _ip_frame(self, packet, data, from_client):
        source, target, _, _, transport = packet["ends"].item()
        to_group = is_group(*target)
        datagram = bytearray(data)
        datagram[12:16] = self._address((source, source == target and from_client))
        if not to_group:
            datagram[16:20] = self._address((target, source == target and not from_client))
        ethernet = (b"\xff" * 6 if to_group else b"\x02\0" + datagram[16:20]) + b"\x02\0" + datagram[12:16] + b"\x08\0"
        ip_at = _RECORD_BYTES + _ETHERNET_BYTES
        cell_at = [_RECORD_BYTES + 9, ip_at + 13, *((0, 0) if to_group else (_RECORD_BYTES + 3, ip_at + 17))]
        if transport != TCP:
            return Frame(pcap.record(0, ethernet + datagram), cell_at)
        ports_at = 4 * (datagram[0] & 15)
        client_at, server_at = (ports_at, ports_at + 2) if from_client else (ports_at + 2, ports_at)
        if self._protocol:
            struct.pack_into(">H", datagram, server_at, self._protocol.ports[0])
        record = pcap.record(0, ethernet + datagram)
        return Frame(record, cell_at, 0, ip_at + client_at, self._connections[packet["key"]], len(self._connections))


def _packets_of(protocol, content):
    """Of a protocol's connections, or with none, of well-known services: each with its bytes and its direction."""
    packets = []
    for batch in Tap().feed(content):
        for packet in batch.packets.copy() if isinstance(batch, Traffic) else ():
            start = packet["ethernet_at"] if packet["ip_at"] == ABSENT else packet["ip_at"]
            if packet["ip_at"] == ABSENT or batch.data[start] >> 4 == 4:  # no IPv6
                packets.append((packet, batch.data[start : packet["payload_at"] + packet["captured_bytes"]].tobytes()))
    client_ways = {}
    for packet, _ in packets:
        if protocol and packet["protocol"] == protocol.code:
            client_ways[packet["key"]] = packet["way"] if packet["from_client"] else 1 - packet["way"]
        elif not protocol and packet["ip_at"] != ABSENT and packet["ends"]["target_port"] in GENERAL_PORTS:
            client_ways.setdefault(packet["key"], packet["way"])
    return [
        (each, data, each["way"] == client_ways[each["key"]]) for each, data in packets if each["key"] in client_ways
    ]


def _bare_segment(model, sequence, acknowledged, flags):
    packet, data, from_client = model
    ports_at = 4 * (data[0] & 15)
    numbers = struct.pack(">IIBBHI", sequence % 2**32, acknowledged % 2**32, 5 << 4, flags, packet["window"], 0)
    return packet, data[:2] + struct.pack(">H", ports_at + 20) + data[4 : ports_at + 4] + numbers, from_client


def _with_handshakes(packets):
    """A connection that was open when its capture began gets one, since it opens again in each play."""
    firsts = {(each[0]["key"], each[2]): each for each in reversed(packets)}
    opened = set()
    for packet, data, from_client in packets:
        key = packet["key"]
        is_joined_midway = packet["ends"]["transport"] == TCP and key not in opened and not packet["flags"] & SYN
        if is_joined_midway and (client := firsts.get((key, True))) and (server := firsts.get((key, False))):
            asks_at, answers_at = int(client[0]["sequence"]), int(server[0]["sequence"])
            yield _bare_segment(client, asks_at - 1, 0, SYN)
            yield _bare_segment(server, answers_at - 1, asks_at, SYN | ACK)
            yield _bare_segment(client, asks_at, answers_at, ACK)
        opened.add(key)
        yield packet, data, from_client


def _counted_states(frames):
    """The GOOSE frames that announce a new state, numbered so that each publisher's count runs on from play to play."""
    found = [(frame, state) for frame in frames if (state := _NEW_GOOSE_STATE.search(frame.record))]
    publishers = [frame.record[_RECORD_BYTES + 6 :][:6] for frame, _ in found]
    totals = Counter(publishers)
    counts = Counter()
    numbered = []
    for (frame, state), publisher in zip(found, publishers, strict=True):
        places = state.start("block"), state.start("state")
        numbered.append(Frame(frame.record, frame.cell_at, *places, counts[publisher], totals[publisher]))
        counts[publisher] += 1
    return sorted(numbered, key=lambda frame: frame.count / frame.counts_per_play)  # so that none pauses for long


def _played(cell, cells, packets_per_s, start_s):
    """One piece of time in all the copies of a cell: the times, the records, and their fields with their values."""
    turns = np.arange(int(start_s * packets_per_s), int((start_s + PIECE_S) * packets_per_s))
    numbers = cells[turns % len(cells)]
    plays, rows = np.divmod(turns // len(cells), len(cell.records))
    lengths, *cell_at, name_at, counter_at, counts, counts_per_play = cell.fields[rows].T
    letters = 0x4141 + (numbers // 26 % 26 << 8) + numbers % 26
    counters = FIRST_PORT + (counts + plays * counts_per_play) % PORTS
    times_us = START_US + (turns * SECOND_US / packets_per_s).astype(np.int64)
    places = np.column_stack([*cell_at, name_at, counter_at])
    return times_us, cell.records[rows], lengths, places, np.column_stack([*[numbers] * 4, letters, counters])


def _piece(parts):
    times_us, *columns = (np.concatenate(column) for column in zip(*parts, strict=True))
    order = np.argsort(times_us, kind="stable")
    records, lengths, places, values = (column[order] for column in columns)
    body = np.frombuffer(bytearray().join(records), np.uint8)
    starts = np.cumsum(lengths) - lengths
    at = starts[:, None] + places
    body[at], body[at + 1] = values >> 8, values & 255
    stamps = np.column_stack(np.divmod(times_us[order], SECOND_US)).astype("<u4")
    body[starts[:, None] + np.arange(8)] = stamps.view(np.uint8)  # last, since place 0 lies here
    return body


def plant_capture(bench, packets, devices=2000, names=tuple(SOURCES)):
    path = bench.scratch / f"plant-{packets}-{devices}-{len(names)}.pcap"
    if path.exists():
        return path
    copies = []
    first_cell = 1
    for name in names:
        source = bench.data / "captures" / SOURCES[name]
        cell = Cell(name, gzip.decompress(source.read_bytes()) if source.suffix == ".gz" else source.read_bytes())
        count = max(1, round(devices / len(names) / cell.devices))
        copies.append((cell, first_cell + np.arange(count)))
        first_cell += count
    with path.open("wb") as file:
        file.write(pcap.file_header())
        for start_s in range(0, packets // PACKETS_PER_S, PIECE_S):
            file.write(_piece([_played(*copy, PACKETS_PER_S / len(names), start_s) for copy in copies]))
    return path
