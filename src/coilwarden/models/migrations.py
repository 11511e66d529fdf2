"""From each released format of the model file to the next. A new field or part needs none: it has a default."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from coilwarden.models.encoding import MEMBER

Description = dict[str, Any]
_FIELDS_WITH_MEMBERS_IN_2 = (
    *("onnx", "xgboost_json", "pairs_bin", "links", "grants", "tempos"),
    *("groups", "last_values", "envelope_of", "envelopes", "samples", "sampled_values"),
)


def _from_1(description: Description, members: dict[str, bytes]) -> Description:
    """Format 2 says whether a model was made from captures. Before it, none was."""
    return description | {"capture": None}


def _from_2(description: Description, members: dict[str, bytes]) -> Description:
    """Format 3 marks the fields that name a member, which 2 knew by their own names, and renames two tables."""

    def marked(field: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: marked(key, each) for key, each in value.items()}
        if field in _FIELDS_WITH_MEMBERS_IN_2 and isinstance(value, str) and value in members:
            return {MEMBER: value}
        return value

    description = marked("", description)
    if census := description.get("census"):
        census["requests"] = census.pop("grants")
        census["timings"] = census.pop("tempos")
    return description


# In order: the first reads format 1. Each may also change the members.
MIGRATIONS: tuple[Callable[[Description, dict[str, bytes]], Description], ...] = (_from_1, _from_2)
FORMAT_VERSION = len(MIGRATIONS) + 1


def migrate(description: Description, members: dict[str, bytes], format_version: int) -> Description:
    if format_version < 1:
        raise ValueError(f"there is no format version {format_version}")
    for migration in MIGRATIONS[format_version - 1 :]:
        description = migration(description, members)
    return description
