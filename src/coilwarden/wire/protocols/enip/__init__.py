"""EtherNet/IP, with CIP and PCCC inside. A message is one encapsulated command, or one datagram of cyclic I/O.

The function is the most serious CIP service in it, and the subfunction the class of that service's object. A command
that carries no CIP is its own function, with subfunction 0.
"""

from coilwarden.traffic.records import TCP, UDP
from coilwarden.wire.protocols.enip.encapsulation import MAX_FRAME_BYTES, decode, measure, probe
from coilwarden.wire.protocols.enip.names import FUNCTIONS, SUBFUNCTIONS
from coilwarden.wire.protocols.interface import Protocol

PROTOCOL = Protocol(
    name="enip",
    code=5,
    title="EtherNet/IP",
    ports=(44818,),  # cyclic I/O is known by its content, because SSH servers like its port too
    transports=(TCP, UDP),
    measure=measure,
    decode=decode,
    probe=probe,
    openings=(
        "65 00 04 00",
        "6f 00 ?? ?? ?? ?? ?? ?? 00 00 00 00",
        "70 00 ?? ?? ?? ?? ?? ?? 00 00 00 00",
        "02 00 02 80 08 00",
    ),
    max_frame_bytes=MAX_FRAME_BYTES,
    functions=FUNCTIONS,
    subfunctions=SUBFUNCTIONS,
)
