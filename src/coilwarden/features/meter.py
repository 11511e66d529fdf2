"""Telling flow meters apart by their arithmetic. Column names cannot: the meters share them."""

import numpy as np

from coilwarden.records.batch import Array
from coilwarden.records.schema import column_key

MIN_FLOWS = 3
_NEEDED = (
    *("Flow Duration", "Flow Packets/s", "Total Fwd Packets", "Total Backward Packets"),
    *("Average Packet Size", "Packet Length Mean", "Init_Win_bytes_backward"),
)


def meter_habits(values: Array, names: list[str]) -> dict[str, bool]:
    """The habits that most of these flows clearly show, or clearly lack."""
    at = {column_key(name): position for position, name in enumerate(names)}
    duration, rate, forward, backward, average, mean, window = (
        values[:, at[key]].astype(np.float64) if key in at else np.full(len(values), np.nan)
        for key in map(column_key, _NEEDED)
    )
    packets = forward + backward
    with np.errstate(all="ignore"):
        habits = {
            "gives durations in microseconds": (
                duration * rate > 0,
                np.abs(duration * rate / packets / 1e6 - 1) < 0.02,
            ),
            "counts a flow's first packet twice": (
                (mean > 0) & (average > 0) & (packets < 200),
                average > mean * 1.002,
            ),
            "writes -1 for an absent TCP window": ((backward == 0) & ~np.isnan(window), window == -1),
        }
    shares = {habit: shown[applies].mean() for habit, (applies, shown) in habits.items() if applies.sum() >= MIN_FLOWS}
    return {habit: bool(share > 0.5) for habit, share in shares.items() if abs(share - 0.5) > 0.3}
