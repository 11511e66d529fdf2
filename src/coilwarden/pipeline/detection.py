"""The detection loop: inputs to records, records to verdicts, verdicts to findings and scores."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from coilwarden.detectors.decision import check_rate
from coilwarden.detectors.model import Model
from coilwarden.detectors.model_file import PACKAGED_MODEL, load_model
from coilwarden.features.duplicates import distinct_rows
from coilwarden.features.profile import InputSample
from coilwarden.pipeline.disk_sort import sorted_batches
from coilwarden.pipeline.findings import Finding, FindingsCollector, Scored
from coilwarden.records.batch import Records, Verdicts
from coilwarden.records.errors import InputError
from coilwarden.records.files import check_writable
from coilwarden.tables.frames import MissingColumnsError
from coilwarden.tables.reader import stream_records
from coilwarden.tables.sources import Data, Source, as_list, open_sources
from coilwarden.tables.tally import Tally
from coilwarden.tables.writer import STANDARD_OUTPUT, TableWriter, table_writer

log = logging.getLogger("coilwarden")


@dataclass
class ModelResult:
    model: str
    look_ahead: str
    tally: Tally
    findings: list[Finding] = field(default_factory=list)
    declined: str | None = None  # why it could not judge the input
    unlike_share: float = 0.0  # of the rows, unlike the training data

    @property
    def rows(self) -> int:
        return self.tally.rows

    @property
    def attacks(self) -> int:
        return sum(finding.rows for finding in self.findings)


@dataclass
class Detection:
    results: list[ModelResult]
    _scores: pl.DataFrame | None = None

    @property
    def judged(self) -> bool:
        return any(result.declined is None for result in self.results)

    @property
    def scores(self) -> pl.DataFrame:
        """One row for each input record, in input order."""
        if self._scores is None:
            reason = "Scores are kept only for a single model, and when they are not written to a file."
            raise InputError(
                reason if self.judged else f"The model cannot judge this input. {self.results[0].declined}"
            )
        return self._scores


def detect(
    data: Data,
    model: Any = None,
    *,
    scores: str | Path | None = None,
    false_alarm_rate: float | None = None,
    reasons: bool = False,
    keep_scores: bool = True,
) -> Detection:
    """Judge tables with a model, a model's path or a list of these; by default, the packaged flow model.

    With `scores` or `keep_scores=False`, memory does not grow with the input. `reasons` adds them to the score of
    every attack row.
    """
    check_rate(false_alarm_rate)
    given = as_list(model or PACKAGED_MODEL)
    output = None if scores is None else Path(scores)
    if output and len(given) > 1:
        raise InputError("--scores takes one model. Run detect once for each.")
    if reasons and not (output or keep_scores):
        raise InputError("--reasons adds a column to the scores, so give --scores too.")
    if output and output != STANDARD_OUTPUT:
        check_writable(output, [*as_list(data), *given])
    models = [open_model(item) for item in given]
    detection, found = Detection([]), Tally()
    with open_sources(data, found) as sources:
        for name, opened in models:
            opened = replace(opened, decision=opened.decision.at_rate(false_alarm_rate))
            with table_writer() as writer:
                wanted = output or (keep_scores and len(models) == 1)
                try:
                    result = _judge(name, opened, sources, found, writer if wanted else None, reasons)
                except MissingColumnsError as error:
                    if len(models) == 1 and error.share <= 0.5:
                        raise
                    cause = (
                        f"{error} Choose a model with -m that was trained on such a table, or run 'coilwarden train'."
                    )
                    result = ModelResult(name, opened.scorer.look_ahead(), found, declined=cause)
                detection.results.append(result)
                if output and not result.declined:
                    writer.publish(output)
                elif wanted and not result.declined:
                    detection._scores = writer.collect()
    return detection


def open_model(model: Any) -> tuple[str, Model[Any]]:
    """The model, and what to call it."""
    if isinstance(model, Model):
        return model.detector, model
    return "the packaged CICIDS-2017 model" if model == PACKAGED_MODEL else str(model), load_model(Path(model))


class _OutOfOrderError(Exception):
    pass


def _in_order(batches: Iterable[Records]) -> Iterator[Records]:
    last_s = -np.inf
    for records in batches:
        if (np.diff(records.time_s, prepend=last_s) < 0).any():
            raise _OutOfOrderError
        last_s = records.time_s[-1]
        yield records


def _read_ahead(batches: Iterator[Records]) -> Iterator[Records]:
    """Parse the next batch while this one is scored."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, batches, None)
        while (records := coming.result()) is not None:
            coming = reader.submit(next, batches, None)
            yield records


def _judge(
    name: str,
    model: Model[Any],
    sources: list[Source],
    found: Tally,
    writer: TableWriter | None,
    reasons: bool,
    sort: bool = False,
) -> ModelResult:
    tally = Tally(files=found.files, notes=found.notes.copy())
    batches = _read_ahead(stream_records(sources, model.needs, tally))
    batches = sorted_batches(batches, lambda records: records.time_s) if sort else _in_order(batches)
    run = _Run(model, reasons)
    scored = run.score(batches)
    try:
        for batch in sorted_batches(scored, lambda batch: batch.number) if sort and writer else scored:
            if writer:
                writer.add(_score_rows(batch, model.classes.names, model.classes.normal_count, reasons))
    except _OutOfOrderError:
        log.info("The rows are not in time order: sorting them. Scores keep the input's order.")
        if writer:
            writer.clear()
        return _judge(name, model, sources, found, writer, reasons, sort=True)
    result = ModelResult(name, model.scorer.look_ahead(), tally)
    for cause, count in run.detector.counters().items():
        tally.note(cause, count)
    sure_share = run.findings.sure_attacks / max(1, tally.rows)
    result.declined, result.unlike_share = model.review(run.sample, tally.clear_habits(), sure_share)
    if not result.declined:
        result.findings = run.findings.explained()
    return result


class _Run:
    def __init__(self, model: Model[Any], reasons: bool) -> None:
        self._model, self._reasons = model, reasons
        self.detector = model.scorer.start()
        self.sample = InputSample()
        self.findings = FindingsCollector(model)

    def score(self, batches: Iterable[Records]) -> Iterator[Scored]:
        seen = 0
        for records in batches:
            self.sample.add(records)
            yield self._decide(self.detector.feed(records))
            seen += len(records)
            log.debug("Judged %s rows", f"{seen:,}")
        yield self._decide(self.detector.finish())

    def _decide(self, verdicts: Verdicts) -> Scored:
        verdicts = verdicts.settled()
        judgement = self._model.decision.judge(verdicts.probabilities)
        reasons = np.full(len(verdicts), None, object)
        attacks = np.flatnonzero(judgement.labels >= self._model.classes.normal_count)
        if self._reasons and len(attacks):
            features, labels = self.detector.features_of(verdicts.number[attacks]), judgement.labels[attacks]
            first, group = distinct_rows(np.column_stack([features, labels]))
            explained = (self._model.explainer.reasons(features[row], labels[row]) for row in first)
            reasons[attacks] = np.array(["; ".join(map(str, each)) for each in explained], object)[group]
        scored = Scored(verdicts.number, judgement.labels, judgement.scores, judgement.probabilities, reasons)
        self.findings.add(scored, self.detector)
        return scored


def _score_rows(scored: Scored, names: list[str], normal_count: int, reasons: bool) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "verdict": pl.Series(names).gather(scored.labels),
            "attack": scored.labels >= normal_count,
            "score": scored.scores.astype(np.float32),
            "row": scored.number + 1,
            **{f"p_{name}": column for name, column in zip(names, scored.probabilities.T.copy(), strict=True)},
            **({"reasons": pl.Series(scored.reasons.tolist(), dtype=pl.String)} if reasons else {}),
        }
    )
