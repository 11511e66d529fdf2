"""Captures to tables of flows and messages."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from coilwarden.api.outputs import check_outputs
from coilwarden.base.cores import core_count, one_behind
from coilwarden.base.errors import InputError
from coilwarden.base.lazy import pl
from coilwarden.base.workers import in_order, run_tasks
from coilwarden.captures.exports import Exporter
from coilwarden.captures.labels import CaptureLabels
from coilwarden.captures.reading import CaptureReader, FrameIndex, open_captures
from coilwarden.tables.sources import Data, Source, as_list
from coilwarden.tables.tally import Tally
from coilwarden.tables.writer import PART_ENDING, arrow_writer, join_parts, parts_folder
from coilwarden.traffic.records import Flows
from coilwarden.wire.flows.columns import CORRECTED, check_dialect
from coilwarden.wire.services import Ports
from coilwarden.wire.tap import Tap

CORES_PER_JOB = 2  # one decodes while the other writes


@dataclass
class Extraction:
    tally: Tally
    flow_count: int = 0
    message_counts: Counter[str] = field(default_factory=Counter)  # of whole messages, by protocol
    flows: pl.DataFrame | None = None  # kept only if no file was asked for
    messages: pl.DataFrame | None = None

    def __repr__(self) -> str:
        messages = self.message_counts.total()
        return f"<Extraction: {self.packets:,} packets, {self.flow_count:,} flows, {messages:,} messages>"

    @property
    def packets(self) -> int:
        return self.tally.rows


@dataclass(frozen=True)
class _Job:
    sensors: list[list[Source]]
    outputs: dict[str, Path | None]  # None keeps a table in memory
    dialect: str
    ports: Ports
    labels: str | Path | None
    summary_only: bool


def extract(
    data: Data,
    *,
    flows: str | Path | None = None,
    messages: str | Path | None = None,
    dialect: str = CORRECTED,
    port: Ports = None,
    labels: str | Path | None = None,
    cluster: str | None = None,
    keep: bool = True,
) -> Extraction:
    """Write a capture's flows, its messages, or both. With neither path it returns both as frames, if `keep`."""
    paths = {name: Path(path) for name, path in {"flows": flows, "messages": messages}.items() if path}
    check_outputs(paths.values(), [*as_list(data), labels])
    outputs: dict[str, Any] = paths or dict.fromkeys(("flows", "messages"))
    tally = Tally(unit="packet")
    with open_captures(data, tally, cluster) as sensors:
        if labels and len(sensors) > 1:
            raise InputError("--labels is for one sensor's captures. Give one folder at a time.")
        job = _Job(sensors, outputs, check_dialect(dialect), port, labels, not (paths or keep))
        if cluster or (len(sensors) > 1 and core_count() > CORES_PER_JOB):
            parts = _extract_apart([replace(job, sensors=[sensor]) for sensor in sensors], paths, cluster)
        else:
            parts = [_extract(job)]
    total = Extraction(tally, sum(part.flow_count for part in parts))
    for part in parts:
        tally.add(part.tally)
        total.message_counts += part.message_counts
    if keep and not paths:
        total.flows, total.messages = (pl.concat(getattr(part, name) for part in parts) for name in outputs)
    return total


def _extract_apart(jobs: list[_Job], paths: dict[str, Path], cluster: str | None) -> list[Extraction]:
    """Each sensor to files of its own, which are then joined in order."""
    if not paths:
        return in_order(run_tasks(_extract, jobs, cluster, threads=True))
    with parts_folder(next(iter(paths.values())), shared=bool(cluster)) as folder:
        jobs = [
            replace(job, outputs={name: folder / f"{name}-{number}{PART_ENDING}" for name in paths})
            for number, job in enumerate(jobs)
        ]
        parts = in_order(run_tasks(_extract, jobs, cluster, threads=True))
        for name, path in paths.items():
            join_parts([job.outputs[name] for job in jobs], path)
    return parts


def _extract(job: _Job) -> Extraction:
    labels = CaptureLabels(job.labels) if job.labels else None
    result = Extraction(Tally())
    blank = Exporter(FrameIndex(), labels.names if labels else None)
    empty = {"flows": blank.no_flows(job.dialect), "messages": blank.no_messages()}
    kept = {name: [_as_frame(empty[name])] for name, path in job.outputs.items() if not path}
    with ExitStack() as stack:
        writers = {
            name: stack.enter_context(arrow_writer(path, empty[name].schema)) if path else partial(_keep, kept[name])
            for name, path in job.outputs.items()
        }
        later = stack.enter_context(one_behind())
        for sources in job.sensors:
            _read(job, sources, labels, result, writers, later)
    if kept:
        result.flows, result.messages = pl.concat(kept["flows"]), pl.concat(kept["messages"])
    return result


def _read(
    job: _Job,
    sources: list[Source],
    labels: CaptureLabels | None,
    result: Extraction,
    writers: dict[str, Any],
    later: Callable[..., None],
) -> None:
    """What is left for `later` must not need the tap's buffers."""
    dialects = [job.dialect] if "flows" in job.outputs else []
    mark = labels.mark if labels else None
    tap = Tap(dialects, job.ports, messages="messages" in job.outputs, contacts=False, mark=mark)
    reader = CaptureReader(sources, tap, result.tally, labels.index if labels else None)
    of_flows, of_messages = (Exporter(reader.index, labels.names if labels else None) for _ in range(2))
    counted = "messages" if "messages" in job.outputs else "flows"
    for batch in reader:
        name, rows = ("flows", batch.heads) if isinstance(batch, Flows) else ("messages", batch.messages)
        if labels and name == counted:
            labels.count(rows["mark"])
        if job.summary_only or not len(rows):
            continue
        if isinstance(batch, Flows):
            own = Flows(batch.dialect, rows.copy(), np.array(batch.features, order="F"))
            later(lambda flows: writers["flows"](of_flows.flows(flows)), own)
        else:
            later(writers[name], of_messages.messages(rows, batch.spans, batch.values.copy()))
    if labels:
        labels.report(counted[:-1])
    result.flow_count += tap.flows
    result.message_counts.update(tap.message_counts())


def _keep(frames: list[pl.DataFrame], table: Any) -> None:
    frames.append(_as_frame(table))


def _as_frame(table: Any) -> pl.DataFrame:
    return pl.DataFrame(table).with_columns(pl.col(pl.Categorical).cast(pl.String))
