"""Points with names, from the wire to a saved baseline, its tags, its alerts and the allow-list."""

import math
import pickle

import polars as pl
import pytest
from conftest import run
from protocol_examples import mqtt, opcua
from samples import DEVICE, MASTER, STRANGER, Connection, saved

import coilwarden
from coilwarden.incidents.allow import as_toml
from coilwarden.traffic import point_names

TOPIC = "=plant/tank 1"
LEVEL = f"{TOPIC}#level"


def timed(turns, port, client=MASTER, every_s=1.0):
    connection = Connection(client, DEVICE, port, 49_200)
    frames = connection.open() + [connection.segment(*turn) for turn in turns]
    return [(at * every_s, frame) for at, frame in enumerate(frames)]


def published(levels, client=MASTER):
    sent = [mqtt.CONNECT, *(mqtt.publish(TOPIC, f'{{"level": {level}}}') for level in levels)]
    return timed([(True, each) for each in sent], 1883, client)


def usual(count):
    return [round(5 + math.sin(tick / 7), 3) for tick in range(count)]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("named")
    coilwarden.learn(saved(folder, published(usual(2000))), folder / "plant.model")
    return folder / "plant.model"


@pytest.fixture
def forgetful(monkeypatch):
    """As another process, which has seen no name."""
    monkeypatch.setattr(point_names, "_names", {})


@pytest.mark.parametrize(
    "name", ["Level", "Level[3]", "N7:0", "N7:12", "a:05", "a[007]", "a[]", "[3]", "a:[3]", "a[70000]"]
)
def test_a_name_comes_back_as_it_was(name):
    assert point_names.name_of(point_names.address_of(name)) == name


def test_a_saved_baseline_names_who_may_do_what(model, forgetful):
    permissions = coilwarden.info(model)["inventory"].permissions
    assert [(each.master, each.points) for each in permissions if each.operation == "write"] == [(MASTER, LEVEL)]


def test_a_baseline_takes_its_names_to_a_worker(model, monkeypatch, tmp_path):
    sent = pickle.dumps(coilwarden.learn(saved(tmp_path, published(usual(9)))))
    monkeypatch.setattr(point_names, "_names", {})
    assert coilwarden.info(pickle.loads(sent))["points"]["address"].to_list() == [LEVEL]


def test_extending_a_baseline_keeps_its_names(model, forgetful, tmp_path):
    other = saved(tmp_path, timed([(True, mqtt.publish("flow", "1"))], 1883))
    assert coilwarden.info(coilwarden.learn(other, extend=model))["points"]["address"].to_list() == [LEVEL, "flow"]


def test_a_wild_value_is_told_by_name_and_can_be_allowed(model, tmp_path):
    capture = saved(tmp_path, published([*usual(20), 90]))
    (alert,) = coilwarden.detect(capture, model).alerts
    assert LEVEL in alert.sentence
    entries = [event.allowance | {"reason": "a test"} for event in alert.events]
    assert {entry["address"] for entry in entries} == {LEVEL}
    (tmp_path / "allow.toml").write_text(as_toml(entries))
    assert coilwarden.detect(capture, model, allow=tmp_path / "allow.toml").alerts == []


def test_a_new_publisher_is_an_alert(model, tmp_path):
    (alert,) = coilwarden.detect(saved(tmp_path, published([5], STRANGER)), model).alerts
    assert (alert.source, LEVEL in alert.sentence) == (STRANGER, True)


@pytest.mark.slow
def test_exported_points_come_back_as_tags(model, tmp_path):
    run("info", model, "--csv", tmp_path / "points.csv")
    points = pl.read_csv(tmp_path / "points.csv").filter(pl.col("area").is_not_null())
    points.with_columns(name=pl.lit("Tank level"), high=5.5).write_csv(tmp_path / "tags.csv")
    (alert,) = coilwarden.detect(saved(tmp_path, published([5, 5.8])), model, tags=tmp_path / "tags.csv").alerts
    assert f"Tank level ({LEVEL})" in alert.sentence


def test_publishing_many_topics_is_no_sweep(tmp_path):
    turns = [(True, mqtt.publish(f"plant/{number}", "1")) for number in range(500)]
    assert coilwarden.detect(saved(tmp_path, timed(turns, 1883, every_s=0.01))).alerts == []


def test_browsing_is_a_sweep_until_the_baseline_has_seen_it(tmp_path):
    def browsing(nodes, name):
        turns = []
        for number in nodes:
            turns.append((True, opcua.request(527, bytes(18) + opcua.array(opcua.node(number) + bytes(15)), number)))
            turns.append((False, opcua.response(527, opcua.array(bytes(12)), number)))
        return saved(tmp_path, timed(turns, 4840, every_s=0.01), name)

    today = browsing(range(5000, 6500), "today.pcap")
    assert [each.kind for each in coilwarden.detect(today).alerts] == ["sweep"]
    assert coilwarden.detect(today, coilwarden.learn(browsing(range(1, 1500), "before.pcap"))).alerts == []
