"""The columns of a flow record, as CICIDS-2017 names them, and the other spellings that meters use."""

import re

from coilwarden.base.errors import InputError

_STATISTICS = ("Mean", "Std", "Max", "Min")
REPEATED_COLUMN = "Fwd Header Length"  # the data set has it twice
FLOW_COLUMNS = (
    *("Flow Duration", "Total Fwd Packets", "Total Backward Packets"),
    *(f"Total Length of {way} Packets" for way in ("Fwd", "Bwd")),
    *(f"{way} Packet Length {statistic}" for way in ("Fwd", "Bwd") for statistic in ("Max", "Min", "Mean", "Std")),
    *("Flow Bytes/s", "Flow Packets/s"),
    *(f"Flow IAT {statistic}" for statistic in _STATISTICS),
    *(f"{way} IAT {statistic}" for way in ("Fwd", "Bwd") for statistic in ("Total", *_STATISTICS)),
    *(f"{way} {what}" for what in ("PSH Flags", "URG Flags", "Header Length", "Packets/s") for way in ("Fwd", "Bwd")),
    *("Min Packet Length", "Max Packet Length", "Packet Length Mean", "Packet Length Std", "Packet Length Variance"),
    *(f"{flag} Flag Count" for flag in ("FIN", "SYN", "RST", "PSH", "ACK", "URG", "CWE", "ECE")),
    *("Down/Up Ratio", "Average Packet Size", "Avg Fwd Segment Size", "Avg Bwd Segment Size", f"{REPEATED_COLUMN}.1"),
    *(f"{way} Avg {what}" for way in ("Fwd", "Bwd") for what in ("Bytes/Bulk", "Packets/Bulk", "Bulk Rate")),
    *(f"Subflow {way} {what}" for way in ("Fwd", "Bwd") for what in ("Packets", "Bytes")),
    *("Init_Win_bytes_forward", "Init_Win_bytes_backward", "act_data_pkt_fwd", "min_seg_size_forward"),
    *(f"{state} {statistic}" for state in ("Active", "Idle") for statistic in _STATISTICS),
)
_WAYS = ("Fwd", "Bwd")
CORRECTED_COLUMNS = (
    *("Flow Duration", "Total Fwd Packet", "Total Bwd packets"),
    *(f"Total Length of {way} Packet" for way in _WAYS),
    *FLOW_COLUMNS[FLOW_COLUMNS.index("Fwd Packet Length Max") : FLOW_COLUMNS.index("Fwd Header Length")],
    *(f"{way} {what}" for what in ("RST Flags", "Header Length", "Packets/s") for way in _WAYS),
    *(f"Packet Length {statistic}" for statistic in ("Min", "Max", "Mean", "Std", "Variance")),
    *(f"{flag} Flag Count" for flag in ("FIN", "SYN", "RST", "PSH", "ACK", "URG", "CWR", "ECE")),
    *("Down/Up Ratio", "Average Packet Size", "Fwd Segment Size Avg", "Bwd Segment Size Avg"),
    *(f"{way} {what} Avg" for way in _WAYS for what in ("Bytes/Bulk", "Packet/Bulk", "Bulk Rate")),
    *(f"Subflow {way} {what}" for way in _WAYS for what in ("Packets", "Bytes")),
    *("FWD Init Win Bytes", "Bwd Init Win Bytes"),
    *(f"{way} {what}" for what in ("Act Data Pkts", "Seg Size Min") for way in _WAYS),
    *(f"{state} {statistic}" for state in ("Active", "Idle") for statistic in _STATISTICS),
    *("ICMP Code", "ICMP Type", *(f"{way} TCP Retrans. Count" for way in (*_WAYS, "Total"))),
    "Total Connection Flow Time",
)
CORRECTED, AS_2017 = "corrected", "2017"
DIALECTS = {CORRECTED: CORRECTED_COLUMNS, AS_2017: FLOW_COLUMNS}
CITING_COLUMNS = ("End Timestamp", "Community ID", "File", "First Frame", "Last Frame")  # which only our meter adds
MICROSECOND_COLUMNS = tuple(name for name in FLOW_COLUMNS if re.search("Duration|IAT|Active|Idle", name))
ENDPOINT_COLUMNS = ("Flow ID", "Source IP", "Source Port", "Destination IP", "Destination Port", "Protocol")

_WORDS = {
    **{"forward": "fwd", "backward": "bwd", "tot": "total", "totlen": "total length", "len": "length", "of": ""},
    **{"pkt": "packet", "pkts": "packet", "packets": "packet", "byts": "bytes", "var": "variance", "cnt": "count"},
    **{"avg": "average", "seg": "segment", "b": "bulk", "blk": "bulk", "cwr": "cwe"},
    **{"src": "source", "dst": "destination"},
}


def _words(name: str) -> tuple[str, ...]:
    """Meters abbreviate and reorder the same words."""
    return tuple(sorted(" ".join(_WORDS.get(word, word) for word in re.findall("[a-z0-9]+", name.lower())).split()))


_BY_WORDS = {_words(name): name for name in (*FLOW_COLUMNS, *ENDPOINT_COLUMNS)}


def check_dialect(dialect: object) -> str:
    if (name := str(dialect).lower()) not in DIALECTS:
        raise InputError(f"--dialect must be {' or '.join(DIALECTS)}, not {dialect!r}.")
    return name


def flow_column(name: str) -> str | None:
    """The 2017 name of a flow column in any spelling."""
    return _BY_WORDS.get(_words(name)) if name.isascii() else None
