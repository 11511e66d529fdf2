"""The main job, start to end, on a simulated plant."""

import logging
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from coilwarden.pipeline.detection import Detection, detect
from coilwarden.pipeline.fitting import train
from coilwarden.plant.log import as_table
from coilwarden.plant.messages import NORMAL
from coilwarden.plant.simulation import START_S, simulate
from coilwarden.tables.writer import write_table

log = logging.getLogger("coilwarden")
TRAINING_HOURS, LATER_HOURS = 5, 1.5


@dataclass(frozen=True)
class Demo:
    folder: Path
    detection: Detection
    attacks: int  # simulated attack messages in the later stretch
    found: int
    false_alarms: int


def demo(out: str | Path = "coilwarden-demo") -> Demo:
    """Simulate a gas pipeline, train on its first hours, and detect on the rest."""
    folder = Path(out)
    folder.mkdir(parents=True, exist_ok=True)
    earlier, later, model, scores = (
        folder / f"simulated-{name}" for name in ("training.csv", "later.csv", "plant.model", "scores.csv")
    )
    log.info("Simulating %g hours of a gas pipeline under attack.", TRAINING_HOURS + LATER_HOURS)
    table = as_table(simulate(3600 * (TRAINING_HOURS + LATER_HOURS)))
    is_later = pl.col("time") >= START_S + 3600 * TRAINING_HOURS
    write_table(table.filter(~is_later), earlier)
    write_table(table.filter(is_later).drop("label"), later)
    train(earlier, model)
    detection = detect(later, model, scores=scores)
    truth, flagged = table.filter(is_later)["label"] != NORMAL, pl.read_csv(scores, glob=False)["attack"]
    return Demo(folder, detection, *(int(rows.sum()) for rows in (truth, truth & flagged, ~truth & flagged)))
