"""A plant's baseline, and what learns it. It holds evidence and not limits, so it can always be added to."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

from coilwarden.assets.asset_list import list_assets
from coilwarden.assets.census import Census, CensusLearner
from coilwarden.assets.directory import DirectoryLearner
from coilwarden.assets.identities import Identities
from coilwarden.assets.inventory import Inventory
from coilwarden.assets.stacks import StackLearner, Stacks
from coilwarden.assets.tags import Tags
from coilwarden.base.version import VERSION
from coilwarden.base.wording import duration_text, moment_text
from coilwarden.baseline.access.checks import AccessCheck
from coilwarden.baseline.access.publishers import PublisherCheck, PublisherLearner, Publishers
from coilwarden.baseline.parts import PartLearner, part, parts_of
from coilwarden.baseline.process.checks import threshold_for, value_checks
from coilwarden.baseline.process.description import describe_process, tagged_name
from coilwarden.baseline.process.history import History, HistoryLearner
from coilwarden.baseline.process.model import ProcessModel, fit_process, history_to_keep, rules_beside
from coilwarden.baseline.review import cautions
from coilwarden.baseline.stored_names import StoredNames
from coilwarden.baseline.values.evidence import ValueEvidence
from coilwarden.baseline.values.learning import ValueLearner
from coilwarden.baseline.values.point_table import PointListing
from coilwarden.baseline.values.rules import ValueRules
from coilwarden.traffic.checks import Check
from coilwarden.traffic.gaps import Listening
from coilwarden.traffic.models import ONLY_CAPTURES, AnyModel, Setting
from coilwarden.traffic.records import SECOND_US, Traffic
from coilwarden.wire.services import port_map

MAX_WARNINGS = 100
MAX_EAGER_POINTS = 50_000  # with more, constants get their channels only when they move


@dataclass(frozen=True)
class Learning:
    packets: int = 0
    first_us: int = 0
    last_us: int = 0
    ports: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # what the built-in checks found meanwhile
    elapsed_us: int = 0  # of a sensor's --learn-for
    accepted_writers: list[str] = field(default_factory=list)  # by an operator, however rarely they write
    finished: bool = True  # false while a sensor is still learning it
    coilwarden: str = ""


def _access_checks(baseline: PlantBaseline, setting: Setting) -> list[Check]:
    return [AccessCheck(baseline.census, setting.ports)]


def _publisher_checks(baseline: PlantBaseline, setting: Setting) -> list[Check]:
    return [PublisherCheck(baseline.publishers)]


def _value_checks(baseline: PlantBaseline, setting: Setting) -> list[Check]:
    return [*value_checks(baseline.process, baseline.value_rules(setting.tags), baseline.threshold)]


@dataclass(frozen=True, repr=False)
class PlantBaseline(AnyModel):
    """Its parts are registered here, one to a line."""

    census: Census = part(Census, CensusLearner, _access_checks)
    readings: ValueEvidence = part(ValueEvidence.empty, ValueLearner, _value_checks)
    history: History = part(History, HistoryLearner)
    publishers: Publishers = part(Publishers, PublisherLearner, _publisher_checks)
    process: ProcessModel = field(default_factory=ProcessModel)  # fitted on the history when learning is finished
    point_names: StoredNames = field(default_factory=StoredNames)
    identities: Identities = part(Identities, DirectoryLearner)
    stacks: Stacks = part(Stacks, StackLearner)
    learning: Learning = field(default_factory=Learning)
    threshold: float = 1.0

    detector = "baseline"
    is_baseline = True

    @property
    def kind(self) -> str:
        return "baseline"

    @property
    def ports(self) -> list[str]:
        return self.learning.ports

    def declines_captures(self) -> None:
        return None

    def declines_tables(self) -> str:
        return ONLY_CAPTURES

    def start_checks(self, setting: Setting) -> list[Check]:
        self.point_names.intern()
        return [check for each in parts_of(self).values() for check in each.checks(self, setting)]

    def evidence(self) -> list[object]:
        return [getattr(self, name) for name in parts_of(self)]

    def check(self) -> None:
        for name in (*parts_of(self), "process", "point_names"):
            getattr(self, name).check()

    def value_rules(self, tags: Tags | None = None) -> ValueRules:
        return rules_beside(self.process, self.readings, tags, most_eager_points=MAX_EAGER_POINTS)

    def at_rate(self, false_alarm_rate: float | None) -> Self:
        if false_alarm_rate is None:
            return self
        return replace(self, threshold=threshold_for(self.process, self.value_rules(), self.readings, false_alarm_rate))

    def inventory(self, tags: Tags) -> Inventory:
        self.point_names.intern()
        return list_assets(self.census, self.identities, port_map(self.ports), tags)

    def describe_period(self) -> dict[str, Any]:
        learning = self.learning
        facts = {"packets": learning.packets, "watched for": duration_text(self.census.listened_us / SECOND_US)}
        if learning.packets:
            facts["period"] = f"{moment_text(learning.first_us)} to {moment_text(learning.last_us)} UTC"
        return facts

    def describe_plant(self, tags: Tags) -> dict[str, Any]:
        inventory = self.inventory(tags)
        return {"inventory": inventory, "points": PointListing(inventory, self.value_rules(tags), tags)}

    def describe(self, tags: Tags | None = None) -> dict[str, Any]:
        facts = {"detector": self.detector, **self.describe_period()}
        facts["learned with"] = f"coilwarden {self.learning.coilwarden}"
        if self.ports:
            facts["ports"] = self.ports
        facts |= describe_process(self.process, partial(tagged_name, tags or Tags()))
        return facts | self.describe_plant(tags or Tags()) | {"cautions": list(cautions(self))}


class Learner:
    def __init__(self, earlier: PlantBaseline | None = None, ports: list[str] | None = None) -> None:
        earlier = earlier or PlantBaseline()
        earlier.point_names.intern()
        self._learners = {name: each.learner(getattr(earlier, name)) for name, each in parts_of(earlier).items()}
        self._fed = dict(self._learners)
        self._learning = replace(earlier.learning, ports=list(dict.fromkeys([*earlier.ports, *(ports or [])])))
        self._listening = Listening()
        self._packets = earlier.learning.packets

    @property
    def ports(self) -> list[str]:
        return self._learning.ports

    @property
    def listened_us(self) -> int:
        """Since this learner was made."""
        return self._listening.listened_us

    def interrupt(self) -> None:
        self._listening.interrupt()
        for learner in self._learners.values():
            learner.interrupt()

    def feed(self, traffic: Traffic) -> None:
        if traffic.gap and traffic.gap.interrupts_listening:
            self.interrupt()
        self._listening.add(traffic.times_us())
        self._packets += len(traffic.frames)
        for learner in self._fed.values():
            learner.feed(traffic)

    def hand_over(self, name: str) -> PartLearner:
        """The learner of a part, which from now on learns only what the caller feeds it."""
        self._fed.pop(name, None)
        return self._learners[name]

    def counters(self) -> dict[str, int]:
        return {cause: count for learner in self._learners.values() for cause, count in learner.counters().items()}

    def baseline(self, warnings: list[str], scanners: list[str], finished: bool = True) -> PlantBaseline:
        """What `scanners` tried in vain is left out."""
        periods = [(each.first_us, each.last_us) for each in (self._learning, self._listening) if each.last_us]
        learning = replace(
            self._learning,
            packets=self._packets,
            first_us=min((first_us for first_us, _ in periods), default=0),
            last_us=max((last_us for _, last_us in periods), default=0),
            warnings=list(dict.fromkeys([*self._learning.warnings, *warnings]))[:MAX_WARNINGS],
            finished=finished,
            coilwarden=VERSION,
        )
        parts = {name: learner.learned() for name, learner in self._learners.items()}
        process = fit_process(parts["readings"], parts["history"]) if finished else ProcessModel()
        parts["history"] = history_to_keep(parts["history"], bool(process) or not finished)
        baseline = PlantBaseline(**parts, process=process, learning=learning)
        names = StoredNames.of(baseline.census.requests["span"], baseline.readings.groups["span"])
        return replace(baseline, census=baseline.census.without_attempts_by(scanners), point_names=names)
