"""Building a user's own detector from its spec."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.base import BaseEstimator, is_classifier
from sklearn.pipeline import Pipeline

from coilwarden.base.errors import InputError
from coilwarden.classifiers.training.spec import Spec


@contextmanager
def explaining_failure(spec: Spec) -> Iterator[None]:
    """What goes wrong in a user's own code is theirs to mend, so it needs no traceback of ours."""
    try:
        yield
    except Exception as error:
        if spec.factory is None or isinstance(error, InputError):
            raise
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"The detector {spec.text} failed with {type(error).__name__}: {cause}") from error


def takes_sizes(spec: Spec) -> bool:
    """Whether its function wants the numbers of features and classes."""
    assert spec.factory
    needed = [p for p in inspect.signature(spec.factory).parameters.values() if p.default is p.empty]
    return any(p.kind != p.VAR_KEYWORD and p.name not in spec.arguments for p in needed)


def build(spec: Spec, seed: int, *sizes: int) -> Any:
    assert spec.factory
    learner = spec.factory(*(sizes if takes_sizes(spec) else ()), **spec.arguments)
    if not hasattr(learner, "forward") and not hasattr(learner, "fit"):
        raise InputError(f"{spec.name} must return a PyTorch module or a scikit-learn estimator, not {learner!r}.")
    if isinstance(learner, BaseEstimator):
        settings = learner.get_params().items()
        unseeded = [name for name, value in settings if name.endswith("random_state") and value is None]
        learner.set_params(**dict.fromkeys(unseeded, seed))
    return learner


def last_step(learner: Any) -> Any:
    return last_step(learner[-1]) if isinstance(learner, Pipeline) else learner


def needs_no_labels(learner: Any) -> bool:
    learner = last_step(learner)
    if hasattr(learner, "forward") or (isinstance(learner, BaseEstimator) and is_classifier(learner)):
        return False
    _, *others = inspect.signature(learner.fit).parameters.values()
    return all(p.default is not p.empty or p.kind in (p.VAR_KEYWORD, p.VAR_POSITIONAL) for p in others)


def is_outlier_detector(spec: Spec) -> bool:
    with explaining_failure(spec):
        return spec.factory is not None and not takes_sizes(spec) and needs_no_labels(build(spec, 0))
