"""From a labelled table and a detector spec to a model: the classifier, and then what is normal."""

from __future__ import annotations

import logging
from dataclasses import fields, replace
from typing import Any

from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError
from coilwarden.classifiers.model import Model
from coilwarden.classifiers.training.fit import fit_classifier, make_task
from coilwarden.classifiers.training.spec import BASELINE, Spec, TreeSettings
from coilwarden.models.unknown.learning import learn_attacks, learn_rows, learn_sequence, normal_rows_of
from coilwarden.models.unknown.model import HybridModel, unknown_rate
from coilwarden.tables.schema import Table

log = logging.getLogger("coilwarden")
MIN_NORMAL_ROWS = 50


def fit_model(
    table: Table,
    spec: Spec,
    *,
    seed: int = 0,
    rows: Array | None = None,
    scattered: bool = False,
    false_alarm_rate: float | None = None,
    for_saving: bool = True,
) -> Model[Any]:
    """Fit on the labels of `rows` alone, each as often as it is named. The model has only their classes."""
    if spec.name == BASELINE:
        raise InputError("A baseline is no classifier: it learns from normal rows alone. Use coilwarden.Baseline.")
    task = make_task(table, rows, seed, scattered)
    settings = spec.settings
    if not isinstance(settings, TreeSettings):
        return fit_classifier(table, spec, task, false_alarm_rate, for_saving)[0]

    learns_normal = settings.unknown and len(normal_rows_of(task)) >= MIN_NORMAL_ROWS
    if settings.unknown and not learns_normal:
        log.info("With under %d normal rows it cannot learn what is normal, and never says Unknown.", MIN_NORMAL_ROWS)
    own_rate = false_alarm_rate
    if false_alarm_rate and learns_normal:
        own_rate = false_alarm_rate - unknown_rate(false_alarm_rate)
    classifier, held_out_probabilities = fit_classifier(table, spec, task, own_rate, for_saving)
    model = HybridModel(**{field.name: getattr(classifier, field.name) for field in fields(classifier)})
    if not learns_normal:
        return model

    log.info("Learning what is normal, for attacks of no known class.")
    in_order = task.ordered and settings.context and not task.scattered
    if in_order:
        model = replace(model, normal_sequence=learn_sequence(task, table))
    else:
        assert held_out_probabilities is not None
        model = replace(model, normal_rows=learn_rows(task, model.decision, held_out_probabilities))
    return replace(model, known_attacks=learn_attacks(task, in_order)).at_rate(false_alarm_rate)
