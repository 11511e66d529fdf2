"""The roles of a table's columns, and its classes."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError
from coilwarden.tables.records import Records
from coilwarden.traffic.records import Traffic
from coilwarden.wire.flows.columns import flow_column

UNLABELLED = -1
UNKNOWN = "Unknown"
FLOWS, GAS_PIPELINE = "CICFlowMeter flows", "gas pipeline"
ROW_S = 3600.0  # between rows that are only in order: so long that a pause in an incident counts in rows


@lru_cache(maxsize=1 << 14)
def column_key(name: str) -> str:
    """What two spellings of one column's name have in common."""
    name = unicodedata.normalize("NFKC", name)
    return re.sub(r"[\W_]+", "", (flow_column(name) or name).casefold())


@dataclass(frozen=True)
class ColumnOptions:
    """What the user says about a table's columns. Known data sets need none of it."""

    label: str | None = None
    normal: Sequence[str] = ()
    unlabelled: str | None = None
    time: str | None = None
    device: Sequence[str] = ()
    ignore: Sequence[str] = ()
    binary: bool = False
    fine_labels: bool = False
    in_order: bool = False  # the rows have no times, but follow each other
    only_features: bool = False  # the columns have no names to go by, so none is given another role

    def __post_init__(self) -> None:
        for name in ("normal", "device", "ignore"):
            given = getattr(self, name)
            if given is None:
                given = []
            values = given if isinstance(given, list | tuple | set) else [given]
            object.__setattr__(self, name, tuple(map(str, values)))
        if self.unlabelled is not None:
            object.__setattr__(self, "unlabelled", str(self.unlabelled))


@dataclass(frozen=True)
class Column:
    name: str
    categories: list[str] | None = None  # for text, each of which becomes a field of 0 and 1


@dataclass(frozen=True)
class Schema:
    features: list[Column]
    dataset: str | None = None
    label: str | None = None
    time: str | None = None
    device: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # column, and why
    in_order: bool = False  # it has no time, but its rows follow each other

    def fields(self) -> list[tuple[Column, str | None]]:
        """The column, and for text the category, behind each entry of a record's values."""
        return [(column, category) for column in self.features for category in column.categories or [None]]  # type: ignore[list-item]


@dataclass(frozen=True)
class Classes:
    """Class names, the normal ones first, and how a table's labels map to them."""

    names: list[str]
    normal_count: int
    by_label: dict[str, str] = field(default_factory=dict)  # label, folded, to class; "" if it means unlabelled
    families: bool = False  # CICIDS labels are merged into families
    binary: bool = False

    @property
    def attacks(self) -> list[str]:
        return self.names[self.normal_count :]

    @property
    def unknown_name(self) -> str:
        """Of the verdict for an attack of none of these classes, even if one of them is called Unknown."""
        name = UNKNOWN
        while name.casefold() in map(str.casefold, self.names):
            name += " (new)"
        return name

    def with_unknown(self) -> Classes:
        return replace(self, names=[*self.names, self.unknown_name])


@dataclass(frozen=True)
class CaptureOrigin:
    """How a table was made from captures, so that the next is made the same way."""

    dialect: str | None  # of flows; None for messages
    points: list[tuple[int, int, int, int]] = field(default_factory=list)  # written, area, block, address
    ports: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Table:
    """A whole labelled table in memory, in input order."""

    schema: Schema
    classes: Classes
    records: Records
    labels: Array  # index into the class names, or UNLABELLED
    habits: dict[str, bool] = field(default_factory=dict)  # of the meter, for flows
    capture: CaptureOrigin | None = None
    batches: tuple[Traffic, ...] = ()  # whose messages are its rows, for a baseline
    file_starts: tuple[int, ...] = ()  # the first row of each input
    run_of: Array | None = None  # for each row, if parts of the table were recorded apart

    def __repr__(self) -> str:
        return f"<Table: {len(self):,} rows, {len(self.schema.features):,} features, {len(self.classes.names)} classes>"

    def __len__(self) -> int:
        return len(self.records)

    @property
    def ordered(self) -> bool:
        return self.schema.time is not None or self.schema.in_order

    def time_order(self) -> Array:
        return np.argsort(self.records.time_s, kind="stable")

    def runs(self) -> list[Array]:
        """The rows of each run."""
        if self.run_of is None:
            return [np.arange(len(self))]
        order = np.argsort(self.run_of, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(self.run_of[order])) + 1)

    def without(self, reasons: Mapping[str, str]) -> Table:
        """With these columns left out, each for its reason."""
        if not reasons:
            return self
        features = [column for column in self.schema.features if column.name not in reasons]
        if not features:
            raise InputError("No column is left to use as a feature.")
        kept = [column.name not in reasons for column, _ in self.schema.fields()]
        values = np.ascontiguousarray(self.records.values[:, kept])
        precise = None if self.records.precise is None else np.ascontiguousarray(self.records.precise[:, kept])
        schema = replace(self.schema, features=features, left_out={**self.schema.left_out, **reasons})
        return replace(self, schema=schema, records=replace(self.records, values=values, precise=precise))

    def class_counts(self, rows: Array | slice = slice(None)) -> dict[str, int]:
        labels = self.labels[rows]
        counts = np.bincount(labels[labels != UNLABELLED], minlength=len(self.classes.names))
        return dict(zip(self.classes.names, counts.tolist(), strict=True))
