"""No output replaces an input or another output, and what is written is private."""

import os
import shutil
import stat
import sys
import zipfile
from pathlib import Path

import pytest
import samples
import typer
from conftest import ROOT
from typer.testing import CliRunner

import coilwarden
from coilwarden.cli.main import app

OUTPUTS = {"output", "report", "scores", "alerts", "flows", "messages", "csv", "store", "predictions", "json"}
FOLDERS = {"out", "figures"}
# What each command needs in order to get as far as its files.
REQUIRED = {
    "learn": ["plant.pcap", "--output", "new.model"],
    "detect": ["plant.pcap"],
    "watch": ["-"],
    "extract": ["plant.pcap"],
    "info": ["plant.pcap"],
    "train": ["table.csv", "--output", "new.model"],
    "evaluate": ["table.csv"],
}


def file_options():
    """Every pair of an output and another file option, so that a new option cannot be forgotten."""
    for name in REQUIRED:
        options = typer.main.get_command(app).commands[name].params
        files = [each for each in options if each.metavar in ("FILE", "MODEL", "DATA") and each.name not in FOLDERS]
        for output in (each for each in files if each.name in OUTPUTS):
            others = (each for each in files if each is not output and each.name != "extend")
            yield from ((name, output.opts[0], other.opts[0]) for other in others)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def refusal(*arguments):
    before = contents(Path())
    error = CliRunner().invoke(app, arguments).exception
    assert contents(Path()) == before
    assert isinstance(error, coilwarden.InputError), error
    return str(error)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, blobs):
    monkeypatch.chdir(tmp_path)
    for name in ("caps/monday", "tables"):
        Path(name).mkdir(parents=True)
    samples.saved(tmp_path, samples.conversation([(True, samples.S7_STOP)], 102), "plant.pcap")
    shutil.copy("plant.pcap", "caps/monday/noon.pcap")
    blobs.write_csv("table.csv")
    shutil.copy("table.csv", "tables/a.csv")
    Path("shared").write_text("# an empty configuration\n")
    return tmp_path


@pytest.mark.parametrize(("command", "output", "other"), list(file_options()))
def test_no_two_options_may_name_one_file_if_one_writes_it(command, output, other):
    message = refusal(command, *REQUIRED[command], output, "shared", other, "./shared")
    assert "also an input" in message or "same path" in message


@pytest.mark.parametrize(
    "arguments",
    [
        "detect caps --alerts caps/monday/noon.pcap",
        "detect tables --scores tables/a.csv",
        "detect tables/../tables --report ./tables/a.csv",
        "extract caps --flows caps/monday/noon.pcap",
        "learn tables -o tables/a.csv",
        "train tables -o tables/a.csv",
        "evaluate table.csv --test tables --json tables/a.csv",
        "info caps --csv caps/monday/noon.pcap",
        "detect tables.zip --scores tables.zip",
        "detect linked.csv --scores table.csv",
        "detect table.csv --scores linked.csv",
        "detect table.csv --alerts hard.csv",
        "detect links --scores table.csv",
        "train table.csv --detector mine.py:build,width=3 -o mine.py",
        "evaluate table.csv --detector mine.py:build --json mine.py",
        "evaluate tables/roc.svg --figures tables",
        "reproduce --gas table.csv --out tables --config tables/results.json",
        "watch - --store x.db --allow x.db-wal",
        "watch - --store x.db --tags x.db-sensor",
    ],
)
def test_an_input_is_kept_however_it_was_named(arguments):
    with zipfile.ZipFile("tables.zip", "w") as archive:
        archive.write("table.csv")
    Path("links").mkdir()
    Path("links/a.csv").symlink_to("../table.csv")
    Path("linked.csv").symlink_to("table.csv")
    os.link("table.csv", "hard.csv")
    Path("mine.py").write_text("def build(): ...\n")
    for name in ("tables/roc.svg", "tables/results.json", "x.db-wal", "x.db-sensor"):
        shutil.copy("shared", name)
    assert "also an input" in refusal(*arguments.split())


@pytest.mark.parametrize(
    "arguments",
    [
        "detect plant.pcap --alerts new --report caps/../new",
        "watch - --store x.db --alerts x.db-wal",
        "watch - --store x.db --learn-for 1d --alerts x.model",
        "watch - --learn-for 1d -m new --alerts new",
        "evaluate table.csv --figures tables --report tables/roc.svg",
        "evaluate table.csv --figures new --json new",
    ],
)
def test_two_outputs_cannot_share_a_file_that_is_not_there_yet(arguments):
    assert "same path" in refusal(*arguments.split())


def test_a_capture_that_a_glob_made_the_output_is_kept():
    assert "is a packet capture" in refusal("detect", "--alerts", "plant.pcap", "caps/monday/noon.pcap")


def test_a_file_on_standard_input_is_kept(monkeypatch):
    with Path("table.csv").open() as redirected, pytest.raises(coilwarden.InputError, match="also an input"):
        monkeypatch.setattr(sys, "stdin", redirected)
        coilwarden.detect("-", scores="table.csv")


def test_a_file_behind_a_stream_is_kept():
    with Path("plant.pcap").open("rb") as stream, pytest.raises(coilwarden.InputError, match="also an input"):
        coilwarden.watch(stream=stream, alerts="plant.pcap")


def test_the_file_behind_standard_output_is_an_output(monkeypatch):
    with Path("out").open("w") as redirected, pytest.raises(coilwarden.InputError, match="same path"):
        monkeypatch.setattr(sys, "stdout", redirected)
        coilwarden.detect("plant.pcap", alerts="-", report="out")


def test_an_output_among_the_inputs_that_is_not_read_may_be_written_again():
    for _ in range(2):
        assert coilwarden.extract("caps", flows="caps/flows.txt").flow_count == 1


def test_devices_may_be_shared():
    assert coilwarden.extract("plant.pcap", flows=os.devnull, messages=os.devnull).flow_count == 1


def test_a_configuration_file_is_forgotten_after_its_command():
    refusal("extract", "plant.pcap", "--config", "shared", "--flows", "shared")
    assert coilwarden.extract("plant.pcap", flows="shared").flow_count == 1


def test_every_new_file_is_its_owners_alone():
    before = contents(Path())
    coilwarden.learn("plant.pcap", "plant.model")
    coilwarden.detect("plant.pcap", alerts="alerts.json", report="report.html")
    coilwarden.detect("table.csv", ROOT / "tests/released/2-trees.model", scores="scores.parquet")
    coilwarden.extract("plant.pcap", flows="flows.parquet", messages="messages.csv.gz")
    with Path("plant.pcap").open("rb") as stream:
        coilwarden.watch(stream=stream, store="store.db", alerts="live.json")
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in contents(Path()).keys() - before.keys()}
    assert len(modes) >= 8
    assert modes == dict.fromkeys(modes, 0o600)


def test_a_file_that_its_owner_shared_stays_shared():
    Path("shared").chmod(0o640)
    coilwarden.extract("plant.pcap", flows="shared")
    assert stat.S_IMODE(Path("shared").stat().st_mode) == 0o640
