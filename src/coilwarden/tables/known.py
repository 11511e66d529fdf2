"""The data sets that are recognised by their columns, and what is particular to each."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from coilwarden.tables.schema import FLOWS, GAS_PIPELINE, column_key
from coilwarden.wire.flows.columns import CITING_COLUMNS, ENDPOINT_COLUMNS, FLOW_COLUMNS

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


@dataclass(frozen=True)
class KnownData:
    name: str
    features: tuple[str, ...]  # in the published order, whatever order a file has
    label: str
    time: str | None = None
    left_out: tuple[str, ...] = ()


_KNOWN = (
    # Its clock has no AM or PM and each attack falls on one day, so its rows count as having no order.
    KnownData(FLOWS, FLOW_COLUMNS, "Label", left_out=(*ENDPOINT_COLUMNS, "Timestamp", "External IP", *CITING_COLUMNS)),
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
