import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import EditedNearestNeighbours
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression

from coilwarden import SmoteEnn
from coilwarden.classifiers.training.neighbours import nearest_others


def overlapping(sizes, seed=0, columns=5):
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    return rng.normal(labels[:, None] * 0.5, 1, (len(labels), columns)), labels


@pytest.mark.parametrize("seed", range(12))
def test_neighbours_match_brute_force_even_where_rows_repeat(seed):
    rng = np.random.default_rng(seed)
    distinct = rng.normal(size=(rng.choice([1, 2, 5, 200]), 6))
    points = distinct[rng.integers(len(distinct), size=rng.choice([8, 300]))]
    asked = rng.permutation(len(points))[: len(points) // 2]
    found = nearest_others(points, asked, 5, rng)
    distances = cdist(points[asked], points)
    distances[np.arange(len(asked)), asked] = np.inf
    np.testing.assert_allclose(np.take_along_axis(distances, found, axis=1), np.sort(distances)[:, :5], atol=1e-12)
    assert all(len(set(row)) == 5 for row in found)


@pytest.mark.parametrize(("clean", "strategy", "kind"), [("all", "all", "all"), ("majority", [0], "mode")])
def test_cleaning_keeps_the_rows_that_imbalanced_learn_keeps(clean, strategy, kind):
    points, labels = overlapping([600, 90, 40] if clean == "all" else [600, 90])
    oversampled = SmoteEnn(clean=None, random_state=3).fit_resample(points, labels)
    peer = EditedNearestNeighbours(sampling_strategy=strategy, kind_sel=kind)
    peer.fit_resample(*oversampled)
    ours = SmoteEnn(clean=clean, random_state=3)
    kept, _ = ours.fit_resample(points, labels)
    assert len(kept) < len(oversampled[0])
    np.testing.assert_array_equal(ours.sample_indices_, np.sort(peer.sample_indices_))


def test_new_rows_lie_between_a_row_and_one_of_its_five_neighbours():
    points, labels = overlapping([80, 20])
    made = SmoteEnn(clean=None, random_state=0).fit_resample(points, labels)[0][100:]
    minority = points[labels == 1]
    apart, to_made = cdist(minority, minority), cdist(made, minority)
    near = np.argsort(apart)[:, 1:6]
    detour = to_made[:, :, None] + to_made[:, near] - np.take_along_axis(apart, near, axis=1)
    assert len(made) == 60
    assert detour.min((1, 2)).max() < 1e-9


@pytest.mark.parametrize("clean", ["all", "majority"])
def test_tiny_classes_work_and_are_reported(clean):
    sampler = SmoteEnn(clean=clean, random_state=0)
    _, labels = sampler.fit_resample(*overlapping([1000, 5, 2, 1]))
    assert set(labels) == {0, 1, 2, 3}
    assert sampler.counts_["smote"] == dict.fromkeys(range(4), 1000)
    assert [note.split(":")[0] for note in sampler.notes_] == [
        "Class 1 has 5 rows",
        "Class 2 has 2 rows",
        "Class 3 has 1 row",
    ]


@pytest.mark.parametrize("clean", ["all", "majority"])
@pytest.mark.parametrize("points", [np.random.default_rng(0).normal(size=(150, 60)), np.ones((150, 3))])
def test_no_class_vanishes(points, clean):
    sampler = SmoteEnn(clean=clean, random_state=0)
    _, labels = sampler.fit_resample(points, np.repeat(["common", "rare"], [135, 15]))
    assert set(labels) == {"common", "rare"}
    assert list(sampler.counts_) == ["input", "smote", "enn"]


def test_output_is_capped():
    labels = np.repeat(np.arange(15), [2_000_000] + [20] * 14)
    sampler = SmoteEnn(clean=None, random_state=0)
    points, _ = sampler.fit_resample(np.random.default_rng(0).random((len(labels), 1)), labels)
    assert 3_990_000 < len(points) <= len(labels) + 2_000_000
    assert "the cap is 2,000,000" in sampler.notes_[0]


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_stay_frames(library):
    points, labels = overlapping([50, 10], columns=2)
    frame = library.DataFrame({"a": points[:, 0], "b": points[:, 1]})
    resampled, targets = SmoteEnn(random_state=1).fit_resample(frame, library.Series(labels))
    assert (list(resampled.columns), type(targets)) == (["a", "b"], library.Series)
    np.testing.assert_array_equal(resampled.to_numpy(), SmoteEnn(random_state=1).fit_resample(points, labels)[0])


def test_it_works_in_an_imbalanced_learn_pipeline():
    points, labels = overlapping([300, 15], columns=20)
    pipeline = make_pipeline(SmoteEnn(random_state=0), LogisticRegression()).fit(points, labels)
    assert pipeline.predict(points[labels == 1]).mean() > 0.8
