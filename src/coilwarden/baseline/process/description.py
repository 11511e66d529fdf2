"""Which points a process model predicts, from what, and how well."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from coilwarden.assets.tags import Tags
from coilwarden.base.kernels import Struct
from coilwarden.base.lazy import pl
from coilwarden.base.wording import counted, duration_text
from coilwarden.baseline.process.model import ProcessModel
from coilwarden.baseline.process.series import MAX_POINTS, MIN_SNAPSHOTS
from coilwarden.traffic.devices import device_text
from coilwarden.traffic.names import points_name
from coilwarden.traffic.records import SECOND_US


def tagged_name(tags: Tags, point: Struct) -> tuple[str, float]:
    """A point of a capture's name, and its scale."""
    device = device_text(point["ends"]["target"])
    place = point["span"][["area", "block", "address"]].item()
    tag = tags.of(device, int(point["unit"]), *place)
    return f"{tags.devices.get(device, device)} {tag.name or points_name(*place)}", tag.scale


def describe_process(
    model: ProcessModel, name: Callable[[Struct], tuple[str, float]], timed: bool = True
) -> dict[str, Any]:
    """`name` gives a point's name and scale. The table has the share of variance explained and the usual error."""
    if not model:
        return {"process model": f"none: it takes a process that moves, read {MIN_SNAPSHOTS} times or more in order"}
    names, scales = zip(*map(name, model.points), strict=True)
    targets, first = np.unique(model.predictors["target"], return_index=True)
    rows = []
    for target, predictor in zip(targets.tolist(), first.tolist(), strict=True):
        inputs = [names[each] for each in model.neighbours(target)]
        if model.uses_own_past(target):
            inputs.append("its past")
        error = model.limits["noise"][predictor] * model.points["deviation"][target] * abs(scales[target])
        rows.append((names[target], inputs or ["its mean"], model.predictors["explained"][predictor], error))
    summary = f"{counted(len(rows), 'point')} predicted, from {counted(model.snapshots, 'snapshot')}"
    if timed:
        summary += f" {duration_text(model.cycle_us / SECOND_US)} apart"
    if len(model.points) == MAX_POINTS:
        summary += f"; only the {MAX_POINTS:,} points that change most are modelled"
    columns: Any = {"point": pl.String, "from": pl.List(pl.String), "explained": pl.Float64, "error": pl.Float64}
    return {"process model": summary, "predictions": pl.DataFrame(rows, columns, orient="row")}
