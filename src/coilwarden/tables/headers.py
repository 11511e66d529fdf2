"""Which of a table's first rows are its header, and what they call each column."""

import re
from dataclasses import dataclass

from coilwarden.tables.cells import MISSING, OUTAGE

MAX_PREAMBLE_LINES = 200
MAX_HEADER_ROWS = 30
_BODY_ROWS = 20  # that show what each column holds
_NUMBER = re.compile(r"[-+]?[\d.,:/ -]*\d([eE][-+]?\d+)?")
_TIME = re.compile(
    r"\d\d?:\d\d|([a-z]{3,9},? )?(\d{1,4}[-/. ](\d\d?|[a-z]{3,9})[-/. ]\d\d|[a-z]{3,9} +\d\d?,? \d\d[\d:]\d)", re.I
)
_LETTER = re.compile(r"[^\W\d_]")
_UNIT_OR_TYPE = re.compile(
    r"[(\[].*[)\]]|%.*|°.*|deg ?[cf]|[mk]?(bar|pa|psi)[ag]?|[mck]?m[23²³]?|[mk]?[vawlg]|[km]?wh|[cfkst]|hz|rpm|ppm|"
    r"gpm|\w{1,3}/(h|s|min|d|l|cm)|l?real|float\d*|double|u?d?int\d*|d?word|bool|avg|smp|min|max|tot",
    re.I,
)
Row = list[str]


@dataclass(frozen=True)
class Header:
    names: list[str]  # none, above bare numbers
    first_row: int  # of the data
    further_rows: int = 0  # of units, types and the like


def is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _TIME.match(cell))


def _is_word(cell: str) -> bool:
    return bool(_LETTER.search(cell)) and not is_value(cell) and cell.lower() not in MISSING


def _is_name(cell: str) -> bool:
    return _is_word(cell) and not re.match(OUTAGE, cell)


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _is_data(row: Row) -> bool:
    return sum(map(is_value, row)) > sum(map(_is_name, row))


class _Body:
    """What the columns hold, by the last rows at hand, which are surely below the header."""

    def __init__(self, rows: list[Row], width: int) -> None:
        rows = [_padded(row, width) for row in rows[max(len(rows) // 2, len(rows) - _BODY_ROWS) :]]
        self.times: list[int] = []
        self.numbers: list[int] = []
        self.texts: dict[int, set[str]] = {}
        for column in range(width):
            cells = {row[column] for row in rows} - {""}
            values = list(filter(is_value, cells))
            if len(values) <= sum(map(_is_name, cells)):
                self.texts[column] = cells
            elif all(map(_TIME.match, values)):
                self.times.append(column)
            else:
                self.numbers.append(column)

    def has_time(self, row: Row) -> bool:
        return any(_TIME.match(row[column]) for column in self.times)

    def is_named_by(self, row: Row) -> bool:
        """Whether a row of mostly numbers is a header all the same, such as "time,40001,40002"."""
        if self.has_time(row):
            return False
        if any(_is_name(row[column]) for column in self.times + self.numbers):
            return True
        return any(row[column].lower() in ("label", "class") for column in self.texts)

    def is_described_by(self, row: Row) -> bool:
        """Whether a row under the header is more of the header."""
        if any(row[column] in cells for column, cells in self.texts.items()):
            return False
        if any(_is_name(row[column]) and not re.search(r"\d", row[column]) for column in self.times):
            return True
        cells = [row[column] for column in self.numbers]
        return not any(map(is_value, cells)) and any(_is_name(cell) or set(cell) == {"-"} for cell in cells)


def _padded(row: Row, width: int) -> Row:
    return row + [""] * (width - len(row))


def find_header(rows: list[Row], width: int, by_hand: bool) -> Header | None:
    """A table that is written `by_hand` has one header row, and any words may stand in the rows below it."""
    if rows[0][0] == "TOA5" and len(rows) > 1:  # Campbell's loggers describe themselves in a row as wide as any
        header = find_header(rows[1:], width, by_hand)
        return header and Header(header.names, header.first_row + 1, header.further_rows)
    body = _Body(rows, width)
    full = max(map(_filled, rows[:MAX_PREAMBLE_LINES]))
    for position, row in enumerate(rows[:MAX_PREAMBLE_LINES]):
        filled = [cell for cell in row if cell]
        # Titles and notes above the header fill only a few cells.
        if len(filled) < max(min(2, width), full - 1 - full // 10) or len(row) < width - 1 or row[0].startswith("# "):
            continue
        words = sum(map(_is_word, filled))
        counted = sum(cell == str(number) for number, cell in enumerate(filled))  # as pandas names an array's columns
        is_header = words > len(filled) / 2 or (counted > 1 and words + counted == len(filled))
        if by_hand and is_header:
            return Header(row, position + 1)
        if not by_hand and (is_header or body.is_named_by(_padded(row, width))):
            return _with_further_rows(rows, position, body, width)
        if len(filled) == full:
            return None if by_hand else _above_data(rows, position, width)
    return None


def _above_data(rows: list[Row], position: int, width: int) -> Header | None:
    """No header is above this row of data, or one that looked like a note: in a comment, or with many names blank."""
    if not _is_data(rows[position]):
        return None
    while position and len(rows[position - 1]) == width and _is_data(rows[position - 1]):
        position -= 1
    above = rows[position - 1] if position else []
    names = above[1:] if len(above) == width + 1 and above[0] == "#" else above
    if len(names) == width and sum(map(_is_word, names)) > 1:
        return Header([names[0].removeprefix("# "), *names[1:]], position)
    return Header([], position)


def _with_further_rows(rows: list[Row], position: int, body: _Body, width: int) -> Header:
    end = position + 1
    for below, row in enumerate(rows[end : end + MAX_HEADER_ROWS], end):
        row = _padded(row, width)
        if body.has_time(row):
            break
        if body.is_described_by(row):
            end = below + 1
        elif not body.times:  # with times, a row that lacks one may hold addresses or ranges
            break
    start = position
    while start and len(rows[start - 1]) == width and _filled(rows[start - 1]) > 1:
        start -= 1
    main = _padded(rows[position], width)
    stack = [_padded(row, width) for row in rows[start:end]]
    names = _best_names(main, stack, body.numbers) if len(stack) > 1 else main
    for row in (main, *stack[position - start :]):
        names = [name or other for name, other in zip(names, _padded(row, len(names)), strict=False)]
    return Header(names, end, end - position - 1)


def _best_names(main: Row, stack: list[Row], columns: list[int]) -> Row:
    """The main row, unless it holds numbers or units, or repeats itself under headings such as "Tank 1", "Tank 2"."""

    def distinct_names(row: Row) -> int:
        names = {row[column] for column in columns}
        return sum(_is_word(name) and not _UNIT_OR_TYPE.fullmatch(name) for name in names)

    if distinct_names(main) > len(columns) / 2:
        return main
    best = max([main, *stack], key=distinct_names)
    if len({best[column] for column in columns}) == len(columns):
        return best
    pairs = [_joined(upper, lower, columns) for at, upper in enumerate(stack) for lower in stack[at + 1 :]]
    return max([best, *pairs], key=distinct_names)


def _joined(upper: Row, lower: Row, columns: list[int]) -> Row:
    headings = list(upper)
    for column in range(1, len(upper)):  # a merged cell is saved in its first column
        headings[column] = upper[column] or headings[column - 1]
    names = list(lower)
    for column in columns:
        names[column] = f"{headings[column]} {lower[column]}".strip()
    return names
