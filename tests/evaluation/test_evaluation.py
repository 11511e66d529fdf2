import json

import numpy as np
import polars as pl
import pytest
from conftest import make_blobs
from sklearn import metrics
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import coilwarden
from coilwarden import InputError, Records
from coilwarden.base.cores import THREADS_VARIABLE
from coilwarden.evaluation.episodes import episode_measures
from coilwarden.evaluation.runs import Outcome
from coilwarden.tables.schema import Classes, Schema, Table

OWN_IDEAS = """
from torch import nn
from sklearn.tree import DecisionTreeClassifier

def network(features, classes, width=4):
    assert width == 16
    return nn.Sequential(nn.Linear(features, width), nn.ReLU(), nn.Linear(width, classes))

def stump():
    return DecisionTreeClassifier(max_depth=2)

def broken(features, classes):
    return nn.Linear(features + 1, classes)
"""


@pytest.fixture(scope="module")
def noisy():
    return make_blobs(spread=4)


@pytest.mark.slow
def test_measures_match_scikit_learn(noisy, tmp_path):
    evaluation = coilwarden.evaluate(
        noisy, detector="trees", json=tmp_path / "r.json", predictions=tmp_path / "p.parquet"
    )
    (result,), rows = json.loads((tmp_path / "r.json").read_text())["results"], pl.read_parquet(tmp_path / "p.parquet")
    truth, verdict, names = rows["truth"].to_numpy(), rows["known_class"].to_numpy(), list(result["per_class"])
    assert list(result)[:3] == ["detector", "accuracy", "macro_f1"]
    assert truth.tolist() == noisy["label"].to_list()
    assert rows.equals(evaluation.predictions)
    assert result["accuracy"] == pytest.approx(metrics.accuracy_score(truth, verdict))
    assert result["macro_f1"] == pytest.approx(metrics.f1_score(truth, verdict, average="macro"))
    assert result["confusion"]["matrix"] == metrics.confusion_matrix(truth, verdict, labels=names).tolist()
    assert result["false_alarm_rate"] == pytest.approx((rows.filter(truth="normal")["verdict"] != "normal").mean())
    assert result["always_normal_accuracy"] == pytest.approx(np.mean(truth == "normal"))
    report = metrics.classification_report(truth, verdict, output_dict=True)
    for name, ours in {**result["per_class"], "macro avg": result["macro"], "weighted avg": result["weighted"]}.items():
        assert [ours[key] for key in ("precision", "recall", "f1")] == pytest.approx(list(report[name].values())[:3])
    for name, ours in result["per_class"].items():
        assert ours["roc_auc"] == pytest.approx(metrics.roc_auc_score(truth == name, rows[f"p_{name}"]))
        assert ours["average_precision"] == pytest.approx(
            metrics.average_precision_score(truth == name, rows[f"p_{name}"])
        )
    by_fold = rows.group_by("fold").agg((pl.col("truth") == pl.col("known_class")).mean())
    assert (len(by_fold), result["spread"]["accuracy"]["std"]) == (6, pytest.approx(by_fold["truth"].std()))


@pytest.mark.slow
def test_the_default_split_does_not_reward_memorising_duplicates():
    rng = np.random.default_rng(0)
    distinct = pl.DataFrame(
        {"a": rng.random(300), "b": rng.random(300), "label": rng.choice(["normal", "attack"], 300)}
    )
    frame, memory = pl.concat([distinct] * 4), KNeighborsClassifier(1)
    grouped, shuffled = (
        coilwarden.evaluate(frame, detector=memory, split=split).summary for split in (None, "shuffled")
    )
    assert grouped["results"][0]["accuracy"] < 0.6 < 0.95 < shuffled["results"][0]["accuracy"]
    assert (grouped["split"]["test_rows_also_in_training"], grouped["audit"]["duplicate_rows"]) == (0, 900)
    assert "Optimistic" in shuffled["split"]["description"]


@pytest.mark.slow
def test_rows_with_times_are_split_in_time_order_and_test_labels_play_no_part(plant):
    frame = plant[:6000].sample(fraction=1, shuffle=True, seed=0)
    late = pl.col("time") > plant["time"][4799]
    first = coilwarden.evaluate(frame, detector="hybrid", epochs=3)
    assert first.predictions["row"].to_list() == (np.flatnonzero(frame.select(late).to_series()) + 1).tolist()
    assert first.results[0]["episodes"]["found"] > 0
    relabelled = frame.with_columns(label=pl.when(late).then(pl.lit("Unheard")).otherwise("label"))
    second = coilwarden.evaluate(relabelled, detector="hybrid", epochs=3)
    np.testing.assert_allclose(second.predictions["score"], first.predictions["score"])
    assert second.summary["split"]["classes_training_lacks"] == ["Unheard"]


def test_episodes():
    labels, verdicts = np.zeros((2, 1001), int)
    labels[[100, 110, 120, 400, 700]] = [1, 1, 1, 1, 2]
    verdicts[[110, 700, 250, 260, 900]] = 1
    table = Table(
        Schema([], time="t"),
        Classes(["n", "a", "b"], 1),
        Records.of(np.zeros((1001, 0)), np.arange(1001) * 86.4),
        labels,
    )
    measures = episode_measures(table, [Outcome(np.arange(1001), verdicts, None, None)], gap_rows=100)
    assert (measures["found"], measures["missed_by_class"]) == (2, {"a": 1})
    assert (measures["median_delay_s"], measures["false_incidents_per_day"]) == pytest.approx((432, 2))


@pytest.mark.slow
def test_a_fixed_test_set_counts_its_overlap(blobs):
    summary = coilwarden.evaluate(blobs[:600], detector="trees", test=blobs[550:]).summary
    assert (summary["results"][0]["rows"], summary["split"]["test_rows_also_in_training"]) == (350, 50)


def test_a_saved_model_is_scored_as_detect_scores(blobs, blob_model, noisy):
    rows = coilwarden.evaluate(noisy, model=blob_model).predictions
    assert rows["verdict"].equals(coilwarden.detect(noisy, blob_model, keep_scores=True).scores["verdict"])
    assert coilwarden.evaluate(blobs, model=blob_model).summary["split"]["optimistic"]


@pytest.mark.slow
def test_unseen_classes_are_left_out_of_training(blobs):
    twin = blobs.with_columns(
        label=pl.when((pl.col("label") == "flood") & (pl.col("noise") > 0)).then(pl.lit("surge")).otherwise("label")
    )
    unseen = coilwarden.evaluate(twin, detector="trees", folds=2, unseen=True).results[0]["unseen"]
    assert unseen["scan"]["recall_without_unknown"] < 0.1 < 0.9 < unseen["surge"]["recall_without_unknown"]
    assert unseen["scan"]["rows"] == (blobs["label"] == "scan").sum()


def test_the_audit_finds_each_fault(noisy):
    frame = pl.concat([noisy, noisy[:1].with_columns(label=pl.lit("odd"))])
    assert coilwarden.evaluate(frame, detector=DummyClassifier()).summary["audit"] | {"strongest_column": None} == {
        "rows": 901,
        "duplicate_rows": 1,
        "conflicting_rows": 2,
        "small_classes": {"odd": 1},
        "giveaway_columns": {},
        "strongest_column": None,
    }
    leaking = noisy.with_columns(port=pl.when(pl.col("label") == "normal").then(502).otherwise(4444))
    assert list(coilwarden.evaluate(leaking, detector=DummyClassifier()).summary["audit"]["giveaway_columns"]) == [
        "port"
    ]


@pytest.mark.slow
def test_differences_are_paired_over_seeds(noisy):
    evaluation = coilwarden.evaluate(
        noisy, detector=[LogisticRegression(), LogisticRegression(), DummyClassifier()], seeds=2, folds=3
    )
    twins, better, _ = (pair["accuracy"] for pair in evaluation.summary["comparisons"])
    assert twins == {"difference": 0, "low": 0, "high": 0}
    assert 0 < better["low"] < better["difference"] < better["high"] < 0.2
    folds = evaluation.predictions.pivot(["detector", "seed"], index="row", values="fold").drop("row")
    assert folds[:, 0].equals(folds[:, 4])
    assert not folds[:, 0].equals(folds[:, 1])


@pytest.mark.slow
def test_own_modules_and_estimators(blobs, tmp_path):
    ideas = tmp_path / "ideas.py"
    ideas.write_text(OWN_IDEAS)
    network = f"{ideas}:network,width=16,learning_rate=0.03"
    results = coilwarden.evaluate(blobs, detector=[network, f"{ideas}:stump"], folds=2).results
    assert min(result["accuracy"] for result in results) > 0.95
    coilwarden.train(blobs, tmp_path / "own.model", detector=network)
    assert (coilwarden.detect(blobs, tmp_path / "own.model").scores["verdict"] == blobs["label"]).mean() > 0.95
    with pytest.raises(InputError, match="never a pickle"):
        coilwarden.train(blobs, tmp_path / "own.model", detector=f"{ideas}:stump")
    with pytest.raises(InputError, match="broken failed with RuntimeError"):
        coilwarden.evaluate(blobs, detector=f"{ideas}:broken", folds=2)


@pytest.mark.slow
def test_parallel_folds_equal_serial_ones(noisy, monkeypatch):
    parallel = coilwarden.evaluate(noisy, detector=["paper", "trees"], folds=2, epochs=2).predictions
    monkeypatch.setenv(THREADS_VARIABLE, "1")
    serial = coilwarden.evaluate(noisy, detector=["paper", "trees"], folds=2, epochs=2).predictions
    np.testing.assert_allclose(serial["score"], parallel["score"], atol=1e-5)
