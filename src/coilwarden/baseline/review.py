"""What an engineer should check about a baseline: how far it can be trusted, and what an extension changed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from coilwarden.assets.census import MATURE_US
from coilwarden.assets.inventory import rare_writers, take_inventory
from coilwarden.assets.tags import Tags
from coilwarden.base.lazy import pl
from coilwarden.base.wording import duration_text, listed, number_text
from coilwarden.baseline.values.channels import MATURE_S
from coilwarden.baseline.values.point_table import POINT_PLACE, point_table
from coilwarden.baseline.values.rules import ValueRules
from coilwarden.traffic.devices import device_text
from coilwarden.traffic.names import points_name
from coilwarden.traffic.records import AREAS, SECOND_US
from coilwarden.wire.services import port_map

if TYPE_CHECKING:
    from coilwarden.baseline.plant import PlantBaseline

MAX_LISTED = 20


def _first(lines: Sequence[str], what: str) -> list[str]:
    if len(lines) <= MAX_LISTED:
        return list(lines)
    return [*lines[:MAX_LISTED], f"... and {len(lines) - MAX_LISTED:,} more {what}"]


def cautions(baseline: PlantBaseline) -> Iterator[str]:
    census, warnings = baseline.census, baseline.learning.warnings
    watched = duration_text(census.listened_us / SECOND_US)
    if not baseline.learning.finished:
        yield "A sensor is still learning this baseline."
    if census.listened_us < MATURE_US:
        yield (
            f"Too little traffic: {watched}. New masters and gross departures raise alerts, but most of what a "
            "known device does for the first time is only a note. Learn on a day or more, or add to it with --extend."
        )
    elif census.listened_us < 4 * MATURE_S * SECOND_US:
        yield f"This is {watched} of traffic. What the plant does daily or weekly will look new; add it with --extend."
    if census.listened_us >= MATURE_US and (brief := census.briefly_watched()):
        devices = [f"{device_text(each)} ({duration_text(time_us / SECOND_US)})" for each, time_us in brief.items()]
        yield (
            f"Too little traffic of {listed(devices, MAX_LISTED)}: most of what a known master asks there for the "
            "first time is only a note. Add more with --extend."
        )
    if not census.timings["protocol"].any():
        yield "No industrial request was decoded, so only connections were learned."
    if warnings:
        yield "The built-in checks found these. Dangerous commands stay alerts; leave the rest out with --exclude."
        yield from (f"  {line}" for line in _first(warnings, "incidents"))
    if writers := rare_writers(census):
        yield "Check these rare writers, which are now taken as normal. Drop any that is not with --exclude HOST."
        yield from (f"  {line}" for line in _first(writers, "writers"))


def _point_name(row: dict[str, Any]) -> str:
    return points_name(AREAS.index(row["area"]), row["block"] or 0, row["address"])


def value_changes(before: ValueRules, after: ValueRules, field_names: Sequence[str] = ()) -> list[str]:
    points = point_table(after).join(
        point_table(before), POINT_PLACE, "left", suffix="_was", nulls_equal=True, maintain_order="left"
    )
    new = points["seen_low_was"].null_count()
    wider = points.filter(
        (pl.col("seen_low") < pl.col("seen_low_was")) | (pl.col("seen_high") > pl.col("seen_high_was"))
    )
    lines = [
        (field_names[row["address"]] if field_names else f"{row['device']} {_point_name(row)}")
        + ": {} to {}, was {} to {}".format(
            *(number_text(row[f"seen_{end}"]) for end in ("low", "high", "low_was", "high_was"))
        )
        for row in wider.iter_rows(named=True)
    ]
    widened = _first([f"Wider range: {line}" for line in lines], "ranges")
    return [f"New points: {new:,}", *widened] if new else widened


def changes(before: PlantBaseline, after: PlantBaseline) -> list[str]:
    def facts(baseline: PlantBaseline) -> dict[str, list[str]]:
        inventory = take_inventory(baseline.census, port_map(after.learning.ports), Tags())
        return {
            "device": [each.address for each in inventory.devices],
            "link": [f"{each.source} to {each.target} on {each.service}" for each in inventory.links],
            "permission": [
                f"{each.master} may {each.operation} on {each.device}: {', '.join(each.functions)}"
                + (f" ({each.points})" if each.points else "")
                for each in inventory.permissions
            ],
        }

    lines, earlier = [], facts(before)
    for what, now in facts(after).items():
        known = set(earlier[what])
        lines += _first([f"New {what}: {each}" for each in now if each not in known], f"{what}s")
    lines += value_changes(ValueRules(before.readings), ValueRules(after.readings))
    return lines or ["Nothing new was learned."]
