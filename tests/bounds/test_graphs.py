"""Random graphs, and graphs whose rounding a runtime can change by fusing or reordering."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neurofuzz.bounds.nodes.base import Interval, ancestry
from neurofuzz.bounds.propagation import BoundPropagation
from tests.bounds.graphs import Builder, assert_contained, lowered, random_boxes

WIDTH = 6
UNARY = "Relu Relu LeakyRelu Abs Neg Tanh Sigmoid Softplus Elu Gelu HardSwish Exp Log Sqrt Floor Round Softmax Sign"


def random_graph(g, rng):
    values = ["x"]
    for _ in range(rng.integers(3, 12)):
        a, b, scale = values[-1], values[rng.integers(len(values))], 10 ** rng.uniform(-2, 1)
        constant = scale * rng.normal(size=WIDTH)
        match rng.integers(9):
            case 0 | 1 | 2:
                value = g("Gemm", a, rng.normal(size=(WIDTH, WIDTH)), constant)
            case 3 | 4:
                value = g(rng.choice(UNARY.split()), a)
            case 5:
                value = g(rng.choice(["Add", "Sub", "Mul", "Div", "Max", "Min"]), a, b)
            case 6:
                value = g(
                    rng.choice(["Add", "Sub", "Mul", "Div", "Max", "Min"]), *[a, constant][:: rng.choice([1, -1])]
                )
            case 7:
                value = g(
                    "Where", g(rng.choice(["Greater", "LessOrEqual"]), a, constant), *[a, b][:: rng.choice([1, -1])]
                )
            case _:
                value = g("Sub", b, g(rng.choice(["ReduceMax", "ReduceMin", "ReduceMean"]), a, [1]))
        values.append(value)
    return values[-1]


@settings(max_examples=150)
@given(st.integers(0, 2**32))
def test_nothing_escapes_the_bounds_of_a_random_graph(seed):
    rng, g = np.random.default_rng(seed), Builder([1, WIDTH])
    output, run = lowered(g, random_graph(g, rng))
    reach = 10 ** rng.uniform(-1, 2)
    assert_contained(output, run, random_boxes(rng, WIDTH, -reach * rng.integers(2), reach), rng)


def test_linear_bounds_are_far_tighter_than_intervals():
    rng, g = np.random.default_rng(0), Builder([1, 3])
    value = g("MatMul", "x", rng.normal(size=(3, 20)))
    for _ in range(4):
        value = g("Gemm", g("Relu", value), rng.normal(size=(20, 20)) / 3, rng.normal(size=20))
    (output, run), boxes = lowered(g, value), random_boxes(rng, 3, -1, 1)
    low, high = assert_contained(output, run, boxes, rng)
    plain = BoundPropagation(ancestry(output.flat), boxes).intervals[output.flat]
    assert (high - low)[3].sum() < (plain.high - plain.low)[3].sum() / 10


def test_every_order_of_summation_is_inside():
    """Large terms that cancel, and small ones that are lost or kept according to the order."""
    terms = np.float32([2**24, -(2**24), *[1] * 30])
    g = Builder([1, len(terms)])
    output, _ = lowered(g, g("MatMul", "x", np.ones((len(terms), 1))))
    point = terms[None].astype(np.float64)
    bounds = BoundPropagation(ancestry(output.flat), Interval(point, point)).intervals[output.flat]
    orders = [np.arange(32), np.r_[0, 2:32, 1], *(np.random.default_rng(i).permutation(32) for i in range(50))]
    sums = {float(np.cumsum(terms[order], dtype=np.float32)[-1]) for order in orders}
    assert {0, 30} <= sums
    assert bounds.low[0, 0] <= min(sums)
    assert max(sums) <= bounds.high[0, 0]


def folded_norm(g, rng):
    convolved = g("Conv", "x", rng.normal(size=(16, 16, 3, 3)), 1e4 * np.ones(16), pads=[1] * 4)
    return g("BatchNormalization", convolved, rng.normal(size=16), np.zeros(16), 1e4 * np.ones(16), rng.random(16))


def folded_chain(g, rng):
    value = g("Conv", "x", rng.normal(size=(16, 16, 3, 3)), pads=[1] * 4)
    for shift in (1e5, -1e5, 3.0):
        value = g("Add", g("Mul", value, 1 + 1e-3 * rng.random((16, 1, 1))), np.full((16, 1, 1), shift))
    return value


def spelt_out_norm(g, rng):
    centred = g("Sub", shifted := g("Add", "x", 300.0), g("ReduceMean", shifted, [-1]))
    deviation = g("Sqrt", g("Add", g("ReduceMean", g("Pow", centred, 2.0), [-1]), 1e-5))
    return g("Add", g("Mul", g("Div", centred, deviation), rng.normal(size=3)), rng.normal(size=3))


def spelt_out_gelu(g, _):
    return g("Mul", g("Mul", "x", g("Add", g("Erf", g("Div", "x", 1.4142099618911743)), 1.0)), 0.5)


def padded_pool(g, _):
    return g("MaxPool", g("Pad", g("Sub", "x", 5.0), [0, 0, 1, 1, 0, 0, 1, 1]), kernel_shape=[2, 2])


@pytest.mark.parametrize("build", [folded_norm, folded_chain, spelt_out_norm, spelt_out_gelu, padded_pool])
def test_fused_operators_stay_inside(build):
    rng, g = np.random.default_rng(0), Builder([1, 16, 3, 3])
    assert_contained(*lowered(g, build(g, rng)), random_boxes(rng, 144, -2, 2), rng)
