"""Samples of single tags, gathered into rows in which each tag keeps its value until its next sample."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.tables.records import Rows

SCAN_S = 0.5  # a logger stamps the tags of one scan some milliseconds apart
NO_WORD = -1


@dataclass(frozen=True)
class Samples(Rows):
    time_s: Array
    tag: Array
    value: Array  # NaN for a word
    word: Array  # its number, or NO_WORD
    status: Array
    label: Array  # the number of a word, and higher for an attack


def row_starts(time_s: Array, tag: Array) -> Array:
    """A row ends after SCAN_S, or where a tag comes again, so that every sample is seen in some row."""
    count = len(tag)
    by_tag = np.argsort(tag, kind="stable")
    comes_again = np.full(count, count)
    comes_again[by_tag[:-1]] = np.where(tag[by_tag[1:]] == tag[by_tag[:-1]], by_tag[1:], count)
    first_repeat = np.minimum.accumulate(comes_again[::-1])[::-1]
    ends = np.minimum(first_repeat, np.searchsorted(time_s, time_s + SCAN_S))
    # Samples of one instant stay together where they can.
    instant_starts = np.append(np.searchsorted(time_s, time_s), count)[ends]
    places = np.arange(count)
    next_starts = np.maximum(np.where(instant_starts > places, instant_starts, ends), places + 1).tolist()
    starts = [0]
    while next_starts[starts[-1]] < count:
        starts.append(next_starts[starts[-1]])
    return np.array(starts)


def whole_rows(batches: Iterable[Samples]) -> Iterator[tuple[Samples, Array]]:
    """Samples in time order, cut again between rows, with the place at which each row starts."""
    rest: Samples | None = None
    for batch in batches:
        samples = batch if rest is None else Samples.concat([rest, batch])
        starts = row_starts(samples.time_s, samples.tag)
        rest = samples[starts[-1] :]
        if len(starts) > 1:
            yield samples[: starts[-1]], starts[:-1]
    if rest is not None:
        yield rest, np.zeros(1, np.int64)


class HeldValues:
    def __init__(self, tags: int) -> None:
        self._values = np.full(tags, np.nan)
        self._words = np.full(tags, NO_WORD, np.int32)

    def advance(self, samples: Samples, starts: Array) -> tuple[Array, Array]:
        """Each tag's values and words in these rows, as tags x rows."""
        tags = len(self._values)
        row = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(samples)))
        latest = np.repeat(np.arange(tags, dtype=np.int32)[:, None], len(starts), axis=1)
        latest[samples.tag, row] = tags + np.arange(len(samples))
        np.maximum.accumulate(latest, axis=1, out=latest)
        values = np.append(self._values, samples.value)[latest]
        words = np.append(self._words, samples.word)[latest]
        self._values = values[:, -1].copy()
        self._words = words[:, -1].copy()
        return values, words
