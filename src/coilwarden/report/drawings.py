"""Where things go in the timeline, the map and the plot of a value. The templates turn this into SVG."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

from coilwarden.assets.inventory import Inventory
from coilwarden.base.wording import moment, number_text
from coilwarden.incidents.incident import Incident, ValuePlot
from coilwarden.traffic.hits import SEVERITIES
from coilwarden.traffic.records import SECOND_US

WIDTH = 1000
MAX_MAPPED_DEVICES = 60
_TICK_STEPS_S = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 43_200, 86_400, 172_800, 604_800)
_NODE_WIDTH, _NODE_PITCH = 230, 50


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        share = (min(max(value, self.low), self.high) - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start), 1)


def _time_axis(first_us: int, last_us: int, start: float) -> tuple[Scale, list[tuple[float, str]]]:
    room_us = max((last_us - first_us) // 40, SECOND_US)
    scale = Scale(max(0, first_us - room_us), last_us + room_us, start, WIDTH - 35)
    span_s = (scale.high - scale.low) / SECOND_US
    step_s = next((step for step in _TICK_STEPS_S if span_s <= 8 * step), math.ceil(span_s / 8 / 86_400) * 86_400)
    pattern = (
        "%Y-%m-%d"
        if step_s >= 86_400
        else "%d %b %H:%M"
        if span_s > 43_200
        else "%H:%M"
        if step_s >= 60
        else "%H:%M:%S"
    )
    ticks_us = range(
        math.ceil(scale.low / SECOND_US / step_s) * step_s * SECOND_US, int(scale.high), step_s * SECOND_US
    )
    return scale, [(scale(at_us), moment(at_us).strftime(pattern)) for at_us in ticks_us]


def timeline(incidents: list[Incident]) -> dict[str, Any] | None:
    timed = [incident for incident in incidents if incident.first_us]
    if not timed:
        return None
    scale, ticks = _time_axis(min(each.first_us for each in timed), max(each.last_us for each in timed), 80)
    lanes = {
        name: 22 + 30 * at
        for at, name in enumerate(name for name in reversed(SEVERITIES) if any(each.severity == name for each in timed))
    }
    bars = [
        (each, scale(each.first_us) - 3, scale(each.last_us) - scale(each.first_us) + 6, lanes[each.severity])
        for each in timed
    ]
    return {"lanes": lanes, "ticks": ticks, "bars": bars, "bottom": 12 + 30 * len(lanes)}


def value_plot(plot: ValuePlot, incident: Incident) -> dict[str, Any]:
    """A value far out is drawn at the edge, or it would flatten all the others."""
    limits = [end for end in (plot.low, plot.high) if end is not None]
    if plot.predicted:
        limits = [min(low for low, _ in plot.predicted), max(high for _, high in plot.predicted)]
    low, high = min(plot.values + limits), max(plot.values + limits)
    if len(limits) == 2 and (reach := 4 * (limits[1] - limits[0])):
        low, high = max(low, limits[0] - reach), min(high, limits[1] + reach)
    room = (high - low) / 12 or abs(high) / 10 or 1
    height = Scale(low - room, high + room, 190, 10)
    last_us = plot.times_us[-1]
    across, ticks = _time_axis(plot.times_us[0], max(last_us, incident.first_us), 80)
    steps = [f"H{across(time_us)}V{height(value)}" for time_us, value in zip(plot.times_us, plot.values, strict=True)]
    power = 10 ** math.floor(math.log10((height.high - height.low) / 4))
    step = next(power * factor for factor in (1, 2, 5, 10) if (height.high - height.low) / (power * factor) <= 6)
    levels = [at * step for at in range(math.ceil(height.low / step), math.floor(height.high / step) + 1)]
    top, bottom = (
        height(math.inf if plot.high is None else plot.high),
        height(-math.inf if plot.low is None else plot.low),
    )
    moments = list(zip(map(across, plot.times_us), plot.predicted, strict=False))
    outline = [(x, high) for x, (_, high) in moments] + [(x, low) for x, (low, _) in reversed(moments)]
    return {
        "predicted": " ".join(f"{x},{height(value)}" for x, value in outline),
        "path": f"M{across(plot.times_us[0])},{height(plot.values[0])}{''.join(steps)}H{across.end}",
        "ticks": ticks,
        "levels": [(height(level), number_text(level)) for level in levels],
        "band": (top, max(1.5, bottom - top)),
        "flagged": (across(incident.first_us) - 1, across(incident.last_us) - across(incident.first_us) + 2),
        "clipped": min(plot.values) < height.low or max(plot.values) > height.high,
    }


def network_map(inventory: Inventory, incidents: list[Incident]) -> dict[str, Any] | None:
    """Clients on the left and servers on the right, with the devices of incidents kept first."""
    alarms = {
        (event.source, event.target): each for each in reversed(incidents) for event in each.events if event.is_alert
    }
    devices = {device.address: device for device in inventory.devices}
    links = {
        (link.source, link.target): link.industrial
        for link in sorted(inventory.links, key=lambda link: link.industrial)
    }
    for source, target in alarms:
        if source and target and (target, source) not in links:
            links.setdefault((source, target), False)
    links = {
        pair: industrial for pair, industrial in links.items() if set(pair) <= devices.keys() and pair[0] != pair[1]
    }
    weight, balance = Counter[str](), Counter[str]()
    for (source, target), industrial in links.items():
        alarmed = (source, target) in alarms or (target, source) in alarms
        weight.update(dict.fromkeys((source, target), 10_000 * alarmed + 10 * industrial + 1))
        balance.update({source: 1 + 10 * industrial, target: -1 - 10 * industrial})
    shown = {address for address, _ in weight.most_common(MAX_MAPPED_DEVICES)}
    if not shown:
        return None
    columns = [
        [each for each in devices if each in shown and (balance[each] > 0) == is_client] for is_client in (True, False)
    ]
    height = _NODE_PITCH * max(map(len, columns))
    places = {
        address: (x, height * (at + 0.5) / len(column))
        for x, column in zip((70, WIDTH - 70 - _NODE_WIDTH), columns, strict=True)
        for at, address in enumerate(column)
    }
    edges = []
    for (source, target), industrial in links.items():
        if source in shown and target in shown:
            (x1, y1), (x2, y2) = places[source], places[target]
            x1, x2 = (x + _NODE_WIDTH * (x < WIDTH / 2) for x in (x1, x2))
            bend = WIDTH / 2 if x1 != x2 else x1 + (90 if x1 < WIDTH / 2 else -90)
            incident = alarms.get((source, target)) or alarms.get((target, source))
            style = "alarm" if incident else "industrial" if industrial else "other"
            edges.append(
                (style, f"M{x1},{y1:.0f}C{bend},{y1:.0f} {bend},{y2:.0f} {x2},{y2:.0f}", f"{source} to {target}")
            )
    culprits = {source for source, _ in alarms}
    nodes = [(devices[address], x, round(y), address in culprits) for address, (x, y) in places.items()]
    edges.sort(key=lambda edge: ("other", "industrial", "alarm").index(edge[0]))
    return {
        "nodes": nodes,
        "edges": edges,
        "height": height,
        "node_width": _NODE_WIDTH,
        "left_out": len(weight) - len(shown),
    }
