"""For protocol modules: the points of the current message, and their values."""

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, slicer, subkernel, subroutine
from coilwarden.traffic.records import ABSENT, GOOD, NAMED_POINT
from coilwarden.wire.messages import asked_spans


@subkernel
def name_points(out: Struct, area: int, block: int, address: int, count: int, written: bool) -> Struct:
    if out.span_count == len(out.spans):
        out.span_count -= 1
        out.is_overfull = True
    span = out.spans[out.span_count]
    out.span_count += 1
    span.area, span.block, span.address, span.count = area, block, address, count
    span.step, span.written, span.first_value = 1, written, ABSENT
    span.quality = GOOD
    span.integer_bytes = span.item_spans = 0
    return span


@subkernel
def give_points(out: Struct, area: int, block: int, address: int, count: int, written: bool) -> Struct:
    """Points whose values are added next, exactly `count` of them."""
    span = name_points(out, area, block, address, count, written)
    span.first_value = out.value_count
    return span


@subkernel
def add_value(out: Struct, value: float) -> None:
    if out.value_count == len(out.values):
        out.is_overfull = True
        return
    out.values[out.value_count] = value
    out.value_count += 1


@subroutine
def _change_quality(out: Struct, quality: int) -> None:
    """A span has one quality, so the points that have no value yet become a span of their own."""
    span = out.spans[out.span_count - 1]
    given = out.value_count - span.first_value
    if given:
        address = ABSENT if span.address == ABSENT else span.address + given * span.step
        rest = give_points(
            out, np.int64(span.area), np.int64(span.block), address, span.count - given, span.written != 0
        )
        rest.step = span.step
        span.count = given
    out.spans[out.span_count - 1].quality = quality


@subkernel
def add_rated_value(out: Struct, value: float, quality: int) -> None:
    """The next value of the points that were given last, with what its device says of it, such as GOOD or STALE."""
    if quality != out.spans[out.span_count - 1].quality:
        _change_quality(out, quality)
    add_value(out, value)


@slicer
def add_values(out: Struct, count: int) -> Array:
    """Room for so many values, to be filled in. It is shorter if the batch has no more."""
    values = out.values[out.value_count : out.value_count + count]
    out.value_count += len(values)
    out.is_overfull |= len(values) < count
    return values


@subkernel
def name_asked_points(out: Struct, asked: Struct) -> None:
    for span in asked_spans(asked, out):
        named = name_points(out, span.area, span.block, span.address, span.count, span.written != 0)
        named.step = span.step
        named.integer_bytes = span.integer_bytes
        named.item_spans = span.item_spans


@subkernel
def begin_values(out: Struct, address: int, written: bool) -> None:
    """A named point with as many elements as are appended before `end_values`."""
    give_points(out, NAMED_POINT, 0, address, 0, written)


@subkernel
def append_value(out: Struct, value: float) -> None:
    out.spans[out.span_count - 1].count += 1
    add_rated_value(out, value, GOOD)


@subkernel
def end_values(out: Struct) -> None:
    """A point that got no number, such as a string, is only named."""
    span = out.spans[out.span_count - 1]
    if not span.count:
        span.count, span.first_value = 1, ABSENT
