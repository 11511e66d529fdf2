"""What `detect` is asked, and what it gives back."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from coilwarden.assets.inventory import Inventory, joined
from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError
from coilwarden.base.lazy import pl
from coilwarden.base.wording import counted
from coilwarden.engine.class_counts import ClassCount
from coilwarden.engine.coverage import Coverage
from coilwarden.incidents.incident import Incident
from coilwarden.tables.schema import Classes
from coilwarden.tables.tally import Tally


def score_rows(classes: Classes, judged: Any, rows: Array, **more: Any) -> pl.DataFrame:
    """The rows of `--scores`, from anything with labels, scores and probabilities. Unknown has no probability."""
    shares = zip(classes.names, judged.probabilities.T.copy(), strict=False)
    return pl.DataFrame(
        {
            "verdict": pl.Series(classes.names).gather(judged.labels),
            "attack": judged.labels >= classes.normal_count,
            "score": judged.scores.astype(np.float32),
            "row": rows,
            **{f"p_{name}": column for name, column in shares},
            **more,
        }
    )


@dataclass
class ModelResult:
    model: str
    look_ahead: str
    tally: Tally
    findings: list[ClassCount] = field(default_factory=list)  # for tables
    declined: str | None = None  # why it could not judge the input
    unlike_share: float = 0.0  # of the rows, unlike the training data
    is_baseline: bool = False

    def __repr__(self) -> str:
        outcome = f"declined. {self.declined}" if self.declined else counted(self.rows, self.tally.unit)
        return f"<ModelResult of {self.model}: {outcome}>"

    @property
    def rows(self) -> int:
        return self.tally.rows

    @property
    def attacks(self) -> int:
        return sum(finding.rows for finding in self.findings)


@dataclass
class Detection:
    results: list[ModelResult]
    tally: Tally
    incidents: list[Incident] = field(default_factory=list)  # the most severe first, notes last
    silenced: Counter[str] = field(default_factory=Counter)  # by the allow-list's reasons
    _listings: list[Callable[[], Inventory]] | None = None  # of a capture: one for each sensor
    message_counts: Counter[str] = field(default_factory=Counter)
    coverage: Coverage = field(default_factory=Coverage)
    _scores: pl.DataFrame | None = None

    def __repr__(self) -> str:
        return f"<Detection: {self.headline()}>"

    @property
    def judged(self) -> bool:
        """False if there was something to judge, and none of it could be."""
        return self.coverage.judged or not (self.coverage.total or self._all_declined())

    def _all_declined(self) -> bool:
        """Of a table. A capture always has the built-in checks."""
        return self._listings is None and all(result.declined for result in self.results)

    @cached_property
    def inventory(self) -> Inventory | None:
        """Of a capture. It is worked out when it is first asked for."""
        return None if self._listings is None else joined([listing() for listing in self._listings])

    @property
    def alerts(self) -> list[Incident]:
        return [incident for incident in self.incidents if incident.is_alert]

    @property
    def scores(self) -> pl.DataFrame:
        """One row for each input record, in input order."""
        if self._scores is None:
            declined = self.results and self.results[0].declined
            reason = "Scores are kept only for a single model, when no file takes them; a capture's need keep_scores."
            raise InputError(f"The model cannot judge this input. {declined}" if declined else reason)
        return self._scores

    def headline(self) -> str:
        if self._all_declined():
            return "No model could judge this input."
        if not self.tally.rows:
            return f"No traffic seen: the input has no {self.tally.unit}s."
        read = counted(self.tally.rows, self.tally.unit)
        if not self.judged:
            return f"Nothing could be judged in {read}."
        alerts = Counter(incident.severity for incident in self.alerts)
        found = "No incidents"
        if alerts:
            severities = ", ".join(f"{count} {severity}" for severity, count in alerts.items())
            found = f"{counted(alerts.total(), 'incident')} ({severities})"
        if notes := len(self.incidents) - alerts.total():
            found += f" and {counted(notes, 'note')}"
        return f"{found} in {read}. {self.coverage.caveat()}".strip()

    def warnings(self) -> list[str]:
        """Of models that declined, and of what the allow-list silenced."""
        declined = (each for each in self.results if each.declined)
        return [
            *(f"Cannot judge this input with {each.model}. {each.declined}" for each in declined),
            *(f"The allow-list silenced {counted(count, 'record')}: {why}" for why, count in self.silenced.items()),
        ]

    def remarks(self) -> list[str]:
        """All that limits the worth of the headline."""
        skipped = [f"{cause[0].upper()}{cause[1:]}: {count:,}" for cause, count in self.tally.notes.items()]
        return list(dict.fromkeys([*self.coverage.lines(), *self.warnings(), *self.tally.remarks, *skipped]))
