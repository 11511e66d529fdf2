"""Training a model from labelled tables or captures."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

from coilwarden.api.info import as_lines, describe_table
from coilwarden.api.learn import learn
from coilwarden.api.outputs import check_outputs
from coilwarden.base.errors import InputError
from coilwarden.captures.labelled import CaptureOptions, read_capture_table
from coilwarden.classifiers.decision import check_rate
from coilwarden.classifiers.model import Model
from coilwarden.classifiers.training.extra import FOR_NETWORKS, require
from coilwarden.classifiers.training.spec import BASELINE, DEFAULT_DETECTOR, factory_file, parse_spec
from coilwarden.evaluation.second_labels import without_second_labels
from coilwarden.models.file import save_model
from coilwarden.models.training import fit_model
from coilwarden.tables.reader import read_table
from coilwarden.tables.schema import ColumnOptions, Table
from coilwarden.tables.sources import Data, as_list, open_sources
from coilwarden.tables.tally import Tally
from coilwarden.wire.services import Ports

log = logging.getLogger("coilwarden")


def read_labelled(data: Data, options: ColumnOptions, capture: CaptureOptions) -> Table:
    """Read a table or a capture, and say what was read and how it will be used."""
    tally = Tally()
    with open_sources(data, tally) as sources:
        if sources[0].is_capture:
            table = read_capture_table(sources, capture, options, tally)
        elif capture.labels or capture.records:
            raise InputError("--labels and --records are for captures. A table's labels are in a column: see --label.")
        else:
            table = read_table(sources, options, tally)
    for line in (*tally.lines(), *as_lines(describe_table(table))):
        log.info("%s", line)
    return table


def train(
    data: Data,
    output: str | Path | None = None,
    *,
    detector: Any = DEFAULT_DETECTOR,
    epochs: int | None = None,
    seed: int = 0,
    false_alarm_rate: float | None = None,
    keep: Any = None,
    labels: str | Path | None = None,
    records: str | None = None,
    dialect: str | None = None,
    port: Ports = None,
    **columns: Any,
) -> Model[Any]:
    """Train a detector and, given `output`, save it. `columns` are the fields of `ColumnOptions`."""
    check_outputs([output], [*as_list(data), labels, factory_file(detector)])
    if factory_file(detector):  # said before anything is read; only evaluate has own detectors that need no PyTorch
        require(*FOR_NETWORKS)
    spec = parse_spec(detector, epochs)
    if spec.name == BASELINE:
        return learn(data, output, labels=labels, port=port, **columns)
    check_rate(false_alarm_rate)
    table = read_labelled(data, ColumnOptions(**columns), CaptureOptions(labels, records, dialect, port))
    table = without_second_labels(table, as_list(keep or []))
    model = fit_model(table, spec, seed=seed, false_alarm_rate=false_alarm_rate, for_saving=output is not None)
    if output is not None:
        save_model(model, Path(output))
    return model
