"""Alerts from the store to their receivers. Each has a thread and a place in the outbox, so none holds up another."""

from __future__ import annotations

import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from coilwarden.base.files import open_private
from coilwarden.incidents.formats import SYSLOG_SEVERITIES, alert_lines, heartbeat
from coilwarden.incidents.incident import Incident
from coilwarden.sensor.store import Store, StoreError

log = logging.getLogger("coilwarden")
BATCH_ALERTS = 100
RETRY_S = 1.0
_INFORMATIONAL = 6


class Sink(Protocol):
    name: str
    wants_heartbeats: bool
    most_bytes: int | None  # of a line

    def send(self, lines: list[tuple[int, str, str]]) -> None: ...

    def close(self) -> None: ...


class FileSink:
    """It opens the file anew each time, so the file may be moved or emptied at any moment."""

    wants_heartbeats = False
    most_bytes: int | None = None

    def __init__(self, path: Path | None) -> None:
        self._path, self.name = path and path.absolute(), f"file:{path.absolute()}" if path else "standard output"
        self.send([])

    def send(self, lines: list[tuple[int, str, str]]) -> None:
        text = "".join(f"{line}\n" for _, _, line in lines)
        if not self._path:
            _write_out(text)
            return
        with open(self._path, "ab", buffering=0, opener=open_private) as file:
            size = os.fstat(file.fileno()).st_size
            if file.write(data := text.encode()) < len(data):  # half a line would spoil the next
                file.truncate(size)
                raise OSError("the disk is full")

    def close(self) -> None:
        pass


def _write_out(text: str) -> None:
    """Past Python's buffer where there is a descriptor, so that a reader who has stalled cannot hold up the exit."""
    try:
        descriptor, data = sys.stdout.fileno(), text.encode()
    except (OSError, ValueError, AttributeError):
        sys.stdout.write(text)
        return
    while data:
        data = data[os.write(descriptor, data) :]


class Sender:
    def __init__(
        self, store: Store, sink: Sink, form: str, heartbeat_s: float, counts: Callable[[], dict[str, int]]
    ) -> None:
        self.sink, self.errors, self.trouble = sink, 0, ""
        self._store, self._form, self._heartbeat_s, self._counts = store, form, heartbeat_s, counts
        self._news, self._last_round = threading.Event(), False
        store.enrol(sink.name)
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def notify(self) -> None:
        self._news.set()

    def finish(self) -> None:
        self._last_round = True
        self.notify()

    def wait(self, deadline_s: float) -> int:
        """How many alerts it is still owed."""
        self._thread.join(max(0.0, deadline_s - time.monotonic()))
        return self._store.owed(self.sink.name)

    def _run(self) -> None:
        beat_s = time.monotonic() + self._heartbeat_s
        while True:
            last_round = self._last_round
            self._news.clear()
            try:
                while batch := self._store.undelivered(self.sink.name, BATCH_ALERTS):
                    self._send([line for _, incident in batch for line in self._lines(incident)])
                    self._store.mark_delivered(self.sink.name, batch[-1][0])
                if self.sink.wants_heartbeats and time.monotonic() >= beat_s:
                    beat_s = time.monotonic() + self._heartbeat_s
                    self._send([(_INFORMATIONAL, "heartbeat", heartbeat(self._form, self._counts()))])
            except (OSError, StoreError) as error:
                self.errors += 1
                if not self.trouble:
                    self.trouble = f"Cannot deliver to {self.sink.name}: {getattr(error, 'strerror', None) or error}."
                    log.warning("%s Its alerts wait in the store.", self.trouble)
            if last_round:
                break
            self._news.wait(min(RETRY_S, self._heartbeat_s))
        self.sink.close()
        self._store.close()

    def _lines(self, incident: Incident) -> list[tuple[int, str, str]]:
        lines = alert_lines(incident, self._form, self.sink.most_bytes)
        return [(SYSLOG_SEVERITIES[incident.level], "alert", line) for line in lines]

    def _send(self, lines: list[tuple[int, str, str]]) -> None:
        self.sink.send(lines)
        if self.trouble:
            log.info("Delivering to %s again.", self.sink.name)
        self.trouble = ""
