"""The techniques of ATT&CK for ICS that findings cite: each one's name, and its tactic's ID and name."""

ATTACK_VERSION = "20.1"
_IMPAIR = "TA0106", "Impair Process Control"
_INHIBIT = "TA0107", "Inhibit Response Function"
_DISCOVERY = "TA0102", "Discovery"
_COLLECTION = "TA0100", "Collection"
_LATERAL = "TA0109", "Lateral Movement"
TECHNIQUES = {
    "T1692.001": ("Unauthorized Message: Command Message", *_IMPAIR),
    "T1692.002": ("Unauthorized Message: Reporting Message", *_IMPAIR),
    "T0849": ("Masquerading", "TA0103", "Evasion"),
    "T0836": ("Modify Parameter", *_IMPAIR),
    "T0848": ("Rogue Master", "TA0108", "Initial Access"),
    "T0814": ("Denial of Service", *_INHIBIT),
    "T0816": ("Device Restart/Shutdown", *_INHIBIT),
    "T0846": ("Remote System Discovery", *_DISCOVERY),
    "T0846.001": ("Remote System Discovery: Port Scan", *_DISCOVERY),
    "T0888": ("Remote System Information Discovery", *_DISCOVERY),
    "T0843": ("Program Download", *_LATERAL),
    "T0845": ("Program Upload", *_COLLECTION),
    "T1693.001": ("Modify Firmware: System Firmware", *_INHIBIT),
    "T0809": ("Data Destruction", *_INHIBIT),
    "T0867": ("Lateral Tool Transfer", *_LATERAL),
    "T0886": ("Remote Services", *_LATERAL),
    "T0883": ("Internet Accessible Device", "TA0108", "Initial Access"),
    "T0859": ("Valid Accounts", *_LATERAL),
    "T0830": ("Adversary-in-the-Middle", *_COLLECTION),
    "T0835": ("Manipulate I/O Image", *_INHIBIT),
    "T0878": ("Alarm Suppression", *_INHIBIT),
    "T0872": ("Indicator Removal on Host", "TA0103", "Evasion"),
    "T0858": ("Change Operating Mode", "TA0104", "Execution"),
}
