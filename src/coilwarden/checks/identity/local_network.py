"""Abuse of what a link runs on: sweeping it with ARP, and handing out addresses by DHCP."""

from __future__ import annotations

from collections import OrderedDict, deque
from dataclasses import dataclass, field

from coilwarden.assets.directory import Directory, is_address
from coilwarden.base.arrays import Array
from coilwarden.checks.identity.kinds import machine, machine_hit
from coilwarden.traffic.devices import NOBODY, DeviceKey
from coilwarden.traffic.hits import HIGH, LOW, MEDIUM
from coilwarden.traffic.kinds import ATTACK, FORGERY, Facts, Kind, Words
from coilwarden.traffic.records import SECOND_US
from coilwarden.traffic.sightings import Sighting
from coilwarden.wire.announcements import Dhcp

SWEPT_ADDRESSES, SWEEP_US = 40, 300 * SECOND_US
ANSWER_US = 2 * SECOND_US
MAX_WAITING, MAX_SEEKERS, MAX_OFFERS = 65_536, 4096, 1024
_SAME_EXCHANGE_US = 10 * SECOND_US


def _arp_sweep(facts: Facts) -> Words:
    seen = f"{facts.count:,} addresses that nobody has"
    return Words(f"{facts.source} swept its network with ARP", "questions about devices that are there", seen)


def _rogue_dhcp(facts: Facts) -> Words:
    sentence = f"{machine(facts)} handed out addresses as a DHCP server, which can send devices' traffic through it"
    return Words(sentence, "offers from the plant's own DHCP servers only", f"an offer of {facts.target}")


ARP_SWEEP = Kind(
    signature=86,
    name="arp-sweep",
    title="ARP sweep",
    severity=MEDIUM,
    rank=235,
    words=_arp_sweep,
    family="probes",
    technique="T0846",
    category="Detection of a Network Scan",
)
ROGUE_DHCP = Kind(
    signature=87,
    name="rogue-dhcp",
    title="Rogue DHCP server",
    severity=HIGH,
    rank=241,
    words=_rogue_dhcp,
    family=FORGERY,
    technique="T0830",
    category=ATTACK,
)


def _sender(sighting: Sighting) -> DeviceKey:
    return sighting.source if is_address(sighting.source) else DeviceKey(link=sighting.mac)


@dataclass
class _Search:
    start_us: int
    in_vain: set[DeviceKey] = field(default_factory=set)


class ArpSweeps:
    """A master may ask for a hundred devices at once, so only addresses that are never heard from count."""

    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._waiting: deque[Sighting] = deque()
        self._searches: OrderedDict[int, _Search] = OrderedDict()

    def ask(self, request: Sighting) -> None:
        if request.target not in self._directory.uses:
            self._waiting.append(request)

    def settle(self, now_us: int) -> list[Array]:
        hits, waiting = [], self._waiting
        while waiting and (abs(now_us - waiting[0].time_us) > ANSWER_US or len(waiting) > MAX_WAITING):
            request = waiting.popleft()
            if request.target not in self._directory.uses:
                hits += self._count(request)
        return hits

    def _count(self, request: Sighting) -> list[Array]:
        search = self._searches.get(request.mac)
        if not search or abs(request.time_us - search.start_us) > SWEEP_US or len(search.in_vain) > MAX_WAITING:
            search = self._searches[request.mac] = _Search(request.time_us)
            if len(self._searches) > MAX_SEEKERS:
                self._searches.popitem(last=False)
        if request.target in search.in_vain:
            return []
        search.in_vain.add(request.target)
        threshold = SWEPT_ADDRESSES + 2 * self._directory.unanswered_by_habit(request.mac)
        if len(search.in_vain) < threshold:
            return []
        hit = machine_hit(ARP_SWEEP, request, _sender(request), request.mac, NOBODY)
        hit["due_us"] += ANSWER_US
        if len(search.in_vain) == threshold:  # it stands for all that led up to it
            hit["weight"], hit["time_us"] = threshold, search.start_us
        seeker = self._directory.machines.get(request.mac)
        if seeker and seeker.is_router:  # it asks on behalf of somebody else
            hit["severity"] = LOW
        return [hit]


class DhcpServers:
    def __init__(self) -> None:
        self.learned: set[int] = set()
        self._first_us: dict[int, int] = {}
        self._offers: OrderedDict[int, tuple[Sighting, Dhcp]] = OrderedDict()  # the latest to each client

    def judge(self, sighting: Sighting, offer: Dhcp) -> list[Array]:
        if len(self._first_us) < MAX_SEEKERS:
            self._first_us.setdefault(sighting.mac, sighting.time_us)
        earlier = self._offers.pop(offer.client_mac, None)
        self._offers[offer.client_mac] = sighting, offer
        if len(self._offers) > MAX_OFFERS:
            self._offers.popitem(last=False)
        if self.learned:
            return [] if sighting.mac in self.learned else [self._hit(sighting, offer)]
        if not earlier or abs(sighting.time_us - earlier[0].time_us) > _SAME_EXCHANGE_US:
            return []
        # Two servers that back each other up name the same router and name servers.
        if earlier[0].mac == sighting.mac or earlier[1].servers == offer.servers:
            return []
        return [self._hit(*max(earlier, (sighting, offer), key=self._suspicion))]

    def _suspicion(self, offered: tuple[Sighting, Dhcp]) -> tuple[bool, bool, int]:
        sighting, offer = offered
        first_us = self._first_us.get(sighting.mac, sighting.time_us)
        is_new = sighting.time_us - first_us <= _SAME_EXCHANGE_US
        names_itself = (sighting.source[1] & 0xFFFFFFFF).to_bytes(4) == offer.servers[:4]
        return is_new, names_itself, first_us

    def _hit(self, sighting: Sighting, offer: Dhcp) -> Array:
        return machine_hit(ROGUE_DHCP, sighting, _sender(sighting), sighting.mac, offer.address)
