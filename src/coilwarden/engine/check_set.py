"""The checks that a set of models, the tags and the rules start."""

from __future__ import annotations

from collections.abc import Sequence

from coilwarden.assets.tags import Tags
from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError
from coilwarden.baseline.values.tag_check import TagCheck
from coilwarden.checks.rules import Rule, RuleCheck
from coilwarden.traffic.checks import Check
from coilwarden.traffic.models import AnyModel, ScoreSink, Setting
from coilwarden.wire.services import Ports, port_map, port_settings

MAX_MODELS = 100
NO_BASELINE = (
    "With no baseline, these checks were off: new devices, masters and writes; values out of range; rates; silence. "
    "Make one with 'coilwarden learn'."
)
Named = tuple[str, AnyModel]


def ports_of(models: list[Named], given: Ports) -> list[str]:
    """A model remembers the ports that it was made with."""
    return [*(port for _, model in models for port in model.ports), *port_settings(given)]


class CheckSet:
    """Making one changes nothing, so a bad model leaves a running sensor as it was."""

    def __init__(
        self, models: list[Named], tags: Tags, ports: Ports, scores: ScoreSink | None = None, rules: Sequence[Rule] = ()
    ) -> None:
        if len(models) > MAX_MODELS:
            raise InputError(f"The limit is {MAX_MODELS} models.")
        self.tags = tags
        self.ports = port_map(ports_of(models, ports))
        self.checks: list[Check] = []
        self.evidence = [part for _, model in models for part in model.evidence()]
        self.declined: dict[str, str] = {}
        self.known: dict[str, Array] = {}  # the links and requests that each baseline vouches for
        self.baseline_scores: ScoreSink | None = None  # a baseline's scores come from the hits of all checks
        self.threshold = 1.0  # of those scores, as an excess
        for name, model in sorted(models, key=lambda named: not named[1].is_baseline):  # classifiers defer to them
            if cause := model.declines_captures():
                self.declined[name] = cause
                continue
            checks = model.start_checks(Setting(name, self.ports, tags, list(self.known.values()), scores))
            self.checks += checks
            for check in checks:
                if check.known is not None:
                    self.known[name] = check.known
            if model.is_baseline:
                self.baseline_scores = scores
                self.threshold = model.threshold
        if tags.points or tags.devices:
            self.checks.append(TagCheck(tags))
        if rules:
            self.checks.append(RuleCheck(rules, self.ports))

    def checks_off(self) -> list[str]:
        lines = [] if self.known else [NO_BASELINE]
        lines += [f"Nothing was judged with {name}." for name in self.declined]
        return lines + [line for check in self.checks for line in check.checks_off()]
