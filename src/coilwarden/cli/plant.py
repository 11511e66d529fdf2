"""The commands that need no labels."""

from pathlib import Path
from typing import Annotated

import typer

import coilwarden
from coilwarden.base.errors import InputError
from coilwarden.base.wording import counted
from coilwarden.cli import options, printing
from coilwarden.cli.options import duration_option, file_option, given

FOUND, CANNOT_JUDGE = 1, 3


def demo(
    out: Annotated[
        Path | None, file_option("Where to put its files; by default coilwarden-demo.", metavar="DIR")
    ] = None,
    live: Annotated[bool, typer.Option("--live", help="Watch the plant on the dashboard, until Ctrl-C.")] = False,
    listen: options.Listen = None,
    config: options.Config = None,
) -> None:
    """Learn, train and detect on a simulated gas pipeline."""
    if not (result := coilwarden.demo(**given(locals()))):
        return
    if result.attacks is not None:
        printing.say(
            f"The classifier found {result.found:,} of the {result.attacks:,} simulated attack messages in its test, "
            f"with {result.false_alarms:,} false alarms. Simulated data shows how it works, not how well."
        )
    printing.show_detection(result.detection)
    printing.say()
    printing.say(f"The report is {result.report}")


def learn(
    data: options.Data,
    output: options.Output,
    extend: Annotated[Path | None, file_option("Add to this baseline.", metavar="MODEL")] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="WINDOW|HOST", help="Leave out START/END, or an address. Repeatable.")
    ] = None,
    labels: options.Labels = None,
    port: options.Port = None,
    label: options.Label = None,
    normal: options.Normal = None,
    unlabelled: options.Unlabelled = None,
    time: options.Time = None,
    in_order: options.InOrder = False,
    device: options.Device = None,
    ignore: options.Ignore = None,
    config: options.Config = None,
) -> None:
    """Learn what is normal from captures or tables."""
    coilwarden.learn(**given(locals()))
    printing.say(f"Saved {output}. Check what it learned with: coilwarden info {output}")


def detect(
    data: options.Data,
    model: options.Models = None,
    report: Annotated[Path | None, file_option("Write a self-contained HTML report.")] = None,
    fail_on: Annotated[
        str | None,
        typer.Option(
            metavar="LEVEL",
            help="Exit with 1 if an incident is this severe, or else with 3 if the verdict is incomplete.",
        ),
    ] = None,
    scores: Annotated[
        Path | None, file_option("Write a verdict for every record: CSV, Parquet, or - for standard output.")
    ] = None,
    reasons: Annotated[
        bool, typer.Option("--reasons", help="Give a table's attack rows their reasons in the scores.")
    ] = False,
    false_alarm_rate: options.FalseAlarmRate = None,
    cluster: options.Cluster = None,
    alerts: options.Alerts = None,
    format: options.Format = None,
    min_severity: options.MinSeverity = "medium",
    allow: options.Allow = None,
    rules: options.Rules = None,
    tags: options.Tags = None,
    port: options.Port = None,
    config: options.Config = None,
) -> None:
    """Look for attacks in captures or tables."""
    arguments = given(locals(), "fail_on")
    from coilwarden.traffic.hits import parse_severity

    failing = parse_severity(fail_on, "--fail-on") if fail_on else None
    if format and format.lower() != "text":
        arguments.setdefault("alerts", "-")
    detection = coilwarden.detect(**arguments, keep_scores=False, keep_inventory=False)
    taken = "-" in (str(scores), str(arguments.get("alerts")))
    printing.show_detection(detection, taken, parse_severity(min_severity, "--min-severity"))
    if scores and detection.results[0].declined:
        printing.tell("No scores were written.")
    if report:
        printing.tell(f"The report is {report}")
    if failing is not None and any(incident.level >= failing for incident in detection.incidents):
        raise typer.Exit(FOUND)
    is_incomplete = failing is not None and not detection.coverage.complete
    if is_incomplete or not detection.judged or (scores and detection.results[0].declined):
        raise typer.Exit(CANNOT_JUDGE)


def extract(
    data: Annotated[
        list[str],
        typer.Argument(metavar="CAPTURE...", help="Files, archives or folders; - is standard input."),
    ],
    flows: Annotated[
        Path | None, file_option("Write a row for each flow: CSV, Parquet, or - for standard output.")
    ] = None,
    messages: Annotated[Path | None, file_option("Write a row for each industrial request or response.")] = None,
    cluster: options.Cluster = None,
    dialect: options.Dialect = None,
    labels: options.Labels = None,
    port: options.Port = None,
    config: options.Config = None,
) -> None:
    """Turn captures into tables of flows and industrial messages."""
    result = coilwarden.extract(**given(locals()), keep=False)
    for line in (*result.tally.lines(), *printing.message_lines(result.message_counts)):
        printing.tell(line)
    if not result.packets:
        printing.tell("No traffic seen: the input has no packets.")
    elif flows or not messages:
        printing.tell(f"Metered {counted(result.flow_count, 'flow')}.")
    if not (flows or messages):
        printing.tell("Nothing was written: give --flows, --messages or both.")


def watch(
    source: Annotated[str | None, typer.Argument(metavar="[-]", help="Read a capture from standard input.")] = None,
    interface: Annotated[str | None, typer.Option("--interface", "-i", metavar="NAME", help="Capture here.")] = None,
    filter: Annotated[
        str | None, typer.Option("--filter", "-f", metavar="TEXT", help="A capture filter, as for tcpdump.")
    ] = None,
    model: options.Models = None,
    learn_for: Annotated[
        str | None, duration_option("First learn the model that -m names, for a time such as 14d.")
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="HOST", help="Learn nothing of this address. Repeatable.")
    ] = None,
    store: Annotated[Path | None, file_option("The SQLite store; for an interface, coilwarden.db by default.")] = None,
    keep: Annotated[str, duration_option("How long the store keeps an incident.")] = "365d",
    listen: options.Listen = None,
    token_file: options.TokenFile = None,
    syslog: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="udp://, tcp:// or tls://HOST:PORT. Repeatable.")
    ] = None,
    notify: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="E-mail, chat or a webhook, as an Apprise URL. Repeatable.")
    ] = None,
    notify_file: Annotated[Path | None, file_option("Such URLs, one to a line, to keep their secrets hidden.")] = None,
    notify_severity: Annotated[
        str | None, typer.Option(metavar="LEVEL", help="The least that is notified; by default every alert.")
    ] = None,
    digest: Annotated[str, duration_option("The least time between two notifications.")] = "30s",
    heartbeat: Annotated[str, duration_option("How often syslog gets a sign of life.")] = "5m",
    silence: Annotated[str, duration_option("How long without a packet is an incident.")] = "60s",
    test_alert: Annotated[
        bool, typer.Option("--test-alert", help="Send one at the start. SIGUSR1 sends one too.")
    ] = False,
    alerts: options.Alerts = None,
    format: options.Format = None,
    min_severity: options.MinSeverity = "medium",
    allow: options.Allow = None,
    rules: options.Rules = None,
    tags: options.Tags = None,
    port: options.Port = None,
    config: options.Config = None,
) -> None:
    """Watch a live network. It only listens."""
    if source and (source != "-" or interface):
        raise InputError("watch takes -i INTERFACE, or - for standard input. For a file, use 'coilwarden detect'.")
    interface = source or interface
    coilwarden.watch(**given(locals(), "source"))


def dashboard(
    store: Annotated[Path, typer.Argument(metavar="STORE", help="A store that watch writes, or wrote.")],
    listen: options.Listen = None,
    token_file: options.TokenFile = None,
    config: options.Config = None,
) -> None:
    """Serve a store's incidents; by default at 127.0.0.1:8502."""
    coilwarden.dashboard(**given(locals()))


def info(
    target: Annotated[
        list[str] | None,
        typer.Argument(metavar="[TARGET]...", help="A model, captures or tables; by default, the packaged model."),
    ] = None,
    csv: Annotated[
        Path | None, file_option("Export the devices and points. Those of traffic can be filled in for --tags.")
    ] = None,
    tags: options.Tags = None,
    port: options.Port = None,
    label: options.Label = None,
    normal: options.Normal = None,
    unlabelled: options.Unlabelled = None,
    time: options.Time = None,
    in_order: options.InOrder = False,
    device: options.Device = None,
    ignore: options.Ignore = None,
    fine_labels: options.FineLabels = False,
    config: options.Config = None,
) -> None:
    """Describe a model, a capture or a table."""
    facts = coilwarden.info(**given(locals()), most_points=printing.MAX_PRINTED_ROWS)
    if str(csv) != "-":
        printing.show_facts(facts)
