import numpy as np
import pytest
from sklearn.preprocessing import MinMaxScaler

from coilwarden import Records
from coilwarden.classifiers.features import context, context_kernel
from coilwarden.classifiers.features.context import Context, ContextPlan
from coilwarden.classifiers.features.duplicates import distinct_rows
from coilwarden.classifiers.features.scaling import Scaler


def stream(seed, rows=600, devices=3):
    """Two kinds of record. One carries a setting, the other a reading in steps of 1/87, and both a checksum."""
    rng = np.random.default_rng(seed)
    kind = rng.integers(2, size=rows)
    setting = np.repeat(rng.integers(4, size=rows // 20), 20)
    reading = (200 + np.cumsum(rng.integers(-1, 2, rows))) / 87
    values = np.column_stack(
        [kind, np.where(kind, setting, np.nan), np.where(kind, np.nan, reading), rng.integers(9, size=rows)]
    )
    return Records.of(values, np.cumsum(rng.random(rows)), rng.integers(devices, size=rows).astype(np.uint64))


def slow_track(readings, track):
    """A track's outputs, from the whole list of its readings."""
    if not readings:
        return [np.nan] * len(context_kernel.TRACK_OUTPUTS)
    value, changes = readings[-1], np.diff(readings, prepend=readings[0])
    starts = [0, *np.flatnonzero(changes)]
    earlier = [end for end in starts[1:][-context_kernel.HISTORY - 1 :] if readings[end - 1] == value]
    lasted = [context_kernel.NEVER, *np.diff([*starts[1:], len(readings)])]
    window = ([readings[0]] * 8 + readings)[-8:]
    steps = value / track.step if track.step else 0
    return [
        value,
        changes[-1],
        changes[starts[-1]],
        lasted[-1],
        lasted[-2] if len(starts) > 1 else 0,
        np.count_nonzero(changes[-8:]),
        np.count_nonzero(changes[-32:]),
        starts[-1] - earlier[-1] if earlier else context_kernel.NEVER,
        np.ptp(window),
        value - sorted(window)[3],
        changes[-1] - (changes[-2] if len(changes) > 1 else 0),
        abs(steps - round(steps)),
        value in track.usual,
    ]


@pytest.mark.parametrize("seed", range(4))
def test_context_matches_a_slow_reference(seed):
    records = stream(seed)
    plan = ContextPlan.fit(records)
    assert (plan.kind_fields, [track.field for track in plan.tracks]) == ([0], [1, 2, 3])
    features, outputs = Context(plan).extend(records), plan.outputs()
    for row in range(len(records)):
        own = records[: row + 1][records.device[: row + 1] == records.device[row]]
        alike = own[own.values[:, 0] == records.values[row, 0]]
        expected = []
        for track in plan.tracks:
            column = (alike if track.by_kind else own).values[:, track.field]
            expected += slow_track(column[~np.isnan(column)].tolist(), track)
        np.testing.assert_allclose(features[row, -len(expected) :], expected, atol=1e-4)
        if len(own) > 2 and len(alike) > 1:
            gaps_s = [*np.diff(own.time_s)[:-3:-1], np.diff(alike.time_s)[-1], np.diff(records.time_s)[row - 1]]
            np.testing.assert_allclose(features[row, 4:8], gaps_s, rtol=1e-5)
            assert features[row, outputs.index((3, "value two records ago"))] == own.values[-3, 3]


def test_a_sensors_step_is_found():
    assert ContextPlan.fit(stream(0, devices=1)).tracks[1].step == pytest.approx(1 / 87)


def test_absolute_times_and_device_names_do_not_reach_the_features():
    records = stream(0)
    plan = ContextPlan.fit(records)
    moved = Records.of(records.values, records.time_s + 1e6, records.device * np.uint64(977) + np.uint64(5))
    np.testing.assert_allclose(Context(plan).extend(moved), Context(plan).extend(records), atol=1e-5)


def test_no_feature_tells_a_rows_position():
    values = np.column_stack([np.arange(3000) >= 2900, np.arange(3000) % 2])
    records = Records.of(values, np.arange(3000.0))
    features = Context(ContextPlan.fit(records)).extend(records)
    np.testing.assert_allclose(features[6:2900], features[4:2898], rtol=1e-6)


def test_a_flood_of_devices_is_bounded_and_counted(monkeypatch):
    monkeypatch.setattr(context, "MAX_SLOTS", 64)
    records = stream(0, rows=2000, devices=10**9)
    plan = ContextPlan.fit(records)
    whole, pieces = Context(plan), Context(plan)
    in_pieces = np.concatenate([pieces.extend(records[start : start + 7]) for start in range(0, 2000, 7)])
    np.testing.assert_array_equal(in_pieces, whole.extend(records))
    assert whole.evictions == 2 * 2000 - 64


def test_min_max_scaling_matches_scikit_learn():
    train, test = np.random.default_rng(0).normal(size=(2, 50, 4)).astype(np.float32)
    train[:, 2], train[0, 3], test[1, 3] = 7, 3.4e38, np.nan
    expected = np.nan_to_num(MinMaxScaler(clip=True).fit(train.astype(float)).transform(test.astype(float)))
    np.testing.assert_allclose(Scaler.fit(train, "minmax").apply(test), expected, atol=1e-6)


def test_rank_scaling_spreads_a_heavy_tail_evenly():
    values = np.exp(10 * np.random.default_rng(0).normal(size=(5000, 1))).astype(np.float32)
    scaled = Scaler.fit(values, "rank").apply(values)
    np.testing.assert_allclose(np.sort(scaled[:, 0]), np.linspace(0, 1, 5000), atol=0.01)


def test_equal_rows_include_missing_values_and_signed_zeros():
    _, group = distinct_rows(np.float32([[np.nan, 0], [-np.nan, -0.0], [1, 0]]))
    assert group[0] == group[1] != group[2]


def test_distinct_rows_are_numpys_across_chunks():
    values = np.random.default_rng(0).integers(40, size=(150_000, 3)).astype(np.float32)
    _, *expected = np.unique(values.view("V12").ravel(), return_index=True, return_inverse=True)
    assert all(map(np.array_equal, distinct_rows(values), expected))
