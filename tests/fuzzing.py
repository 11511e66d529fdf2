"""Fuzz one parser: fuzzing.py TARGET SECONDS [SEED]. An input that fails is saved as fuzz-TARGET.pcap.

Kernels cannot be instrumented, so an input joins the corpus when it yields a kind of record that none has before. Every
index in a kernel is checked, so a read out of bounds is an IndexError. All that is decoded also goes through the
detectors, the learner and the wording of incidents.
"""

import faulthandler
import itertools
import random
import sys
import time
from pathlib import Path

import numpy as np
import samples
from protocol_examples import BY_NAME, datagram, example, is_streamed
from protocol_examples import frames as frames_of

from coilwarden import InputError
from coilwarden.assets.tags import Tags
from coilwarden.baseline.plant import Learner
from coilwarden.captures.exports import Exporter
from coilwarden.captures.reading import FrameIndex
from coilwarden.engine.check_set import CheckSet
from coilwarden.engine.monitor import Monitor
from coilwarden.incidents.formats import FORMATS
from coilwarden.models.file import PACKAGED, open_model
from coilwarden.simulator.network import Connection
from coilwarden.traffic.records import UDP, Flows
from coilwarden.wire.tap import BUFFER_BYTES

HANG_S = 120  # long enough to compile
ROUNDS_PER_MONITOR = 200
EDGES = (0, 1, 2, 3, 4, 5, 7, 8, 15, 16, 0x3F, 0x40, 0x7F, 0x80, 0x81, 0xF0, 0xFE, 0xFF)


def mutated(rng, data, corpus):
    data = bytearray(data)
    for _ in range(rng.choice((1, 1, 1, 2, 3, 8))):
        at, choice = (
            min(rng.randrange(len(data) + 1), rng.randrange(200))
            if rng.random() < 0.7
            else rng.randrange(len(data) + 1),
            rng.random(),
        )
        if choice < 0.35:
            data[at : at + 1] = [rng.choice(EDGES)]
        elif choice < 0.65:
            data[at : at + 1] = rng.randbytes(1)
        elif choice < 0.75:
            size = rng.choice((2, 4))
            data[at : at + size] = rng.choice((b"\xff", b"\0", b"\x7f")) * size
        elif choice < 0.85:
            del data[at : at + rng.choice((1, 2, 8, 9999))]
        elif choice < 0.97:
            data[at:at] = rng.choice(corpus)[rng.randrange(40) :][: rng.randrange(60)]
        else:
            data[at:at] = data[at : at + rng.randint(1, 12)] * rng.choice((3, 40, 300))
    return bytes(data[:20_000])


class Inputs:
    """Each round is a capture, and the corpus entry behind each of its frames."""

    def __init__(self, target, rng):
        self.target, self.rng = target, rng
        frames = [frame for name in BY_NAME if is_streamed(name) for frame in frames_of(name, example(name).TURNS[:4])]
        frames += [
            samples.udp(samples.MASTER, samples.DEVICE, 20000, 20000, samples.dnp3("c001")),
            samples.ip_frame("10.0.0.1", "10.0.0.2", 1, bytes(8)),
        ]
        frames += [*map(samples.as_ipv6, frames), *samples.fragments(frames[3]), *samples.fragments(frames[4], 8)]
        if target == "container":
            forms = itertools.product("<>", (3, 6, 9, 0x94))
            self.corpus = [samples.capture(frames[:6]), *(samples.pcapng(frames[:6], *form) for form in forms)]
        elif target == "packets":
            self.corpus = frames + [
                wrap(frame) for link, wrap in samples.WRAPPINGS.values() for frame in frames[3::9] if link == 1
            ]
        else:
            self.corpus = [data for _, data in example(target).TURNS + getattr(example(target), "UDP_TURNS", [])]
            self.corpus += getattr(example(target), "MORE_SEEDS", [])
        self.seeds = list(self.corpus)

    def _draw(self):
        data = self.rng.choice(self.rng.choice((self.seeds, self.corpus)))
        return mutated(self.rng, data, self.corpus) if self.rng.random() < 0.8 else data

    def round(self):
        rng = self.rng
        if self.target == "container":
            return (data := self._draw()), itertools.repeat(data)
        if self.target == "packets":
            frames, link = [self._draw() for _ in range(500)], rng.choice((1, 1, 1, 1, 0, 101, 113, 276))
            cut = [frame[{0: 10, 101: 14}.get(link, 0) :] for frame in frames]
            records = (
                samples.pcap.record(
                    samples.START_US + rng.randrange(10**8), each, len(each) + rng.choice((0, 0, 0, 9, 70_000))
                )
                for each in cut
            )
            return samples.pcap.file_header(link) + b"".join(records), frames
        return self._streams() if is_streamed(self.target) else self._datagrams()

    def _datagrams(self):
        rng, reframed = self.rng, example(self.target).reframed
        origins = [reframed(self._draw()) if rng.random() < 0.75 else self._draw() for _ in range(400)]
        return samples.capture([datagram(self.target, rng.random() < 0.5, data) for data in origins]), origins

    def _streams(self):
        rng, frames, origins = self.rng, [], []
        for _ in range(10):
            connection, start = (
                Connection(samples.MASTER, samples.DEVICE, BY_NAME[self.target].ports[0], 40_000 + rng.randrange(30)),
                len(frames),
            )
            connection.sequences = [rng.choice((5, 2**32 - 40, rng.randrange(2**32))) for _ in range(2)]
            frames += connection.open() if rng.random() < 0.6 else []
            origins += [b""] * (len(frames) - start)
            rough = rng.random() < 0.5
            for _ in range(40):
                data, by_client = self._draw(), rng.random() < 0.5
                data = example(self.target).reframed(data) if rng.random() < 0.75 else data
                sent = data * rng.choice((1,) * 200 + (3, 60_000 // (len(data) + 1)))
                cuts = sorted({0, len(sent), *(rng.randrange(len(sent) + 1) for _ in range(rough * rng.randrange(4)))})
                for piece in itertools.pairwise(cuts):
                    connection.sequences[not by_client] += rough * rng.choice(
                        (0,) * 30 + (1, -1, -20, 300, 4000, 9000, -5000)
                    )
                    frames.append(connection.segment(by_client, sent[slice(*piece)]))
                    origins.append(data)
                if UDP in BY_NAME[self.target].transports and rng.random() < 0.1:
                    frames.append(datagram(self.target, by_client, data))
                    origins.append(data)
            for _ in range(10 * rough):
                one, other = (rng.randrange(start, len(frames)) for _ in range(2))
                frames[one], frames[other] = frames[other], frames[one]
        return samples.capture(frames), origins


def kinds_in(batch):
    """For each kind of record, the place of a frame that gave one."""
    messages, packets = batch.messages, batch.packets
    kinds = messages[["function", "fault", "operation", "effect", "request"]].tolist()
    sizes = zip(messages["spans"].clip(0, 3).tolist(), messages["values"].clip(0, 3).tolist(), strict=True)
    found = dict(zip(zip(kinds, sizes, strict=True), messages["number"].tolist(), strict=True))
    layers = (
        packets["ends"]["transport"].tolist(),
        packets["header_bytes"].tolist(),
        (packets["payload_at"] >= BUFFER_BYTES).tolist(),
    )
    return found | dict(zip(zip(*layers, strict=True), packets["number"].tolist(), strict=True))


def fuzz(target, seconds=None, seed=0, rounds=None):
    """Returns the frames that were read, and the kinds of record that they gave."""
    rng, kinds, frames = random.Random(seed), set(), 0
    inputs, learner, index = Inputs(target, rng), Learner(), FrameIndex(["fuzz"], [0])
    end_s, exporter = time.monotonic() + (seconds or np.inf), Exporter(index)
    for number in range(rounds) if rounds else itertools.count():
        if time.monotonic() > end_s:
            break
        faulthandler.dump_traceback_later(HANG_S, exit=True, file=sys.__stderr__)
        if number % ROUNDS_PER_MONITOR in (0, 5) and (number % 2 or target != "container" or not number):
            models, learner = [("learned", learner.baseline([], [])), open_model(PACKAGED)], Learner()
            monitor = Monitor(CheckSet(models, Tags(), None), [], index)
        data, origins = inputs.round()
        origins, before = list(itertools.islice(origins, 100_000 if target != "container" else 1)), monitor.tap.number
        try:
            cuts = sorted({0, len(data), *(rng.randrange(len(data) + 1) for _ in range(2))})
            for batch in (
                batch for piece in itertools.pairwise(cuts) for batch in monitor.tap.feed(data[slice(*piece)])
            ):
                monitor.take(batch)
                if isinstance(batch, Flows):
                    exporter.flows(batch).validate(full=True)
                    continue
                learner.feed(batch)
                frames += len(batch.frames)
                if not number % 10:
                    exporter.messages(batch.messages, batch.spans, batch.values).validate(full=True)
                for kind, frame in kinds_in(batch).items():
                    if kind not in kinds:
                        kinds.add(kind)
                        inputs.corpus += [origins[min(frame - before, len(origins)) - 1] or inputs.seeds[0]]
            monitor.tap.end_file()
            if number % 50 == 9:
                for flows in monitor.tap.finish():
                    monitor.take(flows)
                    exporter.flows(flows).validate(full=True)
                monitor.incident_log.draw()
                for incident, form in itertools.product(monitor.incident_log.incidents()[:40], FORMATS.values()):
                    assert "\n" not in form(incident)
        except InputError:
            monitor.tap.abandon_file()
        except BaseException:
            Path(f"fuzz-{target}.pcap").write_bytes(data)
            raise
        finally:
            faulthandler.cancel_dump_traceback_later()
    return frames, len(kinds)


TARGETS = ("container", "packets", *BY_NAME)

if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1] not in (*TARGETS, "all"):
        sys.exit(f"{__doc__}\nTargets: all, {', '.join(TARGETS)}")
    for target in TARGETS if sys.argv[1] == "all" else sys.argv[1:2]:
        frames, kinds = fuzz(target, float(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 0)
        print(f"{target}: {frames:,} frames, {kinds:,} kinds of record, no failure", flush=True)
