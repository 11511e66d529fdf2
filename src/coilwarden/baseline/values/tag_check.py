"""The tags' limits, applied to the points that the traffic shows them to mean."""

from coilwarden.assets.tag_matching import TagMatcher
from coilwarden.assets.tags import Tags
from coilwarden.base.arrays import Array
from coilwarden.baseline.values.bounds import LimitCheck
from coilwarden.baseline.values.tagged import tagged_bounds
from coilwarden.traffic.checks import Check
from coilwarden.traffic.records import Traffic


class TagCheck(Check):
    def __init__(self, tags: Tags) -> None:
        self._tags = tags
        self._matcher = TagMatcher(tags)
        self._start_limits()

    def _start_limits(self) -> None:
        self._points = self._tags.points
        bounds = tagged_bounds(self._tags)
        self._limits = LimitCheck(bounds) if len(bounds) else Check()
        self.origin = self._limits.origin

    def feed(self, traffic: Traffic) -> list[Array]:
        self._matcher.feed(traffic)
        if self._points is not self._tags.points:
            self._start_limits()
        return self._limits.feed(traffic)

    def unmatched(self) -> list[str]:
        return self._matcher.unmatched()
