"""The offline bundle, built and installed as a user does it."""

import os
import subprocess
import sys

import pytest
from conftest import ROOT


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    subprocess.run([sys.executable, ROOT / "deploy" / "bundle.py", folder], check=True)
    return folder


def install(bundle, target):
    environment = {"PATH": os.environ["PATH"], "PYTHON": sys.executable, "PIP_CONFIG_FILE": os.devnull}
    return subprocess.run([bundle / "install.sh", target], env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def site(bundle, tmp_path_factory):
    """One installation for all, because each compiles its kernels anew."""
    folder = tmp_path_factory.mktemp("installed") / "site"
    assert install(bundle, folder).returncode == 0
    return folder


def test_it_learns_detects_and_watches_with_no_training_library(site, simulated, tmp_path):
    assert not [*site.glob("lib/*/site-packages/torch*"), *site.glob("lib/*/site-packages/scipy*")]

    def run(*arguments, **options):
        command = [site / "bin" / "coilwarden", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)

    assert run("learn", simulated / "normal.pcap", "-o", "plant.model").returncode == 0
    detected = run("detect", simulated / "attacks.pcap", "-m", "plant.model", "--report", "report.html")
    with (simulated / "attacks.pcap").open("rb") as capture:
        watched = run("watch", "-", "-m", "plant.model", "--listen", "0", stdin=capture)
    for done in (detected, watched):
        assert (done.returncode, "never a master before" in done.stdout) == (0, True)
    trained = run("train", simulated / "attacks.pcap", "--labels", simulated / "labels.csv", "-o", "other.model")
    assert (trained.returncode, "full installation" in trained.stderr) == (2, True)


def test_with_the_training_libraries_added_the_demo_runs_outside_the_checkout(site, tmp_path):
    (packages,) = site.glob("lib/*/site-packages")
    environment, command = os.environ | {"PYTHONPATH": str(packages)}, [sys.executable, site / "bin" / "coilwarden"]
    output = subprocess.check_output([*command, "demo"], cwd=tmp_path, env=environment, text=True)
    assert all(part in output for part in ("simulated attack messages", "pipeline pressure", "never a master before"))
    assert (tmp_path / output.split()[-1]).read_text().count("<article") == output.count("\n  ID ")
    assert {path.name for path in (packages / "coilwarden").rglob("*.*")} >= {"cicids2017.model", "dashboard.js"}


def test_an_altered_file_stops_the_installation(bundle, tmp_path):
    original = (unit := bundle / "coilwarden.service").read_text()
    unit.write_text(original + "#")
    refused = install(bundle, tmp_path / "site")
    unit.write_text(original)
    assert ("FAILED" in refused.stdout, (tmp_path / "site").exists()) == (True, False)
