"""CPU kernels for the forward and backward passes of two layers.

At batch size 32 PyTorch spends most of a step setting up its LSTM and its convolution. These do the same sums with
plain BLAS calls. Each splits its work in two fixed halves, so the result does not depend on the number of threads.
"""

import numpy as np
from numba import prange

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import njit

F = np.float32
# Fused multiply-add only: the other fast-math flags would change how NaN propagates.
_kernel = njit(error_model="numpy", fastmath={"contract"})
_in_halves = njit(parallel=True)


@njit(inline="always")
def _tanh(x: np.float32) -> np.float32:
    """Lambert's continued fraction, cut after ten terms. It vectorises, which libm's does not."""
    x = min(max(x, F(-6.0)), F(6.0))
    q = x * x
    above = F(654729075) + q * (F(91891800) + q * (F(2837835) + q * (F(25740) + q * F(55))))
    below = F(654729075) + q * (F(310134825) + q * (F(18918900) + q * (F(315315) + q * (F(1485) + q))))
    return x * above / below


@_kernel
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


@_kernel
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


@_kernel
def _transpose(matrix: Array) -> Array:
    out = np.empty((matrix.shape[1], matrix.shape[0]), F)
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = matrix[j, i]
    return out


@_kernel
def _sweep(x: Array, weights: Array, side: np.int64, inputs: Array, gates: Array, cells: Array, out: Array) -> None:
    """One direction. `inputs[n]` stacks the hidden state, the step's x and a row of ones, with the batch last."""
    batch, steps, width = x.shape
    units = len(weights) // 4
    inputs[0, :units] = 0
    cells[0] = 0
    for count in range(steps):
        step = steps - 1 - count if side else count
        for feature in range(width):
            for row in range(batch):
                inputs[count, units + feature, row] = x[row, step, feature]
        inputs[count, -1] = 1
        np.dot(weights, inputs[count], gates[count])
        _activate(gates[count].reshape(4, -1), cells[count], cells[count + 1], inputs[count + 1].reshape(-1))
        if out.shape[1] > 1 or count == steps - 1:
            at = min(step, out.shape[1] - 1)
            for row in range(batch):
                for unit in range(units):
                    out[row, at, side, unit] = inputs[count + 1, unit, row]


@_kernel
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
    batch, steps, width = d_x.shape
    units = len(weights) // 4
    d_inputs = np.zeros((weights.shape[1], batch), F)
    d_cell = np.zeros(units * batch, F)
    transposed = _transpose(weights)
    part = np.empty_like(weights)
    flat_part, flat_total = part.reshape(-1), d_weights.reshape(-1)
    flat_total[:] = 0
    for count in range(steps - 1, -1, -1):
        step = steps - 1 - count if side else count
        if d_out.shape[1] > 1 or count == steps - 1:
            at = min(step, d_out.shape[1] - 1)
            for unit in range(units):
                for row in range(batch):
                    d_inputs[unit, row] += d_out[row, at, side, unit]
        _differentiate(gates[count].reshape(4, -1), cells[count], cells[count + 1], d_inputs.reshape(-1), d_cell)
        np.dot(transposed, gates[count], d_inputs)
        np.dot(gates[count], _transpose(inputs[count]), part)
        for i in range(len(flat_part)):
            flat_total[i] += flat_part[i]
        for row in range(batch):
            for feature in range(width):
                d_x[row, step, feature] = d_inputs[units + feature, row]


@_in_halves
def bilstm_forward(x: Array, weights: Array, inputs: Array, gates: Array, cells: Array, out: Array) -> None:
    """Fill `out` with every step's states or, if it has room for one step, with each direction's final state."""
    for side in prange(2):
        _sweep(x, weights[side], np.int64(side), inputs[side], gates[side], cells[side], out)


@_in_halves
def bilstm_backward(
    d_out: Array, weights: Array, inputs: Array, gates: Array, cells: Array, d_x: Array, d_weights: Array
) -> None:
    for side in prange(2):
        _sweep_back(
            d_out, weights[side], np.int64(side), inputs[side], gates[side], cells[side], d_x[side], d_weights[side]
        )


@_kernel
def _convolve(padded: Array, weights: Array, bias: Array, pool: int, out: Array, winner: Array) -> None:
    rows, pools, filters = out.shape
    taps = len(weights)
    windows = np.empty((pools * pool, taps), F)
    response = np.empty((pools * pool, filters), F)
    for row in range(rows):
        for position in range(pools * pool):
            window = padded[row, position:]
            for tap in range(taps):
                windows[position, tap] = window[tap]
        np.dot(windows, weights, response)
        for group in range(pools):
            best, best_at = out[row, group], winner[row, group]
            best[:] = 0
            best_at[:] = -1
            for position in range(group * pool, (group + 1) * pool):
                for channel in range(filters):
                    value = response[position, channel] + bias[channel]
                    best_at[channel] = max(best_at[channel], np.int32(position if value > best[channel] else -1))
                    best[channel] = max(best[channel], value)


@_in_halves
def conv_pool_forward(padded: Array, weights: Array, bias: Array, pool: int, out: Array, winner: Array) -> None:
    """Convolution, ReLU and max pooling. `winner` gets each maximum's position, or -1 where the ReLU cut it."""
    half = (len(padded) + 1) // 2
    for side in prange(2):
        start = np.int64(side) * half
        _convolve(
            padded[start : start + half], weights, bias, pool, out[start : start + half], winner[start : start + half]
        )


@_kernel
def _convolve_back(padded: Array, d_out: Array, winner: Array, side: np.int64, d_weights: Array, d_bias: Array) -> None:
    rows, pools, filters = d_out.shape
    for channel in range(side * filters // 2, (side + 1) * filters // 2):
        total = d_weights[channel]
        for row in range(rows):
            for group in range(pools):
                position, slope = winner[row, group, channel], d_out[row, group, channel]
                slope *= F(position >= 0)
                d_bias[channel] += slope
                start = np.uint64(max(position, 0))  # unsigned, so that the loop vectorises
                for tap in range(len(total)):
                    total[tap] += slope * padded[row, start + np.uint64(tap)]


@_in_halves
def conv_pool_backward(padded: Array, d_out: Array, winner: Array, d_weights: Array, d_bias: Array) -> None:
    """Only the winning positions have a gradient, which makes this an eighth of the dense sum."""
    for side in prange(2):
        _convolve_back(padded, d_out, winner, np.int64(side), d_weights, d_bias)
