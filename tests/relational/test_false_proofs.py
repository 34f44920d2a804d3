"""Graphs that look safe on the inputs that they are traced with, and that onnxruntime shows to be unsafe."""

import numpy as np
import onnx
import onnxruntime
import pytest

import neurofuzz as nf
from neurofuzz.limiter import limit
from neurofuzz.relational import onnx_shapes, prove_limits

# True for the first element, and for the others only very near 0.37.
RARE = """
    centre = Constant<value = float {0.37}>()
    width = Constant<value = float[1, 8] {9, 1e-4, 1e-4, 1e-4, 1e-4, 1e-4, 1e-4, 1e-4}>()
    gap = Sub(x, centre)  size = Abs(gap)  mask = Less(size, width)
    zeros = Constant<value = float[1, 8] {0, 0, 0, 0, 0, 0, 0, 0}>()
"""
KEPT = "kept = GatherElements<axis = 1>(x, places)  y = ScatterElements<axis = 1>(zeros, places, kept)"
NONZERO = RARE + "flat = Constant<value = int64[1] {8}>()  line = Reshape(mask, flat)  found = NonZero(line)"
FEW, NEAR = "count(a > 0.1 uA) <= 2", np.full((1, 8), 0.37, np.float32)


def holds(folder, ports, body, text, x, model=None):
    """Whether the limit is proved, and the model's file."""
    path = folder / "model.onnx"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> g {ports} {{ {body} }}'), path)
    keys = {"inputs": {"x": x}, "signals": {"a": {"from": "y", "unit": "uA"}}, "limits": {"own": text}}
    target = nf.load(keys | {"model": {"path": path, **(model or {})}})
    proof = prove_limits(target, explains=False).get("own")
    return bool(proof and proof.holds), target


def output(folder, x):
    return onnxruntime.InferenceSession(folder / "model.onnx").run(None, {"x": x})[0]


@pytest.mark.parametrize(
    "places",
    [
        NONZERO + " row = Constant<value = int64[2] {1, -1}>()  places = Reshape(found, row)",
        NONZERO + " rows = Constant<value = int64[2] {-1, 1}>()  tall = Reshape(found, rows)  places = Transpose(tall)",
        RARE
        + """ones = Cast<to = 7>(mask)  count = ReduceSum<keepdims = 0>(ones)
        first = Constant<value = int64 {0}>()  step = Constant<value = int64 {1}>()  run = Range(first, count, step)
        axis = Constant<value = int64[1] {0}>()  places = Unsqueeze(run, axis)""",
    ],
)
def test_a_number_of_places_that_depends_on_the_input(tmp_path, places):
    ports = "(float[1, 8] x) => (float[1, 8] y)"
    assert not holds(tmp_path, ports, f"{places} {KEPT}", FEW, {"shape": [8], "range": [0, 1]})[0]
    assert (output(tmp_path, NEAR) > 0.1).sum() == 8


def test_the_operators_that_set_shapes_exist():
    assert all(map(onnx.defs.has, {*onnx_shapes._SHAPED_BY, *onnx_shapes._ELEMENTWISE}))


def test_a_limiter_behind_a_branch_is_still_proved(tmp_path):
    body = """
        total = ReduceSum<keepdims = 0>(x)  two = Constant<value = float {2}>()  is_bright = Greater(total, two)
        y = If(is_bright) <
            then_branch = a () => (float[1, 8] high) { high = Exp(x) },
            else_branch = b () => (float[1, 8] low) { low = Identity(x) }>
    """
    ports, x = "(float[1, 8] x) => (float[1, 8] y)", {"shape": [8], "range": [0, 1]}
    is_proved, target = holds(tmp_path, ports, body, "a <= 2 uA and sum(a) <= 9 uA and count(a > 1 uA) <= 3", x)
    assert not is_proved and limit(target, tmp_path / "limited", tests=200, report=False).summary.proved


def test_an_output_whose_first_axis_is_not_time(tmp_path):
    body = """
        gain = Constant<value = float {100}>()  caps = Constant<value = float[3] {10, 100, 100}>()
        scaled = Mul(x, gain)  capped = Min(scaled, caps)  y = Transpose(capped)
    """
    ports, x = "(float[b, 3] x) => (float[3, b] y)", {"shape": [5, 3], "range": [0, 1], "layout": "TC"}
    assert not holds(tmp_path, ports, body, "a <= 10 uA", x, {"per_frame": True})[0]
    assert output(tmp_path, np.ones((1, 3), np.float32)).max() == 100


def test_a_choice_between_ones_is_not_read_as_its_opposite(tmp_path):
    body = """
        one = Constant<value = float {1}>()  zero = Constant<value = float {0}>()  cap = Constant<value = float {5}>()
        big = Greater(x, one)  least = Min(x, one)  unit = Where(big, least, one)
        is_safe = LessOrEqual(x, cap)  gate = Where(is_safe, unit, zero)  on = Greater(gate, zero)
        y = Where(on, zero, x)
    """
    ports = "(float[b, 8] x) => (float[b, 8] y)"
    assert not holds(tmp_path, ports, body, "a <= 5 uA", {"shape": [8], "range": [0, 100]})[0]
    assert output(tmp_path, np.full((1, 8), 100, np.float32)).max() == 100


def test_a_gain_that_changes_only_from_the_third_row_on(tmp_path):
    body = """
        start = Constant<value = int64[1] {2}>()  end = Constant<value = int64[1] {1000000}>()
        rest = Slice(x, start, end)  length = Shape<end = 1>(rest)  more = Cast<to = 1>(length)
        one = Constant<value = float {1}>()  zero = Constant<value = float {0}>()  large = Add(more, one)
        centre = Constant<value = float {0.37}>()  is_rare = Equal(x, centre)  gain = Where(is_rare, large, one)
        clipped = Clip(x, zero, one)  y = Mul(clipped, gain)
    """
    ports = "(float[b, 8] x) => (float[b, 8] y)"
    assert not holds(tmp_path, ports, body, "a <= 1 uA", {"shape": [8], "range": [0, 1]})[0]
    assert output(tmp_path, NEAR.repeat(8, 0)).max() > 2
