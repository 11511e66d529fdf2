"""The dashboard's pages and actions, over a store that is filled directly."""

import csv
import random
import re
import time
from dataclasses import replace
from ipaddress import ip_address, ip_network

import pytest
from stored import START_US, Visitor, incident, visiting

from coilwarden.assets.inventory import Device, Inventory, Link
from coilwarden.dashboard import period_report
from coilwarden.sensor.accepting import acceptable
from coilwarden.sensor.edited_tags import TagEdit
from coilwarden.sensor.health import Health
from coilwarden.sensor.plant_facts import Learned, Point
from coilwarden.sensor.store import Store, Update
from coilwarden.traffic.records import HOLDING_REGISTER
from coilwarden.wire import pcap

HOSTILE = "<script>x</script>"
PLCS = ["10.0.0.2", "10.0.0.20", "10.0.0.200", "10.0.1.2"]
PLACE = (1, HOLDING_REGISTER, 0, 7)
POINT = ",".join(map(str, PLACE))


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("pages") / "store.db", create=True)
    with visiting(store) as visitor:
        yield store, visitor


@pytest.fixture
def store(served):
    """Each of four controllers was stopped 30 times, and the baseline knows three of them."""
    store = served[0]
    with store._writing(durable=False) as database:
        for table in ("incidents", "history", "allowances", "tags", "facts", "changes"):
            database.execute(f"DELETE FROM {table}")
    store.put(Update(incident(number, targets=[PLCS[number % 4]])) for number in range(120))
    devices = [Device(address, first_us=START_US + at) for at, address in enumerate(PLCS)]
    store.set_fact("inventory", Inventory([*devices, Device("10.0.0.66", f"={HOSTILE}", vendor="Acme")]))
    store.set_fact("learned", Learned({"watched for": "2 days"}, [HOSTILE], Inventory(devices[:3])))
    store.set_fact(
        "points", {PLCS[0]: [Point(PLACE, "holding register 7", 0, HOSTILE, None, (1, 5), None, None, [1, 3])]}
    )
    store.set_fact("activity", {START_US // 10**6: 500})
    return store


@pytest.fixture
def ada(served, store):
    visitor = Visitor(served[1].url, served[1].token)
    visitor.sign_in("Ada")
    return visitor


def state_of(store, identity):
    return store.incident(identity)[1]


@pytest.mark.parametrize(
    "path",
    [
        *("/", "/overview", "/overview?span=year", "/incident/i0", "/incident/i0/expect", "/incident/i0/accept"),
        *("/inventory", "/inventory?group=role&sort=name&reverse=yes", "/inventory?text=acme", "/device/10.0.0.66"),
        *("/device/10.0.0.2", f"/device/10.0.0.2?point={POINT}", "/baseline", "/expected", "/history", "/report"),
        "/report?from=2024-03-14",
    ],
)
def test_every_page_keeps_text_as_text(path, ada):
    ada.sign_in(HOSTILE)
    ada.post("/incident/i0/note", note=HOSTILE)
    ada.post("/incident/i0/expect", save="yes", event="e0-0", reason=HOSTILE)
    page = ada.get(path)
    assert page.status == 200
    assert HOSTILE not in page.html


def test_an_empty_store_has_all_its_pages(tmp_path):
    with visiting(Store(tmp_path / "store.db", create=True)) as visitor:
        visitor.sign_in()
        for path in re.findall(r'href="(/[^"]*)"', visitor.get("/").html):
            assert visitor.get(path).status == 200, path


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("10.0.0.2", 30),
        ("10.0.0.0/27", 60),
        ("10.0.0.2x", 0),
        ("STOP told", 120),
        ("stop 10.0.1.0/24", 30),
        ("stop go", 0),
    ],
)
def test_filters(text, count, ada):
    assert re.search(r'id="total">(\d+)', ada.get("/", text=text).html)[1] == str(count)


def test_a_page_past_the_end_is_the_last(ada):
    page = ada.get("/", page=99)
    assert page.html.count('id="open-') == 20
    assert 'id="newer"' in page.html


@pytest.mark.parametrize("path", ["/incident/none", "/device/10.9.9.9", "/nothing"])
def test_what_is_not_there_has_a_way_back(path, ada):
    page = ada.get(path)
    assert page.status == 404
    assert 'href="/"' in page.html


def test_a_sensor_that_died_shows_since_when_and_no_rate(store, ada):
    store.set_fact("health", Health("eth1", START_US / 10**6, packets_per_s=777))
    text = ada.get("/").text
    assert "Last heard at 2024-03-14 08:00:00" in text
    assert "777" not in text


def test_a_link_leads_to_its_incident_after_signing_in(served, store):
    visitor = Visitor(served[1].url, served[1].token)
    wanted = re.search(r'name="next" value="([^"]*)"', visitor.get("/incident/i7").html)[1]
    assert visitor.sign_in(next=wanted).path == "/incident/i7"


@pytest.mark.parametrize("elsewhere", ["//127.0.0.1:1/", "/\\127.0.0.1:1", "/\t/127.0.0.1:1", "http://127.0.0.1:1/"])
def test_signing_in_leads_to_no_other_site(elsewhere, ada):
    assert ada.sign_in(next=elsewhere).path == "/"


def test_signing_out(ada):
    ada.post("/sign-out")
    assert ada.get("/").path == "/sign-in"
    assert ada.post("/sign-in", name="Ada").status == 403


def test_the_history_says_who_did_what(store, ada):
    ada.post("/incident/i1/acknowledge")
    ada.post("/sign-in", name="Bo")
    assert "The vendor did it" in ada.post("/incident/i1/note", note="The vendor did it").text
    actions, _ = store.history("i1", 0, 9)
    assert [(each.who, each.action) for each in actions] == [("Bo", "noted"), ("Ada", "acknowledged")]


def test_a_stale_acknowledge_leaves_an_expected_incident_as_it_is(store, ada):
    ada.post("/incident/i1/expect", save="yes", event="e1-0")
    assert "had changed in the meantime" in ada.post("/incident/i1/acknowledge").text
    assert state_of(store, "i1") == "expected"


def test_acknowledging_covers_no_news_that_was_not_seen(store, ada):
    action = re.search(r'action="([^"]*/acknowledge[^"]*)"', ada.get("/incident/i1").html)[1]
    store.put([Update(incident(1), reopens=True)])
    ada.post(action)
    assert state_of(store, "i1") == "open"


def test_acting_on_the_chosen(store, ada):
    store.put([Update(incident(3), reopens=True)])
    ada.post("/incidents", action="acknowledge", incident=["i1:0", "i2:0", "i3:0"])
    assert {row.id for row in store.search(state="acknowledged")[0]} == {"i1", "i2"}


def test_acting_on_all_that_were_found_spares_later_ones(store, ada):
    seen = re.search(r'name="seen" value="([^"]*)"', ada.get("/").html)[1]
    store.put([Update(incident(500))])
    ada.post("/incidents", action="acknowledge-all", text="10.0.0.2", seen=seen)
    assert [row.id for row in store.search(state="open", text="10.0.0.2")[0]] == ["i500"]
    assert store.history(None, 0, 0)[1] == 30


def test_undo_takes_one_row_and_expired_ones_say_so(store, ada):
    store.put([Update(own := incident(1, targets=PLCS[:2]))])
    until = {"reason": "work", "until": "2020-01-02T03:04:05Z"}
    store.expect("i1", {event.id: event.allowance | until for event in own.events})
    page = ada.get("/expected")
    assert "Stop command from 10.0.0.66 to 10.0.0.2 work Expired 2020-01-02 03:04:05" in page.text
    ada.post(re.search(r'action="([^"]*/undo[^"]*)"', page.html)[1].replace("&amp;", "&"))
    assert [each.event for each in store.expectations()] == ["e1-0"]


def test_an_incidents_packets_are_those_of_all_its_events(store, ada):
    first, shared, last = (pcap.record(time_us, bytes([time_us]) * 60) for time_us in (1, 2, 3))
    evidence = {"e1-0": pcap.file_header() + shared + last, "e1-1": pcap.file_header() + first + shared}
    store.put([Update(incident(1, targets=PLCS[:2]), evidence=evidence)])
    assert ada.get("/incident/i1/evidence.pcap").body == pcap.file_header() + first + shared + last
    assert ada.get("/incident/i1/evidence.pcap", event="e1-1").body == evidence["e1-1"]


def test_all_links_are_listed_in_the_order_of_addresses(store, ada):
    addresses = [f"10.1.{at // 200}.{at % 200}" for at in range(530)]
    links = [Link("10.0.0.1", address, "Modbus", 1, True) for address in sorted(addresses)]
    store.set_fact("inventory", Inventory([Device("10.0.0.1")], links))
    assert re.findall(r"10\.1\.\d+\.\d+", ada.get("/inventory").text) == addresses


def test_the_export_follows_the_search_and_runs_no_formula(ada):
    rows = list(csv.DictReader(ada.get("/assets.csv", new="yes").html.splitlines()))
    assert [(row["device"], row["name"]) for row in rows] == [("10.0.0.66", f"'={HOSTILE}"), ("10.0.1.2", "")]


def test_a_devices_page_has_only_its_own_incidents_and_actions(ada):
    text = ada.get("/device/10.0.0.2").text
    assert "All 30" in text
    assert "10.0.0.20" not in text
    assert "told 10.0.0.2 to stop" in text.partition("Engineering actions")[2]


def test_a_name_shows_at_once_and_can_be_taken_back(store, ada):
    ada.post("/device/10.0.0.2", name="Boiler")
    assert "Boiler (10.0.0.2)" in ada.get("/incident/i0").text
    ada.post("/device/10.0.0.2", name="")
    assert store.tag_edits() == []


def test_editing_a_limit(store, ada):
    ada.post("/device/10.0.0.2", point=POINT, high="4.5")
    assert store.tag_edits() == [TagEdit("10.0.0.2", PLACE, high=4.5, view=0)]


@pytest.mark.parametrize("limits", [{"low": "5", "high": "4"}, {"high": "nan"}, {"low": "4,5"}])
def test_a_bad_limit_is_refused(limits, store, ada):
    assert ada.post("/device/10.0.0.2", point=POINT, **limits).status == 400
    assert store.tag_edits() == []


def test_only_the_chosen_events_are_accepted(store, ada):
    store.put([Update(incident(1, targets=PLCS[:2], kind="silence"))])
    assert "Choose at least one" in ada.post("/incident/i1/accept", save="yes").text
    assert "waiting for the sensor" in ada.post("/incident/i1/accept", save="yes", event="e1-1").text
    assert [change.events for change in store.baseline_changes()] == [["e1-1"]]


def test_what_was_accepted_is_offered_again_only_after_going_back(store, ada):
    store.put([Update(incident(1, targets=PLCS[:2], kind="silence"))])
    number = store.ask_to_accept("i1", ["e1-0"])
    assert re.findall(r'name="event" value="(\S+)"', ada.get("/incident/i1/accept").html) == ["e1-1"]
    store.ask_to_accept("i1", ["e1-1"])
    assert "/incident/i1/accept" not in ada.get("/incident/i1").html
    store.ask_to_go_back(number)
    assert [event.id for event in acceptable(store, "i1")] == ["e1-0", "e1-1"]


@pytest.mark.parametrize("seed", range(3))
def test_a_search_for_a_network_finds_just_its_addresses(seed, tmp_path):
    rng = random.Random(seed)
    addresses = [ip_address("10.7.0.0") + rng.getrandbits(rng.randrange(1, 17)) for _ in range(40)]
    addresses += [ip_address("fe80::") + rng.getrandbits(rng.randrange(1, 40)) for _ in range(10)]
    store = Store(tmp_path / "networks.db", create=True)
    store.put(Update(incident(at, targets=[str(address)])) for at, address in enumerate(addresses))
    for address in addresses:
        network = ip_network((address, address.max_prefixlen - rng.randrange(15)), strict=False)
        assert store.search(text=str(network))[1] == sum(each in network for each in addresses)


def test_the_overview_puts_the_gravest_first(store, ada):
    store.put([Update(incident(0, severity="critical"))])
    page = ada.get("/overview")
    assert "1 open critical 119 open high" in page.text
    assert re.search(r'id="open-(\w+)', page.html)[1] == "i0"


def test_a_report_has_what_went_on_in_its_period(store, ada):
    store.put([Update(replace(incident(0), last_us=time.time_ns() // 1000))])
    page = ada.get("/report", **{"from": "2024-03-14T08:10", "to": "2024-03-14T08:12"})
    assert re.findall(r'<article[^>]* id="(\w+)"', page.html) == ["i0", "i10", "i11"]


def test_too_long_a_report_is_refused(ada, monkeypatch):
    monkeypatch.setattr(period_report, "MAX_INCIDENTS", 100)
    assert "Choose a shorter period" in ada.get("/report", **{"from": "2024-01-01"}).text


@pytest.mark.parametrize("other", ["00:00:23:00:00:01", "fe80::1"])
def test_a_device_leads_to_the_incidents_of_its_other_addresses(store, ada, other):
    relay = Device("10.0.0.7", mac="00:00:23:00:00:01", other_addresses=["fe80::1"])
    store.set_fact("inventory", Inventory([relay]))
    store.put([Update(incident(500, targets=[other]))])
    text = ada.get("/device/10.0.0.7").text
    assert f"1 under its address {other}" in text
    assert "<p>None.</p>" not in text
