"""Small tables that people write by hand, such as labels and tags, read whole as text."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from coilwarden.base.errors import InputError
from coilwarden.tables.delimited import blocks_of
from coilwarden.tables.frames import FrameReader
from coilwarden.tables.schema import column_key
from coilwarden.tables.sources import explaining_damage, open_sources
from coilwarden.tables.tally import Tally


def small_text(path: Path) -> str:
    with open_sources(path, Tally()) as (source, *_), explaining_damage(source.name):
        if source.is_capture:
            raise InputError(f"{path} is a packet capture, and a table is needed here.")
        if not source.open_bytes:
            return ""
        with source.open_bytes() as stream:
            return "".join(blocks_of(stream, source.name))


def read_small(path: Path, columns: Mapping[str, Sequence[str]], numeric: Sequence[str] = ()) -> pl.DataFrame:
    """Those of `columns` that it has, under any of their other names too. Empty cells are null."""
    with open_sources(path, Tally()) as (source, *_):
        reader, tally = FrameReader(source), Tally()
        by_key = {column_key(name): name for name in reader.columns}
        found: dict[str, str] = {}
        for name, others in columns.items():
            if spellings := [by_key[key] for key in map(column_key, (name, *others)) if key in by_key]:
                found[spellings[0]] = name
        numbers = [spelling for spelling, name in found.items() if name in numeric]
        frames = list(reader.read(list(found), numbers, tally)) if found else []
        for typed in reader.read(numbers, [], Tally()) if numbers else ():
            for column in typed.cast(pl.String):
                if len(wrong := column.filter(column.str.contains(r"(?i)^\s*(#|[-+]?inf)"))):
                    raise InputError(f"{path} has {wrong[0]!r} in {column.name!r}, where numbers belong.")
    if unread := [cause for cause in tally.notes if "words" in cause]:
        raise InputError(f"{path} has {unread[0].removesuffix(' read as missing')}, where numbers belong.")
    rows = pl.concat(frames) if frames else pl.DataFrame(schema=dict.fromkeys(found, pl.String))
    text = pl.exclude(numbers).cast(pl.String).str.strip_chars().replace("", None)
    return rows.with_columns(text, pl.col(pl.Float64).fill_nan(None)).rename(found)
