"""What differs between flow meters and between releases of their data, found from the arithmetic of the rows.

Column names alone cannot tell meters apart, because the meters share them.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.lazy import pl
from coilwarden.tables.schema import column_key
from coilwarden.tables.tally import Tally
from coilwarden.wire.flows.columns import AS_2017, CORRECTED, FLOW_COLUMNS, MICROSECOND_COLUMNS

# Read where a file has them, whether or not they are features.
WITNESS_COLUMNS = (
    *("Flow Duration", "Flow Packets/s", "Total Fwd Packets", "Total Backward Packets", "Average Packet Size"),
    *("Packet Length Mean", "Init_Win_bytes_forward", "Init_Win_bytes_backward", "min_seg_size_forward"),
    *("Fwd Header Length", "Fwd Packet Length Min"),
)
_TIMES = set(map(column_key, MICROSECOND_COLUMNS))
_ROUNDED = {column_key(name) for name in FLOW_COLUMNS if re.search("IAT|Active|Idle|Variance|/s", name)}
_IN_MICROSECONDS = "gives durations in microseconds"
_FIRST_TWICE = "counts a flow's first packet twice"
_NO_WINDOW = "writes -1 for an absent TCP window"
_UDP_HEADER = "gives UDP headers their true length of 8"
_LIKE_2018 = "has the marks of the 2018 release"  # weaker than the others, so it counts only where there is no UDP
_PADDING_BYTES = 6  # after a bare TCP header, in Ethernet's shortest frame
MIN_BARE_FLOWS = 30
MAX_CHANCE_PADDING = 0.02  # the share of bare flows whose shortest payload is that long by chance


def meter_difference(trained: dict[str, bool], given: dict[str, bool]) -> str | None:
    """Why the given flows seem to be from another meter than those that a model was trained on, if they do."""
    for habit, shown in given.items():
        if habit != _LIKE_2018 and trained.get(habit, shown) != shown:
            one, other = ("theirs", "the model's") if shown else ("the model's", "theirs")
            return f"These flows come from another flow meter, or were rescaled: {one} {habit}, and {other} does not."
    if given.get(_LIKE_2018) and _UDP_HEADER not in given and trained.get(_UDP_HEADER) is False:
        return (
            "These flows seem to come from another flow meter: like CSE-CIC-IDS2018 and unlike the model's, "
            "they count no padding as payload, and they have no UDP to show otherwise."
        )
    return None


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

    def __init__(self, fields: list[str], tally: Tally, columns: Sequence[str] | None) -> None:
        """`columns` are the file's. Flows straight from our own meter have none."""
        # Ours cannot copy the junk that the 2017 data has for UDP headers.
        self._is_ours = columns is None or "Community ID" in columns
        self._has_short_names = any(re.fullmatch(r"(?i)\s*tot.fwd.pkts", name) for name in columns or ())
        self._bare_flows = 0  # whose TCP headers have no options, and some no payload
        self._padded_flows = 0
        self._times = [at for at, name in enumerate(fields) if column_key(name) in _TIMES]
        self._rounded = [at for at, name in enumerate(fields) if column_key(name) in _ROUNDED]
        self._tally = tally
        self._to_microseconds: float | None = None

    def _is_like_2018(self, least_sizes: Array) -> bool:
        """The 2017 data counts the padding of most short frames as payload, and the 2018 data never does."""
        self._bare_flows += len(least_sizes)
        self._padded_flows += int(np.count_nonzero(least_sizes == _PADDING_BYTES))
        if self._padded_flows > MAX_CHANCE_PADDING * self._bare_flows:
            return False
        return self._has_short_names or self._bare_flows >= MIN_BARE_FLOWS

    def apply(self, values: Array, frame: pl.DataFrame) -> None:
        numbers = {column_key(column.name): column for column in frame if column.dtype == pl.Float64}
        duration, rate, forward, backward, average, mean, window, window_back, least_header, headers, least_size = (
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
            bare = (window >= 0) & (headers == 20 * forward) & (least_size <= _PADDING_BYTES)
            like_2018 = self._is_like_2018(least_size[bare])
            habits[_LIKE_2018] = (np.full(len(frame), not self._is_ours), np.full(len(frame), like_2018))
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
