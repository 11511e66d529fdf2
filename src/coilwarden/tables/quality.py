"""Which samples a historian marks as not to be trusted."""

from __future__ import annotations

import re
from collections import Counter

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.lazy import pl
from coilwarden.tables.cells import OUTAGE, as_text

# Keys of column names. A flag says yes or no; a status holds words or a vendor's codes.
GOOD_FLAGS = re.compile(r"validity|(is)?valid|(is)?good")
BAD_FLAGS = re.compile(r"(is)?questionable|(is)?bad|invalid")
STATUSES = re.compile(
    r"(opc|data|tag|value)?(quality|status)(code)?|dataintegrity|qual|q|sts|qualität|qualité|calidad|iptrendqstatus"
)
GOOD, BAD = -1, -2  # beside the codes, whose meaning depends on the vendor
# FactoryTalk writes a letter: error, disabled, stale, uninitialised.
_BAD_WORDS = r"^(bad|uncertain|doubtful|questionable|suspect|error|fail|disabled|not good|schlecht|ungültig|[edsu]$)"
_PERCENT_GOOD = 100  # Proficy's
_OPC_GOOD = range(128, 256)  # OPC Classic and Ignition count from 192, WinCC from 128
_INITIAL_VALUE = 133  # Wonderware's, for which 0 is good


def flag_is(column: pl.Series, wanted: bool) -> Array:
    words = ["1", "-1", "true", "yes"] if wanted else ["0", "false", "no"]
    return as_text(column).str.to_lowercase().is_in(words).fill_null(False).to_numpy()


def _status_code(status: str) -> int:
    """Any word that is not known to be bad is good: an alarm state must not hide the value that caused it."""
    if re.fullmatch(r"-?\d{1,10}|0x[0-9a-f]{1,8}", status):
        code = int(status, 16 if "x" in status else 10)
        return code if code >= 0 else BAD
    return BAD if re.match(_BAD_WORDS, status) or re.match(OUTAGE, status) else GOOD


def status_codes(column: pl.Series) -> Array:
    statuses = column.drop_nulls().unique()
    if statuses.is_empty():
        return np.full(len(column), GOOD)
    codes = [_status_code(status) for status in as_text(statuses).str.to_lowercase().fill_null("")]
    return column.replace_strict(statuses, codes, default=GOOD, return_dtype=pl.Int64).to_numpy(writable=True)


def good_codes(counts: Counter[int]) -> list[int]:
    """0 is bad in OPC Classic and good in OPC UA and PI, so the codes that a log holds must tell which it follows."""
    good = [code for code in counts if code in _OPC_GOOD or code == _PERCENT_GOOD]
    if set(good) - {_INITIAL_VALUE}:
        return [GOOD, *good]
    small = [code for code in counts if code in (0, 1)] or [code for code in counts if 0 < code < 24]
    return [GOOD, *good, *sorted(small, key=counts.__getitem__)[-1:]]
