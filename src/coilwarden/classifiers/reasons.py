"""Why a record was called an attack: the fields that drove the verdict, with their values and usual ranges.

Features are moved from ordinary values to the record's, one at a time in random orders, and each is credited with the
change in the class's log odds (a sampled Shapley value). This needs only scores, so it serves every detector.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.wording import number_text
from coilwarden.classifiers.features.duplicates import distinct_rows
from coilwarden.classifiers.stream import Scorer
from coilwarden.tables.schema import Schema

QUANTILES = np.linspace(0.05, 0.95, 19)
ORDERS = 12
MAX_REASONS = 3
MAX_MOVED_FEATURES = 256
NEIGHBOURS = "the records before and after it"


@dataclass(frozen=True)
class Reason:
    column: str | None  # None for the timing and rhythm of records
    aspect: str  # empty for the column's own value
    value: float | str | None = None
    usual: tuple[float, float] | str | None = None

    def __str__(self) -> str:
        subject = ": ".join(filter(None, (self.column, self.aspect)))
        if self.aspect == NEIGHBOURS:
            return f"{NEIGHBOURS} fit this attack"
        value = (
            "missing" if self.value is None else self.value if isinstance(self.value, str) else number_text(self.value)
        )
        usual = " to ".join(map(number_text, self.usual)) if isinstance(self.usual, tuple) else self.usual
        return f"{subject} is {value} (usually {usual or 'missing'})"


def usual_values(features: Array) -> list[list[float]]:
    """Quantiles of each feature over normal rows; none for a feature that they never have."""
    columns = (column[~np.isnan(column)] for column in features[:: len(features) // 20_000 + 1].T)
    return [np.quantile(column, QUANTILES, method="nearest").tolist() if len(column) else [] for column in columns]


def distinct_texts(reasons: Callable[[Array, int], list[Reason]], features: Array, labels: Array) -> Array:
    """The reasons of each of many records. Equal ones are explained once."""
    first, group = distinct_rows(np.column_stack([features, labels]))
    texts = ["; ".join(map(str, reasons(features[row], labels[row]))) for row in first]
    return np.array(texts, object)[group]


class Explainer:
    def __init__(self, scorer: Scorer, schema: Schema, usual: list[list[float]], normal_count: int) -> None:
        self._scorer, self._normal_count = scorer, normal_count
        self._fields = schema.fields()
        self._sources = scorer.feature_sources(len(self._fields))
        self._usual = np.array([quantiles or [np.nan] * len(QUANTILES) for quantiles in usual], np.float32)

    def texts(self, features: Array, labels: Array) -> Array:
        return distinct_texts(self.reasons, features, labels)

    def reasons(self, features: Array, label: int) -> list[Reason]:
        # A value that normal records often have, such as the kind of message, sets the scene but is no reason.
        common = (self._usual == features[:, None]).sum(1) >= 3
        credit = self._credit(features, label, np.flatnonzero(~common & ~np.isnan(features)))
        if credit.max() <= 0:
            credit = self._credit(features, label, np.arange(len(features)))
        unusual = (features < self._usual[:, 0]) | (features > self._usual[:, -1])
        credit[unusual] *= 2  # of two fields that count about the same, the one out of range tells more
        reasons: dict[str | None, Reason] = {}
        if (
            self._scorer.look_ahead() != "none"
            and self._scorer.evidence(features[None], features).argmax() < self._normal_count
        ):
            reasons[NEIGHBOURS] = Reason(None, NEIGHBOURS)
        for feature in np.argsort(-credit):
            if reasons and (len(reasons) == MAX_REASONS or credit[feature] <= credit.max() / 10):
                break
            reason = self.reason_of(features, int(feature))
            reasons.setdefault(reason.column, reason)
        return list(reasons.values())

    def _credit(self, features: Array, label: int, moved: Array) -> Array:
        credit = np.zeros(len(features))
        if len(moved) > MAX_MOVED_FEATURES:
            oddness = np.abs((self._usual[moved] < features[moved, None]).mean(1) - 0.5)
            moved = moved[np.argsort(-oddness, kind="stable")[:MAX_MOVED_FEATURES]]
        rng = np.random.default_rng(0)
        turn = rng.permuted(np.tile(np.arange(len(moved)), (ORDERS, 1)), axis=1)
        ordinary = self._usual[moved, rng.integers(len(QUANTILES), size=turn.shape)]
        paths = np.tile(features, (ORDERS, len(moved) + 1, 1))
        arrived = turn[:, None] < np.arange(len(moved) + 1)[:, None]
        paths[:, :, moved] = np.where(arrived, features[moved], ordinary[:, None])
        evidence = self._scorer.evidence(paths.reshape(-1, len(features)), features)
        odds = (evidence[:, label] - evidence[:, : self._normal_count].max(1)).reshape(ORDERS, -1)
        credit[moved] = np.take_along_axis(np.diff(odds), turn, axis=1).mean(0)
        return credit

    def is_usual(self, features: Array, field: int) -> bool:
        """Whether a column's own value is one that normal records often have."""
        column, _ = self._fields[field]
        own = [at for at, (owner, _) in enumerate(self._fields) if owner is column]
        if column.categories and not features[own].any():
            return False
        return bool(((self._usual[own, 0] <= features[own]) & (features[own] <= self._usual[own, -1])).all())

    def reason_of(self, features: Array, feature: int) -> Reason:
        field, aspect = self._sources[feature]
        column, category = (None, None) if field is None else self._fields[field]
        if column and category is not None and not aspect:
            own = {other: at for at, (owner, other) in enumerate(self._fields) if owner is column}
            value = next((name for name, at in own.items() if features[at] == 1), "a rare value")
            usual = " or ".join(repr(name) for name, at in own.items() if self._usual[at, -2] == 1)
            return Reason(column.name, "", repr(value), usual or "varied")
        low, high = self._usual[feature, [0, -1]].tolist()
        reading = None if np.isnan(features[feature]) else float(features[feature])
        aspect = aspect if category is None else f"being {category!r}, {aspect}"
        name, values = column.name if column else None, np.unique(self._usual[feature])
        if np.isnan(low):
            return Reason(name, aspect, reading)
        # Codes such as a function number have no range: 8 is not usual for lying between 3 and 16.
        return Reason(name, aspect, reading, " or ".join(map(number_text, values)) if len(values) <= 3 else (low, high))
