"""The directory as a baseline stores it."""

from __future__ import annotations

from dataclasses import dataclass, field

from coilwarden.base.arrays import Array, layout
from coilwarden.traffic.devices import DEVICE_KEY
from coilwarden.traffic.records import ATTRIBUTES
from coilwarden.traffic.stored import stored_array

MAX_USES = 65_536
USE = layout(device=DEVICE_KEY, mac="i8", first_us="i8", last_us="i8", vlan="u2", traits="u1", has_left="?")


@dataclass(frozen=True)
class Attribute:
    """What a device said of itself."""

    device: tuple[int, int, int]
    about: int  # one of ATTRIBUTES
    text: str
    speaker: tuple[int, int] = (0, 0)  # the protocol and the unit, since a gateway speaks for many


@dataclass(frozen=True)
class Identities:
    uses: Array = stored_array(USE)
    attributes: list[Attribute] = field(default_factory=list)
    redundant_routers: list[int] = field(default_factory=list)  # MAC addresses, as the next are
    dhcp_servers: list[int] = field(default_factory=list)
    most_unanswered: dict[int, int] = field(default_factory=dict)  # addresses that a machine sought in vain

    def check(self) -> None:
        if self.uses.dtype != USE or self.uses.ndim != 1 or len(self.uses) > MAX_USES:
            raise ValueError("its table of addresses has the wrong form")
        if any(not 0 <= each.about < len(ATTRIBUTES) for each in self.attributes):
            raise ValueError("it has an attribute of an unknown kind")
