"""A large plant's constants wait for their channels, and its points are listed in parts. Neither may show."""

import numpy as np
import pytest
from samples import saved

import coilwarden
from coilwarden.baseline import plant
from coilwarden.baseline.values import point_table
from coilwarden.report import inventory_tables
from coilwarden.simulator.network import Connection, modbus_frame

DEVICES, REGISTERS = 6, 12
FLOAT_ONE = 0x3F80, 0


def polls(cycles, seed, tampered=False):
    """Each device has a float and integers that stay, and the later ones also some that move."""
    rng = np.random.default_rng(seed)
    connections = [Connection("10.0.0.1", f"10.0.1.{device + 5}", 502) for device in range(DEVICES)]
    values = np.tile([*FLOAT_ONE, *range(100, 98 + REGISTERS)], (DEVICES, 1))
    frames = []
    for cycle in range(cycles):
        values[2:, 5:7] = rng.integers(500, 600, (DEVICES - 2, 2))
        if tampered and cycle % 9 == 0:
            values[rng.integers(DEVICES - 1), rng.integers(REGISTERS)] = rng.choice([0, 105, 17_000])
        for device, connection in enumerate(connections):
            is_unfamiliar = tampered and cycle > cycles - 5 and device == DEVICES - 1
            registers = 3 * values[device, :4] if is_unfamiliar else values[device]
            request = bytes([3, 0, 0, 0, len(registers)])
            reply = bytes([3, 2 * len(registers)]) + registers.astype(">u2").tobytes()
            for by_client, pdu in ((True, request), (False, reply)):
                frames.append((200 * cycle + device, connection.segment(by_client, modbus_frame(cycle, 1, pdu))))
    return frames


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    return coilwarden.learn(saved(tmp_path_factory.mktemp("large"), polls(130, 0)))


@pytest.mark.parametrize("seed", range(3))
def test_waiting_constants_give_the_same_incidents(seed, baseline, tmp_path, monkeypatch):
    capture = saved(tmp_path, polls(100, seed, tampered=True))
    monkeypatch.setattr("coilwarden.wire.tap.BATCH_FRAMES", 100)
    eager = coilwarden.detect(capture, baseline, keep_scores=True)
    monkeypatch.setattr(plant, "MAX_EAGER_POINTS", 0)
    lazy = coilwarden.detect(capture, baseline, keep_scores=True)
    assert sum(len(incident.events) for incident in eager.incidents) > 5
    assert lazy.incidents == eager.incidents
    assert lazy.scores.equals(eager.scores)


def test_constants_have_no_channels_until_they_move(baseline, monkeypatch):
    monkeypatch.setattr(plant, "MAX_EAGER_POINTS", 0)
    assert len(baseline.value_rules().channels) < DEVICES * REGISTERS / 3


def test_points_are_the_same_in_parts(baseline, monkeypatch):
    whole = coilwarden.info(baseline)["points"]
    monkeypatch.setattr(plant, "MAX_EAGER_POINTS", 0)
    monkeypatch.setattr(point_table, "PART_POINTS", 20)
    assert coilwarden.info(baseline)["points"].equals(whole)
    short = coilwarden.info(baseline, most_points=10)
    assert inventory_tables.points(short["points"], 10, short["point count"]) == inventory_tables.points(whole, 10)
