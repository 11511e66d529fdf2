"""Tables to records: as a stream for detection, or whole and labelled for training."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError
from coilwarden.base.lazy import pl
from coilwarden.tables.cells import as_text, is_numeric, to_numbers, without_outages
from coilwarden.tables.encoder import Encoder
from coilwarden.tables.flow_meters import WITNESS_COLUMNS
from coilwarden.tables.frames import BATCH_ROWS, FrameReader, Reader, find_column
from coilwarden.tables.known import recognise
from coilwarden.tables.labels import find_classes, to_labels
from coilwarden.tables.memory import HeldRows
from coilwarden.tables.records import Records
from coilwarden.tables.roles import assign_roles, choose_label, label_columns, roles_of_tags
from coilwarden.tables.schema import FLOWS, UNLABELLED, Classes, ColumnOptions, Schema, Table
from coilwarden.tables.sources import Data, Source, open_sources
from coilwarden.tables.tag_columns import tag_columns
from coilwarden.tables.tag_logs import TagLog
from coilwarden.tables.tally import Tally

_HOSTS = ("Source IP", "Destination IP")
_NO_ROWS = "No traffic seen: the data has no rows."


def _readers(sources: list[Source], time: str | None, label: str | None, as_saved: list[str]) -> Iterator[Reader]:
    """A tag log is turned into points, unless a column that this would use up is wanted `as_saved`."""
    readers = (reader for reader in map(FrameReader, sources) if reader.columns)
    first = next(readers, None)
    if first is None:
        return
    columns = tag_columns(first, time, label)
    used_up = [columns.tag[-1], *columns.values, *columns.unknown] if columns else []
    if columns and not any(find_column(name, as_saved) for name in used_up):
        yield TagLog(sources, columns, time, label)
    else:
        yield first
        yield from readers


def _readers_for(sources: list[Source], schema: Schema) -> Iterator[Reader]:
    return _readers(sources, schema.time, schema.label, [*(column.name for column in schema.features), *schema.device])


def _batches(sources: list[Source], schema: Schema, tally: Tally) -> Iterator[tuple[Records, pl.DataFrame]]:
    features = [column.name for column in schema.features]
    numeric = [column.name for column in schema.features if not column.categories]
    is_flows = schema.dataset == FLOWS
    for reader in _readers_for(sources, schema):
        own = schema
        if is_flows and not schema.time and all(find_column(name, reader.columns) for name in _HOSTS):
            own = replace(schema, device=list(_HOSTS))  # only to say whose flows they are
        encoder = Encoder(reader, own, tally)
        tally.file_starts.append(tally.rows)
        wanted = [name for name in (*features, *encoder.time_columns, *own.device, schema.label) if name]
        witnesses = [name for name in WITNESS_COLUMNS if is_flows and find_column(name, reader.columns)]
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

        def all_have(column: str | None) -> bool:
            return all(find_column(column or "", reader.columns) for reader in _readers_for(sources, schema))

        if not time_needed:
            schema = replace(schema, time=schema.time if all_have(schema.time) else None, device=[])
        if not labels_needed and not all_have(schema.label):
            schema = replace(schema, label=None)
        held = HeldRows()
        parts, texts = [], []
        for records, frame in _batches(sources, schema, tally):
            held.add(frame, sources[0].name)
            if schema.label and schema.label not in frame.columns:
                raise InputError(f"{sources[0].name} lacks the column {schema.label!r}.")
            parts.append(records)
            texts.append(as_text(frame[schema.label]) if schema.label else pl.Series(dtype=pl.String).clear(len(frame)))
    if not parts:
        raise InputError(_NO_ROWS)
    labels, names = to_labels(pl.concat(texts), classes)
    tally.note("rows with no label", np.count_nonzero(labels == UNLABELLED))
    return _table(schema, replace(classes, names=names), Records.concat(parts), labels, tally)


def read_table(data: Data, options: ColumnOptions, tally: Tally, *, need_labels: bool = True) -> Table:
    """A whole table, with the roles of its columns and its classes worked out."""
    with open_sources(data, tally) as sources:
        readers = list(_readers(sources, options.time, options.label, list(options.device)))
        if not readers:
            raise InputError(_NO_ROWS)
        first = readers[0]
        label = _label_of(first, options)
        files = _read_files(readers, label, tally)
        if not files:
            raise InputError(_NO_ROWS)
        frame = pl.concat([file for _, file in files], how="vertical_relaxed")
        if isinstance(first, TagLog):
            schema = roles_of_tags(frame, first.time, label, options, FrameReader(sources[0]).columns)
        else:
            schema = assign_roles(frame, options)
        if need_labels and label is None:
            candidates = ", ".join(map(repr, label_columns(frame.columns)))
            hint = f" Candidates: {candidates}." if candidates else ""
            raise InputError(f"Name the label column with --label.{hint}")
        if not schema.features:
            raise InputError("No column is left to use as a feature.")
        parts = []
        for reader, file in files:
            encoder = Encoder(reader, schema, tally)
            tally.file_starts.append(tally.rows)
            if lacking := set(encoder.time_columns) - set(frame.columns):
                raise InputError(f"Only some of the files have the time column {lacking.pop()!r}.")
            for batch in frame.slice(tally.rows, len(file)).iter_slices(BATCH_ROWS):
                parts.append(encoder.encode(batch, tally.rows))
                tally.rows += len(batch)
    records = Records.concat(parts)
    if label is None:
        return _table(schema, Classes([], 0), records, np.full(len(records), UNLABELLED), tally)
    classes = find_classes(frame[label], schema, options, records.values)
    labels, _ = to_labels(frame[label], classes)
    tally.note("rows with no label", np.count_nonzero(labels == UNLABELLED))
    if need_labels and not classes.names:
        raise InputError(f"No row has a label in {label!r}.")
    if need_labels and not classes.normal_count:
        found = ", ".join(classes.names[:12])
        raise InputError(f"Name the normal class with --normal. The labels in {label!r} are: {found}.")
    return _table(schema, classes, records, labels, tally)


def _table(schema: Schema, classes: Classes, records: Records, labels: Array, tally: Tally) -> Table:
    return Table(schema, classes, records, labels, tally.clear_habits(), file_starts=tuple(tally.file_starts))


def _label_of(reader: Reader, options: ColumnOptions) -> str | None:
    if isinstance(reader, TagLog) and not options.label:  # a tag is no label, whatever it is called
        return reader.label
    return choose_label(reader.columns, options)


def _read_files(readers: list[Reader], label: str | None, tally: Tally) -> list[tuple[Reader, pl.DataFrame]]:
    """The columns that all files share, numbers as floats. A file that lacks a published column is refused."""
    columns = readers[0].columns
    known = recognise(columns)
    needed = {label, *([find_column(name, columns) for name in known.features] if known else columns)}
    shared = [name for name in columns if name in needed or all(find_column(name, each.columns) for each in readers)]
    most = max(len(reader.columns) for reader in readers)
    tally.note("columns left out because only some files have them", most - len(shared))
    first_numeric = set(readers[0].numeric_columns())
    numeric = [name for name in shared if name in first_numeric and name != label]
    held = HeldRows()
    files = []
    for reader in readers:
        if frames := [held.add(frame, reader.name) for frame in reader.read(shared, numeric, tally)]:
            files.append((reader, pl.concat(frames)))
    for name in shared:
        if name not in first_numeric and name != label and not isinstance(readers[0], TagLog):
            files = _with_late_numbers(files, name, tally)
    return files


def _with_late_numbers(
    files: list[tuple[Reader, pl.DataFrame]], name: str, tally: Tally
) -> list[tuple[Reader, pl.DataFrame]]:
    """A column that starts out empty, or in an outage, shows only later what it holds."""
    texts = [(file[name], reader.decimal_comma) for reader, file in files]
    if any(text.dtype != pl.String for text, _ in texts):
        return files
    # Spread over the whole column, as an outage may last for most of it.
    samples = [(_spread(text.drop_nulls()), decimal_comma) for text, decimal_comma in texts]
    samples = [(text, decimal_comma) for text, decimal_comma in samples if without_outages(text).count()]
    if not samples or not all(is_numeric(*sample) for sample in samples):
        return files
    parsed = [to_numbers(*text) for text in texts]
    tally.note(f"words in {name!r} read as missing", sum(words.count() for _, words in parsed))
    return [(reader, file.with_columns(numbers)) for (reader, file), (numbers, _) in zip(files, parsed, strict=True)]


def _spread(text: pl.Series) -> pl.Series:
    step = len(text) // 5000 + 1
    return pl.concat([text.gather_every(step), text.tail(100)]) if step > 1 else text
