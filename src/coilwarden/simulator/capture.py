"""The simulated plant on the wire: its master and unit, a historian, and now and then an intruder's laptop."""

import heapq
import itertools
import struct
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from coilwarden.base.files import replacing, write_text
from coilwarden.simulator import messages
from coilwarden.simulator.messages import NORMAL, READ, UNIT, Message
from coilwarden.simulator.network import Connection, modbus_frame
from coilwarden.simulator.process import Settings
from coilwarden.simulator.simulation import START_S, simulate
from coilwarden.simulator.tank import POLL_S, TankReading, simulate_tank
from coilwarden.traffic.records import ACK, RST, SECOND_US, SYN
from coilwarden.wire import pcap

MASTER, HISTORIAN, CONTROLLER, INTRUDER = "10.20.0.10", "10.20.0.11", "10.20.0.40", "10.20.0.66"
TANK_CONTROLLER = "10.20.0.41"
MODBUS_PORT, HISTORIAN_POLLS = 502, 15
SCAN, ROGUE_WRITE = "Scan", "RogueWrite"
_FRAME_GAP_US = 180
TAGS = f"""\
device,unit,area,address,name,type,units
{MASTER},,,,control room,,
{HISTORIAN},,,,historian,,
{CONTROLLER},,,,pipeline controller,,
{CONTROLLER},{UNIT},holding register,{messages.PRESSURE_REGISTER},pipeline pressure,float32,psi
""" + "".join(
    f"{CONTROLLER},{UNIT},holding register,{messages.SETTINGS_REGISTER + offset},{rest}\n"
    for offset, rest in {
        **{0: "control scheme,uint16,", 1: "mode,uint16,", 2: "pump,uint16,", 3: "solenoid,uint16,"},
        **{4: "pressure set point,float32,psi", 6: "gain,float32,", 8: "reset rate,float32,", 10: "rate,float32,"},
        **{12: "deadband,float32,psi", 14: "cycle time,float32,s"},
    }.items()
)
TANK_TAGS = f"""\
{TANK_CONTROLLER},,,,tank controller,,
{TANK_CONTROLLER},{UNIT},holding register,0,tank level,uint16,mm
{TANK_CONTROLLER},{UNIT},holding register,1,tank pump,uint16,
{TANK_CONTROLLER},{UNIT},holding register,2,inflow,uint16,l/min
{TANK_CONTROLLER},{UNIT},holding register,3,outflow,uint16,l/min
{TANK_CONTROLLER},{UNIT},holding register,4,pump pressure,uint16,mbar
"""


class Frame(NamedTuple):
    time_us: int
    data: bytes
    label: str = NORMAL


def _burst(start_us: int, frames: list[bytes], label: str = NORMAL) -> Iterator[Frame]:
    return (Frame(start_us + _FRAME_GAP_US * at, data, label) for at, data in enumerate(frames))


def _exchange(client: str, client_port: int, request: bytes, response: bytes) -> list[bytes]:
    connection = Connection(client, CONTROLLER, MODBUS_PORT, client_port)
    frames = connection.open()
    frames += [
        connection.segment(by_client, modbus_frame(1, UNIT, pdu))
        for by_client, pdu in ((True, request), (False, response))
    ]
    return frames + connection.close()


def _polling(plant: Iterable[Message], start_us: int) -> Iterator[Frame]:
    connection, transaction, readings = Connection(MASTER, CONTROLLER, MODBUS_PORT), 0, 0
    yield from _burst(start_us, connection.open())
    for message in plant:
        transaction += message.is_request
        # TCP has checksums of its own, so here a jammed message has the wrong byte count.
        pdu = message.pdu if message.intact else message.pdu[:5] + b"\xff" + message.pdu[6:]
        time_us = start_us + round((message.time_s - START_S) * SECOND_US)
        yield Frame(
            time_us, connection.segment(message.is_request, modbus_frame(transaction, message.unit, pdu)), message.label
        )
        if pdu[0] == READ and not message.is_request and message.label == NORMAL:
            readings += 1
            if not readings % HISTORIAN_POLLS:
                client_port = 50_000 + readings // HISTORIAN_POLLS % 10_000
                yield from _burst(time_us + 20_000, _exchange(HISTORIAN, client_port, messages.read_request(), pdu))


def _tank_polling(readings: Iterable[tuple[TankReading, str]], start_us: int) -> Iterator[Frame]:
    connection = Connection(MASTER, TANK_CONTROLLER, MODBUS_PORT, 49_300)
    registers = len(TankReading._fields)
    request = struct.pack(">BHH", READ, 0, registers)
    yield from _burst(start_us, connection.open())
    for poll, (reading, label) in enumerate(readings, 1):
        time_us = start_us + poll * POLL_S * SECOND_US
        response = struct.pack(f">BB{registers}H", READ, 2 * registers, *reading)
        yield Frame(time_us, connection.segment(True, modbus_frame(poll, UNIT, request)))
        yield Frame(time_us + 8000, connection.segment(False, modbus_frame(poll, UNIT, response)), label)


def _intrusions(start_us: int, duration_s: float, every_s: float) -> Iterator[Frame]:
    for number in itertools.takewhile(lambda number: (number + 0.5) * every_s < duration_s, itertools.count()):
        at_us = start_us + round((number + 0.5) * every_s * SECOND_US)
        if number % 2:
            request = messages.write_request(Settings(setpoint_psi=19.5))
            yield from _burst(
                at_us, _exchange(INTRUDER, 41_000 + number % 9000, request, messages.write_response()), ROGUE_WRITE
            )
        else:
            probes = [Connection(INTRUDER, CONTROLLER, port, 40_000) for port in range(1, 200)]
            frames = [probe.segment(*turn) for probe in probes for turn in ((True, b"", SYN), (False, b"", RST | ACK))]
            yield from _burst(at_us, frames, SCAN)


def simulate_frames(
    duration_s: float,
    seed: int = 0,
    *,
    attack_every_s: float | None = None,
    start_s: float = START_S,
    tank_attacks: Sequence[str] | None = None,
) -> Iterator[Frame]:
    """In time order. An attacker in the middle strikes about every `attack_every_s`; the laptop, a third as often.

    Given `tank_attacks`, even none, the plant has its tank too.
    """
    start_us, calm_polls = round(start_s * SECOND_US), max(2, round((attack_every_s or 0) / 2))
    polling = _polling(simulate(duration_s, seed, attacks=bool(attack_every_s), calm_polls=calm_polls), start_us)
    intrusions = _intrusions(start_us, duration_s, 3 * attack_every_s) if attack_every_s else ()
    tank = () if tank_attacks is None else _tank_polling(simulate_tank(duration_s, seed, tank_attacks), start_us)
    return heapq.merge(polling, intrusions, tank)


def write_capture(frames: Iterable[Frame], path: Path, labels: Path | None = None) -> None:
    attacks = ["frame,label\n"]
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(pcap.file_header())
        for number, frame in enumerate(frames, 1):
            file.write(pcap.record(frame.time_us, frame.data))
            if frame.label != NORMAL:
                attacks.append(f"{number},{frame.label}\n")
    if labels:
        write_text(labels, "".join(attacks))
