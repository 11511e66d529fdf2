"""The live sensor: the delay of an alert, the rate that it holds, its memory, and the dashboard's speed."""

import json
import os
import queue
import random
import secrets
import shutil
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from inputs import large_capture

import coilwarden
from coilwarden.assets.inventory import Device, Inventory, Link
from coilwarden.dashboard.app import dashboard_app
from coilwarden.dashboard.serving import open_listener, serving
from coilwarden.incidents.incident import short_digest
from coilwarden.sensor.health import Health
from coilwarden.sensor.plant_facts import Learned
from coilwarden.sensor.store import Store, Update
from coilwarden.simulator.network import Connection, modbus_frame
from coilwarden.wire import pcap

ALERTS = 100
ROGUES_APART_US = 40_000_000  # so that they are not taken for a crowd
LIVE_RATES = (100_000, 200_000, 400_000, None)  # packets a second; the last is as fast as the sender can
LIVE_S = 4
LIVE_PACKETS = 2 * 10**6
PAGES = (
    *("", "?severity=critical", "?page=1500", "?text=10.0.0.9", "?text=10.0.3.0/24", "?text=10.0.0.0/21"),
    *("?text=10.0.0.0/8", "?text=nothing", "?text=told", "overview", "incident/{id}", "inventory"),
    *("inventory?text=10.0.3.0/24", "device/10.0.0.9", "baseline", "history", "metrics"),
)
REPORTED_INCIDENTS = (100, 1000, 10_000)
FIRST_INCIDENT_US = 1_700_000_000 * 10**6  # and one in each second from then
# Sends each line of its input, in hexadecimal, as a frame.
FRAME_SENDER = """
import socket, sys
mirror = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
mirror.bind(("mirror", 0))
print(flush=True)
for line in sys.stdin:
    mirror.send(bytes.fromhex(line))
"""


class Watching:
    """A sensor in a process of its own."""

    def __init__(self, process, store):
        self.process = process
        self.store = store
        self._lines = queue.SimpleQueue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        for line in self.process.stdout:
            self._lines.put((time.monotonic(), line))

    def write(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def alerts(self):
        """Each with the time at which it came."""
        lines = [self._lines.get() for _ in range(self._lines.qsize())]
        return [(at_s, json.loads(line)) for at_s, line in lines]

    def health(self):
        return self.store.fact("health", Health)

    def memory_mb(self, which="VmRSS"):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition(f"{which}:")[2].split()[0]) // 1024

    def cpu_s(self):
        return _cpu_s(self.process.pid)

    def capture_cpu_s(self):
        pid = self.process.pid
        return _cpu_s(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0])


def _cpu_s(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _small_plant(bench):
    return bench.data / "captures" / "labelled" / "normal.pcap"


@contextmanager
def watching(bench, learned, source=("-",), prefix=()):
    """With the baseline of a capture."""
    store = bench.scratch / f"{secrets.token_hex(4)}.db"
    model = bench.scratch / f"{learned.stem}-watched.model"
    if not model.exists():
        bench.ours("learn", learned, "-o", model)
    command = [*prefix, sys.executable, "-m", "coilwarden", "watch", *source, "-m", model, "--store", store]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*command, "--format", "eve"], **pipes) as process:
        try:
            if not any(b"Watching" in line for line in process.stderr):
                sys.exit("The sensor did not start.")
            yield Watching(process, Store(store))
        finally:
            process.terminate()
            process.stderr.read()
    store.unlink()


def _rogue_write(number):
    """Its source and its frames: one write from a new address, on a connection that stays open."""
    source = f"10.66.{number // 200}.{1 + number % 200}"
    rogue = Connection(source, f"192.168.2.{1 + number % 200}", 502)
    return source, [*rogue.open(), rogue.segment(True, modbus_frame(1, 1, bytes.fromhex("050002ff00")))]


def _print_delays(sensor, sent_s, where):
    time.sleep(2)
    alerts = [(at_s, alert) for at_s, alert in sensor.alerts() if alert.get("src_ip") in sent_s]
    median_s, worst_s = np.quantile([at_s - sent_s[alert["src_ip"]] for at_s, alert in alerts], (0.5, 0.99))
    print(f"{len(alerts)} alerts for {len(sent_s)} writes {where}: median {median_s:.3f} s, 99% within {worst_s:.3f} s")


def delay(bench):
    """Through a pipe, on a quiet link and among other packets."""
    background = Connection("192.168.1.100", "192.168.1.101", 9).segment(True)
    for rate in (0, 200_000):
        with watching(bench, _small_plant(bench)) as sensor:
            sensor.write(pcap.file_header())
            sent_s = {}
            for number in range(ALERTS):
                clock_us = 1_700_000_000_000_000 + number * ROGUES_APART_US
                source, frames = _rogue_write(number)
                sent_s[source] = time.monotonic()
                sensor.write(b"".join(pcap.record(clock_us, frame) for frame in frames))
                sensor.write(pcap.record(clock_us, background) * (rate // 10))
                time.sleep(max(0.0, sent_s[source] + random.uniform(0.05, 0.15) - time.monotonic()))
            _print_delays(sensor, sent_s, f"at {rate:,} packets/s")


def small_plant(bench, lasts_s=20):
    """A real capture of a small plant, in real time and then all at once, against its baseline."""
    content = _small_plant(bench).read_bytes()
    records = list(pcap.records(content))
    with watching(bench, _small_plant(bench)) as sensor:
        sensor.write(content[:24])
        started_cpu_s = sensor.cpu_s()
        time.sleep(lasts_s / 2)
        idle_cpu_s = sensor.cpu_s()
        for record in records[: 50 * lasts_s]:
            sensor.write(record)
            time.sleep(0.01)
        busy_cpu_s = sensor.cpu_s()
        sensor.write(b"".join(records[50 * lasts_s :]))
        time.sleep(6)
        print(f"A small plant: {sensor.memory_mb()} MB, and {sensor.memory_mb('VmHWM')} MB at the peak.", end=" ")
        shares = [2 * each / lasts_s for each in (idle_cpu_s - started_cpu_s, busy_cpu_s - idle_cpu_s)]
        print(f"{shares[0]:.1%} of a core with no packets, and {shares[1]:.1%} with 100 a second")


def endurance(bench, packets=10**7):
    """As fast as the pipe takes them. Every round has new addresses, which one baseline knows and one does not."""
    capture = large_capture(bench, packets)
    for name, learned in {"known": capture, "ever-new": _small_plant(bench)}.items():
        with watching(bench, learned) as sensor, capture.open("rb") as file:
            marks = []
            started_s, started_cpu_s = time.monotonic(), sensor.cpu_s()
            for _ in range(10):
                for _ in range(capture.stat().st_size // 10 >> 20):
                    sensor.write(file.read(1 << 20))
                marks.append(sensor.memory_mb())
            sensor.write(file.read())
            sensor.process.stdin.close()
            os.waitid(os.P_PID, sensor.process.pid, os.WEXITED | os.WNOWAIT)
            took_s, cpu_s = time.monotonic() - started_s, sensor.cpu_s() - started_cpu_s
            health = sensor.health()
            print(f"{health.packets:,} packets with {name} addresses, {health.totals['dropped']} dropped:", end=" ")
            print(f"{health.packets / took_s:,.0f} a second, {health.packets / cpu_s:,.0f} per CPU second")
            print(f"  Resident MB after each tenth: {marks}. At limits: {health.evicted}")
            print(f"  {sensor.store.search()[1]:,} incidents in a store of {sensor.store.path.stat().st_size >> 20} MB")


def _namespaces(stack):
    """The commands that run a program in the plant's and in the sensor's. A virtual cable joins only those two."""

    def ip(*arguments):
        subprocess.run(["ip", *arguments], check=True)

    plant, own = (f"coilwarden-{secrets.token_hex(4)}" for _ in range(2))
    for name in (plant, own):
        ip("netns", "add", name)
        stack.callback(ip, "netns", "delete", name)
    ip("-n", own, "link", "add", "tap", "type", "veth", "peer", "mirror", "netns", plant)
    for name, link in ((plant, "mirror"), (own, "tap")):
        ip("-n", name, "link", "set", link, "addrgenmode", "none", "mtu", "9000", "up")
    return ["ip", "netns", "exec", plant], ["ip", "netns", "exec", own]


def _live_delay(sensor, in_plant, writes=45):
    """The clock is the real one here, so with 50 sources they would be one crowd."""
    command = [*in_plant, sys.executable, "-S", "-c", FRAME_SENDER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as sender:
        sender.stdout.readline()
        sent_s = {}
        for number in range(writes):
            source, frames = _rogue_write(number)
            sent_s[source] = time.monotonic()
            print(*(frame.hex() for frame in frames), sep="\n", file=sender.stdin, flush=True)
            time.sleep(random.uniform(0.05, 0.15))
    _print_delays(sensor, sent_s, "through tcpdump")


def _live_rate(sensor, in_plant, capture, rate):
    cpu_s = sensor.cpu_s(), sensor.capture_cpu_s()
    limit = rate * LIVE_S if rate else LIVE_PACKETS
    pace = ["--pps", str(rate), "--pps-multi", "100"] if rate else ["--topspeed"]
    command = [*in_plant, "tcpreplay", "-q", "-K", "-i", "mirror", "--timer", "nano", "--limit", str(limit), *pace]
    said = subprocess.run([*command, capture], check=True, capture_output=True, text=True).stdout
    sent = int(said.partition("Actual:")[2].split()[0])
    took_s = float(said.partition("sent in")[2].split()[0])
    backlog_mb = sensor.health().backlog_bytes >> 20
    totals = None
    while totals != (totals := sensor.health().totals):
        time.sleep(2.1)  # until it has caught up, and has heard of the kernel's drops
    print(f"{sent:,} packets at {sent / took_s:,.0f} a second: {totals['packets']:,} read,", end=" ")
    print(f"{totals['dropped']:,} dropped, {backlog_mb} MB behind at the end, {totals['alerts']} alerts;", end=" ")
    print(f"the sensor took {sensor.cpu_s() - cpu_s[0]:.1f} CPU s and tcpdump {sensor.capture_cpu_s() - cpu_s[1]:.1f}")


def interface(bench):
    """Through a virtual cable and tcpdump. The sender and the kernel's work for both ends share the same cores."""
    if os.geteuid() or not all(map(shutil.which, ("ip", "tcpdump", "tcpreplay"))):
        print("This needs root, ip, tcpdump and tcpreplay, so it is left out.")
        return
    capture = large_capture(bench, LIVE_PACKETS)
    with ExitStack() as stack:
        in_plant, inside = _namespaces(stack)
        with watching(bench, _small_plant(bench), ("-i", "tap"), inside) as sensor:
            _live_delay(sensor, in_plant)
        for rate in LIVE_RATES:  # each with a new sensor, or it would skip the packets as retransmissions
            with watching(bench, capture, ("-i", "tap"), inside) as sensor:
                _live_rate(sensor, in_plant, capture, rate)


def _full_store(bench, incidents, devices):
    """Real incidents, copied onto a made-up plant in which each device has two links."""
    found = coilwarden.detect(bench.data / "captures" / "ordinary" / "dnp3_zeek.pcap").incidents
    addresses = [f"10.0.{at // 250}.{at % 250 + 1}" for at in range(devices)]

    def copy(at):
        incident = found[at % len(found)]
        target = addresses[at % devices]
        events = [replace(event, target=target) for event in incident.events]
        time_us = FIRST_INCIDENT_US + at * 10**6
        times = {"first_us": time_us, "last_us": time_us}
        return replace(incident, id=short_digest(str(at)), targets=[target], events=events, **times)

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
        start = FIRST_INCIDENT_US // 10**6
        reports = [f"report?from={start}&to={start + count}" for count in REPORTED_INCIDENTS]
        for page in (*(page.format(id=short_digest("7")) for page in PAGES), *reports):
            took_s = []
            for _ in range(1 if page in reports else 5):
                inventory.devices[0].last_us += 1
                store.set_fact("inventory", inventory)
                start_s = time.process_time()
                opener.open(address + page).read()
                took_s.append(time.process_time() - start_s)
            print(f"{incidents:,} incidents, {devices:,} devices, /{page}: {1000 * np.median(took_s):.0f} ms")


PARTS = [delay, small_plant, endurance, interface, dashboard]
