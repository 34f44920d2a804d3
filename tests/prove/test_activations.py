"""With the search turned off, splitting activations proves what holds and never what an input breaks."""

from functools import partial

import numpy as np
import pytest

from neurofuzz.bounds import Proofs, regions
from neurofuzz.bounds.reduced.reduction import Reduction
from neurofuzz.prove import prove
from neurofuzz.prove.prover import Prover
from neurofuzz.report import wording
from tests.bounds.graphs import onnx_target

INPUTS, BOX = 36, {"range": [0.4, 0.6]}
# Each is broken where this function of the outputs is at or over the bound.
LIMITS = {
    "y[0] < {}": lambda y: y[:, 0],
    "y < {}": lambda y: y.max(1),
    "y[0] < {0} or y[1] < {0}": lambda y: y[:, :2].min(1),
    "not (y[0] >= {0} and y[1] >= {0} or y[2] - y[1] >= {0})": lambda y: np.maximum(y[:, :2].min(1), y[:, 2] - y[:, 1]),
}


def dense(g, spread=0.15):
    rng, value = np.random.default_rng(0), g("Mul", g("Sub", "x", 0.5), spread)
    for inputs, finish in ((INPUTS, "Relu"), (10, "LeakyRelu"), (10, "Abs")):
        value = g(finish, g("Gemm", value, 2 * rng.normal(size=(inputs, 10)) / inputs**0.5, rng.normal(size=10) / 5))
    return g("MatMul", g("Min", value, 1.5), rng.normal(size=(10, 3)))


def convolutional(g):
    rng, value = np.random.default_rng(1), g("Reshape", g("Sub", "x", 0.5), [-1, 1, 6, 6])
    value = g("Relu", g("Conv", value, rng.normal(size=(2, 1, 3, 3)), [0.5, -0.4], strides=[2, 2], pads=[1] * 4))
    value = g("Add", value, g("Conv", value, rng.normal(size=(2, 1, 3, 3)) / 3, group=2, pads=[1] * 4))
    return g("MatMul", g("Flatten", g("MaxPool", g("Relu", value), kernel_shape=[2, 2])), rng.normal(size=(8, 3)))


def worst_found(target, measure):
    """The highest value met by signed steps along finite differences, which share no code with the bounds."""
    x, best = np.random.default_rng(0).uniform(0.4, 0.6, (40, 1, INPUTS)), -np.inf
    for step in np.geomspace(0.1, 0.001, 30):
        near = (x + 1e-3 * np.eye(INPUTS + 1, INPUTS)).reshape(-1, INPUTS).astype(np.float32)
        values = measure(target.evaluate(near).outputs["output"].astype(np.float64)).reshape(len(x), 1, -1)
        best = max(best, values[..., -1].max())
        x = (x + step * np.sign(values[..., :-1] - values[..., -1:])).clip(0.40001, 0.59999)
    return best


def bounds_alone(target, steps):
    proofs = Proofs(target)
    prover = Prover(target, proofs, 1e10)
    for _ in range(steps):
        prover.step([0])
    return proofs


@pytest.mark.parametrize("network", [dense, convolutional])
@pytest.mark.parametrize("limit", LIMITS)
def test_a_limit_is_proved_past_its_worst_and_never_short_of_it(tmp_path, network, limit):
    def target(bound):
        return onnx_target(tmp_path, network, limit.format(f"({bound})"), INPUTS, unit="1", x=BOX)

    worst = worst_found(target(0), LIMITS[limit])
    short = bounds_alone(target(worst - 1e-3), 10)
    assert not short.is_proved(0)
    assert short.of(0).max() >= 0.99e-3 / abs(worst - 1e-3)
    quick = worst + abs(worst) * Proofs(target(worst)).of(0).max()
    assert bounds_alone(target(worst + 0.4 * (quick - worst)), 60).is_proved(0)


def test_any_multipliers_give_a_sound_bound(tmp_path):
    target, rng = onnx_target(tmp_path, convolutional, "y <= 0", INPUTS, unit="1", x=BOX), np.random.default_rng(0)
    goal = Proofs(target).goals[0]
    network, _ = Reduction(goal.nodes, regions.cover(target, 1).box, 1e10, 2).network_to(goal.gaps, np.array([0]))
    weights = np.eye(len(network))[:, [-1] * 50]
    multipliers = weights + rng.normal(size=weights.shape) * np.geomspace(1e-4, 1e3, 50)
    multipliers[0, :2] = np.nan, np.inf
    bounds = network.highest(weights, multipliers, network.low[:, None], network.high[:, None])
    assert bounds.min() >= worst_found(target, LIMITS["y[0] < {}"])
    assert np.isfinite(bounds[2:]).all()


def test_prove_branches_on_activations_and_gives_the_same_proof_again(tmp_path):
    harder = partial(dense, spread=0.3)
    worst = worst_found(onnx_target(tmp_path, harder, "y <= 0", INPUTS, unit="1", x=BOX), LIMITS["y[0] < {}"])
    target = onnx_target(tmp_path, harder, f"y[0] <= {worst + 0.05}", INPUTS, unit="1", x=BOX)
    first, second = (prove(target, out=tmp_path / name, time=120, report=False).summary for name in "ab")
    assert (first.exit_code, first.limits["limit"].proof.method) == (0, "branch and bound")
    assert (first.tests, first.limits) == (second.tests, second.limits)


@pytest.mark.parametrize(
    ("limit", "shown"), [("y <= 2", "no useful bound"), ("y >= -2", "no useful bound"), ("y <= 200", "at most 5")]
)
def test_a_bound_far_past_the_limit_is_not_given_as_a_figure(tmp_path, limit, shown):
    def build(g):
        """Under 0.1, which bounds on a sine can't tell."""
        return g(
            "Add", g("Mul", g("Sub", *(g("Sin", g("Mul", "x", 9.0)) for _ in range(2))), 500.0), g("Mul", "x", 0.1)
        )

    target = onnx_target(tmp_path, build, limit, 40, unit="1")
    run = prove(target, out=tmp_path / "run", tests=1100, time=20)
    assert wording.proven(run.summary.limits["limit"]).startswith(shown)
    assert shown in (tmp_path / "run" / "report.html").read_text()
