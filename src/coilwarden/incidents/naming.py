"""A hit's devices, points and values in the plant's own names: the facts that a kind's sentence is made from."""

from __future__ import annotations

import math

from coilwarden.assets.tags import Tag, Tags
from coilwarden.base.wording import listed, number_text
from coilwarden.incidents.grouping import MAX_TARGETS, Finding
from coilwarden.traffic.devices import NOBODY, DeviceKey, device_text
from coilwarden.traffic.hits import NAMED_DEVICE
from coilwarden.traffic.kinds import Facts, Words
from coilwarden.traffic.names import points_name
from coilwarden.traffic.records import ABSENT, COLUMN
from coilwarden.wire.protocols.registry import function_name, protocol_title
from coilwarden.wire.services import service_name

_NO_TAG = Tag()


class Wording:
    def __init__(self, finding: Finding, tags: Tags, device_names: dict[int, list[str]]) -> None:
        self.finding = finding
        self.hit = finding.hit
        self._tags = tags
        self._device_names = device_names
        self._device = device_text(self.hit["ends"]["source" if self.hit["from_device"] else "target"])

    def host(self, address: DeviceKey) -> str | None:
        if address[0] == NAMED_DEVICE:
            return ", ".join(self._device_names.get(address[1] % (1 << 64), ())) or None
        return None if address == NOBODY else device_text(address)

    def _called(self, address: DeviceKey) -> str:
        text = self.host(address) or "a device"
        return f"{self._tags.devices[text]} ({text})" if text in self._tags.devices else text

    def _source(self) -> str:
        if self.finding.source != NOBODY:
            return self._called(self.finding.source)
        example = self.hit["ends"]["source"].item()
        return "Many addresses" if example == NOBODY else f"Many addresses, such as {self._called(example)},"

    def _target(self) -> str:
        targets = self.finding.targets
        if len(targets) <= 3:
            return listed([self._called(target) for target in targets])
        more = " or more" if len(targets) == MAX_TARGETS else ""
        return f"{self._called(targets[0])} and {len(targets) - 1}{more} other devices"

    def _tag(self, area: int, block: int, address: int) -> Tag:
        return self._tags.of(self._device, int(self.hit["unit"]), area, block, address) if area != COLUMN else _NO_TAG

    def _short_name(self, area: int, block: int, address: int) -> str:
        return self._tag(area, block, address).name or self._point(area, block, address)

    def _point(self, area: int, block: int, address: int, count: int = 1, step: int = 1) -> str:
        if area == COLUMN:
            return self.finding.origin.field_names[address]
        name = self._tag(area, block, address).name
        plain = points_name(area, block, address, count, step)
        if not name:
            return plain
        return f"{name} ({plain})" if count <= 2 else f"{plain} ({name} and more)"

    @property
    def points(self) -> str:
        if self.hit["area"] == ABSENT:
            return ""
        return self._point(*self.hit[["area", "block", "address", "count", "step"]].item())

    @property
    def tag(self) -> Tag:
        return self._tag(*self.hit[["area", "block", "address"]].item())

    def _amount(self, value: float) -> str:
        return f"{number_text(value * self.tag.scale)} {self.tag.units or ''}".strip()

    def _range(self) -> str:
        low, high = sorted((float(self.hit["low"]), float(self.hit["high"])), key=lambda end: end * self.tag.scale)
        if math.isinf(low) or math.isinf(high):
            return f"at most {self._amount(high)}" if math.isinf(low) else f"at least {self._amount(low)}"
        if low == high:
            return f"always {self._amount(low)}"
        return f"{number_text(low * self.tag.scale)} to {self._amount(high)}"

    def words(self) -> Words:
        finding, hit = self.finding, self.hit
        protocol = protocol_title(hit["protocol"])
        function = function_name(*hit[["protocol", "function", "subfunction"]].item()) if protocol else ""
        unit = "" if hit["unit"] == ABSENT else f", unit {hit['unit']}"
        posed_as = hit["posed_as"].item()
        facts = Facts(
            hit=hit,
            origin=finding.origin,
            severity=finding.severity,
            count=finding.count,
            withdrawn=finding.withdrawn,
            worst=finding.most,
            source=self._source(),
            target=self._target(),
            posed_as="" if posed_as == NOBODY else self._called(posed_as),
            has_source=bool(self.host(finding.source)),
            has_target=bool(self.host(finding.targets[0])),
            service=service_name(int(hit["ends"]["transport"]), int(hit["ends"]["target_port"]), int(hit["protocol"])),
            protocol=protocol,
            function=function,
            request=f"{protocol} {function}{unit}",
            points=self.points,
            other_ports=finding.other_ports,
            other_points=finding.other_points,
            features=finding.features,
            amount=self._amount,
            usual_range=self._range(),
            point_name=self._short_name,
        )
        return finding.kind.words(facts)
