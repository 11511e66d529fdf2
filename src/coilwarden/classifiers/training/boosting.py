"""Boosting with XGBoost."""

from __future__ import annotations

from typing import Any

import xgboost

from coilwarden.base.cores import core_count
from coilwarden.classifiers.forest import Forest
from coilwarden.classifiers.training.spec import TreeSettings
from coilwarden.classifiers.training.task import Sample, Task

MAX_BINS = 1 << 17  # of all features together, because every node of every tree searches them all
MIN_ROUNDS = 40
PATIENCE_ROUNDS = 15


def boosting_parameters(task: Task, settings: TreeSettings, width: int) -> dict[str, Any]:
    return {
        "objective": "multi:softprob",
        "num_class": task.classes,
        "eta": settings.learning_rate or (0.3 if task.ordered else 0.2),
        "max_depth": settings.depth,
        # Context features act together, so every tree may draw on all of them. A flow's columns repeat each other.
        "colsample_bynode" if task.ordered else "colsample_bytree": 0.4 if width > 20 else 1.0,
        "max_delta_step": 1.5,
        "min_child_weight": min(1.0, len(task.labelled) / 2000),  # a small table must still be able to split
        "max_bin": 256 if task.ordered else min(1024, max(64, MAX_BINS // width)),
        "base_score": 0.0,
        "seed": task.seed,
        "nthread": core_count(),
    }


def boost(parameters: dict[str, Any], sample: Sample, rounds: int, watched: Sample | None = None) -> Forest:
    """With `watched` rows, it stops early once their loss stalls."""

    def matrix(rows: Sample, cuts: Any = None) -> Any:
        options = {"max_bin": parameters["max_bin"], "nthread": core_count(), "ref": cuts}
        weight = rows.weights if (rows.weights != 1).any() else None
        return xgboost.QuantileDMatrix(rows.features, rows.labels, weight=weight, **options)

    training = matrix(sample)
    unwatched_rounds = min(MIN_ROUNDS, rounds) if watched and len(watched.labels) else rounds
    booster = xgboost.train(parameters, training, unwatched_rounds)
    if watched and rounds > unwatched_rounds:
        booster = xgboost.train(
            parameters,
            training,
            rounds - unwatched_rounds,
            evals=[(matrix(watched, training), "validation")],
            callbacks=[xgboost.callback.EarlyStopping(rounds=PATIENCE_ROUNDS, min_delta=1e-5)],
            xgb_model=booster,
            verbose_eval=False,
        )
    return Forest(bytes(booster.save_raw("json")))
