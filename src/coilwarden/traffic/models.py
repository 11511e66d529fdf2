"""The interface of a model. Commands ask a model what it can do, and never what type it is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from coilwarden.base.arrays import Array
from coilwarden.traffic.checks import Check

ONLY_CAPTURES = "It was made from the messages in captures, so it judges only captures."
ONLY_TABLES = "It was made from a table, so it judges only tables. Use 'coilwarden learn' or 'train' on captures."
ScoreSink = Callable[[Array, Any], None]  # takes frame numbers, and the final Judgement on their records


@dataclass(frozen=True)
class Setting:
    """What a model's checks are started with."""

    name: str  # the model's, for sentences
    ports: Array  # the protocol on each port
    tags: Any
    known: list[Array]  # what the baselines vouch for, as `assets.known` has it
    scores: ScoreSink | None


class AnyModel(ABC):
    """A frozen dataclass, whose fields are what its file holds. It has no state, and starts any number of checks."""

    is_baseline: ClassVar[bool] = False  # it was learned from normal data, and knows no classes of attack
    detector: str
    threshold = 1.0  # a baseline's: the excess above which a record is an anomaly

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: see coilwarden.info>"

    @property
    @abstractmethod
    def kind(self) -> str | None:
        """Its name in the registry of kinds, if it can be saved."""

    @property
    def ports(self) -> list[str]:
        """The settings of `--port` that it was made with."""
        return []

    @property
    def dialect(self) -> str | None:
        """Of the flows that it judges, if it judges flows."""
        return None

    @abstractmethod
    def declines_captures(self) -> str | None:
        """Why it cannot judge traffic, if so."""

    @abstractmethod
    def declines_tables(self) -> str | None:
        """Why it cannot judge any table, if so."""

    @abstractmethod
    def start_checks(self, setting: Setting) -> list[Check]:
        """For traffic that it does not decline."""

    @abstractmethod
    def describe(self, tags: Any = None) -> dict[str, Any]:
        """The facts that `info` gives. `--csv` writes the "points"."""

    @abstractmethod
    def check(self) -> None:
        """Raise ValueError unless its parts fit together. Kernels trust what has passed this."""

    def evidence(self) -> list[object]:
        """The parts that it has learned, for the checks that run with or without them."""
        return []

    def at_rate(self, false_alarm_rate: float | None) -> Self:
        """With its threshold moved, if it has one."""
        return self

    def look_ahead(self) -> str:
        return "none"
