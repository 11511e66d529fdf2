"""The kinds of forest that validation chooses among. Each can be fitted on any part of a task's labelled rows."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.classifiers.ensemble import Member
from coilwarden.classifiers.forest import Forest
from coilwarden.classifiers.stream import softmax
from coilwarden.classifiers.training.boosting import boost, boosting_parameters
from coilwarden.classifiers.training.deriving import Deriving
from coilwarden.classifiers.training.random_trees import grow
from coilwarden.classifiers.training.spec import TreeSettings
from coilwarden.classifiers.training.splits import Part
from coilwarden.classifiers.training.task import Sample, Task
from coilwarden.classifiers.training.thinning import EASY_STAND_FOR, row_weights

log = logging.getLogger("coilwarden")
PILOT = TreeSettings(rounds=20, learning_rate=0.5)


@dataclass(frozen=True)
class Rows:
    """What every learner draws on. Masks and weights are over the task's labelled rows."""

    task: Task
    features: Array  # of all its records
    weights: Array

    @classmethod
    def thinned(cls, task: Task, features: Array) -> Rows:
        def pilot_probabilities(weights: Array) -> Array:
            log.debug("Choosing the most telling of %s rows", f"{len(weights):,}")
            parameters = boosting_parameters(task, PILOT, features.shape[1]) | {"max_bin": 256}
            sample = cls(task, features, weights).sample(weights > 0, features.shape[1])
            return softmax(boost(parameters, sample, PILOT.rounds).margins(features))[task.labelled]

        return cls(task, features, row_weights(task.labels[task.labelled], task.seed, pilot_probabilities))

    def sample(self, mask: Array, width: int) -> Sample:
        """Those of the rows that thinning kept, with their first `width` features."""
        kept = mask & (self.weights > 0)
        rows = self.task.labelled[kept]
        return Sample(self.features[rows, :width], self.task.labels[rows], self.weights[kept])


class Learner(ABC):
    def __init__(self, name: str, rows: Rows, width: int) -> None:
        self.name = name
        self.rows = rows
        self.width = width  # it reads this many of the first features

    @abstractmethod
    def fit(self, part: Part) -> Member: ...


class Boosted(Learner):
    """The first part that it is fitted on decides its number of rounds."""

    def __init__(self, name: str, rows: Rows, width: int, settings: TreeSettings) -> None:
        super().__init__(name, rows, width)
        self.first_forest: Forest | None = None
        self._parameters = boosting_parameters(rows.task, settings, width)
        self._most_rounds = settings.rounds

    def fit(self, part: Part) -> Member:
        trained, held_out = (self.rows.sample(mask, self.width) for mask in part)
        return Member(self.name, self._boost(trained, held_out))

    def _boost(self, trained: Sample, held_out: Sample) -> Forest:
        if self.first_forest:
            return boost(self._parameters, trained, self.first_forest.rounds)
        self.first_forest = boost(self._parameters, trained, self._most_rounds, held_out)
        return self.first_forest


class BoostedOnDerived(Boosted):
    """To err elsewhere than the plain forest does, it also gives easy rows less weight."""

    def __init__(self, rows: Rows, settings: TreeSettings, plain: Forest) -> None:
        fields = rows.task.records.values.shape[1]
        super().__init__("boosted on derived features", rows, fields, settings)
        self._deriving = Deriving(rows.task, plain.splits(fields))
        self._parameters |= {"colsample_bytree": 0.3 if fields > 20 else 0.6, "colsample_bynode": 1.0, "max_bin": 256}
        self._most_rounds = plain.rounds

    def fit(self, part: Part) -> Member:
        trained, held_out = (self.rows.sample(mask, self.width) for mask in part)
        derived, features = self._deriving.fit(part.trained, part.trained & (self.rows.weights > 0))
        trained = Sample(features, trained.labels, np.maximum(trained.weights / EASY_STAND_FOR, 1))
        held_out = Sample(derived.extend(held_out.features), held_out.labels, held_out.weights)
        return Member(self.name, self._boost(trained, held_out), derived)


class Random(Learner):
    def __init__(self, name: str, rows: Rows, width: int, *, random_cuts: bool) -> None:
        super().__init__(name, rows, width)
        self._random_cuts = random_cuts

    def fit(self, part: Part) -> Member:
        task, sample = self.rows.task, self.rows.sample(part.trained, self.width)
        return Member(self.name, random=grow(sample, task.classes, task.seed, random_cuts=self._random_cuts))
