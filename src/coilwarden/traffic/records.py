"""What the wire yields: packets, connection events, protocol messages and flows.

They are structured arrays, so kernels fill and read them in place. A frame's `number` counts from 1 over a whole stream
of files. Baselines store the codes of protocols, operations and areas, so those are only ever added to.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from coilwarden.base.arrays import Array, layout
from coilwarden.base.kernels import Struct
from coilwarden.traffic.devices import DEVICE_KEY, ENDS
from coilwarden.traffic.gaps import Gap
from coilwarden.traffic.sightings import SENDER, SIGHTING
from coilwarden.traffic.summary import summarise
from coilwarden.traffic.transfers import TRANSFER

SECOND_US = 1_000_000
ICMP, TCP, UDP, ICMP6, SCTP = 1, 6, 17, 58, 132
ETHERNET = 255  # as a transport: a frame that is not IP. Its ends are MAC addresses, and both ports its EtherType
FIN, SYN, RST, PSH, ACK, URG, ECE, CWR = (1 << bit for bit in range(8))

OPERATIONS = ("other", "read", "write", "control", "program")
OTHER, READ, WRITE, CONTROL, PROGRAM = range(5)
# What a request does beyond its operation. `commands.py` says what each means. Baselines store these codes too.
(
    NO_EFFECT, HOUSEKEEPING, UPLOAD, STOP, RESTART, LISTEN_ONLY, DOWNLOAD,
    MODE_CHANGE, FIRMWARE_CHANGE, ADDRESS_CHANGE, FACTORY_RESET, FILE_DELETION, FILE_WRITE, NODE_CHANGE, NO_SECURITY,
    TIME_SYNC, SET_CLOCK, PASSWORD, FORCE, MODIFY_VARIABLE, DISABLE_REPORTS, CLEAR_COUNTERS, CONFIGURE,
) = range(23)  # fmt: skip
# What a device says of a value. One that is not good is no measurement.
QUALITIES = ("good", "invalid", "stale", "offline")
GOOD, INVALID, STALE, OFFLINE = range(len(QUALITIES))
SELECT, EXECUTE = 1, 2
FAULTS = (
    *("", "not a message", "wrong length", "illegal value", "illegal function", "wrong checksum"),
    *("checksum left on", "unknown object"),
)
UNFRAMED, BAD_LENGTH, BAD_VALUE, BAD_FUNCTION, BAD_CHECKSUM, CHECKSUM_LEFT_ON, UNKNOWN_OBJECT = range(1, len(FAULTS))

AREAS = (
    *("column", "coil", "discrete input", "holding register", "input register", "file record"),
    *("binary input", "double-bit input", "binary output", "counter", "frozen counter", "analog input"),
    *("frozen analog input", "analog output", "class", "object group", "information object"),
    *("input byte", "output byte", "flag byte", "data block byte", "input bit", "output bit", "flag bit"),
    *("data block bit", "timer", "program block", "other area", "named point"),
)
(
    COLUMN, COIL, DISCRETE_INPUT, HOLDING_REGISTER, INPUT_REGISTER, FILE_RECORD,
    BINARY_INPUT, DOUBLE_BIT_INPUT, BINARY_OUTPUT, COUNTER, FROZEN_COUNTER, ANALOG_INPUT,
    FROZEN_ANALOG_INPUT, ANALOG_OUTPUT, DATA_CLASS, OBJECT_GROUP, INFORMATION_OBJECT,
    INPUT_BYTE, OUTPUT_BYTE, FLAG_BYTE, DATA_BLOCK_BYTE, INPUT_BIT, OUTPUT_BIT, FLAG_BIT,
    DATA_BLOCK_BIT, TIMER, PROGRAM_BLOCK, OTHER_AREA, NAMED_POINT,
) = range(len(AREAS))  # fmt: skip
ABSENT = -1

FRAME = layout(number="i8", time_us="i8", at="i4", captured_bytes="i4", wire_bytes="i4", link="i4")
PACKET = layout(
    ends=ENDS,  # for ICMP, the ports are its type and code
    number="i8",
    time_us="i8",
    key="i8",  # the same for both directions of a connection
    ethernet_at="i4",  # ABSENT if it has no Ethernet header
    ip_at="i4",  # ABSENT if it is not IP
    sequence="u4",
    acknowledged="u4",
    payload_at="i4",
    payload_bytes="i4",  # on the wire
    captured_bytes="i4",
    padding_bytes="i4",
    window="u2",
    vlan="u2",  # the innermost; 0 if untagged
    mark="u2",  # set by whoever labels packets, and handed on to their messages and flows
    header_bytes="u1",
    flags="u1",
    protocol="u1",  # that its stream is decoded with, or 0
    from_client="u1",  # of that stream
    way="u1",  # 0 or 1, opposite for the two directions
)

OPENED, ESTABLISHED, BURST = range(3)
UNREAD_REQUEST, UNREAD_ANSWER = 3, 4  # only in `Traffic.unread`, whose ends go from the master to the device
BURST_PACKETS = 5000
CONTACT = layout(
    ends=ENDS,  # from the client to the server
    number="i8",
    time_us="i8",
    source_mac="i8",
    target_mac="i8",
    took_us="i8",  # of a burst
    event="u1",
    attempt="u1",  # its start was seen, and the client asked for it
    is_guessed="?",  # which end is the client, because it was joined midway and its ports do not tell
    is_only_end="?",  # all that was seen of it is that it closes
)

SPAN = layout(
    address="i8",  # ABSENT for a whole area, or for values whose request was not seen
    block="i4",  # an S7 data block, a Modbus file, or a DNP3 group
    count="i4",
    first_value="i4",  # ABSENT if the points are only named
    area="u1",
    step="u1",  # between the addresses of its points
    written="u1",
    quality="u1",  # of all its values
    integer_bytes="u1",  # 2 or 4 if each value is so many bytes of memory, which may hold another type
    item_spans="u1",  # for the protocol: how many spans, from this one on, were asked for as one item
)
MESSAGE = layout(
    ends=ENDS,  # from the master to the device, whichever sent this
    number="i8",  # of the frame that completed it
    time_us="i8",
    request_number="i8",  # 0 for a response that was not paired
    response_us="i4",
    subfunction="i4",
    unit="i4",
    transaction="i4",
    exception="i4",
    length="i4",
    first_span="i4",
    spans="i4",
    first_value="i4",
    values="i4",
    function="i2",
    mark="u2",
    protocol="u1",
    from_master="u1",
    request="u1",
    operation="u1",
    effect="u1",
    fault="u1",
    quirk="u1",  # one of FAULTS, which left no doubt about what was read
    maintenance="u1",  # its function is for looking after the device, and no part of everyday polling
    is_unasked="u1",  # a response of a kind that has a request, but none was waiting
    counter_bits="u1",  # of `transaction`, if its sender counts that up from message to message; else 0
    stage="u1",  # SELECT or EXECUTE, of a command that must be selected first
    two_way="u1",  # the tap sees both directions of its connection
)
ATTRIBUTES = ("name", "vendor", "model", "order number", "serial number", "firmware", "description")
NAME, VENDOR, MODEL, ORDER_NUMBER, SERIAL_NUMBER, FIRMWARE, DESCRIPTION = range(len(ATTRIBUTES))
MAX_STATEMENT_BYTES = 128

# What a device says about itself.
STATEMENT = layout(
    device=DEVICE_KEY,
    number="i8",
    time_us="i8",
    about="u1",  # one of ATTRIBUTES
    length="u1",
    letters=("u1", MAX_STATEMENT_BYTES),
)

FLOW = layout(
    ends=ENDS,
    first_number="i8",
    last_number="i8",
    start_us="i8",
    end_us="i8",
    icmp_type="i2",
    icmp_code="i2",
    transport="u1",  # `ends` has the dialect's, which may be 0
    mark="u2",
)


_KINDS: dict[str, Any] = {
    **{"data": "u1", "frames": FRAME, "packets": PACKET, "contacts": CONTACT, "unread": CONTACT},
    **{"messages": MESSAGE, "spans": SPAN, "values": "f8", "statements": STATEMENT},
    **{"sightings": SIGHTING, "senders": SENDER, "transfers": TRANSFER},
}
_NOTHING = {name: np.zeros(0, kind) for name, kind in _KINDS.items()}
END_OF_TIME_US = 1 << 61


@dataclass(frozen=True)
class Traffic:
    """One batch. Its arrays are reused for the next, so whoever keeps any of them copies it."""

    clock_us: int
    data: Array
    frames: Array
    packets: Array
    contacts: Array
    messages: Array
    spans: Array
    values: Array
    statements: Array
    unread: Array  # industrial data that was sent, but that the tap cut short or missed
    sightings: Array
    senders: Array  # the tap's own table of the latest use of each address, and no part of this batch
    transfers: Array
    gap: Gap | None = None  # between the last batch and this one

    @classmethod
    def of(cls, clock_us: int, **arrays: Array) -> Traffic:
        """With no rows in the arrays that are not given."""
        return cls(clock_us, gap=None, **_NOTHING | arrays)

    @cached_property
    def summary(self) -> Struct:
        return summarise(self.frames, self.messages)

    def arrays(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _KINDS}

    def split(self, time_us: int) -> tuple[Traffic, Traffic]:
        """Before the first frame at or after this time, and from it on."""
        later = self.frames["time_us"] >= time_us
        number = self.frames["number"][later.argmax()] if later.any() else END_OF_TIME_US
        numbered = ("frames", "packets", "contacts", "messages", "statements", "unread", "sightings", "transfers")
        parts = {name: getattr(self, name) for name in numbered}
        cuts = {name: np.searchsorted(rows["number"], number) for name, rows in parts.items()}
        before = replace(self, clock_us=time_us, **{name: rows[: cuts[name]] for name, rows in parts.items()})
        return before, replace(self, gap=None, **{name: rows[cuts[name] :] for name, rows in parts.items()})

    def times_us(self) -> Array:
        """The first and the latest of its frames; or those of its messages, in a batch that has nothing else."""
        if len(self.frames):
            return np.array([self.frames["time_us"][0], self.summary["latest_us"]])
        return self.messages["time_us"]

    def where(self, contacts: Array, messages: Array) -> Traffic:
        return replace(self, contacts=self.contacts[contacts], messages=self.messages[messages])


@dataclass(frozen=True)
class Flows:
    """Flows that have ended. The arrays are reused, as those of `Traffic` are."""

    dialect: str
    heads: Array
    features: Array  # float64, flows x the dialect's columns
