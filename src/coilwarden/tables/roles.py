"""Which column is the label, the time, the device or a feature, from the options, the names and the values."""

import fnmatch
import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from coilwarden.base.errors import InputError, suggestion
from coilwarden.tables.cells import as_text
from coilwarden.tables.frames import find_column
from coilwarden.tables.known import KnownData, recognise
from coilwarden.tables.schema import Column, ColumnOptions, Schema, column_key
from coilwarden.tables.times import looks_like_dates

MAX_CATEGORIES = 32  # of one text column; rarer values share "none of these"
_LABEL_WORDS = {
    "label",
    "labels",
    "class",
    "attack",
    "att",
    "result",
    "category",
    "subcategory",
    "target",
    "anomaly",
    "malicious",
}
_TIME_WORDS = {"time", "timestamp", "date", "datetime", "start", "end", "ts", "epoch", "stime", "ltime", "seen"}
_ROW_NUMBER = re.compile(r"unnamed\d*|id|uid|idx|index|row(id|no|number)?|no|indexlevel0")
_ADDRESS = r"(?i)^(\d{1,3}(\.\d{1,3}){3}|([0-9a-f]{2}[:-]){5}[0-9a-f]{2}|[0-9a-f:]*::|([0-9a-f]{1,4}:){7})"


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall("[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)}


def _named(name: str, columns: list[str], option: str) -> str:
    found = find_column(name.strip(), columns)
    if found is None:
        raise InputError(f"{option}: there is no column {name!r}.{suggestion(name, columns)}")
    return found


def label_columns(columns: list[str]) -> list[str]:
    return [name for name in columns if _words(name) & _LABEL_WORDS]


def choose_label(columns: list[str], options: ColumnOptions) -> str | None:
    if options.label:
        return _named(options.label, columns, "--label")
    if known := recognise(columns):
        return find_column(known.label, columns)
    candidates = label_columns(columns)
    return candidates[0] if len(candidates) == 1 and column_key(candidates[0]) in ("label", "class") else None


def _ignored(columns: list[str], options: ColumnOptions) -> list[str]:
    ignored = []
    for pattern in options.ignore:
        matches = [name for name in columns if fnmatch.fnmatchcase(name.lower(), pattern.lower())]
        ignored += matches or [_named(pattern, columns, "--ignore")]
    return ignored


def _is_time(column: pl.Series) -> bool:
    if column.dtype != pl.Float64:
        return looks_like_dates(column)
    values = column.drop_nulls().drop_nans().to_numpy()
    if len(values) < 2 or not _words(column.name) & _TIME_WORDS:
        return False
    since_1970 = any(6e8 * unit < values.min() and values.max() < 4.2e9 * unit for unit in (1, 1e3, 1e6, 1e9))
    steps = np.diff(values)
    rises, falls = np.mean(steps > 0), np.mean(steps < 0)
    return since_1970 or max(rises, falls) > 0.05 + 20 * min(rises, falls)


def _is_address(column: pl.Series) -> bool:
    if column.dtype != pl.String:
        return False
    text = as_text(column).drop_nulls().head(10_000)
    return len(text) > 0 and text.str.contains(_ADDRESS).sum() >= 0.8 * len(text)


def _follows(column: pl.Series, clock: pl.Series) -> bool:
    """Whether a column is a time in disguise: an offset from the start, or a count of rows."""
    if column.dtype != pl.Float64 or len(column) < 20:
        return False
    rows = slice(None, None, max(1, len(column) // 5000))
    return abs(pl.select(pl.corr(column[rows], clock[rows])).item() or 0) > 0.99999


def _feature(column: pl.Series) -> Column | str:
    """The feature that a column makes, or why it makes none."""
    if column.dtype == pl.Float64:
        return Column(column.name)
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        return "neither numbers nor text"
    counts = as_text(column).str.to_lowercase().drop_nulls().alias("value").value_counts()
    counts = counts.sort("count", "value", descending=[True, False])
    if counts.is_empty():
        return "empty"
    if len(counts) > max(MAX_CATEGORIES, counts["count"].sum() / 2):
        return "free text"
    return Column(column.name, sorted(counts["value"].head(MAX_CATEGORIES)))


def assign_roles(frame: pl.DataFrame, options: ColumnOptions) -> Schema:
    columns = frame.columns
    if options.only_features:
        return Schema([Column(name) for name in columns])
    known = recognise(columns) or KnownData("", (), "")
    label = choose_label(columns, options)
    time = _named(options.time, columns, "--time") if options.time else None
    device = [_named(name, columns, "--device") for name in options.device]
    ignored = _ignored(columns, options)

    published = [name for wanted in known.features if (name := find_column(wanted, columns))]
    others = [name for name in columns if name not in published and name != label]
    times = [name for name in others if _is_time(frame[name])]
    addresses = [name for name in others if _is_address(frame[name])]
    clocks = [frame[name] for name in (*times, time) if name and frame[name].dtype == pl.Float64]
    clocks.append(pl.int_range(len(frame), eager=True))
    # A date alone does not order the rows of one day, so the finest time wins.
    usable = sorted(
        (name for name in times if name not in ignored), key=lambda name: -frame[name].n_unique() * 2 // len(frame)
    )
    if not known.name:
        time = time or next(iter(usable), None)
        device = device or [name for name in addresses if name not in ignored and time][:1]
    elif known.time:
        time = time or next((name for name in [find_column(known.time, columns)] if name not in ignored), None)

    reasons: dict[str, Sequence[str | None]] = {
        "ignored": ignored,
        "another label": label_columns(others),
        "an endpoint or time": [find_column(name, others) for name in known.left_out],
        "an address": addresses,
        "a row number": [
            name for name in others if _ROW_NUMBER.fullmatch(column_key(name)) and not _repeats(frame[name])
        ],
        "a time": times,
        "follows the time or the row number": [n for n in others if any(_follows(frame[n], clock) for clock in clocks)],
    }
    features, left_out = [], {}
    for name in (*published, *others):
        if name in (label, time, *device):
            continue
        role = next((reason for reason, names in reasons.items() if name in names), None) or _feature(frame[name])
        if isinstance(role, Column):
            features.append(role)
        else:
            left_out[name] = role
    return Schema(features, known.name or None, label, time, device, left_out)


def _repeats(column: pl.Series) -> bool:
    """A few values, many times each: a unit's number, not a row's."""
    return column.count() > 0 and column.n_unique() < len(column) / 20
