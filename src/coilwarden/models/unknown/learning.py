"""Learning what is normal, and what the known attacks are like. Every threshold comes from held-out training rows."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.baseline.process.history import History
from coilwarden.baseline.values.excess import excess_levels, threshold_at
from coilwarden.classifiers.decision import Decision, attack_log_odds
from coilwarden.classifiers.features.duplicates import distinct_rows
from coilwarden.classifiers.known_rows import KnownRows
from coilwarden.classifiers.training.task import Task
from coilwarden.models.table_baseline import TableBaseline
from coilwarden.models.table_learning import fit_baseline
from coilwarden.models.table_reasons import NO_KIND
from coilwarden.models.unknown.detector import DEFAULT_RATE, KnownAttacks
from coilwarden.models.unknown.rows import NEAR_RATE, NormalRows, doubt_weights
from coilwarden.models.unknown.sequence import NormalSequence
from coilwarden.tables.schema import Table

FOLDS = 5
MAX_ROWS_PER_SIDE = 100_000  # of normal rows, and of attacks, to choose known rows from
MAX_HELD_OUT_ROWS = 30_000
COMMON_ROWS = 10  # a row that came so often will come again
RENAMED_RATE = 0.001  # of held-out attacks may be too far from the others to keep their class's name
RENAMED_CLASS_RATE = 0.1  # and of any one class, however rare and varied
CHECKED_SHARES = (0.5, 0.75, 1.0)  # each stretch of the normal rows is judged by a baseline of all before it
MAX_CHECKED_ROWS = 200_000
MAX_RULE_RATE = 0.001
AFTERMATH_ROWS = 24  # a process needs a while to recover from an attack, whatever the labels say


def normal_rows_of(task: Task) -> Array:
    rows = np.unique(task.labelled)
    return rows[task.labels[rows] < task.normal_count]


def _thinned(rows: Array, most: int, seed: int) -> Array:
    return np.sort(np.random.default_rng(seed).permutation(rows)[:most])


def _held_out_distances(task: Task, rows: Array, in_blocks: bool) -> tuple[Array, Array]:
    """Some of the rows, and how far each is from those of the other folds. Equal rows share a fold."""
    values = task.records.values[rows]
    group = distinct_rows(values)[1]
    sizes = np.bincount(group)
    if in_blocks:
        folds = np.arange(len(rows)) * FOLDS // len(rows)
    else:
        folds = np.random.default_rng(task.seed).permutation(len(sizes))[group] % FOLDS
    if not task.scattered:  # where test rows are, even a common one may have no equal in training
        folds[sizes[group] >= COMMON_ROWS] = -1
    asked = _thinned(np.arange(len(rows)), MAX_HELD_OUT_ROWS, task.seed)
    distances = np.zeros(len(rows))
    for fold in range(FOLDS):
        own = asked[folds[asked] == fold]
        if len(own) and (folds != fold).any():
            distances[own] = KnownRows.fit(values[folds != fold]).distances(values, own)
    return rows[asked], distances[asked]


def learn_attacks(task: Task, in_order: bool) -> KnownAttacks:
    classes = range(task.normal_count, task.classes)
    most = MAX_ROWS_PER_SIDE // len(classes)
    rows = np.sort(np.concatenate([_thinned(np.flatnonzero(task.labels == each), most, task.seed) for each in classes]))
    known = KnownRows.fit(task.records.values[rows])
    asked, distances = _held_out_distances(task, rows, in_order)
    common = max(known.least_radius, threshold_at(excess_levels(distances), RENAMED_RATE))
    by_class = (distances[task.labels[asked] == label] for label in classes)
    radii = [max(common, float(np.quantile(own, 1 - RENAMED_CLASS_RATE))) if len(own) else common for own in by_class]
    return KnownAttacks(known, radii)


def learn_rows(task: Task, decision: Decision, held_out_probabilities: Array) -> NormalRows:
    rows = _thinned(normal_rows_of(task), MAX_ROWS_PER_SIDE, task.seed)
    asked, distances = _held_out_distances(task, rows, task.ordered and not task.scattered)
    odds = attack_log_odds(held_out_probabilities[asked], task.normal_count)
    levels = excess_levels(distances)
    # Only a row that Unknown could turn into a false alarm counts.
    counts = (distances > threshold_at(levels, NEAR_RATE)) & ~decision.are_attacks(odds)
    weighted = np.where(counts, distances * doubt_weights(odds), 0)
    return NormalRows(KnownRows.fit(task.records.values[rows]), levels, excess_levels(weighted))


def _baseline_of(table: Table, rows: Array) -> TableBaseline:
    return replace(fit_baseline(table, rows).scorer, history=History())  # which only `learn --extend` needs


def learn_sequence(task: Task, table: Table) -> NormalSequence:
    """Rules that alarm on later normal rows are muted, and the process model's threshold is raised if it does."""
    records = replace(task.records, number=np.arange(len(task.records)))
    table = replace(table, records=records, labels=task.labels)
    normal = normal_rows_of(task)
    attacks_so_far = np.cumsum(task.labels >= task.normal_count)
    is_calm = attacks_so_far == attacks_so_far[np.maximum(records.number - AFTERMATH_ROWS, 0)]

    alarms: Counter[tuple[int, int]] = Counter()
    excess = []
    recent = normal[-MAX_CHECKED_ROWS:]
    cuts = [int(share * len(recent)) for share in CHECKED_SHARES]
    for start, end in pairwise(cuts):
        earlier = _baseline_of(table, recent[:start])
        detector = earlier.start()
        stretch = records[recent[start] : recent[end - 1] + 1]
        later = recent[start:end][earlier.knows(records.device[recent[start:end]])]
        places = later - recent[start]
        stretch_excess = detector.feed(stretch).novelty
        assert stretch_excess is not None
        broken = detector.rule_alarms()
        broken = broken[np.isin(broken["row"], places)]
        alarms.update(broken[broken["kind"] != NO_KIND][["kind", "address"]].tolist())
        excess.append(stretch_excess[np.setdiff1d(places[is_calm[later]], broken["row"])])
    most_alarms = max(1, MAX_RULE_RATE * (cuts[-1] - cuts[0]))
    muted = sorted(rule for rule, count in alarms.items() if count > most_alarms)
    baseline = replace(_baseline_of(table, normal), muted=muted)
    return NormalSequence(baseline, excess_levels(np.concatenate([[0.0], *excess]))).at_rate(DEFAULT_RATE)
