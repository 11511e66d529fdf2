"""What a sensor reports about itself. No traffic raises these."""

from coilwarden.base.wording import counted, duration_text
from coilwarden.traffic.hits import HIGH, MEDIUM
from coilwarden.traffic.kinds import Facts, Kind, Words, template


def _tap_silent(facts: Facts) -> Words:
    sentence = "The sensor sees no packets, so it cannot detect anything: check the mirror port"
    if facts.has_ended:
        sentence = f"The sensor saw no packets for {duration_text(facts.worst)}, so it could not detect anything"
    return Words(sentence, "traffic", f"no packet for {duration_text(facts.worst)}")


def _limit_reached(facts: Facts) -> Words:
    """Its origin is named after what was lost."""
    return Words(f"A limit was reached: {facts.origin.name}", "room for all that happens", f"{facts.count:,} of them")


def _packets_dropped(facts: Facts) -> Words:
    by = "the sensor, which fell behind" if facts.hit["detail"] else "the kernel"
    sentence = f"{counted(facts.count, 'packet')} went unchecked, dropped by {by}"
    return Words(sentence, "no drops", f"{facts.count:,} dropped")


TAP_SILENT = Kind(
    signature=50,
    name="tap-silent",
    title="Tap silent",
    severity=HIGH,
    rank=290,
    words=_tap_silent,
    family="silence",
    takes_lead_up=False,
)
PACKETS_DROPPED = Kind(
    signature=51,
    name="packets-dropped",
    title="Packets dropped",
    severity=MEDIUM,
    rank=300,
    words=_packets_dropped,
    family="drops",
    takes_lead_up=False,
)
TEST = Kind(
    signature=52,
    name="test",
    title="Test alert",
    severity=MEDIUM,
    rank=310,
    words=template("This is a test alert, sent on request"),
    family="test",
    takes_lead_up=False,
    category="Not Suspicious Traffic",
)
LIMIT_REACHED = Kind(
    signature=53,
    name="limit-reached",
    title="Limit reached",
    severity=MEDIUM,
    rank=295,
    words=_limit_reached,
    family="limits",
    takes_lead_up=False,
)
SENSOR_KINDS = (TAP_SILENT, PACKETS_DROPPED, TEST, LIMIT_REACHED)
