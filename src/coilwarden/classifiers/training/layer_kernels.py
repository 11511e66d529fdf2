"""CPU kernels for the forward and backward passes of the layers. The LSTM's are in `lstm_kernels`.

At batch size 32 PyTorch spends most of a step setting up its operators. Here the batch is every array's last axis, so
that loops run along it. Work is split in fixed halves, so the result does not depend on the number of threads.
"""

import numpy as np
from numba import prange

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import njit
from coilwarden.classifiers.training.matrix_product import multiply, whole_tiles

F = np.float32
# Only the fast-math flags that leave NaN to propagate. Sums vectorise only if they may be reordered.
float_kernel = njit(error_model="numpy", fastmath={"contract"})
_summing_kernel = njit(error_model="numpy", fastmath={"contract", "reassoc"})
in_halves = njit(parallel=True)


@float_kernel
def copy_into(source: Array, target: Array) -> None:
    """Between matrices of which one is padded. Numba's slice assignment takes many times as long."""
    for row in range(len(source)):
        for column in range(min(source.shape[1], target.shape[1])):
            target[row, column] = source[row, column]


@float_kernel
def _keep_larger(values: Array, position: np.int32, best: Array, winner: Array) -> None:
    for i in range(len(best)):
        winner[i] = max(winner[i], np.int32(position if values[i] > best[i] else -1))
        best[i] = max(best[i], values[i])


@float_kernel
def _convolve(padded: Array, weights: Array, bias: Array, pool: int, side: np.int64, out: Array, winner: Array) -> None:
    pools, filters, batch = out.shape
    columns = np.zeros((padded.shape[1], whole_tiles(batch)), F)
    copy_into(padded.T, columns)
    response = np.empty((filters, columns.shape[1]), F)
    best = np.empty_like(response)
    best_at = np.empty(response.shape, np.int32)
    for group in range(side * pools // 2, (side + 1) * pools // 2):
        best[:] = -np.inf
        best_at[:] = -1
        for position in range(group * pool, (group + 1) * pool):
            multiply(weights, columns[position : position + weights.shape[1]], response, False)
            _keep_larger(response.reshape(-1), np.int32(position), best.reshape(-1), best_at.reshape(-1))
        for channel in range(filters):
            for row in range(batch):
                value = best[channel, row] + bias[channel]
                out[group, channel, row] = max(value, F(0))
                winner[group, channel, row] = best_at[channel, row] if value > 0 else -1


@in_halves
def conv_pool_forward(padded: Array, weights: Array, bias: Array, pool: int, out: Array, winner: Array) -> None:
    """Convolution, ReLU and max pooling. `winner` gets each maximum's position, or -1 where the ReLU cut it.

    `padded` alone has the batch first.
    """
    for side in prange(2):
        _convolve(padded, weights, bias, pool, np.int64(side), out, winner)


@float_kernel
def _convolve_back(padded: Array, d_out: Array, winner: Array, side: np.int64, d_weights: Array, d_bias: Array) -> None:
    pools, filters, batch = d_out.shape
    for group in range(pools):
        for row in range(batch):
            for channel in range(side * filters // 2, (side + 1) * filters // 2):
                position = winner[group, channel, row]
                slope = d_out[group, channel, row] * F(position >= 0)
                d_bias[channel] += slope
                start = np.uint64(max(position, 0))  # unsigned, so that the loop vectorises
                for tap in range(d_weights.shape[1]):
                    d_weights[channel, tap] += slope * padded[row, start + np.uint64(tap)]


@in_halves
def conv_pool_backward(padded: Array, d_out: Array, winner: Array, d_weights: Array, d_bias: Array) -> None:
    """Only the winning positions have a gradient, which makes this an eighth of the dense sum."""
    for side in prange(2):
        _convolve_back(padded, d_out, winner, np.int64(side), d_weights, d_bias)


@_summing_kernel
def norm_forward(x: Array, scale: Array, shift: Array, epsilon: float) -> tuple[Array, Array, Array]:
    """Batch normalisation of steps x channels x batch: the result, and each channel's mean and variance."""
    steps, channels, batch = x.shape
    out = np.empty_like(x)
    means = np.empty(channels, F)
    variances = np.empty(channels, F)
    for channel in range(channels):
        total = F(0)
        for step in range(steps):
            for row in range(batch):
                total += x[step, channel, row]
        mean = means[channel] = total / F(steps * batch)
        squares = F(0)
        for step in range(steps):
            for row in range(batch):
                squares += (x[step, channel, row] - mean) ** 2
        variances[channel] = squares / F(steps * batch)
        gain = scale[channel] / np.sqrt(variances[channel] + F(epsilon))
        offset = shift[channel]
        for step in range(steps):
            for row in range(batch):
                out[step, channel, row] = (x[step, channel, row] - mean) * gain + offset
    return out, means, variances


@_summing_kernel
def norm_backward(
    d_out: Array, x: Array, scale: Array, means: Array, variances: Array, epsilon: float
) -> tuple[Array, Array, Array]:
    """The gradients of x, the scale and the shift."""
    steps, channels, batch = x.shape
    d_x = np.empty_like(x)
    d_scale = np.empty(channels, F)
    d_shift = np.empty(channels, F)
    for channel in range(channels):
        mean = means[channel]
        inverse = F(1) / np.sqrt(variances[channel] + F(epsilon))
        total = along_x = F(0)
        for step in range(steps):
            for row in range(batch):
                total += d_out[step, channel, row]
                along_x += d_out[step, channel, row] * (x[step, channel, row] - mean)
        d_shift[channel] = total
        d_scale[channel] = along_x * inverse
        gain = scale[channel] * inverse
        through_mean = total / F(steps * batch)
        through_variance = along_x * inverse * inverse / F(steps * batch)
        for step in range(steps):
            for row in range(batch):
                centred = x[step, channel, row] - mean
                d_x[step, channel, row] = gain * (d_out[step, channel, row] - through_mean - centred * through_variance)
    return d_x, d_scale, d_shift


@float_kernel
def cross_entropy(logits: Array, labels: Array) -> tuple[float, Array]:
    """The mean loss of classes x batch, and its gradient."""
    classes, batch = logits.shape
    slopes = np.empty_like(logits)
    loss = 0.0
    for row in range(batch):
        largest = logits[:, row].max()
        total = F(0)
        for label in range(classes):
            slopes[label, row] = np.exp(logits[label, row] - largest)
            total += slopes[label, row]
        for label in range(classes):
            slopes[label, row] = (slopes[label, row] / total - F(label == labels[row])) / F(batch)
        loss += np.log(total) + largest - logits[labels[row], row]
    return loss / batch, slopes
