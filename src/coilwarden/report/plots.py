"""Figures, as SVG text."""

from __future__ import annotations

import io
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
# Okabe and Ito's colours, which stay distinct for colour-blind readers. Line styles keep them so in grey print.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
_STYLE: Any = {
    "font.size": 9,
    "text.parse_math": False,
    "svg.hashsalt": "coilwarden",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "axes.prop_cycle": cycler(color=_COLOURS * 3, linestyle=["-", "--", "-."] * 8),
}


def _svg(draw: Callable[..., Figure]) -> Callable[..., str]:
    @wraps(draw)
    def rendered(*arguments: Any) -> str:
        text = io.StringIO()
        # A class name in a script that the font lacks is no reason to warn: the tables show it.
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
            draw(*arguments).savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
        return text.getvalue()

    return rendered


def _figure(width: float = 3.8, height: float = 3.5, columns: int = 1, **options: Any) -> tuple[Figure, Any]:
    figure = Figure((width, height), layout="constrained")
    return figure, figure.subplots(1, columns, **options)


def _short(name: str, letters: int = MAX_NAME_LETTERS) -> str:
    return name if len(name) <= letters else name[: letters - 1] + "…"


@_svg
def confusion_matrix(result: Result) -> Figure:
    names, matrix = [_short(name) for name in result["confusion"]["classes"]], np.array(result["confusion"]["matrix"])
    shares = matrix / np.maximum(matrix.sum(1, keepdims=True), 1)
    side = min(9, 1.4 + 0.36 * len(names))
    figure, axes = _figure(side, side * 0.9)
    axes.pcolormesh(shares**0.5, cmap="Blues", vmin=0, vmax=1, edgecolor="white", linewidth=0.5)
    for row, column in zip(*matrix.nonzero(), strict=True):
        colour = "white" if shares[row, column] > 0.35 else "black"
        axes.text(
            column + 0.5,
            row + 0.5,
            f"{matrix[row, column]:.1f}".removesuffix(".0"),
            ha="center",
            va="center",
            color=colour,
            size=min(7, 110 / len(names)),
        )
    axes.set_xticks(np.arange(len(names)) + 0.5, names, rotation=35, ha="right", rotation_mode="anchor")
    axes.set_yticks(np.arange(len(names)) + 0.5, names)
    axes.set(xlabel="Verdict", ylabel="Truth", ylim=(len(names), 0), frame_on=False)
    axes.tick_params(length=0)
    return figure


@_svg
def class_curves(result: Result, kind: str) -> Figure:
    area, xlabel, ylabel = {
        "roc": ("roc_auc", "False positive rate", "True positive rate"),
        "precision_recall": ("average_precision", "Recall", "Precision"),
    }[kind]
    figure, axes = _figure()
    drawn = {name: measures for name, measures in result["per_class"].items() if measures["curves"]}
    lines = [axes.plot(*measures["curves"][kind], linewidth=1.3)[0] for measures in drawn.values()]
    labels = [f"{_short(name)} {measures[area]:.3f}" for name, measures in drawn.items()]
    axes.legend(
        lines[:16],
        labels[:16],
        loc="lower right" if kind == "roc" else "lower left",
        fontsize=8,
        frameon=True,
        edgecolor="none",
    )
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
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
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
    panels[0].set_yticks(
        range(len(results)), [_short(r["detector"], 36) + " (leaks)" * bool(r.get("leak")) for r in results]
    )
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
