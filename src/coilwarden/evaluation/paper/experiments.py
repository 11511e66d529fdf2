"""The experiments of Wang et al. 2024, the ones that we add, and the jobs that they come to."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from coilwarden.classifiers.training.spec import NetworkSettings, Spec, parse_spec
from coilwarden.evaluation.folds import Fold, Split, make_split
from coilwarden.evaluation.paper.samples import DATA_TITLES, Scale
from coilwarden.evaluation.runs import Job
from coilwarden.tables.schema import Table

SWEPT_FOLDS = (2, 4, 6, 10)
SAMPLE_PATIENCE = 12  # a small sample has short epochs and noisy validation, so the default stops it too soon
REPEATED = "flows-and-rest"  # the data of the experiments that are repeated with several seeds
_RECIPE = "The paper's recipe"
_PLAIN = "paper,resample=none"
_BEFORE = "resampled before the split"
_CARRIED = "weights carried from fold to fold"


@dataclass(frozen=True)
class Experiment:
    key: str
    title: str
    data: str  # a key of DATA_TITLES
    spec: str = "paper"
    split: str = "grouped"
    folds: int = 6
    leak: str | None = None  # the shortcut that it takes


def _sweep() -> list[Experiment]:
    return [
        Experiment(f"k{folds}{suffix}", f"K = {folds}, {title}", "flows", spec, folds=folds)
        for suffix, title, spec in (("", "SMOTE-ENN", "paper"), ("-plain", "no oversampling", _PLAIN))
        for folds in SWEPT_FOLDS
    ]


EXPERIMENTS = (
    Experiment("paper", _RECIPE, "flows-headline"),
    Experiment("trees", "trees", "flows-headline", "trees"),
    Experiment("hybrid", "hybrid", "flows-headline", "hybrid"),
    Experiment("recipe", _RECIPE, REPEATED),
    Experiment("plain", "No oversampling", REPEATED, _PLAIN),
    Experiment("two-folds", "K = 2", REPEATED, folds=2),
    Experiment("ten-folds", "K = 10", REPEATED, folds=10),
    Experiment("single", "No cross-validation (80/20)", REPEATED, folds=1),
    Experiment("cnn", "CNN alone", REPEATED, "cnn"),
    Experiment("bilstm", "BiLSTM alone", REPEATED, "bilstm"),
    Experiment("mlp", "MLP", REPEATED, "mlp"),
    Experiment("lstm", "LSTM", REPEATED, "lstm"),
    *_sweep(),
    Experiment("kernel2", "Kernel 2", "flows", "paper,kernel=2"),
    Experiment("attention", "With self-attention", "flows", "paper,attention=true"),
    Experiment("rank", "Rank scaling", "flows", "paper,scaling=rank"),
    Experiment("carried", "Weights carried over", "flows", leak=_CARRIED),
    Experiment("before", "Resampled first", "flows-resampled", _PLAIN, "shuffled", leak=_BEFORE),
    Experiment("gas", _RECIPE, "gas-whole", "paper", "shuffled", 1),
    Experiment("gas-plain", "No oversampling", "gas-whole", _PLAIN, "shuffled", 1),
    Experiment("gas-binary", _RECIPE, "gas-binary", "paper", "shuffled", 1),
    Experiment("gas-binary-plain", "No oversampling", "gas-binary", _PLAIN, "shuffled", 1),
    Experiment("gas-sample", _RECIPE, "gas", "paper", "shuffled", 1),
    Experiment("gas-rank", "Rank scaling", "gas", "paper,scaling=rank", "shuffled", 1),
    Experiment("gas-time", f"{_RECIPE}, in time order", "gas", "paper", "time", 1),
    Experiment(
        "gas-clock", "With time as a feature", "gas-clock", "paper", "shuffled", 1, "absolute time is a feature"
    ),
    Experiment("gas-before", "Resampled first", "gas-resampled", _PLAIN, "shuffled", 1, _BEFORE),
    Experiment("gas-trees", "trees in time order", "gas-headline", "trees", "time", 1),
    Experiment("gas-hybrid", "hybrid in time order", "gas-headline", "hybrid", "time", 1),
)


def _spec(experiment: Experiment, scale: Scale) -> Spec:
    spec = parse_spec(experiment.spec)
    if not isinstance(spec.settings, NetworkSettings):
        return spec
    if experiment.data in ("gas-whole", "gas-binary"):
        return parse_spec(experiment.spec, scale.gas_whole_epochs)
    if experiment.data == "flows-headline":
        return parse_spec(experiment.spec, scale.epochs)
    return parse_spec(f"{experiment.spec},patience={SAMPLE_PATIENCE}", scale.epochs)


def _repeated_split(experiment: Experiment, tables: dict[str, Table], seeds: list[int]) -> Split:
    """One fold of the sample for each seed. It is tested on the rest too, so that only the luck of training is left."""
    sample = tables["flows"]
    rest = np.arange(len(sample), len(tables[REPEATED]))
    firsts = [make_split(sample, experiment.split, experiment.folds, [seed]).folds[0] for seed in seeds]
    folds = [Fold(fold.train, np.concatenate([fold.test, rest]), fold.seed) for fold in firsts]
    how = (
        f"for each of {len(seeds)} seeds, trained on one fold of the sample's {len(sample):,} rows, "
        f"and tested on what that holds out and on {len(rest):,} other rows"
    )
    return Split(experiment.split, how, folds)


def plan(experiment: Experiment, tables: dict[str, Table], scale: Scale, seeds: list[int]) -> tuple[Split, list[Job]]:
    """An experiment that is not repeated has the first seed."""
    table = tables[experiment.data]
    spec = _spec(experiment, scale)
    if experiment.data == REPEATED:
        split = _repeated_split(experiment, tables, seeds)
    else:
        split = make_split(table, experiment.split, experiment.folds, seeds[:1])
    title = f"{DATA_TITLES[experiment.data]}: {experiment.title}"
    if experiment.leak == _CARRIED:
        from coilwarden.classifiers.training.recipe import CarriedNetwork

        carried = Spec(spec.text, "carried", spec.settings, CarriedNetwork())
        return split, [Job(table, carried, split.folds, title, split.scattered)]
    return split, [
        Job(table, spec, [fold], f"{title}, run {k}", split.scattered) for k, fold in enumerate(split.folds, 1)
    ]


def expected_s(job: Job) -> float:
    """Roughly how long a job takes on one core, from timing a few steps of its network on this machine."""
    from coilwarden.classifiers.training.recipe import row_cost_s

    settings, fields = job.spec.settings, job.table.records.values.shape[1]
    total_s = 0.0
    for fold in job.folds:
        counts = np.bincount(job.table.labels[fold.train])
        if not isinstance(settings, NetworkSettings):
            # The trees cost about as much as ten epochs of the paper's network.
            total_s += 3 + 10 * counts.sum() * row_cost_s("paper", 77, NetworkSettings())
            continue
        rows = counts.sum() if settings.resample == "none" else counts.max() * np.count_nonzero(counts)
        name = "paper" if job.spec.factory else job.spec.name
        total_s += 2 + 6 / 7 * rows * min(settings.epochs, 40) * row_cost_s(name, fields, settings)
    return total_s
