"""New connections that are alerts on a young baseline, and masters that change without one."""

import random

import pytest
import samples
from forging import timed_frames
from samples import DEVICE, MASTER, Connection, at, conversation, merged, polling, saved, udp

import coilwarden
from coilwarden.assets.tags import Tags
from coilwarden.captures.reading import FrameIndex
from coilwarden.engine.check_set import CheckSet
from coilwarden.engine.monitor import Monitor

OTHER_DEVICE, STANDBY, DESK, PRINTER, INTERNET = "10.0.0.3", "10.0.0.4", "10.0.0.20", "10.0.0.21", "203.0.113.9"
HELLO = [(True, b"hello"), (False, b"hi")]
DOWNLOAD = [(True, bytes(300)), *[(False, bytes(1000))] * 1000]


def poll(duration_s, client=MASTER, server=DEVICE, **options):
    return polling(duration_s, lambda _: [1], client=client, server=server, **options)


def plant(duration_s=60):
    return merged(poll(duration_s), poll(duration_s, server=OTHER_DEVICE))


@pytest.fixture(scope="module")
def young(tmp_path_factory):
    others = conversation(HELLO, 631, DESK, PRINTER) + conversation(HELLO, 443, MASTER, "198.51.100.7")
    return coilwarden.learn(saved(tmp_path_factory.mktemp("young"), merged(plant(), at(1, others))))


def alerts(folder, frames, baseline):
    return coilwarden.detect(saved(folder, frames), baseline).alerts


@pytest.mark.parametrize(
    ("client", "server", "port", "expected"),
    [
        *((DESK, DEVICE, port, "remote access") for port in (21, 22, 23, 445, 3389, 5900)),
        (MASTER, DEVICE, 22, "remote access"),
        (DEVICE, OTHER_DEVICE, 47_001, "never spoke"),
        (DEVICE, INTERNET, 443, "internet"),
        (INTERNET, DEVICE, 80, "internet"),
        (MASTER, INTERNET, 4444, "internet"),
    ],
)
def test_an_alert_on_a_young_baseline(client, server, port, expected, young, tmp_path):
    (incident,) = alerts(tmp_path, conversation(HELLO, port, client, server), young)
    assert (incident.source, incident.targets) == (client, [server])
    assert expected in incident.expected


@pytest.mark.parametrize(
    ("client", "server", "port"),
    [
        (DESK, PRINTER, 22),
        (MASTER, DEVICE, 80),
        (DESK, INTERNET, 443),
        (MASTER, INTERNET, 443),
        (DEVICE, "172.16.0.9", 80),
    ],
)
def test_a_note_on_a_young_baseline(client, server, port, young, tmp_path):
    assert not alerts(tmp_path, conversation(HELLO, port, client, server), young)


def test_the_end_of_an_old_connection_is_no_lateral_movement(young, tmp_path):
    connection = Connection(DESK, DEVICE, 135)
    ending = [connection.segment(True, flags=0x11), connection.segment(False), connection.segment(False, flags=0x11)]
    assert not alerts(tmp_path, ending, young)


def test_a_file_asked_for_by_tftp(young, tmp_path):
    assert alerts(tmp_path, [udp(DESK, DEVICE, 50_000, 69, b"\0\1config\0octet\0")], young)


def test_a_plants_public_addresses_are_not_the_internet(tmp_path):
    baseline = coilwarden.learn(saved(tmp_path, poll(60, "141.81.0.1", "141.81.0.2")))
    assert not alerts(tmp_path, conversation(HELLO, 80, "141.81.0.2", "141.81.7.7"), baseline)
    assert alerts(tmp_path, conversation(HELLO, 80, "141.81.0.2", INTERNET), baseline)


@pytest.mark.parametrize("copies", [1, 2])
def test_how_much_was_sent_each_way(copies, young, tmp_path):
    frames = [frame for frame in conversation(DOWNLOAD, 4444, DEVICE, OTHER_DEVICE) for _ in range(copies)]
    (incident,) = alerts(tmp_path, frames, young)
    assert incident.sentence.endswith("it sent 300 bytes and received 1.0 MB")
    assert "300 bytes sent and 1,000,000 received" in incident.seen
    assert incident.count == 1


@pytest.mark.parametrize("seed", range(2))
def test_the_amounts_do_not_depend_on_the_batches(seed, young):
    content, rng = samples.capture(conversation(DOWNLOAD, 4444, DEVICE, OTHER_DEVICE)), random.Random(seed)
    monitor = Monitor(CheckSet([("", young)], Tags(), None), [], FrameIndex([""], [0]))
    start = 0
    while start < len(content):
        for batch in monitor.tap.feed(content[start : (start := start + rng.choice((90, 5000, 100_000)))]):
            monitor.take(batch)
    assert "300 bytes sent and 1,000,000 received" in monitor.incident_log.incidents()[0].seen


@pytest.mark.parametrize(("port", "client_port"), [(4444, 1045), (3389, 1045), (445, 50_000), (7001, 50_000)])
def test_a_connection_joined_midway_keeps_its_sides(port, client_port, young, tmp_path):
    frames = conversation(HELLO[::-1], port, DEVICE, OTHER_DEVICE, handshake=False, client_port=client_port)
    (incident,) = alerts(tmp_path, frames, young)
    assert (incident.source, incident.target_port) == (DEVICE, port)


def test_sides_that_cannot_be_told_are_not_claimed(young, tmp_path):
    (incident,) = alerts(tmp_path, conversation(HELLO, 2999, DEVICE, OTHER_DEVICE, False, 1045), young)
    assert "exchanged data with" in incident.sentence
    assert "either end may have opened it" in incident.seen


def cycle(duration_s, client, start_s=0, every_s=0.1):
    """A master that reads and writes in each poll."""
    connection = Connection(client, DEVICE, 502, 50_000 + start_s)
    frames = at(start_s, connection.open())
    for number in range(round(duration_s / every_s)):
        read, write = 2 * number, samples.write_register(7, 1, 2 * number + 1)
        turns = (
            (True, samples.read_registers(100, 1, read)),
            (False, samples.registers([1], read)),
            (True, write),
            (False, write),
        )
        frames += at(start_s + 0.01 + number * every_s, [connection.segment(*turn) for turn in turns])
    return frames


@pytest.fixture(scope="module", params=[DEVICE, OTHER_DEVICE], ids=["with a heartbeat", "with a device of its own"])
def redundant(request, tmp_path_factory):
    def standby(duration_s):
        return poll(duration_s, STANDBY, request.param, every_s=2)

    return coilwarden.learn(saved(tmp_path_factory.mktemp("pair"), merged(cycle(60, MASTER), standby(60)))), standby


@pytest.mark.parametrize("pause_s", [0, 20])
def test_a_standby_that_takes_over(pause_s, redundant, tmp_path):
    baseline, standby = redundant
    frames = merged(cycle(15, MASTER), cycle(80, STANDBY, 15 + pause_s), standby(95 + pause_s))
    detection = coilwarden.detect(saved(tmp_path, frames), baseline)
    assert not detection.alerts
    assert "takeover" in [event.kind for each in detection.incidents for event in each.events]


def test_a_standby_that_polls_beside_the_master(redundant, tmp_path):
    baseline, standby = redundant
    found = alerts(tmp_path, merged(cycle(60, MASTER), cycle(45, STANDBY, 15), standby(60)), baseline)
    assert STANDBY in [each.source for each in found]


def test_a_master_that_nobody_stands_in_for(redundant, tmp_path):
    baseline, standby = redundant
    assert "silence" in [each.kind for each in alerts(tmp_path, merged(cycle(5, MASTER), standby(100)), baseline)]


def test_a_stranger_is_no_standby(redundant, tmp_path):
    baseline, standby = redundant
    found = alerts(tmp_path, merged(cycle(5, MASTER), cycle(40, samples.STRANGER, 5), standby(45)), baseline)
    assert found[0].kind == "new-command"


def test_a_master_that_reconnects(young, tmp_path):
    spells = [poll(25, start_s=30 * number, client_port=50_000 + number) for number in range(4)]
    assert not alerts(tmp_path, merged(*spells, poll(120, server=OTHER_DEVICE)), young)


def test_a_standby_that_takes_over_in_a_real_capture(captures, tmp_path):
    """The master's frames get other addresses: for one round of polling in the baseline, and later for good."""
    swaps = {
        bytes.fromhex("000c29eeb784"): bytes.fromhex("000c29000099"),
        bytes([192, 168, 1, 100]): bytes([192, 168, 1, 99]),
    }

    def with_standby(start_s, end_s):
        frames = timed_frames(captures / "labelled" / "normal.pcap")
        for place, (time_s, _) in enumerate(frames):
            for old, new in swaps.items() if start_s <= time_s < end_s else ():
                frames[place] = time_s, frames[place][1].replace(old, new)
        return saved(tmp_path, frames)

    baseline = coilwarden.learn(with_standby(0, 1))
    detection = coilwarden.detect(with_standby(105, 1000), baseline)
    assert [each.sentence for each in detection.alerts] == []
    assert "takeover" in [event.kind for each in detection.incidents for event in each.events]
