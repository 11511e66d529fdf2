"""The verdict Unknown, on simulated rows with and without an order."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
import samples
from conftest import make_blobs

import coilwarden
from coilwarden.baseline.process.model import ProcessModel
from coilwarden.tables.reader import read_as
from coilwarden.tables.records import Verdicts
from coilwarden.tables.tally import Tally

NEW = slice(600, 640)


def with_new_attack(frame, **columns):
    is_new = pl.int_range(pl.len()).is_between(NEW.start, NEW.stop, closed="left")
    columns["label"] = pl.lit("new")
    return frame.with_columns(
        pl.when(is_new).then(value).otherwise(name).alias(name) for name, value in columns.items()
    )


def new_rows(seed=1):
    """The new attack is slower than anything in training."""
    frame = make_blobs(2000, seed)
    return with_new_attack(frame, speed=pl.lit(35.0), size=pl.lit(10.0))


def make_process(rows=2000, seed=0):
    """Two flows that agree, and a known attack on a third column."""
    rng = np.random.default_rng(seed)
    inflow = 50 + 10 * np.sin(np.arange(rows) / 15) + rng.normal(0, 1, rows)
    is_attack = np.arange(rows) % 400 >= 380
    return pl.DataFrame(
        {
            "time": 1.7e9 + 60 * np.arange(rows),
            "inflow": inflow,
            "outflow": inflow + rng.normal(0, 0.2, rows),
            "heat": rng.normal(20 + 15 * is_attack, 1),
            "label": np.where(is_attack, "overheat", "normal"),
        }
    )


def new_sequence():
    """The new attack keeps every column in its range."""
    return with_new_attack(make_process(1200, 1), outflow=pl.lit(50.0))


def saved(frame, folder, **options):
    coilwarden.train(frame, folder / "a.model", **{"detector": "trees,rounds=20"} | options)
    return coilwarden.load_model(folder / "a.model")


@pytest.fixture(scope="module")
def rows_model(tmp_path_factory):
    return saved(make_blobs(3000), tmp_path_factory.mktemp("rows"))


@pytest.fixture(scope="module")
def sequence_model(tmp_path_factory):
    return saved(make_process(), tmp_path_factory.mktemp("sequence"))


@pytest.fixture(params=["rows", "sequence"])
def case(request):
    """A model, later rows with a new attack, and the column that it moves."""
    if request.param == "rows":
        return request.getfixturevalue("rows_model"), new_rows(), "speed"
    return request.getfixturevalue("sequence_model"), new_sequence(), "outflow"


def test_a_new_attack_is_unknown(case):
    model, frame, _ = case
    scores = coilwarden.detect(frame, model).scores
    assert (scores[NEW]["verdict"] == "Unknown").mean() >= 0.9
    unknown = scores.filter(verdict="Unknown")
    assert unknown["attack"].all()
    assert unknown["score"].min() > 0.5
    assert "p_Unknown" not in scores.columns


def test_other_rows_keep_their_class(case):
    model, frame, _ = case
    old = frame["label"] != "new"
    assert (coilwarden.detect(frame, model).scores["verdict"] == frame["label"]).filter(old).mean() > 0.97


def test_its_reasons_name_the_column(case):
    model, frame, column = case
    detection = coilwarden.detect(frame, model, reasons=True)
    assert detection.scores[NEW]["reasons"].drop_nulls().str.starts_with(f"{column} is").mean() > 0.9
    (finding,) = (each for each in detection.results[0].findings if each.verdict == "Unknown")
    assert finding.reasons[0].column == column


def test_it_raises_an_alert(case):
    model, frame, _ = case
    assert any("Unknown" in alert.sentence for alert in coilwarden.detect(frame, model).alerts)


def test_batches_change_no_verdict(case):
    model, frame, _ = case
    records = read_as(frame, model.schema, model.classes, Tally()).records
    detector = model.start()
    cuts = [0, *np.sort(np.random.default_rng(0).integers(500, 700, 40)), len(records)]
    given = Verdicts.concat([*(detector.feed(records[a:b]) for a, b in pairwise(cuts)), detector.finish()])
    np.testing.assert_array_equal(model.judge(given.settled()).labels, model.judge_all(records).labels)


def test_info_says_what_unknown_rests_on(case):
    assert "normal rows" in coilwarden.info(case[0])["verdict Unknown"]


def test_evaluate_counts_errors_on_known_classes_and_alarms_with_unknown(case):
    model, frame, _ = case
    scores = coilwarden.detect(frame, model).scores
    (result,) = coilwarden.evaluate(frame, model=model).results
    is_normal = frame["label"] == "normal"
    likeliest = np.array(model.classes.names)[scores.select(pl.selectors.starts_with("p_")).to_numpy().argmax(1)]
    assert result["errors"] == (likeliest != frame["label"].to_numpy()).sum()
    assert result["unknown"]["errors"] == (scores["verdict"] != frame["label"]).sum()
    assert result["unknown"]["rows"] == (scores["verdict"] == "Unknown").sum()
    assert result["false_alarm_rate"] == scores["attack"].filter(is_normal).mean()
    assert result["attack_recall"] == scores["attack"].filter(~is_normal).mean()


def test_scores_with_unknown_can_be_evaluated_as_predictions(case):
    model, frame, _ = case
    own = coilwarden.evaluate(frame, model=model)
    for predictions in (own.predictions, coilwarden.detect(frame, model).scores):
        (result,) = coilwarden.evaluate(frame, from_predictions=predictions).results
        assert result["unknown"] == own.results[0]["unknown"]
        assert result["errors"] == own.results[0]["errors"]


def test_the_known_class_of_an_unknown_row_is_taken_from_the_predictions():
    frame = pl.DataFrame({"size": [1, 2, 3], "label": ["normal", "scan", "scan"]})
    predictions = pl.DataFrame({"verdict": ["normal", "scan", "Unknown"], "known_class": frame["label"]})
    assert coilwarden.evaluate(frame, from_predictions=predictions).results[0]["errors"] == 0


def test_a_range_that_was_left_out_makes_no_row_unknown(tmp_path):
    """The delay leaps in every quarter of the training rows, and again after them."""
    rows = np.arange(1500)
    delay = np.random.default_rng(0).uniform(1, 2, len(rows)) * 30.0 ** (rows // 300)
    frame = make_process(len(rows)).drop("outflow", "inflow").with_columns(delay=delay)
    model = saved(frame[:1200], tmp_path, detector="trees,rounds=3")
    baseline = replace(model.normal_sequence.baseline, process=ProcessModel(), threshold=1.0)
    later = frame[1200:].filter(label="normal")
    assert baseline.muted
    assert (baseline.start().feed(read_as(later, model.schema, model.classes, Tally()).records).novelty <= 1).all()


def test_an_estimator_refuses_no_rows():
    frame = make_blobs(200)
    classifier = coilwarden.Classifier("trees", rounds=3).fit(frame.drop("label"), frame["label"])
    with pytest.raises(ValueError, match="no rows"):
        classifier.predict(frame.drop("label")[:0])


def test_a_new_attack_that_the_trees_take_for_a_known_one_is_unknown(rows_model):
    scores = coilwarden.detect(with_new_attack(make_blobs(900, 1), size=pl.lit(60.0)), rows_model).scores[NEW]
    assert (scores["p_flood"] > 0.5).mean() > 0.5
    assert (scores["verdict"] == "Unknown").all()


def test_a_new_word_is_unknown(rows_model):
    frame = with_new_attack(make_blobs(900, 1), protocol=pl.lit("gre"))
    scores = coilwarden.detect(frame, rows_model, reasons=True).scores[NEW]
    assert scores["attack"].all()
    assert scores.filter(verdict="Unknown")["reasons"].str.contains("protocol is").all()


def test_an_empty_cell_is_not_unknown(rows_model):
    frame = with_new_attack(make_blobs(900, 1), noise=pl.lit(None))
    assert "Unknown" not in coilwarden.detect(frame, rows_model).scores[NEW]["verdict"]


def test_false_alarms_keep_to_their_rate(rows_model):
    normal = make_blobs(30_000, 2).filter(label="normal")
    usual, strict = (coilwarden.detect(normal, rows_model, false_alarm_rate=rate).scores for rate in (None, 0.0004))
    assert 0 < (usual["verdict"] == "Unknown").mean() < 0.003
    assert (strict["verdict"] == "Unknown").sum() < (usual["verdict"] == "Unknown").sum()


def test_rows_that_are_barely_unknown_raise_no_alert(rows_model):
    normal = make_blobs(9000, 2).filter(label="normal")
    scores = coilwarden.detect(normal, rows_model).scores
    detection = coilwarden.detect(normal.filter(scores["p_normal"] > 0.5, scores["score"] < 0.9), rows_model)
    assert detection.results[0].attacks
    assert not detection.alerts


def test_it_can_be_turned_off(tmp_path):
    model = saved(make_blobs(), tmp_path, detector="trees,rounds=5,unknown=false")
    assert "Unknown" not in coilwarden.detect(new_rows(), model).scores["verdict"]


def test_a_class_called_unknown_stays_apart(tmp_path):
    model = saved(make_blobs().with_columns(pl.col("label").replace("scan", "Unknown")), tmp_path)
    frame = new_rows()
    verdicts = coilwarden.detect(frame, model).scores["verdict"]
    assert verdicts.filter(frame["label"] == "scan").mode().item() == "Unknown"
    assert verdicts[NEW].mode().item() == "Unknown (new)"


def test_rows_that_all_repeat_still_show_a_new_one(tmp_path):
    frame = pl.DataFrame({"function": [3, 4, 16, 8] * 100, "label": ["normal", "normal", "normal", "attack"] * 100})
    later = pl.DataFrame({"function": [3, 4, 16, 90] * 5})
    verdicts = coilwarden.detect(later, saved(frame, tmp_path)).scores["verdict"]
    assert verdicts[:4].to_list() == ["normal", "normal", "normal", "Unknown"]


def test_a_rule_that_later_normal_rows_break_is_muted(tmp_path):
    """Every 150 rows bring a recipe that was never seen."""
    recipes = pl.Series("recipe", [5, 9, 2, 40, 300, 900, 8000, 70_000]).gather(np.arange(1200) // 150)
    frame = make_process(1200).with_columns(recipes)
    model = saved(frame[:900], tmp_path, detector="trees,rounds=3")
    assert "left out for false alarms" in coilwarden.info(model)["verdict Unknown"]
    assert coilwarden.evaluate(frame[900:], model=model).results[0]["unknown"]["added_false_alarms"] < 3


def test_a_new_device_is_counted_and_not_unknown(tmp_path):
    model = saved(make_process(800).with_columns(tank=pl.lit("a")), tmp_path, device="tank", detector="trees,rounds=3")
    detection = coilwarden.detect(make_process(100, 1).with_columns(tank=pl.lit("b")), model)
    assert "Unknown" not in detection.scores["verdict"]
    assert any(line.endswith("judged only for known attacks: 100") for line in detection.remarks())


def test_unseen_counts_unknown():
    frame = make_blobs(1500)
    (result,) = coilwarden.evaluate(frame, detector="trees,rounds=5", folds=1, unseen=True).results
    assert result["unseen"]["scan"]["recall_without_unknown"] < 0.1
    assert result["unseen"]["scan"]["called_unknown"] > 0.9
    assert result["unseen_mean_recall"] > 0.9


def test_an_estimator_predicts_only_its_classes():
    frame, later = make_blobs(), new_rows().drop("label")[NEW]
    classifier = coilwarden.Classifier("trees", rounds=5).fit(frame.drop("label"), frame["label"])
    assert set(classifier.predict(later)) <= set(classifier.classes_)
    assert classifier.is_unknown(later).all()


def test_parts_that_do_not_fit_are_refused(rows_model, tmp_path):
    attacks = rows_model.known_attacks
    damaged = replace(attacks, rows=replace(attacks.rows, codes_bin=attacks.rows.codes_bin[:-1]))
    coilwarden.save_model(replace(rows_model, known_attacks=damaged), tmp_path / "a.model")
    with pytest.raises(coilwarden.InputError, match="damaged"):
        coilwarden.load_model(tmp_path / "a.model")


def polls(duration_s, odd=()):
    """Register 100 is 900 in the known attack, and register 101 is 5000 at the `odd` times."""

    def values(at_s):
        return [900 if 100 <= at_s < 130 else 50 + int(at_s) % 7, 5000 if at_s in odd else 20 + int(at_s) % 5]

    return samples.polling(duration_s, values)


def connections(count, port, size, start_s=0):
    turns = ([(True, bytes(size + each % 9)), (False, bytes(40))] for each in range(count))
    talks = (samples.conversation(own, port, client_port=40_000 + size + each) for each, own in enumerate(turns))
    return [frame for each, frames in enumerate(talks) for frame in samples.at(start_s + each, frames)]


def trained_on_capture(frames, folder, **options):
    start_s = samples.START_US // 10**6
    (folder / "labels.csv").write_text(f"start,end,label\n{start_s + 100},{start_s + 130},known\n")
    capture = samples.saved(folder, frames, "training.pcap")
    return saved(capture, folder, labels=folder / "labels.csv", detector="trees,rounds=5", **options)


@pytest.mark.slow
def test_a_model_of_messages_finds_a_new_attack_in_a_capture(tmp_path):
    model = trained_on_capture(polls(900), tmp_path)
    detection = coilwarden.detect(samples.saved(tmp_path, polls(90, odd=range(40, 50))), model, keep_scores=True)
    assert (detection.scores["verdict"] == "Unknown").sum() == 10
    (alert,) = (each for each in detection.alerts if "Unknown" in each.sentence)
    assert "101 is 5000" in alert.seen


@pytest.mark.slow
def test_a_model_of_flows_finds_a_new_attack_in_a_capture(tmp_path):
    normal = connections(100, 8000, 100)
    model = trained_on_capture(normal + connections(30, 8000, 10, 100), tmp_path, records="flows")
    later = samples.saved(tmp_path, normal + connections(20, 8000, 1200, 100))
    detection = coilwarden.detect(later, model, keep_scores=True)
    assert (detection.scores["verdict"] == "Unknown").sum() == 20
    (alert,) = (each for each in detection.alerts if "Unknown" in each.sentence)
    assert "(usually" in alert.seen
