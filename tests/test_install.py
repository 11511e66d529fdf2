"""Machines that lack something: the `train` extra, or the modules and signals that Windows has not."""

import os
import signal
import subprocess
import sys
import threading
from urllib.parse import urljoin

import pytest
import samples
from live import eventually, fetch, running, stop_command, watching

import coilwarden
from coilwarden.classifiers.training import extra
from coilwarden.sensor import feed

LIKE_WINDOWS = """
import os, signal, sys
sys.modules.update(dict.fromkeys(["fcntl", "termios", "resource", "pwd", "grp"]))
del signal.SIGHUP, signal.SIGUSR1, os.getuid, os.geteuid, os.chown, os.sched_getaffinity
"""


@pytest.fixture
def without_the_extra(monkeypatch):
    def refuse(library):
        raise ModuleNotFoundError(name=library)

    monkeypatch.setattr(extra, "import_module", refuse)


@pytest.mark.parametrize(
    "call",
    [
        lambda: coilwarden.train("unread.csv"),
        lambda: coilwarden.train("unread.csv", detector="trees"),
        lambda: coilwarden.train("unread.csv", detector="mine.py:build"),
        lambda: coilwarden.evaluate("unread.csv", detector=["baseline", "paper"]),
        lambda: coilwarden.reproduce(out="unwritten", gas="unread.csv"),
    ],
)
def test_training_names_the_install_command_before_it_reads_anything(call, without_the_extra):
    with pytest.raises(coilwarden.InputError, match=r"pip install '\.\[train\]'"):
        call()


@pytest.fixture
def like_windows(tmp_path):
    """The environment of a process whose Python lacks what Windows lacks."""
    (tmp_path / "sitecustomize.py").write_text(LIKE_WINDOWS)
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}


@pytest.mark.slow
def test_every_module_imports_without_what_windows_lacks(like_windows):
    script = """
import importlib, pkgutil, coilwarden
for module in pkgutil.walk_packages(coilwarden.__path__, "coilwarden."):
    if ".training." not in module.name:
        importlib.import_module(module.name)
"""
    done = subprocess.run([sys.executable, "-c", script], env=like_windows, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_the_sensor_and_the_dashboard_run_without_what_windows_lacks(like_windows, tmp_path):
    with watching(tmp_path, "--store", "store.db", env=like_windows) as sensor:
        sensor.send(stop_command(samples.STRANGER))
        assert eventually(lambda: sensor.kinds) == ["stop"]
    with running(tmp_path, "dashboard", "store.db", "--listen", "0", ready="http://", env=like_windows) as dashboard:
        assert fetch(urljoin(dashboard.url, "/metrics"))[0] == 200
        dashboard.process.send_signal(signal.SIGTERM)
        assert dashboard.process.wait() == 0


def test_a_pipe_that_cannot_be_polled_is_read_and_can_be_left(monkeypatch, tmp_path):
    def refuse(*_):
        raise OSError("not a socket")

    def play():
        os.write(writing, samples.capture(stop_command(samples.STRANGER)))
        try:
            eventually(lambda: alerts.exists() and alerts.read_text(), patience_s=600)
        finally:
            stop.set()

    monkeypatch.setattr(feed.select, "select", refuse)
    reading, writing = os.pipe()
    stop, alerts = threading.Event(), tmp_path / "alerts.log"
    threading.Thread(target=play, daemon=True).start()
    with os.fdopen(reading, "rb") as stream, os.fdopen(writing, "wb"):
        assert coilwarden.watch(stream=stream, alerts=alerts, stop=stop).packets == 4
    assert "to stop" in alerts.read_text()
