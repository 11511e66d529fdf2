import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from filelock import FileLock

import coilwarden
from coilwarden.simulator.capture import TAGS, simulate_frames, write_capture
from coilwarden.simulator.log import as_table
from coilwarden.simulator.simulation import START_S, simulate

ROOT = Path(__file__).parents[1]
# Tests share the cores, and OpenMP's idle threads would spin on them.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
STARTERS = {"run", "running", "watching", "subprocess"}  # a new process takes over a second to start
MARKS_OF_FIXTURES = {"browser": "browser", "data": "data", "plant_model": "slow", "demo": "slow", "cluster": "slow"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture in MARKS_OF_FIXTURES.keys() & set(item.fixturenames):
            item.add_marker(MARKS_OF_FIXTURES[fixture])
        if STARTERS & set(item.function.__code__.co_names):
            item.add_marker("slow")


def need(available, reason):
    """Missing data or programs skip a test, except in CI."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def run(*arguments, stdin=None, cwd=None):
    """The command, in a new process."""
    command = [sys.executable, "-m", "coilwarden", *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, cwd=cwd, check=False)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    return done


def make_blobs(rows=900, seed=0, spread=1.0):
    """Rows with no order: three classes that differ in `size` and `speed`, and in nothing else."""
    rng = np.random.default_rng(seed)
    kind = rng.choice(3, rows, p=[0.7, 0.2, 0.1])
    return pl.DataFrame(
        {
            "size": rng.normal(10 + 8 * (kind == 1), spread).round(3),
            "speed": rng.normal(50 + 8 * (kind == 2), spread).round(3),
            "noise": rng.normal(0, 1, rows).round(3),
            "protocol": rng.choice(["tcp", "udp"], rows),
            "label": np.array(["normal", "flood", "scan"])[kind],
        }
    )


@pytest.fixture(scope="session")
def data():
    folder = ROOT.parent / "shared" / "data"
    need(folder.is_dir(), "the public data sets are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def captures(data):
    return data / "captures"


def program(name):
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
    need(path, f"{name} is not installed")
    return path


@pytest.fixture(scope="session")
def browser():
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    for flag in (
        "headless",
        "disable-gpu",
        "disable-quic",
        "disable-background-networking",
        "disable-component-update",
    ):
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as opened:
        yield opened


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """`made_once(name, fill)` is a folder that `fill` has filled, once for all the workers of a run."""
    own = tmp_path_factory.getbasetemp()
    common = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own

    def folder_of(name, fill):
        folder, done = common / name, common / f"{name}.done"
        with FileLock(common / f"{name}.lock"):
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                done.touch()
        return folder

    return folder_of


@pytest.fixture(scope="session")
def simulated(made_once):
    """A folder with a simulated normal day, its baseline and tags, and a day with attacks and their labels."""

    def fill(folder):
        write_capture(simulate_frames(86_400), folder / "normal.pcap")
        attacked = simulate_frames(86_400, 1, attack_every_s=9000, start_s=START_S + 86_400)
        write_capture(attacked, folder / "attacks.pcap", folder / "labels.csv")
        (folder / "tags.csv").write_text(TAGS)
        coilwarden.learn(folder / "normal.pcap", folder / "plant.model")

    return made_once("simulated", fill)


@pytest.fixture(scope="session")
def demo(made_once):
    """A folder in which `coilwarden demo` has run. All that it printed is in `printed`."""

    def fill(folder):
        with (folder / "printed").open("wb") as printed:
            subprocess.check_call(
                [sys.executable, "-m", "coilwarden", "demo"], cwd=folder, stdout=printed, stderr=printed
            )

    return made_once("demo", fill)


@pytest.fixture(scope="session")
def blobs():
    return make_blobs()


@pytest.fixture(scope="session")
def plant():
    """Two simulated hours."""
    return as_table(simulate(7200, seed=1))


@pytest.fixture(scope="session")
def plant_model(plant, made_once):
    """The path of a model of the simulated plant, trained once for each detector."""

    def trained(detector):
        def fill(folder):
            epochs = None if detector == "hybrid" else 2
            coilwarden.train(plant[:11_000], folder / "plant.model", detector=detector, epochs=epochs)

        return made_once(f"model-{detector}", fill) / "plant.model"

    return trained


@pytest.fixture(scope="session")
def blob_model(blobs, made_once):
    def fill(folder):
        coilwarden.train(blobs, folder / "blobs.model", detector="trees")

    return made_once("blobs", fill) / "blobs.model"
