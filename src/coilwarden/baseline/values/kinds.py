"""What the checks of values raise, and their words. The origin's `rules` are the `ValueRules`, or the process model."""

from __future__ import annotations

from collections.abc import Callable

from coilwarden.base.kernels import Struct
from coilwarden.base.wording import counted, listed
from coilwarden.traffic.hits import HIGH, LOW, MEDIUM
from coilwarden.traffic.kinds import Facts, Kind, Topic, Words
from coilwarden.traffic.records import COLUMN

Remark = Callable[[Facts], tuple[str, str]]  # what is wrong with the value, and what was expected


def _subject(facts: Facts, value: str) -> str:
    if facts.hit["area"] == COLUMN:
        return f"{facts.points} is {value}" + (f" on {facts.source}" if facts.has_source else "")
    if facts.hit["from_device"]:
        return f"{facts.source} reported {value} for {facts.points}"
    return f"{facts.source} set {facts.points} to {value} on {facts.target}"


def value_kind(signature: int, name: str, title: str, rank: int, remark: Remark, severity: int = MEDIUM) -> Kind:
    def words(facts: Facts) -> Words:
        value = facts.amount(float(facts.hit["value"]))
        wrong, expected = remark(facts)
        was_set = not facts.hit["from_device"] and facts.severity > LOW
        return Words(f"{_subject(facts, value)}, {wrong}", expected, value, "T0836" if was_set else None)

    return Kind(signature, name, title, severity, rank, words, topic=Topic.VALUE, family="values", takes_lead_up=False)


def _learned(facts: Facts) -> Struct:
    return facts.origin.rules.channels[facts.hit["detail"]]


def _out_of_range(facts: Facts) -> tuple[str, str]:
    return f"where it was {facts.usual_range}", facts.usual_range


def _limit(facts: Facts) -> tuple[str, str]:
    return f"past its limit ({facts.usual_range})", facts.usual_range


def _unseen_value(facts: Facts) -> tuple[str, str]:
    known = facts.origin.rules.known_values.get(int(facts.hit["detail"]), ())[:7]
    return "a value that it never had", "one of " + listed([facts.amount(each) for each in known], 6)


def _off_step(facts: Facts) -> tuple[str, str]:
    return "between the steps that it moves in", f"steps of {facts.amount(_learned(facts)['step'])}"


def _leap(facts: Facts) -> tuple[str, str]:
    return "a faster change than it ever made", f"changes of less than {facts.amount(_learned(facts)['leap'])}"


def _stuck(facts: Facts) -> tuple[str, str]:
    return f"unchanged for over {_learned(facts)['still']:,} readings", "a value that keeps moving"


def _combination(facts: Facts) -> tuple[str, str]:
    rules = facts.origin.rules
    channel = int(facts.hit["detail"])
    others = [facts.point_name(*rules.point_of(other)) for other in rules.states_of(channel) if other != channel]
    return "in a combination that it never had", f"another state of {listed(others, 6)} with that value"


def _relation(facts: Facts) -> tuple[str, str]:
    hit = facts.hit
    names = facts.origin.rules.input_names(int(hit["detail"]), facts)
    imply = "implies" if len(names) == 1 and "values" not in names[0] else "imply"
    if hit["low"] <= hit["value"] <= hit["high"]:  # no one value is far off, but the errors have added up
        return f"and has for a while strayed from what {listed(names)} {imply}", facts.usual_range
    return f"where {listed(names)} {imply} {facts.usual_range}", facts.usual_range


def _new_kind(facts: Facts) -> Words:
    sentence = f"{facts.source} was not among the devices that were learned"
    return Words(sentence, "a known device", counted(facts.count, "row"))


OUT_OF_RANGE = value_kind(30, "out-of-range", "Value out of range", 150, _out_of_range)
LIMIT = value_kind(31, "limit", "Value past its limit", 160, _limit, HIGH)
UNSEEN_VALUE = value_kind(32, "unseen-value", "Value never seen", 140, _unseen_value)
OFF_STEP = value_kind(33, "off-step", "Value off its step size", 130, _off_step)
LEAP = value_kind(34, "leap", "Value changed too fast", 100, _leap)
STUCK = value_kind(35, "stuck", "Value stuck", 90, _stuck)
COMBINATION = value_kind(36, "combination", "Combination never seen", 120, _combination)
RELATION = value_kind(37, "relation", "Values disagree", 110, _relation)
NEW_KIND = Kind(
    signature=38,
    name="new-kind",
    title="New device in a table",
    severity=MEDIUM,
    rank=50,
    words=_new_kind,
    family="values",
    takes_lead_up=False,
)
VALUE_KINDS = (OUT_OF_RANGE, UNSEEN_VALUE, OFF_STEP, LEAP, STUCK, COMBINATION, RELATION, NEW_KIND)
