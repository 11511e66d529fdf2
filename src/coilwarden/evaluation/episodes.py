"""Measures in an operator's terms: which attacks were noticed, how soon, and false incidents a day."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.evaluation import time_aware
from coilwarden.evaluation.runs import Outcome, per_seed
from coilwarden.tables.dates import DAY_S
from coilwarden.tables.schema import Table

GAP_ROWS = 1  # by default, only rows that directly follow each other form one attack or one incident


@dataclass(frozen=True)
class _Sequence:
    """The test rows of one model and one run, in time order."""

    rows: Array
    places: Array  # in the time order of the whole table, so that unlabelled rows keep attacks apart
    flagged: Array
    seed: int | None

    def bursts(self, marked: Array, gap_rows: int) -> list[Array]:
        at = np.flatnonzero(marked)
        return np.split(at, np.flatnonzero(np.diff(self.places[at]) > gap_rows) + 1) if len(at) else []


def _sequences(table: Table, outcomes: list[Outcome]) -> Iterator[_Sequence]:
    place = np.argsort(table.time_order())
    for outcome in outcomes:
        flagged = outcome.flagged(table.classes.normal_count)
        order = np.argsort(place[outcome.rows])
        cuts: Any = [] if table.run_of is None else np.flatnonzero(np.diff(table.run_of[outcome.rows[order]])) + 1
        for part in np.split(order, cuts):
            rows = outcome.rows[part]
            yield _Sequence(rows, place[rows], flagged[part], outcome.facts.get("seed"))


def _attack(table: Table, sequence: _Sequence, episode: Array) -> dict[str, Any]:
    rows = sequence.rows[episode]
    flagged = sequence.flagged[episode]
    found = bool(flagged.any())
    first = flagged.argmax()
    time_s = table.records.time_s
    return {
        "class": table.classes.names[table.labels[rows[0]]],
        "first_row": int(rows[0]) + 1,
        "last_row": int(rows[-1]) + 1,
        "rows": len(rows),
        "seed": sequence.seed,
        "found": found,
        "delay_rows": int(sequence.places[episode[first]] - sequence.places[episode[0]]) if found else None,
        "delay_s": float(time_s[rows[first]] - time_s[rows[0]]) if found and table.schema.time else None,
        "share_covered": float(flagged.mean()),
    }


def _quantile(attacks: list[dict[str, Any]], key: str, share: float) -> float | None:
    values = [attack[key] for attack in attacks if attack[key] is not None]
    return float(np.quantile(values, share)) if values else None


def episode_measures(table: Table, outcomes: list[Outcome], gap_rows: int = GAP_ROWS) -> dict[str, Any]:
    """An episode is a burst of one attack class. A false incident is a burst of flagged rows that holds no attack."""
    attacks: list[dict[str, Any]] = []
    false_incidents = 0
    span_s = 0.0
    for sequence in _sequences(table, outcomes):
        truth = table.labels[sequence.rows]
        is_attack = truth >= table.classes.normal_count
        episodes = [each for label in np.unique(truth[is_attack]) for each in sequence.bursts(truth == label, gap_rows)]
        attacks += [_attack(table, sequence, episode) for episode in sorted(episodes, key=lambda at: at[0])]
        false_incidents += sum(not is_attack[alarm].any() for alarm in sequence.bursts(sequence.flagged, gap_rows))
        span_s += float(np.ptp(table.records.time_s[sequence.rows]))
    missed = Counter(attack["class"] for attack in attacks if not attack["found"])
    return {
        "found": per_seed(len(attacks) - missed.total(), outcomes),
        "missed": per_seed(missed.total(), outcomes),
        "missed_by_class": {name: per_seed(count, outcomes) for name, count in missed.items()},
        "median_delay_s": _quantile(attacks, "delay_s", 0.5),
        "p90_delay_s": _quantile(attacks, "delay_s", 0.9),
        "median_delay_rows": _quantile(attacks, "delay_rows", 0.5),
        "p90_delay_rows": _quantile(attacks, "delay_rows", 0.9),
        "false_incidents": per_seed(false_incidents, outcomes),
        "false_incidents_per_day": false_incidents * DAY_S / span_s if span_s and table.schema.time else None,
        "attacks": attacks,
    }


def time_aware_measures(table: Table, outcomes: list[Outcome]) -> dict[str, Any] | None:
    """None unless both attacks and normal rows were tested."""
    timelines = [
        time_aware.Timeline(
            table.labels[sequence.rows] >= table.classes.normal_count,
            sequence.flagged,
            np.append(False, np.diff(sequence.places) == 1),
        )
        for sequence in _sequences(table, outcomes)
    ]
    together = time_aware.Timeline.concat(timelines)
    if together.attack.all() or not together.attack.any():
        return None
    return {
        "batadal_s": time_aware.batadal_s(together),
        "etapr": time_aware.etapr(together),
        "affiliation": time_aware.affiliation(timelines),
    }
