"""Which effect of a request raises which kind of finding.

A dangerous command always alerts, and is never learned. An engineering action is always recorded, and a baseline
learns who may take it. HOUSEKEEPING, such as clearing a restart flag, raises nothing and is no write.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from coilwarden.traffic import records
from coilwarden.traffic.hits import CRITICAL, HIGH
from coilwarden.traffic.kinds import ATTACK, DENIAL, Facts, Kind, Topic, Words

# Why an engineering action is told, in a hit's `detail`.
UNJUDGED, USUAL, UNUSUAL = range(3)
_EXPECTED = {
    UNJUDGED: "such actions only from an engineer",
    USUAL: "this host to do so, as in the baseline",
    UNUSUAL: "no such action from this host",
}


def _sentence(did: str, facts: Facts) -> str:
    form = ": {}" if facts.target.endswith(")") else " ({})"  # a device with a name has its address in brackets
    points = form.format(facts.points) if facts.points else ""
    return f"{facts.source} {did.format(target=facts.target, points=points)}"


def _command_words(did: str, facts: Facts) -> Words:
    return Words(_sentence(did, facts), "no such command outside maintenance", facts.request)


def _action_words(did: str, facts: Facts) -> Words:
    return Words(_sentence(did, facts), _EXPECTED[facts.hit["detail"]], facts.request)


def _command(
    signature: int,
    name: str,
    title: str,
    rank: int,
    technique: str,
    did: str,
    severity: int = HIGH,
    category: str = ATTACK,
) -> Kind:
    words = partial(_command_words, did)
    return Kind(
        signature,
        name,
        title,
        severity,
        rank,
        words,
        topic=Topic.COMMAND,
        family=name,
        technique=technique,
        category=category,
    )


def _action(signature: int, name: str, title: str, rank: int, technique: str, did: str) -> Kind:
    words = partial(_action_words, did)
    return Kind(signature, name, title, HIGH, rank, words, topic=Topic.REQUEST, family=name, technique=technique)


COMMAND_OF_EFFECT = {
    records.STOP: _command(10, "stop", "Stop command", 280, "T0858", "told {target} to stop", CRITICAL),
    records.RESTART: _command(11, "restart", "Restart command", 250, "T0816", "told {target} to start or restart"),
    records.LISTEN_ONLY: _command(
        12,
        "listen-only",
        "Device forced to listen only",
        260,
        "T0814",
        "forced {target} to stop answering (listen-only mode)",
        category=DENIAL,
    ),
    records.DOWNLOAD: _command(
        13, "download", "Program download", 270, "T0843", "changed the program of {target}{points}"
    ),
    records.MODE_CHANGE: _command(
        14, "mode-change", "Operating mode changed", 255, "T0858", "changed the operating mode of {target}"
    ),
    records.FIRMWARE_CHANGE: _command(
        15, "firmware", "Firmware update", 278, "T1693.001", "sent new firmware to {target}", CRITICAL
    ),
    records.ADDRESS_CHANGE: _command(
        16,
        "address-change",
        "Address or name changed",
        258,
        "T0836",
        "changed the network address or name of {target}{points}",
    ),
    records.FACTORY_RESET: _command(
        17, "factory-reset", "Factory reset", 285, "T0809", "reset {target} to its factory settings", CRITICAL
    ),
    records.FILE_DELETION: _command(
        18, "file-deletion", "File deleted", 246, "T0809", "deleted a file on {target}{points}"
    ),
    records.FILE_WRITE: _command(19, "file-write", "File written", 248, "T0867", "wrote a file to {target}{points}"),
    records.NODE_CHANGE: _command(
        60, "node-change", "Nodes added or deleted", 244, "T0836", "added or deleted nodes on {target}{points}"
    ),
    records.NO_SECURITY: _command(
        61, "no-security", "Fallback to no security", 242, "T0830", "fell back to no security with {target}"
    ),
}

_SET_CLOCK = _action(62, "set-clock", "Clock set", 212, "T0836", "set the clock of {target}")
ACTION_OF_EFFECT = {
    records.TIME_SYNC: _SET_CLOCK,  # to the right time, as masters do by routine
    records.SET_CLOCK: _SET_CLOCK,
    records.PASSWORD: _action(63, "password", "Password sent", 214, "T0859", "sent a password to {target}"),
    records.CLEAR_COUNTERS: _action(
        64, "clear-counters", "Counters cleared", 216, "T0872", "cleared counters or logs of {target}{points}"
    ),
    records.DISABLE_REPORTS: _action(
        65,
        "disable-reports",
        "Unsolicited reports disabled",
        218,
        "T0878",
        "disabled the unsolicited reports of {target}",
    ),
    records.CONFIGURE: _action(
        66, "configure", "Configuration changed", 220, "T0836", "changed the configuration of {target}{points}"
    ),
    records.MODIFY_VARIABLE: _action(
        67, "modify-variable", "Variable modified", 222, "T0836", "modified a variable on {target}{points}"
    ),
    records.UPLOAD: _action(68, "upload", "Program upload", 224, "T0845", "read out the program of {target}{points}"),
    records.FORCE: _action(69, "force", "Variable forced", 226, "T0835", "forced a variable on {target}{points}"),
}

# The same by effect code, for kernels and NumPy.
_KINDS = COMMAND_OF_EFFECT | ACTION_OF_EFFECT
KIND_OF_EFFECT = np.zeros(256, np.uint8)
KIND_OF_EFFECT[list(_KINDS)] = list(_KINDS.values())
SEVERITY_OF_EFFECT = np.zeros(256, np.uint8)
SEVERITY_OF_EFFECT[list(_KINDS)] = [kind.severity for kind in _KINDS.values()]
IS_DANGEROUS = np.isin(np.arange(256), list(COMMAND_OF_EFFECT))
IS_ENGINEERING = np.isin(np.arange(256), list(ACTION_OF_EFFECT))

# Which of a message's effects names it. Routine comes below a plain write, so that it cannot hide one.
SERIOUSNESS = np.zeros(256, np.int16)
SERIOUSNESS[list(_KINDS)] = [kind.rank for kind in _KINDS.values()]
SERIOUSNESS[[records.HOUSEKEEPING, records.TIME_SYNC, records.NO_EFFECT]] = 1, 2, 3
