"""One source as frames of named, typed columns."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache

import polars as pl

from coilwarden.base.errors import InputError, suggestion
from coilwarden.tables.cells import to_numbers
from coilwarden.tables.delimited import BlockParser, blocks_of, parse_numbers
from coilwarden.tables.layout import find_layout
from coilwarden.tables.schema import column_key
from coilwarden.tables.sources import Source, explaining_damage
from coilwarden.tables.tally import Tally
from coilwarden.wire.flows.columns import REPEATED_COLUMN

BATCH_ROWS = 32_768
SAMPLE_ROWS = 2000


@lru_cache(maxsize=8)
def _by_key(names: tuple[str, ...]) -> dict[str, list[str]]:
    spellings: dict[str, list[str]] = {}
    for name in names:
        spellings.setdefault(column_key(name), []).append(name)
    return spellings


def find_column(name: str, among: Collection[str]) -> str | None:
    """The column of this name or, failing that, the only one that is another spelling of it."""
    if name in among:
        return name
    alike = _by_key(tuple(among)).get(column_key(name), [])
    if not alike and column_key(name) == column_key(f"{REPEATED_COLUMN}.1"):  # later releases have it once
        return find_column(REPEATED_COLUMN, among)
    return alike[0] if len(alike) == 1 else None


def _unique(names: Sequence[str]) -> list[str]:
    seen: Counter[str] = Counter()
    unique = []
    for name in (name.strip() or "unnamed" for name in names):
        name = name.replace("_duplicated_0", ".1")
        unique.append(f"{name}.{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return unique if len(set(unique)) == len(unique) else _unique(unique)


class FrameReader:
    def __init__(self, source: Source) -> None:
        self.source, self.layout = source, None
        if source.is_capture:
            raise InputError(f"{source.name} is a packet capture, and a table is needed here.")
        with explaining_damage(source.name):
            if source.typed is not None:
                names = source.typed.collect_schema().names()
            else:
                head = next(self._blocks(), "")
                self.layout = find_layout(head, source.name)
                names = self.layout.names if self.layout else []
        self.columns = _unique(names)

    def _blocks(self) -> Iterator[str]:
        assert self.source.open_bytes
        with self.source.open_bytes() as stream:
            yield from blocks_of(stream, self.source.name)

    def numeric_columns(self) -> list[str]:
        """The columns whose first rows hold numbers."""
        sample = next(self._frames(set(), Tally(), SAMPLE_ROWS), None)
        comma = self.layout is not None and self.layout.decimal_comma
        return [] if sample is None else [column.name for column in sample if is_numeric(column, comma)]

    def read(self, wanted: Sequence[str], numeric: Collection[str], tally: Tally) -> Iterator[pl.DataFrame]:
        """Frames of the wanted columns, under the wanted spellings."""
        if not self.columns:
            return
        found = {name: find_column(name, self.columns) for name in wanted}
        if missing := [name for name, column in found.items() if column is None]:
            listed = ", ".join(map(repr, missing[:5])) + (f" and {len(missing) - 5} more" if len(missing) > 5 else "")
            hint = suggestion(missing[0], set(self.columns) - set(found.values()))
            message = f"{self.source.name} lacks the column{'s' * (len(missing) > 1)} {listed}.{hint}"
            raise MissingColumnsError(message, len(missing) / len(found))
        for frame in self._frames({str(found[name]) for name in numeric}, tally):
            yield pl.DataFrame({name: frame[str(column)] for name, column in found.items()})

    def _frames(self, numeric: set[str], tally: Tally, sample_rows: int | None = None) -> Iterator[pl.DataFrame]:
        with explaining_damage(self.source.name):
            frames = (
                self._typed(numeric, tally, sample_rows)
                if self.layout is None
                else self._text(numeric, tally, sample_rows)
            )
            yield from (frame for frame in frames if frame.height)

    def _text(self, numeric: set[str], tally: Tally, sample_rows: int | None) -> Iterator[pl.DataFrame]:
        assert self.layout
        parser = BlockParser(self.source.name, self.layout, self.columns, numeric, tally)
        for block in self._blocks():
            if sample_rows:
                *lines, _ = block.split("\n", self.layout.header_lines + sample_rows)
                sample = "\n".join([*lines, ""])
                block = block if sample.count('"') % 2 else sample
            yield parser.parse(block)

    def _typed(self, numeric: set[str], tally: Tally, sample_rows: int | None) -> Iterator[pl.DataFrame]:
        typed = self.source.typed
        if typed is None:  # an empty text file has no layout either
            return
        # Slices, because a streaming scan reads ahead of a slow consumer without bound.
        step = sample_rows or 4 * BATCH_ROWS
        for start in range(0, typed.select(pl.len()).collect().item(), step):
            frame = typed.slice(start, step).collect()
            frame.columns = self.columns
            types = frame.schema
            words = [name for name in self.columns if name in numeric and not _is_number(types[name])]
            frame = frame.cast({name: pl.String if name in words else pl.Float64 for name in numeric})
            if words:
                frame = parse_numbers(frame, words, False, self.source.name, tally)
            yield from frame.iter_slices(BATCH_ROWS)


class MissingColumnsError(InputError):
    def __init__(self, message: str, share: float = 1.0) -> None:
        super().__init__(message)
        self.share = share  # of the columns that are needed


def _is_number(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype == pl.Boolean


def is_numeric(column: pl.Series, decimal_comma: bool = False) -> bool:
    if column.dtype != pl.String:
        return _is_number(column.dtype)
    numbers, words = to_numbers(column, decimal_comma)
    return numbers.count() > 0 and words.count() <= max(numbers.count() / 10, min(2, numbers.count() - 1))
