"""Detection on captures: each sensor's stream through a monitor of its own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from coilwarden.assets.census import MAX_ROWS
from coilwarden.assets.inventory import Inventory, joined
from coilwarden.assets.known import knows_links
from coilwarden.assets.tags import Tags
from coilwarden.base.arrays import Array
from coilwarden.base.lazy import pl
from coilwarden.base.workers import in_order, run_tasks
from coilwarden.captures.read_ahead import read_ahead
from coilwarden.captures.reading import CaptureReader, FrameIndex, sensors_of
from coilwarden.checks.rules import Rule
from coilwarden.classifiers.decision import Judgement
from coilwarden.engine.check_set import CheckSet, Named
from coilwarden.engine.coverage import joined_coverage
from coilwarden.engine.monitor import Monitor
from coilwarden.engine.precompile import compile_on_other_cores
from coilwarden.engine.results import Detection, ModelResult, score_rows
from coilwarden.incidents.allow import Allowance, unmatched_remarks
from coilwarden.models.table_baseline import CLASS_NAMES
from coilwarden.tables.schema import Classes
from coilwarden.tables.sources import Source
from coilwarden.tables.tally import Tally
from coilwarden.tables.writer import TableWriter
from coilwarden.traffic.records import Flows, Traffic
from coilwarden.wire.services import Ports
from coilwarden.wire.tap import LONE_PACKETS


@dataclass(frozen=True)
class _Job:
    sources: list[Source]
    models: list[Named]
    allowances: list[Allowance]
    rules: list[Rule]
    tags: Tags
    ports: Ports
    writer: TableWriter | None
    with_inventory: bool
    in_detail: bool


class _Strangers:
    """The baselines that know none of the connections so far."""

    def __init__(self, known: dict[str, Array]) -> None:
        self._known = known
        self._has_connections = False

    def feed(self, batch: Traffic | Flows) -> None:
        if self._known and isinstance(batch, Traffic) and len(batch.contacts):
            ends = batch.contacts["ends"]
            self._known = {name: known for name, known in self._known.items() if not knows_links(known, ends).any()}
            self._has_connections = True

    def remarks(self) -> list[str]:
        names = self._known if self._has_connections else ()
        return [f"No connection here is in {name}. Is it the baseline of another network?" for name in names]


def judge_captures(
    sources: list[Source],
    tally: Tally,
    models: list[Named],
    allowances: list[Allowance],
    rules: list[Rule],
    tags: Tags,
    ports: Ports,
    writer: TableWriter | None,
    cluster: str | None,
    with_inventory: bool,
    in_detail: bool,
) -> Detection:
    """It empties `models`, so that their memory is free once their checks have started."""
    compile_on_other_cores()
    jobs = [
        _Job(own, [*models], allowances, rules, tags, ports, writer and writer.branch(), with_inventory, in_detail)
        for own in sensors_of(sources)
    ]
    models.clear()
    parts = in_order(run_tasks(_judge, jobs, cluster, threads=True))
    tally.unit = "packet"
    total = Detection([replace(result, tally=tally) for result in parts[0][0].results], tally)
    for part, scores in parts:
        tally.add(part.tally)
        total.incidents += part.incidents
        total.silenced += part.silenced
        total.message_counts += part.message_counts
        if writer and scores:
            writer.adopt(scores)
    total._listings = [listing for part, _ in parts for listing in part._listings or ()]
    total.coverage = joined_coverage([part.coverage for part, _ in parts])
    total.coverage.damage += tally.damage
    return total


def _listing(monitor: Monitor, in_detail: bool) -> Callable[[], Inventory]:
    listing = monitor.inventory_so_far()
    if in_detail:  # now, because only this process knows the names of the points
        return partial(joined, [listing(True)])
    return partial(listing, False)


def _judge(job: _Job) -> tuple[Detection, TableWriter | None]:
    tally, index = Tally(), FrameIndex()

    def write_scores(numbers: Array, judgement: Judgement) -> None:
        assert job.writer
        files, frames = index.locate(numbers)
        rows = job.writer.rows + 1 + np.arange(len(numbers))
        names = pl.Series(index.names, dtype=pl.String).gather(files)
        job.writer.add(score_rows(classes, judgement, rows, frame=frames, file=names))

    if job.writer:
        scored: Any = job.models[0][1]
        classes = Classes(CLASS_NAMES, 1) if scored.is_baseline else scored.verdict_classes
        known = len(CLASS_NAMES if scored.is_baseline else scored.classes.names)
        none = np.zeros(0, np.int64)  # so that no traffic still gives the columns
        write_scores(none, Judgement(none, none, np.zeros((0, known), np.float32)))
    results = [
        ModelResult(name, model.look_ahead(), tally, declined=model.declines_captures(), is_baseline=model.is_baseline)
        for name, model in job.models
    ]
    check_set = CheckSet(job.models, job.tags, job.ports, write_scores if job.writer else None, job.rules)
    monitor = Monitor(check_set, job.allowances, index, MAX_ROWS if job.with_inventory else 0)
    job.models.clear()  # the checks hold what they need of a baseline, which is less than half
    check_set.evidence.clear()
    strangers = _Strangers(check_set.known)
    reader = CaptureReader(job.sources, monitor.tap, tally, index)
    for batch in read_ahead(reader):
        monitor.take(batch)
        strangers.feed(batch)
        monitor.incident_log.draw()
    monitor.finish()
    tally.notes.update(monitor.counters())
    del tally.notes[LONE_PACKETS]  # the scan check does see them
    tally.remarks += strangers.remarks()
    listings = [_listing(monitor, job.in_detail)] if job.with_inventory else []
    counts = Counter(monitor.tap.message_counts())
    coverage = replace(monitor.coverage(), damage=reader.damage)
    allow = monitor.incident_log.allow
    coverage.unmatched += unmatched_remarks(job.allowances, allow.matched)
    incidents = monitor.incident_log.incidents()
    return Detection(results, tally, incidents, allow.silenced, listings, counts, coverage), job.writer
