"""Who may publish: the data that devices send on an EtherType, unasked, such as GOOSE and cyclic I/O."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coilwarden.assets import keys
from coilwarden.assets.census import MATURE_US
from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout, reserved
from coilwarden.base.hash_table import FIRST_SLOT, SECRET, find, mixed
from coilwarden.base.kernels import Struct, kernel, subkernel
from coilwarden.traffic.checks import Check
from coilwarden.traffic.devices import ENDS, copy_ends, with_device
from coilwarden.traffic.gaps import Listening
from coilwarden.traffic.hits import LOW, MEDIUM, HitBuffer, start_message_hit
from coilwarden.traffic.kinds import Facts, Kind, Topic, Words
from coilwarden.traffic.records import ETHERNET, READ, SECOND_US, Traffic
from coilwarden.traffic.stored import stored_array

MAX_PUBLICATIONS = 65_536
HEARD_ALL_US = 20 * SECOND_US  # by then every publisher has repeated itself
NEW_PUBLISHER, NEW_DATA, NEW_MODE = range(3)  # a hit's `detail`: which of a publication's keys is the first unknown
_PUBLICATION = layout(ends=ENDS, address="i8", unit="i4", subfunction="i4", protocol="u1")


def _words(facts: Facts) -> Words:
    data = f"{facts.protocol} {facts.points}".strip()
    if facts.hit["detail"] == NEW_MODE:
        sentence = f"{facts.source_with('for the first time')} sent {facts.function!r} to {facts.target}"
        return Words(sentence, "the mode that it had in the baseline", facts.request)
    aside = "never a publisher before" if facts.hit["detail"] == NEW_PUBLISHER else "for the first time"
    sentence = f"{facts.source_with(aside)} published {data} to {facts.target}"
    return Words(sentence, "only the publishers and data in the baseline", facts.request)


NEW_PUBLICATION = Kind(
    signature=135,
    name="new-publisher",
    title="New publisher",
    severity=MEDIUM,
    rank=45,
    words=_words,
    topic=Topic.REQUEST,
    family="publishers",
    technique="T1692.002",
)


@dataclass(frozen=True)
class Publishers:
    publications: Array = stored_array(_PUBLICATION)
    listened_us: int = 0  # 0 in a baseline from before publishers were learned

    def check(self) -> None:
        if self.publications.ndim != 1 or len(self.publications) > MAX_PUBLICATIONS:
            raise ValueError("its tables have the wrong form")


def _has_frames(traffic: Traffic) -> bool:
    return bool(traffic.summary["transports"][ETHERNET])


@subkernel
def _is_publication(message: Struct) -> bool:
    is_unasked = not (message.from_master or message.request_number)
    return message.ends.transport == ETHERNET and is_unasked and message.operation == READ and message.spans > 0


@subkernel
def _keys(secret: int, publication: Struct, address: int) -> tuple[int, int, int]:
    """Of its publisher, its data and its mode. It may be a message."""
    publisher = with_device(secret + publication.protocol, publication.ends.target)
    data = mixed(mixed(with_device(publisher, publication.ends.source), address), publication.unit)
    return publisher, data, mixed(data, publication.subfunction)


@kernel
def _row_keys(secret: int, publications: Array, out: Array) -> None:
    for row, publication in enumerate(publications):
        out[row, NEW_PUBLISHER], out[row, NEW_DATA], out[row, NEW_MODE] = _keys(
            secret, publication, publication.address
        )


def _keys_of(publications: Array) -> Array:
    found = np.zeros((len(publications), 3), np.int64)
    if len(publications):
        _row_keys(SECRET, publications, found)
    return found


@kernel
def _note(table: Array, publications: Array, messages: Array, spans: Array) -> None:
    for message in messages:
        if not _is_publication(message) or message.fault:
            continue
        address = spans[message.first_span].address
        key = _keys(hash_table.seed(table), message, address)[NEW_MODE]
        slot = 0 if find(table, key) else hash_table.add(table, key, 0)
        if slot:
            publication = publications[slot]
            copy_ends(publication.ends, message.ends, False)
            publication.address, publication.protocol = address, message.protocol
            publication.unit, publication.subfunction = message.unit, message.subfunction


class PublisherLearner:
    def __init__(self, earlier: Publishers) -> None:
        self._table = hash_table.new_slots(MAX_PUBLICATIONS)
        self._publications = reserved(len(self._table), _PUBLICATION)
        self._listening = Listening(earlier.listened_us)
        if len(earlier.publications):
            slots = keys.add_keys(self._table, _keys_of(earlier.publications)[:, NEW_MODE])
            self._publications[slots] = earlier.publications

    def feed(self, traffic: Traffic) -> None:
        self._listening.add(traffic.times_us())
        if _has_frames(traffic):
            _note(self._table, self._publications, traffic.messages, traffic.spans)

    def interrupt(self) -> None:
        self._listening.interrupt()

    def counters(self) -> dict[str, int]:
        return {"publications not recorded because a table was full": hash_table.overflows(self._table)}

    def learned(self) -> Publishers:
        used = self._publications[FIRST_SLOT:][: hash_table.slots_used(self._table)]
        return Publishers(used.copy(), self._listening.listened_us)


@kernel
def _check(known: Array, listened_us: int, messages: Array, spans: Array, hits: Array) -> int:
    count = 0
    for row, message in enumerate(messages):
        if not _is_publication(message):
            continue
        publisher, data, mode = _keys(hash_table.seed(known), message, spans[message.first_span].address)
        if find(known, mode):
            continue
        departure = NEW_MODE if find(known, data) else NEW_DATA if find(known, publisher) else NEW_PUBLISHER
        is_sure = listened_us >= (MATURE_US if departure == NEW_MODE else HEARD_ALL_US)
        start_message_hit(hits[count], NEW_PUBLICATION, MEDIUM if is_sure else LOW, message, row, spans)
        hits[count].detail, hits[count].count = departure, 1
        count += 1
    return count


class PublisherCheck(Check):
    kinds = (NEW_PUBLICATION,)

    def __init__(self, publishers: Publishers) -> None:
        self._publishers = publishers
        self._has_passed_over = False
        self._buffer = HitBuffer()

    @cached_property
    def _known_keys(self) -> Array:
        return keys.key_set(_keys_of(self._publishers.publications).ravel())

    def feed(self, traffic: Traffic) -> list[Array]:
        if not _has_frames(traffic):
            return []
        if not self._publishers.listened_us:
            self._has_passed_over = True
            return []
        hits = self._buffer.room(len(traffic.messages))
        return [hits[: _check(self._known_keys, self._publishers.listened_us, traffic.messages, traffic.spans, hits)]]

    def checks_off(self) -> list[str]:
        if not self._has_passed_over:
            return []
        return ["This baseline does not know who publishes, so new publishers were not looked for. Learn it again."]
