"""The bounded hash table that every kernel keeps its state in. It hands out slots: rows of a parallel array.

Keys are 64-bit hashes under a secret seed, so nobody can aim collisions at it. Slots and evictions follow the order of
use alone, so the seed changes no result. Each entry waits in one of three queues, and a full table gives up dormant
entries first, then new ones. Established ones fill at most three quarters of it, and no flood can push them out.

A table starts with a few buckets and spreads out as it fills. The rows beyond are not touched, and take no memory.
"""

import secrets

import numpy as np

from coilwarden.base.arrays import Array, layout, reserved
from coilwarden.base.instructions import folded_product, prefetch
from coilwarden.base.kernels import subkernel, subroutine

# Row 0 is "no slot" and rows 1 to 3 head the queues. Their `key` holds a count, and their `touched_us` the seed.
# Row 0 also holds the first free slot in `chain`, and in `queue` how many rows have buckets in use.
# A free slot's queue is 0. Links are unsigned, which spares each step the test for a negative index.
_TABLE, NEW, ESTABLISHED, DORMANT = range(4)
FIRST_SLOT = 4
_FIRST_ROWS, _GROWTH = 256, 4
_ROW_BUCKETS = 4  # so that few chains have a second entry, which the processor would not foresee
TOUCH_US = 1_000_000  # an entry moves up its queue at most this often
NODE = layout(buckets=("u4", _ROW_BUCKETS), key="i8", touched_us="i8", chain="u4", older="u4", newer="u4", queue="u4")
SECRET = secrets.randbits(63)
_MULTIPLIER = 0x5851F42D4C957F2D


def reset_slots(table: Array) -> Array:
    queues = np.arange(FIRST_SLOT)
    table["older"][queues] = table["newer"][queues] = queues
    table["key"][_TABLE], table["touched_us"][NEW] = FIRST_SLOT, SECRET
    table["queue"][_TABLE] = min(len(table), _FIRST_ROWS)
    return table


def new_slots(capacity: int) -> Array:
    return reset_slots(reserved(FIRST_SLOT + capacity, NODE))


def slots_used(table: Array) -> int:
    return int(table["key"][NEW:FIRST_SLOT].sum())


def overflows(table: Array) -> int:
    """Entries that were pushed out or turned away."""
    return int(table["touched_us"][_TABLE])


@subkernel
def seed(table: Array) -> int:
    return table[NEW].touched_us


@subkernel
def mixed(key: int, part: int) -> np.int64:
    return folded_product(np.int64(key) ^ np.int64(part), _MULTIPLIER)


@subkernel
def _bucket(table: Array, key: int) -> tuple[int, int]:
    """Its row, and its place there."""
    return ((key >> 33) & 0x7FFFFFFF) * table[_TABLE].queue >> 31, key >> 24 & _ROW_BUCKETS - 1


@subkernel
def find(table: Array, key: int) -> int:
    row, place = _bucket(table, key)
    slot = table[row].buckets[place]
    while slot and table[slot].key != key:
        slot = table[slot].chain
    return np.int64(slot)  # type: ignore[return-value]


@subkernel
def expect(table: Array, key: int) -> None:
    """A hint that this key will soon be looked for."""
    row, _ = _bucket(table, key)
    prefetch(table, row)


@subkernel
def _leave_queue(table: Array, slot: int) -> None:
    node = table[slot]
    table[node.older].newer, table[node.newer].older = node.newer, node.older
    table[node.queue].key -= 1


@subkernel
def _join_queue(table: Array, slot: int, queue: int, now_us: int) -> None:
    node, head = table[slot], table[queue]
    node.queue, node.touched_us, node.older, node.newer = queue, now_us, head.older, queue
    table[head.older].newer = slot
    head.older = slot
    head.key += 1


@subroutine
def move(table: Array, slot: int, queue: int, now_us: int) -> None:
    _leave_queue(table, slot)
    _join_queue(table, slot, queue, now_us)


@subkernel
def touch(table: Array, slot: int, now_us: int) -> None:
    if abs(now_us - table[slot].touched_us) >= TOUCH_US:
        move(table, slot, np.int64(table[slot].queue), now_us)


@subkernel
def establish(table: Array, slot: int, now_us: int) -> None:
    if table[slot].queue != ESTABLISHED and 4 * table[ESTABLISHED].key < 3 * (len(table) - FIRST_SLOT - 1):
        move(table, slot, ESTABLISHED, now_us)


@subroutine
def remove(table: Array, slot: int) -> None:
    node = table[slot]
    row, place = _bucket(table, node.key)
    if table[row].buckets[place] == slot:
        table[row].buckets[place] = node.chain
    else:
        before = table[table[row].buckets[place]]
        while before.chain != slot:
            before = table[before.chain]
        before.chain = node.chain
    _leave_queue(table, slot)
    node.chain, node.queue = table[_TABLE].chain, 0
    table[_TABLE].chain = slot


@subkernel
def oldest(table: Array, queue: int) -> int:
    slot = table[queue].newer
    return slot if slot != queue else 0


@subkernel
def stale(table: Array, queue: int, now_us: int, idle_us: int) -> int:
    """The oldest entry of a queue if it has been idle for longer. A clock that jumps back counts too."""
    slot = oldest(table, queue)
    return slot if slot and abs(now_us - table[slot].touched_us) > idle_us + TOUCH_US else 0


@subkernel
def expire(table: Array, queue: int, now_us: int, idle_us: int) -> None:
    while stale(table, queue, now_us, idle_us):
        remove(table, oldest(table, queue))


@subkernel
def victim(table: Array) -> int:
    """The entry that `claim` would push out, if the table is full."""
    if table[_TABLE].chain or table[_TABLE].key < len(table):
        return 0
    return oldest(table, DORMANT) or oldest(table, NEW)


@subkernel
def _chain(table: Array, slot: int) -> None:
    row, place = _bucket(table, table[slot].key)
    table[slot].chain = table[row].buckets[place]
    table[row].buckets[place] = slot


@subroutine
def _spread(table: Array) -> None:
    head = table[_TABLE]
    for row in range(head.queue):
        for place in range(_ROW_BUCKETS):
            table[row].buckets[place] = 0
    head.queue = min(len(table), _GROWTH * head.queue)
    for slot in range(FIRST_SLOT, head.key):
        if table[slot].queue:
            _chain(table, slot)


@subroutine
def add(table: Array, key: int, now_us: int) -> int:
    """A slot for a key that is not in the table, or 0 if it is full."""
    head = table[_TABLE]
    slot = head.chain or head.key
    if slot == len(table):
        head.touched_us += 1
        return 0
    if head.chain:
        head.chain = table[slot].chain
    else:
        head.key += 1
    table[slot].key = key
    _chain(table, slot)
    _join_queue(table, slot, NEW, now_us)
    if head.queue < min(head.key, len(table)):
        _spread(table)
    return slot


@subroutine
def claim(table: Array, key: int, now_us: int) -> int:
    """As `add`, but it makes room."""
    slot = victim(table)
    if slot:
        table[_TABLE].touched_us += table[slot].queue != DORMANT
        remove(table, slot)
    return add(table, key, now_us)
