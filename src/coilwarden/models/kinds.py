"""The kinds of model, by the names that their files give. A name is never changed."""

from typing import Any

from coilwarden.baseline.plant import PlantBaseline
from coilwarden.classifiers.model import Model
from coilwarden.classifiers.network import RowNetwork
from coilwarden.models.table_model import TableModel
from coilwarden.models.unknown.model import HybridModel

KINDS: dict[str, Any] = {
    "baseline": PlantBaseline,
    "table-baseline": TableModel,
    "hybrid": HybridModel,
    "network": Model[RowNetwork],
}
