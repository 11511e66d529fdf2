"""Fitting the boosted trees, their out-of-fold scores, and the exits that let easy records leave early."""

from __future__ import annotations

import json
import logging
from dataclasses import replace
from typing import Any

import numpy as np
import xgboost

from coilwarden.base.arrays import Array
from coilwarden.base.cores import core_count
from coilwarden.classifiers.forest import Exit, Forest
from coilwarden.classifiers.hybrid import Backstop, floored_scores
from coilwarden.classifiers.stream import softmax
from coilwarden.classifiers.training.calibration import fit_weights
from coilwarden.classifiers.training.spec import TreeSettings
from coilwarden.classifiers.training.splits import clear_of, inner_folds
from coilwarden.classifiers.training.task import Task
from coilwarden.classifiers.training.thinning import row_weights
from coilwarden.tables.schema import UNLABELLED

log = logging.getLogger("coilwarden")
FOLDS = 4
MAX_BINS = 1 << 17  # of all features together, because every node of every tree searches them all
SMALL_TABLE_ROWS = 50_000
BACKSTOP_TREES = TreeSettings(rounds=10, depth=5, learning_rate=0.6)
NEVER_PROVEN = 2.0  # a bar that no probability reaches
MIN_ROUNDS = 40
PATIENCE_ROUNDS = 15
EXIT_ROUNDS = (6, 10, 15, 22, 32, 48, 72, 108, 162)
EXIT_SAMPLE_ROWS = 100_000
SETTLED_LEAD = 5.0  # a final lead in log odds that counts as beyond doubt
MIN_EXIT_ROWS = 200  # of a class, to learn from when that class may leave early


def _held_out_parts(task: Task) -> list[Array]:
    folds = inner_folds(task, FOLDS)
    return [mask for fold in range(FOLDS) if (mask := folds == fold).any() and clear_of(task, mask).any()]


def fit_backstop(task: Task) -> Backstop | None:
    """For each class, the lowest bar for proof at which held-out rows were almost never wrongly accused."""
    values, held_out = task.records.values, _held_out_parts(task)
    log.info("Trees on single records, as a backstop:")
    *forests, final = _boost(values, task, BACKSTOP_TREES, held_out, stop_early=False)
    margins = _out_of_fold(forests, values, task, held_out)[task.labelled]
    probabilities, normal = softmax(margins), task.labels[task.labelled] < task.normal_count
    p_attack, likeliest = probabilities[:, task.normal_count :].sum(1), probabilities.argmax(1)

    def bar(label: int) -> float:
        for proof in (0.9, 0.95, 0.98, 0.99, 0.995):
            accused = normal[(likeliest == label) & (p_attack >= proof)]
            if len(accused) >= 20 and accused.mean() <= 0.002:
                return proof
        return NEVER_PROVEN

    bars = [bar(label) for label in range(task.classes)]
    return Backstop(final, task.normal_count, bars) if min(bars) < NEVER_PROVEN else None


def _out_of_fold(forests: list[Forest], features: Array, task: Task, held_out: list[Array]) -> Array:
    margins = np.zeros((len(features), task.classes), np.float32)
    for forest, mask in zip(forests, held_out, strict=False):
        margins[task.labelled[mask]] = forest.margins(features[task.labelled[mask]])
    return margins


def fit_forest(features: Array, task: Task, settings: TreeSettings) -> tuple[Forest, Array]:
    """Trees fitted on all labelled rows, and margins for every row from trees that never saw its label."""
    rows, fields = task.labelled, task.records.values.shape[1]
    held_out = _held_out_parts(task)

    def loss(forests: list[Forest]) -> float:
        scores = floored_scores(_out_of_fold(forests, features, task, held_out)[rows])
        return fit_weights([scores], task.labels[rows])[1]

    forests = _boost(features, task, settings, held_out)
    # In a small table, context can identify the few episodes that there are. Trees without it then temper these.
    if features.shape[1] > fields and len(rows) < SMALL_TABLE_ROWS:
        log.info("Trees without context, to compare:")
        plain = _boost(
            features[:, :fields], task, replace(settings, rounds=forests[0].rounds), held_out, stop_early=False
        )
        forests = min(forests, list(map(_average, forests, plain)), key=loss)

    samples = [features[rows[mask][:: len(rows) // EXIT_SAMPLE_ROWS + 1]] for mask in held_out]
    exits = _fit_exits(list(zip(forests, samples, strict=False)))
    forests = [replace(forest, exits=exits) for forest in forests]
    margins = _out_of_fold(forests, features, task, held_out)
    context_only = np.flatnonzero(task.labels == UNLABELLED)
    margins[context_only] = forests[-1].margins(features[context_only])
    return forests[-1], margins


def _boost(
    features: Array, task: Task, settings: TreeSettings, held_out: list[Array], stop_early: bool = True
) -> list[Forest]:
    """A forest without each held-out part, then one with everything. The first part decides the number of rounds."""
    rows = task.labelled
    parameters = {
        "objective": "multi:softprob",
        "num_class": task.classes,
        "eta": settings.learning_rate or (0.3 if task.ordered else 0.2),
        "max_depth": settings.depth,
        # Context features act together, so every tree may draw on all of them. A flow's columns repeat each other.
        "colsample_bynode" if task.ordered else "colsample_bytree": 0.4 if features.shape[1] > 20 else 1.0,
        "max_delta_step": 1.5,
        "min_child_weight": min(1.0, len(rows) / 2000),  # a small table must still be able to split
        "max_bin": 256 if task.ordered else min(1024, max(64, MAX_BINS // features.shape[1])),
        "base_score": 0.0,
        "seed": task.seed,
        "nthread": core_count(),
    }

    def matrix(weights: Array, cuts: Any = None) -> Any:
        chosen, weights = rows[weights > 0], weights[weights > 0]
        options = {"max_bin": parameters["max_bin"], "nthread": core_count(), "ref": cuts}
        weight = weights if (weights != 1).any() else None
        return xgboost.QuantileDMatrix(features[chosen], task.labels[chosen], weight=weight, **options)

    def pilot_margins(weights: Array) -> Array:
        log.info("Choosing the most telling of %s rows for the trees.", f"{len(rows):,}")
        pilot = xgboost.train(parameters, matrix(weights), min(MIN_ROUNDS, settings.rounds))
        return _forest(pilot).margins(features)[rows]

    weights = row_weights(task.labels[rows], task.seed, pilot_margins)
    everything = matrix(weights)
    rounds = settings.rounds
    forests: list[Forest] = []
    for mask in held_out:
        training = matrix(weights * clear_of(task, mask), everything)
        if stop_early and not forests:
            booster = _until_validation_stalls(parameters, training, matrix(weights * mask, training), rounds)
            rounds = booster.num_boosted_rounds()
        else:
            booster = xgboost.train(parameters, training, rounds)
        forests.append(_forest(booster))
        log.info("Trees: %d rounds on part %d of %d.", rounds, len(forests), len(held_out))
    return [*forests, _forest(xgboost.train(parameters, everything, rounds))]


def _average(first: Forest, second: Forest) -> Forest:
    """One forest that gives the mean of two forests' margins, taking their rounds in turn."""
    merged, other = json.loads(first.xgboost_json), json.loads(second.xgboost_json)
    model, classes = merged["learner"]["gradient_booster"]["model"], first.classes
    both = model["trees"], other["learner"]["gradient_booster"]["model"]["trees"]
    trees = [
        tree for start in range(0, len(both[0]), classes) for side in both for tree in side[start : start + classes]
    ]
    for number, tree in enumerate(trees):
        values = np.array(tree["split_conditions"])
        values[np.array(tree["left_children"]) < 0] /= 2
        tree.update(id=number, split_conditions=values.tolist())
    model.update(
        trees=trees, tree_info=model["tree_info"] * 2, iteration_indptr=list(range(0, len(trees) + 1, classes))
    )
    model["gbtree_model_param"]["num_trees"] = str(len(trees))
    return Forest(json.dumps(merged, separators=(",", ":")).encode())


def _until_validation_stalls(parameters: dict[str, Any], training: Any, validation: Any, most: int) -> Any:
    stop = xgboost.callback.EarlyStopping(rounds=PATIENCE_ROUNDS, min_delta=1e-5)
    booster = xgboost.train(parameters, training, min(MIN_ROUNDS, most))
    if most <= MIN_ROUNDS:
        return booster
    evals = [(validation, "validation")]
    return xgboost.train(
        parameters, training, most - MIN_ROUNDS, evals=evals, callbacks=[stop], xgb_model=booster, verbose_eval=False
    )


def _forest(booster: Any) -> Forest:
    return Forest(bytes(booster.save_raw("json")))


def _best_and_lead(margins: Array) -> tuple[Array, Array]:
    second, first = np.partition(margins, -2, axis=1)[:, -2:].T
    return margins.argmax(1), first - second


def _fit_exits(unseen: list[tuple[Forest, Array]]) -> list[Exit]:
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
            doubtful = np.sort(lead[here & (final_lead < SETTLED_LEAD)])[::-1][
                np.count_nonzero(best == label) // 2000 :
            ]
            needed[label] = max(3.0, 1.02 * lead[here & (final != label)].max(initial=0), *(1.001 * doubtful[:1]))
        leaving = waiting & (lead >= needed[best])
        if leaving.sum() >= len(final) / 100:
            exits.append(Exit(rounds, needed.tolist(), max(1.0, float(np.median(final_lead[leaving] / lead[leaving])))))
            waiting &= ~leaving
    return exits
