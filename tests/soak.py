"""A simulated month of a sensor's life in fast time, with seeded faults: soak.py [DAYS [SEED]].

It passes if every attack that the sensor read reaches every receiver, nothing else is an alert but reports of the
faults, and memory and store level off. To keep it to minutes the plant is sparse: two PLCs, each polled every 30 s.
"""

import ctypes
import gc
import logging
import math
import random
import resource
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import samples
from rig import DAY_S, Rig
from samples import MASTER, START_US, Connection, at, conversation

from coilwarden import InputError
from coilwarden.sensor.history import ACKNOWLEDGED, OPEN

TICK_S, POLL_S, WRITE_S = 300, 30, 600
PLCS = ("10.0.0.2", "10.0.0.3")
ATTACKERS = [f"10.0.9.{host}" for host in range(1, 41)]
FAULTS = ("kill", "stop", "clock step", "outage", "capture dies", "full disk", "slow receiver", "receiver down")
KILL_FREE_SHARE = 1 / 3  # at the end, so that memory is that of one long run
MAX_MEMORY_GROWTH_MB, MAX_STORE_GROWTH = 10, 1.3  # in that time
_MMAP_THRESHOLD = -3
# The faults that may explain each kind of alert. A dead mirror looks to a baseline like a plant that has stopped.
REPORTS = {
    "sensor-stopped": {"stop"},
    "sensor-restarted": {"kill", "stop"},
    "clock-step": {"clock step"},
    "capture-stopped": {"capture dies"},
    "store-failing": {"full disk"},
    "tap-silent": {"outage", "capture dies"},
    "all-silent": {"outage"},
}


class Attack(NamedTuple):
    source: str
    time_us: int


class Plant:
    def __init__(self, rng):
        self._rng = rng
        self._polls = [Connection(MASTER, plc, 502, 49_200 + number) for number, plc in enumerate(PLCS)]
        self._transaction = 0

    def frames(self, start_s):
        frames = at(0, [frame for poll in self._polls for frame in poll.open()]) if not start_s else []
        for time_s in range(start_s + 1, start_s + TICK_S, POLL_S):
            for number, poll in enumerate(self._polls):
                level = round(500 + 100 * math.sin(2 * math.pi * time_s / 7200 + number) + self._rng.uniform(-5, 5))
                transaction = self._next_transaction()
                request, answer = (
                    samples.read_registers(100, 2, transaction),
                    samples.registers([level, 7], transaction),
                )
                frames += at(time_s + number, [poll.segment(True, request), poll.segment(False, answer)])
        if start_s % WRITE_S == 0:
            write = samples.write_register(1, self._rng.choice((40, 50)), self._next_transaction())
            frames += at(start_s + 280, [self._polls[0].segment(way, write) for way in (True, False)])
        return frames

    def _next_transaction(self):
        self._transaction = (self._transaction + 1) % 65_536
        return self._transaction


def _resident_mb():
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def _limit_files(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))


class Soak:
    def __init__(self, folder, days, seed):
        self.faults = Counter()
        self.read = []  # attacks
        self.unread = 0
        self.unstorable = set()  # attacks that were only in memory when the sensor ended, as the disk was full
        self.false_alerts = []
        self.kinds = Counter()  # of alerts
        self.repeated = 0  # alerts that were sent twice
        self.marks = []  # of memory and of the store, in MB, and of its incidents
        self._ticks = round(days * DAY_S / TICK_S)
        self._fault_share = max(1 / 36, 30 / self._ticks)  # of the ticks
        self._rng = random.Random(seed)
        self._plant = Plant(self._rng)
        self._learn_for_s = min(2 * DAY_S, days * DAY_S / 5)
        self._ends = {}  # the tick at which each fault ends, or ended
        self._unstored = []
        self._sent = set()
        self.rig = Rig(folder, self._learn_for_s, keep_s=days * DAY_S / 6, receivers=3)
        self.missed = [set() for _ in self.rig.receivers]  # attacks, so far

    def run(self):
        for tick in range(self._ticks):
            if tick < self._ticks - 40 and self._rng.random() < self._fault_share:
                self._begin(self._rng.choice(FAULTS), tick)
            self._tick(tick)
            if (tick + 1) % (self._ticks // 12) == 0:
                self.marks.append((_resident_mb(), self.rig.path.stat().st_size / 1e6, self.rig.store.search()[1]))
        self._ends["stop"] = self._ticks
        self.rig.stop()
        self._read_alerts(self._ticks)

    def _has(self, fault, tick):
        return tick < self._ends.get(fault, 0)

    def _begin(self, fault, tick):
        rig = self.rig
        ends_sensor = fault in ("kill", "stop")
        if not rig.sensor or (ends_sensor and tick > self._ticks * (1 - KILL_FREE_SHARE)):
            return
        self.faults[fault] += 1
        self._ends[fault] = tick + (1 if fault == "clock step" else self._rng.randint(1, 24))
        if ends_sensor:
            self.unstorable.update(self._unstored)
            rig.kill() if fault == "kill" else rig.stop()
        elif fault == "clock step":
            steps_s = (-2 * 365 * DAY_S, -DAY_S, -3600, 3600, DAY_S, 2 * 365 * DAY_S)
            rig.clocks.offset_s = self._rng.choice([each for each in (0, *steps_s) if each != rig.clocks.offset_s])
        elif fault == "capture dies":
            rig.capture.is_running = False

    def _tick(self, tick):
        rig = self.rig
        start_s = tick * TICK_S
        _limit_files(0 if self._has("full disk", tick) else resource.RLIM_INFINITY)
        rig.receivers[1].room = 1 if self._has("slow receiver", tick) else None
        rig.receivers[2].room = 0 if self._has("receiver down", tick) else None
        if not rig.sensor and not self._has("kill", tick) and not self._has("stop", tick):
            with suppress(InputError):  # the service manager tries again
                rig.start()
            self._ends["kill"] = tick
        rig.capture.can_start = not self._has("capture dies", tick)
        if rig.sensor and not rig.capture.is_running:
            rig.step_at(start_s)
        is_heard = bool(rig.sensor and rig.capture.is_running) and not self._has("outage", tick)
        if not is_heard and self._ends.get("clock step", -1) >= tick:  # packets show it only when they come again
            self._ends["clock step"] = tick + 1
        frames = self._plant.frames(start_s)
        if start_s > self._learn_for_s / 2 and self._rng.random() < self._fault_share * 2:
            frames += self._attack(start_s + 290, tick, is_heard)
        if is_heard:
            rig.play(frames)
        rig.step_at(start_s + TICK_S)
        if rig.sensor and not rig.writer.waiting_incidents:
            self._unstored.clear()
        self._read_alerts(tick)
        if tick % 72 == 0 and rig.sensor and not self._has("full disk", tick):  # an operator comes by
            for row in rig.store.search(state=OPEN)[0]:
                rig.store.move({row.id: None}, ACKNOWLEDGED, "a test")

    def _attack(self, time_s, tick, is_heard):
        if not is_heard:
            self.unread += 1
            return []
        source = ATTACKERS[len(self.read) % len(ATTACKERS)]
        payload, port = self._rng.choice(((samples.S7_STOP, 102), (samples.write_register(1, 999), 502)))
        frames = at(time_s, conversation([(True, payload)], port, source, PLCS[0], client_port=2000 + tick))
        self.read.append(Attack(source, START_US + round(1e6 * (frames[-1][0] + self.rig.clocks.offset_s))))
        self._unstored.append(self.read[-1])
        for missed in self.missed:
            missed.add(self.read[-1])
        return frames

    def _read_alerts(self, tick):
        """And forget them, so that they are not counted as the sensor's memory."""
        for alert in self.rig.receivers[0].alerts:
            self._judge(alert, tick)
        for receiver, missed in zip(self.rig.receivers, self.missed, strict=True):
            for event in (event for alert in receiver.alerts for event in alert.events if event.is_command):
                own = [attack for attack in missed if attack.source == event.source]
                missed.difference_update(
                    each for each in own if event.first_us - 10 <= each.time_us <= event.last_us + 10
                )
            receiver.alerts.clear()

    def _judge(self, alert, tick):
        if (alert.id, alert.revision) in self._sent:  # as may be after a kill
            self.repeated += 1
            return
        self._sent.add((alert.id, alert.revision))
        self.kinds[alert.kind] += 1
        lately = {fault for fault, end in self._ends.items() if tick <= end + 2}
        for event in alert.events:
            is_news = event.is_alert and event.revision == alert.revision
            if is_news and event.source not in ATTACKERS and not REPORTS.get(event.kind, set()) & lately:
                self.false_alerts.append(f"tick {tick}: {event.kind}: {event.line}")


def main(days=30, seed=1):
    logging.disable(logging.WARNING)
    # A restart here is no new process. Without this, glibc would keep the large tables of every sensor that has ended.
    ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, 128 << 10)
    started_s = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        soak = Soak(Path(folder), days, seed)
        try:
            soak.run()
        finally:
            _limit_files(resource.RLIM_INFINITY)
    missed = soak.missed
    unexplained = set().union(*missed) - soak.unstorable
    memory_mb, store_mb, incidents = zip(*soak.marks, strict=True)
    settled = round(len(soak.marks) * (1 - KILL_FREE_SHARE))
    print(f"{days:g} simulated days, seed {seed}, {time.process_time() - started_s:.0f} CPU seconds")
    print(f"Faults: {soak.faults.total()} {dict(soak.faults)}")
    print(f"Attacks: {len(soak.read)} read, {soak.unread} while blind")
    print(f"Missed by the sound, the slow and the absent receiver: {[len(each) for each in missed]}")
    print(f"  of which lost with a sensor that ended on a full disk: {len(set().union(*missed) & soak.unstorable)}")
    print(f"Alerts: {soak.kinds.total()} {dict(soak.kinds)}, and {soak.repeated} sent twice")
    print(f"False alerts: {len(soak.false_alerts)}", *soak.false_alerts[:20], sep="\n  ")
    print("Memory in MB:", *(f"{each:.0f}" for each in memory_mb))
    print("Store in MB:", *(f"{each:.2f}" for each in store_mb))
    print("Incidents stored:", *incidents)
    levels_off = memory_mb[-1] - memory_mb[settled] <= MAX_MEMORY_GROWTH_MB
    levels_off &= days < 10 or store_mb[-1] <= MAX_STORE_GROWTH * store_mb[settled]
    return bool(soak.read) and not unexplained and not soak.false_alerts and levels_off


if __name__ == "__main__":
    sys.exit(0 if main(*map(int, sys.argv[1:])) else 1)
