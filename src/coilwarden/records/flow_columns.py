"""The columns of a flow record, as CICIDS-2017 names them, and the other spellings that meters use."""

import re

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


def flow_column(name: str) -> str | None:
    """The 2017 name of a flow column in any spelling."""
    return _BY_WORDS.get(_words(name)) if name.isascii() else None
