"""The process model, on captures."""

import struct

import numpy as np
import pytest
import samples
from samples import DEVICE, at, conversation, merged, polling, saved

import coilwarden
from coilwarden.simulator.tank import RAMP, SPOOFED_STATE, simulate_tank

GAUGE, STATION = "10.0.0.3", "10.0.0.4"


def plant(polls, seed, attacks=(), gauge_every=1, gauge_away=(0, 0), start_s=0):
    """The level is on one PLC, and the pressure on another. The pump's state comes by IEC-104, when it changes."""
    readings = [reading for reading, _ in simulate_tank(6 * polls, seed, attacks)]

    def reading(time_s):
        return readings[int(time_s - start_s) // 6]

    def gauge(time_s):
        return None if gauge_away[0] <= time_s - start_s < gauge_away[1] else [reading(time_s).pressure_mbar]

    def tank(time_s):
        return [reading(time_s).level_mm, reading(time_s).inflow_l_per_min, reading(time_s).outflow_l_per_min]

    station = samples.Connection(samples.MASTER, STATION, 2404)
    reports = at(start_s, station.open()) + [
        (start_s + 6 * poll + 0.001, station.segment(False, samples.iec104(1, 3, f"070000{each.pump:02x}")))
        for poll, each in enumerate(readings)
        if not poll or each.pump != readings[poll - 1].pump
    ]
    gauge_polls = polling(6 * polls - 1, gauge, start_s + 0.1, 6 * gauge_every, server=GAUGE)
    return merged(reports, polling(6 * polls - 1, tank, start_s + 0.2, 6), gauge_polls)


@pytest.fixture(scope="module", params=[1, 3], ids=["one rate", "two rates"])
def learned(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant")
    coilwarden.learn(saved(folder, plant(2400, 0, gauge_every=request.param)), folder / "plant.model")
    return folder / "plant.model", request.param


def value_alerts(folder, frames, model):
    return [each for each in coilwarden.detect(saved(folder, frames), model).alerts if "silen" not in each.kind]


def test_normal_running_raises_no_alert_even_while_a_device_is_away(learned, tmp_path):
    model, every = learned
    assert value_alerts(tmp_path, plant(900, 1, gauge_every=every, gauge_away=(1000, 2000)), model) == []


@pytest.mark.parametrize("learned", [1], indirect=True)
def test_a_spoofed_state_is_its_devices_incident(learned, tmp_path):
    model, every = learned
    (incident,) = value_alerts(tmp_path, plant(600, 2, [SPOOFED_STATE], every), model)
    assert incident.source == STATION
    assert incident.protocol == "iec104"
    assert f"on {DEVICE}" in incident.sentence


def test_messages_get_continuous_scores(learned, tmp_path):
    model, every = learned
    capture = saved(tmp_path, plant(600, 2, [RAMP], every))
    scores = coilwarden.detect(capture, model, keep_scores=True).scores
    flagged = np.flatnonzero(scores["attack"]) / len(scores)
    assert scores["score"].n_unique() > 500
    assert 0.5 < flagged.min() < flagged.max() < 0.7
    assert coilwarden.detect(capture, model, keep_scores=True, false_alarm_rate=0.1).scores["attack"].sum() > len(
        flagged
    )


def test_floats_that_come_with_fewer_digits_are_no_attack(tmp_path):
    def floats(decimals):
        def values(time_s):
            level = 10 + np.sin(time_s / 17)
            return struct.unpack(">4H", struct.pack(">2f", round(level, decimals), round(3 + level / 1000, decimals)))

        return values

    model = coilwarden.learn(saved(tmp_path, polling(1500, floats(9))))
    assert model.process
    assert "relation" not in [each.kind for each in value_alerts(tmp_path, polling(90, floats(2), 1500), model)]


def test_minutes_of_traffic_are_too_little_to_model(tmp_path):
    frames = polling(300, lambda time_s: [int(time_s * 10) % 17, int(time_s * 10) % 17], every_s=0.1)
    assert not coilwarden.learn(saved(tmp_path, frames)).process


@pytest.fixture
def limits(tmp_path):
    rows = "".join(f"{DEVICE},1,holding register,{address},10\n" for address in range(100, 108))
    (tmp_path / "tags.csv").write_text(f"device,unit,area,address,high\n{rows}")
    return tmp_path / "tags.csv"


def test_every_value_past_its_limit_is_an_event_with_an_end(limits, tmp_path):
    frames = polling(20, lambda time_s: [99 if 5 <= time_s < 10 else 1] * 8)
    (incident,) = coilwarden.detect(saved(tmp_path, frames), tags=limits).alerts
    assert len(incident.events) == 8
    assert {(event.ended_us - event.first_us) // 1_000_000 for event in incident.events} == {5}


@pytest.mark.parametrize(("unit", "kinds"), [(0, ["limit"]), (255, ["limit"]), (2, [])])
def test_a_write_to_a_broadcast_unit_meets_the_devices_limits(unit, kinds, limits, tmp_path):
    write = at(5, conversation([(True, samples.modbus("0600640063", unit=unit))], client_port=50_000))
    frames = merged(polling(3, lambda _: [1] * 8), write)
    assert [each.kind for each in coilwarden.detect(saved(tmp_path, frames), tags=limits).alerts] == kinds
