"""Measuring detectors that learn from normal rows, predictions made elsewhere, and data that comes in runs."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from sklearn.covariance import EllipticEnvelope
from sklearn.dummy import DummyClassifier
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import OneClassSVM

import coilwarden
from coilwarden import InputError
from coilwarden.report import tables


class DistanceFromMean:
    """With PyOD's conventions: an outlier is 1, and has the higher score."""

    def fit(self, X, y=None):
        self.mean_ = X.mean(0)
        return self

    def decision_function(self, X):
        return np.linalg.norm(X - self.mean_, axis=1)

    def predict(self, X):
        return (self.decision_function(X) > 4) * 1


def hourly(rows, attacks=(), seed=0):
    attack = np.zeros(rows, bool)
    for start, end in attacks:
        attack[start:end] = True
    level, flow = np.random.default_rng(seed).normal(size=(2, rows))
    label = np.where(attack, "attack", "normal")
    return pl.DataFrame(
        {"time": 1.7e9 + 3600 * np.arange(rows), "level": level + 9 * attack, "flow": flow, "label": label}
    )


NORMAL = hourly(600)
LATER = hourly(2400, [(100, 120), (130, 140), (900, 910)], seed=1)
TRUTH = (LATER["label"] == "attack").to_numpy()
FLAGGED = np.isin(np.arange(2400), [*range(105, 123), 130, 300, 500, 700, 701])


def scored(**columns):
    return coilwarden.evaluate(LATER, from_predictions=pl.DataFrame(columns))


@pytest.mark.parametrize(
    "detector",
    [
        EllipticEnvelope(contamination=0.01),
        LocalOutlierFactor(),
        make_pipeline(StandardScaler(), OneClassSVM(nu=0.02, gamma=0.1)),
        GaussianMixture(2),
        DistanceFromMean(),
    ],
    ids=lambda detector: type(detector).__name__,
)
def test_a_detector_of_outliers_is_read_the_right_way_round(detector):
    (result,) = coilwarden.evaluate(NORMAL, test=LATER, detector=detector).results
    assert result["attack_recall"] == 1
    assert result["false_alarm_rate"] < 0.08
    assert result["attack_or_normal"]["roc_auc"] > 0.99


@pytest.mark.parametrize("normal", [NORMAL.drop("label"), NORMAL], ids=["no labels", "one label"])
def test_training_rows_may_all_be_normal(normal):
    (result,) = coilwarden.evaluate(normal, test=LATER, detector=DistanceFromMean(), binary=True).results
    assert result["attack_recall"] == 1


def test_attack_rows_are_not_learned():
    mostly_attacks = hourly(1000, [(0, 600), (900, 950)])
    assert coilwarden.evaluate(mostly_attacks, detector=DistanceFromMean()).results[0]["accuracy"] > 0.99


def test_a_false_alarm_rate_is_set_on_held_out_rows():
    (result,) = coilwarden.evaluate(NORMAL, test=LATER, detector=DistanceFromMean(), false_alarm_rate=0.2).results
    assert result["false_alarm_rate"] == pytest.approx(0.2, abs=0.07)


def test_each_attack_is_reported():
    attacks = scored(attack=FLAGGED).results[0]["episodes"]["attacks"]
    assert [attack["first_row"] for attack in attacks] == [101, 131, 901]
    assert [attack["delay_s"] for attack in attacks] == [5 * 3600, 0, None]
    assert [attack["share_covered"] for attack in attacks] == [0.75, 0.1, 0]


def test_unlabelled_rows_keep_attacks_apart():
    partly = LATER.with_columns(label=pl.when(pl.int_range(2400).is_between(120, 129)).then(None).otherwise("label"))
    (result,) = coilwarden.evaluate(partly, from_predictions=pl.DataFrame({"attack": FLAGGED})).results
    assert result["episodes"]["found"] == 2


def test_rare_false_incidents_do_not_read_as_none(tmp_path):
    evaluation = coilwarden.evaluate(
        LATER, from_predictions=pl.DataFrame({"attack": FLAGGED}), report=tmp_path / "r.html"
    )
    (table,) = (each for each in tables.further_tables(evaluation.summary) if each.title == "Attack episodes")
    assert table.rows[0][-2:] == ["3", "0.03"]


@pytest.mark.parametrize(("attack", "normal"), [(1, 0), (-1, 1), (True, False), ("attack", "normal")])
@pytest.mark.parametrize("sign", [1, -1])
def test_predictions_in_any_coding_match_scikit_learn(attack, normal, sign):
    scores = FLAGGED + np.random.default_rng(0).random(2400)
    measures = scored(prediction=np.where(FLAGGED, attack, normal), score=sign * scores).results[0]["attack_or_normal"]
    assert measures["mcc"] == pytest.approx(metrics.matthews_corrcoef(TRUTH, FLAGGED))
    assert measures["roc_auc"] == pytest.approx(metrics.roc_auc_score(TRUTH, scores))
    assert measures["average_precision"] == pytest.approx(metrics.average_precision_score(TRUTH, scores))


def test_verdicts_alone_have_no_area():
    assert scored(attack=FLAGGED).results[0]["attack_or_normal"]["roc_auc"] is None


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"attack": FLAGGED[1:]}, "2,399 rows and the data 2,400"),
        ({"attack": [True, False], "row": [0, 1]}, "from 1 to 2,400"),
        ({"attack": [True, False], "row": [1, 1]}, "more than one prediction"),
        ({"verdict": ["odd"] * 2400}, "not odd"),
        ({"verdict": [1] * 2400}, "Every verdict"),
        ({"score": FLAGGED * 1.0}, "needs a column of verdicts"),
    ],
)
def test_unclear_predictions_are_refused(columns, cause):
    with pytest.raises(InputError, match=cause):
        scored(**columns)


def test_our_own_predictions_score_the_same_from_a_file(blobs, tmp_path):
    guess = DummyClassifier(strategy="stratified")
    ours = coilwarden.evaluate(blobs, detector=guess, folds=2, seeds=2, predictions=tmp_path / "p.csv")
    (again,) = coilwarden.evaluate(blobs, from_predictions=tmp_path / "p.csv").results
    assert again["confusion"] == ours.results[0]["confusion"]
    assert again["mcc"] == pytest.approx(
        metrics.matthews_corrcoef(ours.predictions["truth"], ours.predictions["verdict"])
    )


def test_seeds_do_not_multiply_the_counts():
    summary = coilwarden.evaluate(NORMAL, test=LATER, detector=DistanceFromMean(), seeds=3).summary
    (result,) = summary["results"]
    assert result["rows"] == summary["split"]["test_rows"] == np.sum(result["confusion"]["matrix"]) == 2400
    assert result["episodes"]["found"] == 3


@pytest.fixture
def runs():
    """Their clocks all start at the same time, and their attacks meet at their ends."""
    return [hourly(200, [(0, 10), (190, 200)], seed).with_columns(batch=7 * seed % 4) for seed in range(4)]


def test_a_split_by_file_keeps_runs_whole_and_apart(runs):
    evaluation = coilwarden.evaluate(runs, split="file", detector=[DistanceFromMean(), "baseline"], ignore="batch")
    assert evaluation.predictions.group_by((pl.col("row") - 1) // 200).agg(pl.col("fold").n_unique())["fold"].max() == 1
    assert [len(result["episodes"]["attacks"]) for result in evaluation.results] == [8, 8]


def test_each_file_can_be_trained_on_its_own_first_rows(runs):
    predictions = coilwarden.evaluate(runs, train_rows=50, detector=DistanceFromMean(), ignore="batch").predictions
    rows = np.arange(200 * len(runs))
    tested = rows[rows % 200 >= 50]
    assert predictions["row"].to_list() == (tested + 1).tolist()
    assert predictions["fold"].to_list() == (tested // 200 + 1).tolist()


def test_training_on_all_of_a_file_is_refused(runs):
    with pytest.raises(InputError, match="nothing to test in a file of 200"):
        coilwarden.evaluate(runs, train_rows=200, detector=DistanceFromMean(), ignore="batch")


def test_a_split_by_column_keeps_runs_whole_and_hides_the_column(runs):
    frame = pl.concat(runs).sample(fraction=1, shuffle=True, seed=0)
    evaluation = coilwarden.evaluate(frame, split_by="batch", folds=2, detector=DistanceFromMean())
    assert frame.with_columns(evaluation.predictions["fold"]).n_unique(["batch", "fold"]) == 4
    assert evaluation.summary["left_out"]["batch"] == "names the runs"


def test_test_files_with_no_times_are_runs(runs):
    untimed = [run.drop("time", "batch") for run in runs]
    (result,) = coilwarden.evaluate(untimed[0], test=untimed[1:], in_order=True, detector=DistanceFromMean()).results
    assert result["episodes"]["found"] == 6
    assert result["episodes"]["false_incidents_per_day"] is None


def test_one_file_cannot_be_split_by_file():
    with pytest.raises(InputError, match="at least 2 files"):
        coilwarden.evaluate(LATER, split="file", detector=DistanceFromMean())
