"""The coverage of one stream of traffic, at any moment."""

from __future__ import annotations

from collections import deque

from coilwarden.base.wording import counted
from coilwarden.engine.blind_spots import Conversations
from coilwarden.engine.check_set import CheckSet
from coilwarden.engine.coverage import MAX_GAPS, Coverage
from coilwarden.incidents.allow import AllowList
from coilwarden.traffic.gaps import Gap, Listening
from coilwarden.traffic.records import ETHERNET, Traffic
from coilwarden.wire.headers import ARP
from coilwarden.wire.tap import Tap


class CoverageMeter:
    def __init__(self, tap: Tap) -> None:
        self._tap = tap
        self._listening = Listening()
        self._gaps: deque[Gap] = deque(maxlen=MAX_GAPS)
        self._gap_count = 0
        self._snap_bytes = 0

    def feed(self, traffic: Traffic) -> None:
        if traffic.gap and traffic.gap.interrupts_listening:
            self._listening.interrupt()
            self._gaps.append(traffic.gap)
            self._gap_count += 1
        self._listening.add(traffic.times_us())
        self._snap_bytes = max(self._snap_bytes, int(traffic.summary["snap_bytes"]))

    def coverage(self, check_set: CheckSet, allow: AllowList) -> Coverage:
        meter = self._tap.conversations
        assert meter
        ip_packets, ip_decoded, link_packets, link_decoded = meter.totals.item()
        unreadable = self._tap.unreadable_frames()
        ip_frames = self._tap.packets - unreadable - link_packets  # more than the packets, where some came in fragments
        connections_only = ip_frames * (ip_packets - ip_decoded) // max(1, ip_packets)
        not_judged = unreadable + link_packets - link_decoded if ip_packets else self._tap.packets - link_decoded
        rows = meter.conversations()
        is_arp = (rows["ends"]["transport"] == ETHERNET) & (rows["ends"]["target_port"] == ARP)
        arp_packets = min(not_judged, int(rows["packets"][is_arp].sum()))  # judged by who asks and answers whom
        connections_only += arp_packets
        not_judged -= arp_packets
        conversations = Conversations(rows[~is_arp], check_set.ports)
        drops = [f"The capture program dropped {counted(self._tap.dropped, 'packet')}."] if self._tap.dropped else []
        return Coverage(
            decoded=self._tap.packets - connections_only - not_judged,
            connections_only=connections_only,
            not_judged=not_judged,
            first_us=self._listening.first_us,
            last_us=self._listening.last_us,
            listened_us=self._listening.listened_us,
            gaps=list(self._gaps),
            gap_count=self._gap_count,
            blind_spots=conversations.blind_spots(check_set.tags, allow),
            other_services=conversations.others(on_link=False),
            other_frames=conversations.others(on_link=True) + (["unreadable frames"] if unreadable else []),
            tap_faults=conversations.tap_faults(self._snap_bytes) + drops,
            checks_off=check_set.checks_off(),
            unmatched=[line for check in check_set.checks for line in check.unmatched()],
        )
