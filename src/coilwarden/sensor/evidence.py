"""The latest packets, from which an incident's own are picked."""

from collections import deque
from typing import NamedTuple

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.traffic.records import Traffic
from coilwarden.wire import pcap

MAX_KEPT_BYTES, MAX_KEPT_BATCHES = 64 << 20, 6000
NEIGHBOURS = 8  # on each side of a cited packet, in its connection
MAX_PACKETS, MAX_EVIDENCE_BYTES = 100, 64 << 10


class _Batch(NamedTuple):
    first_number: int
    frames: Array
    numbers: Array  # of its packets
    keys: Array
    data: bytes

    @property
    def size(self) -> int:
        return len(self.data) + self.frames.nbytes + 2 * self.keys.nbytes


class RecentPackets:
    def __init__(self) -> None:
        self._batches: deque[_Batch] = deque()
        self._size = 0

    def add(self, traffic: Traffic) -> None:
        if not len(frames := traffic.frames.copy()):
            return
        start, end = frames["at"][0], frames["at"][-1] + frames["captured_bytes"][-1]
        frames["at"] -= start
        own = frames, traffic.packets["number"].copy(), traffic.packets["key"].copy(), traffic.data[start:end].tobytes()
        self._batches.append(_Batch(int(frames["number"][0]), *own))
        self._size += self._batches[-1].size
        while self._size > MAX_KEPT_BYTES or len(self._batches) > MAX_KEPT_BATCHES:
            self._size -= self._batches.popleft().size

    def capture(self, cited: list[int]) -> bytes | None:
        """A pcap of these packets and their neighbours. None once the first of them is gone."""
        batches = list(self._batches)
        firsts = [batch.first_number for batch in batches]
        if not cited or not batches or min(cited) < firsts[0]:
            return None
        chosen: set[int] = set()
        for number in cited:
            at = int(np.searchsorted(firsts, number, "right")) - 1
            for key in batches[at].keys[batches[at].numbers == number] if number not in chosen else ():
                reach = 1 if len(batches[at].keys) > 2000 else 20
                own = np.concatenate(
                    [batch.numbers[batch.keys == key] for batch in batches[max(0, at - reach) : at + reach + 1]]
                )
                place = int(np.searchsorted(own, number))
                chosen.update(own[max(0, place - NEIGHBOURS) : place + NEIGHBOURS + 1].tolist())
        link, records, size = None, [], 0
        for number in sorted(chosen)[:MAX_PACKETS]:
            batch = batches[np.searchsorted(firsts, number, "right") - 1]
            _, time_us, at, captured, wire, own_link = batch.frames[
                np.searchsorted(batch.frames["number"], number)
            ].item()
            link = own_link if link is None else link
            if own_link == link and (size < MAX_EVIDENCE_BYTES or number in cited):
                records.append(pcap.record(time_us, batch.data[at : at + captured], wire))
                size += captured
        return None if link is None else pcap.file_header(link) + b"".join(records)
