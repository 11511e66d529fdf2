"""Fitting the `trees` and `hybrid` detectors. Validation decides how much the network counts, if at all."""

from __future__ import annotations

import logging
from dataclasses import replace

import numpy as np

from coilwarden.classifiers.features.context import Context, ContextPlan
from coilwarden.classifiers.hybrid import SURE, AlongTime, Hybrid, floored_scores
from coilwarden.classifiers.network import RowNetwork
from coilwarden.classifiers.stream import softmax
from coilwarden.classifiers.training.boosting import fit_backstop, fit_forest
from coilwarden.classifiers.training.calibration import fit_weights
from coilwarden.classifiers.training.spec import Spec, TreeSettings
from coilwarden.classifiers.training.splits import validation_split
from coilwarden.classifiers.training.task import Fitted, Task

log = logging.getLogger("coilwarden")
MIN_NETWORK_ROWS = 500
MIN_GAIN = 0.02  # the share of the validation loss that the network must remove to be kept


def fit_hybrid(spec: Spec, task: Task) -> Fitted:
    settings, rows = spec.settings, task.labelled
    assert isinstance(settings, TreeSettings)
    # Neighbours share their context, so among scattered rows it would lead a model to its neighbours' labels.
    has_context = task.ordered and settings.context and not task.scattered
    plan = ContextPlan.fit(task.records[np.unique(rows)]) if has_context else None
    features = Context(plan).extend(task.records) if plan else task.records.values
    forest, margins = fit_forest(features, task, settings)
    scores = floored_scores(margins)
    (lone_weight,), _ = fit_weights([scores[rows]], task.labels[rows])
    hybrid = Hybrid(task.classes, forest, plan, lone_weight, backstop=fit_backstop(task) if plan else None)
    probabilities = softmax(lone_weight * margins)
    trees_alone = Fitted(
        hybrid, features, rows, probabilities[rows], calibrate=True, held_out_probabilities=probabilities
    )
    if spec.name == "trees":
        return trees_alone
    if len(rows) < MIN_NETWORK_ROWS:
        log.info("With under %d labelled rows no network is trained, and the trees judge alone.", MIN_NETWORK_ROWS)
        return trees_alone

    # `trees` needs no PyTorch.
    from coilwarden.classifiers.training import second_stage

    train, validation = validation_split(task)
    network: AlongTime | RowNetwork
    if plan:
        network, logits, facts = second_stage.fit_along_time(
            task, plan, features, forest, scores, train, validation, settings.epochs
        )
        hybrid, consulted = replace(hybrid, along=network), np.ones(len(validation), bool)
    else:
        network, logits, facts = second_stage.fit_across_features(task, train, validation, settings.epochs)
        hybrid, consulted = replace(hybrid, across=network), probabilities[validation].max(1) < SURE
    trees_alone.facts = facts
    asked, logits = validation[consulted], logits[consulted]
    if len(asked):
        (tree_weight, network_weight), loss = fit_weights([scores[asked], floored_scores(logits)], task.labels[asked])
    if not len(asked) or loss > (1 - MIN_GAIN) * fit_weights([scores[asked]], task.labels[asked])[1]:
        log.info("The network did not help on validation, so the trees judge alone.")
        return trees_alone
    hybrid = replace(hybrid, tree_weight=tree_weight, network_weight=network_weight)
    log.info("Weights from validation: %s.", hybrid.describe()["weights"])
    probabilities[asked] = hybrid.blend(scores[asked], logits)
    return Fitted(hybrid, features, validation, probabilities[validation], True, facts, probabilities)
