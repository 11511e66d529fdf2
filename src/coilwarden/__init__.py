"""A passive intrusion detector for industrial networks.

Names load on first use, so that importing the package costs nothing and detection never imports PyTorch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from coilwarden.detectors.model_file import load_model, save_model
    from coilwarden.pipeline.assessment import evaluate
    from coilwarden.pipeline.classifier import Classifier
    from coilwarden.pipeline.demonstration import demo
    from coilwarden.pipeline.description import info
    from coilwarden.pipeline.detection import detect
    from coilwarden.pipeline.extraction import extract
    from coilwarden.pipeline.fitting import train
    from coilwarden.pipeline.learning import learn
    from coilwarden.pipeline.reproduction import reproduce
    from coilwarden.pipeline.watching import dashboard, watch
    from coilwarden.records.batch import Records
    from coilwarden.records.errors import InputError
    from coilwarden.training.smote_enn import SmoteEnn

_HOMES = {
    "Classifier": "pipeline.classifier",
    "InputError": "records.errors",
    "Records": "records.batch",
    "SmoteEnn": "training.smote_enn",
    "dashboard": "pipeline.watching",
    "demo": "pipeline.demonstration",
    "detect": "pipeline.detection",
    "evaluate": "pipeline.assessment",
    "extract": "pipeline.extraction",
    "info": "pipeline.description",
    "learn": "pipeline.learning",
    "load_model": "detectors.model_file",
    "reproduce": "pipeline.reproduction",
    "save_model": "detectors.model_file",
    "train": "pipeline.fitting",
    "watch": "pipeline.watching",
}
__all__ = [
    "Classifier", "InputError", "Records", "SmoteEnn", "dashboard", "demo", "detect", "evaluate", "extract", "info",
    "learn", "load_model", "reproduce", "save_model", "train", "watch",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
