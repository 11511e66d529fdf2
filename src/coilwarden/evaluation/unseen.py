"""How well a detector notices a class of attack that it was never shown."""

from dataclasses import replace
from typing import Any

import numpy as np

from coilwarden.base.errors import InputError
from coilwarden.evaluation.folds import Fold
from coilwarden.evaluation.runs import Job, Outcome


def unseen_jobs(job: Job) -> dict[str, Job]:
    """For each attack class, the same job with that class's labels withheld."""
    table, tested, (fold,) = job.table, job.test_table or job.table, job.folds
    trained = np.unique(table.labels[fold.train])
    if np.count_nonzero(trained >= table.classes.normal_count) < 2:
        raise InputError("--unseen needs at least two attack classes in the training rows.")
    jobs = {}
    for label, name in enumerate(tested.classes.names):
        test = fold.test
        if job.scattered and not table.ordered:  # none of the class is trained on, so all of it can be tested
            test = np.union1d(test, np.flatnonzero(table.labels == label))
        if label >= table.classes.normal_count and (tested.labels[test] == label).any():
            without = Fold(fold.train[table.labels[fold.train] != label], test, fold.seed)
            jobs[name] = replace(job, folds=[without], title=f"{job.spec.text} without {name}")
    return jobs


def unseen_measures(name: str, job: Job, outcome: Outcome) -> dict[str, Any]:
    table = job.test_table or job.table
    truth, flagged = table.labels[outcome.rows], outcome.flagged(table.classes.normal_count)
    by_class = replace(outcome, unknown=None).flagged(table.classes.normal_count)
    hidden, normal = truth == table.classes.names.index(name), truth < table.classes.normal_count
    return {
        "rows": int(hidden.sum()),
        "recall": float(flagged[hidden].mean()),
        "false_alarm_rate": float(flagged[normal].mean()) if normal.any() else None,
        "called_unknown": None if outcome.unknown is None else float(outcome.unknown[hidden].mean()),
        "recall_without_unknown": float(by_class[hidden].mean()),
    }
