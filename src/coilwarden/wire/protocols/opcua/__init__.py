"""OPC UA in its binary encoding. A message is one service's request or response, in however many chunks.

The function is the number of its encoding, such as 631 for a read and 634 for its response. The handshake has function
0. An encrypted message has no function.
"""

from coilwarden.wire.protocols.interface import LONG_FRAME_BYTES, Protocol
from coilwarden.wire.protocols.opcua.chunks import HANDSHAKES, TYPES, decode, measure, probe
from coilwarden.wire.protocols.opcua.services import FUNCTIONS

PROTOCOL = Protocol(
    name="opcua",
    code=6,
    title="OPC UA",
    ports=(4840,),
    measure=measure,
    decode=decode,
    probe=probe,
    openings=(*(f"{name}F".encode().hex() for name in TYPES), b"MSGC".hex()),
    max_frame_bytes=LONG_FRAME_BYTES,
    functions=FUNCTIONS,
    subfunctions={0: HANDSHAKES},
    rates_values=True,
)
