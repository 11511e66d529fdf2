"""What every detector promises."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from conftest import make_blobs

import coilwarden
from coilwarden.classifiers.stream import score_all
from coilwarden.tables.reader import read_as
from coilwarden.tables.records import Verdicts
from coilwarden.tables.tally import Tally

DETECTORS = [
    "hybrid",
    "trees",
    "paper,resample=none",
    "cnn,scaling=rank,resample=smote",
    "bilstm,resample=none,batch=16",
]


@pytest.fixture(params=DETECTORS)
def model(request, plant_model):
    return coilwarden.load_model(plant_model(request.param))


@pytest.fixture
def later(plant):
    return plant[11_000:]


@pytest.fixture
def records(model, later):
    records = read_as(later[:1500], model.schema, model.classes, Tally()).records
    records.time_s[700:] += 5000  # a silence, which closes a window by the clock
    records.time_s[703:] += 5000
    return records


@pytest.mark.parametrize("seed", range(3))
def test_any_split_into_batches_gives_one_and_the_same_final_verdict(model, records, seed):
    rng = np.random.default_rng(seed)
    cuts = np.sort([0, *rng.integers(len(records), size=[3, 40, 600][seed]), len(records)])
    detector, given = model.start(), []
    for start, end in pairwise(cuts):
        if start < len(records) and rng.random() < 0.5:
            given.append(detector.advance(records.time_s[start]))
        given.append(detector.feed(records[start:end]))
        assert set(records.number[start:end]) <= set(given[-1].number), "every record gets some verdict at once"
    final = Verdicts.concat([*given, detector.finish()]).settled()
    np.testing.assert_array_equal(final.number, records.number)
    np.testing.assert_allclose(final.probabilities, score_all(model.scorer, records), atol=1e-5)
    np.testing.assert_array_equal(model.judge(final).labels, model.judge_all(records).labels)
    assert len(detector.finish()) == 0


def test_the_clock_alone_settles_waiting_records(model, records):
    detector = model.start()
    given = [detector.feed(records[:20]), detector.advance(records.time_s[19] + 1e4)]
    assert Verdicts.concat(given).settled().number.tolist() == list(range(20))


def test_a_verdict_does_not_depend_on_records_past_the_look_ahead(model, records):
    whole, cut = score_all(model.scorer, records), score_all(model.scorer, records[:500])
    along = getattr(model.scorer, "along", None)
    safe = 500 - (along.windowing.core + along.windowing.margin - 1 if along else 0)
    np.testing.assert_allclose(cut[:safe], whole[:safe], atol=1e-5)


def test_extreme_values_give_finite_probabilities(model, records):
    rng = np.random.default_rng(0)
    odd = rng.random(records.values.shape) < 0.3
    records.values[odd] = rng.choice([np.nan, 3.4e38, -3.4e38, 1e-44, -1], odd.sum())
    judgement = model.judge_all(records)
    assert ((judgement.scores >= 0) & (judgement.scores <= 1)).all()
    np.testing.assert_allclose(judgement.probabilities.sum(1), 1, atol=1e-4)


def test_scores_need_no_label_and_match_columns_by_name(model, later):
    scores = coilwarden.detect(later, model).scores
    assert scores.columns[:3] == ["verdict", "attack", "score"]
    assert scores["row"].to_list() == list(range(1, len(later) + 1))
    assert (scores["attack"] == (scores["verdict"] != "Normal")).all()
    changed = later.drop("label").select(reversed(later.columns[:-1])).rename(str.upper)
    assert coilwarden.detect(changed, model).scores.equals(scores)


def test_unsorted_rows_get_their_scores_in_input_order(model, later, monkeypatch):
    monkeypatch.setattr("coilwarden.tables.disk_sort.BUCKET_ROWS", 512)
    order = np.random.default_rng(0).permutation(len(later))
    expected = coilwarden.detect(later, model).scores["score"].to_numpy()[order]
    np.testing.assert_allclose(coilwarden.detect(later[order], model).scores["score"], expected, atol=1e-5)


def test_every_attack_verdict_can_give_reasons_in_the_users_columns(model, later):
    scores = coilwarden.detect(later[:700], model, reasons=True, false_alarm_rate=0.3).scores
    assert scores["attack"].any()
    assert (scores["reasons"].is_not_null() == scores["attack"]).all()
    assert scores["reasons"].drop_nulls().str.contains(r"is .* \(usually .*\)|records before and after").all()


def test_no_rows_is_no_traffic(model, later):
    detection = coilwarden.detect(later[:0], model)
    assert (detection.results[0].rows, detection.judged, detection.scores.height) == (0, True, 0)


def test_other_units_are_declined(model, later):
    (result,) = coilwarden.detect(later.with_columns(pl.col("pressure_psi", "setpoint_psi") * 68.9), model).results
    assert "'setpoint_psi' is typically" in result.declined


def test_an_input_of_attacks_only_is_reported(model, later):
    assert coilwarden.detect(later.filter(pl.col("label") != "Normal"), model).judged


@pytest.mark.parametrize("detector", ["hybrid", "trees", "paper", "cnn", "bilstm", "mlp", "lstm"])
@pytest.mark.slow
def test_training_is_reproducible_from_its_seed(detector, tmp_path):
    """The file names its seed, so only the scores can show that another seed gave another model."""
    overlapping = make_blobs(spread=4)
    paths = first, again, other = [tmp_path / name for name in ("first", "again", "other")]
    for path, seed in zip(paths, (1, 1, 2), strict=True):
        coilwarden.train(overlapping, path, detector=detector, epochs=2, seed=seed)
    assert first.read_bytes() == again.read_bytes()
    scores = [coilwarden.detect(overlapping, path).scores["score"] for path in (first, other)]
    assert not scores[0].equals(scores[1])


@pytest.mark.parametrize("detector", ["hybrid", "paper"])
@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("rows", [2, 7, 40])
@pytest.mark.slow
def test_a_tiny_table_trains(detector, timed, rows):
    frame = pl.DataFrame(
        {
            "a": np.arange(rows) % 2 * 5.0,
            "label": ["normal", "attack"] * 20 if rows == 40 else (["normal", "attack"] * 4)[:rows],
        }
    )
    frame = frame.with_columns(time=1.7e9 + pl.int_range(rows)) if timed else frame
    scores = coilwarden.detect(frame, coilwarden.train(frame, detector=detector, epochs=30)).scores
    assert len(scores) == rows
    assert rows < 40 or scores["verdict"].to_list() == frame["label"].to_list()
