"""Fitting the hybrid's forests. Several kinds are tried on rows that resemble the future, and mixed as they earn it."""

from __future__ import annotations

import logging
from dataclasses import dataclass, field, replace

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.classifiers.ensemble import Ensemble, Member, favour, geometric_mean
from coilwarden.classifiers.features.context import ContextPlan
from coilwarden.classifiers.forest import Forest
from coilwarden.classifiers.hybrid import Hybrid
from coilwarden.classifiers.training.exits import fit_exits
from coilwarden.classifiers.training.learners import Boosted, BoostedOnDerived, Learner, Random, Rows
from coilwarden.classifiers.training.mixing import attack_factors, evened, mixture_weights, sure_enough
from coilwarden.classifiers.training.spec import TreeSettings
from coilwarden.classifiers.training.splits import Part, cross_parts, future_parts
from coilwarden.tables.schema import UNLABELLED

log = logging.getLogger("coilwarden")
MIN_ENSEMBLE_ROWS = 300
MIN_WEIGHT = 0.08  # a forest that earns less is not worth its time
EXIT_SAMPLE_ROWS = 100_000


@dataclass
class _Trial:
    """One learner's forest for each part, and its probabilities for the rows that the part holds out."""

    learner: Learner
    members: list[Member]
    opinions: list[Array] = field(default_factory=list)
    weight: float = 1.0


@dataclass(frozen=True)
class Forests:
    hybrid: Hybrid
    margins: Array  # for every record, from forests that never saw its label
    use_context: bool
    widest: Forest  # one that could split on every feature, even if it was not kept


def fit_forests(rows: Rows, plan: ContextPlan | None, settings: TreeSettings) -> Forests:
    task, labelled = rows.task, rows.task.labelled
    parts = cross_parts(task)
    trial_parts = future_parts(task) or parts
    widest = Boosted("boosted with context" if plan else "boosted", rows, rows.features.shape[1], settings)
    trials = [_try(widest, trial_parts)]
    ensemble = None
    if settings.ensemble and len(labelled) >= MIN_ENSEMBLE_ROWS and trial_parts:
        trials += [_try(learner, trial_parts) for learner in _other_learners(widest, plan, settings)]
        trials = _weigh(trials, trial_parts)
        ensemble = _mixture(trials, trial_parts)

    everything = Part(np.ones(len(labelled), bool), np.zeros(len(labelled), bool))
    fitted = []  # for each learner, a forest for each part and then the one to keep
    for trial in trials:
        crossed = trial.members if trial_parts is parts else _fit_each(trial.learner, parts)
        fitted.append(crossed + _fit_each(trial.learner, [everything]))
    hybrids = _with_exits([_assemble(members, ensemble) for members in zip(*fitted, strict=True)], rows, parts)

    margins = np.zeros((len(rows.features), task.classes), np.float32)
    judged = [*(labelled[part.held_out] for part in parts), np.flatnonzero(task.labels == UNLABELLED)]
    for hybrid, records in zip(hybrids, judged, strict=True):
        margins[records] = hybrid.margins(rows.features[records])
    use_context = any(trial.learner.width > task.records.values.shape[1] for trial in trials)
    assert widest.first_forest
    return Forests(hybrids[-1], margins, use_context, widest.first_forest)


def _fit_each(learner: Learner, parts: list[Part]) -> list[Member]:
    members = []
    for number, part in enumerate(parts, 1):
        stage = f"part {number} of {len(parts)}" if part.held_out.any() else "all rows"
        log.debug("Training trees, %s: %s", learner.name, stage)
        members.append(learner.fit(part))
    return members


def _try(learner: Learner, parts: list[Part]) -> _Trial:
    return _Trial(learner, _fit_each(learner, parts))


def _other_learners(widest: Boosted, plan: ContextPlan | None, settings: TreeSettings) -> list[Learner]:
    rows = widest.rows
    if not plan:
        assert widest.first_forest
        derived = BoostedOnDerived(rows, settings, widest.first_forest)
        return [derived, Random("random", rows, widest.width, random_cuts=True)]
    # Boosting can learn a few episodes by heart from their context. Each of these is less able to.
    return [
        Boosted("boosted without context", rows, plan.fields, settings),
        Random("random with rhythm", rows, plan.rhythm_width, random_cuts=False),
        Random("random with context", rows, widest.width, random_cuts=False),
    ]


def _weigh(trials: list[_Trial], parts: list[Part]) -> list[_Trial]:
    """Those that are kept, with their weights. Each part has an equal say, so no one period decides."""
    rows = trials[0].learner.rows
    held_out = [rows.task.labelled[part.held_out] for part in parts]
    for trial in trials:
        judging = zip(trial.members, held_out, strict=True)
        trial.opinions = [member.probabilities(rows.features[records]) for member, records in judging]

    def set_weights(mixed: list[_Trial]) -> None:
        by_part = [
            mixture_weights([trial.opinions[number] for trial in mixed], rows.task.labels[records])
            for number, records in enumerate(held_out)
        ]
        for trial, weight in zip(mixed, np.mean(by_part, axis=0).tolist(), strict=True):
            trial.weight = weight

    set_weights(trials)
    # The first forest needs exits and gives the importances, so it is a boosted one on the features as they are.
    first = max((trial for trial in trials if type(trial.learner) is Boosted), key=lambda trial: trial.weight)
    kept = [first, *(trial for trial in trials if trial is not first and trial.weight >= MIN_WEIGHT)]
    set_weights(kept)
    return kept


def _mixture(trials: list[_Trial], parts: list[Part]) -> Ensemble:
    """The ensemble, but for its members."""
    task = trials[0].learner.rows.task
    labels = task.labels[task.labelled]
    truth = np.concatenate([labels[part.held_out] for part in parts])
    opinions = [np.concatenate(trial.opinions) for trial in trials]
    weights = evened(np.array([trial.weight for trial in trials]), opinions, truth)
    mixed = geometric_mean(opinions, weights)
    factors = attack_factors(mixed, truth, np.bincount(labels, minlength=task.classes), task.normal_count)
    sure = sure_enough(opinions[0], favour(mixed, task.normal_count, factors))
    return Ensemble(trials[0].learner.name, [], weights, sure, factors)


def _assemble(members: tuple[Member, ...], ensemble: Ensemble | None) -> Hybrid:
    first, *others = members
    assert first.boosted
    return Hybrid(first.boosted.classes, first.boosted, ensemble=ensemble and replace(ensemble, members=others))


def _with_exits(hybrids: list[Hybrid], rows: Rows, parts: list[Part]) -> list[Hybrid]:
    labelled = rows.task.labelled
    stride = len(labelled) // EXIT_SAMPLE_ROWS + 1
    unseen = [rows.features[labelled[part.held_out][::stride]] for part in parts]
    exits = fit_exits([(hybrid.forest, features) for hybrid, features in zip(hybrids, unseen, strict=False)])
    return [replace(hybrid, forest=replace(hybrid.forest, exits=exits)) for hybrid in hybrids]
