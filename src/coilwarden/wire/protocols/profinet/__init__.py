"""PROFINET IO: frames on its EtherType, and the calls over UDP that set a connection up.

Whoever sends a cyclic frame provides its data, and so is the device. The receiver is its master.
"""

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel
from coilwarden.traffic.records import ABSENT, BAD_LENGTH, ETHERNET, READ, UDP
from coilwarden.wire.messages import add_message, end_message, set_sender
from coilwarden.wire.octets import big16, byte
from coilwarden.wire.points import append_value, begin_values, end_values
from coilwarden.wire.protocols.interface import Protocol
from coilwarden.wire.protocols.profinet import calls, functions
from coilwarden.wire.protocols.profinet.dcp import read_dcp
from coilwarden.wire.texts import add_letters, start_text, text_as_address

_ID_BYTES, _STATUS_BYTES = 2, 4
_FIRST_CYCLIC, _LAST_CYCLIC = 0x0100, 0xFBFF
_ALARMS = (0xFC01, 0xFE01)
_FIRST_DCP, _LAST_DCP = 0xFEFC, 0xFEFF
_FIRST_DELAY, _LAST_DELAY = 0xFF00, 0xFF5F
_IS_RUNNING = 0x10


@subkernel
def measure(data: Array, from_client: bool, wary: bool) -> int:
    return len(data)


@subkernel
def _read_cyclic(frame: Array, packet: Struct, message: Struct, out: Struct) -> None:
    """Its status is at its end. What the data before that means, only the engineering project knows."""
    message.function, message.operation = functions.CYCLIC, READ
    if packet.captured_bytes < packet.payload_bytes:
        out.lost_bytes += packet.payload_bytes - packet.captured_bytes
        return
    status_at = len(frame) - _STATUS_BYTES
    if status_at < _ID_BYTES:
        message.fault = BAD_LENGTH
        return
    is_running = byte(frame, status_at + 2) & _IS_RUNNING != 0
    message.subfunction = functions.RUN if is_running else functions.STOP
    message.transaction = big16(frame, status_at)
    start_text(out)
    add_letters(out, b"run state")
    begin_values(out, text_as_address(out, message.time_us), False)
    append_value(out, 1.0 if is_running else 0.0)
    end_values(out)


@subkernel
def _read_frame(frame: Array, packet: Struct, stream: Struct, out: Struct) -> None:
    message = add_message(stream, packet, len(frame), 0, out)
    set_sender(message, False)
    message.request, exchange = False, ABSENT
    identifier = big16(frame, 0) if len(frame) >= _ID_BYTES else ABSENT
    if identifier == ABSENT:
        message.fault = BAD_LENGTH
    elif _FIRST_CYCLIC <= identifier <= _LAST_CYCLIC:
        _read_cyclic(frame, packet, message, out)
    elif _FIRST_DCP <= identifier <= _LAST_DCP:
        exchange = read_dcp(frame, packet, stream, message, out)
    elif identifier in _ALARMS:
        message.function = functions.ALARM
    elif identifier < _FIRST_CYCLIC or _FIRST_DELAY <= identifier <= _LAST_DELAY:
        message.function = functions.CLOCK
    else:
        message.function = functions.OTHER_FRAME
    end_message(stream, message, exchange, out)


@subkernel
def decode(frame: Array, packet: Struct, stream: Struct, assembly: Array, out: Struct) -> None:
    if packet.ends.transport == ETHERNET:
        _read_frame(frame, packet, stream, out)
    else:
        calls.read_call(frame, packet, stream, out)


PROTOCOL = Protocol(
    name="profinet",
    code=10,
    title="PROFINET",
    ports=(34964,),
    transports=(UDP, ETHERNET),
    ether_types=(0x8892,),
    measure=measure,
    decode=decode,
    probe=calls.probe,
    openings=calls.OPENINGS,
    functions=functions.FUNCTIONS,
    subfunctions=functions.SUBFUNCTIONS,
)
