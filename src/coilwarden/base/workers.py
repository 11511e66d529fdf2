"""Independent tasks, on this machine's cores or on a Dask cluster. The same function runs either way."""

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from coilwarden.base.cores import THREADS_VARIABLE, core_count
from coilwarden.base.errors import InputError

Result = TypeVar("Result")
CONNECT_S = 15
WORKER_WAIT_S = 120
MAX_THREADED_TASKS = 4  # each has buffers of its own, and past this they mostly wait for the GIL


def _limit_threads(threads: int) -> None:
    os.environ[THREADS_VARIABLE] = str(threads)


def _start_second_process(threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for its parent, which then ends it
    _limit_threads(threads)


def _numbered(function: Callable[[Any], Result], number: int, task: Any) -> tuple[int, Result]:
    return number, function(task)


def run_tasks(
    function: Callable[[Any], Result], tasks: Sequence[Any], cluster: str | None = None, *, threads: bool = False
) -> Iterator[tuple[int, Result]]:
    """Each task's number and result, as they end. `threads` is for work that releases the GIL."""
    workers = min(core_count(), len(tasks), MAX_THREADED_TASKS if threads else len(tasks))
    if cluster:
        yield from _on_cluster(function, tasks, cluster)
    elif workers <= 1:
        yield from enumerate(map(function, tasks))
    else:
        from joblib import Parallel, delayed

        options = (
            {"prefer": "threads"}
            if threads
            else {"initializer": _limit_threads, "initargs": (core_count() // workers,)}
        )
        parallel = Parallel(workers, return_as="generator_unordered", batch_size=1, **options)
        yield from parallel(delayed(_numbered)(function, number, task) for number, task in enumerate(tasks))


@contextmanager
def in_second_process(function: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
    """Start a call on the other cores, and yield a function that waits for its result."""
    if core_count() == 1:
        yield function
        return
    from joblib.externals.loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(1, initializer=_start_second_process, initargs=(core_count() - 1,))
    try:
        yield pool.submit(function).result
    finally:
        pool.shutdown(kill_workers=True)


def in_order(results: Iterator[tuple[int, Result]]) -> list[Result]:
    return [result for _, result in sorted(results, key=lambda pair: pair[0])]


def _on_cluster(function: Callable[[Any], Result], tasks: Sequence[Any], address: str) -> Iterator[tuple[int, Result]]:
    try:
        from distributed import Client, KilledWorker, as_completed
    except ModuleNotFoundError:
        raise InputError("--cluster needs Dask. In the clone, run: pip install '.[cluster]'") from None
    try:
        client = Client(address, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--cluster: no Dask scheduler answers at {address}.") from error
    with client:
        try:
            client.wait_for_workers(1, WORKER_WAIT_S)
            futures = [client.submit(_numbered, function, *task, pure=False) for task in enumerate(tasks)]
            for future in as_completed(futures, loop=client.loop):
                yield future.result()
        except TimeoutError as error:
            raise InputError(f"--cluster: the scheduler at {address} has no workers.") from error
        except KilledWorker as error:
            raise InputError("--cluster: one task has killed several workers. They may be short of memory.") from error
