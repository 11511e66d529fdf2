"""What a run says on standard error while it works."""

from __future__ import annotations

import logging
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from coilwarden.base.files import emit
from coilwarden.base.wording import printable

if TYPE_CHECKING:
    from rich.live import Live


class StatusLine:
    """A spinner and the latest news, on a terminal. It gives way to every line that stays."""

    def __init__(self) -> None:
        self._live: Live | None = None

    def show(self, text: str) -> None:
        from rich.console import Console  # slow to import, and most runs never show a status
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        if not self._live:
            # Left to itself, Rich would take the results from standard output.
            self._live = Live(
                console=Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False
            )
        self._live.update(Spinner("line", Text(printable(text))))
        self._live.start(refresh=True)

    def clear(self) -> None:
        if self._live:
            self._live.stop()


status_line = StatusLine()


def tell(line: str) -> None:
    status_line.clear()
    emit(sys.stderr, printable(line) + "\n")


class ProgressHandler(logging.Handler):
    """Debug records go to the status line, and the others stay."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno > logging.DEBUG:
            with suppress(OSError):  # a log on a full disk must not end a sensor
                tell(record.getMessage())
        elif sys.stderr.isatty():
            status_line.show(record.getMessage())
