"""Each claim of the paper beside what was measured. A comparison counts only if its training converged."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import t as student
from sklearn.metrics import precision_recall_fscore_support

from coilwarden.base.arrays import Array
from coilwarden.evaluation.comparison import compare
from coilwarden.evaluation.runs import Outcome
from coilwarden.tables.schema import Table

HOLDS = "holds"
FAILS = "does not hold"
NO_DIFFERENCE = "no clear difference"
UNCONVERGED = "inconclusive: not converged"
CLOSE_ENOUGH = 0.005  # of accuracy, to count a published figure as reached
POOR_F1 = 0.5
_SCORES = ("precision", "recall", "F1")


@dataclass(frozen=True)
class Measured:
    table: Table
    outcomes: list[Outcome]
    result: dict[str, Any]

    @property
    def epoch_s(self) -> float:
        return float(np.mean([fold["training_cpu_s"] / len(fold["history"]) for fold in self.result["folds"]]))

    def each_run(self, fact: str) -> Array:
        return np.array([fold[fact] for fold in self.result["folds"]])

    def scores(self, only: str | None = None) -> dict[str, Array]:
        """Each run's precision, recall and F1: of one class, or of all weighted by their rows."""
        labels = None if only is None else [self.table.classes.names.index(only)]
        runs = [
            precision_recall_fscore_support(
                self.table.labels[each.rows], each.verdicts, labels=labels, average="weighted", zero_division=0
            )[: len(_SCORES)]
            for each in self.outcomes
        ]
        return dict(zip(_SCORES, np.transpose(runs), strict=True))


@dataclass(frozen=True)
class Gap:
    """A difference between two shares, with its 95% interval."""

    difference: float
    low: float
    high: float

    @classmethod
    def between(cls, mine: Array, theirs: Array) -> Gap:
        """Welch's interval. A bootstrap of three runs would be far too narrow."""
        difference = float(mine.mean() - theirs.mean())
        variances = np.array([runs.var(ddof=1) / len(runs) for runs in (mine, theirs)])
        if not variances.any():
            return cls(difference, difference, difference)
        freedom = variances.sum() ** 2 / (variances**2 / [len(mine) - 1, len(theirs) - 1]).sum()
        margin = float(student.ppf(0.975, freedom) * np.sqrt(variances.sum()))
        return cls(difference, difference - margin, difference + margin)

    @property
    def verdict(self) -> str:
        if self.low > 0:
            return HOLDS
        return FAILS if self.high < 0 else NO_DIFFERENCE

    def __str__(self) -> str:
        text = f"{100 * self.difference:+.1f} points ({100 * self.low:+.1f} to {100 * self.high:+.1f})"
        return f"{text}, which rules out a lead above {100 * self.high:.1f}" if self.verdict == NO_DIFFERENCE else text


@dataclass(frozen=True)
class _Ruling:
    measured: str
    verdict: str
    rests_on: tuple[Measured, ...] = ()  # the experiments that must have converged


def _reaches(run: Measured, published: float) -> _Ruling:
    accuracy, spread = run.result["accuracy"], run.result["spread"]["accuracy"]
    text = f"{accuracy:.2%}"
    if spread["std"] is not None:
        text += f" (folds {spread['min']:.2%} to {spread['max']:.2%})"
    return _Ruling(text, HOLDS if accuracy >= published - CLOSE_ENOUGH else FAILS, (run,))


def _leads(mine: Measured, theirs: Measured, gap: Gap) -> _Ruling:
    text = f"{mine.result['accuracy']:.1%} against {theirs.result['accuracy']:.1%}: {gap}"
    return _Ruling(text, gap.verdict, (mine, theirs))


def _leads_over_seeds(mine: Measured, theirs: Measured) -> _Ruling:
    return _leads(mine, theirs, Gap.between(mine.each_run("accuracy"), theirs.each_run("accuracy")))


def _leads_over_folds(mine: Measured, theirs: Measured) -> _Ruling:
    return _leads(mine, theirs, Gap(**compare(mine.table, mine.outcomes, theirs.outcomes)["accuracy"]))


def _leads_in_every_score(mine: Measured, theirs: Measured) -> _Ruling:
    rivals = theirs.scores()
    gaps = {name: Gap.between(runs, rivals[name]) for name, runs in mine.scores().items()}
    worst = min((gap.verdict for gap in gaps.values()), key=(FAILS, NO_DIFFERENCE, HOLDS).index)
    return _Ruling("; ".join(f"{name} {gap}" for name, gap in gaps.items()), worst, (mine, theirs))


def _leads_on_class(mine: Measured, theirs: Measured, name: str) -> _Ruling:
    own, rival = (each.scores(name)["F1"] for each in (mine, theirs))
    gap = Gap.between(own, rival)
    return _Ruling(f"F1 {own.mean():.1%} against {rival.mean():.1%}: {gap}", gap.verdict, (mine, theirs))


def _trains_faster(mine: Measured, theirs: Measured) -> _Ruling:
    text = f"{mine.epoch_s:.2f} CPU s an epoch against {theirs.epoch_s:.2f}"
    return _Ruling(text, HOLDS if mine.epoch_s < 0.95 * theirs.epoch_s else FAILS)


def _detects_faster(mine: Measured, theirs: Measured) -> _Ruling:
    own, rival = (each.each_run("scored_rows_per_cpu_s").mean() for each in (mine, theirs))
    return _Ruling(f"{own:,.0f} rows per CPU s against {rival:,.0f}", HOLDS if 0.95 * own > rival else FAILS)


def _misses_some_attacks(run: Measured) -> _Ruling:
    attacks = run.table.classes.names[run.table.classes.normal_count :]
    poor = [name for name, scores in run.result["per_class"].items() if name in attacks and scores["f1"] < POOR_F1]
    return _Ruling(f"F1 is under {POOR_F1} for {', '.join(poor) or 'none'}", HOLDS if poor else FAILS, (run,))


def _on_flows(runs: dict[str, Measured]) -> Iterator[tuple[str, str, _Ruling]]:
    recipe, cnn, bilstm = runs["recipe"], runs["cnn"], runs["bilstm"]
    yield "Abstract; Figs. 6-8", "97.7% on CICIDS-2017", _reaches(runs["paper"], 0.977)
    yield "Fig. 4", "SMOTE-ENN helps", _leads_over_seeds(recipe, runs["plain"])
    yield "Fig. 4", "K = 6 beats K = 2", _leads_over_seeds(recipe, runs["two-folds"])
    yield "Fig. 4", "K = 6 beats K = 10", _leads_over_seeds(recipe, runs["ten-folds"])
    yield "Fig. 5", "Accuracy falls without cross-validation", _leads_over_seeds(recipe, runs["single"])
    yield "Fig. 5", "Kernel 64 beats kernel 2", _leads_over_folds(runs["k6"], runs["kernel2"])
    yield "Section 4.1", "Kernel 64 trains faster", _trains_faster(runs["k6"], runs["kernel2"])
    yield "Fig. 5", "It is better without self-attention", _leads_over_folds(runs["k6"], runs["attention"])
    yield "Table 6", "It beats an MLP", _leads_in_every_score(recipe, runs["mlp"])
    yield "Table 6", "It beats an LSTM", _leads_in_every_score(recipe, runs["lstm"])
    yield "Fig. 9", "It beats the CNN alone", _leads_over_seeds(recipe, cnn)
    yield "Fig. 9", "It beats the BiLSTM alone", _leads_over_seeds(recipe, bilstm)
    for name in ("DoS", "PortScan"):
        if name in cnn.table.classes.names:
            yield "Tables 7-8", f"The BiLSTM beats the CNN on {name}", _leads_on_class(bilstm, cnn, name)
    yield "Tables 7-8", "The CNN detects faster than the BiLSTM", _detects_faster(cnn, bilstm)


def _on_gas(runs: dict[str, Measured]) -> Iterator[tuple[str, str, _Ruling]]:
    yield "Abstract; Table 9", "85.5% on the gas pipeline, read as 8 classes", _reaches(runs["gas"], 0.855)
    yield "Table 9; Fig. 10", "Some of its attacks are identified poorly", _misses_some_attacks(runs["gas"])
    yield "Abstract; Fig. 11", "85.5% on the gas pipeline, read as 2 classes", _reaches(runs["gas-binary"], 0.855)


def judge_claims(measured: dict[str, Measured]) -> Iterator[dict[str, str]]:
    for key, claims in (("paper", _on_flows), ("gas", _on_gas)):
        if key not in measured:
            continue
        for source, claim, ruling in claims(measured):
            converged = all(each.result["converged"] for each in ruling.rests_on)
            verdict = ruling.verdict if converged else UNCONVERGED
            yield {"claim": claim, "source": source, "measured": ruling.measured, "verdict": verdict}
