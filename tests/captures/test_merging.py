"""Files that were written side by side."""

import gzip

import polars as pl
import pytest
from forging import source_of
from samples import MASTER, at, capture, conversation, merged, modbus, polling, saved

import coilwarden
from coilwarden.captures import merging

RESTART = at(100.5, conversation([(True, modbus("0800010000"))], client_port=50_000))
FRAMES = merged(polling(200, lambda time_s: [int(time_s) % 7]), RESTART)
SENT = [each for each in FRAMES if source_of(each[1]) == MASTER]
RECEIVED = [each for each in FRAMES if source_of(each[1]) != MASTER]


@pytest.fixture(params=[1 << 10, 1 << 18], autouse=True)
def chunks(request, monkeypatch):
    monkeypatch.setattr(merging, "_CHUNK_BYTES", request.param)


@pytest.fixture
def tap(tmp_path):
    """Each direction's files are rotated at their own times."""
    (folder := tmp_path / "tap").mkdir()
    saved(folder, SENT[:60], "tx1.pcap")
    saved(folder, gzip.compress(capture(SENT[60:])), "tx2.pcap.gz")
    saved(folder, RECEIVED[:150], "rx1.pcap")
    saved(folder, RECEIVED[150:], "rx2.pcap")
    return folder


def test_the_directions_give_the_messages_of_one_capture(tap, tmp_path):
    places = "frame", "file", "request_frame"
    whole = coilwarden.extract(saved(tmp_path, FRAMES)).messages
    assert coilwarden.extract(tap).messages.drop(places).equals(whole.drop(places))


def test_only_the_attack_is_an_alert_and_it_cites_its_own_file(tap, tmp_path):
    (alert,) = coilwarden.detect(tap, coilwarden.learn(saved(tmp_path, FRAMES))).alerts
    assert alert.file.endswith("tx2.pcap.gz")
    assert SENT[60 + alert.frames[0] - 1][1].endswith(modbus("0800010000"))


def test_labels_count_frames_in_the_file_that_they_name(tap, tmp_path):
    (labels := tmp_path / "labels.csv").write_text("file,frame,label\nrx2.pcap,3,Odd\n")
    odd = coilwarden.extract(tap, labels=labels).messages.filter(label="Odd")
    assert odd.select(pl.col("file").str.slice(-8), "frame").rows() == [("rx2.pcap", 3)]


def test_damage_in_one_of_them_is_told_and_the_rest_is_read(tap):
    content = bytearray((tap / "rx1.pcap").read_bytes())
    start = len(capture(RECEIVED[:100]))
    content[start : start + 16] = b"\xff" * 16
    (tap / "rx1.pcap").write_bytes(content)
    coverage = coilwarden.detect(tap).coverage
    assert "rx1.pcap is damaged after frame 100" in coverage.damage[0]
    assert coverage.total == len(FRAMES) - 1


def test_copies_of_one_capture_are_read_in_turn(tmp_path):
    files = [saved(tmp_path, FRAMES, name) for name in ("a.pcap", "b.pcap")]
    assert "overlaps the file before it" in coilwarden.extract(files).tally.remarks[0]


def test_a_direction_that_starts_late_is_merged_too(tmp_path):
    files = [saved(tmp_path, RECEIVED, "rx.pcap"), saved(tmp_path, SENT[90:], "tx.pcap")]
    assert coilwarden.extract(files).messages["time"].is_sorted()


def test_different_traffic_at_different_times_is_not_called_merged(tmp_path):
    files = [saved(tmp_path, RECEIVED[:50], "rx.pcap"), saved(tmp_path, SENT[90:], "tx.pcap")]
    assert "sets of files merged by time" not in coilwarden.detect(files).tally.notes


def test_a_file_that_is_named_like_a_capture_and_is_none_counts_as_damage(tap):
    (tap / "rx3.pcap").write_bytes(bytes(3000))
    (tap / "rx4.pcap").touch()
    (tap / "notes.txt").write_text("Tap 1")
    (damage,) = coilwarden.detect(tap).coverage.damage
    assert damage.startswith("rx3.pcap in ")
