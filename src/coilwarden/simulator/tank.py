"""A condensate tank beside the pipeline, and attacks on its readings that keep every value in its usual range."""

from __future__ import annotations

import random
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from coilwarden.simulator.messages import NORMAL

RAMP, FROZEN, REPLAY, SPOOFED_STATE = "Ramp", "Frozen", "Replay", "SpoofedState"
POLL_S = 6
ATTACK_POLLS = 90
LOW_MM, HIGH_MM = 1000, 2000  # the pump stops at the one, and starts at the other
_MM_PER_LITRE = 1.0
_RAMP_MM = 250


class TankReading(NamedTuple):
    """In the order of the registers."""

    level_mm: int
    pump: int
    inflow_l_per_min: int
    outflow_l_per_min: int
    pressure_mbar: int  # behind the pump


def _true_readings(rng: random.Random) -> Iterator[TankReading]:
    level_mm = rng.uniform(LOW_MM, HIGH_MM)
    inflow = 200.0
    pump = 0
    while True:
        if not LOW_MM < level_mm < HIGH_MM:
            pump = int(level_mm >= HIGH_MM)
        inflow += 0.05 * (200 - inflow) + rng.gauss(0, 8)
        outflow = 400 + 0.05 * level_mm if pump else 0.0
        level_mm += (inflow - outflow) * POLL_S / 60 * _MM_PER_LITRE
        pressure_mbar = 100 + 0.098 * level_mm + (300 if pump else 0)
        yield TankReading(
            round(level_mm + rng.gauss(0, 3)),
            pump,
            round(inflow + rng.gauss(0, 2)),
            round(outflow + rng.gauss(0, 3)) if pump else 0,
            round(pressure_mbar + rng.gauss(0, 1)),
        )


def _forged(attack: str, done: int, recorded: Sequence[TankReading]) -> TankReading:
    """`recorded` ends with the true reading, which is number `done` of the attack."""
    true = recorded[-1]
    if attack == RAMP:  # away from the truth and back, so that the level never leaps
        share = 1 - abs(2 * done / ATTACK_POLLS - 1)
        return true._replace(level_mm=round(true.level_mm - share * _RAMP_MM * (true.level_mm - LOW_MM) / LOW_MM))
    if attack == FROZEN:
        return true._replace(pressure_mbar=recorded[-1 - done].pressure_mbar)
    if attack == REPLAY:
        return true._replace(outflow_l_per_min=recorded[-ATTACK_POLLS // 2].outflow_l_per_min)
    return true._replace(pump=1 - true.pump)


def simulate_tank(duration_s: float, seed: int = 0, attacks: Sequence[str] = ()) -> Iterator[tuple[TankReading, str]]:
    """A reading and its label every POLL_S. The attacks are spread evenly over the time."""
    polls = int(duration_s // POLL_S)
    starts = {polls * (number + 1) // (len(attacks) + 1): attack for number, attack in enumerate(attacks)}
    recorded: deque[TankReading] = deque(maxlen=ATTACK_POLLS + 1)
    attack = NORMAL
    done = 0
    for poll, reading in zip(range(polls), _true_readings(random.Random(seed)), strict=False):
        recorded.append(reading)
        done += 1
        if poll in starts and poll > ATTACK_POLLS:
            attack = starts[poll]
            done = 1
        elif done > ATTACK_POLLS:
            attack = NORMAL
        yield (reading if attack == NORMAL else _forged(attack, done, recorded)), attack
