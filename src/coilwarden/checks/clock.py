"""A jump of the packets' clock is an event of its own."""

from __future__ import annotations

from coilwarden.base.arrays import Array
from coilwarden.base.wording import duration_text
from coilwarden.traffic.checks import Check
from coilwarden.traffic.gaps import Cause
from coilwarden.traffic.hits import LOW, MEDIUM, plain_hits
from coilwarden.traffic.kinds import Facts, Kind, Words
from coilwarden.traffic.records import SECOND_US, Traffic

OF_PACKETS, OF_STRAY, OF_SYSTEM = range(3)


def _clock_step(facts: Facts) -> Words:
    step_s = float(facts.hit["value"])
    length = duration_text(abs(step_s))
    if facts.hit["detail"] == OF_SYSTEM:
        sentence = f"The sensor's own clock stepped {'forward' if step_s > 0 else 'back'} by {length}"
    elif facts.hit["detail"] == OF_STRAY:
        side = "ahead of" if step_s > 0 else "behind"
        sentence = f"A stray timestamp was {length} {side} the packets' clock, and was set right"
    elif step_s > 0:
        sentence = f"The packets' clock stepped forward by {length}, or nothing was captured for that long"
    else:
        sentence = f"The packets' clock stepped back by {length}"
    return Words(sentence, "time that runs on evenly", f"a jump of {length}")


CLOCK_STEP = Kind(
    signature=54,
    name="clock-step",
    title="Clock step",
    severity=MEDIUM,
    rank=295,
    words=_clock_step,
    family="clock",
    takes_lead_up=False,
)


class ClockCheck(Check):
    """In a file it is a note: captures are often joined from pieces."""

    kinds = (CLOCK_STEP,)

    def feed(self, traffic: Traffic) -> list[Array]:
        gap = traffic.gap
        if not gap or gap.cause not in (Cause.CLOCK_STEP, Cause.STRAY_TIME):
            return []
        is_stray = gap.cause == Cause.STRAY_TIME
        time_us = gap.start_us if is_stray else min(gap.start_us, gap.end_us)
        hits = plain_hits(1, CLOCK_STEP, MEDIUM if gap.is_live and not is_stray else LOW, time_us)
        hits["number"] = gap.number
        hits["value"] = gap.length_us / SECOND_US
        hits["detail"] = OF_STRAY if is_stray else OF_PACKETS
        return [hits]
