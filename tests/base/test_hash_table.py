"""The bounded hash table, against a dictionary."""

import random

import numpy as np
import pytest

from coilwarden.base import hash_table
from coilwarden.base.kernels import kernel

find = kernel(lambda table, key: hash_table.find(table, key))
claim = kernel(lambda table, key: hash_table.claim(table, key, 0))
remove = kernel(lambda table, slot: hash_table.remove(table, slot))


@pytest.mark.parametrize("capacity", [16, 3000])
def test_it_finds_what_a_dictionary_does_as_it_spreads_and_fills(capacity):
    rng, table = random.Random(0), hash_table.new_slots(capacity)
    keys = [rng.getrandbits(63) for _ in range(3 * capacity)] + list(range(10))  # these share a bucket
    slot_of = {}
    for _ in range(20 * capacity):
        key = rng.choice(keys)
        assert find(table, key) == slot_of.get(key, 0)
        if key not in slot_of:
            slot = claim(table, key)
            if len(slot_of) == capacity:
                assert slot_of.pop(next(iter(slot_of))) == slot  # the oldest made room
            slot_of[key] = slot
        elif rng.random() < 0.5:
            remove(table, slot_of.pop(key))
        assert hash_table.slots_used(table) == len(slot_of)


def test_a_table_with_few_entries_touches_few_rows():
    rng, table = random.Random(0), hash_table.new_slots(1 << 20)
    for _ in range(100):
        claim(table, rng.getrandbits(63))
    assert not table[1024:].view("u1").any()


@kernel
def hash_pairs(secret, step, keys):
    for at in range(len(keys)):
        keys[at] = hash_table.mixed(hash_table.mixed(secret, (at >> 8) * step), (at & 255) * step)


@pytest.mark.parametrize("step", [1, 1 << 16, 1 << 32, 1 << 55])
def test_keys_of_numbers_in_a_row_are_distinct_and_spread_over_the_buckets(step):
    keys = np.zeros(1 << 16, np.int64)
    hash_pairs(random.Random(step).getrandbits(63), step, keys)
    assert len(np.unique(keys)) == len(keys)
    assert np.bincount(keys >> 48 & 0xFFFF).max() <= 12
