"""The whole product, start to end, on a simulated plant."""

import logging
import os
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from coilwarden.api.detect import detect
from coilwarden.api.learn import learn
from coilwarden.base.files import write_text
from coilwarden.engine.results import Detection
from coilwarden.simulator.capture import TAGS, simulate_frames, write_capture
from coilwarden.simulator.log import as_table
from coilwarden.simulator.messages import NORMAL
from coilwarden.simulator.simulation import START_S, simulate
from coilwarden.tables.writer import write_table
from coilwarden.traffic.records import SECOND_US
from coilwarden.wire import pcap

log = logging.getLogger("coilwarden")
DAY_S, HOUR_S = 86_400, 3600
TRAINING_HOURS, LATER_HOURS = 5, 1.5
LIVE_ATTACKS_S = 12


@dataclass(frozen=True)
class Demo:
    folder: Path
    detection: Detection  # of the capture, by the baseline
    report: Path
    attacks: int  # simulated attack messages in the classifier's test
    found: int
    false_alarms: int


def _learn_a_day(folder: Path) -> tuple[Path, Path]:
    normal, baseline, tags = (folder / f"simulated-{name}" for name in ("normal.pcap", "baseline.model", "tags.csv"))
    log.info("Simulating a normal day of a gas pipeline, and learning it.")
    write_capture(simulate_frames(DAY_S + 60), normal)
    write_text(tags, TAGS)
    learn(normal, baseline)
    return baseline, tags


def demo(out: str | Path = "coilwarden-demo", *, live: bool = False, listen: str | None = None) -> Demo | None:
    """Learn, train and detect on a simulated gas pipeline. With `live`, watch it on the dashboard until stopped."""
    folder = Path(out)
    folder.mkdir(parents=True, exist_ok=True)
    baseline, tags = _learn_a_day(folder)
    if live:
        _watch_live(folder, baseline, tags, listen)
        return None
    counts = _train_and_test(folder)
    log.info("Simulating the next twelve hours, under attack, and detecting with the baseline.")
    attacked, report = folder / "simulated-attacks.pcap", folder / "simulated-report.html"
    frames = simulate_frames(12 * HOUR_S, 1, attack_every_s=1.6 * HOUR_S, start_s=START_S + DAY_S + 60)
    write_capture(frames, attacked, folder / "simulated-attacks-labels.csv")
    return Demo(folder, detect(attacked, baseline, tags=tags, report=report), report, *counts)


def _train_and_test(folder: Path) -> list[int]:
    from coilwarden.api.train import train

    earlier, later, model, scores = (
        folder / f"simulated-{name}" for name in ("training.csv", "later.csv", "plant.model", "scores.csv")
    )
    log.info("Training a classifier on a labelled log of %g hours.", TRAINING_HOURS)
    table = as_table(simulate(HOUR_S * (TRAINING_HOURS + LATER_HOURS)))
    is_later = pl.col("time") >= START_S + HOUR_S * TRAINING_HOURS
    write_table(table.filter(~is_later), earlier)
    write_table(table.filter(is_later).drop("label"), later)
    train(earlier, model)
    detect(later, model, scores=scores)
    truth, flagged = table.filter(is_later)["label"] != NORMAL, pl.read_csv(scores, glob=False)["attack"]
    return [int(rows.sum()) for rows in (truth, truth & flagged, ~truth & flagged)]


def _watch_live(folder: Path, baseline: Path, tags: Path, listen: str | None) -> None:
    from coilwarden.api.watch import watch
    from coilwarden.dashboard.serving import DEFAULT_LISTEN

    def play(pipe: int) -> None:
        with suppress(BrokenPipeError), os.fdopen(pipe, "wb", buffering=0) as stream:
            stream.write(pcap.file_header())
            for frame in simulate_frames(DAY_S, 1, attack_every_s=LIVE_ATTACKS_S, start_s=time.time()):
                time.sleep(max(0.0, frame.time_us / SECOND_US - time.time()))
                stream.write(pcap.record(frame.time_us, frame.data))

    reading, writing = os.pipe()
    threading.Thread(target=play, args=[writing], daemon=True).start()
    log.info("Playing the simulated plant in real time, with an attack every half minute or so. Stop with Ctrl-C.")
    with os.fdopen(reading, "rb", buffering=0) as stream:
        watch(
            stream=stream,
            model=baseline,
            tags=tags,
            store=folder / "simulated-store.db",
            listen=listen or DEFAULT_LISTEN,
        )
