"""Users' own detectors that learn from normal rows alone, such as scikit-learn's and PyOD's."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError
from coilwarden.classifiers.features.scaling import Scaler
from coilwarden.classifiers.training.own import build, explaining_failure, last_step
from coilwarden.classifiers.training.spec import NetworkSettings, Spec
from coilwarden.models.table_learning import normal_rows
from coilwarden.tables.schema import Table

log = logging.getLogger("coilwarden")
HELD_OUT_SHARE = 0.25  # of the normal rows, where they must set a threshold
DEFAULT_RATE = 0.01  # of false alarms, for a model that gives scores and no verdicts
CODING_ROWS = 256


@dataclass(frozen=True)
class OutlierModel:
    spec: Spec
    estimator: Any
    scale: Callable[[Array], Array]
    normal_code: int  # 1 in scikit-learn, where a high score is normal too; 0 in PyOD, where it is abnormal
    threshold: float | None = None  # with none, the estimator's own verdicts count

    def judge(self, values: Array) -> tuple[Array, Array]:
        """Whether each row is an anomaly, and its score."""
        scores = self.scores(values)
        if self.threshold is not None:
            return scores > self.threshold, scores
        with explaining_failure(self.spec):
            return np.ravel(self.estimator.predict(self.scale(values))) != self.normal_code, scores

    def scores(self, values: Array) -> Array:
        """The higher, the more abnormal. NaN if the estimator gives only verdicts."""
        score = _score_method(self.estimator)
        if score is None:
            return np.full(len(values), np.nan)
        with explaining_failure(self.spec):
            scores = np.asarray(score(self.scale(values)), np.float64).reshape(len(values))
        if np.isnan(scores).any():
            raise InputError(f"The detector {self.spec.text} gave NaN as the score of some rows.")
        return np.nan_to_num(-scores if self.normal_code else scores)


def _score_method(estimator: Any) -> Any:
    return getattr(estimator, "decision_function", None) or getattr(estimator, "score_samples", None)


def _fit_scaling(spec: Spec, values: Array) -> Callable[[Array], Array]:
    """By default nothing is clipped, since a value beyond the normal range is just what these detectors look for."""
    assert isinstance(spec.settings, NetworkSettings)
    if "scaling" not in spec.chosen:
        standard = make_pipeline(FunctionTransformer(np.float64), StandardScaler(), FunctionTransformer(np.nan_to_num))
        return standard.fit(values).transform
    return np.asarray if spec.settings.scaling == "none" else Scaler.fit(values, spec.settings.scaling).apply


def _normal_code(spec: Spec, estimator: Any, normal: Array) -> int:
    codes = set(np.unique(estimator.predict(normal[:: len(normal) // CODING_ROWS + 1])).tolist())
    if not (codes <= {-1, 1} or codes <= {0, 1}):
        raise InputError(f"{spec.text} must call an outlier -1 and a normal row 1, or else an outlier 1 and it 0.")
    return 0 if 0 in codes else 1


def fit_outliers(spec: Spec, table: Table, rows: Array, seed: int, false_alarm_rate: float | None) -> OutlierModel:
    rows = normal_rows(table, rows)
    with explaining_failure(spec):
        estimator = build(spec, seed)
        final = last_step(estimator)
        if getattr(final, "novelty", None) is False:  # or LocalOutlierFactor judges only the rows that it learned
            final.novelty = True
        # A mixture's or a clustering's `predict` names a component, which is no verdict.
        has_verdicts = hasattr(estimator, "predict") and not hasattr(final, "n_clusters") and not _is_density(final)
        rate = false_alarm_rate or (None if has_verdicts else DEFAULT_RATE)
        held_out = rows[:0]
        if rate:
            if _score_method(estimator) is None:
                raise InputError(f"{spec.text} has no decision_function or score_samples to set a threshold on.")
            order = np.argsort(table.records.time_s[rows], kind="stable")
            rows = rows[order] if table.ordered else np.random.default_rng(seed).permutation(rows)
            rows, held_out = np.split(rows, [int(len(rows) * (1 - HELD_OUT_SHARE))])
        scale = _fit_scaling(spec, table.records.values[rows])
        normal = scale(table.records.values[rows])
        estimator.fit(normal)
        model = OutlierModel(spec, estimator, scale, _normal_code(spec, estimator, normal) if has_verdicts else 1)
    if not rate:
        return model
    if rate * len(held_out) < 1:
        log.warning("Only %d normal rows are held out, too few to confirm that false alarm rate.", len(held_out))
    scores = model.scores(table.records.values[held_out])
    return replace(model, threshold=float(np.quantile(scores, 1 - rate, method="higher")))


def _is_density(estimator: Any) -> bool:
    return hasattr(estimator, "score_samples") and hasattr(estimator, "sample")
