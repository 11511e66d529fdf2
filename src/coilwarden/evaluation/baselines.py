"""Measuring a baseline. It says only normal or anomaly, so it is measured on those two classes."""

from __future__ import annotations

from dataclasses import fields, replace
from typing import Any

import numpy as np

from coilwarden.assets.tags import Tags
from coilwarden.base.arrays import Array
from coilwarden.baseline.plant import Learner
from coilwarden.captures.reading import FrameIndex
from coilwarden.classifiers.decision import Judgement
from coilwarden.classifiers.stream import score_all
from coilwarden.engine.check_set import CheckSet
from coilwarden.engine.monitor import Monitor
from coilwarden.models.table_baseline import CLASS_NAMES
from coilwarden.models.table_learning import fit_baseline, normal_rows
from coilwarden.tables.schema import UNLABELLED, Classes, Table


def two_classes(table: Table) -> Table:
    labels = np.where(table.labels == UNLABELLED, UNLABELLED, table.labels >= table.classes.normal_count)
    return replace(table, classes=Classes(CLASS_NAMES, 1), labels=labels)


def learn_on(table: Table, rows: Array) -> Any:
    rows = normal_rows(table, rows)
    if not table.batches:
        return fit_baseline(table, rows)
    chosen = np.zeros(len(table), bool)
    chosen[rows] = True
    ends = np.cumsum([len(batch.messages) for batch in table.batches])
    learner = Learner()
    for batch, own in zip(table.batches, np.split(chosen, ends[:-1]), strict=True):
        # Frames and connections belong to no fold, so nothing is learned from them.
        learner.feed(replace(batch, frames=batch.frames[:0], contacts=batch.contacts[:0], messages=batch.messages[own]))
    return learner.baseline([], [])


def judge_rows(model: Any, table: Table) -> Judgement:
    """Every row, in order, as `detect` would."""
    if not model.declines_tables():
        return model.decision.judge(score_all(model.scorer, table.records))
    parts: list[Judgement] = []
    check_set = CheckSet([("", model)], Tags(), None, lambda _, judgement: parts.append(judgement))
    monitor = Monitor(check_set, [], FrameIndex([""], [0]), census_rows=0)
    for batch in table.batches:
        monitor.take(batch)
    return Judgement(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Judgement)))


def recall_by_class(table: Table, outcomes: list[Any]) -> dict[str, Any]:
    """The share of each attack class's test rows that are called any kind of attack."""
    truth = np.concatenate([table.labels[each.rows] for each in outcomes])
    flagged = np.concatenate([each.flagged(table.classes.normal_count) for each in outcomes])
    found = {
        table.classes.names[label]: float(flagged[truth == label].mean())
        for label in np.unique(truth[truth >= table.classes.normal_count])
    }
    return {"recall_by_class": found, "mean_recall": float(np.mean(list(found.values()))) if found else None}
