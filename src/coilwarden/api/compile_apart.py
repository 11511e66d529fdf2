"""A sensor's kernels are compiled by other processes, or it would hold the compiler's memory for as long as it runs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from coilwarden.api.warm_up import warm_up
from coilwarden.base.cores import core_count
from coilwarden.base.garbage import collect_garbage_rarely
from coilwarden.base.kernel_cache import ON_COMPILING
from coilwarden.engine.precompile import MAX_PROCESSES, start_compilers
from coilwarden.wire.dispatch import Dispatcher
from coilwarden.wire.protocols.registry import PROTOCOLS


@cache
def _compile_all() -> None:
    for process in start_compilers(__name__, min(core_count(), MAX_PROCESSES)):
        process.wait()


@contextmanager
def compiling_apart() -> Iterator[None]:
    """The first kernel that is not in the cache waits until all are."""
    ON_COMPILING.add(_compile_all)
    try:
        yield
    finally:
        ON_COMPILING.discard(_compile_all)


if __name__ == "__main__":
    collect_garbage_rarely()
    number, count = map(int, sys.argv[1:])
    if number == 0:
        warm_up()
    else:  # from the end, since the warm-up comes to the protocols last, and takes them from the start
        Dispatcher(list(reversed(PROTOCOLS))[number - 1 :: count - 1]).load_all()
