"""`detect`: its inputs and its outputs."""

from __future__ import annotations

import logging
import sys
from pathlib import Path
from typing import Any

from coilwarden.api.outputs import check_outputs
from coilwarden.assets.tags import Tags
from coilwarden.base.errors import InputError
from coilwarden.base.files import STANDARD_OUTPUT, emit, write_text
from coilwarden.base.wording import listed, moment_text
from coilwarden.checks.rules import read_rules
from coilwarden.classifiers.decision import check_rate
from coilwarden.engine.results import Detection
from coilwarden.incidents.allow import read_allowances
from coilwarden.incidents.formats import alert_lines, choose_format
from coilwarden.incidents.incident import by_severity, with_distinct_ids
from coilwarden.models.file import PACKAGED, open_model
from coilwarden.tables.sources import Data, as_list, open_sources
from coilwarden.tables.tally import Tally
from coilwarden.tables.writer import TableWriter, parts_folder
from coilwarden.traffic.hits import parse_severity
from coilwarden.wire.services import Ports

log = logging.getLogger("coilwarden")


def _report_facts(detection: Detection, inputs: list[str]) -> dict[str, str]:
    coverage = detection.coverage
    checks = [result.model for result in detection.results if not result.declined]
    if detection.inventory is not None:
        checks.insert(0, "the built-in checks")
    facts = {
        "Period": f"{moment_text(coverage.first_us)} to {moment_text(coverage.last_us)} UTC"
        if coverage.last_us
        else "",
        "Input": listed(inputs, 5),
        "Judged by": listed(checks, len(checks)) or "nothing",
        "Messages": ", ".join(f"{count:,} {name}" for name, count in detection.message_counts.most_common() if count),
    }
    return {name: fact for name, fact in facts.items() if fact}


def detect(
    data: Data,
    model: Any = None,
    *,
    scores: str | Path | None = None,
    alerts: str | Path | None = None,
    format: str | None = None,
    min_severity: str = "medium",
    report: str | Path | None = None,
    allow: str | Path | None = None,
    rules: str | Path | None = None,
    tags: str | Path | None = None,
    port: Ports = None,
    false_alarm_rate: float | None = None,
    reasons: bool = False,
    cluster: str | None = None,
    keep_scores: bool | None = None,
    keep_inventory: bool = True,
) -> Detection:
    """Judge captures or tables with a model, a model's path or a list of these.

    "packaged" names the packaged flow model. With no model given, it judges tables, and gives a capture's scores.
    Unless they go to a file, the scores of a table are kept in memory, and those of a capture are not; `keep_scores`
    overrides that. `reasons` adds them to the score of every attack row of a table. Without `keep_inventory`,
    a capture's inventory is empty if there is a baseline and no report, which saves time and memory.
    """
    check_rate(false_alarm_rate)
    given = as_list(model or [])
    form = choose_format(format, alerts)
    least = parse_severity(min_severity, "--min-severity")
    if scores and len(given) > 1:
        raise InputError("--scores takes one model. Run detect once for each.")
    if reasons and not scores and keep_scores is False:
        raise InputError("--reasons adds a column to the scores, so give --scores too.")
    if str(scores) == str(alerts) == "-" or str(report) == "-":
        raise InputError("Standard output can take the scores or the alerts, and nothing else.")
    check_outputs((scores, alerts, report), [*as_list(data), *given, allow, rules, tags])
    names = Tags.read(tags)
    allowances = read_allowances(allow, names)
    own_rules = read_rules(rules, names)
    models = [(name, each.at_rate(false_alarm_rate)) for name, each in map(open_model, given)]
    tally, beside = Tally(), Path(scores if scores and str(scores) != "-" else "scores")
    with (
        open_sources(data, tally, read_once=not cluster) as sources,
        parts_folder(beside, shared=bool(cluster and scores)) as folder,
    ):
        is_capture = sources[0].is_capture
        if not models and (not is_capture or scores or keep_scores):
            name, packaged = open_model(PACKAGED)
            models = [(name, packaged.at_rate(false_alarm_rate))]
        keep = len(models) == 1 and (not is_capture if keep_scores is None else keep_scores)
        writer = TableWriter(folder) if scores or keep else None
        if is_capture:
            from coilwarden.engine.captures import judge_captures

            if reasons:
                raise InputError("--reasons is for tables. For a capture, the incidents give the reasons.")
            has_baseline = any(each.is_baseline and not each.declines_captures() for _, each in models)
            lists = keep_inventory or bool(report) or not has_baseline
            detection = judge_captures(
                sources, tally, models, allowances, own_rules, names, port, writer, cluster, lists, bool(report)
            )
        else:
            from coilwarden.engine.tables import judge_tables

            if rules:
                log.warning("Rules apply to captures, so they are not used.")
            if tags or port:
                log.info("Tags and ports apply to captures, so they are not used.")
            detection = judge_tables(sources, tally, models, allowances, writer, reasons, cluster)
        if writer and not detection.results[0].declined:
            if scores:
                writer.publish(Path(scores))
            else:
                detection._scores = writer.collect()
    detection.incidents = by_severity(with_distinct_ids(detection.incidents))
    if alerts and (is_capture or detection.judged):
        chosen = sorted((each for each in detection.incidents if each.level >= least), key=lambda each: each.first_us)
        text = "".join(f"{line}\n" for each in chosen for line in alert_lines(each, form))
        emit(sys.stdout, text) if Path(alerts) == STANDARD_OUTPUT else write_text(Path(alerts), text)
    if report:
        from coilwarden.report.incident_pages import incident_report

        facts = _report_facts(detection, [source.name for source in sources])
        page = incident_report(
            detection.incidents, detection.inventory, detection.headline(), detection.remarks(), facts
        )
        write_text(Path(report), page)
    return detection
