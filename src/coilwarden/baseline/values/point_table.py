"""What was learned about each point, as the table that engineers fill in and give back as tags."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from coilwarden.assets.asset_list import device_table
from coilwarden.assets.inventory import Inventory
from coilwarden.assets.tags import COLUMNS, Tags
from coilwarden.base.arrays import Array
from coilwarden.base.lazy import pl
from coilwarden.baseline.values.channels import channel_addresses
from coilwarden.baseline.values.rules import ValueRules
from coilwarden.tables.records import LARGE_VALUE
from coilwarden.traffic.devices import device_text
from coilwarden.traffic.point_names import name_of
from coilwarden.traffic.records import ABSENT, AREAS, NAMED_POINT
from coilwarden.traffic.views import FLOAT_SWAPPED, SWAPPED_VIEWS, VIEW_TYPES

PART_POINTS = 20_000
POINT_PLACE = ["device", "unit", "area", "block", "address"]


def _as_printed(values: Array) -> pl.Series:
    """0.1 and not 0.10000000149, but every digit of a large number."""
    exact = pl.Series(np.ascontiguousarray(values))
    short = exact.cast(pl.Float32).cast(pl.String).cast(pl.Float64)
    return exact.zip_with(exact.abs() >= LARGE_VALUE, short)


def point_table(rules: ValueRules, rows_of_groups: Array | None = None) -> pl.DataFrame:
    """A row for each point, in the columns of a tags file and with what was learned beside them."""
    groups = rules.groups
    chosen = np.arange(len(groups)) if rows_of_groups is None else rows_of_groups
    channels = rules.whole_channels(chosen)
    of = channels["group"]
    devices = pl.Series([device_text(each) for each in groups["ends"]["target"][chosen].tolist()], dtype=pl.String)
    spans = {name: groups["span"][name][of] for name in ("area", "block", "written")}
    confidence = np.where(channels["direction"] != 0, 0, 1 + channels["sure"])
    rows: dict[str, Any] = {
        "device": devices.gather(np.searchsorted(chosen, of)),
        "unit": pl.Series(groups["unit"][of]).replace(ABSENT, None),
        "area": pl.Series(AREAS).gather(spans["area"]),
        "block": pl.Series(spans["block"]).replace(0, None),
        "address": channel_addresses(groups, channels),
        "type": pl.Series(VIEW_TYPES).gather(channels["coding"].copy()).replace("", None),
        "word_order": pl.Series([None, "little"]).gather((channels["coding"] == FLOAT_SWAPPED).astype(np.int8)),
        "access": pl.Series(["read", "written"]).gather(spans["written"]),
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


def _with_names(points: pl.DataFrame) -> pl.DataFrame:
    """Addresses as text, which for some points is their name."""
    named = (points["area"] == AREAS[NAMED_POINT]).arg_true()
    names = pl.Series([name_of(address) for address in points["address"].gather(named)], dtype=pl.String)
    return points.with_columns(address=points["address"].cast(pl.String).scatter(named, names))


class PointListing:
    """A plant's devices and points as tables. It works on a few devices at a time, which bounds its memory."""

    def __init__(self, inventory: Inventory, rules: ValueRules, tags: Tags) -> None:
        self._rules = rules
        self._tags = tags
        self._devices = device_table(inventory.devices)
        self._has_names = bool((rules.groups["span"]["area"] == NAMED_POINT).any())

    @cached_property
    def _ranks(self) -> Array:
        """Of each group's device, in the order in which the devices are listed."""
        listed = {device: place for place, device in enumerate(self._devices["device"])}
        texts = [device_text(each) for each in self._rules.groups["ends"]["target"].tolist()]
        ordered = sorted(set(texts), key=lambda text: (listed.get(text, -1), text))
        ranks = {text: rank for rank, text in enumerate(ordered)}
        return np.array([ranks[text] for text in texts], np.int64)

    def _parts(self) -> list[Array]:
        """The groups of a few whole devices each, in order."""
        counts = np.bincount(self._ranks, self._rules.groups["span"]["count"])
        part_of = (np.cumsum(counts) // PART_POINTS)[self._ranks]
        return [np.flatnonzero(part_of == part) for part in np.unique(part_of).tolist() or [0]]

    def _points(self, part: Array) -> pl.DataFrame:
        points = point_table(self._rules, part)
        points = _tagged(points, self._tags) if self._tags.points else points
        return _with_names(points) if self._has_names else points

    def _count(self, part: Array) -> int:
        groups, channels = self._rules.groups, self._rules.whole_channels(part)
        of = channels["group"]
        places = [self._ranks[of], groups["unit"][of], groups["span"]["area"][of], groups["span"]["block"][of]]
        places.append(channel_addresses(groups, channels))
        return int(np.diff(np.take(places, np.lexsort(places), axis=1)).any(0).sum()) + (len(of) > 0)

    def _in_order(self, points: pl.DataFrame) -> pl.DataFrame:
        keys = [pl.col("device", "unit", "area", "block")]
        if self._has_names:  # less an array's index, so that numbers keep their order
            is_named = pl.col("area") == AREAS[NAMED_POINT]
            keys.append(pl.when(is_named).then("address").str.replace(r"(\[\d+\]|\b\d+)$", ""))
        return points.sort(self._device_order(), *keys, maintain_order=True)

    def _device_order(self) -> pl.Expr:
        devices = self._devices["device"]
        return pl.col("device").replace_strict(devices, pl.int_range(len(devices), eager=True), default=-1)

    def _as_tags(self, parts: list[pl.DataFrame]) -> pl.DataFrame:
        table = pl.concat([self._devices, self._in_order(pl.concat(parts))], how="diagonal")
        table = table.sort(self._device_order(), maintain_order=True)
        table = table.with_columns(pl.lit(None, pl.String).alias(name) for name in COLUMNS if name not in table.columns)
        return table.select(*COLUMNS, pl.exclude(list(COLUMNS)))

    def whole(self) -> pl.DataFrame:
        """A row for each device, then its points: the file to fill in and give back as tags."""
        return self._as_tags([self._points(part) for part in self._parts()])

    def shortened(self, most: int) -> tuple[pl.DataFrame, int]:
        """The same with fewer points, among them the first `most` if those that change come first; and their count."""
        tables: list[pl.DataFrame] = []
        for part in self._parts():
            may_change = self._rules.channels["changes"][self._rules.numbers_of(part)].any()
            if may_change or not tables or sum(map(len, tables)) < most:
                points = self._in_order(self._points(part))
                tables.append(points.sort(points["changes"] == 0, maintain_order=True).head(most))
            if sum((table["changes"] > 0).sum() for table in tables) >= most:
                break
        return self._as_tags(tables), sum(map(self._count, self._parts()))
