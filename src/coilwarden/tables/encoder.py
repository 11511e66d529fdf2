"""Frames to records."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.lazy import pl
from coilwarden.tables.cells import as_text
from coilwarden.tables.flow_meters import FlowRepair
from coilwarden.tables.records import Records
from coilwarden.tables.schema import FLOWS, ROW_S, Schema
from coilwarden.tables.tally import Tally

if TYPE_CHECKING:
    from coilwarden.tables.frames import Reader

MAX_NAMED_DEVICES = 100_000
_LARGEST = float(np.finfo(np.float32).max)


class Encoder:
    """For the frames of one table or, with no reader, for those that were made from captures."""

    def __init__(self, reader: Reader | None, schema: Schema, tally: Tally) -> None:
        self._schema = schema
        self._tally = tally
        self._fields = schema.fields()
        names = [column.name for column, _ in self._fields]
        self._repair = None
        if schema.dataset == FLOWS:
            self._repair = FlowRepair(names, tally, reader.columns if reader else None)
        self._times = None
        if schema.time:  # flows have none, and a run on a capture should not load what it does not use
            from coilwarden.tables.row_times import RowTimes

            self._times = RowTimes(reader, schema.time, names)
        self._keeps_digits = reader is not None and schema.dataset != FLOWS  # flows are rounded on purpose

    @property
    def time_columns(self) -> list[str]:
        return self._times.columns.names if self._times else []

    def encode(self, frame: pl.DataFrame, first: int) -> Records:
        time_s = self._times.seconds(frame, self._tally) if self._times else None
        if self._schema.in_order and not self._times:
            time_s = (first + 1 + np.arange(len(frame))) * ROW_S
        devices = [frame[name] for name in self._schema.device]
        device = _hash_devices(devices, self._tally) if devices else None
        values = self._values(frame)
        records = Records.of(values, time_s, device, first)
        return records.with_digits_of(values) if self._keeps_digits else records

    def _values(self, frame: pl.DataFrame) -> Array:
        text = {}
        for column in self._schema.features:
            if column.categories:
                text[column.name] = as_text(frame[column.name]).str.to_lowercase()
                if "\ufffd" in "".join(column.categories):  # older models hold this for letters that were not UTF-8
                    garbled = text[column.name].str.replace_all(r"[^\x00-\x7f]", "\ufffd")
                    text[column.name] = garbled.zip_with(garbled.is_in(column.categories), text[column.name])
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
    cells = [as_text(column).str.to_lowercase().fill_null("") for column in columns]
    names = pl.select(pl.concat_str(cells, separator="\0")).to_series()
    hashes = {name: int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest()) for name in names.unique()}
    if len(tally.devices) < MAX_NAMED_DEVICES:
        tally.devices.update({code: name.split("\0") for name, code in hashes.items()})
    return names.replace_strict(hashes, return_dtype=pl.UInt64).to_numpy(writable=True)
