"""Describing a table or a model."""

from __future__ import annotations

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from coilwarden.detectors.model import Model
from coilwarden.detectors.model_file import PACKAGED_MODEL, is_model_file
from coilwarden.features.duplicates import distinct_rows
from coilwarden.pipeline.detection import open_model
from coilwarden.records.schema import Classes, ColumnOptions, Schema, Table
from coilwarden.tables.reader import read_table
from coilwarden.tables.sources import as_list
from coilwarden.tables.tally import Tally


def info(target: Any = PACKAGED_MODEL, **columns: Any) -> dict[str, Any]:
    """Facts about a model or a table. `columns` are the fields of `ColumnOptions`."""
    first, *others = as_list(target)
    if not others and (isinstance(first, Model) or (isinstance(first, str | Path) and is_model_file(Path(first)))):
        return describe_model(open_model(first)[1])
    tally = Tally()
    table = read_table(target, ColumnOptions(**columns), tally, need_labels=False)
    facts = {"rows": len(table), "distinct rows": len(distinct_rows(table.records.values)[0]), **describe_table(table)}
    if table.ordered:
        time_s = table.records.time_s
        facts["period"] = " to ".join(_moment(extreme(time_s)) for extreme in (np.min, np.max))
        facts["in time order"] = "no" if (np.diff(time_s) < 0).any() else "yes"
    return facts | {"skipped and repaired": dict(tally.notes) or "nothing"}


def _moment(time_s: float) -> str:
    return f"{datetime.fromtimestamp(time_s, UTC):%Y-%m-%d %H:%M:%S}" if 6e8 < time_s < 5e9 else f"{time_s:g} s"


def _describe_columns(schema: Schema, classes: Classes, counts: dict[str, int]) -> dict[str, Any]:
    left_out: dict[str, list[str]] = {}
    for name, reason in schema.left_out.items():
        left_out.setdefault(f"left out ({reason})", []).append(name)
    facts = {
        "recognised as": schema.dataset,
        f"features ({len(schema.features)})": [
            column.name + " (text)" * bool(column.categories) for column in schema.features
        ],
        **left_out,
        "label": schema.label or "none; name it with --label",
        "time": schema.time,
        "device": schema.device,
        "normal": {name: counts[name] for name in classes.names[: classes.normal_count]},
        "attacks" if classes.normal_count else "classes": {name: counts[name] for name in classes.attacks},
    }
    return {name: fact for name, fact in facts.items() if fact}


def describe_table(table: Table) -> dict[str, Any]:
    return _describe_columns(table.schema, table.classes, table.class_counts())


def describe_model(model: Model[Any]) -> dict[str, Any]:
    training, threshold = model.training, model.decision.threshold
    return {
        "detector": model.detector,
        **_describe_columns(model.schema, model.classes, training["rows"]),
        **model.scorer.describe(),
        "look-ahead": model.scorer.look_ahead(),
        "verdict": "the likeliest class" if threshold is None else f"an attack if the score is above {threshold:.4g}",
        "validation accuracy": f"{training['validation_accuracy']:.2%} on {training['validation_rows']:,} rows",
        "trained with": f"coilwarden {training['coilwarden']}, seed {training['seed']}",
        "data SHA-256": training["data_sha256"],
    }


def as_lines(facts: dict[str, Any]) -> list[str]:
    def text(fact: Any) -> str:
        if isinstance(fact, dict):
            return ", ".join(f"{name} {text(value)}" for name, value in fact.items())
        return ", ".join(fact) if isinstance(fact, list) else f"{fact:,}" if isinstance(fact, int) else str(fact)

    return [f"{name[0].upper()}{name[1:]}: {text(fact)}" for name, fact in facts.items()]
