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


def test_it_learns_detects_and_watches_with_no_training_library(bundle, simulated, tmp_path):
    assert install(bundle, tmp_path / "site").returncode == 0
    assert not [*tmp_path.glob("site/lib/*/site-packages/torch*"), *tmp_path.glob("site/lib/*/site-packages/scipy*")]

    def run(*arguments, **options):
        command = [tmp_path / "site" / "bin" / "coilwarden", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)

    assert run("learn", simulated / "normal.pcap", "-o", "plant.model").returncode == 0
    detected = run("detect", simulated / "attacks.pcap", "-m", "plant.model", "--report", "report.html")
    with (simulated / "attacks.pcap").open("rb") as capture:
        watched = run("watch", "-", "-m", "plant.model", "--listen", "0", stdin=capture)
    for done in (detected, watched):
        assert (done.returncode, "never a master before" in done.stdout) == (0, True)
    trained = run("train", simulated / "attacks.pcap", "--labels", simulated / "labels.csv", "-o", "other.model")
    assert (trained.returncode, "full installation" in trained.stderr) == (2, True)


def test_an_altered_file_stops_the_installation(bundle, tmp_path):
    original = (unit := bundle / "coilwarden.service").read_text()
    unit.write_text(original + "#")
    refused = install(bundle, tmp_path / "site")
    unit.write_text(original)
    assert ("FAILED" in refused.stdout, (tmp_path / "site").exists()) == (True, False)
