"""On a first run, other cores compile the later stages of the loop while the run itself compiles the earlier ones.

Numba compiles in one thread at a time, so each of them is a process. The kernel cache's locks divide the work.
"""

import atexit
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

from coilwarden.assets.census import CensusLearner
from coilwarden.base.cores import core_count
from coilwarden.base.kernel_cache import ON_COMPILING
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


def compile_on_other_cores() -> None:
    """As soon as anything has to be compiled, which is never once the cache is full."""
    ON_COMPILING.add(_start)


@cache
def _start() -> None:
    count = min(core_count() - 1, MAX_PROCESSES)
    for number in range(count):
        command = [sys.executable, "-P", "-m", __name__, str(number), str(count)]
        with suppress(OSError):  # the run then compiles it all itself
            nowhere = subprocess.DEVNULL
            atexit.register(_stop, subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere))


if __name__ == "__main__":
    first, step = map(int, sys.argv[1:])
    for stage in _stages()[first::step]:
        stage()
