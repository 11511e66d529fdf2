"""Who holds an address, and who is named for what is done under it."""

import csv
import random
from datetime import UTC, datetime

import pytest
import samples
from forging import INTRUDER_MAC, arp, changed, dhcp, mac, poison, source_of, tagged, timed_frames
from samples import DEVICE, MASTER, STRANGER, at, conversation, merged, modbus, polling, saved

import coilwarden

INTRUDER = "00:10:18:cb:8c:13"
RESTART = modbus("0800010000")


def steady(duration_s, start_s=0, **ends):
    return polling(duration_s, lambda _: [1], start_s, **ends)


def by_intruder(frames, address=MASTER):
    return [
        changed(frame, source_mac=INTRUDER_MAC)
        if source_of(frame) == address
        else changed(frame, target_mac=INTRUDER_MAC)
        for frame in frames
    ]


def alerts_of(folder, frames, model=None, **options):
    return coilwarden.detect(saved(folder, frames), model, **options).alerts


def kinds_of(incident):
    return [event.kind for event in incident.events]


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    write = at(50, conversation([(True, samples.write_register(7, 1))], client_port=50_000))
    return coilwarden.learn(saved(tmp_path_factory.mktemp("learned"), merged(steady(100), write)))


@pytest.mark.parametrize("learned", [False, True])
def test_a_man_in_the_middle_is_named_with_both_victims(learned, baseline, tmp_path):
    forged = [arp(STRANGER, DEVICE, INTRUDER_MAC), poison(MASTER, DEVICE), poison(DEVICE, MASTER)]
    (alert,) = alerts_of(tmp_path, merged(steady(20), at(10.5, forged)), baseline if learned else None)
    assert (alert.kind, alert.source) == ("man-in-the-middle", STRANGER)
    assert alert.sentence == f"{INTRUDER} ({STRANGER}) put itself between {DEVICE} and {MASTER}"


def test_a_man_in_the_middle_that_goes_on_names_each_victim_once(tmp_path):
    forged = [at(time_s, [poison(MASTER, DEVICE), poison(DEVICE, MASTER)]) for time_s in (5.5, 7.5, 11.5)]
    (alert,) = alerts_of(tmp_path, merged(steady(20), *forged))
    assert alert.sentence == f"{INTRUDER} (Broadcom) put itself between {DEVICE} and {MASTER}"


def test_a_machine_that_answers_for_a_mistyped_address_is_no_poisoner(tmp_path):
    mistyped = [arp(STRANGER, MASTER, INTRUDER_MAC), arp(DEVICE, DEVICE, INTRUDER_MAC)]
    answer = [arp(MASTER, DEVICE), arp(DEVICE, MASTER, INTRUDER_MAC, mac(MASTER), reply=True)]
    (alert,) = alerts_of(tmp_path, merged(steady(20), at(5.5, mistyped), at(8.5, answer)))
    assert (alert.kind, alert.source) == ("duplicate-address", STRANGER)


@pytest.mark.parametrize("learned", [False, True])
@pytest.mark.parametrize("other", ["169.254.3.4", "192.168.0.1", "10.0.0.11"], ids=["own choice", "factory", "second"])
def test_a_replacement_that_shows_another_address_first_is_no_attack(other, learned, baseline, tmp_path):
    old = merged(steady(10), at(1.5, [arp("10.0.0.11", DEVICE, mac(MASTER))]))
    starts = [arp(other, other, INTRUDER_MAC), arp(MASTER, MASTER, INTRUDER_MAC), arp(DEVICE, MASTER)]
    answer = arp(MASTER, DEVICE, INTRUDER_MAC, mac(DEVICE), reply=True)
    write = by_intruder(conversation([(True, samples.write_register(7, 1))], client_port=50_001))
    frames = merged(old, at(20, [*starts, answer]), at(25, write))
    (alert,) = alerts_of(tmp_path, frames, baseline if learned else None)
    assert (alert.kind, alert.severity) == ("address-moved", "medium")


def test_a_poisoner_that_speaks_before_the_owner_is_still_the_one_named(tmp_path):
    frames = merged(at(0, [arp(STRANGER, DEVICE, INTRUDER_MAC), poison(MASTER, DEVICE)]), steady(5, start_s=1))
    assert [(alert.kind, alert.source) for alert in alerts_of(tmp_path, frames)] == [("arp-poisoning", STRANGER)]


def test_what_is_done_under_a_borrowed_address_joins_its_incident(baseline, tmp_path):
    restart = by_intruder(conversation([(True, RESTART)], client_port=50_001))
    (alert,) = alerts_of(tmp_path, merged(steady(10), at(30, restart)), baseline)
    assert alert.source == INTRUDER
    assert {"address-moved", "restart"} <= set(kinds_of(alert))
    assert alert.sentence.startswith(f"{INTRUDER}, posing as {MASTER}, told {DEVICE} to start or restart")


def test_a_write_that_the_owner_may_make_is_an_event_when_an_impostor_makes_it(baseline, tmp_path):
    write = by_intruder(conversation([(True, samples.write_register(7, 1))], client_port=50_001))
    (alert,) = alerts_of(tmp_path, merged(steady(30), at(10.5, [poison(MASTER, DEVICE)]), at(12.5, write)), baseline)
    assert (alert.source, alert.severity) == (INTRUDER, "high")
    assert "forged-command" in kinds_of(alert)


@pytest.mark.parametrize("copies_mac", [False, True])
def test_an_entry_for_an_address_does_not_silence_a_machine_that_poses_as_it(copies_mac, baseline, tmp_path):
    allow = tmp_path / "allow.toml"
    allow.write_text(f'[[allow]]\nsource = "{MASTER}"\noperation = "restart"\nreason = "maintenance"\n')
    own = conversation([(True, RESTART)], client_port=50_001)
    forged = [changed(frame, ttl=128) for frame in own] if copies_mac else by_intruder(own)
    assert alerts_of(tmp_path, merged(steady(10), at(9.5, own)), baseline, allow=allow) == []
    (alert,) = alerts_of(tmp_path, merged(steady(10), at(9.5, forged)), baseline, allow=allow)
    assert "restart" in kinds_of(alert)


def test_a_machine_that_passes_on_local_traffic_and_is_no_router(baseline, tmp_path):
    relayed = [(time_s + 0.0005, changed(frame, source_mac=INTRUDER_MAC, ttl=63)) for time_s, frame in steady(20)[20:]]
    (alert,) = alerts_of(tmp_path, merged(steady(20), relayed), baseline)
    assert (alert.kind, alert.source) == ("relayed", INTRUDER)


def test_an_odd_hop_limit_does_not_hide_one_write_from_another_machine(baseline, tmp_path):
    write = by_intruder(conversation([(True, samples.write_register(7, 1))], client_port=50_001))
    odd = [changed(frame, ttl=100) if source_of(frame) == MASTER else frame for frame in write]
    (alert,) = alerts_of(tmp_path, merged(steady(20), at(10.5, odd)), baseline)
    assert (alert.kind, alert.source) == ("relayed", INTRUDER)


def test_a_switchover_of_redundant_controllers_is_quiet_once_learned(tmp_path):
    spare = "10.0.0.3"
    before = at(0, [arp(DEVICE, MASTER), arp(spare, MASTER)])
    swap = at(10.5, [arp(DEVICE, DEVICE, mac(spare)), arp(spare, spare, mac(DEVICE))])
    after = [(time_s, frame.replace(mac(DEVICE), mac(spare))) for time_s, frame in steady(10, 11, client_port=50_001)]
    frames = merged(before, steady(10), swap, after)
    assert alerts_of(tmp_path, frames, coilwarden.learn(saved(tmp_path, frames))) == []


def test_a_sweep_is_questions_about_addresses_that_nobody_has(tmp_path):
    hosts = [f"10.0.1.{host}" for host in range(1, 101)]
    questions = [arp(STRANGER, host) for host in hosts]
    answers = [arp(host, STRANGER, to=mac(STRANGER), reply=True) for host in hosts]
    assert [(alert.kind, alert.source) for alert in alerts_of(tmp_path, questions)] == [("arp-sweep", STRANGER)]
    assert alerts_of(tmp_path, questions + answers) == []


def test_a_second_dhcp_server_is_rogue_unless_it_says_what_the_first_does(tmp_path):
    first = at(0, [dhcp(2, mac("10.0.0.7"), "10.0.0.7")]) + at(60, [dhcp(2, mac("10.0.0.8"), "10.0.0.8")])
    partner, rogue = (dhcp(2, mac("10.0.0.8"), "10.0.0.9", STRANGER, router) for router in ("10.0.0.254", STRANGER))
    assert alerts_of(tmp_path, merged(first, at(59.9, [partner]))) == []
    (alert,) = alerts_of(tmp_path, merged(first, at(59.9, [rogue])))
    assert (alert.kind, alert.source) == ("rogue-dhcp", STRANGER)


def two_cells(duration_s, first_s, second_s):
    cells = {10: steady(duration_s if first_s is None else first_s), 20: steady(second_s or duration_s)}
    return merged(*([(time_s, tagged(frame, vlan)) for time_s, frame in frames] for vlan, frames in cells.items()))


@pytest.mark.parametrize(("first_s", "second_s", "dark"), [(None, 10, "vlan 20"), (10, None, "vlan 10")])
def test_one_of_two_cells_with_the_same_addresses_goes_dark(first_s, second_s, dark, tmp_path):
    model = coilwarden.learn(saved(tmp_path, two_cells(100, None, None), "normal.pcap"))
    assert len(coilwarden.info(model)["inventory"].devices) == 4
    assert alerts_of(tmp_path, two_cells(100, None, None), model) == []
    (alert,) = alerts_of(tmp_path, two_cells(200, first_s, second_s), model)
    assert alert.kind == "silence"
    assert dark in alert.sentence


# Ordinary life, as changes to a real capture in which 192.168.1.100 polls six devices.
POLLER, POLLED, NEW_MAC = "192.168.1.100", "192.168.1.103", bytes.fromhex("000c29aabbcc")
ROUTERS = bytes.fromhex("00000c000001"), bytes.fromhex("00000c000002")
MIDWAY_S = 150


def is_ip(frame):
    return frame[12:14] == b"\x08\x00"


def with_new_card(frames, address):
    old = next(frame[6:12] for _, frame in frames if source_of(frame) == address)
    return [(time_s, frame.replace(old, NEW_MAC) if time_s > MIDWAY_S else frame) for time_s, frame in frames]


def lease_moves(frames):
    return merged(with_new_card(frames, POLLED), at(MIDWAY_S - 1, [dhcp(3, NEW_MAC, POLLED), dhcp(5, NEW_MAC, POLLED)]))


def behind(frames, router_at):
    """The poller's packets come through a router."""
    return [
        (time_s, changed(frame, source_mac=router_at(time_s), ttl=127) if source_of(frame) == POLLER else frame)
        for time_s, frame in frames
        if is_ip(frame)
    ]


def failover(hello):
    def alter(frames):
        said = []
        for time_s, own, router in zip((0, MIDWAY_S), ("192.168.1.2", "192.168.1.3"), ROUTERS, strict=True):
            said += at(time_s, [changed(hello(own), source_mac=router), arp("192.168.1.1", "192.168.1.1", router)])
        return merged(behind(frames, lambda time_s: ROUTERS[time_s > MIDWAY_S]), said)

    return alter


def before_and_after_the_router(frames):
    copies = [
        (time_s + 1e-4, changed(frame, source_mac=ROUTERS[0], ttl=frame[22] - 1))
        for time_s, frame in frames
        if is_ip(frame)
    ]
    return merged(frames, copies)


def proxy_arp(frames):
    asker = next(frame[6:12] for _, frame in frames if source_of(frame) == POLLED)
    asked = [arp("192.168.1.1", POLLED, ROUTERS[0]), arp(POLLED, POLLER, asker)]
    answer = arp(POLLER, POLLED, ROUTERS[0], asker, reply=True)
    return merged(before_and_after_the_router(frames), at(0.001, [*asked, answer]), at(MIDWAY_S, [*asked, answer]))


def nat(frames):
    """The connections to one device come from a second host, with another stack, behind the poller's address."""
    return [
        (
            time_s,
            changed(frame, ttl=63, flags=0)
            if source_of(frame) == POLLER and frame[30:34] == mac(POLLED)[2:]
            else frame,
        )
        for time_s, frame in frames
    ]


def reordered(frames):
    rng = random.Random(0)
    return merged([(time_s + (0.02 if rng.random() < 0.05 else 0), frame) for time_s, frame in frames])


def lossy(frames):
    rng = random.Random(0)
    return [each for each in frames if rng.random() > 0.01]


ORDINARY = {
    "a lease that moves": lease_moves,
    "vrrp": failover(lambda own: samples.ip_frame(own, "224.0.0.18", 112, bytes(20))),
    "hsrp": failover(lambda own: samples.udp(own, "224.0.0.2", 1985, 1985, bytes(20))),
    "proxy arp": proxy_arp,
    "nat": nat,
    "prp and hsr duplicates": lambda frames: merged(frames, [(time_s + 2e-4, frame) for time_s, frame in frames]),
    "before and after the router": before_and_after_the_router,
    "loss": lossy,
    "reordering": reordered,
}


@pytest.fixture(scope="module")
def real(captures):
    return timed_frames(captures / "labelled" / "normal.pcap")


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_life_is_quiet(name, real, tmp_path):
    frames = ORDINARY[name](real)
    assert [alert.sentence for alert in alerts_of(tmp_path, frames)] == []
    model = coilwarden.learn(saved(tmp_path, [each for each in frames if each[0] < MIDWAY_S - 2], "before.pcap"))
    after = [each for each in frames if each[0] >= MIDWAY_S - 2]
    assert [alert.sentence for alert in alerts_of(tmp_path, after, model) if alert.kind != "new-device"] == []


@pytest.mark.parametrize("learned", [False, True])
def test_a_replaced_card_is_one_medium_incident_that_says_so(learned, real, captures, tmp_path):
    model = coilwarden.learn(captures / "labelled" / "normal.pcap") if learned else None
    (alert,) = alerts_of(tmp_path, with_new_card(real, POLLED), model)
    assert (alert.kind, alert.severity) == ("address-moved", "medium")
    assert "replaced" in alert.sentence


def test_a_standby_master_that_takes_over_the_shared_address_is_quiet(tmp_path):
    shared, standby = "10.0.0.9", "10.0.0.3"

    def polls(start_s, card):
        frames = steady(50, start_s, client=shared, client_port=50_000 + start_s)
        return at(start_s - 0.1, [arp(shared, shared, card)]) + [
            (at_s, frame.replace(mac(shared), card)) for at_s, frame in frames
        ]

    own = merged(steady(110), steady(110, client=standby))
    model = coilwarden.learn(saved(tmp_path, merged(own, polls(1, mac(MASTER))), "normal.pcap"))
    assert alerts_of(tmp_path, merged(own, polls(1, mac(MASTER)), polls(52, mac(standby))), model) == []


def test_westermos_duplicate_addresses_are_events_against_the_machines_that_took_them(data):
    folder = data / "attacks" / "westermo"
    incidents = coilwarden.detect(folder / "right.pcap.gz").incidents
    events = [event for incident in incidents for event in incident.events if event.kind == "duplicate-address"]
    windows = [
        [datetime.fromisoformat(row[end]).replace(tzinfo=UTC) for end in ("start", "end")]
        for row in csv.DictReader((folder / "right.csv").read_text().splitlines())
        if "DUPLICATION" in row["label"]
    ]
    assert sum(any(start <= event.first <= end for event in events) for start, end in windows) >= 13
    assert [event for event in events if not any(start <= event.first <= end for start, end in windows)] == []


def sent_from_two_ports(second_mac):
    """A master whose replies all go to its first port, and whose write leaves by another."""
    write = at(10.5, conversation([(True, samples.write_register(7, 1))], client_port=50_000))

    def sent(frames, port_mac):
        return [changed(frame, source_mac=port_mac) if source_of(frame) == MASTER else frame for frame in frames]

    frames = merged(steady(20), at(0.1, [arp(MASTER, DEVICE, INTRUDER_MAC)]), write)
    return [
        (time_s, sent([frame], second_mac if (time_s, frame) in write else INTRUDER_MAC)[0]) for time_s, frame in frames
    ]


def test_teamed_ports_of_one_card_are_one_host(tmp_path):
    assert not alerts_of(tmp_path, sent_from_two_ports(bytes.fromhex("001018cb8c14")))


def test_a_write_from_an_unrelated_card_is_forged(tmp_path):
    (alert,) = alerts_of(tmp_path, sent_from_two_ports(bytes.fromhex("001018000001")))
    assert "forged-command" in kinds_of(alert)


def test_neighbouring_cards_that_both_speak_arp_are_two_machines(tmp_path):
    second_mac = bytes.fromhex("001018cb8c14")
    frames = merged(sent_from_two_ports(second_mac), at(10.2, [arp(MASTER, DEVICE, second_mac)]))
    assert "forged-command" in kinds_of(alerts_of(tmp_path, frames)[0])
