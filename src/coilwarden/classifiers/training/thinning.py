"""Choosing the rows of a large table that are worth boosting on. Most of the others are easy, and much alike."""

from collections.abc import Callable

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.classifiers.stream import softmax

MAX_BOOSTED_ROWS = 300_000


def _fill(wishes: Array, total: float) -> Array:
    """Chances in proportion to the wishes, none above 1, that add up to about `total`."""
    scale = total / wishes.sum()
    for _ in range(20):
        scale *= total / np.minimum(1, scale * wishes).sum()
    return np.minimum(1, scale * wishes)


def row_weights(labels: Array, seed: int, pilot_margins: Callable[[Array], Array]) -> Array:
    """0 for a row that is left out. One that is kept stands for those like it, so class shares stay as they were.

    `pilot_margins` fits a quick model on rows of the given weights, and scores every row.
    """
    if len(labels) <= MAX_BOOSTED_ROWS:
        return np.ones(len(labels), np.float32)
    rng = np.random.default_rng(seed)

    def drawn(chances: Array) -> Array:
        return ((rng.random(len(labels)) < chances) / chances).astype(np.float32)

    rarity = np.bincount(labels)[labels] ** -0.5
    pilot = softmax(pilot_margins(drawn(_fill(rarity, MAX_BOOSTED_ROWS / 3))))
    doubt = 1 - pilot[np.arange(len(labels)), labels].astype(np.float64)
    # Half of the budget ignores the pilot, so that no row's weight is extreme.
    return drawn(_fill(rarity / rarity.sum() + np.sqrt(doubt) / max(np.sqrt(doubt).sum(), 1), MAX_BOOSTED_ROWS))
