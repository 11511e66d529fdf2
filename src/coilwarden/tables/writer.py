"""Table outputs: CSV, TSV or Parquet by their ending, built up on disk and published whole."""

from __future__ import annotations

import gzip
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from coilwarden.base.files import STANDARD_OUTPUT, emit, replacing
from coilwarden.base.lazy import pl

PART_ENDING = ".arrows"


def _as_plain_text(frame: pl.DataFrame) -> pl.DataFrame:
    """A spreadsheet would run a cell that starts like a formula."""

    lists = [name for name, kind in frame.schema.items() if kind == pl.List]
    frame = frame.with_columns(
        pl.col(lists).list.eval(pl.element().cast(pl.String).str.strip_suffix(".0")).list.join(" ").replace("", None),
        pl.col(pl.Categorical).cast(pl.String),
    )

    def defused(cell: pl.Expr) -> pl.Expr:
        formula = cell.str.contains(r"^[-=+@\t\r]") & ~cell.str.contains(r"^[-+]?[\d.][\d. e+-]*$")
        return pl.when(formula).then("'" + cell).otherwise(cell)

    return frame.with_columns(
        defused(pl.col(name)).alias(name) for name, kind in frame.schema.items() if kind == pl.String
    )


def _write_text(
    frames: Iterable[pl.DataFrame], write: Callable[[bytes], Any], separator: str, header: bool = True
) -> None:
    for number, frame in enumerate(frames):
        options: Any = {"separator": separator, "datetime_format": "%Y-%m-%d %H:%M:%S%.6f"}
        write(_as_plain_text(frame).write_csv(include_header=header and not number, **options).encode())


def csv_bytes(frame: pl.DataFrame) -> bytes:
    parts: list[bytes] = []
    _write_text([frame], parts.append, ",")
    return b"".join(parts)


def _is_parquet(path: Path) -> bool:
    return path.name.lower().endswith((".parquet", ".pq"))


def _separator(path: Path) -> str:
    return "\t" if path.name.lower().removesuffix(".gz").endswith(".tsv") else ","


@contextmanager
def _text_file(path: Path) -> Iterator[Callable[[bytes], Any]]:
    if path == STANDARD_OUTPUT:
        yield lambda content: emit(sys.stdout.buffer, content)
        return
    zipped = path.name.lower().endswith(".gz")
    with replacing(path) as partial, gzip.open(partial, "wb", 3) if zipped else partial.open("wb") as file:
        yield file.write


class TableWriter:
    """Tasks write to branches, which are then adopted. A column `row` goes on counting from branch to branch."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.parts: list[tuple[Path, int]] = []  # with how many rows came before its branch
        self.rows = 0

    def branch(self) -> TableWriter:
        return TableWriter(self._folder)

    def adopt(self, branch: TableWriter) -> None:
        self.parts += [(path, self.rows + before) for path, before in branch.parts]
        self.rows += branch.rows

    def add(self, frame: pl.DataFrame) -> None:
        if len(frame) or not self.parts:
            self.parts.append((self._folder / f"{uuid.uuid4().hex}.arrow", 0))
            frame.write_ipc(self.parts[-1][0])
            self.rows += len(frame)

    def clear(self) -> None:
        self.parts = []
        self.rows = 0

    def _frames(self) -> Iterator[pl.DataFrame]:
        for path, before in self.parts:
            frame = pl.read_ipc(path.read_bytes())
            yield frame.with_columns(pl.col("row") + before) if before else frame

    def collect(self) -> pl.DataFrame:
        return pl.concat(self._frames())

    def publish(self, path: Path) -> None:
        if _is_parquet(path):
            branches = groupby(self.parts, lambda part: part[1])
            scans = [(pl.scan_ipc([own for own, _ in parts], glob=False), before) for before, parts in branches]
            with replacing(path) as partial:
                pl.concat(
                    scan.with_columns(pl.col("row") + before) if before else scan for scan, before in scans
                ).sink_parquet(partial)
        else:
            with _text_file(path) as write:
                _write_text(self._frames(), write, _separator(path))


@contextmanager
def arrow_writer(path: Path, schema: Any) -> Iterator[Callable[[Any], None]]:
    """For Arrow tables too many to pass through the temporary folder. Each becomes a row group."""
    from pyarrow import ipc, parquet, types

    if path.suffix == PART_ENDING:
        with replacing(path) as partial, ipc.new_stream(str(partial), schema) as writer:
            yield writer.write_table
        return
    if not _is_parquet(path):
        with _text_file(path) as write:
            _write_text([pl.DataFrame(schema.empty_table())], write, _separator(path))
            yield lambda table: _write_text([pl.DataFrame(table)], write, _separator(path), header=False)
        return
    rising = [field.name for field in schema if types.is_timestamp(field.type) or field.name.lower().endswith("frame")]
    coded = [field.name for field in schema if types.is_dictionary(field.type)]
    plain = [field for field in schema if field.name not in (*rising, *coded)]  # the others are packed already
    options = {
        "compression": {field.name + (".list.element" if types.is_list(field.type) else ""): "lz4" for field in plain},
        "use_dictionary": coded,
        "column_encoding": dict.fromkeys(rising, "DELTA_BINARY_PACKED"),
    }
    with (
        replacing(path) as partial,
        parquet.ParquetWriter(
            partial,
            schema,
            write_batch_size=1 << 16,
            write_statistics=False,
            store_schema=False,
            **options,
        ) as writer,
    ):
        yield writer.write_table


@contextmanager
def parts_folder(output: Path, *, shared: bool) -> Iterator[Path]:
    """For what tasks write. Other machines can reach it only beside the output."""
    parent = output.resolve().parent if shared else None
    # Windows cannot remove a file while a reader has it mapped.
    with TemporaryDirectory(prefix=".coilwarden-", dir=parent, ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def join_parts(parts: Sequence[Any], path: Path) -> None:
    from pyarrow import Table, ipc

    with arrow_writer(path, ipc.open_stream(parts[0]).schema) as write:
        for part in parts:
            for batch in ipc.open_stream(part):
                write(Table.from_batches([batch]))


def write_table(frame: pl.DataFrame, path: Path) -> None:
    with parts_folder(path, shared=False) as folder:
        writer = TableWriter(folder)
        writer.add(frame)
        writer.publish(path)
