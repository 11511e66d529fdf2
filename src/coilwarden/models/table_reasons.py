"""Why a table's baseline calls a row an anomaly."""

from __future__ import annotations

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct
from coilwarden.base.wording import listed, number_text
from coilwarden.baseline.values.kinds import COMBINATION, LEAP, NEW_KIND, OFF_STEP, RELATION, STUCK, UNSEEN_VALUE
from coilwarden.baseline.values.rules import ValueRules
from coilwarden.classifiers.reasons import Reason

# A row with no hit of its own has one of no kind, whose `detail` is one of these.
NO_KIND = 0
HIGH_SCORE, ANSWER = range(2)


class HitExplainer:
    def __init__(self, rules: ValueRules, names: list[str]) -> None:
        self._rules = rules
        self._names = names

    def texts(self, hits: Array, labels: Array) -> list[str]:
        return [str(self._reason(hit)) for hit in hits]

    def reasons(self, hit: Struct, label: int) -> list[Reason]:
        return [self._reason(hit)]

    def _reason(self, hit: Struct) -> Reason:
        if hit["kind"] == NO_KIND and hit["detail"] == HIGH_SCORE:
            return Reason(None, "its score", "past the threshold", "below it")
        if hit["kind"] == NO_KIND:
            return Reason(None, "the row that it answers", "an anomaly", "normal")
        if hit["kind"] == NEW_KIND:
            return Reason(None, "its device", "new", "one that was learned")
        return Reason(self._names[hit["address"]], "", float(hit["value"]), self._usual(hit))

    def _usual(self, hit: Struct) -> tuple[float, float] | str:
        rules = self._rules
        kind, channel, low, high = hit[["kind", "detail", "low", "high"]].item()
        if kind == COMBINATION:
            others = [self._names[rules.point_of(other)[2]] for other in rules.states_of(channel) if other != channel]
            return f"not with these values of {listed(others)}"
        if kind == OFF_STEP:
            return f"in steps of {number_text(rules.channels['step'][channel])}"
        if kind == UNSEEN_VALUE:
            return f"one of {len(rules.known_values[channel])} other values"
        if kind == LEAP:
            return "reached more slowly"
        if kind == STUCK:
            return "changing"
        if kind == RELATION:
            return f"{number_text(low)} to {number_text(high)}, given the other columns"
        return (low, high) if low < high else number_text(low)
