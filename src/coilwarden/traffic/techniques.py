"""The techniques of ATT&CK for ICS that findings cite: each one's name, and its tactic's ID and name."""

ATTACK_VERSION = "20.1"
_IMPAIR = "TA0106", "Impair Process Control"
_INHIBIT = "TA0107", "Inhibit Response Function"
_DISCOVERY = "TA0102", "Discovery"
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
