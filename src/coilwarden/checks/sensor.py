"""What a sensor reports about itself and its learning. No check raises these."""

from coilwarden.base.wording import counted, duration_text
from coilwarden.traffic.hits import HIGH, MEDIUM
from coilwarden.traffic.kinds import Facts, Kind, Topic, Words, template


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


def _capture_stopped(facts: Facts) -> Words:
    """Its origin is named after the cause, as those of the next three are."""
    sentence = "Capture has stopped, so the sensor cannot detect anything. It keeps trying to start again"
    if facts.has_ended:
        sentence = f"Capture stopped, and was started again after {duration_text(facts.worst)}"
    return Words(sentence, "a running capture program", facts.origin.name)


def _store_failing(facts: Facts) -> Words:
    sentence = "The sensor cannot write its store. It goes on detecting and alerting, and will catch up"
    if facts.has_ended:
        sentence = f"The sensor could not write its store for {duration_text(facts.worst)}, and has caught up"
    return Words(sentence, "a store that can be written", facts.origin.name)


def _sensor_stopped(facts: Facts) -> Words:
    return Words(f"The sensor has stopped, and detects nothing until it is started again: {facts.origin.name}")


def _sensor_restarted(facts: Facts) -> Words:
    length = duration_text(facts.worst)
    sentence = f"The sensor has restarted, and was blind for {length}: {facts.origin.name}"
    return Words(sentence, "a running sensor", f"none for {length}")


def _rare_writer(facts: Facts) -> Words:
    sentence = f"{facts.source} wrote to {facts.target} only rarely during learning, so that is not taken as normal"
    return Words(sentence, "a regular writer", ", ".join(filter(None, (facts.request, facts.points))))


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
CAPTURE_STOPPED = Kind(
    signature=55,
    name="capture-stopped",
    title="Capture stopped",
    severity=HIGH,
    rank=292,
    words=_capture_stopped,
    family="capture",
    takes_lead_up=False,
)
STORE_FAILING = Kind(
    signature=56,
    name="store-failing",
    title="Store failing",
    severity=HIGH,
    rank=293,
    words=_store_failing,
    family="store",
    takes_lead_up=False,
)
SENSOR_STOPPED = Kind(
    signature=57,
    name="sensor-stopped",
    title="Sensor stopped",
    severity=HIGH,
    rank=294,
    words=_sensor_stopped,
    family="sensor stopped",
    takes_lead_up=False,
)
SENSOR_RESTARTED = Kind(
    signature=58,
    name="sensor-restarted",
    title="Sensor restarted",
    severity=HIGH,
    rank=291,
    words=_sensor_restarted,
    family="sensor restarted",
    takes_lead_up=False,
)
RARE_WRITER = Kind(
    signature=59,
    name="rare-writer",
    title="Rare writer",
    severity=MEDIUM,
    rank=5,
    words=_rare_writer,
    topic=Topic.REQUEST,
    family="rare writer",
    takes_lead_up=False,
    technique="T1692.001",
)
SENSOR_KINDS = (
    TAP_SILENT,
    PACKETS_DROPPED,
    TEST,
    LIMIT_REACHED,
    CAPTURE_STOPPED,
    STORE_FAILING,
    SENSOR_STOPPED,
    SENSOR_RESTARTED,
    RARE_WRITER,
)
ALWAYS_SENT = (TEST.name, SENSOR_STOPPED.name, SENSOR_RESTARTED.name)  # whatever the least severity is
