"""IEC 61850's MMS, inside TPKT, COTP and OSI's session and presentation layers. It shares port 102 with S7comm."""

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel
from coilwarden.traffic.records import BAD_LENGTH
from coilwarden.wire.messages import add_message
from coilwarden.wire.protocols import ber
from coilwarden.wire.protocols.cotp import MAX_TPKT_BYTES, assemble, measure_tpkt
from coilwarden.wire.protocols.interface import LONG_FRAME_BYTES, Protocol
from coilwarden.wire.protocols.mms import layers
from coilwarden.wire.protocols.mms.functions import FUNCTIONS, SUBFUNCTIONS
from coilwarden.wire.protocols.mms.services import read_pdu


@subkernel
def measure(data: Array, from_client: bool, wary: bool) -> int:
    return measure_tpkt(data, wary, MAX_TPKT_BYTES)


@subkernel
def decode(frame: Array, packet: Struct, stream: Struct, assembly: Array, out: Struct) -> None:
    data = assembly[: assemble(frame, stream.sides[packet.way], assembly, out)]
    if not len(data) or layers.ends_session(data):
        return
    holder = layers.first_holder(data)
    while True:
        pdu = layers.pdu_in(data, holder)
        if pdu.tag <= ber.END:
            add_message(stream, packet, len(data), BAD_LENGTH, out)
            return
        read_pdu(data, pdu, packet, stream, out)
        holder = ber.after(data, holder)
        if holder.tag == ber.END:
            return


PROTOCOL = Protocol(
    name="mms",
    code=7,
    title="MMS",
    ports=(102,),
    measure=measure,
    decode=decode,
    probe=layers.probe,
    openings=layers.OPENINGS,
    max_frame_bytes=LONG_FRAME_BYTES,
    functions=FUNCTIONS,
    subfunctions=SUBFUNCTIONS,
    shares_port=True,
    rates_values=True,
)
