"""Conversations as an engineer should hear of them: the blind spots, and what is wrong with the tap."""

from __future__ import annotations

from collections import Counter, defaultdict

import numpy as np

from coilwarden.assets.inventory import pair_texts
from coilwarden.assets.tags import Tags
from coilwarden.base.arrays import Array
from coilwarden.base.wording import counted, listed
from coilwarden.engine.coverage import MAX_TOLD, BlindSpot
from coilwarden.incidents.allow import AllowList
from coilwarden.traffic.devices import is_group
from coilwarden.traffic.records import ETHERNET
from coilwarden.wire.conversations import FROM_DEVICE, FROM_MASTER, STEADY_PACKETS
from coilwarden.wire.service_names import GENERAL_PORTS, INDUSTRIAL_ETHER_TYPES, ORDINARY_ETHER_TYPES
from coilwarden.wire.services import UNDECODED, assumed_protocol, port_name, service_name, service_title

MAX_BLIND_SPOTS = 500  # conversations that are named, the busiest first
LEAST_PACKETS, LEAST_SHARE = 10, 0.1  # that must be undecoded, in a conversation of which the rest was decoded
SETUP_PACKETS = 2  # some protocols open a session with no message
LEAST_UNSEEN = 3  # segments that were acknowledged, before a direction counts as missing
HEAVY_LOSS = 0.05
_CAUSES = (
    "cut short by the snap length",
    "encrypted",
    "not decoded",
    "a steady conversation in an unknown protocol",
    "only partly decoded",
    "the tap does not see its requests",
    "the tap does not see its replies",
    "replies without their requests, so their values have no address",
)


def _is_much(part: Array, whole: Array) -> Array:
    return (part >= LEAST_PACKETS) & (part >= LEAST_SHARE * whole)


class Conversations:
    def __init__(self, rows: Array, ports: Array) -> None:
        self._rows = rows
        self._ports = ports
        port = rows["ends"]["target_port"]
        self._is_link = rows["ends"]["transport"] == ETHERNET
        named = np.where(self._is_link, np.isin(port, list(INDUSTRIAL_ETHER_TYPES)), ports[port] > 0)
        self._is_industrial = named | (rows["protocol"] > 0)
        general = np.where(self._is_link, np.isin(port, [*ORDINARY_ETHER_TYPES]), np.isin(port, [*GENERAL_PORTS]))
        self._is_unknown = ~self._is_industrial & ~general
        self._unseen = self._is_industrial[:, None] & (rows["seen"] == 0) & (rows["missed"] >= LEAST_UNSEEN)
        self._causes = self._find_causes()

    def _find_causes(self) -> Array:
        """Each one's place in _CAUSES, or -1 if it is no blind spot."""
        rows = self._rows
        undecoded = rows["packets"] - rows["decoded"]
        wholly = (rows["decoded"] == 0) & (rows["packets"] > 0)
        steady = self._is_unknown & (rows["packets"] >= STEADY_PACKETS)
        to_group = [is_group(*target) for target in rows["ends"]["target"][steady].tolist()]
        steady[steady] = self._is_link[steady] | ~np.array(to_group, bool)  # many office programs broadcast
        cut = self._is_industrial & (rows["cut"] > 0) & (rows["protocol"] > 0)
        has_decoder = ~self._is_link & ~np.isin(self._ports[rows["ends"]["target_port"]], (0, UNDECODED))
        only_set_up = has_decoder & (rows["protocol"] == 0) & (rows["packets"] <= SETUP_PACKETS) & (rows["cut"] == 0)
        is_unread = (wholly & ~only_set_up) | (rows["encrypted"] > 0) | _is_much(undecoded, rows["packets"])
        is_blind = steady | (self._is_industrial & is_unread)
        conditions = [
            cut | (is_blind & ~steady & (2 * rows["cut"] > undecoded)),
            is_blind & (2 * rows["encrypted"] > undecoded),
            is_blind & wholly & ~steady,
            steady,
            is_blind,
            self._unseen[:, FROM_MASTER],
            self._unseen[:, FROM_DEVICE],
            _is_much(rows["unpaired"], rows["replies"]),
        ]
        return np.select(conditions, range(len(_CAUSES)), -1)

    def _service(self, row: Array) -> tuple[int, int, int]:
        port = int(row["ends"]["target_port"])
        return int(row["ends"]["transport"]), port, int(row["protocol"]) or assumed_protocol(self._ports, port)

    def blind_spots(self, tags: Tags, allow: AllowList) -> list[BlindSpot]:
        places = np.flatnonzero(self._causes >= 0)
        places = places[np.argsort(-self._rows["packets"][places], kind="stable")]
        rows = self._rows[places[:MAX_BLIND_SPOTS]]
        peers: dict[tuple, list[str]] = defaultdict(list)
        packets: Counter[tuple] = Counter()
        for row, (peer, device), cause in zip(rows, pair_texts(rows["ends"]), self._causes[places], strict=False):
            if is_group(*row["ends"]["target"].item()):  # a publisher is the device
                peer, device = device, peer
            transport, port, protocol = self._service(row)
            service = service_name(transport, port, protocol)
            names = [service, service_title(transport, port, protocol), port_name(transport, port)]
            key = device, service, _CAUSES[cause], allow.accepts_blind_spot(names, port, peer, device)
            peers[key].append(peer)
            packets[key] += int(row["packets"])
        spots = []
        for key, count in packets.most_common():
            device, service, cause, accepted = key
            spots.append(BlindSpot(device, service, cause, count, peers[key], tags.devices.get(device), accepted))
        if len(rest := self._rows[places[MAX_BLIND_SPOTS:]]):
            count = int(rest["packets"].sum())
            spots.append(BlindSpot("other devices", "other services", "too many to name", count, ["others"]))
        return sorted(spots, key=lambda spot: spot.accepted)

    def others(self, on_link: bool) -> list[str]:
        """The busiest services that were not decoded: of IP, or of frames that are not IP."""
        rows = self._rows[(self._is_link == on_link) & (self._rows["decoded"] == 0)]
        packets: Counter[str] = Counter()
        for row in rows[np.argsort(-rows["packets"], kind="stable")[:MAX_BLIND_SPOTS]]:
            is_encrypted = 2 * row["encrypted"] > row["packets"] or row["ends"]["target_port"] in (22, 443)
            name = service_name(*self._service(row))
            packets[f"encrypted {name}" if is_encrypted else name] += int(row["packets"])
        return [name for name, _ in packets.most_common(MAX_TOLD + 1)]

    def tap_faults(self, snap_bytes: int) -> list[str]:
        rows, faults = self._rows, []
        if cut := int(rows["cut"][self._is_industrial].sum()):
            faults.append(
                f"The snap length is too short: {counted(cut, 'industrial packet')} cut at {snap_bytes:,} bytes, "
                "of which only the headers were judged. Capture whole packets, as with tcpdump -s 0."
            )
        for sender, missing in ((FROM_MASTER, "requests to"), (FROM_DEVICE, "replies of")):
            if devices := sorted({device for _, device in pair_texts(rows["ends"][self._unseen[:, sender]])}):
                faults.append(f"The tap sees one direction only: it misses the {missing} {listed(devices)}.")
        two_way = rows[self._is_industrial & ~self._unseen.any(1)]
        missed = int(two_way["missed"].sum())
        sent = missed + int(two_way["seen"].sum())
        if missed >= LEAST_PACKETS and missed >= HEAVY_LOSS * sent:
            faults.append(
                f"The tap has heavy packet loss: it missed at least {missed / sent:.0%} of the industrial segments. "
                "A mirror port may be overloaded."
            )
        return faults
