"""A batch's loss and its gradients: by PyTorch's autograd or, where every layer can trace, without it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from coilwarden.base.arrays import Array
from coilwarden.classifiers.training.layer_kernels import cross_entropy
from coilwarden.classifiers.training.layers import Layer
from coilwarden.tables.schema import UNLABELLED

Gradients = Callable[[Array, Array], tuple[float, list[Tensor]]]  # from inputs and labels, for each trained parameter


def trained_parameters(network: nn.Module) -> list[Tensor]:
    return [weights for weights in network.parameters() if weights.requires_grad]


def mean_loss(logits: Tensor, labels: Tensor) -> Tensor:
    return nn.functional.cross_entropy(logits.flatten(0, -2), labels.flatten(), ignore_index=UNLABELLED)


def gradients_of(network: nn.Module) -> Gradients:
    """The network must be on its device already, and in training mode when the result is called."""
    parameters = trained_parameters(network)
    if type(network) is nn.Sequential and all(isinstance(layer, Layer) for layer in network) and parameters[0].is_cpu:
        layers = [(layer, [weights.detach().numpy() for weights in layer.parameters()]) for layer in network]
        return partial(_by_tracing, layers)  # type: ignore[arg-type]
    return partial(by_autograd, network, parameters)


def by_autograd(
    network: nn.Module, parameters: list[Tensor], inputs: Array, labels: Array
) -> tuple[float, list[Tensor]]:
    device = parameters[0].device
    loss = mean_loss(network(torch.from_numpy(inputs).to(device)), torch.from_numpy(labels).to(device))
    slopes = torch.autograd.grad(loss, parameters, materialize_grads=True)
    return loss.item(), [slope.contiguous() for slope in slopes]


def _by_tracing(layers: list[tuple[Layer, list[Array]]], inputs: Array, labels: Array) -> tuple[float, list[Tensor]]:
    """For rows that all have a label. At batch size 32, autograd would take as long as the sums do."""
    x = np.ascontiguousarray(inputs.T)
    ways_back = []
    for layer, weights in layers:
        x, backward = layer.trace(x, *weights)
        ways_back.append(backward)
    loss, d_x = cross_entropy(x, labels)
    slopes: list[Array] = []
    for backward in reversed(ways_back):
        d_x, *own = backward(d_x)
        slopes = own + slopes
    return loss, [torch.from_numpy(slope) for slope in slopes]
