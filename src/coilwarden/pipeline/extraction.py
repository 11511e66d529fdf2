"""Captures to tables of flows and messages."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from coilwarden.captures.exports import Exporter
from coilwarden.captures.labels import CaptureLabels
from coilwarden.captures.reading import CaptureReader, FrameIndex, open_captures
from coilwarden.records.errors import InputError
from coilwarden.records.files import check_outputs
from coilwarden.records.flow_columns import CORRECTED, check_dialect
from coilwarden.records.services import Ports
from coilwarden.records.traffic import Flows
from coilwarden.records.workers import in_order, run_tasks
from coilwarden.tables.sources import Data, Source, as_list
from coilwarden.tables.tally import Tally
from coilwarden.tables.writer import arrow_writer, join_parts, parts_folder
from coilwarden.wire.tap import Tap


@dataclass
class Extraction:
    tally: Tally
    flow_count: int = 0
    message_counts: Counter[str] = field(default_factory=Counter)  # of whole messages, by protocol
    flows: pl.DataFrame | None = None  # kept only if no file was asked for
    messages: pl.DataFrame | None = None

    @property
    def packets(self) -> int:
        return self.tally.rows


@dataclass(frozen=True)
class _Job:
    sources: list[Source]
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
        job = _Job(sensors[0], outputs, check_dialect(dialect), port, labels, not (paths or keep))
        if len(sensors) == 1 and not cluster:
            parts = [_extract(job)]
        else:
            parts = _extract_apart([replace(job, sources=sources) for sources in sensors], paths, cluster)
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
            replace(job, outputs={name: folder / f"{name}-{number}.arrows" for name in paths})
            for number, job in enumerate(jobs)
        ]
        parts = in_order(run_tasks(_extract, jobs, cluster, threads=True))
        for name, path in paths.items():
            join_parts([job.outputs[name] for job in jobs], path)
    return parts


def _extract(job: _Job) -> Extraction:
    labels = CaptureLabels(job.labels) if job.labels else None
    tap = Tap(
        [job.dialect] * ("flows" in job.outputs),
        job.ports,
        messages="messages" in job.outputs,
        contacts=False,
        mark=labels.mark if labels else None,
    )
    result = Extraction(Tally())
    reader = CaptureReader(job.sources, tap, result.tally, labels.index if labels else FrameIndex())
    exporter = Exporter(reader.index, labels.names if labels else None)
    empty = {"flows": exporter.no_flows(job.dialect), "messages": exporter.no_messages()}
    kept = {name: [_as_frame(empty[name])] for name, path in job.outputs.items() if not path}
    counted = "messages" if "messages" in job.outputs else "flows"
    with ExitStack() as stack:
        writers: dict[str, Callable[[Any], None]] = {
            name: stack.enter_context(arrow_writer(path, empty[name].schema))
            for name, path in job.outputs.items()
            if path
        }
        for batch in reader:
            name, rows = ("flows", batch.heads) if isinstance(batch, Flows) else ("messages", batch.messages)
            if labels and name == counted:
                labels.count(rows["mark"])
            if len(rows) and not job.summary_only:
                is_flows = isinstance(batch, Flows)
                table = exporter.flows(batch) if is_flows else exporter.messages(rows, batch.spans, batch.values)  # type: ignore[arg-type, union-attr]
                writers[name](table) if writers else kept[name].append(_as_frame(table))
    if labels:
        labels.report(counted[:-1])
    result.flow_count, result.message_counts = tap.flows, Counter(tap.message_counts())
    if kept:
        result.flows, result.messages = pl.concat(kept["flows"]), pl.concat(kept["messages"])
    return result


def _as_frame(table: Any) -> pl.DataFrame:
    """A copy, because the table borrows the tap's buffers."""
    buffer = io.BytesIO()
    pl.DataFrame(table).with_columns(pl.col(pl.Categorical).cast(pl.String)).write_ipc(buffer)
    return pl.read_ipc(buffer.getvalue())
