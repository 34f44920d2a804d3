"""The bounds' column of the operator table. A rule takes the node's attributes, then its inputs."""

import functools
import platform
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx

from neurofuzz.bounds.lowering import arithmetic, layers, reductions, windows
from neurofuzz.bounds.lowering.arithmetic import number
from neurofuzz.bounds.lowering.tensor import Tensor, Value, constant, stacked
from neurofuzz.bounds.nodes import affine, smooth
from neurofuzz.bounds.precision import Unbounded
from neurofuzz.graph.operator_table import OPERATORS, extend
from neurofuzz.graph.window import Window

Attributes = dict[str, Any]  # with the model's "opset" among them
Rule = Callable[..., Tensor]


def rule_of(op: str) -> Rule:
    """The rule of a standard operator, for a fused one to build on."""
    rule: Rule | None = OPERATORS[op].bound
    if rule is None:
        raise Unbounded(f"there is no sound rule for {op}")
    return rule


def _single(value: float) -> float:
    return float(np.float32(value))


def _plain(function: Callable[..., Any], *more: Any) -> Rule:
    return lambda _, *inputs: function(*inputs, *more)


def _chained(function: Callable[[Value, Value], Tensor]) -> Rule:
    return lambda _, *inputs: functools.reduce(function, sorted(inputs, key=lambda x: not isinstance(x, Tensor)))


def _sum(_: Attributes, *inputs: Value) -> Tensor:
    return reductions.total(stacked(inputs, -1), [-1])


def _reduction(function: Callable[..., Tensor]) -> Rule:
    def rule(given: Attributes, x: Tensor, listed: Value | None = None) -> Tensor:
        axes = given.get("axes", []) if listed is None else constant(listed, "an axis").ravel().tolist()
        if not axes and given.get("noop_with_empty_axes"):
            raise Unbounded("there is no sound rule for a reduction over no axes")
        return function(x, axes or None, bool(given.get("keepdims", 1)))

    return rule


def _sum_of_squares(x: Tensor, axes: reductions.Axes, keep: bool) -> Tensor:
    return reductions.total(arithmetic.power(x, number(2)), axes, keep)


def _place(is_largest: bool) -> Rule:
    return lambda given, x: reductions.argmax(
        x if is_largest else arithmetic.exact_negative(x), [given.get("axis", 0)], bool(given.get("keepdims", 1))
    )


def _softmax(in_logs: bool) -> Rule:
    def rule(given: Attributes, x: Tensor) -> Tensor:
        axes = [given.get("axis", -1)] if given["opset"] >= 13 else range(given.get("axis", 1) % x.ndim, x.ndim)
        return reductions.softmax(x, axes, in_logs)

    return rule


def _clip(given: Attributes, x: Value, low: Value | None = None, high: Value | None = None) -> Tensor:
    low, high = (number(given[key]) if key in given else end for key, end in (("min", low), ("max", high)))
    clipped = arithmetic.clip(x, low, high)
    if given["opset"] < 11 and clipped.precision.dtype == np.float16:
        # These ends are attributes in single precision, so the result is rounded to half.
        return clipped.then(affine.Cast(clipped.flat, clipped.precision))
    return clipped


def _gemm(given: Attributes, a: Value, b: Value, c: Value | None = None) -> Tensor:
    if not isinstance(a, Tensor) and not isinstance(b, Tensor):
        raise Unbounded("there is no sound rule for a Gemm in which only the bias varies")
    a, b = (reductions.transposed(x) if given.get(key) else x for key, x in (("transA", a), ("transB", b)))
    product, beta = reductions.matmul(a, b, given.get("alpha", 1.0)), number(given.get("beta", 1.0))
    if c is None:
        return product
    return arithmetic.add(product, arithmetic.multiply(c, beta) if isinstance(c, Tensor) else np.asarray(c * beta))


def _window(given: Attributes, x: Tensor, size: Sequence[int]) -> windows.SlidingWindow:
    window = Window(given, size)
    if window.keeps_size and max(window.dilations) > 1:
        raise Unbounded("runtimes differ on automatic padding with dilation")
    if window.keeps_size and min(window.automatic_padding(x.shape[2:])) < 0:
        raise Unbounded("runtimes differ on automatic padding with a stride past the window")
    before, after = zip(*window.pads(x.shape[2:]), strict=True)
    return windows.SlidingWindow(size, window.strides, window.dilations, before, after, bool(window.rounds_up))


def _conv(given: Attributes, x: Tensor, weights: Value, bias: Value | None = None) -> Tensor:
    kernel = _kernel(x, weights)
    patches = _window(given, x, kernel.shape[2:]).patches(x.shape[2:])
    return windows.convolve(x, kernel, bias, given.get("group", 1), patches)


def _conv_transpose(given: Attributes, x: Tensor, weights: Value, bias: Value | None = None) -> Tensor:
    kernel, groups = _kernel(x, weights), given.get("group", 1)
    if "output_shape" in given or given.get("auto_pad", "NOTSET").startswith("SAME"):
        raise Unbounded("runtimes differ on the automatic padding of a ConvTranspose")
    extra = given.get("output_padding", [0] * x.ndim)
    patches = _window(given, x, kernel.shape[2:]).spread_patches(x.shape[2:], extra)
    return windows.convolve(x, windows.flipped(kernel, groups), bias, groups, patches)


def _kernel(x: Value, weights: Value) -> np.ndarray:
    kernel = constant(weights, "a convolution's kernel")
    if not isinstance(x, Tensor):
        raise Unbounded("there is no sound rule for a convolution in which only the bias varies")
    return kernel


def _batch_norm(given: Attributes, x: Tensor, *statistics: Value) -> Tensor:
    if given.get("training_mode") or not given.get("spatial", 1):
        raise Unbounded("there is no sound rule for this kind of BatchNormalization")
    fixed = [constant(each, "a statistic of a BatchNormalization") for each in statistics]
    return layers.batch_norm(x, fixed, given.get("epsilon", _single(1e-5)))


def _layer_norm(given: Attributes, x: Value, gain: Value, bias: Value | None = None) -> Tensor:
    if isinstance(x, Tensor) and x.precision.dtype != np.float32:
        raise Unbounded("there is no sound rule for a LayerNormalization that mixes precisions")
    return layers.normalise(x, range(given.get("axis", -1) % x.ndim, x.ndim), given.get("epsilon", 1e-5), gain, bias)


def _instance_norm(given: Attributes, x: Tensor, gain: Value, bias: Value) -> Tensor:
    gain, bias = windows.per_channel(gain, x), windows.per_channel(bias, x)
    return layers.normalise(x, range(2, x.ndim), given.get("epsilon", 1e-5), gain, bias)


def _dropout(given: Attributes, x: Tensor, _ratio: Value | None = None, is_training: Value | None = None) -> Tensor:
    if is_training is not None and constant(is_training, "a Dropout's mode").any():
        raise Unbounded("the model is random")
    return x


def _softplus(_: Attributes, x: Tensor) -> Tensor:
    """onnxruntime has a kernel only for float32. In other types it may compute log(exp(x) + 1) as that is written."""
    return arithmetic.curve(x, smooth.SOFTPLUS if x.precision.dtype == np.float32 else smooth.LITERAL_SOFTPLUS)


_SIGMOID = smooth.onnx_sigmoid(platform.machine())
_CURVES = {
    "Exp": smooth.EXP,
    "Log": smooth.LOG,
    "Sigmoid": _SIGMOID,
    "Tanh": smooth.TANH,
    "Erf": smooth.ERF,
    "Atan": smooth.ATAN,
    "Softsign": smooth.SOFTSIGN,
    "Sqrt": smooth.power(0.5),
    "Reciprocal": smooth.power(-1),
}

_RULES: dict[str, Rule] = {
    **{name: _plain(arithmetic.curve, shape) for name, shape in _CURVES.items()},
    "Softplus": _softplus,
    "Identity": lambda _, x: x,
    "Dropout": _dropout,
    "Add": _plain(arithmetic.add),
    "Sub": _plain(arithmetic.subtract),
    "Mul": _plain(arithmetic.multiply),
    "Div": _plain(arithmetic.divide),
    "Pow": _plain(arithmetic.power),
    "Neg": _plain(arithmetic.negate),
    "Abs": _plain(arithmetic.magnitude),
    "Sign": _plain(arithmetic.sign),
    "Sum": _sum,
    "Mean": lambda given, *inputs: arithmetic.divide(_sum(given, *inputs), number(len(inputs))),
    "Max": _chained(arithmetic.maximum),
    "Min": _chained(arithmetic.minimum),
    "Clip": _clip,
    "Floor": _plain(arithmetic.rounded, np.floor),
    "Ceil": _plain(arithmetic.rounded, np.ceil),
    "Round": _plain(arithmetic.rounded, np.rint),
    "Sin": _plain(arithmetic.sinusoid, np.sin),
    "Cos": _plain(arithmetic.sinusoid, np.cos),
    "Cast": lambda given, x: arithmetic.cast(x, np.dtype(onnx.helper.tensor_dtype_to_np_dtype(given["to"]))),
    "Greater": _plain(arithmetic.greater),
    "GreaterOrEqual": _plain(arithmetic.greater, True),
    "Less": lambda _, a, b: arithmetic.greater(b, a),
    "LessOrEqual": lambda _, a, b: arithmetic.greater(b, a, True),
    "Equal": _plain(arithmetic.equal),
    "IsNaN": _plain(arithmetic.is_nan),
    "IsInf": _plain(arithmetic.is_nan, True),
    "Not": _plain(arithmetic.logical_not),
    "And": _plain(arithmetic.minimum),
    "Or": _plain(arithmetic.logical_or),
    "Xor": lambda _, a, b: arithmetic.logical_not(arithmetic.equal(a, b)),
    "Where": _plain(arithmetic.where),
    "Relu": _plain(layers.relu),
    "LeakyRelu": lambda given, x: arithmetic.leaky(x, number(given.get("alpha", _single(0.01)))),
    "ThresholdedRelu": lambda given, x: arithmetic.where(
        arithmetic.greater(x, number(given.get("alpha", 1.0))), x, number(0)
    ),
    "PRelu": _plain(arithmetic.leaky),
    "Elu": lambda given, x: layers.elu(x, given.get("alpha", 1.0)),
    "Selu": lambda given, x: layers.elu(
        x, given.get("alpha", _single(1.67326319)), given.get("gamma", _single(1.05070102))
    ),
    "Celu": lambda given, x: layers.celu(x, given.get("alpha", 1.0)),
    "HardSigmoid": lambda given, x: layers.hard_sigmoid(x, given.get("alpha", _single(0.2)), given.get("beta", 0.5)),
    "HardSwish": _plain(layers.hard_swish, _single(1 / 6)),
    "Swish": lambda given, x: layers.swish(x, given.get("alpha", 1.0), _SIGMOID),
    "Mish": _plain(layers.mish),
    "Gelu": lambda given, x: layers.gelu(x, given.get("approximate") == "tanh"),
    "Softmax": _softmax(False),
    "LogSoftmax": _softmax(True),
    "ReduceSum": _reduction(reductions.total),
    "ReduceMean": _reduction(reductions.mean),
    "ReduceMax": _reduction(reductions.largest),
    "ReduceMin": _reduction(reductions.smallest),
    "ReduceL1": _reduction(lambda x, *along: reductions.total(arithmetic.magnitude(x), *along)),
    "ReduceSumSquare": _reduction(_sum_of_squares),
    "ReduceL2": _reduction(lambda *operands: arithmetic.power(_sum_of_squares(*operands), number(0.5))),
    "ArgMax": _place(True),
    "ArgMin": _place(False),
    "MatMul": _plain(reductions.matmul),
    "Gemm": _gemm,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "MaxPool": lambda given, x: windows.fusable_max_pool(x, _window(given, x, given["kernel_shape"])),
    "AveragePool": lambda given, x: windows.average_pool(
        x, _window(given, x, given["kernel_shape"]), bool(given.get("count_include_pad"))
    ),
    "GlobalAveragePool": lambda _, x: reductions.mean(x, range(2, x.ndim), keep=True),
    "GlobalMaxPool": lambda _, x: reductions.largest(x, range(2, x.ndim), keep=True),
    "BatchNormalization": _batch_norm,
    "LayerNormalization": _layer_norm,
    "InstanceNormalization": _instance_norm,
}
extend("bound", _RULES)
