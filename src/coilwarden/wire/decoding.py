"""What every protocol module is handed, and answers with.

A module has three functions. `measure(data, from_client, wary)` gives the length of the frame that `data` starts with,
or MORE, or BAD; `wary` is set where the start is a guess. `describe(pdu, message)` fills in the header, and gives a
number that a request shares with its response, or ABSENT. `read_points(pdu, message, asked, out)` adds the points.
"""

from coilwarden.base.arrays import layout
from coilwarden.base.hash_table import FIRST_SLOT, NODE
from coilwarden.base.kernels import Struct, subkernel
from coilwarden.traffic.records import ABSENT, MESSAGE, SPAN

MORE, BAD = 0, -1
MAX_OPEN_REQUESTS = 16_384
MAX_ASKED_SPANS = 20  # S7's own limit
# What one packet of 64 KB can come to, at worst.
PACKET_MESSAGES, PACKET_SPANS, PACKET_VALUES = 16_384, 98_304, 655_360
BATCH_MESSAGES, BATCH_SPANS, BATCH_VALUES = 65_536, 131_072, 1_048_576

ASKED = layout(
    number="i8",
    time_us="i8",
    subfunction="i4",
    function="i2",
    operation="u1",
    span_count="u1",
    spans=(SPAN, MAX_ASKED_SPANS),
)
DECODED = layout(
    message_count="i8",
    span_count="i8",
    value_count="i8",
    streams_begun="i8",
    lost_bytes="i8",
    repeated_segments="i8",
    requests=(NODE, FIRST_SLOT + MAX_OPEN_REQUESTS),
    asked=(ASKED, FIRST_SLOT + MAX_OPEN_REQUESTS),  # row 0 stays empty, for a response with no request
    messages=(MESSAGE, BATCH_MESSAGES + PACKET_MESSAGES),
    spans=(SPAN, BATCH_SPANS + PACKET_SPANS),
    values=("f8", BATCH_VALUES + PACKET_VALUES),
)


@subkernel
def name_points(out: Struct, area: int, block: int, address: int, count: int, written: bool) -> Struct:
    span = out.spans[out.span_count]
    out.span_count += 1
    span.area, span.block, span.address, span.count = area, block, address, count
    span.step, span.written, span.first_value = 1, written, ABSENT
    return span


@subkernel
def give_points(out: Struct, area: int, block: int, address: int, count: int, written: bool) -> Struct:
    """Points whose values are added next."""
    span = name_points(out, area, block, address, count, written)
    span.first_value = out.value_count
    return span


@subkernel
def add_value(out: Struct, value: float) -> None:
    out.values[out.value_count] = value
    out.value_count += 1


@subkernel
def name_asked_points(out: Struct, asked: Struct) -> None:
    for at in range(asked.span_count):
        span = asked.spans[at]
        name_points(out, span.area, span.block, span.address, span.count, span.written != 0).step = span.step
