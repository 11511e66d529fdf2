"""The kernels that fit rules and predictors, against plain least squares."""

import numpy as np
import pytest

from coilwarden.baseline.process.predictors import _choose
from coilwarden.baseline.values.steps import find_grid


def left_over(columns, target, chosen):
    weights = np.linalg.lstsq(columns[:, chosen], target)[0]
    return np.mean((target - columns[:, chosen] @ weights) ** 2)


@pytest.mark.parametrize("seed", range(5))
def test_each_term_is_the_one_that_explains_most(seed):
    rng = np.random.default_rng(seed)
    columns = rng.normal(size=(300, 12)) @ rng.normal(size=(12, 12))
    target = columns[:, [2, 5, 9]] @ [3, -2, 1] + rng.normal(size=300)
    expected = [0]
    for _ in range(6):
        best = min(range(12), key=lambda column: left_over(columns, target, [*expected, column]))
        if left_over(columns, target, [*expected, best]) >= 0.95 * left_over(columns, target, expected):
            break
        expected.append(best)
    both = np.column_stack([columns, target])
    assert _choose(both.T @ both / 300, [0], 6, 0.05).columns == expected


@pytest.mark.parametrize("step", [1, 0.01, 100 / 4095])
def test_a_grid_is_found_through_rounding(step):
    places = np.random.default_rng(0).integers(0, 4000, 3000)
    grid = find_grid((7.3 + step * places).astype(np.float32).astype(float))
    assert grid.step == pytest.approx(step, rel=1e-6)


def test_noise_lies_on_no_grid():
    assert find_grid(np.random.default_rng(0).normal(size=3000)) is None
