"""The limits on a table that is held whole."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from coilwarden.base.errors import InputError
from coilwarden.base.lazy import pl

MAX_HELD_ROWS = 50_000_000
# What the records that are made from a frame add to it.
_CELL_BYTES = 10
_ROW_BYTES = 100


@cache
def usable_bytes() -> int:
    """The machine's memory, or less where a container or a ulimit says so."""
    limits = [1 << 62]
    with suppress(AttributeError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    with suppress(ImportError):
        import resource

        # Libraries and their threads reserve addresses that they never fill.
        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0] // 2)
    return min(limit for limit in limits if limit > 0)


class HeldRows:
    """Counts what is being gathered, and refuses before the memory runs out."""

    def __init__(self) -> None:
        self._rows = 0
        self._bytes = 0.0

    def add(self, frame: pl.DataFrame, source: str) -> pl.DataFrame:
        self._rows += frame.height
        self._bytes += frame.estimated_size() + frame.height * (_ROW_BYTES + _CELL_BYTES * frame.width)
        advice = "Give a part of it. Only the data that 'detect' judges may be of any length."
        if self._rows > MAX_HELD_ROWS:
            raise InputError(f"{source} goes past the limit of {MAX_HELD_ROWS:,} rows. {advice}")
        if self._bytes > usable_bytes():
            raise InputError(
                f"{source} is too large: its first {self._rows:,} rows reach the limit of "
                f"{usable_bytes() / 1e9:.1f} GB of memory. {advice}"
            )
        return frame
