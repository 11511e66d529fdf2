"""What the tags say about values: the type of a point, and its limits."""

from __future__ import annotations

import numpy as np

from coilwarden.assets.tags import Tags
from coilwarden.base.arrays import Array
from coilwarden.baseline.values.bounds import BOUND
from coilwarden.baseline.values.kinds import LIMIT
from coilwarden.baseline.values.readings import Readings
from coilwarden.traffic.devices import device_text, parse_device
from coilwarden.traffic.records import ABSENT
from coilwarden.traffic.views import RAW


def tagged_views(tags: Tags, readings: Readings) -> Array:
    """The view of each point, or ABSENT."""
    views = np.full(len(readings.last_values), ABSENT, np.int64)
    typed: dict[tuple[str, int, int], list[tuple[int, int, int]]] = {}
    for (device, unit, area, block, address), tag in tags.points.items():
        if tag.view is not None:
            typed.setdefault((device, area, block), []).append((unit, address, tag.view))
    for group in readings.groups if typed else ():
        span = group["span"]
        for unit, address, view in typed.get((device_text(group["ends"]["target"]), span["area"], span["block"]), ()):
            if unit in (ABSENT, group["unit"]) and span["step"] == 1 and 0 <= address - span["address"] < span["count"]:
                views[span["first_value"] + address - span["address"]] = view
    return views


def tagged_bounds(tags: Tags) -> Array:
    rows: list[tuple] = []
    for (device, unit, area, block, address), tag in tags.points.items():
        if tag.low is not None or tag.high is not None:
            limits = (-np.inf if tag.low is None else tag.low, np.inf if tag.high is None else tag.high)
            low, high = sorted(limit / tag.scale for limit in limits)
            # A limit that was typed in decimals must not be missed by a float's last digit.
            floor, ceiling = low - abs(low) * 1e-6, high + abs(high) * 1e-6
            rows.append(
                (
                    parse_device(device),
                    address,
                    floor,
                    ceiling,
                    low,
                    high,
                    0,
                    unit,
                    block,
                    len(rows),
                    area,
                    tag.view or RAW,
                    LIMIT,
                    LIMIT.severity,
                )
            )
    return np.array(rows, BOUND)
