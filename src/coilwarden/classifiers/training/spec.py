"""Detector specs such as `paper,kernel=2,scaling=rank` or `mine.py:build`."""

from __future__ import annotations

import ast
import runpy
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from coilwarden.base.errors import InputError, suggestion
from coilwarden.classifiers.training.extra import FOR_NETWORKS, FOR_TREES, require

DEFAULT_DETECTOR, BASELINE = "hybrid", "baseline"
Positive = Annotated[int, msgspec.Meta(ge=1)]
Rate = Annotated[float, msgspec.Meta(gt=0, le=1)]


@dataclass(frozen=True)
class NetworkSettings:
    """The defaults are the paper's recipe."""

    scaling: Literal["minmax", "rank", "none"] = "minmax"
    resample: Literal["smote-enn", "smote-enn-all", "smote", "none"] = "smote-enn"
    kernel: Positive = 64
    attention: bool = False
    epochs: Positive = 60
    patience: Annotated[int, msgspec.Meta(ge=0)] = 6  # epochs without a better validation loss; 0 never stops early
    batch: Annotated[int, msgspec.Meta(ge=2)] = 32
    learning_rate: Rate = 1e-3


@dataclass(frozen=True)
class TreeSettings:
    rounds: Positive = 300  # at most; validation decides
    depth: Annotated[int, msgspec.Meta(ge=1, le=16)] = 6
    learning_rate: Rate | None = None
    context: bool = True
    ensemble: bool = True  # further forests for doubtful records
    unknown: bool = True  # also learn what is normal, for the verdict Unknown
    epochs: Positive | None = None  # of the network; by default, what suits the amount of data


_BUILT_IN: dict[str, Any] = {
    **dict.fromkeys(("hybrid", "trees"), TreeSettings),
    **dict.fromkeys(("paper", "cnn", "bilstm", "mlp", "lstm"), NetworkSettings),
}


@dataclass(frozen=True)
class Spec:
    text: str
    name: str
    settings: NetworkSettings | TreeSettings
    factory: Callable[..., Any] | None = None  # builds the user's own module or estimator
    arguments: dict[str, Any] = field(default_factory=dict)  # settings that are the factory's, not ours
    chosen: frozenset[str] = frozenset()  # those of ours that the user set for their own detector


def parse_spec(detector: Any, epochs: int | None = None, **overrides: Any) -> Spec:
    """From text, a scikit-learn estimator, a PyTorch module, or a function that builds either.

    `overrides` are settings that win over those in the text.
    """
    if isinstance(detector, Spec):
        return detector
    given: dict[str, Any] = {} if epochs is None else {"epochs": epochs}
    if not isinstance(detector, str):
        ready = not isinstance(detector, type) and (hasattr(detector, "fit") or hasattr(detector, "forward"))
        name = getattr(detector, "__name__", type(detector).__name__)
        return _own(name, name, _Copier(detector) if ready else detector, given | overrides)
    name, *pairs = (part.strip() for part in detector.split(","))
    for pair in filter(None, pairs):
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"--detector {detector}: write settings as name=value, not {pair!r}.")
        given[key.strip().replace("-", "_")] = value.strip()
    given |= overrides
    if name == BASELINE:
        if pairs:
            raise InputError(f"--detector {detector}: a baseline has no settings.")
        return Spec(name, name, TreeSettings())
    if ".py:" in name:
        return _own(detector, name, _load_factory(name), given)
    if name not in _BUILT_IN:
        choices = ", ".join([*_BUILT_IN, BASELINE])
        raise InputError(
            f"There is no detector {name!r}.{suggestion(name, [*_BUILT_IN, BASELINE])} "
            f"Choose {choices} or FILE.py:FUNCTION."
        )
    settings = _settings(detector, _BUILT_IN[name], given)
    if getattr(settings, "scaling", None) == "none":
        raise InputError(f"--detector {detector}: a built-in network needs scaling=minmax or scaling=rank.")
    if isinstance(settings, TreeSettings):
        require(*FOR_TREES)
    if name != "trees":
        require(*FOR_NETWORKS)
    return Spec(detector, name, settings)


def factory_file(detector: Any) -> Path | None:
    """The file that a spec such as `mine.py:build,width=3` reads."""
    name = detector.partition(",")[0].strip() if isinstance(detector, str) else ""
    return Path(name.rpartition(":")[0]) if ".py:" in name else None


def _settings(text: str, kind: Any, given: dict[str, Any]) -> Any:
    known = [setting.name for setting in fields(kind)]
    if unknown := [key for key in given if key not in known]:
        raise InputError(f"--detector {text}: no setting {unknown[0]!r}. It has {', '.join(known)}.")
    try:
        return msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"--detector {text}: {str(error).replace('`$.', '`')}.") from error


def _own(text: str, name: str, factory: Callable[..., Any], given: dict[str, Any]) -> Spec:
    ours = {setting.name for setting in fields(NetworkSettings)} - {"kernel", "attention"}
    chosen = frozenset(ours & set(given))
    settings = {"scaling": "rank", "resample": "none"} | {key: given.pop(key) for key in chosen}
    for key, value in given.items():
        with suppress(ValueError, SyntaxError):
            given[key] = ast.literal_eval(value)
    return Spec(text, name, _settings(text, NetworkSettings, settings), factory, given, chosen)


def _load_factory(name: str) -> Callable[..., Any]:
    file, _, function = name.rpartition(":")
    if not Path(file).is_file():
        raise InputError(f"--detector {name}: {file} does not exist.")
    try:
        factory = runpy.run_path(file).get(function)
    except Exception as error:
        raise InputError(f"--detector {name}: {file} failed to load: {error!r}") from error
    if not callable(factory):
        raise InputError(f"--detector {name}: {file} has no function {function!r}.")
    return factory


@dataclass(frozen=True)
class _Copier:
    """Gives each fold its own copy, so that none starts from what another learned."""

    original: Any

    def __call__(self) -> Any:
        from sklearn.base import clone

        return clone(self.original, safe=False)
