"""The layers that every network is made of.

While training on a CPU they run through `layer_kernels`. On a GPU, in evaluation and for export they are PyTorch's own.
"""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from coilwarden.base.arrays import Array
from coilwarden.classifiers.training import layer_kernels as kernels

POOL = 8


def _array(tensor: Tensor) -> Array:
    return np.ascontiguousarray(tensor.detach().numpy())


def _empty(*shape: int) -> Array:
    return np.empty(shape, np.float32)


class _BiLstmPass(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weights: Tensor, every_step: bool) -> Tensor:
        batch, steps, _ = ctx.shape = x.shape
        units = weights.shape[1] // 4
        ctx.saved = saved = (
            _array(weights),
            _empty(2, steps + 1, weights.shape[2], batch),
            _empty(2, steps, 4 * units, batch),
            _empty(2, steps + 1, units * batch),
        )
        out = _empty(batch, steps if every_step else 1, 2, units)
        kernels.bilstm_forward(_array(x), *saved, out)
        return torch.from_numpy(out.reshape((batch, steps, -1) if every_step else (batch, -1)))

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, Tensor, None]:
        weights, inputs, gates, cells = ctx.saved
        d_x, d_weights = _empty(2, *ctx.shape), np.empty_like(weights)
        kernels.bilstm_backward(
            _array(d_out).reshape(len(d_out), -1, 2, weights.shape[1] // 4),
            weights,
            inputs,
            gates,
            cells,
            d_x,
            d_weights,
        )
        return torch.from_numpy(d_x[0] + d_x[1]), torch.from_numpy(d_weights), None


class BiLstm(nn.Module):
    """Batch x steps x features to the two final states joined, or to both states at every step."""

    def __init__(self, features: int, units: int, *, every_step: bool = False) -> None:
        super().__init__()
        self.units, self.every_step = units, every_step
        # For each direction: recurrent weights, input weights and one bias, side by side. Initialised as Keras does.
        weights = torch.zeros(2, 4 * units, units + features + 1)
        for side in weights:
            side[:, :units] = nn.init.orthogonal_(torch.empty(4 * units, units))
            nn.init.xavier_uniform_(side[:, units:-1])
            side[units : 2 * units, -1] = 1
        self.weights = nn.Parameter(weights)

    def forward(self, x: Tensor) -> Tensor:
        if self.training and x.is_cpu:
            return _BiLstmPass.apply(x, self.weights, self.every_step)
        units = self.units
        parts = [
            part.contiguous()
            for side in self.weights.unbind()
            for part in (side[:, units:-1], side[:, :units], side[:, -1], side[:, -1] * 0)
        ]
        start = x.new_zeros(2, x.shape[0], units)
        states, final, _ = torch.lstm(x, (start, start), parts, True, 1, 0.0, self.training, True, True)
        return states if self.every_step else final.transpose(0, 1).flatten(1)


class _ConvPoolPass(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, padded: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
        ctx.shape = filters, taps = weights.shape
        out = _empty(len(padded), (padded.shape[1] - taps + 1) // POOL, filters)
        ctx.padded, ctx.winner = _array(padded), np.empty(out.shape, np.int32)
        kernels.conv_pool_forward(ctx.padded, _array(weights.T), _array(bias), POOL, out, ctx.winner)
        return torch.from_numpy(out)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[None, Tensor, Tensor]:
        d_weights, d_bias = np.zeros(ctx.shape, np.float32), np.zeros(ctx.shape[0], np.float32)
        kernels.conv_pool_backward(ctx.padded, _array(d_out), ctx.winner, d_weights, d_bias)
        return None, torch.from_numpy(d_weights), torch.from_numpy(d_bias)


class ConvPool(nn.Module):
    """A first layer: convolution across a row with same padding, ReLU and max pooling, to batch x steps x filters."""

    def __init__(self, filters: int, kernel: int) -> None:
        super().__init__()
        self.padding = ((kernel - 1) // 2, kernel // 2)
        self.weights = nn.Parameter(nn.init.xavier_uniform_(torch.empty(filters, 1, kernel))[:, 0])
        self.bias = nn.Parameter(torch.zeros(filters))

    def forward(self, x: Tensor) -> Tensor:
        if self.training and x.is_cpu:
            return _ConvPoolPass.apply(nn.functional.pad(x, self.padding), self.weights, self.bias)
        # As a picture one pixel high, for which ONNX Runtime has its blocked kernels. Pooling and ReLU commute.
        picture = nn.functional.pad(x, self.padding)[:, None, None]
        response = nn.functional.conv2d(picture, self.weights[:, None, None], self.bias)
        return nn.functional.max_pool2d(response, (1, POOL)).relu().flatten(2).transpose(1, 2)


class StepNorm(nn.BatchNorm1d):
    """Batch normalisation of batch x steps x channels, with Keras's constants."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, eps=1e-3)
        self._batches = itertools.count(1)

    def forward(self, x: Tensor) -> Tensor:
        # A plain mean over the first batches, or a small table would finish training with the initial statistics.
        momentum = max(0.01, 1 / next(self._batches)) if self.training else 0.0
        state = self.weight, self.bias, self.running_mean, self.running_var
        rows = x.reshape(-1, self.num_features)
        return torch.batch_norm(rows, *state, self.training, momentum, self.eps, False).view_as(x)


class StatePool(nn.Module):
    """Reads a state vector as a sequence of single values, and max-pools it."""

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(-1, int(x.shape[1]) // POOL, POOL).max(2, keepdim=True).values


class Dropout(nn.Dropout):
    """The same as PyTorch's, whose Bernoulli sampler is several times slower than a uniform one on a CPU."""

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.rand_like(x).ge_(self.p).div_(1 - self.p) if self.training else x
