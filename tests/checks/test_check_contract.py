"""What holds for every check and every kind of finding. A new kind needs an example here."""

import struct
from unittest import mock

import numpy as np
import polars as pl
import pytest
import samples
from conftest import ROOT
from forging import INTRUDER_MAC, arp, changed, dhcp, mac, poison, source_of
from protocol_examples import goose
from samples import DEVICE, MASTER, STRANGER, Connection, at, conversation, merged, modbus, polling, saved

import coilwarden
from coilwarden.checks.registry import BUILT_IN
from coilwarden.checks.sensor import SENSOR_KINDS
from coilwarden.incidents.formats import FORMATS
from coilwarden.incidents.kinds import ALL_KINDS, KINDS
from coilwarden.simulator.network import ip_frame
from coilwarden.traffic.commands import ACTION_OF_EFFECT, COMMAND_OF_EFFECT
from coilwarden.traffic.hits import HIT
from coilwarden.traffic.records import ACK, RST, SYN, TCP, Traffic
from coilwarden.traffic.techniques import TECHNIQUES
from coilwarden.wire.streams import StreamDecoder

# Raised by no traffic: tests/sensor has them.
OF_THE_SENSOR = {kind.name for kind in SENSOR_KINDS}
RELEASED_SIGNATURES = {
    **{"new-link": 1, "new-device": 2, "new-request": 3, "new-master": 4, "new-command": 5, "malformed": 6},
    **{"stop": 10, "restart": 11, "listen-only": 12, "download": 13, "scan": 20, "flood": 21, "sweep": 22},
    **{"rate": 23, "exceptions": 24, "silence": 25, "all-silent": 26, "out-of-range": 30, "limit": 31},
    **{"unseen-value": 32, "off-step": 33, "leap": 34, "stuck": 35, "combination": 36, "relation": 37},
    **{"new-kind": 38, "verdict": 40, "flow-verdict": 41, "tap-silent": 50, "packets-dropped": 51, "test": 52},
}
OTHER_DEVICE = "10.0.0.3"


def steady(duration_s, server=DEVICE):
    return polling(duration_s, lambda _: [1], server=server)


def syn(port, client_port=40_000):
    return Connection(STRANGER, DEVICE, port, client_port).segment(True, flags=SYN)


def request(payload, port=502, client=STRANGER):
    return conversation([(True, payload)], port, client, client_port=50_000)


def with_no_model(frames):
    return lambda folder: coilwarden.detect(saved(folder, frames))


def with_a_baseline(frames):
    def example(folder):
        baseline = coilwarden.learn(saved(folder, merged(steady(120), steady(120, OTHER_DEVICE))))
        return coilwarden.detect(saved(folder, frames), baseline)

    return example


def plant_table(rows=3000):
    rng = np.random.default_rng(0)
    level = 50 + 10 * np.sin(np.arange(rows) / 20) + rng.normal(0, 0.05, rows)
    pump = (np.arange(rows) // 40 % 2).astype(float)
    return {
        "time": 1_767_225_600 + np.arange(rows) * 60,
        "level": level,
        "volume": 2 * level + rng.normal(0, 0.05, rows),
        "noise": rng.normal(20, 1, rows),
        "pump": pump,
        "valve": 1 - pump,
        "speed": rng.choice([0.0, 10, 50, 100], rows),
        "dose": rng.integers(0, 400, rows) * 0.25,
    }


def in_a_table(change):
    def example(folder):
        columns = plant_table(400)
        change(columns)
        return coilwarden.detect(pl.DataFrame(columns), coilwarden.learn(pl.DataFrame(plant_table())))

    return example


def setting(rows, **values):
    def change(columns):
        for name, value in values.items():
            columns[name][rows] = value

    return in_a_table(change)


def past_a_limit(folder):
    (folder / "tags.csv").write_text(f"device,area,address,high\n{DEVICE},holding register,100,0.5\n")
    return coilwarden.detect(saved(folder, steady(3)), tags=folder / "tags.csv")


def a_new_device_in_a_table(folder):
    table = pl.DataFrame(plant_table(400))
    baseline = coilwarden.learn(table.with_columns(device=pl.lit("pump 1")), device="device")
    return coilwarden.detect(table.with_columns(device=pl.lit("pump 2")), baseline)


def a_classified_message(folder):
    released = ROOT / "tests" / "released"
    return coilwarden.detect(released / "inputs" / "traffic.pcap.gz", released / "2-messages.model")


def a_classified_flow(folder):
    """Probes of closed ports with Nmap's header, which the packaged model calls a port scan."""
    frames = []
    for port in range(1000, 1010):
        probe = struct.pack(">HHIIBBHI", 40_000, port, 1, 0, 6 << 4, SYN, 1024, 0) + bytes.fromhex("020405b4")
        refusal = struct.pack(">HHIIBBHI", port, 40_000, 0, 2, 5 << 4, RST | ACK, 0, 0)
        frames += [ip_frame(STRANGER, DEVICE, TCP, probe), ip_frame(DEVICE, STRANGER, TCP, refusal)]
    return coilwarden.detect(saved(folder, samples.capture(frames, step_us=40)), "packaged")


def refusals():
    turns = [((True, samples.read_registers(100, 1, each)), (False, modbus("8302", each))) for each in range(45)]
    return conversation([turn for pair in turns for turn in pair])


def with_effect(effect):
    """A decoder reports an effect and a check judges it, so here any request will do. tests/wire has the real ones."""
    decode = StreamDecoder.decode

    def marked(*arguments):
        for decoded in decode(*arguments):
            decoded.messages["effect"] = effect
            yield decoded

    def example(folder):
        with mock.patch.object(StreamDecoder, "decode", marked):
            return coilwarden.detect(saved(folder, request(samples.write_register(7, 1))))

    return example


def with_identity(model):
    named = bytes([1, len(model)]) + model
    answer = bytes.fromhex("2b0e0101000001") + named
    return conversation([(True, modbus("2b0e0100")), (False, modbus(answer))], client_port=50_000 + len(model))


def in_a_session(*turns, **fields):
    """The last frame is changed."""
    polls = [
        turn
        for at in range(8)
        for turn in ((True, samples.read_registers(0, 1, at)), (False, samples.registers([5], at)))
    ]
    frames = conversation([*polls, *turns])
    return with_no_model([*frames[:-1], changed(frames[-1], **fields)])


def resent_with_another_value():
    frames = conversation([(True, samples.write_register(7, 1))])
    return [*frames, frames[-1][:-1] + b"\x09"]


def from_the_intruder(frames, **fields):
    return [changed(frame, source_mac=INTRUDER_MAC, **fields) for frame in frames if source_of(frame) == MASTER]


OWN_WRITE = conversation([(True, samples.write_register(7, 1))])
POISONING = [*OWN_WRITE, arp(STRANGER, DEVICE, INTRUDER_MAC), poison(MASTER, DEVICE)]


def with_a_rule(keys):
    def example(folder):
        (folder / "rules.toml").write_text(f'[[alert]]\nmessage = "Not here"\n{keys}\n')
        return coilwarden.detect(saved(folder, steady(2)), rules=folder / "rules.toml")

    return example


def a_takeover(folder):
    standby = polling(60, lambda _: [1], client=STRANGER, server=OTHER_DEVICE)
    baseline = coilwarden.learn(saved(folder, merged(steady(60), standby)))
    return coilwarden.detect(saved(folder, polling(30, lambda _: [1], client=STRANGER)), baseline)


def logins():
    return [frame for port in range(50_000, 50_025) for frame in conversation([(True, b"root")], 22, client_port=port)]


EXAMPLES = {
    "rule": with_a_rule("port = 502"),
    "rule-message": with_a_rule('operation = "read"'),
    "takeover": a_takeover,
    "password-guessing": with_no_model(logins()),
    "address-moved": with_no_model(OWN_WRITE + from_the_intruder(OWN_WRITE)),
    "duplicate-address": with_no_model(OWN_WRITE + from_the_intruder(OWN_WRITE) + OWN_WRITE),
    "relayed": with_a_baseline(from_the_intruder(OWN_WRITE, ttl=63)),
    "arp-poisoning": with_no_model(POISONING),
    "man-in-the-middle": with_no_model([*POISONING, poison(DEVICE, MASTER)]),
    "forged-command": with_no_model(
        POISONING + from_the_intruder(request(samples.write_register(7, 2), client=MASTER))
    ),
    "arp-sweep": with_no_model([arp(STRANGER, f"10.0.1.{host}") for host in range(1, 60)]),
    "rogue-dhcp": with_no_model([dhcp(2, mac(DEVICE), DEVICE), dhcp(2, mac(DEVICE), DEVICE, STRANGER, STRANGER)]),
    "device-changed": with_no_model(with_identity(b"M340") + with_identity(b"M580 ")),
    "forged-packet": in_a_session(ttl=128),
    "injection": with_no_model(resent_with_another_value()),
    "out-of-turn": in_a_session((False, samples.registers([9], 7))),
    **{kind.name: with_effect(effect) for effect, kind in (COMMAND_OF_EFFECT | ACTION_OF_EFFECT).items()},
    "stop": with_no_model(request(samples.S7_STOP, 102)),
    "restart": with_no_model(request(modbus("0800010000"))),
    "listen-only": with_no_model(request(modbus("0800040000"))),
    "download": with_no_model(request(modbus("5a003000"))),
    "malformed": with_no_model(request(modbus("0500011234"))),
    "scan": with_no_model([syn(port) for port in range(1, 40)]),
    "after-scan": with_no_model(at(0, [syn(port) for port in range(1, 40)]) + at(9, request(b"hello", 22))),
    "flood": with_no_model([syn(502, 1024 + number) for number in range(1100)]),
    "sweep": with_no_model(conversation([(True, samples.read_registers(0, 1, unit, unit)) for unit in range(200)])),
    "new-link": with_a_baseline(request(b"hello", 22, MASTER)),
    "new-device": with_a_baseline(request(b"hello", 22)),
    "new-request": with_a_baseline(request(samples.read_registers(7, 1), client=MASTER)),
    "new-master": with_a_baseline(request(samples.read_registers(7, 1))),
    "new-command": with_a_baseline(request(samples.write_register(7, 1))),
    "rate": with_a_baseline(polling(4, lambda _: [1], every_s=0.02)),
    "exceptions": with_a_baseline(refusals()),
    "silence": with_a_baseline(merged(steady(10), steady(200, OTHER_DEVICE))),
    "all-silent": with_a_baseline(merged(steady(10), at(200, request(b"hello", 22, MASTER)))),
    "clock-step": with_no_model(steady(5) + at(-3600, request(b"hello", 22))),
    "goose-sequence": with_no_model([goose.frame(5), goose.frame(500)]),
    "goose-publisher": with_no_model([goose.frame(), goose.frame(publisher="020000000066")]),
    "goose-test": with_no_model([goose.frame(5), goose.frame(6, test=1)]),
    "goose-configuration": with_no_model([goose.frame(5), goose.frame(6, revision=2)]),
    "new-publisher": with_a_baseline([goose.frame()]),
    "goose-silence": with_no_model([(0, goose.frame(5)), (9, goose.frame(6))]),
    "bad-quality": with_no_model(conversation([(False, samples.iec104(1, 3, "01000080"))], 2404)),
    "limit": past_a_limit,
    "out-of-range": setting(200, level=900),
    "unseen-value": setting(200, speed=33),
    "off-step": setting(200, dose=50.1),
    "leap": setting(220, level=59, volume=118),
    "stuck": setting(slice(100, 400), noise=20.5),
    "combination": setting(200, pump=1, valve=1),
    "relation": in_a_table(lambda columns: np.add.at(columns["volume"], slice(185, 195), 1.5)),
    "new-kind": a_new_device_in_a_table,
    "verdict": a_classified_message,
    "flow-verdict": a_classified_flow,
}


@pytest.mark.parametrize("name", sorted(KINDS.keys() - OF_THE_SENSOR))
def test_every_kind_is_raised_and_told(name, tmp_path):
    assert name in EXAMPLES, "add an example that raises it"
    incidents = EXAMPLES[name](tmp_path).incidents
    found = [(incident, event) for incident in incidents for event in incident.events if event.kind == name]
    assert found
    for incident, event in found:
        assert event.level <= KINDS[name].severity
        assert event.sentence
        assert event.technique in (None, *TECHNIQUES)
        for form in FORMATS.values():
            assert incident.id in form(incident)


@pytest.mark.parametrize("field", ["name", "signature"])
def test_no_two_kinds_share(field):
    values = [getattr(kind, field) for kind in set(ALL_KINDS)]
    assert len(values) == len(set(values)) == len({id(kind) for kind in ALL_KINDS})


def test_a_signature_fits_in_a_hit():
    assert all(0 < kind.signature < 256 for kind in ALL_KINDS)


def test_released_signatures_stay():
    assert {name: KINDS[name].signature for name in RELEASED_SIGNATURES} == RELEASED_SIGNATURES


@pytest.mark.parametrize("make", BUILT_IN)
def test_a_check_finds_nothing_in_nothing(make):
    check = make()
    parts = check.feed(Traffic.of(samples.START_US))
    check.interrupt()
    for hits in (*parts, *check.finish()):
        assert hits.dtype == HIT
        assert not len(hits)
    assert not any(check.counters().values())
