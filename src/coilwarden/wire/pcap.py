"""Writing pcap: for evidence, and for the simulated plant."""

import struct
from collections import Counter
from collections.abc import Iterator

ETHERNET = 1
_RECORD = struct.Struct("<4I")


def file_header(link: int = ETHERNET) -> bytes:
    return struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 262_144, link)


def record(time_us: int, frame: bytes, wire_bytes: int = 0) -> bytes:
    seconds, microseconds = divmod(time_us, 1_000_000)
    return _RECORD.pack(seconds & 0xFFFFFFFF, microseconds, len(frame), wire_bytes or len(frame)) + frame


def records(capture: bytes) -> Iterator[bytes]:
    at = len(file_header())
    while at + _RECORD.size <= len(capture):
        end = at + _RECORD.size + _RECORD.unpack_from(capture, at)[2]
        yield capture[at:end]
        at = end


def merged(captures: list[bytes]) -> bytes:
    """Of captures that this module wrote, in the order of time. A packet that several of them hold comes once.

    A pcap has one link type, so only those with the first one's are taken.
    """
    header = captures[0][: len(file_header())]
    held: Counter[bytes] = Counter()
    for capture in captures:
        if capture.startswith(header):
            held |= Counter(records(capture))
    return header + b"".join(sorted(held.elements(), key=lambda record: _RECORD.unpack_from(record)[:2]))
