"""Where things go in timelines, charts and the plot of a value. The templates turn this into SVG."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from coilwarden.base.wording import moment, number_text
from coilwarden.incidents.incident import Event, Incident, ValuePlot
from coilwarden.traffic.hits import SEVERITIES
from coilwarden.traffic.records import SECOND_US

WIDTH = 1000
MAX_BARS = 60  # more would merge into one, so they are counted in columns
MAX_COLUMNS = 60
_TICK_STEPS_S = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 43_200, 86_400, 172_800, 604_800)
_COLUMN_STEPS_S = (*_TICK_STEPS_S[:7], 900, *_TICK_STEPS_S[9:])


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        share = (min(max(value, self.low), self.high) - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start), 1)


def _tick_pattern(step_s: int, span_s: float) -> str:
    if step_s >= 86_400:
        return "%Y-%m-%d"
    if span_s > 43_200:
        return "%d %b %H:%M"
    return "%H:%M" if step_s >= 60 else "%H:%M:%S"


def _time_axis(first_us: int, last_us: int, start: float) -> tuple[Scale, list[tuple[float, str]]]:
    room_us = max((last_us - first_us) // 40, SECOND_US)
    scale = Scale(max(0, first_us - room_us), last_us + room_us, start, WIDTH - 35)
    span_s = (scale.high - scale.low) / SECOND_US
    step_s = next((step for step in _TICK_STEPS_S if span_s <= 8 * step), math.ceil(span_s / 8 / 86_400) * 86_400)
    pattern = _tick_pattern(step_s, span_s)
    ticks_us = range(
        math.ceil(scale.low / SECOND_US / step_s) * step_s * SECOND_US, int(scale.high), step_s * SECOND_US
    )
    return scale, [(scale(at_us), moment(at_us).strftime(pattern)) for at_us in ticks_us]


def _levels(scale: Scale, most: int) -> list[float]:
    """Round values along a scale."""
    span = scale.high - scale.low
    power = 10 ** math.floor(math.log10(span / 4))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if span / (power * factor) <= most)
    return [at * step for at in range(math.ceil(scale.low / step), math.floor(scale.high / step) + 1)]


def column_starts_s(first_s: int, last_s: int, least_step_s: int = 1) -> range:
    """Round times that cut a period into columns."""
    needed_s = max(least_step_s, (last_s - first_s) / MAX_COLUMNS)
    step_s = next((step for step in _COLUMN_STEPS_S if step >= needed_s), math.ceil(needed_s / 86_400) * 86_400)
    return range(first_s // step_s * step_s, last_s + 1, step_s)


def columns(starts_s: range, stacks: Mapping[int, Sequence[int]], styles: Sequence[str]) -> dict[str, Any]:
    """`stacks` has a count for each style, by the start of its column. The last style is at the bottom."""
    step_s = starts_s.step
    first_s = min(starts_s[0], starts_s[-1] - MAX_COLUMNS // 3 * step_s)  # so that a few columns are not huge
    across, ticks = _time_axis(first_s * SECOND_US, (starts_s[-1] + step_s) * SECOND_US, 80)
    height = Scale(0, max([1, *map(sum, stacks.values())]), 110, 12)
    bars = []
    for start_s, counts in stacks.items():
        x = across(start_s * SECOND_US)
        width = round(max(1, across((start_s + step_s) * SECOND_US) - x - 2), 1)
        bottom = height(0)
        for style, count in reversed(list(zip(styles, counts, strict=True))):
            if count:
                tall = round(max(2, height(0) - height(count)), 1)  # one grave incident shows among thousands
                bottom = round(bottom - tall, 1)
                bars.append((style, count, start_s, x, bottom, width, tall))
    levels = [(height(level), number_text(level)) for level in _levels(height, 3) if level % 1 == 0]
    return {"bars": bars, "ticks": ticks, "levels": levels, "step_s": step_s}


def severity_columns(happenings: Sequence[Incident | Event]) -> dict[str, Any]:
    """By when they began."""
    times_s = [each.first_us // SECOND_US for each in happenings]
    starts_s = column_starts_s(min(times_s), max(times_s))
    stacks: dict[int, list[int]] = defaultdict(lambda: [0] * len(SEVERITIES))
    for each, time_s in zip(happenings, times_s, strict=True):
        stacks[time_s - time_s % starts_s.step][each.level] += 1
    return columns(starts_s, stacks, SEVERITIES)


def trend(values: list[float]) -> str:
    """The points of a line in a box of 120 by 24."""
    room = 0 if min(values) < max(values) else abs(values[0]) or 1
    height = Scale(min(values) - room, max(values) + room, 22, 2)
    across = Scale(0, len(values) - 1, 0, 120)
    return " ".join(f"{across(at)},{height(value)}" for at, value in enumerate(values))


def timeline(timed: Sequence[Incident | Event], lanes_by: str) -> dict[str, Any]:
    """With a lane for each "severity" or each "kind", the gravest first."""
    names = dict.fromkeys(getattr(each, lanes_by) for each in sorted(timed, key=lambda each: -each.level))
    lanes = {name: 22 + 30 * at for at, name in enumerate(names)}
    left = 30 + 11 * max(map(len, names))
    scale, ticks = _time_axis(min(each.first_us for each in timed), max(each.last_us for each in timed), left)
    bars = [
        (each, scale(each.first_us) - 3, scale(each.last_us) - scale(each.first_us) + 6, lanes[getattr(each, lanes_by)])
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
        "levels": [(height(level), number_text(level)) for level in _levels(height, 6)],
        "band": (top, max(1.5, bottom - top)),
        "flagged": (across(incident.first_us) - 1, across(incident.last_us) - across(incident.first_us) + 2),
        "clipped": min(plot.values) < height.low or max(plot.values) > height.high,
    }
