"""The kinds of model, by the names that their files give. A name is never changed.

Each gives its class when asked, so that a command imports only the kinds that it opens.
"""

from collections.abc import Callable
from typing import Any


def _plant_baseline() -> Any:
    from coilwarden.baseline.plant import PlantBaseline

    return PlantBaseline


def _table_baseline() -> Any:
    from coilwarden.models.table_model import TableModel

    return TableModel


def _hybrid() -> Any:
    from coilwarden.models.unknown.model import HybridModel

    return HybridModel


def _network() -> Any:
    from coilwarden.classifiers.model import Model
    from coilwarden.classifiers.network import RowNetwork

    return Model[RowNetwork]


KINDS: dict[str, Callable[[], Any]] = {
    "baseline": _plant_baseline,
    "table-baseline": _table_baseline,
    "hybrid": _hybrid,
    "network": _network,
}
