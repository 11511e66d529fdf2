"""The kinds of model, by the names that their files give. A name is never changed."""

from typing import Any

from coilwarden.baseline.plant import PlantBaseline
from coilwarden.classifiers.hybrid import Hybrid
from coilwarden.classifiers.model import Model
from coilwarden.classifiers.network import RowNetwork
from coilwarden.models.table_model import TableModel

KINDS: dict[str, Any] = {
    "baseline": PlantBaseline,
    "table-baseline": TableModel,
    "hybrid": Model[Hybrid],
    "network": Model[RowNetwork],
}
