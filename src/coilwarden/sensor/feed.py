"""Capture bytes from a pipe. A thread keeps the pipe empty, so that a slow moment here drops nothing there."""

from __future__ import annotations

import os
import re
import select
import shutil
import signal
import socket
import stat
import subprocess
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import IO

from coilwarden.base.errors import InputError

MAX_BACKLOG_BYTES = 256 << 20  # of an interface, which sheds packets from half of it on
MAX_STREAM_BACKLOG_BYTES = 64 << 20  # a replay always fills it
BATCH_BYTES = 2 << 20
BATCH_WAIT_S = 0.02
SNAP_BYTES = 9216  # a jumbo frame. With more, tcpdump's buffer holds few packets when it must pass each on at once
BUFFER_MB = 128
START_S = 10
STOP_S = 5
_PIPE_BYTES = 1 << 20
# What asks tcpdump for its counts. Where there is SIGINFO, as on macOS and BSD, SIGUSR1 would kill it.
_COUNTS_SIGNAL = "SIGUSR1" if sys.platform == "linux" else "SIGINFO"


def _can_poll(stream: IO[bytes]) -> bool:
    """On Windows, only sockets can be asked whether they have bytes."""
    try:
        select.select([stream], [], [], 0)
    except (OSError, ValueError):
        return False
    return True


def _enlarge_pipe(stream: IO[bytes]) -> None:
    with suppress(ImportError, AttributeError, OSError):  # only Linux can
        import fcntl

        fcntl.fcntl(stream, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def _read_some(stream: IO[bytes]) -> bytes:
    """Past Python's buffer, whose lock a waiting thread would hold at the exit."""
    if isinstance(stream, socket.socket):
        return stream.recv(_PIPE_BYTES)
    return os.read(stream.fileno(), _PIPE_BYTES)


class Feed:
    """A stream waits while the backlog is full, and loses nothing."""

    dropped = 0  # by the kernel
    is_interface = False
    _most_backlog_bytes = MAX_STREAM_BACKLOG_BYTES

    def __init__(self, stream: IO[bytes], name: str) -> None:
        try:
            stream.fileno()
        except (OSError, AttributeError):
            raise InputError("A stream must be a file, a pipe or a socket.") from None
        is_file = not isinstance(stream, socket.socket) and stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
        if is_file:  # it loses nothing by waiting
            self._most_backlog_bytes = 2 * BATCH_BYTES
        self.name = name
        self.backlog_bytes = 0
        self._chunks: deque[bytes] = deque()
        self._changed = threading.Condition()
        self._stopping = threading.Event()
        self._follow(stream)

    def _follow(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.ended = False
        self._can_poll = _can_poll(stream)
        _enlarge_pipe(stream)
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        with suppress(OSError, ValueError):
            while True:
                # Once told to stop, it still takes what is in the pipe.
                stopping = self._stopping.is_set()
                if not self._can_poll or select.select([self._stream], [], [], 0 if stopping else 0.1)[0]:
                    chunk = _read_some(self._stream)
                    with self._changed:
                        self._changed.wait_for(lambda: self.backlog_bytes < self._most_backlog_bytes)
                        self._chunks.append(chunk)
                        self.backlog_bytes += len(chunk)
                        self._changed.notify_all()
                    if not chunk:
                        break
                    if len(chunk) < 4096:  # or it would wake for every packet
                        time.sleep(0.002)
                if stopping:
                    break
        self._end()

    def _end(self) -> None:
        with self._changed:
            self.ended = True
            self._changed.notify_all()

    def take(self, wait_s: float) -> bytes | None:
        """The next bytes, which may be none; None at the end."""
        with self._changed:
            if self._changed.wait_for(lambda: self._chunks or self.ended, wait_s):
                self._changed.wait_for(
                    lambda: self.backlog_bytes >= BATCH_BYTES or self.ended, min(BATCH_WAIT_S, wait_s)
                )
            if self.ended and not self._chunks:
                return None
            taken = []
            size = 0
            while self._chunks and size < BATCH_BYTES:
                taken.append(self._chunks.popleft())
                size += len(taken[-1])
            self.backlog_bytes -= size
            self._changed.notify_all()
        return b"".join(taken)

    @property
    def must_shed(self) -> bool:
        return False

    def ask_for_drops(self) -> None:
        pass

    def stop(self) -> None:
        self._stopping.set()
        if not self._can_poll:  # the reader may wait for ever
            self._end()

    def failure(self) -> str:
        """After its end: why it came, if it was not asked for and should not have come."""
        return ""

    def restart(self) -> None:
        """After a failure. Raises InputError if it cannot."""


class InterfaceFeed(Feed):
    """The capture program has the privileges, and only reads: it is told not to look up names."""

    is_interface = True
    _most_backlog_bytes = MAX_BACKLOG_BYTES

    def __init__(self, interface: str, capture_filter: str | None) -> None:
        # tcpdump comes first, because only it tells of drops while it runs.
        programs = [path for name in ("tcpdump", "dumpcap") if (path := shutil.which(name))]
        if not programs:
            raise InputError(
                "Watching an interface needs tcpdump or dumpcap. Install one, as with: sudo apt install tcpdump"
            )
        self._filter = capture_filter
        errors = []
        for program in programs:
            try:
                self._start(program, interface)
                break
            except InputError as error:
                errors.append(error)
        else:
            raise errors[0]
        assert self._process.stdout
        super().__init__(self._process.stdout, interface)

    def _start(self, program: str, interface: str) -> None:
        self._program = program
        self._is_tcpdump = program.endswith("tcpdump")
        self._dropped_before = self.dropped
        if self._is_tcpdump:
            options = ["-n", "-U", "--immediate-mode", "-s", str(SNAP_BYTES), "-B", str(BUFFER_MB << 10)]
            options += ["--", self._filter or ""]
        else:
            options = ["-q", "-B", str(BUFFER_MB), *(["-f", self._filter] if self._filter else [])]
        self._said: deque[str] = deque(maxlen=8)
        self._listening = threading.Event()
        self._asked_to_stop = False
        try:
            # In a session of its own, so that Ctrl-C reaches us first and the last packets are not lost.
            self._process = subprocess.Popen(
                [program, "-i", interface, "-w", "-", *options],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
                env=os.environ | {"LC_ALL": "C"},
            )
        except PermissionError:
            raise InputError(f"This user may not run {program}. Add the user to the group that owns it.") from None
        except OSError as error:
            raise InputError(f"Cannot run {program}: {error.strerror}.") from error
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()
        deadline_s = time.monotonic() + START_S
        while not self._listening.wait(0.02) and time.monotonic() < deadline_s:
            if self._process.poll() is not None:
                raise InputError(self._cause(interface))

    def _listen(self) -> None:
        assert self._process.stderr
        for raw in self._process.stderr:
            line = raw.decode(errors="replace").strip()
            if "listening on" in line or line.startswith("File:"):
                self._listening.set()
            elif found := re.search(r"(\d+) packets? dropped by kernel|received/dropped on .*: \d+/(\d+)", line):
                self.dropped = max(self.dropped, self._dropped_before + int(found[1] or found[2]))
            elif line and not re.search(r"packets? (captured|received)|Capturing on|data link type", line):
                self._said.append(line)

    def _cause(self, interface: str) -> str:
        self._listener.join(2)
        for pipe in (self._process.stdout, self._process.stderr):
            if pipe and not self._listener.is_alive():
                pipe.close()
        said = " ".join(self._said) or f"{Path(self._program).name} ended with status {self._process.poll()}"
        if re.search("permission|not permitted", said, re.IGNORECASE):
            # With any further capability, a service that is bound to this one could not run the program.
            fix = f"sudo setcap cap_net_raw=eip {self._program}"
            return f"This user may not capture on {interface}. Allow it with: {fix}"
        if re.search("no such device|no device named", said, re.IGNORECASE):
            names = ", ".join(name for _, name in socket.if_nameindex())
            return f"There is no interface {interface!r}. This machine has: {names}."
        return f"Capturing on {interface} stopped: {said[:300]}"

    @property
    def must_shed(self) -> bool:
        """A network does not wait. Packets that are shed here are counted exactly."""
        return self.backlog_bytes > MAX_BACKLOG_BYTES // 2

    def ask_for_drops(self) -> None:
        if self._is_tcpdump and self._listening.is_set() and hasattr(signal, _COUNTS_SIGNAL):
            with suppress(OSError):
                self._process.send_signal(getattr(signal, _COUNTS_SIGNAL))

    def stop(self) -> None:
        if not self._asked_to_stop and self._process.poll() is None:
            self._asked_to_stop = True
            self._process.terminate()
            killer = threading.Timer(STOP_S, self._process.kill)
            killer.daemon = True
            killer.start()

    def failure(self) -> str:
        try:
            self._process.wait(STOP_S)
        except subprocess.TimeoutExpired:  # it has closed its output, so it is of no more use
            self._process.kill()
            self._process.wait()
        cause = self._cause(self.name)
        return "" if self._asked_to_stop else cause

    def restart(self) -> None:
        self._start(self._program, self.name)
        assert self._process.stdout
        self._follow(self._process.stdout)
