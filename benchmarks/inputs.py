"""Large inputs, made from the public data."""

import struct

import numpy as np
import polars as pl

from coilwarden.simulator.capture import Frame, write_capture
from coilwarden.simulator.network import Connection, modbus_frame
from coilwarden.traffic.records import SECOND_US, Traffic
from coilwarden.wire import pcap
from coilwarden.wire.tap import Tap

DAY_S = 86_400
START_S = 1_700_000_000
REGISTERS = 100  # of each simulated device
MIXED = ("labelled/fake_command", "ordinary/modbus_plant_polling", "ordinary/modbus_mb2", "ordinary/enip_plant")


def enlarged(bench, data, rows, familiar=False):
    """Copies of the real rows. Flows are perturbed so that none repeats, and the gas pipeline's clock runs on.

    `familiar` flows change in one column only, so that a model of the real ones does not decline them.
    """
    path = bench.scratch / f"{rows}-{'familiar-' * familiar}{data.stem}"
    if path.exists():
        return path
    frame = pl.read_csv(data, null_values="?", infer_schema_length=None)
    with path.open("wb") as file:
        for copy, start in enumerate(range(0, rows, len(frame))):
            if data == bench.gas:
                changes = [pl.col("time") + copy * (pl.col("time").max() - pl.col("time").min() + 1)]
            elif familiar:
                changes = [pl.col("Flow IAT Std") + pl.Series(np.random.default_rng(copy).random(len(frame)).round(4))]
            else:
                rng, times = np.random.default_rng(copy), pl.selectors.matches("IAT|Duration|Active|Idle")
                slower = pl.Series(rng.lognormal(0, 0.05, len(frame)))
                changes = [(times.as_expr() * slower).round(2), (pl.col("^.*/s$") / slower).round(4)]
            frame.with_columns(changes).head(rows - start).write_csv(file, include_header=not copy)
    return path


class Replica:
    """A classic pcap on Ethernet, to be played again at other times and with other addresses."""

    def __init__(self, content):
        frames = np.concatenate([batch.frames.copy() for batch in Tap().feed(content) if isinstance(batch, Traffic)])
        self.body = np.frombuffer(content, np.uint8)[24:]
        self.packets, starts = len(frames), frames["at"] - 24
        self._seconds_at, self._seconds = starts[:, None] - 16 + np.arange(4), frames["time_us"] // 10**6
        steps_s = np.diff(self._seconds, prepend=self._seconds[0])
        self._seconds -= np.cumsum(np.where(abs(steps_s) > DAY_S, steps_s, 0))  # some files join captures years apart
        over_ipv4 = starts[(self.body[starts + 12] == 8) & (self.body[starts + 13] == 0)]
        self._addresses_at = over_ipv4[:, None] + 26 + np.arange(8)
        self.duration_s = int(np.ptp(self._seconds)) + 2

    def played(self, start_s, turn):
        body = self.body.copy()
        body[self._seconds_at] = (
            (self._seconds - self._seconds.min() + start_s).astype("<u4").view(np.uint8).reshape(-1, 4)
        )
        # What one half of an address gains, the other loses, and so checksums stay right.
        halves = self.body[self._addresses_at].view(">u2") + turn * np.array([1, -1, 1, -1])
        body[self._addresses_at] = (halves % 0xFFFF).astype(">u2").view(np.uint8)
        return body


def rounds(contents, packets):
    """Pieces of one stream, each with how many packets it has. Every round has new addresses."""
    replicas, clock_s, sent, turn = list(map(Replica, contents)), START_S, 0, 0
    yield pcap.file_header(), 0
    while sent < packets:
        for replica in replicas:
            yield replica.played(clock_s, turn), replica.packets
            clock_s, sent = clock_s + replica.duration_s, sent + replica.packets
        turn += 1


def real_captures(bench, names=MIXED):
    return [(bench.data / "captures" / f"{name}.pcap").read_bytes() for name in names]


def large_capture(bench, packets, names=MIXED, contents=None):
    if bench.capture and (packets, names) == (10**7, MIXED):
        return bench.capture
    path = bench.scratch / f"{packets}-{names[0].rpartition('/')[2]}.pcap"
    if not path.exists():
        with path.open("wb") as file:
            for piece, _ in rounds(contents or real_captures(bench, names), packets):
                file.write(piece)
    return path


def _host(network, number):
    return f"10.{network}.{number // 250}.{1 + number % 250}"


def _polls(points, cycles):
    rng = np.random.default_rng(0)
    connections = [Connection("10.0.0.1", _host(1, device), 502) for device in range(points // REGISTERS)]
    levels = rng.uniform(5000, 50_000, (len(connections), REGISTERS))
    for cycle in range(cycles):
        values = (levels * (1 + 0.05 * np.sin(cycle / 9)) + rng.normal(0, 10, levels.shape)).astype(">u2")
        for device, connection in enumerate(connections):
            time_us = (START_S + 5 * cycle) * SECOND_US + 1000 * device
            request, reply = struct.pack(">BHH", 3, 0, REGISTERS), bytes([3, 2 * REGISTERS]) + values[device].tobytes()
            yield Frame(time_us, connection.segment(True, modbus_frame(cycle, 1, request)))
            yield Frame(time_us + 500, connection.segment(False, modbus_frame(cycle, 1, reply)))


def many_points(bench, points):
    """Simulated: registers that all change, and are polled every five seconds for an hour."""
    write_capture(_polls(points, 720), path := bench.scratch / f"{points}-points.pcap")
    return path


def _restarts(count):
    request = modbus_frame(1, 1, bytes.fromhex("0800010000"))
    for number in range(count):
        connection = Connection(_host(1, number), _host(2, number), 502)
        frames = [*connection.open(), connection.segment(True, request), connection.segment(False, request)]
        for at, frame in enumerate([*frames, *connection.close()]):
            yield Frame((START_S + 1000 * number) * SECOND_US + 1000 * at, frame)


def many_restarts(bench, count):
    """Simulated: each host restarts a device of its own, so long after the last that it is an incident of its own."""
    write_capture(_restarts(count), path := bench.scratch / f"{count}-restarts.pcap")
    return path
