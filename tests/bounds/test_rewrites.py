"""A proof holds for the ONNX graph as it is written, and for what onnxruntime really runs."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import neurofuzz as nf
from neurofuzz.bounds import Proofs
from neurofuzz.bounds.nodes import smooth
from neurofuzz.graph.operator_table import OPERATORS
from tests.bounds.graphs import Builder, assert_contained, lowered, onnx_target, random_boxes

SPOT = np.float32([[0.3125, 0.6875]])
SIGNALS = {"y": {"from": "output", "unit": "1"}}


def spike(g):
    """(batch, 1): 1 at SPOT, and 0 wherever a probe looks."""
    distance = g("ReduceSum", g("Abs", g("Sub", "x", SPOT.astype(float))), [1])
    return g("Relu", g("Sub", 1.0, g("Mul", distance, 1e4)))


def load(folder, g, result, limit, model=None, **x):
    onnx.save(g.model(result), folder / "model.onnx")
    inputs = {"x": {"shape": list(g.shape[1:]), "range": [0, 1], **x}}
    keys = {"model": {"path": str(folder / "model.onnx"), **(model or {})}, "inputs": inputs}
    return nf.load(keys | {"signals": SIGNALS, "limits": {"limit": limit}})


@pytest.mark.parametrize(("dtype", "reach"), [(np.float16, 100.0), (np.float64, 800.0)])
def test_a_softplus_that_may_overflow_is_not_proved_finite(tmp_path, dtype, reach):
    for height, is_proved in ((reach, False), (5.0, True)):
        g = Builder(["batch", 2], dtype, opset=18)
        target = load(tmp_path, g, g("Softplus", g("Mul", spike(g), height)), "y >= 0")
        assert Proofs(target).is_proved(1) == is_proved


def transposed_product(g):
    """As written, the 900 meets a zero. onnxruntime 1.32 forgets the Transpose, and gives it."""
    matrix = g("Mul", g("Unsqueeze", spike(g), [2]), [[0.0, 900.0], [0.0, 0.0]])
    return g("MatMul", g("Transpose", matrix, perm=[0, 2, 1]), [0.0, 1.0])


def fourth_power_norm(g):
    """The optimiser takes this for a layer norm, whatever the power."""
    x = g("Mul", g("Add", spike(g), 1e-3), [-30.0, 30.0])
    centred = g("Sub", x, g("ReduceMean", x, [-1]))
    deviation = g("Sqrt", g("Add", g("ReduceMean", g("Pow", centred, 4.0), [-1]), 100.0))
    return g("Add", g("Mul", g("Div", centred, deviation), [500.0, 500.0]), [0.0, 0.0])


@pytest.mark.parametrize("build", [transposed_product, fourth_power_norm])
def test_a_limit_that_the_rewritten_graph_breaks_is_not_proved(tmp_path, build):
    g, at_the_spot = Builder(["batch", 2]), {"range": None, "low": SPOT[0].tolist(), "high": (SPOT[0] + 1e-6).tolist()}
    result = build(g)
    for space in ({}, at_the_spot):
        target = load(tmp_path, g, result, "y <= 150", **space)
        assert Proofs(target).is_proved(0) <= (not target.evaluate(SPOT).violating.any())


def test_a_rewrite_that_only_the_users_own_session_makes_counts(tmp_path):
    g = Builder(["batch", 2])
    result = transposed_product(g)
    is_broken = load(tmp_path, g, result, "y <= 150").evaluate(SPOT).violating.any()
    target = load(tmp_path, g, result, "y <= 150", {"outputs": [g.nodes[-2].output[0]]})
    assert not target.evaluate(SPOT).violating.any()
    assert Proofs(target).is_proved(0) <= (not is_broken)


@pytest.mark.parametrize(("folds", "graphs"), [(False, 1), (True, 2)])
def test_a_rewritten_graph_is_bounded_apart_only_if_it_computes_otherwise(tmp_path, folds, graphs):
    g, rng = Builder(["batch", 1, 6, 6]), np.random.default_rng(0)
    y = g("Relu", g("Conv", "x", rng.normal(size=(20, 1, 3, 3)), rng.normal(size=20)))
    y = g("Conv", y, rng.normal(size=(3, 20, 3, 3)))
    y = g("Mul", y, rng.normal(size=(3, 1, 1))) if folds else y
    y = g("Add", g("MatMul", g("Flatten", y), rng.normal(size=(12, 5))), rng.normal(size=5))
    proofs = Proofs(load(tmp_path, g, g("Sigmoid", y), "y <= 1"))
    assert proofs.is_proved(0), proofs.obstacle(0)
    assert proofs.goals[0].gaps.size == 5 * graphs


def test_a_kernel_that_strays_from_its_rule_proves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(OPERATORS["AveragePool"], "bound", OPERATORS["MaxPool"].bound)
    g = Builder(["batch", 2])
    pooled = g("AveragePool", g("Unsqueeze", g("Mul", spike(g), [0.0, -900.0]), [1]), kernel_shape=[2])
    assert "does not compute what the graph says" in Proofs(load(tmp_path, g, pooled, "y >= -150")).obstacle(0)


def rows(g):
    return g("Shape", "x", end=1)


def raw(g):
    return g("Mul", spike(g), 900.0)


BY_BATCH = {
    "one size": lambda g: g("Where", g("Equal", rows(g), [37]), raw(g), 1.0),
    "size as a number": lambda g: g("Mul", raw(g), g("Cast", g("Div", rows(g), [64]), to=TensorProto.FLOAT)),
    "size as an index": lambda g: g("Gather", g("Mul", raw(g), [0.0, 1.0]), g("Div", rows(g), [64]), axis=1),
    "later rows": lambda g: g(
        "Concat", g("Min", g("Slice", raw(g), [0], [64]), 1.0), g("Slice", raw(g), [64], [2**40]), axis=0
    ),
}


@pytest.mark.parametrize("case", BY_BATCH)
def test_a_graph_that_is_safe_only_in_some_batches_is_not_proved(tmp_path, case):
    proofs = Proofs(onnx_target(tmp_path, BY_BATCH[case], "y <= 150 uA", 2))
    assert not proofs.is_proved(0)
    assert "batch" in proofs.obstacle(0)


def test_a_batch_size_that_only_gives_shapes_is_no_obstacle(tmp_path):
    def build(g):
        width = g("Cast", g("Gather", g("Shape", "x"), [1]), to=TensorProto.FLOAT)
        return g("Div", g("Reshape", "x", g("Concat", rows(g), [2, 2], axis=0)), width)

    assert Proofs(onnx_target(tmp_path, build, "y <= 0.26 uA")).is_proved(0)


@pytest.mark.parametrize("op", ["Clip", "MaxPool"])
def test_a_kernel_may_turn_an_infinity_into_a_number(op):
    g, rng = Builder([1, 1, 2, 2]), np.random.default_rng(0)
    y = g("Add", "x", -np.inf)
    result = g(op, y, "", 1.0) if op == "Clip" else g(op, y, kernel_shape=[2, 2])
    assert_contained(*lowered(g, result), random_boxes(rng, 4, -1, 1), rng)


@pytest.mark.parametrize(
    ("build", "dtype", "low", "high"),
    [
        (lambda g: g("Mul", "x", g("Abs", "x")), np.float16, 200, 400),
        (lambda g: g("Gemm", "x", np.ones((4, 2)), alpha=1e-20), np.float32, 1e38, 3e38),
        (lambda g: g("Div", "x", g("Sqrt", g("Mul", "x", "x"))), np.float64, 1e152, 1e154),
        (lambda g: g("Reciprocal", g("Sqrt", g("Mul", "x", 1e8))), np.float64, 1e298, 1e300),
    ],
)
def test_huge_values_stay_inside(build, dtype, low, high):
    g, rng = Builder([1, 4], dtype), np.random.default_rng(0)
    assert_contained(*lowered(g, build(g)), random_boxes(rng, 4, low, high, dtype), rng)


@pytest.mark.parametrize("op", ["Selu", "HardSigmoid", "HardSwish"])
def test_constants_in_double_precision_are_single_ones(op):
    g, rng = Builder([1, 8], np.float64, opset=18), np.random.default_rng(0)
    assert_contained(*lowered(g, g(op, "x")), random_boxes(rng, 8, -3, 3, np.float64), rng)


@pytest.mark.parametrize(("machine", "is_signed"), [("x86_64", False), ("AMD64", False), ("arm64", True)])
def test_a_sigmoid_may_be_negative_on_arm(machine, is_signed):
    assert (smooth.onnx_sigmoid(machine).least <= -6e-8) == is_signed


def test_a_model_without_a_batch_axis_is_bounded_whole(tmp_path):
    g = Builder([6, 10])
    result = g("Mul", "x", 100.0)
    for total, is_proved in ((4000, False), (6001, True)):
        assert Proofs(load(tmp_path, g, result, f"sum(y) <= {total}", shape=[6, 10])).is_proved(0) == is_proved


def test_an_open_physical_limit_says_why(tmp_path):
    signals = {"y": {"from": "output", "unit": "Hz"}}
    target = onnx_target(tmp_path, lambda g: g("Sub", 1.0, raw(g)), "y <= 2 Hz", 2, signals=signals)
    assert Proofs(target).obstacle(2) == "the bounds can't rule out a negative frequency or duration"
