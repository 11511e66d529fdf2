"""A hit is one check's verdict against one message, connection, flow or row. Events are made of them."""

import numpy as np

from coilwarden.base.arrays import Array, layout, reserved
from coilwarden.base.errors import InputError
from coilwarden.base.kernels import Struct, subkernel
from coilwarden.traffic.devices import DEVICE_KEY, ENDS, copy_ends, set_device
from coilwarden.traffic.records import ABSENT

SEVERITIES = ("low", "medium", "high", "critical")
LOW, MEDIUM, HIGH, CRITICAL = range(4)
NAMED_DEVICE = 0x0100 << 48  # from IPv6's discard prefix: the other half of such an address is a table's device

HIT = layout(
    ends=ENDS,  # from whoever caused it; an address of zero is "many" or "none"
    posed_as=DEVICE_KEY,  # whose address the source used, if not its own
    number="i8",  # a frame, or a table's row
    time_us="i8",
    due_us="i8",  # when it could be known, which orders hits however they were batched
    address="i8",
    value="f8",
    low="f8",  # with `high`, what was expected
    high="f8",
    weight="i4",  # records that it stands for; -1 takes one back; 0 says that its cause goes on, or has ended
    support="i4",  # records that its event needs to be more than a note
    row="i4",  # its message's place in the batch
    first_written="i4",  # the place in the batch of the `count` values that it wrote, or ABSENT
    detail="i4",  # a class, a channel, a fault or a departure, by kind
    subfunction="i4",
    unit="i4",
    block="i4",
    count="i4",
    function="i2",
    area="i2",
    step="u1",
    integer_bytes="u1",
    kind="u1",  # its signature
    severity="u1",
    model="u1",  # the place of its check among those that run
    protocol="u1",
    operation="u1",
    from_device="u1",
    ended="u1",
    borrowed="u1",  # it was done under the address `posed_as`, which is the source too if the machine is unknown
)


def parse_severity(name: str, option: str) -> int:
    if name.lower() not in SEVERITIES:
        raise InputError(f"{option} must be one of {', '.join(SEVERITIES)}, not {name!r}.")
    return SEVERITIES.index(name.lower())


def plain_hits(count: int, kind: int, severity: int | Array, time_us: int | Array) -> Array:
    hits = np.zeros(count, HIT)
    hits["kind"] = kind
    hits["severity"] = severity
    hits["time_us"] = hits["due_us"] = time_us
    hits["weight"] = 1
    for name in ("row", "first_written", "function", "unit", "area"):
        hits[name] = ABSENT
    return hits


class HitBuffer:
    """Room for a kernel's hits, which is reused from batch to batch."""

    def __init__(self) -> None:
        self._hits = np.zeros(0, HIT)

    def room(self, count: int) -> Array:
        if len(self._hits) < count:
            self._hits = reserved(2 * count, HIT)
        return self._hits


@subkernel
def start_hit(hit: Struct, kind: int, severity: int, ends: Struct, number: int, time_us: int) -> None:
    copy_ends(hit.ends, ends, False)
    set_device(hit.posed_as, 0, 0, 0)
    hit.kind = kind
    hit.severity = severity
    hit.number = number
    hit.time_us = hit.due_us = time_us
    hit.weight = 1
    hit.borrowed = False
    hit.row = hit.first_written = hit.function = hit.subfunction = hit.unit = hit.area = ABSENT
    hit.support = hit.detail = hit.model = hit.protocol = hit.operation = hit.from_device = hit.ended = 0
    hit.address = hit.block = hit.count = hit.step = hit.integer_bytes = 0
    hit.value = hit.low = hit.high = np.nan


@subkernel
def blame_device(hit: Struct) -> None:
    copy_ends(hit.ends, hit.ends, True)
    hit.from_device = True


@subkernel
def mark_ended(hit: Struct) -> None:
    """Turn a hit into the news that its cause is over. It counts for nothing, and is against no record."""
    hit.weight = 0
    hit.row = ABSENT
    hit.ended = True


@subkernel
def set_points(hit: Struct, span: Struct) -> None:
    hit.area = span.area
    hit.block = span.block
    hit.address = span.address
    hit.count = span.count
    hit.step = span.step
    hit.integer_bytes = span.integer_bytes
    hit.first_written = span.first_value if span.written else ABSENT


@subkernel
def start_message_hit(hit: Struct, kind: int, severity: int, message: Struct, row: int, spans: Array) -> None:
    """Its points are the message's last if they are written, and else its first."""
    start_hit(hit, kind, severity, message.ends, message.number, message.time_us)
    if not message.from_master:
        blame_device(hit)
    hit.row = row
    hit.protocol = message.protocol
    hit.operation = message.operation
    hit.unit = message.unit
    hit.function = message.function
    hit.subfunction = message.subfunction
    if message.spans:
        last = message.first_span + message.spans - 1
        set_points(hit, spans[last if spans[last].written else message.first_span])
