"""The `coilwarden` command. Each subcommand calls the public function of the same name."""

import logging
import os
import shlex
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import coilwarden
from coilwarden.cli import options, printing
from coilwarden.cli.options import file_option
from coilwarden.records.errors import InputError

BAD_INPUT, CANNOT_JUDGE = 2, 3
app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _show_version(asked: bool) -> None:
    if asked:
        printing.say(f"coilwarden {coilwarden.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """A passive intrusion detector for industrial networks."""


def _given(arguments: dict[str, Any]) -> dict[str, Any]:
    """A command's arguments, for the function of the same name, which has the defaults."""
    return {name: value for name, value in arguments.items() if name != "config" and value is not None}


def _command_line() -> str:
    return shlex.join(["coilwarden", *sys.argv[1:]])


@app.command()
def demo(
    out: Annotated[
        Path | None, file_option("Where to put its files; by default coilwarden-demo.", metavar="DIR")
    ] = None,
    config: options.Config = None,
) -> None:
    """Train and detect on a simulated gas pipeline."""
    result = coilwarden.demo(**_given(locals()))
    printing.show_detection(result.detection)
    printing.say(
        f"Found {result.found:,} of the {result.attacks:,} simulated attack messages, with {result.false_alarms:,} "
        "false alarms. Simulated data shows how it works, not how well."
    )
    printing.tell(f"The data, the model and the scores are in {result.folder}.")


@app.command()
def train(
    data: options.Data,
    output: Annotated[Path, file_option("The model file to write.", "--output", "-o", metavar="MODEL")],
    detector: Annotated[str, typer.Option(metavar="SPEC", help=options.SPEC_HELP)] = "hybrid",
    epochs: options.Epochs = None,
    seed: options.Seed = 0,
    false_alarm_rate: options.FalseAlarmRate = None,
    label: options.Label = None,
    normal: options.Normal = None,
    unlabelled: options.Unlabelled = None,
    time: options.Time = None,
    device: options.Device = None,
    ignore: options.Ignore = None,
    binary: options.Binary = False,
    fine_labels: options.FineLabels = False,
    config: options.Config = None,
) -> None:
    """Train a detector on labelled tables."""
    facts = coilwarden.info(coilwarden.train(**_given(locals())))
    printing.tell(f"Validation accuracy: {facts['validation accuracy']}. Look-ahead: {facts['look-ahead']}.")
    printing.say(f"Saved {output}")


@app.command()
def detect(
    data: options.Data,
    model: Annotated[
        list[Path] | None,
        file_option("Repeatable. By default, the packaged flow model.", "--model", "-m", metavar="MODEL"),
    ] = None,
    scores: Annotated[
        Path | None, file_option("Write a verdict for every row: CSV, Parquet, or - for standard output.")
    ] = None,
    reasons: Annotated[
        bool, typer.Option("--reasons", help="Give every attack row its reasons in the scores.")
    ] = False,
    false_alarm_rate: options.FalseAlarmRate = None,
    config: options.Config = None,
) -> None:
    """Look for attacks in tables."""
    detection = coilwarden.detect(**_given(locals()), keep_scores=False)
    printing.show_detection(detection, output_is_taken=str(scores) == "-")
    if not detection.judged:
        if scores:
            printing.tell("No scores were written.")
        raise typer.Exit(CANNOT_JUDGE)


@app.command()
def evaluate(
    data: options.Data,
    model: Annotated[Path | None, file_option("Score this saved model.", "--model", "-m", metavar="MODEL")] = None,
    detector: Annotated[list[str] | None, typer.Option(metavar="SPEC", help=f"{options.SPEC_HELP} Repeatable.")] = None,
    split: Annotated[
        str | None,
        typer.Option(
            metavar="KIND", help="time (the default with times), grouped (without), shuffled or time-reversed."
        ),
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
    predictions: Annotated[Path | None, file_option("Write each test row's fold, truth and probabilities.")] = None,
    json: Annotated[Path | None, file_option("Write every measure.")] = None,
    report: Annotated[Path | None, file_option("Write a self-contained HTML report.")] = None,
    figures: Annotated[Path | None, file_option("Write the report's figures as SVG.", metavar="DIR")] = None,
    label: options.Label = None,
    normal: options.Normal = None,
    unlabelled: options.Unlabelled = None,
    time: options.Time = None,
    device: options.Device = None,
    ignore: options.Ignore = None,
    binary: options.Binary = False,
    fine_labels: options.FineLabels = False,
    config: options.Config = None,
) -> None:
    """Score a saved model, or compare detectors on the same folds."""
    printing.show_evaluation(coilwarden.evaluate(**_given(locals()), command=_command_line()).summary)


@app.command()
def reproduce(
    out: Annotated[Path, file_option("For the report, and the finished runs that it resumes from.", metavar="DIR")],
    cicids: Annotated[list[str] | None, file_option("CICIDS-2017 flows.", metavar="DATA")] = None,
    gas: Annotated[list[str] | None, file_option("The 2015 gas pipeline data.", metavar="DATA")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Small samples and few epochs, to see it work.")] = False,
    seed: options.Seed = 0,
    config: options.Config = None,
) -> None:
    """Run the experiments of Wang et al. 2024, and check its claims."""
    printing.show_reproduction(coilwarden.reproduce(**_given(locals()), command=_command_line()))
    printing.tell(f"The report is {out / 'report.html'}.")


@app.command()
def info(
    target: Annotated[
        list[str] | None, typer.Argument(help="A model or tables; by default, the packaged model.")
    ] = None,
    label: options.Label = None,
    normal: options.Normal = None,
    unlabelled: options.Unlabelled = None,
    time: options.Time = None,
    device: options.Device = None,
    ignore: options.Ignore = None,
    fine_labels: options.FineLabels = False,
    config: options.Config = None,
) -> None:
    """Describe a model or a table."""
    facts = coilwarden.info(**_given(locals()))
    from coilwarden.pipeline.description import as_lines

    for line in as_lines(facts):
        printing.say(line)


def main() -> None:
    log = logging.getLogger("coilwarden")
    log.handlers, log.propagate = [printing.ProgressHandler()], False
    log.setLevel(logging.DEBUG)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that temporary files are removed
    try:
        app(prog_name="coilwarden")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        about_file = isinstance(error, OSError) and error.filename
        printing.tell(f"Error: {error.filename}: {error.strerror}." if about_file else f"Error: {error}")  # type: ignore[union-attr]
        sys.exit(BAD_INPUT)
