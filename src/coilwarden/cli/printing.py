"""Results go to standard output; progress and summaries go to standard error.

Functions import the reports that they print, so that NumPy loads only after `main` has set its threads.
"""

from __future__ import annotations

import shutil
import sys
import textwrap
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from coilwarden.base.files import emit
from coilwarden.base.wording import counted, printable
from coilwarden.cli.progress import status_line, tell

if TYPE_CHECKING:
    from coilwarden.engine.results import Detection, ModelResult
    from coilwarden.incidents.incident import Event, Incident
    from coilwarden.report.tables import TextTable

TEXT_CELL_LETTERS = 52
LEAST_CELL_LETTERS = 18
MAX_PRINTED_INCIDENTS, MAX_PRINTED_NOTES, MAX_PRINTED_ROWS = 100, 10, 60
MAX_PRINTED_EVENTS = 25
MAX_PRINTED_NOTE_EVENTS = 8  # a scan has one for each port
MAX_PRINTED_REPEATS = 4


def say(line: str = "") -> None:
    status_line.clear()
    emit(sys.stdout, printable(line) + "\n")


def _cell_letters(table: TextTable) -> int:
    """The widest that a cell may be, for the table to fit a terminal."""
    if not sys.stdout.isatty():
        return TEXT_CELL_LETTERS
    widths = [max(map(len, column)) for column in zip(table.header, *table.rows, strict=True)]
    room = shutil.get_terminal_size().columns - 2 * len(widths)
    candidates = range(TEXT_CELL_LETTERS, LEAST_CELL_LETTERS, -1)
    return next((most for most in candidates if sum(min(most, each) for each in widths) <= room), LEAST_CELL_LETTERS)


def _wrapped(cell: str, letters: int) -> list[str]:
    """An address stays whole, even in a narrow table."""
    longest = min(max(map(len, cell.split()), default=0), TEXT_CELL_LETTERS)
    return textwrap.wrap(cell, max(letters, longest)) or [""]


def say_table(table: TextTable) -> None:
    lines: list[list[str]] = []
    letters = _cell_letters(table)
    for row in (table.header, *table.rows):
        cells = [_wrapped(printable(cell), letters) for cell in row]
        lines += [[cell[at] if at < len(cell) else "" for cell in cells] for at in range(max(map(len, cells)))]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    say()
    say(table.title)
    for line in lines:
        padded = [
            cell.ljust(widths[at]) if at < table.text_columns else cell.rjust(widths[at])
            for at, cell in enumerate(line)
        ]
        say("  " + "  ".join(padded).rstrip())
    if table.note:
        say(f"  {table.note}")


def _findings(result: ModelResult) -> Iterable[str]:
    if not result.rows:
        yield "No traffic seen: the input has no rows."
    elif not result.findings:
        yield f"No attacks found in {result.rows:,} rows."
    for finding in result.findings:
        span = (
            f"{finding.rows:,} rows, from row {finding.first_row:,} to {finding.last_row:,}"
            if finding.rows > 1
            else "1 row"
        )
        yield f"{finding.verdict}: {span}"
        yield f"  Row {finding.example_row:,} scores {finding.example_score:.3f} because"
        yield from (f"    - {reason}" for reason in finding.reasons)


def _cited(incident: Incident, numbers: list[int]) -> str:
    return ", ".join(map(str, numbers)) + (" and more" if incident.count > len(numbers) else "")


def _repeats(events: list[Event]) -> dict[str, list[Event]]:
    """By the ID of each first event, the later ones that say nothing else."""
    groups: dict[Hashable, list[Event]] = {}
    for event in events:
        is_plain = event.first_us and not (event.values or event.ended_us)
        groups.setdefault((event.sentence, event.severity) if is_plain else event.id, []).append(event)
    return {first.id: later for first, *later in groups.values()}


def _when_again(event: Event) -> str:
    return f"{event.period} ({counted(event.count, 'time')})" if event.count > 1 else event.period


def _event_facts(incident: Incident) -> Iterable[tuple[str, str]]:
    repeats = _repeats(incident.events)
    firsts = [event for event in incident.events if event.id in repeats]
    most = sum(event.is_alert for event in firsts) + MAX_PRINTED_NOTE_EVENTS
    shown = replace(incident, events=firsts).shortened(min(most, MAX_PRINTED_EVENTS))
    for at, event in enumerate(shown.events):
        yield "" if at else "Events", event.line
        if times := [_when_again(each) for each in repeats[event.id]]:
            more = len(times) - MAX_PRINTED_REPEATS
            rest = f" and {counted(more, 'more time')}, last at {times[-1]}" if more > 0 else ""
            yield "", f"  and again at {', '.join(times[:MAX_PRINTED_REPEATS])}{rest}"
    if shown.events_left_out:
        yield "", f"{counted(shown.events_left_out, 'more event')} left out. --alerts and --report have more."
        commanded = dict.fromkeys(event.target for event in incident.events if event.is_command and event.target)
        yield "Targets", ", ".join(map(str, commanded))


def _incident_lines(incident: Incident) -> Iterable[str]:
    from coilwarden.traffic.techniques import TECHNIQUES  # here, so that --help loads no kernel

    yield ""
    yield f"{incident.severity.upper()}  {incident.sentence}."
    times = counted(incident.count, "time")
    facts = [
        ("When", f"{incident.period}{incident.zone}, {times}" if incident.period else times),
        ("Ended", incident.time_text(incident.ended_us) + incident.zone if incident.ended_us else None),
        ("Expected", incident.expected),
        ("Seen", incident.seen),
        *(_event_facts(incident) if incident.has_more_to_tell else ()),
        ("Frames", f"{_cited(incident, incident.frames)} in {incident.file}" if incident.frames else None),
        ("Rows", _cited(incident, incident.rows) if incident.rows else None),
        ("Wireshark", incident.wireshark_filter),
        ("ATT&CK", incident.technique and f"{incident.technique} {TECHNIQUES[incident.technique][0]}"),
        ("ID", incident.id),
    ]
    yield from (f"  {name:<10} {fact}" for name, fact in facts if fact)


def _note_line(note: Incident) -> str:
    others = f" And {counted(len(note.events) - 1, 'more event')}." if len(note.events) > 1 else ""
    return f"  {note.sentence}.{others}"


def _incidents(incidents: list[Incident], least_level: int) -> Iterable[str]:
    shown = [incident for incident in incidents if incident.level >= least_level]
    for incident in shown[:MAX_PRINTED_INCIDENTS]:
        yield from _incident_lines(incident)
    if len(shown) > MAX_PRINTED_INCIDENTS:
        yield from ("", f"{len(shown) - MAX_PRINTED_INCIDENTS:,} more are not shown. --alerts and --report have them.")
    notes = [incident for incident in incidents if not incident.is_alert] if least_level == 1 else []
    if notes:
        first = f" (the first {MAX_PRINTED_NOTES}; --min-severity low shows more)"
        yield ""
        yield "Notes" + (first if len(notes) > MAX_PRINTED_NOTES else "")
        yield from map(_note_line, notes[:MAX_PRINTED_NOTES])


def _show_table_results(detection: Detection, write: Callable[[str], None]) -> None:
    for result in detection.results:
        for line in result.tally.lines() if result.rows or not result.declined else []:
            tell(line)
        if result.declined:
            continue
        if len(detection.results) > 1 and not result.is_baseline:
            write(f"== {result.model} ==")
        for line in () if result.is_baseline else _findings(result):
            write(line)
        if result.rows:
            share = result.attacks / result.rows
            look_ahead = "" if result.is_baseline else f" Look-ahead: {result.look_ahead}."
            tell(f"Flagged {result.attacks:,} of {result.rows:,} rows ({share:.2%}) with {result.model}.{look_ahead}")
        if result.unlike_share > 0.25:
            tell(f"{result.unlike_share:.0%} of the rows are unlike the training data, so trust their verdicts less.")


def show_detection(detection: Detection, output_is_taken: bool = False, least_level: int = 1) -> None:
    from coilwarden.report import inventory_tables

    write = tell if output_is_taken else say
    has_baseline = any(each.is_baseline and not each.declined for each in detection.results)
    if detection.inventory is None:
        _show_table_results(detection, write)
    else:
        for line in (*detection.tally.lines(), *message_lines(detection.message_counts)):
            if line.strip() not in detection.coverage.damage:
                tell(line)
        if not has_baseline and detection.inventory.devices and not output_is_taken:
            say_table(inventory_tables.devices(detection.inventory, MAX_PRINTED_ROWS))
            say()
    for line in detection.warnings():
        tell(line)
    if detection.inventory or has_baseline:
        # A classifier's findings in a table are above, by class.
        own = [each for each in detection.incidents if detection.inventory or each.kind != "verdict"]
        coverage = [f"  {line}" for line in detection.coverage.lines()]
        for line in (detection.headline(), *coverage, *_incidents(own, least_level)):
            write(line)
    else:
        for line in detection.coverage.unmatched:
            tell(line)


def message_lines(counts: Mapping[str, int]) -> list[str]:
    return [f"Messages: {', '.join(f'{name} {count:,}' for name, count in counts.items())}."] if counts else []


def show_facts(facts: dict[str, Any]) -> None:
    from coilwarden.api.info import as_lines
    from coilwarden.report import inventory_tables

    inventory, points, cautions = (facts.pop(name, None) for name in ("inventory", "points", "cautions"))
    predictions = facts.pop("predictions", None)
    point_count = facts.pop("point count", None)
    for line in (*as_lines(facts), *(cautions or ())):
        say(line)
    makers = (inventory_tables.devices, inventory_tables.permissions, inventory_tables.links) if inventory else ()
    shown = [make(inventory, MAX_PRINTED_ROWS) for make in makers]
    if points is not None:
        shown.append(inventory_tables.points(points, MAX_PRINTED_ROWS, point_count))
    if predictions is not None:
        shown.append(inventory_tables.predictions(predictions, MAX_PRINTED_ROWS))
    for table in shown:
        if table.rows:
            say_table(table)


def show_evaluation(summary: dict[str, Any]) -> None:
    from coilwarden.report import tables

    for line in (*tables.verdict(summary), *tables.cautions(summary)):
        say(line)
    if "attacks" in summary:
        say_table(tables.attacks_by_label(summary["attacks"]))
    if not summary["results"]:
        return
    details = (table(result) for result in summary["results"] for table in (tables.per_class, tables.confusion))
    for table in (tables.overview(summary["results"]), *tables.further_tables(summary), *details):
        say_table(table)
    say()
    say("Audit of the data")
    for line in tables.audit_lines(summary):
        say(f"  {line}")


def show_reproduction(summary: dict[str, Any]) -> None:
    from coilwarden.report import paper_tables

    for table in (*paper_tables.experiments(summary), *paper_tables.numbered(summary), paper_tables.claims(summary)):
        say_table(table)
