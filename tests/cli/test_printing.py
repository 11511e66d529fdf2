"""What the terminal shows."""

import re
import sys

import pytest
from samples import at, conversation, merged, modbus, saved
from typer.testing import CliRunner

import coilwarden
from coilwarden.cli import printing
from coilwarden.cli.main import app
from coilwarden.report.tables import TextTable


@pytest.mark.parametrize("command", [[], ["learn"], ["evaluate"], ["watch"]])
def test_the_help_names_no_python_type(command):
    assert not re.search("<bool>|<list", CliRunner().invoke(app, [*command, "--help"]).output)


def test_a_table_fits_the_terminal(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "70")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    printing.say_table(TextTable("Wide", ["A", "B"], [["some words " * 5, "other words " * 4]], text_columns=2))
    assert max(map(len, capsys.readouterr().out.splitlines())) <= 70


def test_an_event_that_comes_again_is_said_once_with_its_times(tmp_path, capsys):
    restart = [(True, modbus("0800010000"))]
    frames = merged(*(at(1200 * number, conversation(restart, client_port=50_000 + number)) for number in range(3)))
    detection = coilwarden.detect(saved(tmp_path, frames))
    printing.show_detection(detection)
    (again,) = [line for line in capsys.readouterr().out.splitlines() if "and again at" in line]
    assert all(event.period in again for event in detection.alerts[0].events[1:])
