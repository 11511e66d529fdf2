"""One finding in plain words: what happened, what was expected, and what was seen."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from coilwarden.assets.census import CONNECTIONS
from coilwarden.assets.tags import Tag, Tags
from coilwarden.base.wording import counted, duration_text, listed, number_text
from coilwarden.baseline.values.rules import ValueRules
from coilwarden.incidents.grouping import MAX_TARGETS, Finding
from coilwarden.traffic import hits as kinds
from coilwarden.traffic.devices import NOBODY, DeviceKey, device_text
from coilwarden.traffic.names import function_name, points_name
from coilwarden.traffic.records import ABSENT, COLUMN, CONTROL, FAULTS, IEC104, PROGRAM, READ, UNFRAMED, WRITE
from coilwarden.wire.services import TITLES, service_name

Words = tuple[str, str, str]
_NO_TAG = Tag()


@dataclass
class Context:
    """What a model knows that its findings need."""

    name: str = ""
    class_names: list[str] = field(default_factory=list)
    unit: str = "message"
    rules: ValueRules | None = None
    field_names: list[str] = field(default_factory=list)
    explain: Callable[[Any, int], list[Any]] | None = None
    histories: Callable[[list[int]], list[Any]] | None = None


class Wording:
    def __init__(self, finding: Finding, tags: Tags, device_names: dict[int, list[str]]) -> None:
        self.finding, self.hit, self._tags, self._device_names = finding, finding.hit, tags, device_names
        self._context: Context = finding.context or Context()
        ends = self.hit["ends"]
        self._device = device_text(ends["source" if self.hit["from_device"] else "target"])
        self._protocol = TITLES[self.hit["protocol"]]

    def host(self, address: DeviceKey) -> str | None:
        if address[0] == kinds.NAMED_DEVICE:
            return ", ".join(self._device_names.get(address[1] % (1 << 64), ())) or None
        return None if address == NOBODY else device_text(address)

    def _called(self, address: DeviceKey) -> str:
        text = self.host(address) or "a device"
        return f"{self._tags.devices[text]} ({text})" if text in self._tags.devices else text

    @property
    def _who(self) -> str:
        if self.finding.source != NOBODY:
            return self._called(self.finding.source)
        example = self.hit["ends"]["source"].item()
        return "Many addresses" + f", such as {self._called(example)}," * (example != NOBODY)

    @property
    def _whom(self) -> str:
        targets = self.finding.targets
        if len(targets) <= 3:
            return listed([self._called(target) for target in targets])
        more = len(targets) - 1
        return f"{self._called(targets[0])} and {more}{' or more' * (len(targets) == MAX_TARGETS)} other devices"

    @property
    def _service(self) -> str:
        ends = self.hit["ends"]
        return service_name(int(ends["transport"]), int(ends["target_port"]), int(self.hit["protocol"]))

    @property
    def _function(self) -> str:
        return function_name(*self.hit[["protocol", "function", "subfunction"]].item())

    @property
    def _request(self) -> str:
        unit = f", unit {self.hit['unit']}" * int(self.hit["unit"] != ABSENT)
        return f"{self._protocol} {self._function}{unit}"

    def _tag(self, area: int, block: int, address: int) -> Tag:
        return self._tags.of(self._device, int(self.hit["unit"]), area, block, address) if area != COLUMN else _NO_TAG

    def _short_name(self, area: int, block: int, address: int) -> str:
        return self._tag(area, block, address).name or self._point(area, block, address)

    def _point(self, area: int, block: int, address: int, count: int = 1, step: int = 1) -> str:
        if area == COLUMN:
            return self._context.field_names[address]
        name, plain = self._tag(area, block, address).name, points_name(area, block, address, count, step)
        return plain if not name else f"{name} ({plain})" if count <= 2 else f"{plain} ({name} and more)"

    @property
    def points(self) -> str:
        return (
            ""
            if self.hit["area"] == ABSENT
            else self._point(*self.hit[["area", "block", "address", "count", "step"]].item())
        )

    @property
    def tag(self) -> Tag:
        return self._tag(*self.hit[["area", "block", "address"]].item())

    def _amount(self, value: float) -> str:
        return f"{number_text(value * self.tag.scale)} {self.tag.units or ''}".strip()

    def _range(self) -> str:
        low, high = sorted((float(self.hit["low"]), float(self.hit["high"])), key=lambda end: end * self.tag.scale)
        if math.isinf(low) or math.isinf(high):
            return f"at most {self._amount(high)}" if math.isinf(low) else f"at least {self._amount(low)}"
        return (
            f"always {self._amount(low)}"
            if low == high
            else f"{number_text(low * self.tag.scale)} to {self._amount(high)}"
        )

    def _did(self) -> str:
        operation, points = self.hit["operation"], self.points
        more = " and more" * self.finding.other_points
        verb = {READ: "read", WRITE: "wrote", CONTROL: "operated"}.get(operation)
        if verb and points and (operation != READ or self.hit["address"] > 0 or self.hit["protocol"] != IEC104):
            return f"{verb} {points}{more} on {self._whom}"
        return (
            f"sent {self._function!r}{f' for {points}' * bool(points and operation == PROGRAM)}{more} to {self._whom}"
        )

    def words(self) -> Words:
        kind = self.finding.kind
        if kinds.is_about_values(kind):
            return self._value()
        if kinds.RESTARTED <= kind <= kinds.STOPPED:
            return self._dangerous()
        if kind in kinds.ABOUT_REQUESTS:
            return self._departure()
        if kind in (kinds.VERDICT, kinds.FLOW_VERDICT):
            return self._verdict()
        return getattr(self, "_" + kinds.KINDS[kind].replace("-", "_"))()

    def _departure(self) -> Words:
        did = {WRITE: "written", CONTROL: "sent a control command", PROGRAM: "moved a program"}.get(
            self.hit["operation"], "done so"
        )
        aside, expected = {
            kinds.STRANGER: (", never a master before,", "no requests from it"),
            kinds.NEW_OPERATION: (f", which had never {did} before,", "only other operations from it"),
            kinds.NEW_TARGET: (", never a master of that device before,", "requests to other devices only"),
            kinds.NEW_FUNCTION: (", for the first time,", "other functions or units"),
            kinds.NEW_POINTS: (", for the first time,", "other points"),
        }[self.hit["detail"]]
        return f"{self._who.removesuffix(',')}{aside} {self._did()}", expected, self._request

    def _dangerous(self) -> Words:
        did = {
            kinds.STOPPED: f"told {self._whom} to stop",
            kinds.RESTARTED: f"told {self._whom} to start or restart",
            kinds.SILENCED: f"forced {self._whom} to stop answering (listen-only mode)",
            kinds.DOWNLOADED: f"changed the program of {self._whom}{f' ({self.points})' * bool(self.points)}",
        }[self.finding.kind]
        return f"{self._who} {did}", "no such command outside maintenance", self._request

    def _value(self) -> Words:
        kind, value, rules = self.finding.kind, self._amount(float(self.hit["value"])), self._context.rules
        channel, expected = int(self.hit["detail"]), self._range()
        if self.hit["area"] == COLUMN:
            subject = f"{self.points} is {value}" + f" on {self._who}" * bool(self.host(self.finding.source))
        elif self.hit["from_device"]:
            subject = f"{self._who} reported {value} for {self.points}"
        else:
            subject = f"{self._who} set {self.points} to {value} on {self._whom}"
        if kind == kinds.LIMIT or not rules:
            return f"{subject}, past its limit ({expected})", expected, value
        if kind == kinds.COMBINATION:
            others = [
                self._short_name(*rules.point_of(other)) for other in rules.states_of(channel) if other != channel
            ]
            return (
                f"{subject}, in a combination that it never had",
                f"another state of {listed(others, 6)} with that value",
                value,
            )
        learned = rules.channels[channel]
        known = [self._amount(each) for each in rules.known_values.get(channel, ())[:7]]
        remark, expected = {
            kinds.OUT_OF_RANGE: (f"where it was {expected}", expected),
            kinds.UNSEEN_VALUE: ("a value that it never had", "one of " + listed(known, 6)),
            kinds.OFF_STEP: ("between the steps that it moves in", f"steps of {self._amount(learned['step'])}"),
            kinds.LEAP: ("a faster change than it ever made", f"changes of less than {self._amount(learned['leap'])}"),
            kinds.STUCK: (f"unchanged for over {learned['still']:,} readings", "a value that keeps moving"),
            kinds.RELATION: (f"where the values beside it imply {expected}", expected),
        }[kind]
        return f"{subject}, {remark}", expected, value

    def _verdict(self) -> Words:
        finding, context, label = self.finding, self._context, int(self.hit["detail"])
        whose = f" from {self._who.removesuffix(',')}" * bool(self.host(finding.source))
        whose += f" to {self._whom}" * bool(self.host(finding.targets[0]))
        sentence = f"{context.name[:1].upper()}{context.name[1:]}" if context.name.startswith("the ") else context.name
        sentence += f" calls {counted(finding.count, context.unit)}{whose} {context.class_names[label]}"
        if finding.withdrawn:
            sentence += f", but on a longer look it cleared {finding.withdrawn:,} of them"
        elif finding.severity == kinds.LOW:
            sentence += ", but nothing else supports that"
        wanted = finding.severity > kinds.LOW and finding.features is not None and context.explain
        reasons = context.explain(finding.features, label) if wanted and context.explain else []
        return (
            sentence,
            "traffic that the model calls normal",
            "; ".join(map(str, reasons)) or f"scores up to {finding.most:.2f}",
        )

    def _new_link(self) -> Words:
        others = " and other services" * self.finding.other_ports
        return (
            f"{self._who} contacted {self._whom} on {self._service}{others} for the first time",
            "no such connection",
            self._service,
        )

    def _new_device(self) -> Words:
        others = " and other services" * self.finding.other_ports
        sentence = (
            f"{self._who.removesuffix(',')}, never seen before, contacted {self._whom} on {self._service}{others}"
        )
        return sentence, "only the devices in the baseline", self._service

    def _new_kind(self) -> Words:
        return (
            f"{self._who} was not among the devices that were learned",
            "a known device",
            counted(self.finding.count, "row"),
        )

    def _malformed(self) -> Words:
        fault = int(self.hit["detail"])
        what = f"bytes that are not {self._protocol}" if fault == UNFRAMED else f"a malformed {self._protocol} message"
        seen = FAULTS[fault] + f" in {self._function!r}" * int(self.hit["function"] != ABSENT)
        return f"{self._who} sent {what} to {self._whom}", "messages that follow the specification", seen

    def _scan(self) -> Words:
        where = "many ports" if self.finding.other_ports else self._service
        seen = f"{self.finding.count:,} first attempts that came to nothing"
        return f"{self._who} scanned {where} on {self._whom}", "connections that are answered and used", seen

    def _sweep(self) -> Words:
        sentence = f"{self._who} swept through the {self._protocol} functions, units or points of {self._whom}"
        return sentence, "the same few requests, again and again", f"{self.finding.count:,} different requests"

    def _flood(self) -> Words:
        what = ("connection attempts", "packets", "requests")[self.hit["detail"]]
        sentence = f"{self._who} flooded {self._service} on {self._whom} with {what}"
        return sentence, "the pace of polling", f"up to {self.finding.most:,.0f} {what} a second"

    def _pace(self, what: str) -> tuple[str, str]:
        return f"at most {self.hit['high']:,.1f} {what} a second", f"up to {self.finding.most:,.1f} a second"

    def _rate(self) -> Words:
        what = "connections" if self.hit["detail"] == CONNECTIONS else "requests"
        return f"{self._who} made far more {what} to {self._whom} than it ever had", *self._pace(what)

    def _exceptions(self) -> Words:
        return f"{self._who} had far more requests refused by {self._whom} than ever before", *self._pace("refusals")

    def _quiet(self) -> tuple[str, str]:
        return (
            f"pauses of at most {duration_text(self.hit['high'])}",
            f"nothing for over {duration_text(self.hit['value'])}",
        )

    def _silence(self) -> Words:
        return (
            f"{self._who} stopped {'answering' if self.hit['from_device'] else 'polling'} {self._whom}",
            *self._quiet(),
        )

    def _all_silent(self) -> Words:
        return "All industrial traffic stopped: the plant, the network or the tap is down", *self._quiet()

    def _tap_silent(self) -> Words:
        seen = f"no packet for {duration_text(self.finding.most)}"
        return "The sensor sees no packets, so it cannot detect anything: check the mirror port", "traffic", seen

    def _packets_dropped(self) -> Words:
        by = "the sensor, which fell behind" if self.hit["detail"] else "the kernel"
        return (
            f"{counted(self.finding.count, 'packet')} went unchecked, dropped by {by}",
            "no drops",
            f"{self.finding.count:,} dropped",
        )

    def _test(self) -> Words:
        return "This is a test alert, sent on request", "", ""
