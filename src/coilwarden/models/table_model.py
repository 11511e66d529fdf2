"""A table's baseline as a model."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

from coilwarden.base.lazy import pl
from coilwarden.baseline.process.checks import threshold_for
from coilwarden.baseline.process.description import describe_process
from coilwarden.baseline.values.excess import as_score
from coilwarden.baseline.values.point_table import point_table
from coilwarden.classifiers.decision import check_rate
from coilwarden.classifiers.model import Model
from coilwarden.models.table_baseline import TableBaseline, field_names
from coilwarden.tables.description import describe_columns
from coilwarden.traffic.models import ONLY_TABLES


@dataclass(frozen=True, repr=False)
class TableModel(Model[TableBaseline]):
    is_baseline = True
    scorer: TableBaseline

    @property
    def kind(self) -> str:
        return "table-baseline"

    def at_rate(self, false_alarm_rate: float | None) -> Self:
        check_rate(false_alarm_rate)
        if false_alarm_rate is None:
            return self
        baseline = self.scorer
        threshold = threshold_for(baseline.process, baseline.rules, baseline.readings, false_alarm_rate)
        decision = replace(self.decision, threshold=float(as_score(threshold)))
        return replace(self, scorer=replace(baseline, threshold=threshold), decision=decision)

    def declines_captures(self) -> str:
        return ONLY_TABLES

    def describe(self, tags: Any = None) -> dict[str, Any]:
        points = point_table(self.scorer.rules)
        names = field_names(self.schema)
        column = pl.Series("column", names).gather(points["address"])
        columns = describe_columns(self.schema, replace(self.classes, names=["normal"]), self.training["rows"])
        if not self.schema.label:
            del columns["label"]
        return {
            "detector": self.detector,
            **columns,
            **self.scorer.describe(),
            **describe_process(
                self.scorer.process, lambda point: (names[point["span"]["address"]], 1.0), bool(self.schema.time)
            ),
            **self.training["not learned"],
            "learned with": f"coilwarden {self.training['coilwarden']}",
            "points": points.select(column, "seen_low", "seen_high", "step", "readings", "changes", "range_check"),
        }
