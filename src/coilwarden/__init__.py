"""A passive intrusion detector for industrial networks.

Names load on first use, so that importing the package costs nothing and detection never imports PyTorch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from coilwarden.base.version import VERSION

if TYPE_CHECKING:
    from coilwarden.api.baseline import Baseline
    from coilwarden.api.classifier import Classifier
    from coilwarden.api.demo import demo
    from coilwarden.api.detect import detect
    from coilwarden.api.evaluate import evaluate
    from coilwarden.api.extract import extract
    from coilwarden.api.info import info
    from coilwarden.api.learn import learn
    from coilwarden.api.reproduce import reproduce
    from coilwarden.api.train import train
    from coilwarden.api.watch import dashboard, watch
    from coilwarden.base.errors import InputError
    from coilwarden.classifiers.training.smote_enn import SmoteEnn
    from coilwarden.models.file import load_model, save_model
    from coilwarden.tables.records import Records

__version__ = VERSION
_HOMES = {
    "Baseline": "api.baseline",
    "Classifier": "api.classifier",
    "InputError": "base.errors",
    "Records": "tables.records",
    "SmoteEnn": "classifiers.training.smote_enn",
    "dashboard": "api.watch",
    "demo": "api.demo",
    "detect": "api.detect",
    "evaluate": "api.evaluate",
    "extract": "api.extract",
    "info": "api.info",
    "learn": "api.learn",
    "load_model": "models.file",
    "reproduce": "api.reproduce",
    "save_model": "models.file",
    "train": "api.train",
    "watch": "api.watch",
}
__all__ = [
    "Baseline", "Classifier", "InputError", "Records", "SmoteEnn", "dashboard", "demo", "detect", "evaluate",
    "extract", "info", "learn", "load_model", "reproduce", "save_model", "train", "watch",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
