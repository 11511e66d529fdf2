"""What to check next about an incident. A kind that is not named here gets the advice of its topic."""

from __future__ import annotations

from coilwarden.incidents.kinds import KINDS
from coilwarden.traffic.kinds import Topic

_FIND_SOURCE = "Find the source by its MAC address in the switches' tables, and ask who was using it."
_WORK_ORDER = "Look for a work order or a permit that covers this time and this device."
_FIELD = "Compare the value with a local gauge or a second instrument."
_EARLIER_WRITE = "Look for a write or a download to its controller shortly before."

BY_TOPIC = {
    Topic.COMMAND: (
        "Ask the control room whether the device and its process run as they should.",
        _WORK_ORDER,
        _FIND_SOURCE,
    ),
    Topic.REQUEST: (_WORK_ORDER, "Read in the packets what was asked, and whether the device agreed.", _FIND_SOURCE),
    Topic.CONNECTION: (
        _FIND_SOURCE,
        "Ask whether it needs this service, and whether a firewall should let it through.",
    ),
    Topic.VALUE: (_FIELD, "Ask whether the process was started, stopped or set to another product.", _EARLIER_WRITE),
    Topic.TRAFFIC: ("Read in the packets who began it.", "Ask what was changed or restarted at that time."),
}
BY_KINDS = {
    ("stop", "restart", "listen-only", "mode-change", "factory-reset"): (
        "Tell the control room now: the device may no longer control its process.",
        "Read the device's mode and its diagnostic log, at the device itself.",
        _WORK_ORDER,
        _FIND_SOURCE,
    ),
    ("download", "firmware", "file-write", "file-deletion", "node-change", "configure"): (
        _WORK_ORDER,
        "Compare the device's program and firmware with the approved copy, from a workstation that you trust.",
        _FIND_SOURCE,
    ),
    ("force", "modify-variable"): (
        "Check whether the value is still forced, and what it drives.",
        _WORK_ORDER,
        _FIND_SOURCE,
    ),
    ("upload",): ("Ask whether a backup was due. A copy of the program tells how to attack the process.", _FIND_SOURCE),
    ("new-command", "rare-writer"): (
        "Ask the control room what the written points do, and whether their values are safe.",
        _WORK_ORDER,
        _FIND_SOURCE,
    ),
    ("new-device", "new-master", "new-publisher"): (
        _FIND_SOURCE,
        "Ask whether it was installed or replaced on purpose. If so, accept it into the baseline.",
    ),
    ("forged-packet", "injection", "out-of-turn"): (
        "The address in the packets may be borrowed, so do not blame its owner yet.",
        "Look in the switches' logs for its MAC address on a second port, and ask whether the device was replaced.",
        "Ask the control room whether the device and its process run as they should.",
    ),
    ("man-in-the-middle", "arp-poisoning", "relayed", "forged-command"): (
        "Tell the control room now: what its screens show of these devices may be false.",
        _FIND_SOURCE,
    ),
    ("duplicate-address", "address-moved", "device-changed"): (
        "Ask whether a device or a network card was replaced, updated or given a new address.",
        _FIND_SOURCE,
    ),
    ("scan", "sweep", "after-scan"): (
        "Ask whether an inventory or a vulnerability scan was planned.",
        "Look for what the source did next.",
        _FIND_SOURCE,
    ),
    ("flood", "rate"): (
        "Check that the target still answers its masters in time.",
        "Look for a loop in the network, a changed polling rate or a client that keeps reconnecting.",
        _FIND_SOURCE,
    ),
    ("silence", "goose-silence"): (
        "Check the device's power, cable and switch port, and whether the control room still sees it.",
        "Look for a stop or a restart of it shortly before.",
    ),
    ("all-silent", "tap-silent", "capture-stopped"): (
        "Ask whether the control room still gets live values. If it does, the sensor is blind and the plant is not.",
        "Check the mirror port's settings, its cable and the sensor's interface.",
    ),
    ("malformed", "exceptions"): (
        "Open the packets in Wireshark, to tell a faulty driver from probing.",
        "Ask whether the device's program or the master's list of points was changed.",
    ),
    ("goose-sequence", "goose-publisher", "goose-test", "goose-configuration"): (
        "Tell the protection engineer: subscribers may act on false messages, or ignore true ones.",
        "Compare the publisher's MAC address and revision with the station's SCD file.",
        _WORK_ORDER,
    ),
    ("stuck", "bad-quality"): ("Check the instrument and its wiring. A replayed value looks the same.", _FIELD),
    ("limit",): ("Tell the control room: a limit that the plant set was passed.", _FIELD, _EARLIER_WRITE),
    ("verdict", "flow-verdict"): (
        "A classifier can be wrong. Look for the attack in the packets or rows.",
        _FIND_SOURCE,
    ),
    ("clock-step",): ("Check the time source of the machine that captured. Times near the step may be wrong.",),
    ("packets-dropped", "limit-reached"): (
        "Take this time as not fully watched, and look for a flood or a scan in it.",
        "Check the sensor's load, and mirror less if it cannot keep up.",
    ),
    ("store-failing",): ("Check the free space of the store's disk, and whether another program holds the store.",),
    ("sensor-stopped", "sensor-restarted"): (
        "Read in the sensor's log why it stopped. Nothing was watched meanwhile.",
    ),
    ("test",): ("Check that every receiver got this alert.",),
}
_BY_KIND = {kind: steps for kinds, steps in BY_KINDS.items() for kind in kinds}


def next_steps(kind: str) -> tuple[str, ...]:
    """A store may hold a kind that this version no longer has."""
    return _BY_KIND.get(kind) or BY_TOPIC[KINDS[kind].topic if kind in KINDS else Topic.TRAFFIC]
