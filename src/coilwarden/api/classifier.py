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
from coilwarden.classifiers.features.duplicates import distinct_rows
from coilwarden.classifiers.hybrid import Hybrid
from coilwarden.classifiers.training.spec import DEFAULT_DETECTOR, parse_spec
from coilwarden.models.training import fit_model
from coilwarden.tables.frames import find_column
from coilwarden.tables.labels import USUALLY_NORMAL
from coilwarden.tables.schema import Classes, Table

_SETTINGS = (
    *("rounds", "depth", "learning_rate", "context", "ensemble"),
    *("scaling", "resample", "kernel", "attention", "patience", "batch"),
)
# Weights may make a table this many times as long, or this long if that is more.
MAX_GROWTH = 4
MAX_SMALL_ROWS = 20_000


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
    rounds, depth, learning_rate, context, ensemble, scaling, resample, kernel, attention, patience, batch
        More of the detector's settings. One that is not None wins over the spec.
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
        rounds: int | None = None,
        depth: int | None = None,
        learning_rate: float | None = None,
        context: bool | None = None,
        ensemble: bool | None = None,
        scaling: str | None = None,
        resample: str | None = None,
        kernel: int | None = None,
        attention: bool | None = None,
        patience: int | None = None,
        batch: int | None = None,
    ) -> None:
        self.detector = detector
        self.epochs = epochs
        self.normal = normal
        self.time = time
        self.device = device
        self.ignore = ignore
        self.random_state = random_state
        self.rounds = rounds
        self.depth = depth
        self.learning_rate = learning_rate
        self.context = context
        self.ensemble = ensemble
        self.scaling = scaling
        self.resample = resample
        self.kernel = kernel
        self.attention = attention
        self.patience = patience
        self.batch = batch

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Classifier:
        """A row of weight 3 counts as three such rows."""
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        check_consistent_length(X, y)
        # A grid made with NumPy holds its scalars, and a spec takes Python's.
        given = {name: getattr(self, name) for name in ("epochs", *_SETTINGS)}
        settings = {name: np.asarray(value).item() for name, value in given.items() if value is not None}
        spec = parse_spec(self.detector, **settings)
        table = self._read_table(X)
        seed = int(np.random.default_rng().integers(2**31)) if self.random_state is None else self.random_state
        rows = np.arange(len(y)) if sample_weight is None else _repeated_rows(sample_weight, len(y), seed)

        self.classes_, labels = np.unique(y, return_inverse=True)
        normal = self._normal_classes(labels[rows])
        order = np.argsort(~normal, kind="stable")  # a model lists its normal classes first
        classes = Classes([str(name) for name in self.classes_[order]], int(normal.sum()))
        table = replace(table, classes=classes, labels=np.argsort(order)[labels])
        if table.ordered:
            self.model_ = fit_model(table, spec, seed=seed, rows=rows, for_saving=False)
        else:
            self.model_ = fit_model(_sorted(table, rows), spec, seed=seed, for_saving=False)
        self._class_of_output = order[np.isin(order, labels[rows])]
        self._columns = [str(name) for name in getattr(X, "columns", ())]
        return self

    def _normal_classes(self, labels: Array) -> Array:
        if self.normal is not None:
            if not (normal := np.isin(self.classes_, self.normal)).any():
                raise InputError(f"normal={self.normal!r} is not among the labels.")
            return normal
        counts = np.bincount(labels, minlength=len(self.classes_))
        usual = np.array([str(name).lower().removesuffix(".0") in USUALLY_NORMAL for name in self.classes_])
        usual &= counts > 0
        return np.arange(len(counts)) == np.argmax(usual if usual.any() else counts)

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the trees' gain. Context counts for its column, and gaps and rates for the time."""
        check_is_fitted(self)
        scorer = self.model_.scorer
        if not isinstance(scorer, Hybrid):
            raise AttributeError("Only hybrid and trees have feature_importances_.")
        schema = self.model_.schema
        owners = [column.name for column, _ in schema.fields()]
        sources = scorer.feature_sources(len(owners))
        columns = self._columns or owners
        importances = np.zeros(len(columns))
        for (field, _), gain in zip(sources, scorer.forest.gains(len(sources)), strict=True):
            name = schema.time if field is None else owners[field]
            importances[columns.index(find_column(name, columns) or name)] += gain
        return importances / (importances.sum() or 1)

    def predict_proba(self, X: Any) -> Array:
        check_is_fitted(self)
        outputs = self._judge(X).probabilities.astype(np.float64)
        probabilities = np.zeros((len(outputs), len(self.classes_)))
        probabilities[:, self._class_of_output] = outputs / outputs.sum(1, keepdims=True)
        return probabilities

    def predict(self, X: Any) -> Array:
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def is_unknown(self, X: Any) -> Array:
        """Which rows `detect` would call Unknown. `predict` gives them the likeliest of `classes_`."""
        check_is_fitted(self)
        return self._judge(X).labels == len(self.model_.classes.names)


def _repeated_rows(sample_weight: Any, count: int, seed: int) -> Array:
    """Each row as often as its weight says. So weights reach every stage of every detector, a user's own too."""
    weights = np.asarray(sample_weight, np.float64)
    if weights.shape != (count,):
        raise InputError(f"sample_weight must have the shape ({count},), not {weights.shape}.")
    if not np.isfinite(weights).all() or weights.min() < 0 or not weights.any():
        raise InputError("The weights in sample_weight must be finite, not negative, and not all zero.")
    weights = weights / min(1, weights[weights > 0].min())
    weights *= min(1, max(MAX_GROWTH * count, MAX_SMALL_ROWS) / weights.sum())
    repeats = np.floor(weights + np.random.default_rng(seed).random(count))
    return np.repeat(np.arange(count), repeats.astype(np.int64))


def _sorted(table: Table, rows: Array) -> Table:
    """Rows with no times are put in an order of their own, so that the order they came in changes nothing."""
    rows = rows[np.lexsort((table.labels[rows], distinct_rows(table.records.values[rows])[1]))]
    rows = np.random.default_rng(0).permutation(rows)  # or later rows would look like drift
    return replace(table, records=table.records[rows], labels=table.labels[rows])
