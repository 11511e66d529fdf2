"""Compile every kernel but training's for a portable processor, and copy them to a folder: kernels.py FOLDER.

Kernels are compiled for the types that they meet, so this runs the commands themselves, on a little simulated traffic.
What an earlier build compiled is in the usual cache, and is not compiled again.
"""

import contextlib
import importlib
import io
import logging
import os
import pkgutil
import shutil
import sys
import tempfile
from pathlib import Path

os.environ.update(NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")  # read before the first kernel loads

import coilwarden
from coilwarden.base.kernel_cache import CACHES
from coilwarden.simulator.capture import TAGS, simulate_frames, write_capture
from coilwarden.simulator.log import as_table
from coilwarden.simulator.simulation import simulate
from coilwarden.wire.flows.columns import DIALECTS

TRAINING = "coilwarden.classifiers.training."


def run_commands(folder: Path) -> None:
    normal, attacked, labels, tags = (folder / name for name in ("normal.pcap", "attacks.pcap", "labels", "tags"))
    write_capture(simulate_frames(1200), normal)
    write_capture(simulate_frames(600, 1, attack_every_s=20), attacked, labels)
    tags.write_text(TAGS)
    baseline = coilwarden.learn(normal, folder / "plant.model")
    coilwarden.learn(attacked, extend=baseline, labels=labels, exclude="10.20.0.11")
    with attacked.open("rb") as stream:  # its warm-up goes through the registries of protocols and checks
        coilwarden.watch(stream=stream, model=baseline, tags=tags)
    coilwarden.detect(attacked, folder / "plant.model", tags=tags, report=folder / "report.html")
    coilwarden.detect(attacked, baseline, keep_scores=True)
    coilwarden.info(attacked, tags=tags)
    coilwarden.info(baseline, csv=folder / "points.csv")
    for dialect in DIALECTS:
        coilwarden.extract(attacked, dialect=dialect, labels=labels)
    coilwarden.detect(coilwarden.extract(attacked).flows)
    log = as_table(simulate(1200))
    coilwarden.detect(log, coilwarden.learn(log))
    coilwarden.detect(log, coilwarden.learn(log.drop("time")))


def collect(target: Path) -> None:
    for module in pkgutil.walk_packages(coilwarden.__path__, "coilwarden."):
        if not module.name.startswith(TRAINING):
            importlib.import_module(module.name)
    logging.disable(logging.WARNING)  # about the simulated plant
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
        run_commands(Path(scratch))
    if unused := [cache.name for cache in CACHES if not cache.files]:
        sys.exit(f"These kernels never ran: {', '.join(unused)}. Make api/warm_up.py or {__file__} reach them.")
    target.mkdir()
    for cache in CACHES:
        for file in cache.files:
            shutil.copyfile(file, target / file.name)


if __name__ == "__main__":
    collect(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
