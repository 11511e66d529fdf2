"""The offline bundle and the package, built and installed as a user does it, and run outside the checkout."""

import os
import platform
import shutil
import subprocess
import sys

import pytest
import samples
from conftest import ROOT, program
from live import stop_command
from protocol_examples import BY_NAME, frames

from coilwarden.base.kernel_cache import cache_folder

pytestmark = pytest.mark.slow
RELEASED = ROOT / "tests" / "released"
SOURCES = ("pyproject.toml", "README.md", "LICENSE", ".gitignore")


@pytest.fixture(scope="module")
def bundle(made_once):
    """Building it fails, and names the kernel, if one is left out."""
    return made_once(
        "bundle", lambda folder: subprocess.check_call([sys.executable, ROOT / "deploy/bundle.py", folder])
    )


def install(bundle, target):
    environment = {"PATH": os.environ["PATH"], "PYTHON": sys.executable, "PIP_CONFIG_FILE": os.devnull}
    return subprocess.run([bundle / "install.sh", target], env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def site(bundle, made_once):
    return made_once("site", lambda folder: install(bundle, folder).check_returncode())


@pytest.fixture
def installed(site, tmp_path):
    """Runs the installed command, which has no kernels but those that it came with, and must need no others."""

    def run(*arguments, status=0, prefix=(), **options):
        command = [*prefix, site / "bin" / "python", site / "bin" / "coilwarden", *arguments]
        environment = {"PATH": os.environ["PATH"], "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, **options)
        assert done.returncode == status, done.stderr
        assert [path.name for path in tmp_path.glob("cache/kernels/*")] == []
        return done

    return run


def test_it_has_no_training_library(site):
    assert [path.name for name in ("torch", "xgboost") for path in site.glob(f"lib/*/site-packages/{name}*")] == []


def test_the_demo_writes_the_same_data_and_skips_the_classifier(installed, demo, tmp_path):
    done = installed("demo")
    assert "The classifier is skipped" in done.stderr
    assert "never a master before" in done.stdout
    assert (tmp_path / done.stdout.split()[-1]).read_text().count("<article") == done.stdout.count("\n  ID ")
    data_files = [path for path in (demo / "coilwarden-demo").iterdir() if path.suffix in (".pcap", ".csv")]
    for path in (path for path in data_files if path.name != "simulated-scores.csv"):
        assert (tmp_path / "coilwarden-demo" / path.name).read_bytes() == path.read_bytes()


def test_it_watches_and_serves(installed, simulated):
    with (simulated / "attacks.pcap").open("rb") as capture:
        done = installed("watch", "-", "-m", simulated / "plant.model", "--listen", "0", stdin=capture)
    assert "never a master before" in done.stdout


def test_it_extracts_and_describes_every_protocol(installed, tmp_path):
    # A minute apart, since three of them share their ports.
    timed = [frame for minute, name in enumerate(BY_NAME) for frame in samples.at(60 * minute, frames(name))]
    capture = samples.saved(tmp_path, timed)
    said = installed("extract", capture, "--flows", "flows.parquet", "--messages", "messages.csv").stderr
    assert [name for name in BY_NAME if name not in said] == []
    assert samples.DEVICE in installed("info", capture).stdout


@pytest.mark.parametrize(("model", "data"), [("2-hybrid", "log.csv.gz"), ("2-messages", "traffic.pcap.gz")])
def test_it_runs_classifiers_that_were_trained_elsewhere(model, data, installed):
    done = installed("detect", RELEASED / "inputs" / data, "-m", RELEASED / f"{model}.model", "--scores", "-")
    assert "DoS,true" in done.stdout


def test_it_evaluates_a_baseline_and_names_the_extra_for_training(installed, plant, tmp_path):
    plant[:3000].write_csv(tmp_path / "log.csv")
    assert "baseline" in installed("evaluate", "log.csv", "--detector", "baseline", "--report", "report.html").stdout
    assert "pip install '.[train]'" in installed("train", "log.csv", "-o", "new.model", status=2).stderr


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="emulates an older x86-64")
def test_the_sensor_runs_on_a_processor_without_avx(installed, tmp_path):
    westmere = program("qemu-x86_64"), "-cpu", "Westmere"
    with samples.saved(tmp_path, stop_command(samples.STRANGER)).open("rb") as capture:
        assert "to stop" in installed("watch", "-", prefix=westmere, stdin=capture).stdout


def test_an_altered_file_stops_the_installation(bundle, tmp_path):
    altered = shutil.copytree(bundle, tmp_path / "bundle", copy_function=os.link)
    (altered / "coilwarden.service").unlink()
    (altered / "coilwarden.service").write_text("[Service]\n")
    assert "coilwarden.service: FAILED" in install(altered, tmp_path / "site").stdout
    assert not (tmp_path / "site").exists()


def test_it_installs_from_a_git_url(simulated, tmp_path):
    """With this environment's libraries and kernels, which the bundle's tests have already gone without."""
    clone, packages = tmp_path / "clone", tmp_path / "packages"
    shutil.copytree(ROOT / "src", clone / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in SOURCES:
        shutil.copy(ROOT / name, clone)
    git = [program("git"), "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], ["commit", "--message", "All"]):
        subprocess.run([*git, *arguments], cwd=clone, check=True, capture_output=True)
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation"]
    subprocess.check_call([*pip, "--target", packages, f"git+{clone.as_uri()}"])

    script = "import sys, coilwarden; coilwarden.detect(sys.argv[1], report='report.html'); print(coilwarden.__file__)"
    environment = os.environ | {"PYTHONPATH": str(packages), "NUMBA_CACHE_DIR": str(cache_folder().parent)}
    command = [sys.executable, "-c", script, simulated / "attacks.pcap"]
    assert subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).startswith(str(packages))
    assert "<article" in (tmp_path / "report.html").read_text()
