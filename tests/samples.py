"""Messages, frames and captures, built from the specifications."""

import struct

import numpy as np
import polars as pl

import coilwarden
from coilwarden.simulator.network import Connection, ip_frame, modbus_frame
from coilwarden.wire import pcap

START_US = 1_767_225_600_000_000
MASTER, DEVICE, STRANGER = "10.0.0.1", "10.0.0.2", "10.0.0.66"


def modbus(pdu, transaction=1, unit=1):
    return modbus_frame(transaction, unit, bytes.fromhex(pdu) if isinstance(pdu, str) else pdu)


def read_registers(address, count, transaction=1, unit=1):
    return modbus(struct.pack(">BHH", 3, address, count), transaction, unit)


def registers(values, transaction=1, unit=1):
    return modbus(struct.pack(f">BB{len(values)}H", 3, 2 * len(values), *values), transaction, unit)


def write_register(address, value, transaction=1):
    return modbus(struct.pack(">BHH", 6, address, value), transaction)


def _with_crc(block):
    crc = 0
    for octet in block:
        crc ^= octet
        for _ in range(8):
            crc = crc >> 1 ^ 0xA6BC * (crc & 1)
    return block + (crc ^ 0xFFFF).to_bytes(2, "little")


def dnp3(fragment, request=True):
    fragment, frames = bytes.fromhex(fragment) if isinstance(fragment, str) else fragment, b""
    pieces = [fragment[at : at + 249] for at in range(0, len(fragment), 249)] or [b""]
    for number, piece in enumerate(pieces):
        data = bytes([0x40 * (number == 0) | 0x80 * (number == len(pieces) - 1) | number % 64]) + piece
        link = (0xC4, 10, 1) if request else (0x44, 1, 10)
        frames += _with_crc(struct.pack("<2sBBHH", b"\x05\x64", 5 + len(data), *link))
        frames += b"".join(_with_crc(data[at : at + 16]) for at in range(0, len(data), 16))
    return frames


def iec104(kind, cause, objects, count=1):
    asdu = struct.pack("<BBBBH", kind, count, cause, 0, 3) + bytes.fromhex(objects)
    return bytes([0x68, 4 + len(asdu), 0, 0, 0, 0]) + asdu


def tpkt(data, last=True):
    return struct.pack(">BBHBBB", 3, 0, 7 + len(data), 2, 0xF0, 0x80 * last) + data


def s7(kind, parameters, data="", reference=1):
    parameters, data = bytes.fromhex(parameters), bytes.fromhex(data)
    header = struct.pack(">BBHHHH", 0x32, kind, 0, reference, len(parameters), len(data)) + b"\0\0" * (kind in (2, 3))
    return tpkt(header + parameters + data)


FLOAT_12 = "41400000"
S7_STOP = s7(1, "290000000000" + "09" + b"P_PROGRAM".hex())


def conversation(turns, port=502, client=MASTER, server=DEVICE, handshake=True, client_port=49_200):
    connection = Connection(client, server, port, client_port)
    return (connection.open() if handshake else []) + [connection.segment(*turn) for turn in turns]


def udp(source, target, source_port, target_port, data):
    return ip_frame(source, target, 17, struct.pack(">4H", source_port, target_port, 8 + len(data), 0) + data)


def capture(frames, link=1, step_us=1000, start_us=START_US):
    """Frames may come with their own times, in seconds from the start."""
    timed = (each if isinstance(each, tuple) else (at * step_us / 1e6, each) for at, each in enumerate(frames))
    return pcap.file_header(link) + b"".join(pcap.record(start_us + round(1e6 * at_s), frame) for at_s, frame in timed)


def pcapng(frames, order="<", resolution=6, link=1):
    def block(kind, body):
        body += b"\0" * (-len(body) % 4)
        return struct.pack(f"{order}II", kind, len(body) + 12) + body + struct.pack(f"{order}I", len(body) + 12)

    per_s = 2 ** (resolution & 0x7F) if resolution & 0x80 else 10**resolution
    blocks = [
        block(0x0A0D0D0A, struct.pack(f"{order}IHHq", 0x1A2B3C4D, 1, 0, -1)),
        block(1, struct.pack(f"{order}HHI", 147, 0, 0)),
        block(1, struct.pack(f"{order}HHIHHB3xI", link, 0, 0, 9, 1, resolution, 0)),
        block(4, bytes(4)),
    ]
    for at, frame in enumerate(frames):
        ticks = -(-(START_US + 1000 * at) * per_s // 10**6)
        blocks.append(
            block(6, struct.pack(f"{order}5I", 1, ticks >> 32, ticks & 0xFFFFFFFF, len(frame), len(frame)) + frame)
        )
    return b"".join([*blocks, block(5, struct.pack(f"{order}3I", 1, 0, 0))])


def _ip(frame):
    return frame[14 : 14 + int.from_bytes(frame[16:18])]


def as_ipv6(frame):
    packet, prefix = _ip(frame), bytes.fromhex("20010db8" + "00" * 8)
    options = bytes([packet[9], 0, 1, 4, 0, 0, 0, 0])
    header = struct.pack(">IHBB", 6 << 28, len(packet) - 20 + len(options), 60, 64)
    return frame[:12] + b"\x86\xdd" + header + prefix + packet[12:16] + prefix + packet[16:20] + options + packet[20:]


def fragments(frame, size=16):
    packet = _ip(frame)
    pieces = [(at, packet[20 + at : 20 + at + size]) for at in range(0, len(packet) - 20, size)]
    name = hash((int.from_bytes(packet[20:]),)) & 0xFFFF
    return [
        frame[:16]
        + struct.pack(">3H", 20 + len(piece), name, at // 8 | 0x2000 * (at != pieces[-1][0]))
        + packet[8:20]
        + piece
        for at, piece in reversed(pieces)
    ]


def _tunnelled(transport, header):
    return lambda frame: ip_frame("172.16.0.1", "172.16.0.2", transport, header + frame)


def _in_udp(port, header):
    return lambda frame: udp("172.16.0.1", "172.16.0.2", 40_000, port, bytes.fromhex(header) + frame)


# The link type of each wrapping, and what it makes of an Ethernet frame.
WRAPPINGS = {
    "vlan": (1, lambda frame: frame[:12] + bytes.fromhex("81000005") + frame[12:]),
    "qinq": (1, lambda frame: frame[:12] + bytes.fromhex("88a80007" + "81000005") + frame[12:]),
    "mpls": (1, lambda frame: frame[:12] + bytes.fromhex("8847" + "00001040" + "00002140") + frame[14:]),
    "cooked": (113, lambda frame: bytes(14) + frame[12:]),
    "cooked2": (276, lambda frame: frame[12:14] + bytes(18) + frame[14:]),
    "loopback": (0, lambda frame: b"\2\0\0\0" + frame[14:]),
    "raw": (101, lambda frame: frame[14:]),
    "gre": (1, _tunnelled(47, bytes.fromhex("20006558" + "00000001"))),
    "erspan1": (1, _tunnelled(47, bytes.fromhex("000088be"))),
    "erspan2": (1, _tunnelled(47, bytes.fromhex("100088be") + bytes(12))),
    "erspan3": (1, _tunnelled(47, bytes.fromhex("100022eb") + bytes(15) + b"\1" + bytes(8))),
    "vxlan": (1, lambda frame: udp("172.16.0.1", "172.16.0.2", 40_000, 4789, b"\x08" + bytes(7) + frame)),
    "geneve": (1, _in_udp(6081, "02006558" + "00000100" + "01020301" + "aabbccdd")),
    "tzsp": (1, _in_udp(37_008, "01000001" + "00" + "28040000002a" + "01")),
    "erspan3 with bare IP": (
        1,
        lambda frame: _tunnelled(47, bytes.fromhex("100022eb" + "00" * 14 + "0800"))(frame[14:]),
    ),
    "hsr": (1, lambda frame: frame[:12] + bytes.fromhex("892f" + "003a0001") + frame[12:]),
    "prp": (1, lambda frame: frame + bytes.fromhex("0001a034" + "88fb")),
    "netanalyzer": (240, lambda frame: bytes.fromhex("00040000") + frame + bytes(4)),
    "netanalyzer with preamble": (241, lambda frame: bytes.fromhex("00040000" + "55" * 7 + "d5") + frame + bytes(4)),
}


def saved(folder, content, name="capture.pcap"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else capture(content))
    return folder / name


def messages_of(folder, content, **options):
    return coilwarden.extract(saved(folder, content), **options).messages


def flows_of(folder, content, **options):
    return coilwarden.extract(saved(folder, content), **options).flows


def without_places(frame):
    return frame.drop(pl.selectors.matches("(?i)frame$|^file$|time|IAT|Duration|/s$"))


def polling(duration_s, values, start_s=0, every_s=1.0, client=MASTER, server=DEVICE, client_port=49_200):
    """A master that reads registers from 100 on. `values` gives them for each time."""
    connection = Connection(client, server, 502, client_port)
    frames = [(start_s, frame) for frame in connection.open()]
    for number, at_s in enumerate(np.arange(start_s, start_s + duration_s, every_s).tolist()):
        read = values(at_s)
        frames.append((at_s + 0.001, connection.segment(True, read_registers(100, len(read or [0]), number))))
        frames += [(at_s + 0.01, connection.segment(False, registers(read, number)))] if read else []
    return frames


def at(time_s, frames):
    return [(time_s + 0.0002 * number, frame) for number, frame in enumerate(frames)]


def merged(*parts):
    return sorted((frame for part in parts for frame in part), key=lambda frame: frame[0])
