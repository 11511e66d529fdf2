"""From a labelled table and a detector spec to a classifier."""

from __future__ import annotations

import hashlib
import logging
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError
from coilwarden.classifiers.features.profile import Profile
from coilwarden.classifiers.model import Model
from coilwarden.classifiers.reasons import usual_values
from coilwarden.classifiers.training.calibration import fit_decision
from coilwarden.classifiers.training.extra import FOR_NETWORKS, require
from coilwarden.classifiers.training.spec import Spec, TreeSettings
from coilwarden.classifiers.training.task import Task
from coilwarden.tables.schema import UNLABELLED, Table

log = logging.getLogger("coilwarden")
MAX_SEED = 2**31 - 1


def check_seed(seed: int) -> int:
    if not 0 <= seed <= MAX_SEED:
        raise InputError(f"--seed must lie between 0 and {MAX_SEED}.")
    return seed


def checksum(table: Table) -> str:
    """SHA-256 of the rows as they were read, so a file's format does not change it."""
    digest = hashlib.sha256()
    for part in (np.nan_to_num(table.records.values, nan=-np.inf), table.labels.astype("<i8")):
        digest.update(np.ascontiguousarray(part).data)
    return digest.hexdigest()


def make_task(table: Table, rows: Array | None, seed: int, scattered: bool) -> Task:
    labels = table.labels
    if rows is not None:
        labels = np.full(len(table), UNLABELLED)
        labels[rows] = table.labels[rows]
    present = np.unique(labels[labels != UNLABELLED])
    names = [table.classes.names[label] for label in present]
    normal_count = int(np.count_nonzero(present < table.classes.normal_count))
    if not 0 < normal_count < len(present):
        found = f"only {'one class' if len(names) == 1 else 'these'}: {', '.join(names)}" if names else "no label"
        raise InputError(f"Training needs both normal and attack rows, but its rows have {found}.")
    order = table.time_order() if table.ordered else np.arange(len(table))
    used = np.flatnonzero(labels[order] != UNLABELLED)
    order = order[: used[-1] + 1] if table.ordered else order[used]  # earlier rows are context; later ones are nothing
    labels = np.where(labels[order] == UNLABELLED, UNLABELLED, np.searchsorted(present, labels[order]))
    counts = None if rows is None else np.bincount(rows, minlength=len(table))[order]
    return Task(table.records[order], labels, names, normal_count, table.ordered, scattered, check_seed(seed), counts)


def fit_classifier(
    table: Table, spec: Spec, task: Task, false_alarm_rate: float | None, for_saving: bool
) -> tuple[Model[Any], Array | None]:
    """The model and, if it has them, held-out probabilities for all of the task's records."""
    if isinstance(spec.settings, TreeSettings):
        from coilwarden.classifiers.training.hybrid import fit_hybrid

        fitted = fit_hybrid(spec, task)
    else:
        require(*FOR_NETWORKS)
        from coilwarden.classifiers.training.recipe import fit_recipe

        fitted = fit_recipe(spec, task, for_saving=for_saving)

    truth, probabilities = task.labels[fitted.validation_rows], fitted.validation_probabilities
    decision = fit_decision(probabilities, truth, task.normal_count, calibrate=fitted.calibrate).at_rate(
        false_alarm_rate
    )
    if false_alarm_rate and false_alarm_rate * decision.normal_rows < 1:
        log.warning(
            "Validation has only %d normal rows, too few to confirm that false alarm rate.", decision.normal_rows
        )
    labelled = task.labelled
    labels = task.labels[labelled]
    training = {
        "coilwarden": version("coilwarden"),
        "seed": task.seed,
        "rows": dict(zip(task.class_names, np.bincount(labels).tolist(), strict=True)),
        "data_sha256": checksum(table),
        "validation_rows": len(truth),
        "validation_accuracy": float(np.mean(decision.judge(probabilities).labels == truth)) if len(truth) else None,
        **fitted.facts,
    }
    model = Model(
        spec.text,
        table.schema,
        replace(table.classes, names=task.class_names, normal_count=task.normal_count),
        fitted.scorer,
        decision,
        Profile.fit(task.records.values[labelled], labels, np.random.default_rng(task.seed)),
        table.habits,
        usual_values(fitted.features[labelled[labels < task.normal_count]]),
        training,
        table.capture,
    )
    return model, fitted.held_out_probabilities
