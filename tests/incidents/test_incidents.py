"""The built-in checks, grouping, the allow-list, and the formats of alerts."""

import json
import random
import re
import subprocess
from dataclasses import replace

import pytest
import samples
from conftest import program, run
from protocol_examples import EXCHANGES
from samples import DEVICE, MASTER, STRANGER, Connection, at, conversation, merged, modbus, saved

import coilwarden
from coilwarden import InputError
from coilwarden.assets.tags import Tags
from coilwarden.captures.reading import FrameIndex
from coilwarden.engine.check_set import CheckSet
from coilwarden.engine.monitor import Monitor
from coilwarden.incidents.formats import FORMATS
from coilwarden.models.file import open_model
from coilwarden.traffic.records import SYN

STOP = conversation([(True, samples.S7_STOP)], 102, STRANGER)
WRITE = conversation([(True, samples.write_register(1, 1))], client=STRANGER)


def found(folder, frames, *models, **options):
    return [(each.kind, each.source) for each in coilwarden.detect(saved(folder, frames), *models, **options).alerts]


def syn(source, target, port, client_port=40_000):
    return Connection(source, target, port, client_port).segment(True, flags=SYN)


@pytest.mark.parametrize(
    "name", ["labelled/normal", "ordinary/modbus_plant_polling", "ordinary/modbus_mb2", "ordinary/s7_clean"]
)
def test_ordinary_traffic_raises_nothing_with_no_model(name, captures):
    assert coilwarden.detect(captures / f"{name}.pcap").alerts == []


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("s7_step7_stop.pcapng", ["stop"]),
        ("s7_download_db1.pcap", ["download"]),
        ("dnp3_cold_restart.pcap", ["restart"]),
    ],
)
def test_real_dangerous_commands(name, kinds, captures):
    assert [each.kind for each in coilwarden.detect(captures / "ordinary" / name).incidents] == kinds


def test_a_master_that_opens_many_connections_at_once_is_no_scan(tmp_path):
    polls = [conversation(EXCHANGES["modbus"][:2], server=f"10.0.1.{host}") for host in range(1, 120)]
    assert found(tmp_path, [poll[step] for step in range(5) for poll in polls]) == []
    assert found(tmp_path, [poll[step] for step in range(3) for poll in polls]) == [("scan", MASTER)]


def test_floods(tmp_path):
    one = [syn(STRANGER, DEVICE, 502, 1024 + number) for number in range(5000)]
    forged = [syn(f"10.9.{number // 250}.{number % 250}", DEVICE, 502) for number in range(5000)]
    datagrams = [samples.udp(STRANGER, DEVICE, 4000, 161, b"x")] * 11_000
    assert [found(tmp_path, samples.capture(each, step_us=50)) for each in (one, forged, datagrams)] == [
        [("flood", source)] for source in (STRANGER, None, STRANGER)
    ]


@pytest.mark.parametrize(
    "requests",
    [
        [modbus(f"{code:02x}00000001", code) for code in range(1, 125)],  # 125 and 126 load a program
        [samples.read_registers(0, 1, unit, unit) for unit in range(1, 248)],
        [samples.read_registers(address, 1, address) for address in range(4000)],
    ],
    ids=["functions", "units", "registers"],
)
def test_a_sweep_is_one_incident_with_or_without_a_baseline(requests, tmp_path):
    frames = conversation([(True, request) for request in requests], client=STRANGER)
    baseline = coilwarden.learn(saved(tmp_path, samples.polling(30, lambda _: [1])))
    assert found(tmp_path, frames) == [("sweep", STRANGER)]
    assert [source for _, source in found(tmp_path, frames, baseline)] == [STRANGER]


def test_malformed_requests_and_listen_only(tmp_path):
    assert found(tmp_path, conversation([(True, modbus("0500011234"))])) == [("malformed", MASTER)]
    assert found(tmp_path, conversation([(True, modbus("0800040000"))])) == [("listen-only", MASTER)]
    assert found(tmp_path, WRITE) == []


def test_a_long_pause_makes_a_new_incident_and_ids_are_stable(tmp_path):
    times_s = (0, 1000, 9000)
    frames = merged(
        *(at(time_s, conversation([(True, samples.S7_STOP)], 102, client_port=2000 + time_s)) for time_s in times_s)
    )
    first, second = coilwarden.detect(saved(tmp_path, frames)).incidents
    assert (first.count, first.frames, round((first.last_us - first.first_us) / 1e6), second.count) == (
        2,
        [4, 8],
        1000,
        1,
    )
    assert [line[-13:-1] for line in run("detect", tmp_path / "capture.pcap", "--alerts", "-").stdout.splitlines()] == [
        first.id,
        second.id,
    ]


def test_very_many_sources_are_reported_together(tmp_path):
    frames = [
        frame
        for host in range(2000)
        for frame in conversation([(True, samples.S7_STOP)], 102, f"10.7.{host // 250}.{host % 250}")
    ]
    incidents = coilwarden.detect(saved(tmp_path, samples.capture(frames, step_us=10_000))).alerts
    assert (len(incidents), sum(each.count for each in incidents)) == (1, 2000)


@pytest.mark.parametrize("seed", range(3))
def test_any_split_of_the_bytes_gives_the_same_incidents(seed, simulated):
    content, rng = (simulated / "attacks.pcap").read_bytes(), random.Random(seed)
    monitor = Monitor(
        CheckSet([open_model(simulated / "plant.model")], Tags(), None),
        [],
        FrameIndex([str(simulated / "attacks.pcap")], [0]),
    )
    start = 0
    while start < len(content):
        for batch in monitor.tap.feed(content[start : (start := start + rng.choice((1, 90, 5000, 100_000)))]):
            monitor.take(batch)
    for flows in monitor.tap.finish():
        monitor.take(flows)
    monitor.finish()
    whole = coilwarden.detect(simulated / "attacks.pcap", simulated / "plant.model").incidents
    assert monitor.incident_log.incidents() == [replace(each, plot=None) for each in whole]


def test_the_wireshark_filters_find_the_packets(simulated, tmp_path):
    frames = merged(
        at(0, STOP),
        at(5, [syn(STRANGER, DEVICE, port) for port in range(1, 40)]),
        at(9, conversation([(True, modbus("0500011234"))] * 3)),
    )
    shown = {}
    for incident in coilwarden.detect(path := saved(tmp_path, frames)).incidents:
        command = [program("tshark"), "-r", path, "-Y", incident.wireshark_filter, "-Tfields", "-e", "frame.number"]
        shown[incident.kind] = set(map(int, subprocess.check_output(command, stderr=subprocess.DEVNULL).split()))
    assert (shown["stop"], shown["malformed"], shown["scan"] >= set(range(5, 44))) == ({4}, {47, 48, 49}, True)


def allowing(folder, text):
    (folder / "allow.toml").write_text(f'[[allow]]\nreason = "the integrator"\n{text}\n')
    return {"allow": folder / "allow.toml"}


@pytest.mark.parametrize(
    ("entry", "silenced"),
    [
        (f'source = "{STRANGER}"\noperation = "stop"', True),
        ('source = "10.0.0.0/24"\ntarget = ["10.0.0.2"]', False),
        ('source = "10.0.0.0/24"\ntarget = ["10.0.0.2"]\nfinding = "stop"', True),
        ('finding = "stop"\nfrom = 2026-01-01\nuntil = 2026-01-01', True),
        ('finding = "stop"\nuntil = "2025-12-31"', False),
        ('finding = "stop"\nuntil = 2025-12-31\ntimezone = "America/New_York"', True),
        ('finding = "stop"\nprotocol = "modbus"', False),
        (f'source = "{STRANGER}"\noperation = ["write", "control"]', False),
        (f'source = "{MASTER}"', False),
        (f'source = "{STRANGER}"\nuntil = 2026-01-01', False),
        (f'source = "{STRANGER}"\nfrom = 2026-01-01\nuntil = 2026-01-01', True),
        (f'source = "{STRANGER}"\nfrom = 2026-01-01\nuntil = 2026-01-01\noperation = "write"', False),
        ('finding = "stop"\nfrom = 2025-12-31\nuntil = 2026-01-01T00:10:00Z', True),
        ('finding = "stop"\nuntil = 2026-01-01T00:30:00\ntimezone = "Europe/Oslo"', False),
        ('finding = "stop"\ndays = "Wed"\nhours = "22:00-06:00"', True),
        ('finding = "stop"\ndays = ["thursday"]\nhours = "22:00-06:00"', False),
        ('finding = "stop"\nhours = "18:00-20:00"\ntimezone = "America/New_York"', True),
    ],
)
def test_the_allow_list(entry, silenced, tmp_path):
    detection = coilwarden.detect(saved(tmp_path, STOP), **allowing(tmp_path, entry))  # on a Thursday, at midnight UTC
    assert (len(detection.alerts), detection.silenced) == ((0, {"the integrator": 1}) if silenced else (1, {}))


def test_allowing_a_write_allows_its_connection_and_nothing_else(tmp_path):
    baseline = coilwarden.learn(saved(tmp_path, samples.polling(30, lambda _: [1])))
    options = allowing(tmp_path, f'source = "{STRANGER}"\noperation = "write"')
    assert (found(tmp_path, WRITE, baseline, **options), found(tmp_path, STOP, baseline, **options)) == (
        [],
        [("stop", STRANGER)],
    )


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("", "needs a source"),
        ('sorce = "10.0.0.1"', "Did you mean 'source'"),
        ('finding = "stop"\nhours = "9"', "write hours like"),
        ("source = ", "not valid TOML"),
    ],
)
def test_a_bad_allow_list(entry, message, tmp_path):
    with pytest.raises(InputError, match=message):
        found(tmp_path, STOP, **allowing(tmp_path, entry))


@pytest.fixture
def incident(tmp_path):
    return coilwarden.detect(saved(tmp_path, STOP)).alerts[0]


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_is_one_printable_line(form, incident):
    hostile = replace(incident, sentence="a|b=c\\\n<1>forged\x1b[2J\u2028", source="2001:db8::1")
    for each in (hostile, replace(hostile, source="pump 3", targets=[], first_us=0, last_us=0, technique=None)):
        line = FORMATS[form](each)
        assert (line.isprintable(), each.id in line) == (True, True)


def test_eve(incident):
    event = json.loads(FORMATS["eve"](incident))
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}\+0000", event.pop("timestamp"))
    alert = event.pop("alert")
    assert (event.pop("flow_id") < 2**51, event.pop("community_id")[:2]) == (True, "1:")
    assert event == {
        "event_type": "alert", "pcap_cnt": 4, "src_ip": STRANGER, "src_port": 49_200, "dest_ip": DEVICE,
        "dest_port": 102, "proto": "TCP", "app_proto": "s7comm",
    }  # fmt: skip
    assert all(isinstance(text, str) for texts in alert["metadata"].values() for text in texts) and alert.pop(
        "metadata"
    )
    assert alert == {
        "action": "allowed",
        "gid": 1,
        "signature_id": 1_900_010,
        "rev": 1,
        "signature": "Stop command",
        "category": "Misc Attack",
        "severity": 1,
    }


def test_ecs_and_cef(incident):
    incident = replace(incident, technique="T1692.001", sentence="a=b\\c|d")
    event = json.loads(FORMATS["ecs"](incident))
    assert (event["event"]["kind"], event["event"]["category"], event["source"]["ip"], event["rule"]["id"]) == (
        "alert",
        ["intrusion_detection"],
        STRANGER,
        "1900010",
    )
    assert (event["threat"]["technique"]["id"], event["threat"]["technique"]["subtechnique"]["id"]) == (
        ["T1692"],
        ["T1692.001"],
    )
    *header, extension = FORMATS["cef"](incident).split("|", 7)
    assert (header[0], header[4:]) == ("CEF:0", ["1900010", "Stop command", "10"])
    assert all(part in extension for part in (f"src={STRANGER} dst={DEVICE}", r"msg=a\=b\\c|d cs1Label"))


def test_the_commands_outputs_and_exit_status(tmp_path):
    baseline = tmp_path / "plant.model"
    assert run("learn", saved(tmp_path, samples.polling(30, lambda _: [1])), "-o", baseline).returncode == 0
    note = conversation([(True, samples.read_registers(7, 1))], client_port=50_000)
    quiet = run("detect", saved(tmp_path, note), "-m", baseline, "--alerts", tmp_path / "a.json", "--fail-on", "medium")
    assert (quiet.returncode, (tmp_path / "a.json").read_text(), "Notes" in quiet.stdout) == (0, "", True)
    path = saved(tmp_path, note + WRITE)
    loud = run(
        "detect", path, "-m", baseline, "--format", "eve", "--fail-on", "high", "--scores", tmp_path / "scores.csv"
    )
    assert (loud.returncode, json.loads(loud.stdout)["src_ip"]) == (1, STRANGER)
    assert [line.split(",")[:2] for line in (tmp_path / "scores.csv").read_text().splitlines()[1:]] == [
        ["normal", "false"],
        ["anomaly", "true"],
    ]
    assert run("detect", path, "-m", baseline, "--format", "cef", "--min-severity", "low").stdout.count("CEF:0") == 2
    assert "Modbus master" in run("detect", path).stdout


def test_a_flow_tables_verdicts_become_incidents_of_their_sources(data):
    detection = coilwarden.detect(data / "cicids2017" / "dialects" / "2017_with_endpoints.csv")
    assert sum(each.count for each in detection.incidents) == detection.results[0].attacks
    assert (detection.alerts[0].source, all(each.count > 1 for each in detection.alerts)) == ("172.16.0.1", True)


def test_a_cause_that_goes_on_does_not_hide_a_later_one(tmp_path):
    (tmp_path / "tags.csv").write_text(
        f"device,area,address,high\n{DEVICE},holding register,100,5\n{DEVICE},holding register,101,5\n"
    )
    frames = samples.polling(9000, lambda at_s: [9, 1] if at_s < 8000 else [9, 9], every_s=100)
    incidents = coilwarden.detect(saved(tmp_path, frames), tags=tmp_path / "tags.csv").alerts
    assert [("register 101" in each.sentence, each.count) for each in incidents] == [(False, 90), (True, 10)]


@pytest.mark.parametrize(("scale", "value"), [("NaN", 9), ("", 9), ("#DIV/0!", None), ("inf", None)])
def test_a_missing_scale_is_one_and_a_spreadsheets_error_is_refused(scale, value, tmp_path):
    (tags := tmp_path / "tags.csv").write_text(
        f"device,area,address,scale,high\n{DEVICE},holding register,100,{scale},5\n"
    )
    capture = saved(tmp_path, samples.polling(5, lambda at_s: [9]))
    if value:
        assert f"reported {value} for" in coilwarden.detect(capture, tags=tags).alerts[0].sentence
    else:
        with pytest.raises(InputError, match="where numbers belong"):
            coilwarden.detect(capture, tags=tags)
