"""Capture bytes in, traffic and flows out. How the bytes are split into pieces changes nothing."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from coilwarden.base.arrays import Array, reserved
from coilwarden.base.errors import InputError
from coilwarden.base.hash_table import overflows, reset_slots, slots_used
from coilwarden.traffic.gaps import Cause, Gap
from coilwarden.traffic.records import FRAME, PACKET, UNFRAMED, Flows, Traffic
from coilwarden.wire.clock import Clock
from coilwarden.wire.connections import ConnectionTracker
from coilwarden.wire.container import CONTAINER, DAMAGED, NOT_A_CAPTURE, SEARCHING, read_frames
from coilwarden.wire.conversations import ConversationMeter
from coilwarden.wire.flows.meter import MAX_FLOWS, FlowMeter
from coilwarden.wire.packets import NOT_IP, SKIPS, SPARE_BYTES_PER_FRAME, UNKNOWN_LINK, UNWRAPPER, unwrap_frames
from coilwarden.wire.protocols.registry import PROTOCOLS
from coilwarden.wire.senders import SenderTracker
from coilwarden.wire.services import Ports, port_map
from coilwarden.wire.streams import StreamDecoder
from coilwarden.wire.vlans import Cells

BUFFER_BYTES = 4 << 20
BATCH_FRAMES = 1 << 16
DROPPED = "packets that the capture program dropped"
LONE_PACKETS = "one-packet flows, which the 2017 dialect drops"
Marker = Callable[[Array], None]
_QUIET = Traffic.of(0)


def first_time_us(opening: bytes) -> int | None:
    """The time of the first packet, from the start of a capture."""
    state, frames = np.zeros(1, CONTAINER), np.zeros(1, FRAME)
    read_frames(state, np.frombuffer(bytearray(opening), np.uint8), 0, frames)
    return int(frames["time_us"][0]) if state["frames"][0] else None


class Tap:
    def __init__(
        self,
        dialects: Iterable[str] = (),
        ports: Ports = None,
        *,
        messages: bool = True,
        contacts: bool = True,
        for_checks: bool = False,
        mark: Marker | None = None,
        max_flows: int = MAX_FLOWS,
    ) -> None:
        """`for_checks` gives up being true to the file: stray times are repaired, and cut frames give their headers."""
        self._ports, self._mark, self._max_flows = port_map(ports), mark, max_flows
        self._data = reserved(BUFFER_BYTES + 2 * SPARE_BYTES_PER_FRAME, np.uint8)
        self._filled = 0
        self._container, self._unwrapper = reserved(1, CONTAINER), reserved(1, UNWRAPPER)
        reset_slots(self._unwrapper[0]["fragments"]["table"])
        self._frames, self._packets = reserved(BATCH_FRAMES, FRAME), reserved(BATCH_FRAMES, PACKET)
        self._meters: list[FlowMeter] = []
        self.configure(dialects, self._ports)
        self._decoder = StreamDecoder(self._ports, reads_headers=for_checks) if messages else None
        self._tracker = ConnectionTracker(self._ports, BATCH_FRAMES) if contacts else None
        self.cells = Cells()
        self._senders = SenderTracker(self.cells, BATCH_FRAMES) if contacts else None
        self.conversations = ConversationMeter(self._ports, BATCH_FRAMES) if for_checks else None
        self.clock = Clock(repairs_times=for_checks)
        self.damages = 0  # places in this file
        self.damaged_after = 0  # the frame before the first of them
        self._messages = np.zeros(256, np.int64)  # whole ones, by protocol
        self._unframed_runs = 0
        self.name, self._packets_before, self._unknown_before = "the capture", 0, 0
        self.packets = self.shed_packets = self.flows = self.clock_us = 0

    def configure(self, dialects: Iterable[str], ports: Array) -> None:
        """Open connections are kept."""
        running = {meter.dialect: meter for meter in self._meters}
        self._meters = [running.get(name) or FlowMeter(name, self._max_flows) for name in dict.fromkeys(dialects)]
        self._ports[:] = ports

    def load_protocols(self) -> None:
        """Now, and not each when it is first seen."""
        if self._decoder:
            self._decoder.dispatcher.load_all()

    @property
    def number(self) -> int:
        """Of the last frame."""
        return int(self._container["number"][0])

    @property
    def dropped(self) -> int:
        """By the capture program, as far as the capture says."""
        return int(self._container["dropped"][0])

    @property
    def open_connections(self) -> int:
        return slots_used(self._tracker.table) if self._tracker else 0

    def room(self) -> memoryview:
        """Where the next bytes go, for `readinto`."""
        return memoryview(self._data[self._filled : BUFFER_BYTES])  # type: ignore[arg-type]

    def feed(self, data: bytes, shed: bool = False) -> Iterator[Traffic | Flows]:
        rest = memoryview(data)
        while rest:
            count = min(len(rest), len(room := self.room()))
            room[:count], rest = rest[:count], rest[count:]
            yield from self.digest(count, shed)

    def digest(self, count: int, shed: bool = False) -> Iterator[Traffic | Flows]:
        """Take `count` bytes that were put in `room`. With `shed`, their packets are only counted."""
        self._filled += count
        at, state = 0, self._container[0]
        while True:
            at = read_frames(self._container, self._data[: self._filled], at, self._frames)
            if state["problem"] == NOT_A_CAPTURE:
                raise InputError(f"{self.name} is not a pcap or pcapng capture.")
            frames = self._frames[: state["frames"]]
            self.packets += len(frames)
            if shed:
                self.shed_packets += len(frames)
                self.clock.expect(Cause.OVERLOAD)
            elif len(frames):
                yield from self._take(frames)
            if state["problem"] == DAMAGED:
                self._note_damage()
                at += 1
            elif len(frames) < BATCH_FRAMES:
                break
        self._data[: self._filled - at], self._filled = self._data[at : self._filled], self._filled - at
        if self.packets - self._packets_before >= 1000:
            self._check_links()

    def _note_damage(self) -> None:
        if not self.damages:
            self.damaged_after = self.number
        self.damages += 1
        self._container["problem"] = SEARCHING
        self.clock.expect(Cause.DAMAGE)

    def _take(self, frames: Array) -> Iterator[Traffic | Flows]:
        while len(frames):
            self._unwrapper["spare_at"] = BUFFER_BYTES
            taken = unwrap_frames(self._unwrapper, self._data, frames, self._packets)
            packets = self._packets[: self._unwrapper["packets"][0]]
            if self._unwrapper["has_vlans"][0]:  # so that it is not compiled for a link with no tags
                self.cells.place(self._data, packets)
            data = self._data[: self._unwrapper["spare_at"][0]]
            if self._mark:
                self._mark(packets)
            for gap, own_frames, own_packets in self.clock.split(frames[:taken], packets):
                self.clock_us = int(own_frames["time_us"][-1])
                yield from self._traffic(gap, data, own_frames, own_packets)
            for meter in self._meters:
                yield from self._counted(meter.measure(packets))
            frames = frames[taken:]

    def _traffic(self, gap: Gap | None, data: Array, frames: Array, packets: Array) -> Iterator[Traffic]:
        parts: Any = (
            self._decoder.decode(data, packets)
            if self._decoder
            else [(packets, _QUIET.messages, _QUIET.spans, _QUIET.values, _QUIET.statements)]
        )
        for part, messages, spans, values, statements in parts:
            contacts, transfers = _QUIET.contacts, _QUIET.transfers
            if self._tracker:
                contacts, transfers = self._tracker.track(data, part)
            meter = self.conversations
            unread = meter.measure(data, part, messages, spans) if meter else _QUIET.unread
            sightings = self._senders.track(data, part) if self._senders else _QUIET.sightings
            senders = self._senders.senders if self._senders else _QUIET.senders
            packets = packets[len(part) :]
            own = bisect_left(frames["number"], packets["number"][0]) if len(packets) else len(frames)
            clock_us = int(frames["time_us"][own - 1])
            traffic = Traffic(
                clock_us,
                data,
                frames[:own],
                part,
                contacts,
                messages,
                spans,
                values,
                statements,
                unread,
                sightings,
                senders,
                transfers,
                gap,
            )
            self._count_messages(traffic)
            yield traffic
            frames, gap = frames[own:], None

    def _count_messages(self, traffic: Traffic) -> None:
        self._messages += traffic.summary["protocols"]
        if traffic.summary["faults"][UNFRAMED]:
            protocols = traffic.messages["protocol"][traffic.messages["fault"] == UNFRAMED]
            self._messages -= np.bincount(protocols, minlength=len(self._messages))
            self._unframed_runs += len(protocols)

    def _counted(self, batches: Iterable[Flows]) -> Iterator[Flows]:
        for flows in batches:
            self.flows += len(flows.heads)
            yield flows

    def advance(self, clock_us: int) -> Iterator[Traffic | Flows]:
        """Learn the time on a quiet link, and give all the flows that have ended."""
        self.clock.advance(clock_us)
        yield Traffic.of(clock_us)
        for meter in self._meters:
            yield from self._counted(meter.measure(self._packets[:0], clock_us))

    def finish(self) -> Iterator[Flows]:
        for meter in self._meters:
            yield from self._counted(meter.finish(self._packets[:0]))

    def _unknown_links(self) -> int:
        return int(self._unwrapper["skipped"][0, UNKNOWN_LINK])

    def _check_links(self) -> None:
        if 0 < self.packets - self._packets_before == self._unknown_links() - self._unknown_before:
            raise InputError(
                f"{self.name} has link type {self._frames['link'][0]}, which is not read. Capture on Ethernet, "
                "loopback or Linux's 'any' interface."
            )

    def end_file(self) -> bool:
        """Whether it ended within a record. Connections go on into the next."""
        self._check_links()
        state = self._container[0]
        if self._filled and not state["format"]:
            raise InputError(f"{self.name} is not a capture, or is cut off within its header.")
        is_cut_off = state["problem"] != SEARCHING and bool(self._filled or state["skip_bytes"])
        self.abandon_file()
        return is_cut_off

    def abandon_file(self) -> None:
        state = self._container[0]
        state["format"] = state["problem"] = state["skip_bytes"] = self._filled = self.damages = 0
        self.clock.expect(Cause.BETWEEN_FILES)
        self._packets_before, self._unknown_before = self.packets, self._unknown_links()

    def unreadable_frames(self) -> int:
        """That gave no packet, and are no part of one."""
        unwrapper = self._unwrapper[0]
        skipped = unwrapper["skipped"].sum() - unwrapper["skipped"][NOT_IP]
        return int(skipped + unwrapper["fragments"]["waiting"]) + self.shed_packets

    def message_counts(self) -> dict[str, int]:
        """Of whole messages."""
        counts = {protocol.name: int(self._messages[protocol.code]) for protocol in PROTOCOLS}
        return {name: count for name, count in counts.items() if count}

    def evictions(self) -> Counter[str]:
        tables = [("flows", meter.table) for meter in self._meters]
        tables.append(("fragmented datagrams", self._unwrapper[0]["fragments"]["table"]))
        if self._tracker:
            tables.append(("connections", self._tracker.table))
        if self._senders:
            tables.append(("addresses", self._senders.table))
        tables.append(("addresses on VLANs", self.cells.table))
        if self.conversations:
            tables.append(("conversations", self.conversations.table))
        if self._decoder:
            tables += self._decoder.tables().items()
        return sum((Counter({name: overflows(table)}) for name, table in tables), Counter())

    def counters(self) -> Counter[str]:
        """All that was skipped, by cause."""
        container, unwrapper = self._container[0], self._unwrapper[0]
        counts = Counter(dict(zip(SKIPS, unwrapper["skipped"].tolist(), strict=True)))
        counts[DROPPED] = self.dropped
        counts["packets of an interface that the file does not describe"] = int(container["orphans"])
        counts["fragments of datagrams that never came whole"] = int(unwrapper["fragments"]["waiting"])
        counts["packets with a stray timestamp"] = self.clock.stray_frames
        counts[LONE_PACKETS] = sum(meter.lone_packets for meter in self._meters)
        counts["runs of bytes that are no message"] = self._unframed_runs
        if self._decoder:
            counts[SKIPS[NOT_IP]] -= int(self._decoder.out["link_frames"])
            counts.update(self._decoder.counters())
        counts.update({f"{name} pushed out of a full table": count for name, count in self.evictions().items()})
        return +counts
