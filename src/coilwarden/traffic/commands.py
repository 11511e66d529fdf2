"""The dangerous commands: which effect of a request raises which kind of finding. Other effects raise none."""

from __future__ import annotations

import numpy as np

from coilwarden.traffic import records
from coilwarden.traffic.hits import CRITICAL, HIGH
from coilwarden.traffic.kinds import ATTACK, DENIAL, Facts, Kind, Topic, Words


def _command(
    signature: int, name: str, title: str, severity: int, rank: int, technique: str, did: str, category: str = ATTACK
) -> Kind:
    def words(facts: Facts) -> Words:
        points = f" ({facts.points})" if facts.points else ""
        sentence = f"{facts.source} {did.format(target=facts.target, points=points)}"
        return Words(sentence, "no such command outside maintenance", facts.request)

    return Kind(
        signature=signature,
        name=name,
        title=title,
        severity=severity,
        rank=rank,
        words=words,
        topic=Topic.COMMAND,
        family=name,
        technique=technique,
        category=category,
    )


COMMAND_OF_EFFECT = {
    records.STOP: _command(10, "stop", "Stop command", CRITICAL, 280, "T0858", "told {target} to stop"),
    records.RESTART: _command(
        11, "restart", "Restart command", HIGH, 250, "T0816", "told {target} to start or restart"
    ),
    records.LISTEN_ONLY: _command(
        12,
        "listen-only",
        "Device forced to listen only",
        HIGH,
        260,
        "T0814",
        "forced {target} to stop answering (listen-only mode)",
        DENIAL,
    ),
    records.DOWNLOAD: _command(
        13, "download", "Program download", HIGH, 270, "T0843", "changed the program of {target}{points}"
    ),
}

# The same by effect code, for kernels and NumPy.
KIND_OF_EFFECT = np.zeros(256, np.uint8)
KIND_OF_EFFECT[list(COMMAND_OF_EFFECT)] = list(COMMAND_OF_EFFECT.values())
SEVERITY_OF_EFFECT = np.zeros(256, np.uint8)
SEVERITY_OF_EFFECT[list(COMMAND_OF_EFFECT)] = [kind.severity for kind in COMMAND_OF_EFFECT.values()]
IS_DANGEROUS = KIND_OF_EFFECT > 0
