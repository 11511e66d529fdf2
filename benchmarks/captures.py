"""Captures: beside Suricata and nfstream, and in every form."""

import gzip
import os
import shutil
from contextlib import contextmanager

from harness import timed
from inputs import large_capture
from plant import plant_capture

import coilwarden
from coilwarden.simulator.capture import simulate_frames, write_capture

PACKETS = 10**7
TIMES = 3
# Its parsers of MQTT and of office protocols are on by default. With no `outputs`, it writes nothing.
PARSERS_ON = """%YAML 1.1
---
app-layer:
  protocols:
    modbus: {enabled: yes, detection-ports: {dp: 502}, stream-depth: 0}
    dnp3: {enabled: yes, detection-ports: {dp: 20000}}
    enip: {enabled: yes, detection-ports: {dp: 44818, sp: 44818}}
"""
LOGGING = "stream: {midstream: true}\noutputs: [{eve-log: {enabled: yes, filename: eve.json, types: [modbus]}}]\n"


def suricata(bench, capture, mode="single", settings=PARSERS_ON):
    """At its fastest: with no rules, no detection engine and no checksums."""
    (bench.scratch / "suricata.yaml").write_text(settings)
    options = "-k", "none", "--runmode", mode, "--disable-detection", "-c", bench.scratch / "suricata.yaml"
    return timed("suricata", "-r", capture, *options, "-l", bench.scratch)


@contextmanager
def on_two_cores():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:2])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def commands(bench, capture, times=1):
    own = bench.scratch / "plant.model"
    tables = "--flows", bench.scratch / "f.parquet", "--messages", bench.scratch / "m.parquet"
    return {
        "extract": bench.ours("extract", capture, *tables, times=times),
        "learn": bench.ours("learn", capture, "-o", own, times=times),
        "detect": bench.ours("detect", capture, "-m", own, times=times),
    }


def beside_suricata(bench, capture):
    """The programs take turns, so that a slow spell of the machine falls on all. Each counts with its best run."""
    modes = ("single", "autofp") if shutil.which("suricata") else ()
    packets = coilwarden.extract(capture, keep=False).packets  # which also brings the file into memory
    with on_two_cores():
        turns = [
            commands(bench, capture) | {f"Suricata, {mode}": suricata(bench, capture, mode) for mode in modes}
            for _ in range(TIMES)
        ]
    cpu_s = {name: min(turn[name].cpu_s for turn in turns) for name in turns[0]}
    wall_s = {name: min(turn[name].seconds for turn in turns) for name in turns[0]}
    theirs = [name for name in cpu_s if name.startswith("Suricata")]
    print(f"{packets:,} packets" if theirs else f"{packets:,} packets. Suricata is not installed, so it is left out.")
    for name in cpu_s:
        peak_mb = max(turn[name].peak_mb for turn in turns)
        line = f"{name}: {cpu_s[name]:.2f} CPU s, {wall_s[name]:.2f} s on two cores, {peak_mb:.0f} MB"
        if theirs and name not in theirs:
            per_cpu, in_wall = (min(took[peer] for peer in theirs) / took[name] for took in (cpu_s, wall_s))
            line += f"; {per_cpu:.2f}x per CPU second, {in_wall:.2f}x in wall time"
        print(line)


def small_capture(bench):
    return bench.data / "captures" / "labelled" / "normal.pcap"


def peers(bench):
    commands(bench, large_capture(bench, 1))  # compiles the kernels
    beside_suricata(bench, large_capture(bench, PACKETS))


def second_mix(bench):
    """All twelve protocols and office traffic, from 2,000 devices. Nothing may be tuned on it."""
    commands(bench, plant_capture(bench, 10**5))
    beside_suricata(bench, plant_capture(bench, PACKETS))


def other_peers(bench):
    """And the other commands, on the capture of `peers`."""
    capture, other = large_capture(bench, PACKETS), bench.scratch / "other.model"
    coilwarden.learn(small_capture(bench), other)
    print(f"detect, nearly all new: {bench.ours('detect', capture, '-m', other)}")
    print(f"detect with no baseline: {bench.ours('detect', capture)}")
    print(f"info: {bench.ours('info', capture)}")
    if shutil.which("suricata"):
        print(f"Suricata with midstream and its Modbus log: {suricata(bench, capture, settings=PARSERS_ON + LOGGING)}")
        (bench.scratch / "eve.json").unlink()
    if bench.peers.exists():
        print(f"nfstream: {bench.peer('flows', capture, bench.scratch / 'nfstream.csv')}")


def forms(bench):
    print("4,781 packets:", *(f"{name} {run};" for name, run in commands(bench, small_capture(bench), TIMES).items()))
    plain = large_capture(bench, 10**6)
    with plain.open("rb") as source, gzip.open(bench.scratch / "zipped.pcap.gz", "wb", 1) as zipped:
        shutil.copyfileobj(source, zipped)
    inputs = {"pcap": plain, "gzip": bench.scratch / "zipped.pcap.gz"}
    if shutil.which("editcap"):
        inputs["pcapng"] = bench.scratch / "next.pcapng"
        timed("editcap", "-F", "pcapng", plain, inputs["pcapng"])
    for name, source in {"all DNP3": "dnp3_zeek", "all IEC-104": "iec104_diverse", "all S7comm": "s7_clean"}.items():
        inputs[name] = large_capture(bench, 10**6, (f"ordinary/{source}",))
    write_capture(simulate_frames(600, attack_every_s=4), attacks := bench.scratch / "attacks.pcap")
    inputs["nearly all attacks, simulated"] = large_capture(bench, 10**6, ("attacks",), [attacks.read_bytes()])
    for name, capture in inputs.items():
        print(
            f"1 million packets, {name}:", *(f"{command} {run};" for command, run in commands(bench, capture).items())
        )


PARTS = [peers, second_mix, other_peers, forms]
