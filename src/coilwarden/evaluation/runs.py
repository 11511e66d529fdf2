"""Training and scoring each fold: on all cores or a cluster, and picking up finished folds from disk."""

from __future__ import annotations

import hashlib
import json
import logging
import time
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.files import replacing
from coilwarden.base.workers import run_tasks
from coilwarden.classifiers.stream import final_verdicts
from coilwarden.classifiers.training.fit import checksum
from coilwarden.classifiers.training.own import is_outlier_detector
from coilwarden.classifiers.training.spec import BASELINE, Spec
from coilwarden.evaluation import baselines
from coilwarden.evaluation.folds import Fold
from coilwarden.evaluation.outliers import OutlierModel, fit_outliers
from coilwarden.models.training import fit_model
from coilwarden.tables.schema import Table

log = logging.getLogger("coilwarden")
_ARRAYS = ("rows", "verdicts", "scores", "probabilities", "unknown")
_TRAINING_FACTS = ("history", "best_epoch", "converged", "resampling")


@dataclass(frozen=True)
class Outcome:
    """One model's answers on one test part, in the table's own class numbers."""

    rows: Array
    verdicts: Array  # among the known classes
    scores: Array  # these two are NaN if the detector gives none
    probabilities: Array
    facts: dict[str, Any] = field(default_factory=dict)
    unknown: Array | None = None  # which rows are called Unknown instead, if the detector can say that

    @classmethod
    def without_probabilities(
        cls,
        rows: Array,
        verdicts: Array,
        scores: Array,
        classes: int,
        facts: dict[str, Any],
        unknown: Array | None = None,
    ) -> Outcome:
        probabilities = np.full((len(rows), classes), np.nan, np.float32)
        return cls(rows, verdicts, scores, probabilities, {"look_ahead": "none", **facts}, unknown)

    @property
    def two_classes(self) -> bool:
        """Its classes are normal and anomaly, and not the table's."""
        return bool(self.facts.get("two_classes"))

    def flagged(self, normal_count: int) -> Array:
        known = self.verdicts >= (1 if self.two_classes else normal_count)
        return known if self.unknown is None else known | self.unknown

    def arrays(self) -> dict[str, Array]:
        return {name: array for name in _ARRAYS if (array := getattr(self, name)) is not None}

    def in_two_classes(self, normal_count: int) -> Outcome:
        if self.two_classes:
            return self
        shares = np.column_stack([1 - self.scores, self.scores])
        return Outcome(
            self.rows, self.flagged(normal_count) * 1, self.scores, shares, self.facts | {"two_classes": True}
        )


def per_seed(count: float, outcomes: list[Outcome]) -> float:
    """Each seed tests the rows again, so a count over all outcomes is given as its mean over the seeds."""
    mean = float(count) / len({outcome.facts.get("seed") for outcome in outcomes})
    return int(mean) if mean.is_integer() else mean


@dataclass(frozen=True)
class Job:
    table: Table
    spec: Spec
    folds: list[Fold]  # run one after another in one process; usually there is one
    title: str
    scattered: bool = False
    false_alarm_rate: float | None = None
    test_table: Table | None = None  # where the test rows are, if not in `table`

    def saved_at(self, folder: Path) -> Path:
        """A name that changes with anything that could change the result."""
        digest = hashlib.sha256(
            repr((version("coilwarden"), checksum(self.table), self.spec.name, self.spec.settings)).encode()
        )
        for fold in self.folds:
            digest.update(repr((fold.seed, self.scattered)).encode() + fold.train.tobytes() + fold.test.tobytes())
        return folder / f"{self.spec.name}-{digest.hexdigest()[:20]}.npz"


def score_rows(model: Any, table: Table, rows: Array) -> Outcome:
    """A model with context sees the whole sequence, or each whole run, without its labels."""
    if isinstance(model, OutlierModel):
        flagged, scores = model.judge(table.records.values[rows])
        return Outcome.without_probabilities(rows, flagged.astype(np.int64), scores, 2, {"two_classes": True})
    if table.run_of is None or not table.ordered:
        return _score_sequence(model, table, rows)
    tested = np.zeros(len(table), bool)
    tested[rows] = True
    parts = []
    for run in table.runs():
        if len(own := np.flatnonzero(tested[run])):
            alone = replace(table, records=table.records[run], labels=table.labels[run], run_of=None)
            parts.append(replace(_score_sequence(model, alone, own), rows=run[own]))
    joined = {name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0].arrays()}
    order = np.argsort(joined["rows"])
    return Outcome(**{name: array[order] for name, array in joined.items()}, facts=parts[0].facts)


def _score_sequence(model: Any, table: Table, rows: Array) -> Outcome:
    if model.is_baseline:
        judged = baselines.judge_rows(model, table)
        kept = judged.labels[rows], judged.scores[rows], judged.probabilities[rows]
        return Outcome(rows, *kept, {"look_ahead": "none", "two_classes": True})
    ordered = model.ordered
    records = table.records if ordered else table.records[rows]
    started_cpu_s = time.process_time()  # folds share the cores, so wall time would measure the neighbours too
    verdicts = final_verdicts(model.start(), records, ordered)
    rows_per_cpu_s = len(records) / max(time.process_time() - started_cpu_s, 1e-6)
    verdicts = verdicts[rows] if ordered else verdicts
    known = model.decision.judge(verdicts.probabilities)
    classes = np.array([table.classes.names.index(name) for name in model.classes.names])
    probabilities = np.zeros((len(rows), len(table.classes.names)), np.float32)
    probabilities[:, classes] = known.probabilities
    facts: dict[str, Any] = {
        "scored_rows_per_cpu_s": rows_per_cpu_s,
        "look_ahead": model.scorer.look_ahead(),
        **{name: model.training[name] for name in _TRAINING_FACTS if name in model.training},
    }
    if verdicts.novelty is None:
        return Outcome(rows, classes[known.labels], known.scores, probabilities, facts)
    judgement = model.decision.with_unknown(known, verdicts.novelty)
    unknown = judgement.labels == len(classes)
    return Outcome(rows, classes[known.labels], judgement.scores, probabilities, facts, unknown)


def _run(job: Job) -> list[Outcome]:
    outcomes = []
    for fold in job.folds:
        started_cpu_s = time.process_time()
        options: dict[str, Any] = {
            "scattered": job.scattered,
            "false_alarm_rate": job.false_alarm_rate,
            "for_saving": False,
        }
        if job.spec.name == BASELINE:
            model = baselines.learn_on(job.table, fold.train).at_rate(job.false_alarm_rate)
        elif is_outlier_detector(job.spec):
            model = fit_outliers(job.spec, job.table, fold.train, fold.seed, job.false_alarm_rate)
        else:
            model = fit_model(job.table, job.spec, seed=fold.seed, rows=fold.train, **options)
        training_cpu_s = time.process_time() - started_cpu_s
        outcomes.append(score_rows(model, job.test_table or job.table, fold.test))
        outcomes[-1].facts.update(training_cpu_s=training_cpu_s, seed=fold.seed)
    return outcomes


def _save(outcomes: list[Outcome], path: Path) -> None:
    arrays: dict[str, Any] = {
        f"{name}{k}": array for k, outcome in enumerate(outcomes) for name, array in outcome.arrays().items()
    }
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, facts=json.dumps([outcome.facts for outcome in outcomes]), **arrays)


def _load(path: Path) -> list[Outcome]:
    with np.load(path) as saved:
        facts = json.loads(saved["facts"].item())
        return [
            Outcome(**{name: saved.get(f"{name}{k}") for name in _ARRAYS}, facts=each) for k, each in enumerate(facts)
        ]


def run_jobs(jobs: list[Job], folder: Path | None = None, cluster: str | None = None) -> list[list[Outcome]]:
    """The outcomes of each job. With a folder, each is saved as it ends, and saved ones are not run again."""
    paths = [job.saved_at(folder) if folder else None for job in jobs]
    done = {number: _load(path) for number, path in enumerate(paths) if path and path.exists()}
    waiting = [number for number in range(len(jobs)) if number not in done]
    for place, outcomes in run_tasks(_run, [jobs[number] for number in waiting], cluster):
        number = waiting[place]
        done[number] = outcomes
        if path := paths[number]:
            _save(outcomes, path)
        took_s = sum(outcome.facts["training_cpu_s"] for outcome in outcomes)
        log.info("[%d/%d] %s: trained in %.0f CPU s", len(done), len(jobs), jobs[number].title, took_s)
    return [done[number] for number in range(len(jobs))]
