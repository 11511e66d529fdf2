"""The networks, built from `layers`, and their export to ONNX."""

import io
import warnings

import torch
from torch import Tensor, nn

from coilwarden.base.arrays import Array
from coilwarden.classifiers.network import Graph
from coilwarden.classifiers.training.layers import (
    POOL,
    AsSequence,
    BiLstm,
    ConvPool,
    Dense,
    Dropout,
    Flatten,
    Lstm,
    Relu,
    StatePool,
    StepNorm,
)
from coilwarden.classifiers.training.spec import NetworkSettings

FILTERS = 64
DROPOUT = 0.6
STRIDE = 2  # records that the network along time takes in one step


class SelfAttention(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.project = nn.Linear(channels, 3 * channels)

    def forward(self, x: Tensor) -> Tensor:
        return x + nn.functional.scaled_dot_product_attention(*self.project(x).chunk(3, dim=2))


def _front(fields: int, kernel: int) -> list[nn.Module]:
    padding = [nn.ZeroPad1d((0, POOL - fields))] if fields < POOL else []
    return [*padding, ConvPool(FILTERS, min(kernel, max(fields, POOL))), StepNorm(FILTERS)]


def _two_bilstms(features: int) -> list[nn.Module]:
    return [BiLstm(features, 32), StatePool(), StepNorm(1), BiLstm(1, 64)]


def _head(features: int, classes: int, dropout: float = DROPOUT) -> list[nn.Module]:
    dense = Dense(features, classes)
    nn.init.xavier_uniform_(dense.weight)
    nn.init.zeros_(dense.bias)
    return [Dropout(dropout), dense]


def row_network(name: str, fields: int, classes: int, settings: NetworkSettings) -> nn.Sequential:
    """The paper's network, one of its halves, or one of the methods that it is compared with. It gives logits."""
    if name == "paper":
        attention = [SelfAttention(FILTERS)] if settings.attention else []
        return nn.Sequential(*_front(fields, settings.kernel), *attention, *_two_bilstms(FILTERS), *_head(128, classes))
    if name == "cnn":
        return nn.Sequential(
            *_front(fields, settings.kernel), Flatten(), *_head(max(1, fields // POOL) * FILTERS, classes)
        )
    if name == "bilstm":
        return nn.Sequential(AsSequence(), *_two_bilstms(1), *_head(128, classes))
    if name == "lstm":
        return nn.Sequential(AsSequence(), Lstm(1, 64), *_head(64, classes, 0.2))
    return nn.Sequential(Dense(fields, 128), Relu(), Dense(128, 64), Relu(), *_head(64, classes, 0.2))


def across_features(fields: int, classes: int) -> nn.Sequential:
    """The hybrid's network for rows with no order: the paper's, without the pooling that narrows it to 8 numbers."""
    return nn.Sequential(*_front(fields, 64), BiLstm(FILTERS, 48), Dense(96, classes))


class AlongTimeNetwork(nn.Module):
    """Windows of records to a correction of the trees' log probabilities, which are each record's first inputs."""

    def __init__(self, inputs: int, classes: int, width: int = 32) -> None:
        super().__init__()
        self.classes, self.width = classes, width
        self.dropout = Dropout(0.1)
        self.embed = nn.Linear(inputs + classes, width)
        self.convolve = nn.Linear(STRIDE * width, width)  # a convolution whose stride equals its kernel
        self.bilstm = BiLstm(width, width, every_step=True)
        self.from_sequence = nn.Linear(2 * width, width)
        self.from_record = nn.Linear(width, width)
        self.correct = nn.Linear(width, classes)
        nn.init.zeros_(self.correct.weight)

    def forward(self, x: Tensor) -> Tensor:
        steps, scores = int(x.shape[1]) // STRIDE, x[:, :, : self.classes]
        inputs = [scores / 4 + 1, 2 * scores.exp(), self.dropout(x[:, :, self.classes :])]
        records = self.embed(torch.cat(inputs, 2)).relu()
        sequence = self.bilstm(self.convolve(records.reshape(-1, steps, STRIDE * self.width)).relu())
        mixed = (
            self.from_record(records).reshape(-1, steps, STRIDE, self.width) + self.from_sequence(sequence)[:, :, None]
        )
        return self.correct(mixed.relu().flatten(1, 2)) + scores / 2


def export(network: nn.Module, example: Array) -> Graph:
    network = network.cpu().eval()
    file = io.BytesIO()
    # The tracing exporter takes a fraction of a second and keeps each LSTM one operator.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            (torch.from_numpy(example[:1].repeat(2, axis=0)),),
            file,  # type: ignore[arg-type]
            dynamo=False,
            input_names=["inputs"],
            output_names=["logits"],
            dynamic_axes={"inputs": {0: "batch"}, "logits": {0: "batch"}},
        )
    numbers = (tensor.numel() for tensor in network.state_dict().values() if tensor.is_floating_point())
    return Graph(file.getvalue(), sum(numbers))
