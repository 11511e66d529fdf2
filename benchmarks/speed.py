"""Time coilwarden beside its peers, in one run on the same cores."""

import time
import timeit

import numpy as np
import polars as pl
from harness import read
from inputs import enlarged

import coilwarden
from coilwarden.classifiers.features.scaling import Scaler

EPOCHS = 12
FOLD_ROWS, FOLD_EPOCHS = 16_000, 3


def report(job, ours_s, peer_s, note=""):
    print(f"{job}: {ours_s:.3g} s against {peer_s:.3g} s, {peer_s / ours_s:.2f}x. {note}")


def stages(seconds):
    return ", ".join(f"{stage} {value:.1f}" for stage, value in seconds.items())


def trained(bench, data, detector):
    """A model of ours, trained briefly if an earlier part has not left one. Its speed does not depend on that."""
    path = bench.scratch / f"{data.name}-{detector}.model"
    if not path.exists():
        bench.ours(
            "train", data, "-o", path, "--detector", {"paper": "paper,epochs=1,resample=none"}.get(detector, detector)
        )
    return path


def keras_model(bench, data):
    path = bench.scratch / f"{data.name}.keras"
    if not path.exists():
        bench.peer("keras_paper", "train", data, path, 0)
    return path


def resample(bench):
    table = read(bench.km)
    values = np.nan_to_num(table.records.values).astype(float)
    np.savez(bench.scratch / "km.npz", values=values, labels=table.labels)
    sampler = coilwarden.SmoteEnn(clean="all", random_state=0)
    ours_s = min(timeit.repeat(lambda: sampler.fit_resample(values, table.labels), number=1, repeat=2))
    report(
        "SMOTE-ENN, km sample", ours_s, bench.peer("others", "resample", bench.scratch / "km.npz").printed["resample"]
    )
    table, started_s = read(bench.gas), time.perf_counter()
    sampler.fit_resample(Scaler.fit(table.records.values, "minmax").apply(table.records.values), table.labels)
    print(f"SMOTE-ENN, gas pipeline: {time.perf_counter() - started_s:.1f} s")


def train(bench):
    model, spec = bench.scratch / f"{bench.flows.name}-paper.model", f"paper,epochs={EPOCHS},patience=0"
    bench.ours("train", bench.km, "-o", model, "--detector", "paper,epochs=1,resample=none")  # compiles the kernels
    ours = bench.ours("train", bench.flows, "-o", model, "--detector", spec)
    peer = bench.peer("keras_paper", "train", bench.flows, bench.scratch / f"{bench.flows.name}.keras", EPOCHS)
    ends = [0, ours.when("Read "), ours.when("After ENN"), ours.when("Epoch"), ours.seconds]
    own = dict(zip(("start and read", "resample", "fit", "save"), np.diff(ends), strict=True))
    report(
        f"File to `paper` model, {EPOCHS} epochs",
        ours.seconds,
        peer.seconds,
        f"Ours: {stages(own)}. Keras: {stages(peer.printed)}.",
    )
    for data in (bench.flows, bench.gas):
        ours = bench.ours("train", data, "-o", bench.scratch / f"{data.name}-hybrid.model")
        report(
            f"Default training on {data.name}, against 5 Keras epochs",
            ours.seconds,
            peer.printed["fit"] * 5 / EPOCHS,
            f"{ours.peak_mb:.0f} MB",
        )


def epoch(bench):
    """A short `train` in CPU seconds, which other work disturbs less. The second epoch is free of start-up."""
    model = bench.scratch / "brief.model"
    bench.ours("train", bench.km, "-o", model, "--detector", "paper,epochs=1,resample=none")  # compiles the kernels
    one, two = (bench.ours("train", bench.flows, "-o", model, "--detector", f"paper,epochs={n}") for n in (1, 2))
    peer = bench.peer("keras_paper", "train", bench.flows, bench.scratch / "brief.keras", 2)
    report("File to `paper` model, 2 epochs, CPU", two.cpu_s, peer.cpu_s)
    report("The second epoch alone, CPU", two.cpu_s - one.cpu_s, peer.printed["last epoch, CPU"])


def detect(bench):
    scores = bench.scratch / "scores.csv"
    for data in (bench.flows, bench.gas):
        for path in (data, enlarged(bench, data, 1_000_000, familiar=True)):
            peer = bench.peer("keras_paper", "detect", path, keras_model(bench, data), scores)
            for detector in ("paper", "hybrid"):
                ours = bench.ours("detect", path, "-m", trained(bench, data, detector), "--scores", scores)
                report(
                    f"File to scores, {path.name}, {detector}",
                    ours.seconds,
                    peer.seconds,
                    f"Keras: {stages(peer.printed)}.",
                )


def scoring_s(model, records):
    model = coilwarden.load_model(model) if not hasattr(model, "scorer") else model
    return min(timeit.repeat(lambda: model.judge_all(records), number=1, repeat=5))


def score(bench):
    """Rows in memory to verdicts."""
    for data in (bench.flows, bench.gas):
        records = read(data).records
        keras_s = bench.peer("keras_paper", "score", data, keras_model(bench, data)).printed["score"]
        for detector in ("paper", "hybrid"):
            ours_s = scoring_s(trained(bench, data, detector), records)
            report(
                f"Scoring {data.name}, {detector} against Keras",
                ours_s,
                keras_s,
                f"{len(records) / ours_s:,.0f} rows/s",
            )
    # Trees are quicker on rows that they have seen, so this comparison is on rows that neither side has.
    table, frame = read(bench.flows), pl.read_csv(bench.flows, infer_schema_length=None)
    seen = np.arange(len(table)) % 4 > 0
    values, path = table.records.values, bench.scratch / "flows.npz"
    np.savez(path, values=values[seen], labels=table.labels[seen], unseen=values[~seen])
    ours_s = scoring_s(coilwarden.train(frame.filter(seen)), table.records[~seen])
    peer_s = bench.peer("others", "score", path).printed["score"]
    report("Scoring unseen flows, hybrid against XGBoost", ours_s, peer_s, f"{(~seen).sum() / ours_s:,.0f} rows/s")


def folds(bench):
    path = bench.scratch / "sample.csv"
    frame = pl.read_csv(bench.flows, infer_schema_length=None).with_row_index()
    frame.filter((pl.col("index") < FOLD_ROWS) | (pl.col("Label") == "Infiltration")).drop("index").write_csv(path)
    ours = bench.ours("evaluate", path, "--detector", "paper,patience=0", "--epochs", FOLD_EPOCHS)
    peer = bench.peer("keras_paper", "folds", path, FOLD_EPOCHS)
    report(
        f"Six folds of {FOLD_ROWS:,} flows, {FOLD_EPOCHS} epochs",
        ours.seconds,
        peer.seconds,
        f"Keras: {stages(peer.printed)}.",
    )


def memory(bench):
    for data, detector in ((bench.flows, "paper"), (bench.flows, "hybrid"), (bench.gas, "hybrid")):
        model = trained(bench, data, detector)
        for rows in (300_000, 3_000_000):
            table = enlarged(bench, data, rows, familiar=True)
            ours = bench.ours("detect", table, "-m", model, "--scores", bench.scratch / "scores.csv")
            print(f"detect, {rows:,} rows of {data.name}, {detector}: {ours.peak_mb:.0f} MB, {ours.seconds:.1f} s")


PARTS = [resample, train, epoch, detect, score, folds, memory]
