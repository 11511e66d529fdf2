"""Labels for captures, and classifiers that are trained on them."""

import logging

import polars as pl
import pytest
import samples
from conftest import ROOT
from protocol_examples import EXCHANGES
from samples import DEVICE, MASTER, STRANGER, conversation, saved

import coilwarden
from coilwarden import InputError
from coilwarden.classifiers import checks
from coilwarden.simulator.capture import simulate_frames, write_capture

READ = EXCHANGES["modbus"][:2]
FRAMES = samples.at(0, conversation(READ)) + samples.at(100, conversation(READ, client=STRANGER))


@pytest.mark.parametrize(
    ("text", "attack"),
    [
        ("1;0\n9;1\n10;1\n", "Attack"),
        ("Labels of Monday\n\n9,1\r\n10,1\r\n\r\n", "Attack"),
        ("\ufeffLabel\tFrame\nrogue\t9\nrogue\t10\nnormal\t4\n", "rogue"),
        ("start,end,label\n2026-01-01 00:01:00,2026-01-01T01:02:00+01:00,rogue\n", "rogue"),
        (f"From;To;Host\n1767225600;1767225800;{STRANGER}\n", "Attack"),
        ("start,end,label\n46023.000694,46023.001389,rogue\n", "rogue"),
        ("start,end,label\n2026-01-01 01:01:00 CET,2025-12-31 19:02:00 EST,rogue\n", "rogue"),
        ('frame,label\n9,rogue\n10,ROGUE\n"1,000",rogue\n', "rogue"),
        ("frame,label\n9E+00,rogue\n1E+01,rogue\n", "rogue"),
    ],
)
def test_labels_by_frame_or_by_window(text, attack, tmp_path):
    (tmp_path / "labels.csv").write_text(text)
    found = coilwarden.extract(saved(tmp_path, FRAMES), labels=tmp_path / "labels.csv")
    assert [name.replace("normal", "Normal") for name in found.messages["label"]] == [
        "Normal",
        "Normal",
        attack,
        attack,
    ]
    assert dict(found.flows.select("Src IP", pl.col("Label").str.to_titlecase()).rows()) == {
        MASTER: "Normal",
        STRANGER: attack.title(),
    }


def test_a_window_that_covers_nothing_is_a_warning(tmp_path, caplog):
    (tmp_path / "labels.csv").write_text(
        f"start,end,label,address\n2026-01-01,2026-01-02,a,{DEVICE}\n2025-01-01,2025-01-02,b,\n"
    )
    with caplog.at_level(logging.INFO, "coilwarden"):
        coilwarden.extract(saved(tmp_path, FRAMES), labels=tmp_path / "labels.csv")
    assert [
        (record.levelname, record.getMessage().split("UTC ")[1][:22])
        for record in caplog.records
        if "window" in record.msg
    ] == [
        ("INFO", "(a) covers 4 messages."),
        ("WARNING", "(b) covers no message."),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\nx,y\n", "not a frame number"),
        ("frame,label\n0,1\n", "count from 1"),
        ("frame,label\n1.5,1\n", "not a frame number"),
        ("frame,label\nabout 9,1\n10,1\n", "not a frame number"),
        ("start,end\n08:00:00,08:05:00\n", "like 2024-01-31"),
        ("when,what\nx,y\n", "needs the columns"),
        ("start,end\n2026-01-02,2026-01-01\n", "ends before"),
        ("start,end,host\n2026-01-01,2026-01-02,plc\n", "not an IP address"),
    ],
)
def test_bad_labels(text, message, tmp_path):
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        coilwarden.extract(saved(tmp_path, FRAMES), labels=tmp_path / "labels.csv")


@pytest.fixture(scope="module")
def attacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("attacked")
    for seed, duration_s in enumerate((7200, 1800)):
        write_capture(
            simulate_frames(duration_s, seed, attack_every_s=70), folder / f"{seed}.pcap", folder / f"{seed}.csv"
        )
    return folder


@pytest.mark.parametrize(
    "options",
    [
        {"detector": "hybrid"},
        {"detector": "trees", "records": "flows", "dialect": "2017"},
        {"detector": "trees", "records": "flows"},
    ],
)
@pytest.mark.slow
def test_a_classifier_trained_on_a_capture_judges_the_next_by_itself(options, attacked, tmp_path):
    model = coilwarden.train(attacked / "0.pcap", tmp_path / "a.model", labels=attacked / "0.csv", **options)
    is_flows = "records" in options
    assert model.dialect == (options.get("dialect", "corrected") if is_flows else None)
    assert not {"time", "device", "Source IP"} & {column.name for column in model.schema.features}
    truth = coilwarden.extract(attacked / "1.pcap", labels=attacked / "1.csv", dialect=model.dialect or "2017")
    truth = truth.flows["Label"] if is_flows else truth.messages["label"]
    detection = coilwarden.detect(attacked / "1.pcap", tmp_path / "a.model", keep_scores=True)
    accuracy = (detection.scores["verdict"] == truth).mean()
    assert accuracy > 0.85
    measured = coilwarden.evaluate(attacked / "1.pcap", model=tmp_path / "a.model", labels=attacked / "1.csv")
    assert measured.results[0]["unknown"]["accuracy"] == pytest.approx(accuracy)
    named = [each for each in detection.alerts if each.kind.endswith("verdict")]
    assert any("(usually" in each.seen for each in named)


def test_evaluating_on_a_real_captures_messages(captures):
    labelled = captures / "labelled"
    evaluation = coilwarden.evaluate(
        labelled / "fake_command.pcap", labels=labelled / "fake_command_labels.csv", detector="baseline", folds=2
    )
    assert evaluation.results[0]["confusion"]["matrix"] == [[1642, 0], [0, 2]]


def test_a_verdict_on_a_message_that_is_not_sure_is_a_note(monkeypatch):
    released = ROOT / "tests" / "released"
    monkeypatch.setattr(checks, "SURE_SCORE", 1.0)
    detection = coilwarden.detect(released / "inputs/traffic.pcap.gz", released / "2-messages.model", keep_scores=True)
    events = [event for each in detection.incidents for event in each.events if event.kind == "verdict"]
    assert not any(event.is_alert for event in events)
    assert sum(event.count for event in events) == detection.scores["attack"].sum() > 0


def test_a_capture_needs_labels_to_train_on(tmp_path):
    with pytest.raises(InputError, match="give --labels"):
        coilwarden.train(saved(tmp_path, FRAMES))
