"""A serial line's frames, as gateways pass them on over TCP or UDP: the unit, the PDU and a checksum."""

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel
from coilwarden.wire.messages import add_message
from coilwarden.wire.octets import byte
from coilwarden.wire.protocols.interface import BAD, FROM_EITHER, MORE, NOT_THIS
from coilwarden.wire.protocols.modbus.checksum import CHECKSUM_BYTES, ends_with_checksum
from coilwarden.wire.protocols.modbus.exchanges import read_pdu
from coilwarden.wire.protocols.modbus.functions import ANY_LENGTH, DIAGNOSTICS, NOT_YET, due_length
from coilwarden.wire.protocols.modbus.mbap import starts_with_frame

MAX_FRAME_BYTES = 256
_AROUND_PDU = 1 + CHECKSUM_BYTES
_USUAL_FRAME_BYTES = 8  # of a read, which by chance can be a frame with a header too
_DIAGNOSTIC_BYTES = 5


@subkernel
def _has_header(data: Array) -> bool:
    return len(data) > _USUAL_FRAME_BYTES and starts_with_frame(data, True)


@subkernel
def measure(data: Array, from_client: bool, wary: bool) -> int:
    """No field gives the length, so it is where the function's own rules and the checksum agree."""
    if len(data) < 2:
        return MORE
    may_go_on = False
    for request in (from_client, not from_client):
        due = _DIAGNOSTIC_BYTES if byte(data, 1) == DIAGNOSTICS else due_length(data[1:], request)
        length = due + _AROUND_PDU
        if due == NOT_YET or len(data) < length <= MAX_FRAME_BYTES:
            may_go_on |= request == from_client or not wary
        elif due > 0 and length <= len(data) and ends_with_checksum(data[:length]):
            return length
    is_open_ended = due_length(data[1:], True) == ANY_LENGTH or due_length(data[1:], False) == ANY_LENGTH
    if is_open_ended and _AROUND_PDU < len(data) <= MAX_FRAME_BYTES and ends_with_checksum(data):
        return len(data)
    return MORE if may_go_on and not _has_header(data) else BAD


@subkernel
def probe(data: Array) -> int:
    """A standard function, of just its right length, that fills the payload."""
    length = len(data) - _AROUND_PDU
    if length < 1 or _has_header(data):
        return NOT_THIS
    fits = due_length(data[1:], True) == length or due_length(data[1:], False) == length
    fits |= byte(data, 1) == DIAGNOSTICS and length == _DIAGNOSTIC_BYTES
    return FROM_EITHER if fits and ends_with_checksum(data) else NOT_THIS


@subkernel
def decode(frame: Array, packet: Struct, stream: Struct, assembly: Array, out: Struct) -> None:
    message = add_message(stream, packet, len(frame), 0, out)
    message.unit = byte(frame, 0)
    pdu = frame[1:-CHECKSUM_BYTES]
    read_pdu(pdu, len(pdu), message, packet, stream, out)
