"""Figures, as SVG text."""

from __future__ import annotations

import io
import math
import unicodedata
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator, PercentFormatter

Result = dict[str, Any]
MAX_NAME_LETTERS = 26
MANY_CLASSES = 8  # with more, a figure needs the whole width of the page
# Okabe and Ito's colours, which stay distinct for colour-blind readers. Line styles keep them so in grey print.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
_STYLE: Any = {
    "font.size": 9,
    "text.parse_math": False,
    "svg.fonttype": "none",  # text stays text, so the viewer finds a font for any script
    "svg.hashsalt": "coilwarden",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "axes.prop_cycle": cycler(linestyle=["-", "--", "-.", ":"]) * cycler(color=_COLOURS),
}


def _svg(draw: Callable[..., Figure]) -> Callable[..., str]:
    @wraps(draw)
    def rendered(*arguments: Any) -> str:
        text = io.StringIO()
        # Matplotlib's own font only measures the text, so a script that it lacks is no reason to warn.
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
            draw(*arguments).savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
        return text.getvalue()

    return rendered


def _figure(width: float = 3.8, height: float = 3.5, columns: int = 1, **options: Any) -> tuple[Figure, Any]:
    figure = Figure((width, height), layout="constrained")
    return figure, figure.subplots(1, columns, **options)


def _short(name: str, letters: int) -> str:
    if any(unicodedata.east_asian_width(letter) == "W" for letter in name):
        letters //= 2
    end = letters // 3
    return name if len(name) <= letters else f"{name[: letters - end - 1]}…{name[-end:]}"


def short_names(names: list[str], letters: int = MAX_NAME_LETTERS) -> list[str]:
    """If two would read the same, all are numbered."""
    short = [_short(name, letters) for name in names]
    if len(set(short)) == len(set(names)):
        return short
    return [f"{number}. {name}" for number, name in enumerate(short, 1)]


@_svg
def confusion_matrix(result: Result) -> Figure:
    names = short_names(result["confusion"]["classes"])
    matrix = np.array(result["confusion"]["matrix"])
    shares = matrix / np.maximum(matrix.sum(1, keepdims=True), 1)
    counts = {place: f"{matrix[place]:.1f}".removesuffix(".0") for place in zip(*matrix.nonzero(), strict=True)}
    cell_inches = max(0.3, 0.08 + 0.065 * max(map(len, counts.values()), default=0))
    name_inches = 0.07 * max(map(len, names))
    side_inches = max(1.5, cell_inches * len(names))
    figure, axes = _figure(side_inches + 0.6 + name_inches, 0.8 * side_inches + 0.6 + 0.6 * name_inches)
    axes.pcolormesh(shares**0.5, cmap="Blues", vmin=0, vmax=1, edgecolor="white", linewidth=0.5)
    for (row, column), count in counts.items():
        colour = "white" if shares[row, column] > 0.35 else "black"
        axes.text(column + 0.5, row + 0.5, count, ha="center", va="center", color=colour, size=7)
    axes.set_xticks(np.arange(len(names)) + 0.5, names, rotation=35, ha="right", rotation_mode="anchor")
    axes.set_yticks(np.arange(len(names)) + 0.5, names)
    axes.set(xlabel="Verdict", ylabel="Truth", ylim=(len(names), 0), frame_on=False)
    axes.tick_params(length=0)
    return figure


@_svg
def class_curves(result: Result, kind: str) -> Figure:
    # Precision holds over each step of recall, as average precision takes it. A straight line would flatter it.
    area, xlabel, ylabel, drawstyle = {
        "roc": ("roc_auc", "False positive rate", "True positive rate", "default"),
        "precision_recall": ("average_precision", "Recall", "Precision", "steps-post"),
    }[kind]
    drawn = {name: measures for name, measures in result["per_class"].items() if measures["curves"]}
    if len(drawn) > MANY_CLASSES:
        figure, axes = _figure(9, max(3.8, 0.18 * math.ceil(len(drawn) / 2)))
        place: Any = {"loc": "outside right upper", "ncols": 2}
    else:
        figure, axes = _figure(3.8, 3.2 + 0.18 * len(drawn))
        place = {"loc": "outside lower center"}
    lines = [axes.plot(*each["curves"][kind], linewidth=1.3, drawstyle=drawstyle)[0] for each in drawn.values()]
    names = short_names(list(drawn))
    labels = [f"{name} {measures[area]:.3f}" for name, measures in zip(names, drawn.values(), strict=True)]
    figure.legend(lines, labels, fontsize=8, **place)
    axes.set(xlabel=xlabel, ylabel=ylabel, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return figure


@_svg
def training_curves(result: Result) -> Figure:
    figure, (loss, accuracy) = _figure(9, 2.9, 2)
    for history in (fold["history"] for fold in result["folds"] if "history" in fold):
        epochs, style = (
            np.arange(len(history)) + 1,
            {"linewidth": 1, "alpha": 0.8, "marker": "." if len(history) < 8 else ""},
        )
        (training,) = loss.plot(epochs, [epoch["loss"] for epoch in history], "--", color=_COLOURS[0], **style)
        (validation,) = loss.plot(
            epochs, [epoch["validation_loss"] for epoch in history], "-", color=_COLOURS[1], **style
        )
        accuracy.plot(epochs, [epoch["validation_accuracy"] for epoch in history], "-", color=_COLOURS[1], **style)
    loss.legend([training, validation], ["Training", "Validation"])
    for axes, label in ((loss, "Loss"), (accuracy, "Validation accuracy")):
        axes.set(xlabel="Epoch", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    accuracy.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


@_svg
def comparison(results: list[Result]) -> Figure:
    figure, panels = _figure(9, 0.9 + 0.3 * len(results), 2, sharey=True)
    for axes, key, label in zip(panels, ("accuracy", "macro_f1"), ("Accuracy", "Macro-F1"), strict=True):
        for row, result in enumerate(results):
            folds = [fold[key] for fold in result["folds"]]
            axes.plot(folds, [row] * len(folds), "o", color=_COLOURS[5], markersize=4, alpha=0.7)
            axes.plot(result[key], row, "D", color=_COLOURS[1] if result.get("leak") else "black", markersize=5)
        axes.set(xlabel=label, ylim=(len(results) - 0.5, -0.5))
        axes.grid(axis="y", color="#e5e5e5")
        axes.xaxis.set_major_locator(MaxNLocator(5))
    panels[0].xaxis.set_major_formatter(PercentFormatter(1))
    names = short_names([result["detector"] for result in results], 36)
    labels = [f"{name} (leaks)" if result.get("leak") else name for name, result in zip(names, results, strict=True)]
    panels[0].set_yticks(range(len(results)), labels)
    return figure


@_svg
def fold_sweep(series: dict[str, list[Result]]) -> Figure:
    figure, axes = _figure(9, 2.9)
    for name, results in series.items():
        folds, spread = [result["k"] for result in results], [result["spread"]["accuracy"]["std"] for result in results]
        axes.errorbar(folds, [result["accuracy"] for result in results], spread, marker="o", capsize=3, label=name)
    axes.set(xlabel="K", ylabel="Accuracy", xticks=folds)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()
    return figure
