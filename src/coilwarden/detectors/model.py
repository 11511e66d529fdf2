"""A trained detector, with all that it needs to read an input, judge it, or decline to."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, TypeVar

from coilwarden.detectors.decision import Decision
from coilwarden.detectors.reasons import Explainer
from coilwarden.detectors.stream import Scorer
from coilwarden.features.profile import Profile
from coilwarden.records.batch import Array
from coilwarden.records.schema import Classes, Schema

AnyScorer = TypeVar("AnyScorer", bound=Scorer)
MIN_ROWS_TO_DECLINE = 10  # for fewer, one odd attack would be "most of the input"


@dataclass(frozen=True)
class Model(Generic[AnyScorer]):
    detector: str
    schema: Schema
    classes: Classes
    scorer: AnyScorer
    decision: Decision
    profile: Profile
    habits: dict[str, bool]  # of the meter that made its training flows
    usual: list[list[float]]  # quantiles of each feature over normal rows
    training: dict[str, Any]

    @property
    def needs(self) -> Schema:
        """The columns that an input must have to be judged."""
        schema = replace(self.schema, label=None)
        return schema if self.scorer.ordered else replace(schema, time=None, device=[])

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.scorer, self.schema, self.usual, self.classes.normal_count)

    def review(self, sample: Array, habits: dict[str, bool], attack_share: float) -> tuple[str | None, float]:
        """Why it cannot judge an input with these rows, if so; and the share of rows unlike its training data."""
        names = [column.name for column, _ in self.schema.fields()]
        mismatch = self.profile.compare(sample)
        retrain = "train a model on data like this input with 'coilwarden train'."
        unlike = mismatch.unlike_share > 0.5
        cause = None
        if differing := [habit for habit, shown in habits.items() if self.habits.get(habit, shown) != shown]:
            one, other = ("theirs", "the model's") if habits[differing[0]] else ("the model's", "theirs")
            cause = (
                f"These flows come from another flow meter, or were rescaled: {one} {differing[0]}, and {other} does "
                f"not. Use the same meter, or {retrain}"
            )
        elif attack_share > 0.5 and (len(sample) < MIN_ROWS_TO_DECLINE or not mismatch.shifted):
            pass  # new attacks are unlike the training data too
        elif mismatch.shifted:
            field, median = mismatch.shifted[0]
            low, high = self.profile.ranges[field] or (0, 0)
            others = f" ({len(mismatch.shifted) - 1} more columns are out of range too)" * (len(mismatch.shifted) > 1)
            cause = (
                f"{names[field]!r} is typically {median:.6g} here, but lay between {low:.6g} and {high:.6g} in "
                f"training{others}. If its unit differs, convert it; if this is another plant, {retrain}"
            )
        elif unlike:
            columns = ", ".join(map(repr, list(dict.fromkeys(names[field] for field in mismatch.unlike_fields))[:3]))
            cause = (
                f"{mismatch.unlike_share:.0%} of the rows are unlike any that it was trained on, above all in "
                f"{columns}. They may come from another network or plant, or use other units. "
                f"Convert them, or {retrain}"
            )
        return cause, mismatch.unlike_share
