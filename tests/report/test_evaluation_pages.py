import re

import numpy as np
import polars as pl
import pytest

from coilwarden.evaluation.runs import Outcome
from coilwarden.evaluation.study import summarise
from coilwarden.report import pages, plots, tables
from coilwarden.tables.reader import read_table
from coilwarden.tables.schema import ColumnOptions
from coilwarden.tables.sources import open_sources
from coilwarden.tables.tally import Tally

SPLIT = {"name": "shuffled", "seeds": [0], "description": "by hand"}


def table_of(labels):
    frame = pl.DataFrame({"x": np.random.default_rng(0).normal(size=len(labels)), "label": labels})
    with open_sources(frame, Tally()) as sources:
        return read_table(sources, ColumnOptions(), Tally())


def outcome(verdicts, classes, **facts):
    rows = np.arange(len(verdicts))
    return [Outcome(rows, verdicts, 1.0 * (verdicts > 0), np.eye(classes)[verdicts], {"look_ahead": "none"} | facts)]


@pytest.fixture(scope="module")
def alike():
    """Trees find every attack but cannot tell the two apart. The baseline misses 20 of 400 rows."""
    table = table_of(["normal"] * 200 + ["one", "other"] * 100)
    is_attack = (table.labels > 0).astype(np.int64)
    missing = np.where(np.arange(400) < 380, is_attack, 0)
    outcomes = {"trees": outcome(is_attack, 3), "baseline": outcome(missing, 2, two_classes=True)}
    return summarise(table, outcomes, SPLIT).summary


def test_beside_a_baseline_the_better_at_two_classes_is_ahead(alike):
    first, second, *_ = tables.verdict(alike)
    assert first.startswith("trees is right on 100.00%")
    assert second.startswith("It is 5.00 points ahead of baseline")


def test_a_column_never_mixes_two_classes_with_more(alike):
    overview = tables.overview(alike["results"])
    assert [row[1] for row in overview.rows] == ["100.00%", "95.00%"]
    assert "trees 75.00%" in overview.note


def test_a_tie():
    table = table_of(["normal", "attack"] * 50)
    summary = summarise(table, {"a": outcome(table.labels, 2), "b": outcome(table.labels, 2)}, SPLIT).summary
    assert tables.verdict(summary)[1] == "It is level with b."


def test_one_class_and_one_epoch_get_words_and_no_empty_plots(alike):
    result = alike["results"][0]
    no_curves = {name: each | {"curves": None} for name, each in result["per_class"].items()}
    section = pages._details("", "", result | {"per_class": no_curves, "folds": [{"history": [{}]}]})
    assert [plot.name for plot in section.plots] == ["-confusion"]
    assert len(section.points) == 2


def curves_of(names):
    measures = {"curves": {"precision_recall": [[1, 0], [0.02, 1]]}, "average_precision": 0.02}
    return {"per_class": dict.fromkeys(names, measures)}


def test_precision_holds_over_each_step_of_recall():
    (line,) = plots.class_curves.__wrapped__(curves_of(["attack"]), "precision_recall").axes[0].lines
    recall, precision = line.get_path().vertices.T
    assert abs(np.trapezoid(precision, recall)) == pytest.approx(0.02)


def test_a_legend_names_every_class_in_any_script():
    names = [f"攻击 {number}" for number in range(25)]
    assert re.findall(r">(攻击 \d+) 0.020<", plots.class_curves(curves_of(names), "precision_recall")) == names


def test_long_names_stay_distinct():
    assert len(set(plots.short_names([f"{'a' * 40}{letter}{'b' * 40}" for letter in "xy"]))) == 2
