"""Measures in an operator's terms: attacks noticed, how soon, and false incidents a day."""

from typing import Any

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.evaluation.runs import Outcome
from coilwarden.tables.dates import DAY_S
from coilwarden.tables.schema import Table

GAP_RECORDS = 100  # rows further apart than this belong to different episodes


def _bursts(positions: Array) -> list[Array]:
    return np.split(positions, np.flatnonzero(np.diff(positions) > GAP_RECORDS) + 1) if len(positions) else []


def episode_measures(table: Table, outcomes: list[Outcome]) -> dict[str, Any]:
    """An episode is a burst of one attack class. It is found if any of its rows is called an attack of any class."""
    place, normal_count = np.argsort(table.time_order()), table.classes.normal_count
    delays_s: list[float] = []
    missed: dict[str, int] = {}
    false_incidents, span_s = 0, 0.0
    for outcome in outcomes:
        order = np.argsort(place[outcome.rows])
        rows, flagged = outcome.rows[order], outcome.flagged(normal_count)[order]
        truth, time_s = table.labels[rows], table.records.time_s[rows]
        for label in np.unique(truth[truth >= normal_count]):
            for episode in _bursts(np.flatnonzero(truth == label)):
                if len(noticed := episode[flagged[episode]]):
                    delays_s.append(float(time_s[noticed[0]] - time_s[episode[0]]))
                else:
                    name = table.classes.names[label]
                    missed[name] = missed.get(name, 0) + 1
        false_incidents += len(_bursts(np.flatnonzero(flagged & (truth < normal_count))))
        span_s += float(time_s[-1] - time_s[0])
    return {
        "found": len(delays_s),
        "missed": sum(missed.values()),
        "missed_by_class": missed,
        "median_delay_s": float(np.median(delays_s)) if delays_s else None,
        "p90_delay_s": float(np.quantile(delays_s, 0.9)) if delays_s else None,
        "false_incidents": false_incidents,
        "false_incidents_per_day": false_incidents * DAY_S / span_s if span_s else None,
    }
