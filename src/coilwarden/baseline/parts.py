"""The interface of a baseline's parts. A part is evidence, with what learns it and the checks that it starts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, Protocol

from coilwarden.traffic.checks import Check
from coilwarden.traffic.models import Setting
from coilwarden.traffic.records import Traffic

_PART = "part"


class PartLearner(Protocol):
    def feed(self, traffic: Traffic) -> None: ...

    def interrupt(self) -> None:
        """Learn that traffic was missed before what comes next, so that the pause is not taken for the plant's."""

    def counters(self) -> dict[str, int]:
        """What its limits have cost."""

    def learned(self) -> Any:
        """A copy of the evidence so far: a frozen dataclass with a method `check`, as a model has."""


@dataclass(frozen=True)
class Part:
    learner: Callable[[Any], PartLearner]  # goes on from earlier evidence
    checks: Callable[[Any, Setting], list[Check]]  # given the whole baseline, since one part may build on another


def part(
    empty: Callable[[], Any], learner: Callable[[Any], PartLearner], checks: Callable[..., list[Check]] = lambda *_: []
) -> Any:
    """A baseline's field for one part. A file that was written before the part existed gives `empty()`."""
    return field(default_factory=empty, metadata={_PART: Part(learner, checks)})


def parts_of(baseline: Any) -> dict[str, Part]:
    return {each.name: each.metadata[_PART] for each in fields(baseline) if _PART in each.metadata}
