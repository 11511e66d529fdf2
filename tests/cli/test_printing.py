"""What the terminal shows."""

import sys

from samples import DEVICE, STRANGER, Connection, at, conversation, merged, modbus, polling, saved

import coilwarden
from coilwarden.cli import printing
from coilwarden.report.tables import TextTable


def test_a_table_fits_the_terminal(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "70")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    printing.say_table(TextTable("Wide", ["A", "B"], [["some words " * 5, "other words " * 4]], text_columns=2))
    assert max(map(len, capsys.readouterr().out.splitlines())) <= 70


def test_an_event_that_comes_again_is_said_once_with_its_times(tmp_path, capsys):
    restarts = [(True, modbus("0800010000"))] * 2
    frames = merged(*(at(1200 * number, conversation(restarts, client_port=50_000 + number)) for number in range(3)))
    detection = coilwarden.detect(saved(tmp_path, frames))
    printing.show_detection(detection)
    (again,) = [line for line in capsys.readouterr().out.splitlines() if "and again at" in line]
    assert all(f"{event.period} (2 times)" in again for event in detection.alerts[0].events[1:])


def test_a_scan_does_not_fill_the_screen_with_its_notes(tmp_path, capsys):
    baseline = coilwarden.learn(saved(tmp_path, polling(20, lambda _: [1])))
    probes = [Connection(STRANGER, DEVICE, port).open()[0] for port in range(1, 60)]
    printing.show_detection(coilwarden.detect(saved(tmp_path, probes), baseline))
    assert capsys.readouterr().out.count("Note:") == printing.MAX_PRINTED_NOTE_EVENTS
