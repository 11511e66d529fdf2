"""Alerts from the store to their receivers. Each has a thread and a place in the outbox, so none holds up another."""

from __future__ import annotations

import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from coilwarden.base.files import open_private
from coilwarden.base.wording import counted
from coilwarden.incidents.formats import alert_lines
from coilwarden.incidents.incident import Incident
from coilwarden.sensor.database import StoreError
from coilwarden.sensor.writer import StoreWriter

log = logging.getLogger("coilwarden")
BATCH_ALERTS = 100
RETRY_S = 1.0
FLUSH_S = 8
STALLED_S = 25  # TCP shows a slow reader's progress only in large steps


class Sink:
    name: str  # its place in the outbox goes by this, and logs and pages show it
    most_alerts = BATCH_ALERTS  # in one call
    wants_heartbeats = False
    progress_s = 0.0  # when its receiver last took anything

    def send(self, alerts: list[Incident]) -> None:
        """Return when the receiver has them all, or raise OSError."""
        raise NotImplementedError

    def is_ready(self, owed: int) -> bool:
        """Whether to send now, and not to wait for more."""
        return True

    def send_heartbeat(self, counts: dict[str, int]) -> None:
        pass

    def close(self) -> None:
        pass


class FileSink(Sink):
    """It opens the file anew each time, so the file may be moved or emptied at any moment."""

    def __init__(self, path: Path | None, form: str) -> None:
        self.name = f"file:{path.absolute()}" if path else "standard output"
        self._path = path and path.absolute()
        self._form = form
        self.send([])

    def send(self, alerts: list[Incident]) -> None:
        text = "".join(f"{line}\n" for alert in alerts for line in alert_lines(alert, self._form))
        if not self._path:
            _write_out(text)
            return
        data = text.encode()
        with open(self._path, "ab", buffering=0, opener=open_private) as file:
            size = os.fstat(file.fileno()).st_size
            if file.write(data) < len(data):  # half a line would spoil the next
                file.truncate(size)
                raise OSError("the disk is full")


def _write_out(text: str) -> None:
    """Past Python's buffer where there is a descriptor, so that a reader who has stalled cannot hold up the exit."""
    try:
        descriptor = sys.stdout.fileno()
    except (OSError, ValueError, AttributeError):
        sys.stdout.write(text)
        return
    data = text.encode()
    while data:
        data = data[os.write(descriptor, data) :]


class Sender:
    def __init__(self, writer: StoreWriter, sink: Sink) -> None:
        self.sink = sink
        self.errors = 0
        self._writer = writer
        self._error = ""
        self._is_sending = False
        self._is_last_round = False
        self._news = threading.Event()
        self._thread: threading.Thread | None = None
        writer.enrol(sink.name)

    @property
    def is_running(self) -> bool:
        return bool(self._thread and self._thread.is_alive())

    @property
    def is_stalled(self) -> bool:
        return self._is_sending and time.monotonic() - self.sink.progress_s > STALLED_S

    @property
    def trouble(self) -> str:
        return f"{self.sink.name} is not taking its alerts." if self.is_stalled else self._error

    def start(self, heartbeat_s: float, counts: Callable[[], dict[str, int]]) -> None:
        self._thread = threading.Thread(target=self._run, args=[heartbeat_s, counts], daemon=True)
        self._thread.start()

    def notify(self) -> None:
        self._news.set()

    def finish(self) -> None:
        self._is_last_round = True
        self.notify()

    def _run(self, heartbeat_s: float, counts: Callable[[], dict[str, int]]) -> None:
        beat_s = time.monotonic() + heartbeat_s
        while True:
            is_last_round = self._is_last_round
            self._news.clear()
            is_beat = time.monotonic() >= beat_s
            if is_beat:
                beat_s = time.monotonic() + heartbeat_s
            self.deliver(counts() if is_beat else None)
            if is_last_round:
                break
            self._news.wait(min(RETRY_S, heartbeat_s))
        self.sink.close()

    def deliver(self, heartbeat_counts: dict[str, int] | None = None) -> None:
        """One try at all that is owed."""
        sink = self.sink
        sink.progress_s = time.monotonic()
        self._is_sending = True
        try:
            while self._is_last_round or sink.is_ready(self._writer.owed(sink.name)):
                batch = self._writer.undelivered(sink.name, sink.most_alerts)
                if not batch:
                    break
                sink.send([alert for _, alert in batch])
                self._writer.mark_delivered(sink.name, batch[-1][0])
                self._note_success()
            if heartbeat_counts is not None and sink.wants_heartbeats:
                sink.send_heartbeat(heartbeat_counts)
                self._note_success()
        except (OSError, StoreError) as error:
            self.errors += 1
            if not self._error:
                self._error = f"Cannot deliver to {sink.name}: {getattr(error, 'strerror', None) or error}."
                log.warning("%s Its alerts wait in the store.", self._error)
        finally:
            self._is_sending = False

    def _note_success(self) -> None:
        self.sink.progress_s = time.monotonic()
        if self._error:
            log.info("Delivering to %s again.", self.sink.name)
        self._error = ""


def finish_delivery(senders: list[Sender], writer: StoreWriter, stop: threading.Event, is_kept: bool) -> None:
    """Give the receivers and the store a last while. Unless told to stop, wait for every receiver that gets on."""
    deadline_s = time.monotonic() + FLUSH_S
    for sender in senders:
        sender.finish()
    while True:
        running = [sender for sender in senders if sender.is_running]
        is_stored = writer.flush() or not writer.waiting_incidents
        gets_on = not stop.is_set() and any(not sender.is_stalled for sender in running)
        if (is_stored and not running) or (time.monotonic() > deadline_s and not gets_on):
            break
        time.sleep(0.02)
    writer.reserve()
    fate = "They are sent at the next start." if is_kept else "With --store, they would be sent at the next start."
    for sender in senders:
        with suppress(StoreError):
            if owed := writer.owed(sender.sink.name):
                log.warning("%s has not got %s. %s", sender.sink.name, counted(owed, "alert"), fate)
