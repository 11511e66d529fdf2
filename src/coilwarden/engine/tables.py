"""Detection on tables: rows to records, records to verdicts, and verdicts to findings, scores and incidents."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from coilwarden.base.cores import one_ahead
from coilwarden.base.wording import listed
from coilwarden.base.workers import in_order, run_tasks
from coilwarden.classifiers.features.profile import InputSample
from coilwarden.classifiers.model import Model
from coilwarden.engine.class_counts import ClassCounter, Scored
from coilwarden.engine.coverage import MAX_TOLD, Coverage
from coilwarden.engine.results import Detection, ModelResult, score_rows
from coilwarden.engine.row_incidents import RowCauses, incidents_of
from coilwarden.incidents.allow import Allowance, unmatched_remarks
from coilwarden.incidents.open_events import OpenEvent
from coilwarden.models.table_readings import LATEST_S
from coilwarden.tables.disk_sort import sorted_batches
from coilwarden.tables.frames import MissingColumnsError
from coilwarden.tables.reader import stream_records
from coilwarden.tables.records import Records, Verdicts
from coilwarden.tables.sources import Source, pieces_of
from coilwarden.tables.tally import Tally
from coilwarden.tables.time_numbers import EARLIEST_S
from coilwarden.tables.writer import TableWriter
from coilwarden.traffic.records import SECOND_US

log = logging.getLogger("coilwarden")
_NEEDS_OWN_MODEL = (
    "Give -m a model of such a table: 'coilwarden learn' makes one from a normal period, "
    "and 'coilwarden train' from labelled rows."
)


@dataclass(frozen=True)
class _Job:
    sources: list[Source]
    model: Model[Any]
    allowances: list[Allowance]
    writer: TableWriter | None
    reasons: bool


@dataclass(frozen=True)
class _Part:
    """What one task found. Its rows count from its own first."""

    tally: Tally
    sample: InputSample
    findings: ClassCounter
    causes: list[OpenEvent]
    silenced: Counter[str]
    matched: set[str]  # entries of the allow-list
    filled: set[int]  # the fields that had a value
    times_s: list[float]  # of its first and last row, if it has any
    writer: TableWriter | None


def judge_tables(
    sources: list[Source],
    found: Tally,
    models: list[tuple[str, Any]],
    allowances: list[Allowance],
    writer: TableWriter | None,
    reasons: bool,
    cluster: str | None,
) -> Detection:
    detection = Detection([], found)
    matched: set[str] = set()
    checks_off: list[str] = []
    times_s: list[float] = []
    for name, model in models:
        if cause := model.declines_tables():
            detection.results.append(ModelResult(name, "none", found, declined=cause))
            continue
        # With no context, each file or run of row groups is a task of its own.
        pieces = [sources] if model.ordered else [[piece] for source in sources for piece in pieces_of(source)]
        jobs = [_Job(piece, model, allowances, writer and writer.branch(), reasons) for piece in pieces]
        try:
            parts = in_order(run_tasks(_judge, jobs, cluster, threads=True))
        except MissingColumnsError as error:
            if len(models) == 1 and error.share <= 0.5:
                raise
            cause = f"{error} {_NEEDS_OWN_MODEL}"
            detection.results.append(ModelResult(name, model.look_ahead(), found, declined=cause))
            continue
        _conclude(detection, name, model, parts, Tally(files=found.files, notes=found.notes.copy()), writer)
        times_s += [time_s for part in parts for time_s in part.times_s if EARLIEST_S < time_s < LATEST_S]
        matched.update(*(part.matched for part in parts))
        if model.is_baseline and detection.tally.rows and (empty := _empty_columns(model, parts)):
            checks_off.append(f"Not judged, because no row has a value: {listed(empty, MAX_TOLD)}.")
    detection.coverage = _coverage(detection, checks_off, unmatched_remarks(allowances, matched))
    detection.coverage.first_us = int(min(times_s, default=0) * SECOND_US)
    detection.coverage.last_us = int(max(times_s, default=0) * SECOND_US)
    return detection


def _empty_columns(model: Model[Any], parts: list[_Part]) -> list[str]:
    filled = {field for part in parts for field in part.filled}
    names = (column.name for field, (column, _) in enumerate(model.needs.fields()) if field not in filled)
    return list(dict.fromkeys(names))


def _coverage(detection: Detection, checks_off: list[str], unmatched: list[str]) -> Coverage:
    declined = [result.model for result in detection.results if result.declined]
    checks_off = [*(f"Nothing was judged with {name}." for name in declined), *checks_off]
    if len(declined) == len(detection.results):
        return Coverage("row", not_judged=detection.tally.rows, checks_off=checks_off)
    return Coverage("row", decoded=detection.tally.rows, checks_off=checks_off, unmatched=unmatched)


def _conclude(
    detection: Detection, name: str, model: Model[Any], parts: list[_Part], tally: Tally, writer: TableWriter | None
) -> None:
    sample, findings, causes = InputSample(), ClassCounter(model.verdict_classes), []
    for part in parts:
        sample.merge(part.sample)
        findings.merge(part.findings, tally.rows)
        causes += [replace(cause, numbers=[number + tally.rows for number in cause.numbers]) for cause in part.causes]
        tally.add(part.tally)
        if writer and part.writer:
            writer.adopt(part.writer)
    result = ModelResult(name, model.look_ahead(), tally, is_baseline=model.is_baseline)
    sure_share = findings.sure_attacks / max(1, tally.rows)
    result.declined, result.unlike_share = model.review(sample, tally.clear_habits(), sure_share)
    detection.results.append(result)
    detection.tally = tally
    if not result.declined:
        result.findings = findings.explained(model.explainer)
        detection.incidents += incidents_of(causes, name, model, tally.devices)
        detection.silenced += sum((part.silenced for part in parts), Counter())


class _OutOfOrderError(Exception):
    pass


def _in_order(batches: Iterable[Records]) -> Iterator[Records]:
    last_s = -np.inf
    for records in batches:
        if (np.diff(records.time_s, prepend=last_s) < 0).any():
            raise _OutOfOrderError
        last_s = records.time_s[-1]
        yield records


def _judge(job: _Job, sort: bool = False) -> _Part:
    tally, writer = Tally(), job.writer
    batches = one_ahead(stream_records(job.sources, job.model.needs, tally))
    batches = sorted_batches(batches, lambda records: records.time_s) if sort else _in_order(batches)
    run = _Run(job, tally)
    scored = run.score(batches)
    try:
        for batch in sorted_batches(scored, lambda batch: batch.number) if sort and writer else scored:
            if writer:
                reasons = {"reasons": pl.Series(batch.reasons.tolist(), dtype=pl.String)} if job.reasons else {}
                writer.add(score_rows(job.model.verdict_classes, batch, batch.number + 1, **reasons))
    except _OutOfOrderError:
        log.info("The rows are not in time order: sorting them. Scores keep the input's order.")
        if writer:
            writer.clear()
        return _judge(job, sort=True)
    for cause, count in (run.detector.counters() | run.detector.notes()).items():
        tally.note(cause, count)
    allow = run.causes.allow
    return _Part(
        tally,
        run.sample,
        run.findings,
        run.causes.finish(),
        allow.silenced,
        allow.matched,
        run.filled,
        run.times_s,
        writer,
    )


class _Run:
    def __init__(self, job: _Job, tally: Tally) -> None:
        self._model, self._reasons = job.model, job.reasons
        self.detector = job.model.start()
        self.sample = InputSample()
        self.filled: set[int] = set()
        self.times_s: list[float] = []
        self.findings = ClassCounter(job.model.verdict_classes)
        self.causes = RowCauses(job.model, self.detector, job.allowances, tally.devices)

    def score(self, batches: Iterable[Records]) -> Iterator[Scored]:
        seen = 0
        for records in batches:
            self.sample.add(records)
            self.times_s = [*(self.times_s[:1] or records.time_s[:1]), *records.time_s[-1:]]
            if len(self.filled) < records.values.shape[1]:
                self.filled.update(np.flatnonzero(~np.isnan(records.values).all(0)).tolist())
            self.causes.expect(records)
            yield self._decide(self.detector.feed(records))
            seen += len(records)
            log.debug("Judged %s rows", f"{seen:,}")
        yield self._decide(self.detector.finish())

    def _decide(self, verdicts: Verdicts) -> Scored:
        verdicts = verdicts.settled()
        judgement = self._model.judge(verdicts)
        reasons = np.full(len(verdicts), None, object)
        attacks = np.flatnonzero(judgement.labels >= self._model.classes.normal_count)
        if self._reasons and len(attacks):
            features = self.detector.features_of(verdicts.number[attacks])
            reasons[attacks] = self._model.explainer.texts(features, judgement.labels[attacks])
        scored = Scored(verdicts.number, judgement.labels, judgement.scores, judgement.probabilities, reasons)
        self.findings.add(scored, self.detector)
        self.causes.add(scored)
        return scored
