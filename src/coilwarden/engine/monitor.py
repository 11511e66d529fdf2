"""The one loop over traffic, which `detect`, `learn` and `watch` all run: batches to hits, and hits to incidents."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

from coilwarden.assets.census import MAX_ROWS, Census, CensusTaker
from coilwarden.assets.inventory import Inventory, take_inventory
from coilwarden.assets.tags import Tags
from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError
from coilwarden.baseline.access.checks import AccessCheck
from coilwarden.baseline.plant import PlantBaseline
from coilwarden.baseline.values.bounds import LimitCheck
from coilwarden.baseline.values.checks import ValueCheck
from coilwarden.baseline.values.rules import ValueRules
from coilwarden.baseline.values.tagged import tagged_bounds
from coilwarden.captures.reading import FrameIndex
from coilwarden.checks.registry import BUILT_IN
from coilwarden.classifiers.decision import Judgement
from coilwarden.incidents.allow import Allowance
from coilwarden.incidents.describing import Describer
from coilwarden.incidents.log import IncidentLog
from coilwarden.models.checks import FlowClassifierCheck, MessageClassifierCheck, MessageLevels, cannot_judge_traffic
from coilwarden.models.table_baseline import level_judgement
from coilwarden.traffic.checks import Check
from coilwarden.traffic.records import Flows, Traffic
from coilwarden.wire.services import Ports, port_map, port_settings
from coilwarden.wire.tap import Marker, Tap

MAX_MODELS = 100
Named = tuple[str, Any]


def ports_of(models: list[Named], given: Ports) -> list[str]:
    """A model remembers the ports that it was made with."""
    origins = [model.learning if isinstance(model, PlantBaseline) else model.capture for _, model in models]
    return [*(port for origin in origins if origin for port in origin.ports), *port_settings(given)]


class CheckSet:
    """The checks for a set of models. Making one changes nothing, so a bad model leaves a running sensor as it was."""

    def __init__(
        self, models: list[Named], tags: Tags, ports: Ports, scores: Callable[[Array, Judgement], None] | None = None
    ) -> None:
        if len(models) > MAX_MODELS:
            raise InputError(f"The limit is {MAX_MODELS} models.")
        self.tags, self.ports, self.scores = tags, port_map(ports_of(models, ports)), scores
        self.checks: list[Check] = []
        self.declined: dict[str, str] = {}
        self.plants: list[tuple[str, AccessCheck]] = []
        for name, model in models:
            if isinstance(model, PlantBaseline):
                access = AccessCheck(model.census, self.ports)
                self.plants.append((name, access))
                self.checks += [access, ValueCheck(ValueRules(model.readings, tags))]
        for name, model in models:
            if isinstance(model, PlantBaseline):
                continue
            if cause := cannot_judge_traffic(model):
                self.declined[name] = cause
            elif model.dialect:
                known = [access for _, access in self.plants]
                self.checks.append(FlowClassifierCheck(name, model, self.ports, known, scores))
            else:
                self.checks.append(MessageClassifierCheck(name, model, scores))
        if len(bounds := tagged_bounds(tags)):
            self.checks.append(LimitCheck(bounds))


class Monitor:
    def __init__(
        self,
        check_set: CheckSet,
        allowances: list[Allowance],
        index: FrameIndex,
        census_rows: int = MAX_ROWS,
        mark: Marker | None = None,
    ) -> None:
        self.tap = Tap(mark=mark)
        self._built_in = [check() for check in BUILT_IN]
        self.incident_log = IncidentLog(Describer(index=index), allowances)
        self._census, self._levels = CensusTaker(None, census_rows) if census_rows else None, MessageLevels()
        self.use_checks(check_set)

    def use_checks(self, check_set: CheckSet) -> None:
        self.check_set, self.incident_log.describer.tags = check_set, check_set.tags
        self._checks = [*self._built_in, *check_set.checks]
        self.tap.configure([check.dialect for check in self._checks if check.dialect], check_set.ports)
        for check in self._checks:
            check.spare(check_set.plants[0][1].known if check_set.plants else None)

    def take(self, batch: Traffic | Flows) -> None:
        if isinstance(batch, Flows):
            self.incident_log.add_from([(check, check.feed_flows(batch)) for check in self._checks])
            return
        found = [(check, check.feed(batch)) for check in self._checks]
        if self._census:
            self._census.feed(batch)
        if self.check_set.scores and self.check_set.plants:
            levels = self._levels.of(batch.messages, [hits for _, parts in found for hits in parts])
            self.check_set.scores(batch.messages["number"], level_judgement(levels))
        self.incident_log.add_from(found, batch.values)

    def interrupt(self) -> None:
        for check in self._checks:
            check.interrupt()

    def finish(self) -> None:
        self.incident_log.add_from([(check, check.finish()) for check in self._checks])

    def census(self, most: int | None = None) -> Census:
        assert self._census
        return self._census.learned(most)

    def inventory(self, with_permissions: bool = True) -> Inventory:
        return take_inventory(self.census(), self.check_set.ports, self.check_set.tags, with_permissions)

    def counters(self) -> Counter[str]:
        counts = Counter(self.incident_log.tracker.counters)
        for part in (self._census, *self._checks):
            counts.update(part.counters() if part else {})
        return +counts
