import json

import numpy as np
import pytest
from scipy.stats import ttest_ind

import coilwarden
from coilwarden import InputError, Records
from coilwarden.api import reproduce as reproduction
from coilwarden.evaluation.metrics import measure
from coilwarden.evaluation.paper import claims, experiments, samples
from coilwarden.evaluation.runs import Outcome
from coilwarden.tables.schema import Classes, Column, Schema, Table

TINY = samples.Scale(100, 400, 200, 3000, epochs=1, gas_whole=200, gas_whole_epochs=1)


@pytest.fixture
def table():
    """Three classes, in which many rows repeat."""
    values = np.random.default_rng(0).integers(30, size=(900, 2)).astype(np.float32)
    schema = Schema(features=[Column("a"), Column("b")])
    return Table(schema, Classes(["Normal", "DoS", "Scan"], 1), Records.of(values), values[:, 0].astype(int) % 3)


@pytest.mark.parametrize("counts", [(3, 3), (2, 7)])
def test_the_interval_over_seeds_is_welchs(counts):
    rng = np.random.default_rng(0)
    mine, theirs = (rng.random(count) for count in counts)
    gap = claims.Gap.between(mine, theirs)
    assert (gap.low, gap.high) == pytest.approx(ttest_ind(mine, theirs, equal_var=False).confidence_interval())


@pytest.mark.parametrize(
    ("mine", "verdict"),
    [([0.90, 0.91, 0.92], claims.HOLDS), ([0.1, 0.5, 0.95], claims.NO_DIFFERENCE), ([0.2, 0.2, 0.2], claims.FAILS)],
)
def test_a_lead_counts_only_if_its_interval_is_clear_of_zero(mine, verdict):
    assert claims.Gap.between(np.array(mine), np.full(3, 0.5)).verdict == verdict


def test_an_unclear_difference_says_what_it_rules_out():
    assert str(claims.Gap(-0.012, -0.05, 0.008)) == "-1.2 points (-5.0 to +0.8), which rules out a lead above 0.8"


def test_the_claims_use_the_scores_that_the_tables_show(table):
    verdicts = np.random.default_rng(1).integers(3, size=len(table))
    outcomes = [Outcome.without_probabilities(np.arange(len(table)), verdicts, verdicts.clip(max=1), 3, {})]
    result = measure("", table, outcomes)
    run = claims.Measured(table, outcomes, result)
    assert [runs[0] for runs in run.scores().values()] == pytest.approx(list(result["weighted"].values()))
    assert run.scores("DoS")["F1"][0] == pytest.approx(result["per_class"]["DoS"]["f1"])


def test_a_repeated_experiment_is_never_tested_on_a_row_that_it_trained_on(table):
    tables = samples.prepare_flows(table, TINY, 0)
    recipe = next(each for each in experiments.EXPERIMENTS if each.key == "recipe")
    split, jobs = experiments.plan(recipe, tables, TINY, [4, 5, 6])
    assert [fold.seed for fold in split.folds] == [4, 5, 6]
    for job, fold in zip(jobs, split.folds, strict=True):
        trained, tested = (set(map(tuple, job.table.records.values[rows])) for rows in (fold.train, fold.test))
        assert not trained & tested
        assert len(fold.test) > len(tables["flows"])


def test_one_seed_is_refused(tmp_path):
    with pytest.raises(InputError, match="--seeds must lie between 2"):
        coilwarden.reproduce(out=tmp_path, gas="gas.csv", seeds=1)


@pytest.mark.slow
def test_reproduce_runs_every_experiment_and_resumes(data, tmp_path, monkeypatch):
    monkeypatch.setattr(reproduction, "QUICK", TINY)
    sources = {"cicids": data / "cicids2017" / "flows.csv.gz", "gas": data / "gas_pipeline" / "IanArffDataset.csv.gz"}
    summary = coilwarden.reproduce(out=tmp_path, quick=True, seeds=2, **sources)
    assert [result["key"] for result in summary["results"]] == [each.key for each in experiments.EXPERIMENTS]
    assert summary["claims"][0]["verdict"] == claims.UNCONVERGED
    assert json.loads((tmp_path / "results.json").read_text())["claims"][1]["source"] == "Fig. 4"
    counts = summary["results"][0]["folds"][0]["resampling"]
    assert set(counts["smote"].values()) == {counts["input"]["BENIGN"]}
    page = (tmp_path / "report.html").read_text()
    for text in ("LEAKS: weights carried", "Table 4: ", "Table 6: ", "Tables 7-8: ", "Table 9: "):
        assert text in page

    lost, *kept = sorted((tmp_path / "runs").iterdir())
    lost.unlink()
    written = [path.stat().st_mtime_ns for path in kept]
    resumed = coilwarden.reproduce(out=tmp_path, quick=True, seeds=2, **sources)
    assert [each["accuracy"] for each in resumed["results"]] == [each["accuracy"] for each in summary["results"]]
    assert lost.exists()
    assert [path.stat().st_mtime_ns for path in kept] == written
