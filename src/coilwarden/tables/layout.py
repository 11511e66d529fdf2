"""Where a text table's header is, and how its rows are written."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from coilwarden.base.errors import InputError
from coilwarden.tables.cells import MISSING, shows_decimal_comma

MAX_PREAMBLE_LINES = 200
MAX_COLUMNS = 10_000
_ARFF_ATTRIBUTE = re.compile(r"""\s*@attribute\s+(?:'([^']*)'|"([^"]*)"|(\S+))""", re.IGNORECASE)
_VALUE = re.compile(r"[-+]?[\d.,:/ -]*\d([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Layout:
    names: list[str]  # one for each cell of a row; empty where the header gives none
    header_lines: int  # lines before the first row
    separator: str = ","
    quote: str = '"'
    decimal_comma: bool = False
    arff: bool = False


def find_layout(head: str, source: str) -> Layout | None:
    """Read the layout off a file's first lines. An empty file has none."""
    lines = head.split("\n", MAX_COLUMNS + MAX_PREAMBLE_LINES)[:-1]
    if not head.strip():
        return None
    if "\0" in "".join(lines[:2]):
        raise InputError(f"{source} is not a text table. Save it as CSV in UTF-8, TSV, ARFF or Parquet.")
    if head.startswith("version https://git-lfs"):
        raise InputError(f"{source} is a Git LFS pointer, not the data. Run 'git lfs pull'.")
    opening = next((line for line in lines if line.strip() and not line.lstrip().startswith("%")), "")
    layout = _arff(lines, source) if opening.lstrip().lower().startswith("@relation") else _delimited(lines, source)
    if len(layout.names) > MAX_COLUMNS:
        raise InputError(f"{source} has {len(layout.names):,} columns; the limit is {MAX_COLUMNS:,}.")
    return layout


def _arff(lines: list[str], source: str) -> Layout:
    start = next((number + 1 for number, line in enumerate(lines) if line.strip().lower().startswith("@data")), None)
    if start is None:
        raise InputError(f"{source} is an ARFF file with no @data line.")
    if any(line.startswith("{") for line in lines[start:]):
        raise InputError(f"{source} is a sparse ARFF file. Save it in the dense form.")
    names = ["".join(match.groups("")) for line in lines[:start] if (match := _ARFF_ATTRIBUTE.match(line))]
    return Layout(names, start, quote='"' if '"' in "".join(lines[start:]) else "'", arff=True)


def _split(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """Each row that has something in it, with the number of lines up to its end."""
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error:
        return []
    return [(end, row) for end, row in rows if any(row)]


def _delimited(lines: list[str], source: str) -> Layout:
    candidates = []
    for separator in "\t;|,":  # commas last: they also turn up inside numbers
        rows = _split(lines[: 2 * MAX_PREAMBLE_LINES], separator)
        widths = Counter(len(row) for _, row in rows)
        width = max(widths, key=lambda w: (widths[w] * (w > 1), w), default=0)
        header = _header_among(rows[:MAX_PREAMBLE_LINES], width)
        if width > 1 and header is not None:
            candidates.append((widths[width] > len(rows) / 2, len(rows[header][1]), separator, rows[header:], width))
    if not candidates:
        raise InputError(
            f"{source} has no header row. Its columns need names, separated by commas, semicolons, tabs or bars."
        )
    *_, separator, ((header_lines, names), *body), width = max(candidates, key=lambda c: c[:2])
    cells = [cell for _, row in body for cell in row]
    names = names + [""] * (width - len(names))
    return Layout(names, header_lines, separator, decimal_comma=shows_decimal_comma(cells, separator, source))


def _header_among(rows: list[tuple[int, list[str]]], width: int) -> int | None:
    """The first row that names nearly every column. Titles and notes above it fill only a few cells."""
    full = max((sum(map(bool, row)) for _, row in rows), default=0)
    for position, (_, row) in enumerate(rows):
        filled = [cell for cell in row if cell]
        if len(filled) < max(2, full - 1 - full // 10) or len(row) < width - 1 or row[0].startswith("# "):
            continue
        words = sum(not _VALUE.fullmatch(cell) and cell.lower() not in MISSING for cell in filled)
        # pandas names the columns of an array 0, 1, 2...
        counted = sum(cell == str(number) for number, cell in enumerate(filled))
        if words > len(filled) / 2 or (counted > 1 and words + counted == len(filled)):
            return position
        if len(filled) == full:
            return None
    return None
