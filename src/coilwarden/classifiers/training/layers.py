"""The layers that every network is made of.

Each has two forms. `operate` uses PyTorch's operators, and serves a GPU, evaluation and export. `trace` trains on a
CPU: it takes arrays with the batch last, and gives the result and a function that takes a gradient back through it.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from coilwarden.base.arrays import Array
from coilwarden.classifiers.training import layer_kernels, lstm_kernels

POOL = 8
Backward = Callable[[Array], tuple[Any, ...]]  # to the gradients of the input and of each parameter
Traced = tuple[Array, Backward]


class Layer(nn.Module):
    def operate(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def trace(self, x: Array, *weights: Array) -> Traced:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        return self.operate(x)


def _batch_last(tensor: Tensor) -> Array:
    return tensor.detach().movedim(0, -1).contiguous().numpy()


def _batch_first(array: Array | None) -> Tensor | None:
    return None if array is None else torch.from_numpy(array).movedim(-1, 0).contiguous()


class _Traced(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layer: Layer, x: Tensor, *weights: Tensor) -> Tensor | None:
        out, ctx.go_back = layer.trace(_batch_last(x), *(each.detach().numpy() for each in weights))
        return _batch_first(out)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        d_x, *slopes = ctx.go_back(_batch_last(d_out))
        return None, _batch_first(d_x), *map(torch.from_numpy, slopes)


class _CostlyLayer(Layer):
    """Worth tracing even between PyTorch's own layers, where the batch has to be moved to and fro."""

    def forward(self, x: Tensor) -> Tensor:
        return _Traced.apply(self, x, *self.parameters()) if self.training and x.is_cpu else self.operate(x)


class Lstm(_CostlyLayer):
    """Batch x steps x features to the final state, or to the state at every step."""

    directions = 1

    def __init__(self, features: int, units: int, *, every_step: bool = False) -> None:
        super().__init__()
        self.units, self.every_step = units, every_step
        # For each direction: recurrent weights, input weights and one bias, side by side. Initialised as Keras does.
        weights = torch.zeros(self.directions, 4 * units, units + features + 1)
        for side in weights:
            side[:, :units] = nn.init.orthogonal_(torch.empty(4 * units, units))
            nn.init.xavier_uniform_(side[:, units:-1])
            side[units : 2 * units, -1] = 1
        self.weights = nn.Parameter(weights)

    def operate(self, x: Tensor) -> Tensor:
        units = self.units
        parts = [
            part.contiguous()
            for side in self.weights.unbind()
            for part in (side[:, units:-1], side[:, :units], side[:, -1], side[:, -1] * 0)
        ]
        start = x.new_zeros(self.directions, x.shape[0], units)
        states, final, _ = torch.lstm(x, (start, start), parts, True, 1, 0.0, self.training, self.directions == 2, True)
        return states if self.every_step else final.transpose(0, 1).flatten(1)

    def trace(self, x: Array, *weights: Array) -> Traced:
        steps, _, batch = x.shape
        memory = *weights, *lstm_kernels.lstm_memory(x, *weights)
        out = np.empty((steps if self.every_step else 1, self.directions, self.units, batch), np.float32)
        lstm_kernels.lstm_forward(x, *memory, out)

        def backward(d_out: Array) -> tuple[Array, Array]:
            d_x = np.empty((self.directions, *x.shape), np.float32)
            d_weights = np.empty_like(weights[0])
            lstm_kernels.lstm_backward(d_out.reshape(out.shape), *memory, d_x, d_weights)
            return d_x.sum(0), d_weights

        return out.reshape((steps, -1, batch) if self.every_step else (-1, batch)), backward


class BiLstm(Lstm):
    """The states of both directions are joined."""

    directions = 2


class ConvPool(_CostlyLayer):
    """A first layer: convolution across a row with same padding, ReLU and max pooling, to batch x steps x filters."""

    def __init__(self, filters: int, kernel: int) -> None:
        super().__init__()
        self.padding = ((kernel - 1) // 2, kernel // 2)
        self.weights = nn.Parameter(nn.init.xavier_uniform_(torch.empty(filters, 1, kernel))[:, 0])
        self.bias = nn.Parameter(torch.zeros(filters))

    def operate(self, x: Tensor) -> Tensor:
        # As a picture one pixel high, for which ONNX Runtime has its blocked kernels. Pooling and ReLU commute.
        picture = nn.functional.pad(x, self.padding)[:, None, None]
        response = nn.functional.conv2d(picture, self.weights[:, None, None], self.bias)
        return nn.functional.max_pool2d(response, (1, POOL)).relu().flatten(2).transpose(1, 2)

    def trace(self, x: Array, *weights: Array) -> Traced:
        taps, bias = weights
        fields, batch = x.shape
        before, after = self.padding
        padded = np.zeros((batch, before + fields + after), np.float32)
        padded[:, before : before + fields] = x.T
        out = np.empty((fields // POOL, len(bias), batch), np.float32)
        winner = np.empty(out.shape, np.int32)
        layer_kernels.conv_pool_forward(padded, taps, bias, POOL, out, winner)

        def backward(d_out: Array) -> tuple[None, Array, Array]:
            d_taps, d_bias = np.zeros_like(taps), np.zeros_like(bias)
            layer_kernels.conv_pool_backward(padded, d_out, winner, d_taps, d_bias)
            return None, d_taps, d_bias

        return out, backward


class StepNorm(Layer, nn.BatchNorm1d):
    """Batch normalisation of batch x steps x channels, with Keras's constants."""

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__(channels, eps=1e-3)
        self._batches = itertools.count(1)

    def _next_momentum(self) -> float:
        """A plain mean over the first batches, or a small table would finish training with the initial statistics."""
        return max(0.01, 1 / next(self._batches))

    def operate(self, x: Tensor) -> Tensor:
        momentum = self._next_momentum() if self.training else 0.0
        state = self.weight, self.bias, self.running_mean, self.running_var
        rows = x.reshape(-1, self.num_features)
        return torch.batch_norm(rows, *state, self.training, momentum, self.eps, False).view_as(x)

    def trace(self, x: Array, *weights: Array) -> Traced:
        scale, shift = weights
        out, means, variances = layer_kernels.norm_forward(x, scale, shift, self.eps)
        momentum = self._next_momentum()
        count = x.size // len(means)
        unbiased = variances * (count / (count - 1))
        for running, found in ((self.running_mean.numpy(), means), (self.running_var.numpy(), unbiased)):
            running += momentum * (found - running)
        return out, lambda d_out: layer_kernels.norm_backward(d_out, x, scale, means, variances, self.eps)


class StatePool(Layer):
    """Reads a state vector as a sequence of single values, and max-pools it."""

    def operate(self, x: Tensor) -> Tensor:
        return x.reshape(-1, int(x.shape[1]) // POOL, POOL).max(2, keepdim=True).values

    def trace(self, x: Array, *weights: Array) -> Traced:
        groups = x.reshape(-1, POOL, x.shape[-1])
        won = groups.argmax(1, keepdims=True) == np.arange(POOL)[:, None]
        return groups.max(1, keepdims=True), lambda d_out: ((d_out * won).reshape(x.shape),)


class AsSequence(Layer):
    def operate(self, x: Tensor) -> Tensor:
        return x[:, :, None]

    def trace(self, x: Array, *weights: Array) -> Traced:
        return x.reshape(len(x), 1, -1), lambda d_out: (d_out.reshape(x.shape),)


class Flatten(Layer):
    def operate(self, x: Tensor) -> Tensor:
        return x.flatten(1)

    def trace(self, x: Array, *weights: Array) -> Traced:
        return x.reshape(-1, x.shape[-1]), lambda d_out: (d_out.reshape(x.shape),)


class Relu(Layer):
    def operate(self, x: Tensor) -> Tensor:
        return x.relu()

    def trace(self, x: Array, *weights: Array) -> Traced:
        return np.maximum(x, 0), lambda d_out: (d_out * (x > 0),)


class Dense(Layer, nn.Linear):
    def operate(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self.weight, self.bias)

    def trace(self, x: Array, *weights: Array) -> Traced:
        matrix, bias = weights
        return matrix @ x + bias[:, None], lambda d_out: (matrix.T @ d_out, d_out @ x.T, d_out.sum(1))


class Dropout(Layer, nn.Dropout):
    """The same as PyTorch's, whose Bernoulli sampler is several times slower than a uniform one on a CPU."""

    def operate(self, x: Tensor) -> Tensor:
        return x * torch.rand_like(x).ge_(self.p).div_(1 - self.p) if self.training else x

    def trace(self, x: Array, *weights: Array) -> Traced:
        kept = (torch.rand(x.shape).numpy() >= self.p) * np.float32(1 / (1 - self.p))
        return x * kept, lambda d_out: (d_out * kept,)
