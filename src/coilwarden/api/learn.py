"""`learn`: a baseline from normal captures or tables."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from coilwarden.api.info import as_lines, describe_table
from coilwarden.api.outputs import check_outputs
from coilwarden.base.errors import InputError
from coilwarden.base.wording import counted
from coilwarden.baseline.plant import Learner, PlantBaseline
from coilwarden.baseline.review import cautions, changes, value_changes
from coilwarden.captures.labels import CaptureLabels
from coilwarden.classifiers.model import Model
from coilwarden.engine.exclusions import Exclusions
from coilwarden.engine.learning import EXCLUDED, learn_captures
from coilwarden.models.file import open_model, save_model
from coilwarden.models.table_baseline import field_names
from coilwarden.models.table_learning import fit_baseline, normal_rows
from coilwarden.tables.reader import read_as, read_table
from coilwarden.tables.roles import label_columns
from coilwarden.tables.schema import ColumnOptions, Table
from coilwarden.tables.sources import Data, Source, as_list, open_sources
from coilwarden.tables.tally import Tally
from coilwarden.traffic.records import SECOND_US
from coilwarden.wire.services import Ports, port_settings

log = logging.getLogger("coilwarden")
MIN_ROWS = 500
_NO_MATCH = "Warning: --exclude matched nothing. Times without a zone are read as UTC."


def learn(
    data: Data,
    output: str | Path | None = None,
    *,
    extend: Any = None,
    exclude: str | Sequence[str] = (),
    labels: str | Path | None = None,
    port: Ports = None,
    **columns: Any,
) -> Any:
    """Learn a baseline and, given `output`, save it. `columns` are the fields of `ColumnOptions`."""
    check_outputs([output], [*as_list(data), labels])
    exclusions, options = Exclusions.parse(as_list(exclude)), ColumnOptions(**columns)
    if all(isinstance(each, np.ndarray) for each in as_list(data)):  # its columns have no names to tell their roles
        options = replace(options, only_features=True)
    name, earlier = open_model(extend) if extend is not None else ("", None)
    tally = Tally()
    with open_sources(data, tally, read_once=True) as sources:
        is_capture = sources[0].is_capture
        declined = earlier and (earlier.declines_captures() if is_capture else earlier.declines_tables())
        if earlier and (declined or not earlier.is_baseline):
            raise InputError(f"--extend: {name} is not a baseline of {'captures' if is_capture else 'a table'}.")
        if is_capture:
            marks = CaptureLabels(labels, options.normal) if labels else None
            model: Any = _from_captures(sources, tally, earlier, exclusions, marks, port)
        else:
            model = _from_tables(sources, tally, earlier, exclusions, options)
    if output is not None:
        save_model(model, Path(output))
    return model


def _from_captures(
    sources: list[Source],
    tally: Tally,
    earlier: PlantBaseline | None,
    exclusions: Exclusions,
    labels: CaptureLabels | None,
    port: Ports,
) -> PlantBaseline:
    baseline = learn_captures(sources, tally, Learner(earlier, port_settings(port)), exclusions, labels)
    for line in tally.lines():
        log.info("%s", line)
    if not len(baseline.census.links) and not len(baseline.census.timings):
        raise InputError("No traffic seen: there is nothing to learn from.")
    if exclusions and not tally.notes[EXCLUDED]:
        log.warning(_NO_MATCH)
    for line in (*(changes(earlier, baseline) if earlier else ()), *cautions(baseline)):
        log.warning("%s", line)
    return baseline


def _from_tables(
    sources: list[Source], tally: Tally, earlier: Model[Any] | None, exclusions: Exclusions, options: ColumnOptions
) -> Model[Any]:
    if earlier:
        table = read_as(sources, earlier.schema, earlier.classes, tally, labels_needed=False)
    else:
        table = read_table(sources, options, tally, need_labels=False)
        table = _with_lone_label(table, sources, options)
    for line in (*tally.lines(), *as_lines(describe_table(table))):
        log.info("%s", line)
    if exclusions.windows_us and not table.schema.time:
        raise InputError("--exclude: these rows have no times. Name their column with --time.")
    kept = ~exclusions.in_window(table.records.time_s * SECOND_US)
    for device, cells in tally.devices.items() if exclusions.hosts else ():
        if any(host.holds_text(cell) for host in exclusions.hosts for cell in cells):
            kept &= table.records.device != device
    if exclusions and kept.all():
        log.warning(_NO_MATCH)
    rows = normal_rows(table, np.flatnonzero(kept))
    model = fit_baseline(table, rows, earlier)
    log.info("Learned from %s of %s.", counted(len(rows), "normal row"), f"{len(table):,}")
    if earlier:
        for line in value_changes(earlier.scorer.rules, model.scorer.rules, field_names(model.schema)) or [
            "No range changed."
        ]:
            log.warning("%s", line)
    if not table.ordered:
        log.info("The rows have no times, so the process was not modelled. If they follow each other, add --in-order.")
    if model.training["rows"]["normal"] < MIN_ROWS:
        log.warning(
            "That is too little: below %d rows, most departures are only notes. Add more with --extend.", MIN_ROWS
        )
    return model


def _with_lone_label(table: Table, sources: list[Source], options: ColumnOptions) -> Table:
    """Attack rows must not be learned just because nobody named their column."""
    candidates = label_columns([name for name, why in table.schema.left_out.items() if why == "another label"])
    if table.schema.label or not candidates:
        return table
    if len(candidates) > 1:
        names = ", ".join(map(repr, candidates))
        raise InputError(f"Name the label column with --label, or leave these out with --ignore: {names}.")
    return read_table(sources, replace(options, label=candidates[0]), Tally(), need_labels=False)
