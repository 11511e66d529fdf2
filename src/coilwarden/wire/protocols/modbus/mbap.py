"""Modbus/TCP's frames, with the ways in which devices bend them: a wrong length, or a serial checksum left on."""

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.records import BAD_LENGTH, CHECKSUM_LEFT_ON
from coilwarden.wire.messages import add_message
from coilwarden.wire.octets import big16, byte, little16
from coilwarden.wire.protocols.interface import BAD, FROM_EITHER, MORE, NOT_THIS, SHORT_FRAME_BYTES
from coilwarden.wire.protocols.modbus.checksum import CHECKSUM_BYTES, ends_with_checksum
from coilwarden.wire.protocols.modbus.exchanges import read_pdu
from coilwarden.wire.protocols.modbus.functions import (
    ANY_LENGTH,
    DIAGNOSTICS,
    ENCAPSULATED,
    EXCEPTION,
    UMAS,
    due_length,
)

HEADER_BYTES = 7
_PROTOCOL_AT, _LENGTH_AT, _UNIT_AT = 2, 4, 6  # the length counts from the unit on
_MAX_FRAME_BYTES = 262  # 260 by the specification; some devices answer for 126 registers. UMAS goes further
_LAST_STANDARD_FUNCTION = 24


@subkernel
def _stated_length(data: Array) -> int:
    """What the header says of the whole frame, or MORE, or BAD."""
    for at in range(_PROTOCOL_AT, min(len(data), _LENGTH_AT)):
        if data[at]:
            return BAD
    if len(data) <= HEADER_BYTES:
        return MORE
    length = _UNIT_AT + big16(data, _LENGTH_AT)
    most = SHORT_FRAME_BYTES if byte(data, HEADER_BYTES) == UMAS else _MAX_FRAME_BYTES
    return length if HEADER_BYTES < length <= most else BAD


@subkernel
def _agrees(data: Array, length: int, request: bool) -> bool:
    """Whether the PDU, as far as it has come, is as long as the header says."""
    due = due_length(data[HEADER_BYTES:length], request)
    return byte(data, HEADER_BYTES) != 0 and (due < 0 or due == length - HEADER_BYTES)


@subroutine
def starts_with_frame(data: Array, request: bool) -> bool:
    """A whole one, of a function whose length is known."""
    length = _stated_length(data)
    return 0 < length <= len(data) and due_length(data[HEADER_BYTES:length], request) == length - HEADER_BYTES


@subkernel
def _checksum_follows(data: Array, length: int) -> bool:
    rest = data[length:]
    if len(rest) < CHECKSUM_BYTES or _stated_length(rest) > 0:
        return False
    return ends_with_checksum(data[_UNIT_AT : length + CHECKSUM_BYTES])


@subroutine
def _bent_length(data: Array, request: bool) -> int:
    """The length of a frame whose header is wrong, where its PDU and what follows leave no doubt. Else 0."""
    length = HEADER_BYTES + due_length(data[HEADER_BYTES:], request)
    if not HEADER_BYTES < length <= len(data):
        return 0
    if not request and _checksum_follows(data, length):
        return length + CHECKSUM_BYTES
    error = _UNIT_AT + big16(data, _LENGTH_AT) - length
    # An error of less than a frame cannot hide one.
    if abs(error) > HEADER_BYTES and little16(data, _LENGTH_AT) != length - _UNIT_AT:
        return 0
    return length if length == len(data) or starts_with_frame(data[length:], request) else 0


@subroutine
def _measure_unusual(data: Array, from_client: bool, wary: bool) -> int:
    length = _stated_length(data)
    if length == MORE:
        return MORE
    if length > 0 and _agrees(data, length, from_client):
        if length > len(data):
            return MORE
        # Not after a request, where it could be the start of the next one, chosen to hide it.
        return length + CHECKSUM_BYTES if not from_client and _checksum_follows(data, length) else length
    if len(data) <= HEADER_BYTES or big16(data, _PROTOCOL_AT):
        return BAD
    bent = _bent_length(data, from_client)
    if bent and (bent == len(data) or not wary):
        return bent
    if length == BAD:
        return BAD
    if not _agrees(data, length, not from_client):  # it does where the device has dialled in
        if wary:
            return BAD
        # A length that is too great must not swallow the messages that follow.
        for at in range(HEADER_BYTES + 1, min(length, len(data))):
            if starts_with_frame(data[at:], from_client):
                return at
    return length if length <= len(data) else MORE


@subkernel
def measure(data: Array, from_client: bool, wary: bool) -> int:
    length = _stated_length(data)
    is_whole = length == len(data) or (from_client and length < len(data))
    if length > 0 and is_whole and _agrees(data, length, from_client):
        return length
    return _measure_unusual(data, from_client, wary)


@subkernel
def probe(data: Array) -> int:
    """A standard function, of just its right length, that fills the payload or is followed by another header.

    Each message tells its own sender, so that no first one can turn a stream round.
    """
    length = _UNIT_AT + big16(data, _LENGTH_AT)
    if not HEADER_BYTES < length <= len(data):
        return NOT_THIS
    if length < len(data) and (len(data) <= length + HEADER_BYTES or big16(data, length + _PROTOCOL_AT)):
        return NOT_THIS
    pdu = data[HEADER_BYTES:length]
    if byte(pdu, 0) in (DIAGNOSTICS, ENCAPSULATED, UMAS):
        return FROM_EITHER if len(pdu) > 2 else NOT_THIS
    may_answer = due_length(pdu, False) == len(pdu) and byte(pdu, 0) & ~EXCEPTION <= _LAST_STANDARD_FUNCTION
    return FROM_EITHER if may_answer or due_length(pdu, True) == len(pdu) else NOT_THIS


@subkernel
def decode(frame: Array, packet: Struct, stream: Struct, assembly: Array, out: Struct) -> None:
    message = add_message(stream, packet, len(frame), 0, out)
    message.transaction = big16(frame, 0)
    message.unit = byte(frame, _UNIT_AT)
    pdu = frame[HEADER_BYTES:]
    length = big16(frame, _LENGTH_AT) - 1
    is_odd = length != len(pdu) or due_length(pdu, message.from_master != 0) not in (ANY_LENGTH, length)
    if is_odd and packet.captured_bytes == packet.payload_bytes:
        if len(pdu) > CHECKSUM_BYTES and ends_with_checksum(frame[_UNIT_AT:]):
            message.quirk = CHECKSUM_LEFT_ON
            pdu = pdu[:-CHECKSUM_BYTES]
        elif length != len(pdu):
            message.quirk = BAD_LENGTH
        length = len(pdu)
    read_pdu(pdu, length, message, packet, stream, out)
