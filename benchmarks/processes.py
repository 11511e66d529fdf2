"""The baseline on public process data, beside other detectors at equal false alarms. No point adjustment."""

import struct
from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl

import coilwarden
from coilwarden.simulator.capture import Frame, write_capture
from coilwarden.simulator.network import Connection, modbus_frame

LABELS = ("ATT_FLAG", "label", "anomaly", "changepoint")
PLCS = 5
INJECTED = slice(100, 200)  # of 260 rows


class Run(NamedTuple):
    rows: pl.DataFrame  # the first column is the time
    attacked: np.ndarray


def read(path, **options):
    table = pl.read_csv(path, infer_schema_length=None, **options)
    label = table[next(name for name in LABELS if name in table.columns)]
    return Run(table.drop(LABELS, strict=False), (label == ("fault" if label.dtype == pl.String else 1)).to_numpy())


def numbers(table):
    return table[:, 1:].to_numpy().astype(float)


def data_sets(data):
    """For each, the normal rows to learn and the runs to judge with them."""
    batadal = read(data / "other_plants/batadal_normal.csv.gz").rows
    yield "BATADAL", [(batadal, [read(data / "processes/batadal_attacks_labelled.csv.gz")])]
    faults = [read(path) for path in sorted(data.glob("processes/tep/fault_*"))]
    for name in ("normal_960", "normal_500"):
        yield f"Tennessee Eastman, {name}", [(read(data / f"processes/tep/{name}.csv.gz").rows, faults)]
    runs = [read(path, separator=";") for path in sorted(data.glob("processes/skab/*.csv"))]
    yield "SKAB", [(rows[:400], [Run(rows[400:], attacked[400:])]) for rows, attacked in runs]


def stretches(marked):
    edges = np.flatnonzero(np.diff(np.r_[0, marked, 0]))
    return zip(edges[::2], edges[1::2], strict=True)


def show(title, runs, flagged):
    attacked = np.concatenate([run.attacked for run in runs])
    recall = flagged[attacked].mean()
    false_alarms = flagged[~attacked].mean()
    of_runs = np.split(flagged, np.cumsum([len(run.attacked) for run in runs])[:-1])
    attacks = [own[start:end] for run, own in zip(runs, of_runs, strict=True) for start, end in stretches(run.attacked)]
    lateness = np.mean([each.argmax() / (len(each) - 1) if each.any() else 1 for each in attacks])
    s = (1 - lateness + (recall + 1 - false_alarms) / 2) / 2
    f1 = 2 * (flagged & attacked).sum() / (flagged.sum() + attacked.sum())
    print(f"{title}: S {s:.3f}, F1 {f1:.3f}, recall {recall:.1%}, false alarms {false_alarms:.2%}")


def processes(bench):
    for title, parts in data_sets(bench.data):
        runs = [run for _, own in parts for run in own]
        flags = []
        rows = {}
        for number, (normal, own) in enumerate(parts):
            baseline = coilwarden.learn(normal)
            flags += [coilwarden.detect(run.rows, baseline).scores["attack"].to_numpy() for run in own]
            rows[f"normal{number}"] = numbers(normal)
            rows[f"later{number}"] = np.vstack([numbers(run.rows) for run in own])
        flagged = np.concatenate(flags)
        show(f"{title}, coilwarden", runs, flagged)
        np.savez(bench.scratch / "rows.npz", **rows)
        bench.peer("outliers", bench.scratch / "rows.npz", bench.scratch / "scores.npz")
        is_normal = ~np.concatenate([run.attacked for run in runs])
        for name, scores in np.load(bench.scratch / "scores.npz").items():
            # Set on the test rows themselves, which is to the peer's advantage.
            threshold = np.sort(scores[is_normal])[-1 - flagged[is_normal].sum()]
            show(f"{title}, {name}", runs, scores > threshold)


def polls(rows, start_s):
    """Each row as one poll of each PLC's floats, an hour after the last."""
    connections = [Connection("10.0.0.1", f"10.0.0.{10 + plc}", 502) for plc in range(PLCS)]
    for number, row in enumerate(rows):
        for plc, (connection, values) in enumerate(zip(connections, np.array_split(row, PLCS), strict=True)):
            time_us = (start_s + 3600 * number) * 1_000_000 + 50_000 * plc
            request = struct.pack(">BHH", 3, 0, 2 * len(values))
            response = struct.pack(f">BB{len(values)}f", 3, 4 * len(values), *values)
            yield Frame(time_us, connection.segment(True, modbus_frame(number, 1, request)))
            yield Frame(time_us + 2000, connection.segment(False, modbus_frame(number, 1, response)))


def process_polls(bench):
    _, ((normal, runs),) = next(data_sets(bench.data))
    write_capture(polls(numbers(normal), 1_400_000_000), bench.scratch / "normal.pcap")
    write_capture(polls(numbers(runs[0].rows), 1_500_000_000), bench.scratch / "later.pcap")
    baseline = coilwarden.learn(bench.scratch / "normal.pcap")
    flagged = coilwarden.detect(bench.scratch / "later.pcap", baseline, keep_scores=True).scores["attack"].to_numpy()
    show(f"BATADAL as Modbus polls of {PLCS} PLCs", runs, flagged.reshape(-1, 2 * PLCS).any(1))


def with_faults(values, learned):
    """A column with each kind of fault in it, kept within the range that was learned."""
    true = values[INJECTED]
    deviation = learned.std()
    for false in (true + 2 * deviation, true - np.linspace(0, 3 * deviation, len(true)), true[0], learned[: len(true)]):
        faulty = values.copy()
        faulty[INJECTED] = np.clip(false, learned.min(), learned.max())
        yield faulty


def process_faults(bench):
    """A step, a ramp, a frozen value and a replay, in each measured column of normal rows that were not learned."""
    batadal = read(bench.data / "other_plants/batadal_normal.csv.gz").rows
    tep = [read(bench.data / f"processes/tep/normal_{rows}.csv.gz").rows for rows in (960, 500)]
    rng = np.random.default_rng(1)
    for title, normal, others in (("BATADAL", batadal[:6000], batadal[6000:]), ("Tennessee Eastman", *tep)):
        baseline = coilwarden.learn(normal)
        counts = Counter()
        for name in [name for name in normal.columns[1:] if normal[name].n_unique() > 50]:
            rows = others.slice(rng.integers(len(others) - 260), 260)
            for faulty in with_faults(rows[name].to_numpy().astype(float), normal[name].to_numpy()):
                alerts = coilwarden.detect(rows.with_columns(pl.Series(name, faulty)), baseline).alerts
                found = [each for each in alerts if INJECTED.start < each.rows[-1] and each.rows[0] <= INJECTED.stop]
                counts.update(all=1, found=bool(found), named=bool(found) and found[0].sentence.startswith(f"{name} "))
        print(
            f"{title}: {counts['found']} of {counts['all']} faults found, {counts['named']} headed by the right point"
        )


PARTS = [processes, process_polls, process_faults]
