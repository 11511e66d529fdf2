"""Loading every kernel of a sensor, which cannot wait for the compiler. `make bundle` ships what this loads."""

import io
from collections import deque
from dataclasses import replace
from functools import partial

import numpy as np

from coilwarden.assets.faults import LEAST_HABIT
from coilwarden.assets.tags import Tag, Tags
from coilwarden.baseline.access.lateral import LinkMeter
from coilwarden.baseline.plant import Learner
from coilwarden.baseline.values.checks import sampled_excess
from coilwarden.baseline.values.rules import ValueRules
from coilwarden.captures.merging import Merger
from coilwarden.captures.reading import FrameIndex
from coilwarden.checks.rules import Rule
from coilwarden.classifiers.features.context import Context, ContextPlan
from coilwarden.classifiers.known_rows import KnownRows
from coilwarden.classifiers.random_forest import NODE, RandomForest
from coilwarden.engine.check_set import CheckSet
from coilwarden.engine.monitor import Monitor
from coilwarden.models.file import PACKAGED, open_model
from coilwarden.models.table_learning import fit_baseline
from coilwarden.sensor.recent_packets import RecentPackets
from coilwarden.simulator.capture import CONTROLLER, simulate_frames
from coilwarden.simulator.messages import PRESSURE_REGISTER, UNIT
from coilwarden.simulator.network import Connection, modbus_frame
from coilwarden.simulator.tank import SPOOFED_STATE, TankReading, simulate_tank
from coilwarden.tables.records import Records
from coilwarden.tables.schema import UNLABELLED, Classes, Column, Schema, Table
from coilwarden.tables.sources import Source
from coilwarden.traffic.hits import HIT
from coilwarden.traffic.records import HOLDING_REGISTER, Traffic
from coilwarden.wire import pcap


def warm_up(flows: bool = True) -> None:
    """Simulated traffic passes through the learner and all the checks. Protocols come from their registry."""
    frames = list(simulate_frames(40, attack_every_s=4))
    capture = pcap.file_header() + b"".join(pcap.record(frame.time_us, frame.data) for frame in frames)
    modbus = Connection("192.0.2.1", CONTROLLER, 502)
    capture += b"".join(pcap.record(frames[-1].time_us, frame) for frame in _rare_frames(modbus))
    unlearned = b"".join(pcap.record(frames[-1].time_us, frame) for frame in _forged_frames(modbus))
    learner = Learner()
    recent = RecentPackets()
    tags = Tags(points={(CONTROLLER, UNIT, HOLDING_REGISTER, 0, PRESSURE_REGISTER): Tag(high=0.0)})
    rules = [Rule({"message": "A write", "operation": "write"})]
    packaged = [open_model(PACKAGED)] if flows else []
    monitor = Monitor(CheckSet(packaged, Tags(), None), [], FrameIndex([""], [0]))
    for batch in monitor.tap.feed(capture):
        if isinstance(batch, Traffic):
            learner.feed(batch)
            recent.add(batch, 0.0)
            recent.capture([1])
            monitor.use_checks(CheckSet([("", learner.baseline([], [])), *packaged], tags, None, rules=rules))
        monitor.take(batch)
    for batch in monitor.tap.feed(unlearned):
        monitor.take(batch)
    for batch in monitor.tap.finish():
        monitor.take(batch)
    monitor.finish()
    monitor.incident_log.incidents()
    LinkMeter().measure(np.zeros(1, HIT), Traffic.of(0).transfers)  # as after an alert about a new link
    Learner(baseline := learner.baseline([], []))  # as accepting a change does
    moved = replace(baseline.readings, sampled_values=baseline.readings.sampled_values + 1)
    sampled_excess(ValueRules(baseline.readings, most_eager_points=0), moved)  # as a large plant's constants do

    # As a classifier of messages does.
    records = Records.of(np.eye(4), time_s=np.arange(4.0))
    Context(ContextPlan.fit(records)).extend(records)
    KnownRows.fit(records.values).check(4)
    RandomForest(1, [0], bytes(NODE.itemsize), bytes(1)).probabilities(records.values)
    _warm_up_process_model()
    list(Merger(deque([Source("", partial(io.BytesIO, capture))]), 0))
    monitor.tap.load_protocols()


def _warm_up_process_model() -> None:
    """On a table, which takes far fewer readings than traffic does, and runs the same kernels."""
    normal, attacked = (
        Records.of(np.array([reading for reading, _ in simulate_tank(1500, attacks=attacks)]))
        for attacks in ((), [SPOOFED_STATE])
    )
    normal, attacked = (replace(each, time_s=each.number + 1.0) for each in (normal, attacked))
    schema = Schema([Column(name) for name in TankReading._fields], in_order=True)
    table = Table(schema, Classes([], 0), normal, np.full(len(normal), UNLABELLED))
    baseline = fit_baseline(table, normal.number).scorer
    baseline.history.within(baseline.history.values.nbytes)
    baseline.start().feed(attacked)


def _rare_frames(modbus: Connection) -> list[bytes]:
    """For the checks whose kernels load only when traffic needs them."""
    clears_counters = modbus_frame(1, UNIT, bytes.fromhex("08000a0000"))
    has_wrong_length = modbus_frame(2, UNIT, bytes.fromhex("0300"))
    tests_link = bytes.fromhex("680443000000")  # in IEC-104, whose values have a quality
    # GOOSE block "A", with a time to live, a state, a sequence number and one value.
    publishes = "010ccd010001 020000000001 88b8 0001001b00000000 6111 800141 81017f 850101 860100 ab03830100"
    iec104 = Connection("192.0.2.2", "192.0.2.3", 2404)
    return [
        *modbus.open(),
        *(modbus.segment(True, request) for request in (clears_counters, *[has_wrong_length] * LEAST_HABIT)),
        _with_vlan_tag(iec104.segment(True, tests_link)),
        bytes.fromhex(publishes),
    ]


def _forged_frames(connection: Connection) -> list[bytes]:
    """A write under the client's address from another card, while the client goes on."""
    first, second, third = (
        connection.segment(True, modbus_frame(3, UNIT, bytes.fromhex("0600010002"))) for _ in range(3)
    )
    other_card = bytes.fromhex("020000000002")
    forged = [frame[:6] + other_card + frame[12:] for frame in (first, third)]
    return [forged[0], second, forged[1]]


def _with_vlan_tag(frame: bytes) -> bytes:
    return frame[:12] + bytes.fromhex("81000001") + frame[12:]
