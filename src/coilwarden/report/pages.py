"""Reports: single HTML files that load nothing and run no script."""

from __future__ import annotations

import base64
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from coilwarden.base.files import write_text
from coilwarden.report import paper_tables, plots, tables
from coilwarden.report.incident_pages import templates
from coilwarden.report.tables import Summary, TextTable

_DETAILED = (
    "paper",
    "hybrid",
    "cnn",
    "bilstm",
    "gas",
    "gas-binary",
    "gas-hybrid",
)  # experiments with figures of their own


@dataclass(frozen=True)
class Plot:
    name: str
    caption: str
    svg: str
    wide: bool = False

    @property
    def uri(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg.encode()).decode()


@dataclass(frozen=True)
class Section:
    title: str
    tables: list[TextTable] = field(default_factory=list)
    plots: list[Plot] = field(default_factory=list)
    points: list[str] = field(default_factory=list)


def _details(title: str, name: str, result: Summary) -> Section:
    is_wide = len(result["confusion"]["classes"]) > plots.MANY_CLASSES
    caption = "Confusion matrix. Shading is the share of each true class."
    figures = [Plot(f"{name}-confusion", caption, plots.confusion_matrix(result), is_wide)]
    points = []
    if any(measures["curves"] for measures in result["per_class"].values()):
        caption = "ROC curves, each class against the rest, with their areas."
        figures.append(Plot(f"{name}-roc", caption, plots.class_curves(result, "roc"), is_wide))
        caption = "Precision against recall, with average precision."
        figures.append(
            Plot(f"{name}-precision-recall", caption, plots.class_curves(result, "precision_recall"), is_wide)
        )
    else:
        points.append("The test rows are all of one class, so there are no curves to draw.")
    epochs = max(len(fold.get("history", ())) for fold in result["folds"])
    if epochs > 1:
        caption = "Training of the network, a line for each fold."
        figures.append(Plot(f"{name}-training", caption, plots.training_curves(result), True))
    elif epochs:
        points.append("The network trained for one epoch, so there is no training curve to draw.")
    return Section(title, [tables.per_class(result)], figures, points)


def _comparison(name: str, results: list[Summary]) -> list[Plot]:
    caption = "Diamonds are all test rows together, and dots single folds."
    if tables.are_mixed(results):
        caption += " Only attack or normal counts, for every detector."
        results = list(map(tables.in_two_classes, results))
    return [Plot(name, caption, plots.comparison(results), True)] if len(results) > 1 else []


def _write(
    title: str,
    verdict: list[str],
    cautions: list[str],
    sections: list[Section],
    facts: Summary,
    page: Path | None,
    figures: Path | None,
) -> None:
    if page:
        template = templates().get_template("evaluation.html")
        write_text(
            page, template.render(title=title, verdict=verdict, cautions=cautions, sections=sections, facts=facts)
        )
    if figures:
        figures.mkdir(parents=True, exist_ok=True)
        for plot in (plot for section in sections for plot in section.plots):
            write_text(figures / f"{plot.name}.svg", plot.svg)


def _provenance(summary: Summary) -> Summary:
    return {"Command": summary["command"], "Versions": ", ".join(map(" ".join, summary["versions"].items()))}


def write_evaluation(summary: Summary, page: Path | None, figures: Path | None) -> None:
    results = summary["results"]
    sections = [Section("Attacks", [tables.attacks_by_label(summary["attacks"])])] if "attacks" in summary else []
    if not results:
        _write("Evaluation", tables.verdict(summary), [], sections, _provenance(summary), page, figures)
        return
    overview = [tables.overview(results), *tables.further_tables(summary)]
    sections.append(Section("Summary", overview, _comparison("comparison", results)))
    for number, result in enumerate(results, 1):
        name = f"{number}-" + re.sub(r"\W+", "-", Path(result["detector"]).name, flags=re.ASCII)[:40]
        sections.append(_details(result["detector"], name, result))
    sections.append(Section("Audit of the data", points=list(tables.audit_lines(summary))))
    facts = {
        "Data SHA-256": summary["data_sha256"],
        **({"Test data SHA-256": summary["test_sha256"]} if "test_sha256" in summary else {}),
        "Seeds": ", ".join(map(str, summary["split"]["seeds"])),
        **_provenance(summary),
    }
    _write("Evaluation", tables.verdict(summary), list(tables.cautions(summary)), sections, facts, page, figures)


def write_reproduction(summary: Summary, page: Path, figures: Path) -> None:
    results = {result["key"]: result for result in summary["results"]}
    counts = Counter(claim["verdict"] for claim in summary["claims"])
    headline = [
        f"{results[ours]['data'].partition(',')[0]}: the paper's recipe scores {results[key]['accuracy']:.1%} "
        f"against the published {published}, and {results[ours]['detector']} scores {results[ours]['accuracy']:.1%}."
        for key, ours, published in (("paper", "hybrid", "97.7%"), ("gas", "gas-hybrid", "85.5%"))
        if key in results
    ]
    verdict = [
        " ".join(headline),
        f"{len(summary['claims'])} claims were tested. "
        + " ".join(f"{name.capitalize()} ({count})." for name, count in counts.most_common()),
        f"Networks train for at most {summary['max_epochs']} epochs, with early stopping. "
        "Each table says how many rows it uses.",
    ]
    cautions = ["This is a quick run: small samples and few epochs. Do not cite it."] * summary["quick"]
    overviews = []
    if "k6" in results:
        sweep = [result for key, result in results.items() if re.match(r"k\d", key)]
        series = {"SMOTE-ENN": sweep[: len(sweep) // 2], "No oversampling": sweep[len(sweep) // 2 :]}
        overviews.append(
            Plot(
                "folds",
                "CICIDS-2017: accuracy for each K, with its standard deviation.",
                plots.fold_sweep(series),
                True,
            )
        )
        variants = [
            r for r in results.values() if r["data"] == results["k6"]["data"] and (r["k"] == 6 or r not in sweep)
        ]
        overviews += _comparison("cicids-variants", [*variants, results["before"]])
        repeated = [result for result in results.values() if result["data"] == results["recipe"]["data"]]
        overviews += _comparison("cicids-seeds", repeated)
    sections = [
        Section("Claims", [paper_tables.claims(summary)]),
        Section("The paper's tables", list(paper_tables.numbered(summary))),
        Section("Experiments", list(paper_tables.experiments(summary)), overviews),
        *(
            _details(f"{results[key]['data']}: {results[key]['detector']}", key, results[key])
            for key in _DETAILED
            if key in results
        ),
    ]
    facts = {
        f"Data: {name}": f"{data['rows']:,} rows, SHA-256 {data['sha256']}" for name, data in summary["sources"].items()
    }
    facts |= {"Seeds": ", ".join(map(str, summary["seeds"])), **_provenance(summary)}
    _write("Reproduction of Wang et al. 2024", verdict, cautions, sections, facts, page, figures)
