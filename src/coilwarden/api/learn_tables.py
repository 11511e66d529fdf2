"""`learn` on tables. It stands apart so that a capture does not wait for their readers to load."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from coilwarden.api.info import as_lines, describe_table
from coilwarden.base.errors import InputError
from coilwarden.base.wording import counted
from coilwarden.baseline.review import value_changes
from coilwarden.classifiers.model import Model
from coilwarden.engine.exclusions import NO_MATCH, Exclusions
from coilwarden.models.table_baseline import field_names
from coilwarden.models.table_learning import fit_baseline, normal_rows
from coilwarden.tables.reader import read_as, read_table
from coilwarden.tables.roles import label_columns
from coilwarden.tables.schema import ColumnOptions, Table
from coilwarden.tables.sources import Source
from coilwarden.tables.tally import Tally
from coilwarden.traffic.records import SECOND_US

log = logging.getLogger("coilwarden")
MIN_ROWS = 500


def learn_tables(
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
        log.warning(NO_MATCH)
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
