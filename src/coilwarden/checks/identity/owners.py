"""Which of the machines that use an address is its owner, and what the others are doing."""

from __future__ import annotations

from collections import OrderedDict
from dataclasses import dataclass, field

from coilwarden.assets.directory import MAX_OWN_ADDRESSES, Directory, Use, is_address
from coilwarden.assets.vendors import vendor_of
from coilwarden.base.arrays import Array
from coilwarden.checks.identity.kinds import (
    ADDRESS_MOVED,
    ARP_POISONING,
    DUPLICATE_ADDRESS,
    MAN_IN_THE_MIDDLE,
    RELAYED,
    machine_hit,
)
from coilwarden.traffic.devices import NOBODY, DeviceKey
from coilwarden.traffic.hits import LOW
from coilwarden.traffic.kinds import Kind
from coilwarden.traffic.records import SECOND_US
from coilwarden.traffic.sightings import ARP_REPLY, MASTER, Sighting

MAX_IMPOSTORS = MAX_LEASES = MAX_WAITING = 4096
MAX_VICTIMS = 256  # of one impostor
TEAM_SPREAD = 3  # between the MAC addresses of the ports of one card or board
SETTLED_US = 60 * SECOND_US  # a router's copies of an address's packets turn up within this of the address itself
RELAYED_SIGHTINGS = 3
COPY_US = SECOND_US // 4  # a stray copy of a packet follows it within this
RECENT_US = 600 * SECOND_US
PROXY_WAIT_US = 2 * SECOND_US  # for a machine that answers for another to show that it is a router
ADOPTION_US = 86_400 * SECOND_US  # after which a new card that nobody contests owns its address, unless one is learned


@dataclass(eq=False)
class Impostor:
    use: Use
    source: DeviceKey  # its own address, or else its MAC address
    kind: Kind
    first_number: int
    victims: set[DeviceKey] = field(default_factory=set)  # of its forged ARP


def _same_subnet(one: DeviceKey, other: DeviceKey) -> bool:
    """As far as can be told without the mask: on nearly all plants a /24 is one link, or part of one."""
    return not one[0] and not other[0] and one[1] >> 8 == other[1] >> 8


def _suspicion(use: Use, now_us: int) -> tuple[bool, ...]:
    """The least is the owner's. Among equals it is the first to have used the address."""
    others = use.others()
    has_just_come = now_us - use.first_us < RECENT_US and any(other.has_left for other in others)
    return not use.is_learned, use.began_unasked and bool(others), has_just_come


def _addresses_of_its_own(use: Use, owner: Use) -> list[Use]:
    """What shows that its machine is some other host, and no replacement of the owner's.

    A replacement takes all the addresses that the old card had, and may have left one of the factory's behind.
    """
    return [
        other
        for other in use.others()
        if other.address not in owner.machine.own
        if not other.has_left or _same_subnet(other.address, use.address)
    ]


def _are_teamed(one: Use, other: Use) -> bool:
    """Two ports of one host that share its outgoing traffic. Only one of them speaks ARP for the address.

    A forger gains nothing by this: one who can choose a neighbouring MAC address can copy the owner's too.
    """
    if abs(one.machine.mac - other.machine.mac) > TEAM_SPREAD or one.is_learned != other.is_learned:
        return False
    if (one.speaks_arp and other.speaks_arp) or one.began_unasked or other.began_unasked:
        return False
    first, second = sorted((one, other), key=lambda use: (not use.speaks_arp, use.first_us))
    return not _addresses_of_its_own(second, first) and bool(vendor_of(one.machine.mac))


class Owners:
    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self.impostors: dict[tuple[DeviceKey, int], Impostor] = {}  # by address and MAC address
        self._leases: OrderedDict[tuple[DeviceKey, int], None] = OrderedDict()
        self._waiting: OrderedDict[Use, Sighting] = OrderedDict()
        self._copies: dict[Use, tuple[int, int]] = {}  # since when, and how many
        self._proxied: set[Use] = set()

    def lease(self, address: DeviceKey, mac: int) -> None:
        self._leases[address, mac] = None
        if len(self._leases) > MAX_LEASES:
            self._leases.popitem(last=False)

    def forget_trusted(self) -> None:
        self.impostors = {key: each for key, each in self.impostors.items() if not each.use.is_learned}

    def judge(self, use: Use, sighting: Sighting) -> list[Array]:
        if len(self._directory.uses[use.address]) == 1 or use in self._waiting:
            return []
        if sighting.source == sighting.target and not sighting.is_arp:  # a host that talks to itself has no cards
            return []
        return self._judge_claim(use, sighting, may_wait=True) if use.is_local else self._judge_relay(use, sighting)

    def settle(self, now_us: int) -> list[Array]:
        """Judge the answers for another machine that have waited long enough."""
        hits = []
        while self._waiting:
            use, sighting = next(iter(self._waiting.items()))
            if abs(now_us - sighting.time_us) <= PROXY_WAIT_US and len(self._waiting) < MAX_WAITING:
                break
            del self._waiting[use]
            hits += self._judge_claim(use, sighting, may_wait=False)
        return hits

    def judge_misdirection(self, sighting: Sighting) -> list[Array]:
        """ARP that points an address at some third MAC address. Routers and load balancers do so for their own."""
        owner = self._directory.holder_of(sighting.source)
        machines = self._directory.machines
        if not owner or not owner.is_local or not sighting.is_unasked or owner.machine.is_redundant:
            return []
        if owner.machine.mac in (sighting.mac, sighting.claimed_mac):
            return []
        source = self._source_of(Use(sighting.source, machines[sighting.mac], 0, 0, 0))
        hit = machine_hit(ARP_POISONING, sighting, source, sighting.mac, sighting.target, sighting.source)
        hit["low"] = owner.machine.mac
        return [hit]

    def _rivals(self, use: Use) -> list[Use]:
        users = self._directory.uses.get(use.address, {}).values()
        return [each for each in users if each is not use and not each.has_left and each not in self._proxied]

    def _judge_relay(self, use: Use, sighting: Sighting) -> list[Array]:
        if use.is_learned or not _same_subnet(use.address, sighting.target) or not is_address(sighting.target):
            return []
        owner = next((each for each in self._rivals(use) if each.is_local), None)
        if not owner or (use.vlan and owner.vlan and use.vlan != owner.vlan) or self._routes_elsewhere(use):
            return []
        if not owner.is_learned and use.first_us - owner.first_us < SETTLED_US:
            return []
        # One request can be a whole attack, and any odd hop limit makes it look passed on.
        is_no_copy = sighting.other_mac == owner.machine.mac and sighting.time_us - sighting.other_us > COPY_US
        if self._keeps_on(use, sighting) or (owner.is_learned and sighting.traits & MASTER and is_no_copy):
            return self._accuse(use, owner, RELAYED, sighting, sighting.target)
        return []

    def _keeps_on(self, use: Use, sighting: Sighting) -> bool:
        """A host that forwards by mistake passes on a stray copy now and then, beside the owner's own packets."""
        first_us, count = self._copies.pop(use, (sighting.time_us, 0))
        if abs(sighting.time_us - first_us) > SETTLED_US and count < RELAYED_SIGHTINGS:
            first_us, count = sighting.time_us, 0
        self._copies[use] = first_us, count + 1
        if len(self._copies) > MAX_IMPOSTORS:
            del self._copies[next(iter(self._copies))]
        return count + 1 >= RELAYED_SIGHTINGS or not sighting.other_mac

    def _routes_elsewhere(self, use: Use) -> bool:
        """Whether it is a router, apart from the traffic that it is already suspected of relaying."""
        relayed = sum(each.machine is use.machine and each is not use for each in self._copies)
        return use.machine.is_redundant or use.machine.routed - relayed > 1

    def _is_proxy(self, use: Use, sighting: Sighting) -> bool:
        if use in self._proxied and not sighting.is_announcement:
            return True
        is_poisoner = any(each.use.machine is use.machine for each in self.impostors.values())
        if sighting.kind == ARP_REPLY and sighting.was_asked and use.machine.routed and not is_poisoner:
            self._proxied.add(use)
        return use in self._proxied

    def _judge_claim(self, use: Use, sighting: Sighting, may_wait: bool) -> list[Array]:
        rivals = [each for each in self._rivals(use) if self._is_rival(each, use)]
        if not rivals or self._is_proxy(use, sighting):
            return []
        owner = min([*rivals, use], key=lambda each: (_suspicion(each, sighting.time_us), each.first_us))
        if owner is use:
            return [hit for rival in rivals for hit in self._contest(rival, use, sighting)]
        if use.is_learned:
            return []
        is_answer = sighting.kind == ARP_REPLY and sighting.was_asked
        if may_wait and is_answer and (use.address, use.machine.mac) not in self.impostors and use.others():
            self._waiting[use] = sighting
            return []
        return self._judge_newcomer(use, owner, sighting)

    def _is_rival(self, other: Use, use: Use) -> bool:
        if (other.machine.is_redundant and use.machine.is_redundant) or _are_teamed(other, use):
            return False
        if min(len(other.machine.own), len(use.machine.own)) > MAX_OWN_ADDRESSES:
            return False
        # An address that has long been behind a router has no business on this link.
        return other.is_local or other.is_learned or use.first_us - other.first_us >= SETTLED_US

    def _contest(self, rival: Use, owner: Use, sighting: Sighting) -> list[Array]:
        """The owner has spoken, so a rival that came before it or seemed to replace it is there at the same time."""
        known = self.impostors.get((rival.address, rival.machine.mac))
        if rival.is_learned or not rival.is_local or (known and known.kind != ADDRESS_MOVED):
            return []
        if sighting.time_us - rival.last_us > RECENT_US:
            rival.has_left = True
            return []
        if rival.began_unasked and rival.others():
            return self._accuse(rival, owner, ARP_POISONING, sighting, rival.first_told)
        return self._accuse(rival, owner, DUPLICATE_ADDRESS, sighting, owner.address)

    def _judge_newcomer(self, use: Use, owner: Use, sighting: Sighting) -> list[Array]:
        known = self.impostors.get((use.address, use.machine.mac))
        is_contested = owner.last_us > use.first_us or (known is not None and known.kind != ADDRESS_MOVED)
        own = _addresses_of_its_own(use, owner)
        is_pressed = sighting.is_unasked and (is_contested or own or use.began_unasked)
        is_answer = sighting.kind == ARP_REPLY and not sighting.is_announcement
        # A machine that has moved to a wrong address answers for it in good faith.
        if is_pressed or (is_answer and not all(other.has_left for other in own)):
            return self._accuse(use, owner, ARP_POISONING, sighting, sighting.target)
        if not is_contested and self._is_handed_on(use, owner):
            owner.has_left = True
            return []
        if is_contested or own:
            return self._accuse(use, owner, DUPLICATE_ADDRESS, sighting, use.address)
        if known:
            if not owner.is_learned and sighting.time_us - use.first_us > ADOPTION_US:
                owner.has_left = True
                del self.impostors[use.address, use.machine.mac]
            return []
        hits = self._accuse(use, owner, ADDRESS_MOVED, sighting, use.address)
        if not (owner.is_industrial or use.is_industrial) and use.first_us - owner.last_us > RECENT_US:
            hits[0]["severity"] = LOW  # an office address that has lain idle, and whose lease the tap did not see
        return hits

    def _is_handed_on(self, use: Use, owner: Use) -> bool:
        """By DHCP, or from one known master to its standby."""
        if (DeviceKey(*use.address[:2]), use.machine.mac) in self._leases:
            return True
        is_known_master = any(each.is_learned and each.traits & MASTER for each in use.others())
        return is_known_master and bool(owner.traits & MASTER)

    def _source_of(self, use: Use) -> DeviceKey:
        own = [
            each
            for each in use.others() or use.machine.own.values()
            if each.address != use.address and not each.began_unasked and not each.is_self_assigned
            if (each.address, each.machine.mac) not in self.impostors
        ]
        latest = max(own, key=lambda each: each.last_us, default=None)
        return DeviceKey(*latest.address) if latest and not latest.address[0] else DeviceKey(link=use.machine.mac)

    def _accuse(self, use: Use, owner: Use, kind: Kind, sighting: Sighting, target: DeviceKey) -> list[Array]:
        key = use.address, use.machine.mac
        impostor = self.impostors.get(key) or Impostor(use, self._source_of(use), kind, sighting.number)
        if len(self.impostors) == MAX_IMPOSTORS and key not in self.impostors:
            del self.impostors[next(iter(self.impostors))]
        self.impostors[key] = impostor
        if impostor.victims and kind == DUPLICATE_ADDRESS:
            return []  # its packets under the address are what the poisoning was for
        impostor.kind = kind
        if kind == ARP_POISONING and len(impostor.victims) < MAX_VICTIMS:
            impostor.victims.add(target)
            other_half = self.impostors.get((target, use.machine.mac))
            kind = MAN_IN_THE_MIDDLE if other_half and use.address in other_half.victims else kind
        target = target if is_address(target) else NOBODY
        hit = machine_hit(kind, sighting, impostor.source, use.machine.mac, target, use.address)
        hit["low"] = owner.machine.mac if owner.is_local else 0
        return [hit]
