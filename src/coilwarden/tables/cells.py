"""Cells of text to numbers, as people and spreadsheets write them."""

import re
from collections.abc import Iterable

import polars as pl

from coilwarden.base.errors import InputError

MISSING = ("", "?", "-", "na", "n/a", "nan", "null", "none", "#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?")
_ONLY_DECIMAL_COMMA = re.compile(r"[-+]?(0,\d+|\d{4,},\d+|[\d. ]+,(\d{1,2}|\d{4,})|\d+([. ]\d{3})+,\d+)([eE][-+]?\d+)?")
_ONLY_DECIMAL_POINT = re.compile(
    r"[-+]?(0\.\d+|\d{4,}\.\d+|[\d, ]+\.(\d{1,2}|\d{4,})|\d+(,\d{3})+\.\d+)([eE][-+]?\d+)?"
)
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def shows_decimal_comma(cells: Iterable[str], separator: str, source: str) -> bool:
    """Whether these cells mark decimals with a comma. 1,234 alone is settled by the separator, or refused."""
    marked = {cell for cell in cells if "," in cell or "." in cell}
    commas = sum(bool(_ONLY_DECIMAL_COMMA.fullmatch(cell)) for cell in marked)
    points = sum(bool(_ONLY_DECIMAL_POINT.fullmatch(cell)) for cell in marked)
    if commas or points:
        return commas > points
    doubtful = next(filter(_EITHER.fullmatch, sorted(marked)), None)
    if doubtful and separator not in ",;":
        raise InputError(f"{source}: {doubtful!r} could have decimals or thousands. Save numbers with a decimal point.")
    return bool(doubtful) and separator == ";"


def without_missing(text: pl.Series) -> pl.Series:
    """Trimmed text, with null for every spelling of "no value"."""
    text = text.str.strip_chars()
    return text.set(text.str.to_lowercase().is_in(MISSING).fill_null(False), None)


def to_numbers(text: pl.Series, decimal_comma: bool = False) -> tuple[pl.Series, pl.Series]:
    """The numbers, and the text of each cell that is neither a number nor missing (null elsewhere)."""
    if not decimal_comma:
        numbers = text.cast(pl.Float64, strict=False)
        if numbers.null_count() == text.null_count():
            return numbers, text.clear(len(text))
    text = without_missing(text)
    point, grouping = (",", r"[. ']") if decimal_comma else (r"\.", r"[, ']")
    cell = pl.first()
    plain = cell.str.normalize("NFKC").str.replace("\u2212", "-").str.to_lowercase()
    plain = plain.str.replace(r"^\((.*)\)$", "-$1").str.replace(r"^([\d.,]+)-$", "-$1").str.replace("\u221e", "inf")
    plain = plain.replace({"true": "1", "false": "0"})
    grouped = plain.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({grouping}\d{{3}})+({point}\d*)?$")
    plain = pl.when(grouped).then(plain.str.replace_all(grouping, "")).otherwise(plain)
    if decimal_comma:
        plain = plain.str.replace(",", ".", literal=True)
    numbers = text.to_frame().select(plain.cast(pl.Float64, strict=False)).to_series().alias(text.name)
    return numbers, text.set(numbers.is_not_null(), None)


def as_text(column: pl.Series) -> pl.Series:
    """Any column as trimmed text in which 1, 1.0 and "1" agree, so that a file's format changes no label."""
    text = column.fill_nan(None) if column.dtype.is_float() else column
    text = text.cast(pl.String).str.normalize("NFC").str.strip_chars().str.replace(r"^(-?\d+)[.,]0+$", "$1")
    return text.set(text.is_in(["", "?"]).fill_null(False), None)
