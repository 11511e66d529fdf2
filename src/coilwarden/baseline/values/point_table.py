"""What was learned about each point, as the table that engineers fill in and give back as tags."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from coilwarden.assets.asset_list import device_table
from coilwarden.assets.inventory import Inventory, pair_texts
from coilwarden.assets.tags import COLUMNS, Tags
from coilwarden.base.arrays import Array
from coilwarden.baseline.values.channels import channel_addresses
from coilwarden.baseline.values.rules import ValueRules
from coilwarden.tables.records import LARGE_VALUE
from coilwarden.traffic.point_names import name_of
from coilwarden.traffic.records import ABSENT, AREAS, NAMED_POINT
from coilwarden.traffic.views import FLOAT_SWAPPED, SWAPPED_VIEWS, VIEW_TYPES

POINT_PLACE = ["device", "unit", "area", "block", "address"]


def _as_printed(values: Array) -> pl.Series:
    """0.1 and not 0.10000000149, but every digit of a large number."""
    exact = pl.Series(np.ascontiguousarray(values))
    short = exact.cast(pl.Float32).cast(pl.String).cast(pl.Float64)
    return exact.zip_with(exact.abs() >= LARGE_VALUE, short)


def point_table(rules: ValueRules) -> pl.DataFrame:
    """A row for each point, in the columns of a tags file and with what was learned beside them."""
    channels = rules.channels
    groups = rules.groups
    of = channels["group"]
    spans = groups["span"][of]
    confidence = np.where(channels["direction"] != 0, 0, 1 + channels["sure"])
    rows: dict[str, Any] = {
        "device": pl.Series([device for _, device in pair_texts(groups["ends"])], dtype=pl.String).gather(of.copy()),
        "unit": pl.Series(groups["unit"][of]).replace(ABSENT, None),
        "area": pl.Series(AREAS).gather(spans["area"].copy()),
        "block": pl.Series(spans["block"].copy()).replace(0, None),
        "address": channel_addresses(groups, channels),
        "type": pl.Series(VIEW_TYPES).gather(channels["coding"].copy()).replace("", None),
        "word_order": pl.Series([None, "little"]).gather((channels["coding"] == FLOAT_SWAPPED).astype(np.int8)),
        "access": pl.Series(["read", "written"]).gather(spans["written"].copy()),
        **{f"seen_{end}": _as_printed(channels[end]) for end in ("low", "high")},
        "step": pl.Series(channels["step"].astype(np.float32)).replace(0, None),
        "readings": groups["readings"][of],
        "changes": channels["changes"].copy(),
        "range_check": pl.Series(["counter", "note", "alarm"]).gather(confidence),
    }
    merged = (
        pl.col("type", "word_order", "step", "range_check").sort_by("readings").last(),
        pl.col("access").unique().sort().str.join(" and "),
        pl.min("seen_low"),
        pl.max("seen_high"),
        pl.sum("readings", "changes"),
    )
    return pl.DataFrame(rows).group_by(POINT_PLACE).agg(merged).sort(POINT_PLACE).select(list(rows))


def _tagged(points: pl.DataFrame, tags: Tags) -> pl.DataFrame:
    """With what the tags already say, and in their units."""
    places = points.select("device", pl.col("unit").fill_null(ABSENT), "area", pl.col("block").fill_null(0), "address")
    found = [tags.of(device, unit, AREAS.index(area), *rest) for device, unit, area, *rest in places.rows()]
    kinds = {"name": pl.String, "units": pl.String, "low": pl.Float64, "high": pl.Float64, "scale": pl.Float64}
    points = points.with_columns(
        pl.Series(name, [getattr(tag, name) for tag in found], kind) for name, kind in kinds.items()
    )
    types = pl.Series([None if tag.view is None else VIEW_TYPES[tag.view] for tag in found], dtype=pl.String)
    swapped = pl.Series(["little" if tag.view in SWAPPED_VIEWS else None for tag in found], dtype=pl.String)
    return points.with_columns(
        (pl.col("seen_low", "seen_high") * pl.col("scale")).round_sig_figs(14),
        pl.col("step") * pl.col("scale").cast(pl.Float32),
        pl.col("scale").replace(1, None),
        type=pl.coalesce(types, "type"),
        word_order=pl.coalesce(swapped, "word_order"),
    )


def tags_table(inventory: Inventory, rules: ValueRules, tags: Tags) -> pl.DataFrame:
    """A row for each device, then its points: the file to fill in and give back as tags."""
    points = _tagged(point_table(rules), tags) if tags.points else point_table(rules)
    if AREAS[NAMED_POINT] in points["area"]:
        places = points.select("area", "address").rows()
        addresses = [name_of(address) if area == AREAS[NAMED_POINT] else str(address) for area, address in places]
        array_name = pl.col("address").str.replace(r"(\[\d+\]|\b\d+)$", "")  # so numbers keep their order
        points = points.with_columns(address=pl.Series(addresses))
        points = points.sort("device", "unit", "area", "block", array_name, maintain_order=True)
    devices = device_table(inventory.devices)
    order = pl.col("device").replace_strict(devices["device"], range(len(devices)), default=-1)
    table = pl.concat([devices, points], how="diagonal").sort(order, maintain_order=True)
    table = table.with_columns(pl.lit(None, pl.String).alias(name) for name in COLUMNS if name not in table.columns)
    return table.select(*COLUMNS, pl.exclude(list(COLUMNS)))
