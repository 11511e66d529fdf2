"""Every protocol that is decoded. To add one, add its line here."""

from functools import cache

from coilwarden.traffic.records import ABSENT
from coilwarden.wire.protocols import (
    bacnet,
    dnp3,
    enip,
    goose,
    iec104,
    mms,
    modbus,
    mqtt,
    opcua,
    profinet,
    s7comm,
    s7plus,
)
from coilwarden.wire.protocols.interface import Protocol

PROTOCOLS: list[Protocol] = [
    modbus.PROTOCOL,
    dnp3.PROTOCOL,
    iec104.PROTOCOL,
    s7comm.PROTOCOL,
    mms.PROTOCOL,
    goose.PROTOCOL,
    bacnet.PROTOCOL,
    profinet.PROTOCOL,
    enip.PROTOCOL,
    opcua.PROTOCOL,
    s7plus.PROTOCOL,
    mqtt.PROTOCOL,
]


@cache
def protocol_of(code: int) -> Protocol | None:
    return next((protocol for protocol in PROTOCOLS if protocol.code == code), None)


def protocol_name(code: int) -> str:
    """Empty for 0, which is no protocol."""
    protocol = protocol_of(code)
    return protocol.name if protocol else ""


def protocol_title(code: int) -> str:
    protocol = protocol_of(code)
    return protocol.title if protocol else ""


def function_name(code: int, function: int, subfunction: int = ABSENT) -> str:
    if function == ABSENT:
        return "bytes that are no message"
    protocol = protocol_of(code)
    return protocol.function_name(function, subfunction) if protocol else f"function {function}"
