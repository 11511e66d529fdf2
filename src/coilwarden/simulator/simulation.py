"""A master polls the pipeline while an operator adjusts it, and an attacker in the middle strikes in bursts."""

import math
import random
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from coilwarden.simulator import messages
from coilwarden.simulator.messages import NORMAL, UNIT, Message
from coilwarden.simulator.process import AUTOMATIC, MANUAL, OFF, Pipeline, Settings

ATTACKS = ("NMRI", "CMRI", "MSCI", "MPCI", "MFCI", "DoS", "Recon")
START_S = 1_767_225_600.0
_OPERATOR_RANGES = {
    "setpoint_psi": (8, 20),
    "gain": (105, 118),
    "reset_rate": (0.2, 0.4),
    "deadband_psi": (0.2, 0.8),
    "cycle_time_s": (0.6, 1.4),
}
_RESTART, _LISTEN_ONLY, _CLEAR_COUNTERS = 1, 4, 10


@dataclass
class _Burst:
    category: str
    polls: int
    forged: dict[str, Any]  # settings that it writes in place of the operator's
    done: int = 0


def simulate(
    duration_s: float, seed: int = 0, *, attacks: bool = True, calm_polls: int | None = None
) -> Iterator[Message]:
    """The messages of a simulated gas pipeline, in time order. The same seed gives the same messages."""
    plant = _Simulation(random.Random(seed), attacks, calm_polls)
    while plant.time_s < START_S + duration_s:
        yield from plant.poll()


class _Simulation:
    def __init__(self, rng: random.Random, attacks: bool, calm_polls: int | None) -> None:
        self.time_s = START_S
        self._rng, self._attacks = rng, attacks
        self._calm_polls = (calm_polls * 3 // 4, calm_polls * 5 // 4) if calm_polls else (20, 70)  # between attacks
        self._wanted = Settings()
        self._pipeline = Pipeline(self._wanted, self._wanted.setpoint_psi)
        self._burst = _Burst(NORMAL, calm_polls // 2 if calm_polls else 40, {})
        self._upcoming: list[str] = []

    def poll(self) -> Iterator[Message]:
        self._operate()
        if self._burst.done == self._burst.polls:
            self._burst = self._next_burst()
        burst = self._burst
        burst.done += 1
        yield self._request(messages.read_request())
        yield self._response(messages.read_response(self._reported_psi()), burst.category in ("NMRI", "CMRI"))

        written = replace(self._wanted, **burst.forged) if burst.forged else self._wanted
        jammed = burst.category == "DoS"
        forged = jammed or bool(burst.forged)
        request = self._request(messages.write_request(written), forged)
        yield replace(request, intact=False) if jammed else request
        if not jammed:  # a unit ignores a frame with a bad checksum
            self._pipeline.settings = written
            yield self._response(messages.write_response(), forged)
        if burst.category in ("MFCI", "Recon"):
            yield from self._inject()

    def _operate(self) -> None:
        rng = self._rng
        if rng.random() < 0.06:
            name, limits = rng.choice(list(_OPERATOR_RANGES.items()))
            change: dict[str, Any] = {name: round(rng.uniform(*limits), 1)}
            self._wanted = replace(self._wanted, **change)
        if rng.random() < (0.002 if self._wanted.mode == AUTOMATIC else 0.03):
            mode = rng.choice((OFF, MANUAL)) if self._wanted.mode == AUTOMATIC else AUTOMATIC
            by_hand = int(mode == MANUAL)
            self._wanted = replace(self._wanted, mode=mode, scheme=rng.randrange(2), pump=by_hand, solenoid=by_hand)

    def _next_burst(self) -> _Burst:
        rng = self._rng
        if self._burst.category != NORMAL or not self._attacks:
            return _Burst(NORMAL, rng.randint(*self._calm_polls), {})
        self._upcoming = self._upcoming or rng.sample(ATTACKS, len(ATTACKS))
        category = self._upcoming.pop()
        forged: dict[str, Any] = {}
        if category == "MSCI":
            forged = rng.choice([{"mode": MANUAL, "pump": 1, "solenoid": 0}, {"solenoid": 1 - self._wanted.solenoid}])
        elif category == "MPCI":
            name, (low, high) = rng.choice(list(_OPERATOR_RANGES.items()))
            forged = {name: rng.uniform(low / 2, high * 2)}
        return _Burst(category, rng.randint(6, 18), forged)

    def _reported_psi(self) -> float:
        true_psi = self._pipeline.reading_psi(self._rng.gauss(0, 0.7))
        if self._burst.category == "NMRI":
            return self._rng.uniform(-20, 80)
        if self._burst.category == "CMRI":  # a plausible swing that hides the real pressure
            return self._wanted.setpoint_psi + 1.5 * math.sin(self._burst.done / 2)
        return true_psi

    def _inject(self) -> Iterator[Message]:
        rng, step = self._rng, self._burst.done
        if self._burst.category == "MFCI":
            command = struct.pack(
                ">BHH", messages.DIAGNOSTICS, rng.choice((_RESTART, _LISTEN_ONLY, _CLEAR_COUNTERS)), 0
            )
            yield self._request(command, True)
            if command[2] != _LISTEN_ONLY:
                yield self._response(command, True)
        elif self._burst.polls % 2:  # an address scan, which nothing answers
            yield replace(self._request(bytes([messages.IDENTIFY, 14, 1, 0]), True), unit=UNIT + step)
        else:
            yield self._request(bytes([64 + step]), True)
            yield self._response(messages.exception_response(64 + step), True)

    def _request(self, pdu: bytes, forged: bool = False) -> Message:
        return self._send(self._rng.uniform(0.85, 1.05), True, pdu, forged)

    def _response(self, pdu: bytes, forged: bool = False) -> Message:
        return self._send(self._rng.uniform(0.04, 0.09), False, pdu, forged)

    def _send(self, after_s: float, is_request: bool, pdu: bytes, forged: bool) -> Message:
        self._pipeline.run(after_s)
        self.time_s += after_s
        return Message(self.time_s, is_request, UNIT, pdu, self._burst.category if forged else NORMAL)
