"""Branch and bound never closes a box that holds a violation, and closes the rest."""

import itertools

import numpy as np
import pytest

from neurofuzz.bounds import Proofs
from neurofuzz.prove.branching import BranchAndBound
from neurofuzz.prove.root_bounds import RootBounds
from tests.bounds.graphs import onnx_target

GRID = np.array(list(itertools.product(np.linspace(0, 1, 201), repeat=2)), np.float32)
# Each is broken where this function of the outputs is at or over the bound.
LIMITS = {
    "y[0] < {}": lambda y: y[:, 0],
    "y < {}": lambda y: y.max(1),
    "y[0] < {0} or y[1] < {0} or y[2] < {0}": lambda y: y.min(1),
    "not (y[0] >= {0} and y[1] >= {0} or y[2] - y[1] >= {0})": lambda y: np.maximum(y[:, :2].min(1), y[:, 2] - y[:, 1]),
    "count(y >= {}) <= 1": lambda y: np.median(y, 1),
    "y[0] * y[1] - abs(y[2]) < {}": lambda y: y[:, 0] * y[:, 1] - abs(y[:, 2]),
}


def network(seed):
    def build(g):
        rng, value = np.random.default_rng(seed), g("Sub", "x", 0.5)
        for inputs, activation in ((2, "Relu"), (12, ("Relu", "Tanh", "LeakyRelu")[seed % 3])):
            value = g(
                activation, g("Gemm", value, 3 * rng.normal(size=(inputs, 12)) / inputs**0.5, rng.normal(size=12))
            )
        return g("MatMul", value, rng.normal(size=(12, 3)))

    return build


def branch(target, steps, memory=1e8):
    proofs = Proofs(target)
    survey = RootBounds(target, proofs, 1e9)
    while not survey.is_over:
        survey.step([0])
    branching = BranchAndBound(target.space, survey, 0, memory)
    for _ in range(steps):
        if not branching.is_over:
            branching.step()
    return proofs, branching


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("limit", LIMITS)
def test_a_limit_is_proved_just_past_its_worst_and_never_short_of_it(tmp_path, limit, seed):
    def target(bound):
        return onnx_target(tmp_path, network(seed), limit.format(f"({bound})"), 2, unit="1")

    values = LIMITS[limit](target(0).evaluate(GRID).outputs["output"].astype(np.float64))
    worst, spread = values.max(), np.ptp(values)
    broken = target(worst - 1e-4 * spread)
    proofs, branching = branch(broken, 14)
    assert not proofs.is_proved(0)
    boxes, point = branching.frontier.waiting, GRID[values.argmax()]
    assert ((boxes.low <= point) & (point <= boxes.high)).all(1).any()
    assert branch(target(worst + 0.03 * spread), 40)[0].is_proved(0)


def test_boxes_that_there_is_no_room_for_stay_open(tmp_path):
    probe = onnx_target(tmp_path, network(0), "y[0] < 0", 2, unit="1")
    highest = probe.evaluate(GRID).outputs["output"][:, 0].max()
    target = onnx_target(tmp_path, network(0), f"y[0] < {highest - 1}", 2, unit="1")
    proofs, branching = branch(target, 30, memory=0)
    assert branching.frontier.capacity == 8
    assert proofs.of(0)[0] >= 1 / abs(highest - 1)


def test_a_violation_on_a_single_number_is_not_split_away(tmp_path):
    target = onnx_target(
        tmp_path, lambda g: g("Identity", "x"), {"tie": {"holds": "y != 0.375", "exact": True}}, 1, unit="1"
    )
    proofs, branching = branch(target, 100)
    assert branching.is_over
    assert not proofs.is_proved(0)


def test_a_divisor_is_cleared_by_splitting(tmp_path):
    def quotient(g):
        return g("Div", 1.0, g("Add", g("Mul", "x", g("Sub", "x", 1.0)), 0.26))

    target = onnx_target(tmp_path, quotient, "y <= 101", 1, unit="1")
    assert not Proofs(target).is_proved(0)
    assert branch(target, 30)[0].is_proved(0)
