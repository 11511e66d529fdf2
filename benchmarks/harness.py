"""What the benchmarks share: the data, and running a program while timing it."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from coilwarden.records.schema import ColumnOptions
from coilwarden.tables.reader import read_table
from coilwarden.tables.tally import Tally

HERE = Path(__file__).parent
# Run through a small process of its own, because a child's peak memory starts from its parent's.
_WITH_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


@dataclass(frozen=True)
class Timed:
    seconds: float
    peak_mb: float
    lines: list  # each line of output, with the second at which it came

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
    return Timed(time.perf_counter() - started_s, int(lines[-1][1]) / 1024, lines[:-1])


def read(path, **options):
    return read_table(path, ColumnOptions(**options), Tally())


@dataclass(frozen=True)
class Bench:
    data: Path
    peers: Path
    scratch: Path

    @property
    def flows(self):
        return self.data / "cicids2017" / "flows.csv.gz"

    @property
    def km(self):
        return self.data / "cicids2017" / "CICIDS2017_sample_km.zip"

    @property
    def gas(self):
        return self.data / "gas_pipeline" / "IanArffDataset.csv.gz"

    def ours(self, *arguments):
        return timed(sys.executable, "-m", "coilwarden", *arguments)

    def peer(self, script, *arguments):
        return timed(self.peers, HERE / "peers" / f"{script}.py", *arguments)


def main(description, parts):
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(by_name)}; by default all")
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
    parser.add_argument("--peers", type=Path, default=HERE.parent / ".venv-peers/bin/python", help="from 'make peers'")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.parts or by_name:
            by_name[name](Bench(arguments.data, arguments.peers, Path(scratch)))
