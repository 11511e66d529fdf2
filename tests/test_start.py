"""What a command imports. Each of these libraries would add a tenth of a second, or 20 MB, to a small run."""

import shutil
import subprocess
import sys
from contextlib import suppress

import pytest
import samples
from live import stop_command

from coilwarden.api.warm_up import warm_up
from coilwarden.base.kernel_cache import CACHES

pytestmark = pytest.mark.slow
HEAVY = {"numba", "scipy", "sklearn", "polars", "pyarrow", "jinja2", "rich", "pydantic", "onnxruntime", "matplotlib"}
PROGRAM = """
import atexit, pathlib, sys
atexit.register(lambda: pathlib.Path("modules").write_text(" ".join(sys.modules)))
from coilwarden.cli.main import main
main()
"""


def imported(folder, capture, *arguments):
    with capture.open("rb") as stream:
        subprocess.run([sys.executable, "-c", PROGRAM, *arguments], cwd=folder, stdin=stream, check=True)
    return set((folder / "modules").read_text().split())


@pytest.fixture
def capture(tmp_path):
    return samples.saved(tmp_path, stop_command(samples.STRANGER))


@pytest.mark.parametrize(
    ("arguments", "needed"),
    [
        (["detect", "-"], set()),
        (["detect", "-", "-m", "{model}", "--alerts", "alerts.json"], set()),
        (["learn", "-", "-o", "new.model"], set()),
        (["watch", "-", "-m", "{model}"], set()),
        (["extract", "-", "--flows", "flows.parquet", "--messages", "messages.parquet"], {"pyarrow"}),
    ],
)
def test_a_capture_needs_no_heavy_library(arguments, needed, capture, simulated, tmp_path):
    arguments = [each.format(model=simulated / "plant.model") for each in arguments]
    modules = imported(tmp_path, capture, *arguments)
    if "numba" in modules:  # it had kernels to compile
        modules = imported(tmp_path, capture, *arguments)
    assert modules & HEAVY == needed


def test_a_sensor_leaves_compiling_to_other_processes(capture, tmp_path, monkeypatch):
    warm_up()
    kernels = tmp_path / "cache" / "kernels"
    kernels.mkdir(parents=True)
    for file in {file for cache in CACHES for file in cache.files if not cache.name.startswith("assets.known.")}:
        with suppress(FileNotFoundError):  # another test's own
            shutil.copy(file, kernels)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(kernels.parent))
    assert "numba" not in imported(tmp_path, capture, "watch", "-")
    assert list(kernels.glob("assets.known.*"))


def test_numpy_loads_only_after_the_command_has_set_its_threads(capture, tmp_path):
    assert "numpy" not in imported(tmp_path, capture, "--version")
