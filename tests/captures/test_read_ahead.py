"""Batches that were decoded in another thread are those of one thread."""

from dataclasses import fields

import numpy as np
import pytest

from coilwarden.base.cores import one_ahead
from coilwarden.captures.read_ahead import copies
from coilwarden.simulator.capture import simulate_frames
from coilwarden.wire import pcap
from coilwarden.wire.tap import Tap


def batches():
    frames = list(simulate_frames(40, attack_every_s=4))
    capture = pcap.file_header() + b"".join(pcap.record(frame.time_us, frame.data) for frame in frames)
    tap = Tap(["2017"], for_checks=True)
    for at in range(0, len(capture), len(capture) // 4):
        yield from tap.feed(capture[at : at + len(capture) // 4])
    yield from tap.finish()


def contents(batch):
    parts = {field.name: getattr(batch, field.name) for field in fields(batch) if field.name != "senders"}
    return {name: hash(part.tobytes()) if isinstance(part, np.ndarray) else part for name, part in parts.items()}


def test_each_batch_stays_whole_while_later_ones_are_decoded():
    as_decoded = []

    def noted():
        for batch in batches():
            as_decoded.append(contents(batch))
            yield batch

    kept = list(one_ahead(copies(noted())))
    assert len(kept) > 4
    assert [contents(batch) for batch in kept] == as_decoded


def test_an_error_comes_after_the_items_before_it():
    def failing():
        yield 1
        raise ValueError("bad")

    items = one_ahead(failing())
    assert next(items) == 1
    with pytest.raises(ValueError, match="bad"):
        next(items)


def test_the_thread_is_one_item_ahead_and_ends_with_its_reader():
    made = []

    def counting():
        for number in range(100):
            made.append(number)
            yield number

    items = one_ahead(counting())
    assert next(items) == 0
    items.close()
    assert made == [0, 1]
