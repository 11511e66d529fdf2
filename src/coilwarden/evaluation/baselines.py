"""Measuring a baseline. It says only normal or anomaly, so it is measured on those two classes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.baseline.access.checks import AccessCheck
from coilwarden.baseline.plant import Learner
from coilwarden.baseline.values.checks import ValueCheck
from coilwarden.baseline.values.rules import ValueRules
from coilwarden.checks.registry import BUILT_IN
from coilwarden.classifiers.decision import Judgement
from coilwarden.classifiers.stream import OFFLINE_BATCH_ROWS, score_all
from coilwarden.models.checks import MessageLevels
from coilwarden.models.table_baseline import CLASS_NAMES, level_judgement
from coilwarden.models.table_learning import fit_baseline, normal_rows
from coilwarden.tables.schema import UNLABELLED, Classes, Table
from coilwarden.wire.services import port_map


def two_classes(table: Table) -> Table:
    labels = np.where(table.labels == UNLABELLED, UNLABELLED, table.labels >= table.classes.normal_count)
    return replace(table, classes=Classes(CLASS_NAMES, 1), labels=labels)


def learn_on(table: Table, rows: Array) -> Any:
    rows = normal_rows(table, rows)
    if not table.traffic:
        return fit_baseline(table, rows)
    learner = Learner()
    learner.feed(replace(table.traffic, messages=table.traffic.messages[np.sort(rows)]))
    return learner.baseline([], [])


def judge_rows(model: Any, table: Table) -> Judgement:
    """Every row, in order, as `detect` would."""
    if not model.declines_tables():
        return model.decision.judge(score_all(model.scorer, table.records))
    assert table.traffic
    access = AccessCheck(model.census, port_map(model.learning.ports))
    checks = [*(check() for check in BUILT_IN), access, ValueCheck(ValueRules(model.readings))]
    for check in checks:
        check.spare(access.known)
    levels, parts = MessageLevels(), []
    for start in range(0, len(table), OFFLINE_BATCH_ROWS):
        messages = table.traffic.messages[start : start + OFFLINE_BATCH_ROWS]
        batch = replace(table.traffic, messages=messages, clock_us=int(messages["time_us"][-1]))
        parts.append(levels.of(messages, [hits for check in checks for hits in check.feed(batch)]))
    return level_judgement(np.concatenate(parts))


def recall_by_class(table: Table, outcomes: list[Any]) -> dict[str, Any]:
    """The share of each attack class's test rows that are called any kind of attack."""
    truth = np.concatenate([table.labels[each.rows] for each in outcomes])
    flagged = np.concatenate([each.flagged(table.classes.normal_count) for each in outcomes])
    found = {
        table.classes.names[label]: float(flagged[truth == label].mean())
        for label in np.unique(truth[truth >= table.classes.normal_count])
    }
    return {"recall_by_class": found, "mean_recall": float(np.mean(list(found.values()))) if found else None}
