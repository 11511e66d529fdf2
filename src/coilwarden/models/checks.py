"""Models as judges of traffic: batches in, hits out. A file and a live link go through the same ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from coilwarden.assets.tags import Tags
from coilwarden.base.arrays import Array
from coilwarden.baseline.access.checks import AccessChecks
from coilwarden.baseline.plant import PlantBaseline
from coilwarden.baseline.values.bounds import MAX_HITS_PER_READING, check_all_bounds, index_bounds
from coilwarden.baseline.values.checks import ValueChecks
from coilwarden.baseline.values.recent import RECENT, histories
from coilwarden.baseline.values.rules import ValueRules
from coilwarden.captures.features import flow_columns_for, flow_frame, message_frame
from coilwarden.classifiers.decision import Judgement
from coilwarden.classifiers.model import SURE_SCORE, Model
from coilwarden.tables.reader import Encoder
from coilwarden.tables.records import Verdicts
from coilwarden.tables.schema import FLOWS
from coilwarden.tables.tally import Tally
from coilwarden.traffic.devices import is_private
from coilwarden.traffic.hits import FLOW_VERDICT, LOW, MEDIUM, VERDICT, HitBuffer, plain_hits
from coilwarden.traffic.records import END_OF_TIME_US, MESSAGE, READ, SECOND_US, Flows, Traffic

# How many sure verdicts against one target it takes, and on which ports. A scan's support is the fan-out that the
# built-in check sees.
FLOW_SUPPORT = 10
_LOGINS, _WEB = (21, 22, 23, 445, 1433, 3306, 3389, 5900), (80, 443, 8000, 8080, 8443)
_SUPPORT: dict[str, tuple[int, tuple[int, ...] | None]] = {
    **{"BruteForce": (20, _LOGINS), "WebAttack": (20, _WEB), "DoS": (200, None), "Bot": (20, None)},
    **{"PortScan": (0, ()), "Infiltration": (0, ())},
}
ScoreSink = Callable[[Array, Judgement], None]  # frame numbers, and the final verdicts on their records


class Judge:
    dialect: str | None = None  # of the flows that it needs

    def feed(self, traffic: Traffic) -> list[Array]:
        return []

    def feed_flows(self, flows: Flows) -> list[Array]:
        return []

    def interrupt(self) -> None:
        """Learn that traffic was missed, so that the pause is not the plant's."""

    def features_of(self, number: int) -> Array | None:
        """What the record of a frame in the last batch was judged on."""
        return None

    def counters(self) -> dict[str, int]:
        return {}


class LimitJudge(Judge):
    def __init__(self, bounds: Array) -> None:
        self._index, self._buffer = index_bounds(bounds, len(bounds)), HitBuffer()
        self._recent = np.zeros(1, RECENT)

    def histories(self, channels: list[int]) -> list[Array]:
        return histories(self._recent[0], channels)

    def feed(self, traffic: Traffic) -> list[Array]:
        hits = self._buffer.room(MAX_HITS_PER_READING * len(traffic.spans) + 1)
        return [
            hits[: check_all_bounds(self._index, self._recent, traffic.messages, traffic.spans, traffic.values, hits)]
        ]


class PlantJudge(Judge):
    def __init__(self, baseline: PlantBaseline, ports: Array, tags: Tags | None = None) -> None:
        self.access, self.values = (
            AccessChecks(baseline.census, ports),
            ValueChecks(ValueRules(baseline.readings, tags)),
        )

    def feed(self, traffic: Traffic) -> list[Array]:
        # The end of a file is no silence.
        return [] if traffic.clock_us == END_OF_TIME_US else [self.access.feed(traffic), self.values.feed(traffic)]

    def interrupt(self) -> None:
        self.access.interrupt()


class MessageLevels:
    """Hits as a verdict on each message: 0 for none, 1 for a note, 2 for an alarm. An answer shares its request's."""

    def __init__(self) -> None:
        self._alarmed = np.zeros(0, np.int64)

    def of(self, messages: Array, parts: list[Array]) -> Array:
        levels = np.zeros(len(messages), np.int64)
        for hits in parts:
            own = hits[hits["row"] >= 0]
            np.maximum.at(levels, own["row"], 1 + (own["severity"] >= MEDIUM))
        self._alarmed = np.append(self._alarmed[-4096:], messages["number"][(levels == 2) & (messages["request"] > 0)])
        levels[np.isin(messages["request_number"], self._alarmed)] = 2
        return levels


def cannot_judge_traffic(model: Model[Any]) -> str | None:
    if model.capture:
        return None
    if model.schema.dataset != FLOWS or model.scorer.ordered or model.detector == "baseline":
        return "It was made from a table, so it judges only tables. Use 'coilwarden learn' or 'train' on captures."
    columns = (
        flow_columns_for([column.name for column in model.schema.features], model.dialect) if model.dialect else {}
    )
    if not columns or None in columns.values():
        return "Its training flows are in neither of our meter's dialects. Train it on flows from 'coilwarden extract'."
    return None


class _ClassifierJudge(Judge):
    def __init__(self, model: Model[Any], scores: ScoreSink | None) -> None:
        self._model, self._scores, self._detector = model, scores, model.scorer.start()
        self._encoder, self._seen = Encoder(None, model.schema if model.capture else model.needs, Tally()), 0
        self._examples: tuple[Array, Array] = np.zeros(0), np.zeros(0)

    def features_of(self, number: int) -> Array | None:
        frames, features = self._examples
        return next(iter(features[frames == number].copy()), None)

    def counters(self) -> dict[str, int]:
        return self._detector.counters()


class FlowJudge(_ClassifierJudge):
    def __init__(self, model: Model[Any], ports: Array, known: list[AccessChecks], scores: ScoreSink | None) -> None:
        super().__init__(model, scores)
        self.dialect, self._ports, self._known = str(model.dialect), ports, known
        self._columns = flow_columns_for([column.name for column in model.schema.features], self.dialect)

    def _is_industrial(self, heads: Array) -> Array:
        return (self._ports[heads["ends"]["target_port"]] | self._ports[heads["ends"]["source_port"]]) > 0

    def feed_flows(self, flows: Flows) -> list[Array]:
        if flows.dialect != self.dialect:
            return []
        unknown = np.ones(len(flows.heads), bool)
        if not (self._model.capture or self._scores):
            unknown &= ~self._is_industrial(flows.heads)
        for access in self._known:  # what a baseline knows as normal outweighs a classifier
            unknown &= ~access.knows_flows(flows.heads)
        heads = flows.heads[unknown]
        if not len(heads):
            return []
        frame = flow_frame(flows, unknown)
        records = self._encoder.encode(
            frame.with_columns(**{name: frame[str(own)] for name, own in self._columns.items()}), 0
        )
        judgement = self._model.decision.judge(self._detector.feed(records).probabilities)
        if self._scores:
            self._scores(heads["first_number"], judgement)
        rows = np.flatnonzero(judgement.labels >= self._model.classes.normal_count)
        rows = rows[np.argsort(heads["start_us"][rows], kind="stable")]
        heads, hits = heads[rows], plain_hits(len(rows), FLOW_VERDICT, LOW, heads["start_us"][rows])
        hits["ends"], hits["number"], hits["detail"], hits["value"] = (
            heads["ends"],
            heads["first_number"],
            judgement.labels[rows],
            judgement.scores[rows],
        )
        self._examples = heads["first_number"], records.values[rows]
        ends = heads["ends"]
        for label in np.unique(hits["detail"]):
            name = self._model.classes.names[label]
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


class MessageJudge(_ClassifierJudge):
    """A first verdict raises a hit at once. If the one with look-ahead differs, that hit is taken back."""

    def __init__(self, model: Model[Any], scores: ScoreSink | None) -> None:
        super().__init__(model, scores)
        self._waiting, self._called = (
            np.zeros(0, MESSAGE),
            np.zeros(0, np.int64),
        )  # the last has the first verdict's class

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
        ended = traffic.clock_us == END_OF_TIME_US
        parts += self._take(
            self._detector.finish() if ended else self._detector.advance(traffic.clock_us / SECOND_US), examples
        )
        self._examples = tuple(map(np.concatenate, zip(*examples, strict=True))) if examples else self._examples  # type: ignore[assignment]
        return parts

    def _take(self, verdicts: Verdicts, examples: list[Any]) -> list[Array]:
        parts, first = [], self._seen - len(self._waiting)
        for given in (verdicts[~verdicts.final], verdicts.settled()):
            if not len(given):
                continue
            judgement, rows = self._model.decision.judge(given.probabilities), given.number - first
            sure = (judgement.labels >= self._model.classes.normal_count) & (judgement.scores > SURE_SCORE)
            labels, earlier = np.where(sure, judgement.labels, -1), self._called[rows]
            raised, withdrawn = (
                sure & (earlier < 0),
                (earlier >= 0) & (judgement.labels < self._model.classes.normal_count),
            )
            parts += [self._hits(rows[raised], labels[raised], judgement.scores[raised], 1)]
            parts += [self._hits(rows[withdrawn], earlier[withdrawn], judgement.scores[withdrawn], -1)]
            self._called[rows[raised]] = labels[raised]
            if raised.any():
                examples.append(
                    (self._waiting["number"][rows[raised]], self._detector.features_of(given.number[raised]))
                )
            if given.final[0]:
                if self._scores:
                    self._scores(self._waiting["number"][rows], judgement)
                self._waiting, self._called = self._waiting[len(rows) :], self._called[len(rows) :]
        return parts

    def _hits(self, rows: Array, labels: Array, scores: Array, weight: int) -> Array:
        messages = self._waiting[rows]
        hits = plain_hits(len(rows), VERDICT, MEDIUM, messages["time_us"])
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
