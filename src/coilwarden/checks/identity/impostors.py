"""What an impostor does under its borrowed address."""

from __future__ import annotations

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import kernel
from coilwarden.checks.identity.kinds import ADDRESS_MOVED, FORGED_COMMAND, RELAYED
from coilwarden.checks.identity.owners import Impostor
from coilwarden.traffic.commands import IS_DANGEROUS
from coilwarden.traffic.devices import DeviceKey
from coilwarden.traffic.hits import HIGH, HIT, start_message_hit
from coilwarden.traffic.records import ABSENT, HOUSEKEEPING, WRITE, Traffic

Impostors = dict[tuple[DeviceKey, int], Impostor]


def _acting(traffic: Traffic, sources: Array, numbers: Array, impostors: Impostors) -> list[tuple[int, Impostor]]:
    """The places of the records whose source address was used by an impostor in their frame, each with it."""
    packets, found = traffic.packets, []
    suspects = np.flatnonzero(np.isin(sources["low"], [address[1] for address, _ in impostors]))
    for place, source, number in zip(suspects, sources[suspects].tolist(), numbers[suspects].tolist(), strict=True):
        at = np.searchsorted(packets["number"], number)
        if at == len(packets) or packets["number"][at] != number or packets["ethernet_at"][at] == ABSENT:
            continue
        packet = packets[at]
        # A connection counts as made once it is answered, and that frame goes to its source.
        mac_at = packet["ethernet_at"] + (6 if packet["ends"]["source"].item() == source else 0)
        impostor = impostors.get((source, int.from_bytes(traffic.data[mac_at : mac_at + 6].tobytes())))
        if impostor and impostor.kind != RELAYED and number >= impostor.first_number:
            found.append((int(place), impostor))
    return found


def attribute_hits(traffic: Traffic, hits: Array, impostors: Impostors) -> None:
    if not impostors:
        return
    sources = hits["ends"]["source"]
    for place, impostor in _acting(traffic, sources, hits["number"], impostors):
        hits["posed_as"][place], hits["borrowed"][place] = impostor.use.address, True
        sources[place] = impostor.source


@kernel
def _as_hits(messages: Array, rows: Array, spans: Array, hits: Array) -> None:
    for at, row in enumerate(rows):
        start_message_hit(hits[at], FORGED_COMMAND, HIGH, messages[row], row, spans)


def forged_commands(traffic: Traffic, impostors: Impostors) -> list[Array]:
    """Writes that the address's owner may make, and that so would raise nothing else."""
    hostile = {key: each for key, each in impostors.items() if each.kind != ADDRESS_MOVED}
    if not hostile:
        return []
    messages = traffic.messages
    is_command = (messages["operation"] >= WRITE) & (messages["effect"] != HOUSEKEEPING)
    is_request = (messages["request"] > 0) & (messages["from_master"] > 0)
    rows = np.flatnonzero(is_command & is_request & ~IS_DANGEROUS[messages["effect"]])
    acting = _acting(traffic, messages["ends"]["source"][rows], messages["number"][rows], hostile)
    if not acting:
        return []
    hits = np.zeros(len(acting), HIT)
    _as_hits(messages, rows[[place for place, _ in acting]], traffic.spans, hits)
    attribute_hits(traffic, hits, hostile)
    return [hits]
