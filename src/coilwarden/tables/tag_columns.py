"""Recognising a historian's export that has one row for each tag and time, by its columns."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from coilwarden.base.lazy import pl
from coilwarden.tables.cells import is_numeric
from coilwarden.tables.dates import looks_like_dates
from coilwarden.tables.frames import Reader, find_column
from coilwarden.tables.quality import BAD_FLAGS, GOOD_FLAGS, STATUSES
from coilwarden.tables.roles import is_address, is_named_like_time
from coilwarden.tables.row_times import time_columns
from coilwarden.tables.schema import column_key

MAX_TAG_LOG_COLUMNS = 40
# Keys of column names, best first. A sure name makes a tag log whatever other columns there are.
_SURE_TAGS = r"tag(name|path)?|varname|(pi)?point(name)?|pitag|(variable|value|item)name|nodeid"
_SURE_NUMBERS = r"tag(id|index)|(value|point|item)id"
_LIKELY_TAGS = r"name|path|field|(sensor|signal|variable|metric|item|channel|parameter|attribute|datapoint)(name|id)?"
_VALUES = (
    r"(var|tag|real|float|double|int|string|str|bool|numeric|iptrend|v)?val(ue)?|reading|(mess)?wert|valeur|valore?"
)
_OWNERS = r"(device|host|asset|station|plc|machine|site|equipment|element)(name|id)?|measurement"
_LABELS = r"label|class"
_EXTRAS = (
    r"unnamed\d*|id|index|numericid|marker|internal|flags|checksum|(engineering|eng)?units?(abbreviation)?|uom|"
    r"desc(ription|riptor)?|comment|(data|value)?type|qualitydetail|substituted|annotat(ed|ions?)|datevalue|result|table"
)


@dataclass(frozen=True)
class TagColumns:
    tag: list[str]  # the name, after the devices that it belongs to
    time: str
    values: list[str]  # Ignition has one for each type
    good_flags: list[str]
    bad_flags: list[str]
    status: str | None
    label: str | None
    unknown: list[str]

    @property
    def names(self) -> list[str]:
        """Those that are read, but for the time."""
        return [*self.tag, *self.values, *self.good_flags, *self.bad_flags, *filter(None, (self.status, self.label))]


def _named(columns: Sequence[str], pattern: str | re.Pattern[str]) -> list[str]:
    return [name for name in columns if re.fullmatch(pattern, column_key(name))]


def tag_columns(reader: Reader, time: str | None = None, label: str | None = None) -> TagColumns | None:
    columns = reader.columns
    if not 3 <= len(columns) <= MAX_TAG_LOG_COLUMNS:
        return None
    values = _named(columns, _VALUES)
    if not values and len(columns) > 5:
        return None
    rows = reader.first_rows
    sure = _named(columns, _SURE_TAGS) + _named(columns, _SURE_NUMBERS)
    tags = sure + _named(columns, _LIKELY_TAGS)
    good_flags = _named(columns, GOOD_FLAGS)
    bad_flags = _named(columns, BAD_FLAGS)
    statuses = sorted(_named(columns, STATUSES), key=lambda name: "status" in name.lower())
    owners = _named(columns, _OWNERS)
    label = find_column(label or "", columns) or next(iter(_named(columns, _LABELS)), None)
    known = {*values, *tags, *good_flags, *bad_flags, *statuses, *owners, label, *_named(columns, _EXTRAS)}

    others = [name for name in columns if name not in known]
    times = [name for name in others if looks_like_dates(rows[name])]
    times += [name for name in others if is_named_like_time(name) and is_numeric(rows[name], reader.decimal_comma)]
    time = find_column(time or "", columns) or next(iter(times), None)
    if time is None:
        return None
    time_parts = time_columns(rows, time).names
    unknown = [name for name in others if name not in (*times, *time_parts)]
    if not (sure and values):
        texts = [name for name in unknown if not is_numeric(rows[name], reader.decimal_comma)]
        is_named = bool(tags and values)
        tags = tags or texts[:1]
        values = values or [name for name in unknown if name not in texts][:1]
        unknown = [name for name in unknown if name not in (*tags, *values)]
        if unknown or not tags or not values or is_address(rows[tags[0]]):
            return None
        if not is_named and not _lists_tags_at_each_time(rows, tags[0], time_parts):
            return None
    status = next(iter(statuses), None)
    return TagColumns([*owners, tags[0]], time, values, good_flags, bad_flags, status, label, unknown)


def _lists_tags_at_each_time(rows: pl.DataFrame, tag: str, time: list[str]) -> bool:
    times = rows.select(time).n_unique()
    return 0 < times <= len(rows) * 0.7 and rows.select(tag, *time).n_unique() == len(rows)
