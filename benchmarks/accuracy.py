"""Accuracy on each public data set, beside the usual tree libraries on the same rows."""

import numpy as np
import pandas as pd
import polars as pl
from sklearn.metrics import f1_score
from sklearn.model_selection import train_test_split

import coilwarden
from coilwarden.simulator.capture import simulate_frames, write_capture
from coilwarden.simulator.messages import NORMAL
from coilwarden.simulator.simulation import START_S

PEERS = ("XGBoost", "random forest")


def show(title, name, result):
    print(f"{title}, {name}: {result['accuracy']:.3%}, macro-F1 {result['macro_f1']:.3f}, {result['errors']:,g} errors")


def measure(bench, title, data, peers=(), **options):
    """Classes are measured on the likeliest known one, for each seed, and the means are shown."""
    evaluation = coilwarden.evaluate(data, **options)
    result = evaluation.results[0]
    by_seed = evaluation.predictions.partition_by("seed")
    f1_by_seed = [f1_score(each["truth"], each["known_class"], average="macro") for each in by_seed]
    show(title, "hybrid", result | {"macro_f1": np.mean(f1_by_seed)})
    print("  errors by seed:", *((each["truth"] != each["known_class"]).sum() for each in by_seed))
    print(f"  false alarms {result['false_alarm_rate']:.2%}, with Unknown: {result['unknown']}")
    print(f"  training {np.mean([fold['training_cpu_s'] for fold in result['folds']]):.0f} CPU s for each fold")
    if peers:
        table, path = evaluation.table, bench.scratch / "folds.npz"
        folds = np.zeros((len(by_seed), len(table)), int)
        for fold, predictions in zip(folds, by_seed, strict=True):
            fold[predictions["row"] - 1] = predictions["fold"]
        np.savez(path, values=table.records.values, labels=table.labels, folds=folds, peers=peers)
        for name, theirs in bench.peer("others", "accuracy", path).printed.items():
            show(title, name, theirs)


def gas(bench):
    measure(bench, "Gas pipeline, last 20%", bench.gas)


def gas_reversed(bench):
    measure(bench, "Gas pipeline, first 20%", bench.gas, split="time-reversed")


def gas_shuffled(bench):
    measure(bench, "Gas pipeline, shuffled", bench.gas, split="shuffled", folds=1)


def flows(bench):
    measure(bench, "Flows, 6 grouped folds", bench.flows, (*PEERS, "LightGBM"))


def km(bench):
    frame = pl.DataFrame(pd.read_csv(bench.km).to_dict("list"))
    training, test = train_test_split(np.arange(len(frame)), train_size=0.8, random_state=0)
    measure(bench, "km sample, published split, 5 seeds", frame[training], test=frame[test], seeds=5)


def westermo(bench):
    for side in ("left", "right"):
        data = bench.data / "other_plants" / f"westermo_{side}.csv.gz"
        measure(bench, f"Westermo {side}", data, PEERS, seeds=3, label="NST_M_Label", normal=["Normal", "GOOD-SSH"])


def unsw(bench):
    data = bench.data / "unsw_nb15" / "UNSW_NB15_training-set.zip"
    measure(bench, "UNSW-NB15, grouped, 80% to 20%", data, PEERS, folds=1, seeds=3, label="attack_cat")


def baselines(bench):
    (result,) = coilwarden.evaluate(bench.gas, detector="baseline").results
    recalls = ", ".join(f"{name} {recall:.1%}" for name, recall in result["recall_by_class"].items())
    f1, false_alarms = result["attack_or_normal"]["f1"], result["false_alarm_rate"]
    print(f"Gas pipeline, last 20%, baseline: F1 {f1:.3f}, false alarms {false_alarms:.3%}")
    print(f"  mean recall {result['mean_recall']:.1%}: {recalls}")


def simulated_week(bench):
    """It checks that the parts work together, and is no measure of accuracy."""
    day, week = bench.scratch / "day.pcap", bench.scratch / "week.pcap"
    for seed in (10, 20, 30):
        write_capture(simulate_frames(86_400, seed), day)
        frames = list(simulate_frames(7 * 86_400, seed + 1, attack_every_s=4 * 3600, start_s=START_S + 86_400))
        write_capture(frames, week)
        alerts = coilwarden.detect(week, coilwarden.learn(day)).alerts
        times_us = np.array([frame.time_us for frame in frames if frame.label != NORMAL])
        attacks = np.split(times_us, np.flatnonzero(np.diff(times_us) > 60e6) + 1)
        meets = np.array(
            [[each.first_us <= times[-1] and each.last_us >= times[0] for times in attacks] for each in alerts]
        )
        found, false = meets.any(0).sum(), (~meets.any(1)).sum()
        print(f"Simulated week, seed {seed}: {found} of {len(attacks)} attacks found, {false} false incidents")


PARTS = [baselines, simulated_week, gas, gas_reversed, gas_shuffled, flows, km, westermo, unsw]
