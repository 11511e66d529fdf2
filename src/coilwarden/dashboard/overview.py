"""The page to start a shift from."""

from __future__ import annotations

import heapq
from collections import Counter
from typing import Any

from starlette.responses import Response

from coilwarden.dashboard.assets import assets_of, role_text
from coilwarden.dashboard.visit import Visit
from coilwarden.report import drawings
from coilwarden.sensor.plant_facts import ACTIVITY_STEP_S
from coilwarden.sensor.store import Store
from coilwarden.traffic.hits import SEVERITIES
from coilwarden.traffic.records import SECOND_US

MAX_TOLD = 6  # of incidents, and of devices
DAY_S = 86_400
SPANS_S = {"day": DAY_S, "week": 7 * DAY_S, "month": 30 * DAY_S, "year": 365 * DAY_S}


def _incident_columns(store: Store, starts_s: range) -> dict[str, Any]:
    stacks = {each: store.counts_between(each * SECOND_US, (each + starts_s.step) * SECOND_US) for each in starts_s}
    return drawings.columns(starts_s, stacks, SEVERITIES)


def _packet_columns(activity: dict[int, int], starts_s: range) -> dict[str, Any]:
    packets: Counter[int] = Counter()
    for time_s, count in activity.items():
        if time_s >= starts_s.start:
            packets[time_s - time_s % starts_s.step] += count
    return drawings.columns(starts_s, {start_s: [count] for start_s, count in packets.items()}, ["packets"])


def _charts(store: Store, span_s: int) -> dict[str, Any]:
    """They end at the packets' own time, so that a replay shows too."""
    activity = store.fact("activity", dict[int, int]) or {}
    times_s = [*activity, *(time_us // SECOND_US for time_us in store.time_span_us() if time_us)]
    if not times_s:
        return {}

    def starts_s(length_s: int) -> range:
        return drawings.column_starts_s(max(min(times_s), max(times_s) - length_s), max(times_s), ACTIVITY_STEP_S)

    charts = {"incidents": _incident_columns(store, starts_s(span_s))}
    if activity:
        charts["packets"] = _packet_columns(activity, starts_s(DAY_S))
    return charts


def overview(visit: Visit) -> Response:
    assets = assets_of(visit.store)
    devices = assets.inventory.devices
    new = list(filter(assets.is_new, devices)) if assets.has_baseline else devices
    span = visit.choice("span", SPANS_S, "day")
    return visit.page(
        "overview",
        counts=visit.store.open_counts(),
        rows=visit.store.gravest_open(MAX_TOLD),
        charts=_charts(visit.store, SPANS_S[span]),
        span=span,
        spans=SPANS_S,
        assets=assets,
        new_count=len(new),
        newest=heapq.nlargest(MAX_TOLD, new, key=lambda device: device.first_us),
        role_text=role_text,
    )
