"""Describing a table, a capture or a model."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from coilwarden.assets.inventory import take_inventory
from coilwarden.assets.tags import Tags
from coilwarden.base.errors import InputError
from coilwarden.base.files import check_outputs
from coilwarden.base.wording import duration_text, moment_text
from coilwarden.baseline.plant import Learner, PlantBaseline
from coilwarden.baseline.review import cautions
from coilwarden.baseline.values.point_table import point_table, tags_table
from coilwarden.baseline.values.rules import ValueRules
from coilwarden.captures.reading import CaptureReader, sensors_of
from coilwarden.classifiers.features.duplicates import distinct_rows
from coilwarden.classifiers.model import Model
from coilwarden.engine.results import open_model
from coilwarden.models.file import PACKAGED_MODEL, is_model_file
from coilwarden.models.table_baseline import field_names
from coilwarden.tables.reader import read_table
from coilwarden.tables.schema import Classes, ColumnOptions, Schema, Table
from coilwarden.tables.sources import Source, as_list, open_sources
from coilwarden.tables.tally import Tally
from coilwarden.tables.writer import write_table
from coilwarden.traffic.records import SECOND_US
from coilwarden.wire.services import Ports, port_map, port_settings
from coilwarden.wire.tap import Tap


def info(
    target: Any = PACKAGED_MODEL,
    *,
    csv: str | Path | None = None,
    tags: str | Path | None = None,
    port: Ports = None,
    **columns: Any,
) -> dict[str, Any]:
    """Facts about a model, a capture or a table. `columns` are the fields of `ColumnOptions`.

    `csv` writes the devices and points of a baseline or a capture, in the form that `tags` reads.
    """
    first, *others = as_list(target)
    check_outputs([csv], [first, *others, tags])
    tally = Tally()
    with ExitStack() as stack:
        if not others and (
            isinstance(first, Model | PlantBaseline) or (isinstance(first, str | Path) and is_model_file(Path(first)))
        ):
            subject = open_model(first)[1]
        else:
            sources = stack.enter_context(open_sources(target, tally, read_once=True))
            subject = (
                _survey(sources, port, tally)
                if sources[0].is_capture
                else read_table(sources, ColumnOptions(**columns), tally, need_labels=False)
            )
    if isinstance(subject, PlantBaseline):
        return _describe_plant(subject, Tags.read(tags), Path(csv) if csv else None, tally if tally.files else None)
    if csv and isinstance(subject, Model) and subject.detector == "baseline":
        write_table(_column_ranges(subject), Path(csv))
    elif csv:
        raise InputError("--csv exports a baseline or a capture, and this is neither.")
    return describe_model(subject) if isinstance(subject, Model) else _describe_rows(subject, tally)


def _survey(sources: list[Source], port: Ports, tally: Tally) -> PlantBaseline:
    learner = Learner(ports=port_settings(port))
    for sensor in sensors_of(sources):
        learner.interrupt()
        for batch in CaptureReader(sensor, Tap(ports=port), tally, on_gap=learner.interrupt):
            learner.feed(batch)  # type: ignore[arg-type]
    return learner.baseline([], [])


def _describe_plant(baseline: PlantBaseline, tags: Tags, csv: Path | None, tally: Tally | None) -> dict[str, Any]:
    """With a tally, it is a capture that is described."""
    learning, rules = baseline.learning, ValueRules(baseline.readings, tags)
    inventory = take_inventory(baseline.census, port_map(learning.ports), tags)
    table = tags_table(inventory, rules, tags)
    if csv:
        write_table(table, csv)
    facts: dict[str, Any] = {} if tally else {"detector": "baseline"}
    facts |= {"packets": learning.packets, "watched for": duration_text(baseline.census.listened_us / SECOND_US)}
    if learning.packets:
        facts["period"] = f"{moment_text(learning.first_us)} to {moment_text(learning.last_us)} UTC"
    if tally:
        facts["skipped and repaired"] = dict(tally.notes) or "nothing"
    else:
        facts |= {"learned with": f"coilwarden {learning.coilwarden}"} | (
            {"ports": learning.ports} if learning.ports else {}
        )
    remarks = tally.remarks if tally else list(cautions(baseline))
    return facts | {"inventory": inventory, "points": table.filter(pl.col("area").is_not_null()), "cautions": remarks}


def _column_ranges(model: Model[Any]) -> pl.DataFrame:
    points = point_table(model.scorer.rules)
    column = pl.Series("column", field_names(model.schema)).gather(points["address"])
    return points.select(column, "seen_low", "seen_high", "step", "readings", "changes", "range_check")


def _describe_rows(table: Table, tally: Tally) -> dict[str, Any]:
    facts = {"rows": len(table), "distinct rows": len(distinct_rows(table.records.values)[0]), **describe_table(table)}
    if table.ordered:
        time_s = table.records.time_s
        facts["period"] = " to ".join(_moment(extreme(time_s)) for extreme in (np.min, np.max))
        facts["in time order"] = "no" if (np.diff(time_s) < 0).any() else "yes"
    return facts | {"skipped and repaired": dict(tally.notes) or "nothing"}


def _moment(time_s: float) -> str:
    return moment_text(int(time_s * SECOND_US)) if 6e8 < time_s < 5e9 else f"{time_s:g} s"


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
    if model.detector == "baseline":
        columns = _describe_columns(model.schema, replace(model.classes, names=["normal"]), training["rows"])
        facts = {"detector": "baseline", **columns, **model.scorer.describe(), **training["not learned"]}
        return facts | {"learned with": f"coilwarden {training['coilwarden']}", "points": _column_ranges(model)}
    return {
        "detector": model.detector,
        **({"flow dialect": model.dialect} if model.dialect else {"made from": "messages"} if model.capture else {}),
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
