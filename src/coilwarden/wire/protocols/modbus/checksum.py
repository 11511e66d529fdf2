"""The checksum of Modbus on a serial line."""

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import subroutine

CHECKSUM_BYTES = 2
_POLYNOMIAL = 0xA001


@subroutine
def ends_with_checksum(data: Array) -> bool:
    crc = 0xFFFF
    for octet in data:
        crc ^= octet
        for _ in range(8):
            crc = crc >> 1 ^ (_POLYNOMIAL if crc & 1 else 0)
    return crc == 0
