"""Small tables that people write by hand, such as labels and tags, read whole as text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from coilwarden.base.errors import InputError
from coilwarden.base.lazy import pl
from coilwarden.tables.cells import to_numbers
from coilwarden.tables.delimited import blocks_of, with_late_decimal_comma
from coilwarden.tables.frames import FrameReader
from coilwarden.tables.memory import HeldRows
from coilwarden.tables.schema import column_key
from coilwarden.tables.sources import explaining_damage, open_sources
from coilwarden.tables.tally import Tally

Spellings = Mapping[str, Sequence[str]]  # each column's other names


def small_lines(path: Path) -> pl.Series:
    held = HeldRows()
    lines = pl.Series(dtype=pl.String)
    with open_sources(path, Tally()) as (source, *_), explaining_damage(source.name):
        if source.is_capture:
            raise InputError(f"{path} is a packet capture, and a table is needed here.")
        if source.open_bytes:
            with source.open_bytes() as stream:
                for block in blocks_of(stream, source.name):
                    more = pl.Series([block]).str.split("\n").explode()
                    lines.append(held.add(more.to_frame(), source.name).to_series())
    return lines


def read_small(path: Path, columns: Spellings, numeric: Sequence[str] = ()) -> pl.DataFrame:
    """Those of `columns` that it has, under any of their other names too. Empty cells are null."""
    held = HeldRows()
    with open_sources(path, Tally()) as sources:
        readers = (FrameReader(source, by_hand=True) for source in sources)
        frames = [held.add(frame, reader.name) for reader in readers for frame in _frames(reader, columns, numeric)]
    return pl.concat(frames, how="diagonal")


def _frames(reader: FrameReader, columns: Spellings, numeric: Sequence[str]) -> Iterator[pl.DataFrame]:
    by_key = {column_key(name): name for name in reader.columns}
    found: dict[str, str] = {}
    for name, others in columns.items():
        if spellings := [by_key[key] for key in map(column_key, (name, *others)) if key in by_key]:
            found[spellings[0]] = name
    yield pl.DataFrame(schema={name: pl.Float64 if name in numeric else pl.String for name in found.values()})
    layout = reader.layout
    numbers = [spelling for spelling, name in found.items() if name in numeric]
    for frame in reader.read(list(found), [], Tally()) if found else ():
        frame = frame.select(pl.all().cast(pl.String).str.strip_chars().replace("", None))
        if layout:
            layout = with_late_decimal_comma(layout, frame.select(numbers), reader.name)
        decimal_comma = bool(layout and layout.decimal_comma)
        yield frame.with_columns(_numbers(frame[name], decimal_comma, reader.name) for name in numbers).rename(found)


def _numbers(text: pl.Series, decimal_comma: bool, source: str) -> pl.Series:
    """A limit that is not understood must not quietly become no limit."""
    numbers, words = to_numbers(text, decimal_comma)
    wrong = text.filter(words.is_not_null() | numbers.is_infinite() | text.str.starts_with("#"))
    if len(wrong):
        raise InputError(f"{source} has {wrong[0][:60]!r} in {text.name!r}, where numbers belong.")
    return numbers.fill_nan(None)
