"""What the asset list says of each machine."""

import polars as pl
import pytest
import samples
from forging import arp, changed, dhcp, mac, tagged
from samples import DEVICE, MASTER, conversation, polling, saved

import coilwarden

ROUTER_MAC = bytes.fromhex("00000c000001")


def devices_of(path):
    return {device.address: device for device in coilwarden.info(path)["inventory"].devices}


def test_a_router_is_one_row_and_the_hosts_behind_it_have_no_mac(tmp_path):
    frames = [arp(own, DEVICE, ROUTER_MAC) for own in ("10.0.0.254", "10.0.1.254", "10.0.2.254")]
    frames += [
        changed(samples.udp(f"10.9.0.{host}", DEVICE, 123, 123, b"x"), source_mac=ROUTER_MAC, ttl=62) for host in (1, 2)
    ]
    devices = devices_of(saved(tmp_path, frames))
    assert set(devices) == {"10.0.0.254", "10.9.0.1", "10.9.0.2"}
    router = devices["10.0.0.254"]
    assert (router.role, router.vendor, router.other_addresses) == (
        "router",
        "Cisco Systems, Inc",
        ["10.0.1.254", "10.0.2.254"],
    )
    assert (devices["10.9.0.1"].mac, devices["10.9.0.1"].router) == (None, "00:00:0c:00:00:01")


def test_a_machine_with_no_address_yet_is_listed_by_its_mac(tmp_path):
    devices = devices_of(saved(tmp_path, [dhcp(1, ROUTER_MAC, DEVICE, options=b"\x0c\x05panel")]))
    assert {address: device.name for address, device in devices.items()} == {"00:00:0c:00:00:01": "panel"}


def test_roles_vlans_and_times(tmp_path):
    frames = [(time_s, tagged(frame, 12)) for time_s, frame in polling(30, lambda _: [1])]
    devices = devices_of(saved(tmp_path, frames))
    assert {address: device.role for address, device in devices.items()} == {
        MASTER: "HMI or server",
        DEVICE: "controller",
    }
    assert devices[DEVICE].vlans == [12]
    assert (devices[DEVICE].first_us, devices[DEVICE].last_us) == (samples.START_US, samples.START_US + 29_010_000)


def test_an_incident_uses_the_name_that_a_device_gives_itself(tmp_path):
    frames = [dhcp(3, mac(DEVICE), DEVICE, options=b"\x0c\x07mixer-2"), *conversation([(True, samples.S7_STOP)], 102)]
    (alert,) = coilwarden.detect(saved(tmp_path, frames)).alerts
    assert alert.sentence == f"{MASTER} told mixer-2 ({DEVICE}) to stop"


@pytest.mark.parametrize(("source", "silenced"), [("02:00:0a:00:00:01", True), ("vlan 12", True), ("vlan 13", False)])
def test_an_allow_list_entry_may_name_a_mac_address_or_a_vlan(source, silenced, tmp_path):
    (tmp_path / "allow.toml").write_text(f'[[allow]]\nsource = "{source}"\noperation = "stop"\nreason = "test"\n')
    frames = [tagged(frame, 12) for frame in conversation([(True, samples.S7_STOP)], 102)]
    alerts = coilwarden.detect(saved(tmp_path, frames), allow=tmp_path / "allow.toml").alerts
    assert len(alerts) == (0 if silenced else 1)


def test_real_devices_name_themselves(captures, tmp_path):
    coilwarden.info(captures / "protocols" / "s7_go_online.pcapng", csv=tmp_path / "assets.csv")
    rows = pl.read_csv(tmp_path / "assets.csv").filter(role="controller")
    assert "CPU 315-2 PN/DP" in rows["model"][0]
    assert "6ES7 315-2EH14-0AB0" in rows["order_number"][0]
    (switch,) = devices_of(captures / "protocols" / "lldp.pcap").values()
    assert switch.name


@pytest.mark.parametrize(("has_baseline", "listed"), [(True, 0), (False, 2)])
def test_an_inventory_that_is_not_wanted_is_left_out_only_beside_a_baseline(has_baseline, listed, tmp_path):
    capture = saved(tmp_path, polling(30, lambda _: [1]))
    baseline = coilwarden.learn(capture) if has_baseline else None
    assert len(coilwarden.detect(capture, baseline, keep_inventory=False).inventory.devices) == listed


@pytest.mark.parametrize(("port", "is_foreign"), [(502, False), (102, True)])
def test_a_baseline_that_knows_no_connection_is_questioned(port, is_foreign, tmp_path):
    baseline = coilwarden.learn(saved(tmp_path, polling(30, lambda _: [1])))
    detection = coilwarden.detect(saved(tmp_path, conversation([(True, b"x")], port)), baseline, keep_inventory=False)
    assert any("another network" in remark for remark in detection.remarks()) == is_foreign
