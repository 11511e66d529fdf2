"""On a first run, other cores compile the later stages of the loop while the run itself compiles the earlier ones.

Numba compiles in one thread at a time, so each of them is a process. The kernel cache's locks divide the work.
"""

import atexit
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

from coilwarden.assets.census import CensusLearner
from coilwarden.base.cores import core_count
from coilwarden.base.garbage import collect_garbage_rarely
from coilwarden.base.kernel_cache import ON_COMPILING, cache_folder
from coilwarden.checks.registry import BUILT_IN
from coilwarden.incidents.runs import RunFinder
from coilwarden.traffic.hits import plain_hits
from coilwarden.traffic.records import Traffic
from coilwarden.wire.connections import ConnectionTracker
from coilwarden.wire.conversations import ConversationMeter
from coilwarden.wire.senders import SenderTracker
from coilwarden.wire.services import port_map
from coilwarden.wire.streams import StreamDecoder
from coilwarden.wire.vlans import Cells

MAX_PROCESSES = 3


def _stages() -> list[Callable[[], object]]:
    """Last first. A batch with no packets compiles a kernel as well as any."""
    empty, ports = Traffic.of(0), port_map()
    return [
        lambda: CensusLearner(None).feed(empty),
        *(partial(check().feed, empty) for check in reversed(BUILT_IN)),
        lambda: SenderTracker(Cells(), 0).track(empty.data, empty.packets),
        lambda: ConversationMeter(ports, 0).measure(empty.data, empty.packets, empty.messages, empty.spans),
        lambda: ConnectionTracker(ports, 0).track(empty.data, empty.packets),
        lambda: list(StreamDecoder(ports).decode(empty.data, empty.packets)),
        lambda: RunFinder(1).runs([plain_hits(1, 1, 0, 0)], empty.values),
    ]


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()


def start_compilers(module: str, count: int) -> list[subprocess.Popen[bytes]]:
    """Processes that run `module` on this cache, with their number and the count as arguments."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache_folder().parent), "OPENBLAS_NUM_THREADS": "1"}
    nowhere = subprocess.DEVNULL
    processes = []
    for number in range(count):
        command = [sys.executable, "-P", "-m", module, str(number), str(count)]
        with suppress(OSError):  # the run then compiles it all itself
            processes.append(subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, env=environment))
            atexit.register(_stop, processes[-1])
    return processes


def compile_on_other_cores() -> None:
    """As soon as anything has to be compiled, which is never once the cache is full."""
    ON_COMPILING.add(_start)


@cache
def _start() -> None:
    start_compilers(__name__, min(core_count() - 1, MAX_PROCESSES))


if __name__ == "__main__":
    collect_garbage_rarely()
    first, step = map(int, sys.argv[1:])
    for stage in _stages()[first::step]:
        stage()
