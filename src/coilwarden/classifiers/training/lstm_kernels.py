"""CPU kernels for the forward and backward passes of an LSTM, laid out as those in `layer_kernels` are."""

import numpy as np
from numba import prange

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import njit
from coilwarden.classifiers.training.layer_kernels import F, copy_into, float_kernel, in_halves
from coilwarden.classifiers.training.matrix_product import TILE_COLUMNS, multiply, whole_tiles


@njit(inline="always")
def _tanh(x: np.float32) -> np.float32:
    """Lambert's continued fraction, cut after ten terms. It vectorises, which libm's does not."""
    x = min(max(x, F(-6.0)), F(6.0))
    q = x * x
    above = F(654729075) + q * (F(91891800) + q * (F(2837835) + q * (F(25740) + q * F(55))))
    below = F(654729075) + q * (F(310134825) + q * (F(18918900) + q * (F(315315) + q * (F(1485) + q))))
    return x * above / below


@float_kernel
def _activate(gates: Array, cell_before: Array, cell: Array, hidden: Array) -> None:
    """One LSTM step over flat arrays. The rows of `gates` are input, forget, candidate and output."""
    enter, forget, candidate, leave = gates[0], gates[1], gates[2], gates[3]
    for gate in (enter, forget, leave):
        for i in range(len(cell)):
            gate[i] = F(0.5) + F(0.5) * _tanh(F(0.5) * gate[i])
    for i in range(len(cell)):
        candidate[i] = _tanh(candidate[i])
    for i in range(len(cell)):
        cell[i] = forget[i] * cell_before[i] + enter[i] * candidate[i]
    for i in range(len(cell)):
        hidden[i] = leave[i] * _tanh(cell[i])


@float_kernel
def _differentiate(gates: Array, cell_before: Array, cell: Array, d_hidden: Array, d_cell: Array) -> None:
    """One step backwards. `gates` is overwritten with its gradient, and `d_cell` moves one step earlier."""
    enter, forget, candidate, leave = gates[0], gates[1], gates[2], gates[3]
    for i in range(len(cell)):
        squashed, leaving, d_out = _tanh(cell[i]), leave[i], d_hidden[i]
        d_cell[i] += d_out * leaving * (F(1) - squashed * squashed)
        leave[i] = d_out * squashed * leaving * (F(1) - leaving)
    for i in range(len(cell)):
        entering, proposed, d_now = enter[i], candidate[i], d_cell[i]
        enter[i] = d_now * proposed * entering * (F(1) - entering)
        candidate[i] = d_now * entering * (F(1) - proposed * proposed)
    for i in range(len(cell)):
        kept, d_now = forget[i], d_cell[i]
        forget[i] = d_now * cell_before[i] * kept * (F(1) - kept)
        d_cell[i] = d_now * kept


@float_kernel
def _add(source: Array, target: Array) -> None:
    for row in range(len(source)):
        for column in range(source.shape[1]):
            target[row, column] += source[row, column]


@float_kernel
def lstm_memory(x: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Room for each direction's inputs, gates and cells. Numba aligns it for vectors, which NumPy does not."""
    steps, _, batch = x.shape
    sides, gate_rows, input_rows = weights.shape
    columns = whole_tiles(batch)
    return (
        np.zeros((sides, steps + 1, input_rows, columns), F),
        np.empty((sides, steps, gate_rows, columns), F),
        np.empty((sides, steps + 1, gate_rows // 4 * columns), F),
    )


@float_kernel
def _sweep(x: Array, weights: Array, side: np.int64, inputs: Array, gates: Array, cells: Array, out: Array) -> None:
    """One direction. `inputs[n]` stacks the hidden state, the step's x and a row of ones."""
    steps = len(x)
    units = len(weights) // 4
    cells[0] = 0
    for count in range(steps):
        step = steps - 1 - count if side else count
        copy_into(x[step], inputs[count, units:-1])
        inputs[count, -1] = 1
        skipped = 0 if count else units  # the first hidden state is zero
        multiply(weights[:, skipped:], inputs[count, skipped:], gates[count], False)
        _activate(gates[count].reshape(4, -1), cells[count], cells[count + 1], inputs[count + 1].reshape(-1))
        if len(out) > 1 or count == steps - 1:
            copy_into(inputs[count + 1, :units], out[min(step, len(out) - 1), side])


@float_kernel
def _sweep_back(
    d_out: Array,
    weights: Array,
    side: np.int64,
    inputs: Array,
    gates: Array,
    cells: Array,
    d_x: Array,
    d_weights: Array,
) -> None:
    steps, input_rows, columns = len(d_x), inputs.shape[1], inputs.shape[2]
    units = len(weights) // 4
    d_inputs = np.zeros((input_rows - 1, columns), F)
    d_cell = np.zeros(units * columns, F)
    transposed = np.zeros((columns, whole_tiles(input_rows)), F)
    total = np.zeros((len(weights), whole_tiles(input_rows)), F)
    for count in range(steps - 1, -1, -1):
        step = steps - 1 - count if side else count
        if len(d_out) > 1 or count == steps - 1:
            _add(d_out[min(step, len(d_out) - 1), side], d_inputs)
        _differentiate(gates[count].reshape(4, -1), cells[count], cells[count + 1], d_inputs.reshape(-1), d_cell)
        skipped = 0 if count else units // TILE_COLUMNS * TILE_COLUMNS
        multiply(weights.T[skipped:-1], gates[count], d_inputs[skipped:], False)
        copy_into(d_inputs[units:], d_x[step])
        for column in range(columns):
            for row in range(np.uint64(skipped), np.uint64(input_rows)):
                transposed[column, row] = inputs[count, row, column]
        multiply(gates[count], transposed[:, skipped:], total[:, skipped:], True)
    copy_into(total, d_weights)


@in_halves
def lstm_forward(x: Array, weights: Array, inputs: Array, gates: Array, cells: Array, out: Array) -> None:
    """Fill `out` with every step's states or, if it has room for one step, with each direction's final state."""
    for side in prange(len(weights)):
        _sweep(x, weights[side], np.int64(side), inputs[side], gates[side], cells[side], out)


@in_halves
def lstm_backward(
    d_out: Array, weights: Array, inputs: Array, gates: Array, cells: Array, d_x: Array, d_weights: Array
) -> None:
    for side in prange(len(weights)):
        _sweep_back(
            d_out, weights[side], np.int64(side), inputs[side], gates[side], cells[side], d_x[side], d_weights[side]
        )
