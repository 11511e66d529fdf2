"""The paper's recipe: scale, resample, then fit a model that sees one row at a time. Users' own models get the same."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numba
import numpy as np
import torch
from torch import nn

from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError
from coilwarden.classifiers.features.scaling import Scaler
from coilwarden.classifiers.network import RowNetwork
from coilwarden.classifiers.stream import Scorer, softmax
from coilwarden.classifiers.training.descent import (
    Adam,
    Schedule,
    descend,
    logits_of,
    seeded,
    shuffled_batches,
    training_device,
)
from coilwarden.classifiers.training.gradients import gradients_of
from coilwarden.classifiers.training.networks import export, row_network
from coilwarden.classifiers.training.own import build, explaining_failure, needs_no_labels
from coilwarden.classifiers.training.smote_enn import SmoteEnn
from coilwarden.classifiers.training.spec import NetworkSettings, Spec
from coilwarden.classifiers.training.splits import validation_split
from coilwarden.classifiers.training.task import Fitted, Task

log = logging.getLogger("coilwarden")
_CLEANING = {"smote-enn": "majority", "smote-enn-all": "all", "smote": None}


@dataclass(frozen=True)
class InMemory(Scorer):
    """A user's own model as it is, for evaluation. It cannot be saved."""

    classes: int
    scale: Callable[[Array], Array]
    predict: Callable[[Array], Array]

    def probabilities(self, features: Array) -> Array:
        return self.predict(self.scale(features)).astype(np.float32)


def fit_recipe(spec: Spec, task: Task, *, for_saving: bool) -> Fitted:
    with explaining_failure(spec), seeded(task.seed):
        return _fit(spec, task, for_saving)


def _fit(spec: Spec, task: Task, for_saving: bool) -> Fitted:
    settings, values = spec.settings, task.records.values
    assert isinstance(settings, NetworkSettings)
    fields = values.shape[1]
    learner: Any = (
        _build(spec, fields, task) if spec.factory else row_network(spec.name, fields, task.classes, settings)
    )
    is_network = isinstance(learner, nn.Module)
    if for_saving and (not is_network or settings.scaling == "none"):
        raise InputError(
            f"{spec.text} can be evaluated but not saved: a model file holds a scaled network, never a pickle."
        )
    # An estimator does not stop early, so it gets every row.
    train, validation = validation_split(task) if is_network else (task.labelled, task.labelled[:0])
    scaler = None if settings.scaling == "none" else Scaler.fit(values[train], settings.scaling)
    scale = scaler.apply if scaler else np.asarray
    inputs, labels, facts = _resample(scale(values[train]), task.labels[train], settings, task)
    if not is_network:
        learner.fit(inputs, labels)
        scorer = InMemory(task.classes, scale, partial(_estimate, learner, task.classes))
        return Fitted(scorer, values, validation, np.empty((0, task.classes)), False, facts)

    schedule = Schedule(
        settings.epochs, math.ceil(len(labels) / settings.batch), settings.learning_rate, settings.patience
    )
    batches = shuffled_batches(inputs, labels, settings.batch, np.random.default_rng(task.seed))
    facts |= descend(learner, batches, (scale(values[validation]), task.labels[validation]), schedule)
    network: Scorer = InMemory(task.classes, scale, lambda rows: softmax(logits_of(learner, rows)))
    if scaler and (for_saving or not spec.factory):
        network = RowNetwork(task.classes, scaler, export(learner, inputs))
    return Fitted(network, values, validation, network.probabilities(values[validation]), False, facts)


def _build(spec: Spec, fields: int, task: Task) -> Any:
    learner = build(spec, task.seed, fields, task.classes)
    if needs_no_labels(learner):
        raise InputError(
            f"{spec.text} learns from normal rows alone. Only evaluate takes such a detector, "
            "from a function that needs no arguments."
        )
    return learner


def _estimate(estimator: Any, classes: int, rows: Array) -> Array:
    if hasattr(estimator, "predict_proba"):
        return np.asarray(estimator.predict_proba(rows))
    labels = np.asarray(estimator.predict(rows))
    if not np.isin(labels, np.arange(classes)).all():
        raise InputError(f"{type(estimator).__name__} predicts values that are not among the labels that it was given.")
    return np.eye(classes)[labels.astype(np.int64)]


def _resample(
    inputs: Array, labels: Array, settings: NetworkSettings, task: Task
) -> tuple[Array, Array, dict[str, Any]]:
    if settings.resample == "none":
        return inputs, labels, {}
    names = np.array(task.class_names)
    sampler = SmoteEnn(clean=_CLEANING[settings.resample], random_state=task.seed)
    inputs, named = sampler.fit_resample(inputs, names[labels])
    for stage, title in (("input", "Before resampling"), ("smote", "After SMOTE"), ("enn", "After ENN"))[
        : 3 if sampler.clean else 2
    ]:
        log.info("%s: %s", title, ", ".join(f"{name} {sampler.counts_[stage][name]:,}" for name in task.class_names))
    for note in sampler.notes_:
        log.info("%s", note)
    order = np.argsort(names)
    return inputs, order[np.searchsorted(names[order], named)], {"resampling": sampler.counts_}


class CarriedNetwork:
    """A factory that hands every fold the same network. That leaks, and exists to measure by how much."""

    def __init__(self) -> None:
        self._network: nn.Module | None = None

    def __call__(self, fields: int, classes: int) -> nn.Module:
        self._network = self._network or row_network("paper", fields, classes, NetworkSettings())
        return self._network


@cache
def row_cost_s(name: str, fields: int, settings: NetworkSettings) -> float:
    """Seconds of one core that training spends on a row, measured on a few steps."""
    with seeded(0):
        numba.set_num_threads(1)
        network = row_network(name, fields, 2, settings).to(training_device())
        gradients = gradients_of(network)
        adam = Adam(network, 0)
        rows = torch.rand(settings.batch, fields).numpy()
        labels = np.arange(settings.batch) % 2
        steps_s = []
        for _ in range(12):
            started_s = time.perf_counter()
            adam.step(gradients(rows, labels)[1], 1e-3)
            steps_s.append(time.perf_counter() - started_s)
    return float(np.median(steps_s)) / settings.batch
