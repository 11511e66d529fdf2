"""The live sensor: the delay of an alert, the rate that it holds, its memory, and the dashboard's speed."""

import json
import queue
import random
import re
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from inputs import real_captures, rounds

import coilwarden
from coilwarden.assets.inventory import Device, Inventory, Link
from coilwarden.dashboard.app import dashboard_app
from coilwarden.dashboard.serving import open_listener, serving
from coilwarden.sensor.health import Health
from coilwarden.sensor.plant_facts import Learned
from coilwarden.sensor.store import Store, Update
from coilwarden.simulator.network import Connection, modbus_frame
from coilwarden.wire import pcap

ALERTS = 200
PAGES = (
    *("", "?severity=critical", "?page=1500", "?text=10.0.0.9", "?text=10.0.3.0/24", "?text=10.0.0.0/8"),
    *("?text=nothing", "?text=told", "overview", "incident/000000000007", "inventory", "inventory?text=10.0.3.0/24"),
    *("device/10.0.0.9", "baseline", "history", "metrics"),
)


@contextmanager
def started(ready, *arguments):
    command = [sys.executable, "-m", "coilwarden", *map(str, arguments)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0
    ) as process:
        process.said, process.lines = (
            next(line for line in process.stderr if ready in line).decode(),
            queue.SimpleQueue(),
        )
        threading.Thread(
            target=lambda: [process.lines.put((time.monotonic(), line)) for line in process.stdout], daemon=True
        ).start()
        try:
            yield process
        finally:
            process.terminate()
            process.stderr.read()


def watching(bench):
    for path in bench.scratch.glob("live.db*"):
        path.unlink()
    coilwarden.learn(bench.data / "captures" / "labelled" / "normal.pcap", model := bench.scratch / "live.model")
    return started(b"Watching", "watch", "-", "-m", model, "--store", bench.scratch / "live.db", "--format", "eve")


def write_all(process, data):
    rest = memoryview(data).cast("B")
    while rest:
        rest = rest[process.stdin.write(rest) :]


def delay(bench):
    """One write from a new address on a connection that stays open, on a quiet link and among other packets."""
    background = Connection("192.168.1.100", "192.168.1.101", 9).segment(True)
    for rate in (0, 200_000):
        with watching(bench) as process:
            write_all(process, pcap.file_header())
            sent_s, clock_us = {}, 1_700_000_000_000_000
            for number in range(ALERTS):
                clock_us += 40_000_000  # far enough apart not to be taken for a crowd
                rogue = Connection(source := f"10.66.{number // 200}.{1 + number % 200}", "192.168.1.102", 502)
                frames = [*rogue.open(), rogue.segment(True, modbus_frame(1, 1, bytes.fromhex("050002ff00")))]
                sent_s[source] = time.monotonic()
                write_all(process, b"".join(pcap.record(clock_us, frame) for frame in frames))
                write_all(process, pcap.record(clock_us, background) * (rate // 10))
                time.sleep(max(0.0, sent_s[source] + random.uniform(0.05, 0.15) - time.monotonic()))
            time.sleep(2)
            alerts = [
                (at_s, json.loads(line)) for at_s, line in (process.lines.get() for _ in range(process.lines.qsize()))
            ]
        delays_s = [at_s - sent_s[alert["src_ip"]] for at_s, alert in alerts if alert.get("src_ip") in sent_s]
        median_s, worst_s = np.quantile(delays_s, (0.5, 0.99))
        print(f"{len(delays_s)} alerts for {ALERTS} writes at {rate:,} packets/s:", end=" ")
        print(f"median {median_s:.2f} s, 99% within {worst_s:.2f} s")


def _resident_mb(process):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) // 1024


def endurance(bench, packets=50_000_000):
    """As fast as the pipe takes them, with ever-new addresses. The rate counts packets that were wholly checked."""
    with watching(bench) as process:
        sent, marks, store, started_s = 0, [], Store(bench.scratch / "live.db"), time.monotonic()
        for piece, count in rounds(real_captures(bench), packets):
            write_all(process, piece)
            sent += count
            if sent >= (len(marks) + 1) * packets // 10:
                marks.append(_resident_mb(process))
        process.stdin.close()
        process.wait()
        took_s, health = time.monotonic() - started_s, store.fact("health", Health)
    print(
        f"{health.packets:,} packets at {health.packets / took_s:,.0f} a second, {sum(health.dropped.values())} dropped"
    )
    print(f"Resident MB after each tenth: {marks}; {store.search()[1]:,} incidents stored")


def _full_store(bench, incidents, devices):
    """Real incidents, copied onto a made-up plant in which each device has two links."""
    found = coilwarden.detect(bench.data / "captures" / "ordinary" / "dnp3_zeek.pcap").incidents
    addresses = [f"10.0.{at // 250}.{at % 250 + 1}" for at in range(devices)]

    def copy(at):
        incident = found[at % len(found)]
        target = addresses[at % devices]
        events = [replace(event, target=target) for event in incident.events]
        return replace(incident, id=f"{at:012x}", last_us=(at + 1) * 10**6, targets=[target], events=events)

    store = Store(bench.scratch / "full.db", create=True)
    store.put(Update(copy(at)) for at in range(incidents))
    links = [
        Link(addresses[at // 100 * 100 + master], address, "Modbus (TCP 502)", 1, True)
        for at, address in enumerate(addresses)
        for master in range(2)
    ]
    inventory = Inventory([Device(address, roles=["Modbus device"], first_us=10**6) for address in addresses], links)
    store.set_fact("learned", Learned({"watched for": "1 day"}, [], inventory))
    return store, inventory


def dashboard(bench, incidents=100_000, devices=5000):
    """CPU time of server and client. The inventory changes before each request, so no page finds it decoded."""
    store, inventory = _full_store(bench, incidents, devices)
    listener = open_listener("127.0.0.1:0", None)
    guard, query = listener.guard(store.path)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.addheaders = [("Authorization", f"Bearer {query.partition('=')[2]}")]
    with listener.socket, serving(dashboard_app(store, guard), listener.socket) as address:
        for page in PAGES:
            took_s = []
            for _ in range(7):
                inventory.devices[0].last_us += 1
                store.set_fact("inventory", inventory)
                start_s = time.process_time()
                opener.open(address + page).read()
                took_s.append(time.process_time() - start_s)
            print(f"{incidents:,} incidents, {devices:,} devices, /{page}: {1000 * np.median(took_s):.0f} ms")


PARTS = [delay, endurance, dashboard]
