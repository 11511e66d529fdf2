"""Password guessing, and the jobs that look like it."""

import csv

import pytest
from samples import DEVICE, STRANGER, Connection, at, merged, saved

import coilwarden


def logins(
    count, every_s, port=22, turns=((False, b"banner"), (True, b"name and password"), (False, b"no")), server=DEVICE
):
    frames = []
    for number in range(count):
        connection = Connection(STRANGER, server, port, 40_000 + number)
        frames += at(
            number * every_s, connection.open() + [connection.segment(*turn) for turn in turns] + connection.close()
        )
    return frames


def guessing(folder, frames, model=None):
    return [each for each in coilwarden.detect(saved(folder, frames), model).alerts if each.kind == "password-guessing"]


@pytest.mark.parametrize("port", [21, 22, 23, 445, 3389, 5900])
def test_it_is_found_on_each_service(port, tmp_path):
    (incident,) = guessing(tmp_path, logins(30, 4, port))
    assert (incident.source, incident.targets, incident.target_port) == (STRANGER, [DEVICE], port)
    assert incident.count == 30


def test_packets_that_come_twice_count_once(tmp_path):
    (incident,) = guessing(tmp_path, merged(logins(30, 1), logins(30, 1)))
    assert incident.count == 30


QUIET = {
    "a job each minute": logins(120, 60),
    "a job each minute on many hosts": merged(*(logins(3, 60, server=f"10.0.1.{host}") for host in range(1, 30))),
    "a probe that only reads the banner": logins(60, 1, turns=[(False, b"banner")]),
    "files that are copied one by one": logins(25, 1, turns=[(True, bytes(1400))] * 13),
    "a service with no login": logins(60, 1, 80),
}


@pytest.mark.parametrize("name", QUIET)
def test_what_is_no_guessing(name, tmp_path):
    assert not guessing(tmp_path, QUIET[name])


def test_a_baseline_knows_a_busy_job(tmp_path):
    baseline = coilwarden.learn(saved(tmp_path, logins(100, 5)))
    assert not guessing(tmp_path, logins(100, 5), baseline)
    assert guessing(tmp_path, logins(200, 0.5), baseline)


def test_westermo(data):
    folder = data / "attacks" / "westermo"
    events = [event for each in coilwarden.detect(folder / "right.pcap.gz").alerts for event in each.events]
    with (folder / "right.csv").open() as file:
        windows = list(csv.DictReader(file))

    def labels_at_the_start(kind):
        starts = [f"{event.first:%Y-%m-%d %H:%M:%S}" for event in events if event.kind == kind]
        return [each["label"] for start in starts for each in windows if each["start"] <= start <= each["end"]]

    assert labels_at_the_start("password-guessing") == ["BAD-SSH"] * 2
    assert labels_at_the_start("scan") == ["BAD-PORTSCAN2"] * 4
    assert {event.source for event in events if event.kind in ("scan", "password-guessing")} == {"198.18.134.99"}
