"""A reproduction of Wang et al. 2024 as tables of text. The terminal and the HTML report both show these."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from statistics import mode

from coilwarden.report.tables import Summary, TextTable, overview, per_class

_TABLE_6_KEYS = ("paper", "recipe", "mlp", "lstm", "cnn", "bilstm")
_BY_CLASS = {"cnn": "Tables 7-8", "bilstm": "Tables 7-8", "gas": "Table 9", "gas-plain": "Table 9"}


def claims(summary: Summary) -> TextTable:
    rows = [[claim["source"], claim["claim"], claim["measured"], claim["verdict"]] for claim in summary["claims"]]
    note = "Brackets after a difference hold its 95% interval."
    return TextTable("The paper's claims", ["Where", "Claim", "Measured", "Verdict"], rows, note, 4)


def _name(result: Summary) -> str:
    name = result["detector"]
    if result["leak"]:
        name += f" (LEAKS: {result['leak']})"
    if not result["converged"]:
        name += " (not converged)"
    return name


def experiments(summary: Summary) -> Iterator[TextTable]:
    """One table for each version of the data."""
    for data in dict.fromkeys(result["data"] for result in summary["results"]):
        results = [result for result in summary["results"] if result["data"] == data]
        table = overview(results)
        for row, result in zip(table.rows, results, strict=True):
            row[0] = _name(result)
        note = f"Split, unless the name says otherwise: {mode(result['split'] for result in results)}. {table.note}"
        title = f"{data} ({results[0]['data_rows']:,} rows)"
        yield TextTable(title, ["Experiment", *table.header[1:]], table.rows, note)


def _resampling(result: Summary) -> TextTable:
    counts = result["folds"][0]["resampling"]
    names = [name for name in result["confusion"]["classes"] if name in counts["input"]]
    rows = [[name, *(f"{counts[stage][name]:,}" for stage in ("input", "smote", "enn"))] for name in names]
    title = f"Table 4: training rows after resampling. {result['data']}"
    note = "Of the first fold, less the seventh that is kept for validation."
    return TextTable(title, ["Class", "Before", "After SMOTE", "After ENN"], rows, note)


def _precision_and_recall(results: list[Summary]) -> TextTable:
    rows = []
    for result in results:
        name = f"{_name(result)}, on all rows" if result["key"] == "paper" else _name(result)
        averages = result["weighted"], result["macro"]
        rows.append([name, *(f"{each[score]:.3f}" for each in averages for score in ("precision", "recall", "f1"))])
    header = ["Experiment", "Precision", "Recall", "F1", "Macro precision", "Macro recall", "Macro-F1"]
    note = "The first three weight each class by its rows. Unless a name says otherwise, it was trained on the sample."
    return TextTable("Table 6: precision, recall and F1 on CICIDS-2017", header, rows, note)


def numbered(summary: Summary) -> Iterator[TextTable]:
    """Our counterparts of the paper's tables, under its numbers."""
    results = {result["key"]: result for result in summary["results"]}
    yield from (_resampling(results[key]) for key in ("paper", "gas") if key in results)
    if "paper" in results:
        yield _precision_and_recall([results[key] for key in _TABLE_6_KEYS])
    for key, number in _BY_CLASS.items():
        if result := results.get(key):
            yield replace(per_class(result), title=f"{number}: {_name(result)}, by class. {result['data']}")
