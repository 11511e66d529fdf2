"""What a verdict covers. The headline, the report, the sensor's health and the exit status all come from this."""

from __future__ import annotations

from dataclasses import dataclass, field

from coilwarden.base.wording import counted, duration_text, listed, moment_text
from coilwarden.traffic.gaps import Cause, Gap
from coilwarden.traffic.records import SECOND_US

MAX_GAPS = 100  # the latest are kept, and all are counted
MAX_TOLD = 8  # of gaps, and of services in one line
MAX_TOLD_BLIND_SPOTS = 20


@dataclass(frozen=True)
class BlindSpot:
    """A device's service whose content was not judged."""

    device: str
    service: str
    cause: str
    packets: int
    peers: list[str] = field(default_factory=list)
    name: str | None = None  # of the device, from the tags
    accepted: bool = False  # by the allow-list

    def __str__(self) -> str:
        device = f"{self.name} ({self.device})" if self.name else self.device
        text = f"{device} on {self.service}: {self.cause}; {counted(self.packets, 'packet')} with {listed(self.peers)}."
        return f"{text} The allow-list accepts it." if self.accepted else text


@dataclass
class Coverage:
    unit: str = "packet"
    decoded: int = 0  # and judged
    connections_only: int = 0
    not_judged: int = 0
    first_us: int = 0
    last_us: int = 0
    listened_us: int = 0
    gaps: list[Gap] = field(default_factory=list)
    gap_count: int = 0
    blind_spots: list[BlindSpot] = field(default_factory=list)
    other_services: list[str] = field(default_factory=list)  # not industrial, and judged only as connections
    other_frames: list[str] = field(default_factory=list)  # what was not judged
    tap_faults: list[str] = field(default_factory=list)
    damage: list[str] = field(default_factory=list)
    checks_off: list[str] = field(default_factory=list)
    unmatched: list[str] = field(default_factory=list)  # tags and entries of the allow-list

    @property
    def total(self) -> int:
        return self.decoded + self.connections_only + self.not_judged

    @property
    def judged(self) -> bool:
        """Whether anything was."""
        return self.decoded + self.connections_only > 0

    @property
    def complete(self) -> bool:
        """Whether no input was damaged, and every blind spot is accepted."""
        return self.judged and not self.damage and all(spot.accepted for spot in self.blind_spots)

    def caveat(self) -> str:
        """What was left out, in one short sentence. Empty if nothing was."""
        counts = (
            (len(self.damage), "damaged input", None),
            (len(self.tap_faults), "fault of the tap", "faults of the tap"),
            (len(self.blind_spots), "blind spot", None),
            (self.gap_count, "gap in time", "gaps in time"),
            (self.not_judged, f"{self.unit} not judged", f"{self.unit}s not judged"),
            (self.connections_only, "packet judged only as a connection", "packets judged only as connections"),
        )
        parts = [counted(count, *nouns) for count, *nouns in counts if count]
        if self.checks_off:
            parts.append("some checks off")
        return f"Not everything was judged: {listed(parts, len(parts))}." if parts else ""

    def lines(self) -> list[str]:
        spots = [f"Blind spot: {spot}" for spot in self.blind_spots[:MAX_TOLD_BLIND_SPOTS]]
        if more := len(self.blind_spots) - len(spots):
            spots.append(f"There are {more:,} more blind spots.")
        gaps = [f"Gap: {gap_text(gap)}." for gap in self.gaps[-MAX_TOLD:]]
        if more := self.gap_count - len(gaps):
            gaps.append(f"There are {more:,} earlier gaps.")
        return [*self._extent(), *gaps, *self.damage, *self.tap_faults, *spots, *self.checks_off, *self.unmatched]

    def _extent(self) -> list[str]:
        if self.unit != "packet" or not self.total:
            return []
        shares = [f"{self.decoded:,} decoded and judged"]
        if self.connections_only:
            shares.append(f"{self.connections_only:,} judged only as connections{_aside(self.other_services)}")
        if self.not_judged:
            shares.append(f"{self.not_judged:,} not judged{_aside(self.other_frames)}")
        period = f"{moment_text(self.first_us)} to {moment_text(self.last_us)} UTC"
        return [
            f"Listened for {duration_text(self.listened_us / SECOND_US)}, from {period}.",
            f"Packets: {'; '.join(shares)}.",
        ]

    def __str__(self) -> str:
        return "\n".join(self.lines())


def _aside(names: list[str]) -> str:
    return f", such as {listed(names, MAX_TOLD)}" if names else ""


def gap_text(gap: Gap) -> str:
    length = duration_text(abs(gap.length_us) / SECOND_US)
    start, end = moment_text(gap.start_us), moment_text(gap.end_us)
    if gap.cause == Cause.CLOCK_STEP and gap.length_us < 0:
        return f"the clock stepped back by {length}, from {start} to {end}"
    if gap.cause == Cause.CLOCK_STEP:
        return f"the clock stepped forward by {length}, or nothing was captured, from {start} to {end}"
    what = {
        Cause.PAUSE: f"no packet for {length}",
        Cause.BETWEEN_FILES: f"{length} between two files",
        Cause.OVERLAP: f"two files overlap by {length}",
        Cause.DAMAGE: f"{length} lost to damage",
        Cause.OVERLOAD: f"{length} in which the sensor fell behind",
    }[gap.cause]
    start, end = sorted((start, end))  # an overlap goes back in time
    return f"{what}, from {start} to {end}"


def joined_coverage(parts: list[Coverage]) -> Coverage:
    """Of several sensors. What more than one of them says is said once."""
    timed = [part for part in parts if part.total]
    first_us = min((part.first_us for part in timed), default=0)
    last_us = max((part.last_us for part in timed), default=0)
    whole = Coverage(first_us=first_us, last_us=last_us)
    for name in ("decoded", "connections_only", "not_judged", "gap_count", "listened_us"):
        setattr(whole, name, sum(getattr(part, name) for part in parts))
    if len(timed) > 1:  # they may have listened side by side
        whole.listened_us = min(whole.listened_us, last_us - first_us)
    for name in ("other_services", "other_frames", "tap_faults", "damage", "checks_off"):
        setattr(whole, name, list(dict.fromkeys(line for part in parts for line in getattr(part, name))))
    whole.gaps = [gap for part in parts for gap in part.gaps][-MAX_GAPS:]
    whole.blind_spots = [spot for part in parts for spot in part.blind_spots]
    whole.unmatched = [line for line in parts[0].unmatched if all(line in part.unmatched for part in parts)]
    return whole
