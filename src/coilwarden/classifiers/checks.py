"""Classifiers as checks of traffic."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from coilwarden.assets.known import knows_links
from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct
from coilwarden.base.wording import counted
from coilwarden.captures.features import flow_columns_for, flow_frame, message_frame
from coilwarden.classifiers.decision import SURE_SCORE
from coilwarden.tables.encoder import Encoder
from coilwarden.tables.records import Verdicts
from coilwarden.tables.tally import Tally
from coilwarden.traffic.checks import Check
from coilwarden.traffic.devices import is_private
from coilwarden.traffic.hits import LOW, MEDIUM, plain_hits
from coilwarden.traffic.kinds import ATTACK, Facts, Kind, Origin, Words
from coilwarden.traffic.models import Setting
from coilwarden.traffic.records import MESSAGE, READ, SECOND_US, Flows, Traffic

if TYPE_CHECKING:
    from coilwarden.classifiers.model import Model

# How many sure verdicts against one target it takes, and on which ports. A scan's support is the fan-out that the
# built-in check sees.
FLOW_SUPPORT = 10
_LOGINS, _WEB = (21, 22, 23, 445, 1433, 3306, 3389, 5900), (80, 443, 8000, 8080, 8443)
_SUPPORT: dict[str, tuple[int, tuple[int, ...] | None]] = {
    **{"BruteForce": (20, _LOGINS), "WebAttack": (20, _WEB), "DoS": (200, None), "Bot": (20, None)},
    **{"PortScan": (0, ()), "Infiltration": (0, ())},
}


def _verdict(facts: Facts) -> Words:
    origin = facts.origin
    label = int(facts.hit["detail"])
    model = "T" + origin.name[1:] if origin.name.startswith("the ") else origin.name
    whose = f" from {facts.source.removesuffix(',')}" if facts.has_source else ""
    if facts.has_target:
        whose += f" to {facts.target}"
    sentence = f"{model} calls {counted(facts.count, origin.unit)}{whose} {origin.class_names[label]}"
    if facts.withdrawn:
        sentence += f", but on a longer look it cleared {facts.withdrawn:,} of them"
    elif facts.severity == LOW:
        sentence += ", but nothing else supports that"
    reasons = []
    if facts.severity > LOW and facts.features is not None and origin.explain:
        reasons = origin.explain(facts.features, label)
    seen = "; ".join(map(str, reasons)) or f"scores up to {facts.worst:.2f}"
    return Words(sentence, "traffic that the model calls normal", seen)


def _class_family(hit: Struct, origin: Origin) -> Hashable:
    return "verdict", origin.class_names[hit["detail"]]


def _flow_family(hit: Struct, origin: Origin) -> Hashable:
    """A verdict on what the built-in checks see too joins their incident."""
    return "probes" if origin.class_names[hit["detail"]] in ("PortScan", "DoS") else _class_family(hit, origin)


VERDICT = Kind(
    signature=40,
    name="verdict",
    title="Attack named by a classifier",
    severity=MEDIUM,
    rank=80,
    words=_verdict,
    family=_class_family,
    takes_lead_up=False,
    category=ATTACK,
)
FLOW_VERDICT = Kind(
    signature=41,
    name="flow-verdict",
    title="Attack named by a flow classifier",
    severity=MEDIUM,
    rank=10,
    words=_verdict,
    family=_flow_family,
    takes_lead_up=False,
    supported_by_target=True,
    category=ATTACK,
)


class _ClassifierCheck(Check):
    def __init__(self, model: Model[Any], setting: Setting) -> None:
        unit = "flow" if model.dialect else "message"
        names = model.verdict_classes.names
        # The explainer is made when it is first asked.
        self.origin = Origin(setting.name, names, unit, explain=lambda *of: model.explainer.reasons(*of))
        self._model = model
        self._scores = setting.scores
        self._detector = model.start()
        self._encoder = Encoder(None, model.schema if model.capture else model.needs, Tally())
        self._examples: tuple[Array, Array] = np.zeros(0), np.zeros(0)

    def features_of(self, number: int) -> Array | None:
        frames, features = self._examples
        return next(iter(features[frames == number].copy()), None)

    def counters(self) -> dict[str, int]:
        return self._detector.counters()


class FlowClassifierCheck(_ClassifierCheck):
    kinds = (FLOW_VERDICT,)

    def __init__(self, model: Model[Any], setting: Setting) -> None:
        super().__init__(model, setting)
        self.dialect = str(model.dialect)
        self._ports = setting.ports
        self._known = setting.known
        self._columns = flow_columns_for([column.name for column in model.schema.features], self.dialect)

    def _is_industrial(self, heads: Array) -> Array:
        return (self._ports[heads["ends"]["target_port"]] | self._ports[heads["ends"]["source_port"]]) > 0

    def feed_flows(self, flows: Flows) -> list[Array]:
        if flows.dialect != self.dialect:
            return []
        unknown = np.ones(len(flows.heads), bool)
        if not (self._model.capture or self._scores):
            unknown &= ~self._is_industrial(flows.heads)
        for known in self._known:  # what a baseline knows as normal outweighs a classifier
            unknown &= ~knows_links(known, flows.heads["ends"])
        heads = flows.heads[unknown]
        if not len(heads):
            return []
        frame = flow_frame(flows, unknown)
        records = self._encoder.encode(
            frame.with_columns(**{name: frame[str(own)] for name, own in self._columns.items()}), 0
        )
        judgement = self._model.judge(self._detector.feed(records))
        if self._scores:
            self._scores(heads["first_number"], judgement)
        rows = np.flatnonzero(judgement.labels >= self._model.classes.normal_count)
        rows = rows[np.argsort(heads["start_us"][rows], kind="stable")]
        heads = heads[rows]
        hits = plain_hits(len(rows), FLOW_VERDICT, LOW, heads["start_us"])
        hits["ends"] = heads["ends"]
        hits["number"] = heads["first_number"]
        hits["detail"] = judgement.labels[rows]
        hits["value"] = judgement.scores[rows]
        self._examples = heads["first_number"], self._detector.features_of(rows)
        ends = heads["ends"]
        for label in np.unique(hits["detail"]):
            name = self.origin.class_names[label]
            support, ports = (FLOW_SUPPORT, None) if self._model.capture else _SUPPORT.get(name, (FLOW_SUPPORT, None))
            fits = (
                (hits["detail"] == label)
                & (hits["value"] > SURE_SCORE)
                & (ports is None or np.isin(ends["target_port"], ports))
            )
            if not self._model.capture:  # it has never seen polling
                fits &= ~self._is_industrial(heads) & (name != "Bot" or ~is_private(ends["target"]))
            hits["severity"][fits], hits["support"][fits] = MEDIUM, support
        return [hits]


class MessageClassifierCheck(_ClassifierCheck):
    """A first verdict raises a hit at once. If the one with look-ahead differs, that hit is taken back.

    A verdict that is not sure waits until it is final, and is a note.
    """

    kinds = (VERDICT,)

    def __init__(self, model: Model[Any], setting: Setting) -> None:
        super().__init__(model, setting)
        self._seen = 0
        self._waiting = np.zeros(0, MESSAGE)
        self._called = np.zeros(0, np.int64)  # the class of each one's first verdict

    def feed(self, traffic: Traffic) -> list[Array]:
        assert self._model.capture
        parts: list[Array] = []
        examples: list[tuple[Array, Array]] = []
        if len(traffic.messages):
            records = self._encoder.encode(message_frame(traffic, self._model.capture.points), self._seen)
            self._seen += len(records)
            self._waiting = np.concatenate([self._waiting, traffic.messages])
            self._called = np.append(self._called, np.full(len(records), -1))
            parts += self._take(self._detector.feed(records), examples)
        parts += self._take(self._detector.advance(traffic.clock_us / SECOND_US), examples)
        self._keep(examples)
        return parts

    def finish(self) -> list[Array]:
        examples: list[tuple[Array, Array]] = []
        parts = self._take(self._detector.finish(), examples)
        self._keep(examples)
        return parts

    def _keep(self, examples: list[tuple[Array, Array]]) -> None:
        if examples:
            frames, features = zip(*examples, strict=True)
            self._examples = np.concatenate(frames), np.concatenate(features)

    def _take(self, verdicts: Verdicts, examples: list[Any]) -> list[Array]:
        parts, first = [], self._seen - len(self._waiting)
        for given in (verdicts[~verdicts.final], verdicts.settled()):
            if not len(given):
                continue
            judgement = self._model.judge(given)
            rows = given.number - first
            is_attack = judgement.labels >= self._model.classes.normal_count
            sure = is_attack & (judgement.scores > SURE_SCORE)
            labels = np.where(sure, judgement.labels, -1)
            earlier = self._called[rows]
            raised = sure & (earlier < 0)
            withdrawn = (earlier >= 0) & ~is_attack
            parts += [self._hits(rows[raised], labels[raised], judgement.scores[raised], 1)]
            parts += [self._hits(rows[withdrawn], earlier[withdrawn], judgement.scores[withdrawn], -1)]
            self._called[rows[raised]] = labels[raised]
            if raised.any():
                examples.append(
                    (self._waiting["number"][rows[raised]], self._detector.features_of(given.number[raised]))
                )
            if given.final[0]:
                unsure = is_attack & ~sure & (earlier < 0)
                parts += [self._hits(rows[unsure], judgement.labels[unsure], judgement.scores[unsure], 1, LOW)]
                if self._scores:
                    self._scores(self._waiting["number"][rows], judgement)
                self._waiting, self._called = self._waiting[len(rows) :], self._called[len(rows) :]
        return parts

    def _hits(self, rows: Array, labels: Array, scores: Array, weight: int, severity: int = MEDIUM) -> Array:
        messages = self._waiting[rows]
        hits = plain_hits(len(rows), VERDICT, severity, messages["time_us"])
        hits["ends"], hits["number"], hits["protocol"] = messages["ends"], messages["number"], messages["protocol"]
        hits["detail"], hits["value"], hits["weight"] = labels, scores, weight
        # An answer to a command is the master's doing; a false reading is the device's.
        hits["from_device"] = turned = (
            (messages["from_master"] == 0) & (messages["operation"] == READ) & (messages["values"] > 0)
        )
        for one, other in (("source", "target"), ("source_port", "target_port")):
            hits["ends"][one][turned], hits["ends"][other][turned] = (
                messages["ends"][other][turned],
                messages["ends"][one][turned],
            )
        return hits
