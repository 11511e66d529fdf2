"""Further forests, which are asked only about the records that the first one is unsure of."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.cores import map_rows
from coilwarden.classifiers.features.derived import Derived
from coilwarden.classifiers.forest import CHUNK_ROWS, Forest
from coilwarden.classifiers.random_forest import RandomForest
from coilwarden.classifiers.stream import softmax

LEAST_PROBABILITY = 1e-12
# Added to a forest's probabilities, so that no one forest can rule a class out.
BOOSTED_DOUBT = 1e-4
RANDOM_DOUBT = 1e-2


@dataclass(frozen=True)
class Member:
    """One forest, either boosted or random."""

    name: str
    boosted: Forest | None = None
    derived: Derived | None = None  # what the boosted forest reads, if not the features as they are
    random: RandomForest | None = None

    def probabilities(self, features: Array) -> Array:
        if self.random:
            return self.random.probabilities(features) + RANDOM_DOUBT
        return softmax(self._margins(features)) + BOOSTED_DOUBT

    def _margins(self, features: Array) -> Array:
        forest, derived = self.boosted, self.derived
        if not forest:
            raise ValueError("a forest is missing")
        if not derived:
            return forest.margins(features)
        return map_rows(lambda chunk: forest.margins(derived.extend(chunk)), features, CHUNK_ROWS)


def geometric_mean(opinions: list[Array], weights: list[float]) -> Array:
    logs = [weight * np.log(opinion) for opinion, weight in zip(opinions, weights, strict=True)]
    return softmax(np.sum(logs, axis=0))


def favour(probabilities: Array, normal_count: int, factors: list[float]) -> Array:
    """Share the probability of attack out anew among the attack classes. Its sum stays, and so does every alarm."""
    normal, attack = np.hsplit(probabilities, [normal_count])
    favoured = attack * np.array(factors, np.float32)
    favoured *= attack.sum(1, keepdims=True) / np.maximum(favoured.sum(1, keepdims=True), LEAST_PROBABILITY)
    return np.hstack([normal, favoured])


@dataclass(frozen=True)
class Ensemble:
    first_name: str
    members: list[Member]
    weights: list[float]  # in the geometric mean: of the first forest, and then of each member
    sure: float  # the first forest's probability from which it judges alone
    attack_factors: list[float]  # for each attack class; larger for a rarer one

    def doubtful(self, first: Array) -> Array:
        return np.flatnonzero(first.max(1) < self.sure)

    def mix(self, first: Array, features: Array) -> Array:
        opinions = [first + BOOSTED_DOUBT, *(member.probabilities(features) for member in self.members)]
        mixed = geometric_mean(opinions, self.weights)
        return favour(mixed, first.shape[1] - len(self.attack_factors), self.attack_factors)

    def log_mix(self, first: Array, features: Array) -> Array:
        return np.log(np.maximum(self.mix(first, features), LEAST_PROBABILITY))

    def reconsider(self, margins: Array, features: Array) -> Array:
        """The first forest's margins, in which those of doubtful records are replaced."""
        first = softmax(margins)
        if len(rows := self.doubtful(first)):
            margins[rows] = self.log_mix(first[rows], features[rows])
        return margins

    def describe(self) -> str:
        names = [self.first_name, *(member.name for member in self.members)]
        shares = ", ".join(f"{name} {weight:.0%}" for name, weight in zip(names, self.weights, strict=True))
        return f"{shares} (the first alone where it is {self.sure:.1%} sure)"
