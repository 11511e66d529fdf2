"""Faults in the data that would flatter any detector."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from coilwarden.classifiers.features.duplicates import distinct_rows
from coilwarden.evaluation.folds import Fold
from coilwarden.tables.schema import UNLABELLED, Table

LEAK_SAMPLE_ROWS = 20_000
LEAK_SHARE = 0.95  # of the errors of always giving the commonest answer, removed by one column


def audit(table: Table, folds: int) -> dict[str, Any]:
    rows = np.flatnonzero(table.labels != UNLABELLED)
    first, group = distinct_rows(table.records.values[rows])
    labels = table.labels[rows]
    conflicted = np.bincount(group, labels != labels[first][group]) > 0
    strengths = column_strengths(table, [column.name for column in table.schema.features])
    return {
        "rows": len(rows),
        "duplicate_rows": len(rows) - len(first),
        "conflicting_rows": int(conflicted[group].sum()),
        "small_classes": {name: count for name, count in table.class_counts().items() if 0 < count < folds},
        "giveaway_columns": {name: share for name, share in strengths.items() if share >= LEAK_SHARE},
        "strongest_column": max(strengths.items(), key=lambda pair: pair[1], default=None),
    }


def column_strengths(table: Table, names: list[str]) -> dict[str, float]:
    """For each of these columns, the share of errors that a tree on it alone removes on rows that it did not see."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(table.labels != UNLABELLED))[:LEAK_SAMPLE_ROWS]
    if len(rows) < 20 or not names:
        return {}
    labels, half = table.labels[rows], len(rows) // 2
    values, fields = table.records.values[rows], table.schema.fields()
    # Ranks, because scikit-learn's trees cannot split values that are very large or very close.
    ranks = np.column_stack([np.unique(column, return_inverse=True)[1] for column in values.T])
    strengths = {}
    for name in names:
        own = ranks[:, [at for at, (owner, _) in enumerate(fields) if owner.name == name]]
        shares = [0.0]
        for target in (labels, labels >= table.classes.normal_count):
            if guess_errors := len(target[half:]) - np.bincount(target[half:]).max():
                tree = DecisionTreeClassifier(max_leaf_nodes=256, random_state=0).fit(own[:half], target[:half])
                shares.append(1 - np.count_nonzero(tree.predict(own[half:]) != target[half:]) / guess_errors)
        strengths[name] = float(max(shares))
    return strengths


def fold_facts(table: Table, folds: list[Fold], test_table: Table | None = None) -> dict[str, Any]:
    """Test rows that equal a training row, and the classes that some fold tests without having trained on them."""
    test_table = test_table or table
    together = [table.records.values] + [test_table.records.values] * (test_table is not table)
    group = distinct_rows(np.concatenate(together))[1]
    offset = len(group) - len(test_table)
    lacking = {
        label for fold in folds for label in np.setdiff1d(test_table.labels[fold.test], table.labels[fold.train])
    }
    seeds = len({fold.seed for fold in folds})
    repeated = sum(int(np.isin(group[offset + fold.test], group[fold.train]).sum()) for fold in folds)
    return {
        "test_rows": round(sum(len(fold.test) for fold in folds) / seeds),
        "test_rows_also_in_training": round(repeated / seeds),
        "classes_training_lacks": [test_table.classes.names[label] for label in sorted(lacking)],
    }
