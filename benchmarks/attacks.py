"""Labelled attacks in captures, found or missed, beside Suricata with the rules that its package ships."""

import gzip
import json
import shutil
from collections import Counter
from datetime import datetime
from pathlib import Path

import numpy as np
from harness import timed

import coilwarden
from coilwarden.captures.labels import CaptureLabels
from coilwarden.evaluation.attacks import score_attacks, windows_of
from coilwarden.tables.sources import open_sources
from coilwarden.tables.tally import Tally

RULES = Path("/etc/suricata/rules")
# Its industrial parsers are off as shipped, and it would pass over connections whose start it missed.
SETTINGS = "app-layer.protocols.dnp3.enabled=yes", "app-layer.protocols.modbus.enabled=yes", "stream.midstream=true"


def suricata_alerts_us(bench, capture):
    rules, log = bench.scratch / "all.rules", bench.scratch / "eve.json"
    rules.write_text("\n".join(path.read_text() for path in sorted(RULES.glob("*.rules"))))
    log.unlink(missing_ok=True)
    settings = [word for setting in SETTINGS for word in ("--set", setting)]
    timed(
        "suricata",
        "-r",
        plain(bench, capture),
        "-k",
        "none",
        "--runmode",
        "single",
        "-S",
        rules,
        "-l",
        bench.scratch,
        *settings,
    )
    with log.open() as lines:
        alerts = [json.loads(line) for line in lines if '"event_type":"alert"' in line]
    return np.array([round(datetime.fromisoformat(alert["timestamp"]).timestamp() * 1e6) for alert in alerts], np.int64)


def plain(bench, capture):
    if capture.suffix != ".gz":
        return capture
    (unpacked := bench.scratch / "unpacked.pcap").write_bytes(gzip.decompress(capture.read_bytes()))
    return unpacked


def compare(bench, capture, labels, models):
    with open_sources(capture, Tally()) as sources:
        ours = score_attacks(sources, models, CaptureLabels(labels))
    alerts = {alert["id"] for attack in ours["each"] for alert in attack["alerts"]}
    print(
        f"{capture.name}: found {ours['found']} of {ours['total']} with {len(alerts)} alerts;",
        f"{len(ours['false_alerts'])} other alerts, {ours['silences']} about silence.",
    )
    found_by_suricata = Counter()
    if shutil.which("suricata"):
        times_us, windows = suricata_alerts_us(bench, capture), windows_of(CaptureLabels(labels))
        inside = np.array([window.holds(times_us) for window in windows])
        found_by_suricata.update(window.label for window, own in zip(windows, inside, strict=True) if own.any())
        during = inside.any(axis=0).sum()
        print(
            f"  Suricata: found {found_by_suricata.total()} with {during:,} alerts;",
            f"{len(times_us) - during:,} other alerts.",
        )
    for label, counts in ours["by_label"].items():
        print(f"  {label}: {counts['found']} of {counts['total']}; Suricata {found_by_suricata[label]}")


def attacks(bench):
    qut, westermo = bench.data / "attacks" / "qut_dnp3", bench.data / "attacks" / "westermo"
    baseline = coilwarden.learn(sorted((qut / "normal").iterdir()))
    for labels in sorted((qut / "days").glob("*.csv")):
        compare(bench, labels.with_suffix(".pcap.gz"), labels, [("baseline", baseline)])
    for capture in sorted((qut / "quiet").iterdir()):
        kinds = Counter(alert.kind for alert in coilwarden.detect(capture, baseline).alerts)
        theirs = len(suricata_alerts_us(bench, capture)) if shutil.which("suricata") else "not installed"
        print(f"quiet/{capture.name}: {dict(kinds) or 'no alerts'}; Suricata {theirs}")
    compare(bench, westermo / "right.pcap.gz", westermo / "right.csv", [])


PARTS = [attacks]
