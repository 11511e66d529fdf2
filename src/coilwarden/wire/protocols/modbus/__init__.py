"""Modbus, with its TCP header or in a serial line's RTU frames. Modbus ASCII is not read."""

from dataclasses import replace

from coilwarden.traffic.records import TCP, UDP
from coilwarden.wire.effects import names_of
from coilwarden.wire.protocols.interface import Protocol
from coilwarden.wire.protocols.modbus import functions, mbap, rtu

_WITH_HEADER = Protocol(
    name="modbus",
    code=1,
    title="Modbus",
    ports=(502,),
    measure=mbap.measure,
    decode=mbap.decode,
    probe=mbap.probe,
    openings=("?? ?? 00 00 00 ??",),
    header_bytes=mbap.HEADER_BYTES + 1,
    functions=names_of(functions.FUNCTIONS),
    subfunctions={code: names_of(finer) for code, finer in functions.SUBFUNCTIONS.items()},
    transports=(TCP, UDP),
)
_RTU = replace(
    _WITH_HEADER,
    code=254,
    measure=rtu.measure,
    decode=rtu.decode,
    probe=rtu.probe,
    openings=("?? 0?", "?? 1?"),
    header_bytes=0,
    max_frame_bytes=rtu.MAX_FRAME_BYTES,
)
PROTOCOL = replace(_WITH_HEADER, other_framings=(_RTU,))
