import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from coilwarden import Classifier, InputError


@pytest.mark.parametrize("detector", ["trees", "paper"])
@pytest.mark.slow
def test_it_works_in_a_pipeline_and_cross_validation(detector, blobs):
    pipeline = make_pipeline(StandardScaler(), Classifier(detector, epochs=8))
    assert (
        cross_val_score(pipeline, blobs.select("size", "speed").to_numpy(), blobs["label"].to_numpy(), cv=2).min()
        > 0.93
    )


def test_frames_may_hold_text_and_labels_keep_their_type(blobs):
    frame = pd.DataFrame(blobs.drop("label").to_dict(as_series=False))
    labels = blobs["label"].replace_strict({"flood": 3, "normal": 7, "scan": 10}).to_numpy()
    classifier = Classifier("trees", normal=7).fit(frame, labels)
    assert classifier.model_.classes.names == ["7", "3", "10"]
    np.testing.assert_array_equal(classifier.predict(frame[frame.columns[::-1]]), labels)
    assert classifier.predict_proba(frame)[labels == 3, 0].min() > 0.5


def test_a_baseline_is_no_classifier():
    with pytest.raises(InputError, match="no classifier"):
        Classifier("baseline").fit([[0], [1]], [0, 1])


@pytest.mark.slow
@pytest.mark.parametrize("time", [None, "time"])
def test_weights_decide_where_the_features_cannot(time):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"noise": rng.integers(3, size=600), **({time: 1.7e9 + np.arange(600)} if time else {})})
    labels = rng.integers(2, size=600)
    classifier = Classifier(rounds=4, depth=2, epochs=1, time=time).fit(frame, labels, np.where(labels, 0.45, 0.05))
    assert classifier.predict_proba(frame)[:, 1].mean() == pytest.approx(0.9, abs=0.06)


def test_importances_are_by_column_of_the_input():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": range(300), "mode": rng.choice(["a", "b"], 300), "level": rng.random(300)})
    importances = Classifier("trees,rounds=4").fit(frame, frame["mode"] == "a").feature_importances_
    np.testing.assert_allclose(importances, [0, 1, 0], atol=0.02)


def test_a_grid_search_reaches_the_settings():
    values = np.random.default_rng(0).normal(size=(400, 2))
    search = GridSearchCV(Classifier("trees,depth=1", rounds=8), {"depth": np.array([1, 5])}, cv=2)
    assert search.fit(values, values.prod(1) > 0).best_params_ == {"depth": 5}


@parametrize_with_checks([Classifier(rounds=8)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)
