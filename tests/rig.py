"""A whole sensor in this process and in fast time. Its clocks, capture program and receivers are stand-ins."""

from functools import partial

import samples

from coilwarden import InputError
from coilwarden.engine.exclusions import Exclusions
from coilwarden.sensor.clocks import Clocks, Reading
from coilwarden.sensor.delivery import Sender, Sink
from coilwarden.sensor.feed import Feed
from coilwarden.sensor.judging import Judging
from coilwarden.sensor.learning import LiveLearner, baseline_to_learn
from coilwarden.sensor.loop import Requests, Sensor, Settings
from coilwarden.sensor.reserve import Reserve
from coilwarden.sensor.setup import Setup
from coilwarden.sensor.store import Store
from coilwarden.sensor.writer import StoreWriter
from coilwarden.traffic.hits import MEDIUM
from coilwarden.wire import pcap

DAY_S = 86_400
LONGEST_BATCH_S, LONGEST_PAUSE_IN_BATCH_S = 300, 50


class FastClocks(Clocks):
    def __init__(self):
        self.now_s = 0.0
        self.offset_s = 0.0  # by which the system's clock is wrong

    def read(self):
        return Reading(samples.START_US / 1e6 + self.offset_s + self.now_s, 1000 + self.now_s, "one boot")


class Capture(Feed):
    def __init__(self, is_interface):
        self.name = "eth1"
        self.is_interface = is_interface
        self.backlog_bytes = 0
        self.can_start = True
        self.restart()

    def take(self, wait_s):
        data, self.data = self.data, b""
        return data if self.is_running else None

    def failure(self):
        return "tcpdump ended with status -9" if self.is_interface else ""

    def restart(self):
        if not self.can_start:
            raise InputError("That device is not up")
        self.is_running = True
        self.data = pcap.file_header()

    def stop(self):
        pass


class Receiver(Sink):
    def __init__(self, name):
        self.name = name
        self.alerts = []
        self.room = None  # for this many more alerts, if it is slow or down

    def send(self, alerts):
        if self.room is not None:
            self.most_alerts = 1
            if self.room < len(alerts):
                raise OSError("it takes no more")
            self.room -= len(alerts)
        self.alerts += alerts


class Rig:
    """Frames come with their true times, in seconds. The capture stamps them by the system's clock."""

    def __init__(self, folder, learn_for_s=None, exclude=(), keep_s=365 * DAY_S, receivers=1, is_interface=True):
        self.model = folder / "plant.model"
        self.path = folder / "store.db"
        self.clocks = FastClocks()
        self.receivers = [Receiver(f"receiver {number}") for number in range(receivers)]
        self.sensor = None
        self._learn_for_s = learn_for_s
        self._exclusions = Exclusions.parse(exclude)
        self._settings = Settings(MEDIUM, 60, keep_s)
        self._is_interface = is_interface
        self.start()

    def start(self):
        self.store = Store(self.path, create=True, clocks=self.clocks)
        self.store.set_patience(0)
        learner = None
        if self._learn_for_s and not baseline_to_learn([self.model], self.model)[1]:
            learner = LiveLearner(self.model, self._learn_for_s, [], self._exclusions)
        models = [self.model] if learner or self.model.exists() else []
        self._reserve = Reserve(self.path)
        self.writer = StoreWriter(self.store, self._reserve)
        self.sensor = Sensor(
            Judging(partial(Setup.read, models, None, [], None, None), learner, self.writer), self._settings
        )
        self.sensor.senders += [Sender(self.writer, receiver) for receiver in self.receivers]
        self.capture = Capture(self._is_interface)
        self.requests = Requests()
        self.sensor.start(self.capture, self.requests)

    def stop(self):
        self.requests.stop.set()
        self.sensor.finish()
        self._deliver()
        self.writer.flush()
        self.writer.reserve()
        self._reserve.close()
        self.kill()

    def kill(self):
        self.sensor = None
        self.store.close()

    def _deliver(self):
        for sender in self.sensor.senders:
            sender.deliver()

    def step_at(self, time_s):
        self.clocks.now_s = max(self.clocks.now_s, time_s)
        if self.sensor:
            self.sensor.step()
            self._deliver()

    def wait(self, length_s=4, steps=4):
        for _ in range(steps):
            self.step_at(self.clocks.now_s + length_s / steps)

    def play(self, frames):
        batch = []
        for time_s, frame in frames:
            is_late = batch and time_s - batch[0][0] > LONGEST_BATCH_S
            if is_late or (batch and time_s - batch[-1][0] > LONGEST_PAUSE_IN_BATCH_S):
                self._capture(batch)
                batch = []
            batch.append((time_s, frame))
        self._capture(batch)

    def _capture(self, frames):
        if frames and frames[0][0] - self.clocks.now_s > LONGEST_PAUSE_IN_BATCH_S:
            self.step_at(frames[0][0])
        if frames and self.sensor and self.capture.is_running:
            start_us = samples.START_US + round(self.clocks.offset_s * 1e6)
            self.capture.data += samples.capture(frames, start_us=start_us)[24:]
        if frames:
            self.step_at(frames[-1][0])

    def news(self):
        """The alerts since the last call, after time for them to be sent."""
        self.wait()
        alerts, self.receivers[0].alerts = self.receivers[0].alerts, []
        return alerts

    def kinds(self):
        return [alert.kind for alert in self.news()]
