"""Frames to messages: the one place that knows every protocol module, and pairs responses with their requests."""

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel
from coilwarden.traffic.devices import copy_ends
from coilwarden.traffic.records import ABSENT, DNP3, IEC104, MODBUS, NO_EFFECT, OTHER, S7COMM, SECOND_US
from coilwarden.wire.decoding import MAX_ASKED_SPANS
from coilwarden.wire.protocols import dnp3, iec104, modbus, s7comm

MAX_FRAME_BYTES = (0, modbus.MAX_FRAME_BYTES, dnp3.MAX_FRAME_BYTES, iec104.MAX_FRAME_BYTES, s7comm.MAX_FRAME_BYTES)
ANSWER_US = 60 * SECOND_US
MAX_QUEUED_REQUESTS = 16  # in one packet, with one transaction number


@subkernel
def measure(protocol: int, data: Array, from_client: bool, wary: bool) -> int:
    if protocol == MODBUS:
        return modbus.measure(data, from_client, wary)
    if protocol == S7COMM:
        return s7comm.measure(data, from_client, wary)
    return dnp3.measure(data, from_client, wary) if protocol == DNP3 else iec104.measure(data, from_client, wary)


@subkernel
def _describe(pdu: Array, message: Struct) -> int:
    if message.protocol == MODBUS:
        return modbus.describe(pdu, message)
    if message.protocol == S7COMM:
        return s7comm.describe(pdu, message)
    return dnp3.describe(pdu, message) if message.protocol == DNP3 else iec104.describe(pdu, message)


@subkernel
def _read_points(pdu: Array, message: Struct, asked: Struct, out: Struct) -> None:
    if message.protocol == MODBUS:
        modbus.read_points(pdu, message, asked, out)
    elif message.protocol == S7COMM:
        s7comm.read_points(pdu, message, asked, out)
    elif message.protocol == DNP3:
        dnp3.read_points(pdu, message, asked, out)
    else:
        iec104.read_points(pdu, message, asked, out)


@subkernel
def add_message(stream: Struct, packet: Struct, length: int, fault: int, out: Struct) -> Struct:
    message, from_client = out.messages[out.message_count], packet.way == stream.client_way
    out.message_count += 1
    copy_ends(message.ends, packet.ends, not from_client)
    message.number, message.time_us, message.mark = packet.number, packet.time_us, packet.mark
    message.protocol, message.length, message.fault, message.two_way = stream.protocol, length, fault, stream.ways == 3
    message.from_master = message.request = from_client
    message.function = message.subfunction = message.unit = message.transaction = message.exception = ABSENT
    message.request_number = message.response_us = message.spans = message.values = 0
    message.operation, message.effect = OTHER, NO_EFFECT
    message.first_span, message.first_value = out.span_count, out.value_count
    return message


@subkernel
def _remember(key: int, message: Struct, out: Struct) -> None:
    """A request replaces an earlier one of its number, whose answer was lost. Those of one packet queue up."""
    requests, slot = out.requests[:], 0
    hash_table.expire(requests, hash_table.NEW, message.time_us, ANSWER_US)
    for place in range(MAX_QUEUED_REQUESTS):
        slot = hash_table.find(requests, key + place)
        if not slot or out.asked[slot].number != message.number:
            if slot:
                hash_table.remove(requests, slot)
            slot = hash_table.claim(requests, key + place, message.time_us)
            break
    asked = out.asked[slot]
    asked.number, asked.time_us, asked.span_count = message.number, message.time_us, min(message.spans, MAX_ASKED_SPANS)
    asked.function, asked.subfunction, asked.operation = message.function, message.subfunction, message.operation
    for at in range(asked.span_count):
        asked.spans[at] = out.spans[message.first_span + at]


@subkernel
def _recall(key: int, message: Struct, out: Struct) -> Struct:
    requests = out.requests[:]
    for place in range(MAX_QUEUED_REQUESTS):
        slot = hash_table.find(requests, key + place)
        if slot:
            hash_table.remove(requests, slot)
            asked = out.asked[slot]
            if abs(message.time_us - asked.time_us) <= ANSWER_US:
                message.request_number, message.response_us = asked.number, message.time_us - asked.time_us
                message.operation = asked.operation
                return asked
    return out.asked[0]


@subkernel
def decode_frame(stream: Struct, side: Struct, assembly: Array, packet: Struct, frame: Array, out: Struct) -> None:
    pdu = frame
    if stream.protocol not in (MODBUS, IEC104):
        dnp = stream.protocol == DNP3
        length = dnp3.assemble(frame, side, assembly) if dnp else s7comm.assemble(frame, side, assembly)
        if length < 0:
            add_message(stream, packet, len(frame), -length, out)
        if length <= 0:
            return
        pdu = assembly[:length]
    stream.spoke = True
    message = add_message(stream, packet, len(pdu), 0, out)
    exchange = _describe(pdu, message)
    key = hash_table.mixed(stream.identity, exchange)
    answers = exchange != ABSENT and not message.request
    _read_points(pdu, message, _recall(key, message, out) if answers else out.asked[0], out)
    message.spans, message.values = out.span_count - message.first_span, out.value_count - message.first_value
    if exchange != ABSENT and message.request:
        _remember(key, message, out)
