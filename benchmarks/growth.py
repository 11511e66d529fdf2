"""How time grows with the job and falls with the cores, for every command and its function, and on awkward tables."""

import json
import os
import shutil
import sys
import timeit

import numpy as np
import polars as pl
from harness import best, read, timed
from inputs import enlarged, large_capture, many_points, many_restarts
from plant import plant_capture

import coilwarden

_CALL = """
import coilwarden, json, sys, time
function, (arguments, options) = getattr(coilwarden, sys.argv[1]), json.loads(sys.argv[2])
started_s = time.process_time()
function(*arguments, **options)
print(time.process_time() - started_s)
"""


def both_ways(bench, name, data, options):
    """As a command, and as a function that has been imported."""
    flags = [part for option, value in options.items() for part in (f"--{option}", value)]
    called = timed(sys.executable, "-c", _CALL, name, json.dumps([[data], options], default=str))
    return bench.ours(name, data, *flags), called.printed


def show_growth(bench, name, title, inputs, options):
    """`options` are the same for both inputs, or a list with those of each."""
    pairs = zip(inputs, options if isinstance(options, list) else [options] * 2, strict=True)
    (small, small_call_s), (large, large_call_s) = (both_ways(bench, name, *pair) for pair in pairs)
    called = f"{small_call_s:.2f} to {large_call_s:.2f} CPU s ({large_call_s / small_call_s:.1f}x)"
    print(f"{name}, {title}: {small} to {large}; as a function {called}")


def show_capture_growth(bench, title, captures):
    out = bench.scratch
    models = [out / "small.model", out / "large.model"]
    show_growth(bench, "extract", title, captures, {"flows": out / "f.parquet", "messages": out / "m.parquet"})
    show_growth(bench, "learn", title, captures, [{"output": model} for model in models])
    show_growth(bench, "detect", title, captures, [{"model": model} for model in models])
    outputs = {"report": out / "r.html", "alerts": out / "a.json"}
    show_growth(bench, "detect", f"{title}, with a report and no baseline", captures, outputs)
    show_growth(bench, "info", title, captures, {})


def tenfold_packets(bench):
    captures = [plant_capture(bench, packets, 200, ("modbus", "enip")) for packets in (500_000, 5_000_000)]
    show_capture_growth(bench, "500,000 to 5 million packets", captures)


def tenfold_devices(bench):
    """With as many packets for each."""
    captures = [plant_capture(bench, 100 * devices, devices, ("modbus", "s7comm")) for devices in (2000, 20_000)]
    show_capture_growth(bench, "2,000 to 20,000 devices", captures)


def tenfold_points(bench):
    show_capture_growth(bench, "2,000 to 20,000 points", [many_points(bench, points) for points in (2000, 20_000)])


def tenfold_incidents(bench):
    captures = [many_restarts(bench, incidents) for incidents in (1000, 10_000)]
    show_capture_growth(bench, "1,000 to 10,000 incidents", captures)


def tenfold_rows(bench):
    out = bench.scratch
    gas = [enlarged(bench, bench.gas, rows) for rows in (55_000, 550_000)]
    flows = [enlarged(bench, bench.flows, rows) for rows in (28_000, 280_000)]
    jobs = [
        ("learn", "gas rows", gas, {"output": out / "gas.model"}),
        ("detect", "gas rows, baseline", gas, {"model": out / "gas.model", "scores": out / "s.csv"}),
        ("evaluate", "gas rows, baseline", gas, {"detector": "baseline"}),
        ("train", "flows, trees", flows, {"output": out / "flows.model", "detector": "trees"}),
        ("detect", "flows", flows, {"model": out / "flows.model", "scores": out / "s.csv"}),
        ("evaluate", "flows, a model", flows, {"model": out / "flows.model"}),
        ("info", "flows", flows, {}),
    ]
    for job in jobs:
        show_growth(bench, *job)


def full_size(bench):
    table, model = enlarged(bench, bench.flows, 2_830_000), bench.scratch / "full.model"
    print(f"train, 2.83 million flows: {bench.ours('train', table, '-o', model)}")
    print(f"detect, the same: {bench.ours('detect', table, '-m', model, '--scores', bench.scratch / 's.parquet')}")


def flow_model(bench):
    """The packaged one declines perturbed flows, whose times are no whole microseconds."""
    if not (path := bench.scratch / "perturbed.model").exists():
        coilwarden.train(enlarged(bench, bench.flows, 80_000), path)
    return path


def cores(bench):
    sensors = [bench.scratch / name for name in "ab"]
    for folder in sensors:
        folder.mkdir(exist_ok=True)
        (folder / "day.pcap").unlink(missing_ok=True)
        (folder / "day.pcap").symlink_to(large_capture(bench, 10**7).absolute())
    model, many = flow_model(bench), [enlarged(bench, bench.flows, 280_000)] * 8
    jobs = {
        "evaluate, six folds": ("evaluate", enlarged(bench, bench.flows, 28_000), "--detector", "trees,rounds=40"),
        "extract, two sensors": (
            "extract",
            *sensors,
            "--messages",
            bench.scratch / "m.parquet",
            "--flows",
            bench.scratch / "f.parquet",
        ),
        "detect, two sensors": ("detect", *sensors),
        "detect, eight files of flows": ("detect", *many, "-m", model),
    }
    first, second, *_ = sorted(os.sched_getaffinity(0))
    for title, arguments in jobs.items():
        one, two = (
            timed(shutil.which("taskset"), "-c", own, sys.executable, "-m", "coilwarden", *arguments)
            for own in (first, f"{first},{second}")
        )
        print(
            f"{title}: {one.seconds:.1f} s on one core, {two.seconds:.1f} s on two ({one.seconds / two.seconds:.2f}x)"
        )


def start(bench):
    for arguments in (["--help"], ["detect", "--help"], ["info"]):
        print(f"coilwarden {' '.join(arguments)}: {best(5, sys.executable, '-m', 'coilwarden', *arguments)}")
    gas = enlarged(bench, bench.gas, 55_000)
    models = [
        (bench.flows, coilwarden.load_model(flow_model(bench))),
        (gas, coilwarden.train(gas)),
        (gas, coilwarden.learn(gas)),
    ]
    for data, model in models:
        records, detector, rows = read(data).records, model.start(), iter(range(2000))
        took_s = timeit.repeat(
            lambda r=records, d=detector, rows=rows: d.feed(r[(at := next(rows)) : at + 1]), number=1, repeat=2000
        )
        median_us, worst_us = 1e6 * np.quantile(took_s, (0.5, 0.99))
        print(f"One record, {model.detector} on {data.name}: median {median_us:.0f} us, 99% within {worst_us:.0f} us")


def awkward(bench):
    rng, rows = np.random.default_rng(0), 20_000
    attack = rng.random(rows) < 0.2
    label = {"label": np.where(attack, "attack", "normal")}
    words = np.array([f"state of unit {number}" for number in range(20)])
    tables = {
        "1,000 columns": {f"sensor {at}": rng.normal(3 * attack * (at < 3), 1).round(3) for at in range(1000)},
        "40 columns of text": {
            f"text {at}": words[rng.integers(10, size=rows) + 10 * attack * (at < 2)] for at in range(40)
        },
    }
    path, model = bench.scratch / "awkward.csv", bench.scratch / "awkward.model"
    for title, columns in tables.items():
        pl.DataFrame(columns | label).write_csv(path)
        for command in ("train", "learn"):
            made = bench.ours(command, path, "-o", model)
            print(f"20,000 rows, {title}: {command} {made}; detect {bench.ours('detect', path, '-m', model)}")
    flows = pl.read_csv(enlarged(bench, bench.flows, 2_830_000), infer_schema_length=None, n_rows=1_000_000)
    for title, chosen in (("attacks", pl.col("Label") != "BENIGN"), ("benign", pl.col("Label") == "BENIGN")):
        flows.filter(chosen).head(380_000).write_csv(path)
        detected = bench.ours("detect", path, "-m", flow_model(bench), "--alerts", bench.scratch / "a.json")
        print(f"380,000 flows, all {title}: detect {detected}")


TENFOLD = [tenfold_packets, tenfold_devices, tenfold_points, tenfold_incidents, tenfold_rows]
PARTS = [*TENFOLD, full_size, cores, start, awkward]
