"""Training the hybrid's network: along time where rows have an order, across the features where they have none."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.classifiers.features.context import ContextPlan
from coilwarden.classifiers.features.scaling import Scaler
from coilwarden.classifiers.forest import Forest
from coilwarden.classifiers.hybrid import AlongTime
from coilwarden.classifiers.network import RowNetwork
from coilwarden.classifiers.training.descent import Schedule, descend, logits_of, seeded, shuffled_batches
from coilwarden.classifiers.training.networks import AlongTimeNetwork, across_features, export
from coilwarden.classifiers.training.task import Task
from coilwarden.classifiers.windows import Windowing
from coilwarden.tables.schema import UNLABELLED

CORE, MARGIN = 128, 32  # records per device
MAX_DEVICES_PER_WINDOW = 4
STRONGEST_FEATURES = 12
MAX_CHANGE_FEATURES = 16
BATCH_RECORDS = 3072
BATCH_ROWS = 128
MIN_STEPS_PER_EPOCH = 6
MAX_STEPS = 10_000  # by default, so that training time levels off on large tables
MAX_TRAINING_ROWS, MAX_WATCHED_ROWS = 600_000, 60_000  # across features; the latter are scored after each epoch


def _schedule(epochs: int | None, usual_epochs: int, steps_per_epoch: int, weight_decay: float) -> Schedule:
    steps_per_epoch = steps_per_epoch if epochs else min(steps_per_epoch, MAX_STEPS // usual_epochs)
    return Schedule(epochs or usual_epochs, steps_per_epoch, 6e-3, one_cycle=True, weight_decay=weight_decay)


def fit_across_features(
    task: Task, train: Array, validation: Array, epochs: int | None
) -> tuple[RowNetwork, Array, dict[str, Any]]:
    values, train = task.records.values, train[:: len(train) // MAX_TRAINING_ROWS + 1]
    watched = slice(None, None, len(validation) // MAX_WATCHED_ROWS + 1)
    scaler = Scaler.fit(values[train], "rank")
    inputs, held_out = scaler.apply(values[train]), scaler.apply(values[validation])
    schedule = _schedule(epochs, 15, math.ceil(len(train) / BATCH_ROWS), 0.01)
    batches = shuffled_batches(inputs, task.labels[train], BATCH_ROWS, np.random.default_rng(task.seed))
    with seeded(task.seed):
        network = across_features(values.shape[1], task.classes)
        epoch = lambda: itertools.islice(batches(), schedule.steps_per_epoch)  # noqa: E731
        facts = descend(network, epoch, (held_out[watched], task.labels[validation][watched]), schedule)
        return RowNetwork(task.classes, scaler, export(network, inputs)), logits_of(network, held_out), facts


def _windowings(task: Task, plan: ContextPlan, features: Array, forest: Forest, train: Array) -> Iterator[Windowing]:
    """Several devices may be separate plants or one network that an attack disturbs as a whole, so both are tried."""
    gain = forest.gains(features.shape[1])
    aspects = [aspect for _, aspect in plan.outputs()]
    strongest = np.argsort(-gain, kind="stable").tolist()
    # Given a field's level, or many features, the network learns the training period by heart.
    changes = [feature for feature in strongest if aspects[feature] == "change"][:MAX_CHANGE_FEATURES]
    others = [feature for feature in strongest if aspects[feature] not in ("", "last value", "change")]
    chosen = changes + others[:STRONGEST_FEATURES]

    shares = np.unique(task.records.device[train], return_counts=True)[1] / len(train)
    time_s, scaler = task.records.time_s[train[0] : train[-1] + 1], Scaler.fit(features[np.ix_(train, chosen)], "rank")
    for devices in sorted({1, min(MAX_DEVICES_PER_WINDOW, round(1 / float(shares @ shares)))}):
        core, margin = CORE * devices, MARGIN * devices
        reach = min(core + margin, len(time_s) - 1)
        wait_s = float(f"{1.5 * np.quantile(time_s[reach:] - time_s[:-reach], 0.8):.2g}")
        yield Windowing(core, margin, wait_s, devices > 1, chosen, scaler)


def fit_along_time(
    task: Task,
    plan: ContextPlan,
    features: Array,
    forest: Forest,
    tree_scores: Array,
    train: Array,
    validation: Array,
    epochs: int | None,
) -> tuple[AlongTime, Array, dict[str, Any]]:
    fitted = (
        _fit_windows(task, windowing, windowing.inputs(tree_scores, features), train, validation, epochs)
        for windowing in _windowings(task, plan, features, forest, train)
    )
    return min(fitted, key=lambda fit: fit[2]["history"][fit[2]["best_epoch"] - 1]["validation_loss"])


def _fit_windows(
    task: Task, windowing: Windowing, inputs: Array, train: Array, validation: Array, epochs: int | None
) -> tuple[AlongTime, Array, dict[str, Any]]:
    device, rng = task.records.device, np.random.default_rng(task.seed)

    def labels_of(rows: Array) -> Array:
        labels = np.full(len(inputs) + 1, UNLABELLED)  # the extra entry is for positions with no record
        labels[rows] = task.labels[rows]
        return labels

    per_batch = max(2, BATCH_RECORDS // windowing.length)
    schedule = _schedule(epochs, 60, max(MIN_STEPS_PER_EPOCH, len(train) // BATCH_RECORDS), 0.2)
    training_labels = labels_of(train)

    def batches() -> Iterator[tuple[Array, Array]]:
        for _ in range(schedule.steps_per_epoch):
            starts = rng.choice(train, per_batch)
            # Some windows end early, as they do at the end of an input and when the clock closes them.
            sight = np.where(
                rng.random(per_batch) < 0.1, rng.integers(1, windowing.length, per_batch), windowing.length
            )
            windows, rows = windowing.gather(inputs, device, starts, np.minimum(starts + sight, len(inputs)))
            yield windows, training_labels[rows]

    starts = np.unique(validation // windowing.core) * windowing.core
    held_out, rows = windowing.gather(inputs, device, starts, np.full(len(starts), len(inputs)))
    rows[(rows < starts[:, None]) | (rows >= starts[:, None] + windowing.core)] = -1
    with seeded(task.seed):
        network = AlongTimeNetwork(inputs.shape[1], task.classes)
        facts = descend(network, batches, (held_out, labels_of(validation)[rows]), schedule)
        logits = np.empty((len(inputs) + 1, task.classes), np.float32)
        logits[rows] = logits_of(network, held_out)
        return AlongTime(windowing, export(network, held_out)), logits[validation], facts
