"""GOOSE: a relay publishes a data set to a group, at once when it changes and then again and again.

The publisher is the device and the group its master. The unit is the APPID, and the transaction the state number. The
data set is one point, named after its control block.
"""

from typing import NamedTuple

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.records import ABSENT, BAD_FUNCTION, BAD_LENGTH, ETHERNET, READ
from coilwarden.wire.messages import add_message, end_message, set_sender
from coilwarden.wire.octets import big16, byte
from coilwarden.wire.points import begin_values, end_values
from coilwarden.wire.protocols import ber
from coilwarden.wire.protocols.ber import END, Element
from coilwarden.wire.protocols.iec61850_data import add_data_set
from coilwarden.wire.protocols.interface import Protocol
from coilwarden.wire.texts import add_letters, start_text, text_as_address

MANAGEMENT, PUBLICATION = 0, 1
TESTING = 1  # a subfunction
_PDU_AT = 8
_MANAGEMENT_PDU, _PUBLICATION_PDU = 0x60, 0x61
_SIMULATED_AT, _SIMULATED = 4, 0x80
(
    _CONTROL_BLOCK, _TIME_TO_LIVE, _DATA_SET, _IDENTIFIER, _TIME, _STATE, _SEQUENCE, _SIMULATION, _REVISION,
    _NEEDS_COMMISSIONING, _ENTRIES, _VALUES,
) = range(12)  # fmt: skip
_REQUIRED = sum(1 << field for field in (_CONTROL_BLOCK, _TIME_TO_LIVE, _STATE, _SEQUENCE, _VALUES))
_COUNT_MASK = 0xFFFFFFFF


class Publication(NamedTuple):
    is_whole: bool
    control_block: Element
    data_set: Element
    values: Element
    time_to_live_ms: int
    changed_s: int  # when its state last changed, by its own clock
    state: int
    sequence: int
    revision: int
    entries: int
    is_test: bool
    needs_commissioning: bool


@subroutine
def read_publication(frame: Array) -> Publication:
    """The frame's own length is passed over, because a subscriber may do so too."""
    pdu = ber.element_at(frame, _PDU_AT, len(frame))
    control_block = data_set = values = ber.element_at(frame, 0, 0)
    time_to_live_ms = changed_s = state = sequence = revision = entries = seen = 0
    is_test = len(frame) > _SIMULATED_AT and byte(frame, _SIMULATED_AT) & _SIMULATED != 0
    needs_commissioning = False
    field = ber.inside(frame, pdu)
    while field.tag > END:
        which = min(field.number, _VALUES + 1)
        seen |= 1 << which
        if which == _CONTROL_BLOCK:
            control_block = field
        elif which == _DATA_SET:
            data_set = field
        elif which == _VALUES:
            values = field
        elif which == _TIME:
            changed_s = ber.unsigned_of(frame, field) >> 32 & _COUNT_MASK
        elif which != _IDENTIFIER:
            number = ber.unsigned_of(frame, field) & _COUNT_MASK
            time_to_live_ms = number if which == _TIME_TO_LIVE else time_to_live_ms
            state = number if which == _STATE else state
            sequence = number if which == _SEQUENCE else sequence
            revision = number if which == _REVISION else revision
            entries = number if which == _ENTRIES else entries
            is_test |= which == _SIMULATION and number != 0
            needs_commissioning |= which == _NEEDS_COMMISSIONING and number != 0
        field = ber.after(frame, field)
    is_whole = pdu.tag == _PUBLICATION_PDU and seen & _REQUIRED == _REQUIRED
    return Publication(
        is_whole,
        control_block,
        data_set,
        values,
        time_to_live_ms,
        changed_s,
        state,
        sequence,
        revision,
        entries,
        is_test,
        needs_commissioning,
    )


@subkernel
def measure(data: Array, from_client: bool, wary: bool) -> int:
    return len(data)


@subkernel
def _describe(frame: Array, publication: Publication, message: Struct, out: Struct) -> None:
    message.function, message.operation = PUBLICATION, READ
    message.subfunction = TESTING if publication.is_test else ABSENT
    message.transaction = publication.state & 0x7FFFFFFF
    start_text(out)
    add_letters(out, frame[publication.control_block.start : publication.control_block.end])
    begin_values(out, text_as_address(out, message.time_us), False)
    if not add_data_set(frame, ber.inside(frame, publication.values), out):
        message.fault = BAD_LENGTH
    end_values(out)


@subkernel
def decode(frame: Array, packet: Struct, stream: Struct, assembly: Array, out: Struct) -> None:
    publication = read_publication(frame)
    if not publication.is_whole and packet.captured_bytes < packet.payload_bytes:
        out.lost_bytes += len(frame)  # the capture cut it
        return
    message = add_message(stream, packet, len(frame), 0, out)
    set_sender(message, False)
    message.request = False
    if len(frame) <= _PDU_AT:
        message.fault = BAD_LENGTH
    else:
        message.unit = big16(frame, 0)
        if publication.is_whole:
            _describe(frame, publication, message, out)
        elif byte(frame, _PDU_AT) == _MANAGEMENT_PDU:
            message.function = MANAGEMENT
        else:
            message.fault = BAD_LENGTH if byte(frame, _PDU_AT) == _PUBLICATION_PDU else BAD_FUNCTION
    end_message(stream, message, ABSENT, out)


PROTOCOL = Protocol(
    name="goose",
    code=8,
    title="GOOSE",
    transports=(ETHERNET,),
    ether_types=(0x88B8,),
    measure=measure,
    decode=decode,
    functions={MANAGEMENT: "management", PUBLICATION: "publish"},
    subfunctions={PUBLICATION: {TESTING: "publish in test mode"}},
    rates_values=True,
)
