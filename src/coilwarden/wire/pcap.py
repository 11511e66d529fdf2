"""Writing pcap: for evidence, and for the simulated plant."""

import struct

ETHERNET = 1
_RECORD = struct.Struct("<4I")


def file_header(link: int = ETHERNET) -> bytes:
    return struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 262_144, link)


def record(time_us: int, frame: bytes, wire_bytes: int = 0) -> bytes:
    seconds, microseconds = divmod(time_us, 1_000_000)
    return _RECORD.pack(seconds & 0xFFFFFFFF, microseconds, len(frame), wire_bytes or len(frame)) + frame
