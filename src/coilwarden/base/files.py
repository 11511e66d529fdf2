"""Outputs. A file is written so that readers see the old one or the new one, never a part."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any

from coilwarden.base.errors import InputError

STANDARD_OUTPUT = Path("-")
PRIVATE, PUBLIC = 0o600, 0o644  # outputs hold a plant's map and values, so they are private
# The one input that only the command line knows of. No output may replace it either.
CONFIG_FILE: ContextVar[Path | None] = ContextVar("config_file", default=None)


def emit(stream: IO[Any], content: str | bytes) -> None:
    """A reader that leaves early, as `head` does, changes neither the other outputs nor the exit status."""
    try:
        stream.write(content)
        stream.flush()
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # Windows gives the second
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def check_writable(path: Path) -> None:
    """Refuse a bad output path before the work, not after it."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; give a file name.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: permission denied.")


def open_private(path: str | Path, flags: int) -> int:
    """An `opener` for `open`. A file that it creates is its owner's alone."""
    return os.open(path, flags, PRIVATE)


@contextmanager
def replacing(path: Path, mode: int = PRIVATE) -> Iterator[Path]:
    """Yield a path to write, which takes the place of `path` only if the block ends well.

    A new file gets `mode`. One that is replaced stays shared with those whom its owner chose.
    """
    if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
        yield path
        return
    path = path.resolve()
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.touch(mode, exist_ok=False)
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        if path.exists():
            _copy_access(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _copy_access(old: Path, new: Path) -> None:
    status = old.stat()
    if hasattr(os, "chown"):
        with suppress(PermissionError):
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)  # or root would take a sensor's model from it by extending it
    new.chmod(status.st_mode)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")
