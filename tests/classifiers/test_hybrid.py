"""What the default detector can do that a detector of single rows cannot."""

import numpy as np
import polars as pl
import pytest
from conftest import make_blobs

import coilwarden
from coilwarden import Records
from coilwarden.classifiers.training.splits import clear_of, inner_folds, stratified_folds
from coilwarden.classifiers.training.task import Task


def accuracy(model, frame):
    return (coilwarden.detect(frame, model).scores["verdict"] == frame["label"]).mean()


def frozen_sensors(rows, seed, devices=5):
    """Interleaved tanks. An attack replays one tank's last level, which is an ordinary value in itself."""
    rng = np.random.default_rng(seed)
    frozen = np.repeat(rng.random((rows // 20, devices)) < 0.25, 20, axis=0)
    frozen[0] = False
    levels = rng.normal(50, 5, (rows, devices)).round(3)
    for row in range(1, rows):
        levels[row, frozen[row]] = levels[row - 1, frozen[row]]
    frame = pl.DataFrame(
        {
            "time": 1.7e9 + np.repeat(np.arange(rows), devices) + rng.random(rows * devices) / 2,
            "tank": np.tile([f"T{seed}{tank}" for tank in range(devices)], rows),
            "level": levels.ravel(),
            "label": np.where(frozen.ravel(), "replay", "normal"),
        }
    )
    return frame.sort("time")


def late_tell(rows, seed):
    """An attack is ten quiet records, and shows only in the spike that follows them."""
    rng = np.random.default_rng(seed)
    level, attack = rng.normal(size=rows), np.zeros(rows, bool)
    for end in np.cumsum(rng.integers(20, 70, rows // 70)):
        level[end], attack[end - 10 : end + 1] = 9, True
    return pl.DataFrame(
        {"time": 1.7e9 + np.arange(rows), "level": level, "label": np.where(attack, "attack", "normal")}
    )


@pytest.mark.slow
def test_context_is_kept_for_each_device():
    training, later = frozen_sensors(1000, 0), frozen_sensors(400, 1)
    assert accuracy(coilwarden.train(training, detector="trees", device="tank"), later) > 0.99
    assert accuracy(coilwarden.train(training, detector="trees,context=false", device="tank"), later) < 0.8


@pytest.mark.slow
def test_the_network_looks_ahead_where_the_trees_cannot():
    training, later = late_tell(12_000, 0), late_tell(4000, 1)
    hybrid = coilwarden.train(training)
    assert accuracy(coilwarden.train(training, detector="trees"), later) < 0.9
    assert accuracy(hybrid, later) > 0.97
    facts = coilwarden.info(hybrid)
    assert "along time" in facts["network"]
    assert facts["look-ahead"].startswith("at most 159 records and ")


def test_it_finds_the_simulated_attacks(plant, plant_model):
    later = plant[11_000:]
    flagged = coilwarden.detect(later, plant_model("hybrid")).scores["attack"]
    # MSCI and MPCI, commands that the operator gives too, are nearly half of the attack rows, and partly missed.
    assert flagged.filter(later["label"] != "Normal").mean() > 0.75
    assert flagged.filter(later["label"] == "Normal").mean() < 0.1


@pytest.mark.parametrize("detector", ["hybrid", "trees"])
def test_an_attack_that_never_stops_does_not_become_normal(detector, plant, plant_model):
    flood = plant[11_000:].filter(pl.col("label").is_in(["Recon", "MFCI", "DoS"]))
    assert coilwarden.detect(flood, plant_model(detector)).scores["attack"].mean() > 0.95


@pytest.mark.slow
def test_scores_are_calibrated_and_the_false_alarm_rate_holds():
    model, later = coilwarden.train(make_blobs(12_000, spread=4), detector="trees"), make_blobs(20_000, 1, spread=4)
    attack = (later["label"] != "normal").to_numpy()
    scores = coilwarden.detect(later, model).scores["score"].to_numpy()
    for low in (0, 0.25, 0.5, 0.75):
        chosen = (scores >= low) & (scores < low + 0.25)
        assert attack[chosen].mean() == pytest.approx(scores[chosen].mean(), abs=0.05)
    for rate in (0.01, 0.1):
        flagged = coilwarden.detect(later, model, false_alarm_rate=rate).scores["attack"].to_numpy()
        assert flagged[~attack].mean() == pytest.approx(rate, rel=0.3)


def test_reasons_name_the_field_that_matters(blob_model):
    findings = coilwarden.detect(make_blobs(200, 1), blob_model).results[0].findings
    columns = {finding.verdict: finding.reasons[0].column for finding in findings}
    assert (columns["flood"], columns["scan"]) == ("size", "speed")
    reason = findings[0].reasons[0]
    assert reason.usual == pytest.approx((8.4, 11.6), abs=0.3)
    assert reason.value > 14


def test_a_reason_lists_usual_codes_in_place_of_a_range(plant, plant_model):
    findings = coilwarden.detect(plant[11_000:], plant_model("trees")).results[0].findings
    reasons = [str(reason) for finding in findings if finding.verdict == "MFCI" for reason in finding.reasons]
    assert "function is 8 (usually 3 or 16)" in reasons


def test_another_plant_in_the_same_ranges_is_declined():
    def plant(seed, slope):
        rng = np.random.default_rng(seed)
        level, attack = rng.uniform(-1, 1, 4000), rng.random(4000) < 0.1
        columns = {"level": level, "flow": slope * level + rng.normal(0, 0.02, 4000), "rate": rng.random(4000) + attack}
        return pl.DataFrame(columns | {"label": np.where(attack, "attack", "normal")})

    model = coilwarden.train(plant(0, 1), detector="trees")
    assert coilwarden.detect(plant(1, 1), model).judged
    assert "unlike any that it was trained on" in coilwarden.detect(plant(1, -1), model).results[0].declined


def test_times_in_another_unit_are_declined(plant, plant_model):
    in_days = plant[11_000:].with_columns(pl.col("time") / 86_400 - 20_000)  # too few for a spreadsheet's dates
    assert "s apart here" in coilwarden.detect(in_days, plant_model("trees")).results[0].declined


def test_held_out_blocks_are_contiguous_and_kept_apart():
    task = Task(
        Records.of(np.zeros((21_000, 1))), np.zeros(21_000, int), ["a"], 1, ordered=True, scattered=False, seed=0
    )
    held_out = inner_folds(task, 4) == 1
    assert np.count_nonzero(np.diff(held_out)) == 10
    trained = np.flatnonzero(clear_of(task, held_out))
    assert np.abs(trained[:, None] - np.flatnonzero(held_out)[::999]).min() > 60


@pytest.mark.parametrize("seed", range(5))
def test_folds_keep_groups_whole_and_classes_even(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(2000, size=3000)
    labels = rng.choice(3, 2000, p=[0.9, 0.08, 0.02])[groups]
    folds = stratified_folds(labels, 6, seed, groups)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    for label in range(3):
        assert np.ptp(np.bincount(folds[labels == label], minlength=6)) <= 2
