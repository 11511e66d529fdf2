"""Sorting a stream of batches that may not fit in memory."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.tables.records import Rows

BUCKET_ROWS = 131_072
SAMPLED_PER_BUCKET = 128
BATCH_ROWS = 32_768
Batch = TypeVar("Batch", bound=Rows)


def _append(path: Path, batch: Rows) -> None:
    with path.open("ab") as file:
        pickle.dump(batch, file, pickle.HIGHEST_PROTOCOL)


def _drain(path: Path) -> Iterator[Any]:
    """Unpickles only what this process wrote, in a folder that only it can open."""
    if path.exists():
        with path.open("rb") as file:
            while file.peek(1):
                yield pickle.load(file)
        path.unlink()


def sorted_batches(batches: Iterable[Batch], key: Callable[[Batch], Array]) -> Iterator[Batch]:
    """The same rows by key, and by record number where keys are equal."""

    def keys(batch: Batch) -> Array:
        return key(batch) + 1j * batch.number  # complex numbers sort by their real part, then the imaginary

    rng = np.random.default_rng(0)
    with TemporaryDirectory(prefix="coilwarden-") as name:
        folder = Path(name)
        samples = [np.empty(0, complex)]
        for batch in batches:
            _append(folder / "all", batch)
            samples.append(keys(batch)[rng.random(len(batch)) < SAMPLED_PER_BUCKET / BUCKET_ROWS])
        limits = np.sort(np.concatenate(samples))[SAMPLED_PER_BUCKET::SAMPLED_PER_BUCKET]
        for batch in _drain(folder / "all"):
            buckets = np.searchsorted(limits, keys(batch))
            order = np.argsort(buckets, kind="stable")
            for rows in np.split(order, np.flatnonzero(np.diff(buckets[order])) + 1) if len(batch) else []:
                _append(folder / str(buckets[rows[0]]), batch[rows])
        for bucket in range(len(limits) + 1):
            if parts := list(_drain(folder / str(bucket))):
                batch = parts[0].concat(parts)
                order = np.argsort(keys(batch))
                yield from (batch[order[start : start + BATCH_ROWS]] for start in range(0, len(order), BATCH_ROWS))
