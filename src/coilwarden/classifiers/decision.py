"""From class probabilities to a calibrated attack score and a verdict."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError

SURE_SCORE = 0.9  # data from elsewhere also gets flagged in bulk, but with middling scores
RATES = 10 ** (np.arange(-240, 0) / 40)  # the false alarm rates for which a model keeps a threshold


def attack_log_odds(probabilities: Array, normal_count: int) -> Array:
    normal, attack = (
        np.maximum(part.sum(1, dtype=np.float64), 1e-30) for part in np.hsplit(probabilities, [normal_count])
    )
    return np.log(attack / normal)


def check_rate(rate: float | None) -> None:
    if rate is not None and not 0 < rate < 1:
        raise InputError(f"--false-alarm-rate is a share between 0 and 1, such as 0.001 for 0.1%, not {rate:g}.")


def sure_count(probabilities: Array, normal_count: int) -> int:
    """How many records a judgement's probabilities put down to known attacks, beyond doubt."""
    return int(np.count_nonzero(probabilities[:, :normal_count].sum(1) < 1 - SURE_SCORE))


@dataclass(frozen=True)
class Judgement:
    labels: Array
    scores: Array
    probabilities: Array


@dataclass(frozen=True)
class Decision:
    normal_count: int
    slope: float = 1.0  # with offset, calibrates the log odds of attack
    offset: float = 0.0
    threshold: float | None = None  # a score above this is an attack; with none, the likeliest class wins
    normal_scores: list[float] = field(default_factory=list)  # exceeded by each of RATES of normal validation rows
    normal_rows: int = 0

    def at_rate(self, false_alarm_rate: float | None) -> Decision:
        check_rate(false_alarm_rate)
        if false_alarm_rate is None:
            return self
        if not self.normal_scores:
            raise InputError("--false-alarm-rate: this model had no normal validation rows to set a threshold from.")
        at = max(0, int(np.searchsorted(RATES, false_alarm_rate * (1 + 1e-9), "right")) - 1)
        return replace(self, threshold=self.normal_scores[at])

    def _scores(self, odds: Array) -> Array:
        return 1 / (1 + np.exp(-self.slope * odds - self.offset))

    @property
    def _least_attack_score(self) -> float:
        return 0.5 if self.threshold is None else self.threshold

    def are_attacks(self, odds: Array) -> Array:
        return self._scores(odds) > self._least_attack_score

    def with_unknown(self, known: Judgement, novelty: Array) -> Judgement:
        """A novel record gets the label after the last class, and an attack's score. Its probabilities stay."""
        rows = np.flatnonzero(novelty > 1)
        labels = known.labels.copy()
        labels[rows] = known.probabilities.shape[1]
        scores = known.scores.copy()
        scores[rows] = np.maximum(scores[rows], 1 - (1 - self._least_attack_score) / novelty[rows] ** 2)
        return Judgement(labels, scores, known.probabilities)

    def judge(self, probabilities: Array) -> Judgement:
        """Among the known classes."""
        split = self.normal_count
        scores = self._scores(attack_log_odds(probabilities, split))
        if self.threshold is None:
            labels = probabilities.argmax(1)
        else:
            attack, normal = split + probabilities[:, split:].argmax(1), probabilities[:, :split].argmax(1)
            labels = np.where(scores > self.threshold, attack, normal)
        normal, attack = (np.maximum(part, 1e-30) for part in np.hsplit(probabilities, [split]))
        parts = [normal * ((1 - scores) / normal.sum(1))[:, None], attack * (scores / attack.sum(1))[:, None]]
        return Judgement(labels, scores, np.hstack(parts, dtype=np.float32))
