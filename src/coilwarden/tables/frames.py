"""One source as frames of named, typed columns."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Protocol

from coilwarden.base.errors import InputError, suggestion
from coilwarden.base.lazy import pl
from coilwarden.tables.cells import is_number_type, is_numeric
from coilwarden.tables.delimited import BlockParser, blocks_of, parse_numbers
from coilwarden.tables.layout import Layout, check_width, find_layout
from coilwarden.tables.schema import column_key
from coilwarden.tables.sources import Source, explaining_damage
from coilwarden.tables.tally import Tally
from coilwarden.wire.flows.columns import REPEATED_COLUMN

BATCH_ROWS = 32_768
BATCH_CELLS = 1 << 24
SAMPLE_ROWS = 2000
FIRST_ROWS = 40
PATTERN_LIKE = r"^(\*|\^.*\$)$"  # Polars would take a column of such a name for a choice of columns


class Reader(Protocol):
    name: str
    decimal_comma: bool

    @property
    def columns(self) -> list[str]: ...

    @property
    def first_rows(self) -> pl.DataFrame:
        """A few, as the file has them."""

    def numeric_columns(self) -> list[str]:
        """The columns whose first rows hold numbers."""

    def read(self, wanted: Sequence[str], numeric: Collection[str], tally: Tally) -> Iterator[pl.DataFrame]:
        """Frames of the wanted columns, under the wanted spellings."""


class MissingColumnsError(InputError):
    def __init__(self, message: str, share: float = 1.0) -> None:
        super().__init__(message)
        self.share = share  # of the columns that are needed


def missing_columns(source: str, found: dict[str, str | None], columns: Collection[str]) -> MissingColumnsError:
    missing = [name for name, column in found.items() if column is None]
    listed = ", ".join(map(repr, missing[:5]))
    if len(missing) > 5:
        listed += f" and {len(missing) - 5} more"
    noun = "columns" if len(missing) > 1 else "column"
    hint = suggestion(missing[0], set(columns) - set(found.values()))
    return MissingColumnsError(f"{source} lacks the {noun} {listed}.{hint}", len(missing) / len(found))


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
    if not alike and "\ufffd" in name:  # older models hold this for each letter that was not in UTF-8
        alike = [other for other in among if re.sub(r"[^\0-\x7f]", "\ufffd", other) == name]
    return alike[0] if len(alike) == 1 else None


def _unique(names: Sequence[str]) -> list[str]:
    seen: Counter[str] = Counter()
    unique = []
    for name in (name.strip() or "unnamed" for name in names):
        name = name.replace("_duplicated_0", ".1")
        name = re.sub(PATTERN_LIKE, r"(\1)", name)
        unique.append(f"{name}.{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return unique if len(set(unique)) == len(unique) else _unique(unique)


def _first_lines(block: str, count: int) -> str:
    """Or the whole block, where that would cut a quoted cell."""
    *lines, _ = block.split("\n", count)
    head = "\n".join([*lines, ""])
    return block if head.count('"') % 2 else head


class FrameReader:
    def __init__(self, source: Source, *, by_hand: bool = False) -> None:
        if source.is_capture:
            raise InputError(f"{source.name} is a packet capture, and a table is needed here.")
        self.source = source
        self.name = source.name
        self.layout: Layout | None = None
        self._head = ""
        with explaining_damage(source.name):
            if source.typed is not None:
                names = source.typed.collect_schema().names()
                check_width(len(names), source.name)
            else:
                block = next(self._blocks(), "")
                self.layout = find_layout(block, source.name, by_hand)
                names = self.layout.names if self.layout else []
                self._head = _first_lines(block, self.layout.header_lines + SAMPLE_ROWS) if self.layout else ""
        self.columns = _unique(names)
        self.decimal_comma = self.layout is not None and self.layout.decimal_comma

    def _blocks(self) -> Iterator[str]:
        assert self.source.open_bytes
        with self.source.open_bytes() as stream:
            yield from blocks_of(stream, self.name)

    def _sample(self, rows: int) -> pl.DataFrame:
        with explaining_damage(self.name):
            if self.layout:
                parser = BlockParser(self.name, self.layout, self.columns, set(), Tally())
                return parser.parse(_first_lines(self._head, self.layout.header_lines + rows))
            return next(self._typed(set(), Tally(), rows), pl.DataFrame(schema=dict.fromkeys(self.columns, pl.String)))

    @cached_property
    def first_rows(self) -> pl.DataFrame:
        return self._sample(FIRST_ROWS)

    def numeric_columns(self) -> list[str]:
        return [column.name for column in self._sample(SAMPLE_ROWS) if is_numeric(column, self.decimal_comma)]

    def read(self, wanted: Sequence[str], numeric: Collection[str], tally: Tally) -> Iterator[pl.DataFrame]:
        if not self.columns:
            return
        found = {name: find_column(name, self.columns) for name in wanted}
        if None in found.values():
            raise missing_columns(self.name, found, self.columns)
        numeric = {str(found[name]) for name in numeric}
        with explaining_damage(self.name):
            for frame in self._text(numeric, tally) if self.layout else self._typed(numeric, tally, 4 * BATCH_ROWS):
                if frame.height:
                    yield pl.DataFrame({name: frame[str(column)] for name, column in found.items()})

    def _text(self, numeric: set[str], tally: Tally) -> Iterator[pl.DataFrame]:
        assert self.layout
        return map(BlockParser(self.name, self.layout, self.columns, numeric, tally).parse, self._blocks())

    def _typed(self, numeric: set[str], tally: Tally, step: int) -> Iterator[pl.DataFrame]:
        typed = self.source.typed
        if typed is None or not self.columns:  # an empty text file has no layout either
            return
        # Slices, because a streaming scan reads ahead of a slow consumer without bound.
        step = min(step, max(1, BATCH_CELLS // len(self.columns)))
        for start in range(0, typed.select(pl.len()).collect().item(), step):
            frame = typed.slice(start, step).collect()
            frame.columns = self.columns
            types = frame.schema
            words = [name for name in self.columns if name in numeric and not is_number_type(types[name])]
            frame = frame.cast({name: pl.String if name in words else pl.Float64 for name in numeric})
            if words:
                frame = parse_numbers(frame, words, False, self.name, tally)
            yield from frame.iter_slices(BATCH_ROWS)
