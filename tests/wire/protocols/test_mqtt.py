import json
import random

import pytest
from protocol_examples import frames
from protocol_examples.mqtt import CONNECT, packet, publish, string
from samples import messages_of, read_registers
from tshark import fields_by_frame, rows_by_frame

import coilwarden


def decoded(folder, *sent):
    stream = CONNECT + b"".join(sent)
    return messages_of(folder, frames("mqtt", [(True, stream[at : at + 1400]) for at in range(0, len(stream), 1400)]))[
        1:
    ]


def numbers_in(document, name):
    if isinstance(document, dict):
        mark = "." if "#" in name else "#"
        return [pair for key, each in document.items() for pair in numbers_in(each, f"{name}{mark}{key}")]
    if isinstance(document, list):
        return [pair for at, each in enumerate(document) for pair in numbers_in(each, f"{name}[{at}]")]
    return [(name.removesuffix("[0]"), document)] if isinstance(document, int | float) else []


def random_document(rng, depth):
    if depth and rng.random() < 0.7:
        members = [random_document(rng, depth - 1) for _ in range(rng.randrange(4))]
        return members if rng.random() < 0.5 else {f"k{at}": each for at, each in enumerate(members)}
    return rng.choice(
        [None, True, False, '5, "x": [\\', rng.randint(-(10**20), 10**20), rng.gauss() * 10 ** rng.randint(-300, 300)]
    )


def test_json_is_read_as_python_reads_it(tmp_path):
    rng = random.Random(0)
    documents = [{"a": random_document(rng, 3), "b": 1} for _ in range(300)]
    messages = decoded(tmp_path, *(publish("t", json.dumps(each, indent=rng.choice([None, 1]))) for each in documents))
    for document, (points, values) in zip(documents, messages.select("points", "values").rows(), strict=True):
        names, numbers = zip(*numbers_in(document, "t"), strict=True)
        assert points == ", ".join(names)
        assert values == pytest.approx(list(map(float, numbers)), rel=1e-15, abs=0)


@pytest.mark.parametrize(
    ("payload", "values"),
    [
        (" -0.1\r\n", [-0.1]),
        ("ON", [1]),
        ("false", [0]),
        ("1E3", [1000]),
        ("12 bar", []),
        ("online", []),
        ("", []),
        ("-", []),
    ],
)
def test_plain_payloads(payload, values, tmp_path):
    assert decoded(tmp_path, publish("t", payload)).select("points", "values").row(0) == ("t", values)


@pytest.mark.parametrize("payload", [bytes(range(256)) * 3000, b"[" * 100_000])
def test_a_huge_or_deep_payload_keeps_its_topic_and_hides_nothing(payload, tmp_path):
    messages = decoded(tmp_path, publish("camera", payload), publish("level", "2"))
    assert messages.select("points", "values", "fault").rows() == [("camera", [], None), ("level", [2], None)]


def test_another_protocol_within_a_payload_does_not_take_the_connection(tmp_path):
    inner = read_registers(100, 2)
    turns = [CONNECT, publish("raw", inner)[: -len(inner)], inner, publish("level", "2")]
    assert messages_of(tmp_path, frames("mqtt", [(True, each) for each in turns]))["protocol"].to_list() == ["mqtt"] * 3


def test_version_5_has_properties(tmp_path):
    properties = b"\x26" + string("unit") + string("bar") + b"\x01\x01"
    messages = decoded(
        tmp_path,
        packet(0x82, b"\0\1" + b"\0" + string("a/+") + b"\0" + string("b") + b"\1"),
        publish("level", "2", 7, bytes([len(properties)]) + properties),
    )
    assert messages.select("points", "values").rows() == [("a/+, b", []), ("level", [2])]


def test_a_connection_on_another_port_is_joined_at_a_publication(tmp_path):
    sent = frames("mqtt", [(True, publish("plant/level", "2"))], port=17_000, handshake=False)
    assert messages_of(tmp_path, sent).select("protocol", "operation", "values").rows() == [("mqtt", "write", [2])]


@pytest.mark.parametrize("name", ["zeek.pcap", "other_port.pcap.gz"])
def test_types_and_topics_equal_tsharks(name, captures):
    path = captures / "protocols" / f"mqtt_{name}"
    theirs = fields_by_frame(path, "mqtt", ["mqtt.msgtype", "mqtt.topic"], "-dtcp.port==17501,mqtt")
    ours = rows_by_frame(coilwarden.extract(path).messages, "mqtt")
    assert ours.keys() <= theirs.keys()
    # Two bytes of a ping are too few to know MQTT by, on another port and before anything else.
    missed = [theirs[frame]["mqtt.msgtype"] for frame in theirs.keys() - ours.keys()]
    assert [types for types in missed if types not in (["12"], ["13"])] == []
    assert len(missed) <= len(theirs) / 1000
    for frame, rows in ours.items():
        types, topics = theirs[frame].values()
        assert [row["function"] for row in rows] == list(map(int, types)), frame
        assert [row["points"] for row in rows if row["function"] in (3, 8)] == topics, frame
    assert coilwarden.detect(path).alerts == []
