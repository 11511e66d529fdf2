import numpy as np
import polars as pl
import pytest

import coilwarden
from coilwarden import InputError

QUICK = "trees,rounds=10"


@pytest.mark.parametrize("split", ["shuffled", "grouped"])
def test_noise_scores_as_chance_where_test_rows_are_scattered(split):
    rng = np.random.default_rng(0)
    label = np.where(np.arange(3000) // 300 % 2, "attack", "normal")
    noise = pl.DataFrame({"time": 1.7e9 + np.cumsum(rng.random(3000)), "noise": rng.random(3000), "label": label})
    assert coilwarden.evaluate(noise, detector=QUICK, split=split, folds=1).results[0]["accuracy"] < 0.57


@pytest.fixture
def twice_labelled(blobs):
    return blobs.with_columns(type="label", changepoint=(pl.int_range(len(blobs)) % 50 == 0) * 1)


def features(model):
    return {column.name for column in model.schema.features}


def test_train_leaves_second_labels_out(blobs, twice_labelled, caplog):
    model = coilwarden.train(twice_labelled, detector=QUICK)
    assert features(model) == set(blobs.columns) - {"label"}
    assert "'type' gives the label away" in caplog.text


def test_a_second_label_is_used_when_asked_for(twice_labelled):
    assert "type" in features(coilwarden.train(twice_labelled, detector=QUICK, keep="type"))
    with pytest.raises(InputError, match="no feature 'typo'"):
        coilwarden.train(twice_labelled, detector=QUICK, keep="typo")


def test_evaluate_leaves_it_out_too_and_still_reports_it(twice_labelled):
    summary = coilwarden.evaluate(twice_labelled, detector=QUICK, folds=1).summary
    assert "type" in summary["left_out"]
    assert "type" in summary["audit"]["giveaway_columns"]
