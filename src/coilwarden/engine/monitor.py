"""The one loop over traffic, which `detect`, `learn` and `watch` all run: batches to hits, and hits to incidents."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import product

from coilwarden.assets.asset_list import list_assets
from coilwarden.assets.census import MAX_ROWS, Census, CensusLearner
from coilwarden.assets.inventory import Inventory
from coilwarden.base.arrays import Array
from coilwarden.captures.reading import FrameIndex
from coilwarden.checks.identity.check import IdentityCheck
from coilwarden.checks.registry import BUILT_IN
from coilwarden.engine.check_set import CheckSet
from coilwarden.engine.coverage import Coverage
from coilwarden.engine.coverage_meter import CoverageMeter
from coilwarden.engine.message_scores import MessageScores
from coilwarden.incidents.allow import Allowance
from coilwarden.incidents.describing import Describer
from coilwarden.incidents.log import IncidentLog
from coilwarden.traffic.records import Flows, Traffic
from coilwarden.wire.tap import Marker, Tap


class Monitor:
    def __init__(
        self,
        check_set: CheckSet,
        allowances: list[Allowance],
        index: FrameIndex,
        census_rows: int = MAX_ROWS,
        mark: Marker | None = None,
    ) -> None:
        self.tap = Tap(for_checks=True, mark=mark)
        self._built_in = [check() for check in BUILT_IN]
        self.directory = next(check.directory for check in self._built_in if isinstance(check, IdentityCheck))
        self.incident_log = IncidentLog(Describer(index=index), allowances)
        self._census = CensusLearner(None, census_rows) if census_rows else None
        self._coverage = CoverageMeter(self.tap)
        self._scores = MessageScores()
        self._use(check_set)

    def use_checks(self, check_set: CheckSet) -> None:
        for check, earlier in product(check_set.checks, self.check_set.checks):
            check.go_on_from(earlier)
        self._use(check_set)

    def _use(self, check_set: CheckSet) -> None:
        self.check_set = check_set
        self.incident_log.describer.tags = check_set.tags
        self._checks = [*self._built_in, *check_set.checks]
        self.tap.configure([check.dialect for check in self._checks if check.dialect], check_set.ports)
        for check in self._checks:
            check.spare(next(iter(check_set.known.values()), None))
            for evidence in (*check_set.evidence, self.directory):
                check.trust(evidence)
        self.tap.cells.learn(self.directory.homes())
        self.incident_log.use_directory(self.directory)

    def take(self, batch: Traffic | Flows) -> None:
        if isinstance(batch, Flows):
            self.incident_log.add_from([(check, check.feed_flows(batch)) for check in self._checks])
            return
        if batch.gap and batch.gap.interrupts_checks:
            self.interrupt()
        self._coverage.feed(batch)
        found = [(check, check.feed(batch)) for check in self._checks]
        self._attribute(batch, [hits for _, parts in found for hits in parts if len(hits)])
        if self._census:
            if batch.gap and batch.gap.interrupts_listening:
                self._census.interrupt()
            self._census.feed(batch)
        if scores := self.check_set.baseline_scores:
            scores(batch.messages["number"], self._scores.judge(batch.messages, found, self.check_set.threshold))
        self.incident_log.add_from(found, batch)

    def _attribute(self, traffic: Traffic, parts: list[Array]) -> None:
        for check in self._built_in:
            for hits in parts:
                check.attribute(traffic, hits)

    def interrupt(self) -> None:
        for check in self._checks:
            check.interrupt()

    def finish(self) -> None:
        self.incident_log.add_from([(check, check.finish()) for check in self._checks])

    def census(self, most: int | None = None) -> Census:
        assert self._census
        return self._census.learned(most)

    def inventory_so_far(self, most: int | None = None) -> Callable[[bool], Inventory]:
        """The work of listing what has been seen, which another thread may do. It takes whether to give all detail."""
        identities = self.directory.identities(only_seen=True)
        return partial(list_assets, self.census(most), identities, self.check_set.ports, self.check_set.tags)

    def coverage(self) -> Coverage:
        return self._coverage.coverage(self.check_set, self.incident_log.allow)

    def counters(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for part in (self._census, *self._checks):
            counts.update(part.counters() if part else {})
        return +counts
