"""Time every command beside its peers, in one run on the same cores. By default, all but the accuracy parts."""

import argparse
import sys
import tempfile
from pathlib import Path

import accuracy
import attacks
import captures
import first_run
import growth
import new_attacks
import processes
import protocols
import sensor
import speed
from harness import HERE, Bench

TIMINGS = [*first_run.PARTS, *captures.PARTS, *protocols.PARTS, *sensor.PARTS, *growth.PARTS, *speed.PARTS]
ACCURACY = [*accuracy.PARTS, *attacks.PARTS, *processes.PARTS, *new_attacks.PARTS]

if __name__ == "__main__":
    by_name = {part.__name__: [part] for part in (*TIMINGS, *ACCURACY)} | {
        "accuracy": ACCURACY,
        "tenfold": growth.TENFOLD,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(by_name)}")
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
    parser.add_argument("--peers", type=Path, default=HERE.parent / ".venv-peers/bin/python", help="from 'make peers'")
    parser.add_argument("--capture", type=Path, help="a large capture to use, in place of building one")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(by_name):
        parser.error(f"there is no part {unknown.pop()!r}")
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as scratch:
        for part in [part for name in arguments.parts for part in by_name[name]] or TIMINGS:
            print(f"== {part.__name__}")
            part(Bench(arguments.data, arguments.peers, Path(scratch), arguments.capture))
