"""What a new user waits for: commands with an empty kernel cache, from source and from the bundle."""

import subprocess
import sys
import tempfile
from pathlib import Path

from harness import HERE, timed


def first_run(bench):
    bundle, site = bench.scratch / "bundle", bench.scratch / "site"
    subprocess.run([sys.executable, HERE.parent / "deploy" / "bundle.py", bundle], check=True)
    subprocess.run(["env", f"PYTHON={sys.executable}", bundle / "install.sh", site], check=True)
    capture = bench.data / "captures" / "ordinary" / "modbus_lab_2.pcap"
    for origin, python in (("source", sys.executable), ("the bundle", site / "bin" / "python")):
        for arguments in (("detect", capture), ("demo", "--out", bench.scratch / "demo")):
            cache = Path(tempfile.mkdtemp(dir=bench.scratch))
            run = timed("env", f"NUMBA_CACHE_DIR={cache}", python, "-m", "coilwarden", *arguments)
            print(f"A first {arguments[0]} from {origin}: {run}")


PARTS = [first_run]
