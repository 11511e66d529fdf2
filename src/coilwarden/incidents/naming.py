"""Devices, points and values in the plant's own names."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np

from coilwarden.assets.directory import Directory
from coilwarden.assets.tags import Tag, Tags
from coilwarden.base.kernels import Struct
from coilwarden.base.wording import number_text
from coilwarden.traffic.devices import NOBODY, DeviceKey, device_text
from coilwarden.traffic.hits import NAMED_DEVICE
from coilwarden.traffic.names import points_name
from coilwarden.traffic.records import ABSENT, COLUMN
from coilwarden.traffic.views import RAW, view_points, viewed, word_points

_NO_TAG = Tag()


@dataclass
class DeviceNames:
    """It remembers what it has said, so it is for one moment: a device may say its name later."""

    tags: Tags = field(default_factory=Tags)
    of_table: dict[int, list[str]] = field(default_factory=dict)
    directory: Directory | None = None
    _called: dict[DeviceKey, str] = field(default_factory=dict)

    def text(self, device: DeviceKey) -> str | None:
        if device[0] == NAMED_DEVICE:
            return ", ".join(self.of_table.get(device[1] % (1 << 64), ())) or None
        return None if device == NOBODY else device_text(device)

    def called(self, device: DeviceKey) -> str:
        return self._called.get(device) or self._called.setdefault(device, self._look_up(device))

    def _look_up(self, device: DeviceKey) -> str:
        text = self.text(device) or "a device"
        name = self.tags.devices.get(text)
        if self.directory:
            name = name or self.directory.name_of(device)
            if vlan := self.directory.shared_vlan_of(device):
                text += f" vlan {vlan}"
        return f"{name} ({text})" if name else text

    def place(self, device: DeviceKey, unit: int, area: int, block: int, address: int) -> str:
        tag = self.tags.of(device_text(device), unit, area, block, address)
        return f"{tag.name or points_name(area, block, address)} on {self.called(device)}"


def _amount(value: float, tag: Tag) -> str:
    number = number_text(value * tag.scale)
    return f"{number} {tag.units}".strip() if tag.units else number


class PointNames:
    """Of the points of one hit, on its own device."""

    def __init__(self, hit: Struct, tags: Tags, field_names: list[str]) -> None:
        self._hit = hit
        self._tags = tags
        self._field_names = field_names
        self._area = int(hit["area"])
        self._block = int(hit["block"])
        self._address = int(hit["address"])
        self.tag = self._tag(self._area, self._block, self._address)
        self.name = self._full_name()

    def _tag(self, area: int, block: int, address: int) -> Tag:
        if area in (ABSENT, COLUMN) or not self._tags.points:
            return _NO_TAG
        device = device_text(self._hit["ends"]["source" if self._hit["from_device"] else "target"])
        return self._tags.of(device, int(self._hit["unit"]), area, block, address)

    def short_name(self, area: int, block: int, address: int) -> str:
        if area == COLUMN:
            return self._field_names[address]
        return self._tag(area, block, address).name or points_name(area, block, address)

    def _full_name(self) -> str:
        if self._area == ABSENT:
            return ""
        if self._area == COLUMN:
            return self._field_names[self._address]
        count = int(self._hit["count"])
        plain = points_name(self._area, self._block, self._address, count, int(self._hit["step"]))
        if not self.tag.name:
            return plain
        return f"{self.tag.name} ({plain})" if count <= 2 else f"{plain} ({self.tag.name} and more)"

    def amount(self, value: float) -> str:
        return _amount(value, self.tag)

    def usual_range(self) -> str:
        ends = float(self._hit["low"]), float(self._hit["high"])
        if math.isnan(ends[0]) and math.isnan(ends[1]):
            return ""
        low, high = sorted(ends, key=lambda end: end * self.tag.scale)
        if math.isinf(low):
            return f"at most {self.amount(high)}"
        if math.isinf(high):
            return f"at least {self.amount(low)}"
        if low == high:
            return f"always {self.amount(low)}"
        return f"{number_text(low * self.tag.scale)} to {self.amount(high)}"

    def written(self, values: Sequence[float]) -> list[tuple[Tag, float]]:
        """The numbers that a write holds, each read as its tag says."""
        if not self._tags.points:
            return [(_NO_TAG, value) for value in values]
        step = int(self._hit["step"])
        word = word_points(SimpleNamespace(area=self._area, step=step, integer_bytes=self._hit["integer_bytes"]))
        numbers = []
        at = 0
        while at < len(values):
            tag = self._tag(self._area, self._block, self._address + at * step)
            view = tag.view if tag.view and at + view_points(tag.view, word) <= len(values) else RAW
            numbers.append((tag, float(viewed(np.array(values), at, view, word))))
            at += view_points(view, word)
        return numbers

    def written_text(self, values: Sequence[float]) -> str:
        numbers = self.written(values)
        texts = [
            f"{tag.name} = {_amount(value, tag)}" if tag.name and len(numbers) > 1 else _amount(value, tag)
            for tag, value in numbers
        ]
        left_out = int(self._hit["count"]) - len(values)
        return ", ".join(texts) + (f" and {left_out:,} more" if left_out > 0 else "")
