"""Which column is the label, the time, the device or a feature, from the options, the names and the values."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Mapping, Sequence

import numpy as np

from coilwarden.base.errors import InputError, suggestion
from coilwarden.base.lazy import pl
from coilwarden.tables.cells import as_text, without_outages
from coilwarden.tables.dates import looks_like_dates
from coilwarden.tables.frames import find_column
from coilwarden.tables.known import KnownData, recognise
from coilwarden.tables.labels import MAX_CLASSES
from coilwarden.tables.row_times import time_columns
from coilwarden.tables.schema import Column, ColumnOptions, Schema, column_key
from coilwarden.tables.time_numbers import EARLIEST_S, are_surely_days, calendar_of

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
_PLAIN_LABELS = ("label", "class", "anomaly")
_LABEL_EDGES = ("changepoint", "changepoints")  # they mark where a label changes, and are none themselves
_TIME_WORDS = {
    *("time", "timestamp", "stamp", "date", "datetime", "start", "end", "ts", "epoch", "stime", "ltime", "seen"),
    *("zeit", "zeitstempel", "datum", "horodatage", "fecha"),
}
_NUMBERED = re.compile(r"column \d+")
_MOST_COUNTED = 1e7  # no count of rows, and no time since a start, begins above this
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


def _could_be_classes(column: pl.Series) -> bool:
    """Words, or a few whole numbers that are counted from 0 or 1."""
    if column.dtype != pl.Float64:
        return True
    values = column.drop_nulls().drop_nans().unique()
    return len(values) <= MAX_CLASSES and (values == values.round()).all() and not (values.abs() > 1).all()


def choose_label(columns: list[str], options: ColumnOptions) -> str | None:
    if options.label:
        return _named(options.label, columns, "--label")
    if known := recognise(columns):
        return find_column(known.label, columns)
    candidates = label_columns(columns)
    return candidates[0] if len(candidates) == 1 and column_key(candidates[0]) in _PLAIN_LABELS else None


def _ignored(columns: list[str], options: ColumnOptions) -> list[str]:
    ignored = []
    for pattern in options.ignore:
        matches = [name for name in columns if fnmatch.fnmatchcase(name.lower(), pattern.lower())]
        ignored += matches or [_named(pattern, columns, "--ignore")]
    return ignored


def is_named_like_time(name: str) -> bool:
    return bool(_words(name) & _TIME_WORDS)


def _is_time(column: pl.Series) -> bool:
    if column.dtype != pl.Float64:
        return looks_like_dates(column)
    is_named = is_named_like_time(column.name)
    values = (column if is_named else column.head(1000)).drop_nulls().to_numpy()
    values = values[np.isfinite(values)]
    if len(values) < 2:
        return False
    steps = np.diff(values)
    rises = np.mean(steps > 0)
    falls = np.mean(steps < 0)
    runs_one_way = max(rises, falls) > 0.05 + 20 * min(rises, falls)
    if not is_named and not _NUMBERED.fullmatch(column.name):
        return bool(runs_one_way) and are_surely_days(values)
    if not is_named:
        return bool(runs_one_way) and calendar_of(values, "") is not None
    since_1970 = any(6e8 * unit < values.min() and values.max() < 4.2e9 * unit for unit in (1, 1e3, 1e6, 1e9))
    return since_1970 or bool(runs_one_way) or are_surely_days(values)


def is_address(column: pl.Series) -> bool:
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


def _is_totaliser(column: pl.Series, clocks: list[pl.Series]) -> bool:
    """It follows the time as well, but unevenly, or from a reading that no count of rows starts at."""
    values = column.to_numpy()
    if _MOST_COUNTED < np.nanmin(values) < EARLIEST_S:
        return True
    with np.errstate(all="ignore"):
        for clock in clocks:
            rates = np.diff(values) / np.diff(clock.to_numpy())
            rates = rates[np.isfinite(rates)]
            if len(rates) and np.mean(np.isclose(rates, np.median(rates), rtol=1e-3, atol=0)) > 0.9:
                return False
    return not _words(column.name) & {*_TIME_WORDS, "offset", "elapsed", "seconds", "sample", "number"}


def _feature(column: pl.Series) -> Column | str:
    """The feature that a column makes, or why it makes none."""
    if column.dtype == pl.Float64:
        return Column(column.name)
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        return "neither numbers nor text"
    counts = as_text(column).str.to_lowercase().drop_nulls().alias("value").value_counts()
    counts = counts.sort("count", "value", descending=[True, False])
    only_outages = not without_outages(counts["value"]).count() and counts["count"].sum() == len(column)
    if counts.is_empty() or only_outages:
        return "empty"
    if len(counts) > max(MAX_CATEGORIES, counts["count"].sum() / 2):
        return "free text"
    return Column(column.name, sorted(counts["value"].head(MAX_CATEGORIES)))


def assign_roles(frame: pl.DataFrame, options: ColumnOptions) -> Schema:
    columns = frame.columns
    if options.only_features:
        return Schema([Column(name) for name in columns], in_order=options.in_order)
    known = recognise(columns) or KnownData("", (), "")
    label = choose_label(columns, options)
    time = _named(options.time, columns, "--time") if options.time else None
    device = [_named(name, columns, "--device") for name in options.device]
    ignored = _ignored(columns, options)

    published = [name for wanted in known.features if (name := find_column(wanted, columns))]
    others = [name for name in columns if name not in published and name != label]
    times = [name for name in others if _is_time(frame[name])]
    addresses = [name for name in others if is_address(frame[name])]
    clocks = [frame[name] for name in (*times, time) if name and frame[name].dtype == pl.Float64]
    clocks.append(pl.int_range(len(frame), eager=True))
    followers = [name for name in others if any(_follows(frame[name], clock) for clock in clocks)]
    # In a table with no label, "Flow target" is a setpoint.
    other_labels = [name for name in label_columns(others) if label or _could_be_classes(frame[name])]
    if not other_labels and not label:  # with labels, anything that follows the time could give them away
        followers = [name for name in followers if not _is_totaliser(frame[name], clocks)]
    # A date alone does not order the rows of one day, so the finest time wins.
    usable = sorted(
        (name for name in times if name not in ignored), key=lambda name: -frame[name].n_unique() * 2 // len(frame)
    )
    if not known.name:
        time = time or next(iter(usable), None)
        device = device or [name for name in addresses if name not in ignored and (time or options.in_order)][:1]
    elif known.time:
        time = time or next((name for name in [find_column(known.time, columns)] if name not in ignored), None)
    if time:
        times += time_columns(frame, time).names

    reasons: dict[str, Sequence[str | None]] = {
        "ignored": ignored,
        "another label": other_labels,
        "marks where the label changes": [name for name in others if column_key(name) in _LABEL_EDGES],
        "an endpoint or time": [find_column(name, others) for name in known.left_out],
        "an address": addresses,
        "a row number": [
            name for name in others if _ROW_NUMBER.fullmatch(column_key(name)) and not _repeats(frame[name])
        ],
        "a time": times,
        "follows the time or the row number": followers,
    }
    candidates = [name for name in (*published, *others) if name not in (label, time, *device)]
    features, left_out = _features(frame, candidates, reasons)
    return Schema(features, known.name or None, label, time, device, left_out, options.in_order and not time)


def roles_of_tags(
    frame: pl.DataFrame, time: str, label: str | None, options: ColumnOptions, saved_columns: list[str]
) -> Schema:
    """Every tag is a point, whatever it is called. --ignore may also name a column of the file as it was saved."""
    tags = [name for name in frame.columns if name not in (time, label)]
    features, left_out = _features(frame, tags, {"ignored": _ignored([*tags, *saved_columns], options)})
    return Schema(features, None, label, time, [], left_out)


def _features(
    frame: pl.DataFrame, names: list[str], reasons: Mapping[str, Sequence[str | None]]
) -> tuple[list[Column], dict[str, str]]:
    """The features that these columns make, and why the others make none."""
    features = []
    left_out = {}
    for name in names:
        role = next((reason for reason, columns in reasons.items() if name in columns), None) or _feature(frame[name])
        if isinstance(role, Column):
            features.append(role)
        else:
            left_out[name] = role
    return features, left_out


def _repeats(column: pl.Series) -> bool:
    """A few values, many times each: a unit's number, not a row's."""
    return column.count() > 0 and column.n_unique() < len(column) / 20
