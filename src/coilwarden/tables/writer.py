"""Table outputs: CSV, TSV or Parquet by their ending, built up on disk and published whole."""

import gzip
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from coilwarden.records.files import replacing

STANDARD_OUTPUT = Path("-")


def _as_plain_text(frame: pl.DataFrame) -> pl.DataFrame:
    """A spreadsheet would run a cell that starts like a formula."""

    def defused(cell: pl.Expr) -> pl.Expr:
        formula = cell.str.contains(r"^[-=+@\t\r]") & ~cell.str.contains(r"^[-+]?[\d.]+$")
        return pl.when(formula).then("'" + cell).otherwise(cell)

    return frame.with_columns(
        defused(pl.col(name)).alias(name) for name, kind in frame.schema.items() if kind == pl.String
    )


def _write_text(frames: Iterable[pl.DataFrame], file: Any, separator: str) -> None:
    for number, frame in enumerate(frames):
        file.write(_as_plain_text(frame).write_csv(include_header=not number, separator=separator).encode())


class TableWriter:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._parts: list[Path] = []

    def add(self, frame: pl.DataFrame) -> None:
        self._parts.append(self._folder / f"{len(self._parts)}.arrow")
        frame.write_ipc(self._parts[-1])

    def clear(self) -> None:
        self._parts.clear()

    def _frames(self) -> Iterator[pl.DataFrame]:
        return (pl.read_ipc(part.read_bytes()) for part in self._parts)

    def collect(self) -> pl.DataFrame:
        return pl.concat(self._frames())

    def publish(self, path: Path) -> None:
        if path == STANDARD_OUTPUT:
            _write_text(self._frames(), sys.stdout.buffer, ",")
            return
        name = path.name.lower()
        with replacing(path) as partial:
            if name.endswith((".parquet", ".pq")):
                pl.scan_ipc(self._parts, glob=False).sink_parquet(partial)
                return
            with gzip.open(partial, "wb", 3) if name.endswith(".gz") else partial.open("wb") as file:
                _write_text(self._frames(), file, "\t" if name.removesuffix(".gz").endswith(".tsv") else ",")


@contextmanager
def table_writer() -> Iterator[TableWriter]:
    with TemporaryDirectory(prefix="coilwarden-") as folder:
        yield TableWriter(Path(folder))


def write_table(frame: pl.DataFrame, path: Path) -> None:
    with table_writer() as writer:
        writer.add(frame)
        writer.publish(path)
