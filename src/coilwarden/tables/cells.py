"""Cells of text to numbers, as people, spreadsheets and historians write them."""

from __future__ import annotations

import re
from collections.abc import Iterable

from coilwarden.base.errors import InputError
from coilwarden.base.lazy import pl

MISSING = ("", "?", "-", "na", "n/a", "nan", "null", "none", "#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?")
# What historians and loggers write in place of a value that they do not have.
OUTAGE = (
    r"(?i)^(?:\[-\d+\].*|[-*#?.x_\u2013\u2014]{2,}|[*\u2013\u2014]|#[a-z][a-z /!?]*|[<(\[]?(?:"
    r"no[ _]?(?:good )?(?:data|value|sample|result|signal|comms?)|bad(?:[ _:(-].*)?|(?:i/?o )?time[ d]*out|"
    r"comms?[ _.]*(?:fail|failure|error|loss|lost)|not[ _](?:connect|connected|available)|calc (?:failed|off)|"
    r"(?:under|over|out of)[ _]?range|overflow|shutdown|intf shut|scan off|pt created|configure|arc off-line|"
    r"out of serv(?:ice)?|off-?line|invalid|uncertain|unknown|undefined|missing|stale|err|error|empty|null"
    r")[>)\]]?)$"
)
MAX_OUTAGE_SPELLINGS = 8  # of other words, in a column that is still taken for numbers
_ONLY_DECIMAL_COMMA = re.compile(r"[-+]?(0,\d+|\d{4,},\d+|[\d. ]+,(\d{1,2}|\d{4,})|\d+([. ]\d{3})+,\d+)([eE][-+]?\d+)?")
_ONLY_DECIMAL_POINT = re.compile(
    r"[-+]?(0\.\d+|\d{4,}\.\d+|[\d, ]+\.(\d{1,2}|\d{4,})|\d+(,\d{3})+\.\d+)([eE][-+]?\d+)?"
)
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def shows_decimal_comma(cells: Iterable[str], separator: str, source: str) -> bool:
    """Whether these cells mark decimals with a comma. 1,234 alone is settled by the separator, or refused."""
    marked = {cell for cell in cells if "," in cell or "." in cell}
    commas = sum(bool(_ONLY_DECIMAL_COMMA.fullmatch(cell)) for cell in marked)
    if not commas and not any(map(_EITHER.fullmatch, marked)):
        return False
    points = sum(bool(_ONLY_DECIMAL_POINT.fullmatch(cell)) for cell in marked)
    if commas or points:
        return commas > points
    if separator not in ",;":
        doubtful = min(filter(_EITHER.fullmatch, marked))
        raise InputError(f"{source}: {doubtful!r} could have decimals or thousands. Save numbers with a decimal point.")
    return separator == ";"


def without_missing(text: pl.Series) -> pl.Series:
    """Trimmed text, with null for every spelling of "no value"."""
    text = text.str.strip_chars()
    return text.set(text.str.to_lowercase().is_in(MISSING).fill_null(False), None)


def without_outages(text: pl.Series) -> pl.Series:
    return text.set(text.str.contains(OUTAGE).fill_null(False), None)


def to_numbers(text: pl.Series, decimal_comma: bool = False) -> tuple[pl.Series, pl.Series]:
    """The numbers, and the text of each cell that is neither a number nor missing (null elsewhere)."""
    plain = text
    if decimal_comma:  # a point may group thousands, so such a cell must not pass as it stands
        plain = text.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
    numbers = plain.cast(pl.Float64, strict=False)
    words = text.clear(len(text))
    if numbers.null_count() == text.null_count():
        return numbers, words
    odd = (numbers.is_null() & text.is_not_null()).arg_true()
    cells = without_missing(text.gather(odd))
    repaired = _repaired_numbers(cells, decimal_comma)
    return numbers.scatter(odd, repaired), words.scatter(odd, cells.set(repaired.is_not_null(), None))


def _repaired_numbers(text: pl.Series, decimal_comma: bool) -> pl.Series:
    point = "," if decimal_comma else r"\."
    grouping = r"[. ']" if decimal_comma else r"[, ']"
    plain = pl.first().str.normalize("NFKC").str.replace("\u2212", "-").str.to_lowercase()
    plain = plain.str.replace(r"^\((.*)\)$", "-$1").str.replace(r"^([\d.,]+)-$", "-$1").str.replace("\u221e", "inf")
    plain = plain.replace({"true": "1", "false": "0"})
    grouped = plain.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({grouping}\d{{3}})+({point}\d*)?$")
    plain = pl.when(grouped).then(plain.str.replace_all(grouping, "")).otherwise(plain)
    if decimal_comma:
        plain = plain.str.replace(",", ".", literal=True)
    return text.to_frame().select(plain.cast(pl.Float64, strict=False)).to_series()


def could_be_outages(words: pl.Series) -> bool:
    """Outage words that are not on our list, in any language, are few and have no digits, unlike "4.2 bar"."""
    spellings = words.drop_nulls().unique()
    return len(spellings) <= MAX_OUTAGE_SPELLINGS and not spellings.str.contains(r"\d").any()


def is_number_type(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype == pl.Boolean


def is_numeric(column: pl.Series, decimal_comma: bool = False) -> bool:
    if column.dtype != pl.String:
        return is_number_type(column.dtype)
    numbers, words = to_numbers(column, decimal_comma)
    count = numbers.count()
    if not count or not words.count():
        return count > 0
    words = without_outages(words).drop_nulls()
    if len(words) <= max(count / 10, min(2, count - 1)):
        return True
    # A few codes among a few words are the states of something. Measurements have more values than that.
    return could_be_outages(words) and numbers.drop_nulls().n_unique() > 2 * words.n_unique() + 1


def as_text(column: pl.Series) -> pl.Series:
    """Any column as trimmed text in which 1, 1.0 and "1" agree, so that a file's format changes no label."""
    text = column.fill_nan(None) if column.dtype.is_float() else column
    text = text.cast(pl.String).str.normalize("NFC").str.strip_chars().str.replace(r"^(-?\d+)[.,]0+$", "$1")
    return text.set(text.is_in(["", "?"]).fill_null(False), None)
