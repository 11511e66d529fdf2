"""Quicker code for indexes, with Numba's own meaning. This reaches into Numba, so its version is capped.

Numba spends five instructions on each index: three in case it is negative, and two on its bounds. Kernels do little
else than index, and almost never from the end. So here that case is a branch out of the way.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import cgutils
from numba.cpython import slicing

_RARELY = [1, 10_000]  # at milder odds, LLVM turns the branch back into arithmetic


def _from_start(builder: Any, index: Any, length: Any) -> Any:
    before = builder.block
    with builder.if_then(builder.icmp_signed("<", index, index.type(0))):
        before.terminator.set_weights(_RARELY)
        from_end = builder.add(index, length)
        aside = builder.block
    place = builder.phi(index.type)
    place.add_incoming(index, before)
    place.add_incoming(from_end, aside)
    return place


def _check_bounds(context: Any, builder: Any, place: Any, length: Any, axis: object = None) -> None:
    with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", place, length)):
        context.call_conv.return_user_exc(builder, IndexError, ("index is out of bounds",))


@contextmanager
def quick_indexes() -> Iterator[None]:
    usual = slicing.fix_index, cgutils.do_boundscheck
    slicing.fix_index, cgutils.do_boundscheck = _from_start, _check_bounds
    try:
        yield
    finally:
        slicing.fix_index, cgutils.do_boundscheck = usual
