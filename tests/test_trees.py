import json
import zipfile

import numpy as np
import pytest
import xgboost
from conftest import make_blobs

import coilwarden
from coilwarden.detectors.forest import Forest
from coilwarden.training.boosting import _average


def boosted(seed, classes, columns=6):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(5000, 6)).round(1).astype(np.float32)
    labels = (np.abs(values[:, :3].sum(1)) * 2).astype(int) % classes
    values[rng.random(values.shape) < 0.2] = np.nan
    parameters = {"objective": "multi:softprob", "num_class": classes, "max_depth": 1 + 2 * seed}
    return xgboost.train(parameters, xgboost.DMatrix(values[:, :columns], labels), 12), values


@pytest.mark.parametrize(("seed", "classes"), [(0, 2), (1, 3), (2, 5), (4, 2)])
def test_the_kernel_matches_xgboost(seed, classes):
    booster, values = boosted(seed, classes)
    forest = Forest(bytes(booster.save_raw("json")))
    for rounds in (3, 12):
        expected = booster.inplace_predict(values, predict_type="margin", iteration_range=(0, rounds))
        np.testing.assert_allclose(forest.margins(values, rounds), expected, atol=1e-5)


def test_an_average_of_forests_is_their_mean_and_xgboost_reads_it():
    (first, values), (second, _) = boosted(1, 3), boosted(1, 3, columns=2)
    forests = [Forest(bytes(booster.save_raw("json"))) for booster in (first, second)]
    average = _average(*forests)
    np.testing.assert_allclose(
        average.margins(values), sum(forest.margins(values) for forest in forests) / 2, atol=1e-5
    )
    reloaded = xgboost.Booster(model_file=bytearray(average.xgboost_json))
    np.testing.assert_allclose(
        reloaded.inplace_predict(values, predict_type="margin"), average.margins(values), atol=1e-5
    )


def test_trees_that_point_outside_themselves_are_refused(blob_model):
    trees = json.loads(zipfile.ZipFile(blob_model).read("trees.json"))
    trees["learner"]["gradient_booster"]["model"]["trees"][0]["left_children"][0] = 10**6
    with pytest.raises(ValueError, match="malformed"):
        Forest(json.dumps(trees).encode()).margins(np.zeros((1, 9)))


def test_most_records_leave_early_with_the_same_class():
    forest = coilwarden.train(make_blobs(8000, spread=1.5).drop("protocol"), detector="trees").scorer.forest
    values = make_blobs(5000, seed=1, spread=1.5).select("size", "speed", "noise").to_numpy()
    early, full = forest.margins(values), forest.margins(values, forest.rounds)
    assert np.mean((early != full).any(1)) > 0.6
    assert np.mean(early.argmax(1) != full.argmax(1)) < 0.001
