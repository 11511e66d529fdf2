"""ISO transport on TCP (RFC 1006): TPKT frames, each with one COTP unit. S7comm, S7comm-Plus and MMS ride on it."""

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel
from coilwarden.wire.octets import big16, byte, copy_bytes
from coilwarden.wire.protocols.interface import BAD, MORE

MAX_TPKT_BYTES = 65_535
DATA_AT = 7  # in a frame that carries data
_VERSION = 3
_HEADER_LENGTH_AT, _TYPE_AT, _NUMBER_AT = 4, 5, 6
_DATA, _CONNECT, _CONFIRM, _DISCONNECT = 0xF0, 0xE0, 0xD0, 0x80
_IS_LAST = 0x80
_PASSED_OVER = -1


@subkernel
def measure_tpkt(data: Array, wary: bool, max_frame_bytes: int) -> int:
    if byte(data, 0) != _VERSION or (len(data) > 1 and byte(data, 1)):
        return BAD
    if len(data) <= _TYPE_AT:
        return MORE
    length = big16(data, 2)
    if not DATA_AT <= length <= max_frame_bytes or not 2 <= byte(data, _HEADER_LENGTH_AT) <= length - _TYPE_AT:
        return BAD
    if wary and byte(data, _TYPE_AT) & 0xF0 not in (_DATA, _CONNECT, _CONFIRM, _DISCONNECT):
        return BAD
    return length if length <= len(data) else MORE


@subkernel
def starts_pdu(data: Array, magic: int) -> bool:
    """Whether a frame has a whole PDU that starts with this byte. A connection may carry more than one protocol."""
    return len(data) > DATA_AT and big16(data, _TYPE_AT) == _DATA << 8 | _IS_LAST and byte(data, DATA_AT) == magic


@subkernel
def assemble(frame: Array, side: Struct, assembly: Array, out: Struct) -> int:
    """The length of the PDU in `assembly` if this frame ends one, else 0. One that does not fit is counted as lost."""
    if byte(frame, _TYPE_AT) != _DATA:
        return 0
    data = frame[_TYPE_AT + byte(frame, _HEADER_LENGTH_AT) :]
    if side.assembled == _PASSED_OVER or side.assembled + len(data) > len(assembly):
        out.lost_bytes += max(0, side.assembled) + len(data)
        side.assembled = _PASSED_OVER
    else:
        copy_bytes(assembly, side.assembled, data)
        side.assembled += len(data)
    if not byte(frame, _NUMBER_AT) & _IS_LAST:
        return 0
    length = max(0, side.assembled)
    side.assembled = 0
    return length
