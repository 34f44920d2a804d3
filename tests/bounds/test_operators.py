"""No value that onnxruntime computes escapes the bounds of its operator."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from neurofuzz.bounds.lowering.onnx_quantised import QUANTISED
from neurofuzz.bounds.lowering.onnx_recurrent import RECURRENT
from neurofuzz.bounds.nodes.base import Interval, ancestry
from neurofuzz.bounds.precision import Unbounded
from neurofuzz.bounds.propagation import BoundPropagation
from neurofuzz.graph.operator_table import OPERATORS
from tests.bounds.graphs import Builder, assert_contained, assert_tight_on_a_point, lowered, random_boxes

SHAPE = (1, 4, 4, 5)


def w(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def other(g):
    """A second tensor that varies."""
    return g("MatMul", "x", w(5, 5))


def positive(g):
    return g("Add", g("Abs", "x"), 0.01)


def as_float(g, value):
    return g("Cast", value, to=TensorProto.FLOAT)


UNARY = """Identity Dropout Neg Abs Sign Floor Ceil Round Sin Cos Exp Softplus Sigmoid Tanh Erf Atan Softsign Relu
LeakyRelu Elu Selu Celu HardSigmoid HardSwish Mish Gelu Softmax LogSoftmax GlobalAveragePool GlobalMaxPool Flatten
Transpose Squeeze"""
REDUCTIONS = "ReduceSum ReduceMean ReduceMax ReduceMin ReduceL1 ReduceL2 ReduceSumSquare"
ARITHMETIC, COMPARISONS = "Add Sub Mul Max Min Sum Mean", "Greater GreaterOrEqual Less LessOrEqual Equal"
INDICES = np.random.default_rng(0).integers(4, size=(1, 2, 4, 5))

CASES = {
    **{op: lambda g, op=op: g(op, "x") for op in UNARY.split()},
    **{op: lambda g, op=op: g(op, positive(g)) for op in ("Log", "Sqrt", "Reciprocal")},
    **{f"{op} all": lambda g, op=op: g(op, "x", keepdims=0) for op in REDUCTIONS.split()},
    **{f"{op} some": lambda g, op=op: g(op, other(g), [1, -1]) for op in REDUCTIONS.split()},
    **{f"{op} varying": lambda g, op=op: g(op, "x", other(g)) for op in ARITHMETIC.split()},
    **{f"{op} constant": lambda g, op=op: g(op, w(4, 1, 5), "x") for op in ARITHMETIC.split()},
    **{op: lambda g, op=op: as_float(g, g(op, g("Round", "x"), g("Round", other(g)))) for op in COMPARISONS.split()},
    **{f"Pow {n}": lambda g, n=n: g("Pow", "x", float(n)) for n in (1, 2, 3, 4)},
    **{f"Pow {n}": lambda g, n=n: g("Pow", positive(g), n) for n in (-2.0, -0.5, 0.3, 2.2)},
    **{op: lambda g, op=op: g(op, other(g), axis=-1) for op in ("ArgMax", "ArgMin")},
    **{op: lambda g, op=op: g(op, g("Greater", "x", 0.0), g("Less", other(g), 1.0)) for op in ("And", "Or", "Xor")},
    "Mul itself": lambda g: g("Mul", "x", "x"),
    "Div constant": lambda g: g("Div", "x", w(5)),
    "Div varying": lambda g: g("Div", other(g), positive(g)),
    "Div negative": lambda g: g("Div", 3.0, g("Neg", positive(g))),
    "Swish": lambda g: g("Swish", "x", alpha=1.7),
    "Gelu tanh": lambda g: g("Gelu", "x", approximate="tanh"),
    "LeakyRelu steep": lambda g: g("LeakyRelu", other(g), alpha=3.0),
    "Elu alpha": lambda g: g("Elu", other(g), alpha=2.5),
    "Celu alpha": lambda g: g("Celu", other(g), alpha=0.3),
    "PRelu": lambda g: g("PRelu", other(g), 2 * w(4, 1, 1)),
    "Clip": lambda g: g("Clip", other(g), -0.5, 1.25),
    "Clip above": lambda g: g("Clip", "x", "", 0.1),
    "Clip crossed": lambda g: g("Clip", "x", 1.0, -1.0),
    "Clip varying": lambda g: g("Clip", "x", g("ReduceMean", "x", keepdims=0), 2.0),
    "Not": lambda g: g("Not", g("Greater", "x", 0.3)),
    "IsNaN": lambda g: g("IsNaN", g("Exp", "x")),
    "IsInf": lambda g: g("IsInf", g("Exp", "x")),
    "Where": lambda g: g("Where", g("Greater", other(g), 0.0), "x", g("Tanh", "x")),
    "Where clamp": lambda g: g("Where", g("Greater", "x", 0.5), 0.25, "x"),
    "Where floor": lambda g: g("Where", g("Not", g("Less", "x", 0.5)), "x", 0.0),
    "Where mask": lambda g: g("Where", w(5) > 0, "x", 2.0),
    "Where softplus": lambda g: g("Where", g("Greater", y := g("Mul", "x", 9.0), 15.0), y, g("Softplus", y)),
    "Cast half": lambda g: as_float(g, g("Cast", other(g), to=TensorProto.FLOAT16)),
    "Cast double": lambda g: g("Exp", g("Cast", "x", to=TensorProto.DOUBLE)),
    "Cast integer": lambda g: g("Mul", g("Cast", other(g), to=TensorProto.INT64), [3]),
    "Cast truth": lambda g: g("Cast", g("Relu", "x"), to=TensorProto.BOOL),
    "CastLike": lambda g: g("Add", "x", g("CastLike", [2], "x")),
    "Softmax axis": lambda g: g("Softmax", g("Mul", other(g), 5.0), axis=1),
    "MatMul left": lambda g: g("MatMul", w(3, 4), "x"),
    "MatMul vector": lambda g: g("MatMul", w(4), g("MatMul", "x", w(5))),
    "MatMul batched": lambda g: g("MatMul", "x", w(4, 5, 2)),
    "MatMul varying": lambda g: g("MatMul", "x", g("Transpose", other(g), perm=[0, 1, 3, 2])),
    "Gemm": lambda g: g("Gemm", g("Flatten", "x", axis=2), w(3, 20), w(3), alpha=0.7, beta=-2.0, transB=1),
    "Gemm right": lambda g: g("Gemm", w(4, 3), y := g("Flatten", "x", axis=2), g("ReduceMean", y, [0]), transA=1),
    "Conv": lambda g: g("Conv", "x", w(3, 4, 3, 2), w(3), pads=[1, 0, 2, 1], strides=[2, 1]),
    "Conv groups": lambda g: g("Conv", "x", w(6, 2, 2, 2), group=2, dilations=[2, 1]),
    "Conv same": lambda g: g("Conv", "x", w(2, 4, 2, 3), auto_pad="SAME_LOWER", strides=[1, 2]),
    "Conv line": lambda g: g("Conv", g("Reshape", "x", [2, 2, -1]), w(3, 2, 4), auto_pad="SAME_UPPER"),
    "ConvTranspose": lambda g: g(
        "ConvTranspose", "x", w(4, 1, 3, 2), w(2), group=2, strides=[2, 3], pads=[1, 0, 0, 1], output_padding=[1, 0]
    ),
    "MaxPool": lambda g: g("MaxPool", other(g), kernel_shape=[2, 3], pads=[1, 1, 0, 1], strides=[2, 2], ceil_mode=1),
    "AveragePool": lambda g: g("AveragePool", "x", kernel_shape=[3, 2], pads=[1, 1, 1, 0], strides=[2, 2], ceil_mode=1),
    "AveragePool padded": lambda g: g("AveragePool", "x", kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1),
    "BatchNormalization": lambda g: g("BatchNormalization", "x", w(4), w(4) * 3, w(4) + 1, abs(w(4))),
    "LayerNormalization": lambda g: g("LayerNormalization", "x", w(4, 5), w(4, 5), axis=-2),
    "InstanceNormalization": lambda g: g("InstanceNormalization", "x", w(4), w(4)),
    "Reshape": lambda g: g("Reshape", "x", g("Concat", g("Shape", "x", end=2), [-1], axis=0)),
    "Unsqueeze": lambda g: g("Unsqueeze", "x", [0, 2]),
    "Slice": lambda g: g("Slice", "x", [3, 1], [0, 99], [1, 3], [-2, 2]),
    "Split": lambda g: g("Sub", *g("Split", "x", axis=1, num_outputs=2, outputs=2)),
    "Expand": lambda g: g("ReduceSum", g("Expand", "x", [3, 1, 1, 1]), [0]),
    "Tile": lambda g: g("Tile", "x", [1, 1, 2, 1]),
    "Gather": lambda g: g("Gather", "x", [[0, -1], [2, 2]], axis=2),
    "GatherElements": lambda g: g("GatherElements", "x", INDICES, axis=1),
    "GatherND": lambda g: g("GatherND", "x", [[0, 1], [0, 3]]),
    "ScatterND": lambda g: g("ScatterND", "x", [[0, 2]], g("ReduceMax", "x", [1], keepdims=0)),
    "ScatterElements": lambda g: g("ScatterElements", "x", INDICES[:, :1], w(1, 1, 4, 5), axis=1),
    "DepthToSpace": lambda g: g("DepthToSpace", "x", blocksize=2, mode="CRD"),
    "SpaceToDepth": lambda g: g("SpaceToDepth", g("Slice", "x", [0], [4], [3]), blocksize=2),
    "Resize": lambda g: g("Resize", "x", "", [1.0, 1.0, 1.5, 0.6]),
    "Pad": lambda g: g("Pad", "x", [0, 0, 1, 0, 0, 0, 0, 2], 7.0),
    "Pad zeros": lambda g: g("Pad", "x", [0, 0, 1, 0, 0, 0, 0, 2]),
    "Pad reflect": lambda g: g("Pad", "x", [1, 2], "", [3], mode="reflect"),
    "Concat": lambda g: g("Concat", "x", w(1, 1, 4, 5), other(g), "x", axis=1),
}


def built(case, dtype=np.float32):
    g = Builder(SHAPE, dtype, opset=24 if case == "Swish" else 20)
    return lowered(g, CASES[case](g))


def test_every_operator_has_a_case():
    ruled = {op for op, row in OPERATORS.items() if (row.bound or row.copied_inputs) and onnx.defs.has(op)}
    assert len(ruled) > 80
    # test_encoder_layers.py has all of these but the first.
    elsewhere = {"SimplifiedLayerNormalization", "ThresholdedRelu", *RECURRENT, *QUANTISED}
    assert ruled - elsewhere <= {case.split()[0] for case in CASES}


@pytest.mark.parametrize("case", CASES)
def test_nothing_escapes_and_a_point_is_bounded_tightly(case):
    rng = np.random.default_rng(0)
    output, run = built(case)
    assert_tight_on_a_point(*assert_contained(output, run, random_boxes(rng, 80, -3, 3), rng))
    for reach in (1e-30, 100, 3e38):
        assert_contained(output, run, random_boxes(rng, 80, -reach, reach), rng, samples=2)


def test_an_old_clip_in_half_precision_may_round_past_its_end():
    g, rng = Builder(SHAPE, np.float16, opset=10), np.random.default_rng(0)
    output, run = lowered(g, g("Clip", "x", min=-0.3, max=0.3))
    assert float(run(np.ones(80)).max()) > 0.30004
    assert_contained(output, run, random_boxes(rng, 80, -3, 3, np.float16), rng)


def test_a_pad_may_or_may_not_be_merged_into_a_pool():
    """onnxruntime 1.20 runs the first graph as the second."""
    apart, merged, rng = Builder(SHAPE), Builder(SHAPE), np.random.default_rng(0)
    output, run = lowered(apart, apart("MaxPool", apart("Pad", "x", [0, 0, 1, 1] * 2), kernel_shape=[2, 2]))
    _, run_merged = lowered(merged, merged("MaxPool", "x", kernel_shape=[2, 2], pads=[1] * 4))
    for each in (run, run_merged):
        assert_contained(output, each, random_boxes(rng, 80, -3, 3), rng)
    assert_tight_on_a_point(*assert_contained(output, run, random_boxes(rng, 80, 0, 3), rng))


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
@pytest.mark.parametrize("case", ["Gemm", "Mul varying", "Div varying", "Sigmoid", "Tanh", "Exp", "ReduceMean some"])
def test_other_precisions(case, dtype):
    rng = np.random.default_rng(1)
    low, high = assert_contained(*built(case, dtype), random_boxes(rng, 80, -3, 3, dtype), rng)
    assert np.isfinite(high[-1] - low[-1]).all()


@pytest.mark.parametrize("op", ["Sigmoid", "Tanh", "Erf", "Softplus", "Exp", "Log", "Sqrt", "Atan", "Softsign", "Sin"])
def test_the_runtimes_kernels_keep_within_their_allowance(op):
    """Densely, since approximations go wrong in narrow places: onnxruntime's sigmoid passes 1 near 17."""
    every_size = np.arange(0, 0x7F800000, 0x7F800000 // 10_000, dtype=np.int32).view(np.float32)
    x = np.concatenate([every_size, -every_size, np.linspace(-20, 20, 60_001, dtype=np.float32)]).astype(np.float64)
    g = Builder([len(x)])
    output, run = lowered(g, g(op, "x"))
    bounds, found = BoundPropagation(ancestry(output.flat), Interval(x[None], x[None])).intervals[output.flat], run(x)
    assert (((bounds.low <= found) & (found <= bounds.high)) | bounds.is_undefined).all()
    assert not bounds.is_undefined[0, -1]


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda g: g("Relu", g("Tan", "x")), "no sound rule for Tan"),
        (lambda g: g("Add", "x", g("RandomNormal", shape=[5])), "random"),
        (lambda g: g("Dropout", "x", 0.5, np.array(True)), "random"),
        (lambda g: g("Gather", "x", g("ArgMax", "x")), "varies with the input"),
        (lambda g: g("Pow", positive(g), "x"), "exponent varies"),
        (lambda g: g("Resize", "x", "", [1.0, 1.0, 2.0, 2.0], mode="cubic"), "this kind of Resize"),
        (lambda g: g("ScatterND", "x", [[0]], "x", reduction="add"), "this kind of ScatterND"),
    ],
)
def test_what_has_no_sound_rule_is_left_unbounded(build, reason):
    g = Builder(SHAPE)
    output, _ = lowered(g, build(g))
    assert isinstance(output, Unbounded)
    assert reason in str(output)
