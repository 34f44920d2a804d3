"""Recurrent layers, branches, resizing, old opsets and quantised graphs."""

import numpy as np
import onnx
import pytest
from onnx import helper
from onnxruntime import quantization

import neurofuzz as nf
from neurofuzz.bounds import Proofs
from neurofuzz.bounds.nodes.base import Interval, ancestry
from neurofuzz.bounds.precision import Unbounded
from neurofuzz.bounds.propagation import BoundPropagation
from neurofuzz.bounds.reduced.forward_patches import PatchPropagation
from tests.bounds.graphs import Builder, assert_contained, assert_tight_on_a_point, lowered, onnx_target, random_boxes

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
RNG = np.random.default_rng


def recurrent(g, x, op, inputs=2, hidden=3, sides=1, first=(), scale=1.0, **attributes):
    shapes = [(GATES[op] * hidden, inputs), (GATES[op] * hidden, hidden), (2 * GATES[op] * hidden,)]
    weights = [scale * RNG(place).normal(size=(sides, *shape)) for place, shape in enumerate(shapes)]
    return g(op, x, *weights, *first, outputs=3 if op == "LSTM" else 2, hidden_size=hidden, **attributes)


def assert_sound_and_tight(g, result, low=-3, high=3, tolerance=2e-3):
    boxes = random_boxes(RNG(0), int(np.prod(g.shape)), low, high)
    assert_tight_on_a_point(*assert_contained(*lowered(g, result), boxes, RNG(1)), tolerance)


@pytest.mark.parametrize(
    ("op", "output", "settings"),
    [
        ("RNN", 0, {"activations": ["Relu"], "direction": "reverse"}),
        ("GRU", 0, {"sides": 2, "direction": "bidirectional"}),
        ("GRU", 1, {"linear_before_reset": 1, "first": ("", RNG(5).normal(size=(1, 2, 3)))}),
        ("LSTM", 0, {"sides": 2, "direction": "bidirectional"}),
        ("LSTM", 1, {"scale": 3.0, "direction": "reverse"}),
        ("LSTM", 2, {"first": ("", *RNG(5).normal(size=(2, 1, 2, 3)), RNG(6).normal(size=(1, 9)))}),
    ],
)
def test_recurrent_layers(op, output, settings):
    g = Builder((3, 2, 2))
    assert_sound_and_tight(g, recurrent(g, "x", op, **settings)[output], tolerance=1e-2)


@pytest.mark.parametrize("op", ["GRU", "LSTM"])
def test_the_state_of_a_long_sequence_stays_within_one(tmp_path, op):
    def build(g):
        frames = g("Transpose", g("Reshape", "x", [-1, 20, 2]), perm=[1, 0, 2])
        return g("Mul", g("Reshape", recurrent(g, frames, op, scale=3.0)[1], [-1, 3]), 100.0)

    limits = {"kept": "y <= 100.1 uA", "broken": "y <= 50 uA"}
    proofs = Proofs(onnx_target(tmp_path, build, limits, 40), is_quick=False)
    assert [proofs.is_proved(index) for index in range(3)] == [True, False, True]


def test_sequences_that_end_early_have_no_bound():
    g = Builder((3, 2, 2))
    assert isinstance(lowered(g, recurrent(g, "x", "GRU", first=[np.array([3, 2], np.int32)])[0])[0], Unbounded)


def branch(g, condition):
    def body(op):
        nodes = [helper.make_node(op, ["x"], ["inner"]), helper.make_node("Add", ["inner", "x"], [op])]
        return helper.make_graph(nodes, op, [], [helper.make_tensor_value_info(op, onnx.TensorProto.FLOAT, None)])

    return g("If", condition, then_branch=body("Relu"), else_branch=body("Neg"))


@pytest.mark.parametrize("axis", [1, 0])
def test_a_branch_may_read_any_length_but_the_batch_size(tmp_path, axis):
    def build(g):
        return branch(g, g("Less", g("Gather", g("Shape", "x"), np.array(axis)), np.array(1000)))

    proofs = Proofs(onnx_target(tmp_path, build, {"kept": "y <= 2.001", "broken": "y <= 1.9"}, unit="1"))
    assert [proofs.is_proved(0), proofs.is_proved(1)] == [axis == 1, False]


def test_a_branch_on_the_input_has_no_bound():
    g = Builder((1,))
    assert "condition of an If varies" in str(lowered(g, branch(g, g("Greater", "x", 0.0)))[0])


def test_a_loop_over_constants_is_folded():
    g, types = Builder((2,)), onnx.TensorProto
    ports = [("trip", types.INT64, []), ("on", types.BOOL, []), ("v", types.FLOAT, [2])]
    ports += [("next", types.BOOL, []), ("w", types.FLOAT, [2])]
    ports = [helper.make_tensor_value_info(*each) for each in ports]
    nodes = [helper.make_node("Identity", ["on"], ["next"]), helper.make_node("Tan", ["v"], ["w"])]
    body = helper.make_graph(nodes, "body", ports[:3], ports[3:])
    assert_sound_and_tight(g, g("Add", "x", g("Loop", np.array(3), np.array(True), [0.1, 0.7], body=body)))


@pytest.mark.parametrize("mode", ["half_pixel", "align_corners", "asymmetric", "pytorch_half_pixel"])
@pytest.mark.parametrize("size", [(7, 9), (2, 3), (1, 5)])
def test_linear_resizing(mode, size):
    g = Builder((1, 2, 4, 5))
    assert_sound_and_tight(
        g, g("Resize", "x", "", "", [1, 2, *size], mode="linear", coordinate_transformation_mode=mode)
    )


@pytest.mark.parametrize(
    ("opset", "build"),
    [
        (9, lambda g: g("Pad", "x", pads=[0, 0, 1, 2, 0, 0, 0, 1], value=0.5)),
        (10, lambda g: g("Pad", "x", pads=[0, 0, 1, 1] * 2, mode="reflect")),
        (7, lambda g: g("Upsample", "x", scales=[1.0, 1.0, 2.0, 3.0])),
        (9, lambda g: g("Upsample", "x", [1.0, 1.0, 2.0, 1.5], mode="linear")),
        (10, lambda g: g("Resize", "x", [1.0, 1.0, 2.0, 1.5], mode="linear")),
        (9, lambda g: g("Slice", "x", starts=[1], ends=[3], axes=[2])),
        (10, lambda g: g("ThresholdedRelu", "x", alpha=0.5)),
    ],
)
def test_operators_of_old_opsets(opset, build):
    g = Builder((1, 2, 4, 5), opset=opset)
    assert_sound_and_tight(g, build(g))


def test_a_linear_resize_between_convolutions_is_bounded_as_it_is_optimised(tmp_path):
    def build(g):
        wide = g("Conv", g("Reshape", "x", [-1, 1, 3, 3]), RNG(0).random((16, 1, 1, 1)))
        large = g("Resize", wide, "", [1.0, 1.0, 2.0, 2.0], mode="linear")
        return g("Flatten", g("Conv", large, RNG(1).random((16, 16, 1, 1))))

    top = (
        onnx_target(tmp_path, build, "y <= 1", 9, unit="1")
        .evaluate(np.ones((1, 9), np.float32))
        .outputs["output"]
        .max()
    )
    proofs = Proofs(onnx_target(tmp_path, build, {"a": f"y <= {top * 1.001}", "b": f"y <= {top * 0.999}"}, 9, unit="1"))
    assert [proofs.is_proved(0), proofs.is_proved(1)] == [True, False]


@pytest.mark.parametrize("seed", range(4))
def test_patches_hold_every_value_of_a_stack_of_convolutions_and_beat_intervals(seed):
    g, rng = Builder((1, 2, 7, 6)), RNG(seed)
    first = g("Conv", "x", rng.normal(size=(3, 2, 3, 2)), rng.normal(size=3), strides=[2, 1], pads=[1, 0, 2, 1])
    second = g("Conv", g("LeakyRelu", first, alpha=0.2), rng.normal(size=(3, 3, 3, 3)), pads=[1] * 4)
    joined = g("Relu", g("Mul", g("Add", second, first), rng.normal(size=(3, 1, 1))))
    output, run = lowered(g, g("ConvTranspose", joined, rng.normal(size=(3, 2, 2, 3)), strides=[2, 2], pads=[0, 1] * 2))
    nodes, centre, reach = ancestry(output.flat), rng.random((1, 84)), 10.0 ** -(1 + seed)
    box = Interval(*(np.float32(centre + side * reach).astype(np.float64) for side in (-1, 1)))
    plain, lines = BoundPropagation(nodes, box).intervals[output.flat], BoundPropagation(nodes, box, 1e10)
    patched, elements = PatchPropagation(nodes, box).intervals[output.flat], np.arange(output.flat.size)
    slopes = lines.lines(output.flat, elements * 0, elements, np.ones(len(elements))).slopes
    for corner in np.where(np.vstack([slopes > 0, slopes < 0]), box.high, box.low):
        assert patched.holds(run(corner).reshape(1, -1)).all()
    assert (patched.high - patched.low).sum() < 0.7 * (plain.high - plain.low).sum()


def test_pairs_of_products_may_saturate():
    """Without VNNI, onnxruntime gives 32,767 for each pair here. With it, the sum is exact."""
    g = Builder((1, 4))
    output, run = lowered(g, g("MatMulInteger", g("QuantizeLinear", "x", 1.0), np.full((4, 1), 127, np.int8)))
    low, high = assert_contained(output, run, random_boxes(RNG(0), 4, 254.9, 255), RNG(0))
    assert low[-1] <= 2 * 32767
    assert high[-1] >= 4 * 255 * 127


@pytest.mark.parametrize("levels", ["QInt8", "QUInt8"])
@pytest.mark.parametrize(("form", "kinds"), [("QDQ", None), ("QDQ", ["Gemm", "MatMul"]), ("QOperator", None)])
def test_the_cap_of_a_quantised_encoder_is_proved(tmp_path, form, kinds, levels):
    def build(g):
        picture = g("Relu", g("Conv", g("Reshape", "x", [-1, 1, 4, 4]), RNG(0).normal(size=(4, 1, 3, 3)), np.ones(4)))
        hidden = g("LeakyRelu", g("Gemm", g("Flatten", picture), RNG(1).normal(size=(16, 8)), np.ones(8)))
        last = g("MatMul", hidden, RNG(2).normal(size=(8, 3)))
        return g("Min", g("Mul", g("Where", g("Greater", last, 20.0), last, g("Softplus", last)), 10.0), 90.0)

    class Calibration(quantization.CalibrationDataReader):
        batches = iter([{"x": RNG(0).random((64, 16), np.float32)}])

        def get_next(self):
            return next(self.batches, None)

    spec = onnx_target(tmp_path, build, {"cap": "y <= 95 uA", "low": "y <= 80 uA", "sign": "y >= -1 uA"}, 16).spec
    settings = {"quant_format": quantization.QuantFormat[form], "activation_type": quantization.QuantType[levels]}
    quantization.quantize_static(
        spec.model.path, tmp_path / "int8.onnx", Calibration(), op_types_to_quantize=kinds, **settings
    )
    target = nf.load(
        spec.model_dump(exclude_unset=True, by_alias=True) | {"model": {"path": str(tmp_path / "int8.onnx")}}
    )
    proofs = Proofs(target, is_quick=False)
    assert [proofs.is_proved(index) for index in range(4)] == [True, False, True, True]
