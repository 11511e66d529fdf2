"""The worked example of docs/architecture.md, with all that the interface has room for."""

import random
import re
import sys
from importlib import import_module

import pytest
import samples
from conftest import ROOT
from samples import DEVICE, MASTER, Connection, conversation, messages_of, saved

import coilwarden
from coilwarden.wire.protocols import registry

SET, HALT = 1, 2
PORT, ETHER_TYPE = 7777, 0x88B5


@pytest.fixture(scope="module", autouse=True)
def toy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "architecture.md").read_text(), re.DOTALL)[1]
    (folder / "toy.py").write_text(example)
    sys.path.append(str(folder))
    registry.PROTOCOLS.append(import_module("toy").PROTOCOL)
    registry.protocol_of.cache_clear()
    yield
    registry.PROTOCOLS.pop()
    registry.protocol_of.cache_clear()
    sys.path.remove(str(folder))


def frame(function, value=0, name=b"", padding=0):
    body = bytes([function, len(name)]) + value.to_bytes(8) + name + bytes(padding)
    return b"TOY" + (7 + len(body)).to_bytes(4) + body


def test_a_named_point_and_its_value_reach_the_table(tmp_path):
    frames = conversation([(True, frame(SET, 2**53, b"Tank.Level")), (True, frame(SET, 5, b"Pumps[3]"))], PORT)
    messages = messages_of(tmp_path, frames)
    assert messages.select("protocol", "function_name", "points", "values").rows() == [
        ("toy", "set", "Tank.Level", [2**53]),
        ("toy", "set", "Pumps[3]", [5]),
    ]


@pytest.mark.parametrize("port", [PORT, 102, 61_000])
def test_its_stop_is_an_incident_on_any_port(port, tmp_path):
    alerts = coilwarden.detect(saved(tmp_path, conversation([(True, frame(HALT))], port))).alerts
    assert [(alert.kind, alert.source, alert.protocol) for alert in alerts] == [("stop", MASTER, "toy")]


def test_on_an_ether_type_its_ends_are_mac_addresses(tmp_path):
    header = bytes.fromhex("020000000002" + "020000000001") + ETHER_TYPE.to_bytes(2)
    (alert,) = coilwarden.detect(saved(tmp_path, [header + frame(HALT)])).alerts
    assert {alert.source, *alert.targets} == {"02:00:00:00:00:01", "02:00:00:00:00:02"}


def segments_of(data, connection):
    return [connection.segment(True, data[at : at + 1460]) for at in range(0, len(data), 1460)]


@pytest.mark.parametrize("seed", range(3))
def test_long_frames_come_whole_among_short_ones_however_they_are_reordered(seed, tmp_path):
    rng, connection = random.Random(seed), Connection(MASTER, DEVICE, PORT)
    paddings = [rng.choice((0, 0, 3000, 70_000, 250_000)) for _ in range(20)]
    handshake = connection.open()
    segments = segments_of(b"".join(frame(SET, at, b"x", size) for at, size in enumerate(paddings)), connection)
    for at in rng.sample(range(len(segments) - 1), 20 * seed):
        segments[at : at + 2] = segments[at + 1], segments[at]
    messages = messages_of(tmp_path, handshake + segments)
    assert sorted(messages["values"].to_list()) == [[at] for at in range(20)]


def test_after_a_lost_segment_the_next_long_frames_are_found(tmp_path):
    connection = Connection(MASTER, DEVICE, PORT)
    frames = connection.open()
    for number in range(4):
        frames += segments_of(frame(SET, number, b"x", 100_000), connection)
    del frames[10]
    assert messages_of(tmp_path, frames)["values"].to_list() == [[1], [2], [3]]


def test_more_long_frames_at_once_than_the_limit_are_counted(tmp_path):
    connections = [Connection(MASTER, DEVICE, PORT, 40_000 + number) for number in range(200)]
    turns = [each.open() + segments_of(frame(SET, 1, b"x", 5000), each) for each in connections]
    frames = [own[step] for step in range(len(turns[0])) for own in turns]
    detection = coilwarden.detect(saved(tmp_path, samples.capture(frames)))
    assert detection.tally.notes["long frames pushed out of a full table"] > 0
