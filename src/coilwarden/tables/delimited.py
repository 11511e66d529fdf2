"""CSV, TSV and ARFF text to frames, a block at a time.

Polars parses a tidy block directly. A block with anything odd in it is parsed row by row, repaired and counted.
"""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import IO

import polars as pl
import webencodings

from coilwarden.base.errors import InputError
from coilwarden.tables.cells import shows_decimal_comma, to_numbers
from coilwarden.tables.layout import Layout
from coilwarden.tables.tally import Tally

BLOCK_BYTES = 4 << 20
MAX_LINE_BYTES = 16 << 20
_NOT_A_ROW = re.compile(r"(grand |sub)?totals?:?|sum|#\s.*|[-=_*]{3,}", re.IGNORECASE)


def blocks_of(stream: IO[bytes], source: str) -> Iterator[str]:
    """The text in blocks of whole rows, each line ending in a line feed."""
    pieces, _ = webencodings.iter_decode(iter(partial(stream.read, BLOCK_BYTES), b""), "utf-8")
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    rest = ""
    for piece in pieces:
        text = rest + newlines.decode(piece)
        end = text.rfind("\n") + 1
        if '"' in text and text.count('"', 0, end) % 2:  # the last row may go on inside quotes
            opening = text.rfind("\n", 0, text.rfind('"', 0, end)) + 1
            end = opening if opening and end - opening < csv.field_size_limit() else end
        if len(text) - end > MAX_LINE_BYTES:
            raise InputError(f"{source} has a line of over {MAX_LINE_BYTES >> 20} MB; it is not a table.")
        if end:
            yield text[:end]
        rest = text[end:]
    if rest:
        yield rest if rest.endswith("\n") else rest + "\n"


@dataclass
class BlockParser:
    source: str
    layout: Layout
    columns: list[str]  # a unique name for each cell of a row
    numeric: set[str]
    tally: Tally
    lines_read: int = 0

    def parse(self, block: str) -> pl.DataFrame:
        if not self.lines_read:
            self.lines_read = self.layout.header_lines
            block = block.split("\n", self.lines_read)[-1]
        lines = block.count("\n")
        frame = self._tidy(block, lines)
        if frame is None:
            frame = self._repaired(block)
        self.lines_read += lines
        return frame

    def _tidy(self, block: str, lines: int) -> pl.DataFrame | None:
        layout = self.layout
        if block.count(layout.separator) != lines * (len(self.columns) - 1):
            return None
        try:
            frame = pl.read_csv(
                block.encode(),
                has_header=False,
                schema={name: pl.Float64 if name in self.numeric else pl.String for name in self.columns},
                separator=layout.separator,
                quote_char=layout.quote,
                decimal_comma=layout.decimal_comma,
                null_values=["?", ""],
            )
        except pl.exceptions.PolarsError:
            return None
        first = frame[:, 0]
        odd = frame.select(pl.all_horizontal(pl.all().is_null()).any()).item() or (layout.arff and "%" in block)
        if first.dtype == pl.String:
            odd |= first.str.contains(f"(?i)^({_NOT_A_ROW.pattern})$").any() or (first == layout.names[0]).any()
        return None if odd or (layout.decimal_comma and self._has_grouped_points(block)) else frame

    @staticmethod
    def _has_grouped_points(block: str) -> bool:
        """Polars would read 1.234 as a fraction even where the decimal mark is a comma."""
        return "." in block and bool(re.search(r"\.\d{3}(?![\d.:])", block))

    def _rows(self, block: str) -> Iterator[list[str | None]]:
        layout, width = self.layout, len(self.columns)
        header = [name.casefold() for name in layout.names]
        reader = csv.reader(
            io.StringIO(block), delimiter=layout.separator, quotechar=layout.quote, skipinitialspace=True
        )
        try:
            for row in reader:
                first = row[0].strip().lstrip("\ufeff") if row else ""
                line = self.lines_read + reader.line_num
                if not first and not "".join(row).strip():
                    self.tally.note("empty rows skipped")
                elif _NOT_A_ROW.fullmatch(first) or (layout.arff and first.startswith("%")):
                    self.tally.note("comment and total rows skipped")
                elif first.casefold() in header and self._is_header([first, *row[1:]], header, line):
                    self.tally.note("repeated headers skipped")
                elif "".join(row[width:]).strip():
                    raise InputError(f"{self.source}, line {line}: {len(row)} cells, but the header has {width}.")
                elif first.count("\n") > 1 or (len(row) < width and "\n" in row[-1]):
                    raise InputError(f"{self.source}: a quote that opens before line {line} is never closed.")
                else:
                    self.tally.note("short rows filled with missing values", any(layout.names[len(row) :]))
                    yield [cell or None for cell in row[:width]] + [None] * (width - len(row))
        except csv.Error as error:
            raise InputError(f"{self.source}, line {self.lines_read + reader.line_num}: {error}.") from error

    def _is_header(self, row: list[str], header: list[str], line: int) -> bool:
        names, expected = ([cell.strip().casefold() for cell in cells if cell.strip()] for cells in (row, header))
        if names != expected and sum(name in expected for name in names) > max(1, len(expected) / 2):
            raise InputError(f"{self.source}, line {line}: a second, different header. Give the files separately.")
        return names == expected

    def _repaired(self, block: str) -> pl.DataFrame:
        frame = pl.DataFrame(list(self._rows(block)), schema=dict.fromkeys(self.columns, pl.String), orient="row")
        numeric = [name for name in self.columns if name in self.numeric]
        if not numeric or frame.is_empty():
            return frame
        if not self.layout.decimal_comma and self.layout.separator != "," and "," in block:
            # The first lines may have held whole numbers only.
            marked = (frame[name].filter(frame[name].str.contains("[.,]")).head(100) for name in numeric)
            comma = shows_decimal_comma(
                (cell for cells in marked for cell in cells), self.layout.separator, self.source
            )
            self.layout = replace(self.layout, decimal_comma=comma)
        return parse_numbers(frame, numeric, self.layout.decimal_comma, self.source, self.tally)


def parse_numbers(
    frame: pl.DataFrame, names: list[str], decimal_comma: bool, source: str, tally: Tally
) -> pl.DataFrame:
    """Turn columns of text into numbers. A stray word is a missing value; a column full of them is refused."""
    parsed = [to_numbers(frame[name], decimal_comma) for name in names]
    frame, words = frame.with_columns(numbers for numbers, _ in parsed), pl.DataFrame([words for _, words in parsed])
    has_number = frame.select(pl.any_horizontal(pl.selectors.float().is_not_null())).to_series()
    # Words and no number at all: units under the header, or a note.
    keep = has_number | words.select(pl.all_horizontal(pl.all().is_null())).to_series()
    if not keep.any() or (~keep).sum() > max(3, len(keep) / 10):
        keep = keep | True
    tally.note("rows of words among the numbers skipped", (~keep).sum())
    frame = frame.filter(keep)
    for column in words.filter(keep):
        count = column.count()
        if count > frame[column.name].count() / 10 and (count > 3 or not frame[column.name].count()):
            raise InputError(
                f"{source}: column {column.name!r} should hold numbers, but has {column.drop_nulls()[0][:60]!r}."
            )
        tally.note(f"words in {column.name!r} read as missing", count)
    return frame
