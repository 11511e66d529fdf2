"""What a command imports. Each of these libraries would add a tenth of a second, or 20 MB, to a small run."""

import subprocess
import sys

import pytest
import samples
from live import stop_command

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


def test_numpy_loads_only_after_the_command_has_set_its_threads(capture, tmp_path):
    assert "numpy" not in imported(tmp_path, capture, "--version")
