"""Describing a table, a capture or a model."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from coilwarden.api.outputs import check_outputs
from coilwarden.assets.tags import Tags
from coilwarden.base.errors import InputError
from coilwarden.base.wording import listed, moment_text
from coilwarden.baseline.plant import Learner
from coilwarden.baseline.values.point_table import PointListing
from coilwarden.classifiers.features.duplicates import distinct_rows
from coilwarden.engine.learning import survey_captures
from coilwarden.models.file import PACKAGED_MODEL, is_model_file, open_model
from coilwarden.tables.description import describe_columns
from coilwarden.tables.schema import ColumnOptions, Table
from coilwarden.tables.sources import Data, as_list, open_sources
from coilwarden.tables.tally import Tally
from coilwarden.tables.writer import write_table
from coilwarden.traffic.models import AnyModel
from coilwarden.traffic.records import SECOND_US
from coilwarden.wire.services import Ports, port_settings

MAX_LISTED = 200  # of columns, in one line


def info(
    target: Any = PACKAGED_MODEL,
    *,
    csv: str | Path | None = None,
    tags: str | Path | None = None,
    port: Ports = None,
    most_points: int | None = None,
    **columns: Any,
) -> dict[str, Any]:
    """Facts about a model, a capture or a table. `columns` are the fields of `ColumnOptions`.

    `csv` writes the devices and points of a baseline or a capture, in the form that `tags` reads. Without it,
    `most_points` saves memory: of a large plant it gives the "point count", and only the points to show first.
    """
    first, *others = as_list(target)
    check_outputs([csv], [first, *others, tags])
    is_model = isinstance(first, AnyModel) or (isinstance(first, str | Path) and is_model_file(Path(first)))
    if is_model and not others:
        facts = open_model(first)[1].describe(Tags.read(tags))
    else:
        facts = _describe_data(target, Tags.read(tags), port, ColumnOptions(**columns))
    export = facts.get("points")
    if isinstance(listing := export, PointListing):
        if most_points and not csv:
            export, facts["point count"] = listing.shortened(most_points)
        else:
            export = listing.whole()
        facts["points"] = export.filter(export["area"].is_not_null())
    if csv:
        if export is None:
            raise InputError("--csv exports a baseline or a capture, and this is neither.")
        write_table(export, Path(csv))
    return facts


def _describe_data(data: Data, tags: Tags, port: Ports, options: ColumnOptions) -> dict[str, Any]:
    tally = Tally()
    with open_sources(data, tally, read_once=True) as sources:
        if not sources[0].is_capture:
            from coilwarden.tables.reader import read_table  # Polars would take memory while a capture is read

            return _describe_rows(read_table(sources, options, tally, need_labels=False), tally)
        baseline = survey_captures(sources, tally, Learner(ports=port_settings(port)))
    facts = baseline.describe_period() | {"skipped and repaired": dict(tally.notes) or "nothing"}
    return facts | baseline.describe_plant(tags) | {"cautions": tally.remarks}


def _describe_rows(table: Table, tally: Tally) -> dict[str, Any]:
    facts = {"rows": len(table), "distinct rows": len(distinct_rows(table.records.values)[0]), **describe_table(table)}
    if table.schema.time:
        time_s = table.records.time_s
        facts["period"] = " to ".join(_moment(extreme(time_s)) for extreme in (np.min, np.max))
        facts["in time order"] = "no" if (np.diff(time_s) < 0).any() else "yes"
    return facts | {"skipped and repaired": dict(tally.notes) or "nothing"}


def _moment(time_s: float) -> str:
    return moment_text(int(time_s * SECOND_US)) if 6e8 < time_s < 5e9 else f"{time_s:g} s"


def describe_table(table: Table) -> dict[str, Any]:
    return describe_columns(table.schema, table.classes, table.class_counts())


def as_lines(facts: dict[str, Any]) -> list[str]:
    def text(fact: Any) -> str:
        if isinstance(fact, dict):
            return ", ".join(entry(str(name), text(value)) for name, value in fact.items())
        if isinstance(fact, list):
            return ", ".join(fact) if len(fact) <= MAX_LISTED else listed(fact, MAX_LISTED)
        return f"{fact:,}" if isinstance(fact, int) else str(fact)

    def entry(name: str, value: str) -> str:
        return f"{name!r} {value}" if name.lstrip("-").isdigit() else f"{name} {value}"

    return [f"{name[0].upper()}{name[1:]}: {text(fact)}" for name, fact in facts.items()]
