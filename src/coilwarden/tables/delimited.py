"""CSV, TSV and ARFF text to frames, a block at a time.

Polars parses a tidy block directly. A block with anything odd in it is parsed row by row, repaired and counted.
"""

from __future__ import annotations

import codecs
import csv
import io
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import IO

import webencodings

from coilwarden.base.errors import InputError
from coilwarden.base.lazy import pl
from coilwarden.tables.cells import could_be_outages, shows_decimal_comma, to_numbers, without_outages
from coilwarden.tables.layout import Layout, with_tabs
from coilwarden.tables.tally import Tally

BLOCK_BYTES = 4 << 20
MAX_LINE_BYTES = 16 << 20
_NOT_A_ROW = re.compile(
    r"(grand |sub)?totals?:?|sum|#\s.*|[-=_*]{3,}|```\w*|"
    r"#(separator.*|set_separator|empty_field|unset_field|path|open|types|close)",  # Zeek's
    re.IGNORECASE,
)


def _encoding_of(opening: bytes) -> webencodings.Encoding:
    import chardet

    # Rows of digits say nothing about a code page, and would drown the few words that do.
    words = b"\n".join([line for line in opening.splitlines() if not line.isascii()])
    name = chardet.detect(words, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=1 << 14)["encoding"] or "utf-8"
    return webencodings.Encoding(name, codecs.lookup(name))


def blocks_of(stream: IO[bytes], source: str) -> Iterator[str]:
    """The text in blocks of whole rows, each line ending in a line feed."""
    opening = stream.read(BLOCK_BYTES)
    chunks = chain([opening], iter(partial(stream.read, BLOCK_BYTES), b""))
    pieces, _ = webencodings.iter_decode(chunks, _encoding_of(opening))
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    rest = ""
    for piece in pieces:
        text = rest + newlines.decode(piece)
        end = text.rfind("\n") + 1
        if '"' in text and text.count('"', 0, end) % 2:  # the last row may go on inside quotes
            row_start = text.rfind("\n", 0, text.rfind('"', 0, end)) + 1
            if row_start and end - row_start < csv.field_size_limit():
                end = row_start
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
            self.tally.note("further header rows skipped", self.layout.further_header_rows)
            block = block.split("\n", self.lines_read)[-1]
        if self.layout.gap:
            block = with_tabs(block, self.layout.gap)
        lines = block.count("\n")
        frame = self._tidy(block, lines, self.numeric)
        if frame is None:
            frame = self._with_numbers(self._as_text(block, lines), block)
        self.lines_read += lines
        return frame

    def _as_text(self, block: str, lines: int) -> pl.DataFrame:
        # Words among the numbers are no reason to go row by row, but blanks before a quote are.
        if self.numeric and not re.search(" [\"']", block) and (frame := self._tidy(block, lines, ())) is not None:
            names = [name.lower() for name in self.layout.names]
            if not frame[:, 0].str.to_lowercase().is_in(names).any():  # else a second header may start here
                return frame
        return pl.DataFrame(list(self._rows(block)), schema=dict.fromkeys(self.columns, pl.String), orient="row")

    def _tidy(self, block: str, lines: int, numeric: Collection[str]) -> pl.DataFrame | None:
        layout = self.layout
        if block.count(layout.separator) != lines * (len(self.columns) - 1):
            return None
        if (layout.arff and "%" in block) or (numeric and layout.decimal_comma and _has_grouped_points(block)):
            return None
        try:
            frame = pl.read_csv(
                block.encode(),
                has_header=False,
                schema={name: pl.Float64 if name in numeric else pl.String for name in self.columns},
                separator=layout.separator,
                quote_char=layout.quote,
                decimal_comma=layout.decimal_comma,
                null_values=["?", ""],
            )
        except pl.exceptions.PolarsError:
            return None
        if frame.select(pl.all_horizontal(pl.all().is_null()).any()).item():
            return None
        first = frame[:, 0]
        no_row = f"(?i)^[\\s\ufeff]*({_NOT_A_ROW.pattern}|{pl.escape_regex(layout.names[0]) or '#'})\\s*$"
        return None if first.dtype == pl.String and first.str.contains(no_row).any() else frame

    def _rows(self, block: str) -> Iterator[list[str | None]]:
        layout = self.layout
        width = len(self.columns)
        header = [name.casefold() for name in layout.names]
        reader = csv.reader(
            io.StringIO(block), delimiter=layout.separator, quotechar=layout.quote, skipinitialspace=True
        )
        try:
            for row in reader:
                if row[:1] == ["#fields"]:  # Zeek's logs, joined end to end
                    row = row[1:]
                first = row[0].strip().lstrip("\ufeff") if row else ""
                line = self.lines_read + reader.line_num
                if not first and not "".join(row).strip():
                    self.tally.note("empty rows skipped")
                elif self._is_remark(first, row):
                    self.tally.note("comment and total rows skipped")
                elif first.casefold() in header and self._is_header([first, *row[1:]], header, line):
                    self.tally.note("repeated headers skipped")
                elif "".join(row[width:]).strip():
                    above = "the first row" if layout.numbered else "the header"
                    raise InputError(f"{self.source}, line {line}: {len(row)} cells, but {above} has {width}.")
                elif first.count("\n") > 1 or (len(row) < width and "\n" in row[-1]):
                    raise InputError(f"{self.source}: a quote that opens before line {line} is never closed.")
                else:
                    self.tally.note("short rows filled with missing values", any(layout.names[len(row) :]))
                    yield [cell or None for cell in row[:width]] + [None] * (width - len(row))
        except csv.Error as error:
            raise InputError(f"{self.source}, line {self.lines_read + reader.line_num}: {error}.") from error

    def _is_remark(self, first: str, row: list[str]) -> bool:
        if first.startswith(("---", "***")) and any(re.search(r"\d", cell) for cell in row):
            return False  # an outage in the first column, not a ruled line
        return bool(_NOT_A_ROW.fullmatch(first)) or (self.layout.arff and first.startswith("%"))

    def _is_header(self, row: list[str], header: list[str], line: int) -> bool:
        names = [cell.strip().casefold() for cell in row if cell.strip()]
        expected = [name for name in header if name]
        if names != expected and sum(name in expected for name in names) > max(1, len(expected) / 2):
            raise InputError(f"{self.source}, line {line}: a second, different header. Give the files separately.")
        return names == expected

    def _with_numbers(self, frame: pl.DataFrame, block: str) -> pl.DataFrame:
        numeric = [name for name in self.columns if name in self.numeric]
        if not numeric or frame.is_empty():
            return frame
        if not self.layout.decimal_comma and "," in block:
            self.layout = with_late_decimal_comma(self.layout, frame.select(numeric), self.source)
        return parse_numbers(frame, numeric, self.layout.decimal_comma, self.source, self.tally)


def with_late_decimal_comma(layout: Layout, numbers: pl.DataFrame, source: str) -> Layout:
    """The first lines may have held whole numbers only."""
    if layout.decimal_comma or layout.separator == ",":
        return layout
    marked = [cell for column in numbers for cell in column.filter(column.str.contains("[.,]")).head(100)]
    return replace(layout, decimal_comma=shows_decimal_comma(marked, layout.separator, source))


def _has_grouped_points(block: str) -> bool:
    """Polars would read 1.234 as a fraction even where the decimal mark is a comma."""
    return "." in block and bool(re.search(r"\.\d{3}(?![\d.:])", block))


def parse_numbers(
    frame: pl.DataFrame, names: list[str], decimal_comma: bool, source: str, tally: Tally
) -> pl.DataFrame:
    """Turn columns of text into numbers. Outage words and stray ones are missing values; other text is refused."""
    parsed = [to_numbers(frame[name], decimal_comma) for name in names]
    frame = frame.with_columns(numbers for numbers, _ in parsed)
    words = pl.DataFrame([words for _, words in parsed if words.count()])
    if not words.width:
        return frame
    if (is_note := _notes_among(frame, words)).any():
        tally.note("rows of words among the numbers skipped", is_note.sum())
        frame = frame.filter(~is_note)
        words = words.filter(~is_note)
    for column in words:
        strange = without_outages(column).drop_nulls()
        numbers = frame[column.name].count()
        are_many = len(strange) > numbers / 10 and (len(strange) > 3 or not numbers)
        could_be_text = not numbers and strange.n_unique() > 1
        if are_many and (could_be_text or not could_be_outages(strange)):
            raise InputError(f"{source}: column {column.name!r} should hold numbers, but has {strange[0][:60]!r}.")
        tally.note(f"words in {column.name!r} read as missing", column.count())
    return frame


def _notes_among(frame: pl.DataFrame, words: pl.DataFrame) -> pl.Series:
    """The rows with words and no number at all, if they are few: units under a repeated header, or a note."""
    has_number = frame.select(pl.any_horizontal(pl.selectors.float().is_not_null())).to_series()
    has_word = pl.select(pl.any_horizontal(without_outages(column).is_not_null() for column in words)).to_series()
    is_note = has_word & ~has_number
    are_few = not is_note.all() and is_note.sum() <= max(3, len(is_note) / 10)
    return is_note & are_few
