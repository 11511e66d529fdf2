"""A value that its device marks as bad is no measurement, and a point that stays bad is a finding."""

import struct

import pytest
from samples import DEVICE, MASTER, Connection, dnp3, iec104, messages_of
from verdicts import detected, findings

GOOD, BAD = True, False


def iec104_report(value, is_good, flags=0x80):
    return iec104(13, 3, "a10f00" + struct.pack("<fB", value, 0 if is_good else flags).hex())


def dnp3_report(value, is_good, flags=0x00):
    analogs = struct.pack("<BfBf", 1 if is_good else flags, value, 1, 7).hex()
    return dnp3("f0820000" + "1e0501" + "a10fa20f" + analogs, False)


REPORTERS = {"information object": (2404, iec104_report), "analog input": (20000, dnp3_report)}


def reports(area, readings, every_s=10, **options):
    port, report = REPORTERS[area]
    connection = Connection(MASTER, DEVICE, port)
    frames = [(0, frame) for frame in connection.open()]
    for number, reading in enumerate(readings, 1):
        frames.append((number * every_s, connection.segment(False, report(*reading, **options))))
    return frames


def tags(area, address=4001):
    return f"device,area,address,name,low,high\n{DEVICE},{area},{address},frequency,49,51\n"


@pytest.mark.parametrize(
    ("area", "flags", "quality"),
    [
        ("information object", 0x80, "invalid"),
        ("information object", 0x40, "stale"),
        ("analog input", 0x00, "offline"),
        ("analog input", 0x05, "stale"),
        ("analog input", 0x41, "invalid"),
    ],
)
def test_a_bad_value_is_told_and_not_judged(area, flags, quality, tmp_path):
    frames = reports(area, [(50, GOOD), (0, BAD), (50, GOOD), *[(50, GOOD)] * 5], flags=flags)
    (incident,) = detected(tmp_path, frames, tags=tags(area))
    assert (incident.severity, incident.kind, incident.seen) == ("low", "bad-quality", quality)


@pytest.mark.parametrize(("area", "flags"), [("information object", 0x01), ("analog input", 0x21)])
def test_a_value_that_has_overflowed_is_judged(area, flags, tmp_path):
    assert findings(tmp_path, reports(area, [(99, BAD)], flags=flags), tags=tags(area)) == [("high", "limit")]


def test_a_good_value_beside_a_bad_one_is_judged(tmp_path):
    frames = reports("analog input", [(0, BAD)])
    assert messages_of(tmp_path, frames)["values"].to_list() == [[0, 7]]
    assert ("high", "limit") in findings(tmp_path, frames, tags=tags("analog input", 4002))


@pytest.mark.parametrize("area", REPORTERS)
def test_a_point_that_turns_bad_and_stays_so_alerts(area, tmp_path):
    assert findings(tmp_path, reports(area, [(50, GOOD), *[(0, BAD)] * 5])) == [("medium", "bad-quality")]


@pytest.mark.parametrize("area", REPORTERS)
def test_a_point_that_was_never_good_is_a_note(area, tmp_path):
    assert findings(tmp_path, reports(area, [(0, BAD)] * 9)) == [("low", "bad-quality")]


def test_a_point_that_is_reported_once_stays_bad(tmp_path):
    frames = reports("information object", [(50, GOOD), (0, BAD)])
    later = [(time_s, frame) for time_s in (40, 60) for frame in Connection(MASTER, DEVICE, 22).open()]
    assert findings(tmp_path, frames + later) == [("medium", "bad-quality")]


def test_a_bad_value_is_not_learned(tmp_path):
    normal = reports("information object", [(50 + number % 7 / 10, GOOD) for number in range(200)] + [(0, BAD)])
    today = reports("information object", [(50, GOOD), (1, GOOD)])
    assert "out-of-range" in [kind for _, kind in findings(tmp_path, today, normal)]
