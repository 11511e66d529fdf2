"""The experiments of Wang et al. 2024, the ones that we add, and the jobs that they come to."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.classifiers.features.scaling import Scaler
from coilwarden.classifiers.training.smote_enn import SmoteEnn
from coilwarden.classifiers.training.spec import NetworkSettings, Spec, parse_spec
from coilwarden.evaluation.folds import Split, make_split
from coilwarden.evaluation.runs import Job
from coilwarden.tables.records import Records
from coilwarden.tables.schema import UNLABELLED, Column, Table

SWEPT_FOLDS = (2, 4, 6, 10)
SAMPLE_PATIENCE = 12  # a small sample has short epochs and noisy validation, so the default stops it too soon
MIN_CLASS_ROWS = 30  # a subsample keeps at least this many of each class


@dataclass(frozen=True)
class Scale:
    """How much of the data the experiments use, and for how long they train."""

    flows: int  # for the comparisons between networks
    flows_headline: int
    gas: int  # for networks that see one row at a time
    gas_headline: int  # the first rows, for detectors with context
    epochs: int


FULL = Scale(flows=7_000, flows_headline=100_000, gas=24_000, gas_headline=300_000, epochs=60)
QUICK = Scale(flows=1_500, flows_headline=3_000, gas=3_000, gas_headline=30_000, epochs=6)


@dataclass(frozen=True)
class Experiment:
    key: str
    title: str
    data: str  # a key of `prepare_flows` or `prepare_gas`
    spec: str = "paper"
    split: str = "grouped"
    folds: int = 6
    leak: str | None = None  # the shortcut that it takes


def _sweep() -> list[Experiment]:
    return [
        Experiment(f"k{folds}{suffix}", f"K = {folds}, {title}", "flows", spec, folds=folds)
        for suffix, title, spec in (("", "SMOTE-ENN", "paper"), ("-plain", "no oversampling", "paper,resample=none"))
        for folds in SWEPT_FOLDS
    ]


_BEFORE, _CARRIED = "resampled before the split", "weights carried from fold to fold"
EXPERIMENTS = (
    Experiment("paper", "The paper's recipe", "flows-headline"),
    Experiment("trees", "trees", "flows-headline", "trees"),
    Experiment("hybrid", "hybrid", "flows-headline", "hybrid"),
    *_sweep(),
    Experiment("single", "No cross-validation (80/20)", "flows", folds=1),
    Experiment("kernel2", "Kernel 2", "flows", "paper,kernel=2"),
    Experiment("attention", "With self-attention", "flows", "paper,attention=true"),
    Experiment("cnn", "CNN alone", "flows", "cnn"),
    Experiment("bilstm", "BiLSTM alone", "flows", "bilstm"),
    Experiment("mlp", "MLP", "flows", "mlp"),
    Experiment("lstm", "LSTM", "flows", "lstm"),
    Experiment("rank", "Rank scaling", "flows", "paper,scaling=rank"),
    Experiment("carried", "Weights carried over", "flows", leak=_CARRIED),
    Experiment("before", "Resampled first", "flows-resampled", "paper,resample=none", "shuffled", leak=_BEFORE),
    Experiment("gas", "The paper's recipe", "gas", split="shuffled", folds=1),
    Experiment("gas-plain", "No oversampling", "gas", "paper,resample=none", "shuffled", 1),
    Experiment("gas-rank", "Rank scaling", "gas", "paper,scaling=rank", "shuffled", 1),
    Experiment("gas-time", "The paper's recipe, in time order", "gas", split="time", folds=1),
    Experiment(
        "gas-clock", "With time as a feature", "gas-clock", split="shuffled", folds=1, leak="absolute time is a feature"
    ),
    Experiment("gas-before", "Resampled first", "gas-resampled", "paper,resample=none", "shuffled", 1, _BEFORE),
    Experiment("gas-binary", "The paper's recipe", "gas-binary", split="shuffled", folds=1),
    Experiment("gas-binary-plain", "No oversampling", "gas-binary", "paper,resample=none", "shuffled", 1),
    Experiment("gas-trees", "trees, in time order", "gas-headline", "trees", "time", 1),
    Experiment("gas-hybrid", "hybrid, in time order", "gas-headline", "hybrid", "time", 1),
)
DATA_TITLES = {
    "flows-headline": "CICIDS-2017",
    "flows": "CICIDS-2017, comparison sample",
    "flows-resampled": "CICIDS-2017, comparison sample after SMOTE-ENN",
    "gas": "Gas pipeline, 8 classes",
    "gas-clock": "Gas pipeline, 8 classes, with time",
    "gas-resampled": "Gas pipeline, 8 classes, after SMOTE-ENN",
    "gas-binary": "Gas pipeline, normal against attack",
    "gas-headline": "Gas pipeline, 8 classes, as a sequence",
}


def _rows(table: Table, rows: Array) -> Table:
    return replace(table, records=table.records[rows], labels=table.labels[rows])


def _subsample(table: Table, count: int, rng: np.random.Generator) -> Table:
    share = count / np.count_nonzero(table.labels != UNLABELLED)
    classes = (np.flatnonzero(table.labels == label) for label in range(len(table.classes.names)))
    chosen = [rng.permutation(rows)[: max(MIN_CLASS_ROWS, round(share * len(rows)))] for rows in classes]
    return _rows(table, np.sort(np.concatenate(chosen)))


def _resampled(table: Table, seed: int) -> Table:
    scaled = Scaler.fit(table.records.values, "minmax").apply(table.records.values)
    values, labels = SmoteEnn(random_state=seed).fit_resample(scaled, table.labels)
    return Table(replace(table.schema, time=None), table.classes, Records.of(values), labels)


def prepare_flows(table: Table, scale: Scale, seed: int) -> dict[str, Table]:
    rng = np.random.default_rng(seed)
    sample = _subsample(table, scale.flows, rng)
    return {
        "flows-headline": _subsample(table, scale.flows_headline, rng),
        "flows": sample,
        "flows-resampled": _resampled(sample, seed),
    }


def prepare_gas(table: Table, scale: Scale, seed: int) -> dict[str, Table]:
    sample = _subsample(table, scale.gas, np.random.default_rng(seed))
    records, classes = sample.records, sample.classes
    with_clock = np.column_stack([records.values, records.time_s - records.time_s.min()])
    return {
        "gas": sample,
        "gas-clock": replace(
            sample,
            schema=replace(sample.schema, features=[*sample.schema.features, Column("absolute time")]),
            records=Records.of(with_clock, records.time_s),
        ),
        "gas-resampled": _resampled(sample, seed),
        "gas-binary": replace(
            sample, classes=replace(classes, names=[classes.names[0], "Attack"]), labels=sample.labels.clip(max=1)
        ),
        "gas-headline": _rows(table, table.time_order()[: scale.gas_headline]),
    }


def plan(experiment: Experiment, table: Table, scale: Scale, seed: int) -> tuple[Split, list[Job]]:
    spec = parse_spec(experiment.spec)
    if isinstance(spec.settings, NetworkSettings):
        patience = "" if experiment.data == "flows-headline" else f",patience={SAMPLE_PATIENCE}"
        spec = parse_spec(experiment.spec + patience, scale.epochs)
    split = make_split(table, experiment.split, experiment.folds, [seed])
    title = f"{DATA_TITLES[experiment.data]}: {experiment.title}"
    if experiment.leak == _CARRIED:
        from coilwarden.classifiers.training.recipe import CarriedNetwork

        carried = Spec(spec.text, "carried", spec.settings, CarriedNetwork())
        return split, [Job(table, carried, split.folds, title, split.scattered)]
    return split, [
        Job(table, spec, [fold], f"{title}, fold {k}", split.scattered) for k, fold in enumerate(split.folds, 1)
    ]


def expected_s(job: Job) -> float:
    """Roughly how long a job takes on one core, from timing a few steps of its network on this machine."""
    from coilwarden.classifiers.training.recipe import row_cost_s

    settings, fields = job.spec.settings, job.table.records.values.shape[1]
    total_s = 0.0
    for fold in job.folds:
        counts = np.bincount(job.table.labels[fold.train])
        if not isinstance(
            settings, NetworkSettings
        ):  # the trees cost about as much as ten epochs of the paper's network
            total_s += 3 + 10 * counts.sum() * row_cost_s("paper", 77, NetworkSettings())
            continue
        rows = counts.sum() if settings.resample == "none" else counts.max() * np.count_nonzero(counts)
        name = "paper" if job.spec.factory else job.spec.name
        total_s += 2 + 6 / 7 * rows * min(settings.epochs, 40) * row_cost_s(name, fields, settings)
    return total_s
