"""An evaluation as sentences and tables of text. The terminal and the HTML report both show these."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from coilwarden.base.wording import counted

Summary = dict[str, Any]
MAX_LISTED_ATTACKS = 20


@dataclass(frozen=True)
class TextTable:
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""
    text_columns: int = 1  # the rest hold numbers


def _show(value: float | None, pattern: str) -> str:
    return "-" if value is None else format(value, pattern)


def count_text(count: float) -> str:
    """A mean over seeds need not be whole."""
    return f"{count:,.1f}".removesuffix(".0")


def _rate_text(rate: float | None) -> str:
    """With enough digits that only nothing reads as 0."""
    if rate is None:
        return "-"
    return np.format_float_positional(rate, precision=2, fractional=rate >= 1, trim="-")


def _with_spread(result: Summary, name: str, pattern: str) -> str:
    deviation = result["spread"][name]["std"]
    return format(result[name], pattern) + ("" if deviation is None else f" ± {deviation:{pattern}}")


def attacks_by_label(attacks: Summary) -> TextTable:
    rows = [[label, f"{each['found']:,}", f"{each['total']:,}"] for label, each in attacks["by_label"].items()]
    note = "An attack is found if something in it, or within a second of it, raised an alert."
    return TextTable("Attacks found, as detect judges them", ["Label", "Found", "Of"], rows, note)


def _attack_verdict(attacks: Summary) -> str:
    line = f"The baseline finds {attacks['found']:,} of {counted(attacks['total'], 'attack')}"
    if attacks["found"]:
        line += f", with a mean of {attacks['alerts_each']:.1f} alerts for each"
    false_alerts = counted(len(attacks["false_alerts"]), "alert")
    return f"{line}. Outside them it raises {false_alerts}, and {attacks['silences']:,} about silence."


def verdict(summary: Summary) -> list[str]:
    by_attack = [_attack_verdict(summary["attacks"])] if "attacks" in summary else []
    return by_attack + (_row_verdict(summary) if summary["results"] else [])


def are_mixed(results: list[Summary]) -> bool:
    """Whether some name classes and others only tell attack from normal."""
    return any("in_two_classes" in result for result in results)


def in_two_classes(result: Summary) -> Summary:
    return result | result.get("in_two_classes", {})


def _lead(pair: Summary, name: str) -> str:
    """Of the detector with this name, over the pair's other."""
    other = pair["second" if pair["first"] == name else "first"]
    gap = pair["accuracy"]
    task = " at telling attack from normal" if pair["two_classes"] else ""
    points = 100 * (gap["difference"] if pair["first"] == name else -gap["difference"])
    if not points:
        return f"It is level with {other}{task}."
    amount = f"{abs(points):.2f}" if abs(points) >= 0.005 else "less than 0.01"
    doubt = "" if gap["low"] > 0 or gap["high"] < 0 else ", which could be chance"
    return f"It is {amount} points {'ahead of' if points > 0 else 'behind'} {other}{task}{doubt}."


def _row_verdict(summary: Summary) -> list[str]:
    best = max(map(in_two_classes, summary["results"]), key=lambda result: result["accuracy"])
    name, alarms = best["detector"], best["false_alarm_rate"]
    lines = [
        f"{name} is right on {best['accuracy']:.2%} of {best['rows']:,} test rows, with macro-F1 {best['macro_f1']:.3f}"
        + ("." if alarms is None else f" and false alarms on {alarms:.2%} of the normal ones.")
        + f' Always answering "normal" scores {best["always_normal_accuracy"]:.2%}.'
    ]
    if (unknown := best["unknown"]) and not are_mixed(summary["results"]):
        lines.append(
            f"Accuracy goes by the likeliest known class. Unknown finds {count_text(unknown['added_attacks'])} more "
            f"attack rows, and causes {count_text(unknown['added_false_alarms'])} of the false alarms."
        )
    lines += [_lead(pair, name) for pair in summary["comparisons"] if name in (pair["first"], pair["second"])]
    if are_mixed(summary["results"]):
        lines.append("Beside a detector of anomalies, only attack or normal counts.")
    if (seeds := len(summary["split"]["seeds"])) > 1:
        lines.append(f"Counts are means over {seeds} seeds.")
    return [*lines, f"Split: {summary['split']['description']}."]


def cautions(summary: Summary) -> Iterator[str]:
    if not summary["results"]:
        return
    split = summary["split"]
    names_classes = not all(result["folds"][0].get("two_classes") for result in summary["results"])
    if split["classes_training_lacks"] and names_classes:
        yield f"Training lacks these classes, so they cannot be named: {', '.join(split['classes_training_lacks'])}."
    if split.get("detect_would_decline"):
        yield f"detect would decline this data. {split['detect_would_decline']}"
    for name, share in summary["audit"]["giveaway_columns"].items():
        caution = f"The column {name!r} gives the label away: alone it removes {share:.0%} of the errors of guessing."
        yield f"{caution} It was left out." if name in summary.get("left_out", ()) else caution
    for result in summary["results"]:
        if not result["converged"]:
            yield f"{result['detector']} had not converged, so its figures are inconclusive. Raise --epochs."


def audit_lines(summary: Summary) -> Iterator[str]:
    audit, split = summary["audit"], summary["split"]
    yield f"{audit['duplicate_rows']:,} of {audit['rows']:,} labelled rows are duplicates of another."
    yield f"{audit['conflicting_rows']:,} rows equal a row with a different label."
    if "test_rows" in split:
        yield f"{split['test_rows_also_in_training']:,} of {split['test_rows']:,} test rows equal a training row."
    if small := audit["small_classes"]:
        listed = ", ".join(f"{name} ({count})" for name, count in small.items())
        yield f"Classes too small for {split['folds']} folds: {listed}."
    if audit["strongest_column"]:
        name, share = audit["strongest_column"]
        yield f"The strongest single column is {name!r}: alone it removes {share:.0%} of the errors of guessing."


def overview(results: list[Summary], title: str = "Results") -> TextTable:
    rows = [
        [
            result["detector"],
            _with_spread(result, "accuracy", ".2%"),
            _with_spread(result, "macro_f1", ".3f"),
            _show(result["attack_recall"], ".2%"),
            _show(result["false_alarm_rate"], ".2%"),
            count_text(result["errors"]),
        ]
        for result in map(in_two_classes, results)
    ]
    notes = ["± is the standard deviation over folds and seeds."] * any(len(result["folds"]) > 1 for result in results)
    if are_mixed(results):
        naming = [f"{each['detector']} {each['accuracy']:.2%}" for each in results if "in_two_classes" in each]
        notes.append(f"Only attack or normal counts here. Accuracy at naming the class: {', '.join(naming)}.")
    notes += [
        f"Look-ahead of {result['detector']}: {result['look_ahead']}."
        for result in results
        if result["look_ahead"] != "none"
    ]
    return TextTable(
        title, ["Detector", "Accuracy", "Macro-F1", "Attacks found", "False alarms", "Errors"], rows, " ".join(notes)
    )


def per_class(result: Summary) -> TextTable:
    def row(name: str, measures: Summary) -> list[str]:
        figures = (
            _show(measures.get(key), ".4f") for key in ("precision", "recall", "f1", "roc_auc", "average_precision")
        )
        return [name, *figures, count_text(measures["support"]) if "support" in measures else ""]

    averages = {"Macro average": "macro", "Weighted average": "weighted", "Attack or normal": "attack_or_normal"}
    rows = [row(*item) for item in result["per_class"].items()] + [
        row(name, result[key]) for name, key in averages.items()
    ]
    return TextTable(
        f"{result['detector']}, by class",
        ["Class", "Precision", "Recall", "F1", "ROC-AUC", "Avg. precision", "Rows"],
        rows,
    )


def confusion(result: Summary) -> TextTable:
    names, matrix = result["confusion"]["classes"], result["confusion"]["matrix"]
    rows = [[name, *map(count_text, counts)] for name, counts in zip(names, matrix, strict=True)]
    return TextTable(f"{result['detector']}, truth down and verdict across", ["", *names], rows)


def _episodes(results: list[Summary]) -> TextTable:
    unit = "s" if any(result["episodes"]["median_delay_s"] is not None for result in results) else "rows"
    rows = []
    for result in results:
        episodes = result["episodes"]
        rows.append(
            [
                result["detector"],
                count_text(episodes["found"]),
                count_text(episodes["missed"]),
                _show(episodes[f"median_delay_{unit}"], ",.1f"),
                _show(episodes[f"p90_delay_{unit}"], ",.1f"),
                count_text(episodes["false_incidents"]),
                _rate_text(episodes["false_incidents_per_day"]),
            ]
        )
    delays = [f"Median delay, {unit}", f"90% within, {unit}"]
    header = ["Detector", "Found", "Missed", *delays, "False incidents", "False incidents a day"]
    note = "The delay runs to the first flagged record, and leaves out look-ahead."
    return TextTable("Attack episodes", header, rows, note)


def _by_attack(result: Summary) -> TextTable:
    attacks = result["episodes"]["attacks"]
    attacks = [attack for attack in attacks if attack["seed"] == attacks[0]["seed"]]
    rows = [
        [
            attack["class"],
            f"{attack['first_row']:,} to {attack['last_row']:,}",
            "yes" if attack["found"] else "no",
            _show(attack["delay_rows"], ","),
            _show(attack["delay_s"], ",.1f"),
            f"{attack['share_covered']:.1%}",
        ]
        for attack in attacks[:MAX_LISTED_ATTACKS]
    ]
    total = len(result["episodes"]["attacks"])
    note = f"The first {len(rows)}, of one seed. --json has all {total:,}." if len(rows) < total else ""
    header = ["Class", "Rows", "Found", "Delay, rows", "Delay, s", "Covered"]
    return TextTable(f"{result['detector']}, by attack", header, rows, note, 3)


def _unknown(results: list[Summary]) -> TextTable:
    counts = {
        "Rows called Unknown": "rows",
        "Attack rows that only it finds": "added_attacks",
        "False alarms that it adds": "added_false_alarms",
        "Attack rows that lose their right class": "renamed_attacks",
        "Errors, if Unknown is always wrong": "errors",
    }
    rows = [[title, *(count_text(each["unknown"][key]) for each in results)] for title, key in counts.items()]
    rows.append(["Errors on the likeliest known class", *(count_text(each["errors"]) for each in results)])
    return TextTable("The verdict Unknown", ["", *(result["detector"] for result in results)], rows)


def _attack_or_normal(results: list[Summary]) -> TextTable:
    named = {"Accuracy": "accuracy", "MCC": "mcc", "ROC-AUC": "roc_auc", "Average precision": "average_precision"}
    figures = {title: [result["attack_or_normal"][key] for result in results] for title, key in named.items()}
    in_time = [result["time_aware"] for result in results]
    if all(in_time):
        figures["BATADAL's S"] = [each["batadal_s"] for each in in_time]
        for title, key in (("eTaPR", "etapr"), ("Affiliation", "affiliation")):
            for word in ("precision", "recall", "F1"):
                figures[f"{title} {word}"] = [each[key][word.lower()] for each in in_time]
    rows = [[title, *(_show(value, ".3f") for value in values)] for title, values in figures.items()]
    return TextTable("Attack or normal", ["Measure", *(result["detector"] for result in results)], rows)


def further_tables(summary: Summary) -> Iterator[TextTable]:
    def gap(measure: Summary, scale: int, digits: int) -> str:
        return "{:+.{d}f} ({:+.{d}f} to {:+.{d}f})".format(
            *(scale * measure[key] for key in ("difference", "low", "high")), d=digits
        )

    results = summary["results"]
    if summary["comparisons"]:
        rows = [
            [p["first"], p["second"], gap(p["accuracy"], 100, 2), gap(p["macro_f1"], 1, 3)]
            for p in summary["comparisons"]
        ]
        note = "Paired on the same rows, with 95% bootstrap intervals."
        if any(pair["two_classes"] for pair in summary["comparisons"]):
            note += " Beside a baseline, only attack or normal counts."
        yield TextTable("Differences", ["Detector", "Less", "Accuracy, points", "Macro-F1"], rows, note, 2)
    if any(result["unknown"] for result in results):
        yield _unknown([result for result in results if result["unknown"]])
    yield _attack_or_normal(results)
    if results[0]["episodes"]:
        yield _episodes(results)
        yield from (_by_attack(result) for result in results if result["episodes"]["attacks"])
    if any(r["folds"][0].get("two_classes") for r in results) and results[0]["recall_by_class"]:
        rows = [
            [name, *(f"{r['recall_by_class'][name]:.1%}" for r in results)] for name in results[0]["recall_by_class"]
        ]
        rows.append(["Mean", *(f"{r['mean_recall']:.1%}" for r in results)])
        note = "A detector of anomalies names no class, so its other figures are for two classes: normal and anomaly."
        yield TextTable("Attacks found, by class", ["Class", *(r["detector"] for r in results)], rows, note)
    if "unseen" in results[0]:
        rows = [[name, *(f"{r['unseen'][name]['recall']:.1%}" for r in results)] for name in results[0]["unseen"]]
        rows.append(["Mean", *(f"{r['unseen_mean_recall']:.1%}" for r in results)])
        note = "The share of a class's rows that a model trained without that class calls an attack or Unknown."
        yield TextTable("Recall on unseen attacks", ["Class left out", *(r["detector"] for r in results)], rows, note)
