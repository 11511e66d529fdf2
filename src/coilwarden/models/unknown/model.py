"""`hybrid` and `trees` as a model: a classifier that also knows what is normal."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from coilwarden.classifiers.decision import check_rate
from coilwarden.classifiers.hybrid import Hybrid
from coilwarden.classifiers.model import Model
from coilwarden.classifiers.stream import Detector
from coilwarden.models.unknown.detector import DEFAULT_RATE, KnownAttacks
from coilwarden.models.unknown.rows import NormalRows
from coilwarden.models.unknown.sequence import NormalSequence
from coilwarden.tables.schema import Classes


def unknown_rate(false_alarm_rate: float) -> float:
    """The part of a false alarm rate that goes to Unknown. The classifier gets the rest."""
    return min(DEFAULT_RATE, false_alarm_rate / 2)


@dataclass(frozen=True, repr=False)
class HybridModel(Model[Hybrid]):
    """With no `known_attacks` it never says Unknown, like a model from before that verdict."""

    scorer: Hybrid
    known_attacks: KnownAttacks | None = None
    normal_rows: NormalRows | None = None
    normal_sequence: NormalSequence | None = None

    @property
    def _normal(self) -> NormalRows | NormalSequence | None:
        return self.normal_rows or self.normal_sequence

    @property
    def pace_s(self) -> float | None:
        return self.scorer.pace_s or (self.normal_sequence.baseline.pace_s if self.normal_sequence else None)

    @cached_property
    def verdict_classes(self) -> Classes:
        return self.classes.with_unknown() if self._normal else self.classes

    def _make_explainer(self) -> Any:
        known = super()._make_explainer()
        return self._normal.explainer(known, self.schema, len(self.classes.names)) if self._normal else known

    def start(self) -> Detector:
        if not (self._normal and self.known_attacks):
            return super().start()
        return self._normal.start(super().start(), self.decision, self.known_attacks)

    def check(self) -> None:
        super().check()
        fields = len(self.schema.fields())
        if bool(self._normal) != bool(self.known_attacks) or (self.normal_rows and self.scorer.ordered):
            raise ValueError("its parts for Unknown do not fit together")
        if self._normal and self.known_attacks:
            self._normal.check(fields)
            self.known_attacks.check(fields, len(self.classes.attacks))

    def at_rate(self, false_alarm_rate: float | None) -> Self:
        check_rate(false_alarm_rate)
        if false_alarm_rate is None or not self._normal:
            return super().at_rate(false_alarm_rate)
        rate = unknown_rate(false_alarm_rate)
        return replace(
            super().at_rate(false_alarm_rate - rate),
            normal_rows=self.normal_rows and self.normal_rows.at_rate(rate),
            normal_sequence=self.normal_sequence and self.normal_sequence.at_rate(rate),
        )

    def _describe_verdicts(self) -> dict[str, str]:
        if not self._normal:
            return super()._describe_verdicts()
        unknown = f"{self._normal.describe()}, and no known attack"
        return super()._describe_verdicts() | {f"verdict {self.verdict_classes.names[-1]}": unknown}
