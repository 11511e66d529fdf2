import json
import zipfile

import numpy as np
import pytest
import xgboost
from conftest import make_blobs

import coilwarden
from coilwarden.classifiers.forest import Forest
from coilwarden.classifiers.training import thinning


def boosted(seed, classes):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(5000, 6)).round(1).astype(np.float32)
    labels = (np.abs(values[:, :3].sum(1)) * 2).astype(int) % classes
    values[rng.random(values.shape) < 0.2] = np.nan
    parameters = {"objective": "multi:softprob", "num_class": classes, "max_depth": 1 + 2 * seed}
    return xgboost.train(parameters, xgboost.DMatrix(values, labels), 12), values


@pytest.mark.parametrize(("seed", "classes"), [(0, 2), (1, 3), (2, 5), (4, 2)])
def test_the_kernel_matches_xgboost(seed, classes):
    booster, values = boosted(seed, classes)
    forest = Forest(bytes(booster.save_raw("json")))
    for rounds in (3, 12):
        expected = booster.inplace_predict(values, predict_type="margin", iteration_range=(0, rounds))
        np.testing.assert_allclose(forest.margins(values, rounds), expected, atol=1e-5)


def test_trees_that_point_outside_themselves_are_refused(blob_model):
    trees = json.loads(zipfile.ZipFile(blob_model).read("trees.json"))
    trees["learner"]["gradient_booster"]["model"]["trees"][0]["left_children"][0] = 10**6
    with pytest.raises(ValueError, match="malformed"):
        Forest(json.dumps(trees).encode()).margins(np.zeros((1, 9)))


@pytest.mark.slow
def test_most_records_leave_early_with_the_same_class():
    forest = coilwarden.train(make_blobs(8000, spread=1.5).drop("protocol"), detector="trees").scorer.forest
    values = make_blobs(5000, seed=1, spread=1.5).select("size", "speed", "noise").to_numpy()
    early, full = forest.margins(values), forest.margins(values, forest.rounds)
    assert np.mean((early != full).any(1)) > 0.6
    assert np.mean(early.argmax(1) != full.argmax(1)) < 0.001


def test_a_large_table_is_thinned_to_its_rare_and_hard_rows_and_keeps_its_shares(monkeypatch):
    monkeypatch.setattr(thinning, "MAX_BOOSTED_ROWS", 5000)
    labels = np.repeat([0, 1, 2], [80_000, 19_980, 20])
    pilot = np.eye(3)[labels] * 0.99997 + 0.00001
    pilot[:100] = [0, 1, 0]
    weights = thinning.row_weights(labels, 0, lambda _: pilot)
    assert np.count_nonzero(weights) == pytest.approx(5000, rel=0.05)
    assert np.bincount(labels, weights) == pytest.approx(np.bincount(labels), rel=0.1)
    assert weights[:100].tolist() + weights[-20:].tolist() == [1] * 120


@pytest.mark.slow
def test_trees_on_a_thinned_table_are_as_right(monkeypatch):
    table = make_blobs(30_000, spread=2.5)

    def errors():
        return coilwarden.evaluate(table, detector="trees,depth=3,ensemble=false", folds=1).results[0]["errors"]

    thinned = errors()
    monkeypatch.setattr(thinning, "MAX_BOOSTED_ROWS", 4000)
    thinned_further = errors()
    monkeypatch.setattr(thinning, "MIN_THINNED_ROWS", len(table))
    assert max(thinned, thinned_further) < 1.15 * errors()
