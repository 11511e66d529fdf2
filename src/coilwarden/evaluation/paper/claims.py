"""Each claim of the paper beside what was measured. A comparison counts only if its training converged."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from coilwarden.evaluation.comparison import compare
from coilwarden.evaluation.paper.experiments import SWEPT_FOLDS
from coilwarden.evaluation.runs import Outcome
from coilwarden.tables.schema import Table

HOLDS, FAILS, NO_DIFFERENCE, UNCONVERGED = (
    "holds",
    "does not hold",
    "no clear difference",
    "inconclusive: not converged",
)
CLOSE_ENOUGH = 0.005  # of accuracy, to count a published figure as reached


@dataclass(frozen=True)
class Measured:
    table: Table
    outcomes: list[Outcome]
    result: dict[str, Any]

    @property
    def epoch_s(self) -> float:
        return float(np.mean([fold["training_cpu_s"] / len(fold["history"]) for fold in self.result["folds"]]))

    def mean(self, fact: str) -> float:
        return float(np.mean([fold[fact] for fold in self.result["folds"]]))


class _Judge:
    def __init__(self, measured: dict[str, Measured]) -> None:
        self._measured = measured

    def claim(self, claim: str, measured: str, verdict: str, *trained: str) -> dict[str, str]:
        converged = all(self._measured[key].result["converged"] for key in trained)
        return {"claim": claim, "measured": measured, "verdict": verdict if converged else UNCONVERGED}

    def reaches(self, claim: str, key: str, published: float) -> dict[str, str]:
        result = self._measured[key].result
        spread = result["spread"]["accuracy"]
        text = f"{result['accuracy']:.2%}" + f" (folds {spread['min']:.2%} to {spread['max']:.2%})" * (
            spread["std"] is not None
        )
        return self.claim(claim, text, HOLDS if result["accuracy"] >= published - CLOSE_ENOUGH else FAILS, key)

    def beats(self, claim: str, key: str, *rivals: str) -> dict[str, str]:
        """Judged on accuracy, as in the paper, against the strongest rival."""
        rival = max(rivals, key=lambda other: self._measured[other].result["accuracy"])
        mine, theirs = self._measured[key], self._measured[rival]
        gap = compare(mine.table, mine.outcomes, theirs.outcomes)["accuracy"]
        text = (
            f"{mine.result['accuracy']:.2%} against {theirs.result['accuracy']:.2%} ({theirs.result['detector']}): "
            f"{100 * gap['difference']:+.2f} points, 95% interval {100 * gap['low']:+.2f} to {100 * gap['high']:+.2f}"
        )
        return self.claim(
            claim, text, HOLDS if gap["low"] > 0 else FAILS if gap["high"] < 0 else NO_DIFFERENCE, key, rival
        )

    def ahead_on(self, claim: str, key: str, rival: str, name: str) -> dict[str, str]:
        mine, theirs = (self._measured[each].result["per_class"].get(name, {}).get("f1", 0) for each in (key, rival))
        verdict = NO_DIFFERENCE if abs(mine - theirs) < 0.01 else HOLDS if mine > theirs else FAILS
        return self.claim(claim, f"F1 {mine:.3f} against {theirs:.3f}", verdict, key, rival)

    def quicker(self, claim: str, mine_s: float, theirs_s: float, text: str) -> dict[str, str]:
        return self.claim(claim, text, HOLDS if mine_s < 0.95 * theirs_s else FAILS)


def judge_claims(measured: dict[str, Measured]) -> Iterator[dict[str, str]]:
    judge = _Judge(measured)
    if "paper" in measured:
        yield judge.reaches("97.7% on CICIDS-2017", "paper", 0.977)
        yield judge.beats("SMOTE-ENN helps", "k6", "k6-plain")
        yield judge.beats("K = 6 is best", "k6", *(f"k{folds}" for folds in SWEPT_FOLDS if folds != 6))
        alone = measured["single"].result["accuracy"]
        folds = measured["k6"].result["spread"]["accuracy"]
        text = f"{alone:.2%} on one split; the six folds give {folds['min']:.2%} to {folds['max']:.2%}"
        verdict = HOLDS if alone < folds["min"] else FAILS if alone > folds["max"] else NO_DIFFERENCE
        yield judge.claim("Accuracy falls without cross-validation", text, verdict, "k6", "single")
        yield judge.beats("Kernel 64 beats kernel 2", "k6", "kernel2")
        large_s, small_s = (measured[key].epoch_s for key in ("k6", "kernel2"))
        yield judge.quicker(
            "Kernel 64 trains faster", large_s, small_s, f"{large_s:.2f} CPU s an epoch against {small_s:.2f}"
        )
        attention = judge.beats("Self-attention does not help", "k6", "attention")
        yield attention | ({"verdict": HOLDS} if attention["verdict"] == NO_DIFFERENCE else {})
        yield judge.beats("Both halves are needed: it beats the CNN alone", "k6", "cnn")
        yield judge.beats("Both halves are needed: it beats the BiLSTM alone", "k6", "bilstm")
        for name in ("DoS", "PortScan"):
            yield judge.ahead_on(f"The BiLSTM beats the CNN on {name}", "bilstm", "cnn", name)
        cnn, bilstm = (measured[key].mean("scored_rows_per_cpu_s") for key in ("cnn", "bilstm"))
        yield judge.quicker(
            "The CNN detects faster than the BiLSTM",
            1 / cnn,
            1 / bilstm,
            f"{cnn:,.0f} rows per CPU s against {bilstm:,.0f}",
        )
        yield judge.beats("It beats an MLP", "k6", "mlp")
        yield judge.beats("It beats an LSTM", "k6", "lstm")
    if "gas" in measured:
        yield judge.reaches("85.5% on the gas pipeline, read as 8 classes", "gas", 0.855)
        yield judge.reaches("85.5% on the gas pipeline, read as normal against attack", "gas-binary", 0.855)
