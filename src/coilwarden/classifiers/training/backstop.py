"""Fitting the few trees that judge a record's own fields, and the bars at which they prove an attack."""

from __future__ import annotations

import logging

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.classifiers.hybrid import Backstop
from coilwarden.classifiers.stream import softmax
from coilwarden.classifiers.training.boosting import boost, boosting_parameters
from coilwarden.classifiers.training.spec import TreeSettings
from coilwarden.classifiers.training.splits import cross_parts
from coilwarden.classifiers.training.task import Sample, Task

log = logging.getLogger("coilwarden")
SETTINGS = TreeSettings(rounds=10, depth=5, learning_rate=0.6)
NEVER_PROVEN = 2.0  # a bar that no probability reaches


def fit_backstop(task: Task, weights: Array) -> Backstop | None:
    """For each class, the lowest bar for proof at which held-out rows were almost never wrongly accused."""
    log.debug("Training trees on single records, as a backstop")
    rows = Sample(task.records.values[task.labelled], task.labels[task.labelled], weights)
    parameters = boosting_parameters(task, SETTINGS, rows.features.shape[1])
    margins = np.zeros((len(weights), task.classes), np.float32)
    for part in cross_parts(task):
        forest = boost(parameters, rows[part.trained & (weights > 0)], SETTINGS.rounds)
        margins[part.held_out] = forest.margins(rows.features[part.held_out])
    probabilities = softmax(margins)
    p_attack = probabilities[:, task.normal_count :].sum(1)
    likeliest = probabilities.argmax(1)

    def bar(label: int) -> float:
        for proof in (0.9, 0.95, 0.98, 0.99, 0.995):
            accused = rows.labels[(likeliest == label) & (p_attack >= proof)]
            if len(accused) >= 20 and np.mean(accused < task.normal_count) <= 0.002:
                return proof
        return NEVER_PROVEN

    bars = [bar(label) for label in range(task.classes)]
    if min(bars) == NEVER_PROVEN:
        return None
    return Backstop(boost(parameters, rows[weights > 0], SETTINGS.rounds), task.normal_count, bars)
