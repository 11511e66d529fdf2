"""The commands, each in a new process."""

import gzip
import os
import signal
import subprocess
import sys

import polars as pl
import pytest
from conftest import make_blobs, run

import coilwarden


@pytest.fixture
def table(blobs, tmp_path):
    blobs.write_csv(tmp_path / "table.csv")
    return tmp_path / "table.csv"


def test_train_info_and_detect(table, blobs, tmp_path):
    model, scores = tmp_path / "a.model", tmp_path / "scores.csv"
    trained = run("train", table, "-o", model, "--detector", "paper", "--epochs", 8)
    assert trained.returncode == 0
    assert all(
        part in trained.stderr for part in ("Features (4): size, speed", "Attacks: flood", "After ENN", "Epoch 8/8")
    )
    assert "Detector: paper" in run("info", model).stdout
    assert "Rows: 900" in run("info", table).stdout
    detected = run("detect", table, "-m", model, "--scores", scores)
    assert (detected.returncode, detected.stdout[:6]) == (0, "flood:")
    assert "Read 900 rows" in detected.stderr
    assert (pl.read_csv(scores)["verdict"] == blobs["label"]).mean() > 0.95
    assert set(pl.read_csv(scores, infer_schema=False)["attack"]) == {"true", "false"}
    piped = run("detect", "-", "-m", model, "--scores", "-", stdin=gzip.compress(table.read_bytes()))
    assert piped.stdout == scores.read_text()


def test_evaluate_prints_its_split_and_verdict(table):
    done = run("evaluate", table, "--detector", "trees", "--folds", 2)
    assert done.stdout.startswith("trees is right on")
    assert "Split: 2 stratified folds, with duplicate rows kept together." in done.stdout


@pytest.mark.parametrize("detector", ["hybrid", "paper,resample=none"])
def test_detection_imports_no_training_library(detector, plant, plant_model, tmp_path):
    plant.write_csv(tmp_path / "plant.csv")
    script = "import sys, coilwarden; coilwarden.detect(*sys.argv[1:]);"
    script += "print({'torch', 'xgboost', 'sklearn'} & set(sys.modules))"
    assert (
        subprocess.check_output([sys.executable, "-c", script, tmp_path / "plant.csv", plant_model(detector)])
        == b"set()\n"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("detect nowhere.csv", "nowhere.csv does not exist"),
        ("detect table.csv -m table.csv", "not a coilwarden model"),
        ("detect table.csv --scores table.csv", "also an input"),
        ("detect table.csv -m a -m b --scores s.csv", "takes one model"),
        ("detect table.csv --false-alarm-rate 5", "between 0 and 1"),
        ("detect table.csv --config nowhere.toml", "nowhere.toml"),
        ("train table.csv -o nowhere/a.model", "folder nowhere does not exist"),
        ("train table.csv -o a.model --detector papr", "Did you mean 'paper'"),
        ("train table.csv -o a.model --detector paper,kernel=0", "kernel"),
        ("train table.csv -o a.model --detector paper,colour=red", "no setting 'colour'"),
        ("evaluate table.csv --split random", "--split must be one of"),
        ("reproduce --out out", "Give --cicids"),
    ],
)
def test_bad_usage_is_one_message_and_status_2(arguments, message, table):
    done = run(*arguments.split(), cwd=table.parent)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr.splitlines()[-1]


def test_an_input_that_no_model_can_judge_is_status_3_and_never_clean(table, blob_model, blobs, tmp_path):
    blobs.with_columns(pl.col("speed") / 1000).write_csv(tmp_path / "other.csv")
    done = run("detect", tmp_path / "other.csv", "-m", blob_model, "--scores", tmp_path / "scores.csv")
    assert (done.returncode, done.stdout, (tmp_path / "scores.csv").exists()) == (3, "", False)
    assert "'speed' is typically 0.05" in done.stderr


def test_a_model_that_abstains_hides_no_other_models_findings(table, blob_model, plant_model):
    done = run("detect", table, "-m", plant_model("trees"), "-m", blob_model)
    assert (done.returncode, "flood:" in done.stdout, "Cannot judge" in done.stderr) == (0, True, True)


@pytest.mark.parametrize("content", ["", "size,speed,noise,protocol\n"])
def test_an_empty_table_is_no_traffic(content, blob_model):
    assert run("detect", "-", "-m", blob_model, stdin=content.encode()).stdout.startswith("No traffic seen")


def test_a_configuration_file_holds_any_option_and_the_command_line_wins(table, tmp_path):
    config = tmp_path / "site.toml"
    config.write_text(
        'ignore = ["noise"]\nfalse-alarm-rate = 0.1\n'
        '[train]\ndetector = "trees"\noutput = "a.model"\nbinary = true\nseed = 3\n'
    )
    assert run("train", table, "--config", config, "--seed", 4, cwd=tmp_path).returncode == 0
    model = coilwarden.load_model(tmp_path / "a.model")
    assert (model.detector, model.training["seed"], model.classes.attacks) == ("trees", 4, ["Attack"])
    assert model.schema.left_out == {"noise": "ignored"}
    config.write_text("sede = 3\n")
    assert "Did you mean 'seed'" in run("info", table, "--config", config).stderr


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["detect", "--report", "kept"], 0),
        (["detect", "--alerts", "-", "--report", "kept", "--fail-on", "medium"], 1),
        (["extract", "--flows", "-", "--messages", "kept"], 0),
    ],
)
def test_a_reader_that_leaves_changes_no_status_and_no_other_output(arguments, status, simulated, tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "coilwarden", *arguments, simulated / "attacks.pcap"]
    assert subprocess.run(command, stdout=writing, stderr=writing, cwd=tmp_path, check=False).returncode == status
    os.close(writing)
    assert (tmp_path / "kept").stat().st_size > 5000


def test_text_from_a_file_cannot_drive_the_terminal():
    done = run("info", "-", stdin=b"a,label\n1,normal\n2,\x1b[2Jbad\n")
    assert "\\x1b[2Jbad" in done.stdout
    assert "\x1b" not in done.stdout


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_interrupted_training_leaves_the_old_model(stop, table, tmp_path):
    model = tmp_path / "a.model"
    model.write_bytes(b"the old model")
    command = [
        sys.executable,
        "-m",
        "coilwarden",
        "train",
        table,
        "-o",
        model,
        "--detector",
        "paper,patience=0,epochs=9999",
    ]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        assert any(line.startswith(b"Epoch 2/") for line in process.stderr)
        process.send_signal(stop)
        assert b"Traceback" not in process.stderr.read()
    assert (process.returncode != 0, model.read_bytes()) == (True, b"the old model")


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_memory_does_not_grow_with_the_input(blob_model, tmp_path, monkeypatch):
    # What the allocators keep for later levels off only after some millions of rows.
    monkeypatch.setenv("MALLOC_MMAP_THRESHOLD_", "131072")
    monkeypatch.setenv("_RJEM_MALLOC_CONF", "dirty_decay_ms:0,muzzy_decay_ms:0")
    script = "import sys, coilwarden; coilwarden.detect(sys.argv[3:], sys.argv[1], scores=sys.argv[2]);"
    script += "print(open('/proc/self/status').read())"
    make_blobs(80_000).write_csv(tmp_path / "big.csv")
    peaks_kb = []
    for copies in (4, 24):
        arguments = [blob_model, tmp_path / "scores.csv", *[tmp_path / "big.csv"] * copies]
        peaks_kb.append(
            int(subprocess.check_output([sys.executable, "-c", script, *arguments]).split(b"VmHWM:")[1].split()[0])
        )
    assert peaks_kb[1] < min(1.2 * peaks_kb[0], 1_000_000)
