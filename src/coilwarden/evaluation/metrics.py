"""The measures of one detector over its test rows."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.metrics import auc, average_precision_score, precision_recall_curve, roc_curve

from coilwarden.base.arrays import Array
from coilwarden.evaluation.runs import Outcome, per_seed
from coilwarden.tables.schema import Table

CURVE_POINTS = 200


def confusion(truth: Array, verdicts: Array, classes: int) -> Array:
    """True classes down, verdicts across."""
    return np.bincount(truth * classes + verdicts, minlength=classes**2).reshape(classes, classes)


def _ratio(part: Array, whole: Array) -> Array:
    return np.divide(part, whole, out=np.zeros(np.shape(whole)), where=np.asarray(whole) > 0)


def accuracy_and_macro_f1(matrices: Array) -> tuple[Array, Array]:
    """Of one confusion matrix or a stack. The mean is over classes that occur in the truth or the verdicts."""
    right, mentions = np.diagonal(matrices, axis1=-2, axis2=-1), matrices.sum(-1) + matrices.sum(-2)
    return _ratio(right.sum(-1), matrices.sum((-2, -1))), _ratio(
        _ratio(2 * right, mentions).sum(-1), (mentions > 0).sum(-1)
    )


def matthews(matrix: Array) -> float:
    """The correlation of verdicts with the truth, for any number of classes. 0 if either never varies."""
    shares = matrix / matrix.sum()
    true = shares.sum(1)
    called = shares.sum(0)
    if np.count_nonzero(true) < 2 or np.count_nonzero(called) < 2:
        return 0.0
    return float((shares.trace() - true @ called) / np.sqrt((1 - true @ true) * (1 - called @ called)))


def _alarms(table: Table, outcome: Outcome) -> Array:
    """Normal rows and attacks down; not flagged and flagged across. Unknown is an alarm too."""
    normal_count = table.classes.normal_count
    return confusion(table.labels[outcome.rows] >= normal_count, outcome.flagged(normal_count), 2)


def _headline(matrix: Array, alarms: Array) -> dict[str, float | None]:
    accuracy, macro_f1 = accuracy_and_macro_f1(matrix)
    normal, attacks = alarms
    return {
        "accuracy": float(accuracy),
        "macro_f1": float(macro_f1),
        "false_alarm_rate": float(normal[1] / normal.sum()) if normal.any() else None,
        "attack_recall": float(attacks[1] / attacks.sum()) if attacks.any() else None,
    }


def _unknown_measures(table: Table, outcomes: list[Outcome]) -> dict[str, Any] | None:
    """What the verdict Unknown adds to the likeliest known class, and what it costs."""
    if all(each.unknown is None for each in outcomes):
        return None
    truth = np.concatenate([table.labels[each.rows] for each in outcomes])
    known = np.concatenate([each.verdicts for each in outcomes])
    unknown = np.concatenate(
        [np.zeros(len(each.rows), bool) if each.unknown is None else each.unknown for each in outcomes]
    )
    is_attack = truth >= table.classes.normal_count
    added = unknown & (known < table.classes.normal_count)
    wrong = unknown | (known != truth)
    return {
        "rows": per_seed(unknown.sum(), outcomes),
        "added_attacks": per_seed((added & is_attack).sum(), outcomes),
        "added_false_alarms": per_seed((added & ~is_attack).sum(), outcomes),
        "added_false_alarm_rate": None if is_attack.all() else float(added[~is_attack].mean()),
        "renamed_attacks": per_seed((unknown & is_attack & (known == truth)).sum(), outcomes),
        "errors": per_seed(wrong.sum(), outcomes),
        "accuracy": float(1 - wrong.mean()),
    }


def _thinned(x: Array, y: Array) -> list[list[float]]:
    """Points at even distances along a curve, and its last."""
    travelled = np.cumsum(np.abs(np.diff(x, prepend=x[0])) + np.abs(np.diff(y, prepend=y[0])))
    after = np.searchsorted(travelled, np.linspace(0, travelled[-1], CURVE_POINTS))
    kept = np.unique(np.concatenate([after, np.maximum(after - 1, 0), [len(x) - 1]]))
    return [x[kept].round(5).tolist(), y[kept].round(5).tolist()]


def _ranking(is_class: Array, scores: Array) -> dict[str, Any]:
    if is_class.all() or not is_class.any() or np.isnan(scores).any():
        return {"roc_auc": None, "average_precision": None, "curves": None}
    false_rate, true_rate, _ = roc_curve(is_class, scores)
    precision, recall, _ = precision_recall_curve(is_class, scores)
    return {
        "roc_auc": float(auc(false_rate, true_rate)),
        "average_precision": float(average_precision_score(is_class, scores)),
        "curves": {"roc": _thinned(false_rate, true_rate), "precision_recall": _thinned(recall, precision)},
    }


def measure(detector: str, table: Table, outcomes: list[Outcome]) -> dict[str, Any]:
    """Every measure, over the test rows of all folds and seeds together. Counts are means over the seeds.

    Measures of classes go by the likeliest known class, and those of alarms count Unknown too.
    """
    names, normal_count = table.classes.names, table.classes.normal_count
    matrices = np.array([confusion(table.labels[each.rows], each.verdicts, len(names)) for each in outcomes])
    matrix = matrices.sum(0)
    truth = np.concatenate([table.labels[each.rows] for each in outcomes])
    probabilities = np.concatenate([each.probabilities for each in outcomes])
    scores = np.concatenate([each.scores for each in outcomes])
    if len(names) == 2 and np.isnan(probabilities).any():
        probabilities = np.column_stack([-scores, scores])
    support, called, right = matrix.sum(1), matrix.sum(0), matrix.diagonal()
    per_class = {
        "precision": _ratio(right, called),
        "recall": _ratio(right, support),
        "f1": _ratio(2 * right, support + called),
    }
    occurring = np.flatnonzero(support + called)
    alarms = np.sum([_alarms(table, each) for each in outcomes], axis=0)
    found = alarms[1, 1]
    raised = alarms[:, 1].sum()
    attacks = alarms[1].sum()
    folds = [_headline(own, _alarms(table, each)) | each.facts for own, each in zip(matrices, outcomes, strict=True)]
    return {
        "detector": detector,
        **_headline(matrix, alarms),
        "rows": round(per_seed(matrix.sum(), outcomes)),
        "errors": per_seed(matrix.sum() - right.sum(), outcomes),
        "mcc": matthews(matrix),
        "always_normal_accuracy": float(support[:normal_count].max() / matrix.sum()),
        "macro": {name: float(values[occurring].mean()) for name, values in per_class.items()},
        "weighted": {name: float(np.average(values, weights=support)) for name, values in per_class.items()},
        "unknown": _unknown_measures(table, outcomes),
        "attack_or_normal": {
            "accuracy": float(alarms.trace() / alarms.sum()),
            "precision": float(_ratio(found, raised)),
            "recall": float(_ratio(found, attacks)),
            "f1": float(_ratio(2 * found, raised + attacks)),
            "mcc": matthews(alarms),
            **_ranking(truth >= normal_count, scores),
        },
        "per_class": {
            names[label]: {
                "support": per_seed(support[label], outcomes),
                **{name: float(values[label]) for name, values in per_class.items()},
                **_ranking(truth == label, probabilities[:, label]),
            }
            for label in occurring
        },
        "confusion": {"classes": names, "matrix": [[per_seed(count, outcomes) for count in row] for row in matrix]},
        "spread": {name: _spread([fold[name] for fold in folds]) for name in ("accuracy", "macro_f1")},
        "look_ahead": next((fold["look_ahead"] for fold in folds if fold["look_ahead"] != "none"), "none"),
        # One fold that is still creeping down does not make the whole comparison unsafe.
        "converged": bool(np.mean([fold.get("converged", True) for fold in folds]) >= 0.75),
        "folds": folds,
    }


def _spread(values: list[Any]) -> dict[str, float | None]:
    deviation = float(np.std(values, ddof=1)) if len(values) > 1 else None
    return {"mean": float(np.mean(values)), "std": deviation, "min": min(values), "max": max(values)}
