"""Choosing the rows of a large table that are worth boosting on. Most of the others are easy, and much alike."""

from collections.abc import Callable

import numpy as np

from coilwarden.base.arrays import Array

MIN_THINNED_ROWS = 15_000
MAX_BOOSTED_ROWS = 300_000
MAX_PILOT_ROWS = 60_000
HARD_DOUBT = 0.01  # a row is kept if the pilot gives the other classes this much
EASY_STAND_FOR = 10  # one of this many of the easiest rows is kept
MIN_CLASS_ROWS = 1000


def _fill(wishes: Array, total: float) -> Array:
    """Chances in proportion to the wishes, none above 1, that add up to about `total`."""
    scale = total / wishes.sum()
    for _ in range(20):
        scale *= total / np.minimum(1, scale * wishes).sum()
    return np.minimum(1, scale * wishes)


def row_weights(labels: Array, seed: int, pilot_probabilities: Callable[[Array], Array]) -> Array:
    """0 for a row that is left out. One that is kept stands for those like it, so class shares stay as they were.

    `pilot_probabilities` fits a quick model on rows of the given weights, and scores every row.
    """
    if len(labels) <= MIN_THINNED_ROWS:
        return np.ones(len(labels), np.float32)
    rng = np.random.default_rng(seed)

    def drawn(chances: Array) -> Array:
        return ((rng.random(len(labels)) < chances) / chances).astype(np.float32)

    class_rows = np.bincount(labels)[labels]
    rarity = class_rows**-0.5
    pilot = pilot_probabilities(drawn(_fill(rarity, min(MAX_PILOT_ROWS, len(labels)))))
    doubt = np.maximum(1 - pilot[np.arange(len(labels)), labels].astype(np.float64), 0)
    chances = np.maximum(doubt / HARD_DOUBT, MIN_CLASS_ROWS / class_rows).clip(1 / EASY_STAND_FOR, 1)
    if chances.sum() <= MAX_BOOSTED_ROWS:
        return drawn(chances)
    # Half of the budget ignores the pilot, so that no row's weight is extreme.
    return drawn(_fill(rarity / rarity.sum() + np.sqrt(doubt) / max(np.sqrt(doubt).sum(), 1), MAX_BOOSTED_ROWS))
