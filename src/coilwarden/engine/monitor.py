"""The one loop over traffic, which `detect`, `learn` and `watch` all run: batches to hits, and hits to cases."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

from coilwarden.assets.census import MAX_ROWS, Census, CensusTaker
from coilwarden.assets.inventory import Inventory, take_inventory
from coilwarden.assets.tags import Tags
from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError
from coilwarden.baseline.plant import PlantBaseline
from coilwarden.baseline.values.tagged import tagged_bounds
from coilwarden.captures.reading import FrameIndex
from coilwarden.checks.built_in import BuiltInChecks
from coilwarden.classifiers.decision import Judgement
from coilwarden.incidents.allow import Allowance
from coilwarden.incidents.describing import Describer
from coilwarden.incidents.log import IncidentLog
from coilwarden.incidents.sentences import Context
from coilwarden.models.checks import (
    FlowJudge,
    Judge,
    LimitJudge,
    MessageJudge,
    MessageLevels,
    PlantJudge,
    cannot_judge_traffic,
)
from coilwarden.models.table_baseline import level_judgement
from coilwarden.traffic.records import END_OF_TIME_US, Flows, Traffic
from coilwarden.wire.services import Ports, port_map, port_settings
from coilwarden.wire.tap import Marker, Tap

MAX_MODELS = 100
Named = tuple[str, Any]


def ports_of(models: list[Named], given: Ports) -> list[str]:
    """A model remembers the ports that it was made with."""
    origins = [model.learning if isinstance(model, PlantBaseline) else model.capture for _, model in models]
    return [*(port for origin in origins if origin for port in origin.ports), *port_settings(given)]


class CheckSet:
    """The judges for a set of models. Making one changes nothing, so a bad model leaves a running sensor as it was."""

    def __init__(
        self, models: list[Named], tags: Tags, ports: Ports, scores: Callable[[Array, Judgement], None] | None = None
    ) -> None:
        if len(models) > MAX_MODELS:
            raise InputError(f"The limit is {MAX_MODELS} models.")
        self.tags, self.ports, self.scores = tags, port_map(ports_of(models, ports)), scores
        self.judges: list[tuple[Judge, Context]] = []
        self.declined: dict[str, str] = {}
        self.plants = [
            (name, PlantJudge(model, self.ports, tags)) for name, model in models if isinstance(model, PlantBaseline)
        ]
        self.judges += [
            (judge, Context(name, rules=judge.values.rules, histories=judge.values.histories))
            for name, judge in self.plants
        ]
        for name, model in models:
            if isinstance(model, PlantBaseline):
                continue
            if cause := cannot_judge_traffic(model):
                self.declined[name] = cause
                continue
            known = [judge.access for _, judge in self.plants]
            judge = FlowJudge(model, self.ports, known, scores) if model.dialect else MessageJudge(model, scores)
            unit, explain = (
                "flow" if model.dialect else "message",
                lambda *asked, model=model: model.explainer.reasons(*asked),
            )
            self.judges.append((judge, Context(name, model.classes.names, unit, explain=explain)))
        if len(bounds := tagged_bounds(tags)):
            limits = LimitJudge(bounds)
            self.judges.append((limits, Context("the tags", histories=limits.histories)))


class Monitor:
    def __init__(
        self,
        check_set: CheckSet,
        allowances: list[Allowance],
        index: FrameIndex,
        census_rows: int = MAX_ROWS,
        mark: Marker | None = None,
    ) -> None:
        self.tap, self._checks = Tap(mark=mark), BuiltInChecks()
        self.incident_log = IncidentLog(Describer(index=index), allowances)
        self._census, self._levels = CensusTaker(None, census_rows) if census_rows else None, MessageLevels()
        self.use_checks(check_set)

    def use_checks(self, check_set: CheckSet) -> None:
        self.check_set, self.incident_log.describer.tags = check_set, check_set.tags
        self.tap.configure([judge.dialect for judge, _ in check_set.judges if judge.dialect], check_set.ports)
        self._checks.spare(check_set.plants[0][1].access.known if check_set.plants else None)

    def take(self, batch: Traffic | Flows) -> None:
        parts = [] if isinstance(batch, Flows) else [self._checks.feed(batch)]
        for number, (judge, _) in enumerate(self.check_set.judges, 1):
            for hits in judge.feed_flows(batch) if isinstance(batch, Flows) else judge.feed(batch):
                hits["model"] = number
                parts.append(hits)
        if isinstance(batch, Traffic):
            if self._census:
                self._census.feed(batch)
            if self.check_set.scores and self.check_set.plants:
                self.check_set.scores(batch.messages["number"], level_judgement(self._levels.of(batch.messages, parts)))
        for finding in self.incident_log.add(parts, [None, *(context for _, context in self.check_set.judges)]):
            if finding.context and finding.context.explain:
                finding.features = self.check_set.judges[finding.hit["model"] - 1][0].features_of(finding.hit["number"])

    def interrupt(self) -> None:
        for judge, _ in self.check_set.judges:
            judge.interrupt()

    def finish(self) -> None:
        self.take(Traffic.of(END_OF_TIME_US))

    def census(self, most: int | None = None) -> Census:
        assert self._census
        return self._census.learned(most)

    def inventory(self, with_permissions: bool = True) -> Inventory:
        return take_inventory(self.census(), self.check_set.ports, self.check_set.tags, with_permissions)

    def counters(self) -> Counter[str]:
        counts = Counter(self._checks.counters()) + self.incident_log.tracker.counters
        for part in (self._census, *(judge for judge, _ in self.check_set.judges)):
            counts.update(part.counters() if part else {})
        return +counts
