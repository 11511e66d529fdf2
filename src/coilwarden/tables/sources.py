"""Whatever the user names (files, folders, archives, standard input, frames) as a list of tables or captures."""

from __future__ import annotations

import gzip
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path, PurePath
from typing import IO, Any

import numpy as np
import polars as pl

from coilwarden.base.errors import InputError
from coilwarden.tables.tally import Tally

Data = Any  # a path, "-", a Polars or pandas frame, or a list of these
PIECE_ROWS = 1 << 20
TABLE_ENDINGS = {".csv", ".tsv", ".tab", ".arff", ".parquet", ".pq"}
_CAPTURE_MAGICS = (b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\xc3\xd4", b"\x4d\x3c\xb2\xa1", b"\xa1\xb2\x3c\x4d", b"\n\r\r\n")
DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, NotImplementedError)


@dataclass(frozen=True)
class Source:
    """One table or capture: bytes, or rows that already have types. All but a piped capture can be read again."""

    name: str
    open_bytes: Callable[[], Any] | None = None
    typed: pl.LazyFrame | None = None
    is_capture: bool = False
    folder: str = ""  # that the user named for it


@contextmanager
def explaining_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (*DAMAGE, pl.exceptions.PolarsError) as error:
        raise InputError(f"{name} is damaged or cut short: {str(error).splitlines()[0]}") from error


def as_list(data: Data) -> list[Any]:
    return list(data) if isinstance(data, list | tuple) else [data]


@contextmanager
def open_sources(data: Data, tally: Tally, *, read_once: bool = False) -> Iterator[list[Source]]:
    """With `read_once`, a capture on a pipe is not copied to disk first."""
    with ExitStack() as stack:
        finder = _Finder(stack, tally, read_once and len(as_list(data)) == 1)
        sources = [source for item in as_list(data) for source in finder.sources_of(item)]
        if not sources:
            raise InputError("No input was given.")
        if len({source.is_capture for source in sources}) > 1:
            capture, table = (next(s.name for s in sources if s.is_capture is kind) for kind in (True, False))
            raise InputError(f"{capture} is a capture and {table} is not. Give one kind at a time.")
        tally.files = len(sources)
        yield sources


def files_read_in(folder: Path) -> list[Path]:
    """Those that `open_sources` takes from it."""
    return _Finder(ExitStack(), Tally(), read_once=False).files_in(folder)


def is_capture_file(path: Path) -> bool:
    return _is_capture(partial(path.open, "rb"))


def pieces_of(source: Source) -> list[Source]:
    """Parts that can be read apart. Text has no places at which rows are known to start."""
    if source.typed is None:
        return [source]
    with explaining_damage(source.name):
        rows = source.typed.select(pl.len()).collect().item()
    return [
        replace(source, typed=source.typed.slice(start, PIECE_ROWS)) for start in range(0, max(1, rows), PIECE_ROWS)
    ]


def _from_pandas(frame: Any) -> pl.DataFrame:
    """Column by column, because Polars' own conversion needs PyArrow."""
    if frame.index.dtype.kind == "M":
        frame = frame.reset_index(names=frame.index.name or "time")
    columns: dict[str, pl.Series] = {}
    for position, name in enumerate(map(str, frame.columns)):
        column = frame.iloc[:, position]
        if column.dtype.kind in "biuf":
            values = pl.Series(column.to_numpy(np.float64, na_value=np.nan), nan_to_null=True)
        elif column.dtype.kind == "M":
            values = pl.Series(column.to_numpy("datetime64[us]"))
        else:
            cells = column.astype(object).to_numpy(na_value=None)
            values = pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)
        columns[f"{name}.1" if name in columns else name] = values
    return pl.DataFrame(columns)


def _open_member(path: Path, member: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:  # its file stays open for as long as the member does
        return archive.open(member)


def _unzipped(opener: Callable[[], Any]) -> gzip.GzipFile:
    return gzip.GzipFile(fileobj=opener())


def _is_capture(opener: Callable[[], Any]) -> bool:
    with suppress(OSError, *DAMAGE), opener() as stream:
        opening = stream.read(1024)
        if opening[:2] == b"\x1f\x8b":
            opening = zlib.decompressobj(31).decompress(opening, 4)
        return opening[:4] in _CAPTURE_MAGICS
    return False


@dataclass
class _Finder:
    stack: ExitStack
    tally: Tally
    read_once: bool

    def sources_of(self, item: Any) -> list[Source]:
        if isinstance(item, Source):
            return [item]
        if isinstance(item, pl.DataFrame | pl.LazyFrame):
            return [Source("the frame", typed=item.lazy())]
        if hasattr(item, "iloc") and hasattr(item, "columns"):
            return [Source("the frame", typed=_from_pandas(item).lazy())]
        if not isinstance(item, str | PathLike):
            raise InputError(f"Data must be a path or a Polars or pandas frame, not {type(item).__name__}.")
        if str(item) == "-":
            return self._of_pipe("standard input", sys.stdin.buffer)
        path = Path(item)
        if path.is_dir():
            files = self.files_in(path)
            return [replace(source, folder=str(path)) for file in files for source in self.sources_of(file)]
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        if not path.is_file():
            return self._of_pipe(str(item), self.stack.enter_context(path.open("rb")))
        return self._of_file(str(item), path.absolute())  # a cluster's workers are in other folders

    def files_in(self, folder: Path) -> list[Path]:
        sizes = {str(file.relative_to(folder)): file.stat().st_size for file in folder.rglob("*") if file.is_file()}
        return [folder / name for name in self._inputs_among(sizes, folder, lambda name: (folder / name).open("rb"))]

    def _of_pipe(self, name: str, pipe: Any) -> list[Source]:
        if self.read_once and pipe.peek(4)[:4] in _CAPTURE_MAGICS:
            return [Source(name, partial(nullcontext, pipe), is_capture=True)]
        return self._of_file(name, self._spool(pipe))

    def _inputs_among(self, names: dict[str, int], container: object, opener: Callable[[str], Any]) -> list[str]:
        """Its tables or its captures, whichever has more bytes. Rotated captures have all manner of endings."""
        visible = [
            name for name in names if not any(part.startswith((".", "__MACOSX")) for part in PurePath(name).parts)
        ]
        endings = {name: PurePath(name.lower().removesuffix(".gz")).suffix for name in visible}
        tables = [name for name, ending in endings.items() if ending in TABLE_ENDINGS | {".zip"}]
        captures = [name for name in set(visible) - set(tables) if _is_capture(partial(opener, name))]
        if captures and sum(names[name] for name in captures) >= sum(names[name] for name in tables):
            self.tally.note("files skipped because they are not captures", len(visible) - len(captures))
            return sorted(captures)
        tables = tables or [name for name, ending in endings.items() if ending in (".txt", ".dat", "")]
        if "xl/workbook.xml" in names or "content.xml" in names:
            raise InputError(f"{container} is a spreadsheet workbook. Save the sheet as CSV.")
        if not tables:
            raise InputError(f"{container} holds no CSV, TSV, ARFF or Parquet file, and no capture.")
        self.tally.note("files skipped because they are not tables", len(visible) - len(tables))
        return sorted(tables)

    def _spool(self, stream: IO[bytes]) -> Path:
        path = Path(self.stack.enter_context(tempfile.TemporaryDirectory(prefix="coilwarden-"))) / "input"
        with path.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        return path

    def _of_file(self, name: str, path: Path) -> list[Source]:
        with explaining_damage(name):
            with path.open("rb") as file:
                if file.read(4) not in (b"PK\x03\x04", b"PK\x05\x06"):
                    return [self._of_stream(name, partial(path.open, "rb"), path)]
            archive = self.stack.enter_context(zipfile.ZipFile(path))
            if any(member.flag_bits & 1 for member in archive.infolist()):
                raise InputError(f"{name} is protected by a password. Unpack it first.")
            members = self._inputs_among(
                {m.filename: m.file_size for m in archive.infolist() if not m.is_dir()}, name, archive.open
            )
            return [self._of_stream(f"{name}:{member}", partial(_open_member, path, member)) for member in members]

    def _of_stream(self, name: str, opener: Callable[[], Any], path: Path | None = None) -> Source:
        with opener() as stream:
            magic = stream.read(4)
        if magic[:2] == b"\x1f\x8b" and not (isinstance(stream, gzip.GzipFile)):
            return self._of_stream(name, partial(gzip.open, path) if path else partial(_unzipped, opener))
        if magic == b"PAR1":
            with opener() as stream:
                return Source(name, typed=pl.scan_parquet(path or self._spool(stream), glob=False))
        named_so = not magic and ".pcap" in PurePath(name).name.lower()  # a rotated file that is still empty
        return Source(name, opener, is_capture=magic in _CAPTURE_MAGICS or named_so)
