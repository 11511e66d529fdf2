"""The commands that need labels."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

import coilwarden
from coilwarden.cli import options, printing
from coilwarden.cli.options import file_option, given

Keep = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="Use this column even if it gives the label away.")
]


def _command_line() -> str:
    return shlex.join(["coilwarden", *sys.argv[1:]])


def train(
    data: options.Data,
    output: options.Output,
    detector: Annotated[str, typer.Option(metavar="SPEC", help=options.SPEC_HELP)] = "hybrid",
    epochs: options.Epochs = None,
    seed: options.Seed = 0,
    false_alarm_rate: options.FalseAlarmRate = None,
    label: options.Label = None,
    normal: options.Normal = None,
    unlabelled: options.Unlabelled = None,
    time: options.Time = None,
    in_order: options.InOrder = False,
    device: options.Device = None,
    ignore: options.Ignore = None,
    keep: Keep = None,
    binary: options.Binary = False,
    fine_labels: options.FineLabels = False,
    labels: options.Labels = None,
    records: options.Records = None,
    dialect: options.Dialect = None,
    port: options.Port = None,
    config: options.Config = None,
) -> None:
    """Train a detector on labelled tables or captures."""
    facts = coilwarden.info(coilwarden.train(**given(locals())))
    if "look-ahead" in facts:
        printing.tell(f"Validation accuracy: {facts['validation accuracy']}. Look-ahead: {facts['look-ahead']}.")
    printing.say(f"Saved {output}")


def evaluate(
    data: options.Data,
    model: Annotated[Path | None, file_option("Score this saved model.", "--model", "-m", metavar="MODEL")] = None,
    detector: Annotated[list[str] | None, typer.Option(metavar="SPEC", help=f"{options.SPEC_HELP} Repeatable.")] = None,
    from_predictions: Annotated[
        list[str] | None, file_option("Score these predictions, made elsewhere. Repeatable.")
    ] = None,
    split: Annotated[
        str | None,
        typer.Option(
            metavar="KIND", help="time (the default with times), grouped (without), shuffled, time-reversed or file."
        ),
    ] = None,
    split_by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Keep the rows of each of its values in one fold.")
    ] = None,
    train_rows: Annotated[
        int | None, typer.Option(metavar="N", help="Train on each file's first N rows, and test on its others.")
    ] = None,
    test: Annotated[list[str] | None, file_option("A fixed test set.", metavar="DATA")] = None,
    folds: Annotated[
        int | None, typer.Option(metavar="K", help="6 by default. 1 is 80/20, the default in time order.")
    ] = None,
    seeds: Annotated[int, typer.Option(metavar="N", help="Repeat with this many seeds.")] = 1,
    seed: options.Seed = 0,
    epochs: options.Epochs = None,
    unseen: Annotated[
        bool, typer.Option("--unseen", help="Also leave each attack class out of training in turn.")
    ] = False,
    false_alarm_rate: options.FalseAlarmRate = None,
    episode_gap: Annotated[
        int | None, typer.Option(metavar="ROWS", help="Rows up to this far apart form one attack. 1 by default.")
    ] = None,
    predictions: Annotated[Path | None, file_option("Write each test row's fold, truth and probabilities.")] = None,
    json: Annotated[Path | None, file_option("Write every measure.")] = None,
    report: Annotated[Path | None, file_option("Write a self-contained HTML report.")] = None,
    figures: Annotated[Path | None, file_option("Write the report's figures as SVG.", metavar="DIR")] = None,
    cluster: options.Cluster = None,
    label: options.Label = None,
    normal: options.Normal = None,
    unlabelled: options.Unlabelled = None,
    time: options.Time = None,
    in_order: options.InOrder = False,
    device: options.Device = None,
    ignore: options.Ignore = None,
    keep: Keep = None,
    binary: options.Binary = False,
    fine_labels: options.FineLabels = False,
    labels: options.Labels = None,
    records: options.Records = None,
    dialect: options.Dialect = None,
    port: options.Port = None,
    config: options.Config = None,
) -> None:
    """Score a saved model or a file of predictions, or compare detectors on the same folds."""
    printing.show_evaluation(coilwarden.evaluate(**given(locals()), command=_command_line()).summary)


def reproduce(
    out: Annotated[Path, file_option("For the report, and the finished runs that it resumes from.", metavar="DIR")],
    cicids: Annotated[list[str] | None, file_option("CICIDS-2017 flows.", metavar="DATA")] = None,
    gas: Annotated[list[str] | None, file_option("The 2015 gas pipeline data.", metavar="DATA")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Small samples and few epochs, to see it work.")] = False,
    seed: options.Seed = 0,
    seeds: Annotated[int, typer.Option(metavar="N", help="Repeat the close comparisons with this many seeds.")] = 3,
    cluster: options.Cluster = None,
    config: options.Config = None,
) -> None:
    """Run the experiments of Wang et al. 2024, and check its claims."""
    printing.show_reproduction(coilwarden.reproduce(**given(locals()), command=_command_line()))
    printing.tell(f"The report is {out / 'report.html'}.")
