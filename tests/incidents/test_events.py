"""An incident is a heading over events, and grouping loses none of them."""

import json
import struct

import pytest
import samples
from conftest import run
from samples import DEVICE, MASTER, START_US, STRANGER, Connection, at, conversation, merged, modbus, polling, saved

import coilwarden
from coilwarden.incidents import keys
from coilwarden.incidents.formats import FORMATS, alert_lines
from coilwarden.traffic.records import SYN

RESTART = modbus("0800010000")
PLCS = [f"10.0.1.{host}" for host in range(101, 113)]


def sends(payload, client=STRANGER, server=DEVICE, port=502, client_port=50_000):
    return conversation([(True, payload)], port, client, server, client_port=client_port)


def scan(client_port=40_000):
    return [Connection(STRANGER, DEVICE, port, client_port).segment(True, flags=SYN) for port in range(1000, 1040)]


def tags_file(folder, *rows, header="device,area,address,name,scale,units,high"):
    (folder / "tags.csv").write_text("\n".join([header, *rows]))
    return folder / "tags.csv"


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    return coilwarden.learn(saved(tmp_path_factory.mktemp("events"), polling(120, lambda _: [1])))


@pytest.fixture(scope="module")
def mature_baseline(tmp_path_factory):
    """Forty minutes, in which the master writes register 7."""
    writes = [
        at(time_s, sends(samples.write_register(7, 40), MASTER, client_port=50_000 + time_s)) for time_s in (9, 900)
    ]
    return coilwarden.learn(
        saved(tmp_path_factory.mktemp("events"), merged(polling(2400, lambda _: [1], every_s=5), *writes))
    )


@pytest.fixture
def restarts(tmp_path):
    return saved(tmp_path, merged(*(at(number, sends(RESTART, server=plc)) for number, plc in enumerate(PLCS))))


def test_each_device_is_an_event_with_its_own_time(restarts):
    (incident,) = coilwarden.detect(restarts).incidents
    assert incident.targets == PLCS
    assert incident.count == 12
    assert [(event.target, (event.first_us - START_US) // 10**6) for event in incident.events] == list(
        zip(PLCS, range(12), strict=True)
    )


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_names_every_device(form, restarts, tmp_path):
    coilwarden.detect(restarts, alerts=tmp_path / "alerts", format=form)
    (line,) = (tmp_path / "alerts").read_text().splitlines()
    assert [plc for plc in PLCS if plc not in line] == []


def test_the_terminal_and_the_report_list_the_events(restarts, tmp_path):
    printed = run("detect", restarts, "--report", tmp_path / "report.html").stdout
    for text in (printed, (tmp_path / "report.html").read_text()):
        assert [plc for plc in PLCS if f"told {plc} to start or restart" not in text] == []


@pytest.mark.parametrize("form", FORMATS)
def test_a_short_format_names_every_target_over_several_lines(form, tmp_path):
    plcs = [f"10.0.1.{host}" for host in range(1, 251)]
    (incident,) = coilwarden.detect(
        saved(tmp_path, [each for plc in plcs for each in sends(RESTART, server=plc)])
    ).incidents
    lines = alert_lines(incident, form, 4000)
    assert max(len(line.encode()) for line in lines) <= 4000
    assert all("left out" in line or "left_out" in line for line in lines)
    assert [plc for plc in plcs if f"told {plc} to" not in "".join(lines)] == []


def test_a_short_list_says_what_it_left_out_and_keeps_every_kind(tmp_path):
    probes = [Connection(STRANGER, f"10.0.1.{host}", 502).segment(True, flags=SYN) for host in range(1, 251)]
    (incident,) = coilwarden.detect(saved(tmp_path, at(0, probes) + at(120, sends(b"hello", port=22)))).alerts
    (line,) = alert_lines(incident, "ecs")
    told = json.loads(line)["coilwarden"]
    assert len(told["events"]) + told["events_left_out"] == len(incident.events)
    assert told["events"][-1]["kind"] == "after-scan"


def test_the_worst_value_is_told_and_drawn(tmp_path):
    def pressure(time_s):
        if time_s < 100:
            return [500]
        return [9000] if 1900 <= time_s < 1910 else [601 + int(time_s) % 7]

    tags = tags_file(tmp_path, f"{DEVICE},holding register,100,Pressure,0.01,bar,6")
    (incident,) = coilwarden.detect(saved(tmp_path, polling(2000, pressure, every_s=2)), tags=tags).alerts
    (event,) = incident.events
    assert "reported 90 bar for Pressure" in incident.sentence
    assert (event.first_value, event.worst_value, event.last_value) == pytest.approx((6.03, 90, 6.04))
    assert max(incident.plot.values) == 90


def test_every_value_past_its_limit_is_told_under_its_own_devices_name(tmp_path):
    plcs = PLCS[:8]
    tags = tags_file(tmp_path, *(f"{plc},holding register,5,Speed {plc[-1]},1,rpm,100" for plc in plcs))
    writes = (
        at(number, sends(samples.write_register(5, 200 + number), MASTER, plc)) for number, plc in enumerate(plcs)
    )
    (incident,) = coilwarden.detect(saved(tmp_path, merged(*writes)), tags=tags).alerts
    assert incident.count == 8
    assert [event.sentence.split(",")[0] for event in incident.events] == [
        f"{MASTER} set Speed {plc[-1]} (holding register 5) to {200 + number} rpm on {plc}"
        for number, plc in enumerate(plcs)
    ]


def test_writes_read_as_a_log(baseline, tmp_path):
    rows = (
        f"{DEVICE},holding register,1,Speed,,rpm",
        f"{DEVICE},holding register,8,Dose,float32,g",
        f"{DEVICE},holding register,10,Mode,,",
    )
    tags = tags_file(tmp_path, *rows, header="device,area,address,name,type,units")
    several = modbus(struct.pack(">BHHBfH", 16, 8, 3, 6, 2.5, 7))
    payloads = [*(samples.write_register(1, value) for value in (5, 90, 7)), several]
    frames = conversation([(True, payload) for payload in payloads], client=STRANGER)
    (incident,) = coilwarden.detect(saved(tmp_path, frames), baseline, tags=tags).alerts
    assert [event.values for event in incident.events if event.is_command] == [
        "first 5 rpm; largest 90 rpm; last 7 rpm",
        "Dose = 2.5 g, Mode = 7",
    ]


def test_each_item_of_one_write_is_an_event(baseline, tmp_path):
    items = "120a1002000100058400" + "0010" + "120a1002000100068400" + "0020"
    write = samples.s7(1, "0502" + items, "0004000801" + "00" + "0004000802")
    (incident,) = coilwarden.detect(saved(tmp_path, sends(write, port=102)), baseline).alerts
    assert [(event.point, event.first_value) for event in incident.events if event.is_command] == [
        ("DB5 byte 2", 1),
        ("DB6 byte 4", 2),
    ]
    assert incident.count == 1


@pytest.mark.parametrize("has_baseline", [False, True])
def test_a_connection_after_a_scan_is_told(has_baseline, baseline, tmp_path):
    frames = at(0, scan()) + at(120, sends(bytes(1000), port=1022))
    (incident,) = [
        each
        for each in coilwarden.detect(saved(tmp_path, frames), baseline if has_baseline else None).alerts
        if each.source
    ]
    assert incident.kind == "scan"
    assert any(
        "TCP 1022" in event.sentence and event.first_us > START_US + 10**8
        for event in incident.events
        if event.is_alert
    )


def test_a_second_scan_is_an_event_of_its_own(tmp_path):
    (incident,) = coilwarden.detect(saved(tmp_path, at(0, scan()) + at(18 * 60, scan(40_001)))).alerts
    assert [(event.first_us - START_US) // 10**6 for event in incident.events if event.kind == "scan"] == [0, 18 * 60]


def test_the_second_scan_of_a_real_capture(data):
    alerts = coilwarden.detect(data / "attacks" / "westermo" / "right.pcap.gz").alerts
    last = [event for each in alerts for event in each.events if event.kind == "scan"][-1]
    assert "10:58:46" <= f"{last.first:%T}" < f"{last.last:%T}" <= "10:59:53"


def test_forged_writers_are_one_incident_and_hide_no_real_one(baseline, tmp_path):
    write = samples.write_register(1, 1)
    forged = [at(host, sends(write, f"10.9.0.{host}")) for host in range(1, 61)]
    frames = merged(polling(400, lambda _: [1]), *forged, at(360, sends(write, server="10.0.0.3")))
    crowd, real = coilwarden.detect(saved(tmp_path, frames), baseline).alerts
    assert crowd.source is None
    assert len({event.source for event in crowd.events if event.is_command}) == 60
    assert (real.severity, real.source, real.targets) == ("high", STRANGER, ["10.0.0.3"])


def test_a_flood_from_thousands_of_addresses_is_one_incident(baseline, tmp_path):
    frames = [each for host in range(3000) for each in sends(b"x", f"10.9.{host // 250}.{host % 250}", port=80)]
    alerts = coilwarden.detect(saved(tmp_path, samples.capture(frames, step_us=100)), baseline).alerts
    assert [each.kind for each in alerts] == ["flood"]


def test_a_rogue_write_in_a_real_capture_is_one_incident(captures):
    baseline = coilwarden.learn(captures / "labelled" / "normal.pcap")
    assert len(coilwarden.detect(captures / "labelled" / "fake_command.pcap", baseline).alerts) == 1


@pytest.mark.slow
def test_no_number_of_lesser_incidents_loses_a_stop(tmp_path):
    malformed = modbus("0500011234")
    frames = [
        (90 * host, Connection(f"10.8.{host // 250}.{host % 250}", DEVICE, 502).segment(True, malformed))
        for host in range(20_100)
    ]
    alerts = coilwarden.detect(saved(tmp_path, frames + at(90 * 20_100, sends(samples.S7_STOP, port=102)))).alerts
    assert alerts[0].kind == "stop"
    assert len(alerts) == 20_101


def test_points_past_the_limit_are_counted_and_the_limit_is_an_incident(baseline, tmp_path):
    _, _, most = keys.MAX_PARTS_OF_COMMANDS
    writes = [(True, samples.write_register(address, 1)) for address in range(most + 5)]
    alerts = coilwarden.detect(saved(tmp_path, conversation(writes, client=STRANGER)), baseline).alerts
    assert [(each.kind, each.count) for each in alerts] == [("new-command", most + 5), ("limit-reached", 5)]


def test_an_outage_has_its_length_and_end(baseline, tmp_path):
    frames = polling(100, lambda _: [1]) + polling(100, lambda _: [1], 2499, client_port=50_000)
    (incident,) = coilwarden.detect(saved(tmp_path, frames), baseline).alerts
    assert incident.seen == "nothing for 40 min"
    assert (incident.ended_us - START_US) // 10**6 == 2499


def test_an_outage_that_goes_on_has_its_length_so_far(baseline, tmp_path):
    frames = polling(100, lambda _: [1]) + at(1299, sends(b"hello", MASTER, port=80))
    (incident,) = coilwarden.detect(saved(tmp_path, frames), baseline).alerts
    assert incident.seen == "nothing for over 20 min"
    assert incident.ended is None


def test_a_device_that_stays_dead_when_polling_returns_is_told(baseline, tmp_path):
    frames = polling(100, lambda _: [1]) + polling(200, lambda _: None, 1000, client_port=50_000)
    alerts = coilwarden.detect(saved(tmp_path, frames), baseline).alerts
    assert f"{DEVICE} stopped answering {MASTER}" in [event.sentence for each in alerts for event in each.events]


@pytest.mark.parametrize(
    ("write", "alerts"),
    [
        (samples.write_register(8, 40), 1),
        (modbus("1000070002" + "0400280028"), 1),
        (modbus("050002ff00"), 1),
        (modbus("1000070001" + "020028"), 0),
    ],
    ids=["another register", "one register more", "a coil", "the same register by another function"],
)
def test_a_write_to_a_point_that_was_never_written(write, alerts, mature_baseline, tmp_path):
    assert len(coilwarden.detect(saved(tmp_path, sends(write, MASTER)), mature_baseline).alerts) == alerts


def test_two_taps_that_see_one_attack_give_it_two_ids(tmp_path):
    for tap in ("north", "south"):
        (tmp_path / tap).mkdir()
        saved(tmp_path / tap, sends(RESTART))
    assert len({each.id for each in coilwarden.detect([tmp_path / "north", tmp_path / "south"]).alerts}) == 2


def test_a_value_says_when_it_was_back_within_its_limit(tmp_path):
    tags = tags_file(tmp_path, f"{DEVICE},holding register,100,Level,1,,100")
    frames = polling(200, lambda time_s: [200 if 10 <= time_s < 20 or 100 <= time_s < 130 else 50])
    (incident,) = coilwarden.detect(saved(tmp_path, frames), tags=tags).alerts
    times_s = [
        ((event.first_us - START_US) // 10**6, (event.ended_us - START_US) // 10**6) for event in incident.events
    ]
    assert times_s == [(10, 20), (100, 130)]
    assert incident.ended_us == incident.events[-1].ended_us


def test_a_value_that_flaps_makes_few_events(tmp_path):
    tags = tags_file(tmp_path, f"{DEVICE},holding register,100,Level,1,,100")
    frames = polling(3000, lambda time_s: [200 if time_s % 20 < 10 else 50], every_s=5)
    (incident,) = coilwarden.detect(saved(tmp_path, frames), tags=tags).alerts
    assert len(incident.events) <= 5
    assert incident.count == 300


def test_one_write_of_many_values_past_their_limits_tells_them_all(tmp_path):
    tags = tags_file(tmp_path, *(f"{DEVICE},holding register,{address},,1,,100" for address in range(8)))
    write = modbus(struct.pack(">BHHB8H", 16, 0, 8, 16, *range(200, 208)))
    (incident,) = coilwarden.detect(saved(tmp_path, sends(write, MASTER)), tags=tags).alerts
    assert [event.worst_value for event in incident.events] == list(range(200, 208))


def test_a_connection_is_listed_once(baseline, tmp_path):
    (incident,) = coilwarden.detect(saved(tmp_path, sends(samples.write_register(1, 1))), baseline).alerts
    assert [event.kind for event in incident.events] == ["new-device", "new-command"]


@pytest.mark.parametrize("unit", [0, 1, 255])
def test_a_wild_value_is_an_alert_on_every_unit_that_reaches_the_device(unit, tmp_path):
    writes = [(time_s, samples.write_register(7, 40 + time_s % 3)) for time_s in range(700)]
    connection = Connection(MASTER, DEVICE, 502)
    baseline = coilwarden.learn(
        saved(tmp_path, [(time_s, connection.segment(True, write)) for time_s, write in writes])
    )
    (incident,) = coilwarden.detect(saved(tmp_path, sends(modbus("060007ffff", unit=unit), MASTER)), baseline).alerts
    assert "to 65,535" in incident.sentence


def test_seconds_from_a_start_are_no_date_in_1970(tmp_path):
    def table(name, pressures):
        rows = [f"{row + 0.5},{pressure}" for row, pressure in enumerate(pressures)]
        (tmp_path / name).write_text("\n".join(["time,pressure", *rows]))
        return tmp_path / name

    normal = [50 + row % 7 for row in range(600)]
    baseline = coilwarden.learn(table("normal.csv", normal))
    alert, *_ = coilwarden.detect(table("today.csv", [*normal[:50], 555, *normal[51:99]]), baseline).alerts
    assert alert.first is None
    assert alert.period.startswith("50.5 s")
    assert [form for form in FORMATS if "1970-" in alert_lines(alert, form)[0]] == []
    assert "rt=50500 " not in alert_lines(alert, "cef")[0]


@pytest.mark.parametrize(
    ("name", "server", "register", "is_silenced"),
    [
        ("Pump speed", DEVICE, 1, True),
        ("pump SPEED", DEVICE, 1, True),
        ("Pump speed", DEVICE, 2, False),
        ("Pump speed", PLCS[0], 1, False),
        ("Dose", DEVICE, 9, True),
        ("Dose", DEVICE, 10, False),
    ],
)
def test_an_allowed_address_may_be_a_tags_name(name, server, register, is_silenced, baseline, tmp_path):
    rows = f"{DEVICE},holding register,1,Pump speed,", f"{DEVICE},holding register,8,Dose,float32"
    tags = tags_file(tmp_path, *rows, header="device,area,address,name,type")
    (tmp_path / "allow.toml").write_text(f'[[allow]]\nreason = "A"\nsource = "{STRANGER}"\naddress = "{name}"')
    write = saved(tmp_path, sends(samples.write_register(register, 5), server=server))
    detection = coilwarden.detect(write, baseline, tags=tags, allow=tmp_path / "allow.toml")
    assert ("new-command" not in [alert.kind for alert in detection.alerts]) == is_silenced
