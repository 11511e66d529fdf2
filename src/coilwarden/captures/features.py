"""Messages and flows as the frames that classifiers read. No network address and no clock time is a feature."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from coilwarden.base.arrays import Array, joined_ranges
from coilwarden.base.lazy import pl
from coilwarden.traffic.names import points_name
from coilwarden.traffic.records import ABSENT, SECOND_US, Flows, Traffic
from coilwarden.wire.flows.columns import DIALECTS

MAX_POINT_COLUMNS = 48
TIME, DEVICE = "time", "device"
Point = tuple[int, int, int, int]  # written, area, block, address
_RENAMED = {"Total TCP Flow Time": "Total Connection Flow Time"}  # in the published corrected data


def _values(traffic: Traffic) -> pl.DataFrame:
    """A row for each value whose point is known."""
    messages = traffic.messages
    owners = np.repeat(np.arange(len(messages)), messages["spans"])
    spans = traffic.spans[joined_ranges(messages["first_span"], messages["spans"])]
    placed = (spans["first_value"] != ABSENT) & (spans["address"] != ABSENT)
    spans, owners = spans[placed], owners[placed]
    counts = spans["count"]
    columns = {
        name: np.repeat(spans[name], counts).astype(np.int64) for name in ("written", "area", "block", "address")
    }
    columns["address"] += joined_ranges(0 * counts, counts) * np.repeat(spans["step"], counts)
    values = traffic.values[joined_ranges(spans["first_value"], counts)]
    return pl.DataFrame({**columns, "row": np.repeat(owners, counts), "value": values})


def liveliest_points(traffic: Traffic) -> list[Point]:
    """Those that get a column each: first the written ones, then those that are read most and vary."""
    points = _values(traffic).group_by("written", "area", "block", "address")
    points_by_use = points.agg(varies=pl.col("value").n_unique() > 1, rows=pl.len())
    ranked = points_by_use.sort(
        "varies", "written", "rows", "area", "block", "address", descending=[True] * 3 + [False] * 3
    )
    return sorted(ranked.head(MAX_POINT_COLUMNS).drop("varies", "rows").rows())


def message_frame(traffic: Traffic, points: Sequence[Point]) -> pl.DataFrame:
    messages = traffic.messages

    def optional(values: Array, present: Array | None = None) -> Array:
        return np.where(values != ABSENT if present is None else present, values, np.nan)

    has_points, device = messages["spans"] > 0, messages["ends"]["target"]
    first = (
        traffic.spans[messages["first_span"] * has_points]
        if len(traffic.spans)
        else np.zeros(len(messages), traffic.spans.dtype)
    )
    columns = {
        **{name: messages[name].astype(float) for name in ("protocol", "request", "operation", "fault", "length")},
        **{name: optional(messages[name]) for name in ("function", "subfunction", "unit", "exception")},
        **{f"first {name}": optional(first[name], has_points) for name in ("area", "address", "count")},
        "response delay": optional(messages["response_us"] / SECOND_US, messages["request_number"] > 0),
    }
    wanted = pl.DataFrame(list(points), dict.fromkeys(("written", "area", "block", "address"), pl.Int64), orient="row")
    found = _values(traffic).join(wanted.with_row_index("column"), wanted.columns, maintain_order="left")
    values = np.full((len(points), len(messages)), np.nan)
    values[found["column"].to_numpy(), found["row"].to_numpy()] = found["value"].to_numpy()
    for (written, *place), own in zip(points, values, strict=True):
        columns[f"{points_name(*place)}{' as written' * written}"] = own
    return pl.DataFrame({TIME: messages["time_us"] / SECOND_US, DEVICE: device["high"] ^ device["low"], **columns})


def flow_columns_for(names: Sequence[str], dialect: str) -> dict[str, str | None]:
    """The dialect's column for each of a model's, however that is spelled."""
    from coilwarden.tables.frames import find_column

    return {name: find_column(_RENAMED.get(name, name), DIALECTS[dialect]) for name in names}


def flow_frame(flows: Flows, rows: Array | slice = slice(None)) -> pl.DataFrame:
    return pl.DataFrame(dict(zip(DIALECTS[flows.dialect], np.array(flows.features[rows].T, order="C"), strict=True)))
