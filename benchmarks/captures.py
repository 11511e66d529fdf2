"""Captures: beside Suricata and nfstream, and in every form."""

import gzip
import shutil
from pathlib import Path

from harness import best, timed
from inputs import large_capture

import coilwarden
from coilwarden.simulator.capture import simulate_frames, write_capture

RULES = Path("/etc/suricata/rules/modbus-events.rules")
MODBUS_ON = "app-layer.protocols.modbus.enabled=yes"
BARE = """%YAML 1.1
---
app-layer: {protocols: {modbus: {enabled: yes, detection-ports: {dp: 502}, stream-depth: 0}}}
"""
LOGGING = "stream: {midstream: true}\noutputs: [{eve-log: {enabled: yes, filename: eve.json, types: [modbus]}}]\n"


def suricata_runs(bench, capture):
    if not shutil.which("suricata"):
        print("Suricata is not installed, so it is left out.")
        return {}
    (bench.scratch / "bare.yaml").write_text(BARE)
    (bench.scratch / "logging.yaml").write_text(BARE + LOGGING)
    common = "suricata", "-r", capture, "-k", "none", "--runmode", "single", "-S", RULES, "-l", bench.scratch
    runs = {
        "Suricata as shipped, Modbus on": best(3, *common, "--set", MODBUS_ON),
        "Suricata with every output off": best(3, *common, "-c", bench.scratch / "bare.yaml"),
        "Suricata, midstream, Modbus log": timed(*common, "-c", bench.scratch / "logging.yaml"),
    }
    (bench.scratch / "eve.json").unlink()
    return runs


def commands(bench, capture, model=None, times=1):
    own, tables = (
        bench.scratch / "plant.model",
        ("--flows", bench.scratch / "f.parquet", "--messages", bench.scratch / "m.parquet"),
    )
    return {
        "extract": bench.ours("extract", capture, *tables, times=times),
        "learn": bench.ours("learn", capture, "-o", own, times=times),
        "detect": bench.ours("detect", capture, "-m", model or own, times=times),
    }


def peers(bench):
    small = bench.data / "captures" / "labelled" / "normal.pcap"
    commands(bench, small)  # compiles the kernels
    print("4,781 packets:", *(f"{name} {run};" for name, run in commands(bench, small, times=3).items()))
    other = Path(shutil.copy(bench.scratch / "plant.model", bench.scratch / "other.model"))
    print(
        "1 million packets:", *(f"{name} {run};" for name, run in commands(bench, large_capture(bench, 10**6)).items())
    )
    capture = large_capture(bench, 10**7)
    packets, ours = coilwarden.extract(capture, keep=False).packets, commands(bench, capture, times=3)
    ours["detect, nearly all new"] = bench.ours("detect", capture, "-m", other, times=3)
    theirs = suricata_runs(bench, capture) | {"nfstream": bench.peer("flows", capture, bench.scratch / "nfstream.csv")}
    for name, run in (ours | theirs).items():
        ratios = ", ".join(f"{peer.cpu_s / run.cpu_s:.2f}x" for peer in theirs.values()) * (name in ours)
        print(f"{packets:,} packets, {name}: {run}, {packets / run.cpu_s:,.0f} per CPU s. {ratios}")


def forms(bench):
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


PARTS = [peers, forms]
