"""How a text table's rows are written, and where they start."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, replace

from coilwarden.base.errors import InputError
from coilwarden.tables.cells import shows_decimal_comma
from coilwarden.tables.headers import MAX_PREAMBLE_LINES, find_header, is_value

MAX_COLUMNS = 10_000
_ARFF_ATTRIBUTE = re.compile(r"""\s*@attribute\s+(?:'([^']*)'|"([^"]*)"|(\S+))""", re.IGNORECASE)
_SEPARATORS = "\t;|,"  # commas last: they also turn up inside numbers
_SPACES = r"[ \t]+"


@dataclass(frozen=True)
class Layout:
    names: list[str]  # one for each cell of a row; empty where the header gives none
    header_lines: int  # lines before the first row
    separator: str = ","
    quote: str | None = '"'
    decimal_comma: bool = False
    arff: bool = False
    gap: str | None = None  # a pattern of blanks that stands for a separator
    further_header_rows: int = 0
    numbered: bool = False  # the file has no header


def check_width(columns: int, source: str, noun: str = "columns") -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{source} has {columns:,} {noun}; the limit is {MAX_COLUMNS:,}.")


def with_tabs(text: str, gap: str) -> str:
    return re.sub(gap, "\t", re.sub(r"(?m)^ +| +$", "", text))


def find_layout(head: str, source: str, by_hand: bool = False) -> Layout | None:
    """Read the layout off a file's first lines. An empty file has none."""
    lines = head.split("\n", MAX_COLUMNS + MAX_PREAMBLE_LINES)[:-1]
    if not head.strip():
        return None
    if "\0" in "".join(lines[:2]):
        raise InputError(f"{source} is not a text table. Save it as CSV in UTF-8, TSV, ARFF or Parquet.")
    if head.startswith("version https://git-lfs"):
        raise InputError(f"{source} is a Git LFS pointer, not the data. Run 'git lfs pull'.")
    opening = next((line for line in lines if line.strip() and not line.lstrip().startswith("%")), "")
    if opening.lstrip().lower().startswith("@relation"):
        layout = _arff(lines, source)
    else:
        layout = _zeek(lines) or _delimited(lines[: 2 * MAX_PREAMBLE_LINES], source, by_hand)
    check_width(len(layout.names), source)
    return layout


def _arff(lines: list[str], source: str) -> Layout:
    start = next((number + 1 for number, line in enumerate(lines) if line.strip().lower().startswith("@data")), None)
    if start is None:
        raise InputError(f"{source} is an ARFF file with no @data line.")
    if any(line.startswith("{") for line in lines[start:]):
        raise InputError(f"{source} is a sparse ARFF file. Save it in the dense form.")
    names = ["".join(match.groups("")) for line in lines[:start] if (match := _ARFF_ATTRIBUTE.match(line))]
    return Layout(names, start, quote='"' if '"' in "".join(lines[start:]) else "'", arff=True)


def _zeek(lines: list[str]) -> Layout | None:
    """A Zeek log, or a W3C one, which has spaces after "#Fields:"."""
    start = next((number for number, line in enumerate(lines) if not line.startswith("#")), len(lines))
    for line in lines[:start]:
        if fields := re.fullmatch(r"#fields:?([\t ,;|])(.+)", line, re.IGNORECASE):
            separator, names = fields.groups()
            # The labelled IoT-23 logs join their last columns with three spaces.
            gap = "   " if separator == "\t" and "   " in names else None
            names = with_tabs(names, gap) if gap else names
            return Layout(names.split(separator), start, separator, quote=None, gap=gap)
    return None


def _split(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """Each row that has something in it, and the number of lines up to its end."""
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    rows, ends = [], []
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                rows.append(cells)
                ends.append(reader.line_num)
    except csv.Error:
        return [], []
    return rows, ends


@dataclass(frozen=True)
class _Attempt:
    """The table that one separator makes of the lines."""

    layout: Layout
    body: list[list[str]]
    is_even: bool  # most rows have the same number of cells
    named_columns: int

    def value_share(self) -> float:
        cells = [cell for row in self.body[:10] for cell in row if cell]
        return sum(map(is_value, cells)) / max(1, len(cells))

    def rank(self) -> tuple[bool, int, float]:
        return self.is_even, self.named_columns, self.value_share() if self.layout.numbered else 0


def _attempt(lines: list[str], separator: str, by_hand: bool, least_width: int = 2) -> _Attempt | None:
    rows, ends = _split(lines, separator)
    widths = Counter(len(row) for row in rows if len(row) >= least_width)
    if not widths:
        return None
    width = max(widths, key=lambda each: (widths[each], each))
    header = find_header(rows, width, by_hand)
    if header is None:
        return None
    names = header.names or [f"column {number}" for number in range(1, width + 1)]
    layout = Layout(
        names + [""] * (width - len(names)),
        ends[header.first_row - 1] if header.first_row else 0,
        separator,
        further_header_rows=header.further_rows,
        numbered=not header.names,
    )
    return _Attempt(layout, rows[header.first_row :], widths[width] > len(rows) / 2, len(header.names))


def _spaced(lines: list[str]) -> _Attempt | None:
    """Numbers in columns with only blanks between them, or in one column."""
    attempt = _attempt([with_tabs(line, _SPACES) for line in lines], "\t", by_hand=False, least_width=1)
    if not attempt or attempt.value_share() <= 0.5 or not all(attempt.layout.names):
        return None
    return replace(attempt, layout=replace(attempt.layout, gap=_SPACES)) if attempt.is_even else None


def _delimited(lines: list[str], source: str, by_hand: bool) -> Layout:
    text = "".join(lines)
    attempts = [each for mark in _SEPARATORS if mark in text and (each := _attempt(lines, mark, by_hand))]
    best = max(attempts, key=_Attempt.rank, default=None)
    if not by_hand and not (best and best.is_even):
        best = _spaced(lines) or best
    if best is None or (best.layout.numbered and not best.is_even):
        raise InputError(
            f"{source} has no header row. Its columns need names, separated by commas, semicolons, tabs or bars."
        )
    cells = (cell for row in best.body for cell in row)
    return replace(best.layout, decimal_comma=shows_decimal_comma(cells, best.layout.separator, source))
