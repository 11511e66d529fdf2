"""A table's columns and classes, as `info` prints them."""

from typing import Any

from coilwarden.tables.schema import Classes, Schema


def describe_columns(schema: Schema, classes: Classes, counts: dict[str, int]) -> dict[str, Any]:
    left_out: dict[str, list[str]] = {}
    for name, reason in schema.left_out.items():
        left_out.setdefault(f"left out ({reason})", []).append(name)
    features = [f"{column.name} (text)" if column.categories else column.name for column in schema.features]
    facts = {
        "recognised as": schema.dataset,
        f"features ({len(features)})": features,
        **left_out,
        "label": schema.label or "none (--label names a column of classes, if there is one)",
        "time": "none, but the rows are in order" if schema.in_order else schema.time,
        "device": schema.device,
        "normal": {name: counts[name] for name in classes.names[: classes.normal_count]},
        "attacks" if classes.normal_count else "classes": {name: counts[name] for name in classes.attacks},
    }
    return {name: fact for name, fact in facts.items() if fact}
