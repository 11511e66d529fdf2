"""The process model, on tables."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import coilwarden
from coilwarden import InputError
from coilwarden.baseline.process import history
from coilwarden.baseline.process.errors import ErrorFinder
from coilwarden.baseline.process.series import LAGS
from coilwarden.classifiers.stream import score_all
from coilwarden.simulator.tank import FROZEN, RAMP, REPLAY, SPOOFED_STATE, TankReading, simulate_tank
from coilwarden.tables.records import Records

LEARNED, LATER = 3000, 900


def tank(rows, seed, attacks=(), start=0):
    readings, labels = zip(*simulate_tank(6 * rows, seed, attacks), strict=True)
    table = pl.DataFrame(readings, TankReading._fields, orient="row").cast(pl.Float64)
    return table.with_columns(time=1.7e9 + 6.0 * (start + pl.int_range(rows))), np.array(labels) != "Normal"


def linked(rows, seed=0):
    """Three wandering sensors, one of which is the sum of the others, and one of noise. Their digits are unrounded."""
    rng = np.random.default_rng(seed)
    steps = np.arange(rows)
    a, b = (10 + np.sin(steps / period) + rng.normal(0, 0.02, rows) for period in (17, 41))
    columns = {"a": a, "b": b, "total": a + b + rng.normal(0, 0.02, rows), "noise": rng.normal(5, 1, rows)}
    return pl.DataFrame({"time": 1.7e9 + 60.0 * steps, **columns})


def shifted(table, column, amounts):
    return table.with_columns(table[column] + np.asarray(amounts))


def flags(table, model, **options):
    return coilwarden.detect(table, model, **options).scores["attack"].to_numpy()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("process") / "tank.model"
    coilwarden.learn(tank(LEARNED, 0)[0], path)
    return coilwarden.load_model(path)


@pytest.fixture(scope="module")
def linked_model():
    return coilwarden.learn(linked(3000)[:2000])


def test_normal_running_raises_no_alert(model):
    assert coilwarden.detect(tank(LEARNED, 1)[0], model).alerts == []


@pytest.mark.parametrize(
    ("attack", "point"),
    [(RAMP, "level_mm"), (FROZEN, "pressure_mbar"), (REPLAY, "outflow_l_per_min"), (SPOOFED_STATE, "pump")],
)
def test_an_attack_within_range_is_one_incident_that_names_its_point(attack, point, model):
    table, attacked = tank(LATER, 2, [attack])
    (incident,) = coilwarden.detect(table, model).alerts
    start_s, end_s = table["time"].filter(attacked)[[0, -1]]
    assert {event.kind for event in incident.events} == {"relation"}
    assert incident.sentence.startswith(f"{point} is ")
    assert start_s <= incident.first_us / 1e6 <= start_s + 240
    assert incident.last_us / 1e6 <= end_s + 120
    assert incident.ended_us > incident.last_us


def test_the_plot_has_what_was_seen_and_what_was_predicted(model, tmp_path):
    table, _ = tank(LATER, 2, [RAMP])
    (incident,) = coilwarden.detect(table, model, report=tmp_path / "report.html").alerts
    plot = incident.plot
    seen = dict(zip((table["time"] * 1e6).cast(pl.Int64), table["level_mm"], strict=True))
    inside = np.array([low <= value <= high for value, (low, high) in zip(plot.values, plot.predicted, strict=True)])
    assert plot.values == [seen[time_us] for time_us in plot.times_us]
    assert inside[:100].mean() > 0.9
    assert not inside.all()
    assert "predicted range" in (tmp_path / "report.html").read_text()


def test_the_errors_match_a_slow_reference(model):
    process = model.scorer.process
    factors = np.random.default_rng(0).normal(size=(len(process.points) + 1, LAGS + 5))
    expected = [
        [
            sum(
                weight * factors[point, at - lag] * factors[other, at - other_lag]
                for weight, point, lag, other, other_lag in terms.tolist()
            )
            / noise
            for at in range(LAGS, LAGS + 5)
        ]
        for terms, noise in zip(
            np.split(process.terms, process.term_starts[1:-1]), process.limits["noise"], strict=True
        )
    ]
    finder = ErrorFinder(process)
    np.testing.assert_allclose(finder.errors_of(factors), expected)

    latest, chosen = factors[:, -LAGS - 1 :].copy(), np.arange(0, len(expected), 2)
    moved = latest.copy()
    moved[1] += 0.01
    effects = (finder.errors_of(moved) - finder.errors_of(latest))[chosen]
    np.testing.assert_allclose(finder.effects(chosen, latest, 1, [(0.01,) * (LAGS + 1)]), effects)


@pytest.mark.parametrize("batch", [1, 7, 300])
def test_how_rows_are_batched_changes_no_score(batch, model):
    table, _ = tank(400, 2, [REPLAY])
    records = Records.of(table.drop("time").to_numpy(), table["time"].to_numpy())
    detector = model.scorer.start()
    parts = [detector.feed(records[start : start + batch]).probabilities for start in range(0, 400, batch)]
    np.testing.assert_allclose(np.concatenate(parts), score_all(model.scorer, records), atol=1e-6)


@pytest.mark.parametrize("timed", [True, False])
def test_scores_are_continuous_and_the_rate_moves_the_alarm(timed):
    table = linked(5000) if timed else linked(5000).drop("time")
    model = coilwarden.learn(table[:2500])
    scores = [coilwarden.detect(table[2500:], model, false_alarm_rate=rate).scores for rate in (None, 0.01, 0.1)]
    assert scores[0]["score"].n_unique() > 2000
    assert scores[0]["attack"].mean() < 0.001
    assert 0.002 < scores[1]["attack"].mean() < 0.03
    assert 0.05 < scores[2]["attack"].mean() < 0.2


@pytest.mark.parametrize("column", ["a", "total"])
def test_a_missing_point_raises_nothing_and_blinds_no_other(column, linked_model):
    later = linked(3000)[2000:]
    later = later.with_columns(pl.when(~pl.int_range(1000).is_between(200, 600)).then(column))
    assert not flags(later, linked_model).any()
    noisier = np.where(np.arange(1000) // 100 == 4, 2.5 * (-1) ** np.arange(1000), 0)
    assert flags(shifted(later, "noise", noisier), linked_model)[400:500].mean() > 0.7


def test_a_pause_raises_nothing(linked_model):
    later = linked(3000)
    assert not flags(pl.concat([later[2000:2200], later[2260:2500]]), linked_model).any()


def test_slow_drift_is_followed_and_a_slow_attack_is_not(linked_model):
    later = linked(8000)[2000:]
    assert not flags(shifted(later, "total", np.linspace(0, 0.045, 6000)), linked_model).any()
    assert flags(shifted(later, "total", np.linspace(0, 0.3, 6000)), linked_model)[-2000:].all()


def test_attacks_on_unrelated_points_are_two_events(linked_model):
    rows = np.arange(1000)
    later = shifted(linked(3000)[2000:], "total", 0.3 * (rows >= 300))
    later = later.with_columns(
        noise=pl.when(pl.int_range(1000) >= 600).then(pl.col("noise") / 10 + 6.5).otherwise("noise")
    )
    events = [event for incident in coilwarden.detect(later, linked_model).alerts for event in incident.events]
    assert {event.point for event in events if event.kind == "relation"} == {"total", "noise"}


def _decimals(count):
    return pl.exclude("time").round(count)


def _digits(count):
    return pl.exclude("time").round_sig_figs(count)


@pytest.mark.parametrize(
    ("learned", "later"),
    [(_decimals(2), pl.all()), (_decimals(2), _decimals(4)), (pl.all(), _decimals(1)), (pl.all(), _digits(3))],
    ids=["all digits", "more decimals", "fewer decimals", "fewer digits"],
)
def test_a_change_of_export_precision_is_no_attack(learned, later):
    table = linked(3000)
    model = coilwarden.learn(table[:2000].with_columns(learned))
    assert not flags(table[2000:].with_columns(later), model).any()
    attacked = shifted(table[2000:], "total", 0.6 * (np.arange(1000) >= 500))
    assert flags(attacked.with_columns(later), model)[500:].mean() > 0.95


def test_a_steady_column_that_loses_its_last_decimal_is_not_stuck():
    steady = 120.4 + np.random.default_rng(0).normal(0, 0.01, 3000)
    table = linked(3000).with_columns(steady=steady).with_columns(_decimals(2))
    model = coilwarden.learn(table[:2000])
    assert coilwarden.detect(table[2000:].with_columns(_decimals(1)), model).alerts == []


def test_a_small_value_that_is_rounded_to_zero_is_in_range():
    table = linked(3000).with_columns(small=pl.col("noise") / 200).with_columns(_decimals(4))
    model = coilwarden.learn(table[:2000])
    assert coilwarden.detect(table[2000:].with_columns(_decimals(1)), model).alerts == []


def _large(digits=None):
    """Its noise is far smaller than its third digit."""
    table = linked(3000).with_columns(pl.col("a", "b") * 10 + 1300, total=pl.col("total") * 10 + 2600)
    return table.with_columns(pl.exclude("time").round_sig_figs(digits)) if digits else table


@pytest.mark.parametrize(("learned_digits", "digits"), [(None, 3), (None, 2), (3, None)])
def test_an_export_that_rounds_whole_digits_is_no_attack(learned_digits, digits):
    model = coilwarden.learn(_large(learned_digits)[:2000])
    later = _large(digits)[2000:]
    assert not flags(later, model).any()
    assert flags(shifted(later, "total", np.full(1000, 300)), model).mean() > 0.9


def test_many_points_whose_noise_comes_in_spikes_are_quiet():
    rng = np.random.default_rng(0)
    table = 50 + 5 * rng.normal(size=(1200, 20)).repeat(10, 1) + 0.5 * rng.standard_t(3, (1200, 200))
    model = coilwarden.learn(table[:800], in_order=True)
    assert flags(table[800:], model).mean() < 0.02
    table[1100:, 7] += 8
    assert flags(table[800:], model)[310:].all()


@pytest.mark.parametrize(("upset", "incidents"), [(["a", "b", "total"], 1), (["total"], 2)])
def test_only_an_upset_of_several_points_takes_in_a_later_one(upset, incidents, linked_model):
    rows = np.arange(1000)
    table = shifted(linked(3000)[2000:], "noise", 99 * (rows >= 700))
    for name in upset:
        table = shifted(table, name, 99 * (rows >= 100))
    assert len(coilwarden.detect(table, linked_model).alerts) == incidents


@pytest.mark.parametrize(("learned_every", "every"), [(1, 2), (1, 4), (2, 1), (4, 1)])
def test_an_export_with_another_interval_is_no_attack(learned_every, every):
    swing = np.sin(np.arange(3000) / 3) + np.random.default_rng(1).normal(0, 0.01, 3000)
    table = linked(3000).with_columns(swing=swing)
    model = coilwarden.learn(table[:2000].gather_every(learned_every))
    later = table[2000:2400].gather_every(every)
    assert not flags(later, model).any()
    assert flags(shifted(later, "total", np.full(len(later), 0.6)), model).mean() > 0.9


def test_a_fault_that_now_and_then_leaves_the_range_is_one_incident(linked_model):
    rows = np.arange(1000)
    table = shifted(linked(3000)[2000:], "total", 0.3 * (rows >= 100) + 9 * (rows % 200 == 150))
    (incident,) = coilwarden.detect(table, linked_model).alerts
    assert [event.kind for event in incident.events].count("out-of-range") == 5


def test_one_column_that_gains_digits_is_still_off_its_step():
    table = linked(3000).with_columns(_decimals(2))
    later = shifted(table[2000:], "noise", 0.004 * (np.arange(1000) >= 500))
    assert [each.kind for each in coilwarden.detect(later, coilwarden.learn(table[:2000])).alerts] == ["off-step"]


@pytest.mark.parametrize("form", [pl.DataFrame.clone, pl.DataFrame.to_numpy])
def test_rows_in_order_need_no_times(form):
    table = linked(3000).drop("time")
    later = form(shifted(table[2000:], "total", 0.2 * (np.arange(1000) // 100 == 5)))
    assert coilwarden.detect(later, coilwarden.learn(form(table[:2000]))).alerts == []
    (incident,) = coilwarden.detect(later, coilwarden.learn(form(table[:2000]), in_order=True)).alerts
    assert "(rows 501 to 60" in incident.sentence
    assert incident.first is None


def test_info_says_what_predicts_each_point(linked_model):
    predictions = {row["point"]: row for row in coilwarden.info(linked_model)["predictions"].to_dicts()}
    assert set(predictions["total"]["from"][:2]) == {"a", "b"}
    assert predictions["total"]["error"] == pytest.approx(0.02, rel=0.3)
    assert predictions["noise"]["explained"] < 0.01


def test_too_few_rows_give_no_process_model():
    assert coilwarden.info(coilwarden.learn(linked(150)))["process model"].startswith("none")


def test_extending_is_learning_both():
    table = linked(1200)
    extended = coilwarden.learn(table[600:], extend=coilwarden.learn(table[:600]))
    assert np.array_equal(extended.scorer.process.terms, coilwarden.learn(table).scorer.process.terms)


def test_a_full_history_keeps_stretches_from_all_of_the_time(monkeypatch):
    monkeypatch.setattr(history, "MAX_BYTES", 200_000)
    table = linked(11_000)
    model = coilwarden.learn(table[:10_000])
    rows = (model.scorer.history.heads["time_us"] - 1.7e15) // 60e6
    assert len(rows) < 1500
    assert len(np.unique(rows // 1000)) == 10
    assert np.mean(np.diff(rows) == 1) > 0.9
    assert (
        flags(shifted(table[10_000:], "total", 0.3 * (np.arange(1000) >= 500)), model).tolist()
        == [False] * 500 + [True] * 500
    )


def test_a_process_model_that_does_not_fit_together_is_refused(linked_model, tmp_path):
    terms = linked_model.scorer.process.terms.copy()
    terms["point"][0] = 99
    scorer = replace(linked_model.scorer, process=replace(linked_model.scorer.process, terms=terms))
    coilwarden.save_model(replace(linked_model, scorer=scorer), tmp_path / "bad.model")
    with pytest.raises(InputError, match="process model does not fit together"):
        coilwarden.load_model(tmp_path / "bad.model")


@pytest.mark.slow
def test_learning_needs_no_scipy_scikit_learn_or_pytorch(tmp_path):
    linked(300).write_csv(tmp_path / "rows.csv")
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['scipy', 'sklearn', 'torch'])); import coilwarden;"
        "assert coilwarden.learn('rows.csv').scorer.process"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.slow
def test_batadal(data):
    later = pl.read_csv(data / "processes" / "batadal_attacks_labelled.csv.gz", infer_schema_length=None)
    flagged = flags(later, coilwarden.learn(data / "other_plants" / "batadal_normal.csv.gz"))
    attacked = later["ATT_FLAG"].to_numpy() == 1
    assert flagged[attacked].mean() > 0.9
    assert flagged[~attacked].mean() < 0.015


def test_the_coverage_of_a_table_has_its_period(linked_model):
    later = linked(3000)[2000:]
    coverage = coilwarden.detect(later, linked_model).coverage
    assert [coverage.first_us, coverage.last_us] == [1e6 * later["time"][at] for at in (0, -1)]
