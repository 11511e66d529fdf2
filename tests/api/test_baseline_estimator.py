import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import coilwarden


@pytest.mark.slow
def test_it_passes_scikit_learns_checks():
    check_estimator(coilwarden.Baseline(false_alarm_rate=0.1), on_skip=None)


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    rows = np.sin(np.arange(1500) / 20)[:, None] * [1, 2] + rng.normal(0, 0.02, (1500, 2))
    rows[1400:, 1] *= 0.5
    return rows


def test_in_a_pipeline_it_finds_a_broken_relation(rows):
    predicted = (
        make_pipeline(StandardScaler(), coilwarden.Baseline(in_order=True)).fit(rows[:1000]).predict(rows[1000:])
    )
    assert set(predicted[:400]) == {1}
    assert np.mean(predicted[400:] == -1) > 0.9


def test_its_scores_are_those_of_detect(rows):
    scores = coilwarden.detect(rows[1000:], coilwarden.learn(rows[:1000], in_order=True)).scores["score"]
    estimator = coilwarden.Baseline(in_order=True).fit(rows[:1000])
    np.testing.assert_allclose(-estimator.score_samples(rows[1000:]), scores, atol=1e-6)


def test_an_array_of_the_wrong_shape_is_refused():
    with pytest.raises(coilwarden.InputError, match="rows and columns of numbers"):
        coilwarden.learn(np.zeros(5))
