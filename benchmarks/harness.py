"""What the benchmarks share: the data, and running a program while timing it."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from coilwarden.tables.reader import read_table
from coilwarden.tables.schema import ColumnOptions
from coilwarden.tables.tally import Tally

HERE = Path(__file__).parent
# Run through a small process of its own, because a child's peak memory starts from its parent's.
_WITH_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(used.ru_maxrss, used.ru_utime + used.ru_stime)"
)


@dataclass(frozen=True)
class Timed:
    seconds: float
    cpu_s: float
    peak_mb: float
    lines: list  # each line of output, with the second at which it came

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.cpu_s:.2f} CPU s, {self.peak_mb:.0f} MB"

    @property
    def printed(self):
        return json.loads(self.lines[-1][1])

    def when(self, start):
        return max(second for second, line in self.lines if line.startswith(start))


def timed(*command):
    started_s = time.perf_counter()
    arguments = [sys.executable, "-S", "-c", _WITH_PEAK, *map(str, command)]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        lines = [(time.perf_counter() - started_s, line) for line in process.stdout]
    if process.returncode:
        sys.exit("".join(line for _, line in lines))
    peak_kb, cpu_s = map(float, lines[-1][1].split())
    return Timed(time.perf_counter() - started_s, cpu_s, peak_kb / 1024, lines[:-1])


def best(times, *command):
    """The run that took the least processor time."""
    return min((timed(*command) for _ in range(times)), key=lambda run: run.cpu_s)


def read(path, **options):
    return read_table(path, ColumnOptions(**options), Tally())


@dataclass(frozen=True)
class Bench:
    data: Path
    peers: Path
    scratch: Path
    capture: Path | None  # of ten million packets

    @property
    def flows(self):
        return self.data / "cicids2017" / "flows.csv.gz"

    @property
    def km(self):
        return self.data / "cicids2017" / "CICIDS2017_sample_km.zip"

    @property
    def gas(self):
        return self.data / "gas_pipeline" / "IanArffDataset.csv.gz"

    def ours(self, *arguments, times=1):
        return best(times, sys.executable, "-m", "coilwarden", *arguments)

    def peer(self, script, *arguments):
        return timed(self.peers, HERE / "peers" / f"{script}.py", *arguments)
