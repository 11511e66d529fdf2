"""The whole product, start to end, on a simulated plant."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from coilwarden.api.detect import detect
from coilwarden.api.learn import learn
from coilwarden.api.outputs import check_outputs
from coilwarden.base.files import write_text
from coilwarden.base.workers import in_second_process
from coilwarden.classifiers.training.extra import MissingExtraError, is_installed
from coilwarden.engine.results import Detection
from coilwarden.simulator.capture import TAGS, TANK_TAGS, simulate_frames, write_capture
from coilwarden.simulator.log import as_table
from coilwarden.simulator.messages import NORMAL
from coilwarden.simulator.simulation import START_S, simulate
from coilwarden.simulator.tank import RAMP
from coilwarden.tables.writer import write_table
from coilwarden.traffic.records import SECOND_US
from coilwarden.wire import pcap

log = logging.getLogger("coilwarden")
DAY_S, HOUR_S = 86_400, 3600
TRAINING_HOURS, LATER_HOURS = 5, 1.5
LIVE_ATTACKS_S = 12
QUICK_DETECTOR = "hybrid,rounds=30"


@dataclass(frozen=True)
class Demo:
    folder: Path
    detection: Detection  # of the capture, by the baseline
    report: Path
    # Of the classifier's test. Without the `train` extra there is none.
    attacks: int | None = None
    found: int | None = None
    false_alarms: int | None = None


class _Files(NamedTuple):
    normal: Path = Path("normal.pcap")
    baseline: Path = Path("baseline.model")
    tags: Path = Path("tags.csv")
    attacked: Path = Path("attacks.pcap")
    labels: Path = Path("attacks-labels.csv")
    report: Path = Path("report.html")
    earlier_log: Path = Path("training.csv")
    later_log: Path = Path("later.csv")
    classifier: Path = Path("plant.model")
    scores: Path = Path("scores.csv")
    store: Path = Path("store.db")


def demo(out: str | Path = "coilwarden-demo", *, live: bool = False, listen: str | None = None) -> Demo | None:
    """Learn, train and detect on a simulated gas pipeline. With `live`, watch it on the dashboard until stopped."""
    folder = Path(out)
    folder.mkdir(parents=True, exist_ok=True)
    files = _Files._make(folder / f"simulated-{name}" for name in _Files())
    check_outputs(files, writes_captures=True)
    if live:
        with _step("[1/2] Simulating a normal day of a gas pipeline, and learning it."):
            _learn_a_day(files)
        log.info("[2/2] Playing the plant in real time, with an attack every half minute or so. Stop with Ctrl-C.")
        _watch_live(files, listen)
        return None
    with _step(f"[1/4] Simulating a labelled log of a gas pipeline, for {TRAINING_HOURS + LATER_HOURS:g} hours."):
        training = partial(_train_and_test, files, _write_logs(files))
    # On a first run the other steps spend most of their time compiling, on one core.
    with in_second_process(training) if is_installed() else nullcontext(training) as test_counts:
        with _step("[2/4] Simulating a normal day of its network, and learning it."):
            _learn_a_day(files)
        with _step("[3/4] Simulating the next twelve hours, under attack, and detecting with the baseline."):
            detection = _detect_attacks(files)
        try:
            with _step(f"[4/4] Training a classifier on the log's first {TRAINING_HOURS} hours, to test on the rest."):
                return Demo(folder, detection, files.report, *test_counts())
        except MissingExtraError as error:
            log.warning("The classifier is skipped. %s", error)
    return Demo(folder, detection, files.report)


@contextmanager
def _step(title: str) -> Iterator[None]:
    """One line for a step. What the commands in it would say passes through the status line."""

    def as_status(record: logging.LogRecord) -> bool:
        if record.levelno == logging.INFO:
            record.levelno, record.levelname = logging.DEBUG, "DEBUG"
        return log.isEnabledFor(record.levelno)

    log.info("%s", title)
    log.debug("Working")
    log.addFilter(as_status)
    try:
        yield
    finally:
        log.removeFilter(as_status)


def _learn_a_day(files: _Files) -> None:
    write_capture(simulate_frames(DAY_S + 60, tank_attacks=()), files.normal)
    write_text(files.tags, TAGS + TANK_TAGS)
    learn(files.normal, files.baseline)


def _detect_attacks(files: _Files) -> Detection:
    frames = simulate_frames(
        12 * HOUR_S, 1, attack_every_s=1.6 * HOUR_S, start_s=START_S + DAY_S + 60, tank_attacks=[RAMP]
    )
    write_capture(frames, files.attacked, files.labels)
    return detect(files.attacked, files.baseline, tags=files.tags, report=files.report)


def _write_logs(files: _Files) -> pl.Series:
    """Returns which rows of the later log are attacks."""
    table = as_table(simulate(HOUR_S * (TRAINING_HOURS + LATER_HOURS)))
    is_later = pl.col("time") >= START_S + HOUR_S * TRAINING_HOURS
    write_table(table.filter(~is_later), files.earlier_log)
    write_table(table.filter(is_later).drop("label"), files.later_log)
    return table.filter(is_later)["label"] != NORMAL


def _train_and_test(files: _Files, is_attack: pl.Series) -> list[int]:
    from coilwarden.api.train import train

    train(files.earlier_log, files.classifier, detector=QUICK_DETECTOR)
    detect(files.later_log, files.classifier, scores=files.scores)
    flagged = pl.read_csv(files.scores, glob=False)["attack"]
    return [int(rows.sum()) for rows in (is_attack, is_attack & flagged, ~is_attack & flagged)]


def _watch_live(files: _Files, listen: str | None) -> None:
    from coilwarden.api.watch import watch
    from coilwarden.dashboard.serving import DEFAULT_LISTEN

    def play(pipe: int) -> None:
        with suppress(OSError), os.fdopen(pipe, "wb", buffering=0) as stream:  # until the sensor stops reading
            stream.write(pcap.file_header())
            for frame in simulate_frames(DAY_S, 1, attack_every_s=LIVE_ATTACKS_S, start_s=time.time(), tank_attacks=()):
                time.sleep(max(0.0, frame.time_us / SECOND_US - time.time()))
                stream.write(pcap.record(frame.time_us, frame.data))

    reading, writing = os.pipe()
    threading.Thread(target=play, args=[writing], daemon=True).start()
    with os.fdopen(reading, "rb", buffering=0) as stream:
        watch(stream=stream, model=files.baseline, tags=files.tags, store=files.store, listen=listen or DEFAULT_LISTEN)
