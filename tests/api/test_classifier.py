import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from coilwarden import Classifier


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


@parametrize_with_checks([Classifier("trees,rounds=8")])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)
