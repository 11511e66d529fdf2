"""The check that every command makes before its work: no output may take the place of an input, or of another output.

Files are compared by what they are, not by what they are called, so links and redirections change nothing.
"""

import os
import stat
import sys
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from coilwarden.base.errors import InputError
from coilwarden.base.files import CONFIG_FILE, STANDARD_OUTPUT, check_writable
from coilwarden.models.file import PACKAGED_MODEL
from coilwarden.tables.sources import files_read_in, is_capture_file

_CASE_IS_IGNORED = sys.platform in ("win32", "darwin")


def check_outputs(
    outputs: Iterable[str | Path | None], inputs: Iterable[object] = (), *, writes_captures: bool = False
) -> None:
    """`inputs` are as the user gave them: files, folders, "-" and open streams. Frames and None are passed over."""
    written: dict[Hashable, Path] = {}
    for path in (Path(each) for each in outputs if each):
        if path != STANDARD_OUTPUT:
            check_writable(path)
        identity = _identity(path, sys.stdout)
        if identity in written:
            raise InputError(f"Two outputs have the same path, {_name(path)}. Give each its own.")
        if identity is not None:
            written[identity] = path
    if not written:
        return
    for source in _files_read([*inputs, PACKAGED_MODEL, CONFIG_FILE.get()]):
        if output := written.get(_identity(source, sys.stdin)):
            raise InputError(f"{_name(output)} is also an input; write to another file.")
    if writes_captures:
        return
    for path in written.values():
        # With `--alerts *.pcap`, the shell makes the first capture the output and the rest the input.
        if path != STANDARD_OUTPUT and path.is_file() and is_capture_file(path):
            raise InputError(f"{path} is a packet capture; write to another file.")


def figure_files(folder: str | Path | None, outputs: Iterable[str | Path | None] = ()) -> list[Path]:
    """What writing figures to `folder` could replace. Their names depend on the results, so any SVG there counts."""
    if not folder:
        return []
    folder = Path(folder).resolve()
    places = [Path(each).resolve() for each in outputs if each]
    planned = [place for place in places if place.parent == folder and place.suffix == ".svg"]
    return [*folder.glob("*.svg"), *planned] if folder.exists() else [place for place in places if place == folder]


def _name(output: Path) -> str:
    return "standard output's file" if output == STANDARD_OUTPUT else str(output)


def _files_read(inputs: Iterable[object]) -> Iterator[Any]:
    for given in inputs:
        if isinstance(given, str | os.PathLike):
            path = Path(given)
            yield from files_read_in(path) if path.is_dir() else [path]
        elif hasattr(given, "fileno"):
            yield given


def _identity(file: Any, standard_stream: Any) -> Hashable | None:
    """The same for every name of one file. A pipe or a device has none, because nothing stored in it can be lost."""
    if isinstance(file, Path) and str(file) != "-":
        if not file.exists():
            return _place(file)
        status = file.stat()
        if stat.S_ISREG(status.st_mode) and not status.st_ino:  # as on some network shares
            return _place(file)
        return _number(status)
    stream = standard_stream if isinstance(file, Path) else file
    with suppress(OSError, ValueError, AttributeError):  # a stream in memory, or a closed one
        return _number(os.fstat(stream.fileno()))
    return None


def _number(status: os.stat_result) -> tuple[int, int] | None:
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _place(path: Path) -> str:
    place = os.path.realpath(path)
    return place.casefold() if _CASE_IS_IGNORED else place
