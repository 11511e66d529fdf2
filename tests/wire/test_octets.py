"""Numbers from bytes, against Python's own."""

import numpy as np
import pytest

from coilwarden.base.kernels import kernel
from coilwarden.wire import octets

DATA = np.random.default_rng(0).integers(0, 256, 40, np.uint8)
READERS = [(2, "big"), (4, "big"), (8, "big"), (2, "little"), (4, "little"), (8, "little")]


@kernel
def read(reader, data, at):
    if reader < 3:
        return (
            octets.big16(data, at) if reader == 0 else octets.big32(data, at) if reader == 1 else octets.big64(data, at)
        )
    if reader == 3:
        return octets.little16(data, at)
    return octets.little32(data, at) if reader == 4 else octets.little64(data, at)


copy = kernel(lambda into, at, data: octets.copy_bytes(into, at, data))
index = kernel(lambda data, at: data[at])
length_from = kernel(lambda data, at: len(data[at:]))


@pytest.mark.parametrize("reader", range(len(READERS)))
def test_a_number_is_read_at_every_place_and_at_none_outside(reader):
    size, order = READERS[reader]
    for at in range(len(DATA) - size + 1):
        assert read(reader, DATA, at) == int.from_bytes(DATA[at : at + size].tobytes(), order, signed=size == 8)
    for at in (-1, -size, len(DATA) - size + 1, 2**63 - 1, -(2**63)):
        with pytest.raises(IndexError):
            read(reader, DATA, at)


def test_bytes_move_towards_the_start_of_their_own_array_and_never_past_its_end():
    data = np.arange(200, dtype=np.uint8)
    copy(data, 0, data[3:])
    assert data[:197].tolist() == list(range(3, 200))
    with pytest.raises(IndexError):
        copy(data, 161, DATA)


def test_a_kernels_indexes_and_slices_mean_what_pythons_do():
    for at in range(-len(DATA), len(DATA)):
        assert index(DATA, at) == DATA[at]
    for at in (-len(DATA) - 1, len(DATA), -(2**63)):
        assert length_from(DATA, at) == len(DATA[at:])
        with pytest.raises(IndexError):
            index(DATA, at)
