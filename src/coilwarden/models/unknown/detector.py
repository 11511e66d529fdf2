"""What rows with and without an order have in common: the known attacks, and the classifier's own detector."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.classifiers.decision import Decision
from coilwarden.classifiers.known_rows import KnownRows
from coilwarden.classifiers.stream import Detector

DEFAULT_RATE = 0.0025  # the share of held-out normal rows that may be called Unknown


@dataclass(frozen=True)
class KnownAttacks:
    rows: KnownRows
    radii: list[float]  # for each attack class: how far its held-out rows were from the other attack rows

    def check(self, fields: int, attack_classes: int) -> None:
        self.rows.check(fields)
        if len(self.radii) != attack_classes:
            raise ValueError("its known attacks do not fit its classes")


class UnknownDetector(Detector):
    """Adds each record's novelty to a classifier's verdicts."""

    def __init__(self, classifier: Detector, decision: Decision, attacks: KnownAttacks) -> None:
        super().__init__(classifier.classes)
        self._classifier = classifier
        self._decision = decision
        self._attacks = attacks

    def features_of(self, numbers: Array) -> Array:
        return self._classifier.features_of(numbers)

    def counters(self) -> dict[str, int]:
        return self._classifier.counters()

    def _are_known_attacks(self, values: Array, probabilities: Array, odds: Array) -> Array:
        """The classifier calls them attacks, and they lie near one that it was trained on."""
        known = self._decision.are_attacks(odds)
        radii = np.take(self._attacks.radii, probabilities[:, self._decision.normal_count :].argmax(1))
        called = np.flatnonzero(known)
        known[called] = self._attacks.rows.distances(values, called, radii) <= radii[called]
        return known
