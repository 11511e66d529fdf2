import numpy as np
import pytest

from coilwarden.classifiers import known_rows
from coilwarden.classifiers.known_rows import BEYOND_WEIGHT, TOP_CODE, KnownRows


def make_values(rng, rows, fields):
    values = rng.normal(0, 1, (rows, fields)) * 10.0 ** rng.integers(-3, 6, fields)
    values[:, 0] = 7
    values[rng.random(rows) < 0.2, 1] = np.nan
    return values.astype(np.float32)


def slow_distances(known, training, values):
    scales = known.scales
    codes, others = (scales.encode(each)[0][:, : known.fields].astype(int) for each in (values, training))
    counts = ~np.isnan(values) | scales.has_missing
    gaps = (np.abs(codes[:, None] - others) * counts[:, None]).sum(2).min(1) / TOP_CODE
    past = np.nan_to_num(np.abs(values - np.clip(values, scales.lows, scales.highs)))
    return (gaps + BEYOND_WEIGHT * np.log1p(past / scales.widths).sum(1)) / known.fields


@pytest.mark.parametrize("fields", [3, 32, 70])
def test_distances_are_those_of_a_search_of_every_row(fields):
    rng = np.random.default_rng(fields)
    training, values = np.split(make_values(rng, 400, fields), [300])
    values[rng.random(values.shape) < 0.05] = np.nan
    values[rng.random(values.shape) < 0.02] = -3e38
    known, rows = KnownRows.fit(training), np.arange(len(values))
    expected = slow_distances(known, training, values)
    np.testing.assert_allclose(known.distances(values, rows), expected, rtol=1e-5)
    radius = np.median(expected) * 1.0001
    np.testing.assert_array_equal(known.distances(values, rows, radius) > radius, expected > radius)


def test_codes_rise_with_values_and_fill_the_byte():
    values = np.sort(np.random.default_rng(0).standard_cauchy((500, 1)), axis=0).astype(np.float32)
    codes = KnownRows.fit(values).scales.encode(values)[0][:, 0].astype(int)
    assert (np.diff(codes) >= 0).all()
    assert (codes[0], codes[-1]) == (0, TOP_CODE)


def test_a_rare_row_outlasts_the_limit(monkeypatch):
    monkeypatch.setattr(known_rows, "MAX_ROWS", 50)
    values = np.random.default_rng(0).normal(100, 1, (2000, 3)).astype(np.float32)
    values[1000] = 200
    known = KnownRows.fit(values)
    assert len(known) <= 50
    assert known.distances(values, np.array([1000])) == 0
