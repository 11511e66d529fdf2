"""Each kind of finding: its title, what it is grouped with, and how other tools class it."""

from dataclasses import dataclass

from coilwarden.traffic.hits import KINDS

ATTACK_VERSION = "20.1"
_IMPAIR, _INHIBIT = ("TA0106", "Impair Process Control"), ("TA0107", "Inhibit Response Function")
_DISCOVERY = ("TA0102", "Discovery")
TECHNIQUES = {
    "T1692.001": ("Unauthorized Message: Command Message", *_IMPAIR),
    "T0836": ("Modify Parameter", *_IMPAIR),
    "T0848": ("Rogue Master", "TA0108", "Initial Access"),
    "T0814": ("Denial of Service", *_INHIBIT),
    "T0816": ("Device Restart/Shutdown", *_INHIBIT),
    "T0846": ("Remote System Discovery", *_DISCOVERY),
    "T0846.001": ("Remote System Discovery: Port Scan", *_DISCOVERY),
    "T0888": ("Remote System Information Discovery", *_DISCOVERY),
    "T0843": ("Program Download", "TA0109", "Lateral Movement"),
    "T0858": ("Change Operating Mode", "TA0104", "Execution"),
}
_ODD, _ATTACK, _DECODE = "Potentially Bad Traffic", "Misc Attack", "Generic Protocol Command Decode"
_SCAN, _DENIAL = "Detection of a Network Scan", "Attempted Denial of Service"


@dataclass(frozen=True)
class Kind:
    signature: int  # SIEM rules go by it, so it never changes
    title: str
    family: str | None  # one source's findings of a family are one incident; with none, they join a nearby one
    category: str = _ODD
    technique: str | None = None


_BY_NAME = {
    "new-link": Kind(1, "New connection", None),
    "new-device": Kind(2, "New device", None),
    "new-request": Kind(3, "New request", None),
    "new-master": Kind(4, "New master", None, _ATTACK, "T0848"),
    "new-command": Kind(5, "Command from a device that gives none", "requests", _ATTACK, "T1692.001"),
    "malformed": Kind(6, "Malformed message", None, _DECODE),
    "stop": Kind(10, "Stop command", "stop", _ATTACK, "T0858"),
    "restart": Kind(11, "Restart command", "restart", _ATTACK, "T0816"),
    "listen-only": Kind(12, "Device forced to listen only", "listen-only", _DENIAL, "T0814"),
    "download": Kind(13, "Program download", "download", _ATTACK, "T0843"),
    "scan": Kind(20, "Scan", "probes", _SCAN, "T0846"),
    "flood": Kind(21, "Flood", "probes", _DENIAL, "T0814"),
    "sweep": Kind(22, "Sweep of functions, units or points", "requests", "Attempted Information Leak", "T0888"),
    "rate": Kind(23, "Unusual rate", "probes"),
    "exceptions": Kind(24, "Unusual rate of refusals", None),
    "silence": Kind(25, "Silence", "silence"),
    "all-silent": Kind(26, "All polling stopped", "silence"),
    "out-of-range": Kind(30, "Value out of range", "values"),
    "limit": Kind(31, "Value past its limit", "values"),
    "unseen-value": Kind(32, "Value never seen", "values"),
    "off-step": Kind(33, "Value off its step size", "values"),
    "leap": Kind(34, "Value changed too fast", "values"),
    "stuck": Kind(35, "Value stuck", "values"),
    "combination": Kind(36, "Combination never seen", "values"),
    "relation": Kind(37, "Values disagree", "values"),
    "new-kind": Kind(38, "New device in a table", "values"),
    "verdict": Kind(40, "Attack named by a classifier", "verdict", _ATTACK),
    "flow-verdict": Kind(41, "Attack named by a flow classifier", "verdict", _ATTACK),
    "tap-silent": Kind(50, "Tap silent", "silence"),
    "packets-dropped": Kind(51, "Packets dropped", "drops"),
    "test": Kind(52, "Test alert", "test", "Not Suspicious Traffic"),
}
KIND_FACTS = [_BY_NAME[name] for name in KINDS]
DANGEROUS = ("stop", "restart", "listen-only", "download")


def facts_of(name: str) -> Kind:
    return _BY_NAME[name]
