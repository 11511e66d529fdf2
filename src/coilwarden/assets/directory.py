"""Who is who. A machine is a MAC address, with the IP addresses that it has used and what it has said of itself."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, islice

import numpy as np

from coilwarden.assets.identities import MAX_USES, USE, Attribute, Identities
from coilwarden.assets.vendors import is_virtual_router
from coilwarden.base.arrays import Array
from coilwarden.traffic import sightings as kinds
from coilwarden.traffic.devices import IPV4_MAPPED, MAC_BITS, NOBODY, DeviceKey, is_group
from coilwarden.traffic.records import NAME, Traffic
from coilwarden.traffic.sightings import DEVICE, LOCAL, MASTER, Sighting
from coilwarden.wire import announcements
from coilwarden.wire.vlans import HOME

MAX_ATTRIBUTES = 262_144
MAX_SOUGHT = 4096  # addresses that one machine has asked for
MAX_TEXT_LETTERS = 128
MAX_OWN_ADDRESSES = 64  # a machine with more is a bridge or a gateway that rewrites MAC addresses
ROUTED_ADDRESSES = 2  # that a machine must have passed on to be called a router
_LINK_LOCAL = 169 << 8 | 254
_SELF = (0, 0)  # as a speaker: the machine itself, and no unit behind it


@dataclass(slots=True, eq=False)
class Use:
    """One machine's use of one address."""

    address: DeviceKey
    machine: Machine
    vlan: int
    first_us: int
    last_us: int
    traits: int = 0
    is_learned: bool = False
    began_unasked: bool = False
    speaks_arp: bool = False
    first_told: DeviceKey = NOBODY  # the target of its first packet
    has_left: bool = False  # it has announced another address since, or this one was handed on

    @property
    def is_local(self) -> bool:
        return bool(self.traits & LOCAL)

    @property
    def is_industrial(self) -> bool:
        return bool(self.traits & (MASTER | DEVICE))

    @property
    def is_self_assigned(self) -> bool:
        """Of 169.254.0.0/16, which a machine uses until it is given an address."""
        return not self.address[0] and self.address[1] >> 16 & 0xFFFF == _LINK_LOCAL

    def others(self) -> list[Use]:
        """Its machine's own addresses of the same IP version."""
        is_ipv6 = bool(self.address[0])
        own = (use for use in islice(self.machine.own.values(), MAX_OWN_ADDRESSES) if not use.is_self_assigned)
        return [use for use in own if use is not self and bool(use.address[0]) == is_ipv6]


@dataclass(slots=True, eq=False)
class Machine:
    mac: int
    first_us: int
    last_us: int
    own: dict[DeviceKey, Use] = field(default_factory=dict)  # the addresses that it has sent from as its own
    routed: int = 0  # how many others it has passed on
    sought: set[DeviceKey] = field(default_factory=set)
    is_redundant: bool = False  # a router that shares addresses with another
    serves_dhcp: bool = False
    is_seen: bool = False  # in this traffic, and not only in a baseline

    @property
    def is_router(self) -> bool:
        return self.is_redundant or self.routed >= ROUTED_ADDRESSES


def is_address(device: DeviceKey) -> bool:
    return device[1] not in (0, IPV4_MAPPED) and not is_group(*device)


def _claim_to_hold(use: Use) -> tuple[bool, bool, int]:
    """The least is the best. Of cards that were both learned, one has replaced the other."""
    return not use.is_local, use.has_left, -use.last_us if use.is_learned else 0


def _is_given_up(use: Use, users: dict[int, Use]) -> bool:
    """A redundant pair of controllers swaps its two addresses at each switchover, so both keep both."""
    partners = [each.machine for each in users.values() if each is not use]
    return use.has_left and not any(other.address in each.own for each in partners for other in use.others())


def _outlasts(machine: Machine) -> bool:
    """Whether it was heard before or after all its own addresses were, as a relay's GOOSE may be."""
    uses = machine.own.values()
    return all(machine.first_us < use.first_us for use in uses) or all(use.last_us < machine.last_us for use in uses)


@lru_cache(maxsize=1024)
def as_text(letters: bytes) -> str:
    return " ".join(letters.decode(errors="replace").replace("\0", " ").split())[:MAX_TEXT_LETTERS]


class Directory:
    def __init__(self, learned: Identities | None = None) -> None:
        self.machines: dict[int, Machine] = {}
        self.uses: dict[DeviceKey, dict[int, Use]] = {}  # by address, and then by MAC address
        self.attributes: dict[DeviceKey, dict[tuple[int, tuple[int, int]], str]] = {}  # by what, and by speaker
        self._in_cells: set[tuple[int, int]] = set()  # addresses that several VLANs have
        self._unanswered: dict[int, int] = {}
        self._use_count = self._attribute_count = 0
        self._senders = Traffic.of(0).senders
        self._left_out: Counter[str] = Counter()
        if learned:
            self.trust(learned)

    def trust(self, learned: Identities) -> None:
        for address, mac, first_us, last_us, vlan, traits, has_left in learned.uses.tolist():
            machine = self._machine(mac, first_us)
            machine.first_us, machine.last_us = min(machine.first_us, first_us), max(machine.last_us, last_us)
            if is_address(address):
                use = self._use(address, machine, vlan, first_us, traits)
                use.first_us, use.last_us = min(use.first_us, first_us), max(use.last_us, last_us)
                use.is_learned, use.has_left = not has_left, has_left
        for mac in learned.redundant_routers:
            self._machine(mac, 0).is_redundant = True
        for mac in learned.dhcp_servers:
            self._machine(mac, 0).serves_dhcp = True
        for attribute in learned.attributes:
            self.describe(DeviceKey(*attribute.device), attribute.about, attribute.text, attribute.speaker)
        self._unanswered |= learned.most_unanswered

    def _machine(self, mac: int, time_us: int) -> Machine:
        machine = self.machines.get(mac)
        if machine is None:
            machine = self.machines[mac] = Machine(mac, time_us, time_us, is_redundant=is_virtual_router(mac))
        return machine

    def _use(self, address: DeviceKey, machine: Machine, vlan: int, time_us: int, traits: int) -> Use:
        users = self.uses.setdefault(address, {})
        use = users.get(machine.mac)
        if use is None:
            use = users[machine.mac] = Use(address, machine, vlan, time_us, time_us)
            machine.routed += 1
            self._use_count += 1
            if address[2]:
                self._in_cells.add(address[:2])
        if traits & LOCAL and not use.is_local:
            machine.own[address] = use
            machine.routed -= 1
        use.traits |= traits
        use.vlan = use.vlan or vlan
        return use

    def _make_room(self) -> None:
        """Forget the quarter that has been quiet longest, and what was learned or is industrial last of all."""
        uses = [use for users in self.uses.values() for use in users.values()]
        uses.sort(key=lambda use: (use.is_learned, use.is_industrial, use.is_local, use.last_us))
        for use in uses[: MAX_USES // 4]:
            del self.uses[use.address][use.machine.mac]
            if not self.uses[use.address]:
                del self.uses[use.address]
            use.machine.own.pop(use.address, None)
            self._use_count -= 1
            self._left_out["addresses that the directory forgot because it was full"] += 1
        self.machines = {use.machine.mac: use.machine for use in uses[MAX_USES // 4 :]}

    def note(self, sighting: Sighting, data: Array) -> Use | None:
        """Returns the use of its source address, if it shows one."""
        if self._use_count + len(self.machines) >= MAX_USES:
            self._make_room()
        machine = self._machine(sighting.mac, sighting.time_us)
        machine.last_us, machine.is_seen = sighting.time_us, True
        if sighting.kind != kinds.IP_PACKET:
            self._note_content(machine, sighting, data)
        if not is_address(sighting.source) or sighting.claimed_mac != sighting.mac:
            return None
        users = self.uses.get(sighting.source, {})
        if other := users.get(sighting.other_mac):
            other.last_us = sighting.other_us
        is_new = sighting.mac not in users
        use = self._use(sighting.source, machine, sighting.vlan, sighting.time_us, sighting.traits)
        use.last_us, use.has_left = sighting.time_us, False
        use.speaks_arp |= sighting.is_arp
        if is_new:
            use.began_unasked, use.first_told = sighting.is_unasked, sighting.target
        if sighting.is_announcement and not machine.is_router and len(machine.own) <= MAX_OWN_ADDRESSES:
            for earlier in use.others():
                earlier.has_left = not earlier.is_learned
        return use

    def _note_content(self, machine: Machine, sighting: Sighting, data: Array) -> None:
        attributes: dict[int, bytes] = {}
        device = DeviceKey(link=machine.mac)
        if sighting.kind == kinds.ARP_REQUEST and not sighting.is_announcement and len(machine.sought) < MAX_SOUGHT:
            machine.sought.add(sighting.target)
        elif sighting.kind == kinds.ROUTER_HELLO:
            machine.is_redundant = True
        elif sighting.kind == kinds.LLDP:
            attributes = announcements.read_lldp(sighting.payload(data))
        elif sighting.kind == kinds.NETBIOS:
            attributes, device = announcements.read_netbios(sighting.payload(data), sighting.ends[2]), sighting.source
        elif sighting.kind == kinds.DHCP and (dhcp := announcements.read_dhcp(sighting.payload(data))):
            attributes, device = dhcp.attributes, DeviceKey(link=dhcp.client_mac)
            machine.serves_dhcp |= dhcp.kind in (announcements.OFFER, announcements.ACKNOWLEDGEMENT)
        for about, letters in attributes.items():
            self.describe(device, about, as_text(letters))

    def describe(self, device: DeviceKey, about: int, text: str, speaker: tuple[int, int] = _SELF) -> str | None:
        """Returns what it had said before."""
        earlier = self.attributes.get(device, {}).get((about, speaker))
        if earlier is None and self._attribute_count == MAX_ATTRIBUTES:
            self._left_out["statements of devices past the limit"] += 1
        elif text:
            self.attributes.setdefault(device, {})[about, speaker] = text
            self._attribute_count += earlier is None
        return earlier

    def attributes_of(self, devices: list[DeviceKey]) -> dict[int, str]:
        """Of a machine's addresses. Where several speak, the first to have done so."""
        found: dict[int, str] = {}
        for (about, _), text in chain.from_iterable(self.attributes.get(device, {}).items() for device in devices):
            found.setdefault(about, text)
        return found

    def holder_of(self, address: DeviceKey) -> Use | None:
        """The machine whose own it is; or the router that it lies behind."""
        users = self.uses.get(address, {}).values()
        return min(users, key=_claim_to_hold, default=None)

    def with_links(self, devices: Array) -> Array:
        """Keys that also have the MAC address and VLAN of each device, as far as they are known."""
        distinct, places = np.unique(devices, return_inverse=True)
        for row, address in enumerate(distinct.tolist()):
            if use := self.holder_of(address):
                distinct["link"][row] = use.vlan << MAC_BITS | (use.machine.mac if use.is_local else 0)
        return distinct[places]

    def homes(self) -> Array:
        uses = (use for machine in self.machines.values() for use in machine.own.values())
        return np.array([(use.address, use.vlan) for use in uses if use.vlan], HOME)

    def name_of(self, device: DeviceKey) -> str | None:
        """The one that it gives itself."""
        holder = self.holder_of(device)
        keys = [device, DeviceKey(link=holder.machine.mac)] if holder and holder.is_local else [device]
        return self.attributes_of(keys).get(NAME)

    def shared_vlan_of(self, device: DeviceKey) -> int:
        """Its VLAN, if its key has none and its address is in use on another too."""
        holder = self.holder_of(device) if not device[2] and device[:2] in self._in_cells else None
        return holder.vlan if holder else 0

    def unanswered_by_habit(self, mac: int) -> int:
        return self._unanswered.get(mac, 0)

    def follow(self, traffic: Traffic) -> None:
        """Sightings are few, so the latest time of each address is taken from the tap's own table."""
        if len(traffic.senders) and traffic.senders is not self._senders:
            self._update_times()
            self._senders = traffic.senders

    def _update_times(self) -> None:
        senders = self._senders[np.flatnonzero(self._senders["mac"])]
        for address, mac, last_us in senders[["device", "mac", "last_us"]].tolist():
            if use := self.uses.get(address, {}).get(mac):
                use.last_us = max(use.last_us, last_us)
            if machine := self.machines.get(mac):
                machine.last_us = max(machine.last_us, last_us)

    def counters(self) -> dict[str, int]:
        return dict(self._left_out)

    def identities(self, only_seen: bool = False) -> Identities:
        """With `only_seen`, less what it knows from a baseline alone."""
        self._update_times()
        rows = [
            (address, use.machine.mac, use.first_us, use.last_us, use.vlan, use.traits, _is_given_up(use, users))
            for address, users in self.uses.items()
            for use in users.values()
            if use.machine.is_seen or not only_seen
            if not (use.began_unasked and use.others() and len(users) > 1)  # a poisoner is never taken as normal
        ]
        machines = [each for each in self.machines.values() if each.is_seen or not only_seen]
        rows += [(NOBODY, each.mac, each.first_us, each.last_us, 0, 0, False) for each in machines if _outlasts(each)]
        attributes = [
            Attribute(device, about, text, speaker)
            for device, said in self.attributes.items()
            for (about, speaker), text in said.items()
        ]
        unanswered = {each.mac: len(each.sought.difference(self.uses)) for each in machines if each.sought}
        for mac, count in self._unanswered.items():
            unanswered[mac] = max(count, unanswered.get(mac, 0))
        return Identities(
            np.array(rows, USE),
            attributes,
            [each.mac for each in machines if each.is_redundant],
            [each.mac for each in machines if each.serves_dhcp],
            {mac: count for mac, count in unanswered.items() if count},
        )


def statements_of(traffic: Traffic) -> list[tuple[Attribute, int, int]]:
    """Each with its frame's number and time."""
    if not len(traffic.statements):
        return []
    rows = np.flatnonzero(np.isin(traffic.messages["number"], traffic.statements["number"]))
    last_first = traffic.messages[["number", "protocol", "unit"]][rows[::-1]].tolist()
    speakers = {number: (protocol, unit) for number, protocol, unit in last_first}
    statements = traffic.statements
    columns = statements[["device", "about", "length", "number", "time_us"]].tolist()
    return [
        (Attribute(device, about, as_text(letters.tobytes()[:length]), speakers.get(number, _SELF)), number, time_us)
        for (device, about, length, number, time_us), letters in zip(columns, statements["letters"], strict=True)
    ]


class DirectoryLearner:
    def __init__(self, earlier: Identities) -> None:
        self._directory = Directory(earlier)

    def feed(self, traffic: Traffic) -> None:
        directory = self._directory
        directory.follow(traffic)
        for row in traffic.sightings.tolist():
            directory.note(Sighting(*row), traffic.data)
        for attribute, _, _ in statements_of(traffic):
            directory.describe(DeviceKey(*attribute.device), attribute.about, attribute.text, attribute.speaker)

    def interrupt(self) -> None:
        pass

    def counters(self) -> dict[str, int]:
        return self._directory.counters()

    def learned(self) -> Identities:
        return self._directory.identities()
