"""The field's measures of alarms along time. None adjusts points: a row counts as found only if it was flagged."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from coilwarden.base.arrays import Array

ETA_PRECISE_SHARE = 0.5  # of an alarm, that must lie in detected attacks
ETA_DETECTED_SHARE = 0.1  # of an attack, that correct alarms must cover
# Affiliation integrates functions that are straight between quarters of a row, so these midpoints make it exact.
_QUARTERS = np.array([1, 3, 5, 7]) / 8


@dataclass(frozen=True)
class Timeline:
    """Scored rows in their order."""

    attack: Array
    flagged: Array
    follows: Array  # whether a row comes directly after the one before it

    @classmethod
    def concat(cls, parts: list[Timeline]) -> Timeline:
        return cls(
            np.concatenate([part.attack for part in parts]),
            np.concatenate([part.flagged for part in parts]),
            np.concatenate([part.follows for part in parts]),
        )

    def spans(self, marked: Array) -> tuple[Array, Array]:
        """Where each unbroken span of marked rows starts, and the row after its last."""
        continued = marked & self.follows & np.append(False, marked[:-1])
        return np.flatnonzero(marked & ~continued), 1 + np.flatnonzero(marked & ~np.append(continued[1:], False))


def batadal_s(timeline: Timeline) -> float:
    """Taormina et al. 2018: the mean of how early attacks are found, and of the balanced accuracy."""
    attack = timeline.attack
    starts, ends = timeline.spans(attack)
    flagged_rows = np.append(np.flatnonzero(timeline.flagged), len(attack))
    first = flagged_rows[np.searchsorted(flagged_rows, starts)]
    lateness = np.where(first < ends, (first - starts) / np.maximum(ends - starts - 1, 1), 1)
    balanced_accuracy = (timeline.flagged[attack].mean() + 1 - timeline.flagged[~attack].mean()) / 2
    return float(1 - lateness.mean() + balanced_accuracy) / 2


def etapr(timeline: Timeline) -> dict[str, float]:
    """Hwang et al. 2022. Attacks that are barely touched and alarms that mostly miss drop out, until none is left."""
    attack_starts, attack_ends = timeline.spans(timeline.attack)
    alarm_starts, alarm_ends = timeline.spans(timeline.flagged)
    if not len(alarm_starts):
        return _with_f1(0.0, 0.0)
    shared = np.flatnonzero(timeline.attack & timeline.flagged)
    attack_of = np.searchsorted(attack_ends, shared, "right")
    alarm_of = np.searchsorted(alarm_ends, shared, "right")
    alarm_rows = alarm_ends - alarm_starts
    while True:
        covered = np.bincount(attack_of, minlength=len(attack_starts)) / (attack_ends - attack_starts)
        correct = np.bincount(alarm_of, minlength=len(alarm_starts)) / alarm_rows
        kept = (covered[attack_of] >= ETA_DETECTED_SHARE) & (correct[alarm_of] >= ETA_PRECISE_SHARE)
        if kept.all():
            break
        attack_of = attack_of[kept]
        alarm_of = alarm_of[kept]
    precision = np.average(np.where(correct > 0, 1 + correct, 0) / 2, weights=np.sqrt(alarm_rows))
    recall = np.mean(np.where(covered > 0, 1 + covered, 0) / 2)
    return _with_f1(float(precision), float(recall))


def affiliation(timelines: list[Timeline]) -> dict[str, float]:
    """Huet et al. 2022: in each attack's zone, how much closer the alarms are than chance, which scores 0.5."""
    zones = [_affiliation_by_zone(timeline) for timeline in timelines if timeline.attack.any()]
    precisions, recalls = map(np.concatenate, zip(*zones, strict=True))
    return _with_f1(float(precisions.mean()) if len(precisions) else 0.0, float(recalls.mean()))


def _affiliation_by_zone(timeline: Timeline) -> tuple[Array, Array]:
    """The precision of each zone that has an alarm, and the recall of every zone."""
    starts, ends = timeline.spans(timeline.attack)
    edges = np.concatenate([[0], (ends[:-1] + starts[1:]) / 2, [len(timeline.attack)]])

    def points(marked: Array) -> tuple[Array, Array]:
        at = (np.flatnonzero(marked)[:, None] + _QUARTERS).ravel()
        return at, np.searchsorted(edges, at) - 1

    def share_outside(zone: Array, low: Array, high: Array) -> Array:
        outside = np.maximum(low - edges[zone], 0) + np.maximum(edges[zone + 1] - high, 0)
        return outside / np.diff(edges)[zone]

    def means(zone: Array, values: Array) -> Array:
        counts = np.bincount(zone)
        return np.bincount(zone, values)[counts > 0] / counts[counts > 0]

    at, zone = points(timeline.flagged)
    distance = np.maximum(starts[zone] - at, at - ends[zone])
    further = share_outside(zone, starts[zone] - distance, ends[zone] + distance)
    precisions = means(zone, np.where(distance < 0, 1.0, further))

    at, zone = points(timeline.attack)
    flagged_rows = np.concatenate([[-np.inf], np.flatnonzero(timeline.flagged), [np.inf]])
    following = np.searchsorted(flagged_rows, at)
    earlier_end = flagged_rows[following - 1] + 1
    later_start = flagged_rows[following]
    back = np.where(earlier_end > edges[zone], np.maximum(at - earlier_end, 0), np.inf)
    ahead = np.where(later_start < edges[zone + 1], later_start - at, np.inf)
    distance = np.minimum(back, ahead)
    return precisions, means(zone, share_outside(zone, at - distance, at + distance))


def _with_f1(precision: float, recall: float) -> dict[str, float]:
    total = precision + recall
    return {"precision": precision, "recall": recall, "f1": 2 * precision * recall / total if total else 0.0}
