"""DNP3's link frames, and the transport segments in them, to application fragments."""

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel
from coilwarden.traffic.records import BAD_CHECKSUM, BAD_LENGTH
from coilwarden.wire.octets import byte, copy_bytes, little16
from coilwarden.wire.protocols.interface import BAD, FROM_EITHER, MORE, NOT_THIS

MAX_FRAME_BYTES = 292
ADDRESS_BYTES = 4  # the link addresses, which are put before the fragment
_HEADER_BYTES, _BLOCK_BYTES, _CHECKSUM_BYTES = 10, 16, 2
_COUNTED_HEADER_BYTES = 5
_IS_FIRST, _IS_LAST, _SEGMENT_NUMBER = 0x40, 0x80, 0x3F


def _crc_table() -> Array:
    table = np.arange(256)
    for _ in range(8):
        table = table >> 1 ^ (table & 1) * 0xA6BC
    return table


_CRC = _crc_table()


@subkernel
def _is_intact(block: Array) -> bool:
    """Whether the last two bytes are the checksum of the others."""
    crc = 0
    for at in range(len(block) - _CHECKSUM_BYTES):
        crc = crc >> 8 ^ _CRC[(crc ^ byte(block, at)) & 0xFF]
    return crc ^ 0xFFFF == little16(block, len(block) - _CHECKSUM_BYTES)


@subkernel
def measure(data: Array, from_client: bool, wary: bool) -> int:
    if byte(data, 0) != 0x05 or (len(data) > 1 and byte(data, 1) != 0x64):
        return BAD
    if len(data) < _HEADER_BYTES:
        return MORE
    user_bytes = byte(data, 2) - _COUNTED_HEADER_BYTES
    if user_bytes < 0 or not _is_intact(data[:_HEADER_BYTES]):
        return BAD
    blocks = (user_bytes + _BLOCK_BYTES - 1) // _BLOCK_BYTES
    length = _HEADER_BYTES + user_bytes + _CHECKSUM_BYTES * blocks
    return length if length <= len(data) else MORE


@subkernel
def probe(data: Array) -> int:
    """The header's checksum is proof enough, and each message says who sent it."""
    return FROM_EITHER if len(data) >= _HEADER_BYTES and measure(data, True, True) != BAD else NOT_THIS


@subkernel
def assemble(frame: Array, side: Struct, assembly: Array) -> int:
    """The length of the fragment in `assembly` if this frame ends one, 0 if not, or minus a fault."""
    if len(frame) == _HEADER_BYTES:
        return 0
    stride = _BLOCK_BYTES + _CHECKSUM_BYTES
    for at in range(_HEADER_BYTES, len(frame), stride):
        if not _is_intact(frame[at : at + stride]):
            side.assembled = 0
            return -BAD_CHECKSUM
    transport = byte(frame, _HEADER_BYTES)
    if transport & _IS_FIRST:
        copy_bytes(assembly, 0, frame[4 : 4 + ADDRESS_BYTES])
        side.assembled = ADDRESS_BYTES
    elif not side.assembled or transport & _SEGMENT_NUMBER != side.next_segment:
        side.assembled = 0
        return 0
    side.next_segment = (transport + 1) & _SEGMENT_NUMBER
    for at in range(_HEADER_BYTES, len(frame), stride):
        data = frame[max(at, _HEADER_BYTES + 1) : min(at + _BLOCK_BYTES, len(frame) - _CHECKSUM_BYTES)]
        if side.assembled + len(data) > len(assembly):
            side.assembled = 0
            return -BAD_LENGTH
        copy_bytes(assembly, side.assembled, data)
        side.assembled += len(data)
    if not transport & _IS_LAST:
        return 0
    length = side.assembled
    side.assembled = 0
    return length
