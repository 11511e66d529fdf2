"""What held-out rows say about mixing forests: their weights, the favour for rare attacks, and when to ask them."""

from __future__ import annotations

import numpy as np
from sklearn.metrics import f1_score

from coilwarden.base.arrays import Array
from coilwarden.classifiers.ensemble import favour, geometric_mean

PRIOR_ROWS = 5.0  # for each forest; they pull the weights of a small table towards being equal
LEAST_LIKELIHOOD = 1e-3  # so that the rows that every forest gets wrong do not decide
STEPS = 200
MAX_ROWS = 100_000
EVENING_POWERS = (0.0, 0.5, 1.0)  # of the weights, from equal ones to those that were found
TOLERATED_ERRORS = 0.05  # the share of errors within which two mixtures count as equally good
RARITY_POWERS = (0.0, 0.1, 0.15, 0.2)
MAX_ADDED_ERRORS = 0.005  # the share by which favouring rare attacks may raise the errors
SURE_RANGE = (0.8, 0.999)


def mixture_weights(opinions: list[Array], labels: Array) -> Array:
    """The weights of several forests' probabilities under which the labels are likeliest, found by EM."""
    rows = np.arange(0, len(labels), len(labels) // MAX_ROWS + 1)
    likelihoods = np.stack([opinion[rows, labels[rows]] for opinion in opinions]).astype(np.float64) + LEAST_LIKELIHOOD
    # Rows on which all agree say nothing about the weights, and would only slow the search.
    likelihoods = likelihoods[:, np.ptp(likelihoods, axis=0) > 0.01]
    weights = np.full(len(opinions), 1 / len(opinions))
    for _ in range(STEPS):
        credit = weights[:, None] * likelihoods
        weights = (credit / credit.sum(0)).sum(1) + PRIOR_ROWS
        weights /= weights.sum()
    return weights


def evened(weights: Array, opinions: list[Array], labels: Array) -> list[float]:
    """The most even weights that err about as little as any. Likelihood undervalues a forest that is too sure."""
    choices = [(weights**power / np.sum(weights**power)).tolist() for power in EVENING_POWERS]
    errors = np.array([np.count_nonzero(geometric_mean(opinions, choice).argmax(1) != labels) for choice in choices])
    return choices[np.argmax(errors <= (1 + TOLERATED_ERRORS) * errors.min())]


def attack_factors(probabilities: Array, labels: Array, class_rows: Array, normal_count: int) -> list[float]:
    """The favour for rare attack classes that gives the best macro-F1 while costing next to no accuracy."""
    attack_rows = np.maximum(class_rows[normal_count:], 1)
    most_errors = (1 + MAX_ADDED_ERRORS) * np.count_nonzero(probabilities.argmax(1) != labels)

    def merit(factors: list[float]) -> float:
        verdicts = favour(probabilities, normal_count, factors).argmax(1)
        return f1_score(labels, verdicts, average="macro") if np.count_nonzero(verdicts != labels) <= most_errors else 0

    return max((((attack_rows.max() / attack_rows) ** power).tolist() for power in RARITY_POWERS), key=merit)


def sure_enough(first: Array, mixed: Array) -> float:
    """The first forest's probability above which the mixture hardly ever came to another verdict."""
    overruled = first[first.argmax(1) != mixed.argmax(1)].max(1)
    sureness = np.quantile(overruled, 0.99) if len(overruled) else 0.0
    return float(np.clip(1 - (1 - sureness) / 2, *SURE_RANGE))
