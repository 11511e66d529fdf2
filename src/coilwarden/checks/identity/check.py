"""Sightings through the directory and its rules; and what is done under a borrowed address, to its true source."""

from __future__ import annotations

import numpy as np

from coilwarden.assets.directory import Directory
from coilwarden.assets.identities import Identities
from coilwarden.base.arrays import Array
from coilwarden.checks.identity import kinds
from coilwarden.checks.identity.attributes import DEVICE_CHANGED, AttributeChanges
from coilwarden.checks.identity.impostors import attribute_hits, forged_commands
from coilwarden.checks.identity.local_network import ARP_SWEEP, ROGUE_DHCP, ArpSweeps, DhcpServers
from coilwarden.checks.identity.owners import Owners
from coilwarden.traffic.checks import Check
from coilwarden.traffic.kinds import Origin
from coilwarden.traffic.records import END_OF_TIME_US, Traffic
from coilwarden.traffic.sightings import ARP_REQUEST, DHCP, Sighting
from coilwarden.wire import announcements


class IdentityCheck(Check):
    kinds = (
        kinds.ADDRESS_MOVED,
        kinds.DUPLICATE_ADDRESS,
        kinds.RELAYED,
        kinds.ARP_POISONING,
        kinds.MAN_IN_THE_MIDDLE,
        kinds.FORGED_COMMAND,
        ARP_SWEEP,
        ROGUE_DHCP,
        DEVICE_CHANGED,
    )

    def __init__(self) -> None:
        self.directory = Directory()
        self._owners = Owners(self.directory)
        self._sweeps = ArpSweeps(self.directory)
        self._servers = DhcpServers()
        self._attributes = AttributeChanges(self.directory)
        self.origin = Origin(rules=self._attributes.changes)

    def trust(self, evidence: object) -> None:
        if isinstance(evidence, Identities):
            self.directory.trust(evidence)
            self._owners.forget_trusted()
            self._servers.learned.update(evidence.dhcp_servers)

    def feed(self, traffic: Traffic) -> list[Array]:
        self.directory.follow(traffic)
        hits = self._attributes.judge(traffic)
        for row in traffic.sightings.tolist():
            sighting = Sighting(*row)
            hits += self._settle(sighting.time_us)
            hits += self._judge(sighting, traffic.data)
        hits += self._settle(traffic.clock_us)
        hits += forged_commands(traffic, self._owners.impostors)
        return [np.concatenate(hits)] if hits else []

    def finish(self) -> list[Array]:
        return self._settle(END_OF_TIME_US)

    def attribute(self, traffic: Traffic, hits: Array) -> None:
        attribute_hits(traffic, hits, self._owners.impostors)

    def counters(self) -> dict[str, int]:
        return self.directory.counters()

    def _settle(self, now_us: int) -> list[Array]:
        return self._owners.settle(now_us) + self._sweeps.settle(now_us)

    def _judge(self, sighting: Sighting, data: Array) -> list[Array]:
        hits = self._judge_dhcp(sighting, data) if sighting.kind == DHCP else []
        if use := self.directory.note(sighting, data):
            hits += self._owners.judge(use, sighting)
        elif sighting.claimed_mac != sighting.mac:
            hits += self._owners.judge_misdirection(sighting)
        if sighting.kind == ARP_REQUEST and not sighting.is_announcement:
            self._sweeps.ask(sighting)
        return hits

    def _judge_dhcp(self, sighting: Sighting, data: Array) -> list[Array]:
        dhcp = announcements.read_dhcp(sighting.payload(data))
        if dhcp and dhcp.kind in (announcements.REQUEST, announcements.ACKNOWLEDGEMENT):  # a tap may see only one
            self._owners.lease(dhcp.address, dhcp.client_mac)
        if dhcp and dhcp.kind in (announcements.OFFER, announcements.ACKNOWLEDGEMENT):
            return self._servers.judge(sighting, dhcp)
        return []
