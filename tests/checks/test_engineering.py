"""Engineering actions are always recorded, and alert when a baseline has not seen that host take them."""

from dataclasses import replace

import numpy as np
import pytest
from samples import MASTER, START_US, STRANGER, conversation, dnp3, iec104, modbus, read_registers, s7, saved
from verdicts import alerts, findings

import coilwarden
from coilwarden.traffic.records import NO_EFFECT, OTHER

S7_READ = s7(1, "0401" + "120a1002000100018400" + "0000")
VARIABLE = "ff090012" + "0000000e" + "0001" + "720100030004" + "00090002dead"
# With its port, an everyday request, and its severity with no baseline.
ACTIONS = {
    "set-clock": (s7(7, "0001120411470200", "ff09000a" + "00" * 10), 102, S7_READ, "low"),
    "password": (s7(7, "0001120411450100", "ff090008" + "00" * 8), 102, S7_READ, "low"),
    "modify-variable": (s7(7, "0001120411410800", VARIABLE), 102, S7_READ, "low"),
    "force": (s7(7, "0001120411410900", VARIABLE), 102, S7_READ, "high"),
    "upload": (modbus("5a01330001"), 502, read_registers(0, 1), "medium"),
    "disable-reports": (dnp3("c015" + "3c0206"), 20000, dnp3("c001" + "3c0106"), "low"),
    "clear-counters": (iec104(101, 6, "000000c5"), 2404, iec104(101, 6, "00000005"), "low"),
    "configure": (dnp3("c013"), 20000, dnp3("c001" + "3c0106"), "low"),
}


def sent(port, *requests, client=MASTER):
    return conversation([(True, request) for request in requests], port, client)


@pytest.mark.parametrize("kind", ACTIONS)
def test_with_no_baseline(kind, tmp_path):
    action, port, _, severity = ACTIONS[kind]
    assert findings(tmp_path, sent(port, action)) == [(severity, kind)]


@pytest.mark.parametrize("kind", ACTIONS)
def test_by_a_master_that_never_did_it(kind, tmp_path):
    action, port, everyday, _ = ACTIONS[kind]
    found = alerts(tmp_path, sent(port, action), normal=sent(port, everyday))
    assert found == [("high" if kind == "force" else "medium", kind)]


@pytest.mark.parametrize("kind", ACTIONS)
def test_by_the_host_that_was_seen_to(kind, tmp_path):
    action, port, everyday, _ = ACTIONS[kind]
    assert findings(tmp_path, sent(port, action), normal=sent(port, everyday, action)) == [("low", kind)]


@pytest.mark.parametrize("kind", ACTIONS)
def test_by_a_stranger_it_is_one_incident(kind, tmp_path):
    action, port, everyday, _ = ACTIONS[kind]
    found = alerts(tmp_path, sent(port, action, client=STRANGER), normal=sent(port, everyday, action))
    assert found == [("medium" if kind == "set-clock" else "high", kind)]


def dnp3_time(time_us):
    return 20000, dnp3("c001" + "3c0106"), dnp3("c002" + "32010701" + (time_us // 1000).to_bytes(6, "little").hex())


def iec104_time(time_us):
    moment = np.datetime64(time_us, "us").item()
    time = bytes([0, 0, moment.minute, moment.hour, moment.day, moment.month, moment.year % 100])
    return 2404, iec104(100, 6, "00000014"), iec104(103, 6, "000000" + time.hex())


@pytest.mark.parametrize("setting", [dnp3_time, iec104_time])
@pytest.mark.parametrize(
    ("client", "off_h", "severity"),
    [(MASTER, 0, "low"), (MASTER, -8, "low"), (MASTER, 72, "medium"), (STRANGER, 0, "medium")],
)
def test_a_master_may_keep_its_devices_clock_right(setting, client, off_h, severity, tmp_path):
    port, everyday, action = setting(START_US + off_h * 3600 * 10**6)
    found = findings(tmp_path, sent(port, action, client=client), normal=sent(port, everyday))
    assert found == [(severity, "set-clock")]


@pytest.mark.parametrize("kind", ["password", "modify-variable", "disable-reports"])
def test_a_released_baseline_knows_what_it_saw_under_another_class(kind, tmp_path):
    action, port, everyday, _ = ACTIONS[kind]
    path = saved(tmp_path, sent(port, everyday, action))
    baseline = coilwarden.learn(path)
    requests = baseline.census.requests
    requests["is_unclassed"] = True
    requests["has_span"][requests["function"] == 0] = False
    requests["operation"], requests["effect"] = OTHER, NO_EFFECT
    assert [(each.severity, each.kind) for each in coilwarden.detect(path, replace(baseline)).incidents] == [
        ("low", kind)
    ]
