"""Finding the leads at which a record may leave a boosted forest early."""

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.classifiers.forest import Exit, Forest

EXIT_ROUNDS = (6, 10, 15, 22, 32, 48, 72, 108, 162)
SETTLED_LEAD = 5.0  # a final lead in log odds that counts as beyond doubt
MIN_EXIT_ROWS = 200  # of a class, to learn from when that class may leave early


def _best_and_lead(margins: Array) -> tuple[Array, Array]:
    second, first = np.partition(margins, -2, axis=1)[:, -2:].T
    return margins.argmax(1), first - second


def fit_exits(unseen: list[tuple[Forest, Array]]) -> list[Exit]:
    """Leads beyond which held-out rows kept their class to the last round, and nearly all of them beyond doubt."""
    if not unseen:
        return []
    total, classes = unseen[0][0].rounds, unseen[0][0].classes

    def after(rounds: int) -> tuple[Array, Array]:
        return _best_and_lead(np.concatenate([forest.margins(rows, rounds) for forest, rows in unseen]))

    final, final_lead = after(total)
    waiting = np.ones(len(final), bool)
    exits = []
    for rounds in (rounds for rounds in EXIT_ROUNDS if rounds < 0.8 * total):
        best, lead = after(rounds)
        needed = np.full(classes, 1e9)
        for label in np.flatnonzero(np.bincount(best, minlength=classes) >= MIN_EXIT_ROWS):
            here = waiting & (best == label)
            tolerated = np.count_nonzero(best == label) // 2000
            doubtful = np.sort(lead[here & (final_lead < SETTLED_LEAD)])[::-1][tolerated:]
            needed[label] = max(3.0, 1.02 * lead[here & (final != label)].max(initial=0), *(1.001 * doubtful[:1]))
        leaving = waiting & (lead >= needed[best])
        if leaving.sum() >= len(final) / 100:
            exits.append(Exit(rounds, needed.tolist(), max(1.0, float(np.median(final_lead[leaving] / lead[leaving])))))
            waiting &= ~leaving
    return exits
