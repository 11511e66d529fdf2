"""A packet that carries a device's addresses, but does not come from its network stack."""

from __future__ import annotations

import numpy as np

from coilwarden.assets import stacks
from coilwarden.assets.stacks import StackFollower, StackLearner, Stacks
from coilwarden.base.arrays import Array
from coilwarden.base.wording import listed
from coilwarden.traffic.checks import Check
from coilwarden.traffic.hits import HIGH, plain_hits
from coilwarden.traffic.kinds import ATTACK, FORGERY, Facts, Kind, Words
from coilwarden.traffic.records import Traffic

_HABITS = {
    stacks.START_HOPS: "hop limit",
    stacks.HOPS: "hop count",
    stacks.FRAGMENTING: "don't-fragment flag",
    stacks.WINDOW: "window",
    stacks.IDENTIFICATION: "IP identification",
    stacks.NO_TIMESTAMP: "TCP options",
    stacks.TIMESTAMP: "TCP timestamp",
}


def _forged_packet(facts: Facts) -> Words:
    habits = [name for bit, name in _HABITS.items() if facts.hit["address"] & bit]
    sentence = f"{facts.source} sent {facts.protocol} packets to {facts.target} that are not from its network stack"
    return Words(sentence, f"the habits of {facts.posed_as}", f"another {listed(habits, len(_HABITS))}")


FORGED_PACKET = Kind(
    signature=89,
    name="forged-packet",
    title="Forged packet",
    severity=HIGH,
    rank=245,
    words=_forged_packet,
    family=FORGERY,
    technique="T1692.002",
    category=ATTACK,
)


def forged_hits(kind: Kind, packets: Array) -> Array:
    """Whoever sent these used the very address that they have, so it is both their source and whom it posed as."""
    hits = plain_hits(len(packets), kind, kind.severity, packets["time_us"])
    hits["ends"], hits["posed_as"] = packets["ends"], packets["ends"]["source"]
    hits["number"], hits["protocol"] = packets["number"], packets["protocol"]
    hits["borrowed"] = True
    hits["from_device"] = packets["from_client"] == 0
    return hits


class StackCheck(Check):
    kinds = (FORGED_PACKET,)

    def __init__(self) -> None:
        self._follower = StackFollower(Stacks())
        self._forged = Traffic.of(0).packets  # of the last batch

    def trust(self, evidence: object) -> None:
        if isinstance(evidence, Stacks):
            self._follower.trust(evidence)
        elif isinstance(evidence, StackLearner):
            self._follower = evidence

    def attribute(self, traffic: Traffic, hits: Array) -> None:
        if not len(self._forged):
            return
        forged = self._forged[np.searchsorted(self._forged["number"], hits["number"]).clip(0, len(self._forged) - 1)]
        is_forged = (forged["number"] == hits["number"]) & (forged["ends"]["source"] == hits["ends"]["source"])
        hits["posed_as"][is_forged] = hits["ends"]["source"][is_forged]
        hits["borrowed"][is_forged] = True

    def feed(self, traffic: Traffic) -> list[Array]:
        foreign = self._follower.foreign_packets(traffic)
        self._forged = traffic.packets[foreign[:, 0]]
        if not len(foreign):
            return []
        hits = forged_hits(FORGED_PACKET, self._forged)
        hits["address"] = foreign[:, 1]
        return [hits]
