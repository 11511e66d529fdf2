"""`learn`: a baseline from normal captures or tables."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from coilwarden.api.outputs import check_outputs
from coilwarden.base.errors import InputError
from coilwarden.baseline.plant import Learner, PlantBaseline
from coilwarden.baseline.review import cautions, changes
from coilwarden.captures.labels import CaptureLabels
from coilwarden.engine.exclusions import NO_MATCH, Exclusions
from coilwarden.engine.learning import EXCLUDED, learn_captures
from coilwarden.models.file import open_model, save_model
from coilwarden.tables.schema import ColumnOptions
from coilwarden.tables.sources import Data, Source, as_list, open_sources
from coilwarden.tables.tally import Tally
from coilwarden.wire.services import Ports, port_settings

log = logging.getLogger("coilwarden")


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
            from coilwarden.api.learn_tables import learn_tables

            model = learn_tables(sources, tally, earlier, exclusions, options)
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
        log.warning(NO_MATCH)
    for line in (*(changes(earlier, baseline) if earlier else ()), *cautions(baseline)):
        log.warning("%s", line)
    return baseline
