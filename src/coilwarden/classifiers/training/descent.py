"""The one loop that trains every network."""

from __future__ import annotations

import copy
import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from coilwarden.base.arrays import Array
from coilwarden.base.cores import core_count
from coilwarden.base.errors import InputError
from coilwarden.classifiers.training.gradients import gradients_of, mean_loss, trained_parameters
from coilwarden.tables.schema import UNLABELLED

log = logging.getLogger("coilwarden")
Batches = Callable[[], Iterable[tuple[Array, Array]]]
EVALUATION_VALUES = 1 << 15  # per batch of inputs


@dataclass(frozen=True)
class Schedule:
    """With `one_cycle` the rate rises and falls once. Otherwise it halves after each third of the patience."""

    epochs: int
    steps_per_epoch: int
    learning_rate: float
    patience: int = 0
    one_cycle: bool = False
    weight_decay: float = 0.0

    def factor(self, step: int) -> float:
        done = (step + 1) / (self.epochs * self.steps_per_epoch + 1)
        return min(done / 0.15, (1 + math.cos(math.pi * max(0, done - 0.15) / 0.85)) / 2) if self.one_cycle else 1.0


def training_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Reproducible training that leaves the caller's random state and thread counts as they were."""
    before = torch.get_num_threads()
    numba.set_num_threads(min(2, core_count(), numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    deterministic = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
    with torch.random.fork_rng(), threadpool_limits(1, "blas"), deterministic:
        torch.manual_seed(seed)
        torch.set_num_threads(1)  # or the order of sums, and so the model, would depend on the cores
        try:
            yield
        finally:
            torch.set_num_threads(before)


class Adam:
    """PyTorch's fused AdamW step, without the optimiser class, whose bookkeeping is a tenth of a small step."""

    def __init__(self, network: nn.Module, weight_decay: float) -> None:
        self._weights = trained_parameters(network)
        self._moments = [[torch.zeros_like(weights) for weights in self._weights] for _ in range(2)]
        self._steps = torch.zeros((), device=self._weights[0].device)
        self._constants: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-7, "weight_decay": weight_decay}

    def step(self, slopes: list[Tensor], rate: float, clip: bool = False) -> None:
        scale = nn.utils.get_total_norm(slopes).clamp(min=1) if clip else None
        steps = [self._steps.add_(1)] * len(slopes)
        means, squares = self._moments
        torch._fused_adamw_(
            self._weights, slopes, means, squares, [], steps,
            lr=rate, amsgrad=False, maximize=False, grad_scale=scale, **self._constants,
        )  # fmt: skip


def logits_of(network: nn.Module, inputs: Array) -> Array:
    device = next(network.parameters()).device
    network.eval()
    with torch.no_grad():
        batches = torch.from_numpy(inputs).split(max(1, EVALUATION_VALUES // inputs[0].size))
        return torch.cat([network(batch.to(device)).cpu() for batch in batches]).numpy()


def descend(
    network: nn.Module, batches: Batches, validation: tuple[Array, Array], schedule: Schedule
) -> dict[str, Any]:
    """Train, leave the network with its best weights on validation, and return the history."""
    network.to(training_device())
    gradients = gradients_of(network)
    adam = Adam(network, schedule.weight_decay)
    truth = torch.from_numpy(validation[1])
    history: list[dict[str, float]] = []
    rate, step, best, best_weights = schedule.learning_rate, 0, 0, None
    for epoch in range(schedule.epochs):
        started_s = time.perf_counter()
        network.train()
        losses = []
        for inputs, labels in batches():
            loss, slopes = gradients(inputs, labels)
            adam.step(slopes, rate * schedule.factor(step), clip=schedule.one_cycle)
            losses.append(loss)
            step += 1
            if len(losses) % 256 == 0:
                log.debug(
                    "Epoch %d/%d: %.0f%%", epoch + 1, schedule.epochs, 100 * len(losses) / schedule.steps_per_epoch
                )
        logits = torch.from_numpy(logits_of(network, validation[0]))
        right = (logits.argmax(-1) == truth)[truth != UNLABELLED].float().mean().item()
        checked = mean_loss(logits, truth).item()
        if not math.isfinite(checked):
            raise InputError("Training diverged: the loss is no longer a number. Try a lower learning_rate.")
        history.append({"loss": float(np.mean(losses)), "validation_loss": checked, "validation_accuracy": right})
        log.log(
            logging.DEBUG if schedule.one_cycle and epoch + 1 < schedule.epochs else logging.INFO,
            "Epoch %d/%d: loss %.4f, validation loss %.4f and accuracy %.2f%% (%.1f s)",
            *(epoch + 1, schedule.epochs, history[-1]["loss"], checked, 100 * right, time.perf_counter() - started_s),
        )
        if not epoch or checked < history[best]["validation_loss"]:
            best, best_weights = epoch, copy.deepcopy(network.state_dict())
        elif schedule.patience and epoch - best >= schedule.patience:
            log.info("Stopped early, keeping the weights of epoch %d.", best + 1)
            break
        elif not schedule.one_cycle and (epoch - best) % max(2, schedule.patience // 3) == 0:
            rate /= 2
    network.load_state_dict(best_weights or {})
    return {"history": history, "best_epoch": best + 1, "converged": schedule.one_cycle or _has_converged(history)}


def _has_converged(history: list[dict[str, float]]) -> bool:
    """The last five epochs took less than 5% off the best validation loss."""
    losses = [epoch["validation_loss"] for epoch in history]
    return len(losses) > 5 and min(losses) > 0.95 * min(losses[:-5])


def shuffled_batches(inputs: Array, labels: Array, size: int, rng: np.random.Generator) -> Batches:
    def batches() -> Iterator[tuple[Array, Array]]:
        order = rng.permutation(len(labels))
        for start in range(0, len(order) - 1, size):  # a last batch of one row cannot be normalised
            rows = order[start : start + size]
            yield inputs[rows], labels[rows]

    return batches
