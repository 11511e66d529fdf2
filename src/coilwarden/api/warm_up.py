"""Loading every kernel of a sensor, which cannot wait for the compiler. `make bundle` ships what this loads."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from coilwarden.assets.tags import Tags
from coilwarden.baseline.plant import Learner
from coilwarden.captures.reading import FrameIndex
from coilwarden.classifiers.features.context import Context, ContextPlan
from coilwarden.engine.check_set import CheckSet
from coilwarden.engine.monitor import Monitor
from coilwarden.engine.results import with_flow_model
from coilwarden.simulator.capture import CONTROLLER, simulate_frames
from coilwarden.simulator.messages import PRESSURE_REGISTER, UNIT
from coilwarden.tables.records import Records
from coilwarden.traffic.records import Traffic
from coilwarden.wire import pcap


def warm_up() -> None:
    """Simulated traffic passes through the learner and all the checks. Protocols come from their registry."""
    frames = simulate_frames(40, attack_every_s=4)
    capture = pcap.file_header() + b"".join(pcap.record(frame.time_us, frame.data) for frame in frames)
    learner = Learner()
    tags = _tags_with_a_limit()
    packaged = with_flow_model([])
    monitor = Monitor(CheckSet(packaged, Tags(), None), [], FrameIndex([""], [0]))
    monitor.tap.load_protocols()
    for batch in monitor.tap.feed(capture):
        if isinstance(batch, Traffic):
            learner.feed(batch)
            monitor.use_checks(CheckSet([("", learner.baseline([], [])), *packaged], tags, None))
        monitor.take(batch)
    for flows in monitor.tap.finish():
        monitor.take(flows)
    monitor.finish()
    monitor.incident_log.incidents()

    # As a classifier of messages does.
    records = Records.of(np.eye(4), time_s=np.arange(4.0))
    Context(ContextPlan.fit(records)).extend(records)


def _tags_with_a_limit() -> Tags:
    with TemporaryDirectory(prefix="coilwarden-") as folder:
        path = Path(folder, "tags.csv")
        path.write_text(f"device,unit,area,address,high\n{CONTROLLER},{UNIT},holding register,{PRESSURE_REGISTER},0\n")
        return Tags.read(path)
