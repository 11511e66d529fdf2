"""Tables to records: as a stream for detection, or whole and labelled for training."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError
from coilwarden.tables.cells import as_text, to_numbers
from coilwarden.tables.flow_meters import WITNESS_COLUMNS, FlowRepair
from coilwarden.tables.frames import BATCH_ROWS, FrameReader, find_column, is_numeric
from coilwarden.tables.known import recognise
from coilwarden.tables.labels import find_classes, to_labels
from coilwarden.tables.records import Records
from coilwarden.tables.roles import assign_roles, choose_label, label_columns
from coilwarden.tables.schema import FLOWS, UNLABELLED, Classes, ColumnOptions, Schema, Table
from coilwarden.tables.sources import Data, Source, open_sources
from coilwarden.tables.tally import Tally
from coilwarden.tables.times import Clock

MAX_NAMED_DEVICES = 100_000
_HOSTS = ("Source IP", "Destination IP")
_LARGEST = float(np.finfo(np.float32).max)


class Encoder:
    """Frames to records: one file's, or with no reader, those that were made from captures."""

    def __init__(self, reader: FrameReader | None, schema: Schema, tally: Tally) -> None:
        self._schema, self._tally = schema, tally
        self._fields = schema.fields()
        is_ours = not reader or "Community ID" in reader.columns
        names, time = [column.name for column, _ in self._fields], schema.time or ""
        self._repair = FlowRepair(names, tally, is_ours) if schema.dataset == FLOWS else None
        self._clock = Clock(
            reader.source.name if reader else "the capture",
            time,
            lambda: (frame[time] for frame in (reader.read([time], [], Tally()) if reader else ())),
        )

    def encode(self, frame: pl.DataFrame, first: int) -> Records:
        schema, time_s = self._schema, None
        if schema.time:
            seconds, missing = self._clock.seconds(frame[schema.time])
            self._tally.note("missing times taken from the row before", missing)
            time_s = seconds.to_numpy(writable=True)
        device = _hash_devices([frame[name] for name in schema.device], self._tally) if schema.device else None
        return Records.of(self._values(frame), time_s, device, first)

    def _values(self, frame: pl.DataFrame) -> Array:
        text = {}
        for column in self._schema.features:
            if column.categories:
                text[column.name] = as_text(frame[column.name]).str.to_lowercase()
                rare = (~text[column.name].is_in(column.categories)).sum()
                self._tally.note(f"rare or new values in {column.name!r}", rare)
        values = np.empty((len(frame), len(self._fields)), order="F")
        for position, (column, category) in enumerate(self._fields):
            field = frame[column.name] if category is None else text[column.name].eq_missing(category)
            values[:, position] = field.to_numpy()
        if self._repair:
            self._repair.apply(values, frame)
        self._tally.note("missing values", np.count_nonzero(np.isnan(values)))
        if (huge := np.abs(values) > _LARGEST).any():
            infinite = np.isinf(values)
            self._tally.note("infinite values read as missing", np.count_nonzero(infinite))
            self._tally.note("values cut to 3.4e38", np.count_nonzero(huge & ~infinite))
            values = np.where(infinite, np.nan, values.clip(-_LARGEST, _LARGEST))
        return values


def _hash_devices(columns: Sequence[pl.Series], tally: Tally) -> Array:
    """A hash of our own choosing, because Polars' may change between its versions and evictions depend on it."""
    names = pl.select(
        pl.concat_str([as_text(c).str.to_lowercase().fill_null("") for c in columns], separator="\0")
    ).to_series()
    hashes = {name: int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest()) for name in names.unique()}
    if len(tally.devices) < MAX_NAMED_DEVICES:
        tally.devices.update({code: name.split("\0") for name, code in hashes.items()})
    return names.replace_strict(hashes, return_dtype=pl.UInt64).to_numpy(writable=True)


def _batches(sources: list[Source], schema: Schema, tally: Tally) -> Iterator[tuple[Records, pl.DataFrame]]:
    features = [column.name for column in schema.features]
    numeric = [column.name for column in schema.features if not column.categories]
    for source in sources:
        reader = FrameReader(source)
        own = schema
        if schema.dataset == FLOWS and not schema.time and all(find_column(name, reader.columns) for name in _HOSTS):
            own = replace(schema, device=list(_HOSTS))  # only to say whose flows they are
        wanted = [name for name in (*features, schema.time, *own.device, schema.label) if name]
        encoder = Encoder(reader, own, tally)
        witnesses = [name for name in WITNESS_COLUMNS if schema.dataset == FLOWS and find_column(name, reader.columns)]
        witnesses = [name for name in witnesses if not find_column(name, wanted)]
        for frame in reader.read(wanted + witnesses, numeric + witnesses, tally):
            yield encoder.encode(frame, tally.rows), frame
            tally.rows += len(frame)


def stream_records(sources: list[Source], schema: Schema, tally: Tally) -> Iterator[Records]:
    """The rows that a model needs, a batch at a time, in input order."""
    return (records for records, _ in _batches(sources, schema, tally))


def read_as(
    data: Data, schema: Schema, classes: Classes, tally: Tally, *, time_needed: bool = True, labels_needed: bool = True
) -> Table:
    """Labelled data, read with the columns and classes of an existing model or table."""
    with open_sources(data, tally) as sources:
        if not time_needed:
            timed = schema.time and all(find_column(schema.time, FrameReader(source).columns) for source in sources)
            schema = replace(schema, time=schema.time if timed else None, device=[])
        if not labels_needed and not all(
            find_column(schema.label or "", FrameReader(each).columns) for each in sources
        ):
            schema = replace(schema, label=None)
        parts = [
            (
                records,
                as_text(frame[schema.label])
                if schema.label
                else pl.repeat(None, len(frame), dtype=pl.String, eager=True),
            )
            for records, frame in _batches(sources, schema, tally)
        ]
    if not parts:
        raise InputError("No traffic seen: the data has no rows.")
    labels, names = to_labels(pl.concat([labels for _, labels in parts]), classes)
    tally.note("rows with no label", np.count_nonzero(labels == UNLABELLED))
    records = Records.concat([records for records, _ in parts])
    return Table(schema, replace(classes, names=names), records, labels, tally.clear_habits())


def read_table(data: Data, options: ColumnOptions, tally: Tally, *, need_labels: bool = True) -> Table:
    """A whole table, with the roles of its columns and its classes worked out."""
    with open_sources(data, tally) as sources:
        readers = [reader for reader in map(FrameReader, sources) if reader.columns]
        label = choose_label(readers[0].columns, options) if readers else None
        files = _read_files(readers, label, tally)
        if not files:
            raise InputError("No traffic seen: the data has no rows.")
        frame = pl.concat([file for _, file in files], how="vertical_relaxed")
        schema = assign_roles(frame, options)
        if need_labels and label is None:
            candidates = ", ".join(map(repr, label_columns(frame.columns)))
            raise InputError(f"Name the label column with --label.{f' Candidates: {candidates}.' * bool(candidates)}")
        if not schema.features:
            raise InputError("No column is left to use as a feature.")
        parts = []
        for reader, file in files:
            encoder = Encoder(reader, schema, tally)
            for batch in frame.slice(tally.rows, len(file)).iter_slices(BATCH_ROWS):
                parts.append(encoder.encode(batch, tally.rows))
                tally.rows += len(batch)
    records = Records.concat(parts)
    if label is None:
        return Table(schema, Classes([], 0), records, np.full(len(records), UNLABELLED), tally.clear_habits())
    classes = find_classes(frame[label], schema, options, records.values)
    labels, _ = to_labels(frame[label], classes)
    tally.note("rows with no label", np.count_nonzero(labels == UNLABELLED))
    if need_labels and not classes.names:
        raise InputError(f"No row has a label in {label!r}.")
    if need_labels and not classes.normal_count:
        found = ", ".join(classes.names[:12])
        raise InputError(f"Name the normal class with --normal. The labels in {label!r} are: {found}.")
    return Table(schema, classes, records, labels, tally.clear_habits())


def _read_files(readers: list[FrameReader], label: str | None, tally: Tally) -> list[tuple[FrameReader, pl.DataFrame]]:
    """The columns that all files share, numbers as floats. A file that lacks a published column is refused."""
    if not readers:
        return []
    columns = readers[0].columns
    known = recognise(columns)
    needed = [find_column(name, columns) for name in known.features] if known else columns
    shared = [c for c in columns if c in (*needed, label) or all(find_column(c, other.columns) for other in readers)]
    tally.note("columns left out because only some files have them", max(len(r.columns) for r in readers) - len(shared))
    first_numeric = readers[0].numeric_columns()
    numeric = [name for name in shared if name in first_numeric and name != label]
    files = []
    for reader in readers:
        if frames := list(reader.read(shared, numeric, tally)):
            files.append((reader, pl.concat(frames)))
    # A column that starts out empty shows only later what it holds.
    for name in set(shared) - {*numeric, label}:
        texts = [(file[name], bool(reader.layout and reader.layout.decimal_comma)) for reader, file in files]
        filled = [(text.drop_nulls().head(BATCH_ROWS), comma) for text, comma in texts if text.count()]
        if filled and all(text.dtype == pl.String for text, _ in texts) and all(is_numeric(*part) for part in filled):
            numbers = [to_numbers(*text) for text in texts]
            tally.note(f"words in {name!r} read as missing", sum(words.count() for _, words in numbers))
            files = [(reader, file.with_columns(new)) for (reader, file), (new, _) in zip(files, numbers, strict=True)]
    return files
