"""A check judges traffic: batches in, hits out. A file and a live link go through the same ones."""

from __future__ import annotations

from typing import ClassVar

from coilwarden.base.arrays import Array
from coilwarden.traffic.kinds import Kind, Origin
from coilwarden.traffic.records import Flows, Traffic


class Check:
    """The arrays of hits that it returns may be reused by its next call."""

    kinds: ClassVar[tuple[Kind, ...]] = ()  # all that it can raise
    hits_are_scored: ClassVar[bool] = False  # `raise_excess` accounts for them
    origin = Origin()
    dialect: str | None = None  # of the flows that it needs
    known: Array | None = None  # the links and requests that it vouches for, as `assets.known` has them

    def feed(self, traffic: Traffic) -> list[Array]:
        return []

    def feed_flows(self, flows: Flows) -> list[Array]:
        return []

    def interrupt(self) -> None:
        """Learn that traffic was missed, so that the pause is not the plant's."""

    def go_on_from(self, earlier: Check) -> None:
        """Take over what a check that it replaces has raised and not yet ended, if that is of its own sort."""

    def finish(self) -> list[Array]:
        """The hits that still wait when the input ends."""
        return []

    def raise_excess(self, excess: Array) -> None:
        """For a baseline's scores: say how near each message of the last batch came to an alarm, which is at 1."""

    def counters(self) -> dict[str, int]:
        """What it had to leave out at its limits, by cause."""
        return {}

    def checks_off(self) -> list[str]:
        """A sentence for each thing that it usually checks, but cannot with this model."""
        return []

    def unmatched(self) -> list[str]:
        """A sentence for each entry of a user's file that has matched nothing so far."""
        return []

    def spare(self, known: Array | None) -> None:
        """Learn which links and requests a baseline knows, as `assets.known` has them."""

    def trust(self, evidence: object) -> None:
        """Learn a part of a baseline, or the directory of devices. It takes those that it knows."""

    def attribute(self, traffic: Traffic, hits: Array) -> None:
        """Change hits of any check in the last batch, so that they name whoever really acted."""

    def features_of(self, number: int) -> Array | None:
        """What the record of a frame in the last batch was judged on."""
        return None
