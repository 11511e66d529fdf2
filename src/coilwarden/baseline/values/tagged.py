"""What the tags say about values: the type of a point, and its limits."""

from __future__ import annotations

import numpy as np

from coilwarden.assets.tags import Tags
from coilwarden.base.arrays import Array
from coilwarden.baseline.values.bounds import BOUND
from coilwarden.baseline.values.evidence import ValueEvidence
from coilwarden.baseline.values.kinds import LIMIT
from coilwarden.traffic.devices import device_text, parse_device
from coilwarden.traffic.records import ABSENT
from coilwarden.traffic.views import FLOAT, FLOAT_SWAPPED, RAW


def tagged_views(tags: Tags, evidence: ValueEvidence) -> Array:
    """The view of each point, or ABSENT."""
    views = np.full(len(evidence.last_values), ABSENT, np.int8)
    typed: dict[tuple[str, int, int], list[tuple[int, int, int]]] = {}
    for (device, unit, area, block, address), tag in tags.points.items():
        if tag.view is not None:
            typed.setdefault((device, area, block), []).append((unit, address, tag.view))
    for group in evidence.groups if typed else ():
        span = group["span"]
        for unit, address, view in typed.get((device_text(group["ends"]["target"]), span["area"], span["block"]), ()):
            offset, inside = divmod(address - span["address"], span["step"])
            if unit in (ABSENT, group["unit"]) and not inside and 0 <= offset < span["count"]:
                views[span["first_value"] + offset] = view
    return views


def tagged_bounds(tags: Tags) -> Array:
    limited = {place: tag for place, tag in tags.points.items() if tag.has_limit}
    bounds = np.zeros(len(limited), BOUND)
    for bound, ((device, unit, area, block, address), tag) in zip(bounds, limited.items(), strict=True):
        limits = (-np.inf if tag.low is None else tag.low, np.inf if tag.high is None else tag.high)
        bound["low"], bound["high"] = sorted(limit / tag.scale for limit in limits)
        bound["device"] = parse_device(device)
        bound["unit"] = unit
        bound["area"] = area
        bound["block"] = block
        bound["address"] = address
        bound["coding"] = tag.view or RAW
    # A limit that was typed in decimals must not be missed by a float's last digit. A counter has no such digit.
    most_slack = np.where(np.isin(bounds["coding"], (FLOAT, FLOAT_SWAPPED)), np.inf, 0.5)
    bounds["floor"] = bounds["low"] - np.minimum(np.abs(bounds["low"]) * 1e-6, most_slack)
    bounds["ceiling"] = bounds["high"] + np.minimum(np.abs(bounds["high"]) * 1e-6, most_slack)
    bounds["channel"] = np.arange(len(bounds))
    bounds["kind"] = LIMIT
    bounds["severity"] = LIMIT.severity
    return bounds
