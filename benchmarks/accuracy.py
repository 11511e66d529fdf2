"""The default detector's accuracy on each public data set, beside the usual tree libraries on the same rows."""

import numpy as np
import pandas as pd
import polars as pl
from harness import main
from sklearn.model_selection import train_test_split

import coilwarden


def show(title, name, result):
    alarms = f", false alarms {result['false_alarm_rate']:.2%}" if "false_alarm_rate" in result else ""
    errors = f"{result['errors']:,} errors{alarms}"
    print(f"{title}, {name}: {result['accuracy']:.3%}, macro-F1 {result['macro_f1']:.3f}, {errors}")


def measure(bench, title, data, peers=False, **options):
    evaluation = coilwarden.evaluate(data, **options)
    show(title, "hybrid", evaluation.results[0])
    if peers:
        table, predictions, path = evaluation.table, evaluation.predictions, bench.scratch / "folds.npz"
        fold = np.zeros(len(table), int)
        fold[predictions["row"] - 1] = predictions["fold"]
        np.savez(path, values=table.records.values, labels=table.labels, fold=fold)
        for name, result in bench.peer("others", "accuracy", path).printed.items():
            show(title, name, result)


def gas(bench):
    measure(bench, "Gas pipeline, last 20%", bench.gas)


def gas_reversed(bench):
    measure(bench, "Gas pipeline, first 20%", bench.gas, split="time-reversed")


def gas_shuffled(bench):
    measure(bench, "Gas pipeline, shuffled", bench.gas, split="shuffled", folds=1)


def flows(bench):
    measure(bench, "Flows, 6 grouped folds", bench.flows, peers=True)


def km(bench):
    frame = pl.DataFrame(pd.read_csv(bench.km).to_dict("list"))
    training, test = train_test_split(np.arange(len(frame)), train_size=0.8, random_state=0)
    measure(bench, "km sample, published split, 5 seeds", frame[training], test=frame[test], seeds=5)


def westermo(bench):
    for side in ("left", "right"):
        data = bench.data / "other_plants" / f"westermo_{side}.csv.gz"
        measure(bench, f"Westermo {side}", data, peers=True, label="NST_M_Label", normal=["Normal", "GOOD-SSH"])


if __name__ == "__main__":
    main(__doc__, [gas, gas_reversed, gas_shuffled, flows, km, westermo])
