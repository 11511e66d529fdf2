"""Results go to standard output; progress and summaries go to standard error."""

from __future__ import annotations

import logging
import re
import sys
import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from coilwarden.report import tables

if TYPE_CHECKING:
    from coilwarden.pipeline.detection import Detection, ModelResult

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_CLEAR_LINE = "\r\x1b[K"
TEXT_CELL_LETTERS = 52


def _safe(text: str) -> str:
    """Labels and column names come from files, and must not be able to drive the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def say(line: str = "") -> None:
    print(_safe(line))


def tell(line: str) -> None:
    sys.stdout.flush()
    print(_CLEAR_LINE * sys.stderr.isatty() + _safe(line), file=sys.stderr)


class ProgressHandler(logging.Handler):
    """Debug records are a status line, which only a terminal shows and the next line replaces."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno > logging.DEBUG:
            tell(record.getMessage())
        elif sys.stderr.isatty():
            print(_CLEAR_LINE + _safe(record.getMessage()), end="", file=sys.stderr, flush=True)


def say_table(table: tables.TextTable) -> None:
    lines: list[list[str]] = []
    for row in (table.header, *table.rows):
        cells = [textwrap.wrap(_safe(cell), TEXT_CELL_LETTERS) or [""] for cell in row]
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


def show_detection(detection: Detection, output_is_taken: bool = False) -> None:
    write = tell if output_is_taken else say
    for result in detection.results:
        for line in result.tally.lines() if result.rows or not result.declined else []:
            tell(line)
        if result.declined:
            tell(f"Cannot judge this input with {result.model}. {result.declined}")
            continue
        if len(detection.results) > 1:
            write(f"== {result.model} ==")
        for line in _findings(result):
            write(line)
        if result.rows:
            share = result.attacks / result.rows
            tell(
                f"Flagged {result.attacks:,} of {result.rows:,} rows ({share:.2%}) with {result.model}. "
                f"Look-ahead: {result.look_ahead}."
            )
        if result.unlike_share > 0.25:
            tell(f"{result.unlike_share:.0%} of the rows are unlike the training data, so trust their verdicts less.")


def show_evaluation(summary: dict[str, Any]) -> None:
    for line in (*tables.verdict(summary), *tables.cautions(summary)):
        say(line)
    details = (table(result) for result in summary["results"] for table in (tables.per_class, tables.confusion))
    for table in (tables.overview(summary["results"]), *tables.further_tables(summary), *details):
        say_table(table)
    say()
    say("Audit of the data")
    for line in tables.audit_lines(summary):
        say(f"  {line}")


def show_reproduction(summary: dict[str, Any]) -> None:
    for table in (*tables.experiments(summary), tables.claims(summary)):
        say_table(table)
