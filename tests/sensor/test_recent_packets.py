"""The rings of recent packets, against a list of all of them."""

import random

import pytest
import samples
from samples import DEVICE, START_US

from coilwarden.sensor import recent_packets
from coilwarden.sensor.recent_packets import KEPT_S, MAX_PACKETS, NEIGHBOURS, RecentPackets
from coilwarden.traffic.records import Traffic
from coilwarden.wire import pcap
from coilwarden.wire.tap import Tap


class Link:
    def __init__(self):
        self.recent = RecentPackets()
        self.records = [None]  # by frame number
        self.hosts = [None]
        self._tap = Tap()
        list(self._tap.feed(pcap.file_header()))

    def carry(self, hosts, now_s=0.0, size=20):
        first = len(self.records)
        for number, host in enumerate(hosts, first):
            frame = samples.udp(f"10.0.1.{host}", DEVICE, 5000, 5000, number.to_bytes(size))
            self.records.append(pcap.record(START_US + number, frame))
        self.hosts += hosts
        for batch in self._tap.feed(b"".join(self.records[first:])):
            if isinstance(batch, Traffic):
                self.recent.add(batch, now_s)

    def expected(self, cited):
        chosen = set()
        for number in cited:
            own = [each for each, host in enumerate(self.hosts) if host == self.hosts[number]]
            at = own.index(number)
            if number not in chosen:
                chosen.update(own[max(0, at - NEIGHBOURS) : at + NEIGHBOURS + 1])
        wanted = [number for at, number in enumerate(sorted(chosen)) if at < MAX_PACKETS or number in cited]
        return pcap.file_header() + b"".join(self.records[number] for number in wanted)


@pytest.fixture
def link(monkeypatch):
    """Its rings grow from 32 frames to 1,024, and most connections share a chain."""
    monkeypatch.setattr(recent_packets, "MAX_FRAMES", 1024)
    monkeypatch.setattr(recent_packets, "MAX_BYTES", 3200 * 32)
    monkeypatch.setattr(recent_packets, "_SLOTS", 2)
    return Link()


@pytest.mark.parametrize("seed", range(3))
def test_a_capture_has_the_cited_packets_and_their_neighbours(seed, link):
    rng = random.Random(seed)
    while len(link.records) < 3000:
        link.carry([rng.randrange(1, 6) for _ in range(rng.randrange(1, 90))], size=rng.randrange(2, 50))
        latest = range(max(1, len(link.records) - 600), len(link.records))
        cited = sorted(rng.sample(latest, min(len(latest), rng.randrange(1, 11))))
        assert link.recent.capture(cited) == link.expected(cited)


def test_a_packet_that_is_gone_gives_no_capture(link):
    for _ in range(11):
        link.carry([1] * 100)
    assert link.recent.capture([1, 1100]) is None


def test_the_rings_do_not_grow_for_old_packets(link):
    for turn in range(3):
        link.carry([1] * 15, turn * KEPT_S)
    assert link.recent.capture([15]) is None
    assert link.recent.capture([30]) == link.expected([30])
