"""A baseline's scores. An excess is how far a record went towards an alarm, which is at 1. It is the score's odds."""

from __future__ import annotations

import math

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.traffic.hits import MEDIUM

# What a rule's hit adds: a note scores 0.3 at least, and an alarm 0.95.
NOTE_EXCESS = 3 / 7
ALARM_EXCESS = 19.0
RATES = 10 ** (np.arange(-60, 1) / 10)  # the false alarm rates for which a model keeps a threshold
_TAIL_RECORDS = 5  # fewer than these say nothing about a rate


def as_score(excess: Array | float) -> Array:
    return np.asarray(excess) / (1 + np.asarray(excess))


def with_hits(excess: Array, hits: Array) -> Array:
    """The excess of a batch's records, raised by the hits against them."""
    hits = hits[(hits["row"] >= 0) & (hits["weight"] > 0)]
    noted = hits["row"][hits["severity"] < MEDIUM]
    alarmed = hits["row"][hits["severity"] >= MEDIUM]
    raised = excess.copy()
    raised[noted] = np.maximum(excess[noted], NOTE_EXCESS)
    raised[alarmed] = excess[alarmed] + ALARM_EXCESS
    return raised


def excess_levels(normal: Array) -> list[float]:
    """What each of RATES of these normal records exceed. Past the rarest that they can show, the tail is continued."""
    rarest = min(0.1, _TAIL_RECORDS / len(normal))
    levels = np.quantile(normal, 1 - np.maximum(RATES, rarest))
    per_decade = levels[0] - np.quantile(normal, 1 - 10 * rarest)
    return (levels + per_decade * np.log10(np.maximum(rarest / RATES, 1))).tolist()


def threshold_at(levels: list[float], false_alarm_rate: float) -> float:
    """The excess that this share of normal records passes. A rule's alarm always does."""
    level = np.interp(math.log(false_alarm_rate), np.log(RATES), levels)
    return float(np.clip(level, 1e-6, ALARM_EXCESS - 1))
