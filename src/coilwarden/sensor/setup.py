"""What a sensor judges with. It is read again at each reload."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coilwarden.assets.tags import Tags
from coilwarden.baseline.plant import PlantBaseline
from coilwarden.checks.rules import Rule, read_rules
from coilwarden.engine.check_set import CheckSet, Named
from coilwarden.incidents.allow import Allowance, read_allowances
from coilwarden.models.file import open_model


@dataclass(frozen=True)
class Setup:
    path: Path | None  # of the baseline that learning and operators change
    baseline: PlantBaseline | None
    others: list[Named]
    tags: Tags
    ports: list[str]
    allowances: list[Allowance]
    rules: list[Rule]

    @classmethod
    def read(
        cls,
        models: Sequence[Any],
        tags: str | Path | None,
        ports: list[str],
        allow: str | Path | None,
        rules: str | Path | None,
        being_learned: Path | None,
    ) -> Setup:
        path = being_learned
        baseline = None
        others = []
        for given in models:
            if given == being_learned:
                continue
            name, model = open_model(given)
            if not path and isinstance(given, Path) and model.is_baseline and not model.declines_captures():
                path = given
                baseline = model
            else:
                others.append((name, model))
        names = Tags.read(tags)
        return cls(path, baseline, others, names, ports, read_allowances(allow, names), read_rules(rules, names))

    def check_set(self) -> CheckSet:
        own: list[Named] = [(str(self.path), self.baseline)] if self.baseline else []
        return CheckSet([*own, *self.others], self.tags, self.ports, rules=self.rules)
