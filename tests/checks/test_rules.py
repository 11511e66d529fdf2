"""The user's own rules."""

import json

import pytest
import samples
from protocol_examples import goose
from samples import DEVICE, MASTER, Connection, at, conversation, merged, modbus, polling, saved, udp

import coilwarden
from coilwarden.base.errors import InputError
from coilwarden.checks.rules import read_rules

OFFICE, OTHER_DEVICE = "172.20.3.4", "10.0.0.3"


def rules_file(folder, keys, message="Not here"):
    (folder / "rules.toml").write_text(f"[[alert]]\nmessage = {json.dumps(message)}\n{keys}\n")
    return folder / "rules.toml"


def raised(folder, keys, frames, **options):
    incidents = coilwarden.detect(saved(folder, frames), rules=rules_file(folder, keys), **options).incidents
    return [each for each in incidents if each.kind.startswith("rule")]


def exchange(request, answer=None, server=DEVICE):
    return conversation([(True, request), (False, answer or request)], server=server)


def test_anything_on_udp_1502(tmp_path):
    frames = [udp(MASTER, DEVICE, 50_000, 1502, b"\1\0\0\0"), udp(MASTER, DEVICE, 50_000, 1503, b"\1\0\0\0")]
    frames += conversation([(True, b"hello")], 1502)
    (incident,) = raised(tmp_path, 'transport = "udp"\nport = 1502\nseverity = "critical"', frames)
    assert incident.sentence == f"Not here: {MASTER} contacted {DEVICE} on TriStation (UDP 1502)"
    assert incident.severity == "critical"
    assert incident.frames == [1]


def test_any_write_to_the_safety_plc(tmp_path):
    write = samples.write_register(7, 99)
    frames = (
        exchange(write)
        + exchange(write, server=OTHER_DEVICE)
        + [each for _, each in polling(3, lambda _: [1], client_port=50_001)]
    )
    (incident,) = raised(tmp_path, f'target = "{DEVICE}"\noperation = "write"', frames)
    (event,) = incident.events
    assert (event.source, event.target, event.point) == (MASTER, DEVICE, "holding register 7")
    assert event.first_value == 99
    assert event.count == 1
    assert incident.severity == "medium"


def test_anything_from_the_office_to_this_cell(tmp_path):
    turns = [(True, b"hello"), (False, b"hello")]
    frames = conversation(turns, 80, OFFICE) + conversation(turns, 80, MASTER, OFFICE) + conversation(turns, 80)
    (incident,) = raised(tmp_path, 'source = "172.20.0.0/16"\ntarget = "10.0.0.0/24"', frames)
    assert (incident.source, incident.targets) == (OFFICE, [DEVICE])


@pytest.mark.parametrize(
    ("keys", "fits"),
    [
        ('protocol = "modbus"', True),
        ('protocol = "dnp3"', False),
        ('protocol = "modbus"\nfunction = 3', True),
        ("function = 6", False),
        ('area = "holding register"\naddress = 102', True),
        ('area = "holding register"\naddress = 103', False),
        ('area = "holding register"\naddress = "0x66"', True),
        ("address = 40103", True),
        ('address = "4x0104"', False),
        ('address = "30103"', False),
        ('address = "%MW102"', True),
        ('source = "02:00:0a:00:00:01"', True),
        ('source = "0200.0a00.0001"', True),
        ('source = "02:00:0a:00:00:02"', False),
        (f'source = "{DEVICE}"\noperation = "read"', False),
    ],
)
def test_what_fits_a_poll(keys, fits, tmp_path):
    assert bool(raised(tmp_path, keys, polling(3, lambda _: [1, 2, 3]))) == fits


def test_a_dangerous_command_by_name(tmp_path):
    assert raised(tmp_path, 'operation = "restart"', exchange(modbus("0800010000")))
    assert not raised(tmp_path, 'operation = "stop"', exchange(modbus("0800010000")))


@pytest.mark.parametrize(
    ("keys", "fits"), [("ethertype = 0x88B8", True), ("ethertype = 0x8892", False), ('protocol = "goose"', True)]
)
def test_frames_that_are_not_ip(keys, fits, tmp_path):
    assert bool(raised(tmp_path, keys, [goose.frame(5)])) == fits


def test_a_connection_that_goes_on_into_a_window(tmp_path):
    connection = Connection(OFFICE, DEVICE, 22)
    frames = at(0, connection.open()) + [(second, connection.segment(True, b"x")) for second in range(7, 200, 7)]
    (incident,) = raised(tmp_path, 'port = 22\nhours = "00:02-06:00"', frames)
    assert incident.first_us == samples.START_US + 126_000_000


def test_a_baseline_hides_no_rule(tmp_path):
    frames = merged(polling(60, lambda _: [1]))
    assert raised(tmp_path, "port = 502", frames, model=coilwarden.learn(saved(tmp_path, frames)))


def test_the_allow_list_makes_exceptions(tmp_path):
    (tmp_path / "allow.toml").write_text(f'[[allow]]\nreason = "HMI"\nsource = "{MASTER}"\n')
    assert not raised(
        tmp_path, 'operation = "write"', exchange(samples.write_register(7, 1)), allow=tmp_path / "allow.toml"
    )


@pytest.mark.parametrize("form", ["text", "eve", "ecs", "cef"])
def test_a_message_stays_text(form, tmp_path):
    rules = rules_file(tmp_path, "port = 502", "{source} %s <script>\x1b[2J\nCEF:0|forged")
    outputs = {"alerts": tmp_path / "alerts", "report": tmp_path / "report.html"}
    coilwarden.detect(saved(tmp_path, polling(1, lambda _: [1])), rules=rules, format=form, **outputs)
    (line,) = outputs["alerts"].read_text().splitlines()
    assert "{source} %s <script>" in line
    assert "\x1b" not in line
    assert "%s <script>" not in outputs["report"].read_text()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[[alert]]\nport = 22", "entry 1: it needs a message"),
        ('[[alert]]\nmessage = "All"', "it needs something to match"),
        ('[[alert]]\nmessage = "All"\nsource = []', "its source is an empty list"),
        ('[[alert]]\nmessage = "A"\nprot = 22', "there is no key 'prot'"),
        ('[[alert]]\nmessage = "A"\nport = 70000', "the port"),
        ('[[alert]]\nmessage = "A"\nport = 22\nseverity = "dire"', "the severity must be one of"),
        ('[[allow]]\nreason = "A"\nport = 22', r"\[\[alert\]\]"),
    ],
)
def test_a_bad_file_is_refused(text, complaint, tmp_path):
    (tmp_path / "rules.toml").write_text(text)
    with pytest.raises(InputError, match=complaint):
        read_rules(tmp_path / "rules.toml")


def test_a_sensor_reads_them_anew(tmp_path):
    from coilwarden.sensor.setup import Setup

    def messages():
        return [rule.message for rule in Setup.read([], None, [], None, tmp_path / "rules.toml", None).rules]

    rules_file(tmp_path, "port = 22", "Before")
    assert messages() == ["Before"]
    rules_file(tmp_path, "port = 22", "After")
    assert messages() == ["After"]


@pytest.mark.slow
def test_a_sensor_raises_them(tmp_path):
    with saved(tmp_path, polling(2, lambda _: [1])).open("rb") as stream:
        coilwarden.watch(stream=stream, rules=rules_file(tmp_path, "port = 502"), alerts=tmp_path / "alerts.txt")
    assert "Not here" in (tmp_path / "alerts.txt").read_text()
