"""What was not judged is part of the verdict."""

import bz2
import gzip
import struct

import numpy as np
import polars as pl
import pytest
import samples
from conftest import ROOT, make_blobs
from samples import DEVICE, MASTER, STRANGER, at, capture, conversation, merged, polling, saved, udp
from typer.testing import CliRunner

import coilwarden
from coilwarden.cli.main import app
from coilwarden.wire import pcap

RELEASED = ROOT / "tests" / "released"
OTHER_DEVICE = "10.0.0.3"
STOP = conversation([(True, samples.S7_STOP)], 102, STRANGER)
TLS = bytes.fromhex("1703030010") + bytes(16)


def plant(duration_s):
    return merged(*(polling(duration_s, lambda _: [1] * 8, server=server) for server in (DEVICE, OTHER_DEVICE)))


def link_frames(ether_type, count=3):
    return [bytes.fromhex("010ccd010001" + "020000000007") + struct.pack(">H", ether_type) + bytes(46)] * count


def datagrams(port, count):
    exchange = [udp(MASTER, DEVICE, 50_000, port, b"\xee" * 12), udp(DEVICE, MASTER, port, 50_000, b"\xee" * 12)]
    return exchange * count


def talk(port, payload, turns=15):
    return conversation([(True, payload), (False, payload)] * turns, port)


def cut(frames, snap_bytes):
    records = (
        struct.pack("<4I", *divmod(samples.START_US + round(at_s * 1e6), 10**6), len(frame[:snap_bytes]), len(frame))
        + frame[:snap_bytes]
        for at_s, frame in frames
    )
    return pcap.file_header() + b"".join(records)


def without_port(frames, place):
    return [(at_s, frame) for at_s, frame in frames if frame[place : place + 2] != struct.pack(">H", 502)]


def status(*arguments):
    return CliRunner().invoke(app, ["detect", *map(str, arguments)]).exit_code


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    return coilwarden.learn(saved(tmp_path_factory.mktemp("plant"), plant(200)))


def test_no_incidents_stands_alone_only_when_all_was_judged(baseline, tmp_path):
    path = saved(tmp_path, plant(10))
    assert coilwarden.detect(path, baseline).headline() == "No incidents in 46 packets."
    unaided = coilwarden.detect(path)
    assert unaided.headline() == "No incidents in 46 packets. Not everything was judged: some checks off."
    assert "no baseline" in unaided.coverage.checks_off[0]


def test_every_packet_is_in_one_class(tmp_path):
    ssh = talk(22, b"SSH-2.0-x", 2)
    frames = [*(frame for _, frame in plant(10)), *ssh, *link_frames(0x0806), bytes(5)]
    coverage = coilwarden.detect(saved(tmp_path, frames)).coverage
    assert (coverage.decoded, coverage.connections_only, coverage.not_judged) == (46, len(ssh) + 3, 1)
    assert coverage.other_services == ["encrypted SSH (TCP 22)"]
    assert coverage.other_frames == ["unreadable frames"]
    assert coverage.complete


@pytest.mark.parametrize(
    ("frames", "device", "service", "cause"),
    [
        (datagrams(9600, 1), DEVICE, "FINS (UDP 9600)", "not decoded"),
        (datagrams(1502, 1), DEVICE, "TriStation (UDP 1502)", "not decoded"),
        (talk(48898, b"\xee" * 40, 1), DEVICE, "ADS (TCP 48898)", "not decoded"),
        (talk(802, TLS), DEVICE, "Modbus over TLS (TCP 802)", "encrypted"),
        (talk(7777, TLS), DEVICE, "TCP 7777", "encrypted"),
        (datagrams(7777, 15), DEVICE, "UDP 7777", "a steady conversation in an unknown protocol"),
        (link_frames(0x88A4), "02:00:00:00:00:07", "EtherCAT", "not decoded"),
        (
            link_frames(0x9999, 30),
            "02:00:00:00:00:07",
            "EtherType 0x9999",
            "a steady conversation in an unknown protocol",
        ),
        (
            conversation([(True, samples.read_registers(0, 1)), *[(True, b"\xee" * 9)] * 30]),
            *(DEVICE, "Modbus (TCP 502)", "only partly decoded"),
        ),
        (
            [udp(DEVICE, MASTER, 502, 50_000, samples.registers([1], number)) for number in range(12)],
            *(DEVICE, "Modbus (UDP 502)", "replies without their requests, so their values have no address"),
        ),
    ],
    ids=range(10),
)
def test_a_blind_spot_is_named(frames, device, service, cause, tmp_path):
    coverage = coilwarden.detect(saved(tmp_path, frames)).coverage
    assert [(spot.device, spot.service, spot.cause) for spot in coverage.blind_spots] == [(device, service, cause)]
    assert not coverage.complete


@pytest.mark.parametrize(
    "frames",
    [
        datagrams(7777, 2),
        talk(445, b"\xee" * 40),
        conversation([(True, bytes.fromhex("0300000b06e00000000100"))], 102),
        conversation([(True, samples.read_registers(0, 1, number)) for number in range(30)], 5020),
        [udp(MASTER, "10.0.0.255", 17_500, 17_500, b"hello")] * 30,
    ],
    ids=["brief", "ordinary", "set up only", "modbus elsewhere", "broadcast"],
)
def test_what_is_no_blind_spot(frames, tmp_path):
    assert coilwarden.detect(saved(tmp_path, frames)).coverage.blind_spots == []


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda frames: cut(frames, 64), "snap length is too short"),
        (lambda frames: cut(frames, 54), "snap length is too short"),
        (lambda frames: without_port(frames, 34), "one direction only: it misses the replies"),
        (lambda frames: without_port(frames, 36), "one direction only: it misses the requests"),
        (lambda frames: [each for at, each in enumerate(frames) if at % 7 > 1], "heavy packet loss"),
    ],
    ids=range(5),
)
def test_a_fault_of_the_tap_is_told_once_and_is_no_incident(spoil, fault, baseline, tmp_path):
    detection = coilwarden.detect(saved(tmp_path, spoil(plant(200))), baseline)
    assert detection.incidents == []
    (told,) = detection.coverage.tap_faults
    assert fault in told


def test_a_header_shows_a_strangers_write(baseline, tmp_path):
    rogue = at(5, conversation([(True, samples.write_register(7, 1))], client=STRANGER))
    (alert,) = coilwarden.detect(saved(tmp_path, cut(merged(plant(10), rogue), 64)), baseline).alerts
    assert (alert.kind, alert.severity, alert.source) == ("new-command", "high", STRANGER)


def test_a_real_silence_shows_through_a_short_snap_length(baseline, tmp_path):
    stopping = polling(200, lambda at_s: [1] * 8 if at_s < 50 else None)
    frames = merged(stopping, polling(200, lambda _: [1] * 8, server=OTHER_DEVICE))
    alerts = coilwarden.detect(saved(tmp_path, cut(frames, 54)), baseline).alerts
    assert [(alert.kind, alert.source) for alert in alerts] == [("silence", DEVICE)]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("form", [capture, samples.pcapng])
def test_an_attack_after_damage_is_found(form, seed, tmp_path):
    rng = np.random.default_rng(seed)
    frames = [frame for _, frame in plant(50)] + STOP
    content, start, size = form(frames), int(rng.integers(1000, 3000)), int(rng.integers(200, 900))
    filling = (rng.bytes(size), bytes(size), b"\xff" * size, rng.bytes(size // 3))[seed % 4]
    detection = coilwarden.detect(saved(tmp_path, content[:start] + filling + content[start + size :]))
    assert "stop" in [alert.kind for alert in detection.alerts]
    assert "is damaged after frame" in detection.coverage.damage[0]
    assert detection.tally.rows > len(frames) - 16


def test_damage_is_no_silence(baseline, tmp_path):
    content = capture(plant(300))
    detection = coilwarden.detect(saved(tmp_path, content[:5000] + bytes(70_000) + content[75_000:]), baseline)
    assert [alert.kind for alert in detection.alerts if "silen" in alert.kind] == []
    assert detection.coverage.gaps[0].cause == "damage"


def test_the_report_has_all_the_warnings(tmp_path):
    path = saved(tmp_path, capture([*datagrams(9600, 2), bytes(5), *STOP])[:-10])
    coilwarden.detect(path, report=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    for warning in (
        "Not everything was judged",
        "FINS",
        "is cut off",
        "cut off within their headers: 1",
        "no baseline",
    ):
        assert warning in page


WHOLE = capture(plant(20))


@pytest.mark.parametrize(
    ("content", "plain", "with_fail_on"),
    [
        (WHOLE, 0, 0),
        (WHOLE[:-10], 0, 0),
        (gzip.compress(WHOLE)[:-30], 0, 0),
        (bz2.compress(WHOLE[:2000]) + bz2.compress(WHOLE[2000:])[:-30], 0, 3),
        (WHOLE[:500] + b"\xff" * 200 + WHOLE[700:], 0, 3),
        (capture(link_frames(0x88A4)), 3, 3),
        (capture([]), 0, 3),
        (capture(datagrams(9600, 1)), 0, 3),
        (capture(datagrams(9600, 1) + STOP), 0, 1),
    ],
    ids=["whole", "cut off", "cut archive", "cut block", "damaged", "none judged", "empty", "blind spot", "found"],
)
def test_the_exit_status(content, plain, with_fail_on, tmp_path):
    path = saved(tmp_path, content)
    assert status(path) == plain
    assert status(path, "--fail-on", "high") == with_fail_on


def test_an_accepted_blind_spot_is_still_listed_and_an_idle_entry_is_told(tmp_path):
    entries = ("FINS", "the old press"), ("ADS", "the new press")
    text = "".join(
        f'[[allow]]\nblind_spot = "{name}"\ntarget = "{DEVICE}"\nreason = "{why}"\n' for name, why in entries
    )
    (tmp_path / "allow.toml").write_text(text)
    coverage = coilwarden.detect(saved(tmp_path, datagrams(9600, 1)), allow=tmp_path / "allow.toml").coverage
    assert [spot.accepted for spot in coverage.blind_spots] == [True]
    assert coverage.complete
    (idle,) = coverage.unmatched
    assert "the new press" in idle


def test_a_sensors_health_has_the_same_coverage(tmp_path):
    path = saved(tmp_path, merged(plant(10), at(3, datagrams(9600, 2))))
    with path.open("rb") as stream:
        assert coilwarden.watch(stream=stream).coverage == coilwarden.detect(path).coverage


def test_a_real_plc_that_broadcasts_melsec(data):
    spots = coilwarden.detect(data / "captures/protocols/melsec_udp.pcap").coverage.blind_spots
    assert ("192.168.3.250", "MELSEC (UDP 5560)") in [(spot.device, spot.service) for spot in spots]


def test_a_real_encrypted_session(data):
    spots = coilwarden.detect(data / "captures/protocols/opcua_encrypted.pcap").coverage.blind_spots
    assert [(spot.service, spot.cause) for spot in spots] == [("OPC UA (TCP 4840)", "encrypted")]


def test_a_table_has_coverage_too(tmp_path):
    (tmp_path / "allow.toml").write_text('[[allow]]\nfinding = "stuck"\nreason = "a spare sensor"\n')
    baseline = RELEASED / "2-table-baseline.model"
    coverage = coilwarden.detect(make_blobs(), baseline, allow=tmp_path / "allow.toml").coverage
    assert coverage.decoded == len(make_blobs())
    assert coverage.complete
    assert "a spare sensor" in coverage.unmatched[0]


def test_a_column_with_no_value_is_said_to_be_unjudged():
    rows = make_blobs().drop("label")
    baseline = coilwarden.learn(rows)
    assert coilwarden.detect(rows, baseline).coverage.checks_off == []
    emptied = rows.with_columns(speed=pl.lit(None, pl.Float64))
    assert coilwarden.detect(emptied, baseline).coverage.checks_off == [
        "Not judged, because no row has a value: speed."
    ]
