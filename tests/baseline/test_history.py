"""What a full history gives up."""

import numpy as np
import pytest

from coilwarden.baseline.process.history import HistoryLearner
from coilwarden.baseline.values.readings import READING, Readings

COUNT, MOST_BYTES = 60_000, 400_000
RARE = 1  # the address of a point that is reported only now and then


def stream():
    """Each reading has one value, which is also its time."""
    heads = np.zeros(COUNT, READING)
    heads["time_us"] = heads["span"]["first_value"] = np.arange(COUNT)
    heads["span"]["count"] = 1
    heads["span"]["address"][7::997] = RARE
    return Readings.of(heads, np.arange(float(COUNT)))


@pytest.fixture(params=[500, 7000], ids=["small batches", "batches larger than its room"])
def history(request):
    learner, readings = HistoryLearner(None, MOST_BYTES), stream()
    for start in range(0, COUNT, request.param):
        learner.take(readings._replace(heads=readings.heads[start : start + request.param]))
    return learner.learned()


def test_readings_keep_their_order_and_their_values(history):
    history.check()
    assert (np.diff(history.heads["time_us"]) > 0).all()
    assert np.array_equal(history.values, history.heads["time_us"])


@pytest.mark.parametrize("most_bytes", [MOST_BYTES, MOST_BYTES // 4])
def test_it_fills_much_of_its_room_from_all_of_the_time(most_bytes, history):
    kept = history.within(most_bytes)
    assert most_bytes / 3 < kept.heads.nbytes + kept.values.nbytes < most_bytes
    assert len(np.unique(kept.heads["time_us"] * 4 // COUNT)) == 4


def test_a_rare_point_has_its_last_reading_before_each_stretch(history):
    times_us = history.heads["time_us"]
    starts_us = times_us[1:-2][(np.diff(times_us)[:-2] > 1) & (times_us[3:] - times_us[1:-2] == 2)]
    rare_us = np.arange(7, COUNT, 997)
    assert len(starts_us) > 5
    assert np.isin(rare_us[np.searchsorted(rare_us, starts_us) - 1], times_us).all()
