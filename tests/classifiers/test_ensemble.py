"""The further forests, how they are chosen, and that a run repeats."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from conftest import make_blobs
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

import coilwarden
from coilwarden import Records
from coilwarden.classifiers.ensemble import favour
from coilwarden.classifiers.random_forest import NODE
from coilwarden.classifiers.training import random_trees
from coilwarden.classifiers.training.deriving import Deriving
from coilwarden.classifiers.training.hybrid import _earned_weights
from coilwarden.classifiers.training.mixing import attack_factors, evened, mixture_weights
from coilwarden.classifiers.training.splits import future_parts
from coilwarden.classifiers.training.task import Sample, Task


def task_of(values, labels, ordered=False):
    names = [str(label) for label in range(labels.max() + 1)]
    return Task(Records.of(values), labels, names, 1, ordered=ordered, scattered=False, seed=0)


def gappy_sample():
    rng = np.random.default_rng(0)
    values = rng.lognormal(0, 3, (400, 5)).round(1).astype(np.float32)
    labels = np.where(values[:, 0] > values[:, 1], 2, rng.integers(2, size=400) * 3)  # class 1 is absent
    values[rng.random(values.shape) < 0.2] = np.nan
    values[:, 4] = np.nan
    return Sample(values, labels, np.ones(400))


@pytest.mark.parametrize("kind", [ExtraTreesClassifier, RandomForestClassifier])
def test_the_random_forest_kernel_matches_scikit_learn(kind, monkeypatch):
    expected, fit = [], kind.fit

    def fit_and_predict(self, ranks, *rest):
        expected.append(fit(self, ranks, *rest).predict_proba(ranks))
        return self

    monkeypatch.setattr(kind, "fit", fit_and_predict)
    monkeypatch.setattr(random_trees, "MAX_LEAVES", 30)
    sample = gappy_sample()
    forest = random_trees.grow(sample, 4, 0, random_cuts=kind is ExtraTreesClassifier)
    np.testing.assert_allclose(forest.probabilities(sample.features), np.insert(expected[0], 1, 0, axis=1), atol=0.004)


@pytest.mark.parametrize(("node", "column", "value"), [(0, "right", 10**6), (1, "left", 1), (-1, "right", 10**6)])
def test_a_random_forest_that_points_outside_itself_is_refused(node, column, value):
    sample = gappy_sample()
    forest = random_trees.grow(sample, 4, 0, random_cuts=True)
    nodes = np.frombuffer(forest.nodes_bin, NODE).copy()
    nodes[column][node] = value
    with pytest.raises(ValueError, match="malformed"):
        replace(forest, nodes_bin=nodes.tobytes()).probabilities(sample.features)


def test_class_shares_do_not_show_a_training_row_its_own_label():
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.integers(1500, size=3000), rng.random(3000)])
    labels = rng.integers(2, size=3000)
    everything = np.ones(3000, bool)
    derived, features = Deriving(task_of(values, labels), np.array([2, 1])).fit(everything, everything)
    assert [shares.field for shares in derived.class_shares] == [0]
    assert abs(np.corrcoef(features[:, -1], labels)[0, 1]) < 0.08


def coded(rows, seed):
    """Attacks come with scattered codes, which only an exact value tells apart."""
    rng = np.random.default_rng(seed)
    code = rng.integers(600, size=rows)
    attack = np.random.default_rng(99).random(600)[code] < 0.4
    return pl.DataFrame({"code": code, "noise": rng.random(rows), "label": np.where(attack, "attack", "normal")})


@pytest.mark.slow
def test_the_ensemble_learns_exact_values_and_survives_saving(tmp_path):
    training, later, path = coded(4000, 0), coded(2000, 1), tmp_path / "coded.model"

    def errors(model):
        return (coilwarden.detect(later, model).scores["verdict"] != later["label"]).sum()

    together = errors(coilwarden.train(training, path, detector="trees,rounds=40,unknown=false"))
    assert errors(path) == together
    assert together < errors(coilwarden.train(training, detector="trees,rounds=40,unknown=false,ensemble=false")) / 3


def test_weights_follow_the_share_of_rows_that_each_forest_explains():
    labels = np.zeros(4000, int)
    first = np.eye(2)[(np.arange(4000) < 1000).astype(int)]
    assert mixture_weights([first, 1 - first], labels) == pytest.approx([0.75, 0.25], abs=0.01)


@pytest.mark.parametrize(("second", "expected"), [([0.9, 0.1], [0.5, 0.5]), ([0.1, 0.9], [0.75, 0.25])])
def test_weights_are_evened_unless_that_adds_errors(second, expected):
    opinions = [np.array([[0.8, 0.2]]), np.array([second])]
    assert evened(np.array([0.9, 0.1]), opinions, np.zeros(1, int)) == pytest.approx(expected)


def test_favour_leaves_the_probability_of_attack_alone():
    favoured = favour(np.array([[0.4, 0.4, 0.2], [1, 0, 0]]), 1, [1, 4])
    np.testing.assert_allclose(favoured, [[0.4, 0.2, 0.4], [1, 0, 0]])


@pytest.mark.parametrize(("truth", "favoured"), [(2, True), (1, False)])
def test_a_rare_attack_is_favoured_only_where_that_pays(truth, favoured):
    probabilities = np.vstack([np.eye(3), [0, 0.55, 0.45]])
    factors = attack_factors(probabilities, np.array([0, 1, 2, truth]), np.array([1000, 1000, 10]), 1)
    assert (factors[1] > factors[0]) == favoured


def test_forests_are_tried_on_rows_later_than_all_that_they_saw():
    parts = future_parts(task_of(np.zeros((1000, 1)), np.arange(1000) % 3, ordered=True))
    assert [(np.flatnonzero(part.trained).max(), np.flatnonzero(part.held_out).min()) for part in parts] == [
        (799, 800),
        (599, 600),
        (399, 400),
    ]


def test_later_rows_are_no_trial_if_their_attacks_are_all_new():
    labels = np.where(np.arange(1000) % 2, np.arange(1000) // 200 + 1, 0)
    assert not future_parts(task_of(np.zeros((1000, 1)), labels, ordered=True))


@pytest.mark.slow
def test_context_that_stops_holding_is_outweighed():
    """At first attacks come in bursts. Later the bursts are normal traffic, and only the size still tells."""
    rng = np.random.default_rng(0)
    attack = rng.random(3000) < 0.4
    hurried = np.where(np.arange(3000) < 1800, attack, rng.random(3000) < 0.4)
    columns = {
        "time": 1.7e9 + np.cumsum(np.where(hurried, 0.1, 1)),
        "size": rng.normal(3 * attack),
        "label": np.where(attack, "attack", "normal"),
    }
    ensemble = coilwarden.train(pl.DataFrame(columns), detector="trees,unknown=false").scorer.ensemble
    assert ensemble.first_name == "boosted without context"


@pytest.mark.parametrize(("mended", "kept"), [(slice(None, None, 6), True), (slice(50), False)])
def test_a_network_whose_gain_lies_in_one_period_is_dropped(mended, kept):
    trees = np.tile(np.log([0.6, 0.4]), (300, 1))
    trees[mended] = np.log([0.4, 0.6])
    network = np.tile(np.log([0.99, 0.01]), (300, 1))
    assert bool(_earned_weights(trees, network, np.zeros(300, int))) == kept


def test_a_damaged_member_is_found_when_the_model_is_checked():
    model = coilwarden.train(make_blobs(400), detector="trees,rounds=5,unknown=false")
    damaged = replace(model.scorer, ensemble=replace(model.scorer.ensemble, weights=[1.0] * 9))
    with pytest.raises(ValueError, match="zip"):
        replace(model, scorer=damaged).check()


TRAIN_AND_HASH = """
import hashlib, sys
import coilwarden
model = coilwarden.train(sys.argv[1], detector="hybrid,rounds=5,epochs=2", device="tank")
scores = coilwarden.detect(sys.argv[1], model).scores
print(model.training["history"], hashlib.sha256(scores.write_csv().encode()).hexdigest())
"""


@pytest.mark.slow
def test_a_run_repeats_with_other_thread_counts_and_hash_seeds(tmp_path):
    rows = make_blobs(3500, spread=4).with_row_index("time").with_columns(tank="T" + (pl.col("time") % 2).cast(str))
    rows.with_columns(pl.col("time") // 3 + 1.7e9).write_csv(tmp_path / "rows.csv")  # with ties in time

    def run(number):
        names = ("COILWARDEN_THREADS", "OMP_NUM_THREADS", "POLARS_MAX_THREADS", "MKL_NUM_THREADS", "PYTHONHASHSEED")
        environment = os.environ | dict.fromkeys(names, number) | {"OMP_WAIT_POLICY": "passive"}
        command = [sys.executable, "-c", TRAIN_AND_HASH, tmp_path / "rows.csv"]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout

    assert run("1") == run("2")
