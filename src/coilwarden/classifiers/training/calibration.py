"""Weights and thresholds, fitted on validation rows."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from coilwarden.base.arrays import Array
from coilwarden.classifiers.decision import RATES, Decision, attack_log_odds
from coilwarden.classifiers.stream import log_softmax

PRIOR_WEIGHT = 10.0  # in rows; it keeps a small or perfectly separated validation part from giving extreme values


def fit_weights(scores: list[Array], labels: Array) -> tuple[list[float], float]:
    """The weights of several log probabilities whose sum predicts the labels best, and its mean log loss."""
    stacked, rows = np.stack(scores, axis=2).astype(np.float64), np.arange(len(labels))

    def loss(weights: Array) -> tuple[float, Array]:
        mixed = log_softmax(stacked @ weights)
        slope = np.einsum("rc,rcw->w", np.exp(mixed), stacked) - stacked[rows, labels].sum(0)
        excess = weights.sum() - 1
        return -mixed[rows, labels].sum() + PRIOR_WEIGHT * excess**2, slope + 2 * PRIOR_WEIGHT * excess

    least = 0.2 if len(scores) == 1 else 0.0
    best = minimize(loss, np.full(len(scores), 1 / len(scores)), jac=True, bounds=[(least, 3)] * len(scores))
    return best.x.tolist(), float(best.fun) / len(labels)


def fit_decision(probabilities: Array, labels: Array, normal_count: int, *, calibrate: bool) -> Decision:
    """Platt scaling of the attack score, and the scores that normal rows reach."""
    decision, attack = Decision(normal_count), labels >= normal_count
    if calibrate:
        odds = attack_log_odds(probabilities, normal_count)

        def loss(line: Array) -> tuple[float, Array]:
            calibrated, drift = line[0] * odds + line[1], line - (1, 0)
            error = expit(calibrated) - attack
            total = (np.logaddexp(0, calibrated) - attack * calibrated).sum() + PRIOR_WEIGHT * drift @ drift
            return total, np.array([error @ odds, error.sum()]) + 2 * PRIOR_WEIGHT * drift

        slope, offset = minimize(loss, np.array([1.0, 0.0]), jac=True, bounds=[(0.2, 5), (-5, 5)]).x
        decision = Decision(normal_count, float(slope), float(offset), threshold=0.5)
    scores = np.sort(decision.judge(probabilities[~attack]).scores)[::-1]
    if not len(scores):
        return decision
    return replace(decision, normal_scores=scores[(RATES * len(scores)).astype(int)].tolist(), normal_rows=len(scores))
