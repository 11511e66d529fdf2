"""A hit is one detector's verdict against one message, connection, flow or row. Incidents are made of them."""

import numpy as np

from coilwarden.base.arrays import Array, layout
from coilwarden.base.errors import InputError
from coilwarden.base.kernels import Struct, subkernel
from coilwarden.traffic.devices import ENDS, copy_ends
from coilwarden.traffic.records import ABSENT

SEVERITIES = ("low", "medium", "high", "critical")
LOW, MEDIUM, HIGH, CRITICAL = range(4)
# Where two findings of an incident are equally severe, the later kind gives it its sentence.
KINDS = (
    *("flow-verdict", "new-request", "new-link", "new-device", "new-kind", "malformed", "new-master", "verdict"),
    *("stuck", "leap", "relation", "combination", "off-step", "unseen-value", "out-of-range", "limit"),
    *("exceptions", "rate", "silence", "all-silent", "new-command", "sweep", "flood", "scan"),
    *("restart", "listen-only", "download", "stop", "tap-silent", "packets-dropped", "test"),
)
(
    FLOW_VERDICT, NEW_REQUEST, NEW_LINK, NEW_DEVICE, NEW_KIND, MALFORMED, NEW_MASTER, VERDICT,
    STUCK, LEAP, RELATION, COMBINATION, OFF_STEP, UNSEEN_VALUE, OUT_OF_RANGE, LIMIT,
    EXCEPTIONS, RATE, SILENCE, ALL_SILENT, NEW_COMMAND, SWEEP, FLOOD, SCAN,
    RESTARTED, SILENCED, DOWNLOADED, STOPPED, TAP_SILENT, PACKETS_DROPPED, TEST,
) = range(len(KINDS))  # fmt: skip
ABOUT_REQUESTS = (NEW_REQUEST, NEW_MASTER, NEW_COMMAND)
# How far a request departs from its sender's role, in `detail`.
NEW_POINTS, NEW_FUNCTION, NEW_TARGET, NEW_OPERATION, STRANGER = range(5)
OF_CONNECTIONS, OF_PACKETS, OF_REQUESTS = range(3)  # what a flood is made of, in `detail`
NAMED_DEVICE = 0x0100 << 48  # from IPv6's discard prefix: the other half of such an address is a table's device

HIT = layout(
    ends=ENDS,  # from whoever caused it; an address of zero is "many" or "none"
    number="i8",  # a frame, or a table's row
    time_us="i8",
    due_us="i8",  # when it could be known, which orders hits however they were batched
    address="i8",
    value="f8",
    low="f8",  # with `high`, what was expected
    high="f8",
    weight="i4",  # records that it stands for; -1 takes one back
    support="i4",  # records that its finding needs to be more than a note
    row="i4",  # its message's place in the batch
    detail="i4",  # a class, a channel, a fault or a departure, by kind
    subfunction="i4",
    unit="i4",
    block="i4",
    count="i4",
    function="i2",
    area="i2",
    step="u1",
    kind="u1",
    severity="u1",
    model="u1",
    protocol="u1",
    operation="u1",
    from_device="u1",
)


def parse_severity(name: str, option: str) -> int:
    if name.lower() not in SEVERITIES:
        raise InputError(f"{option} must be one of {', '.join(SEVERITIES)}, not {name!r}.")
    return SEVERITIES.index(name.lower())


def plain_hits(count: int, kind: int, severity: int | Array, time_us: int | Array) -> Array:
    hits = np.zeros(count, HIT)
    hits["kind"], hits["severity"], hits["time_us"], hits["due_us"], hits["weight"] = (
        kind,
        severity,
        time_us,
        time_us,
        1,
    )
    for name in ("row", "function", "unit", "area"):
        hits[name] = ABSENT
    return hits


class HitBuffer:
    """Room for a kernel's hits, which is reused from batch to batch."""

    def __init__(self) -> None:
        self._hits = np.zeros(0, HIT)

    def room(self, count: int) -> Array:
        if len(self._hits) < count:
            self._hits = np.zeros(2 * count, HIT)
        return self._hits


@subkernel
def is_about_values(kind: int) -> bool:
    return STUCK <= kind <= LIMIT


@subkernel
def start_hit(hit: Struct, kind: int, severity: int, ends: Struct, number: int, time_us: int) -> None:
    copy_ends(hit.ends, ends, False)
    hit.kind, hit.severity, hit.number, hit.time_us, hit.due_us, hit.weight = (
        kind,
        severity,
        number,
        time_us,
        time_us,
        1,
    )
    hit.row = hit.function = hit.subfunction = hit.unit = hit.area = ABSENT
    hit.support = hit.detail = hit.model = hit.protocol = hit.operation = hit.from_device = 0
    hit.address = hit.block = hit.count = hit.step = 0
    hit.value = hit.low = hit.high = np.nan


@subkernel
def blame_device(hit: Struct) -> None:
    copy_ends(hit.ends, hit.ends, True)
    hit.from_device = True


@subkernel
def start_message_hit(hit: Struct, kind: int, severity: int, message: Struct, row: int, spans: Array) -> None:
    start_hit(hit, kind, severity, message.ends, message.number, message.time_us)
    if not message.from_master:
        blame_device(hit)
    hit.row, hit.protocol, hit.operation, hit.unit = row, message.protocol, message.operation, message.unit
    hit.function, hit.subfunction = message.function, message.subfunction
    if message.spans:
        span = spans[message.first_span + (message.spans - 1) * spans[message.first_span + message.spans - 1].written]
        hit.area, hit.block, hit.address, hit.count, hit.step = (
            span.area,
            span.block,
            span.address,
            span.count,
            span.step,
        )
