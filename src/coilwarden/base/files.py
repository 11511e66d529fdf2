"""Outputs. A file is written so that readers see the old one or the new one, never a part."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from coilwarden.base.errors import InputError

STANDARD_OUTPUT = Path("-")


def emit(stream: IO[Any], content: str | bytes) -> None:
    """A reader that leaves early, as `head` does, changes neither the other outputs nor the exit status."""
    try:
        stream.write(content)
        stream.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def check_outputs(paths: Iterable[str | Path | None], inputs: Iterable[object] = ()) -> None:
    given, inputs = [Path(path) for path in paths if path], list(inputs)
    places = [path.resolve() for path in given if path.is_file() or not path.exists()]
    if len(set(places)) < len(places):
        raise InputError("Two outputs have the same path. Give each its own.")
    for path in given:
        if path != STANDARD_OUTPUT:
            check_writable(path, inputs)


def check_writable(path: Path, inputs: Iterable[object] = ()) -> None:
    """Refuse a bad output path before the work, not after it."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; give a file name.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: permission denied.")
    for source in inputs:
        if isinstance(source, str | Path) and path.is_file() and Path(source).is_file() and path.samefile(source):
            raise InputError(f"{path} is also an input; write to another file.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write, which takes the place of `path` only if the block ends well."""
    if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
        yield path
        return
    path = path.resolve()
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        if path.exists():
            partial.chmod(path.stat().st_mode)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")
