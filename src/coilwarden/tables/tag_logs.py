"""Historians' exports with one row for each tag and time, read as one table with a column for each tag."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError
from coilwarden.base.lazy import pl
from coilwarden.tables.cells import MAX_OUTAGE_SPELLINGS, as_text, is_number_type, to_numbers, without_outages
from coilwarden.tables.delimited import with_late_decimal_comma
from coilwarden.tables.disk_sort import sorted_batches
from coilwarden.tables.frames import BATCH_CELLS, PATTERN_LIKE, FrameReader, find_column, missing_columns
from coilwarden.tables.labels import USUALLY_NORMAL, folded
from coilwarden.tables.layout import check_width
from coilwarden.tables.quality import BAD, GOOD, flag_is, good_codes, status_codes
from coilwarden.tables.row_times import RowTimes
from coilwarden.tables.samples import NO_WORD, HeldValues, Samples, whole_rows
from coilwarden.tables.sources import Source
from coilwarden.tables.tag_columns import TagColumns, tag_columns
from coilwarden.tables.tally import Tally

MAX_WORDS = 100_000  # different texts among the values; further ones are missing values
MAX_STATUS_CODES = 10_000
_ATTACK = 1 << 20  # added to a label's number, so that a row takes the label of an attack among its samples
_LOGGER_EVENT = r"^\$RT_\w+\$$"  # WinCC's own rows, such as $RT_OFF$


class _Scan:
    """One pass over the files: their samples, and what they turn out to hold."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._samples = 0
        self.tags: dict[str, int] = {}
        self._spellings: dict[str, str] = {}
        self.words: dict[str, int] = {}
        self.statuses: Counter[int] = Counter()

    def samples(self, reader: FrameReader, columns: TagColumns) -> Iterator[Samples]:
        times = RowTimes(reader, columns.time)
        layout = reader.layout
        for name in columns.unknown:
            self._tally.note(f"files whose column {name!r} is left out, as it belongs to no tag")
        for frame in reader.read([*columns.names, *times.columns.names], [], self._tally):
            names = _tag_names(frame, columns)
            is_sample = ~names.str.contains(_LOGGER_EVENT).fill_null(True)
            self._tally.note("rows skipped because they name no tag", (~is_sample).sum())
            frame = frame.filter(is_sample)
            if frame.is_empty():
                continue
            if layout:
                layout = with_late_decimal_comma(layout, frame.select(columns.values), reader.name)
            values, words = _values(frame, columns, bool(layout and layout.decimal_comma))
            tags = _numbered(self._as_first_spelled(names.filter(is_sample)), self.tags)
            check_width(len(self.tags), reader.name, "tags")
            yield Samples(
                np.arange(self._samples, self._samples + len(frame)),
                times.seconds(frame, self._tally),
                tags,
                values.to_numpy(),
                _numbered(words, self.words),
                self._statuses(frame, columns),
                self._labels(frame, columns),
            )
            self._samples += len(frame)
            self._tally.note("samples of single tags, gathered into rows", len(frame))

    def _as_first_spelled(self, names: pl.Series) -> pl.Series:
        """Historians ignore letter case."""
        distinct = names.unique(maintain_order=True)
        folded_names = distinct.str.normalize("NFKC").str.to_lowercase()
        return names.replace(distinct, list(map(self._spellings.setdefault, folded_names, distinct)))

    def _statuses(self, frame: pl.DataFrame, columns: TagColumns) -> Array:
        codes = status_codes(frame[columns.status]) if columns.status else np.full(len(frame), GOOD)
        for name in columns.good_flags:
            codes[flag_is(frame[name], False)] = BAD
        for name in columns.bad_flags:
            codes[flag_is(frame[name], True)] = BAD
        if len(self.statuses) < MAX_STATUS_CODES:
            self.statuses.update(dict(pl.Series(codes).value_counts().rows()))
        return codes

    def _labels(self, frame: pl.DataFrame, columns: TagColumns) -> Array:
        if not columns.label:
            return np.full(len(frame), NO_WORD, np.int32)
        labels = as_text(frame[columns.label])
        attacks = [label for label in labels.drop_nulls().unique() if folded(label) not in USUALLY_NORMAL]
        numbers = _numbered(labels, self.words)
        return np.where(labels.is_in(attacks).fill_null(False).to_numpy() & (numbers >= 0), numbers + _ATTACK, numbers)


def _tag_names(frame: pl.DataFrame, columns: TagColumns) -> pl.Series:
    parts = frame.select(columns.tag)
    distinct = parts.unique()
    *owners, name = (as_text(column) for column in distinct)
    whole = pl.concat_str(*owners, name.str.replace(r"^(\d+)$", "tag $1"), separator=" ", ignore_nulls=True)
    whole = whole.str.replace(PATTERN_LIKE, "($1)")
    named = distinct.with_columns(pl.when(name.is_not_null()).then(whole).alias(""))
    return parts.join(named, on=columns.tag, how="left", nulls_equal=True, maintain_order="left")[""]


def _values(frame: pl.DataFrame, columns: TagColumns, decimal_comma: bool) -> tuple[pl.Series, pl.Series]:
    numbers = pl.repeat(None, len(frame), dtype=pl.Float64, eager=True)
    words = numbers.cast(pl.String)
    for column in frame.select(columns.values):
        if is_number_type(column.dtype):
            numbers = numbers.fill_null(column.cast(pl.Float64))
        else:
            more_numbers, more_words = to_numbers(column.cast(pl.String), decimal_comma)
            numbers = numbers.fill_null(more_numbers)
            words = words.fill_null(without_outages(more_words))
    return numbers, words.set(numbers.is_not_null(), None)


def _numbered(texts: pl.Series, numbers: dict[str, int]) -> Array:
    """Each text's number, with new ones added to `numbers`."""
    distinct = texts.drop_nulls().unique(maintain_order=True)
    if distinct.is_empty():
        return np.full(len(texts), NO_WORD, np.int32)
    for text in distinct:
        if len(numbers) < MAX_WORDS:
            numbers.setdefault(text, len(numbers))
    own = [numbers.get(text, NO_WORD) for text in distinct]
    return texts.replace_strict(distinct, own, default=NO_WORD, return_dtype=pl.Int32).to_numpy()


class TagLog:
    """All files are one table, because an export may have a file for each tag as well as for each day."""

    decimal_comma = False
    first_rows = pl.DataFrame()

    def __init__(self, sources: list[Source], first: TagColumns, time: str | None, label: str | None) -> None:
        self._sources = sources
        self.name = sources[0].name if len(sources) == 1 else f"{sources[0].name}, with the files after it,"
        self.time = time or first.time
        self.label = first.label and (label or first.label)

    def _samples(self, scan: _Scan) -> Iterator[Samples]:
        for reader in map(FrameReader, self._sources):
            if columns := tag_columns(reader, self.time, self.label):
                yield from scan.samples(reader, columns)
            elif reader.columns and reader.first_rows.height:
                first = self._sources[0].name
                raise InputError(f"{first} has a row for each tag, and {reader.name} has not. Give one kind at a time.")

    @cached_property
    def _holds_numbers(self) -> dict[str, bool]:
        """For each tag, whether it is a measurement, with perhaps some words for outages, or a state in words."""
        scan = _Scan(Tally())
        spellings: dict[int, set[int]] = {}
        numbers: dict[int, set[float]] = {}
        for samples in self._samples(scan):
            frame = pl.DataFrame({"tag": samples.tag, "word": samples.word, "value": samples.value})
            few = pl.col("word", "value").unique().drop_nans().head(3 * MAX_OUTAGE_SPELLINGS)
            for tag, words, values in frame.group_by("tag").agg(few).rows():
                spellings[tag] = set(sorted({*spellings.get(tag, ()), *words} - {NO_WORD})[: 3 * MAX_OUTAGE_SPELLINGS])
                numbers[tag] = set(sorted({*numbers.get(tag, ()), *values})[: 3 * MAX_OUTAGE_SPELLINGS])
        return {
            name: not spellings[tag] or len(numbers[tag]) > min(2 * len(spellings[tag]) + 1, 2 * MAX_OUTAGE_SPELLINGS)
            for name, tag in scan.tags.items()
            if name not in (self.time, self.label)
        }

    @cached_property
    def columns(self) -> list[str]:
        return [self.time, *self._holds_numbers, *filter(None, [self.label])]

    def numeric_columns(self) -> list[str]:
        return [name for name, is_numeric in self._holds_numbers.items() if is_numeric]

    def read(self, wanted: Sequence[str], numeric: Collection[str], tally: Tally) -> Iterator[pl.DataFrame]:
        scan = _Scan(tally)
        table: _Table | None = None
        # Sorting takes in every sample before it gives the first, so by then all tags and status codes are known.
        for samples, starts in whole_rows(sorted_batches(self._samples(scan), lambda samples: samples.time_s)):
            table = table or _Table(self, scan, wanted, set(numeric), tally)
            step = max(1, BATCH_CELLS // 4 // len(scan.tags))
            ends = np.append(starts, len(samples))
            for first in range(0, len(starts), step):
                own = starts[first : first + step]
                yield table.frame(samples[own[0] : ends[first + len(own)]], own - own[0])


class _Table:
    """The wanted columns, a batch of rows at a time."""

    def __init__(self, log: TagLog, scan: _Scan, wanted: Sequence[str], numeric: set[str], tally: Tally) -> None:
        self._time = log.time
        self._label = log.label if log.label in wanted else None
        self._numeric = numeric
        self._tally = tally
        found = {name: find_column(name, scan.tags) for name in wanted if name not in (self._time, self._label)}
        self._tags = {name: None if tag is None else scan.tags[tag] for name, tag in found.items()}
        # A tag that is logged only when it changes may well be absent, but not all of them.
        if found and not any(found.values()):
            raise missing_columns(log.name, found, scan.tags)
        tally.note("tags that have no sample here, and so were not judged", list(found.values()).count(None))
        tally.note("tags that the model does not know", len(scan.tags.keys() - {*found.values(), *wanted}))
        self._words = pl.Series([*scan.words, None], dtype=pl.String)  # so that NO_WORD gives null
        self._good = good_codes(scan.statuses)
        self._held = HeldValues(len(scan.tags))
        self._is_measurement = np.zeros(len(scan.tags), bool)
        self._is_measurement[[tag for name, tag in self._tags.items() if name in numeric and tag is not None]] = True

    def frame(self, samples: Samples, starts: Array) -> pl.DataFrame:
        is_good = np.isin(samples.status, self._good)
        self._tally.note("samples of bad quality read as missing", np.count_nonzero(~is_good))
        strays = is_good & self._is_measurement[samples.tag] & (samples.word != NO_WORD)
        self._tally.note("words among a tag's numbers read as missing", np.count_nonzero(strays))
        trusted = replace(
            samples, value=np.where(is_good, samples.value, np.nan), word=np.where(is_good, samples.word, NO_WORD)
        )
        values, words = self._held.advance(trusted, starts)
        time_us = np.round(samples.time_s[starts].clip(-1e12, 1e12) * 1e6).astype(np.int64)
        # In UTC, so that the times are taken as they are: each file's have been put in order already.
        columns = {self._time: pl.Series(time_us).cast(pl.Datetime("us", "UTC"))}
        for name, tag in self._tags.items():
            column = pl.Series(np.full(len(starts), np.nan) if tag is None else values[tag], nan_to_null=True)
            if name not in self._numeric:
                column = column.cast(pl.String)
                column = column if tag is None else column.fill_null(self._words.gather(words[tag]))
            columns[name] = column
        if self._label:
            labels = np.maximum.reduceat(samples.label, starts)
            columns[self._label] = self._words.gather(np.where(labels >= _ATTACK, labels - _ATTACK, labels))
        return pl.DataFrame(columns)
