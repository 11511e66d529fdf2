"""Fitting the `trees` and `hybrid` detectors. Validation decides how much the network counts, if at all."""

from __future__ import annotations

import logging
from dataclasses import replace

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.classifiers.features.context import Context, ContextPlan
from coilwarden.classifiers.hybrid import SURE, Hybrid, floored_scores
from coilwarden.classifiers.stream import softmax
from coilwarden.classifiers.training.backstop import fit_backstop
from coilwarden.classifiers.training.calibration import fit_weights
from coilwarden.classifiers.training.forests import Forests, fit_forests
from coilwarden.classifiers.training.learners import Rows
from coilwarden.classifiers.training.spec import Spec, TreeSettings
from coilwarden.classifiers.training.splits import validation_split
from coilwarden.classifiers.training.task import Fitted, Task

log = logging.getLogger("coilwarden")
MIN_NETWORK_ROWS = 500
MIN_GAIN = 0.1  # the share of the validation loss that the network must remove to be kept
VALIDATION_BLOCKS = 12
STANDARD_ERRORS = 3.0  # more than the usual two, because its epoch and weights were chosen on the same rows
MAX_ADDED_ERROR_RATE = 0.005


def fit_hybrid(spec: Spec, task: Task) -> Fitted:
    settings, labelled = spec.settings, task.labelled
    assert isinstance(settings, TreeSettings)
    # Neighbours share their context, so among scattered rows it would lead a model to its neighbours' labels.
    has_context = task.ordered and settings.context and not task.scattered
    plan = ContextPlan.fit(task.records[np.unique(labelled)]) if has_context else None
    features = Context(plan).extend(task.records) if plan else task.records.values
    rows = Rows.thinned(task, features)
    forests = fit_forests(rows, plan, settings)
    (lone_weight,), _ = fit_weights([floored_scores(forests.margins[labelled])], task.labels[labelled])
    hybrid = replace(forests.hybrid, context=plan, lone_weight=lone_weight)
    probabilities = softmax(lone_weight * forests.margins)
    fitted = Fitted(hybrid, features, labelled, probabilities[labelled], True, held_out_probabilities=probabilities)

    # Across the features of one record, the network has never added to the forests. Setting `epochs` asks for it.
    if spec.name == "hybrid" and (plan or settings.epochs):
        if len(labelled) < MIN_NETWORK_ROWS:
            log.info("With under %d labelled rows no network is trained, and the trees judge alone.", MIN_NETWORK_ROWS)
        else:
            hybrid = _with_network(hybrid, fitted, forests, task, settings.epochs)
    if plan and (forests.use_context or hybrid.along):
        hybrid = replace(hybrid, backstop=fit_backstop(task, rows.weights))
    for name, fact in hybrid.describe().items():
        log.info("%s: %s", name.capitalize(), fact)
    return replace(fitted, scorer=hybrid)


def _with_network(hybrid: Hybrid, fitted: Fitted, forests: Forests, task: Task, epochs: int | None) -> Hybrid:
    """The hybrid with a network if that helps, in which case `fitted` is given its validation rows and answers."""
    from coilwarden.classifiers.training import second_stage  # `trees` needs no PyTorch

    scores = floored_scores(forests.margins)
    train, validation = validation_split(task)
    probabilities = softmax(hybrid.lone_weight * forests.margins[validation])
    if hybrid.context:
        along, logits, fitted.facts = second_stage.fit_along_time(
            task, hybrid.context, fitted.features, forests.widest, scores, train, validation, epochs
        )
        joined = replace(hybrid, along=along)
        consulted = np.ones(len(validation), bool)
    else:
        across, logits, fitted.facts = second_stage.fit_across_features(task, train, validation, epochs)
        joined = replace(hybrid, across=across)
        consulted = probabilities.max(1) < SURE
    asked, logits = validation[consulted], logits[consulted]
    weights = _earned_weights(scores[asked], floored_scores(logits), task.labels[asked])
    if not weights:
        log.info("The network did not help on validation, so the trees judge alone.")
        return hybrid
    joined = replace(joined, tree_weight=weights[0], network_weight=weights[1])
    probabilities[consulted] = joined.blend(scores[asked], logits)
    fitted.validation_rows, fitted.validation_probabilities = validation, probabilities
    return joined


def _earned_weights(tree_scores: Array, network_scores: Array, labels: Array) -> list[float] | None:
    """A network easily fits the few episodes of a small table, so a gain that rests on a few periods is none."""
    if not len(labels):
        return None
    weights, loss = fit_weights([tree_scores, network_scores], labels)
    wrong_alone = tree_scores.argmax(1) != labels
    wrong_together = (weights[0] * tree_scores + weights[1] * network_scores).argmax(1) != labels
    added_errors = wrong_together.astype(int) - wrong_alone
    by_block = np.array([block.sum() for block in np.array_split(added_errors, VALIDATION_BLOCKS)])
    at_worst = by_block.sum() + STANDARD_ERRORS * by_block.std(ddof=1) * np.sqrt(VALIDATION_BLOCKS)
    if at_worst > MAX_ADDED_ERROR_RATE * len(labels):
        return None
    return weights if loss <= (1 - MIN_GAIN) * fit_weights([tree_scores], labels)[1] else None
