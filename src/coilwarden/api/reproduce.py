"""Running every experiment of the paper."""

from __future__ import annotations

import json
import logging
from pathlib import Path
from typing import Any

from coilwarden.api.evaluate import MAX_SEEDS
from coilwarden.api.outputs import check_outputs, figure_files
from coilwarden.base.cores import core_count
from coilwarden.base.errors import InputError
from coilwarden.base.files import write_text
from coilwarden.classifiers.training.extra import FOR_NETWORKS, FOR_TREES, require
from coilwarden.classifiers.training.fit import MAX_SEED, check_seed, checksum
from coilwarden.evaluation.metrics import measure
from coilwarden.evaluation.paper.claims import Measured, judge_claims
from coilwarden.evaluation.paper.experiments import EXPERIMENTS, expected_s, plan
from coilwarden.evaluation.paper.samples import DATA_TITLES, FULL, QUICK, prepare_flows, prepare_gas
from coilwarden.evaluation.runs import Job, Outcome, run_jobs
from coilwarden.evaluation.study import versions
from coilwarden.report.pages import write_reproduction
from coilwarden.tables.reader import read_table
from coilwarden.tables.schema import FLOWS, GAS_PIPELINE, ColumnOptions, Table
from coilwarden.tables.sources import Data, as_list
from coilwarden.tables.tally import Tally

log = logging.getLogger("coilwarden")


def _read(data: Data, dataset: str, option: str) -> Table:
    tally = Tally()
    table = read_table(data, ColumnOptions(), tally, need_labels=False)
    if table.schema.dataset != dataset or not table.classes.normal_count or table.ordered != (dataset == GAS_PIPELINE):
        raise InputError(f"{option} needs the published, labelled {dataset} data, and this is another table.")
    for line in tally.lines():
        log.info("%s", line)
    return table


def _run_longest_first(jobs: list[Job], folder: Path, cluster: str | None) -> list[list[Outcome]]:
    """So that no core is left to finish a long job alone. The outcomes are in the order of the jobs."""
    cost_s = [0.0 if job.saved_at(folder).exists() else expected_s(job) for job in jobs]
    minutes = max(sum(cost_s) / core_count(), *cost_s) / 60
    left = sum(map(bool, cost_s))
    log.info("%d of %d jobs are left to run: about %.0f minutes on %d cores.", left, len(jobs), minutes, core_count())
    order = sorted(range(len(jobs)), key=lambda number: -cost_s[number])
    finished = dict(zip(order, run_jobs([jobs[number] for number in order], folder, cluster), strict=True))
    return [finished[number] for number in range(len(jobs))]


def reproduce(
    *,
    out: str | Path,
    cicids: Data = None,
    gas: Data = None,
    quick: bool = False,
    seed: int = 0,
    seeds: int = 3,
    cluster: str | None = None,
    command: str | None = None,
) -> dict[str, Any]:
    """Write `report.html`, `results.json` and `figures/` under `out`. Run again, it picks up where it stopped."""
    if cicids is None and gas is None:
        raise InputError("Give --cicids, --gas or both. docs/reproduction.md says where to get the data.")
    if not 2 <= seeds <= MAX_SEEDS:
        raise InputError(f"--seeds must lie between 2 and {MAX_SEEDS}: an interval needs more than one run.")
    folder = Path(out)
    scale = QUICK if quick else FULL
    all_seeds = [(check_seed(seed) + k) % (MAX_SEED + 1) for k in range(seeds)]
    require(*FOR_TREES, *FOR_NETWORKS)
    results, report, figures = folder / "results.json", folder / "report.html", folder / "figures"
    if folder.exists():
        check_outputs([results, report, *figure_files(figures)], [*as_list(cicids), *as_list(gas)])
    tables: dict[str, Table] = {}
    sources = {}
    for data, dataset, option, prepare in (
        (cicids, FLOWS, "--cicids", prepare_flows),
        (gas, GAS_PIPELINE, "--gas", prepare_gas),
    ):
        if data is not None:
            table = _read(data, dataset, option)
            sources[dataset] = {"rows": len(table), "sha256": checksum(table)}
            tables |= prepare(table, scale, seed)
    runs = folder / "runs"
    runs.mkdir(parents=True, exist_ok=True)

    planned = {each: plan(each, tables, scale, all_seeds) for each in EXPERIMENTS if each.data in tables}
    in_order = iter(_run_longest_first([job for _, own in planned.values() for job in own], runs, cluster))

    measured = {}
    for each, (split, own) in planned.items():
        table = tables[each.data]
        outcomes = [outcome for _ in own for outcome in next(in_order)]
        result = measure(each.title, table, outcomes) | {
            "key": each.key,
            "spec": each.spec,
            "leak": each.leak,
            "episodes": None,
        }
        result |= {"data": DATA_TITLES[each.data], "data_rows": len(table), "split": split.description, "k": each.folds}
        measured[each.key] = Measured(table, outcomes, result)
    summary = {
        "claims": list(judge_claims(measured)),
        "results": [each.result for each in measured.values()],
        "quick": quick,
        "max_epochs": scale.epochs,
        "sources": sources,
        "seed": seed,
        "seeds": all_seeds,
        "versions": versions(),
        "command": command or f"coilwarden.reproduce(out={str(out)!r}, quick={quick}, seed={seed}, seeds={seeds})",
    }
    write_text(results, json.dumps(summary, indent=1, allow_nan=False))
    write_reproduction(summary, report, figures)
    return summary
