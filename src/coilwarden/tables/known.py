"""The data sets that are recognised by their columns, and what is particular to each."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from coilwarden.records.batch import Array
from coilwarden.records.flow_columns import ENDPOINT_COLUMNS, FLOW_COLUMNS, MICROSECOND_COLUMNS
from coilwarden.records.schema import FLOWS, GAS_PIPELINE, column_key
from coilwarden.tables.tally import Tally

GAS_CLASSES = ("Normal", "NMRI", "CMRI", "MSCI", "MPCI", "MFCI", "DoS", "Recon")
KM_CLASSES = ("BENIGN", "Bot", "BruteForce", "DoS", "Infiltration", "PortScan", "WebAttack")
GAS_COLUMNS = (
    *("address", "function", "length", "setpoint", "gain", "reset rate", "deadband", "cycle time", "rate"),
    *("system mode", "control scheme", "pump", "solenoid", "pressure measurement", "crc rate", "command response"),
)
# The first that matches. The corrected release counts attempts that carried no attack as benign.
_FAMILIES = (
    ("benign|attempted", "BENIGN"),
    ("portscan", "PortScan"),
    ("web|xss|sql", "WebAttack"),
    ("dos|heartbleed", "DoS"),
    ("patator|bruteforce", "BruteForce"),
    ("^bot", "Bot"),
    ("infilt", "Infiltration"),
)
_ROUNDED = {column_key(name) for name in FLOW_COLUMNS if re.search("IAT|Active|Idle|Variance|/s", name)}


@dataclass(frozen=True)
class KnownData:
    name: str
    features: tuple[str, ...]  # in the published order, whatever order a file has
    label: str
    time: str | None = None
    left_out: tuple[str, ...] = ()


_KNOWN = (
    # Its clock has no AM or PM and each attack falls on one day, so its rows count as having no order.
    KnownData(FLOWS, FLOW_COLUMNS, "Label", left_out=(*ENDPOINT_COLUMNS, "Timestamp", "External IP")),
    KnownData(GAS_PIPELINE, GAS_COLUMNS, "categorized result", time="time"),
    KnownData(GAS_PIPELINE, ("command_address", "response_address", "comm_read_function", "measurement"), "result"),
)


def recognise(columns: Collection[str]) -> KnownData | None:
    keys = set(map(column_key, columns))
    for known in _KNOWN:
        shared = sum(column_key(name) in keys for name in known.features)
        if shared >= min(20, 0.8 * len(known.features)):
            return known
    return None


def flow_family(label: str) -> str | None:
    return next((family for pattern, family in _FAMILIES if re.search(pattern, column_key(label))), None)


class FlowRepair:
    """Puts one file's flows in microseconds, and rounds them as a spreadsheet rounded part of CICIDS-2017.

    That rounding fell on the days with attacks, so left alone it would give the label away.
    """

    def __init__(self, names: list[str], tally: Tally) -> None:
        self._at = {column_key(name): position for position, name in enumerate(names)}
        self._times = [self._at[key] for key in map(column_key, MICROSECOND_COLUMNS) if key in self._at]
        self._rounded = [position for key, position in self._at.items() if key in _ROUNDED]
        self._tally = tally
        self._to_microseconds: float | None = None

    def apply(self, values: Array) -> None:
        self._to_microseconds = self._to_microseconds or self._unit(values)
        if self._to_microseconds not in (None, 1):
            values[:, self._times] *= self._to_microseconds
            self._tally.note("flows whose times were converted to microseconds", len(values))
        for position in self._rounded:
            column = values[:, position]
            large = np.flatnonzero((np.abs(column) >= 1e7) & np.isfinite(column))
            unit = 10 ** (np.floor(np.log10(np.abs(column[large]))) - 2)
            column[large] = np.floor(column[large] / unit + 0.5 + 1e-9) * unit

    def _unit(self, values: Array) -> float | None:
        """Packets per second times the duration must give the packets, which pins the unit."""
        names = ("Flow Duration", "Flow Packets/s", "Total Fwd Packets", "Total Backward Packets")
        if not all(column_key(name) in self._at for name in names):
            return 1
        duration, rate, forward, backward = (values[:, self._at[column_key(name)]] for name in names)
        with np.errstate(all="ignore"):
            factors = 1e6 * (forward + backward) / (duration * rate)
        factors = factors[np.isfinite(factors) & (factors > 0)]
        if not len(factors):
            return None
        return next((unit for unit in (1e6, 1e3, 1e-3) if np.mean(np.abs(factors / unit - 1) < 1e-3) > 0.95), 1)
