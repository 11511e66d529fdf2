"""Any detector as a scikit-learn classifier."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from coilwarden.api.frames import FrameInput
from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError
from coilwarden.classifiers.training.fit import fit_model
from coilwarden.classifiers.training.spec import DEFAULT_DETECTOR, parse_spec
from coilwarden.tables.labels import USUALLY_NORMAL
from coilwarden.tables.schema import Classes


class Classifier(FrameInput, ClassifierMixin, BaseEstimator):
    """A coilwarden detector for `Pipeline`, `cross_val_score` and the like. It never abstains.

    Parameters
    ----------
    detector
        A spec, such as "hybrid" or "paper,kernel=2".
    normal
        The label or labels that are no attack. By default a usual name for it, or else the commonest label.
    time, device, ignore
        Columns of a frame, as for `train`. A frame's columns get their roles as a file's do; an array's are features.
    """

    def __init__(
        self,
        detector: Any = DEFAULT_DETECTOR,
        *,
        epochs: int | None = None,
        normal: Any = None,
        time: str | None = None,
        device: Any = (),
        ignore: Any = (),
        random_state: int | None = 0,
    ) -> None:
        self.detector = detector
        self.epochs = epochs
        self.normal = normal
        self.time = time
        self.device = device
        self.ignore = ignore
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Classifier:
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        check_consistent_length(X, y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        names = [str(name) for name in self.classes_]
        if self.normal is None:
            usual = [name.lower().removesuffix(".0") in USUALLY_NORMAL for name in names]
            normal = np.arange(len(names)) == np.argmax(usual if any(usual) else np.bincount(labels))
        elif not (normal := np.isin(self.classes_, self.normal)).any():
            raise InputError(f"normal={self.normal!r} is not among the labels.")
        self._order = np.argsort(~normal, kind="stable")  # a model lists its normal classes first

        table = self._read_table(X)
        classes = Classes([names[label] for label in self._order], int(normal.sum()))
        table = replace(table, classes=classes, labels=np.argsort(self._order)[labels])
        seed = int(np.random.default_rng().integers(2**31)) if self.random_state is None else self.random_state
        self.model_ = fit_model(table, parse_spec(self.detector, self.epochs), seed=seed, for_saving=False)
        return self

    def predict_proba(self, X: Any) -> Array:
        check_is_fitted(self)
        probabilities = self._judge(X).probabilities.astype(np.float64)
        return (probabilities / probabilities.sum(1, keepdims=True))[:, np.argsort(self._order)]

    def predict(self, X: Any) -> Array:
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]
