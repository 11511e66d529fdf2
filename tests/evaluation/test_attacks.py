"""A baseline on a labelled capture, by attack."""

import json

import pytest
import samples
from protocol_examples import goose
from samples import DEVICE, MASTER, STRANGER, at, conversation, merged, polling, saved

import coilwarden
from coilwarden.report import tables

WINDOWS = """start,end,label,address
2026-01-01 00:00:10,2026-01-01 00:00:12,write,{0}
2026-01-01 00:00:20,2026-01-01 00:00:22,unseen,{0}
2026-01-01 00:00:30,2026-01-01 00:00:32,write,{0}
"""


def write(time_s, client=STRANGER):
    return at(time_s, conversation([(True, samples.write_register(7, 1))], client=client, client_port=50_000 + time_s))


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    return coilwarden.learn(saved(tmp_path_factory.mktemp("normal"), polling(60, lambda _: [1])))


def scored(folder, baseline, frames, labels, **outputs):
    (folder / "labels.csv").write_text(labels)
    return coilwarden.evaluate(saved(folder, frames), model=baseline, labels=folder / "labels.csv", **outputs).summary


@pytest.fixture(scope="module")
def summary(baseline, tmp_path_factory):
    frames = merged(polling(60, lambda _: [1]), write(11), write(31), write(50, "10.0.0.77"))
    return scored(tmp_path_factory.mktemp("attacked"), baseline, frames, WINDOWS.format(DEVICE))


def test_one_incident_does_not_find_what_lies_between_its_causes(summary):
    assert summary["attacks"]["by_label"] == {"unseen": {"total": 1, "found": 0}, "write": {"total": 2, "found": 2}}


def test_an_alert_outside_every_attack_is_false(summary):
    (sentence,) = summary["attacks"]["false_alerts"]
    assert "10.0.0.77" in sentence


def test_the_delay(summary):
    assert summary["attacks"]["median_delay_s"] == pytest.approx(1, abs=0.01)


def test_it_is_shown(summary):
    assert "2 of 3 attacks" in tables.verdict(summary)[0]


def test_an_alert_about_other_hosts_finds_nothing(baseline, tmp_path):
    frames = merged(polling(40, lambda _: [1]), write(11))
    assert scored(tmp_path, baseline, frames, WINDOWS.format(MASTER))["attacks"]["found"] == 0


def test_an_alarm_that_was_already_going_finds_nothing(baseline, tmp_path):
    frames = polling(40, lambda _: [1], client=STRANGER)
    attacks = scored(tmp_path, baseline, frames, WINDOWS.format(DEVICE))["attacks"]
    assert attacks["found"] == 0
    assert len(attacks["false_alerts"]) == 1


def test_labels_by_frame(baseline, tmp_path):
    frames = merged(write(1), polling(9, lambda _: [1], start_s=2))
    attacks = scored(tmp_path, baseline, frames, "frame,label\n1,write\n4,write\n9,other\n")["attacks"]
    assert attacks["by_label"]["write"] == {"total": 1, "found": 1}
    assert attacks["total"] == 2


def test_a_capture_with_goose(baseline, tmp_path):
    frames = merged(polling(12, lambda _: [1]), [(10.5, goose.frame(5)), (11, goose.frame(500))])
    summary = scored(tmp_path, baseline, frames, "start,end,label\n2026-01-01 00:00:11,2026-01-01 00:00:11,leap\n")
    assert summary["attacks"]["found"] == 1
    assert summary["results"][0]["attack_recall"] == 1


def test_a_capture_with_no_industrial_messages(baseline, tmp_path):
    frames = at(11, conversation([(True, b"hello")], 22, STRANGER))
    scored(tmp_path, baseline, frames, WINDOWS.format(DEVICE), json=tmp_path / "a.json", report=tmp_path / "a.html")
    assert json.loads((tmp_path / "a.json").read_text())["attacks"]["found"] == 1
    assert "1 of 3 attacks" in (tmp_path / "a.html").read_text()
