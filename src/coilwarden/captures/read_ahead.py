"""Decoding on one core while the batches before are judged on another."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.cores import core_count, one_ahead
from coilwarden.captures.reading import CaptureReader
from coilwarden.traffic.records import Flows, Traffic

_NOT_ITS_OWN = ("data", "senders")  # which a batch shares with others


def read_ahead(reader: CaptureReader) -> Iterable[Traffic | Flows]:
    """Its batches. Until the last has been taken, its tap belongs to another thread."""
    may_wait = any(source.is_pipe for source in reader.sources)  # and Ctrl-C reaches only the main thread
    return reader if may_wait or core_count() == 1 else one_ahead(copies(reader))


def _copied(rows: Array) -> Array:
    return rows.view(np.uint8).copy().view(rows.dtype)  # NumPy would copy records field by field


def copies(batches: Iterable[Traffic | Flows]) -> Iterator[Traffic | Flows]:
    data = own_data = Traffic.of(0).data
    for batch in batches:
        if isinstance(batch, Flows):
            yield replace(batch, heads=_copied(batch.heads), features=batch.features.copy())
            continue
        if batch.data is not data:  # gaps can split one buffer into thousands of batches
            data, own_data = batch.data, batch.data.copy()
        own = {name: rows for name, rows in batch.arrays().items() if name not in _NOT_ITS_OWN}
        arrays: dict[str, Any] = {name: _copied(rows) for name, rows in own.items()}
        copy = replace(batch, data=own_data, **arrays)
        vars(copy)["summary"] = batch.summary  # so that it is not worked out again
        yield copy
