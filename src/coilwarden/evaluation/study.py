"""One evaluation: some detectors on one split of one table, and everything that is reported about it."""

from __future__ import annotations

import itertools
import logging
import platform
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np
import polars as pl

from coilwarden.base.errors import InputError
from coilwarden.classifiers.training.fit import checksum
from coilwarden.classifiers.training.spec import Spec
from coilwarden.evaluation.audit import fold_facts
from coilwarden.evaluation.baselines import recall_by_class, two_classes
from coilwarden.evaluation.comparison import compare
from coilwarden.evaluation.episodes import episode_measures, time_aware_measures
from coilwarden.evaluation.folds import SCATTERED, Split
from coilwarden.evaluation.metrics import measure
from coilwarden.evaluation.runs import Job, Outcome, run_jobs
from coilwarden.evaluation.unseen import unseen_jobs, unseen_measures
from coilwarden.models.table_baseline import CLASS_NAMES
from coilwarden.tables.schema import Table

log = logging.getLogger("coilwarden")
_COMPARED = ("accuracy", "macro_f1", "errors", "always_normal_accuracy", "spread", "folds")
_LIBRARIES = (
    "coilwarden",
    "numpy",
    "polars",
    "scikit-learn",
    "torch",
    "onnxruntime",
    "xgboost",
    "xgboost-cpu",
    "numba",
)


@dataclass(frozen=True)
class Evaluation:
    summary: dict[str, Any]  # what --json holds
    table: Table | None  # None for a capture with no messages, which is scored only by attack
    outcomes: dict[str, list[Outcome]]

    def __repr__(self) -> str:
        lines = [
            f"  {each['detector']}: accuracy {each['accuracy']:.2%}, macro-F1 {each['macro_f1']:.3f}"
            for each in self.results
        ]
        return "\n".join(["<Evaluation", *lines]) + ">"

    @property
    def results(self) -> list[dict[str, Any]]:
        return self.summary["results"]

    @property
    def predictions(self) -> pl.DataFrame:
        """A row for each test row, detector and seed. `row` counts from 1, in input order."""
        if self.table is None:
            raise InputError("The capture has no industrial messages, so there are no predictions.")
        names, frames = pl.Series(self.table.classes.names), []
        for detector, outcomes in self.outcomes.items():
            own = pl.Series(CLASS_NAMES) if outcomes[0].two_classes else names
            for seed, of_seed in itertools.groupby(outcomes, lambda outcome: outcome.facts.get("seed")):
                parts = [
                    pl.DataFrame({"row": outcome.rows + 1}).with_columns(
                        detector=pl.lit(detector),
                        seed=pl.lit(seed, pl.Int64),
                        fold=fold,
                        truth=names.gather(self.table.labels[outcome.rows]),
                        **_verdict_columns(own, outcome, self.table.classes.unknown_name),
                        score=outcome.scores,
                        **{
                            f"p_{name}": column
                            for name, column in zip(own, outcome.probabilities.T.copy(), strict=True)
                            if not np.isnan(column).all()
                        },
                    )
                    for fold, outcome in enumerate(of_seed, 1)
                ]
                frames.append(pl.concat(parts).sort("row"))
        return pl.concat(frames, how="diagonal_relaxed")


def _verdict_columns(names: pl.Series, outcome: Outcome, unknown_name: str) -> dict[str, pl.Series]:
    known = names.gather(outcome.verdicts)
    if outcome.unknown is None:
        return {"verdict": known}
    return {"verdict": known.clone().set(pl.Series(outcome.unknown), unknown_name), "known_class": known}


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for library in _LIBRARIES:
        try:
            found[library] = version(library)
        except PackageNotFoundError:
            continue
    return found


def summarise(table: Table, outcomes: dict[str, list[Outcome]], split: dict[str, Any]) -> Evaluation:
    def fairly(*sides: list[Outcome]) -> tuple[Any, ...]:
        """Beside a baseline, a classifier need only tell attack from normal."""
        if not any(side[0].two_classes for side in sides):
            return table, *sides
        return two_classes(table), *(
            [each.in_two_classes(table.classes.normal_count) for each in side] for side in sides
        )

    results = [measure(name, *fairly(each)) | recall_by_class(table, each) for name, each in outcomes.items()]
    if baseline := next((each for each in outcomes.values() if each[0].two_classes), None):
        for result, (name, each) in zip(results, outcomes.items(), strict=True):
            if not each[0].two_classes:
                common_table, own, _ = fairly(each, baseline)
                measures = measure(name, common_table, own)
                result["in_two_classes"] = {key: measures[key] for key in _COMPARED}
    pairs = itertools.combinations(outcomes, 2)
    summary = {
        "results": results,
        "comparisons": [
            {"first": a, "second": b, **compare(*fairly(outcomes[a], outcomes[b]))}
            | {"two_classes": outcomes[a][0].two_classes or outcomes[b][0].two_classes}
            for a, b in pairs
        ],
        "split": split,
        "classes": {"normal": table.classes.names[: table.classes.normal_count], "attacks": table.classes.attacks},
        "data_sha256": checksum(table),
        "versions": versions(),
    }
    return Evaluation(summary, table, outcomes)


def add_measures_in_time(evaluation: Evaluation, episode_gap: int) -> None:
    table = evaluation.table
    if table is None:
        return
    for result, outcomes in zip(evaluation.results, evaluation.outcomes.values(), strict=True):
        in_a_row = table.ordered and evaluation.summary["split"]["name"] not in SCATTERED
        result["episodes"] = episode_measures(table, outcomes, episode_gap) if in_a_row else None
        result["time_aware"] = time_aware_measures(table, outcomes) if in_a_row else None


def describe_split(table: Table, split: Split, test_table: Table | None = None) -> dict[str, Any]:
    seeds = sorted({fold.seed for fold in split.folds})
    return {
        "name": split.name,
        "description": split.description,
        "optimistic": split.optimistic,
        "folds": len(split.folds) // len(seeds),
        "seeds": seeds,
        **fold_facts(table, split.folds, test_table),
    }


def cross_validate(
    table: Table,
    specs: list[Spec],
    split: Split,
    *,
    test_table: Table | None = None,
    unseen: bool = False,
    false_alarm_rate: float | None = None,
    cluster: str | None = None,
) -> Evaluation:
    facts = describe_split(table, split, test_table)
    log.info("Split: %s.", split.description)
    jobs = {
        spec.text: [
            Job(
                table,
                spec,
                [fold],
                f"{spec.text}, seed {fold.seed}, fold {k % facts['folds'] + 1}",
                split.scattered,
                false_alarm_rate,
                test_table,
            )
            for k, fold in enumerate(split.folds)
        ]
        for spec in specs
    }
    hidden = {name: unseen_jobs(each[facts["folds"] - 1]) if unseen else {} for name, each in jobs.items()}
    finished = iter(
        run_jobs([*itertools.chain(*jobs.values(), *(each.values() for each in hidden.values()))], cluster=cluster)
    )
    evaluation = summarise(
        test_table or table, {name: [next(finished)[0] for _ in each] for name, each in jobs.items()}, facts
    )
    for result, by_class in zip(evaluation.results, hidden.values(), strict=True):
        if unseen:
            result["unseen"] = {name: unseen_measures(name, job, next(finished)[0]) for name, job in by_class.items()}
            result["unseen_mean_recall"] = float(np.mean([each["recall"] for each in result["unseen"].values()] or 0))
    if test_table:
        evaluation.summary.update(data_sha256=checksum(table), test_sha256=checksum(test_table))
    return evaluation
