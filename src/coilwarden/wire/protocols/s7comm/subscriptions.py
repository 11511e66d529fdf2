"""S7comm's cyclic services. An HMI names its items once, and the PLC then sends bare values under a job's number."""

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.records import ABSENT, OTHER_AREA
from coilwarden.wire.messages import keep_in_session, kept_in_session
from coilwarden.wire.octets import byte
from coilwarden.wire.points import name_asked_points, name_points
from coilwarden.wire.protocols.s7comm.items import name_items, read_items

_COUNT_AT, _VALUES_AT, _ITEMS_AT = 1, 2, 4


@subkernel
def _keep(job: int, items: int, message: Struct, out: Struct) -> None:
    spans = out.span_count - message.first_span
    head = keep_in_session(out, job, message.time_us).numbers
    head[0] = items
    head[1] = spans
    for at in range(spans):
        span = out.spans[message.first_span + at]
        kept = keep_in_session(out, hash_table.mixed(job, at), message.time_us).numbers
        kept[0] = span.address
        kept[1] = span.block
        kept[2] = span.count
        kept[3] = span.area | span.step << 8 | span.integer_bytes << 16 | span.item_spans << 24


@subkernel
def _recall(job: int, items: int, message: Struct, out: Struct) -> bool:
    """Name the job's points, and say whether all are known."""
    head = kept_in_session(out, job, message.time_us)
    if not head.is_kept or head.numbers[0] != items:
        return False
    for at in range(head.numbers[1]):
        entry = kept_in_session(out, hash_table.mixed(job, at), message.time_us)
        if not entry.is_kept:
            return False
        kept = entry.numbers
        span = name_points(out, kept[3] & 0xFF, kept[1], kept[0], kept[2], False)
        span.step = kept[3] >> 8 & 0xFF
        span.integer_bytes = kept[3] >> 16 & 0xFF
        span.item_spans = kept[3] >> 24
    return True


@subroutine
def read_subscription(
    payload: Array, number: int, is_pushed: bool, message: Struct, asked: Struct, stream: Struct, out: Struct
) -> None:
    job = hash_table.mixed(stream.identity, number)
    items = byte(payload, _COUNT_AT) if len(payload) > _COUNT_AT else 0
    if message.request:
        name_items(payload[_ITEMS_AT:], items, False, message, out)
        return
    if not is_pushed:  # with no request it has no points, and so forgets what its number stood for
        name_asked_points(out, asked)
        _keep(job, items if asked.number else ABSENT, message, out)
    elif not _recall(job, items, message, out):
        out.span_count = message.first_span
        name_points(out, OTHER_AREA, 0, ABSENT, 0, False)
        out.lost_bytes += len(payload)
        return
    read_items(payload[_VALUES_AT:], message, out)
