"""Devices that are known by their MAC addresses alone, from learning to alerts."""

import json
from dataclasses import replace

import pytest
from forging import arp
from protocol_examples import datagram
from protocol_examples.goose import BLOCK, frame
from protocol_examples.profinet import cyclic
from samples import START_US, merged, saved

import coilwarden
from coilwarden.baseline.access.publishers import Publishers
from coilwarden.incidents.formats import FORMATS

RELAY, STRANGER, GROUP = "02:00:00:00:00:07", "02:00:00:00:00:66", "01:0c:cd:01:00:01"
OTHER = {"block": "BAY2/LLN0$GO$Lock", "publisher": "020000000008", "group": "010ccd010002"}


def heartbeat(duration_s, **options):
    return [(at_s, frame(5, at_s, **options)) for at_s in range(duration_s)]


BOTH = merged(heartbeat(100), heartbeat(100, **OTHER))


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    folder = tmp_path_factory.mktemp("publishers")
    coilwarden.learn(saved(folder, BOTH), folder / "plant.model")
    return folder / "plant.model"


def alerts(folder, frames, model=None, **options):
    found = coilwarden.detect(saved(folder, frames), model, **options).incidents
    return [each for each in found if each.severity != "low"]


def test_known_publishers_are_quiet(baseline, tmp_path):
    assert coilwarden.detect(saved(tmp_path, BOTH), baseline).incidents == []


@pytest.mark.parametrize(
    ("options", "source"),
    [({"publisher": "020000000066"}, STRANGER), ({}, RELAY)],
    ids=["a stranger", "a known relay"],
)
def test_a_new_block_is_an_alert(options, source, baseline, tmp_path):
    (found,) = alerts(tmp_path, merged(BOTH, heartbeat(100, block="BAY9/LLN0$GO$New", **options)), baseline)
    assert (found.kind, found.source) == ("new-publisher", source)
    assert "BAY9/LLN0$GO$New" in found.sentence


def test_a_publisher_that_is_never_heard_is_missed(baseline, tmp_path):
    (found,) = alerts(tmp_path, heartbeat(100, **OTHER), baseline)
    assert (found.kind, found.source) == ("silence", RELAY)


def test_a_baseline_from_before_publishers_were_learned_accuses_none(tmp_path):
    older = replace(coilwarden.learn(saved(tmp_path, BOTH)), publishers=Publishers())
    assert coilwarden.detect(saved(tmp_path, BOTH), older).incidents == []


def test_the_inventory_has_publishers_and_no_groups(tmp_path):
    inventory = coilwarden.detect(saved(tmp_path, heartbeat(3))).inventory
    assert [(each.mac, each.roles) for each in inventory.devices] == [(RELAY, ["GOOSE publisher"])]
    assert [(each.source, each.target, each.service) for each in inventory.links] == [(RELAY, GROUP, "GOOSE")]


def test_a_publisher_is_seen_from_its_first_frame_to_its_last(tmp_path):
    capture = saved(tmp_path, heartbeat(30))
    for inventory in (coilwarden.detect(capture).inventory, coilwarden.info(capture)["inventory"]):
        assert [(each.first_us, each.last_us) for each in inventory.devices] == [(START_US, START_US + 29_000_000)]


def test_a_relay_is_seen_as_long_as_it_publishes(tmp_path):
    frames = merged([(0, arp("10.0.0.7", "10.0.0.1", bytes.fromhex("020000000007")))], heartbeat(30))
    (relay,) = coilwarden.detect(saved(tmp_path, frames)).inventory.devices
    assert (relay.address, relay.last_us) == ("10.0.0.7", START_US + 29_000_000)


def test_a_controller_that_goes_to_stop_is_an_alert(tmp_path):
    def frames(duration_s, is_running):
        return [(at_s, datagram("profinet", True, cyclic(is_running))) for at_s in range(0, duration_s, 5)]

    (found,) = alerts(tmp_path, frames(20, False), coilwarden.learn(saved(tmp_path, frames(2000, True))))
    assert "cyclic data in stop" in found.sentence


def test_a_tag_names_a_publisher_and_limits_its_value(tmp_path):
    (tmp_path / "tags.csv").write_text(
        f"device,address,name,high\n{RELAY},,Feeder relay,\n{RELAY},{BLOCK}[1],Current,400\n"
    )
    (found,) = alerts(tmp_path, [frame(values=(False, 900.0))], tags=tmp_path / "tags.csv")
    assert "Feeder relay" in found.sentence
    assert "Current" in found.sentence


def test_the_allow_list_takes_a_mac_address(tmp_path):
    (tmp_path / "allow.toml").write_text(f'[[allow]]\nsource = "{RELAY}"\nprotocol = "goose"\nreason = "A test"\n')
    assert alerts(tmp_path, [frame(5), frame(6, test=1)], allow=tmp_path / "allow.toml") == []


def test_alerts_name_the_publisher_but_not_as_an_ip_address(tmp_path):
    (found,) = alerts(tmp_path, [frame(5), frame(500)])
    assert all(RELAY in form(found) for form in FORMATS.values())
    assert RELAY not in (json.loads(FORMATS["eve"](found)).get("src_ip") or "")
