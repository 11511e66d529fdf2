"""A trained detector, with all that it needs to read an input, judge it, or decline to."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median
from typing import Any, Generic, Self, TypeVar

from coilwarden.base.wording import counted, listed
from coilwarden.captures.features import flow_columns_for
from coilwarden.classifiers.checks import FlowClassifierCheck, MessageClassifierCheck
from coilwarden.classifiers.decision import Decision, Judgement
from coilwarden.classifiers.features.profile import InputSample, Mismatch, Profile
from coilwarden.classifiers.reasons import Explainer
from coilwarden.classifiers.stream import Detector, Scorer, final_verdicts
from coilwarden.tables.description import describe_columns
from coilwarden.tables.flow_meters import dialect_of, meter_difference
from coilwarden.tables.records import Records, Verdicts
from coilwarden.tables.schema import FLOWS, CaptureOrigin, Classes, Schema
from coilwarden.traffic.checks import Check
from coilwarden.traffic.models import ONLY_CAPTURES, ONLY_TABLES, AnyModel, Setting

AnyScorer = TypeVar("AnyScorer", bound=Scorer)
MAX_PACE_RATIO = 300  # a change of unit is at least 1000
MIN_ROWS_TO_DECLINE = 10  # for fewer, one odd attack would be "most of the input"


@dataclass(frozen=True, repr=False)
class Model(AnyModel, Generic[AnyScorer]):
    detector: str
    schema: Schema
    classes: Classes
    scorer: AnyScorer
    decision: Decision
    profile: Profile | None  # a baseline has none: to it, unfamiliar data is a finding
    habits: dict[str, bool]  # of the meter that made its training flows
    usual: list[list[float]]  # quantiles of each feature over normal rows
    training: dict[str, Any]
    capture: CaptureOrigin | None = None

    def __repr__(self) -> str:
        columns = counted(len(self.schema.features), "column")
        return f"<Model {self.detector}: {columns}, classes {listed(self.classes.names, 8)}>"

    @property
    def kind(self) -> str | None:
        return self.scorer.kind

    @property
    def ports(self) -> list[str]:
        return self.capture.ports if self.capture else []

    @property
    def dialect(self) -> str | None:
        """The one of our meter's dialects that gives flows like those it was trained on."""
        if self.capture or self.schema.dataset != FLOWS:
            return self.capture.dialect if self.capture else None
        return dialect_of(self.habits)

    @property
    def pace_s(self) -> float | None:
        """The typical gap between its training records, if it goes by time at all."""
        return self.scorer.pace_s

    @property
    def ordered(self) -> bool:
        return self.pace_s is not None

    @property
    def verdict_classes(self) -> Classes:
        """Its classes, and after them Unknown if it can say that."""
        return self.classes

    @property
    def needs(self) -> Schema:
        """The columns that an input must have to be judged."""
        schema = replace(self.schema, label=None)
        return schema if self.ordered else replace(schema, time=None, device=[], in_order=False)

    @cached_property
    def explainer(self) -> Any:
        return self._make_explainer()

    def _make_explainer(self) -> Any:
        return self.scorer.explainer(self.schema) or Explainer(
            self.scorer, self.schema, self.usual, self.classes.normal_count
        )

    def start(self) -> Detector:
        return self.scorer.start()

    def judge(self, verdicts: Verdicts) -> Judgement:
        """Its labels are places in `verdict_classes`."""
        known = self.decision.judge(verdicts.probabilities)
        if self.is_baseline or verdicts.novelty is None:
            return known
        return self.decision.with_unknown(known, verdicts.novelty)

    def judge_all(self, records: Records) -> Judgement:
        return self.judge(final_verdicts(self.start(), records, self.ordered))

    def check(self) -> None:
        self.scorer.check(len(self.schema.fields()))

    def look_ahead(self) -> str:
        return self.scorer.look_ahead()

    def at_rate(self, false_alarm_rate: float | None) -> Self:
        return replace(self, decision=self.decision.at_rate(false_alarm_rate))

    def declines_tables(self) -> str | None:
        return ONLY_CAPTURES if self.capture and not self.dialect else None

    def declines_captures(self) -> str | None:
        if self.capture:
            return None
        if self.schema.dataset != FLOWS or self.scorer.ordered:
            return ONLY_TABLES
        names = [column.name for column in self.schema.features]
        if not self.dialect or None in flow_columns_for(names, self.dialect).values():
            return (
                "Its training flows are in neither of our meter's dialects. "
                "Train it on flows from 'coilwarden extract'."
            )
        return None

    def start_checks(self, setting: Setting) -> list[Check]:
        return [FlowClassifierCheck(self, setting) if self.dialect else MessageClassifierCheck(self, setting)]

    def describe(self, tags: Any = None) -> dict[str, Any]:
        training = self.training
        facts: dict[str, Any] = {"detector": self.detector}
        if self.dialect:
            facts["flow dialect"] = self.dialect
        elif self.capture:
            facts["made from"] = "messages"
        return facts | {
            **describe_columns(self.schema, self.classes, training["rows"]),
            **self.scorer.describe(),
            "look-ahead": self.look_ahead(),
            **self._describe_verdicts(),
            "validation accuracy": f"{training['validation_accuracy']:.2%} on {training['validation_rows']:,} rows",
            "trained with": f"coilwarden {training['coilwarden']}, seed {training['seed']}",
            "data SHA-256": training["data_sha256"],
        }

    def _describe_verdicts(self) -> dict[str, str]:
        if (threshold := self.decision.threshold) is None:
            return {"verdict": "the likeliest class"}
        return {"verdict": f"an attack if the score is above {threshold:.4g}"}

    def review(self, sample: InputSample, habits: dict[str, bool], sure_share: float) -> tuple[str | None, float]:
        """Why it cannot judge this input, if so; and the share of rows unlike its training data.

        `sure_share` is of the rows that are known attacks beyond doubt. Another plant's rows would be Unknown too.
        """
        if not sample.records or not self.profile:
            return None, 0.0
        mismatch = self.profile.compare(sample.records.values)
        enough = len(sample.records) >= MIN_ROWS_TO_DECLINE
        cause = self._other_meter(habits)
        if enough or sure_share <= 0.5:
            cause = cause or self._other_units(mismatch)
        if sure_share <= 0.5:  # new attacks, and floods, are unlike the training data too
            cause = cause or self._other_pace(sample.gaps_s if enough else []) or self._other_plant(mismatch)
        remedy = ", or train a model on data like this input with 'coilwarden train'."
        return cause and cause + remedy, mismatch.unlike_share

    def _other_meter(self, habits: dict[str, bool]) -> str | None:
        difference = meter_difference(self.habits, habits)
        return difference and f"{difference} Use the same meter"

    def _other_units(self, mismatch: Mismatch) -> str | None:
        if not mismatch.shifted:
            return None
        field, typical = mismatch.shifted[0]
        assert self.profile
        low, high = self.profile.ranges[field] or (0, 0)
        others = f" (and {len(mismatch.shifted) - 1} more out of range)" * (len(mismatch.shifted) > 1)
        return (
            f"{self.schema.fields()[field][0].name!r} is typically {typical:.6g} here, but lay between {low:.6g} and "
            f"{high:.6g} in training{others}. If its unit differs, convert it"
        )

    def _other_pace(self, gaps_s: list[float]) -> str | None:
        pace_s = self.pace_s
        if not pace_s or not gaps_s or 1 / MAX_PACE_RATIO < (gap_s := median(gaps_s)) / pace_s < MAX_PACE_RATIO:
            return None
        return (
            f"By {self.schema.time!r}, records are {gap_s:.3g} s apart here, but were {pace_s:.3g} s apart in "
            "training. If the times count days or milliseconds, write them as dates or seconds"
        )

    def _other_plant(self, mismatch: Mismatch) -> str | None:
        if mismatch.unlike_share <= 0.5:
            return None
        fields = self.schema.fields()
        columns = list(dict.fromkeys(repr(fields[field][0].name) for field in mismatch.unlike_fields))
        return (
            f"{mismatch.unlike_share:.0%} of the rows are unlike any that it was trained on, above all in "
            f"{', '.join(columns[:3])}. They may come from another network or plant, or be a flood of a new "
            "attack. If only units differ, convert them"
        )
