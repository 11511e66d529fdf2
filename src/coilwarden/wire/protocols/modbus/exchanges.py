"""A Modbus PDU as a message. Nothing in it says whether it asks or answers, so its shape and its stream must tell."""

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.records import ABSENT, BAD_FUNCTION, BAD_LENGTH, SECOND_US
from coilwarden.wire.messages import end_message, is_awaited, request_of, set_sender
from coilwarden.wire.octets import byte, signed
from coilwarden.wire.protocols.modbus.functions import (
    ANY_LENGTH,
    EXCEPTION,
    NOT_YET,
    UMAS,
    UMAS_DONE,
    UMAS_REFUSED,
    classify_pdu,
    due_length,
)
from coilwarden.wire.protocols.modbus.identity import read_identity
from coilwarden.wire.protocols.modbus.registers import is_wide_write, read_points
from coilwarden.wire.roles import mark_side, seems_master, was_opened_by

_RETRY_US = SECOND_US // 5  # a master that asks again after this long has given up on its last request


@subkernel
def _exchange(asking_way: int, transaction: int, unit: int, code: int) -> int:
    return asking_way << 32 | (transaction & 0xFFFF) << 16 | unit << 8 | code & ~EXCEPTION


@subroutine
def _awaited_exchange(stream: Struct, asking_way: int, message: Struct, code: int, out: Struct) -> int:
    """The open request that a message would answer, or ABSENT. Some devices swap its number's bytes, or send 0."""
    asker = stream.sides[asking_way]
    given = np.int64(message.transaction)
    swapped = given >> 8 | given << 8
    latest = np.int64(asker.last_transaction) if given == 0 and asker.unanswered == 1 else given
    for transaction in (latest, given, swapped):
        exchange = _exchange(asking_way, transaction, message.unit, code)
        if is_awaited(stream, exchange, out):
            return exchange
    return ABSENT


@subroutine
def _fits(pdu: Array, length: int, request: bool) -> bool:
    if request and not 0 < byte(pdu, 0) < EXCEPTION:
        return False
    if byte(pdu, 0) == UMAS and len(pdu) > 2:
        return request != (byte(pdu, 2) in (UMAS_REFUSED, UMAS_DONE))
    due = due_length(pdu, request)
    return due in (ANY_LENGTH, length) or (due == NOT_YET and len(pdu) < length)


@subkernel
def _speaks_first(stream: Struct, packet: Struct) -> bool:
    """Whether a server has had no request to answer, and none that the tap missed."""
    client = stream.sides[stream.client_way]
    missed_bytes = signed(packet.acknowledged - client.base - client.extent, 32)
    return stream.saw_handshake and client.started and not client.has_asked and missed_bytes == 0


@subroutine
def _is_request(pdu: Array, length: int, message: Struct, packet: Struct, stream: Struct, out: Struct) -> bool:
    own = stream.sides[packet.way]
    other = stream.sides[1 - packet.way]
    may_ask = _fits(pdu, length, True)
    may_answer = _fits(pdu, length, False)
    was_asked = other.has_asked and _awaited_exchange(stream, 1 - packet.way, message, byte(pdu, 0), out) != ABSENT
    if packet.way != stream.client_way:
        if was_asked or (may_answer and not may_ask):
            return False
        if may_ask and not may_answer:
            return True
        return may_ask and (own.has_asked or seems_master(stream, packet.way) or _speaks_first(stream, packet))
    # A write and its echo are the same bytes. Whatever a client sent before, its write is one unless it was asked.
    if may_ask:
        return not (may_answer and was_asked)
    if other.has_asked:
        return False
    return not may_answer or own.has_asked or was_opened_by(stream, packet.way)


@subkernel
def _count_request(side: Struct, message: Struct) -> None:
    is_retry = message.time_us - side.last_asked_us >= _RETRY_US
    side.unanswered = 1 if is_retry else side.unanswered + 1
    side.last_asked_us = message.time_us
    side.last_transaction = message.transaction


@subkernel
def _find_fault(pdu: Array, message: Struct) -> int:
    request = message.request != 0
    if request and not 0 < byte(pdu, 0) < EXCEPTION:
        return BAD_FUNCTION
    if request and message.quirk == BAD_LENGTH:
        return BAD_LENGTH
    return 0 if due_length(pdu, request) in (ANY_LENGTH, len(pdu)) or is_wide_write(pdu) else BAD_LENGTH


@subkernel
def read_pdu(pdu: Array, length: int, message: Struct, packet: Struct, stream: Struct, out: Struct) -> None:
    """Finish a message that has its unit and transaction. `length` is more than the PDU's if the capture cut it."""
    code = byte(pdu, 0)
    request = message.from_master != 0
    is_usual_way = stream.sides[stream.client_way].has_asked and not stream.sides[1 - stream.client_way].has_asked
    if not is_usual_way or due_length(pdu, request) != length:
        request = _is_request(pdu, length, message, packet, stream, out)
        set_sender(message, request)
        mark_side(stream.sides[packet.way], request)
    message.request = request
    message.function = code if request else code & ~EXCEPTION
    if not request and code & EXCEPTION:
        message.exception = byte(pdu, 1) if len(pdu) > 1 else 0
    message.fault = _find_fault(pdu, message)
    classify_pdu(pdu, message)

    asking_way = np.int64(packet.way) if request else 1 - packet.way
    asker = stream.sides[asking_way]
    exchange = _exchange(asking_way, message.transaction, message.unit, code)
    if request:
        _count_request(asker, message)
    else:
        if message.transaction != asker.last_transaction:
            exchange = _awaited_exchange(stream, asking_way, message, code, out)
        asker.unanswered = max(0, asker.unanswered - 1)
    asked = request_of(stream, message, exchange, out)
    message.is_unasked = not request and not asked.number
    read_points(pdu, message, asked, out)
    if message.maintenance and not request and not message.fault and message.exception == ABSENT:
        read_identity(pdu, asked, packet, out)
    end_message(stream, message, exchange, out)
