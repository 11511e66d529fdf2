"""A baseline as a scikit-learn outlier detector."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils.validation import check_is_fitted

from coilwarden.api.frames import FrameInput
from coilwarden.base.arrays import Array
from coilwarden.baseline.values.excess import as_score
from coilwarden.models.table_learning import fit_baseline


class Baseline(FrameInput, OutlierMixin, BaseEstimator):
    """What `learn` makes of a table, for `Pipeline` and the like. Fit it on normal rows; it calls an anomaly -1.

    Parameters
    ----------
    false_alarm_rate
        The share of normal rows to flag. By default, as few as `detect` flags.
    in_order
        The rows have no times, but follow each other. Only rows with times or in order get a process model.
    time, device, ignore
        Columns of a frame, as for `learn`. A frame's columns get their roles as a file's do; an array's are features.
    """

    def __init__(
        self,
        *,
        false_alarm_rate: float | None = None,
        in_order: bool = False,
        time: str | None = None,
        device: Any = (),
        ignore: Any = (),
    ) -> None:
        self.false_alarm_rate = false_alarm_rate
        self.in_order = in_order
        self.time = time
        self.device = device
        self.ignore = ignore

    def fit(self, X: Any, y: Any = None) -> Baseline:
        table = self._read_table(X, in_order=self.in_order)
        self.model_ = fit_baseline(table, np.arange(len(table))).at_rate(self.false_alarm_rate)
        self.offset_ = -float(as_score(self.model_.scorer.threshold))
        return self

    def score_samples(self, X: Any) -> Array:
        """The negative of the `score` that `detect` gives, so the lower, the more abnormal."""
        check_is_fitted(self)
        return -self._judge(X).scores

    def decision_function(self, X: Any) -> Array:
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Array:
        return np.where(self.decision_function(X) < 0, -1, 1)
