"""The Modbus messages that the simulated master and its unit exchange, and their register map."""

import struct
from dataclasses import dataclass

from coilwarden.simulator.process import Settings

UNIT = 4
READ, WRITE, DIAGNOSTICS, IDENTIFY = 3, 16, 8, 43
PRESSURE_REGISTER, SETTINGS_REGISTER = 3000, 3050
PRESSURE, SETTINGS = struct.Struct(">f"), struct.Struct(">4H6f")
NORMAL = "Normal"


@dataclass(frozen=True)
class Message:
    time_s: float
    is_request: bool
    unit: int
    pdu: bytes  # the function code and its data, as on the wire
    label: str = NORMAL  # or the attack category
    intact: bool = True  # its checksum is right


def read_request() -> bytes:
    return struct.pack(">BHH", READ, PRESSURE_REGISTER, PRESSURE.size // 2)


def read_response(pressure_psi: float) -> bytes:
    return bytes([READ, PRESSURE.size]) + PRESSURE.pack(pressure_psi)


def write_response() -> bytes:
    return struct.pack(">BHH", WRITE, SETTINGS_REGISTER, SETTINGS.size // 2)


def write_request(settings: Settings) -> bytes:
    return write_response() + bytes([SETTINGS.size]) + SETTINGS.pack(*vars(settings).values())


def exception_response(function: int) -> bytes:
    return bytes([function | 0x80, 1])  # illegal function
