"""Whatever the user names (files, folders, archives, standard input, frames) as a list of tables or captures."""

from __future__ import annotations

import re
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path, PurePath
from typing import IO, Any

import numpy as np

from coilwarden.base.errors import InputError
from coilwarden.base.lazy import let_ctrl_c_end_reads, pl
from coilwarden.tables.compression import DAMAGE, MAGIC_BYTES, Unpacked, compression_of, without_compression_ending
from coilwarden.tables.tally import Tally

Data = Any  # a path, "-", an array, a Polars or pandas frame, or a list of these
PIECE_ROWS = 1 << 20
TABLE_ENDINGS = {".csv", ".tsv", ".tab", ".arff", ".parquet", ".pq"}
_CAPTURE_MAGICS = (b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\xc3\xd4", b"\x4d\x3c\xb2\xa1", b"\xa1\xb2\x3c\x4d", b"\n\r\r\n")
_CAPTURE_ENDING = re.compile(r"\.(pcap|pcapng|cap)\d*")
_WORKBOOK_ENDINGS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_OLD_WORKBOOK_MAGIC = b"\xd0\xcf\x11\xe0"
_ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06")
# Parquet and workbooks must be unpacked to disk. They are compressed already, so real ones grow little.
MAX_GROWTH = 30
MIN_UNPACKED_LIMIT_BYTES = 256 << 20


@dataclass(frozen=True)
class Source:
    """One table or capture: bytes, or rows that already have types. All but a piped capture can be read again."""

    name: str
    open_bytes: Callable[[], Any] | None = None
    typed: pl.LazyFrame | None = None
    is_capture: bool = False
    folder: str = ""  # that the user named for it
    is_pipe: bool = False


@contextmanager
def explaining_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (*DAMAGE, pl.exceptions.PolarsError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{name} is damaged or cut short: {cause}") from error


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


def _from_array(values: np.ndarray) -> pl.DataFrame:
    """Its columns are named as scikit-learn names them."""
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        raise InputError(f"An array must have rows and columns of numbers, not shape {values.shape} of {values.dtype}.")
    return pl.DataFrame(
        values, schema=[f"x{column}" for column in range(values.shape[1])], orient="row", nan_to_null=True
    )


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


def _in_memory(item: Any) -> Source:
    if isinstance(item, pl.DataFrame | pl.LazyFrame):
        return Source("the frame", typed=item.lazy())
    if hasattr(item, "iloc") and hasattr(item, "columns"):
        return Source("the frame", typed=_from_pandas(item).lazy())
    if isinstance(item, np.ndarray):
        return Source("the array", typed=_from_array(item).lazy())
    raise InputError(f"Data must be a path, a NumPy array or a Polars or pandas frame, not {type(item).__name__}.")


def _open_member(path: Path, member: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:  # its file stays open for as long as the member does
        return archive.open(member)


def _opening(opener: Callable[[], Any]) -> bytes:
    with opener() as stream:
        return stream.read(MAGIC_BYTES)


def _unpacking(opener: Callable[[], Any]) -> Callable[[], Any]:
    compression = compression_of(_opening(opener))
    return partial(Unpacked, compression, opener) if compression else opener


def _is_capture(opener: Callable[[], Any]) -> bool:
    with suppress(OSError, *DAMAGE):
        return _opening(_unpacking(opener))[:4] in _CAPTURE_MAGICS
    return False


def _is_hidden(name: str) -> bool:
    return any(part.startswith((".", "__MACOSX", "~$")) for part in PurePath(name).parts)


def _sheet_columns(path: Path) -> list[str] | None:
    from coilwarden.tables.delimited import blocks_of
    from coilwarden.tables.layout import find_layout

    with suppress(InputError), path.open("rb") as stream:
        layout = find_layout(next(blocks_of(stream, ""), ""), "")
        return layout.names if layout else None
    return None


@dataclass
class _Finder:
    stack: ExitStack
    tally: Tally
    read_once: bool
    unpacked_bytes: int = 0

    def sources_of(self, item: Any) -> list[Source]:
        if isinstance(item, Source):
            return [item]
        if not isinstance(item, str | PathLike):
            return [_in_memory(item)]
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
        let_ctrl_c_end_reads()
        if self.read_once and pipe.peek(4)[:4] in _CAPTURE_MAGICS:
            return [Source(name, partial(nullcontext, pipe), is_capture=True, is_pipe=True)]
        return self._of_file(name, self._spool(pipe))

    def _inputs_among(self, names: dict[str, int], container: object, opener: Callable[[str], Any]) -> list[str]:
        """Its tables or its captures, whichever has more bytes. Rotated captures have all manner of endings."""
        visible = [name for name in names if not _is_hidden(name)]
        endings = {name: PurePath(without_compression_ending(name.lower())).suffix for name in visible}
        tables = [name for name, ending in endings.items() if ending in TABLE_ENDINGS | {".zip"}]
        captures = [name for name in set(visible) - set(tables) if _is_capture(partial(opener, name))]
        if captures and sum(names[name] for name in captures) >= sum(names[name] for name in tables):
            self.tally.note("files skipped because they are not captures", len(visible) - len(captures))
            for name in sorted(set(visible) - set(captures)):
                if names[name] and _CAPTURE_ENDING.fullmatch(endings[name]):
                    self.tally.damage.append(f"{name} in {container} does not start like a capture, and was not read.")
            return sorted(captures)
        for likely in (_WORKBOOK_ENDINGS, (".txt", ".dat", ".log", "")):
            tables = tables or [name for name, ending in endings.items() if ending in likely]
        if not tables:
            raise InputError(f"{container} holds no CSV, TSV, ARFF, Parquet or Excel file, and no capture.")
        self.tally.note("files skipped because they are not tables", len(visible) - len(tables))
        return sorted(tables)

    def _temporary_folder(self) -> Path:
        return Path(self.stack.enter_context(tempfile.TemporaryDirectory(prefix="coilwarden-")))

    def _spool(self, stream: IO[bytes], name: str = "", max_bytes: float = np.inf) -> Path:
        path = self._temporary_folder() / "input"
        with path.open("wb") as copy:
            while chunk := stream.read(1 << 20):
                copy.write(chunk)
                if copy.tell() > max_bytes:
                    raise InputError(
                        f"{name} unpacks to more than {max_bytes / 1e6:,.0f} MB, the limit for a file of its size. "
                        "If it is sound, unpack it first."
                    )
        return path

    def _of_file(self, name: str, path: Path) -> list[Source]:
        opener = partial(path.open, "rb")
        with explaining_damage(name):
            if _opening(opener)[:4] not in _ZIP_MAGICS:
                return self._of_stream(name, opener, path.stat().st_size, path)
            archive = self.stack.enter_context(zipfile.ZipFile(path))
            members = {member.filename: member for member in archive.infolist() if not member.is_dir()}
            if any(member.flag_bits & 1 for member in members.values()):
                raise InputError(f"{name} is protected by a password. Unpack it first.")
            if _WORKBOOK_MEMBERS & members.keys():
                return self._of_workbook(name, path)
            sizes = {inside: member.file_size for inside, member in members.items()}
            sources = []
            for inside in self._inputs_among(sizes, name, archive.open):
                open_inside = partial(_open_member, path, inside)
                sources += self._of_stream(f"{name}:{inside}", open_inside, members[inside].compress_size)
            return sources

    def _of_stream(self, name: str, stored: Callable[[], Any], size: int, path: Path | None = None) -> list[Source]:
        opener = _unpacking(stored)
        magic = _opening(opener)[:4]
        if magic not in (b"PAR1", _OLD_WORKBOOK_MAGIC, *_ZIP_MAGICS):
            named_so = not magic and ".pcap" in PurePath(name).name.lower()  # a rotated file that is still empty
            return [Source(name, opener, is_capture=magic in _CAPTURE_MAGICS or named_so)]
        if path is None or opener is not stored:
            with opener() as stream:
                path = self._spool(stream, name, max(MAX_GROWTH * size, MIN_UNPACKED_LIMIT_BYTES - self.unpacked_bytes))
            self.unpacked_bytes += path.stat().st_size
        if magic == b"PAR1":
            return [Source(name, typed=pl.scan_parquet(path, glob=False))]
        return self._of_workbook(name, path)

    def _of_workbook(self, name: str, path: Path) -> list[Source]:
        """The largest sheet, and the others that have its columns, as where each month has a sheet."""
        from coilwarden.tables.workbooks import unpack_sheets

        sheets = unpack_sheets(name, path, self._temporary_folder())
        if not sheets:
            raise InputError(f"{name} is an empty workbook.")
        if len(sheets) == 1:
            return [Source(name, partial(file.open, "rb")) for file in sheets.values()]
        columns = {sheet: _sheet_columns(file) for sheet, file in sheets.items()}
        largest = max(sheets, key=lambda sheet: (columns[sheet] is not None, sheets[sheet].stat().st_size))
        sources = []
        for sheet, file in sheets.items():
            if columns[sheet] == columns[largest]:
                sources.append(Source(f"{name}:{sheet}", partial(file.open, "rb")))
            else:
                self.tally.note(f"sheets named {sheet!r} skipped, because their columns are not those of {largest!r}")
        return sources
