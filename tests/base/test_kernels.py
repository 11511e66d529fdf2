"""Calling a kernel: each combination of types gets its own machine code, and errors reach Python."""

import threading
from typing import NamedTuple

import numpy as np
import pytest

from coilwarden.base.arrays import Array, layout
from coilwarden.base.kernel_digests import digest_of
from coilwarden.base.kernel_loader import Linker, MachineCode
from coilwarden.base.kernel_types import type_of
from coilwarden.base.kernels import kernel, unchecked_kernel

LARGE = np.zeros(1 << 20)


class Pair(NamedTuple):
    first: Array
    second: int


class Swapped(NamedTuple):
    second: int
    first: Array


@kernel
def item(values, at):
    return values[at]


@kernel
def field_b(rows):
    return rows[0].b


@kernel
def first_plus_second(pair):
    return pair.first[0] + pair.second


@kernel
def store(values):
    values[0] = 1


@kernel
def same(value):
    return value


def test_an_index_out_of_bounds_is_an_index_error():
    with pytest.raises(IndexError):
        item(np.arange(3), 3)


@pytest.mark.parametrize("values", [np.arange(9), np.arange(9)[::3], np.arange(9, dtype=np.float32)[::-1]])
def test_it_follows_the_type_and_strides_of_an_array(values):
    assert item(values, 2) == values[2]


@pytest.mark.parametrize("dtype", [layout(a="u4", b="u4"), layout(b="u4", a="u4")])
def test_it_follows_the_layout_of_a_record(dtype):
    rows = np.zeros(1, dtype)
    rows["b"] = 7
    assert field_b(rows) == 7


@pytest.mark.parametrize("kind", [Pair, Swapped])
def test_it_follows_the_fields_of_a_named_tuple(kind):
    assert first_plus_second(kind(first=np.array([1]), second=2)) == 3


@pytest.mark.parametrize("value", [True, -(2**63), 2**64 - 1, 0.5, None])
def test_a_value_comes_back_as_it_went_in(value):
    assert repr(same(value)) == repr(value)


def test_a_read_only_array_is_never_written():
    store(np.zeros(1, np.uint8))
    with pytest.raises(Exception, match="readonly"):
        store(np.frombuffer(bytes(1), np.uint8))


def test_a_list_is_refused():
    with pytest.raises(TypeError, match="no list"):
        item([1], 0)


def test_a_kernel_that_would_hold_an_address_of_this_process_is_refused():
    with pytest.raises(TypeError, match="as a global"):
        kernel(lambda at: LARGE[at])(0)


def test_a_kernel_that_returns_an_array_is_refused():
    with pytest.raises(TypeError, match="returns none"):
        unchecked_kernel(lambda values: values)(np.zeros(1))


def test_code_that_needs_an_unknown_symbol_is_not_linked():
    with pytest.raises(RuntimeError, match="no_such_function"):
        Linker().address(MachineCode("entry", b"", ("no_such_function",)))


def test_python_runs_while_a_kernel_does():
    @kernel
    def wait_for_answer(mine, theirs, most):
        for turn in range(most):
            mine[0] = 1 + turn % 2  # it may be the same memory, so the next line is read each time
            if theirs[1]:
                return True
        return False

    flags = np.zeros(2, np.uint8)
    answered = []
    thread = threading.Thread(target=lambda: answered.append(wait_for_answer(flags[::1], flags[::1], 10**10)))
    thread.start()
    while thread.is_alive() and not flags[0]:
        thread.join(0.001)
    flags[1] = 1
    thread.join()
    assert answered == [True]


def test_types_that_differ_have_different_digests():
    square = np.zeros((2, 2))
    values = [
        1,
        1.0,
        (1,),
        square,
        square.T,
        square[0],
        square[:, 0],
        np.broadcast_to(square, (2, 2)),
        np.zeros(1, layout(a="u1", b="u4")),
        np.zeros(1, layout(a="u1", c="u4")),
        np.zeros(1, layout(a=("u1", 2), b="u4")),
        np.zeros(1, [("a", "u1"), ("b", "u4")]),
        (square, 1),
        Pair(square, 1),
        Swapped(square, 1),
    ]
    assert len({digest_of(type_of(value)) for value in values}) == len(values)
