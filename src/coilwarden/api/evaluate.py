"""Evaluating a saved model, or cross-validating detectors."""

from __future__ import annotations

import json as json_format
from dataclasses import replace
from pathlib import Path
from typing import Any

from coilwarden.api.outputs import check_outputs, figure_files
from coilwarden.api.study_data import labelled_rows, read_like, read_study
from coilwarden.api.train import read_labelled
from coilwarden.base.errors import InputError
from coilwarden.base.files import write_text
from coilwarden.captures.labelled import CaptureOptions, read_capture_as, read_capture_table
from coilwarden.captures.labels import CaptureLabels
from coilwarden.classifiers.decision import check_rate, sure_count
from coilwarden.classifiers.features.profile import InputSample
from coilwarden.classifiers.training.fit import check_seed
from coilwarden.classifiers.training.spec import DEFAULT_DETECTOR, Spec, factory_file, parse_spec
from coilwarden.evaluation.attacks import score_attacks
from coilwarden.evaluation.audit import audit
from coilwarden.evaluation.episodes import GAP_ROWS
from coilwarden.evaluation.predictions import read_predictions
from coilwarden.evaluation.runs import Outcome, score_rows
from coilwarden.evaluation.study import Evaluation, add_measures_in_time, cross_validate, summarise, versions
from coilwarden.evaluation.whole_runs import apart_if_unrelated
from coilwarden.models.file import open_model
from coilwarden.tables.reader import read_table
from coilwarden.tables.schema import CaptureOrigin, ColumnOptions, Table
from coilwarden.tables.sources import Data, as_list, open_sources
from coilwarden.tables.tally import Tally
from coilwarden.tables.writer import write_table
from coilwarden.wire.services import Ports, port_settings

MAX_SEEDS = 100


def evaluate(
    data: Data,
    *,
    model: Any = None,
    detector: Any = None,
    from_predictions: Data = None,
    split: str | None = None,
    split_by: str | None = None,
    train_rows: int | None = None,
    test: Data = None,
    folds: int | None = None,
    seeds: int = 1,
    seed: int = 0,
    epochs: int | None = None,
    unseen: bool = False,
    false_alarm_rate: float | None = None,
    episode_gap: int = GAP_ROWS,
    keep: Any = None,
    predictions: str | Path | None = None,
    json: str | Path | None = None,
    report: str | Path | None = None,
    figures: str | Path | None = None,
    labels: str | Path | None = None,
    records: str | None = None,
    dialect: str | None = None,
    port: Ports = None,
    cluster: str | None = None,
    command: str | None = None,
    **columns: Any,
) -> Evaluation:
    """Score a saved `model` or `from_predictions` on labelled data, or train and compare one `detector` or a list.

    `columns` are the fields of `ColumnOptions`. `command` is what the report gives as the way to repeat the run.
    """
    call = {
        name: value
        for name, value in {**locals(), **columns}.items()
        if isinstance(value, str | Path | int | float | list)
    }
    options, capture = ColumnOptions(**columns), CaptureOptions(labels, records, dialect, port)
    check_rate(false_alarm_rate)
    outputs = predictions, json, report
    inputs = [
        *as_list(data),
        *as_list(test),
        *as_list(from_predictions),
        model,
        labels,
        *map(factory_file, as_list(detector)),
    ]
    check_outputs([*outputs, *figure_files(figures, outputs)], inputs)
    if figures:
        Path(figures).mkdir(parents=True, exist_ok=True)
    if episode_gap < 1:
        raise InputError("--episode-gap must be at least 1.")
    if model is not None or from_predictions is not None:
        training = (detector, split, split_by, train_rows, test, folds, epochs, keep)
        if any(each is not None for each in training) or seeds != 1 or unseen:
            task = "--from-predictions scores its file" if model is None else "-m scores a saved model on all rows"
            raise InputError(f"{task}. Splits, seeds, epochs and --unseen go with --detector.")
    if from_predictions is not None:
        if model is not None or false_alarm_rate:
            raise InputError("--from-predictions scores verdicts as they are, so leave out -m and --false-alarm-rate.")
        evaluation = _score_predictions(read_labelled(data, options, capture), from_predictions)
    elif model is not None:
        evaluation = _evaluate_saved(data, *open_model(model), options, capture, false_alarm_rate)
    else:
        if test is not None and (split or split_by or folds):
            raise InputError("--test is a split of its own, so leave out --split, --split-by and --folds.")
        if train_rows is not None:
            if split or split_by or folds or test is not None:
                raise InputError("--train-rows is a split of its own, so leave out the other options of splits.")
            split = "file"
        if split and split_by:
            raise InputError("--split-by is a split of its own, so leave out --split.")
        if not 1 <= seeds <= MAX_SEEDS:
            raise InputError(f"--seeds must lie between 1 and {MAX_SEEDS}.")
        all_seeds = [check_seed(each) for each in range(seed, seed + seeds)]
        specs = _distinct(
            [parse_spec(each, epochs) for each in as_list(DEFAULT_DETECTOR if detector is None else detector)]
        )
        study = read_study(data, options, capture, test=test, split=split, split_by=split_by, keep=as_list(keep or []))
        chosen = study.split(split, split_by, folds, all_seeds, train_rows)
        evaluation = cross_validate(
            study.table,
            specs,
            chosen,
            test_table=study.test_table,
            unseen=unseen,
            false_alarm_rate=false_alarm_rate,
            cluster=cluster,
        )
        evaluation.summary["audit"] = audit(study.as_read, evaluation.summary["split"]["folds"])
        evaluation.summary["left_out"] = study.table.schema.left_out
    add_measures_in_time(evaluation, episode_gap)

    arguments = ", ".join(f"{name}={value!r:.200}" for name, value in call.items() if value)
    evaluation.summary["command"] = command or f"coilwarden.evaluate({arguments})"
    if json:
        write_text(Path(json), json_format.dumps(evaluation.summary, indent=1, allow_nan=False))
    if predictions:
        write_table(evaluation.predictions, Path(predictions))
    if report or figures:
        from coilwarden.report.pages import write_evaluation  # Matplotlib is slow to import

        write_evaluation(evaluation.summary, Path(report) if report else None, Path(figures) if figures else None)
    return evaluation


def _distinct(specs: list[Spec]) -> list[Spec]:
    """Two estimators of one class would otherwise share a name."""
    texts = [spec.text for spec in specs]
    return [
        replace(spec, text=f"{spec.text} #{k + 1}") if texts.count(spec.text) > 1 else spec
        for k, spec in enumerate(specs)
    ]


def _score_predictions(table: Table, files: Data) -> Evaluation:
    outcomes: dict[str, list[Outcome]] = {}
    with open_sources(files, Tally()) as sources:
        for source in sources:
            for name, own in read_predictions(source, table).items():
                outcomes[f"{name} #{len(outcomes) + 1}" if name in outcomes else name] = own
    facts = {
        "name": "predictions",
        "description": "unknown: the predictions were made elsewhere",
        "optimistic": False,
        "folds": 1,
        "seeds": [outcome.facts["seed"] for outcome in next(iter(outcomes.values()))],
        "classes_training_lacks": [],
    }
    evaluation = summarise(apart_if_unrelated(table), outcomes, facts)
    evaluation.summary["audit"] = audit(table, 1)
    return evaluation


def _read_for(data: Data, name: str, model: Any, options: ColumnOptions, capture: CaptureOptions) -> Table:
    tally = Tally()
    with open_sources(data, tally) as sources:
        if not sources[0].is_capture:
            if model.declines_tables():
                raise InputError(f"{name} was made from the messages in captures, so it judges only captures.")
            schema = replace(
                model.schema, label=options.label or model.schema.label, time=options.time or model.schema.time
            )
            if not schema.label:
                raise InputError("Name the label column with --label.")
            if model.is_baseline:  # it knows no classes, so the table's own are used
                roles = replace(options, label=schema.label, time=schema.time)
                classes = read_table(sources, roles, Tally()).classes
                return read_like(sources, schema, classes, model.ordered)
            skipped = {options.unlabelled.casefold(): ""} if options.unlabelled else {}
            classes = replace(model.classes, by_label=model.classes.by_label | skipped)
            return read_like(sources, schema, classes, model.ordered)
        if cause := model.declines_captures():
            raise InputError(f"{name} cannot judge captures. {cause}")
        if model.is_baseline:
            ports = [*model.ports, *port_settings(capture.port)]
            return read_capture_table(sources, replace(capture, records="messages", port=ports), options, tally)
        origin = model.capture or CaptureOrigin(model.dialect)
        return read_capture_as(sources, capture, origin, model.schema, model.classes, tally)


def _evaluate_saved(
    data: Data, name: str, model: Any, options: ColumnOptions, capture: CaptureOptions, false_alarm_rate: float | None
) -> Evaluation:
    """A baseline on a capture is scored by attack too."""
    if not (capture.labels and model.is_baseline) or model.declines_captures():
        return _score_saved(data, name, model, options, capture, false_alarm_rate)
    with open_sources(data, Tally()) as sources:
        if not sources[0].is_capture:
            return _score_saved(sources, name, model, options, capture, false_alarm_rate)
        labels = CaptureLabels(capture.labels, list(options.normal))
        attacks = score_attacks(sources, [(name, model.at_rate(false_alarm_rate))], labels, capture.port)
        evaluation = Evaluation({"results": [], "versions": versions()}, None, {})
        if attacks["messages"]:
            evaluation = _score_saved(sources, name, model, options, capture, false_alarm_rate)
    evaluation.summary["attacks"] = attacks
    return evaluation


def _score_saved(
    data: Data, name: str, model: Any, options: ColumnOptions, capture: CaptureOptions, false_alarm_rate: float | None
) -> Evaluation:
    is_baseline = model.is_baseline
    if (
        (options.normal and not is_baseline)
        or options.ignore
        or options.device
        or options.binary
        or options.fine_labels
    ):
        raise InputError(
            "A model remembers its columns and classes. With -m, only --label, --time and --unlabelled apply."
        )
    table = apart_if_unrelated(_read_for(data, name, model, options, capture))
    rows, declined, training = labelled_rows(table), None, getattr(model, "training", {})
    outcome = score_rows(model.at_rate(false_alarm_rate), table, rows)
    if not is_baseline and not table.capture:
        sample = InputSample()
        sample.add(table.records)
        sure_share = sure_count(outcome.probabilities, table.classes.normal_count) / len(rows)
        declined, _ = model.review(sample, table.habits, sure_share)
    facts = {
        "name": "model",
        "description": "none: a saved model is scored on every labelled row",
        "optimistic": False,
        "folds": 1,
        "seeds": [training.get("seed", 0)],
        "classes_training_lacks": [] if is_baseline else table.classes.names[len(model.classes.names) :],
        "detect_would_decline": declined,
    }
    evaluation = summarise(table, {name: [outcome]}, facts)
    if evaluation.summary["data_sha256"] == training.get("data_sha256"):
        facts.update(optimistic=True, description="none. Optimistic: these are the rows that the model was trained on")
    evaluation.summary["audit"] = audit(table, 1)
    return evaluation
