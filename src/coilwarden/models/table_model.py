"""A table's baseline as a model."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import polars as pl

from coilwarden.baseline.values.point_table import point_table
from coilwarden.classifiers.model import Model
from coilwarden.models.table_baseline import TableBaseline, field_names
from coilwarden.tables.description import describe_columns
from coilwarden.traffic.models import ONLY_TABLES


@dataclass(frozen=True)
class TableModel(Model[TableBaseline]):
    is_baseline = True
    scorer: TableBaseline

    @property
    def kind(self) -> str:
        return "table-baseline"

    def at_rate(self, false_alarm_rate: float | None) -> Self:
        return self

    def declines_captures(self) -> str:
        return ONLY_TABLES

    def describe(self, tags: Any = None) -> dict[str, Any]:
        points = point_table(self.scorer.rules)
        column = pl.Series("column", field_names(self.schema)).gather(points["address"])
        return {
            "detector": self.detector,
            **describe_columns(self.schema, replace(self.classes, names=["normal"]), self.training["rows"]),
            **self.scorer.describe(),
            **self.training["not learned"],
            "learned with": f"coilwarden {self.training['coilwarden']}",
            "points": points.select(column, "seen_low", "seen_high", "step", "readings", "changes", "range_check"),
        }
