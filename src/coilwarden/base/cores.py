"""How many cores this process may use, and one thread pool over them."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import numpy as np

from coilwarden.base.arrays import Array

Item = TypeVar("Item")
THREADS_VARIABLE = "COILWARDEN_THREADS"
MAX_WAITING_CALLS = 3


def core_count() -> int:
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    wanted = os.environ.get(THREADS_VARIABLE, "")
    return min(available, int(wanted)) if wanted.isdigit() and int(wanted) else available


@cache
def _pool(threads: int, process_id: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(threads)


@contextmanager
def one_behind() -> Iterator[Callable[..., None]]:
    """Run calls in order in a second thread, with only a few waiting. Their errors are raised here."""
    waiting: deque[Future[object]] = deque()

    def later(function: Callable[..., object], *arguments: object) -> None:
        waiting.append(worker.submit(function, *arguments))
        if len(waiting) > MAX_WAITING_CALLS * (core_count() > 1):
            waiting.popleft().result()

    with ThreadPoolExecutor(1) as worker:
        yield later
        for call in waiting:
            call.result()


def one_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Make each item in a second thread, while the one before is in use. Its errors are raised here."""
    item = next(items, None)  # in this thread, where Ctrl-C can end the compiling of a first run
    with ThreadPoolExecutor(1) as worker:
        while item is not None:
            coming = worker.submit(next, items, None)
            yield item
            item = coming.result()


def map_rows(function: Callable[[Array], Array], rows: Array, chunk_rows: int) -> Array:
    """Apply a function that releases the GIL to chunks of rows on all cores, and join the results."""
    if len(rows) <= chunk_rows:
        return function(rows)
    chunks = [rows[start : start + chunk_rows] for start in range(0, len(rows), chunk_rows)]
    return np.concatenate(list(_pool(core_count(), os.getpid()).map(function, chunks)))
