"""What differs between flow meters and between releases of their data, found from the arithmetic of the rows.

Column names cannot tell meters apart, because the meters share them.
"""

import re

import numpy as np
import polars as pl

from coilwarden.base.arrays import Array
from coilwarden.tables.schema import column_key
from coilwarden.tables.tally import Tally
from coilwarden.wire.flows.columns import AS_2017, CORRECTED, FLOW_COLUMNS, MICROSECOND_COLUMNS

# Read where a file has them, whether or not they are features.
WITNESS_COLUMNS = (
    *("Flow Duration", "Flow Packets/s", "Total Fwd Packets", "Total Backward Packets", "Average Packet Size"),
    *("Packet Length Mean", "Init_Win_bytes_forward", "Init_Win_bytes_backward", "min_seg_size_forward"),
)
_TIMES = set(map(column_key, MICROSECOND_COLUMNS))
_ROUNDED = {column_key(name) for name in FLOW_COLUMNS if re.search("IAT|Active|Idle|Variance|/s", name)}
_IN_MICROSECONDS = "gives durations in microseconds"
_FIRST_TWICE = "counts a flow's first packet twice"
_NO_WINDOW = "writes -1 for an absent TCP window"
_UDP_HEADER = "gives UDP headers their true length of 8"


def dialect_of(habits: dict[str, bool]) -> str | None:
    twice = habits.get(_FIRST_TWICE)
    if twice is None or not habits.get(_IN_MICROSECONDS) or habits.get(_NO_WINDOW, twice) != twice:
        return None
    return AS_2017 if twice else CORRECTED


class FlowRepair:
    """Puts one file's flows in microseconds, rounds them, and counts the habits of their meter.

    A spreadsheet cut large values to three digits on CICIDS-2017's days with attacks. That would give the label away,
    so all flows are rounded alike.
    """

    def __init__(self, fields: list[str], tally: Tally, is_ours: bool = False) -> None:
        self._is_ours = is_ours  # ours cannot copy the junk that the 2017 data has for UDP headers
        self._times = [at for at, name in enumerate(fields) if column_key(name) in _TIMES]
        self._rounded = [at for at, name in enumerate(fields) if column_key(name) in _ROUNDED]
        self._tally = tally
        self._to_microseconds: float | None = None

    def apply(self, values: Array, frame: pl.DataFrame) -> None:
        numbers = {column_key(column.name): column for column in frame if column.dtype == pl.Float64}
        duration, rate, forward, backward, average, mean, window, window_back, least_header = (
            numbers[key].to_numpy() if key in numbers else np.full(len(frame), np.nan)
            for key in map(column_key, WITNESS_COLUMNS)
        )
        with np.errstate(all="ignore"):
            packets = forward + backward
            # Packets per second times the duration must give the packets, which pins the unit.
            unit_us = 1e6 * packets / (duration * rate)
            timed = np.isfinite(unit_us) & (unit_us > 0)
            if self._to_microseconds is None and timed.any():
                exact = (unit for unit in (1e6, 1e3, 1e-3) if np.mean(np.abs(unit_us[timed] / unit - 1) < 1e-3) > 0.95)
                self._to_microseconds = next(exact, 1.0)
            factor = self._to_microseconds or 1.0
            habits = {
                _IN_MICROSECONDS: (timed, np.abs(unit_us / factor - 1) < 0.02),
                _FIRST_TWICE: (
                    (mean > 0) & (average > 0) & (packets < 200),
                    average > mean * 1.002,
                ),
                _NO_WINDOW: ((backward == 0) & ~np.isnan(window_back), window_back == -1),
                _UDP_HEADER: (
                    (window == -1) & (mean > 0) & (least_header > 0) & (not self._is_ours),
                    least_header == 8,
                ),
            }
            if factor != 1:
                values[:, self._times] *= factor
                self._tally.note("flows whose times were converted to microseconds", len(values))
        for habit, (applies, shown) in habits.items():
            self._tally.habits.setdefault(habit, np.zeros(2, np.int64))[:] += np.bincount(shown[applies], minlength=2)
        for at in self._rounded:
            column = values[:, at]
            large = np.flatnonzero((np.abs(column) >= 1e7) & np.isfinite(column))
            unit = 10 ** (np.floor(np.log10(np.abs(column[large]))) - 2)
            column[large] = np.floor(column[large] / unit + 0.5 + 1e-9) * unit
