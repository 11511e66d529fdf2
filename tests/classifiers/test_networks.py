import copy

import numpy as np
import pytest
import torch
from torch import nn

from coilwarden.classifiers.training.descent import Adam, Schedule, descend, logits_of, seeded, shuffled_batches
from coilwarden.classifiers.training.gradients import by_autograd, gradients_of
from coilwarden.classifiers.training.layers import BiLstm, ConvPool, Dropout, Lstm, StepNorm
from coilwarden.classifiers.training.matrix_product import multiply
from coilwarden.classifiers.training.networks import AlongTimeNetwork, export, row_network
from coilwarden.classifiers.training.spec import NetworkSettings


def outputs_and_gradients(function, tensors):
    output = function()
    return [output, *torch.autograd.grad((output * torch.linspace(-1, 1, output.shape[-1])).sin().sum(), tensors)]


@pytest.mark.parametrize("add", [False, True])
@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 1, 16), (6, 0, 16), (13, 7, 48), (256, 66, 32)])
def test_the_matrix_product_matches_numpy_and_stays_within_its_matrix(rows, depth, columns, add):
    rng = np.random.default_rng(0)
    left = rng.random((depth, rows), np.float32).T
    right = rng.random((depth, columns), np.float32)
    around = rng.random((rows + 6, columns + 5), np.float32)
    expected = around.copy()
    expected[:rows, :columns] = left @ right + (around[:rows, :columns] if add else 0)
    multiply(left, right, around[:rows, :columns], add)
    np.testing.assert_allclose(around, expected, rtol=1e-5)


def test_the_matrix_product_refuses_a_part_of_a_tile():
    square = np.ones((8, 8), np.float32)
    with pytest.raises(ValueError, match="shapes"):
        multiply(square, square, square.copy(), False)


@pytest.mark.parametrize(("kind", "units"), [(BiLstm, 16), (BiLstm, 20), (Lstm, 3)])
@pytest.mark.parametrize("every_step", [False, True])
@pytest.mark.parametrize("shape", [(32, 9, 64), (1, 1, 1), (5, 20, 3)])
def test_the_lstm_kernels_match_pytorch(shape, every_step, kind, units):
    torch.manual_seed(0)
    layer, x = kind(shape[2], units, every_step=every_step), (3 * torch.randn(shape)).requires_grad_()
    ours = outputs_and_gradients(lambda: layer.train()(x), [x, layer.weights])
    torch.testing.assert_close(
        ours, outputs_and_gradients(lambda: layer.eval()(x), [x, layer.weights]), atol=5e-4, rtol=1e-3
    )


@pytest.mark.parametrize(("rows", "fields", "kernel"), [(32, 77, 64), (1, 8, 8), (7, 17, 2), (3, 17, 17)])
def test_the_convolution_kernels_match_pytorch(rows, fields, kernel):
    torch.manual_seed(0)
    layer, x = ConvPool(64, kernel), torch.randn(rows, fields)
    nn.init.normal_(layer.bias, std=0.1)

    def plain():
        padded = nn.functional.pad(x, ((kernel - 1) // 2, kernel // 2))[:, None]
        return torch.max_pool1d(torch.conv1d(padded, layer.weights[:, None], layer.bias).relu(), 8).transpose(1, 2)

    tensors = [layer.weights, layer.bias]
    expected = outputs_and_gradients(plain, tensors)
    for training in (True, False):
        found = outputs_and_gradients(lambda: layer.train(training)(x), tensors)  # noqa: B023
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("rows", "fields"), [(32, 77), (5, 17)])
@pytest.mark.parametrize("name", ["paper", "cnn", "bilstm", "mlp", "lstm"])
def test_tracing_gives_what_pytorchs_operators_and_autograd_give(name, rows, fields):
    torch.manual_seed(0)
    ours = row_network(name, fields, 4, NetworkSettings())
    ours[-2].p = 0  # the two forms draw their dropout in different orders
    theirs = copy.deepcopy(ours)
    for layer in theirs:
        layer.forward = layer.operate
    inputs, labels = torch.rand(rows, fields).numpy(), np.arange(rows) % 4
    expected = by_autograd(theirs, list(theirs.parameters()), inputs, labels)
    torch.testing.assert_close(gradients_of(ours)(inputs, labels), expected, atol=1e-4, rtol=1e-3)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-5, rtol=1e-4)


def test_traced_dropout_drops_its_share_in_both_directions_and_keeps_the_mean():
    torch.manual_seed(0)
    ones = np.ones((1000, 32), np.float32)
    out, backward = Dropout(0.6).trace(ones)
    assert np.mean(out == 0) == pytest.approx(0.6, abs=0.01)
    assert out.mean() == pytest.approx(1, abs=0.03)
    np.testing.assert_array_equal(backward(ones)[0], out)


def test_the_network_has_the_papers_shapes_and_size():
    network, x, shapes = row_network("paper", 77, 7, NetworkSettings()).eval(), torch.rand(2, 77), []
    for layer in network:
        x = layer(x)
        shapes.append(tuple(x.shape[1:]))
    assert shapes == [(9, 64), (9, 64), (64,), (8, 1), (8, 1), (128,), (128,), (7,)]
    assert export(network, np.zeros((1, 77), np.float32)).parameters == 63_947  # as Keras counts them
    assert network[-2].p == 0.6


@pytest.mark.parametrize("fields", [3, 17, 77])
@pytest.mark.parametrize("name", ["paper", "attention", "cnn", "bilstm", "mlp", "lstm", "along time"])
def test_onnx_runtime_agrees_with_pytorch(name, fields):
    rng = np.random.default_rng(0)
    inputs = rng.random((301, 12, fields + 4) if name == "along time" else (301, fields), np.float32)
    labels = rng.integers(4, size=inputs.shape[:-1])
    with seeded(0):
        if name == "along time":
            network = AlongTimeNetwork(fields + 4, 4)
        else:
            network = row_network(
                name.replace("attention", "paper"), fields, 4, NetworkSettings(attention=name == "attention")
            )
        descend(network, shuffled_batches(inputs, labels, 32, rng), (inputs, labels), Schedule(1, 10, 1e-2))
    graph = export(network, inputs)
    np.testing.assert_allclose(graph.logits(inputs), logits_of(network, inputs), atol=1e-4)
    np.testing.assert_allclose(graph.logits(inputs[:1]), logits_of(network, inputs[:1]), atol=1e-4)


@pytest.mark.parametrize(
    ("operator", "arguments"),
    [
        (
            "_fused_adamw_",
            "self grads exp_avgs exp_avg_sqs max_exp_avg_sqs state_steps lr beta1 beta2 weight_decay eps amsgrad "
            "maximize grad_scale found_inf",
        ),
        ("lstm", "input hx params has_biases num_layers dropout train bidirectional batch_first"),
        ("batch_norm", "input weight bias running_mean running_var training momentum eps cudnn_enabled"),
    ],
)
def test_pytorch_still_has_the_private_operators_that_training_calls(operator, arguments):
    """They spare a small step a tenth of its time. If one changes, mend descent.py or layers.py, or keep the cap."""
    assert hasattr(torch, operator), f"PyTorch {torch.__version__} has no torch.{operator}"
    overloads = getattr(torch.ops.aten, operator)
    schemas = [getattr(overloads, name)._schema for name in overloads.overloads()]
    assert arguments.split() in [[argument.name for argument in schema.arguments] for schema in schemas]


@pytest.mark.parametrize("clip", [False, True])
def test_the_optimiser_matches_pytorchs(clip):
    torch.manual_seed(0)
    ours, theirs, x = nn.Linear(4, 3), nn.Linear(4, 3), 5 * torch.randn(8, 4)
    theirs.load_state_dict(ours.state_dict())
    adam, reference = Adam(ours, 0.1), torch.optim.AdamW(theirs.parameters(), 0.05, eps=1e-7, weight_decay=0.1)
    for _ in range(20):
        adam.step(list(torch.autograd.grad(ours(x).square().mean(), list(ours.parameters()))), 0.05, clip)
        reference.zero_grad()
        theirs(x).square().mean().backward()
        nn.utils.clip_grad_norm_(theirs.parameters(), 1 if clip else np.inf)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-4, rtol=1e-4)


def test_normalisation_knows_its_statistics_after_a_few_batches():
    layer = StepNorm(1)
    for _ in range(3):
        layer(100 + torch.randn(32, 8, 1))
    assert layer.running_mean.item() == pytest.approx(100, abs=0.3)


def test_training_stops_early_and_keeps_the_best_weights():
    rng = np.random.default_rng(0)
    inputs, noise = rng.random((400, 20), np.float32), rng.integers(2, size=400)
    with seeded(0):
        network = row_network("mlp", 20, 2, NetworkSettings())
        batches = shuffled_batches(inputs[:200], noise[:200], 32, rng)
        facts = descend(network, batches, (inputs[200:], noise[200:]), Schedule(100, 7, 1e-2, patience=5))
    assert len(facts["history"]) == facts["best_epoch"] + 5 < 100
    loss = nn.functional.cross_entropy(
        torch.from_numpy(logits_of(network, inputs[200:])), torch.from_numpy(noise[200:])
    )
    assert loss.item() == pytest.approx(min(epoch["validation_loss"] for epoch in facts["history"]))
